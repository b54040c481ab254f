"""The marginal likelihood of items on several dimensions, or with an effect shared by repeats.

The tables, windows and expectation propagation are those of plain axes, run on sites instead.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.threads import Workers
from ogive.model.loadings import LoadedModel
from ogive.model.model import Model, Point
from ogive.population.normal import Normal, Population
from ogive.population.unstructured import Unstructured
from ogive.posterior.answer_scores import answer_scores
from ogive.posterior.batch import Batch
from ogive.posterior.grid import Grid
from ogive.posterior.marginal_likelihood import Expectation, MarginalLikelihood
from ogive.posterior.part import Block, Part, PatternTable
from ogive.posterior.propagation import Links, Propagation
from ogive.posterior.sums import Sums

Result = TypeVar("Result")
_NO_FAMILY = Normal(np.zeros(0, bool), Unstructured(np.zeros(0, bool), np.zeros((0, 0), bool)))


@dataclass(frozen=True, eq=False)
class SitePopulation(Population):
    """The distribution of a group's sites, which follows from that of its axes."""

    core: Population
    rows: Floats  # (sites, T) loadings
    links: Links
    # (sites, terms): a loading's derivative is the first times the posterior mean of the site's
    # slope, plus the second times that of the slope times the variable.
    by_slope: Floats
    by_product: Floats


@dataclass(frozen=True, eq=False)
class SitePoint(Point):
    outer: Point

    @property
    def core(self) -> Point:
        return self.outer


@dataclass(frozen=True, eq=False)
class SiteGrid(Grid):
    core: Grid
    population: SitePopulation

    def priors(self, persons: Ints) -> tuple[Floats, Floats]:
        return self.core.priors(persons)

    def onto_axes(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Without the share of any effects."""
        rows = self.population.rows / self.population.sd[:, None] * self.population.core.sd
        return mean @ rows.T, rows @ covariance @ rows.T + 1e-12


class SitePropagation(Propagation):
    slack = 0.02  # the sites of one item pull hard on each other

    def __init__(self, terms: int) -> None:
        self.memory_per_axis = 3 + terms
        self._resolved: tuple[Floats, tuple[Floats, Flags]] | None = None

    def resolution(self, correlation: Floats, information: Floats) -> tuple[Floats, Flags]:
        """Its cost is cubic in the sites, so it is kept until a survey brings new information."""
        if self._resolved is None or not np.allclose(self._resolved[0], information, rtol=0.02):
            self._resolved = information, super().resolution(correlation, information)
        return self._resolved[1]

    def links(self, batch: Batch) -> Links:
        assert isinstance(batch.grid, SiteGrid)
        return batch.grid.population.links


class SitePart(Part):
    batch_nodes = 1 << 19  # a person has many sites, and Python's share of a batch must stay small

    def __init__(self, model: LoadedModel, core: Part, workers: Workers) -> None:
        sites = model.sites
        own = sites.design.group_axes[core.group]
        self._terms = sites.variable.shape[1]
        integrator = SitePropagation(self._terms)
        super().__init__(sites.design, range(own.start, own.stop), integrator, workers)
        self.core = core

    def grid(self, population: Population, steepest: Floats, leeway: float) -> Grid:
        assert isinstance(population, SitePopulation)
        grid = super().grid(population, steepest, leeway)
        core = self.core.grid(population.core, np.ones(len(self.core.axes)), np.inf)
        return SiteGrid(grid.plan, grid.correlation, grid.nodes, grid.log_width, core, population)

    def empty_sums(self) -> Sums:
        sites = len(self.axes)
        return Sums.empty(sites, len(self.core.moments) + sites * self._terms, 0)

    def add_persons(self, batch: Batch, attendance: Ints, sums: Sums) -> None:
        sums.loglik += batch.weight @ batch.loglik
        sums.score += batch.weight @ self.derivatives(batch)

    def derivatives(self, batch: Batch) -> Floats:
        """Of each person's log-likelihood, in the core's moments and then in the loadings."""
        assert isinstance(batch.grid, SiteGrid)
        population, persons = batch.grid.population, len(batch.score)
        moments = batch.grid.core.pull_back(batch.persons, batch.moment_scores()[:, None])[:, 0]
        loadings = batch.memory[:, :, 2:3] * population.by_slope
        loadings += batch.memory[:, :, 3:] * population.by_product
        return np.concatenate([moments, loadings.reshape(persons, -1)], axis=1)


class LoadedLikelihood(MarginalLikelihood):
    def __init__(self, model: LoadedModel, cores: list[Part], workers: Workers) -> None:
        by_site = Model(model.sites.design, model.items, [])
        super().__init__(by_site, [SitePart(model, core, workers) for core in cores], workers)
        self.outer = model

    def evaluate(self, point: Point, precise: bool = False) -> "LoadedExpectation":
        items, values = self.outer.items, point.item_values.copy()
        values[items.slope[self.outer.sites.own_slope[items.item]]] = 1.0
        populations = [self._sites_of(point, group) for group in range(len(point.populations))]
        inner = super().evaluate(SitePoint(self.model, values, [*populations], point), precise)
        return LoadedExpectation(inner.tables, inner.counts, inner.sums, inner.summaries, self)

    def _sites_of(self, point: Point, group: int) -> SitePopulation:
        sites, core = self.outer.sites, point.populations[group]
        own, axes = sites.design.group_axes[group], len(core.mean)
        variable, run = sites.variable[own], sites.run[own]
        loadings = self.outer.loadings(point.values, sites.source[own])
        centre, unit = np.append(core.mean, 0.0)[variable], np.append(core.sd, 1.0)[variable]
        rows = np.zeros((len(run), axes + 1))
        np.add.at(rows, (np.arange(len(run))[:, None], variable), loadings)
        covariance = rows[:, :axes] @ core.covariance @ rows[:, :axes].T
        covariance += np.outer(rows[:, axes], rows[:, axes]) * (run[:, None] == run)
        mean = (loadings * centre).sum(axis=1)
        sd = Population(_NO_FAMILY, core.spread, mean, covariance).sd[:, None]
        run_start = np.r_[0, np.flatnonzero(np.diff(run)) + 1, len(run)]
        links = Links(variable, loadings * unit / sd, run_start, bool((sites.run >= 0).any()))
        return SitePopulation(
            _NO_FAMILY,
            core.spread,
            mean,
            covariance,
            core,
            rows[:, :axes],
            links,
            centre / sd,
            unit / sd,
        )


@dataclass(frozen=True, eq=False)
class LoadedExpectation(Expectation):
    likelihood: LoadedLikelihood

    @property
    def point(self) -> Point:
        return self.tables.point.core

    @cached_property
    def moment_gradients(self) -> list[Floats]:
        gradients = [np.zeros(len(p.jacobian)) for p in self.point.populations]
        for part, sums in zip(self.likelihood.parts, self.sums, strict=True):
            gradients[part.group] = sums.score[: len(part.core.moments)]
        return gradients

    @cached_property
    def gradient(self) -> Floats:
        gradient = self._widened(self.item_gradient()[None])
        for part, sums in zip(self.likelihood.parts, self.sums, strict=True):
            self._add_derivatives(part, sums.score[None], gradient)
        return gradient[0, : self.point.model.size]

    def _widened(self, by_item: Floats) -> Floats:
        """Rows over the parameters and the constants. A table's slope of 1 is no parameter."""
        model = self.likelihood.outer
        rows = np.zeros((len(by_item), model.size + len(model.constants)))
        rows[:, : model.items.size] = by_item
        rows[:, model.items.slope[model.sites.own_slope[model.items.item]]] = 0.0
        return rows

    def _add_derivatives(self, part: Part, derivatives: Floats, rows: Floats) -> None:
        model, jacobian = (
            self.likelihood.outer,
            self.point.populations[part.group].standard_jacobian,
        )
        rows[:, model.spans[part.group]] += derivatives[:, : len(jacobian)] @ jacobian
        source = model.sites.source[part.axes].ravel()
        _add_columns(source, np.ascontiguousarray(derivatives[:, len(jacobian) :]), rows)

    def map_scores(
        self, function: Callable[[Iterator[tuple[Batch, Floats]]], Result]
    ) -> Iterator[Result]:
        """Call the function on each block's batches, with their persons' scores (n, parameters)."""
        tables, likelihood, scores = self.tables, self.likelihood, answer_scores(self.tables)
        size = likelihood.outer.items.size

        def visit(part: Part, block: Block, table: PatternTable) -> Iterator[tuple[Batch, Floats]]:
            assert isinstance(part, SitePart)
            for batch in part.batches(block, table, precise=False):
                own, persons = scores[part].means(batch), len(batch.weight)
                flat = own.person * size + scores[part].parameter[own.column]
                by_item = np.bincount(flat, own.value, persons * size).reshape(persons, size)
                rows = self._widened(by_item.astype(float, copy=False))
                self._add_derivatives(part, part.derivatives(batch), rows)
                yield batch, rows[:, : likelihood.outer.size]

        return likelihood.workers.map(lambda task: function(visit(*task)), tables.blocks)


@kernel
def _add_columns(target: Ints, values: Floats, rows: Floats) -> None:
    for row in range(len(rows)):
        for column in range(len(target)):
            rows[row, target[column]] += values[row, column]
