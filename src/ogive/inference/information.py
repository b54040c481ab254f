"""The observed information, by Louis's identity: what known θ would give, less what is missing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import TypeVar

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.compute.lanes import LANES
from ogive.engine.answer_scores import AnswerScores
from ogive.engine.batch import Batch, LinearResponse
from ogive.engine.curves import Chunk
from ogive.engine.likelihood import Expectation, Tables
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.engine.person_scores import PersonScores, ScoreEntries
from ogive.engine.polynomials import DEGREES, Polynomials
from ogive.engine.visit_part import VisitBatch
from ogive.inference.coefficients import Coefficients
from ogive.inference.projections import project
from ogive.model.block_matrix import BlockMatrix
from ogive.model.model import Model
from ogive.model.population.random_growth import GrowingPopulation

Result = TypeVar("Result")
Sums = TypeVar("Sums")
_DENSE_SHARE = 0.12  # of a part's slots that a person answers, above which BLAS is quicker
_DENSE_COLUMNS = 200  # on an axis, below which it always is
_BATCH_VALUES = 1 << 21
_NEGLECTED = 5e-3  # roughly, the share of a score's posterior variance beyond the degrees used


@dataclass(frozen=True, eq=False)
class Terms:
    """A batch's share of the missing information."""

    batch: Batch
    coefficients: Coefficients
    coupling: Floats  # see coefficients.py
    response: LinearResponse

    def cross(self) -> Floats:
        """The coupled polynomials' covariances with the scores of the moments, (c, n, T, M)."""
        own = self.response.cross[:, :, : self.coupling.shape[2]].transpose(2, 0, 1, 3)
        return np.multiply(own, np.sqrt(self.batch.weight)[:, None, None], order="C")

    def moment_information(self) -> Floats:
        if self.response.information is not None:
            return self.response.information
        return np.asarray(normal_information(self.batch) - self.response.excess)


def normal_information(batch: Batch) -> Floats:
    """The information in the part's moments, were each person's posterior normal."""
    if batch.grid.row is not None:
        return _under_regression(batch)
    score, weight = batch.score, batch.weight
    persons, axes = score.shape
    curvature = batch.curvature.reshape(persons, -1)
    weighted = curvature.T * weight
    outer = (score[:, :, None] * score[:, None, :]).reshape(persons, -1)
    means = weighted.sum(axis=1).reshape(axes, axes)
    mixed = (weighted @ score).reshape(axes, -1)
    spreads = (weighted @ (outer - curvature / 2)).reshape((axes,) * 4).swapaxes(1, 2)
    return np.block([[means, mixed], [mixed.T, spreads.reshape(axes**2, -1)]])


def _under_regression(batch: Batch) -> Floats:
    grid, weight, (persons, axes) = batch.grid, batch.weight, batch.score.shape
    # With curvature C and score s, a change (m, S) has the information
    # (m + Ss)ᵀC(m + Ss) − tr(CSCS) / 2.
    moves = np.eye(axes)[:, None, :] * np.c_[np.ones(persons), batch.score][:, None, :, None]
    weighted = weight[:, None, None] * batch.curvature
    information = grid.quadratic_form(batch.persons, moves.reshape(persons, axes, -1), weighted)

    if isinstance(own := grid.population, GrowingPopulation):
        assert grid.row is not None
        products = batch.curvature[:, None] @ own.covariance_moves(grid.row[batch.persons])
        squares = np.tensordot(
            weight[:, None, None, None] * products, products, ([0, 2, 3], [0, 3, 2])
        )
        information[-len(squares) :, -len(squares) :] -= squares / 2
        return information
    pairs = slice(axes, axes + axes**2)
    squares = np.einsum("nij,nkl->ikjl", weighted, batch.curvature, optimize=True)
    information[pairs, pairs] -= squares.reshape(axes**2, -1) / 2
    return information


def _with_curvature(batch: Batch) -> Batch:
    if not isinstance(batch, VisitBatch):
        return batch
    own = {field.name: getattr(batch, field.name) for field in fields(Batch)}
    return replace(Batch(**own), curvature=batch.whole_curvature())


class Share:
    """Some of one part's persons, which one thread visits."""

    def __init__(
        self, visit: "InformationPass", part: Part, table: PatternTable, blocks: list[PersonBlock]
    ) -> None:
        self.part, self._table, self.blocks, self._degrees = part, table, blocks, visit.degrees
        self.scores: AnswerScores = visit.scores.of_answers[part]
        self._persons, self.sign = visit.scores, part.sign
        self.span = visit.model.spans[part.group]  # where its group has its parameters
        population = visit.expectation.point.populations[part.group]
        normal = part.moments[: len(part.moments) - population.family.shapes]
        self.jacobian = population.standard_jacobian[normal]  # (M, group parameters)
        self._band = np.zeros((len(self.scores.parameter), self.scores.widest, LANES))
        design = visit.model.sites.design
        answers = design.slot_answers[part.patterns.slots]
        self._filled = answers.mean() / design.group_sizes[part.group]

    def terms(self, with_band: bool = True) -> Iterator[Terms]:
        degrees, columns, axes = self._degrees, len(self.scores.parameter), len(self.part.sites)
        dense = columns < _DENSE_COLUMNS * axes or self._filled > _DENSE_SHARE
        room = degrees * columns * (1 if dense else self._filled) + 8 * axes**3
        size = int(np.clip(_BATCH_VALUES / room, 32, 1000 if dense else 3000))
        for batch, polynomials, coefficients in self.projected(size, dense, with_band):
            response = self.part.integrator.response(batch, polynomials)
            coupling = np.ascontiguousarray(response.coupling[:, :, :degrees, :, :degrees])
            yield Terms(batch, coefficients, coupling, response)

    def projected(
        self, size: int, dense: bool = True, with_band: bool = True
    ) -> Iterator[tuple[Batch, Polynomials, Coefficients]]:
        """Batches of at most `size` persons, with their answers' scores."""
        band, degrees = self._band if with_band else np.empty((0, 0, LANES)), self._degrees
        for block in self.blocks:
            for batch in map(_with_curvature, self.part.batches(block, self._table, True, size)):
                polynomials = batch.polynomials(min(degrees + 1, DEGREES))
                coefficients = project(self.scores, batch, polynomials, degrees, dense, band)
                yield batch, polynomials, coefficients

    def entries(self, batch: Batch) -> list[ScoreEntries]:
        return self._persons.entries(self.part, batch)

    def add_band(self, band: Floats) -> None:
        """Once its terms are done: the products of each answer's own constant terms, and of the
        others, by parameter and by the gap between two parameters."""
        sums = self._band[:, :, 0], self._band[:, :, 1 : 1 + self._degrees].sum(axis=2)
        np.add.at(
            band[:, : self.scores.widest], self.scores.parameter, self.sign * np.stack(sums, axis=2)
        )


class InformationPass:
    """Visits every person at a maximum, with what the observed information needs of them."""

    def __init__(self, expectation: Expectation) -> None:
        self.expectation, self.model = expectation, expectation.point.model
        self._tables = tables = expectation.tables
        self.workers, self.scores = tables.likelihood.workers, PersonScores(expectation)
        self.degrees = _degrees_needed(tables)

    def sum_over_persons(
        self, visit: Callable[[Share], Result], add: Callable[[Result], None], sums: Sums
    ) -> Sums:
        """`sums` over all shards, once `add` has put there what `visit` found in each share.

        Threads visit the shares, and the results are added in a fixed order.
        """
        tasks = []
        for part, table in zip(self._tables.likelihood.parts, self._tables.patterns, strict=True):
            # Each share has its own matrix to fill, so few shares suit many parameters.
            columns = int(np.diff(self.scores.of_answers[part].axis_start).max())
            shares = min(len(part.blocks), max(2, 4000 // columns))
            tasks += [(part, table, part.blocks[share::shares]) for share in range(shares)]
        for result in self.workers.map(lambda task: visit(Share(self, *task)), tasks):
            add(result)
        return self.workers.pooled(sums)

    def empty_band(self) -> Floats:
        """For Share.add_band."""
        items = self.model.items
        return np.zeros((items.size, max(block.width for block in items.blocks), 2))

    def own_missing(self, band: Floats) -> BlockMatrix:
        """Each answer's own posterior variance, within the polynomials' degrees."""
        return self._blocks(band[:, :, 1])

    def direct_information(self, band: Floats) -> tuple[BlockMatrix, BlockMatrix]:
        """What known θ would give less each answer's own variance beyond those degrees, and that
        variance."""
        tables, values, counts = (
            self._tables,
            self.expectation.point.curve_values,
            self.expectation.counts,
        )

        def of_chunk(task: tuple[Chunk, tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
            chunk, (derivatives, theta) = task
            squares = chunk.score_products(derivatives, theta, counts[chunk.span])
            return chunk.curvature(values, theta, counts), squares

        tasks = list(zip(tables.layout.chunks, tables.curves, strict=True))
        by_chunk = zip(*tables.workers.map(of_chunk, tasks), strict=True)
        curvature, squares = (tables.by_item(list(each)) for each in by_chunk)
        beyond = squares - self._blocks(band.sum(axis=2))
        direct, items = curvature - beyond, self.model.items
        for block, matrices in zip(items.blocks, direct.matrices, strict=True):
            is_idle = self.model.sites.own_slope[block.items]  # the table's slope is no parameter
            matrices[is_idle, 0] = matrices[is_idle, :, 0] = 0.0
        return direct, beyond

    def _blocks(self, band: Floats) -> BlockMatrix:
        items = self.model.items
        pairs = ((block.index[:, :, None], block.index[:, None, :]) for block in items.blocks)
        return items.matrix([band[np.minimum(i, j), np.abs(i - j)] for i, j in pairs])

    def hessian_terms(self) -> list[Floats]:
        pairs = zip(
            self.expectation.point.populations, self.expectation.moment_gradients, strict=True
        )
        return [population.hessian_term(gradient) for population, gradient in pairs]


def has_site_alone(model: Model) -> Flags:
    """(items,) No other answer shares the higher degrees of their scores, so none is neglected."""
    return np.asarray(model.sites.own_slope & model.sites.are_many)


def _degrees_needed(tables: Tables) -> int:
    """Each degree carries less than the last, by about the posterior variance of a predictor."""
    design, slots = tables.point.model.sites.design, tables.likelihood.slots
    item, axis, answers = (
        design.slot_item[slots],
        design.slot_axis[slots],
        design.slot_answers[slots],
    )
    slopes = tables.point.curve_values[tables.point.model.items.first[item]]
    variance = tables.slot_noise * slopes**2 * (design.categories[item] - 1)
    variance[has_site_alone(tables.point.model)[item]] = 0.0
    ratio = (np.bincount(axis, variance * answers) / np.bincount(axis, answers).clip(1)).max()
    return next((k for k in range(2, DEGREES) if ratio**k < _NEGLECTED), DEGREES)
