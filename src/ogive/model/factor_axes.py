"""The axes of an exploratory model.

All loadings and the factors' correlations are parameters, so the likelihood is flat in
k (k − 1) directions. As many conditions hold the axes still: any will do for the climb, and those
of the rotation give the errors of what is reported (Jennrich 1973).
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints, Numbers
from ogive.model.item_blocks import ItemBlock
from ogive.model.model import Model, Point
from ogive.model.population.known_regression import known_regression
from ogive.model.population.population import Population
from ogive.model.population.regression import RegressedPopulation
from ogive.model.response_noise import response_noise

_STEP = 1e-30j  # a derivative is the imaginary part after this step


class FactorAxes:
    """The loadings (used items, factors) at a point, in the reference population."""

    def __init__(self, point: Point) -> None:
        model, design = point.model, point.model.design
        assert model.factors is not None
        self._point, self._design, (self._rotation, axes) = point, design, model.factors
        self._place, effect = _positions(model)
        self._group = int(design.axis_group[axes[0]])
        self._axes = axes - design.group_axes[self._group].start
        self.slopes = point.item_values[self._place]
        self._effect_sd = np.append(point.item_values, 0.0)[effect]
        self.correlation = point.populations[self._group].covariance[np.ix_(self._axes, self._axes)]

    @cached_property
    def _pattern(self) -> Floats:
        design, none = self._design, (0.0,) * len(self._axes)
        return np.array([item.pattern or none for item in design.responses.items])[design.used]

    @property
    def standardised(self) -> Floats:
        return self._standardised(self.slopes, self.correlation, 0 * self._effect_sd)

    def _standardised(self, slopes: Numbers, correlation: Numbers, added: Numbers) -> Numbers:
        """Near this point, with something `added` to the variance of each item's response."""
        variance = (slopes @ correlation * slopes).sum(axis=-1) + self._effect_sd**2
        noise = self._noise[:, 0] + self._noise[:, 1] * (variance - self._variance)
        return np.asarray(slopes / np.sqrt(variance + noise + added)[..., None])

    @cached_property
    def _variance(self) -> Floats:
        """(n,) of the predictors."""
        common = (self.slopes @ self.correlation * self.slopes).sum(axis=1)
        return np.asarray(common + self._effect_sd**2)

    @cached_property
    def _noise(self) -> Floats:
        """See response_noise. The reference population has mean 0."""
        point, noise = self._point, np.zeros((len(self.slopes), 1 + self._design.totals.shape[1]))
        for block, rows in self._blocks():
            levels = point.item_values[block.index[:, block.intercepts]]
            own = response_noise(block.family, levels, self._variance[rows])
            noise[rows, : 2 + block.steps] = own
        return noise

    def _blocks(self) -> Iterator[tuple[ItemBlock, Ints]]:
        """Each with its items' rows here."""
        rows = self._design.used.cumsum() - 1
        return ((block, rows[block.items]) for block in self._point.model.items.blocks)

    def rotation(self, seed: int) -> Floats:
        """(k, k) the rotated factors, as combinations of these."""
        root = np.linalg.cholesky(self.correlation)
        turn = self._rotation.best(self.standardised @ root, self._pattern, seed)
        return np.asarray(turn.T @ np.linalg.inv(root))

    def rival(self, seed: int) -> float:
        """See Rotation.rival. A loading's error is about 1 over the root of its item's answers."""
        error = float(np.mean(self._design.answered[self._design.used] ** -0.5))
        plain = self.standardised @ np.linalg.cholesky(self.correlation)
        return self._rotation.rival(plain, self._pattern, seed, error)

    def turned(self, turn: Floats, model: Model) -> Point:
        """The same distribution of answers on the factors turn @ θ, in a like model."""
        point, design = self._point, model.design
        values = point.item_values.copy()
        values[_positions(model)[0]] = self.slopes @ np.linalg.inv(turn)
        parts = [model.items.for_optimiser(values)]
        for group, (own, axes) in enumerate(zip(point.populations, design.group_axes, strict=True)):
            wave, scale = design.axis_wave[axes], design.axis_dimension[axes]
            whole = turn[np.ix_(scale, scale)] * (wave[:, None] == wave)
            units = self._axes[scale] if group == self._group else None
            parts.append(_turned_population(own, whole, units))
        return model.at(np.concatenate(parts))

    def still(self) -> Floats:
        """Linear conditions (k (k − 1), parameters): the axes neither spin nor close in."""
        count = len(self._axes)
        row, column = np.triu_indices(count, 1)
        on, each = np.eye(count), np.eye(len(row))
        spin = self.slopes[:, None, row] * on[:, column] - self.slopes[:, None, column] * on[:, row]
        by_slope = np.concatenate([spin, 0 * spin], axis=2)
        return self._in_parameters(by_slope, 0 * by_slope[:, 0], np.c_[0 * each, each])

    def rotated(self) -> Floats:
        """Likewise: the loadings stay a solution of the rotation."""

        def change(slopes: Numbers, correlation: Numbers, added: Numbers) -> Floats:
            loadings = self._standardised(slopes, correlation, added)
            found = self._rotation.conditions(loadings, correlation, self._pattern)
            return np.asarray(found.imag / _STEP.imag)

        slopes, correlation, none = self.slopes, self.correlation, 0 * self._effect_sd
        each, on = _STEP * np.eye(len(slopes)), np.eye(len(correlation))
        by_slope = [change(slopes + each[..., None] * own, correlation, none) for own in on]
        row, column = np.triu_indices(len(on), 1)
        pairs = _STEP * on[row, :, None] * on[column, None, :]
        return self._in_parameters(
            np.stack(by_slope, axis=1),
            change(slopes, correlation, each),
            change(slopes, correlation + pairs + pairs.mT, none),
        )

    def _in_parameters(self, by_slope: Floats, by_response: Floats, by_pair: Floats) -> Floats:
        """From derivatives of conditions, which run along each array's last axis."""
        point, model = self._point, self._point.model
        columns = np.zeros((model.size, by_pair.shape[1]))
        columns[self._place] = by_slope
        for block, rows in self._blocks() if by_response.any() else ():
            moves = self._noise[rows, 2 : 2 + block.steps, None]
            columns[block.index[:, block.intercepts]] = moves * by_response[rows, None]
            if block.has_effect:
                moves = 2 * self._effect_sd[rows] * (1 + self._noise[rows, 1])
                columns[block.index[:, -1]] = moves[:, None] * by_response[rows]
        own, (row, column) = point.populations[self._group], np.triu_indices(len(self._axes), 1)
        moments = len(own.mean) * (1 + self._axes[row]) + self._axes[column]
        columns[model.spans[self._group]] = own.jacobian[moments].T @ by_pair
        return point.pull_back(columns).T


def _positions(model: Model) -> tuple[Ints, Ints]:
    """Among the parameters, of each used item's loadings (n, k), and of its effect's SD or −1."""
    responses, used = model.design.responses, model.design.used
    place, effect = np.zeros((len(used), len(responses.dimensions)), int), np.full(len(used), -1)
    for block in model.items.blocks:
        order = np.array([responses.items[at].dimensions for at in block.items])
        place[block.items[:, None], order] = block.index[:, block.loadings]
        effect[block.items] = block.index[:, -1] if block.has_effect else -1
    return place[used], effect[used]


def _turned_population(own: Population, turn: Floats, units: Ints | None) -> Floats:
    """Its parameters on the axes turn @ θ. `units` (T,) has the axis that sets each one's unit."""
    family, values = own.family, own.values.copy()
    covariance = own.covariance
    if isinstance(own, RegressedPopulation):
        # Its parameters give the residual the unit SD, and the whole scale is shrunk afterwards.
        covariance, sd = own.residual, np.sqrt((turn @ own.residual @ turn.T).diagonal())
        scaled = turn if units is None else turn / sd[units, None]
        coefficients = known_regression(own, covariance).coefficients
        values[family.effects] = own.family.whitened(scaled @ np.array(coefficients))
    else:
        scaled = turn
    moved = family.parameters(turn @ own.mean, scaled @ covariance @ scaled.T)
    values[: family.spread.stop] = moved[: family.spread.stop]
    return values
