"""Answers in chunks of persons, for work at one θ per cell. A cell is one person on one axis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import Workers
from ogive.model.design import Design
from ogive.scoring.bank import Bank, CurveBlock
from ogive.scoring.margins import Margins

Result = TypeVar("Result")
Curves = Callable[[Ints, Floats], tuple[Floats, Floats]]
_CHUNK_ANSWERS = 1 << 15
_STEP = 1e-5  # in the predictor, for differencing


@dataclass(frozen=True, eq=False)
class Run:
    """The answers to one block's items. Every array's last axis is the answers."""

    block: CurveBlock
    position: Ints  # in Responses.item; but see `Answers.by_slot`
    item: Ints
    rank: Ints
    category: Ints
    cells: Ints  # (terms, answers) person × T + axis, for each of the item's dimensions

    @property
    def cell(self) -> Ints:
        return np.asarray(self.cells[0])

    def combined(self, theta: Floats) -> Floats:
        """The θ at which each answer's curves apply, with the share of any further dimensions."""
        at = theta.ravel()[self.cell]
        for loading, cell in zip(self.block.further, self.cells[1:], strict=True):
            at += loading[self.rank] * theta.ravel()[cell]
        return np.asarray(at)

    def curves(self, theta: Floats) -> tuple[Floats, Floats]:
        return self.block.curves(self.rank, self.combined(theta))

    def with_curvature(self, curves: Curves, at: Floats) -> tuple[Floats, Floats, Floats]:
        """One of the block's kinds of curves, with the log probabilities' second derivatives."""
        step = _STEP / np.abs(self.block.values[0]).max()
        log, slope = curves(self.rank, at)
        return log, slope, (curves(self.rank, at + step)[1] - slope) / step

    def effects(self, axes: int) -> Ints:
        """Number the pairs of a person and an item, taking released copies as one item."""
        source = self.block.source
        pairs = self.cell // axes * (source.max() + 1) + source[self.rank]
        return np.asarray(np.unique(pairs, return_inverse=True)[1])

    def given(self, by_category: Floats) -> Floats:
        """Pick, from (categories, answers), the values of the categories chosen."""
        return by_category.take(self.category * np.intp(len(self.rank)) + np.arange(len(self.rank)))

    def where(self, kept: Flags) -> "Run":
        columns = self.position, self.item, self.rank, self.category, self.cells
        return Run(self.block, *(column.compress(kept, axis=-1) for column in columns))


@dataclass(frozen=True, eq=False)
class Answers:
    group: int
    rows: slice  # of Design.group_persons[group]
    shape: tuple[int, int]  # persons, axes
    runs: list[Run]

    def total(self, terms: Callable[[Run], list[Floats]], count: int) -> Floats:
        """Sum `count` terms of each answer within cells: (count, persons, axes)."""
        sums = np.zeros((count, self.shape[0] * self.shape[1]))
        for run in self.runs:
            for row, values in zip(sums, terms(run), strict=True):
                row += np.bincount(run.cell, values, len(row))
        return sums.reshape(count, *self.shape)

    def only(self, cells: Flags) -> "Answers":
        if cells.all():
            return self
        return replace(self, runs=[run.where(cells.ravel()[run.cell]) for run in self.runs])

    def by_slot(self, design: Design, margins: Margins) -> "Answers":
        """Each answer once on each of its axes, with its item's margin there.

        `margins` are those of the design's slots. An answer's position becomes its slot.
        """
        found, items = [np.zeros((3, 0), int)], len(design.used)
        keys, first = (
            design.slot_axis * items + design.slot_item,
            design.group_axes[self.group].start,
        )
        for run in self.runs:
            for term, cell in enumerate(run.cells):
                slot = np.searchsorted(keys, (first + cell % self.shape[1]) * items + run.item)
                found.append(
                    np.array([slot, run.category, cell])[:, (cell != run.cell) | (not term)]
                )
        slot, category, cell = np.hstack(found)
        cells = np.broadcast_to(cell, (len(margins.bank.scales), len(cell)))
        return replace(self, runs=runs_of(margins.bank, slot, margins.row[slot], category, cells))


def runs_of(bank: Bank, position: Ints, item: Ints, category: Ints, cells: Ints) -> list[Run]:
    runs, block_of, rank = [], bank.block_of[item], bank.rank[item]
    for number, block in enumerate(bank.blocks):
        if (own := block_of == number).any():
            run = Run(block, position, item, rank, category, cells)
            runs.append(run if own.all() else run.where(own))
    return runs


def map_answers(
    function: Callable[[Answers], Result], design: Design, bank: Bank, workers: Workers
) -> Iterator[Result]:
    """Call the function on every chunk, by group and then in the order of the persons."""
    responses, record_of = design.responses, design.record_of
    length = np.append(np.diff(responses.start), 0)  # record −1: absent
    tasks = []
    for group, persons in enumerate(design.group_persons):
        share = (length[record_of[persons]].sum(axis=1) + 8).cumsum() // _CHUNK_ANSWERS
        edges = [0, *(np.flatnonzero(np.diff(share)) + 1).tolist(), len(persons)]
        tasks += [(group, rows) for rows in map(slice, edges[:-1], edges[1:])]

    def visit(task: tuple[int, slice]) -> Result:
        group, rows = task
        records, axes = record_of[design.group_persons[group][rows]], design.group_axes[group]
        count = axes.stop - axes.start
        axis_of = np.zeros((len(responses.waves), len(responses.dimensions)), int)
        axis_of[design.axis_wave[axes], design.axis_dimension[axes]] = np.arange(count)
        cells = (np.arange(len(records))[:, None, None] * count + axis_of).ravel()
        sizes = length[records.ravel()]
        record = np.arange(len(sizes)).repeat(sizes)
        skipped = responses.start[records.ravel()] - (sizes.cumsum() - sizes)
        position = np.arange(len(record)) + skipped[record]
        item = responses.item[position].astype(np.intp)
        cell = cells[record * axis_of.shape[1] + bank.scales.take(item, axis=1)]
        runs = runs_of(bank, position, item, responses.category[position], cell)
        return function(Answers(group, rows, (len(records), count), runs))

    return workers.map(visit, tasks)
