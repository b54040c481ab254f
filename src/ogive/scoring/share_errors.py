"""The error of a share that is a mean of posterior probabilities.

It has two uncorrelated parts. One is that of the share which the fitted population implies, by the
delta method. The other is that of the probabilities' residuals given all that was estimated.
"""

from collections.abc import Sequence

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.statistics import cross_products
from ogive.compute.threads import Workers
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.engine.person_scores import PersonScores
from ogive.engine.wave_weights import weights_in
from ogive.estimation.estimates import Estimates
from ogive.model.design import Design
from ogive.model.item_prior import ItemPrior
from ogive.model.stated_prior import parse_prior
from ogive.results.fitted_model import Analysis
from ogive.scoring.posteriors import Sample

_PERSONS_PER_PARAMETER, _MOST_PRODUCTS = 4, 3e10  # for a regression on the persons' scores
_DEPENDENT = 1e-8  # of the largest eigenvalue
_BATCH_VALUES = 1 << 20


def wave_weight(design: Design, group: int, wave: int) -> Floats:
    """The group's weights in a wave. If they change, those who stayed stand for those who left."""
    by_wave = weights_in(design, wave)
    weight = design.responses.weight_or_ones if by_wave is None else by_wave
    return weight[design.group_persons[group]]


def shares_and_residuals(
    chances: Floats, moments: Sequence[Floats], weight: Floats, workers: Workers
) -> tuple[Floats, Floats]:
    """The weighted means of probabilities (n, k), and each person's term in their error, given the
    posterior `moments` whose means the fit has estimated."""
    given = np.column_stack([np.ones(len(weight)), *moments])
    sums = cross_products(workers, weight[:, None] * given, np.c_[given, chances])
    among, with_chances = np.split(sums, [len(sums)], axis=1)
    fitted = given @ np.linalg.lstsq(among, with_chances)[0]
    return with_chances[0] / sums[0, 0], weight[:, None] * (chances - fitted) / sums[0, 0]


def left_by_items(analysis: Analysis, sample: Sample, terms: Sequence[Floats]) -> Floats | float:
    """The part of each error's variance that remains once the items have been estimated too.

    `terms` has each group's (n, k) from `shares_and_residuals`. On a short test the items
    follow much of whatever is uneven in the sample. Where the regression on the persons' scores
    that shows this does not apply, or costs too much, all is taken to remain.
    """
    responses, point = sample.design.responses, sample.expectation.point
    size, items = point.model.size, point.model.items
    count, weight = responses.person_count, responses.weight_or_ones
    if (
        count < _PERSONS_PER_PARAMETER * size
        or count * size**2 > _MOST_PRODUCTS
        or responses.wave_factor is not None
        or responses.schools
        or responses.ratings
    ):
        return 1.0
    persons, row = PersonScores(sample.expectation), sample.design.row_in_group
    edges = np.cumsum([0, *(own.shape[1] for own in terms)])

    def products(part: Part, block: PersonBlock, table: PatternTable) -> tuple[Floats, ...]:
        sums = np.zeros((size, size)), np.zeros((size, edges[-1])), np.zeros(edges[-1])
        among, mixed, squares = sums
        own = slice(*edges[part.group : part.group + 2])
        for batch in part.batches(block, table, False, max(32, _BATCH_VALUES // size)):
            root = np.sqrt(weight[batch.persons])[:, None]
            scores = persons.dense(part, batch) * (root * np.reshape(batch.outside, (-1, 1)))
            residuals = terms[part.group][row[batch.persons]] / root
            among += scores.T @ scores
            mixed[:, own] += scores.T @ residuals
            squares[own] += (residuals**2).sum(axis=0)
        return sums

    def free(rows: Floats) -> Floats:
        of_items, others = np.split(point.pull_back(rows), [items.size])
        return np.vstack([items.projector @ of_items, others])

    among, mixed, squares = sample.expectation.tables.sum_over_persons(products)
    information, held = (
        among.copy(),
        np.isin(range(len(responses.items)), [*analysis.estimates.held]),
    )
    prior = ItemPrior(parse_prior(analysis.options.prior), held, point)
    prior.information(point.item_values).add_to(information)
    inverse = np.linalg.pinv(free(free(information).T), _DEPENDENT, hermitian=True)
    explained = (free(mixed) * (inverse @ free(mixed))).sum(axis=0)
    unbiasing = count / (count - np.vdot(inverse, free(free(among).T)))
    left = np.clip((1 - explained / squares.clip(1e-300)) * unbiasing, 0, 1)
    # Items with few answers follow the sample only as far as their distribution lets them.
    random = sample.calibration.random_items
    return np.asarray(left + (1 - left) * (random.shrinkage / max(items.free, 1) if random else 0))


def implied_variance(
    estimates: Estimates, group: int, terms: Sequence[tuple[Ints, Floats]]
) -> tuple[Floats, Floats | float]:
    """The sampling variance of k values, and its degrees of freedom. Each term has k of the group's
    rows in the sampling covariance, and the values' derivatives in those."""
    rows, slopes = map(np.array, zip(*terms, strict=True))
    if estimates.covariance is None or not rows.size:
        return np.full(rows.shape[1], np.nan), np.inf
    rows += sum(sum(each.rows.values()) for each in estimates.groups[:group])
    covariance = estimates.covariance.groups[rows[:, None], rows]
    variance = np.einsum("ik,ijk,jk->k", slopes, covariance, slopes)
    if (freedom := estimates.covariance.freedom) is None:
        return variance, estimates.degrees_of_freedom
    carried = freedom.carried(lambda each: np.einsum("ik,ikm->km", slopes, each[rows]))
    degrees = carried.degrees(totals=estimates.groups[group].regression is not None)
    return np.where(degrees == 0, np.nan, variance), degrees
