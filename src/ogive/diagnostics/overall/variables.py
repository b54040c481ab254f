"""A variable is an item in one wave of one group. Its answer depends on one predictor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ogive.arrays import Floats, Ints
from ogive.compute.jit import kernel
from ogive.diagnostics.slot_scores import loading_axes
from ogive.model.design import Design
from ogive.model.item_blocks import ItemBlock
from ogive.model.model import Point


def answered_slots(design: Design, group: int) -> Ints:
    """A slot for each of the group's variables."""
    own = design.axis_group[design.slot_axis] == group
    return np.flatnonzero(own & design.first_slots & (design.slot_answers > 0))


@dataclass(frozen=True, eq=False)
class Variables:
    """V variables of one group, which has T axes."""

    point: Point
    group: int
    slots: Ints  # (V,)

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def design(self) -> Design:
        return self.point.model.design

    @cached_property
    def item(self) -> Ints:
        return self.design.slot_item[self.slots]

    @cached_property
    def wave(self) -> Ints:
        return self.design.axis_wave[self.design.slot_axis[self.slots]]

    @cached_property
    def blocks(self) -> list[ItemBlock]:
        items = self.point.model.items
        return [items.blocks[number] for number in items.block_of[self.item]]

    @cached_property
    def values(self) -> list[Floats]:
        """Each item's parameters, as the engine has them."""
        first = self.point.model.items.first[self.item]
        pairs = zip(first, self.blocks, strict=True)
        return [self.point.item_values[at : at + block.width] for at, block in pairs]

    @cached_property
    def axes(self) -> list[Ints]:
        """Those on which each loads, counted within the group."""
        first = self.design.group_axes[self.group].start
        pairs = zip(self.item, self.slots[:, None], strict=True)
        return [loading_axes(self.design, item, slot)[0] - first for item, slot in pairs]

    @cached_property
    def loadings(self) -> Floats:
        """(V, T)"""
        loadings = np.zeros((len(self), len(self.point.populations[self.group].mean)))
        for at, block in enumerate(self.blocks):
            loadings[at, self.axes[at]] = self.values[at][block.loadings]
        return loadings

    @cached_property
    def effects(self) -> Floats:
        """(V, E) the loadings on the repeat effects, which the copies of an item share."""
        sd = np.array([v[-1] * k.has_effect for v, k in zip(self.values, self.blocks, strict=True)])
        source = self.design.item_source[self.item]
        return np.asarray(sd[:, None] * (source[:, None] == np.unique(source[sd != 0])))

    def curves(self, at: int, predictor: Floats) -> tuple[Floats, Floats]:
        """Probabilities (K, points), and the derivatives (parameters, K, points) of their logs in
        the intercepts and extras."""
        block = self.blocks[at]
        predictors = self.values[at][1 : block.curve_width, None].repeat(len(predictor), axis=1)
        predictors[: block.steps] += predictor
        log, derivatives = block.family.curves(predictors)
        return np.exp(log), derivatives

    def probabilities(self, predictors: Floats) -> list[Floats]:
        """From (V, points), for each variable (K, points)."""
        return [self.curves(at, own)[0] for at, own in enumerate(predictors)]

    @cached_property
    def answers(self) -> NDArray[np.int16]:
        """(V, the group's persons) the categories, or −1."""
        design, responses = self.design, self.design.responses
        records = design.record_of[design.group_persons[self.group]]
        answers = np.full((len(self), len(records)), -1, np.int16)
        for wave in np.unique(self.wave).tolist():
            row, own = np.full(len(design.used), -1), np.flatnonzero(self.wave == wave)
            row[self.item[own]] = own
            in_wave = records[:, wave].astype(np.int64)
            _fill(in_wave, responses.start, responses.item, responses.category, row, answers)
        return answers


@kernel
def _fill(
    records: Ints, start: Ints, item: Ints, category: Ints, row: Ints, answers: NDArray[np.int16]
) -> None:
    for person, record in enumerate(records):
        if record >= 0:
            for answer in range(start[record], start[record + 1]):
                if row[item[answer]] >= 0:
                    answers[row[item[answer]], person] = category[answer]
