"""The sandwich's meat: weighted scores, summed within each independent sampling unit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse

from ogive.arrays import Floats
from ogive.compute.threads import ALONE, Workers
from ogive.data.responses import Responses
from ogive.engine.person_scores import ScoreEntries
from ogive.inference.strata import Strata, design_freedom

MOST_DENSE_VALUES = 1 << 26
_DENSE_SHARE = 0.05  # of a matrix that is filled, above which BLAS is quicker


def units_are_persons(responses: Responses) -> bool:
    """Then a unit's row has only that person's own entries."""
    return responses.cluster is None and responses.stratum is None and not responses.replicates


class UnitScores:
    """A matrix (units, parameters), where a unit is a replicate, a cluster or else a person.

    A replicate's row is the change in the total score under its weights. The sandwich is then the
    variance of the replicate estimates, each one Newton step from the full sample's.
    """

    def __init__(
        self,
        responses: Responses,
        parameters: int,
        workers: Workers = ALONE,
        keeps_rows: bool = True,
        rescale: Callable[[Floats], Floats] | None = None,
        entries: float = math.inf,
    ) -> None:
        """Unless it `keeps_rows`, only `cross_product` may be used, and each person's entries must
        come in one call of `add`. `rescale` takes the bias out of the clusters' scores. `entries`
        is how many there will be, on all shards."""
        cluster, self._workers = responses.cluster, workers
        self._unit = np.arange(len(responses.persons)) if cluster is None else cluster
        self.units = responses.person_count if cluster is None else responses.cluster_count
        self._shape = (len(self._unit) if cluster is None else self.units, parameters)
        self._replicates = replicates = responses.replicates
        # A person lies in one shard, but a cluster or a replicate may span several.
        self._spans_shards = cluster is not None or replicates is not None
        self.degrees_of_freedom = design_freedom(responses)
        self._unbiasing = self.units / max(self.units - 1, 1)
        self._strata = None if responses.stratum is None else Strata(responses, workers)
        folds = not (keeps_rows or self._spans_shards or self._strata)
        self._product = np.zeros((parameters, parameters)) if folds else None
        small = not folds and self.units * parameters <= MOST_DENSE_VALUES
        if units_are_persons(responses) and entries < _DENSE_SHARE * self.units * parameters:
            small = False
        self._dense = np.zeros(self._shape) if small else None
        self._entries: list[ScoreEntries] = []
        self._rescale = rescale

    @property
    def is_centred(self) -> bool:
        """Whether the rows of `matrix` are free of the mean score."""
        return bool(self._replicates or (self._strata and self._dense is not None))

    def add(self, entries: list[ScoreEntries]) -> None:
        if self._product is not None:
            if entries:
                _add_cross_product(entries, self._product)
            return
        if self._dense is None:
            self._entries += entries
            return
        for each in entries:
            flat = self._unit[each.person].astype(np.int64) * self._shape[1] + each.parameter
            np.add.at(self._dense.reshape(-1), flat, each.value)

    def matrix(self) -> Any:
        """Dense or sparse, and scaled so that its cross-product is unbiased with few units."""
        if self._replicates:
            return self._workers.pooled(_dense(self._replicates.changes.T @ self._sums()))
        sums = self._workers.pooled(self._sums()) if self._spans_shards else self._sums()
        if self._strata:
            return self._strata.deviations(sums)
        return self._rescale(sums) if self._rescale else sums * np.sqrt(self._unbiasing)

    def over_units(self, summed: Floats) -> Floats:
        """Complete a sum over the rows of `matrix`, which may hold only this shard's persons."""
        return summed if self._spans_shards else self._workers.pooled(summed)

    def cross_product(self, may_be_sparse: bool = False) -> Floats:
        if self._product is not None:
            return self.over_units(self._product * self._unbiasing)
        matrix = self.matrix()
        if may_be_sparse and not (isinstance(matrix, np.ndarray) or self._strata):
            return self.over_units(matrix.T @ matrix)
        product = self.over_units(_dense(matrix.T @ matrix))
        return (
            product - self._strata.between(matrix) if self._strata and issparse(matrix) else product
        )

    def _sums(self) -> Any:
        if self._dense is not None:
            return self._dense
        person, parameter, value = _joined(self._entries)
        return coo_array((value, (self._unit[person], parameter)), self._shape).tocsc()


def _joined(entries: list[ScoreEntries]) -> list[Any]:
    names = "person", "parameter", "value"
    return [np.concatenate([getattr(each, name) for each in entries]) for name in names]


def _add_cross_product(entries: list[ScoreEntries], product: Floats) -> None:
    person, parameter, value = _joined(entries)
    has_person, is_used = np.bincount(person) > 0, np.bincount(parameter, None, len(product)) > 0
    is_used |= is_used.mean() > 0.5  # picking them out would cost more than it saves
    places = (
        has_person.cumsum(dtype=np.int32)[person] - 1,
        is_used.cumsum(dtype=np.int32)[parameter] - 1,
    )
    sparse = coo_array((value, places), (has_person.sum(), is_used.sum()))
    filled = len(value) > _DENSE_SHARE * sparse.shape[0] * sparse.shape[1]
    matrix = sparse.toarray() if filled else sparse.tocsr()
    product[... if is_used.all() else np.ix_(is_used, is_used)] += _dense(matrix.T @ matrix)


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
