"""Each person's score: the derivatives of their log-likelihood in the engine's parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.jit import kernel
from ogive.engine.answer_scores import answer_scores
from ogive.engine.batch import Batch
from ogive.engine.likelihood import Expectation
from ogive.engine.part import Part, PatternTable, PersonBlock

Result = TypeVar("Result")
_BATCH_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class ScoreEntries:
    """Of a sparse matrix (persons, parameters), in which an entry may recur."""

    person: Ints
    parameter: Ints
    value: Floats


class PersonScores:
    def __init__(self, expectation: Expectation) -> None:
        self._tables, self._point = expectation.tables, expectation.point
        self.of_answers = answer_scores(expectation.tables)

    def entries(self, part: Part, batch: Batch) -> list[ScoreEntries]:
        """Weighted, and by position in Responses.persons."""
        persons, weight = batch.persons.astype(np.int32), part.sign * batch.weight
        return [
            ScoreEntries(persons[own.person], own.parameter, own.value * weight[own.person])
            for own in self._within_batch(part, batch)
        ]

    def _within_batch(self, part: Part, batch: Batch) -> list[ScoreEntries]:
        model, answers = self._point.model, self.of_answers[part]
        means, parameter = answers.means(batch), answers.parameter.astype(np.int32)
        columns = np.arange(model.size, dtype=np.int32)[model.spans[part.group]]
        jacobian = self._point.populations[part.group].standard_jacobian[part.moments]
        dense = part.moment_scores(batch) @ jacobian
        if (family := model.families[part.group]).estimates_gaps:
            dense[:, family.gap] += batch.gap_scores()
        if schools := self._tables.schools:
            dense += schools.person_scores(part.group, batch)
        if not model.sites.are_axes:
            # Where the slope is a loading of the site, the table's slope is no parameter.
            counts = ~np.isin(parameter, model.items.first[model.sites.own_slope])
            np.multiply(means.value, counts[means.column], out=means.value)
            source = model.sites.source[part.sites]
            columns = np.append(columns, source[source >= 0].astype(np.int32))
            dense = np.hstack([dense, batch.loading_scores()[:, source >= 0]])
        person = np.arange(len(dense), dtype=np.int32)
        return [
            ScoreEntries(person.repeat(len(columns)), np.tile(columns, len(dense)), dense.ravel()),
            ScoreEntries(means.person, parameter[means.column], means.value),
        ]

    def dense(self, part: Part, batch: Batch) -> Floats:
        """(n, parameters), not weighted."""
        scores = np.zeros((len(batch.weight), self._point.model.size))
        for own in self._within_batch(part, batch):
            _add_entries(own.person, own.parameter, own.value, scores)
        return scores

    def map(self, function: Callable[[Part, Iterator[Batch]], Result]) -> Iterator[Result]:
        """Call the function on the batches of each block."""
        return self._tables.likelihood.workers.map(
            lambda task: function(task[0], self._batches(*task)), self._tables.blocks
        )

    def _batches(self, part: Part, block: PersonBlock, table: PatternTable) -> Iterator[Batch]:
        return part.batches(block, table, False, max(32, _BATCH_VALUES // self._point.model.size))

    def outer_product(self, between_classes: bool = False) -> Floats:
        """Σ weight × score ⊗ score, over all shards.

        `between_classes` gives instead the variance of the items' scores that comes from not
        knowing who is in a floor or ceiling class.
        """
        size = self._point.model.size

        def products(part: Part, block: PersonBlock, table: PatternTable) -> Floats:
            whole = np.zeros((size, size))
            for batch in self._batches(part, block, table):
                weight = batch.weight * (1 - batch.outside if between_classes else batch.outside)
                rooted = self.dense(part, batch) * np.sqrt(weight)[:, None]
                rooted = rooted[weight > 0] if between_classes else rooted
                whole += rooted.T @ rooted
            return part.sign * whole

        return self._tables.sum_over_persons(products)


@kernel
def _add_entries(row: Ints, column: Ints, value: Floats, matrix: Floats) -> None:
    for entry in range(len(value)):
        matrix[np.uint64(row[entry]), np.uint64(column[entry])] += value[entry]
