"""What the rest of a school says of its effect z, as each person's prior sees it.

Persons lie on the last axis here, so that the algebra of their small matrices is vectorised.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints

# A cavity's, where z's prior has 1. Only very uneven weights come near it.
_LEAST_PRECISION = 0.1
_LEAST_PIVOT = 1e-3


def times(left: Floats, right: Floats) -> Floats:
    """Each person's matrix (a, b, n) times their matrix (b, c, n) or vector (b, n)."""
    return np.asarray(np.einsum("abn,b...n->a...n", left, right))


def _mapped(matrix: Floats, values: Floats) -> Floats:
    """One matrix (a, b) times each person's values (b, ..., n). BLAS is slow at these sizes."""
    return np.asarray(np.einsum("ab,b...->a...", matrix, np.ascontiguousarray(values)))


def inverted(matrices: Floats, least: float = _LEAST_PIVOT) -> tuple[Floats, Floats, Floats]:
    """The inverses and log determinants of symmetric (K, K, n), and what had to be added to their
    diagonals (K, n) for no pivot to fall below `least`."""
    swept, log_determinant = matrices.copy(), np.zeros(matrices.shape[2])
    added = np.empty(matrices.shape[1:])
    for at in range(len(swept)):
        pivot = np.maximum(swept[at, at], least)
        added[at] = pivot - swept[at, at]
        column = swept[at] / pivot
        swept -= swept[at][:, None] * column
        swept[at] = swept[:, at] = column
        swept[at, at] = -1 / pivot
        log_determinant += np.log(pivot)
    return -swept, log_determinant, added


@dataclass(frozen=True, eq=False)
class Normals:
    """Normal densities of z, or terms that multiply one, by their natural parameters."""

    precision: Floats  # (K, K, n)
    shift: Floats  # (K, n)

    def __add__(self, other: "Normals") -> "Normals":
        return Normals(self.precision + other.precision, self.shift + other.shift)

    def __sub__(self, other: "Normals") -> "Normals":
        return Normals(self.precision - other.precision, self.shift - other.shift)

    def of(self, rows: Ints, size: int) -> "Normals":
        """Some of them, on their first `size` coordinates."""
        return Normals(self.precision[:size, :size].take(rows, 2), self.shift[:size].take(rows, 1))

    @cached_property
    def _inverted(self) -> tuple[Floats, Floats, Floats]:
        return inverted(self.precision)

    @property
    def covariance(self) -> Floats:
        return self._inverted[0]

    @cached_property
    def mean(self) -> Floats:
        return times(self.covariance, self.shift)

    @cached_property
    def log_partition(self) -> Floats:
        return np.asarray(((self.mean * self.shift).sum(axis=0) - self._inverted[1]) / 2)


@dataclass(frozen=True, eq=False)
class Cavity:
    """For n persons of one group, in standard units. `score` (n, T) and `curvature` (n, T, T) are
    always those of their log-likelihoods under this cavity."""

    loadings: Floats  # (T, K)
    effect: Normals  # given everybody else in the school
    surplus: Floats | float = 0.0  # (n,) what making it proper added to the school's log partition

    @staticmethod
    def without(loadings: Floats, school: Normals, own: Normals) -> "Cavity":
        """A person who weighs little in their school and says much of it can leave an improper
        one. It then gets a term at the school's mean, which only narrows it."""
        effect = school - own
        if effect.covariance.diagonal().max() * _LEAST_PRECISION < 1:
            return Cavity(loadings, effect)
        added = inverted(effect.precision, _LEAST_PRECISION)[2]
        lift = Normals(np.eye(len(added))[:, :, None] * added, added * school.mean)
        return Cavity(loadings, effect + lift, (school + lift).log_partition - school.log_partition)

    @cached_property
    def offsets(self) -> tuple[Floats, Floats]:
        """What it adds to the prior mean (n, T) and covariance (n, T, T) of a lone person."""
        loadings, effect = self.loadings, self.effect
        spread = _mapped(loadings, _mapped(loadings, effect.covariance).swapaxes(0, 1))
        return _mapped(loadings, effect.mean).T, spread.T - loadings @ loadings.T

    def _carried(self, curvature: Floats) -> Floats:
        """Fᵀ × curvature, (K, T, n)."""
        return _mapped(self.loadings.T, curvature.T)

    def _gain(self, carried: Floats) -> tuple[Floats, Floats]:
        """The curvature Q in the cavity's mean, and (V⁻¹ − Q)⁻¹ for its covariance V."""
        bend = _mapped(self.loadings.T, carried.swapaxes(0, 1))
        return bend, inverted(self.effect.precision - bend)[0]

    def terms(self, score: Floats, curvature: Floats) -> Normals:
        """Those with which the cavity has the moments that it has times the person's likelihood."""
        bend, gain = self._gain(self._carried(curvature))
        pull = _mapped(self.loadings.T, score.T)
        growth = times(bend, gain)
        precision = bend + times(growth, bend)
        return Normals(precision, pull + times(growth, pull) + times(precision, self.effect.mean))

    def given_school(self, score: Floats, curvature: Floats) -> tuple[Floats, Floats]:
        """The score and curvature under the prior of a school whose effect is known to be 0."""
        carried = self._carried(curvature)
        growth = times(carried.swapaxes(0, 1), self._gain(carried)[1])
        known = curvature + times(growth, carried).T
        moved = times(growth, _mapped(self.loadings.T, score.T)) + times(known.T, self.offsets[0].T)
        return score + moved.T, known

    def loading_scores(self, score: Floats, curvature: Floats) -> Floats:
        """(T × K, n) the derivatives in F, while the covariance of both levels stands still."""
        effect, pull = self.effect, _mapped(self.loadings.T, score.T)
        spread = score.T[:, None] * pull - self._carried(curvature).swapaxes(0, 1)
        scores = score.T[:, None] * effect.mean + times(spread, effect.covariance) - spread
        return np.asarray(scores.reshape(self.loadings.size, -1))
