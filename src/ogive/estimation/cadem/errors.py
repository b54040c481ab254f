"""Standard errors of the difficulties and the populations.

J is minus the derivative of CADEM's slopes, with every θ̂ following. Its block for the difficulties
is D = diag(n − Σ Var Z), less the share that comes from θ being estimated. That share is taken on
a basis U, so that J⁻¹ = D⁻¹ + U C Uᵀ. This is exact when U spans every item; with very many items
U spans only the shifts and stretches of whole rows, which is where θ̂ follows most.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ogive.arrays import Floats
from ogive.compute.matrices import symmetric_root
from ogive.estimation.cadem.derivatives import (
    BlockDerivatives,
    block_derivatives,
    free_moves,
    population_derivatives,
)
from ogive.estimation.cadem.iterate import FixedPoint
from ogive.estimation.cadem.steps import item_basis
from ogive.estimation.cadem.sweep import BlockSweep
from ogive.estimation.job import Job
from ogive.estimation.one_parameter.layout import Layout
from ogive.estimation.one_parameter.link import link_table, list_answers, quantised
from ogive.estimation.one_parameter.output import difficulty_variances
from ogive.estimation.one_parameter.stacks import times
from ogive.inference.delta_method import SamplingCovariance
from ogive.inference.standard_errors import needs_sandwich, sandwich_units
from ogive.inference.strata import Strata, least_freedom

MOST_EXACT_WORK = 3e10  # multiplications
_CHUNK_ENTRIES = 2_000_000
Rows = list[sparse.csr_array]  # a column for each free parameter


@dataclass(frozen=True)
class Errors:
    covariance: SamplingCovariance  # nothing between two difficulties is formed
    method: str
    degrees_of_freedom: float


def standard_errors(job: Job, layout: Layout, point: FixedPoint) -> Errors:
    responses, free = job.design.responses, layout.free_items
    information = point.sweep.item_information(layout)[free]
    basis, exact = _basis(layout, point, information)
    size = basis.shape[1]

    def terms(block: BlockSweep) -> tuple[Floats, BlockDerivatives, sparse.csr_array]:
        curvature, scores = _answer_terms(layout, block, point.state.b)
        derivatives = block_derivatives(layout, point, block, curvature)
        return _followed(layout, block, curvature, basis), derivatives, scores

    followed, by_block, item_scores = zip(*job.workers.map(terms, point.sweep.blocks), strict=True)
    lost = job.workers.pooled(sum(followed))
    linear = population_derivatives(layout, point, by_block, job.workers)
    rows = (linear.on_difficulties @ basis, linear.on_populations)
    inverse = _inverse(np.block([[np.eye(size) - lost, basis.T @ linear.of_items], [*rows]]))
    inverse[:size, :size] -= np.eye(size)

    own, shared = _units(job, point, _person_scores(layout, point, item_scores))
    shared.append(_made_up_units(layout, point, linear.on_populations))
    lifted = np.vstack([basis @ inverse.T[:size], inverse.T[size:]])  # scores to influences

    def over_units(summed: Callable[[sparse.csr_array], Floats]) -> Floats:
        return np.asarray(job.workers.pooled(sum(map(summed, own))) + sum(map(summed, shared)))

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
    covariance = SamplingCovariance(
        difficulty_variances(free, b_se), over_units(population_covariance)
    )
    return Errors(covariance, method, min(freedom, least_freedom(responses, job.workers)))


def _basis(layout: Layout, point: FixedPoint, information: Floats) -> tuple[Floats, bool]:
    items, cells = len(information), sum(g.group_size * len(g.loadings) for g in layout.groups)
    if (cells + 30 * items) * items**2 < MOST_EXACT_WORK:
        return np.diag(information**-0.5), True
    shifts = point.sweep.curvature[:, layout.free_items] / information
    stretches = shifts * point.state.b[layout.free_items]
    return item_basis(information, np.vstack([shifts, stretches]).T), False


def _inverse(jacobian: Floats) -> Floats:
    """Return the pseudo-inverse: the data may say nothing of waves that no person links."""
    scale = np.maximum(np.abs(np.diag(jacobian)), 1e-6) ** -0.5
    scales = np.outer(scale, scale)
    return np.asarray(np.linalg.pinv(jacobian * scales, rcond=1e-10) * scales)


def _answer_terms(
    layout: Layout, block: BlockSweep, b: Floats
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Each answer's curvature (cells, items), and the persons' scores (n, free items)."""
    cells = block.cells
    persons, rows = cells.begin.shape
    lengths = (cells.end - cells.begin).ravel()
    edges = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    answers = np.arange(edges[-1]) + np.repeat(cells.begin.ravel() - edges[:-1], lengths)
    item = layout.item[answers]
    ability = quantised(times(block.sites.theta, cells.loadings.T))
    predictor = np.repeat(ability.ravel(), lengths) - quantised(b)[item]
    slope, curvature = np.empty((2, len(item)))
    list_answers(link_table(layout.link), predictor, layout.category[answers], slope, curvature)

    by_cell = sparse.csr_array((curvature, item, edges), shape=(persons * rows, len(b)))
    slope *= -np.repeat(np.repeat(cells.weight, rows), lengths)
    scores = sparse.csr_array((slope, item, edges[::rows]), shape=(persons, len(b)))
    return by_cell, scores if layout.free_items.all() else scores[:, layout.free_items]


def _followed(
    layout: Layout, block: BlockSweep, by_cell: sparse.csr_array, basis: Floats
) -> Floats:
    """The information that is lost, on the basis, because θ̂ follows the difficulties."""
    cells, items = block.cells, len(layout.free_items)
    persons, rows = cells.begin.shape
    full_basis = np.zeros((items, basis.shape[1]))
    full_basis[layout.free_items] = basis
    spread = times(cells.loadings, times(block.modes.covariance, cells.loadings.T))
    spread *= cells.weight[:, None, None]
    followed = np.zeros((basis.shape[1],) * 2)
    for chunk in _chunks(persons, rows * basis.shape[1]):
        part = by_cell[chunk.start * rows : chunk.stop * rows]
        dense = part.nnz > 0.05 * part.shape[0] * items
        projected = (part.toarray() if dense else part) @ full_basis
        moved = times(spread[chunk], projected.reshape(len(spread[chunk]), rows, len(followed)))
        followed += projected.T @ moved.reshape(projected.shape)
    return followed


def _chunks(count: int, width: int) -> list[slice]:
    size = max(1, _CHUNK_ENTRIES // max(1, width))
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def _person_scores(
    layout: Layout, point: FixedPoint, item_scores: Sequence[sparse.csr_array]
) -> Rows:
    moves = [free_moves(layout, group, p) for group, p in enumerate(point.state.populations)]
    first, rows = np.cumsum([0, *(own.shape[1] for own in moves)]), []
    for block, of_items in zip(point.sweep.blocks, item_scores, strict=True):
        group, weight = block.cells.group, block.cells.weight
        own = weight[:, None] * np.hstack([block.sites.slope, block.scores]) @ moves[group]
        place = sparse.eye_array(own.shape[1], first[-1], k=first[group], format="csr")
        rows.append(sparse.hstack([of_items, sparse.csr_array(own) @ place], format="csr"))
    return rows


def _units(job: Job, point: FixedPoint, by_person: Rows) -> tuple[Rows, Rows]:
    """A row for each sampling unit: those that only this shard has, and those that all have."""
    responses = job.design.responses
    strata = None if responses.stratum is None else Strata(responses, job.workers)
    if responses.replicates:
        share = responses.replicates.changes
    elif responses.cluster is not None:
        count = responses.cluster_count
        share = sparse.eye_array(count, format="csr")[responses.cluster]
        share = share * (1.0 if strata else np.sqrt(count / max(count - 1, 1)))
    else:
        return by_person, []
    blocks = zip(point.sweep.blocks, by_person, strict=True)
    summed: Any = sum(share[block.cells.persons].T @ rows for block, rows in blocks)
    summed = job.workers.pooled(summed)
    return [], [sparse.csr_array(strata.deviations(summed.toarray()) if strata else summed)]


def _made_up_units(layout: Layout, point: FixedPoint, information: Floats) -> sparse.csr_array:
    """Rows whose outer products add the priors, and what the units lack.

    A small group's scores lie closer to 0 than chance would leave them: the fit used up about one
    person for each parameter. The information stands in for those persons.
    """
    roots = [sparse.eye_array(int(layout.free_items.sum())) * np.sqrt(layout.prior_precision)]
    span = slice(0, 0)
    for cells, population in zip(layout.groups, point.state.populations, strict=True):
        spread = free_moves(layout, cells.group, population)[len(population.mean) :]
        span = slice(span.stop, span.stop + spread.shape[1])
        added = information[span, span] * min(1.0, spread.shape[1] / cells.group_size)
        added = (added + added.T) / 2 + spread.T @ population.prior_terms()[1] @ spread
        roots.append(sparse.csr_array(symmetric_root(added)))
    return sparse.csr_array(sparse.block_diag(roots, format="csr"))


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
