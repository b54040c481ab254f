"""Polychoric correlations of items, from the covariances of their normal scores.

An answer's normal score is the mean of a standard normal variable between the answer's cuts. By
Mehler's formula the covariance of two such scores is a power series in the correlation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import Workers
from ogive.model.design import Design

_TERMS, _STEPS = 24, 12
_LARGEST = 0.95  # beyond which the series is slow to converge
_FEWEST_PAIRS = 10
_SHRINKAGE = 3.0  # acts like half an answer in a table's empty cell, which would give ±1
_CELLS = 1 << 20  # records × items at once


@dataclass(frozen=True, eq=False)
class Polychoric:
    """Over all groups and waves. The copies of a released item count as one item."""

    column: Ints  # (the design's items,) each one's place here, or −1 if it is set aside
    counts: Floats  # (n, most categories) weighted answers
    correlation: Floats  # (n, n), with 0 where it is not known
    known: Flags  # (n, n) enough persons answered both in one wave
    met: Flags  # (n, n) somebody did


def polychoric(
    design: Design, workers: Workers, shuffle: np.random.Generator | None = None
) -> Polychoric:
    """`shuffle` deals each item's answers out again in each wave, which leaves only chance."""
    responses, column = design.responses, np.full(len(design.used), -1)
    column[design.used] = np.unique(design.item_source[design.used], return_inverse=True)[1]
    counts = np.zeros((column.max() + 1, design.totals.shape[1]))
    np.add.at(counts, column[design.used], design.totals[design.used])
    scores, series = _normal_scores(counts)

    records, size = len(responses.record_person), len(counts)
    record = np.arange(records).repeat(np.diff(responses.start))
    item, category = column[responses.item], responses.category
    if shuffle:
        cell = responses.item * len(responses.waves) + responses.record_wave[record]
        category = category.copy()
        dealt = np.argsort(cell + shuffle.random(len(cell)))
        category[np.argsort(cell, kind="stable")] = responses.category[dealt]
    weight = responses.weight_or_ones[responses.record_person]
    sums, rows = np.zeros((3, size, size)), max(1, _CELLS // size)
    for first in range(0, records, rows):
        last = min(first + rows, records)
        own = slice(responses.start[first], responses.start[last])
        value, given = np.zeros((2, last - first, size + 1))  # the last column is for −1
        value[record[own] - first, item[own]] = scores[item[own], category[own]]
        given[record[own] - first, item[own]] = 1.0
        value, given = (
            each[:, :size] * np.sqrt(weight[first:last, None]) for each in (value, given)
        )
        sums += [value.T @ value, value.T @ given, given.T @ given]
    products, totals, pairs = workers.pooled(sums)

    known, met = pairs >= _FEWEST_PAIRS, pairs > 0
    pairs = pairs.clip(1e-9)
    covariance = products / pairs - totals * totals.T / pairs**2
    correlation = _solved(covariance, series, _SHRINKAGE / pairs) * known
    np.fill_diagonal(correlation, 1.0)
    return Polychoric(column, counts, correlation, known, met)


def _normal_scores(counts: Floats) -> tuple[Floats, Floats]:
    """The scores (n, categories), and their coefficients (terms, n) on Hermite's polynomials."""
    share = (counts + 1e-6) / (counts + 1e-6).sum(axis=1, keepdims=True)
    cuts = ndtri(share.cumsum(axis=1)[:, :-1].clip(max=1 - 1e-15))
    density = np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
    scores = -np.diff(np.pad(density, [(0, 0), (1, 1)])) / share
    jumps, series = np.diff(scores) * density, []
    before, polynomial = np.zeros_like(cuts), np.ones_like(cuts)
    for power in range(1, _TERMS + 1):
        series.append((jumps * polynomial).sum(axis=1) / np.sqrt(power))
        following = (cuts * polynomial - np.sqrt(power - 1) * before) / np.sqrt(power)
        before, polynomial = polynomial, following
    return scores, np.array(series)


def _solved(covariance: Floats, series: Floats, ridge: Floats) -> Floats:
    """Newton's method on each pair's series, to whose first coefficient the ridge is added."""
    correlation = np.zeros_like(covariance)
    for _ in range(_STEPS):
        value, slope = np.zeros((2, *covariance.shape))
        for terms in series[::-1]:
            value += np.outer(terms, terms)
            value, slope = value * correlation, slope * correlation + value
        step = (covariance - value - ridge * correlation) / (slope.clip(0) + ridge)
        before, correlation = (
            correlation,
            (correlation + step.clip(-0.5, 0.5)).clip(-_LARGEST, _LARGEST),
        )
        if np.abs(correlation - before).max() < 1e-4:
            break
    return correlation
