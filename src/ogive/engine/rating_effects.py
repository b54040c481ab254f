"""Parts whose ratings have effects, or whose raters' severities are uncertain.

Every answer then has a predictor of its own, so the items are tabulated on one even grid that holds
them all. Posteriors of θ are normal, and their batches have no nodes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.lanes import LANES
from ogive.compute.threads import Workers
from ogive.engine.batch import Batch, Integrator, Summary
from ogive.engine.grid import Grid, GridPlan
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.engine.propagation import Propagation
from ogive.engine.rated_part import RatedPart, RatedPatterns, WideGrid, widened
from ogive.engine.rating_propagation import propagate_ratings
from ogive.engine.sums import Sums
from ogive.model.model import Model, Point
from ogive.model.raters import EFFECTS, HALO

_MOST_TABULATED = 20_000  # raters × slots
_REACH, _MOST_NODES, _NODES_AT_A_TIME = 7.0, 2048, 32
# A change in a marginal, in its own SDs. With more, the gradient is too rough to climb by.
_SETTLED, _PRECISE, _ROUGH = 1e-5, 1e-7, 3e-3
_PLACES = 33  # between an item's thresholds, at which its information is read
_LEAST_SD = 1e-4  # stands in for an effect's SD of 0


@dataclass(frozen=True, eq=False)
class Heard:
    """What a pass found for one block. See `propagate_ratings`."""

    cells: RatedPatterns
    by_rating: Floats
    coupling: Floats
    cavity: Floats
    terms: Floats
    by_effect: Floats  # (3, n) each person's derivative in each effect's variance
    by_spread: Floats  # (2, n) and in all the variances of θ, and in all its covariances


@dataclass(frozen=True, eq=False)
class EffectTable(PatternTable):
    heard: dict[PersonBlock, Heard] = field(default_factory=dict)


def rated_part(model: Model, axes: Sequence[int], integrator: Integrator, workers: Workers) -> Part:
    """Quadrature on each axis where that can be had."""
    assert model.raters is not None
    is_small = len(model.raters.severity) * len(model.design.slot_item) <= _MOST_TABULATED
    if model.raters.are_independent and is_small:
        return RatedPart(model, axes, integrator, workers)
    return EffectPart(model, axes, workers, model.raters.effect_sd != 0)


class EffectPart(RatedPart):
    def __init__(
        self,
        model: Model,
        axes: Sequence[int],
        workers: Workers,
        effects: Flags,
        rough: bool = False,
    ) -> None:
        """`effects` (3,) marks those whose derivatives are wanted, whatever their SDs. A `rough`
        part serves for scores and tests, but not to climb by."""
        super().__init__(model, axes, Propagation(), workers)
        self.keeps_summaries, design = True, model.design
        self._tolerance = _ROUGH if rough else _SETTLED
        source = np.unique(design.item_source[self._item], return_inverse=True)[1]
        # For each slot its axis, and then its variable for each effect of criteria.
        columns, self._effect = [self.patterns.slot_axis], np.zeros(0, int)
        for effect, own in ((1, np.arange(len(source))), (2, source)):
            if effects[effect]:
                columns.append(len(axes) + len(self._effect) + own)
                self._effect = np.append(self._effect, np.full(own.max() + 1, effect))
        self._variable, self._terms, self._longest = {}, {}, {}
        for block in self.blocks:
            cells = _cells(block)
            self._variable[block] = np.column_stack(columns)[cells.slot]
            self._terms[block] = np.zeros((len(cells.slot), 2))
            self._longest[block] = int(
                np.diff(cells.first_answer[cells.first_rating]).max(initial=1)
            )
        none = np.full(len(axes), LANES)
        self._plan = GridPlan(none, self._reach, np.zeros(len(axes), bool))

    def finer(self) -> Part:
        return self

    def grid(self, point: Point, leeway: float, interpolated: bool = False) -> Grid:
        values, plan, population = point.raters, self._plan, point.populations[self.group]
        assert values is not None
        assert plan is not None
        mean, sd = population.mean, population.sd
        spread = np.sqrt(sd**2 + (values.effect_sd**2).sum() + values.variance.max(initial=0))
        reach = _REACH * spread + np.abs(values.severity).max()
        low, high = (mean - reach).min(), (mean + reach).max()
        squares = point.curve_values[point.model.items.first[self._item]] ** 2
        squares = squares * (point.model.design.categories[self._item] - 1)
        # The nodes resolve the steepest item, and the narrowest posterior that is likely.
        peak = np.maximum(_peak_information(point)[self._item], squares / 4)
        residual = sd**2 * population.correlation.diagonal() + (values.effect_sd**2).sum()
        information = max(self._longest.values()) * peak.mean() + 1 / residual.min()
        spacing = 1.1 / np.sqrt(max(information, squares.max()))
        count = _NODES_AT_A_TIME * int(np.ceil((high - low) / spacing / _NODES_AT_A_TIME))
        nodes = np.linspace(low, high, min(count, _MOST_NODES))
        grid = Grid(plan, population.correlation, *plan.even, population, self._row, None)
        points = ((nodes - mean[:, None]) / sd[:, None]).ravel()
        return widened(grid, points, np.full(len(sd), len(nodes)), values)

    def learn(self, sums: Sums, point: Point) -> None:
        self.adapted = True
        self.noise = point.sd[self.axes] ** 2 * sums.spread[1] / sums.spread[0].clip(1e-300)

    def tabulate(self, grid: Grid, row_offset: Ints, item_table: Floats) -> PatternTable:
        return EffectTable(grid, row_offset, item_table)

    def batches(
        self, block: PersonBlock, table: PatternTable, precise: bool, most: int = 1 << 16
    ) -> Iterator[Batch]:
        whole, _ = self._propagated(block, table, precise)
        names = ("persons", "score", "curvature", "weight", "present", "low", "high", "memory",
                 "likelihood", "weights", "loglik")  # fmt: skip
        for first in range(0, len(whole.weight), most):
            yield replace(whole, **{n: getattr(whole, n)[first : first + most] for n in names})

    def expect(
        self, block: PersonBlock, table: PatternTable, precise: bool, adapting: bool
    ) -> tuple[Floats, Sums, list[Summary]]:
        batch, counts = self._propagated(block, table, precise)
        sums = Sums.empty(len(self.axes), len(self.sites), len(self.missing.weight))
        self.add_terms(sums, batch, block.missing_pattern)
        if self._family.estimates_gaps:
            sums.loglik += batch.gap_loglik()
            sums.gaps += batch.gap_scores(batch.weight)[0]
        if adapting:
            variance = batch.posterior_moments()[1].diagonal(axis1=1, axis2=2)
            sums.spread += [block.present.sum(axis=0), (block.present * variance).sum(axis=0)]
        return counts, sums, [batch]

    def _propagated(
        self, block: PersonBlock, table: PatternTable, precise: bool
    ) -> tuple[Batch, Floats]:
        """The block's posteriors, and its expected counts."""
        cells, grid, ratings = _cells(block), table.grid, self._design.responses.ratings
        assert isinstance(table, EffectTable)
        assert isinstance(grid, WideGrid)
        assert ratings is not None
        values, population, (count, axes) = grid.raters, grid.population, block.present.shape
        sd, variable, size = population.sd, self._variable[block], axes + len(self._effect)
        mean, covariance = grid.priors(cells.persons)
        mean, covariance = population.mean + sd * mean, covariance * np.outer(sd, sd)
        person = np.arange(count).repeat(np.diff(cells.first_answer[cells.first_rating]))
        harshness = values.severity[ratings.rater[cells.rating]] + values.offset[cells.rating]
        offset = mean[person if len(mean) > 1 else 0, variable[:, 0]]
        offset -= harshness.repeat(np.diff(cells.first_answer))
        effect_precision = np.abs(values.effect_sd[self._effect]).clip(_LEAST_SD) ** -2
        nodes, longest = (
            population.mean[0] + sd[0] * grid.points[: grid.sizes[0]],
            self._longest[block],
        )

        counts, loglik = np.zeros(len(table.values)), np.empty(count)
        by_variable, curvature = np.empty((count, 2, size)), np.empty((count, axes, axes))
        by_rating, coupling = np.empty((len(harshness), 3)), np.empty((len(harshness), 2, size))
        terms, cavity = self._terms[block], np.empty((len(offset), 2))
        own_variance = values.variance[cells.rating] + values.effect_sd[HALO] ** 2
        propagate_ratings(
            cells.first_rating, cells.first_answer, table.offset[cells.answer_row], variable,
            offset, own_variance, np.asarray(np.linalg.inv(covariance), float),
            effect_precision, nodes, table.values, _PRECISE if precise else self._tolerance, terms,
            np.empty((3, size, size)), np.empty((2, size)), np.empty(longest * len(nodes)),
            np.empty((longest, 2), np.int64), np.empty(longest), counts, loglik, by_variable,
            curvature, by_rating, coupling, cavity,
        )  # fmt: skip
        loglik += (np.log(effect_precision).sum() - np.linalg.slogdet(covariance)[1]) / 2
        by_variance = (by_variable[:, 0, axes:] ** 2 - by_variable[:, 1, axes:]) / 2
        by_effect = (by_variance @ np.eye(len(EFFECTS))[self._effect]).T
        owner = np.arange(count).repeat(np.diff(cells.first_rating))
        by_effect[HALO] = np.bincount(owner, by_rating[:, 0] ** 2 - by_rating[:, 1], count) / 2
        score = by_variable[:, 0, :axes]
        own = (score**2 - by_variable[:, 1, :axes]).sum(axis=1)
        by_spread = np.array([own, score.sum(axis=1) ** 2 - curvature.sum(axis=(1, 2)) - own]) / 2
        table.heard[block] = Heard(cells, by_rating, coupling, cavity, terms, by_effect, by_spread)

        none = np.zeros((count, 0))
        return Batch(
            grid, cells.persons, score * sd, curvature * np.outer(sd, sd),
            block.weight, cells.start, cells.pattern, np.zeros_like(block.present), block.low,
            block.high, block.memory, cells.start, none, none, loglik,
        ), counts  # fmt: skip


def _peak_information(point: Point) -> Floats:
    """(items,) Partial credit steps that lie close, or out of order, raise it."""
    peak = np.zeros(len(point.model.design.used))
    for block in point.model.items.blocks:
        values = point.curve_values[block.index[:, : block.curve_width]]
        intercepts = values[:, block.intercepts]
        places = np.linspace(intercepts.min(axis=1), intercepts.max(axis=1), _PLACES)
        predictors = (intercepts.T[:, None] - places).reshape(block.steps, -1)
        log, derivatives = block.family.curves(predictors)
        own = (np.exp(log) * derivatives.sum(axis=0) ** 2).sum(axis=0).reshape(places.shape)
        peak[block.items] = own.max(axis=0) * values[:, 0] ** 2
    return peak


def _cells(block: PersonBlock) -> RatedPatterns:
    assert isinstance(block.cells, RatedPatterns)
    return block.cells
