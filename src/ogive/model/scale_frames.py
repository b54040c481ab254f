"""A scale's origin and unit, as read off its items.

Shifting or stretching a scale is resisted only by the reference population. With few persons, the
weak priors of many items would outweigh them and drag the scale along. So that prior is applied to
the items restated in a frame of their own, which no shift or stretch can change.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.model.identification import Identification
from ogive.model.item_parameters import ItemBlocks
from ogive.model.model import Point

LogDensity = Callable[[Floats], tuple[float, Floats]]  # a value and its gradient


@dataclass(frozen=True, eq=False)
class Frame:
    """The unit is a weighted sum of the slopes, and the origin a weighted mean of d / a."""

    slope: Ints  # (item parameters,) the position of each one's slope
    intercepts: Flags  # those on this scale
    slopes: Flags  # none where slopes are fixed
    weight: Floats
    start: Floats  # the values that restating leaves as they are

    def _read(self, values: Floats) -> tuple[float, float, Floats, Floats]:
        """The origin and the unit, and their gradients."""
        own, by_unit = self.weight * self.intercepts, self.weight * self.slopes
        whole, by_unit = own @ values[self.slope], by_unit / ((by_unit @ self.start) or 1.0)
        origin, unit = own @ values / whole, 1 + by_unit @ (values - self.start)
        return float(origin), float(unit), (own - origin * self._onto_slopes(own)) / whole, by_unit

    def _onto_slopes(self, values: Floats) -> Floats:
        return np.bincount(self.slope, values, len(values)).astype(float)

    def moved(self, values: Floats) -> float:
        (origin, unit, _, _), first = self._read(values), self._read(self.start)[0]
        return abs(origin - first) + abs(unit - 1)

    def blind(self, log_density: LogDensity) -> LogDensity:
        """The density of the restated values."""
        first = self._read(self.start)[0]

        def restated(values: Floats) -> tuple[float, Floats]:
            origin, unit, by_origin, by_unit = self._read(values)
            slope, shift = values[self.slope], (first / unit - origin) * self.intercepts
            factor = np.where(self.slopes, 1 / unit, 1.0)
            density, pull = log_density(factor * values + shift * slope)
            on_origin, on_unit = (pull * slope) @ self.intercepts, (pull * slope) @ self.slopes
            gradient = factor * pull + self._onto_slopes(shift * pull) - on_origin * by_origin
            return density, gradient - (on_unit + first * on_origin) / unit**2 * by_unit

        return restated

    def information(self, plain: ItemBlocks, values: Floats, gradient: Floats) -> ItemBlocks:
        """That of the blind density near `start`, given its gradient and the plain information.

        The two agree for changes that keep the frame. Along a shift or stretch the density is
        constant, and differentiating that fact gives the rest.
        """
        masks = [self.intercepts, self.slopes][: 1 + self.slopes.any()]
        moves = np.array([values[self.slope] * mask for mask in masks]).T
        readings = np.array(self._read(values)[2 : 2 + len(masks)])
        readings = np.linalg.solve(readings @ moves, readings).T
        excess = plain @ moves - np.array([self._onto_slopes(gradient * m) for m in masks]).T
        half = readings @ (moves.T @ excess) / 2 - excess
        return plain.plus(readings, half).plus(half, readings)


def scale_frames(
    point: Point, identification: Identification, covariance: ItemBlocks
) -> Iterator[Frame]:
    """Items weigh by their precision under `covariance`, so that runaways count for nothing."""
    design, items, values = point.model.design, point.model.items, point.item_values
    if any(len(item.dimensions) > 1 for item in design.responses.items):
        return
    scale = np.array([item.dimensions[0] for item in design.responses.items])[items.item]
    is_intercept, variance = np.zeros(items.size, bool), np.empty(items.size)
    for kind, matrix in zip(items.kinds, covariance.matrices, strict=True):
        is_intercept[kind.index[:, kind.intercepts]] = True
        variance[kind.index] = matrix.diagonal(axis1=1, axis2=2)
    weight = values[items.slope] / np.where(variance > 0, variance, np.inf)

    def may_follow(mask: Flags) -> bool:
        move = values[items.slope] * mask
        return np.allclose(items.projector @ move, move)

    for dimension in np.unique(design.axis_dimension):
        axes = identification.zero_mean & (design.axis_dimension == dimension)
        intercepts = is_intercept & (scale == dimension)
        slopes = (items.slope == np.arange(items.size)) & (scale == dimension)
        if axes.sum() == 1 and may_follow(intercepts):
            slopes &= identification.unit_sd[axes][0] and may_follow(slopes)
            yield Frame(items.slope, intercepts, slopes, weight, values)
