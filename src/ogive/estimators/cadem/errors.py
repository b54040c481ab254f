"""Standard errors of the difficulties and the populations.

J is minus the derivative of CADEM's slopes, with every θ̂ following. Its block for the difficulties
is D = diag(n − Σ Var Z), less the share that comes from θ being estimated. That share is taken on
a basis U, so that J⁻¹ = D⁻¹ + U C Uᵀ. This is exact when U spans every item; with very many items
U spans only the shifts and stretches of whole rows, which is where θ̂ follows most.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ogive.arrays import Floats
from ogive.estimators.cadem.derivatives import free_moves, population_derivatives
from ogive.estimators.cadem.iterate import FixedPoint
from ogive.estimators.cadem.steps import item_basis
from ogive.estimators.cadem.sweep import BlockSweep
from ogive.estimators.job import Job
from ogive.estimators.one_parameter.layout import Layout
from ogive.estimators.one_parameter.link import in_ticks, link_table, list_answers
from ogive.estimators.one_parameter.stacks import times
from ogive.inference.standard_errors import needs_sandwich, sandwich_units

MOST_EXACT_WORK = 3e10  # multiplications
_CHUNK_ENTRIES = 2_000_000


@dataclass(frozen=True)
class Errors:
    b: Floats  # (items,) NaN where not estimated
    population_covariance: Floats
    method: str
    degrees_of_freedom: float


def standard_errors(job: Job, layout: Layout, point: FixedPoint) -> Errors:
    responses, free = job.design.responses, layout.free_items
    information = point.sweep.item_information(layout)[free]
    basis, exact = _basis(layout, point, information)
    size = basis.shape[1]

    def terms(block: BlockSweep) -> tuple[Floats, sparse.csr_array]:
        return _item_terms(layout, block, point.state.b, basis)

    followed, item_scores = zip(*job.workers.map(terms, point.sweep.blocks), strict=True)
    lost = job.workers.pooled(sum(followed))
    linear = population_derivatives(layout, point, job.workers)
    rows = (linear.on_difficulties @ basis, linear.on_populations)
    inverse = _inverse(np.block([[np.eye(size) - lost, basis.T @ linear.of_items], [*rows]]))
    inverse[:size, :size] -= np.eye(size)

    by_person = sparse.vstack(item_scores).tocsr()
    own, shared = _unit_scores(job, layout, point, by_person, linear.on_populations)
    lifted = np.vstack([basis @ inverse.T[:size], inverse.T[size:]])  # scores to influences

    def over_units(summed: Callable[[sparse.csr_array], Floats]) -> Floats:
        return np.asarray(job.workers.pooled(summed(own)) + summed(shared))

    def population_covariance(scores: sparse.csr_array) -> Floats:
        influence = scores @ (lifted[:, size:] @ linear.reported.T)
        return np.asarray(influence.T @ influence)

    variance = np.full(len(free), np.nan)
    method, freedom = sandwich_units(responses)
    if needs_sandwich(responses) or layout.latent:
        variance[free] = over_units(
            lambda scores: _sandwich_diagonal(scores, information, basis, lifted[:, :size])
        )
    else:
        variance[free] = 1 / information + ((basis @ inverse[:size, :size]) * basis).sum(axis=1)
        method = "Louis's information for difficulties, sandwich for the population"
    if not exact:
        method += "; items depend on each other only through the origin and unit of each scale"
    b_se = np.sqrt(np.where(variance > 0, variance, np.nan))
    return Errors(b_se, over_units(population_covariance), method, freedom)


def _basis(layout: Layout, point: FixedPoint, information: Floats) -> tuple[Floats, bool]:
    items, cells = len(information), sum(g.group_size * len(g.loadings) for g in layout.groups)
    if (cells + 30 * items) * items**2 < MOST_EXACT_WORK:
        return np.diag(information**-0.5), True
    shifts = point.sweep.curvature[:, layout.free_items] / information
    stretches = shifts * point.state.b[layout.free_items]
    return item_basis(information, np.vstack([shifts, stretches]).T), False


def _inverse(jacobian: Floats) -> Floats:
    """Leaves out what the data say nothing about, such as waves that no person links."""
    scale = np.maximum(np.abs(np.diag(jacobian)), 1e-6) ** -0.5
    scales = np.outer(scale, scale)
    return np.asarray(np.linalg.pinv(jacobian * scales, rcond=1e-10) * scales)


def _item_terms(
    layout: Layout, block: BlockSweep, b: Floats, basis: Floats
) -> tuple[Floats, sparse.csr_array]:
    """The information lost to θ̂ on the basis, and the persons' scores (n, free items)."""
    cells = block.cells
    persons, rows = cells.begin.shape
    lengths = (cells.end - cells.begin).ravel()
    edges = np.concatenate([[0], lengths.cumsum()])
    answers = np.arange(edges[-1]) + np.repeat(cells.begin.ravel() - edges[:-1], lengths)
    item = layout.item[answers]
    ability = in_ticks(times(block.sites.theta, cells.loadings.T))
    predictor = np.repeat(ability.ravel(), lengths) - in_ticks(b)[item]
    slope, curvature = np.empty((2, len(item)))
    list_answers(link_table(layout.link), predictor, layout.category[answers], slope, curvature)

    by_cell = sparse.csr_array((curvature, item, edges), shape=(persons * rows, len(b)))
    full_basis = np.zeros((len(b), basis.shape[1]))
    full_basis[layout.free_items] = basis
    spread = times(cells.loadings, times(block.modes.covariance, cells.loadings.T))
    spread *= cells.weight[:, None, None]
    followed = np.zeros((basis.shape[1],) * 2)
    for chunk in _chunks(persons, rows * basis.shape[1]):
        part = by_cell[chunk.start * rows : chunk.stop * rows]
        dense = part.nnz > 0.05 * part.shape[0] * len(b)
        projected = (part.toarray() if dense else part) @ full_basis
        moved = times(spread[chunk], projected.reshape(len(spread[chunk]), rows, len(followed)))
        followed += projected.T @ moved.reshape(projected.shape)

    slope *= -np.repeat(np.repeat(cells.weight, rows), lengths)
    scores = sparse.csr_array((slope, item, edges[::rows]), shape=(persons, len(b)))
    return followed, scores if layout.free_items.all() else scores[:, layout.free_items]


def _chunks(count: int, width: int) -> list[slice]:
    size = max(1, _CHUNK_ENTRIES // max(1, width))
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def _unit_scores(
    job: Job, layout: Layout, point: FixedPoint, item_scores: sparse.csr_array, information: Floats
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """A row for each sampling unit, and rows whose outer products add what the units lack.

    The rows that only this shard has come first, and then those that all shards have.
    """
    own, priors = [], [sparse.eye_array(item_scores.shape[1]) * np.sqrt(layout.prior_precision)]
    span = slice(0, 0)
    for group, population in enumerate(point.state.populations):
        moves = free_moves(layout, group, population)
        scores = [
            block.cells.weight[:, None] * np.hstack([block.sites.slope, block.scores]) @ moves
            for block in point.sweep.blocks
            if block.cells.group == group
        ]
        own.append(sparse.csr_array(np.vstack(scores)))
        # A small group's scores lie closer to 0 than chance would leave them: the fit used up
        # about one person for each parameter. The information stands in for those persons.
        span = slice(span.stop, span.stop + moves.shape[1])
        spread = moves[len(population.mean) :]
        added = information[span, span] * min(1.0, moves.shape[1] / layout.groups[group].group_size)
        added = (added + added.T) / 2 + spread.T @ population.prior_terms()[1] @ spread
        values, vectors = np.linalg.eigh(added)
        priors.append(sparse.csr_array((vectors * np.sqrt(values.clip(0))).T))
    units = sparse.hstack([item_scores, sparse.block_diag(own, format="csr")], format="csr")
    persons = np.concatenate([block.cells.persons for block in point.sweep.blocks])
    responses, shared = job.design.responses, sparse.block_diag(priors, format="csr")
    if responses.replicates:
        summing = responses.replicates.changes[persons].T
    elif responses.cluster is not None:
        count, places = (
            responses.cluster_count,
            (responses.cluster[persons], np.arange(len(persons))),
        )
        scale = np.full(len(persons), np.sqrt(count / max(count - 1, 1)))
        summing = sparse.csr_array((scale, places), shape=(count, len(persons)))
    else:
        return units, shared
    return units[:0], sparse.vstack([job.workers.pooled(summing @ units), shared], format="csr")


def _sandwich_diagonal(
    scores: sparse.csr_array, information: Floats, basis: Floats, lifted: Floats
) -> Floats:
    """Σ over units of (D⁻¹s + U C s)², without forming the influence on every item."""
    variance = np.zeros(len(information))
    for chunk in _chunks(scores.shape[0], basis.shape[1]):
        shared = scores[chunk] @ lifted
        alone = scores[chunk][:, : len(information)] @ sparse.diags_array(1 / information)
        mixed = 2 * alone.T @ shared + basis @ (shared.T @ shared)
        variance += alone.power(2).sum(axis=0) + (mixed * basis).sum(axis=1)
    return variance
