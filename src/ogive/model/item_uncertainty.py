"""Item curves averaged over the error in the item's slope, location and guessing.

That error adds a normal term to all of an item's predictors. It is least at a pivot, and grows with
the distance from there. Stated in predictors, it is the same under any shift or stretch of θ.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import add_up
from ogive.model.items.family import Family


@dataclass(frozen=True, eq=False)
class ItemUncertainty:
    # (6, items) Given the first extra: the pivot, the variance there, and the variance of log a.
    # Then the extra's SD, and how far one SD of it moves the predictor at the pivot, and log a.
    values: Floats
    # Whether the persons are new. The others' answers have already moved the items' posteriors.
    predictive: bool = False

    def of(self, items: Ints | list[int]) -> "ItemUncertainty | None":
        """None if they are all known."""
        values = self.values.take(items, axis=1)
        return ItemUncertainty(values, self.predictive) if values[1:].any() else None


@dataclass(frozen=True)
class RandomItems:
    """What a fit keeps of the items that it integrated out."""

    # For each item, ItemUncertainty's six values, and the share of persons who did not answer it.
    errors: tuple[tuple[float, float, float, float, float, float, float], ...]
    shrinkage: float  # how many parameters' worth of freedom the items' distribution took away
    records: tuple[int, ...] = ()  # digests of the long sets of answers that were fitted

    @cached_property
    def table(self) -> Floats:
        """(7, items)"""
        return np.array(self.errors).T

    @property
    def drawn(self) -> Flags:
        """(items,)"""
        return np.asarray(self.table[1:3].any(axis=0))

    def uncertainty(self, predictive: bool = False) -> ItemUncertainty:
        return ItemUncertainty(self.table[:-1], predictive)


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """How the items' distribution moved each item's location. Stated in predictors, like those."""

    residual: Floats  # (items,) the mean intercept, less what the distribution expects
    precision: Floats  # of the distribution; 0 for an item that stands alone
    noise: Floats  # the residual's variance, given the item's answers alone
    basis: Floats  # (items, K) along which the distribution's mean is free
    design_effect: float  # the factor by which weights and clusters raise the noise


def predictor_variance(predictor: Floats, uncertainty: Floats) -> Floats:
    """`predictor` is the mean over an item's steps, and `uncertainty` (6, points)."""
    pivot, least, stretch = uncertainty[:3]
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
    pivot, _, stretch, extra_sd, shift, tilt = errors.values
    level = predictors[:steps].sum(axis=0) / steps
    sd = np.sqrt(predictor_variance(level, errors.values) + 1e-30)
    widening = stretch * (level - pivot) / sd
    nodes = []
    for own, extra in product((-1, 1), (-1, 1) if extra_sd.any() else (0,)):
        moved = predictors.copy()
        moved[:steps] += own * sd + extra * (shift + tilt * (level - pivot))
        moved[steps : steps + 1] += extra * extra_sd
        log, derivatives = family.curves(moved)
        by_level = derivatives[:steps].sum(axis=0) / steps
        derivatives[:steps] += by_level * (own * widening + extra * tilt)
        nodes.append((log, derivatives))
    if errors.predictive:
        total = np.logaddexp.reduce([log for log, _ in nodes])
        nodes = [
            (total - np.log(len(nodes)), len(nodes) * np.exp(log - total) * own)
            for log, own in nodes
        ]
    log, derivatives = reduce(add_up, nodes)
    return log / len(nodes), derivatives / len(nodes)
