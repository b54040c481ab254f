"""Integration over a group's population and its repeat effects, in any number of dimensions."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from ogive.arrays import Floats
from ogive.diagnostics.overall.variables import Variables
from ogive.model.population.latent import Latent
from ogive.model.population.random_growth import GrowingPopulation
from ogive.model.population.regression import RegressedPopulation
from ogive.scoring.posteriors import Sample

DEGREES = 100  # of Mehler's series
_LINE = np.linspace(-8, 8, 241)
_MASS = np.exp(-(_LINE**2) / 2) / np.exp(-(_LINE**2) / 2).sum()
_RIDGE = 1e-5  # of each variance, so that a correlation of 1 can be factored


@dataclass(frozen=True, eq=False)
class Nodes:
    """Q values of all that a person's answers depend on."""

    mass: Floats  # (Q,) sums to 1
    theta: Floats  # (T, Q)
    effects: Floats  # (E, Q)

    def predictors(self, variables: Variables) -> Floats:
        """(V, Q)"""
        return np.asarray(variables.loadings @ self.theta + variables.effects @ self.effects)


class Integration:
    """θ = mean + factor @ e, where e is standardised and any shape is that of its first row."""

    def __init__(self, sample: Sample, group: int) -> None:
        self._population = population = sample.expectation.point.populations[group]
        self._weight = sample.design.responses.weight_or_ones[sample.design.group_persons[group]]
        self._weight = self._weight / self._weight.sum()
        self._shape, prior = sample.priors[group].latent, sample.priors[group]
        self.mean, covariance, self._own = prior.mean, prior.covariance, None
        if isinstance(population, RegressedPopulation | GrowingPopulation):
            means, spreads = population.priors(slice(0, len(self._weight)))
            means = population.mean + population.sd * means
            spreads = spreads * np.outer(population.sd, population.sd)
            self.mean, self._own = self._weight @ means, (means, spreads)
            within = np.tensordot(self._weight, spreads, 1) if len(spreads) > 1 else spreads[0]
            covariance = within + ((means - self.mean).T * self._weight) @ (means - self.mean)
        self.factor = _factor(covariance)
        self.is_normal = self._own is None and self._shape is None

    def is_exact(self, variables: Variables) -> bool:
        """Whether the nodes are a fine grid, as they are in one dimension."""
        return len(self.mean) + variables.effects.shape[1] == 1 and self._own is None

    def nodes(self, variables: Variables, count: int, as_normal: bool = False) -> Nodes:
        """`as_normal` gives their twins in the normal population with the same moments."""
        axes, effects = len(self.mean), variables.effects.shape[1]
        if self.is_exact(variables):
            mass, points = _MASS, _LINE[None].copy()
        else:
            mass, points = np.full(count, 1 / count), _spread_evenly(axes + effects + 1, count)
        e = points[:axes].copy()
        if self._shape and not as_normal:
            e[0] = _quantiles(self._shape, self._shape.raw(np.empty(0)), e[0])
        if self._own and not as_normal:
            means, spreads = self._own
            order = np.argsort(means[:, 0], kind="stable")
            person = order[np.searchsorted(self._weight[order].cumsum()[:-1], ndtr(points[-1]))]
            factors = _factor(spreads[person] if len(spreads) > 1 else spreads)
            e = _standardised(means[person].T + (factors @ e.T[..., None])[..., 0].T)
        return Nodes(mass, self.mean[:, None] + self.factor @ e, points[axes : axes + effects])

    def standard(self, theta: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.factor, theta - self.mean[:, None]))

    @cached_property
    def _shape_moves(self) -> tuple[Floats, Floats]:
        """Quantiles of the shape, and their derivatives (parameters, quantiles)."""
        shape, line = self._shape, _LINE[np.abs(_LINE) < 5]
        if shape is None:
            return line, np.zeros((0, len(line)))
        raw = shape.raw(np.empty(0))
        at = _quantiles(shape, raw, line)
        moved = [_quantiles(shape, raw + step, line) for step in 1e-3 * np.eye(len(raw))]
        return at, (np.array(moved) - at) / 1e-3

    def shape_moves(self, first: Floats) -> Floats:
        """(parameters, Q) how each value of the first row of e moves with the shape."""
        at, moves = self._shape_moves
        return np.reshape([np.interp(first, at, move) for move in moves], (-1, len(first)))

    def series(self, variables: Variables) -> tuple[list[Floats], Floats]:
        """For Mehler's formula, under the normal population: E[f g] = Σ f_d g_d ρ^d.

        Gives each variable's probabilities in Hermite polynomials of its predictor (K, DEGREES),
        and rows (V, T + E) whose products are the predictors' correlations.
        """
        rows = np.hstack([variables.loadings @ self.factor, variables.effects])
        sd = np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12
        curves = variables.probabilities((variables.loadings @ self.mean)[:, None] + sd * _LINE)
        return [own @ _weighted_polynomials() for own in curves], rows / sd


def with_effects(
    variables: Variables, theta: Floats, mass: Floats, rng: np.random.Generator
) -> Nodes:
    """A plausible θ (T, persons) for each person, and repeat effects drawn given it."""
    line, table = np.linspace(-4, 4, 21), np.linspace(-30, 30, 3001)
    effects, known = np.zeros((variables.effects.shape[1], len(mass))), variables.loadings @ theta
    for effect, loadings in zip(effects, variables.effects.T, strict=True):
        chance = np.tile(np.exp(-(line[:, None] ** 2) / 2), len(mass))
        for at in np.flatnonzero(loadings).tolist():
            curves = np.vstack([variables.curves(at, table)[0], np.ones(len(table))])  # −1: missing
            place = (known[at] + loadings[at] * line[:, None] - table[0]) / (table[1] - table[0])
            chance *= curves[variables.answers[at], place.round().clip(0, 3000).astype(int)]
        below = chance.cumsum(axis=0)
        effect[:] = line[(below < rng.random(len(mass)) * below[-1]).sum(axis=0)]
    return Nodes(mass, theta, effects)


def _factor(covariance: Floats) -> Floats:
    eye = np.eye(covariance.shape[-1])
    return np.asarray(np.linalg.cholesky(covariance * (1 + _RIDGE * eye) + 1e-8 * eye), float)


def _standardised(points: Floats) -> Floats:
    points = points - points.mean(axis=1, keepdims=True)
    return np.asarray(np.linalg.solve(_factor(points @ points.T / points.shape[1]), points))


def _spread_evenly(dimensions: int, count: int) -> Floats:
    """Standard normal points (dimensions, count): Richtmyer's sequence and its mirror image."""
    is_prime = np.arange(16 * dimensions) > 1
    for divisor in range(2, int(len(is_prime) ** 0.5) + 1):
        is_prime[divisor**2 :: divisor] = False
    steps = np.sqrt(np.flatnonzero(is_prime)[:dimensions])
    ranks = (np.outer(steps, np.arange(count // 2) + 0.5) % 1).argsort(axis=1).argsort(axis=1)
    half = ndtri((ranks + 0.5) / (count // 2))
    return _standardised(np.hstack([half, -half]))


def _quantiles(shape: Latent, raw: Floats, normal: Floats) -> Floats:
    """The values of a shape that have the ranks of these normal ones."""
    edges = np.sinh(np.linspace(-5, 5, 8001))
    mass = np.exp(shape.family.log_density((edges[1:] + edges[:-1]) / 2, raw)) * np.diff(edges)
    return np.asarray(np.interp(ndtr(normal) * mass.sum(), np.r_[0, mass.cumsum()], edges))


@cache
def _weighted_polynomials() -> Floats:
    """(nodes, DEGREES) orthonormal Hermite polynomials, times the nodes' mass."""
    rows = [_MASS, _MASS * _LINE]
    for degree in range(1, DEGREES - 1):
        rows.append((_LINE * rows[-1] - degree**0.5 * rows[-2]) / (degree + 1) ** 0.5)
    return np.array(rows).T
