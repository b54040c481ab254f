"""The E-step: the marginal log-likelihood, summed over parts, and its gradient."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.threads import ALONE, Workers, add_up
from ogive.model.item_parameters import ItemBlocks
from ogive.model.model import Model, Point
from ogive.posterior.alike import StandIns
from ogive.posterior.batch import Summary
from ogive.posterior.curves import Chunk, CurveLayout
from ogive.posterior.grid import Grid
from ogive.posterior.part import Block, Part, PatternTable
from ogive.posterior.sums import Sums

_USABLE_COARSENESS = 1.25  # a pass on a grid coarser than this is done again
_MOST_REGRIDS = 4
_STALE_SURVEY = 0.15  # how far things may move, in standard units, before windows are refitted
_THREADED_TABLE = 1 << 16  # below this many values, threads only fight over the GIL


class MarginalLikelihood:
    def __init__(
        self, model: Model, parts: list[Part], workers: Workers, stand_ins: StandIns | None = None
    ) -> None:
        """`stand_ins` are those that the parts were made with."""
        self.model, self.parts, self.workers = model, parts, workers
        items = model.items
        self.linear = stand_ins.linear_term(items, workers) if stand_ins else np.zeros(items.size)
        # The parts' slots and axes in turn. A design's slot recurs if several parts have it.
        self.slots = np.concatenate([part.patterns.slots for part in parts])
        self.first_slot = np.cumsum([0, *(len(part.patterns.slots) for part in parts)])
        first_axis = np.cumsum([0, *(len(part.axes) for part in parts)])
        self._slot_axis = np.concatenate(
            [first_axis[number] + part.patterns.slot_axis for number, part in enumerate(parts)]
        )
        self._axes = np.concatenate([part.axes for part in parts])
        self._layout: CurveLayout | None = None
        self._surveyed_at = np.empty(0)
        self.passes = 0

    def evaluate(self, point: Point, precise: bool = False) -> "Expectation":
        grids = self._grids(point, leeway=1.0)
        place = np.concatenate([point.standard_items, point.mean / point.sd, np.log(point.sd)])
        if all(part.surveyed for part in self.parts) and (
            np.abs(place - self._surveyed_at).max() < _STALE_SURVEY
        ):
            return self._expect(self.tabulate(point, grids), precise, surveying=False)
        self._surveyed_at = place
        for _ in range(_MOST_REGRIDS):
            expectation = self._expect(self.tabulate(point, grids), precise, surveying=True)
            for part, sums in zip(self.parts, expectation.sums, strict=True):
                part.learn(sums, point.populations[part.group])
            used, grids = grids, self._grids(point, _USABLE_COARSENESS)
            if all(new.plan is old.plan for new, old in zip(grids, used, strict=True)):
                break
        return expectation

    def _grids(self, point: Point, leeway: float) -> list[Grid]:
        design = self.model.design
        first_slots = [run.start for run in design.axis_slots]
        steepest = np.maximum.reduceat(np.abs(point.slopes)[design.slot_item], first_slots)
        return [p.grid(point.populations[p.group], steepest[p.axes], leeway) for p in self.parts]

    def tabulate(self, point: Point, grids: list[Grid]) -> "Tables":
        sizes = np.concatenate([grid.plan.table_sizes for grid in grids])
        if self._layout is None or not np.array_equal(self._layout.axis_sizes, sizes):
            slot_item = self.model.design.slot_item[self.slots]
            self._layout = CurveLayout(self.model.items, slot_item, self._slot_axis, sizes)
        layout, standard = self._layout, np.concatenate([grid.table_points for grid in grids])
        nodes = point.mean[self._axes].repeat(sizes) + point.sd[self._axes].repeat(sizes) * standard
        table = np.empty(layout.size)
        workers = self.workers if layout.size > _THREADED_TABLE else ALONE

        def fill(chunk: Chunk) -> tuple[Floats, Floats]:
            theta = nodes[chunk.node]
            log_probability, derivatives = chunk.curves(point.values, theta)
            table[chunk.span] = log_probability.ravel()
            return derivatives, theta

        curves = list(workers.map(fill, layout.chunks))
        offsets = [layout.row_offset[row:] for row in layout.first_row[self.first_slot[:-1]]]
        patterns = workers.map(
            lambda number: self.parts[number].tabulate(grids[number], offsets[number], table),
            range(len(self.parts)),
        )
        return Tables(self, workers, point, layout, table, curves, offsets, list(patterns))

    def _expect(self, tables: "Tables", precise: bool, surveying: bool) -> "Expectation":
        self.passes += 1
        results = self.workers.map(
            lambda t: t[0].expect(t[1], t[2], precise, surveying), tables.blocks
        )
        counts, sums, summaries = np.zeros(len(tables.items)), [], []
        for part, table, offset in zip(self.parts, tables.patterns, tables.offsets, strict=True):
            by_pattern, own, kept = reduce(add_up, islice(results, len(part.blocks)))
            part.add_counts(table, by_pattern, offset, counts)
            sums.append(own)
            summaries.append(kept)
        return Expectation(tables, *self.workers.pooled((counts, tuple(sums))), summaries)


@dataclass(frozen=True, eq=False)
class Tables:
    likelihood: MarginalLikelihood
    workers: Workers  # for work on the chunks
    point: Point
    layout: CurveLayout
    items: Floats  # log probabilities, a row for each slot and category
    curves: list[tuple[Floats, Floats]]  # for each chunk, derivatives and θ
    offsets: list[Ints]  # for each part, where its rows lie in `items`
    patterns: list[PatternTable]  # for each part

    @property
    def blocks(self) -> list[tuple[Part, Block, PatternTable]]:
        pairs = zip(self.likelihood.parts, self.patterns, strict=True)
        return [(part, block, table) for part, table in pairs for block in part.blocks]

    @property
    def slot_noise(self) -> Floats:
        """For each of the likelihood's slots, the average posterior variance of its θ."""
        return np.concatenate([p.noise[p.patterns.slot_axis] for p in self.likelihood.parts])

    def by_item(self, by_chunk: list[Floats]) -> ItemBlocks:
        """Sum each chunk's matrices (slots, width, width) over the slots of each item."""
        items, slot_item = self.point.model.items, self.point.model.design.slot_item
        blocks = [np.zeros(kind.projector.shape) for kind in items.kinds]
        for chunk, matrices in zip(self.layout.chunks, by_chunk, strict=True):
            item = slot_item[self.likelihood.slots[chunk.slots]]
            np.add.at(blocks[items.kind_of[item[0]]], items.rank_in_kind[item], matrices)
        return items.blocks(blocks)


@dataclass(frozen=True, eq=False)
class Expectation:
    tables: Tables
    counts: Floats  # expected, laid out like Tables.items
    sums: tuple[Sums, ...]  # for each part
    summaries: list[list[Summary]]  # for each part, if it keeps them

    @property
    def point(self) -> Point:
        return self.tables.point

    @property
    def loglik(self) -> float:
        linear = self.tables.likelihood.linear @ self.tables.point.item_values
        return float(sum(sums.loglik[0] for sums in self.sums) + linear)

    @cached_property
    def moment_gradients(self) -> list[Floats]:
        """For each group, the gradient in its standard moments."""
        gradients = [np.zeros(len(p.jacobian)) for p in self.point.populations]
        for part, sums in zip(self.tables.likelihood.parts, self.sums, strict=True):
            gradients[part.group][part.moments] += part.moment_gradient(sums)
        return gradients

    @cached_property
    def gradient(self) -> Floats:
        pairs = zip(self.moment_gradients, self.point.populations, strict=True)
        return np.concatenate([self.item_gradient(), *(g @ p.standard_jacobian for g, p in pairs)])

    def item_gradient(self) -> Floats:
        tables, gradient = self.tables, self.tables.likelihood.linear.copy()
        chunks = tables.layout.chunks
        by_slot = tables.workers.map(
            lambda n: chunks[n].gradient(*tables.curves[n], self.counts), range(len(chunks))
        )
        for chunk, values in zip(chunks, by_slot, strict=True):
            np.add.at(gradient, chunk.index, values)
        return gradient

    def slot_information(self) -> list[Floats]:
        """For each chunk, the information (slots, width, width), nearly as if θ were known."""
        tables, noise = self.tables, self.tables.slot_noise

        def of_chunk(number: int) -> Floats:
            chunk = tables.layout.chunks[number]
            known = chunk.fisher(*tables.curves[number], tables.items, self.counts)
            return chunk.discount_slopes(known, noise[chunk.slots])

        return list(tables.workers.map(of_chunk, range(len(tables.curves))))
