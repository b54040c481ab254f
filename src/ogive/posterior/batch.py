"""What an integrator reads and writes, and what it must provide."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.lanes import LANES
from ogive.posterior.grid import Grid
from ogive.posterior.knots import Spans
from ogive.posterior.polynomials import Polynomials, fill_polynomials


@dataclass(frozen=True, eq=False)
class Summary:
    """The first two moments of n persons' posteriors, as derivatives of their log-likelihoods."""

    grid: Grid
    persons: Ints  # (n,) positions in Responses.persons
    score: Floats  # (n, T) in the standard means
    curvature: Floats  # (n, T, T) minus the second derivative

    @property
    def priors(self) -> tuple[Floats, Floats]:
        return self.grid.priors(self.persons)

    def moment_scores(self) -> Floats:
        """(n, T + T²) the derivatives of loglik in each person's prior means and covariances."""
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

    def axis_moments(self) -> tuple[Floats, Floats]:
        """The same for the axes of the grid, where those are not the latent variables."""
        return self.grid.onto_axes(*self.posterior_moments())


@dataclass(frozen=True, eq=False)
class Batch(Summary):
    """Persons few enough for their nodes to stay in the processor's cache."""

    weight: Floats  # (n,) sampling weights
    start: Ints  # (n × T + 1,) into `pattern`
    pattern: Ints
    present: Flags  # (n, T) the cell has answers
    low: Ints  # (n, T) windows
    high: Ints
    memory: Floats  # (n, ...) the integrator's own, kept from one pass to the next
    place: Ints  # (n × T,) where each cell's nodes begin in the flattened (n, nodes) arrays
    likelihood: Floats  # (n, nodes) on the log scale

    # Written by the integrator, like the score and the curvature.
    weights: Floats  # (n, nodes) each axis's marginal posterior, inside the windows
    loglik: Floats  # (n,)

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
class Response:
    """How a batch's posteriors respond to the parameters, for the observed information.

    Functions of one axis are written in the polynomials that are orthonormal under its marginal
    posterior. Those above degree k are taken to be uncorrelated with everything else.
    """

    coupling: Floats  # (n, T, k, T, k) covariances among the polynomials of degrees 1 to k
    cross: Floats  # (n, T, k, T + T²) their covariances with the scores of the standard moments
    excess: (
        Floats  # (T + T², T + T²) the weighted Hessian in the moments, less a normal posterior's
    )
    # Unless all share one normal prior: each person's score (n, M) and the information (M, M).
    non_normal: tuple[Floats, Floats] | None = None


class Integrator(Protocol):
    """A way to turn one-dimensional likelihoods into weights on nodes."""

    visits_absent_cells: bool
    memory_per_axis: int  # if 0, it does not iterate, and is always precise

    def resolution(self, correlation: Floats, information: Floats) -> tuple[Floats, Flags]:
        """The posterior precision that each axis's nodes must resolve, and the axes to shear."""

    def integrate(self, batch: Batch, persons: Ints, precise: bool) -> None:
        """Fill in the batch for some of its persons. Unless `precise`, iteration may stop early."""

    def response(self, batch: Batch, polynomials: Polynomials) -> Response: ...
