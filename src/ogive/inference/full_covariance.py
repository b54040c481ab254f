"""The sampling covariance from the whole information matrix."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ogive.arrays import Floats
from ogive.compute.matrices import positive, with_eigenvalues
from ogive.engine.likelihood import Expectation
from ogive.engine.person_scores import PersonScores
from ogive.inference.differences import (
    Maximum,
    beyond_louis,
    differences,
    is_all_differenced,
    most_passes,
)
from ogive.inference.group_covariance import BlocksPlusLowRank, Covariance
from ogive.inference.information import InformationPass, has_site_alone
from ogive.inference.missing_information import MissingInformation, missing_information
from ogive.inference.school_response import school_hessian
from ogive.inference.unit_scores import UnitScores
from ogive.inference.weak_directions import exact_where_weak
from ogive.model.block_matrix import BlockMatrix
from ogive.model.factor_axes import FactorAxes
from ogive.model.model import Model

_FLAT = 1e-9  # an eigenvalue of the information, once its diagonal is 1
_TOLERATED = 0.01  # the variance left over, times the parameter's own, over an item
# With many sites, a person costs the square of the parameters many times over. Past this many
# parameters × answers the outer product of scores stands in, provided that persons far outnumber
# parameters.
_MOST_CELLS, _PERSONS_PER_PARAMETER = 3e8, 10
_STIFF = 100.0
_THREADED = 500  # parameters
# Parameters. Likelihood-ratio tests under a sandwich are closer with the whole matrix.
_MANY_IN_GROUPS, _MANY_UNDER_SANDWICH = 500, 2000


@dataclass(frozen=True, eq=False)
class ParameterCovariance:
    items: BlockMatrix
    population: Covariance  # over all groups' parameters
    whole: Covariance | None = None
    # Of a sandwich J⁻¹KJ⁻¹: J⁻¹, and tr(J⁻¹K).
    naive: Covariance | None = None
    effective_parameters: float | None = None
    bread: Covariance | None = None  # the groups' rows of J⁻¹
    low_rank: BlockMatrix | None = None  # among the items, in the low-rank form

    def among_items(self, vectors: Floats) -> Floats:
        """Multiply the items' covariance into (item parameters, n)."""
        if self.low_rank or self.whole is None:
            return (self.low_rank or self.items) @ vectors
        return self.whole[: len(vectors), : len(vectors)] @ vectors


def uses_outer_product(model: Model) -> bool:
    responses = model.design.responses
    many = model.sites.are_many and responses.answer_count * model.size > _MOST_CELLS
    many &= responses.schools is None  # whose persons' scores are not independent
    return many and responses.person_count > _PERSONS_PER_PARAMETER * model.size


def dense_size(maximum: Maximum, sandwich: bool) -> int:
    """How many parameters need a whole matrix: all, or the items' where each of many groups can be
    eliminated on its own."""
    model = maximum.expectation.point.model
    are_tied = not model.sites.are_axes or model.design.responses.schools
    many = _MANY_UNDER_SANDWICH if sandwich else _MANY_IN_GROUPS
    if model.size - model.items.size <= many or are_tied or uses_outer_product(model):
        return model.size
    return model.size if beyond_louis(maximum)[model.items.size :].any() else model.items.size


def inverse_information(
    maximum: Maximum, scores: UnitScores | None, progress: Callable[[str], None]
) -> Covariance:
    """The inverse of minus the Hessian of the log posterior, over the engine's parameters.

    Also fills `scores`. A steep item's score is nearly a step, which no polynomial follows. Where
    the variance left over could matter beside the item's errors, it is differenced too.
    """
    expectation, point = maximum.expectation, maximum.expectation.point
    model, needed = point.model, beyond_louis(maximum)
    prior = maximum.prior.information(point.item_values, exact=True)
    size, beyond = dense_size(maximum, bool(scores)), np.zeros(model.items.size)
    is_whole = size == model.size and not uses_outer_product(model)
    exact = maximum.exact_gradient() if is_whole else None
    information, groups = np.zeros((size, model.size)), list[Floats]()
    if not (uses_outer_product(model) or is_all_differenced(model)):
        visit = InformationPass(expectation)
        information, beyond, groups = observed_information(visit, prior, scores, size)
        if model.has_end_class:  # the populations' rows and columns are differenced below
            information -= PersonScores(expectation).outer_product(between_classes=True)
    elif scores:
        persons = PersonScores(expectation)
        for entries in persons.map(
            lambda part, batches: [e for b in batches for e in persons.entries(part, b)]
        ):
            scores.add(entries)
    if uses_outer_product(model):
        information, needed = outer_information(expectation, prior), np.zeros_like(needed)
    elif point.item_jacobian:
        information = point.pull_back(point.pull_back(information).T).T
        pull = maximum.engine_gradient
        model.items.matrix(
            [-k.hessian_term(point.values[k.index], pull[k.index]) for k in model.items.blocks]
        ).add_to(information)
    if needed.any():
        information = differences(maximum, needed, progress).mend(information)

    held = FactorAxes(point).rotated() if model.factors else None

    def inverted(information: Floats) -> Covariance:
        # BLAS's threads change the rounding, so they are kept for matrices that need them.
        workers = expectation.tables.likelihood.workers
        with workers.threaded_blas() if size > _THREADED else nullcontext():
            if groups:
                return _invert_by_groups(model, information, groups)
            return invert_information(model, information, held)

    inverse = inverted(information)
    item = model.items.item
    is_exact = needed[: len(item)] | has_site_alone(model)[item]
    doubt = np.bincount(item, np.abs(beyond) * ~is_exact * inverse.diagonal()[: len(item)])[item]
    affordable = most_passes(model)
    if len(doubtful := np.argsort(-doubt)[: min(affordable, (doubt > _TOLERATED).sum())]):
        steep = differences(maximum, np.isin(np.arange(model.size), doubtful), progress)
        inverse = inverted(information := steep.mend(information))
    if exact:
        inverse = exact_where_weak(point, exact, information, inverse, inverted, progress)
    if not (jacobian := point.item_jacobian):
        return inverse

    def for_engine(rows: Floats) -> Floats:
        return np.vstack([jacobian @ rows[: len(item)], rows[len(item) :]])

    if isinstance(inverse, BlocksPlusLowRank):
        return replace(inverse, left=for_engine(inverse.left), right=for_engine(inverse.right))
    return for_engine(for_engine(inverse).T)


def outer_information(expectation: Expectation, prior: BlockMatrix) -> Floats:
    """The outer product of the persons' scores with the prior's, in the optimiser's parameters."""
    point, model = expectation.point, expectation.point.model
    information = PersonScores(expectation).outer_product()
    if any(part.sign < 0 for part in expectation.tables.likelihood.parts):
        information = positive(information, 0.0)  # a difference of sums of squares need not be
    prior.add_to(information)
    information = point.pull_back(point.pull_back(information).T)
    # Scores vanish at a boundary. There the curvature of the parameterisation is all there is.
    for population, gradient, span in zip(
        point.populations, expectation.moment_gradients, model.spans, strict=True
    ):
        information[span, span] += positive(population.hessian_term(gradient), 0.0)
    effects = np.flatnonzero(model.items.is_effect)
    information[effects, effects] += np.abs(
        point.pull_back(expectation.gradient)[effects] / point.values[effects]
    )
    return information


def observed_information(
    visit: InformationPass, prior: BlockMatrix, scores: UnitScores | None, size: int | None = None
) -> tuple[Floats, Floats, list[Floats]]:
    """By Louis's identity, with the variance of each item parameter's score that it leaves over.

    It has the first `size` rows. If those are only the items', each group's own block comes last.
    """
    model, size = visit.model, size or visit.model.size
    half, band = np.zeros((size, model.size)), visit.empty_band()
    own = tuple(np.zeros((family.size,) * 2) for family in model.families)

    def add(missing: MissingInformation) -> None:
        missing.take_from(half, own[missing.share.part.group])
        missing.share.add_band(band)
        if scores:
            scores.add(missing.entries)

    information, band, own = visit.sum_over_persons(
        lambda share: missing_information(model, share, bool(scores)), add, (half, band, own)
    )
    information[:, :size] += information[:, :size].T
    direct, beyond = visit.direct_information(band)
    (direct + prior).add_to(information)
    groups = [(k + k.T) / 2 - bend for k, bend in zip(own, visit.hessian_terms(), strict=True)]
    for span in model.spans if size == model.size else ():
        information[span, span] += groups.pop(0)
    if schools := visit.expectation.tables.schools:
        information -= school_hessian(visit.expectation, schools)
    left_over = np.concatenate([m.diagonal(0, 1, 2) for m in beyond.matrices], axis=None)
    return information, left_over, groups


def _invert_by_groups(model: Model, rows: Floats, groups: list[Floats]) -> BlocksPlusLowRank:
    """From the items' rows of the information, and each group's own block."""
    size, blocks = len(rows), [np.linalg.inv(positive(own)) for own in groups]
    own = sparse.csr_array(sparse.block_diag([sparse.csr_array((size, size)), *blocks]))
    moves = np.eye(model.size, size) - own @ rows.T  # of everything, as the items move
    return BlocksPlusLowRank(own, moves @ invert_information(model, rows @ moves), moves)


def invert_information(model: Model, information: Floats, held: Floats | None = None) -> Floats:
    """The inverse in the directions that are free. Along a flat one the variance is enormous.

    `held` (conditions, parameters) has further combinations that do not move.
    """
    if held is not None:
        held = held / np.linalg.norm(held, axis=1, keepdims=True)
        # Any stiffness along them gives the same result, and this one takes away flat directions.
        stiffness = _STIFF * np.abs(information.diagonal()).mean()
        inverse = invert_information(model, information + stiffness * held.T @ held)
        moved = inverse @ held.T
        return np.asarray(inverse - moved @ np.linalg.solve(held @ moved, moved.T))
    items = model.items
    free = np.append(items.moves, np.ones(len(information) - items.size, bool))
    tied = free[: items.size].sum() > items.free  # some constraint involves two parameters
    if tied:
        information = _project(model, information)
        identity = items.matrix(
            [np.tile(np.eye(k.width), (len(k.items), 1, 1)) for k in items.blocks]
        )
        (identity - items.projector).add_to(information)
    for span in model.spans if len(information) == model.size else ():
        # A singular covariance has directions that change nothing. They only need a positive size.
        information[span, span] = positive(information[span, span])
    if not free.all():
        information = information[np.ix_(free, free)]

    inverse = _symmetric_inverse(information)
    if not free.all():
        inverse, compact = np.zeros((len(free),) * 2), inverse
        inverse[np.ix_(free, free)] = compact
    return _project(model, inverse) if tied else inverse


def full_covariance(
    maximum: Maximum, scores: UnitScores | None, progress: Callable[[str], None]
) -> ParameterCovariance:
    """The inverse of the information or, with scores, the sandwich."""
    point, model = maximum.expectation.point, maximum.expectation.point.model
    covariance, naive, effective = inverse_information(maximum, scores, progress), None, None
    if scores:
        naive, meat = covariance, scores.cross_product(isinstance(covariance, BlocksPlusLowRank))
        prior = maximum.prior.information(point.item_values).scaled(model.times_counted)
        blocks = [sparse.csr_array(own.log_prior[2]) for own in point.populations]
        meat = meat + sparse.csr_array(sparse.block_diag([prior.as_sparse(), *blocks]))
        if isinstance(naive, BlocksPlusLowRank):
            covariance, effective = naive.around(meat)
        else:
            with maximum.expectation.tables.likelihood.workers.threaded_blas():
                covariance, effective = naive @ meat @ naive, float(np.vdot(naive, meat))
    groups = slice(model.items.size, model.spans[-1].stop)
    of_items = BlockMatrix.diagonal_of(model.items.blocks, covariance)
    bread = None if naive is None else naive[groups, :]
    return ParameterCovariance(
        of_items, covariance[groups, groups], covariance, naive, effective, bread
    )


def _project(model: Model, matrix: Floats) -> Floats:
    size = model.items.size
    for _ in range(2):
        matrix = np.vstack([model.items.projector @ matrix[:size], matrix[size:]]).T
    return matrix


def _symmetric_inverse(matrix: Floats) -> Floats:
    if not matrix.size:
        return matrix
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if not failed:
        lower, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
        inverse = np.asarray(lower + lower.T)
        np.fill_diagonal(inverse, lower.diagonal())
        return inverse
    scale = 1 / np.sqrt(np.abs(matrix.diagonal()) + 1e-300)
    scales = np.outer(scale, scale)
    return with_eigenvalues(matrix * scales, lambda values: 1 / values.clip(_FLAT)) * scales
