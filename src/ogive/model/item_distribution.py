"""The distribution from which items with few answers are drawn, estimated from all the items.

An item's features are its slope, its location, the contrasts of its steps and its other parameters.
Each is normal around the mean of its stratum, the slope on a log scale. The means are read off the
items at every evaluation, so that no shift or stretch of θ changes the density: the persons alone
set the scale.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import helmert

from ogive.arrays import Flags, Floats, Ints
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_strata import item_strata, numbered, taper
from ogive.model.item_uncertainty import ItemUncertainty
from ogive.model.model import Model, Point
from ogive.model.stated_prior import StatedPrior

_SLOPE, _LOCATION, _STEP, _GAP, _EXTRA, _LOADING, _EFFECT = range(7)
_TYPICAL_SD = np.array([0.3, 1.5, 0.7, 0.4, 0.5, 0.7, 0.5])
# With a wider spread of log a, a test's largest cluster of like items takes over its scale.
_LEAST_SD, _MOST_SD = 0.1, np.array([0.5, 10.0, 10.0, 0.7, 1.0, 5.0, 5.0])
_BY_TYPICAL, _BY_POOLED = 3.0, 10.0  # how many items each guess at an SD is worth
_DOUBT, _NARROW_SD = 3.0, 0.15
_NEAR_ZERO = 0.1  # of the mean slope. Below it the log turns linear, so that a slope can cross 0
_LEAST_MEAN = 0.3  # slope, for each SD of θ, below which a prior keeps it from 0
_MOST_VARIANCE = 4.0  # of a predictor at its pivot


class _Residuals(NamedTuple):
    values: Floats
    # Derivatives in the feature, its base and their two means: (4, n), and (4, 4, n) if asked for.
    first: Floats
    second: Floats
    means: Floats  # (strata,)
    short: Floats  # (strata,) the log of a mean over its least, where that is negative


@dataclass(frozen=True, eq=False)
class ItemDistribution:
    """Arrays are laid out like the item parameters, with a feature in the place of each."""

    model: Model
    sign: Floats  # (items,) the direction in which each runs
    kind: Ints
    stratum: Ints
    weight: Floats  # the taper; 0 where the feature is fixed, or has a stated prior
    variance: Floats
    least_mean: Floats  # (strata,) 0 but for slopes
    shrinkage: float = 0.0  # see RandomItems

    @cached_property
    def _features(self) -> BlockMatrix:
        """The linear map to them."""
        matrices = []
        for block in self.model.items.blocks:
            own = np.eye(block.width)
            own[block.intercepts, block.intercepts] = helmert(block.steps, full=True)
            if block.family.descending:
                own[2 : 1 + block.steps, block.intercepts] = -np.diff(np.eye(block.steps), axis=0)
            own[1, block.intercepts] = 1 / block.steps
            turns = np.isin(self.kind[block.index[0]], (_SLOPE, _LOCATION, _LOADING))
            matrices.append(np.where(turns, self.sign[block.items, None], 1.0)[:, :, None] * own)
        return self.model.items.matrix(matrices)

    @cached_property
    def _share(self) -> Floats:
        """Of each feature in its stratum's mean."""
        copies = self.model.design.copies[self.model.items.item]
        return np.asarray(copies / np.bincount(self.stratum, copies)[self.stratum])

    @cached_property
    def _precision(self) -> Floats:
        counted = self.model.times_counted[self.model.items.item]
        return np.asarray(self.weight * counted / self.variance)

    @cached_property
    def _pairs(self) -> Ints:
        """(items, 2) where each has its slope and its location."""
        return np.flatnonzero(self.kind == _SLOPE)[:, None] + np.arange(2)

    @cached_property
    def _base(self) -> Ints:
        """The feature whose ratio to its mean enters each residual."""
        return np.asarray(np.arange(len(self.kind)) - (self.kind == _LOCATION))

    def _residuals(self, values: Floats, exact: bool = False) -> _Residuals:
        features = self._features @ values
        strata = np.bincount(self.stratum, self._share * features).astype(float)
        means, has_ratio = strata[self.stratum], self.kind <= _LOCATION
        has_ratio |= self.kind == _GAP
        unit = np.where(has_ratio, means[self._base], np.inf)
        ratio = np.where(has_ratio, features[self._base] / unit, 1.0)
        is_log, rise = has_ratio & (self.kind != _LOCATION), 1 / np.hypot(ratio, _NEAR_ZERO)
        logs = np.arcsinh(ratio / _NEAR_ZERO) - np.arcsinh(1 / _NEAR_ZERO)
        # A steeper item of the same difficulty has a larger intercept.
        residuals = np.where(is_log, logs, features - means * ratio)

        by_ratio, of_ratio = np.where(is_log, rise, -means), np.zeros((4, len(ratio)))
        of_ratio[1], of_ratio[3] = 1 / unit, -ratio / unit
        first = by_ratio * of_ratio
        first[0], first[2] = ~is_log, -ratio * ~is_log
        half = np.zeros((4, 4, len(ratio) * exact))
        if exact:
            half[3], half[2] = -by_ratio * of_ratio / unit, -of_ratio * ~is_log
            half -= is_log * ratio * rise**3 / 2 * of_ratio * of_ratio[:, None]
        short = np.log(np.minimum(strata.clip(1e-9) / self.least_mean.clip(1e-9), 1.0))
        return _Residuals(residuals, first, half + half.swapaxes(0, 1), strata, short)

    def log_density(self, values: Floats) -> tuple[float, Floats]:
        """Its value, up to a constant, and its gradient."""
        found, base = self._residuals(values), self._base
        pull = self._precision * found.values
        own, of_base, by_mean, by_base_mean = pull * found.first
        by_stratum = np.bincount(self.stratum, by_mean + np.bincount(base, by_base_mean, len(base)))
        by_stratum += found.short / found.means.clip(1e-9)
        by_feature = own + np.bincount(base, of_base, len(base))
        by_feature += self._share * by_stratum[self.stratum]
        density = -float(pull @ found.values + found.short @ found.short) / 2
        return density, -(self._features.transposed @ by_feature)

    def information(self, values: Floats, exact: bool) -> BlockMatrix:
        """Minus the Hessian or, unless `exact`, its Gauss-Newton part."""
        found, items = self._residuals(values, exact), self.model.items
        hessian = self._precision * found.first * found.first[:, None]
        if exact:
            hessian += self._precision * found.values * found.second
        feature, strata = np.array([np.arange(items.size), self._base]), len(found.means)
        stratum, width = self.stratum[feature], max(block.width for block in items.blocks)
        within = _summed(hessian[:2, :2], feature, feature - items.slope, (items.size, width))
        mixed = _summed(hessian[:2, 2:], feature, stratum, (items.size, strata))
        among = _summed(hessian[2:, 2:], stratum, stratum, (strata, strata))
        among += np.diag(
            (found.short < 0) * (1 - exact * found.short) / found.means.clip(1e-9) ** 2
        )

        # The means couple the items, through a column for each stratum that has any weight.
        kept = np.flatnonzero(mixed.any(axis=0))
        means = self._share[:, None] * (self.stratum[:, None] == kept)
        half = mixed[:, kept] + means @ among[np.ix_(kept, kept)] / 2
        blocks = items.matrix([within[block.index, : block.width] for block in items.blocks])
        return blocks.plus(means, half).plus(half, means).between(self._features)

    def _posteriors(self, point: Point, covariance: BlockMatrix) -> tuple[Floats, Floats]:
        """The features' variances, and the covariance (items, 2, 2) of slope and location, from
        the items' covariance in the optimiser's parameters."""
        if point.item_jacobian:
            covariance = covariance.between(point.item_jacobian.transposed)
        blocks = covariance.diagonal().scaled(self.model.times_counted)
        matrices = blocks.between(self._features.transposed).matrices
        variances = np.concatenate([matrix.diagonal(0, 1, 2) for matrix in matrices], axis=None)
        return variances, np.concatenate([matrix[:, :2, :2] for matrix in matrices])

    def updated(self, point: Point, centres: Floats, covariance: BlockMatrix) -> Self:
        """With the variances that the items' posteriors imply, given in the optimiser's terms."""
        model, pairs = self.model, self._pairs
        sign = np.where(taper(model.design) > 0, self.sign, np.copysign(1.0, point.slopes))
        own = self if (sign == self.sign).all() else replace(self, sign=sign)
        posterior, paired = own._posteriors(point, covariance)
        found, with_base = own._residuals(model.items.for_engine(centres)), np.zeros(len(posterior))
        residuals, (by_own, by_base) = found.values, found.first[:2]
        with_base[pairs[:, 1]] = 2 * paired[:, 0, 1]
        posterior = by_own * (by_own * posterior + by_base * with_base) + (
            by_base**2 * posterior[self._base]
        )

        # Dividing the prior out leaves what each item's own answers say, and with what noise.
        seen = (1 - posterior * self.weight / self.variance).clip(1e-3)
        counted = model.design.copies[model.items.item] * (np.abs(residuals) > 1e-9)
        # The normal approximation overstates the spread of slopes with very few answers, however
        # many items there are, and too wide a spread bends the scale. So each item then adds a
        # little weight to a narrow one.
        doubt = (self.kind == _SLOPE) * counted * _DOUBT / model.design.answered[model.items.item]
        sample = residuals / seen, posterior / seen, counted, doubt
        pooled = _variances(*sample, self.kind, _TYPICAL_SD[self.kind] ** 2, _BY_TYPICAL)
        variance = _variances(*sample, self.stratum, pooled, _BY_POOLED)
        variance = variance.clip(_LEAST_SD**2, _MOST_SD[self.kind] ** 2)
        least = _least_means(point, self.kind, self.stratum, self.weight)
        return replace(own, variance=variance, least_mean=least, shrinkage=counted @ (1 - seen))

    def uncertainty(self, point: Point, covariance: BlockMatrix) -> ItemUncertainty:
        """The error in each item's curves."""
        paired = self._posteriors(point, covariance)[1]
        item, design = self.model.items.item[self._pairs[:, 0]], self.model.design
        slope, location = (self._features @ point.item_values)[self._pairs.T]
        theta = -paired[:, 0, 1] / (paired[:, 0, 0] + 1e-12 * slope**2 + 1e-300)
        values = np.zeros((3, len(design.used)))
        values[0, item] = self.sign[item] * (slope * theta + location)
        values[1, item] = (paired[:, 1, 1] + theta * paired[:, 0, 1]).clip(0, _MOST_VARIANCE)
        values[2, item] = (paired[:, 0, 0] / (slope**2 + 1e-300)).clip(0, _MOST_SD[_SLOPE] ** 2)
        values[1:] *= taper(design)
        return ItemUncertainty(values)

    def covers(self, name: str) -> Flags:
        """(items,) those whose a, b or c is drawn from the distribution."""
        kind = {"a": _SLOPE, "b": _LOCATION, "c": _EXTRA}[name]
        drawn = (self.weight > 0) & (self.kind == kind)
        return np.bincount(self.model.items.item, drawn, len(self.sign)) > 0


def item_distribution(start: Point, stated: StatedPrior) -> ItemDistribution | None:
    """With typical variances, and the items' directions at `start`. None if no item is drawn."""
    model, items, design = start.model, start.model.items, start.model.design
    if not stated.draws_items or not (weight := taper(design)[items.item]).any():
        return None
    kind, scale = np.empty((2, items.size), int)
    for block in items.blocks:
        own = np.full(block.width, _LOADING)
        own[block.intercepts] = _GAP if block.family.descending else _STEP
        own[block.extras], own[:2] = _EXTRA, (_SLOPE, _LOCATION)
        own[-1] = _EFFECT if block.has_effect else own[-1]
        kind[block.index] = own
        scales = [design.responses.items[item].dimensions for item in block.items.tolist()]
        scale[block.index] = np.array(scales)[:, :1]
        scale[block.index[:, block.loadings]] = scales
    replaced = [_SLOPE] * bool(stated.a) + [_LOCATION, _STEP, _GAP] * bool(stated.b)
    weight *= items.moves & ~np.isin(kind, replaced + [_EXTRA] * stated.states_extras)
    if not weight[kind <= _LOCATION].any():
        return None
    place = np.arange(items.size) - items.slope
    within = np.where(kind > _LOCATION, items.block_of[items.item], item_strata(design)[items.item])
    stratum, sign = numbered([place, scale, within]), np.copysign(1.0, start.slopes)
    least = _least_means(start, kind, stratum, weight)
    return ItemDistribution(model, sign, kind, stratum, weight, _TYPICAL_SD[kind] ** 2, least)


def _least_means(point: Point, kind: Ints, stratum: Ints, weight: Floats) -> Floats:
    spread = point.respondent_moments[1][point.model.items.item]
    drawn = np.bincount(stratum, weight * (kind == _SLOPE)) / np.bincount(stratum, spread)
    return np.asarray(_LEAST_MEAN * drawn)


def _summed(terms: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Floats:
    """The matrix that sums terms (2, 2, n) at rows (2, n) and columns (2, n)."""
    place = rows[:, None] * shape[1] + columns
    sums = np.bincount(place.ravel(), terms.ravel(), shape[0] * shape[1])
    return np.asarray(sums, float).reshape(shape)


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
