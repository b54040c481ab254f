"""Parts whose answers come from raters, where nothing but θ is unknown.

Each item is tabulated on its axis's points once for each rater, less that rater's severity. The
integrators and the items' derivatives then work as for any other answers.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.threads import Workers
from ogive.data.tables.ratings import answers_of
from ogive.engine.bundles import Bundles, PersonPatterns
from ogive.engine.grid import Grid
from ogive.engine.part import Part, PatternTable
from ogive.model.design import Design
from ogive.model.model import Point
from ogive.model.raters import RaterValues

_BLOCK_ANSWERS = 40_000


@dataclass(frozen=True, eq=False)
class RatedPatterns(PersonPatterns):
    """A pattern is one answer: its row × raters + its rater. The rest is by person and rating."""

    first_rating: Ints  # (n + 1,)
    rating: Ints  # positions in Ratings
    first_answer: Ints  # (ratings + 1,)
    answer: Ints  # positions in Responses.item
    slot: Ints  # (answers,) among the part's
    answer_row: Ints


@dataclass(frozen=True, eq=False)
class WideGrid(Grid):
    """Its items are tabulated on other points than its plan's."""

    points: Floats  # every site's in turn, in standard units
    sizes: Ints
    raters: RaterValues

    @property
    def table_points(self) -> Floats:
        return self.points

    @property
    def table_sizes(self) -> Ints:
        return self.sizes


class RatedPart(Part):
    def find_patterns(
        self, design: Design, persons: Ints, workers: Workers, last_wave: int | None
    ) -> Bundles:
        responses, ratings = design.responses, design.responses.ratings
        assert ratings is not None
        slots = np.flatnonzero(np.isin(design.slot_axis, self.axes))
        item, slot_axis = design.slot_item[slots], design.slot_axis[slots] - self.axes[0]
        slot_of = np.full((len(responses.waves), len(design.used)), -1)
        slot_of[design.axis_wave[self.axes][slot_axis], item] = np.arange(len(slots))
        categories, raters, axes = design.categories[item], len(ratings.labels), len(self.axes)
        rated = responses.record_person[ratings.record]
        by_person = np.argsort(rated, kind="stable")
        edges = np.searchsorted(rated[by_person], np.arange(len(responses.persons) + 1))

        def encode(block: Ints) -> RatedPatterns:
            rating, first_rating = (
                by_person[answers_of(edges, block)],
                np.r_[0, np.diff(edges)[block].cumsum()],
            )
            answer = answers_of(ratings.start, rating)
            own: Ints = np.arange(len(rating)).repeat(np.diff(ratings.start)[rating])
            wave = responses.record_wave[ratings.record[rating]]
            slot = slot_of[wave[own], responses.item[answer]]
            answer, own, slot = (each[slot >= 0] for each in (answer, own, slot))
            row = (categories.cumsum() - categories)[slot] + responses.category[answer]
            cell = np.arange(len(block)).repeat(np.diff(first_rating))[own] * axes + slot_axis[slot]
            pattern = (row * raters + ratings.rater[rating][own])[np.argsort(cell, kind="stable")]
            start, first_answer = (
                np.r_[0, np.bincount(each, minlength=size).cumsum()]
                for each, size in ((cell, len(block) * axes), (own, len(rating)))
            )
            return RatedPatterns(block, start, pattern.astype(np.uint32), first_rating, rating,
                                 first_answer, answer, slot, row)  # fmt: skip

        count = min(1 + design.slot_answers[slots].sum() // _BLOCK_ANSWERS, max(len(persons), 1))
        rows = np.arange(categories.sum() + 1)
        blocks = list[PersonPatterns](map(encode, np.array_split(persons, count)))
        return Bundles(slots, slot_axis, slot_axis.repeat(categories), rows, rows[:-1], blocks)

    def grid(self, point: Point, leeway: float, interpolated: bool = False) -> Grid:
        assert point.raters is not None
        grid, severity = super().grid(point, leeway, interpolated), point.raters.severity
        by_axis = np.split(grid.table_points, grid.table_sizes.cumsum()[:-1])
        pairs = zip(by_axis, point.sd[self.axes], strict=True)
        points = np.concatenate([own - severity[:, None] / sd for own, sd in pairs], axis=None)
        return widened(grid, points, grid.table_sizes * len(severity), point.raters)

    def tabulate(self, grid: Grid, row_offset: Ints, item_table: Floats) -> PatternTable:
        sizes = grid.plan.table_sizes[self.patterns.axis]
        rater = np.arange(grid.table_sizes[0] // grid.plan.table_sizes[0])
        offset = row_offset[: len(sizes), None] + sizes[:, None] * rater
        return PatternTable(grid, offset.ravel(), item_table)

    def add_counts(
        self, table: PatternTable, by_pattern: Floats, row_offset: Ints, counts: Floats
    ) -> None:
        counts += by_pattern


def widened(grid: Grid, points: Floats, sizes: Ints, raters: RaterValues) -> WideGrid:
    fields = {name: getattr(grid, name) for name in Grid.__dataclass_fields__}
    return WideGrid(**fields, points=points, sizes=sizes, raters=raters)
