"""The likelihood and its gradient on the grids of `plane_grid.py`.

Its passes are exact, and cheaper than those of expectation propagation, so the climb uses them
if it can. Anything else asked of a pass, such as each person's posterior, is propagated on demand.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.threads import Workers, add_up, pooling_property
from ogive.engine.batch import Summary
from ogive.engine.bundles import Bundles, find_bundles
from ogive.engine.curves import CurveLayout
from ogive.engine.likelihood import Expectation, MarginalLikelihood, Tables
from ogive.engine.plane_grid import PlaneBlock, PlaneGrid
from ogive.engine.quadrature import outer_and_inner
from ogive.engine.sums import Sums
from ogive.engine.table_sums import gather, scatter
from ogive.model.design import Design
from ogive.model.model import Point

# Windows make far rows cheap. A reach grows if more than this of the posteriors lies on its border.
_REACH, _BORDER_SHARE = (6.3, 5.2), 3e-5
# In answers on one node: what a row of the table costs there, and an answer under propagation.
_ROW_COST, _PROPAGATION_COST = 300, 4000
_LEEWAY = 3  # how much dearer the grid may become during the climb
_MOST_TABLE = 1 << 24
_LEAST_PIVOT = 0.05  # of the Cholesky factor of the correlations


class GridOutgrown(Exception):
    """Items became too steep, or axes too alike, for one grid."""


def on_planes(plain: MarginalLikelihood, start: Point) -> "PlaneLikelihood | None":
    """None unless the model's items lie in such planes, and a grid is the cheaper way."""
    model, sites = plain.model, plain.model.sites
    design, families = sites.design, model.families
    if (
        not sites.are_many
        or len(design.responses.waves) > 1
        or design.regressors
        or len(plain.parts) != len(families)
        or any(family.latent or family.is_nested for family in families)
    ):
        return None
    shared, partner = [], []  # each group's axis, and each site's other one
    for links, population in zip(start.links, start.populations, strict=True):
        outer, inner = outer_and_inner(links, population)
        if links.has_effects or len(outer) != (2 if links.axes == 2 else 1):
            return None
        shared.append(int(outer[0]))
        partner.append(np.where(inner < 0, max(inner.max(), outer[-1] * (len(outer) - 1)), inner))
    if not all((own != axis).all() for own, axis in zip(partner, shared, strict=True)):
        return None
    keys = np.c_[design.axis_group, np.concatenate(partner)][design.slot_axis]
    planes, first, run = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    order = np.argsort(run, kind="stable")
    by_run = design.with_slots(order, run[order], design.slot_axis[first])
    groups = [
        _Group(by_run, group, axis, planes[:, 1], design.slot_axis[order], plain.workers)
        for group, axis in enumerate(shared)
    ]
    try:
        cost = sum(group.cost(group.tabulate(start).grid) for group in groups)
    except GridOutgrown:
        return None
    answers = sum(group.answers for group in groups)
    return PlaneLikelihood(plain, groups) if cost <= _PROPAGATION_COST * answers else None


class _Group:
    def __init__(
        self, design: Design, number: int, shared: int, partner: Ints, site: Ints, workers: Workers
    ) -> None:
        """The design's axes are the runs, each with its `partner` axis. Each slot has a `site`."""
        runs = np.arange(len(partner))[design.group_axes[number]]
        self.number, self.runs, self.shared, self.workers = number, len(runs), shared, workers
        self.bundles = find_bundles(design, runs, design.group_persons[number], workers)
        slots, weight = self.bundles.slots, design.responses.weight_or_ones
        self.blocks = [PlaneBlock(cells, weight) for cells in self.bundles.blocks]
        self.item, self.site = design.slot_item[slots], site[slots]
        self.partner = partner[design.slot_axis[slots]]
        self.answers = float(design.slot_answers[slots].sum())
        self._rows, self.reach = int(design.categories[self.item].sum()), np.array(_REACH)
        self._information = np.full(len(slots), 0.25)  # the most, in each slot's predictor
        self._grid: PlaneGrid | None = None
        self._layout: CurveLayout | None = None

    def cost(self, grid: PlaneGrid) -> float:
        return grid.size * (self.answers + _ROW_COST * self._rows)

    def tabulate(self, point: Point) -> "_Tables":
        """On the last grid, or on a new one if that does not suit the items' information."""
        predictors = _predictors(point, self)
        while True:
            needed = PlaneGrid.resolving(
                predictors.values[:, 1:], self._information, self.bundles.slot_axis, self.reach
            )
            if self._grid is None or self._layout is None or not self._grid.serves(needed):
                too_large = needed.size * min(self._rows * 64, self.answers) > 4 * _MOST_TABLE
                if too_large or needed.size > _LEEWAY * _PROPAGATION_COST:
                    raise GridOutgrown
                self._grid, sizes = needed, np.array([needed.size])
                self._layout = CurveLayout(point, self.item, 0 * self.item, sizes)
            tables = _Tables(self, self._grid, self._layout, predictors, point)
            information = tables.most_information()
            if (information < 1.1 * self._information).all():
                return tables
            self._information = np.maximum(information, self._information)


@dataclass(frozen=True, eq=False)
class _Predictors:
    """Without its intercepts, each slot's predictor is values @ PlaneGrid.basis."""

    values: Floats  # (slots, 3)
    jacobian: Floats  # (slots, 3, parameters)


def _predictors(point: Point, group: _Group) -> _Predictors:
    """The grid moves with the population, θ = mean + factor @ e, whose parameters so act on it."""
    model, population = point.model, point.populations[group.number]
    axes, slots = len(population.mean), np.arange(len(group.item))
    order = np.argsort(np.arange(axes) != group.shared, kind="stable")
    place = np.argsort(order)
    if np.linalg.eigvalsh(population.correlation)[0] < _LEAST_PIVOT**2:
        raise GridOutgrown
    factor = np.linalg.cholesky(population.covariance[order][:, order])
    moves, back = population.jacobian.T, np.linalg.inv(factor)
    by_covariance = moves[:, axes:].reshape(-1, axes, axes)[:, order][:, :, order]
    by_factor = factor @ (back @ by_covariance @ back.T * (np.tri(axes) - np.eye(axes) / 2))
    # (1 + population's parameters, axes, 1 + axes) the mean and the factor, and their derivatives.
    maps = np.concatenate(
        [
            np.r_[[population.mean], moves[:, :axes]][..., None],
            np.r_[[factor], by_factor][:, place],
        ],
        axis=2,
    )
    picked = np.c_[0 * slots, 0 * slots + 1, 1 + place[group.partner]]
    values, jacobian = np.zeros((len(slots), 3)), np.zeros((len(slots), 3, model.size))
    for number, block in enumerate(model.items.blocks):
        own = slots[model.items.block_of[group.item] == number]
        index = block.index[model.items.rank_in_block[group.item[own]]]
        for term, column in enumerate(block.loadings):
            along = maps[:, model.sites.variable[group.site[own], term, None], picked[own]]
            loading = point.item_values[index[:, column], None]
            values[own] += loading * along[0]
            jacobian[own, :, index[:, column]] = along[0]
            jacobian[own, :, model.spans[group.number]] += (loading * along[1:]).transpose(1, 2, 0)
    return _Predictors(values, jacobian)


class _Tables:
    """One group's curves at one point. An answer's *terms* are the derivatives of its log
    probability in its item's predictors, and then in the three values of `_Predictors`."""

    def __init__(
        self,
        group: _Group,
        grid: PlaneGrid,
        layout: CurveLayout,
        predictors: _Predictors,
        point: Point,
    ) -> None:
        self.group, self.grid, self._layout, self._predictors = group, grid, layout, predictors
        parameters = point.item_values.copy()
        parameters[point.model.items.first[group.item]] = 1.0
        curves = group.workers.map(
            lambda own: own.curves(parameters, (predictors.values[own.slots] @ grid.basis).ravel()),
            layout.chunks,
        )
        logs, self._derivatives = zip(*curves, strict=True)
        self._items = np.concatenate([log.ravel() for log in logs])

    def most_information(self) -> Floats:
        most = np.empty(len(self.group.item))
        for chunk, derivatives in zip(self._layout.chunks, self._derivatives, strict=True):
            slope = derivatives[: chunk.block.steps].sum(axis=0)
            by_node = (np.exp(self._items[chunk.span]).reshape(slope.shape) * slope**2).sum(axis=0)
            most[chunk.slots] = by_node.reshape(len(chunk.slots), -1).max(axis=1)
        return most

    def _whole_rows(self, bundles: Bundles) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints]:
        high = np.full(len(bundles.axis), self.grid.size, np.int32)
        place = np.arange(len(high)) * self.grid.size
        return place, bundles.start, bundles.row, 0 * high, high, self._layout.row_offset

    @cached_property
    def _patterns(self) -> Floats:
        """(patterns, nodes) log probabilities."""
        bundles = self.group.bundles
        table = np.empty((len(bundles.axis), self.grid.size))
        gather(np.arange(len(table)), *self._whole_rows(bundles), self._items, table.ravel())
        return table

    def _terms(self, derivatives: Floats, steps: int) -> Floats:
        """(terms, ..., slots, nodes), from the derivatives (predictors, ..., points)."""
        own = derivatives.reshape(*derivatives.shape[:-1], -1, self.grid.size)
        slope = own[:steps].sum(axis=0)
        return np.concatenate([own, [slope * each for each in self.grid.basis]])

    @cached_property
    def _columns(self) -> Ints:
        """(slots + 1,) where each slot's terms begin."""
        counts = np.zeros(len(self.group.item) + 1, np.int64)
        for chunk in self._layout.chunks:
            counts[1 + chunk.slots] = chunk.block.curve_width + 2
        return counts.cumsum()

    @cached_property
    def _jacobian(self) -> Floats:
        """(terms, parameters)"""
        columns, in_plane = self._columns, self._predictors.jacobian
        jacobian = np.zeros((columns[-1], in_plane.shape[2]))
        jacobian[columns[1:, None] + np.arange(-3, 0)] = in_plane
        for chunk in self._layout.chunks:
            own = columns[chunk.slots, None] + np.arange(chunk.block.curve_width - 1)
            jacobian[own, chunk.index[:, 1:]] = 1.0
        return jacobian

    def expect(self) -> tuple[float, Floats, Floats]:
        """The log-likelihood, its gradient, and the shares of the posteriors on the borders."""
        group, table = self.group, self._patterns
        offset = np.arange(len(table)) * self.grid.size

        def visit(block: PlaneBlock) -> tuple[float, Floats]:
            loglik, counts = 0.0, np.zeros(table.size)
            for batch in block.batches(self.grid, group.runs, table):
                own, loglik = batch.posterior, loglik + float(batch.weight @ batch.loglik)
                scatter(batch.weight.repeat(group.runs), own.place, batch.start,
                        block.cells.pattern, own.low, own.high, offset, own.values,
                        counts)  # fmt: skip
            by_item = np.zeros(len(self._items))
            scatter(np.ones(len(table)), *self._whole_rows(group.bundles), counts, by_item)
            return loglik, by_item

        loglik, counts = group.workers.pooled(
            reduce(add_up, group.workers.map(visit, group.blocks))
        )
        sums = np.empty(self._columns[-1])
        for chunk, derivatives in zip(self._layout.chunks, self._derivatives, strict=True):
            observed = counts[chunk.span].reshape(derivatives.shape[1:])
            terms = self._terms(np.einsum("mkp,kp->mp", derivatives, observed), chunk.block.steps)
            sums[self._columns[chunk.slots] + np.arange(len(terms))[:, None]] = terms.sum(axis=2)
        by_node = counts.reshape(-1, self.grid.size).sum(axis=0)
        return loglik, sums @ self._jacobian, self.grid.on_borders(by_node)

    def outer_product(self) -> Floats:
        """Σ weight × score ⊗ score."""
        group, layout, table, pieces = self.group, self._layout, self._patterns, list[Floats]()
        rows = np.empty((len(layout.row_offset), 4), np.int64)
        for chunk, derivatives in zip(layout.chunks, self._derivatives, strict=True):
            own, places = self._terms(derivatives, chunk.block.steps), layout.rows(chunk)
            rows[places, 0] = sum(map(len, pieces)) + layout.row_offset[places] - chunk.span.start
            rows[places, 1:3] = own[0].size, len(own)
            rows[places, 3] = self._columns[chunk.slots, None]
            pieces.append(own.ravel())
        terms = np.concatenate(pieces)

        def visit(block: PlaneBlock) -> Floats:
            whole = np.zeros((self._columns[-1],) * 2)
            for batch in block.batches(self.grid, group.runs, table):
                rooted = block.mean_scores(batch, group.bundles, rows, terms)
                rooted *= np.sqrt(batch.weight)[:, None]
                whole += rooted.T @ rooted
            return whole

        whole = group.workers.pooled(reduce(add_up, group.workers.map(visit, group.blocks)))
        return np.asarray(self._jacobian.T @ whole @ self._jacobian)


class PlaneLikelihood:
    def __init__(self, plain: MarginalLikelihood, groups: list[_Group]) -> None:
        self.plain, self._groups = plain, groups

    def evaluate(self, point: Point) -> "PlaneExpectation":
        loglik, gradient, kept = 0.0, np.zeros(point.model.size), []
        for group in self._groups:
            while True:
                tables = group.tabulate(point)
                own, slope, on_borders = tables.expect()
                if not (outgrown := on_borders > _BORDER_SHARE).any():
                    break
                group.reach += outgrown
            loglik, gradient = loglik + own, gradient + slope
            kept.append(tables)
        return PlaneExpectation(self, point, loglik, gradient, kept)


class PlaneExpectation(Expectation):
    def __init__(
        self,
        likelihood: PlaneLikelihood,
        point: Point,
        loglik: float,
        gradient: Floats,
        tables: list[_Tables],
    ) -> None:
        self._likelihood, self._point, self._loglik = likelihood, point, loglik
        self._gradient, self._tables = gradient, tables

    def at(self, point: Point) -> Expectation:
        return self._likelihood.evaluate(point)

    def outer_product(self) -> Floats:
        return reduce(add_up, (own.outer_product() for own in self._tables))

    @property
    def point(self) -> Point:
        return self._point

    @property
    def loglik(self) -> float:
        return self._loglik

    @cached_property
    def gradient(self) -> Floats:
        return self._gradient

    @pooling_property
    def propagated(self) -> Expectation:
        return self._likelihood.plain.evaluate(self._point)

    @property
    def tables(self) -> Tables:
        return self.propagated.tables

    @property
    def counts(self) -> Floats:
        return self.propagated.counts

    @property
    def sums(self) -> tuple[Sums, ...]:
        return self.propagated.sums

    @property
    def summaries(self) -> list[list[Summary]]:
        return self.propagated.summaries
