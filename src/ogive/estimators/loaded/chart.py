"""A larger person-by-item effect flattens an item's curve unless its other parameters grow too.

These coordinates hold the parameters of the flattened curve, which the data settle on their own.
"""

import numpy as np

from ogive.arrays import Floats
from ogive.estimators.chart import Chart
from ogive.model.loadings import NOISE_VARIANCE, LoadedModel, flattening
from ogive.model.model import Point


class LoadedChart(Chart):
    def __init__(self, point: Point) -> None:
        super().__init__(point)
        model = point.model
        assert isinstance(model, LoadedModel)
        grows = np.zeros(model.items.size, bool)
        for kind in model.items.kinds:
            own = kind.own.diagonal(axis1=1, axis2=2)[:, : 1 + kind.steps]
            grows[kind.index[:, : 1 + kind.steps]] = own == 1
        effect = model.extra_source[model.items.item, -1]
        self._grown = np.flatnonzero(grows & (effect < model.size))
        self._effect = effect[self._grown]
        self._plain = super().coordinates()
        sd = point.values[self._effect]
        self._flattening = self._flattening_at(point.values)
        # The derivative, in the effect's SD, of a plain coordinate whose flattened one stays put.
        self._follow = self._plain[self._grown] * sd / (NOISE_VARIANCE + sd**2)

    def _flattening_at(self, values: Floats) -> Floats:
        factors = np.ones(len(values))
        factors[self._grown] = flattening(values[self._effect])
        return factors

    def coordinates(self) -> Floats:
        return self._plain / self._flattening

    def point_at(self, coordinates: Floats) -> Point:
        return super().point_at(coordinates * self._flattening_at(coordinates))

    def step(self, step: Floats) -> Floats:
        plain = super().step(step)
        plain[self._grown] -= self._follow * plain[self._effect]
        return plain / self._flattening

    def gradient(self, gradient: Floats) -> Floats:
        plain = super().gradient(gradient)
        return plain * self._flattening + self._onto_effects(plain)

    def parameter_gradient(self, gradient: Floats) -> Floats:
        plain = gradient / self._flattening
        return super().parameter_gradient(plain - self._onto_effects(plain))

    def _onto_effects(self, gradient: Floats) -> Floats:
        pull = self._follow * gradient[self._grown]
        return np.asarray(np.bincount(self._effect, pull, len(gradient)))
