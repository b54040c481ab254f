"""Scores and information of the model in which every slot has parameters of its own.

A column is one parameter of one slot: any but the SD of a repeat effect. An item's columns are
adjacent, slot by slot. Only the slots on its first scale have any.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.diagnostics.remarks import NotApplicable
from ogive.engine.answer_scores import answer_scores
from ogive.engine.likelihood import Expectation
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.engine.person_scores import ScoreEntries
from ogive.inference.unit_scores import UnitScores, units_are_persons
from ogive.model.design import Design
from ogive.model.model import Model

_MOST_VALUES = 200_000_000
_MATRICES_PER_ITEM = 10
_BATCH_ANSWERS = 1 << 15
TOO_LARGE = "The tests would need too much memory. Fit fewer groups or waves."


@dataclass(frozen=True, eq=False)
class SlotScores:
    slots: list[Ints]  # for each item
    columns: list[slice]  # for each item
    total: Floats  # (columns,) the score
    information: list[Floats]  # for each slot (width, width), nearly as if θ were known
    units: Any  # dense or sparse (sampling units, columns)
    degrees_of_freedom: int
    centred: bool  # the rows are deviations already, as replicates are
    over_units: Callable[[Any], Any]  # completes sums over the rows of `units`, on all shards
    is_large: bool  # too large for a matrix over each item's columns, or over the link's ranks
    joint: list[Floats] | None = None  # for each item, where information ties its slots together


def loading_axes(design: Design, item: int, slots: Ints) -> Ints:
    """(slots, terms) the axes on which an item loads, for each of its slots on its first scale."""
    own, scales = design.slot_axis[slots], design.responses.items[item].dimensions
    if len(scales) == 1:
        return own[:, None]
    form = design.axis_group * len(design.responses.waves) + design.axis_wave
    on_scale = design.axis_dimension == np.array(scales)[:, None]
    return np.asarray(((form[own, None, None] == form) & on_scale).argmax(axis=2))


class SlotColumns:
    def __init__(self, model: Model) -> None:
        design, items = model.design, model.items
        self._design, self.width = design, np.zeros(len(design.used), int)
        self.owner, self._offset = items.item, np.arange(items.size) - items.slope
        for block in items.blocks:
            self.width[block.items] = block.width - block.has_effect
        order = np.argsort(design.slot_item, kind="stable")
        order, self.first = order[design.first_slots[order]], np.zeros(len(order), int)
        edges = np.r_[0, self.width[design.slot_item[order]].cumsum()]
        self.first[order], self.size = edges[:-1], int(edges[-1])
        bounds = np.searchsorted(design.slot_item[order], np.arange(len(design.used) + 1))
        values = (
            2 * len(design.axis_group) * max(self.size, design.responses.person_count),  # the link
            _MATRICES_PER_ITEM * int((np.diff(edges[bounds]) ** 2).sum()),
        )
        self.entries, self._is_large = int(self.width @ design.answered), max(values) > _MOST_VALUES
        stays_sparse = model.sites.are_axes and units_are_persons(design.responses)
        if self.entries > _MOST_VALUES or (self._is_large and not stays_sparse):
            raise NotApplicable(TOO_LARGE)
        self.slots: list[Ints] = np.split(order, bounds[1:-1])
        self.columns = list(map(slice, edges[bounds[:-1]], edges[bounds[1:]]))

    def place(self, axes: Ints, parameters: Ints) -> Ints:
        """The column that each item parameter has on its axis."""
        design, items = self._design, len(self.width)
        keys = design.slot_axis * items + design.slot_item
        slot = np.searchsorted(keys, axes * items + self.owner[parameters])
        return np.asarray(self.first[slot] + self._offset[parameters], np.int32)

    def scores(self, total: Floats, information: list[Floats], units: UnitScores) -> SlotScores:
        return SlotScores(
            self.slots,
            self.columns,
            total,
            information,
            units.matrix(),
            units.degrees_of_freedom,
            units.is_centred,
            units.over_units,
            self._is_large,
        )


def slot_scores(expectation: Expectation) -> SlotScores:
    tables, model = expectation.tables, expectation.point.model
    design, layout = model.design, SlotColumns(model)
    total, information = np.zeros(layout.size), [np.zeros(0)] * len(design.slot_item)
    by_chunk = zip(tables.layout.chunks, tables.curves, expectation.slot_information(), strict=True)
    for chunk, curves, blocks in by_chunk:
        slots = tables.likelihood.slots[chunk.slots]
        columns = layout.first[slots, None] + np.arange(chunk.block.curve_width)
        total[columns] = chunk.gradient(*curves, expectation.counts)
        for slot, block in zip(slots.tolist(), blocks, strict=True):
            information[slot] = block

    scores = answer_scores(tables)
    most = max(8, _BATCH_ANSWERS * design.responses.person_count // design.responses.answer_count)

    def entries(task: tuple[Part, PersonBlock, PatternTable]) -> list[ScoreEntries]:
        part, block, table = task
        place, found = layout.place(part.axes[scores[part].axis], scores[part].parameter), []
        for batch in part.batches(block, table, True, most):
            own = scores[part].means(batch)
            person, weight = batch.persons.astype(np.int32)[own.person], batch.weight[own.person]
            found.append(ScoreEntries(person, place[own.column], own.value * weight))
        return found

    units = UnitScores(
        design.responses, layout.size, tables.likelihood.workers, entries=layout.entries
    )
    for found in tables.likelihood.workers.map(entries, tables.blocks):
        units.add(found)
    return layout.scores(total, information, units)
