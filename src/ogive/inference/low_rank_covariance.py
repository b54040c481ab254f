"""The sampling covariance where the information matrix is too large to hold.

Items inform each other only through the persons' θ, in a few directions, chief among them the shift
and stretch of each axis. So the inverse is that of the diagonal blocks, corrected within a Krylov
space that starts from those directions. The matrix itself is only ever multiplied into vectors.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import block_diag, orth

from ogive.arrays import Floats
from ogive.estimators.metric import positive
from ogive.inference.full_covariance import ParameterCovariance
from ogive.inference.information import Band, InformationPass, Terms
from ogive.inference.unit_scores import ScoreEntries, UnitScores, score_entries
from ogive.model.item_parameters import ItemBlocks
from ogive.posterior.batch import DEGREES

_MOST_STEPS = 12
_SETTLED = 1e-3  # change in any variance over one step
_PROBES = 24  # random starts, for weak links that no axis accounts for


def low_rank_covariance(
    visit: InformationPass, prior: ItemBlocks, scores: UnitScores | None, modes: Floats
) -> ParameterCovariance:
    """`modes` (item parameters, ranks) are the item changes that mimic shifts and stretches."""
    items = visit.model.items
    band, population = _diagonal(visit, scores)
    missing = band.blocks(first_degree=1)
    direct = visit.complete_information() - visit.unprojected(band) + prior
    item_root = items.blocks([_inverse_root(m) for m in (direct - missing).free_part().matrices])
    population_root = _inverse_root(population)

    def unwhiten(vectors: Floats) -> Floats:
        own = items.projector @ (item_root @ vectors[: items.size])
        return np.vstack([own, population_root @ vectors[items.size :]])

    def times_information(vectors: Floats) -> Floats:
        own = np.vstack([direct @ vectors[: items.size], population @ vectors[items.size :]])
        return own - _times_missing(visit, vectors)

    probes = np.random.default_rng(0).normal(size=(items.size, _PROBES))
    starts = items.projector @ np.c_[item_root @ ((direct - missing) @ modes), probes]
    block = block_diag(
        orth(starts / np.linalg.norm(starts, axis=0).clip(1e-300)), np.eye(len(population))
    )
    basis, images = np.zeros((2, visit.model.size, 0))
    variance = np.ones(visit.model.size)
    for _ in range(_MOST_STEPS):
        image = unwhiten(times_information(unwhiten(block)))
        basis, images = np.c_[basis, block], np.c_[images, image]
        small = basis.T @ images
        core = np.linalg.inv(positive((small + small.T) / 2)) - np.eye(len(small))
        previous, variance = variance, 1 + ((basis @ core) * basis).sum(axis=1)
        if np.abs(variance / previous - 1).max() < _SETTLED:
            break
        for _ in range(2):  # once leaves rounding errors that grow from step to step
            image = image - basis @ (basis.T @ image)
        vectors, sizes, _ = np.linalg.svd(image, full_matrices=False)
        if not (block := vectors[:, sizes > 1e-6]).size:
            break

    # The covariance is `blocks` + left @ rightᵀ + right @ leftᵀ.
    blocks = items.blocks(
        [
            k.projector @ r @ r @ k.projector
            for k, r in zip(items.kinds, item_root.matrices, strict=True)
        ]
    )
    among_groups, right = population_root @ population_root, unwhiten(basis)
    left = right @ core / 2
    if scores:
        matrix, spread = scores.matrix(), right @ core
        prior = prior.scaled(visit.model.times_counted)
        filled = scores.over_units(matrix.T @ (matrix @ spread))
        filled[: items.size] += prior @ spread[: items.size]
        left = unwhiten(unwhiten(filled)) + right @ (spread.T @ filled) / 2
        fillings = []
        for kind in items.kinds:
            columns = [matrix[:, kind.index[:, column]] for column in range(kind.width)]
            products = [[(one * other).sum(axis=0) for one in columns] for other in columns]
            fillings.append(scores.over_units(np.array(products)).transpose(2, 0, 1))
        pairs = zip(blocks.matrices, (items.blocks(fillings) + prior).matrices, strict=True)
        blocks = items.blocks([bread @ filling @ bread for bread, filling in pairs])
        own = matrix[:, items.size :] @ among_groups
        among_groups = scores.over_units(own.T @ own)
    halves = [left[k.index] @ right[k.index].transpose(0, 2, 1) for k in items.kinds]
    half = left[items.size :] @ right[items.size :].T
    corrections = items.blocks([each + each.transpose(0, 2, 1) for each in halves])
    return ParameterCovariance(blocks + corrections, among_groups + half + half.T)


def _inverse_root(matrices: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    sizes = np.maximum(np.abs(values), 1e-9)
    return np.asarray((vectors / np.sqrt(sizes)[..., None, :]) @ vectors.swapaxes(-1, -2))


def _diagonal(visit: InformationPass, scores: UnitScores | None) -> tuple[Band, Floats]:
    """Each item's own missing information, and the information in the groups' parameters."""
    items = visit.model.items

    def share(
        number: int, batches: Iterator[Terms]
    ) -> tuple[slice, Band, Floats, list[ScoreEntries]]:
        span, band, entries = visit.span(number), Band(items), []
        own = np.zeros((span.stop - span.start,) * 2)
        for terms in batches:
            band.add(terms)
            own += terms.population_information()
            entries += score_entries(terms, span) if scores else []
        return span, band, own, entries

    band, population = Band(items), np.zeros((visit.model.size - items.size,) * 2)
    for span, own_band, own, entries in visit.map(share):
        band.values += own_band.values
        within = slice(span.start - items.size, span.stop - items.size)
        population[within, within] += own
        if scores:
            scores.add(entries)
    band.values, population = visit.workers.pooled((band.values, population))
    return band, population - block_diag(*visit.bends())


def _times_missing(visit: InformationPass, vectors: Floats) -> Floats:
    """Multiply by the missing information, without the groups' own blocks."""

    def share(number: int, batches: Iterator[Terms]) -> Floats:
        span, product = visit.span(number), np.zeros(vectors.shape)
        for terms in batches:
            coupled = slice(terms.degrees * len(terms.batch.persons))
            moved = [p.matrix(DEGREES) @ vectors[p.parameters] for p in terms.projections]
            for axis, projection in enumerate(terms.projections):
                cross, echo = terms.cross(axis), moved[axis].copy()
                echo[coupled] = cross @ vectors[span]
                for other, each in enumerate(moved):
                    echo[coupled] += terms.couple(axis, other, each[coupled])
                product[projection.parameters] += projection.matrix(DEGREES).T @ echo
                product[span] += cross.T @ moved[axis][coupled]
        return product

    return visit.workers.pooled(sum(visit.map(share), np.zeros(vectors.shape)))
