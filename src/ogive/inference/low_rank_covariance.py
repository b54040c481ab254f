"""The sampling covariance where the information matrix is too large to hold.

Items inform each other only through the persons' θ, in a few directions, chief among them the shift
and stretch of each axis. So the inverse is that of the diagonal blocks, corrected within a Krylov
space that starts from those directions. The matrix itself is only ever multiplied into vectors.
"""

from collections.abc import Callable
from itertools import chain

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, orth

from ogive.arrays import Floats
from ogive.compute.matrices import positive, with_eigenvalues
from ogive.engine.part import PersonBlock
from ogive.engine.person_scores import ScoreEntries
from ogive.inference.coefficients import Coefficients
from ogive.inference.differences import Maximum, beyond_louis, differences
from ogive.inference.full_covariance import ParameterCovariance
from ogive.inference.group_covariance import BlocksPlusLowRank
from ogive.inference.information import InformationPass, Share, Terms
from ogive.inference.unit_scores import UnitScores
from ogive.model.block_matrix import BlockMatrix

_MOST_STEPS = 12
_SETTLED = 1e-3  # change in any variance over one step
# Where θ's posterior variance is this small a share, Louis's identity finds the information in
# origin and unit as the difference of two vast sums, and loses it in the error of the grid.
_ALL_BUT_KNOWN = 1e-3
_PROBES = 24  # random starts, for weak links that no axis accounts for
_MOST_KEPT = (
    1 << 26
)  # values of the batches' factors, which are otherwise worked out again at each step

Factors = tuple[Coefficients, Floats, Floats]  # of a batch: see Terms
Kept = dict[PersonBlock, list[Factors]]  # by each share's first block


def low_rank_covariance(
    maximum: Maximum,
    scores: UnitScores | None,
    progress: Callable[[str], None],
    must_settle: bool = False,
) -> ParameterCovariance | None:
    """For sites that are the axes, and constraints that are linear in the engine's parameters.

    With `must_settle` it stands for the whole matrix, and is None if the variances still move after
    the last step, as they do along a chain of booklets.
    """
    tables, model = maximum.expectation.tables, maximum.expectation.point.model
    is_sharp = tables.slot_noise.max() < _ALL_BUT_KNOWN * tables.point.sd.min() ** 2
    if (is_sharp and not scores) or not model.items.free + model.size - model.items.size:
        whole, among_groups = maximum.covariance_given_scores()
        return ParameterCovariance(whole.diagonal(), among_groups, low_rank=whole)
    visit, item_prior, modes = InformationPass(maximum.expectation), maximum.prior, maximum.modes
    items, values = visit.model.items, visit.expectation.point.item_values
    band, population, kept = _diagonal(visit, scores)
    missing, direct = (
        visit.own_missing(band),
        visit.direct_information(band)[0] + item_prior.information(values, exact=True),
    )

    def by_louis(vectors: Floats, among_groups: Floats = population) -> Floats:
        own = np.vstack([direct @ vectors[: items.size], among_groups @ vectors[items.size :]])
        return own - _times_missing(visit, vectors, kept)

    times_information: Callable[[Floats], Floats] = by_louis
    if (shaped := beyond_louis(maximum)).any():
        exact = differences(maximum, shaped, progress)
        times_information = exact.mended(by_louis)
        half = exact.images[items.size :] @ exact.directions[items.size :].T
        population = (half + half.T) / 2
    own_root, shared = (direct - missing).within_items(_inverse_root), items.shared
    shared_root = _inverse_root(shared.T @ ((direct - missing) @ shared))
    item_root, population_root = (
        own_root.plus(shared @ shared_root, shared),
        _inverse_root(population),
    )

    def unwhiten(vectors: Floats, root: BlockMatrix = item_root) -> Floats:
        return np.vstack([root @ vectors[: items.size], population_root @ vectors[items.size :]])

    probes = np.random.default_rng(0).normal(size=(items.size, _PROBES))
    starts = np.c_[item_root @ ((direct - missing) @ modes), items.own @ probes, shared]
    newest = block_diag(
        orth(starts / np.linalg.norm(starts, axis=0).clip(1e-300)), np.eye(len(population))
    )
    basis, images = np.zeros((2, visit.model.size, 0))
    variance = np.ones(visit.model.size)
    for _ in range(_MOST_STEPS):
        image = unwhiten(times_information(unwhiten(newest)))
        basis, images = np.c_[basis, newest], np.c_[images, image]
        small = basis.T @ images
        core = np.linalg.inv(positive((small + small.T) / 2)) - np.eye(len(small))
        previous, variance = variance, 1 + ((basis @ core) * basis).sum(axis=1)
        if np.abs(variance / previous - 1).max() < _SETTLED:
            break
        for _ in range(2):  # once leaves rounding errors that grow from step to step
            image = image - basis @ (basis.T @ image)
        vectors, sizes, _ = np.linalg.svd(image, full_matrices=False)
        if not (newest := vectors[:, sizes > 1e-6]).size:
            break
    else:
        if must_settle:
            return None

    # The covariance is `blocks` + left @ rightᵀ + right @ leftᵀ.
    blocks = items.matrix([root @ root for root in own_root.matrices])
    along = basis[: items.size].T @ shared
    core += along @ along.T  # the directions that items share, which `blocks` leaves out
    among_groups, right = population_root @ population_root, unwhiten(basis)
    left, bread = right @ core / 2, None
    if scores:
        bread = np.pad(among_groups, [(0, 0), (items.size, 0)]) + 2 * left[items.size :] @ right.T
        matrix, spread = scores.matrix(), right @ core
        prior = item_prior.information(values).scaled(visit.model.times_counted)
        filled = scores.over_units(matrix.T @ (matrix @ spread))
        filled[: items.size] += prior @ spread[: items.size]
        left = unwhiten(unwhiten(filled, own_root), own_root) + right @ (spread.T @ filled) / 2
        meats = []
        for block in items.blocks:
            columns = [matrix[:, block.index[:, column]] for column in range(block.width)]
            products = [[(one * other).sum(axis=0) for one in columns] for other in columns]
            meats.append(scores.over_units(np.array(products)).transpose(2, 0, 1))
        pairs = zip(blocks.matrices, (items.matrix(meats) + prior).matrices, strict=True)
        terms = tuple((blocks @ one, blocks @ other) for one, other in prior.terms)
        blocks = BlockMatrix(items.blocks, [bread @ meat @ bread for bread, meat in pairs], terms)
        by_unit = matrix[:, items.size :] @ among_groups
        among_groups = scores.over_units(by_unit.T @ by_unit)
    own, groups = slice(items.size), slice(items.size, None)
    among_items = blocks.plus(left[own], right[own]).plus(right[own], left[own])
    half, joint = left[groups] @ right[groups].T, None
    if must_settle:
        alone = sparse.block_diag([*chain(*blocks.matrices), sparse.csr_array(among_groups)])
        joint = BlocksPlusLowRank(sparse.csr_array(alone), np.c_[left, right], np.c_[right, left])
    return ParameterCovariance(
        among_items.diagonal(),
        among_groups + half + half.T,
        joint,
        bread=bread,
        low_rank=among_items,
    )


def _inverse_root(matrices: Floats) -> Floats:
    return with_eigenvalues(matrices, lambda values: abs(values).clip(1e-9) ** -0.5)


def _factors(terms: Terms) -> Factors:
    return terms.coefficients, terms.cross(), terms.coupling


def _diagonal(visit: InformationPass, scores: UnitScores | None) -> tuple[Floats, Floats, Kept]:
    """The band of Share.add_band, the information in the groups' parameters, and the factors of
    each share that has room for them."""
    blocks, kept = visit.expectation.tables.blocks, Kept()
    room = _MOST_KEPT / max(sum(len(block.weight) for _, block, _ in blocks), 1)  # for a person

    def summed(share: Share) -> tuple[Share, Floats, list[ScoreEntries]]:
        own, entries = np.zeros((len(share.jacobian),) * 2), []
        factors, has_room = list[Factors](), True
        for terms in share.terms():
            own += terms.moment_information()
            entries += share.entries(terms.batch) if scores else []
            values = (
                terms.coefficients.values.size + terms.response.cross.size + terms.coupling.size
            )
            has_room &= values <= room * len(terms.batch.weight)
            factors = [*factors, _factors(terms)] if has_room else []
        kept[share.blocks[0]] = factors
        return share, share.sign * share.jacobian.T @ own @ share.jacobian, entries

    size = visit.model.items.size
    band, population = visit.empty_band(), np.zeros((visit.model.size - size,) * 2)

    def add(result: tuple[Share, Floats, list[ScoreEntries]]) -> None:
        share, own, entries = result
        share.add_band(band)
        within = slice(share.span.start - size, share.span.stop - size)
        population[within, within] += own
        if scores:
            scores.add(entries)

    band, population = visit.sum_over_persons(summed, add, (band, population))
    return band, population - block_diag(*visit.hessian_terms()), kept


def _times_missing(visit: InformationPass, vectors: Floats, kept: Kept) -> Floats:
    """Multiply by the missing information, without the groups' own blocks."""

    def multiplied(share: Share) -> tuple[Share, Floats, Floats]:
        own, group = vectors[share.scores.parameter], share.jacobian @ vectors[share.span]
        by_column, by_group = np.zeros(own.shape), np.zeros(group.shape)
        batches = kept[share.blocks[0]] or map(_factors, share.terms(with_band=False))
        for coefficients, cross, coupling in batches:
            moved = coefficients.times(own)
            low = moved[: len(cross)]
            by_group += np.tensordot(cross, low, ([0, 1, 2], [0, 1, 2]))
            low[:] = np.einsum("nacbd,dnbv->cnav", coupling, low, optimize=True) + cross @ group
            by_column += coefficients.transposed_times(moved)
        return share, share.sign * by_column, share.sign * share.jacobian.T @ by_group

    product = np.zeros(vectors.shape)

    def add(result: tuple[Share, Floats, Floats]) -> None:
        share, by_column, by_group = result
        for columns in map(slice, share.scores.axis_start[:-1], share.scores.axis_start[1:]):
            product[share.scores.parameter[columns]] += by_column[columns]
        product[share.span] += by_group

    return visit.sum_over_persons(multiplied, add, product)
