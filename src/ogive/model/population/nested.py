"""A covariance in two levels: θ = mean + F z + e, with z ~ N(0, I) common to a school's persons.

To the rest of the population this is one more structure, whose covariance is that of both levels
together. So means, a regression and the unit of the scale all stay as they are without schools.
F is triangular and may be singular, so a school variance of 0 is an ordinary maximum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from ogive.arrays import Flags, Floats, Ints, Numbers
from ogive.model.population.patterned import Patterned
from ogive.model.population.population import Population, Structure
from ogive.model.population.regression import RegressedPopulation

LEAST_SD = 1e-3  # below which a level counts as not varying
_FIRST_SHARE = 0.2  # of the variance, between schools
_STEP = 1e-5
_TINY = 1e-12


class TwoLevels(Patterned):
    """The parameters are the persons' structure's, and then F's. Where a unit SD holds, it does so
    for the persons' structure, and the whole scale is shrunk until it holds for both levels."""

    def __init__(
        self,
        persons: Structure,
        loaded: Flags,
        unit_sd: Flags,
        scale: Ints,
        name: str,
        labels: Sequence[tuple[str, str]],
    ) -> None:
        """`loaded` (T, K) marks F's free entries. `name` is the schools', and `labels` name each
        axis's scale and wave, or are empty."""
        self.persons, self.loaded, self.undetermined = persons, loaded, persons.undetermined
        self.between = int(loaded.sum())
        self.size = persons.size + self.between
        self._units = np.flatnonzero(unit_sd)
        self._shrunk = 1.0 * (scale[:, None] == scale[unit_sd])  # (T, units)
        self._shrunk[self._units] = np.eye(len(self._units))
        self.moves = np.eye(loaded.size)[loaded.ravel()].reshape(-1, *loaded.shape)  # of F

        self._pattern = persons if isinstance(persons, Patterned) else None
        traits = np.flatnonzero(loaded.any(axis=1))
        self._traits, self._pairs = traits, traits[np.array(np.triu_indices(len(traits), 1))]
        axes = [" ".join(own).strip() for own in labels]
        sds = (f"{of}{': ' * bool(of)}{wave}{' ' * bool(wave)}{name}_sd" for of, wave in labels)
        self.names = (
            *(self._pattern.names if self._pattern else ()),
            *compress(sds, loaded.sum(axis=1)),
            *(f"{axes[i]}, {axes[j]}: {name}_correlation" for i, j in self._pairs.T),
        )
        own = self._pattern.axes if self._pattern else traits[:0]
        self.axes = np.concatenate([own, traits, self._pairs[0]])

    def parameters(self, covariance: Floats) -> Floats:
        """A start with a modest share between schools."""
        among = covariance[np.ix_(self._traits, self._traits)]
        loadings = np.zeros(self.loaded.shape)
        factor = np.linalg.cholesky(_FIRST_SHARE * among + 1e-6 * np.eye(len(among)))
        loadings[self._traits] = np.asarray(factor)[:, : self.moves.shape[2]]
        rescaled = np.where(self._shrunk.any(axis=1), (1 - _FIRST_SHARE) ** -0.5, 1.0)
        within = (covariance - loadings @ loadings.T) * np.outer(rescaled, rescaled)
        return self.joined(within, loadings * rescaled[:, None])

    def joined(self, within: Floats, loadings: Floats) -> Floats:
        """The parameters, from the persons' covariance and F before any shrinking."""
        return np.append(self.persons.parameters(within), loadings[self.loaded])

    def loadings(self, parameters: Numbers) -> Numbers:
        """F before shrinking."""
        return np.tensordot(parameters[..., self.persons.size :], self.moves, 1)

    def unshrunk(self, parameters: Floats) -> Floats:
        loadings = self.loadings(parameters)
        within = self.persons.covariance(parameters[: self.persons.size])
        return np.asarray(within + loadings @ loadings.T)

    def unshrunk_jacobian(self, parameters: Floats) -> Floats:
        half = self.moves @ self.loadings(parameters).T
        within = self.persons.jacobian(parameters[: self.persons.size])
        return np.concatenate([within, half + half.mT])

    def _factors(self, loadings: Numbers) -> Numbers:
        """(..., T) by which the axes are shrunk."""
        totals = 1 + (loadings[..., self._units, :] ** 2).sum(axis=-1)
        return np.asarray(np.exp(-np.log(totals) @ self._shrunk.T / 2))

    def covariance(self, parameters: Numbers) -> Numbers:
        factors = self._factors(self.loadings(parameters))
        return np.asarray(self.unshrunk(parameters) * np.outer(factors, factors))

    def jacobian(self, parameters: Floats) -> Floats:
        raw, jacobian = self.unshrunk(parameters), self.unshrunk_jacobian(parameters)
        factors, units = self._factors(self.loadings(parameters)), self._units
        slopes = -(jacobian[:, units, units] / raw[units, units]) @ self._shrunk.T / 2
        jacobian += raw * (slopes[:, :, None] + slopes[:, None, :])
        return np.asarray(jacobian * np.outer(factors, factors))

    def hessian_term(self, parameters: Floats, gradient: Floats) -> Floats:
        centre = self.jacobian(parameters)
        moved = (self.jacobian(parameters + step) for step in _STEP * np.eye(self.size))
        bend = np.array([np.tensordot(each - centre, gradient) for each in moved]) / _STEP
        return np.asarray((bend + bend.T) / 2)

    def described(self, parameters: Numbers) -> Numbers:
        loadings, (one, other) = self.loadings(parameters), self._pairs
        between = loadings @ loadings.mT
        sd = np.sqrt(between.diagonal(0, -2, -1) + _TINY**2)
        parts = [sd[..., self._traits], between[..., one, other] / (sd[..., one] * sd[..., other])]
        if self._pattern:
            parts.insert(0, self._pattern.described(parameters[..., : self.persons.size]))
        is_sd = [name.endswith("_sd") for name in self.names]
        factors = np.where(is_sd, self._factors(loadings)[..., self.axes], 1.0)
        return np.asarray(np.concatenate(parts, axis=-1) * factors)

    def at_boundary(self, described: Floats) -> Flags:
        """So is a correlation with what does not vary."""
        flags, sds = super().at_boundary(described), len(self._traits)
        first = len(flags) - self._pairs.shape[1]
        vanished = self._traits[flags[first - sds : first]]
        flags[first:] |= np.isin(self._pairs, vanished).any(axis=0)
        return flags


@dataclass(frozen=True, eq=False)
class Levels:
    """A population's covariance given any covariates, split into the schools' and the persons'."""

    population: Population

    @property
    def structure(self) -> TwoLevels:
        structure = self.population.family.structure
        assert isinstance(structure, TwoLevels)
        return structure

    @property
    def residual(self) -> Floats:
        """(T, T) of both levels together."""
        own = self.population
        return own.residual if isinstance(own, RegressedPopulation) else own.covariance

    @cached_property
    def residual_jacobian(self) -> Floats:
        """(T, T, size)"""
        own, axes = self.population, len(self.residual)
        pairs = slice(axes, axes + axes**2)
        return (own.standard_jacobian[pairs] * own.units[pairs, None]).reshape(axes, axes, -1)

    @cached_property
    def _variances(self) -> tuple[Floats, Floats]:
        """After and before all shrinking, whose ratio therefore carries F along."""
        before = self.structure.unshrunk(self.population.spread).diagonal()
        return self.residual.diagonal() + _TINY, before + _TINY

    @cached_property
    def loadings(self) -> Floats:
        """F (T, K), in the units of θ."""
        factors = np.sqrt(np.divide(*self._variances))
        return np.asarray(factors[:, None] * self.structure.loadings(self.population.spread))

    @cached_property
    def jacobian(self) -> Floats:
        """Of F, (T, K, size)."""
        own, structure, (after, before) = self.population, self.structure, self._variances
        slopes = self.residual_jacobian.diagonal() / after
        slopes[own.family.spread] -= (
            structure.unshrunk_jacobian(own.spread).diagonal(0, 1, 2) / before
        )
        jacobian = slopes[:, :, None] * self.loadings / 2
        jacobian[own.family.schools] += np.sqrt(after / before)[:, None] * structure.moves
        return np.asarray(jacobian.transpose(1, 2, 0))

    @cached_property
    def standard(self) -> Floats:
        """F in standard units, with the ridge that leaves the persons' covariance positive."""
        return np.asarray(self.loadings / self.population.sd[:, None] * (1 - 1e-6) ** 0.5)

    @property
    def within(self) -> Floats:
        """The persons' own covariance, in standard units."""
        return self.population.correlation - self.standard @ self.standard.T

    @cached_property
    def standard_jacobian(self) -> Floats:
        """(T × K, size)"""
        jacobian = self.jacobian / self.population.sd[:, None, None]
        return np.asarray(jacobian.reshape(self.loadings.size, -1))

    def hessian_term(self, gradient: Floats) -> Floats:
        """What F's curvature adds to the Hessian, given the gradient (T, K) in standard units."""
        own, pull = self.population, gradient / self.population.sd[:, None]
        moved = (own.family.at(own.values + step) for step in _STEP * np.eye(own.family.size))
        bend = np.array(
            [np.tensordot(pull, Levels(each).jacobian - self.jacobian) for each in moved]
        )
        return np.asarray((bend + bend.T) / (2 * _STEP))
