"""Satterthwaite's degrees of freedom for each estimate, under a sandwich over clusters.

As in Bell and McCaffrey's, they follow from the design and not from the residuals. The estimated
variance is a quadratic form with matrix Γ in the clusters' scores, and has tr(Γ)² / tr(Γ²).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.matrices import with_eigenvalues

_WHOLE = 1 - 1e-6  # a leverage above this is 1: no other cluster informs that direction
_NEGLIGIBLE = 1e-4  # a group's share of an estimate's variance
_MOST_UNSEEN = 0.05  # of an estimate's variance, that may lie in such directions
_BATCH_VALUES = 1 << 22


def inflation(leverage: Floats) -> Floats:
    """(1 − h)^−½, or 1 where a cluster stands alone and its score is 0."""
    return np.asarray((1 - leverage.clip(0) * (leverage < _WHOLE)) ** -0.5)


@dataclass(frozen=True, eq=False)
class GroupLeverage:
    """The shares that a group's G clusters have of its information."""

    clusters: Ints  # (G,)
    located: Floats  # (G, L, L) in its means and coefficients, whitened
    share: Floats  # (G,) in its other moments

    @cached_property
    def matrices(self) -> Floats:
        """(3, G, L + 1, L + 1) H where it is below 1, H (I − H)^−½ there, and H where it is 1."""
        whole = np.pad(self.located, [(0, 0), (0, 1), (0, 1)])
        whole[:, -1, -1] = self.share

        def parts(values: Floats) -> Floats:
            seen = values.clip(0) * (values < _WHOLE)
            return np.array([seen, seen * inflation(values), values >= _WHOLE])

        return with_eigenvalues(whole, parts)


@dataclass(frozen=True, eq=False)
class Freedom:
    groups: tuple[GroupLeverage, ...]
    # For each group (estimates, moments): how they follow its whitened scores, located ones first.
    loadings: tuple[Floats, ...]
    unbiasing: Floats  # (clusters,) n / (n − 1) of its stratum, or 1
    most: float

    def carried(self, combine: Callable[[Floats], Floats]) -> "Freedom":
        """That of the estimates that `combine` makes of these, as a linear map of rows."""
        return replace(self, loadings=tuple(map(combine, self.loadings)))

    @property
    def has_lone_cluster(self) -> bool:
        return any(group.matrices[2].any() for group in self.groups)

    def degrees(self, totals: bool = False) -> Floats:
        """(estimates,) NaN for one that is fixed, and 0 for one that rests on a single cluster.

        `totals` average over the covariates, whose own sampling error shows how clusters vary even
        if each has a coefficient to itself.
        """
        step = max(
            1,
            _BATCH_VALUES // max(len(self.unbiasing), *(g.located[:, 0].size for g in self.groups)),
        )
        starts = range(0, len(self.loadings[0]), step)
        return np.concatenate([[], *(self._degrees(slice(at, at + step), totals) for at in starts)])

    def _degrees(self, rows: slice, totals: bool) -> Floats:
        variance = np.sum([(own[rows] ** 2).sum(axis=1) for own in self.loadings], axis=0)
        # The groups' Γ are taken as alike where they share clusters, and so add like these rows.
        spread, unseen = np.zeros((len(self.unbiasing), len(variance))), np.zeros(len(variance))
        for group, loadings in zip(self.groups, self.loadings, strict=True):
            active = np.flatnonzero((loadings[rows] ** 2).sum(axis=1) > _NEGLIGIBLE * variance)
            located, others = np.split(loadings[rows][active], [group.located.shape[1]], axis=1)
            loading = np.c_[located, np.linalg.norm(others, axis=1)]
            seen, pulled, alone = group.matrices @ loading.T  # each (G, L + 1, active)
            if totals and len(group.clusters) > 1:
                seen, alone = seen + alone, 0 * alone
            diagonal = (seen * loading.T).sum(axis=1)
            unseen[active] += (alone * loading.T).sum(axis=(0, 1))
            # Off the diagonal, Γ is minus the products of the clusters' `pulled`.
            pulled = pulled.transpose(2, 0, 1)
            gram = pulled @ pulled.mT if len(seen) < loading.shape[1] else pulled.mT @ pulled
            off = (gram**2).sum(axis=(1, 2)) - ((pulled**2).sum(axis=2) ** 2).sum(axis=1)
            factor = 1 + off / (diagonal**2).sum(axis=0).clip(1e-300)
            factor = np.maximum(factor, self.unbiasing[group.clusters, None])
            spread[np.ix_(group.clusters, active)] += diagonal * np.sqrt(factor)
        with np.errstate(divide="ignore", invalid="ignore"):
            degrees = ((variance - unseen) ** 2 / (spread**2).sum(axis=0)).clip(1, self.most)
        return np.where(unseen > _MOST_UNSEEN * variance, 0.0, degrees)
