"""What every item family provides.

An item with K categories has parameters (a, d_1 ... d_{K-1}, extras). Its predictors at θ are
aθ + d_k and then the extras as they are. Users see b_k = −d_k / a.
"""

from abc import ABC, abstractmethod

import numpy as np

from ogive.arrays import Floats


class Family(ABC):
    has_guessing = False  # one extra, logit(c)
    descending = False  # the intercepts must fall from each step to the next
    sum_suffices = False  # with equal slopes, the sum score holds all that the answers say of θ

    @abstractmethod
    def curves(self, predictors: Floats) -> tuple[Floats, Floats]:
        """Log probabilities (K, points), and their derivatives (predictors, K, points)."""

    def shared_directions(self, steps: int) -> Floats:
        """Orthonormal columns (predictors, directions), along which all items have one value."""
        return np.zeros((steps + self.has_guessing, 0))

    def start(self, counts: Floats) -> Floats:
        """Predictors (items, predictors) that give a typical person these counts (items, K)."""
        return np.diff(np.log(counts), axis=1)
