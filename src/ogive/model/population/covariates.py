"""One group's covariates, as D variables: one for a fixed term, or one a wave if it changes.

A person who misses a wave lacks its variables. That leaves the likelihood alone, but the wave's
total mean and SD are those of the whole group. So the variables' moments are estimated as for
normal data with gaps, and each gap takes its regression on what the person does have.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.statistics import mean_and_sd, pattern_products
from ogive.compute.threads import ALONE, Workers

_MOST_ROUNDS = 200
_SETTLED = 1e-7
_RIDGE = 1e-9  # ages at fixed intervals are exactly collinear


@dataclass(frozen=True, eq=False)
class Covariates:
    values: Floats  # (n, D), with NaN in the gaps
    mean: Floats  # (D,)
    covariance: Floats  # (D, D)
    variable: Ints  # (T, terms) the variable that each term is on each axis
    kept: Flags  # (T, terms) it has a coefficient there
    time: Ints | None = None  # (T,) the variables that hold the times; see own_times.py
    common: Flags | None = None  # (terms,) it has one coefficient in all waves

    @cached_property
    def axis(self) -> Ints:
        """(coefficients,)"""
        return np.nonzero(self.kept)[0]

    @cached_property
    def to_terms(self) -> Floats:
        """From the coefficients of terms that are uncorrelated on each axis, with variance 1."""
        blocks = []
        for variables, kept in zip(self.variable, self.kept, strict=True):
            sd, correlation = _standardised(self.covariance[np.ix_(*[variables[kept]] * 2)])
            correlation += _RIDGE * np.eye(len(sd))  # common terms may be collinear in one wave
            blocks.append(np.linalg.inv(np.linalg.cholesky(correlation)).T / sd[:, None])
        return np.asarray(block_diag(*blocks))

    def ties(self, scale: Ints) -> Floats:
        """(coefficients, free) an orthonormal basis for what the whitened terms' may be."""
        axis, term = np.nonzero(self.kept)
        if self.common is None or not self.common[term].any():
            return np.eye(len(axis))
        owner = np.where(self.common[term], -1 - scale[axis], axis)
        _, free = np.unique(owner * self.kept.shape[1] + term, return_inverse=True)
        member = np.eye(free.max() + 1)[free]
        return np.asarray(np.linalg.qr(np.linalg.solve(self.to_terms, member))[0], float)

    @cached_property
    def whitener(self) -> Floats:
        """(D, coefficients) from centred variables to those terms."""
        return np.eye(len(self.mean))[:, self.variable[self.kept]] @ self.to_terms

    @cached_property
    def whitened_covariance(self) -> Floats:
        return self.whitener.T @ self.covariance @ self.whitener

    @cached_property
    def completed(self) -> tuple[Floats, Ints, Floats]:
        """Centred values (n, D), each person's pattern of gaps, and its covariance (D, D)."""
        known, pattern, members = _patterns(self.values)
        sd, correlation = _standardised(self.covariance)
        gains, left = _predictors(correlation, known)
        centred = np.nan_to_num(self.values - self.mean)
        for gain, seen, rows in zip(gains, known, members, strict=True):
            if not seen.all():
                centred[rows] = (centred[rows] / sd) @ gain.T * sd
        return centred, pattern, left * np.outer(sd, sd)


def moments_with_gaps(
    values: Floats, weight: Floats, workers: Workers = ALONE
) -> tuple[Floats, Floats]:
    """The weighted mean and covariance, by EM on each pattern's sums of products."""
    known, _, members = _patterns(values)
    centre, sd = mean_and_sd(workers, values)
    sd[sd <= 1e-12 * np.abs(centre)] = 1.0
    rooted = np.c_[np.ones(len(values)), np.nan_to_num((values - centre) / sd)]
    rooted *= np.sqrt(weight)[:, None]
    known, products = pattern_products(workers, known, (rooted[rows] for rows in members))
    products /= products[:, 0, 0].sum()
    mean, covariance = np.zeros(len(sd)), np.eye(len(sd))
    for _ in range(_MOST_ROUNDS):
        gains, left = _predictors(covariance, known)
        fill = np.concatenate([(mean - gains @ mean)[..., None], gains], axis=2)
        filled = fill @ products
        mean, before = filled[..., 0].sum(axis=0), covariance
        covariance = np.tensordot(filled, fill, ([0, 2], [0, 2])) - np.outer(mean, mean)
        covariance += np.tensordot(products[:, 0, 0], left, 1)
        covariance = (covariance + covariance.T) / 2
        if np.abs(covariance - before).max() < _SETTLED:
            break
    return centre + sd * mean, covariance * np.outer(sd, sd)


def _standardised(covariance: Floats) -> tuple[Floats, Floats]:
    sd = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    return sd, covariance / np.outer(sd, sd)


def _patterns(values: Floats) -> tuple[Flags, Ints, list[Ints]]:
    """The variables known (patterns, D), each row's pattern, and each pattern's rows."""
    known = ~np.isnan(values)
    if known.all():
        return (
            np.ones((1, known.shape[1]), bool),
            np.zeros(len(values), int),
            [np.arange(len(values))],
        )
    packed = np.ascontiguousarray(np.packbits(known, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, pattern, counts = np.unique(keys, True, True, True)
    return known[first], pattern, np.split(np.argsort(pattern, kind="stable"), counts.cumsum()[:-1])


def _predictors(covariance: Floats, known: Flags) -> tuple[Floats, Floats]:
    """For each pattern (D, D): all variables' regression on the known, and what it leaves."""
    identity, row, column = np.eye(len(covariance)), known[:, :, None], known[:, None, :]
    among_known = np.where(row & column, covariance + _RIDGE * identity, identity)
    gains = np.linalg.solve(among_known, covariance * row).swapaxes(1, 2)
    return np.where(row, identity, gains), (covariance - gains @ covariance) * ~(row | column)
