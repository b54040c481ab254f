"""One group's persons on a set of its axes: the unit whose likelihood is integrated."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.lanes import LANES
from ogive.compute.matrices import with_eigenvalues
from ogive.compute.threads import Workers
from ogive.engine.batch import Batch, Integrator, Summary
from ogive.engine.bundles import Bundles, PersonPatterns, find_bundles
from ogive.engine.end_class import with_end_class
from ogive.engine.grid import MOST_NODES, REACH, Grid, GridPlan, lay_nodes, widest_spacing
from ogive.engine.knots import knots_needed
from ogive.engine.missing_patterns import find_missing_patterns
from ogive.engine.quadrature import Quadrature, quadrature_for
from ogive.engine.response_patterns import ResponsePatterns
from ogive.engine.schools import SchoolPass
from ogive.engine.sums import Sums
from ogive.engine.table_sums import gather, scatter
from ogive.engine.windows import adapt_windows, carry_windows, widen
from ogive.model.design import Design
from ogive.model.item_values import steepest_slopes
from ogive.model.model import Model, Point
from ogive.model.population.nested import Levels
from ogive.model.population.regression import RegressedPopulation

_FIRST_NODES = 64  # the first pass has no windows, so it only scouts
_FARTHEST_REACH = 20.0
_MUCH_FINER = 0.85
_SLOPE_PER_CURVATURE = 8.0  # a density with curvature c is treated as a slope of √(8c)
_INTERPOLATED = 2.3  # how much finer the nodes must be for likelihoods to be read between them


@dataclass(eq=False)
class PersonBlock:
    """Persons that one thread handles, with what is remembered of them between passes."""

    cells: PersonPatterns
    weight: Floats  # (n,)
    present: Flags  # (n, R)
    missing_pattern: Ints  # (n,) equal for persons present on the same axes
    low: Ints  # (n, R)
    high: Ints
    memory: Floats  # (n, R, ...)
    plan: GridPlan | None = None  # whose nodes the windows count

    def follow(self, plan: GridPlan) -> None:
        if self.plan is None:
            self.high[:] = plan.sizes
        elif self.plan is not plan:
            carry_windows(self.low, self.high, self.plan, plan)
            # On too coarse a grid, sites that share axes narrow each other until the posterior
            # lies on one node, and a finer grid does not undo that.
            if self.memory.shape[2] > 2 and (plan.spacing < _MUCH_FINER * self.plan.spacing).any():
                self.memory[:] = 0.0
        self.plan = plan


@dataclass(frozen=True, eq=False)
class PatternTable:
    grid: Grid
    offset: Ints  # (patterns,) where each pattern's nodes begin in `values`
    values: Floats  # log probabilities
    refine: Callable[[Batch], None] | None = None  # integrates again, more exactly
    schools: SchoolPass | None = None


class Part:
    batch_kind: type[Batch] = Batch
    sign = 1.0  # with which it enters the likelihood
    _fineness = 1.0

    def __init__(
        self,
        model: Model,
        axes: Sequence[int],
        integrator: Integrator,
        workers: Workers,
        response_patterns: ResponsePatterns | None = None,
        weight: Floats | None = None,
        last_wave: int | None = None,
    ) -> None:
        """It must be a whole group if that has covariates, a shape or sites besides its axes.

        `weight` (persons,) replaces the sampling weights, and leaves out those for whom it is 0.
        Answers after `last_wave` are left out.
        """
        design, self.axes, self.integrator = model.design, np.array(axes), integrator
        self._design = design
        self.group, self.last_wave = int(design.axis_group[axes[0]]), last_wave
        self._family = family = model.families[self.group]
        self.within_group = own = self.axes - design.group_axes[self.group].start
        # Where this part's moments lie among its group's.
        pairs, rest = family.axes * (1 + own[:, None]) + own, family.axes * (1 + family.axes)
        self.moments = np.concatenate([own, pairs.ravel(), np.arange(rest, family.moments)])
        self._are_axes, run = model.sites.are_axes, model.sites.design.group_axes[self.group]
        self.sites = self.axes if self._are_axes else np.arange(run.start, run.stop)
        # They spare scoring a pass, where they are small and already precise.
        self.keeps_summaries = len(axes) <= 3 and not integrator.memory_per_site
        # A person with many sites needs a larger batch, for Python's share to stay small.
        self._batch_nodes = 1 << (18 + model.sites.are_many)
        persons = design.group_persons[self.group]
        persons = persons if weight is None else persons[weight[persons] > 0]
        weight = design.responses.weight_or_ones if weight is None else weight
        self._row = design.row_in_group if family.covariates else None
        self.row_of: Ints | slice = slice(None)  # for each of the group's persons, in the blocks
        if response_patterns:
            visited, weight = response_patterns.weight[persons] > 0, response_patterns.weight
            self.row_of = (visited.cumsum() - 1)[
                design.row_in_group[response_patterns.of_person[persons]]
            ]
            persons = persons[visited]
        design, count = model.sites.design, len(self.sites)
        self.patterns = self.find_patterns(design, persons, workers, last_wave)

        present = [np.diff(c.start).reshape(-1, count) > 0 for c in self.patterns.blocks]
        attended, centred = np.concatenate(present), np.empty((len(persons), 0))
        if not self._are_axes:
            attended = attended @ model.sites.incidence(self.sites, len(axes))
        if family.covariates:
            centred = family.covariates.completed.centred[model.design.row_in_group[persons]]
        self.missing = find_missing_patterns(attended, weight[persons], centred, workers)
        for here in present if family.latent and not integrator.visits_absent_cells else []:
            here[:, 0] = True  # the shape counts whether or not the person answered there
        by_block = np.split(
            self.missing.of_person, np.cumsum([len(here) for here in present[:-1]], dtype=int)
        )
        self.blocks = [
            PersonBlock(cells, weight[cells.persons], here, own, np.zeros(here.shape, np.int32),
                        np.zeros(here.shape, np.int32),
                        np.zeros((*here.shape, integrator.memory_per_site)))
            for cells, here, own in zip(self.patterns.blocks, present, by_block, strict=True)
        ]  # fmt: skip
        # The moments whose derivatives are summed person by person: all with a shape. Otherwise
        # they follow from sums of the normal terms.
        effects = len(family.covariates.axis) if family.covariates else 0
        self._summed = slice(0 if family.latent else len(axes) * (1 + len(axes)) + effects, None)

        self._item = design.slot_item[self.patterns.slots]
        self._most_steps = self._by_site(design.categories[self._item] - 1)
        self._plan: GridPlan | None = None
        self._information: Floats | None = None  # (R,) the most that any cell has, per θ²
        self.noise = np.zeros(count)  # the average posterior variance of those who answered
        self._reach = np.full(count, REACH)
        self.adapted = False  # the windows have been fitted to the current plan

    def find_patterns(
        self, design: Design, persons: Ints, workers: Workers, last_wave: int | None
    ) -> Bundles:
        return find_bundles(design, self.sites, persons, workers, last_wave)

    def finer(self) -> "Part":
        """A copy, after a pass, whose nodes lie so close and so far out that no score depends on
        where they fall."""
        part = copy(self)
        part._fineness, part._reach, part.blocks = 2.0, self._reach + 2, []
        for block in self.blocks:
            margin, memory = (block.high - block.low) // 8, block.memory.copy()
            low, high = block.low - margin, block.high + margin  # the new plan will clip them
            part.blocks.append(replace(block, low=low, high=high, memory=memory))
        return part

    def _by_site(self, by_slot: Floats | Ints) -> Floats:
        """The largest of each site's values."""
        largest = np.zeros(len(self.sites))
        np.maximum.at(largest, self.patterns.slot_axis, by_slot.astype(float))
        return largest

    def _steepest(self, point: Point) -> Floats:
        """(R,) the largest slope on each site, in its standard units."""
        slopes = steepest_slopes(point)[self._item]
        return np.asarray(self._by_site(slopes) * point.site_moments[1][self.sites])

    def grid(self, point: Point, leeway: float, interpolated: bool = False) -> Grid:
        """The last grid if its spacing is within `leeway` of what is needed, or else a new one."""
        population, sd = point.populations[self.group], point.site_moments[1][self.sites]
        correlation = population.correlation[self.within_group][:, self.within_group]
        links, steepest = None if self._are_axes else point.links[self.group], self._steepest(point)
        if latent := self._family.latent:
            curvature = latent.sharpest(population.values[self._family.shape]) / correlation[0, 0]
            steepest[0] = max(steepest[0], np.sqrt(_SLOPE_PER_CURVATURE * curvature))
        if self._information is None:
            answers = np.bincount(self.patterns.slot_axis, minlength=len(sd))
            information, most = np.minimum(answers, 100) * steepest**2 / 4, _FIRST_NODES
        else:
            information, most = self._information * sd**2, MOST_NODES
        narrowest = Levels(population).within if self._family.is_nested else correlation
        among_sites = links.correlation(narrowest) if links else narrowest
        precision, sheared = self.integrator.resolution(among_sites, information)
        finer = _INTERPOLATED * np.sqrt(self._most_steps) if interpolated else 1.0
        steepest, precision = steepest * self._fineness, (precision + 4) * self._fineness**2 - 4
        spacing = np.maximum(widest_spacing(precision, steepest * finer), 2 * self._reach / most)

        # Where its steps coincide, an item bends as sharply as all of them together.
        old, knots = self._plan, knots_needed(self._reach, steepest * self._most_steps)
        if old is None or not (
            (old.sheared == sheared).all()
            and (old.reach == self._reach).all()
            and (old.knots is None or (knots <= leeway * old.knots.sizes).all())
            and (sheared | (old.spacing <= leeway * spacing)).all()
            and (leeway > 1 or (sheared | (old.spacing > 0.6 * spacing)).all())
        ):
            self._plan = GridPlan.covering(
                0.95 * spacing, self._reach, sheared, most, knots + LANES
            )
            self.adapted = False
        assert self._plan is not None
        nodes = lay_nodes(self._plan, correlation)
        return Grid(self._plan, correlation, *nodes, population, self._row, links)

    def quadrature(self, point: Point) -> Quadrature | None:
        """A rule that can refine expectation propagation here, if there is one."""
        spread = np.sqrt(self.noise * self._most_steps) / point.site_moments[1][self.sites]
        cells = len(self.sites) * int(point.model.design.group_sizes[self.group])
        sharpness = float((spread * self._steepest(point)).max())
        return quadrature_for(
            point.links[self.group], point.populations[self.group], sharpness, cells
        )

    def learn(self, sums: Sums, point: Point) -> None:
        """Remember what a pass showed about the grid that is needed."""
        self.adapted = True
        variance = point.site_moments[1][self.sites] ** 2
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
        self, block: PersonBlock, table: PatternTable, precise: bool, most: int = 1 << 16
    ) -> Iterator[Batch]:
        """The block's posteriors, a batch at a time. Each batch reuses the last one's arrays."""
        plan, (persons, sites) = table.grid.plan, block.present.shape
        block.follow(plan)
        axes = len(self.axes)
        size = max(1, min(persons, most, self._batch_nodes // plan.start[-1]))
        likelihood, weights = np.empty((2, size, plan.start[-1]))
        every_person = np.arange(size)
        place = (every_person[:, None] * plan.start[-1] + plan.start[:-1]).ravel()
        every_cell = np.arange(size * sites).reshape(size, sites)
        for first in range(0, persons, size):
            n = min(size, persons - first)
            span = slice(first, first + n)
            own = block.cells.persons[span]
            cavity = table.schools.cavity(self.group, own) if table.schools else None
            batch = self.batch_kind(
                table.grid, own, np.empty((n, axes)),
                np.empty((n, axes, axes)), block.weight[span],
                block.cells.start[first * sites : (first + n) * sites + 1], block.cells.pattern,
                block.present[span], block.low[span], block.high[span], block.memory[span], place,
                likelihood[:n], weights[:n], np.empty(n), cavity=cavity,
            )  # fmt: skip
            pending, cells = every_person[:n].copy(), every_cell[:n]
            while len(pending):
                _look_up(batch, cells.ravel(), table)
                if self._family.latent:
                    _add_shape(batch, pending)
                self.integrator.integrate(batch, pending, precise)
                cut_off = widen(pending, *self._windowed(batch), weights, batch.low, batch.high)
                pending = pending[:cut_off]
                cells = every_cell[pending]
                batch.memory[pending] = 0.0  # it came from a posterior that was cut off
            if table.refine:
                table.refine(batch)
            yield with_end_class(batch, self._design, self.last_wave)

    def _windowed(self, batch: Batch) -> tuple[Ints, Flags, Flags, bool]:
        plan = batch.grid.plan
        return plan.start, plan.sheared, batch.present, self.integrator.visits_absent_cells

    def expect(
        self, block: PersonBlock, table: PatternTable, precise: bool, adapting: bool
    ) -> tuple[Floats, Sums, list[Summary]]:
        """Expected counts, laid out like the table's values, the other sums, and any summaries."""
        summaries = []
        counts, done = np.zeros(len(table.values)), 0
        sums = Sums.empty(len(self.axes), len(self.sites), len(self.missing.weight))
        for batch in self.batches(block, table, precise):
            weights = batch.table_weights()
            scatter(batch.weight.repeat(len(self.sites)), weights.place, batch.start, batch.pattern,
                    weights.low, weights.high, table.offset, weights.values, counts)  # fmt: skip
            self.add_terms(sums, batch, block.missing_pattern[done:])
            if self._family.estimates_gaps:
                sums.loglik += batch.gap_loglik()
                sums.gaps += batch.gap_scores(batch.weight)[0]
            if table.schools:
                table.schools.hear(self.group, batch)
            if not self._are_axes:
                sums.loadings += np.tensordot(batch.weight, batch.loading_scores(), 1)
            if adapting:  # last, since it moves the windows
                adapt_windows(*self._windowed(batch), batch.grid.nodes, batch.likelihood,
                              batch.weights, batch.weight, batch.low, batch.high, sums.sharpest,
                              sums.outgrown, sums.spread)  # fmt: skip
            if self.keeps_summaries:
                summaries.append(Summary(batch.grid, batch.persons, batch.score, batch.curvature))
            done += len(batch.weight)
        return counts, sums, summaries

    def add_terms(self, sums: Sums, batch: Batch, missing_pattern: Ints) -> None:
        sums.add_normal_terms(batch, missing_pattern)
        sums.tally += self.tally(batch)

    def moment_scores(self, batch: Batch) -> Floats:
        return batch.moment_scores()

    def tally(self, batch: Batch) -> Floats | float:
        """Σ score in the coefficients; then Σ score and Σ score ⊗ score in the summed moments."""
        covariates, sums = self._family.covariates, []
        if covariates and self._row is not None:
            population, rows = batch.grid.population, self._row[batch.persons]
            assert isinstance(population, RegressedPopulation)
            by_variable = population.by_variable(rows, batch.weight, batch.score, batch.curvature)
            sums.append((by_variable[:, covariates.axis] * covariates.whitener).sum(axis=0))
        if len(self.moments[self._summed]):
            scores = batch.moment_scores()[:, self._summed]
            products = (scores.T * (batch.weight * batch.outside)) @ scores
            sums += [batch.weight @ scores, products.ravel()]
        return np.concatenate(sums) if sums else 0.0

    def _tallied(self, sums: Sums) -> list[Floats]:
        effects = len(self._family.covariates.axis) if self._family.covariates else 0
        return np.split(
            np.asarray(sums.tally), [effects, effects + len(self.moments[self._summed])]
        )

    def moment_gradient(self, sums: Sums) -> Floats:
        axes = len(self.axes)
        spread = sums.score[axes:] - sums.curvature.sum(axis=0).ravel()
        gradient = np.concatenate([sums.score[:axes], spread / 2])
        if isinstance(sums.tally, float):
            return gradient
        by_effect, summed, _ = self._tallied(sums)
        return np.concatenate([np.append(gradient, by_effect)[: self._summed.start], summed])

    def moment_information(self, sums: Sums) -> Floats:
        """Roughly that of noisy normal measurements: enough to guide a step.

        Persons who attended the same axes are taken to have the same curvature.
        """
        axes, curvature = len(self.axes), with_eigenvalues(sums.curvature, np.abs)
        flat, pairs = curvature.reshape(-1, axes**2), slice(axes, axes + axes**2)
        squared = ((flat.T / self.missing.weight) @ flat).reshape((axes,) * 4)
        information = np.zeros((len(self.moments),) * 2)
        information[:axes, :axes] = curvature.sum(axis=0)
        information[pairs, pairs] = squared.swapaxes(1, 2).reshape(axes**2, -1) / 2
        if covariates := self._family.covariates:
            axis = np.r_[np.arange(axes), covariates.axis]  # the means are the coefficients of 1
            terms = np.pad(covariates.whitener, [(1, 0), (axes, 0)])
            terms[0, :axes] = 1.0
            place = np.r_[np.arange(axes), pairs.stop + np.arange(len(covariates.axis))]
            for own in range(axes):
                products = np.tensordot(curvature[:, own].T, self.missing.products, 1)
                for other, rows in enumerate(terms[:, axis == own].T @ products):
                    block = np.ix_(place[axis == own], place[axis == other])
                    information[block] = rows @ terms[:, axis == other]
        if count := len(self.moments[self._summed]):
            information[self._summed, self._summed] = self._tallied(sums)[2].reshape(count, count)
        return information


def _add_shape(batch: Batch, persons: Ints) -> None:
    """A shape's ratio to the normal density joins the likelihood of the first site."""
    inside, moves = batch.first_window()[persons], 2 + batch.grid.population.family.shapes
    own = np.where(inside, batch.likelihood[persons, : inside.shape[1]], 0.0)
    shape = batch.grid.log_shape(batch.persons[persons])(np.zeros(moves))
    batch.likelihood[persons, : inside.shape[1]] = own + shape


def _look_up(batch: Batch, cells: Ints, table: PatternTable) -> None:
    """Fill in the likelihood of some cells."""
    knots, on_nodes = batch.grid.plan.knots, batch.windowed(batch.likelihood)
    sums = knots.under(batch.low, batch.high) if knots else on_nodes
    gather(cells, sums.place, batch.start, batch.pattern, sums.low, sums.high, table.offset,
           table.values, sums.values)  # fmt: skip
    if knots:
        knots.interpolate(cells, sums, on_nodes)
