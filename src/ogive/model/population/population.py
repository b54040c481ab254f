"""One group's population: multivariate normal, perhaps given covariates, perhaps with a shape.

Its moments form one vector: the means (T), the whole covariance (T × T), what a regression adds,
and the free parameters of a shape. Posteriors give derivatives with respect to those moments in
standard units: each axis divided by its SD.

A shape belongs to the group's first axis, given any covariates. The other axes are normal given
that one. So a person's prior is a normal one, times a ratio of two densities on the first axis.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.model.population.covariates import Covariates
from ogive.model.population.gaps import GapModel, Gaps, GapTerms
from ogive.model.population.latent import Latent

# Added to the variances while integrating, so that a boundary is never quite singular.
_RIDGE = 1e-6


class Structure(Protocol):
    """How a covariance matrix depends on its parameters."""

    size: int
    undetermined: Flags  # (T, T) covariances that neither the data nor the structure decide

    def parameters(self, covariance: Floats) -> Floats: ...
    def covariance(self, parameters: Floats) -> Floats: ...
    def jacobian(self, parameters: Floats) -> Floats: ...
    def hessian_term(self, parameters: Floats, gradient: Floats) -> Floats: ...


class PopulationModel:
    """Its parameters are the free means, the structure's, any coefficients, any free shape, and
    last any moments of covariates that have gaps."""

    covariates: Covariates | None = None
    gaps: GapModel | None = None

    def __init__(
        self, zero_mean: Flags, structure: Structure, latent: Latent | None = None, effects: int = 0
    ) -> None:
        self.free_means, self.axes = np.flatnonzero(~zero_mean), len(zero_mean)
        self.structure, self.latent = structure, latent
        self.shapes = len(latent.start) if latent else 0
        edges = list(accumulate([len(self.free_means), structure.size, effects, self.shapes]))
        self.spread, self.effects, self.shape = map(slice, edges, edges[1:])
        # A structure in two levels ends with the parameters of the schools' effects.
        self.schools = slice(edges[1] - getattr(structure, "between", 0), edges[1])
        self.size, self.is_nested = edges[-1], self.schools.stop > self.schools.start
        self.moments = self.axes + self.axes**2 + effects + self.shapes

    def add_gaps(self, gaps: GapModel | None) -> None:
        self.gaps, self.size = gaps, self.size + (gaps.size if gaps else 0)

    @property
    def gap(self) -> slice:
        return slice(self.shape.stop, self.size)

    @property
    def estimates_gaps(self) -> bool:
        return self.size > self.shape.stop

    @property
    def of_persons(self) -> tuple[Structure, slice]:
        """The structure within any schools, and where its parameters lie."""
        structure = getattr(self.structure, "persons", self.structure)
        return structure, slice(self.spread.start, self.schools.start)

    def parameters(self, mean: Floats, covariance: Floats) -> Floats:
        """With no coefficients, and a shape at its start."""
        values = np.zeros(self.size)
        values[: self.spread.start] = mean[self.free_means]
        values[self.spread] = self.structure.parameters(covariance)
        values[self.shape] = self.latent.start if self.latent else 0.0
        return values

    def at(self, values: Floats) -> "Population":
        mean = np.zeros(self.axes)
        mean[self.free_means] = values[: self.spread.start]
        return Population(self, values, mean, self.structure.covariance(values[self.spread]))


@dataclass(frozen=True, eq=False)
class Population:
    family: PopulationModel
    values: Floats  # its parameters
    mean: Floats  # (T,)
    covariance: Floats  # (T, T)

    @property
    def spread(self) -> Floats:
        """The structure's parameters."""
        return self.values[self.family.spread]

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(self.covariance.diagonal() + _RIDGE)

    @cached_property
    def correlation(self) -> Floats:
        # The ridge is relative here, so that it keeps its effect whatever the unit.
        correlation = (1 - _RIDGE) * self.covariance / np.outer(self.sd, self.sd)
        np.fill_diagonal(correlation, 1.0)
        return correlation

    def priors(self, rows: Ints | slice) -> tuple[Floats, Floats]:
        """Some persons' means (n or 1, T) and covariances (n or 1, T, T), in standard units."""
        return np.zeros((1, self.family.axes)), self.correlation[None]

    @cached_property
    def gaps(self) -> Gaps | None:
        return Gaps(self.family.gaps, self.values[self.family.gap]) if self.family.gaps else None

    def gap_scores(self, terms: GapTerms) -> Floats:
        """(n or 1, their number) in the parameters of the gaps, with the moments held still."""
        raise NotImplementedError

    def pull_back(self, rows: Ints, derivatives: Floats) -> Floats:
        """From derivatives (n, k, T + T²) in each person's prior to the moments, less a shape."""
        return derivatives

    @cached_property
    def jacobian(self) -> Floats:
        """Derivatives of the moments, (moments, size)."""
        family, axes = self.family, self.family.axes
        jacobian = np.zeros((family.moments, family.size))
        jacobian[family.free_means, np.arange(len(family.free_means))] = 1.0
        by_spread = family.structure.jacobian(self.spread).reshape(family.structure.size, axes**2)
        jacobian[axes : axes + axes**2, family.spread] = by_spread.T
        if family.shapes:
            jacobian[-family.shapes :, family.shape] = np.eye(family.shapes)
        return jacobian

    @property
    def moments(self) -> Floats:
        """Those that posteriors see, less a shape, in θ's own units."""
        return np.append(self.mean, self.covariance)

    @cached_property
    def units(self) -> Floats:
        """(moments,)"""
        rest = np.ones(self.family.moments - len(self.sd) * (1 + len(self.sd)))
        return np.concatenate([self.sd, np.outer(self.sd, self.sd).ravel(), rest])

    @cached_property
    def standard_jacobian(self) -> Floats:
        return np.asarray(self.jacobian / self.units[:, None])

    def hessian_term(self, moment_gradient: Floats) -> Floats:
        """What the parameterisation's curvature and the shape's prior add to the Hessian."""
        family, pairs = (
            self.family,
            slice(self.family.axes, self.family.axes * (1 + self.family.axes)),
        )
        gradient = (moment_gradient[pairs] / self.units[pairs]).reshape(self.covariance.shape)
        bend = -self.log_prior[2] - self.stiffness
        bend[family.spread, family.spread] += family.structure.hessian_term(self.spread, gradient)
        if gaps := family.gaps:  # roughly: standard errors take differences there
            bend[family.gap, family.gap] -= gaps.weight * np.diag(gaps.information)
        return bend

    @property
    def stiffness(self) -> Floats:
        """(size, size) a curvature for the covariances in which the likelihood is flat.

        Any will still them, without changing another estimate or its error.
        """
        flat = self.standard_jacobian[
            self.family.axes + np.flatnonzero(self.family.structure.undetermined)
        ]
        return flat.T @ flat

    def shifts_and_stretches(self) -> Floats:
        """How the standard moments change (moments, 2T) as each axis shifts, then stretches."""
        count, axes = self.family.axes, np.arange(self.family.axes)
        moves = np.zeros((self.family.moments, count, 2))
        moves[axes, axes, 0] = 1 / self.sd
        covariances = moves[count : count + count**2].reshape(count, count, count, 2)
        covariances[axes, :, axes, 1] = self.correlation
        covariances += covariances.transpose(1, 0, 2, 3).copy()
        return moves.reshape(len(moves), 2 * count)

    def distance(self, other: "Population") -> float:
        """How far apart the two are in all but their means and covariances."""
        moved, unit = np.abs(self.values - other.values), self.sd.max(initial=0.1)
        return float(
            moved[self.family.shape].max(initial=0.0)
            + moved[self.family.gap].max(initial=0.0)
            + moved[self.family.schools].max(initial=0.0) / unit
        )

    @property
    def shape(self) -> dict[str, float]:
        """What describes a population that is not normal, beyond its moments."""
        latent = self.family.latent
        return latent.values(self.values[self.family.shape]) if latent else {}

    def shape_jacobian(self) -> Floats:
        """Of `shape`, (values, size)."""
        jacobian = np.zeros((len(self.shape), self.family.size))
        if latent := self.family.latent:
            jacobian[:, self.family.shape] = latent.jacobian(self.values[self.family.shape])
        return jacobian

    @cached_property
    def log_prior(self) -> tuple[float, Floats, Floats]:
        """Its value, gradient and curvature. Only a shape and gaps have priors."""
        family, own = self.family, self.family.shape
        gradient, curvature = np.zeros(family.size), np.zeros((family.size,) * 2)
        value = 0.0
        if self.gaps:
            value, gradient[family.gap] = self.gaps.log_prior
            curvature[family.gap, family.gap] = np.diag(self.gaps.model.information)
        if not family.latent:
            return value, gradient, curvature
        gradient[own], curvature[own, own] = family.latent.prior_derivatives(self.values[own])
        return value + family.latent.log_prior(self.values[own]), gradient, curvature


def complete_covariance(covariance: Floats, observed: Flags) -> Floats:
    """Fill in unobserved pairs so that they are independent given the other axes."""
    filled = covariance.copy()
    pairs = np.argwhere(np.triu(~observed, 1)).tolist()
    ridge = 1e-9 * np.diag(covariance.diagonal() + _RIDGE)
    for _ in range(200 if pairs else 0):
        before = filled.copy()
        for pair in pairs:
            precision = np.linalg.inv(filled + ridge)[np.ix_(pair, pair)]
            filled[pair, pair[::-1]] -= np.linalg.inv(precision)[0, 1]
        if np.abs(filled - before).max() < 1e-9:
            break
    return filled
