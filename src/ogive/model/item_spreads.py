"""Estimate the variances of the items' distribution, and find the slopes that lie outside it."""

from dataclasses import replace

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.model.item_distribution import (
    OUTLIER_SD,
    SLOPE,
    TYPICAL_SD,
    Departures,
    ItemDistribution,
)

# With a wider spread of log a, a test's largest cluster of like items takes over its scale.
_LEAST_SD, _MOST_SD = 0.1, np.array([0.5, 10.0, 10.0, 0.7, 1.0, 5.0, 5.0])
_BY_TYPICAL, _BY_POOLED = 3.0, 10.0  # how many items each guess at an SD is worth
_LEAST_SCORE_SD = 0.3  # of a nominal item's inner options, as a share of its range
_DOUBT, _NARROW_SD = 3.0, 0.15
_OUTLIER_MEAN, _OUTLIER_ODDS = 0.5, 0.1
_MOST_NOISE = 0.2  # the variance of a slope over the mean, beyond which it is too vague to judge


def with_spreads(distribution: ItemDistribution, found: Departures) -> ItemDistribution:
    design, item, kind = distribution.model.design, distribution.model.items.item, distribution.kind
    is_outlier = distribution.is_outlier | _outliers(distribution, found) & (
        not distribution.is_narrow
    )
    counted = design.copies[item] * (np.abs(found.estimate * found.seen) > 1e-9)
    shrinkage, counted = float(counted @ (1 - found.seen)), counted * ~is_outlier
    # The normal approximation overstates the spread of slopes with very few answers, however many
    # items there are, and too wide a spread bends the scale. So each item then adds a little
    # weight to a narrow one.
    doubt = (kind == SLOPE) * counted * _DOUBT / design.answered[item]
    sample = found.estimate, found.noise, counted, doubt
    pooled = _variances(*sample, kind, TYPICAL_SD[kind] ** 2, _BY_TYPICAL)
    variance = _variances(*sample, distribution.stratum, pooled, _BY_POOLED)
    variance = variance.clip(_LEAST_SD**2, _MOST_SD[kind] ** 2)
    for block in distribution.model.items.blocks:
        if not block.family.ordered:
            # Options were sorted by these same answers, which makes the items look too alike.
            extras = block.index[:, block.extras]
            variance[extras] = variance[extras].clip((_LEAST_SCORE_SD * block.steps) ** 2)
    variance[distribution.is_narrow & (kind == SLOPE)] = _LEAST_SD**2
    return replace(distribution, variance=variance, is_outlier=is_outlier, shrinkage=shrinkage)


def kept_alike(distribution: ItemDistribution) -> ItemDistribution:
    variance = np.where(distribution.kind == SLOPE, _LEAST_SD**2, distribution.variance)
    return replace(distribution, variance=variance, is_narrow=True)


def _outliers(distribution: ItemDistribution, found: Departures) -> Flags:
    """Slopes that a wide component explains better, such as those of items that measure nothing.

    Only so many may leave, the clearest first: a large cluster of them is a second trait.
    """
    items, design = distribution.model.items, distribution.model.design
    slopes = np.flatnonzero((distribution.kind == SLOPE) & (distribution.weight > 0))
    estimate, noise, seen, ratio, rise = (each[slopes] for each in found)
    own, noise = ratio + estimate * (1 - seen) / rise, noise / rise**2
    usual = noise + np.maximum(distribution.variance[slopes], _NARROW_SD**2)
    wide = noise + OUTLIER_SD**2
    odds = (own - 1) ** 2 / usual - (own - _OUTLIER_MEAN) ** 2 / wide + np.log(usual / wide)
    odds = np.where(noise < _MOST_NOISE, odds / 2 + np.log(_OUTLIER_ODDS), -np.inf)
    odds[distribution.is_outlier[slopes]] = np.inf
    order, count = np.argsort(-odds, kind="stable"), design.copies @ design.used
    room = design.copies[items.item[slopes[order]]].cumsum() <= min(count / 2, 5 + count / 25)
    return np.isin(np.arange(items.size), slopes[order[room & (odds[order] > 0)]])


def _variances(
    estimate: Floats,
    noise: Floats,
    counted: Floats,
    doubt: Floats,
    group: Ints,
    guess: Floats,
    worth: float,
) -> Floats:
    """For each estimate, the variance of the true values in its group, by the Fellner-Schall
    iteration for restricted likelihood. The `guess` counts as `worth` further items, and a
    narrow spread as the sum of `doubt`."""
    variance, narrow = guess, np.bincount(group, doubt)[group]
    for _ in range(12):
        reliability = variance / (variance + noise)
        squares = np.bincount(group, counted * (reliability * estimate) ** 2)[group]
        freedom = np.bincount(group, counted * reliability)
        freedom *= 1 - 1 / np.bincount(group, counted).clip(1)
        variance = (squares + worth * guess + narrow * _NARROW_SD**2) / (
            freedom[group] + worth + narrow
        )
    return variance
