"""Each answer's score, as a function of θ, written in its posterior's orthonormal polynomials.

The constant term is the person's marginal score. The others carry the score's posterior variance,
which is the information lost by not knowing θ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.lanes import LANES, load, splat, store, total
from ogive.posterior.batch import DEGREES, Batch
from ogive.posterior.marginal_likelihood import Tables
from ogive.posterior.score_table import ScoreTable

_DENSE_SHARE = 0.12  # of an axis's parameters that a person touches, above which BLAS is quicker


@dataclass(frozen=True, eq=False)
class Projection:
    """One axis of a batch. Person j has the entries start[j]:start[j + 1]."""

    parameters: Ints  # the positions that the columns stand for
    start: Ints  # (n + 1,)
    column: Ints  # (entries,)
    values: Floats  # (entries, 1 + DEGREES), times the root of the person's weight
    # (columns, widest item, 1 + DEGREES): summed products of an answer's own values, by the gap
    # between their columns.
    band: Floats

    @property
    def is_dense(self) -> bool:
        cells = (len(self.start) - 1) * len(self.parameters)
        return len(self.parameters) < 200 or len(self.column) > _DENSE_SHARE * cells

    @cached_property
    def _dense(self) -> Floats:
        dense = np.zeros((DEGREES, len(self.start) - 1, len(self.parameters)))
        _spread_out(self.start, self.column, self.values, dense)
        return dense

    def matrix(self, degrees: int) -> Any:
        """Degrees 1 to k as a dense or sparse matrix, (k × n, columns)."""
        if self.is_dense:
            return self._dense[:degrees].reshape(-1, len(self.parameters))
        start = (self.start[:-1] + len(self.column) * np.arange(degrees)[:, None]).ravel()
        entries = self.values[:, 1 : 1 + degrees].T.ravel(), np.tile(self.column, degrees)
        shape = len(start), len(self.parameters)
        return csr_array((*entries, np.append(start, len(entries[0]))), shape=shape)


class Projector:
    """Projects the batches of one part."""

    def __init__(self, tables: Tables, scores: ScoreTable, number: int) -> None:
        likelihood = tables.likelihood
        self._patterns, self._values = likelihood.parts[number].patterns, scores.values
        first_row = tables.layout.first_row[likelihood.first_slot[number] :]
        first_row = first_row[: len(self._patterns.slots) + 1]
        self._rows = scores.rows[first_row[0] : first_row[-1]].copy()
        row_axis = self._patterns.slot_axis.repeat(np.diff(first_row))
        self.parameters: list[Ints] = []  # for each axis
        for axis in range(row_axis[-1] + 1):
            own = row_axis == axis
            first, at, rank = np.unique(self._rows[own, 3], True, True)
            width = self._rows[own, 2][at]
            column = width.cumsum() - width
            self.parameters.append(np.arange(width.sum()) + (first - column).repeat(width))
            self._rows[own, 3] = column[rank]
        widths = self._rows[self._patterns.row, 2]
        self._widest = int(self._rows[:, 2].max())
        self._pattern_width = np.add.reduceat(widths, self._patterns.start[:-1])

    def project(self, batch: Batch, polynomials: Floats) -> list[Projection]:
        persons, axes = batch.present.shape
        widths = self._pattern_width[batch.pattern[batch.start[0] : batch.start[-1]]]
        ends = np.concatenate([[0], widths.cumsum()])[batch.start - batch.start[0]]
        entries = np.diff(ends).reshape(persons, axes)
        scaled = np.empty((batch.grid.plan.sizes.max() + 1, LANES))
        projections = []
        for axis, parameters in enumerate(self.parameters):
            start = np.concatenate([[0], entries[:, axis].cumsum()])
            column, values = np.empty(start[-1], np.int32), np.empty((start[-1], LANES))
            band = np.zeros((len(parameters), self._widest, LANES))
            _project(axis, batch.grid.plan.start[axis], batch.start, batch.pattern,
                     self._patterns.start, self._patterns.row, self._rows, self._values, batch.low,
                     batch.high, batch.weight, batch.weights, polynomials, scaled, column,
                     values, band)  # fmt: skip
            projections.append(Projection(parameters, start, column, values, band))
        return projections


def orthonormal_polynomials(batch: Batch) -> Floats:
    """(n, nodes, 1 + DEGREES), inside the windows. Zero for a cell with no answers."""
    polynomials = np.empty((*batch.weights.shape, LANES))
    by_degree = np.empty((1 + LANES, len(batch.grid.nodes)))
    _stieltjes(batch.grid.plan.start, batch.grid.nodes, batch.present, batch.low, batch.high,
               batch.weights, by_degree, polynomials)  # fmt: skip
    return polynomials


@kernel
def _stieltjes(
    axis_start: Ints,
    nodes: Floats,
    present: Flags,
    low: Ints,
    high: Ints,
    weights: Floats,
    by_degree: Floats,
    polynomials: Floats,
) -> None:
    """The three-term recurrence. Row d + 1 of `by_degree` holds degree d, not yet normalised."""
    for person in range(len(low)):
        for axis in range(low.shape[1]):
            begin, end = axis_start[axis] + low[person, axis], axis_start[axis] + high[person, axis]
            for node in range(begin, end, LANES):
                store(by_degree[0], node, splat(0.0))
                store(by_degree[1], node, splat(1.0))
            previous, alive = 1.0, present[person, axis]
            for degree in range(LANES):
                older, current = by_degree[degree], by_degree[degree + 1]
                squares = moments = splat(0.0)
                for node in range(begin, end if alive else begin, LANES):
                    square = load(weights[person], node) * load(current, node) * load(current, node)
                    squares, moments = squares + square, moments + square * load(nodes, node)
                norm = total(squares)
                alive = alive and norm > 1e-12 * previous  # the posterior has run out of nodes
                # Degree 0 stays 1 where the weights add up several posteriors, as pairs do.
                scale = 1 / np.sqrt(norm) if alive and degree else 1.0
                for node in range(begin, end):
                    polynomials[person, node, degree] = current[node] * scale if alive else 0.0
                if alive and degree < DEGREES:
                    centre, ratio = total(moments) / norm, norm / previous
                    for node in range(begin, end, LANES):
                        raised = (load(nodes, node) - centre) * load(current, node)
                        store(by_degree[degree + 2], node, raised - load(older, node) * ratio)
                previous = norm


@kernel
def _project(
    axis: int,
    first_node: int,
    start: Ints,
    pattern: Ints,
    pattern_start: Ints,
    pattern_row: Ints,
    rows: Ints,
    scores: Floats,
    low: Ints,
    high: Ints,
    weight: Floats,
    weights: Floats,
    polynomials: Floats,
    scaled: Floats,
    column: Ints,
    values: Floats,
    band: Floats,
) -> None:
    entry = 0
    for person in range(len(low)):
        cell, begin, end = person * low.shape[1] + axis, low[person, axis], high[person, axis]
        if start[cell] == start[cell + 1]:
            continue
        mass = 0.0  # more than 1 where the weights add up several posteriors
        for node in range(begin, end):
            mass += weights[person, first_node + node]
            factor = weights[person, first_node + node] * np.sqrt(weight[person])
            store(scaled[node - begin], 0, load(polynomials[person, first_node + node], 0) * factor)
        store(scaled[-1], 0, splat(1.0))
        scaled[-1, 0] = 1 / mass
        for each in pattern[start[cell] : start[cell + 1]]:
            for row in pattern_row[pattern_start[each] : pattern_start[each + 1]]:
                first, stride, width, first_column = rows[row]
                for parameter in range(width):
                    at = np.uint64(first + parameter * stride + begin)
                    even = odd = splat(0.0)
                    for node in range(0, end - begin, 2):
                        even = even + load(scaled, node * LANES) * scores[at + np.uint64(node)]
                        odd = (
                            odd
                            + load(scaled, (node + 1) * LANES) * scores[at + np.uint64(node + 1)]
                        )
                    store(values, entry * LANES, even + odd)
                    column[entry] = first_column + parameter
                    own = (even + odd) * load(scaled[-1], 0)
                    for gap in range(parameter + 1):
                        target = band[first_column + parameter - gap, gap]
                        store(
                            target, 0, load(target, 0) + own * load(values, (entry - gap) * LANES)
                        )
                    entry += 1


@kernel
def _spread_out(start: Ints, column: Ints, values: Floats, dense: Floats) -> None:
    for person in range(len(start) - 1):
        for degree in range(DEGREES):
            target = dense[degree, person]
            for entry in range(np.uint64(start[person]), np.uint64(start[person + 1])):
                target[np.uint32(column[entry])] = values[entry, 1 + degree]
