"""One group's covariates, as D variables: one for a fixed term, or one a wave if it changes.

A person who misses a wave lacks its variables. That leaves the likelihood alone, but the wave's
total mean and SD are those of the whole group. So the variables' moments are estimated as for
normal data with gaps, and each gap takes its regression on what the person does have. Where a
variable is blank in a wave with answers, those moments are only the start: see gaps.py.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Flags, Floats, Ints
from ogive.model.population.gaps import GapModel
from ogive.model.population.normal_gaps import RIDGE, Completed, complete, standardised


@dataclass(frozen=True, eq=False)
class Covariates:
    values: Floats  # (n, D), with NaN in the gaps
    mean: Floats  # (D,)
    covariance: Floats  # (D, D)
    variable: Ints  # (T, terms) the variable that each term is on each axis
    kept: Flags  # (T, terms) it has a coefficient there
    time: Ints | None = None  # (T,) the variables that hold the times; see own_times.py
    common: Flags | None = None  # (terms,) it has one coefficient in all waves
    gaps: GapModel | None = None

    @cached_property
    def axis(self) -> Ints:
        """(coefficients,)"""
        return np.nonzero(self.kept)[0]

    @cached_property
    def to_terms(self) -> Floats:
        """From the coefficients of terms that are uncorrelated on each axis, with variance 1."""
        blocks = []
        for variables, kept in zip(self.variable, self.kept, strict=True):
            sd, correlation = standardised(self.covariance[np.ix_(*[variables[kept]] * 2)])
            correlation += RIDGE * np.eye(len(sd))  # common terms may be collinear in one wave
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
    def completed(self) -> Completed:
        return self.gaps.start if self.gaps else complete(self.values, self.mean, self.covariance)
