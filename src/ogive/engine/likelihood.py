"""The E-step: the marginal log-likelihood, summed over parts, and its gradient."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import islice
from typing import TypeVar

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.matrices import with_eigenvalues
from ogive.compute.threads import ALONE, Workers, add_up, pooling_property
from ogive.engine.batch import Integrator, Summary
from ogive.engine.curves import Chunk, CurveLayout
from ogive.engine.grid import Grid
from ogive.engine.lattice import Lattice
from ogive.engine.line import Line
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.engine.propagation import Propagation
from ogive.engine.quadrature import Quadrature
from ogive.engine.rating_effects import rated_part
from ogive.engine.response_patterns import ResponsePatterns
from ogive.engine.schools import SchoolLayer, SchoolPass
from ogive.engine.scores import Posteriors, summarise
from ogive.engine.sums import Sums
from ogive.engine.visit_part import VisitPart
from ogive.errors import InputError
from ogive.model.block_matrix import BlockMatrix
from ogive.model.model import Model, Point

Total = TypeVar("Total")
MOST_PARAMETERS, MOST_SITES, MOST_CELLS = 4000, 2000, 50_000_000  # where items have own sites
_USABLE_COARSENESS = 1.25  # a pass on a grid coarser than this is done again
_MOST_REGRIDS = 4
_STALE_WINDOWS = 0.15  # how far things may move, in standard units, before windows are refitted
_THREADED_TABLE = 1 << 16  # below this many values, threads only fight over the GIL
# Schools have settled when they move this little, in posterior SDs or, unless precision is asked
# for, as a share of their first move.
_SETTLED, _SLACK, _MOST_ROUNDS = 1e-6, 0.02, 30


def whole_groups(
    model: Model,
    workers: Workers,
    exact: bool = False,
    response_patterns: ResponsePatterns | None = None,
    even_nodes: bool = False,
) -> "MarginalLikelihood":
    """The full likelihood: a part for each group, over all its axes.

    With `exact`, three axes get a product grid too. With `even_nodes`, none does, so that no axis
    is sheared and likelihoods can be interpolated.
    """
    design, sites, parts = model.design, model.sites, list[Part]()
    if too_many := excess(model):
        raise InputError(
            f"Dependent repeats or items on several dimensions would need {too_many}. "
            "Use --repeats independent and one dimension for each item, or fit fewer items."
        )
    own_priors = design.regressors or any(family.is_nested for family in model.families)
    for run in design.group_axes:
        axes, terms = range(run.start, run.stop), 0 if sites.are_axes else sites.variable.shape[1]
        if axes and design.has_real_time:
            parts.append(VisitPart(model, axes, workers, needs_curvature=even_nodes))
            continue
        integrator: Integrator = Propagation(terms)
        if not (terms or own_priors) and len(axes) <= (1 if even_nodes else 2 + exact):
            integrator = product_grid(len(axes))
        if axes and model.raters:
            parts.append(rated_part(model, axes, integrator, workers))
            continue
        parts += [Part(model, axes, integrator, workers, response_patterns)] if axes else []
    return MarginalLikelihood(model, parts, workers, response_patterns)


def product_grid(axes: int) -> Integrator:
    return Line() if axes == 1 else Lattice()


def excess(model: Model) -> str | None:
    """The limit that a model with sites besides its axes exceeds, in words."""
    if model.sites.are_axes:
        return None
    sites = np.bincount(model.sites.design.axis_group, minlength=len(model.families))
    for name, size, most in (
        ("parameters", model.size, MOST_PARAMETERS),
        ("items × waves", sites.max(), MOST_SITES),
        ("persons × items × waves", sites @ model.design.group_sizes, MOST_CELLS),
    ):
        if size > most:
            return f"{size:,} {name}, where the limit is {most:,}"
    return None


class MarginalLikelihood:
    def __init__(
        self,
        model: Model,
        parts: list[Part],
        workers: Workers,
        response_patterns: ResponsePatterns | None = None,
    ) -> None:
        """`response_patterns` are those that the parts were made with."""
        self.model, self.parts, self.workers = model, parts, workers
        items = model.items
        self.linear = (
            response_patterns.linear_term(items, workers)
            if response_patterns
            else np.zeros(items.size)
        )
        # The parts' slots and sites in turn. A design's slot recurs if several parts have it.
        self.slots = np.concatenate([part.patterns.slots for part in parts])
        self.first_slot = np.cumsum([0, *(len(part.patterns.slots) for part in parts)])
        first_site = np.cumsum([0, *(len(part.sites) for part in parts)])
        self._slot_site = np.concatenate(
            [first_site[number] + part.patterns.slot_axis for number, part in enumerate(parts)]
        )
        self._sites = np.concatenate([part.sites for part in parts])
        self._layout: CurveLayout | None = None
        self._adapted_at = np.empty(0)
        self._schools = SchoolLayer(model) if any(f.is_nested for f in model.families) else None

    def for_scores(self) -> "MarginalLikelihood":
        """Scores use no sampling weights, so there every schoolmate counts alike."""
        if self._schools is None or np.allclose(self._schools.within, 1.0):
            return self
        even = copy(self)
        even._schools = SchoolLayer(self.model, weighted=False)
        return even

    def finer(self) -> "MarginalLikelihood":
        """For scores. It must have been evaluated."""
        fine = copy(self)
        fine.parts = [part.finer() for part in self.parts]
        return fine

    def finer_scores(self, point: Point) -> list[Floats]:
        """Those of `finer`, without the sums of a pass."""
        fine = self.finer()
        for part in fine.parts:
            part.keeps_summaries = False
        tables = fine.tabulate(point, fine._grids(point, 1.0))
        return summarise(point, fine.parts, [[]] * len(fine.parts), tables.sum_over_persons).scores

    def evaluate(self, point: Point, precise: bool = False) -> "Expectation":
        grids = self._grids(point, leeway=1.0)
        place = np.concatenate([point.standard_items, point.mean / point.sd, np.log(point.sd)])
        if all(part.adapted for part in self.parts) and (
            np.abs(place - self._adapted_at).max() < _STALE_WINDOWS
        ):
            return self._expect(self.tabulate(point, grids), precise, adapting=False)
        self._adapted_at = place
        for _ in range(_MOST_REGRIDS):
            expectation = self._expect(self.tabulate(point, grids), precise, adapting=True)
            for part, sums in zip(self.parts, expectation.sums, strict=True):
                part.learn(sums, point)
            used, grids = grids, self._grids(point, _USABLE_COARSENESS)
            if all(new.plan is old.plan for new, old in zip(grids, used, strict=True)):
                break
        return expectation

    def evaluate_exactly(self, point: Point, rules: Sequence[Quadrature | None]) -> "Expectation":
        """With quadrature in place of expectation propagation, in each part that has a rule."""
        pairs = list(zip(self.parts, rules, strict=True))
        tables = self.tabulate(
            point, [part.grid(point, 1.0, rule is not None) for part, rule in pairs]
        )
        for number, (part, rule) in enumerate(pairs):
            refine = partial(rule.refine, links=point.links[part.group]) if rule else None
            tables.patterns[number] = replace(tables.patterns[number], refine=refine)
        return self._expect(tables, precise=True, adapting=False)

    def _grids(self, point: Point, leeway: float) -> list[Grid]:
        return [part.grid(point, leeway) for part in self.parts]

    def tabulate(self, point: Point, grids: list[Grid]) -> "Tables":
        sizes = np.concatenate([grid.table_sizes for grid in grids])
        if (
            self._layout is None
            or self._layout.uncertainty is not point.uncertainty
            or not np.array_equal(self._layout.axis_sizes, sizes)
        ):
            slot_item = self.model.sites.design.slot_item[self.slots]
            self._layout = CurveLayout(point, slot_item, self._slot_site, sizes)
        layout, standard = self._layout, np.concatenate([grid.table_points for grid in grids])
        mean, sd = (each[self._sites].repeat(sizes) for each in point.site_moments)
        nodes = mean + sd * standard
        table = np.empty(layout.size)
        workers = self.workers if layout.size > _THREADED_TABLE else ALONE

        def fill(chunk: Chunk) -> tuple[Floats, Floats]:
            theta = nodes[chunk.node]
            log_probability, derivatives = chunk.curves(point.curve_values, theta)
            table[chunk.span] = log_probability.ravel()
            return derivatives, theta

        curves = list(workers.map(fill, layout.chunks))
        offsets = [layout.row_offset[row:] for row in layout.first_row[self.first_slot[:-1]]]
        patterns = workers.map(
            lambda number: self.parts[number].tabulate(grids[number], offsets[number], table),
            range(len(self.parts)),
        )
        return Tables(self, workers, point, layout, table, curves, offsets, list(patterns))

    def _expect(self, tables: "Tables", precise: bool, adapting: bool) -> "Expectation":
        if self._schools is None:
            return self._pass(tables, precise, adapting)
        schools = SchoolPass.at(self._schools, tables.point)

        def listen(task: tuple[Part, PersonBlock, PatternTable]) -> None:
            for batch in task[0].batches(*task[1:], precise):
                schools.hear(task[0].group, batch)

        # The terms are those of the last point, so a first pass does nothing but renew them.
        self.workers.run(listen, tables.under(schools).blocks)
        schools, first = schools.following()
        enough = _SETTLED if precise else max(_SETTLED, _SLACK * min(first, 3.0))
        for _ in range(_MOST_ROUNDS):
            expectation = self._pass(tables.under(schools), precise, adapting)
            schools, moved = schools.following()
            if moved <= enough:
                break
        return expectation

    def _pass(self, tables: "Tables", precise: bool, adapting: bool) -> "Expectation":
        results = self.workers.map(
            lambda t: t[0].expect(t[1], t[2], precise, adapting), tables.blocks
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
    def schools(self) -> SchoolPass | None:
        return self.patterns[0].schools

    def under(self, schools: SchoolPass) -> "Tables":
        return replace(self, patterns=[replace(own, schools=schools) for own in self.patterns])

    @property
    def blocks(self) -> list[tuple[Part, PersonBlock, PatternTable]]:
        pairs = zip(self.likelihood.parts, self.patterns, strict=True)
        return [(part, block, table) for part, table in pairs for block in part.blocks]

    def sum_over_persons(self, visit: Callable[[Part, PersonBlock, PatternTable], Total]) -> Total:
        """The sum of what `visit` returns for each block of persons, on all shards."""
        workers = self.likelihood.workers
        return workers.pooled(reduce(add_up, workers.map(lambda task: visit(*task), self.blocks)))

    def slots_of(self, chunk: Chunk) -> tuple[Ints, Ints]:
        """The item and the site of each of a chunk's slots."""
        design, slots = self.point.model.sites.design, self.likelihood.slots[chunk.slots]
        return design.slot_item[slots], design.slot_axis[slots]

    @property
    def slot_noise(self) -> Floats:
        """For each of the likelihood's slots, the average posterior variance of its θ."""
        return np.concatenate([p.noise[p.patterns.slot_axis] for p in self.likelihood.parts])

    def by_item(self, by_chunk: list[Floats]) -> BlockMatrix:
        """Sum each chunk's matrices (slots, width, width) over the slots of each item."""
        items = self.point.model.items
        blocks = [np.zeros(block.projector.shape) for block in items.blocks]
        for chunk, matrices in zip(self.layout.chunks, by_chunk, strict=True):
            item, width = self.slots_of(chunk)[0], matrices.shape[1]
            own = blocks[items.block_of[item[0]]][:, :width, :width]
            np.add.at(own, items.rank_in_block[item], matrices)
        return items.matrix(blocks)


@dataclass(frozen=True, eq=False)
class Expectation:
    tables: Tables
    counts: Floats  # expected, laid out like Tables.items
    sums: tuple[Sums, ...]  # for each part
    summaries: list[list[Summary]]  # for each part, if it keeps them

    @property
    def point(self) -> Point:
        return self.tables.point

    def at(self, point: Point) -> "Expectation":
        """The same likelihood's, somewhere else."""
        return self.tables.likelihood.evaluate(point)

    @property
    def loglik(self) -> float:
        linear = self.tables.likelihood.linear @ self.tables.point.item_values
        schools = self.tables.schools.loglik if self.tables.schools else 0.0
        return float(sum(sums.loglik[0] for sums in self.sums) + linear + schools)

    @pooling_property
    def posteriors(self) -> Posteriors:
        parts = self.tables.likelihood.parts
        return summarise(self.point, parts, self.summaries, self.tables.sum_over_persons)

    @cached_property
    def moment_gradients(self) -> list[Floats]:
        """For each group, the gradient in its standard moments."""
        gradients = [np.zeros(p.family.moments) for p in self.point.populations]
        for part, sums in zip(self.tables.likelihood.parts, self.sums, strict=True):
            gradients[part.group][part.moments] += part.moment_gradient(sums)
        return gradients

    @cached_property
    def gradient(self) -> Floats:
        """In the engine's parameters."""
        pairs = zip(self.moment_gradients, self.point.populations, strict=True)
        groups = np.concatenate([g @ p.standard_jacobian for g, p in pairs])
        if schools := self.tables.schools:
            groups += schools.gradient()
        gradient, model = np.concatenate([self.item_gradient(), groups]), self.point.model
        for part, sums in zip(self.tables.likelihood.parts, self.sums, strict=True):
            gradient[model.spans[part.group]][model.families[part.group].gap] += sums.gaps
        return gradient

    def item_gradient(self) -> Floats:
        tables, gradient = self.tables, self.tables.likelihood.linear.copy()
        chunks = tables.layout.chunks
        by_slot = tables.workers.map(
            lambda n: chunks[n].gradient(*tables.curves[n], self.counts), range(len(chunks))
        )
        for chunk, values in zip(chunks, by_slot, strict=True):
            np.add.at(gradient, chunk.index, values)
        model = self.point.model
        if model.sites.are_axes:
            return gradient
        gradient[model.items.first[model.sites.own_slope]] = (
            0.0  # a table's slope of 1 is no parameter
        )
        for part, sums in zip(tables.likelihood.parts, self.sums, strict=True):
            source = model.sites.source[part.sites]
            np.add.at(gradient, source[source >= 0], np.asarray(sums.loadings)[source >= 0])
        return gradient

    def slot_information(self, observed: bool = False) -> list[Floats]:
        """For each chunk, the information (slots, width, width), nearly as if θ were known.

        It is the expected information or else the `observed`, without its negative part.
        """
        tables, noise = self.tables, self.tables.slot_noise

        def of_chunk(number: int) -> Floats:
            chunk = tables.layout.chunks[number]
            if observed:
                known = chunk.curvature(
                    self.point.curve_values, tables.curves[number][1], self.counts
                )
                known = with_eigenvalues(known, lambda values: values.clip(0))
            else:
                known = chunk.fisher(*tables.curves[number], tables.items, self.counts)
            return chunk.discount_slopes(known, noise[chunk.slots])

        return list(tables.workers.map(of_chunk, range(len(tables.curves))))
