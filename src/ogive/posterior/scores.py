"""Posterior means and SDs of θ and of its change."""

from functools import partial
from itertools import islice

import numpy as np

from ogive.arrays import Floats
from ogive.model.model import Point
from ogive.posterior.batch import Summary
from ogive.posterior.marginal_likelihood import Expectation
from ogive.posterior.part import Block, Part, PatternTable


def expected_scores(expectation: Expectation) -> dict[int, Floats]:
    """For each group with answers, θ, its SE and the SE of its change: (3, persons, axes)."""
    tables, point, scores = expectation.tables, expectation.point, {}

    def visit(task: tuple[Part, Block, PatternTable]) -> list[Floats]:
        part, block, table = task
        batches = () if part.keeps_summaries else part.batches(block, table, precise=True)
        return [_scores(point, part, batch) for batch in batches]

    visited = tables.likelihood.workers.map(visit, tables.blocks)
    for part, kept in zip(tables.likelihood.parts, expectation.summaries, strict=True):
        pieces = [np.empty((3, 0, len(part.core.axes))), *map(partial(_scores, point, part), kept)]
        pieces += [piece for block in islice(visited, len(part.blocks)) for piece in block]
        scores[part.group] = np.concatenate(pieces, axis=1)[:, part.row_of]
    return scores


def _scores(point: Point, part: Part, summary: Summary) -> Floats:
    dimension, sd = point.model.design.axis_dimension[part.core.axes], point.sd[part.core.axes]
    own, first = np.arange(len(sd)), np.searchsorted(dimension, dimension)
    mean, covariance = summary.posterior_moments()
    variance = covariance[:, own, own] * sd**2
    change = variance + variance[:, first] - 2 * covariance[:, own, first] * (sd * sd[first])
    errors = np.sqrt(np.maximum([variance, change * (own != first)], 0.0))
    return np.array([point.mean[part.core.axes] + sd * mean, *errors])
