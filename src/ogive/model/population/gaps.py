"""Covariates that are blank where the likelihood needs them, as in full-information SEM.

The D variables are jointly normal. Their moments from the covariates alone are the start, and make
them r standard coordinates e: first those that the likelihood always has, and last the G that it
may lack. Each of those has a regression on the earlier ones, A (1, e) ~ N(0, I), and the parameters
are A's departures from the start. They are estimated with all the others, so the gaps may depend on
the answers. Everything here is the start's normal distribution, tilted by the ratio of densities.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Flags, Floats, Ints, Numbers
from ogive.compute.threads import ALONE, Workers
from ogive.data.shards import marked_anywhere
from ogive.model.population.normal_gaps import complete, standardised

DEPENDENT = 1e-6  # the share of a variable's variance that the earlier ones leave
Rows = Ints | slice


class GapModel:
    def __init__(
        self,
        values: Floats,
        mean: Floats,
        covariance: Floats,
        estimated: Flags | None = None,
        weight: float = 0.0,
        workers: Workers = ALONE,
    ) -> None:
        """Of values (n, D). The moments that involve the `estimated` (D,) are free; for scores,
        none are. `weight` is that of all the group's persons."""
        estimated = np.zeros(len(mean), bool) if estimated is None else estimated
        self.mean, self.weight, self.start = mean, weight, complete(values, mean, covariance)
        lacked = np.isin(np.arange(len(mean)), self.start.unknown)
        lacked = marked_anywhere(workers, lacked) | estimated
        self.factor, pivots = _factor(covariance, np.argsort(1 * lacked + estimated, kind="stable"))
        inverse = np.linalg.inv(self.factor[pivots])
        self.coordinates = np.c_[np.ones(len(values)), self.start.centred[:, pivots] @ inverse.T]
        # Among 1 and the coordinates: the U that somebody lacks, and the G with a free regression.
        self.lacked = slice(1 + int((~lacked[pivots]).sum()), None)
        self.free = slice(1 + int((~estimated[pivots]).sum()), None)
        self.of_lacked = self.factor[:, self.lacked.start - 1 :]  # (D, U)
        reader = (inverse @ (pivots[:, None] == self.start.unknown))[self.lacked.start - 1 :]
        self.left = reader @ self.start.left @ reader.T  # (patterns, U, U)
        self.origin = np.eye(1 + len(pivots))[self.free]  # (G, 1 + r) A at the start
        self.row, self.column = np.nonzero(np.tri(1 + len(pivots))[self.free])
        self.is_diagonal = self.origin[self.row, self.column] > 0
        self.size = len(self.row)

    def regressions(self, values: Numbers) -> Numbers:
        """A (..., G, 1 + r), for parameters on the last axis."""
        matrix = np.zeros((*values.shape[:-1], *self.origin.shape), values.dtype)
        matrix[..., self.row, self.column] = np.where(self.is_diagonal, np.exp(values), values)
        return matrix

    def generator(self, values: Numbers) -> Numbers:
        """(..., G, 1 + r) the last coordinates from 1, the others and G standard residuals."""
        matrix = self.regressions(values)
        right = self.origin - matrix * ~self.origin.any(axis=0)
        return np.asarray(np.linalg.solve(matrix[..., self.free], right))

    def spread(self, values: Numbers, weights: Numbers) -> Numbers:
        """For sums of the variables with weights (..., k, D): how far each one's mean is from the
        start's, and then a root of their covariance, (..., k, 1 + r)."""
        own = weights @ np.pad(self.factor, [(0, 0), (1, 0)])
        return np.asarray(own + own[..., self.free] @ (self.generator(values) - self.origin))

    @cached_property
    def information(self) -> Floats:
        """(size,) roughly its diagonal, for each unit of weight."""
        return np.where(self.is_diagonal, 2.0, 1.0)


def _factor(covariance: Floats, order: Ints) -> tuple[Floats, Ints]:
    """Cholesky's factor (D, r) in this order, and the variables that the earlier do not fix."""
    sd, left = standardised(covariance)
    columns, pivots = [np.zeros((len(sd), 0))], []
    for at in order.tolist():
        if left[at, at] > DEPENDENT:
            columns.append(left[:, [at]] / np.sqrt(left[at, at]))
            left = left - columns[-1] * columns[-1].T
            pivots.append(at)
    return np.hstack(columns) * sd[:, None], np.array(pivots, int)


@dataclass(frozen=True, eq=False)
class GapTerms:
    """What the scores need of n persons."""

    rows: Ints
    derivatives: Floats  # (n, T + T²) of their log-likelihoods, in their priors' moments
    own_weight: Floats  # (n,) of their known values, where their answers have 1
    weight: Floats | None  # (n,) under which only the sum is wanted

    def each(self, values: Floats) -> Floats:
        """From (n, ...) to (n or 1, ...)."""
        return values if self.weight is None else np.tensordot(self.weight, values, 1)[None]

    def outer(self, left: Floats, right: Floats) -> Floats:
        """(n or 1, a, b) from (n, a) and (n, b)."""
        if self.weight is None:
            return left[:, :, None] * right[:, None]
        return np.asarray((left.T * self.weight) @ right)[None]


@dataclass(frozen=True, eq=False)
class Gaps:
    """The model at some values. Loadings (n or 1, D, T) take the variables to prior means."""

    model: GapModel
    values: Floats

    @cached_property
    def _regressions(self) -> Floats:
        return np.asarray(self.model.regressions(self.values))

    @cached_property
    def _generator(self) -> Floats:
        return np.asarray(self.model.generator(self.values))

    @cached_property
    def _spread(self) -> Floats:
        return np.asarray(self.model.spread(self.values, np.eye(len(self.model.mean))))

    @property
    def mean(self) -> Floats:
        return self.model.mean + self._spread[:, 0]

    @cached_property
    def covariance(self) -> Floats:
        return self._spread[:, 1:] @ self._spread[:, 1:].T

    def moment_jacobians(self, weights: Floats) -> tuple[Floats, Floats]:
        """For sums with weights (k, D): of their means (k, size) and covariance (k, k, size)."""
        model, spread = self.model, weights @ self._spread
        whole = np.eye(spread.shape[1])
        whole[model.free] = self._generator
        moves = -spread[:, model.free][:, model.row] * self._by_value
        half = moves[:, None] * (spread[:, 1:] @ whole[:, 1:].T)[:, model.column]
        return moves * whole[model.column, 0], half + half.swapaxes(0, 1)

    @cached_property
    def _by_value(self) -> Floats:
        """(size,) the derivatives of A's entries."""
        return np.where(self.model.is_diagonal, np.exp(self.values), 1.0)

    @cached_property
    def _tilt(self) -> tuple[Floats, Floats, Floats]:
        """The change (U, 1 + r) in the precision; and for each pattern the covariance that is left
        (U, U), and the constant in its log ratio."""
        model, matrix = self.model, self._regressions
        change = (matrix.T @ matrix - model.origin.T @ model.origin)[model.lacked]
        narrowing = np.eye(len(change)) + model.left @ change[:, model.lacked]
        constant = self.values[model.is_diagonal].sum() - np.linalg.slogdet(narrowing)[1] / 2
        return change, np.asarray(np.linalg.solve(narrowing, model.left)), constant

    def _left(self, rows: Rows) -> Floats:
        return np.asarray(self._tilt[1][self.model.start.pattern[rows]])

    def _moves(self, rows: Rows) -> tuple[Floats, Floats]:
        """(n, U) each person's pull on their coordinates, and how far their means move."""
        pull = self._pulls[rows]
        return pull, np.einsum("nuv,nv->nu", self._left(rows), pull)

    @cached_property
    def _pulls(self) -> Floats:
        return np.asarray(self.model.coordinates @ -self._tilt[0].T)

    def moved(self, rows: Rows) -> Floats:
        """(n, D) how far persons' expected values are from those at the start."""
        return self._moves(rows)[1] @ self.model.of_lacked.T

    def sums(self, rows: Rows, weights: Floats) -> Floats:
        """(n, k) their expected values less the means, times weights (D, k)."""
        model = self.model
        moved = self._moves(rows)[1] @ (model.of_lacked.T @ weights) - self._spread[:, 0] @ weights
        return np.asarray(model.start.centred[rows] @ weights + moved)

    def totals(self, rows: Rows, weights: Floats) -> Floats:
        """(D, k) the same values, summed over the persons with weights (n, k)."""
        model, shift = self.model, np.outer(self._spread[:, 0], weights.sum(axis=0))
        moved = model.of_lacked @ (self._moves(rows)[1].T @ weights) - shift
        return np.asarray(model.start.centred[rows].T @ weights + moved)

    def added_covariance(self, rows: Rows, loadings: Floats) -> Floats:
        """(n, T, T) what the unknown values add to their priors'."""
        own = self.model.of_lacked.T @ loadings
        return np.asarray(own.mT @ self._left(rows) @ own)

    def with_variables(self, rows: Rows, loadings: Floats) -> Floats:
        """(n, U, T) the covariance of the unknown coordinates with θ."""
        return np.asarray(self._left(rows) @ (self.model.of_lacked.T @ loadings))

    def log_ratio(self, rows: Rows) -> Floats:
        """(n,) the log density of each person's known values, less that at the start."""
        model, (pull, move) = self.model, self._moves(rows)
        own = model.coordinates[rows]
        squares = (own @ self._regressions.T) ** 2 - own[:, model.free] ** 2
        constant = self._tilt[2][model.start.pattern[rows]]
        return np.asarray(constant + ((pull * move).sum(axis=1) - squares.sum(axis=1)) / 2)

    def scores(self, terms: GapTerms, loadings: Floats, centred: bool) -> Floats:
        """(n or 1, size) by Fisher's identity: those of the answers and of the known values.

        Prior means are `centred` if they count from the variables' means.
        """
        model, matrix, axes = self.model, self._regressions, loadings.shape[2]
        rows, own, by_mean = terms.rows, terms.own_weight, terms.derivatives[:, :axes]
        by_pair = terms.derivatives[:, axes:].reshape(-1, axes, axes)
        mean, shared = model.coordinates[rows], self.with_variables(rows, loadings)
        mean[:, model.lacked] += self._moves(rows)[1]
        # The answers move the coordinates' means by `pull`, and their products by `bend` as well.
        pull = np.einsum("nut,nt->nu", shared, by_mean)
        bend = shared @ (by_pair + by_pair.mT) @ shared.mT + own[:, None, None] * self._left(rows)
        residual, on_lacked = mean @ matrix.T, matrix[:, model.lacked]
        scores = -terms.outer(own[:, None] * residual + pull @ on_lacked.T, mean)
        scores[..., model.lacked] -= terms.outer(residual, pull) + on_lacked @ terms.each(bend)
        flat = scores[:, model.row, model.column] * self._by_value
        flat[:, model.is_diagonal] += terms.each(own[:, None])
        if centred:
            flat -= terms.each(by_mean) @ self.moment_jacobians(loadings[0].T)[0]
        return np.asarray(flat)

    def sampled_means(self, rows: Rows) -> Floats:
        """(n, D) centred, given only the variables whose moments are not parameters."""
        given = slice(1, self.model.free.start)
        return np.asarray(self.model.coordinates[rows, given] @ self._spread[:, given].T)

    def sampled(self, rows: Rows, weights: Floats) -> tuple[Floats, Floats]:
        """For sums with weights (k, D), given those: means (n, k) and covariances (n, k, k)."""
        model, spread = self.model, weights @ self._spread
        given, rest = np.split(spread[:, 1:], [model.free.start - 1], axis=1)
        lacked = given[:, model.lacked.start - 1 :]
        left = model.left[:, : lacked.shape[1], : lacked.shape[1]]
        covariance = (lacked @ left @ lacked.T + rest @ rest.T)[model.start.pattern[rows]]
        return self.sampled_means(rows) @ weights.T, covariance

    @property
    def log_prior(self) -> tuple[float, Floats]:
        """That of one more person, drawn from the start. It bounds the likelihood where few persons
        have a variable. Its value and gradient."""
        model = self.model
        entries = self._regressions[model.row, model.column]
        value = self.values[model.is_diagonal].sum() - (entries @ entries - len(model.origin)) / 2
        return float(value), model.is_diagonal - entries * self._by_value
