"""The distribution from which items with few answers are drawn, estimated from all the items.

An item's features are its slope, its location, the contrasts of its steps and its other parameters.
Each is normal around the mean of its stratum: the slope on a log scale, and the location with any
trends of the design and any terms of --item-regress. The means are read off the items at every
evaluation, so that no shift or stretch of θ changes the density: the persons alone set the scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import helmert
from scipy.sparse import csr_array, diags_array, hstack

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import Workers
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_features import feature_trends
from ogive.model.item_strata import item_strata, numbered, taper
from ogive.model.item_trends import item_trends
from ogive.model.item_uncertainty import ItemUncertainty, Shrinkage
from ogive.model.model import Model, Point
from ogive.model.stated_prior import StatedPrior

SLOPE, LOCATION, STEP, GAP, EXTRA, LOADING, EFFECT = range(7)
TYPICAL_SD = np.array([0.3, 1.5, 0.7, 0.4, 0.5, 0.7, 0.5])
OUTLIER_SD = 1.0  # of a slope, as a share of the mean
_NEAR_ZERO = 0.1  # of the mean slope. Below it the log turns linear, so that a slope can cross 0
_MEAN_RANGE = 0.3, 4.0  # of slopes, for each SD of θ. Beyond it a prior holds the mean back
_LEAST_SEEN = 0.02  # the answers' share of a location's precision
MOST_VARIANCE, MOST_STRETCH = 4.0, 0.25  # of a predictor at its pivot, and of log a


class _Residuals(NamedTuple):
    values: Floats
    # Derivatives in the feature, its base and their two means: (4, n), and (4, 4, n) if asked for.
    first: Floats
    second: Floats
    ratio: Floats  # of the base to its mean
    means: Floats  # (K,) see `basis`
    beyond: Floats  # (K,) the log of a mean over the nearest value in its range


class Departures(NamedTuple):
    """What each item's own answers say of its residuals, once the prior is divided out."""

    estimate: Floats
    noise: Floats  # its variance
    seen: Floats  # the answers' share of the posterior's precision
    ratio: Floats  # a slope over the mean, at the posterior's centre
    rise: Floats  # the residual's derivative in that


@dataclass(frozen=True, eq=False)
class ItemDistribution:
    """Arrays are laid out like the item parameters, with a feature in the place of each."""

    model: Model
    sign: Floats  # (items,) the direction in which each runs
    kind: Ints
    stratum: Ints
    weight: Floats  # the taper; 0 where the feature is fixed, or has a stated prior
    variance: Floats
    basis: csr_array  # (features, K) the strata's indicators and then the trends, all orthogonal
    mean_range: Floats  # (2, K) from 0 to infinity but for slopes
    is_outlier: Flags  # a slope with a wide prior of its own, which is not on a log scale
    shrinkage: float = 0.0  # see RandomItems
    is_narrow: bool = False  # the slopes are held close together, whatever the data say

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
            turns = np.isin(self.kind[block.index[0]], (SLOPE, LOCATION, LOADING))
            matrices.append(np.where(turns, self.sign[block.items, None], 1.0)[:, :, None] * own)
        return self.model.items.matrix(matrices)

    @cached_property
    def _to_means(self) -> csr_array:
        """(K, features)"""
        weighted = diags_array(self.model.design.copies[self.model.items.item]) @ self.basis
        return csr_array(diags_array(1 / (weighted * self.basis).sum(axis=0)) @ weighted.T)

    @cached_property
    def prior_variance(self) -> Floats:
        return np.where(self.is_outlier, OUTLIER_SD**2, self.variance)

    @cached_property
    def _precision(self) -> Floats:
        counted = self.model.times_counted[self.model.items.item]
        return np.asarray(self.weight * counted / self.prior_variance)

    @cached_property
    def _pairs(self) -> Ints:
        """(items, 2) where each has its slope and its location."""
        return np.flatnonzero(self.kind == SLOPE)[:, None] + np.arange(2)

    @cached_property
    def _base(self) -> Ints:
        """The feature whose ratio to its mean enters each residual."""
        return np.asarray(np.arange(len(self.kind)) - (self.kind == LOCATION))

    def _residuals(self, values: Floats, exact: bool = False) -> _Residuals:
        features = self._features @ values
        fitted = self._to_means @ features
        means, is_relative = self.basis @ fitted, np.isin(self.kind, (SLOPE, GAP))
        has_ratio, is_log = is_relative | (self.kind == LOCATION), is_relative & ~self.is_outlier
        unit = np.where(has_ratio, means[self._base], np.inf)
        ratio = np.where(has_ratio, features[self._base] / unit, 1.0)
        logs = np.arcsinh(ratio / _NEAR_ZERO) - np.arcsinh(1 / _NEAR_ZERO)
        rise = np.where(is_log, 1 / np.hypot(ratio, _NEAR_ZERO), 1.0)
        # A steeper item of the same difficulty has a larger intercept.
        residuals = np.select([is_log, is_relative], [logs, ratio - 1], features - means * ratio)

        by_ratio, of_ratio = np.where(is_relative, rise, -means), np.zeros((4, len(ratio)))
        of_ratio[1], of_ratio[3] = 1 / unit, -ratio / unit
        first = by_ratio * of_ratio
        first[0], first[2] = ~is_relative, -ratio * ~is_relative
        half = np.zeros((4, 4, len(ratio) * exact))
        if exact:
            half[3], half[2] = -by_ratio * of_ratio / unit, -of_ratio * ~is_relative
            half -= is_log * ratio * rise**3 / 2 * of_ratio * of_ratio[:, None]
        beyond = np.log(fitted.clip(1e-9) / fitted.clip(1e-9).clip(*self.mean_range))
        return _Residuals(residuals, first, half + half.swapaxes(0, 1), ratio, fitted, beyond)

    def log_density(self, values: Floats) -> tuple[float, Floats]:
        """Its value, up to a constant, and its gradient."""
        found, base = self._residuals(values), self._base
        pull = self._precision * found.values
        own, of_base, by_mean, by_base_mean = pull * found.first
        by_means = (by_mean + np.bincount(base, by_base_mean, len(base))) @ self.basis
        by_means += found.beyond / found.means.clip(1e-9)
        by_feature = own + np.bincount(base, of_base, len(base)) + by_means @ self._to_means
        density = -float(pull @ found.values + found.beyond @ found.beyond) / 2
        return density, -(self._features.transposed @ by_feature)

    def information(self, values: Floats, exact: bool) -> BlockMatrix:
        """Minus the Hessian or, unless `exact`, its Gauss-Newton part."""
        found, items = self._residuals(values, exact), self.model.items
        hessian = self._precision * found.first * found.first[:, None]
        if exact:
            hessian += self._precision * found.values * found.second
        feature, shape = np.array([np.arange(items.size), self._base]), (items.size,) * 2
        width = max(block.width for block in items.blocks)
        within = _summed(hessian[:2, :2], feature, feature - items.slope, shape)[
            :, :width
        ].toarray()
        mixed = (_summed(hessian[:2, 2:], feature, feature, shape) @ self.basis).toarray()
        among = _summed(hessian[2:, 2:], feature, feature, shape) @ self.basis
        among = (self.basis.T @ among).toarray()
        among += np.diag(
            (found.beyond != 0) * (1 - exact * found.beyond) / found.means.clip(1e-9) ** 2
        )

        # The means couple the items, through a column for each that has any weight.
        kept = np.flatnonzero(mixed.any(axis=0))
        means = self._to_means[kept].toarray().T
        half = mixed[:, kept] + means @ among[np.ix_(kept, kept)] / 2
        blocks = items.matrix([within[block.index, : block.width] for block in items.blocks])
        return blocks.plus(means, half).plus(half, means).between(self._features)

    def _posteriors(self, point: Point, covariance: BlockMatrix) -> tuple[Floats, Floats]:
        """The features' variances, and the covariance (items, 3, 3) of slope, location and any
        first extra, from the items' covariance in the optimiser's parameters."""
        if point.item_jacobian:
            covariance = covariance.between(point.item_jacobian.transposed)
        blocks = covariance.diagonal().scaled(self.model.times_counted)
        matrices = blocks.between(self._features.transposed).matrices
        variances = np.concatenate([matrix.diagonal(0, 1, 2) for matrix in matrices], axis=None)
        joint = []
        for block, matrix in zip(self.model.items.blocks, matrices, strict=True):
            own = [0, 1, *range(block.width)[block.extras]][:3]
            joint.append(np.pad(matrix[:, own][:, :, own], [(0, 0), *[(0, 3 - len(own))] * 2]))
        return variances, np.concatenate(joint)

    def departures(self, point: Point, centres: Floats, covariance: BlockMatrix) -> Departures:
        """From the centres and covariance of the posteriors, in the optimiser's parameters."""
        posterior, paired = self._posteriors(point, covariance)
        found = self._residuals(self.model.items.for_engine(centres))
        (by_own, by_base), with_base = found.first[:2], np.zeros(len(posterior))
        with_base[self._pairs[:, 1]] = 2 * paired[:, 0, 1]
        variance = by_own * (by_own * posterior + by_base * with_base)
        variance += by_base**2 * posterior[self._base]
        seen = (1 - variance * self.weight / self.prior_variance).clip(1e-3)
        rise = by_base * (self.basis @ found.means)[self._base]
        return Departures(found.values / seen, variance / seen, seen, found.ratio, rise)

    def location_variances(
        self, point: Point, blocks: BlockMatrix, times: Callable[[Floats], Floats]
    ) -> Floats:
        """Of the locations' residuals, from the covariance of the engine's parameters: each item's
        block, and the whole as a product. The error that the means share is no part of them."""
        found, (slope, location) = self._residuals(point.item_values), self._pairs.T
        by_location, by_slope, by_mean, by_mean_slope = found.first[:, location, None]
        matrices = blocks.between(self._features.transposed).matrices
        paired, own = np.concatenate([m[:, :2, :2] for m in matrices]), np.c_[by_slope, by_location]
        of_slopes, basis = (self.basis[rows].toarray() for rows in (slope, location))
        with_means = self._features @ times(self._features.transposed @ self._to_means.T.toarray())
        by_means = by_mean * basis + by_mean_slope * of_slopes
        shared = 2 * (by_slope * with_means[slope] + by_location * with_means[location])
        shared += by_means @ (self._to_means @ with_means)
        variance = np.einsum("ni,nij,nj->n", own, paired, own) + (shared * by_means).sum(axis=1)
        basis = basis[:, basis.any(axis=0)]
        variance /= (1 - (basis**2 / (basis**2).sum(axis=0)).sum(axis=1)).clip(0.05)
        return np.asarray(variance * self.model.items.moves[location])

    def location_shrinkage(self, point: Point, posterior: Floats, sampled: Floats) -> Shrinkage:
        """From `location_variances` under the information, and under any sandwich."""
        location = self._pairs[:, 1]
        item, precision = self.model.items.item[location], self._precision[location]
        seen = (1 - posterior * precision).clip(_LEAST_SEEN)
        residual = self.sign[item] * self._residuals(point.item_values).values[location]
        basis = self.basis[location].toarray()
        basis = basis[:, basis.any(axis=0)]
        rows = np.zeros((len(self.sign), 3 + basis.shape[1]))
        rows[item] = np.c_[residual, precision, posterior / seen, basis]
        excess = precision @ (sampled - posterior) / (precision @ (posterior * seen) + 1e-100)
        return Shrinkage(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3:], float(1 + excess))

    def at(self, point: Point) -> Self:
        """With the directions of the items that stand alone, and the unit, as they are there."""
        alone = taper(self.model.design) == 0
        sign = np.where(alone, np.copysign(1.0, point.slopes), self.sign)
        spread = point.respondent_moments[1][self.model.items.item]
        size = self.basis.shape[1]
        drawn = np.bincount(self.stratum, self.weight * (self.kind == SLOPE), size)
        count, unit = (np.bincount(self.stratum, w, size).clip(1e-100) for w in (None, spread))
        with np.errstate(divide="ignore"):  # the range widens as the weight tapers
            mean_range = np.array([drawn, count**2 / drawn]) / unit * np.c_[list(_MEAN_RANGE)]
        return replace(self, sign=sign, mean_range=mean_range)

    def uncertainty(self, point: Point, covariance: BlockMatrix) -> ItemUncertainty:
        """The error in each item's curves."""
        joint = self._posteriors(point, covariance)[1]
        along = joint[:, 2] / np.sqrt(joint[:, 2, 2:] + 1e-300)  # with one SD of the extra
        paired = joint - along[:, :, None] * along[:, None]
        item, design = self.model.items.item[self._pairs[:, 0]], self.model.design
        slope, location = (self._features @ point.item_values)[self._pairs.T]
        theta = -paired[:, 0, 1] / (paired[:, 0, 0] + 1e-12 * slope**2 + 1e-300)
        values = np.zeros((6, len(design.used)))
        values[0, item] = self.sign[item] * (slope * theta + location)
        values[1, item] = (paired[:, 1, 1] + theta * paired[:, 0, 1]).clip(0, MOST_VARIANCE)
        values[2, item] = (paired[:, 0, 0] / (slope**2 + 1e-300)).clip(0, MOST_STRETCH)
        values[3, item] = along[:, 2]
        values[4, item] = (self.sign[item] * (along[:, 0] * theta + along[:, 1])).clip(-2, 2)
        values[5, item] = (along[:, 0] * slope / (slope**2 + 1e-300)).clip(-0.5, 0.5)
        values[1:3] *= taper(design)
        values[3:] *= np.sqrt(taper(design))
        return ItemUncertainty(values)

    @property
    def draws_slopes(self) -> bool:
        return bool(self.weight[self.kind == SLOPE].any())


def item_distribution(
    start: Point, stated: StatedPrior, workers: Workers
) -> ItemDistribution | None:
    """With typical variances, and the items' directions at `start`. None if no item is drawn."""
    model, items, design = start.model, start.model.items, start.model.design
    if not stated.draws_items or not (weight := taper(design)[items.item]).any():
        return None
    kind, scale = np.empty((2, items.size), int)
    for block in items.blocks:
        own = np.full(block.width, LOADING)
        own[block.intercepts] = GAP if block.family.descending else STEP
        own[block.extras], own[:2] = EXTRA, (SLOPE, LOCATION)
        own[-1] = EFFECT if block.has_effect else own[-1]
        kind[block.index] = own
        scales = [design.responses.items[item].dimensions for item in block.items.tolist()]
        scale[block.index] = np.array(scales)[:, :1]
        scale[block.index[:, block.loadings]] = scales
    replaced = [SLOPE] * bool(stated.a) + [LOCATION, STEP, GAP] * bool(stated.b)
    weight *= items.moves & ~np.isin(kind, replaced + [EXTRA] * stated.states_extras)
    if not weight[kind <= LOCATION].any():
        return None
    place = np.arange(items.size) - items.slope
    within = np.where(kind > LOCATION, items.block_of[items.item], item_strata(design)[items.item])
    stratum, sign = numbered([place, scale, within]), np.copysign(1.0, start.slopes)
    trends = np.c_[item_trends(design, taper(design) > 0, workers), feature_trends(design)]
    basis = _basis(stratum, np.flatnonzero(kind == LOCATION), trends, model)
    # Any of an item's loadings on several traits may be near 0, or negative.
    is_trait = np.bincount(design.axis_dimension, ~design.specific_axes) > 0
    is_crossed = np.bincount(items.item, (kind == LOADING) & is_trait[scale])[items.item] > 0
    return ItemDistribution(
        model, sign, kind, stratum, weight, TYPICAL_SD[kind] ** 2, basis, np.zeros((2, 0)),
        is_crossed & (kind == SLOPE),
    ).at(start)  # fmt: skip


def _basis(stratum: Ints, locations: Ints, trends: Floats, model: Model) -> csr_array:
    size, item = len(stratum), model.items.item[locations]
    members = csr_array((np.ones(size), stratum, np.arange(size + 1)))
    copies, own, trends = model.design.copies[item, None], members[locations], trends[item]
    whole = np.sqrt((copies * trends**2).sum(axis=0))
    sizes = np.bincount(stratum[locations], copies[:, 0], own.shape[1]).clip(1)
    trends = trends - own @ (own.T @ (copies * trends) / sizes[:, None])
    vectors, left, _ = np.linalg.svd(np.sqrt(copies) * trends / whole, full_matrices=False)
    further = np.zeros((size, (left > 0.01).sum()))  # the strata may hold a trend already
    further[locations] = vectors[:, left > 0.01] / np.sqrt(copies)
    return csr_array(hstack([members, csr_array(further)]))


def _summed(terms: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    """The matrix that sums terms (2, 2, n) at rows (2, n) and columns (2, n)."""
    places = np.broadcast_arrays(rows[:, None], columns)
    return csr_array((terms.ravel(), (places[0].ravel(), places[1].ravel())), shape)
