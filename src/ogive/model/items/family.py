"""What every item family provides.

An item with K categories has parameters (a, d_1 ... d_{K-1}, extras). Its predictors at θ are
aθ + d_k and then the extras as they are. Users see b_k = −d_k / a.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, logit

from ogive.arrays import Floats


class Asymptote(NamedTuple):
    """An extra that is a probability, and is estimated as a logit."""

    prior: tuple[float, float]  # the mean and SD of that logit
    absent: float  # the value that it has in the families without it
    usual: tuple[float, float]  # the range from which simulations draw it


class Family(ABC):
    asymptotes: ClassVar[Mapping[str, Asymptote]] = {}
    ordered = True  # the categories are scores, which can be added up
    descending = False  # the intercepts must fall from each step to the next
    sum_suffices = False  # with equal slopes, the sum score holds all that the answers say of θ

    @abstractmethod
    def curves(self, predictors: Floats) -> tuple[Floats, Floats]:
        """Log probabilities (K, points), and their derivatives (predictors, K, points)."""

    def extras(self, steps: int) -> tuple[str, ...]:
        """The names of its further parameters, which data/coding/parameter_names.py must know."""
        return tuple(self.asymptotes)

    def raw_extras(self, reported: Floats) -> Floats:
        """Extras as they are estimated. Unless a family says otherwise, they are logits."""
        return np.asarray(logit(np.clip(reported, 1e-15, 1 - 1e-15)))

    def reported_extras(self, raw: Floats) -> Floats:
        return np.asarray(expit(raw))

    def weak_prior(self, steps: int) -> tuple[Floats | float, float]:
        """The means and the SD that hold a runaway item's extras. Asymptotes have their own."""
        return 0.0, np.inf

    def steepness(self, extras: Floats) -> Floats:
        """(items,) the slope of the sharpest turn from one category to another, in units of a."""
        return np.ones(len(extras))

    def typical_slope(self, steps: int) -> float:
        return 1.0

    def shared_directions(self, steps: int) -> Floats:
        """Contrasts (steps, directions) among the intercepts, in which all its items agree."""
        return np.zeros((steps, 0))

    def start(self, counts: Floats) -> Floats:
        """Predictors (items, predictors) that give a typical person these counts (items, K)."""
        return np.diff(np.log(counts), axis=1)
