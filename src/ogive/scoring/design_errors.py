"""Design-based errors of statistics of the persons, as R's survey package gives them: from the
replicates, about the full sample's estimate, or else by linearisation over clusters and strata."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from ogive.arrays import Floats, Ints
from ogive.data.responses import Responses
from ogive.inference.strata import Strata, design_freedom

MOST_REPLICATES = 200  # that are made for an analysis which cannot be linearised


class DesignErrors:
    def __init__(self, responses: Responses) -> None:
        self._responses, self._strata = responses, Strata(responses)
        cluster = responses.cluster
        self._unit = np.arange(len(responses.persons)) if cluster is None else cluster
        self._units = len(self._strata.of_unit)

    @cached_property
    def _changes(self) -> csr_array:
        assert self._responses.replicates
        return csr_array(self._responses.replicates.changes)

    def freedom(self, persons: Ints) -> int:
        """The replicates' degrees of freedom, or else these persons' units less their strata."""
        if self._responses.replicates:
            return design_freedom(self._responses)
        units = np.unique(self._unit[persons]).astype(int)
        return max(len(units) - len(np.unique(self._strata.of_unit[units])), 1)

    def errors(
        self,
        persons: Ints,
        weight: Floats,
        statistic: Callable[[Floats], Floats],
        influence: Callable[[int], Floats],
    ) -> Floats:
        """(draws, terms) of `statistic` of the weights. `influence` gives, for one draw, each
        person's share (n, terms) of its linear error. NaN for persons who are all in one unit."""
        estimate = statistic(weight)
        if self._responses.replicates:
            return self.replicated(persons, weight, statistic, estimate)
        if (unit := self._unit[persons]).min() == unit.max():
            return estimate * np.nan
        members = eye_array(self._units, format="csc")[:, unit]
        totals = (self._strata.deviations(members @ influence(d)) for d in range(len(estimate)))
        return np.array([np.linalg.norm(own, axis=0) for own in totals])

    def replicated(
        self, persons: Ints, weight: Floats, statistic: Callable[[Floats], Floats], estimate: Floats
    ) -> Floats:
        """The errors of any `statistic` of the weights, whose value at `weight` is `estimate`."""
        replicates = self._responses.replicates
        squares = sum((statistic(weight * own) - estimate) ** 2 for own in self._factors(persons))
        return np.sqrt(squares * (replicates.multiplier if replicates else 1.0))

    @property
    def replicated_freedom(self) -> int:
        freedom = design_freedom(self._responses)
        return freedom if self._responses.replicates else max(min(freedom, MOST_REPLICATES - 1), 1)

    def _factors(self, persons: Ints) -> Iterator[Floats]:
        """What each replicate multiplies these persons' weights by.

        A design without replicates gets a jackknife that is scaled to equal linearisation for a
        total. Many units are dealt into groups, evenly from each stratum.
        """
        if replicates := self._responses.replicates:
            for column in self._changes[persons].T.tocsr():
                yield (
                    (1 + column.toarray().ravel() / np.sqrt(replicates.multiplier))
                    .clip(0)
                    .round(14)
                )
            return
        chance = np.random.default_rng(0).random(self._units)
        group = np.argsort(np.lexsort((chance, self._strata.of_unit))) % MOST_REPLICATES
        for number in range(min(self._units, MOST_REPLICATES)):
            change = self._strata.deviations(1.0 * (group == number)[:, None])[:, 0]
            yield 1 - change[self._unit[persons]]
