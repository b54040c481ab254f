"""Under real time, the posterior of each person's own level and slope."""

import numpy as np

from ogive.arrays import Floats
from ogive.engine.likelihood import Expectation
from ogive.engine.visit_part import VisitBatch
from ogive.model.population.random_growth import GrowingPopulation


def person_terms(expectation: Expectation, group: int) -> Floats:
    """(4, persons, S) each person's level at the start and its SD, and their slope and its SD.

    Both include what the person's covariates predict.
    """
    design, own = expectation.point.model.design, expectation.point.populations[group]
    assert isinstance(own, GrowingPopulation)
    assert design.regressors is not None
    visits, scales = own.family.visits, len(own.residual)
    trends = np.r_[0.0, design.regressors.coding.trends] * visits.span
    # (2S, Q) from the static factors to the levels, and to the slopes over the span.
    weights = np.vstack([own.coefficients * visits.at_start, own.coefficients * trends])
    mean, variance = visits.static @ weights.T, np.zeros((len(visits.static), 2 * scales))
    for part, block, table in expectation.tables.blocks:
        for batch in part.batches(block, table, True) if part.group == group else ():
            rows = design.row_in_group[batch.persons]
            if isinstance(batch, VisitBatch):
                posterior = batch.outputs[2][..., : 2 * scales]
                mean[rows] += posterior[:, -1]
                variance[rows] = posterior.diagonal(0, 1, 2)
                continue
            shared = visits.loadings(visits.times[rows]) @ own.growth / own.sd[:, None]
            variance[rows] = own.growth.diagonal()
            if gaps := own.gaps:
                sums = own.family.on_variables(weights).T
                mean[rows] += gaps.moved(rows) @ sums
                variance[rows] += gaps.added_covariance(rows, sums).diagonal(0, 1, 2)
                unknown = gaps.with_variables(rows, own.gap_loadings(rows))
                shared += unknown.mT @ (gaps.model.of_lacked.T @ sums)
            mean[rows] += (batch.score[:, None] @ shared)[:, 0]
            variance[rows] -= (batch.curvature @ shared * shared).sum(axis=1)
    (level, slope), (level_sd, slope_sd) = np.hsplit(mean, 2), np.hsplit(variance.clip(0) ** 0.5, 2)
    return np.array([level, level_sd, slope / visits.span, slope_sd / visits.span])
