"""One group's persons on a set of its axes: the unit whose likelihood is integrated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.lanes import LANES
from ogive.compute.threads import Workers
from ogive.model.design import Design
from ogive.population.normal import Population
from ogive.posterior.alike import StandIns
from ogive.posterior.batch import Batch, Integrator, Summary
from ogive.posterior.grid import MOST_NODES, REACH, Grid, Plan, lay_grid, widest_spacing
from ogive.posterior.knots import knots_needed
from ogive.posterior.likelihood import gather, scatter
from ogive.posterior.patterns import Cells, find_patterns
from ogive.posterior.sums import Sums, attendances
from ogive.posterior.windows import carry_windows, survey, widen

_FIRST_NODES = 64  # the first pass has no windows, so it only scouts
_FARTHEST_REACH = 20.0


@dataclass(eq=False)
class Block:
    """Persons that one thread handles, with what is remembered of them between passes."""

    cells: Cells
    weight: Floats  # (n,)
    present: Flags  # (n, T)
    attendance: Ints  # (n,) equal for persons present on the same axes
    low: Ints  # (n, T)
    high: Ints
    memory: Floats  # (n, T, ...)
    plan: Plan | None = None  # whose nodes the windows count

    def follow(self, plan: Plan) -> None:
        if self.plan is None:
            self.high[:] = plan.sizes
        elif self.plan is not plan:
            carry_windows(self.low, self.high, self.plan, plan)
        self.plan = plan


@dataclass(frozen=True, eq=False)
class PatternTable:
    grid: Grid
    offset: Ints  # (patterns,) where each pattern's nodes begin in `values`
    values: Floats  # log probabilities


class Part:
    batch_nodes = 1 << 18

    def __init__(
        self,
        design: Design,
        axes: Sequence[int],
        integrator: Integrator,
        workers: Workers,
        stand_ins: StandIns | None = None,
    ) -> None:
        self.axes, self.integrator = np.array(axes), integrator
        # They spare scoring a pass, where they are small and already precise.
        self.keeps_summaries = len(axes) <= 3 and not integrator.memory_per_axis
        self.core = self  # the part whose axes are the latent variables
        self.group = int(design.axis_group[axes[0]])
        group_axes = design.group_axes[self.group]
        self.within_group = own = self.axes - group_axes.start
        every = group_axes.stop - group_axes.start
        # Where this part's moments lie among its group's.
        self.moments = np.concatenate([own, (every * (1 + own[:, None]) + own).ravel()])
        persons, weight = design.group_persons[self.group], design.responses.weight_or_ones
        self.row_of: Ints | slice = slice(None)  # for each of the group's persons, in the blocks
        if stand_ins:
            visited, weight = stand_ins.weight[persons] > 0, stand_ins.weight
            self.row_of = (visited.cumsum() - 1)[design.row_in_group[stand_ins.of_person[persons]]]
            persons = persons[visited]
        self.patterns = find_patterns(design, self.axes, persons, workers)

        present = [np.diff(c.start).reshape(-1, len(axes)) > 0 for c in self.patterns.blocks]
        kinds, attendance = attendances(present, weight[persons], workers)
        self.blocks = [
            Block(cells, weight[cells.persons], here, own, np.zeros(here.shape, np.int32),
                  np.zeros(here.shape, np.int32),
                  np.zeros((*here.shape, integrator.memory_per_axis)))
            for cells, here, own in zip(self.patterns.blocks, present, attendance, strict=True)
        ]  # fmt: skip
        by_block = [np.bincount(block.attendance, block.weight, kinds) for block in self.blocks]
        self.attendance_weight = workers.pooled(np.sum(by_block, axis=0, dtype=float))
        self._most_steps = np.zeros(len(axes))
        steps = design.categories[design.slot_item[self.patterns.slots]] - 1
        np.maximum.at(self._most_steps, self.patterns.slot_axis, steps)
        self._plan: Plan | None = None
        self._information: Floats | None = None  # (T,) the most that any cell has, per θ²
        self.noise = np.zeros(len(axes))  # the average posterior variance of those who answered
        self._reach = np.full(len(axes), REACH)
        self.surveyed = False  # the windows have been fitted to the current plan

    def grid(self, population: Population, steepest: Floats, leeway: float) -> Grid:
        """The last grid if its spacing is within `leeway` of what is needed, or else a new one."""
        sd = population.sd[self.within_group]
        correlation = population.correlation[self.within_group][:, self.within_group]
        if self._information is None:
            answers = np.bincount(self.patterns.slot_axis)
            information, most = np.minimum(answers, 100) * (steepest * sd) ** 2 / 4, _FIRST_NODES
        else:
            information, most = self._information * sd**2, MOST_NODES
        precision, sheared = self.integrator.resolution(correlation, information)
        spacing = np.maximum(widest_spacing(precision, steepest * sd), 2 * self._reach / most)

        # Where its steps coincide, an item bends as sharply as all of them together.
        old, knots = self._plan, knots_needed(self._reach, steepest * sd * self._most_steps)
        if old is None or not (
            (old.sheared == sheared).all()
            and (old.reach == self._reach).all()
            and (old.knots is None or (knots <= leeway * old.knots.sizes).all())
            and (sheared | (old.spacing <= leeway * spacing)).all()
            and (leeway > 1 or (sheared | (old.spacing > 0.6 * spacing)).all())
        ):
            self._plan = Plan.covering(0.95 * spacing, self._reach, sheared, most, knots + LANES)
            self.surveyed = False
        assert self._plan is not None
        return lay_grid(self._plan, correlation)

    def learn(self, sums: Sums, population: Population) -> None:
        """Remember what a pass showed about the grid that is needed."""
        self.surveyed = True
        variance = population.sd[self.within_group] ** 2
        self._information = sums.sharpest / variance
        self.noise = variance * sums.spread[1] / sums.spread[0].clip(1e-300)
        self._reach = np.minimum(self._reach + 2 * sums.outgrown, _FARTHEST_REACH)

    def tabulate(self, grid: Grid, row_offset: Ints, item_table: Floats) -> PatternTable:
        sizes = grid.plan.table_sizes[self.patterns.axis]
        table = PatternTable(grid, sizes.cumsum() - sizes, np.empty(sizes.sum()))
        gather(
            np.arange(len(sizes)), *self._whole_rows(table), row_offset, item_table, table.values
        )
        return table

    def add_counts(
        self, table: PatternTable, by_pattern: Floats, row_offset: Ints, counts: Floats
    ) -> None:
        """Hand each pattern's expected counts to the items in it."""
        scatter(
            np.ones(len(table.offset)), *self._whole_rows(table), row_offset, by_pattern, counts
        )

    def _whole_rows(self, table: PatternTable) -> tuple[Ints, Ints, Ints, Ints, Ints]:
        high = table.grid.plan.table_sizes[self.patterns.axis].astype(np.int32)
        return table.offset, self.patterns.start, self.patterns.row, np.zeros_like(high), high

    def batches(
        self, block: Block, table: PatternTable, precise: bool, most: int = 1 << 16
    ) -> Iterator[Batch]:
        """The block's posteriors, a batch at a time. Each batch reuses the last one's arrays."""
        plan, (persons, axes) = table.grid.plan, block.present.shape
        block.follow(plan)
        variables = len(self.core.axes)
        size = max(1, min(persons, most, self.batch_nodes // plan.start[-1]))
        likelihood, weights = np.empty((2, size, plan.start[-1]))
        every_person = np.arange(size)
        place = (every_person[:, None] * plan.start[-1] + plan.start[:-1]).ravel()
        every_cell = np.arange(size * axes).reshape(size, axes)
        for first in range(0, persons, size):
            n = min(size, persons - first)
            span = slice(first, first + n)
            batch = Batch(
                table.grid, block.cells.persons[span], np.empty((n, variables)),
                np.empty((n, variables, variables)), block.weight[span],
                block.cells.start[first * axes : (first + n) * axes + 1], block.cells.pattern,
                block.present[span], block.low[span], block.high[span], block.memory[span], place,
                likelihood[:n], weights[:n], np.empty(n),
            )  # fmt: skip
            pending, cells = every_person[:n].copy(), every_cell[:n]
            while len(pending):
                _look_up(batch, cells.ravel(), table)
                self.integrator.integrate(batch, pending, precise)
                cut_off = widen(pending, *self._windowed(batch), weights, batch.low, batch.high)
                pending = pending[:cut_off]
                cells = every_cell[pending]
                batch.memory[pending] = 0.0  # it came from a posterior that was cut off
            yield batch

    def _windowed(self, batch: Batch) -> tuple[Ints, Flags, Flags, bool]:
        plan = batch.grid.plan
        return plan.start, plan.sheared, batch.present, self.integrator.visits_absent_cells

    def expect(
        self, block: Block, table: PatternTable, precise: bool, surveying: bool
    ) -> tuple[Floats, Sums, list[Summary]]:
        """Expected counts, laid out like the table's values, the other sums, and any summaries."""
        summaries = []
        counts, sums, done = np.zeros(len(table.values)), self.empty_sums(), 0
        for batch in self.batches(block, table, precise):
            weights = batch.table_weights()
            scatter(batch.weight.repeat(len(self.axes)), weights.place, batch.start, batch.pattern,
                    weights.low, weights.high, table.offset, weights.values, counts)  # fmt: skip
            self.add_persons(batch, block.attendance[done:], sums)
            if surveying:  # last, since it moves the windows
                survey(*self._windowed(batch), batch.grid.nodes, batch.likelihood, batch.weights,
                       batch.weight, batch.low, batch.high, sums.sharpest, sums.outgrown,
                       sums.spread)  # fmt: skip
            if self.keeps_summaries:
                summaries.append(Summary(batch.grid, batch.persons, batch.score, batch.curvature))
            done += len(batch.weight)
        return counts, sums, summaries

    def empty_sums(self) -> Sums:
        axes = len(self.axes)
        return Sums.empty(axes, axes + axes**2, len(self.attendance_weight))

    def add_persons(self, batch: Batch, attendance: Ints, sums: Sums) -> None:
        sums.add_normal_terms(batch, attendance)
        sums.tally += self.tally(batch)

    def tally(self, batch: Batch) -> Floats | float:
        """Whatever else a population that is not normal needs summed over persons."""
        return 0.0

    def moment_gradient(self, sums: Sums) -> Floats:
        axes = len(self.axes)
        spread = sums.score[axes:] - sums.curvature.sum(axis=0).ravel()
        return np.concatenate([sums.score[:axes], spread / 2])

    @staticmethod
    def positive_curvature(sums: Sums) -> Floats:
        values, vectors = np.linalg.eigh(sums.curvature)
        return np.asarray((vectors * np.abs(values)[:, None, :]) @ vectors.transpose(0, 2, 1))

    def moment_information(self, sums: Sums) -> Floats:
        """Roughly that of noisy normal measurements: enough to guide a step."""
        axes, curvature = len(self.axes), self.positive_curvature(sums)
        flat = curvature.reshape(-1, axes**2)
        squared = ((flat.T / self.attendance_weight) @ flat).reshape((axes,) * 4)
        information = np.zeros((axes + axes**2,) * 2)
        information[:axes, :axes] = curvature.sum(axis=0)
        information[axes:, axes:] = squared.swapaxes(1, 2).reshape(axes**2, -1) / 2
        return information


def _look_up(batch: Batch, cells: Ints, table: PatternTable) -> None:
    """Fill in the likelihood of some cells."""
    knots, on_nodes = batch.grid.plan.knots, batch.windowed(batch.likelihood)
    sums = knots.under(batch.low, batch.high) if knots else on_nodes
    gather(cells, sums.place, batch.start, batch.pattern, sums.low, sums.high, table.offset,
           table.values, sums.values)  # fmt: skip
    if knots:
        knots.interpolate(cells, sums, on_nodes)
