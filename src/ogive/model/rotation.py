"""Rotation of loadings to simple structure, by gradient projection (Jennrich 2001, 2002).

Loadings A on uncorrelated factors become L = A inv(T)ᵀ, on factors with the correlations TᵀT.
A criterion takes loadings (..., items, factors), and gives its value and its gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Numbers

Criterion = Callable[[Numbers, Floats], tuple[Numbers, Numbers]]
STARTS = 30
_GEOMIN_OFFSET = 0.01
_ROUGH, _CLOSER, _FINE = 1e-3, 1e-5, 1e-7  # lengths of the projected gradient
_MOST_STEPS = 2000


def _quartimin(loadings: Numbers, _: Floats) -> tuple[Numbers, Numbers]:
    squares = loadings**2
    others = squares @ (1 - np.eye(loadings.shape[-1]))
    return (squares * others).sum(axis=(-2, -1)) / 4, loadings * others


def _geomin(loadings: Numbers, _: Floats) -> tuple[Numbers, Numbers]:
    squares = loadings**2 + _GEOMIN_OFFSET
    means = np.exp(np.log(squares).mean(axis=-1, keepdims=True))
    return means.sum(axis=(-2, -1)), 2 / loadings.shape[-1] * loadings / squares * means


def _varimax(loadings: Numbers, _: Floats) -> tuple[Numbers, Numbers]:
    centred = loadings**2 - (loadings**2).mean(axis=-2, keepdims=True)
    return -(centred**2).sum(axis=(-2, -1)) / 4, -loadings * centred


def _bifactor(loadings: Numbers, pattern: Floats) -> tuple[Numbers, Numbers]:
    """Quartimin on all factors but the first (Jennrich and Bentler 2011)."""
    return _quartimin(loadings * (np.arange(loadings.shape[-1]) > 0), pattern)


def _target(loadings: Numbers, pattern: Floats) -> tuple[Numbers, Numbers]:
    unwanted = loadings * (pattern == 0)
    return (unwanted**2).sum(axis=(-2, -1)) / 2, unwanted


@dataclass(frozen=True)
class Rotation:
    criterion: Criterion
    is_oblique: bool
    placed: int | None = 0  # how many factors, from the first, the criterion tells apart; None: all

    def conditions(self, loadings: Numbers, correlation: Numbers, pattern: Floats) -> Numbers:
        """(..., k (k − 1)) what is 0 at a rotated solution."""
        product = loadings.mT @ self.criterion(loadings, pattern)[1]
        row, column = np.triu_indices(product.shape[-1], 1)
        if self.is_oblique:
            product = product @ np.linalg.inv(correlation)
            halves = product[..., row, column], product[..., column, row]
        else:
            halves = (product - product.mT)[..., row, column], correlation[..., row, column]
        return np.concatenate(np.broadcast_arrays(*halves), axis=-1)

    def best(self, loadings: Floats, pattern: Floats, seed: int, starts: int = STARTS) -> Floats:
        """T, the best from several starts, with its factors in order and pointing upward.

        A `pattern` (items, factors) that is not all 0 decides the order and the directions.
        """
        count, (turns, values) = loadings.shape[1], self._minima(loadings, pattern, seed, starts)
        turn = self._descend(loadings, turns[[values.argmin()]], pattern, _FINE)[0][0]

        turned, order = loadings @ np.linalg.inv(turn).T, np.arange(count)
        free = order[count if self.placed is None else self.placed :]
        if pattern.any():
            likeness = np.abs(pattern.T @ turned)[np.ix_(free, free)]
            from scipy.optimize import linear_sum_assignment  # slow to import

            order[free] = free[linear_sum_assignment(likeness, maximize=True)[1]]
        else:
            explained = (turn.T @ turn @ turned.T @ turned).diagonal()
            order[free] = free[np.argsort(-explained[free], kind="stable")]
        size = np.abs(turned[:, order])
        weight = pattern if pattern.any() else size > size.max(axis=0) / 2
        return np.asarray(turn[:, order] * np.copysign(1.0, (weight * turned[:, order]).sum(0)))

    def rival(self, loadings: Floats, pattern: Floats, seed: int, error: float) -> float:
        """The largest change of a loading in a solution that could as well have been the best,
        if each loading has this standard error."""
        turns, values = self._minima(loadings, pattern, seed, STARTS, _CLOSER)
        inverse, best = np.linalg.inv(turns), values.argmin()
        turned = loadings @ inverse.mT
        gradients = self.criterion(turned, pattern)[1] @ inverse  # in the loadings that came in
        noise = error * np.linalg.norm(gradients - gradients[best], axis=(1, 2))
        close = turned[values - values[best] <= 2 * noise, :, :, None]
        gaps = [np.abs(close + sign * turned[best, :, None]).max(axis=1) for sign in (1, -1)]
        return float(np.min(gaps, axis=(0, 2)).max())  # whatever the order and the directions

    def _minima(
        self, loadings: Floats, pattern: Floats, seed: int, starts: int, tolerance: float = _ROUGH
    ) -> tuple[Floats, Floats]:
        count = loadings.shape[1]
        spins = np.linalg.qr(np.random.default_rng(seed).normal(size=(starts, count, count)))[0]
        spins[0] = np.eye(count)
        # From the principal axes, so that the result does not depend on the axes that came in.
        axes = np.linalg.svd(loadings, full_matrices=False)[2].T
        axes *= np.copysign(1.0, (loadings @ axes).sum(axis=0))
        return self._descend(loadings, axes @ spins, pattern, tolerance)

    def _descend(
        self, loadings: Floats, turns: Floats, pattern: Floats, tolerance: float
    ) -> tuple[Floats, Floats]:
        """All starts (starts, k, k) at once, each with Barzilai and Borwein's length of step."""
        turns, (values, slopes) = turns.copy(), self._at(loadings, turns, pattern)
        step = np.ones(len(turns))
        for _ in range(_MOST_STEPS):
            squares = (slopes**2).sum(axis=(1, 2))
            if not len(own := np.flatnonzero((squares > tolerance**2) & (step > 1e-10))):
                break
            trial = self._allowed(turns[own] - step[own, None, None] * slopes[own])
            value, slope = self._at(loadings, trial, pattern)
            better = value < values[own] - 1e-4 * step[own] * squares[own]
            move, change = trial - turns[own], slope - slopes[own]
            length = np.abs((move * change).sum(axis=(1, 2)))
            length /= (change**2).sum(axis=(1, 2)).clip(1e-300)
            step[own] = np.where(better, length.clip(1e-6, 100), step[own] / 4)
            moved = own[better]
            turns[moved], values[moved], slopes[moved] = trial[better], value[better], slope[better]
        return turns, values

    def _at(self, loadings: Floats, turns: Floats, pattern: Floats) -> tuple[Floats, Floats]:
        """The criterion, and its gradient in T along the directions that are allowed."""
        inverse = np.linalg.inv(turns) if self.is_oblique else turns.mT
        turned = loadings @ inverse.mT
        value, gradient = self.criterion(turned, pattern)
        slope = -(turned.mT @ gradient @ inverse).mT
        if self.is_oblique:
            return value, slope - turns * (turns * slope).sum(axis=1, keepdims=True)
        return value, (slope - turns @ slope.mT @ turns) / 2

    def _allowed(self, turns: Floats) -> Floats:
        if self.is_oblique:
            return np.asarray(turns / np.linalg.norm(turns, axis=1, keepdims=True))
        left, _, right = np.linalg.svd(turns)
        return np.asarray(left @ right)


ROTATIONS = {
    "oblimin": Rotation(_quartimin, is_oblique=True),
    "geomin": Rotation(_geomin, is_oblique=True),
    "varimax": Rotation(_varimax, is_oblique=False),
    "bifactor": Rotation(_bifactor, is_oblique=False, placed=1),
    "target": Rotation(_target, is_oblique=True, placed=None),
}
