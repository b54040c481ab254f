"""Posterior means and SDs of θ and of its change."""

from itertools import islice

import numpy as np

from ogive.arrays import Floats
from ogive.posterior.marginal_likelihood import Tables
from ogive.posterior.part import Block, Part, PatternTable


def expected_scores(tables: Tables) -> dict[int, Floats]:
    """For each group with answers, θ, its SE and the SE of its change: (3, persons, axes)."""
    point, likelihood = tables.point.core, tables.likelihood

    def score(task: tuple[Part, Block, PatternTable]) -> list[Floats]:
        part, block, table = task
        dimension, sd = point.model.design.axis_dimension[part.core.axes], point.sd[part.core.axes]
        own, first = np.arange(len(sd)), np.searchsorted(dimension, dimension)
        pieces = [np.empty((3, 0, len(sd)))]
        for batch in part.batches(block, table, precise=True):
            mean, covariance = batch.posterior_moments()
            variance = covariance[:, own, own] * sd**2
            change = (
                variance + variance[:, first] - 2 * covariance[:, own, first] * (sd * sd[first])
            )
            errors = np.sqrt(np.maximum([variance, change * (own != first)], 0.0))
            pieces.append(np.array([point.mean[part.core.axes] + sd * mean, *errors]))
        return pieces

    results = likelihood.workers.map(score, tables.blocks)
    scores = {}
    for part in likelihood.parts:
        pieces = [piece for block in islice(results, len(part.blocks)) for piece in block]
        scores[part.group] = np.concatenate(pieces, axis=1)[:, part.row_of]
    return scores
