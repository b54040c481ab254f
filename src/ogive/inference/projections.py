"""Each answer's score, as a function of θ, written in its posterior's orthonormal polynomials.

The constant term is the person's marginal score. The others carry the score's posterior variance,
which is the information lost by not knowing θ.
"""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.jit import inlined, kernel
from ogive.compute.lanes import LANES, from_next, from_previous, load, splat, store
from ogive.inference.coefficients import Coefficients, DenseCoefficients, SparseCoefficients
from ogive.posterior.answer_scores import AnswerScores
from ogive.posterior.batch import Batch
from ogive.posterior.polynomials import Polynomials


def project(
    scores: AnswerScores,
    batch: Batch,
    polynomials: Polynomials,
    degrees: int,
    dense: bool,
    band: Floats,
) -> Coefficients:
    """Also adds to `band` (columns, widest item, 1 + DEGREES) the products of each answer's own
    coefficients, by the gap between their columns."""
    plan, persons, columns = batch.grid.plan, len(batch.weight), len(scores.parameter)
    if dense:
        values, column = np.zeros((degrees, persons * columns)), np.empty(0, np.uint32)
    else:
        start = scores.first_entries(batch)
        # Products are taken LANES entries at a time, and may read past the last.
        values, column = np.zeros((degrees, start[-1] + LANES)), np.empty(start[-1], np.uint32)
    if knots := plan.knots:
        spans, first, shares = knots.under(batch.low, batch.high), knots.first, knots.shares
    else:
        first = (np.arange(plan.start[-1]) - plan.start[:-1].repeat(plan.sizes)).astype(np.int32)
        spans, shares = batch.windowed(batch.weights), np.ones((len(first), 1))
    _project(plan.start, batch.start, batch.pattern, scores.patterns.start, scores.patterns.row,
             scores.rows, scores.derivatives, scores.mean, scores.sd, batch.low, batch.high,
             spans.low, spans.high, first, shares, batch.weight, batch.weights, polynomials.values,
             polynomials.recurrence, np.empty((plan.table_sizes.max(), LANES)),
             np.empty((scores.widest + 1, LANES)), column, values, band)  # fmt: skip
    if dense:
        return DenseCoefficients(values.reshape(degrees, persons, columns), scores.axis_start)
    return SparseCoefficients(values, start, column, scores.axis_start)


@inlined
def _weigh(
    weights: Floats,
    polynomials: Floats,
    begin: int,
    end: int,
    root: float,
    first: Ints,
    shares: Floats,
    lowest: int,
    weighed: Floats,
) -> float:
    """Posterior × polynomials on the table's points. Returns the mass, which pairs put above 1."""
    mass = 0.0
    for node in range(np.uint64(begin), np.uint64(end)):
        mass += weights[node]
        term = load(polynomials[node], 0) * (weights[node] * root)
        for point in range(shares.shape[1]):
            at = (first[node] + point - lowest) * LANES
            store(weighed, at, load(weighed, at) + term * shares[node, point])
    return mass


@kernel
def _project(
    axis_start: Ints,
    start: Ints,
    pattern: Ints,
    pattern_start: Ints,
    pattern_row: Ints,
    rows: Ints,
    derivatives: Floats,
    mean: Floats,
    sd: Floats,
    low: Ints,
    high: Ints,
    table_low: Ints,
    table_high: Ints,
    first: Ints,
    shares: Floats,
    weight: Floats,
    weights: Floats,
    polynomials: Floats,
    recurrence: Floats,
    weighed: Floats,
    own: Floats,
    column: Ints,
    values: Floats,
    band: Floats,
) -> None:
    entry, axes, last = 0, low.shape[1], len(own) - 1
    for cell in range(len(table_low)):
        person, axis = divmod(cell, axes)
        if start[cell] == start[cell + 1]:
            continue
        lowest, points = table_low[cell] + 0, table_high[cell] - table_low[cell]
        for point in range(points):
            store(weighed, point * LANES, splat(0.0))
        mass = _weigh(weights[person], polynomials[person], axis_start[axis] + low[person, axis],
                      axis_start[axis] + high[person, axis], np.sqrt(weight[person]), first, shares,
                      lowest, weighed)  # fmt: skip
        store(own[last], 0, splat(1.0))
        own[last, 0] = 1 / mass
        # The slope's score is θ times the intercepts', and the recurrence multiplies by θ.
        below, above = (
            load(recurrence[person, axis, 0], 0) * sd[axis],
            load(recurrence[person, axis, 2], 0) * sd[axis],
        )
        level = load(recurrence[person, axis, 1], 0) * sd[axis] + mean[axis]
        for position in range(np.uint64(start[cell]), np.uint64(start[cell + 1])):
            each = np.uint64(pattern[position])
            for member in range(
                np.uint64(pattern_start[each]), np.uint64(pattern_start[each + np.uint64(1)])
            ):
                origin, stride, predictors, steps, slope = rows[np.uint64(pattern_row[member])]
                shift = splat(0.0)
                for predictor in range(predictors):
                    at = origin + predictor * stride + lowest
                    even = odd = splat(0.0)
                    for point in range(0, points, 2):
                        left, right = np.uint64(at + point), np.uint64(at + point + 1)
                        even = even + load(weighed, point * LANES) * derivatives[left]
                        odd = odd + load(weighed, (point + 1) * LANES) * derivatives[right]
                    store(own, (1 + predictor) * LANES, even + odd)
                    if predictor < steps:
                        shift = shift + (even + odd)
                store(
                    own, 0, below * from_previous(shift) + level * shift + above * from_next(shift)
                )

                for parameter in range(predictors + 1):
                    scaled = load(own, parameter * LANES) * load(own, last * LANES)
                    for gap in range(parameter + 1):
                        at = ((slope + parameter - gap) * band.shape[1] + gap) * LANES
                        product = scaled * load(own, (parameter - gap) * LANES)
                        store(band, at, load(band, at) + product)
                    place = np.uint64(person * len(band) + slope + parameter)
                    if len(column):
                        place = np.uint64(entry)
                        column[place], entry = slope + parameter, entry + 1
                    for degree in range(len(values)):
                        values[degree, place] = own[parameter, 1 + degree]
