"""The variance of a total under stratified sampling with replacement: Σ n / (n − 1) Σ (t − t̄)².

A stratum of one unit has no mean to compare it with, so it is compared with the whole sample's.
Scores sum to 0, and such a unit's thus stays as it is.
"""

import math
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import diags_array, eye_array, issparse

from ogive.arrays import Floats
from ogive.compute.statistics import group_maxima, group_sums
from ogive.compute.threads import ALONE, Workers
from ogive.data.responses import Responses
from ogive.data.shards import distinct


def design_freedom(responses: Responses) -> int:
    """The degrees of freedom of the whole design: those of its replicates, or units less strata."""
    if responses.replicates:
        return responses.replicates.degrees_of_freedom
    return (responses.cluster_count or responses.person_count) - max(responses.stratum_count, 1)


def least_freedom(responses: Responses, workers: Workers = ALONE) -> float:
    """One less than the fewest clusters in any group, or ∞ without clusters. It errs on the safe
    side for a method that cannot give each estimate its own degrees of freedom."""
    if responses.cluster is None:
        return math.inf
    cells = distinct(workers, pl.DataFrame({"group": responses.group, "unit": responses.cluster}))
    return max(int(np.bincount(cells["group"]).min()) - 1, 1)


class Strata:
    """Units are all shards' clusters, or else this shard's persons. No strata count as one."""

    def __init__(self, responses: Responses, workers: Workers = ALONE) -> None:
        stratum, count = responses.stratum, max(responses.stratum_count, 1)
        self.of_unit = np.zeros(len(responses.persons), int) if stratum is None else stratum
        if (cluster := responses.cluster) is not None:
            own = group_maxima(
                workers, cluster, responses.cluster_count, self.of_unit.astype(float)
            )
            self.of_unit, workers = own.astype(int), ALONE
        self._workers, self._members = workers, eye_array(count, format="csc")[:, self.of_unit]
        sizes = group_sums(workers, self.of_unit, count, np.ones(len(self.of_unit)))
        self.unbiasing = (sizes.clip(1) / (sizes - 1).clip(1))[self.of_unit]  # (units,)
        self._per_unit = (sizes > 1) / sizes.clip(1)

    def deviations(self, totals: Any) -> Any:
        """Rows (units, columns) whose cross-product is the variance. Sparse ones are only scaled:
        their cross-product exceeds it by `between`."""
        scaled = diags_array(np.sqrt(self.unbiasing)) @ totals
        if issparse(totals):
            return scaled.tocsc()
        sums = self._workers.pooled(self._members @ scaled)
        return scaled - (sums * self._per_unit[:, None])[self.of_unit]

    def between(self, scaled: Any) -> Floats:
        """The share of the strata's means in the cross-product of sparse `deviations`."""
        sums = self._workers.pooled((self._members @ scaled).toarray())
        return np.asarray((sums.T * self._per_unit) @ sums)
