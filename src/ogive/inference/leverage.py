"""The bias-reduced sandwich of Bell and McCaffrey (CR2), for few clusters.

The estimates lean towards each cluster, so its score comes out too small, by a factor of
(I − H)^½ for its share H of the information. That share is large only in its own group's
population: in the means and coefficients it is that of generalised least squares, and in the other
moments the cluster's share of the group's weight. A score is split into its regression on the
scores of those moments and a remainder, for which H is the share of the whole sample's weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import coo_array

from ogive.arrays import Floats, Ints
from ogive.compute.matrices import symmetric_root, with_eigenvalues
from ogive.compute.threads import add_up
from ogive.engine.batch import Batch
from ogive.engine.likelihood import Expectation
from ogive.engine.part import Part
from ogive.engine.person_scores import PersonScores
from ogive.engine.visit_part import VisitBatch
from ogive.inference.freedom import Freedom, GroupLeverage, inflation
from ogive.inference.strata import Strata, design_freedom
from ogive.inference.unit_scores import MOST_DENSE_VALUES
from ogive.model.model import Model
from ogive.model.population.population import PopulationModel
from ogive.model.population.random_growth import RandomGrowth

_NEGLIGIBLE = 0.005  # a cluster's share of its group
_MOST_LEVERAGES = (
    1 << 23
)  # values in the clusters' matrices H; past that, coefficients go by weight
_DEPENDENT = 1e-10  # of the largest eigenvalue

# Σ score ⊗ moment score, Σ moment score ⊗ itself, and each cluster's moment scores and information.
_Sums = tuple[Floats, ...]


@dataclass(frozen=True, eq=False)
class _Group:
    """With M moments, of which the first L are means and coefficients, and G clusters."""

    leverage: GroupLeverage
    slopes: Floats  # (parameters, M) of the persons' scores on their scores in the moments
    scores: Floats  # (G, M) the clusters' in the moments
    roots: tuple[Floats, Floats]  # of the information in the L moments, and in the others


class Leverage:
    def __init__(
        self, expectation: Expectation, weight: list[Floats], clusters: list[Ints]
    ) -> None:
        """For each group, its `clusters` and their `weight` there."""
        model, workers = expectation.point.model, expectation.tables.likelihood.workers
        self._responses = responses = model.design.responses
        total = np.bincount(np.concatenate(clusters), np.concatenate(weight))
        self._remainder = inflation(total / total.sum())
        self._unbiasing = 1.0 if responses.stratum is None else Strata(responses, workers).unbiasing

        families = model.families
        located = list(map(_located, families))
        if (
            sum(len(g) * len(own) ** 2 for g, own in zip(clusters, located, strict=True))
            > _MOST_LEVERAGES
        ):
            located = [_located(family, coefficients=False) for family in families]
        persons = PersonScores(expectation)

        def visit(part: Part, batches: Iterator[Batch]) -> tuple[int, _Sums]:
            group = part.group
            sums = _empty(model, group, len(clusters[group]), len(located[group]))
            for batch in batches:
                assert responses.cluster is not None
                row = np.searchsorted(clusters[group], responses.cluster[batch.persons])
                _add(sums, persons, part, batch, row, located[group])
            return group, sums

        totals = [_empty(model, g, len(clusters[g]), len(own)) for g, own in enumerate(located)]
        for group, sums in persons.map(visit):
            totals[group] = add_up(totals[group], sums)
        self._groups = [
            _group(*own)
            for own in zip(workers.pooled(tuple(totals)), located, clusters, weight, strict=True)
            if len(own[1])
        ]

    def rescaled(self, scores: Floats) -> Floats:
        """From the clusters' scores (clusters, parameters) to rows whose products are unbiased."""
        rows = scores * self._remainder[:, None]
        for group in self._groups:
            own, (root, _) = group.leverage, group.roots
            located, others = np.split(group.scores, [len(root)], axis=1)
            factors = with_eigenvalues(own.located, inflation)
            whitened = located @ np.linalg.pinv(root, _DEPENDENT**0.5, hermitian=True)
            wanted = np.c_[
                (factors @ whitened[..., None])[..., 0] @ root,
                others * inflation(own.share)[:, None],
            ]
            given = group.scores * self._remainder[own.clusters, None]
            rows[own.clusters] += (wanted - given) @ group.slopes.T
        return rows

    def freedom(self, bread: Floats) -> Freedom:
        """That of the rows of `bread`, which are rows of the inverse of the information."""
        loadings = [bread @ group.slopes @ block_diag(*group.roots) for group in self._groups]
        count = self._responses.cluster_count
        return Freedom(
            tuple(group.leverage for group in self._groups),
            tuple(loadings),
            np.broadcast_to(self._unbiasing, count),
            design_freedom(self._responses),
        )


def cluster_leverage(expectation: Expectation) -> Leverage | None:
    """None without clusters, where each is negligible, and where they are too many to hold."""
    model, workers = expectation.point.model, expectation.tables.likelihood.workers
    responses, moments = model.design.responses, sum(family.moments for family in model.families)
    count, groups = responses.cluster_count, len(model.families)
    if (
        responses.cluster is None
        or responses.schools  # H below takes a cluster's persons as independent
        or max(count, moments) * model.size > MOST_DENSE_VALUES
        or count < 2
    ):
        return None
    by_person = responses.weight_or_ones, (responses.group, responses.cluster)
    cells = workers.pooled(coo_array(by_person, (groups, count)).tocsr())
    cells.sum_duplicates()
    rows = list(map(slice, cells.indptr[:-1], cells.indptr[1:]))
    weight, clusters = (
        [cells.data[row] for row in rows],
        [cells.indices[row].astype(int) for row in rows],
    )
    if not model.design.regressors and all(own.max() < _NEGLIGIBLE * own.sum() for own in weight):
        return None
    return Leverage(expectation, weight, clusters)


def _located(family: PopulationModel, coefficients: bool = True) -> Ints:
    """Its means and coefficients, among its moments. Real time's means are its intercepts."""
    if isinstance(family, RandomGrowth):
        return np.arange(
            0, family.visits.kept.size, 1 if coefficients else len(family.visits.centre)
        )
    later = np.arange(family.axes * (1 + family.axes), family.moments - family.shapes)
    return np.append(np.arange(family.axes), later if coefficients else later[:0])


def _empty(model: Model, group: int, clusters: int, located: int) -> _Sums:
    moments = model.families[group].moments
    shapes = (
        (model.size, moments),
        (moments, moments),
        (clusters, moments),
        (clusters, located, located),
    )
    return tuple(map(np.zeros, shapes))


def _add(
    sums: _Sums, persons: PersonScores, part: Part, batch: Batch, row: Ints, located: Ints
) -> None:
    """`row` is each person's cluster among those of the group."""
    mixed, products, scores, information = sums
    (count, axes), family = batch.score.shape, batch.grid.population.family
    outside = np.reshape(batch.outside, (-1, 1))  # a factor of the scores, and not of the weights
    own, weight = np.zeros((count, len(products))), batch.weight[:, None] / outside
    own[:, part.moments] = part.moment_scores(batch) * outside
    if isinstance(family, RandomGrowth):  # its terms are in the user's units, however unlike
        own[:, : len(family.whitener)] @= family.whitener
    for each in persons.entries(part, batch):
        place = each.parameter, np.searchsorted(batch.persons, each.person)
        mixed += np.asarray(coo_array((part.sign * each.value, place), (len(mixed), count)) @ own)
    products += own.T @ (weight * own)
    np.add.at(scores, row, part.sign * weight * own)

    design = _design_matrix(part, batch)[:, :, located]
    curvature = batch.whole_curvature() if isinstance(batch, VisitBatch) else batch.curvature
    weighted = part.sign * batch.weight[:, None, None] * curvature @ design
    weighted = weighted.reshape(-1, len(located))
    person, axis, column = np.nonzero(design)
    place = row[person] * len(located) + column, person * axes + axis
    shape = len(scores) * len(located), len(weighted)
    information += (coo_array((design[design != 0], place), shape) @ weighted).reshape(
        information.shape
    )


def _design_matrix(part: Part, batch: Batch) -> Floats:
    """(n, T, moments or the first of them) how each person's prior means move with the moments."""
    (count, axes), grid, own = batch.score.shape, batch.grid, batch.grid.population
    if isinstance(own.family, RandomGrowth):
        assert grid.row is not None
        visits, whitener = own.family.visits, own.family.whitener
        by_scale = whitener.reshape(*visits.kept.shape, -1)[visits.scale] / own.sd[:, None, None]
        terms = visits.terms[grid.row[batch.persons]][:, visits.wave]
        return np.asarray((terms.swapaxes(0, 1) @ by_scale).swapaxes(0, 1))
    means = np.broadcast_to(np.eye(axes, axes * (1 + axes)), (count, axes, axes * (1 + axes)))
    moves = grid.pull_back(batch.persons, means)
    design = np.zeros((count, axes, own.family.moments))
    design[:, :, part.moments[: moves.shape[2]]] = moves
    return design


def _group(sums: _Sums, located: Ints, clusters: Ints, weight: Floats) -> _Group:
    mixed, products, scores, information = sums
    others = np.setdiff1d(np.arange(len(products)), located)
    order, root = np.r_[located, others], symmetric_root(information.sum(axis=0))
    whitener = np.linalg.pinv(root, _DEPENDENT**0.5, hermitian=True)
    slopes = mixed @ np.linalg.pinv(products, _DEPENDENT, hermitian=True)
    return _Group(
        GroupLeverage(clusters, whitener @ information @ whitener, weight / weight.sum()),
        slopes[:, order],
        scores[:, order],
        (root, symmetric_root(products[np.ix_(others, others)])),
    )
