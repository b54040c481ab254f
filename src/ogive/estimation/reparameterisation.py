"""Coordinates in which the likelihood's long valleys are straight.

Stretching a scale divides its slopes and multiplies its means: a curve in the parameters, which a
quasi-Newton method can only follow in short steps. Restated for its own respondents, an item does
not change along that curve. Items with a fixed slope or difficulty keep their own parameters.
"""

from dataclasses import replace

import numpy as np

from ogive.arrays import Floats
from ogive.model.model import Point
from ogive.model.respondents import EVEN_SHARE


class Reparameterisation:
    """The map from parameters to these coordinates, and its derivative, at one point."""

    def __init__(self, point: Point) -> None:
        self._point, self._items = point, point.model.items
        self._own, self._groups = slice(self._items.size), slice(self._items.size, None)
        self._stretch, self._shift = _restatement(point)
        self._slope = point.values[self._items.slope]
        # Of each axis's mean and variance in its group's parameters, and where those lie.
        widest = max(family.size for family in point.model.families)
        self._moments = np.zeros((2, len(point.mean), widest))
        self._columns = np.zeros(self._moments.shape[1:], int)
        places = zip(point.model.design.group_axes, point.model.spans, strict=True)
        for population, (axes, span) in zip(point.populations, places, strict=True):
            own = np.arange(len(population.mean))
            columns = np.arange(span.start, span.stop)
            rows = np.array([own, len(own) * (1 + own) + own])
            self._moments[:, axes, : len(columns)] = population.jacobian[rows]
            self._columns[axes, : len(columns)] = columns

    def coordinates(self) -> Floats:
        values = self._point.values
        own = self._stretch * values[self._own] + self._shift * self._slope
        return np.concatenate([own, values[self._groups]])

    def point_at(self, coordinates: Floats) -> Point:
        groups = self._point.model.at(coordinates)
        stretch, shift = _restatement(groups)
        own = coordinates[self._own] / stretch
        own -= shift * own[self._items.slope]
        values = np.concatenate([own, coordinates[self._groups]])
        return replace(groups, values=values)

    def step(self, step: Floats) -> Floats:
        """From a small step in the parameters to one in the coordinates."""
        items, respondents = self._items, self._point.model.respondents
        mean, variance = (self._moments * step[self._columns]).sum(axis=2)
        centre = respondents.average(mean)[items.item] * items.shifts
        spread = respondents.average(variance, EVEN_SHARE)[items.item] / (2 * self._stretch)
        own = self._stretch * step[self._own] + self._shift * step[items.slope]
        own += self._slope * (centre + spread * items.stretches)
        return np.concatenate([own, step[self._groups]])

    def gradient(self, gradient: Floats) -> Floats:
        """From the gradient in the parameters to that in the coordinates."""
        own = (gradient[self._own] - self._onto_slopes(gradient[self._own])) / self._stretch
        return np.concatenate([own, gradient[self._groups] - self._onto_groups(own)])

    def parameter_gradient(self, gradient: Floats) -> Floats:
        """The inverse of `gradient`."""
        own = gradient[self._own]
        groups = gradient[self._groups] + self._onto_groups(own)
        return np.concatenate([own * self._stretch + self._onto_slopes(own), groups])

    def _onto_slopes(self, gradient: Floats) -> Floats:
        return np.asarray(np.bincount(self._items.slope, self._shift * gradient, len(gradient)))

    def _onto_groups(self, gradient: Floats) -> Floats:
        items, respondents, pull = (
            self._items,
            self._point.model.respondents,
            self._slope * gradient,
        )
        centre, variance = (
            np.bincount(items.item, pull * share, len(items.block_of)).astype(np.float64)
            for share in (items.shifts, items.stretches / (2 * self._stretch))
        )
        by_axis = np.array(
            [respondents.transposed(centre), respondents.transposed(variance, EVEN_SHARE)]
        )
        terms = (by_axis[:, :, None] * self._moments).sum(axis=0)
        whole = np.bincount(self._columns.ravel(), terms.ravel(), self._point.model.size)
        return np.asarray(whole[self._groups], float)


def _restatement(point: Point) -> tuple[Floats, Floats]:
    """A coordinate is its parameter times the first, plus the item's slope times the second."""
    items = point.model.items
    centre, spread = (each[items.item] for each in point.respondent_moments)
    return np.where(items.stretches, spread, 1.0), centre * items.shifts
