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
    mean, variance = np.zeros((2, len(visits.static), 2 * scales))
    for part, block, table in expectation.tables.blocks:
        for batch in part.batches(block, table, True) if part.group == group else ():
            rows = design.row_in_group[batch.persons]
            if isinstance(batch, VisitBatch):
                posterior = batch.outputs[2][..., : 2 * scales]
                mean[rows], variance[rows] = posterior[:, -1], posterior.diagonal(0, 1, 2)
                continue
            shared = visits.loadings(visits.times[rows]) @ own.growth / own.sd[:, None]
            mean[rows] = (batch.score[:, None] @ shared)[:, 0]
            variance[rows] = own.growth.diagonal() - (batch.curvature @ shared * shared).sum(axis=1)
    sd, trends = np.sqrt(variance.clip(0)), np.r_[0.0, design.regressors.coding.trends]
    level = mean[:, :scales] + visits.static * visits.at_start @ own.coefficients.T
    slope = mean[:, scales:] / visits.span + visits.static * trends @ own.coefficients.T
    return np.array([level, sd[:, :scales], slope, sd[:, scales:] / visits.span])
