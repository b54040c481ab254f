"""The sampling variance of sums over persons, under the sampling design."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.threads import Workers
from ogive.data.responses import Responses
from ogive.engine.person_scores import ScoreEntries
from ogive.inference.unit_scores import UnitScores


def variance_of_totals(
    responses: Responses, persons: Ints, terms: Floats, workers: Workers
) -> Floats:
    """(k,) for the column sums of `terms` (n, k), which are weighted and have expectation 0."""
    count = terms.shape[1]
    units = UnitScores(responses, count, workers, keeps_rows=False)
    units.add(
        [ScoreEntries(persons.repeat(count), np.tile(np.arange(count), len(terms)), terms.ravel())]
    )
    return units.cross_product().diagonal()
