"""Expectation propagation over one person's ratings, with a normal term for each answer.

An answer's predictor is an offset, plus some of the person's variables (an axis, then any effects
of criteria), plus an effect that only its rating has. That last one is eliminated, so the cost is
linear in the ratings. All of a person's terms are renewed at once. Units are those of θ.
"""

import math

from ogive.arrays import Floats, Ints
from ogive.compute.jit import inlined, kernel
from ogive.compute.lanes import LANES, exp, largest, load, maximum, splat, store, total

_REACH = 5.5  # SDs of a cavity
_MOST_SWEEPS = 200
_COARSEST = 2.5  # the squared spacing of the nodes, over a cavity's variance


@inlined
def _invert(matrix: Floats) -> float:
    """In place, for one that is positive definite. Returns its log determinant."""
    size, log_determinant = len(matrix), 0.0
    for at in range(size):
        share = 1 / matrix[at, at]
        log_determinant -= math.log(share)
        matrix[at, at] = 1.0
        for column in range(size):
            matrix[at, column] *= share
        for row in range(size):
            factor = matrix[row, at]
            if row != at and factor:
                matrix[row, at] = 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[at, column]
    return log_determinant


@inlined
def _tilt(
    table: Floats,
    row: int,
    nodes: Floats,
    begin: int,
    end: int,
    centre: float,
    precision: float,
    shift: float,
    weights: Floats,
    place: int,
) -> tuple[float, float, float, float]:
    """The cavity times one answer's likelihood, about `centre`: its log peak, its mass relative to
    that, its mean and its variance. The weights are left relative to the peak."""
    peaks = splat(-math.inf)
    for node in range(begin, end, LANES):
        at = load(nodes, node) - centre
        log_weight = load(table, row + node) + (shift - at * (0.5 * precision)) * at
        store(weights, place + node - begin, log_weight)
        peaks = maximum(peaks, log_weight)
    peak = largest(peaks)
    mass = first = second = splat(0.0)
    for node in range(begin, end, LANES):
        weight, at = exp(load(weights, place + node - begin) - peak), load(nodes, node) - centre
        store(weights, place + node - begin, weight)
        mass, first, second = mass + weight, first + weight * at, second + weight * at * at
    whole = total(mass)
    mean = total(first) / whole
    return peak, whole, mean, total(second) / whole - mean * mean


@kernel
def propagate_ratings(
    first_rating: Ints,  # (n + 1,)
    first_answer: Ints,  # (ratings + 1,)
    row: Ints,  # (answers,) where its log probabilities begin in `table`
    variable: Ints,  # (answers, terms)
    offset: Floats,  # (answers,)
    own_variance: Floats,  # (ratings,)
    prior_precision: Floats,  # (n or 1, T, T)
    effect_precision: Floats,  # (D − T,)
    nodes: Floats,  # evenly spaced
    table: Floats,
    tolerance: float,
    terms: Floats,  # (answers, 2) precision and shift, kept from one pass to the next
    matrices: Floats,  # scratch (3, D, D)
    vectors: Floats,  # scratch (2, D)
    weights: Floats,  # scratch for one person's windows
    windows: Ints,  # scratch (one person's answers, 2)
    masses: Floats,  # scratch (one person's answers,)
    counts: Floats,  # expected, laid out like `table`
    loglik: Floats,  # (n,) less half the log determinant of the prior's precision
    by_variable: Floats,  # (n, 2, D) the slope and the curvature in each variable's prior mean
    curvature: Floats,  # (n, T, T)
    by_rating: Floats,  # (ratings, 3) in its offset: slope, curvature, curvature given variables
    coupling: Floats,  # (ratings, 2, D) with the variables, and that times their covariance
    cavity: Floats,  # (answers, 2) mean and variance
) -> None:
    axes, size, spacing = curvature.shape[1], matrices.shape[1], nodes[1] - nodes[0]
    gained, covariance, product = matrices[0], matrices[1], matrices[2]
    pull, mean = vectors[0], vectors[1]
    for person in range(len(loglik)):
        low, high = first_rating[person], first_rating[person + 1]
        first, step, last_change = first_answer[low], 1.0, math.inf
        height = ratios = 0.0
        for sweep in range(_MOST_SWEEPS):
            gained[:], pull[:], height, ratios = 0.0, 0.0, 0.0, 1.0
            for rating in range(low, high):
                link, precision, shift = coupling[rating, 0], 0.0, 0.0
                link[:] = 0.0
                for answer in range(first_answer[rating], first_answer[rating + 1]):
                    own = terms[answer, 0]
                    moved = terms[answer, 1] - own * offset[answer]
                    height += (terms[answer, 1] + moved) * offset[answer] / 2
                    precision, shift = precision + own, shift + moved
                    for term in range(variable.shape[1]):
                        at = variable[answer, term]
                        link[at] += own
                        pull[at] += moved
                        for other in range(variable.shape[1]):
                            gained[at, variable[answer, other]] += own
                kept = 1 / (1 + own_variance[rating] * precision)
                left = own_variance[rating] * kept
                height += (math.log(kept) + left * shift**2) / 2
                for at in range(size):
                    lost = left * link[at]
                    if lost:
                        pull[at] -= lost * shift
                        for other in range(size):
                            gained[at, other] -= lost * link[other]
                by_rating[rating, 0], by_rating[rating, 2] = shift, precision

            for at in range(size):
                for other in range(size):
                    covariance[at, other] = gained[at, other]
                for other in range(axes if at < axes else 0):
                    covariance[at, other] += prior_precision[
                        min(person, len(prior_precision) - 1), at, other
                    ]
                if at >= axes:
                    covariance[at, at] += effect_precision[at - axes]
            height -= _invert(covariance) / 2
            for at in range(size):
                summed = 0.0
                for other in range(size):
                    summed += covariance[at, other] * pull[other]
                mean[at] = summed
                height += summed * pull[at] / 2

            change, place = 0.0, 0
            for rating in range(low, high):
                link, carried = coupling[rating, 0], coupling[rating, 1]
                kept, spread = 1 / (1 + own_variance[rating] * by_rating[rating, 2]), 0.0
                slope, own = by_rating[rating, 0], own_variance[rating]
                for at in range(size):
                    slope -= link[at] * mean[at]
                    link[at] *= kept
                for at in range(size):
                    summed = 0.0
                    for other in range(size):
                        summed += covariance[at, other] * link[other]
                    carried[at] = summed
                    spread += summed * link[at]
                by_rating[rating, 0] = slope * kept
                by_rating[rating, 2] *= kept
                by_rating[rating, 1] = by_rating[rating, 2] - spread
                for answer in range(first_answer[rating], first_answer[rating + 1]):
                    centre = offset[answer] + own * slope * kept
                    variance = own * (kept + own * spread)
                    for term in range(variable.shape[1]):
                        at = variable[answer, term]
                        centre += mean[at]
                        variance -= 2 * own * carried[at]
                        for other in range(variable.shape[1]):
                            variance += covariance[at, variable[answer, other]]
                    old = 1 / variance
                    precision = max(old - terms[answer, 0], 1e-6 * old)
                    shift = terms[answer, 0] * centre - terms[answer, 1]
                    cavity[answer, 1] = wide = 1 / precision
                    cavity[answer, 0] = centre + shift * wide
                    reach = min(_REACH * math.sqrt(wide) / spacing, len(nodes))
                    width = min((int(2 * reach) + LANES) & -LANES, len(nodes))
                    middle = min(max((centre - nodes[0]) / spacing, 0.0), len(nodes))
                    begin = min(max(int(middle + 1) - (width >> 1), 0), len(nodes) - width)
                    peak, mass, moved, narrow = _tilt(table, row[answer], nodes, begin,
                                                      begin + width, centre, precision, shift,
                                                      weights, place)  # fmt: skip
                    windows[answer - first, 0], windows[answer - first, 1] = begin, width
                    masses[answer - first], place = mass, place + width
                    # The cavity times the term is the marginal, whose log is 0 at `centre` too.
                    height += peak - centre * (terms[answer, 1] - terms[answer, 0] * centre / 2)
                    ratios *= (mass * spacing) ** 2 * old / (2 * math.pi)
                    if not 1e-100 < ratios < 1e100:
                        height, ratios = height + math.log(ratios) / 2, 1.0
                    new = max(1 / max(narrow, min(spacing**2 / 16, variance)), precision)
                    # On too few nodes a posterior seems narrower still, and would never recover.
                    if precision * spacing**2 > _COARSEST:
                        new, moved = precision + terms[answer, 0] / 2, 0.0
                    terms[answer, 0] += step * (new - old)
                    terms[answer, 1] += step * ((new - old) * centre + new * moved)
                    change = max(change, moved**2 * new + (1 - new * variance) ** 2)
            if change < tolerance**2:
                break
            if sweep > 1 and change > 0.8 * last_change:
                step = max(0.7 * step, 0.1)
            last_change = change

        loglik[person], place = height + math.log(ratios) / 2, 0
        for answer in range(first, first_answer[high]):
            target, share = row[answer] + windows[answer - first, 0], 1 / masses[answer - first]
            for node in range(target, target + windows[answer - first, 1], LANES):
                store(counts, node, load(counts, node) + load(weights, place) * share)
                place += LANES
        for at in range(size):
            slope, bend = pull[at], gained[at, at]
            for other in range(size):
                summed = 0.0
                for inner in range(size):
                    summed += gained[at, inner] * covariance[inner, other]
                product[at, other] = summed
                slope -= gained[at, other] * mean[other]
                bend -= summed * gained[other, at]
            by_variable[person, 0, at], by_variable[person, 1, at] = slope, bend
            for other in range(axes if at < axes else 0):
                bend = gained[at, other]
                for inner in range(size):
                    bend -= product[at, inner] * gained[inner, other]
                curvature[person, at, other] = bend
