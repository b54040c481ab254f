"""What an integrator reads and writes, and what it must provide."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.lanes import LANES
from ogive.engine.cavities import Cavity
from ogive.engine.grid import Grid
from ogive.engine.knots import Spans
from ogive.engine.polynomials import Polynomials, fill_polynomials
from ogive.model.population.gaps import GapTerms


@dataclass(frozen=True, eq=False)
class Summary:
    """The first two moments of n persons' posteriors, as derivatives of their log-likelihoods."""

    grid: Grid
    persons: Ints  # (n,) positions in Responses.persons
    score: Floats  # (n, T) in the standard means
    curvature: Floats  # (n, T, T) minus the second derivative
    cavity: Cavity | None = field(default=None, kw_only=True)  # of the persons' schools

    @property
    def priors(self) -> tuple[Floats, Floats]:
        mean, covariance = self.grid.priors(self.persons)
        if self.cavity is None:
            return mean, covariance
        return mean + self.cavity.offsets[0], covariance + self.cavity.offsets[1]

    def normal_scores(self) -> Floats:
        """(n, T + T²) the derivatives of loglik in each person's normal prior's moments."""
        spread = (self.score[:, :, None] * self.score[:, None, :] - self.curvature) / 2
        return np.concatenate([self.score, spread.reshape(len(spread), -1)], axis=1)

    def posterior_moments(self) -> tuple[Floats, Floats]:
        """Means (n, T) and covariances (n, T, T), in standard units."""
        mean, prior = self.priors
        if prior.shape[1] == 1:  # products of 1 × 1 matrices are slow
            return mean + prior[:, 0] * self.score, prior - prior**2 * self.curvature
        moved = (
            self.score @ prior[0] if len(prior) == 1 else (prior @ self.score[..., None])[..., 0]
        )
        return mean + moved, prior - prior @ self.curvature @ prior

    def site_moments(self) -> tuple[Floats, Floats]:
        """The same for the sites, without the share of any effects."""
        mean, covariance = self.posterior_moments()
        if self.grid.links is None:
            return mean, covariance
        rows = self.grid.links.rows[:, :-1]
        return mean @ rows.T, rows @ covariance @ rows.T + 1e-12


@dataclass(frozen=True, eq=False)
class Batch(Summary):
    """Persons few enough for their nodes to stay in the processor's cache.

    A cell is one person on one of R sites.
    """

    weight: Floats  # (n,) sampling weights
    start: Ints  # (n × R + 1,) into `pattern`
    pattern: Ints
    present: Flags  # (n, R) the cell has answers
    low: Ints  # (n, R) windows
    high: Ints
    memory: Floats  # (n, ...) the integrator's own, kept from one pass to the next
    place: Ints  # (n × R,) where each cell's nodes begin in the flattened (n, nodes) arrays
    likelihood: Floats  # (n, nodes) on the log scale

    # Written by the integrator, like the score and the curvature.
    weights: Floats  # (n, nodes) each site's marginal posterior, inside the windows
    loglik: Floats  # (n,)

    # Under a floor or ceiling class, all the above is given that the person is outside it.
    outside: Floats | float = 1.0  # (n,) the probability of that, which is a factor of `weight`
    class_loglik: float = 0.0  # what the classes add to weight @ loglik

    def moment_scores(self) -> Floats:
        """(n, M) each person's derivatives of loglik in the part's standard moments."""
        own, by_shape = self._prior_scores()
        return np.hstack([self.grid.pull_back(self.persons, own[:, None])[:, 0], by_shape])

    def gap_loglik(self) -> float:
        """What covariates with gaps add to the weighted sum of loglik, in any class."""
        gaps, row = self.grid.population.gaps, self.grid.row
        assert gaps is not None
        assert row is not None
        return float(self.weight / self.outside @ gaps.log_ratio(row[self.persons]))

    def gap_scores(self, weight: Floats | None = None) -> Floats:
        """(n, parameters) in the moments of those covariates, or with `weight` one row of sums."""
        assert self.grid.row is not None
        rows, whole = self.grid.row[self.persons], np.ones(len(self.weight)) / self.outside
        return self.grid.population.gap_scores(
            GapTerms(rows, self._prior_scores()[0], whole, weight)
        )

    def _prior_scores(self) -> tuple[Floats, Floats]:
        """The derivatives in each person's own prior (n, T + T²), and in any shape."""
        own, family = self.normal_scores(), self.grid.population.family
        by_shape = np.zeros((len(own), 0))
        if family.latent and family.latent.end:
            [share] = self.grid.population.shape.values()
            by_log_odds = np.asarray((1 - share) / self.outside - 1)  # for each unit of `weight`
            by_shape = by_log_odds[:, None][:, : family.shapes]
        elif family.latent:
            log_shape, moves = self.grid.log_shape(self.persons), 1e-4 * np.eye(2 + family.shapes)
            weights = np.where(self.first_window(), self.weights[:, : self.grid.plan.start[1]], 0.0)
            slopes = np.stack([log_shape(move) - log_shape(-move) for move in moves], axis=2) / 2e-4
            means = weights @ slopes[0] if len(slopes) == 1 else (weights[:, None] @ slopes)[:, 0]
            own[:, [0, family.axes]] += means[:, :2]
            by_shape = means[:, 2:]
        return own, by_shape

    def loading_scores(self) -> Floats:
        """(n, R, terms) each person's derivatives in the sites' loadings."""
        links = self.grid.links
        assert links is not None
        return np.asarray(
            self.memory[:, :, 2:3] * links.centre + self.memory[:, :, 3:] * links.unit
        )

    def first_window(self) -> Flags:
        """(n, nodes of the first site)"""
        node = np.arange(self.grid.plan.start[1], dtype=np.int32)
        return np.asarray((self.low[:, :1] <= node) & (node < self.high[:, :1]))

    def windowed(self, values: Floats) -> Spans:
        """`values` is (n, nodes)."""
        return Spans(self.place, self.low.ravel(), self.high.ravel(), values.ravel())

    def table_weights(self) -> Spans:
        """The posteriors, on the points at which the items are tabulated."""
        knots, weights = self.grid.plan.knots, self.windowed(self.weights)
        return knots.carry_back(weights) if knots else weights

    def polynomials(self, highest: int) -> Polynomials:
        nodes, values = self.grid.nodes, np.empty((*self.weights.shape, LANES))
        recurrence = np.zeros((*self.present.shape, 3, LANES))
        fill_polynomials(highest, self.grid.plan.start, nodes, self.present, self.low, self.high,
                         self.weights, np.empty((2 + LANES, len(nodes))), values,
                         recurrence)  # fmt: skip
        return Polynomials(values, recurrence)


@dataclass(frozen=True, eq=False)
class LinearResponse:
    """How a batch's posteriors respond to the parameters, for the observed information.

    Functions of one axis are written in the polynomials that are orthonormal under its marginal
    posterior. Those above degree k are taken to be uncorrelated with everything else.
    """

    coupling: Floats  # (n, R, k, R, k) covariances among the polynomials of degrees 1 to k
    cross: Floats  # (n, R, k, M) their covariances with the scores of the standard moments
    excess: Floats  # (M, M) the weighted Hessian in the moments, less a normal posterior's
    information: Floats | None = None  # (M, M), where it is not that of one normal posterior each


class Integrator(Protocol):
    """A way to turn one-dimensional likelihoods into weights on nodes."""

    visits_absent_cells: bool
    memory_per_site: int  # if 0, it does not iterate, and is always precise

    def resolution(self, correlation: Floats, information: Floats) -> tuple[Floats, Flags]:
        """The posterior precision that each site's nodes must resolve, and the sites to shear."""

    def integrate(self, batch: Batch, persons: Ints, precise: bool) -> None:
        """Fill in the batch for some of its persons. Unless `precise`, iteration may stop early."""

    def response(self, batch: Batch, polynomials: Polynomials) -> LinearResponse: ...
