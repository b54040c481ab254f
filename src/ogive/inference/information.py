"""The observed information, by Louis's identity: what known θ would give, less what is missing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.lanes import LANES, load, splat, total
from ogive.inference.projections import Projection, Projector, orthonormal_polynomials
from ogive.model.item_parameters import ItemBlocks, ItemParameters
from ogive.posterior.batch import DEGREES, Batch, Response
from ogive.posterior.curves import Chunk
from ogive.posterior.marginal_likelihood import Expectation
from ogive.posterior.part import Block
from ogive.posterior.score_table import ScoreTable

Result = TypeVar("Result")
_BATCH_VALUES = 1 << 19
_DENSE_ROOM = 16  # columns allowed for each of a person's patterns, where most items go unanswered


@dataclass(frozen=True, eq=False)
class Terms:
    """A batch's share of the missing information."""

    batch: Batch
    projections: list[Projection]  # for each axis
    response: Response
    jacobian: Floats  # of the part's standard moments in its group's parameters

    @property
    def degrees(self) -> int:
        return int(self.response.coupling.shape[2])

    def cross(self, axis: int) -> Floats:
        """The polynomials' covariances with the group's scores, (k × n, group parameters)."""
        rooted = self.response.cross[:, axis].swapaxes(0, 1) * np.sqrt(self.batch.weight)[:, None]
        return np.asarray(rooted.reshape(-1, len(self.jacobian)) @ self.jacobian)

    def couple(self, axis: int, other: int, values: Floats) -> Floats:
        """Carry coefficients (k × n, columns) from the other axis's polynomials to this one's."""
        stacked = values.reshape(self.degrees, -1, values.shape[1]).swapaxes(0, 1)
        coupled = np.empty_like(stacked)
        np.matmul(self.response.coupling[:, axis, :, other], stacked, out=coupled)
        return coupled.swapaxes(0, 1).reshape(values.shape)

    def population_information(self) -> Floats:
        if self.response.non_normal:
            return np.asarray(self.jacobian.T @ self.response.non_normal[1] @ self.jacobian)
        score, weight = self.batch.score, self.batch.weight
        persons, axes = score.shape
        curvature = self.batch.curvature.reshape(persons, -1)
        weighted = curvature.T * weight
        outer = (score[:, :, None] * score[:, None, :]).reshape(persons, -1)
        means = weighted.sum(axis=1).reshape(axes, axes)
        mixed = (weighted @ score).reshape(axes, -1)
        spreads = (weighted @ (outer - curvature / 2)).reshape((axes,) * 4).swapaxes(1, 2)
        normal = np.block([[means, mixed], [mixed.T, spreads.reshape(axes**2, -1)]])
        return np.asarray(self.jacobian.T @ (normal - self.response.excess) @ self.jacobian)

    def population_scores(self) -> Floats:
        """Each person's weighted score, (n, group parameters)."""
        non_normal = self.response.non_normal
        moments = non_normal[0] if non_normal else self.batch.moment_scores()
        return np.asarray(self.batch.weight[:, None] * (moments @ self.jacobian))


class InformationPass:
    """Visits every person at a maximum, with what the observed information needs of them."""

    def __init__(self, expectation: Expectation) -> None:
        self.expectation, self.model = expectation, expectation.point.model
        self._tables = tables = expectation.tables
        self.workers = tables.likelihood.workers
        scores = ScoreTable(tables)
        self.projectors = [Projector(tables, scores, n) for n in range(len(tables.patterns))]

    def map(self, function: Callable[[int, Iterator[Terms]], Result]) -> Iterator[Result]:
        """Call function(part number, terms) on shares of each part's persons, in a fixed order."""
        tasks: list[tuple[int, list[Block]]] = []
        for number, part in enumerate(self._tables.likelihood.parts):
            # Each share has its own matrix to fill, so few shares suit many parameters.
            columns = max(map(len, self.projectors[number].parameters))
            shares = min(len(part.blocks), max(2, 4000 // columns))
            tasks += [(number, part.blocks[share::shares]) for share in range(shares)]
        return self.workers.map(lambda t: function(t[0], self._terms(*t)), tasks)

    def span(self, number: int) -> slice:
        """Where a part's group has its parameters."""
        return self.model.spans[self._tables.likelihood.parts[number].group]

    def _terms(self, number: int, blocks: list[Block]) -> Iterator[Terms]:
        part, projector = self._tables.likelihood.parts[number], self.projectors[number]
        jacobian = self.expectation.point.populations[part.group].standard_jacobian[part.moments]
        patterns = sum(len(block.cells.pattern) for block in blocks)
        longest = _DENSE_ROOM * patterns // max(sum(len(b.weight) for b in blocks), 1) + 1
        widest = max(
            LANES * min(max(map(len, projector.parameters)), longest), 2 * len(part.axes) ** 3
        )
        most = min(max(16, _BATCH_VALUES // widest), 512)
        for block in blocks:
            for batch in part.batches(block, self._tables.patterns[number], True, most):
                polynomials = orthonormal_polynomials(batch)
                response = part.integrator.response(batch, polynomials)
                yield Terms(batch, projector.project(batch, polynomials), response, jacobian)

    def complete_information(self) -> ItemBlocks:
        """Minus the expected Hessian of the items under known θ, by differencing their gradient."""
        tables, point, counts = self._tables, self.expectation.point, self.expectation.counts

        def differenced(task: tuple[Chunk, tuple[Floats, Floats]]) -> Floats:
            chunk, (_, theta) = task
            columns = []
            for column in range(chunk.kind.width):
                step = 1e-5 / (np.abs(theta).max() if column == 0 else 1.0)
                sides = []
                for sign in (-1, 1):
                    values = point.values.copy()
                    values[chunk.index[:, column]] += sign * step
                    sides.append(chunk.gradient(chunk.curves(values, theta)[1], theta, counts))
                columns.append((sides[0] - sides[1]) / (2 * step))
            hessian = np.stack(columns, axis=1)
            return (hessian + hessian.transpose(0, 2, 1)) / 2

        tasks = list(zip(tables.layout.chunks, tables.curves, strict=True))
        return tables.by_item(list(tables.workers.map(differenced, tasks)))

    def unprojected(self, band: "Band") -> ItemBlocks:
        """Each item's own missing information that lies beyond the polynomials' degrees."""
        tables, counts = self._tables, self.expectation.counts

        def squares(number: int) -> Floats:
            chunk, (derivatives, theta) = tables.layout.chunks[number], tables.curves[number]
            return chunk.score_products(derivatives, theta, counts[chunk.span])

        by_chunk = tables.workers.map(squares, range(len(tables.curves)))
        return tables.by_item(list(by_chunk)) - band.blocks(first_degree=0)

    def bends(self) -> list[Floats]:
        pairs = zip(
            self.expectation.point.populations, self.expectation.moment_gradients, strict=True
        )
        return [population.bend(gradient) for population, gradient in pairs]


class Band:
    """Projection.band, summed over batches."""

    def __init__(self, items: ItemParameters) -> None:
        self._items = items
        self.values = np.zeros((items.size, max(kind.width for kind in items.kinds), LANES))

    def add(self, terms: Terms) -> None:
        for projection in terms.projections:
            self.values[projection.parameters, : projection.band.shape[1]] += projection.band

    def blocks(self, first_degree: int) -> ItemBlocks:
        sums = self.values[:, :, first_degree:].sum(axis=2)
        pairs = ((kind.index[:, :, None], kind.index[:, None, :]) for kind in self._items.kinds)
        return self._items.blocks([sums[np.minimum(i, j), np.abs(i - j)] for i, j in pairs])


class MissingInformation:
    """A dense matrix over one part's item parameters, and its border with the group's."""

    def __init__(self, projector: Projector, group_size: int) -> None:
        self.parameters = np.unique(np.concatenate(projector.parameters))
        self._places = [np.searchsorted(self.parameters, own) for own in projector.parameters]
        self._half = np.zeros((len(self.parameters),) * 2)  # the whole is this plus its transpose
        self._border = np.zeros((len(self.parameters), group_size))
        self._population = np.zeros((group_size, group_size))

    def add(self, terms: Terms) -> None:
        self._population += terms.population_information()
        for axis, own in enumerate(terms.projections):
            self._border[self._places[axis]] += own.matrix(terms.degrees).T @ terms.cross(axis)
            for other, theirs in enumerate(terms.projections[: axis + 1]):
                if own.is_dense and theirs.is_dense:
                    self._add_dense(terms, axis, other)
                else:
                    self._add_sparse(terms, axis, other)

    def _add_dense(self, terms: Terms, axis: int, other: int) -> None:
        own, theirs = (terms.projections[each].matrix(terms.degrees) for each in (axis, other))
        if len(self._places) == 1:  # one axis's polynomials are uncorrelated as they stand
            every = terms.projections[axis].matrix(DEGREES)
            self._half += every.T @ every / 2
            return
        block = own.T @ terms.couple(axis, other, theirs)
        if axis == other:
            higher = terms.projections[axis].matrix(DEGREES)[len(own) :]
            block = (block + higher.T @ higher) / 2
        self._half[np.ix_(self._places[axis], self._places[other])] += block

    def _add_sparse(self, terms: Terms, axis: int, other: int) -> None:
        own, theirs, low = terms.projections[axis], terms.projections[other], 1 + terms.degrees
        coupling = np.tile(np.eye(LANES) * (axis == other), (len(own.start) - 1, 1, 1))
        coupling[:, 0] = 0.0
        coupling[:, 1:low, 1:low] = terms.response.coupling[:, axis, :, other]
        _add_products(own.start, self._places[axis][own.column], own.values, theirs.start,
                      self._places[other][theirs.column], theirs.values, coupling, axis == other,
                      self._half)  # fmt: skip

    def take_from(self, information: Floats, span: slice) -> None:
        items = self._half + self._half.T
        if len(items) == self.parameters[-1] + 1:
            information[: len(items), : len(items)] -= items
        else:
            information[np.ix_(self.parameters, self.parameters)] -= items
        information[self.parameters, span] -= self._border
        information[span, self.parameters] -= self._border.T
        information[span, span] += self._population


@kernel
def _add_products(
    start: Ints,
    column: Ints,
    values: Floats,
    other_start: Ints,
    other_column: Ints,
    other_values: Floats,
    coupling: Floats,
    same_axis: bool,
    half: Floats,
) -> None:
    for person in range(len(start) - 1):
        for entry in range(start[person], start[person + 1]):
            coupled, row = splat(0.0), half[column[entry]]
            for degree in range(1, LANES):
                coupled = coupled + load(coupling[person, degree], 0) * values[entry, degree]
            end = entry if same_axis else other_start[person + 1]
            for other in range(np.uint64(other_start[person]), np.uint64(end)):
                row[np.uint64(other_column[other])] += total(coupled * load(other_values[other], 0))
            if same_axis:
                row[column[entry]] += total(coupled * load(values[entry], 0)) / 2
