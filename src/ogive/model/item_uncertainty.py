"""Item curves averaged over the error in the item's slope and location.

That error adds a normal term to all of an item's predictors. It is least at a pivot, and grows with
the distance from there. Stated in predictors, it is the same under any shift or stretch of θ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.model.items.family import Family


@dataclass(frozen=True, eq=False)
class ItemUncertainty:
    values: Floats  # (3, items) the pivot, the variance there, and the variance of log a
    # Whether the persons are new. The others' answers have already moved the items' posteriors.
    predictive: bool = False

    def of(self, items: Ints | list[int]) -> "ItemUncertainty | None":
        """None if they are all known."""
        values = self.values.take(items, axis=1)
        return ItemUncertainty(values, self.predictive) if values[1:].any() else None


@dataclass(frozen=True)
class RandomItems:
    """What a fit keeps of the items that it integrated out."""

    # For each item, ItemUncertainty's three values, and the share of persons who did not answer it.
    errors: tuple[tuple[float, float, float, float], ...]
    shrinkage: float  # how many parameters' worth of freedom the items' distribution took away
    records: tuple[int, ...] = ()  # digests of the long sets of answers that were fitted

    @cached_property
    def table(self) -> Floats:
        """(4, items)"""
        return np.array(self.errors).T

    @property
    def drawn(self) -> Flags:
        """(items,)"""
        return np.asarray(self.table[1:3].any(axis=0))

    def uncertainty(self, predictive: bool = False) -> ItemUncertainty:
        return ItemUncertainty(self.table[:3], predictive)


def predictor_variance(predictor: Floats, uncertainty: Floats) -> Floats:
    """`predictor` is the mean over an item's steps, and `uncertainty` (3, points)."""
    pivot, least, stretch = uncertainty
    return np.asarray(least + stretch * (predictor - pivot) ** 2)


def averaged_curves(
    family: Family, steps: int, predictors: Floats, errors: ItemUncertainty | None
) -> tuple[Floats, Floats]:
    """As Family.curves, by two-point Gauss-Hermite quadrature over the `errors` at each point.

    It averages the log probabilities, as variational Bayes does, or the probabilities themselves
    if `errors` are predictive.
    """
    if errors is None:
        return family.curves(predictors)
    uncertainty = errors.values
    level = predictors[:steps].sum(axis=0) / steps
    sd = np.sqrt(predictor_variance(level, uncertainty) + 1e-30)
    move = np.zeros_like(predictors)
    move[:steps] = sd
    (low, falls), (high, rises) = family.curves(predictors - move), family.curves(predictors + move)
    if errors.predictive:
        log = np.logaddexp(low, high) - np.log(2)
        falls, rises = falls * np.exp(low - log), rises * np.exp(high - log)
    else:
        log = (low + high) / 2
    widening = uncertainty[2] * (level - uncertainty[0]) / (sd * steps)
    derivatives = falls + rises
    derivatives[:steps] += (rises[:steps] - falls[:steps]).sum(axis=0) * widening
    return log, derivatives / 2
