"""Quadrature on one grid for all persons, where every item lies in a plane through one shared axis.

That covers two factors with any loadings, and bifactor and testlet models, whose specific factors
are independent given the general one (Gibbons and Hedeker 1992). A run is the items of one plane.
The grid's rows are nodes of the shared axis, and its columns nodes of each plane's other direction.
Both are standard normal.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.lanes import LANES, exp, largest, load, maximum, splat, store, total
from ogive.engine.bundles import Bundles, PersonPatterns
from ogive.engine.grid import widest_spacing
from ogive.engine.knots import Spans
from ogive.engine.table_sums import gather

_EDGE_WEIGHT, _KEPT_WEIGHT = 1e-6, 1e-7  # of a row: a window is too narrow, or must hold it
_STEERING_WEIGHT = 2e-3  # of a node, for scores that only guide the steps
_BATCH_NODES = 1 << 19


@dataclass(frozen=True)
class PlaneGrid:
    rows: int
    columns: int  # a multiple of LANES
    reach: tuple[float, float]  # SDs each side, for rows and columns

    @staticmethod
    def resolving(slopes: Floats, information: Floats, run: Ints, reach: Floats) -> "PlaneGrid":
        """For items with these slopes (slots, 2), and at most this information in a predictor."""
        outer, both, inner = (
            np.bincount(run, information * slopes[:, one] * slopes[:, other])
            for one, other in ((0, 0), (0, 1), (1, 1))
        )
        # Rows see the shared axis with the rest integrated out. Information at its peak leaves the
        # margin that `widest_spacing` would add.
        precision = np.array([(outer - both**2 / (1 + inner)).sum(), inner.max()]) - 3
        rows, columns = 2 * reach / widest_spacing(precision, np.abs(slopes).max(axis=0))
        return PlaneGrid(math.ceil(rows), LANES * math.ceil(columns / LANES), (reach[0], reach[1]))

    @property
    def size(self) -> int:
        return self.rows * self.columns

    def serves(self, needed: "PlaneGrid") -> bool:
        fine = 1.05 * self.rows >= needed.rows and self.columns >= needed.columns
        return fine and self.reach == needed.reach and 0.7 * self.size < needed.size

    @cached_property
    def nodes(self) -> list[Floats]:
        """Of the rows and of the columns."""
        pairs = zip((self.rows, self.columns), self.reach, strict=True)
        return [
            (np.arange(count) - (count - 1) / 2) * (2 * reach / count) for count, reach in pairs
        ]

    @cached_property
    def log_priors(self) -> list[Floats]:
        return [np.log((at[1] - at[0]) / math.sqrt(2 * math.pi)) - at**2 / 2 for at in self.nodes]

    @cached_property
    def basis(self) -> Floats:
        """(3, size) 1 and the two coordinates of each node."""
        row, column = np.meshgrid(*self.nodes, indexing="ij")
        return np.array([np.ones(self.size), row.ravel(), column.ravel()])

    def on_borders(self, weights: Floats) -> Floats:
        """The shares of `weights` (size,) in the outermost rows, and in the outermost columns."""
        shares = weights.reshape(self.rows, self.columns) / weights.sum()
        return np.array([shares[[0, -1]].sum(), shares[:, [0, -1]].sum()])


@dataclass(frozen=True, eq=False)
class PlaneBatch:
    """A cell is one person on one run."""

    weight: Floats  # (n,) sampling weights
    loglik: Floats  # (n,)
    start: Ints  # (n × runs + 1,) into the block's patterns
    posterior: Spans  # of each cell


class PlaneBlock:
    """Persons that one thread handles, each with the stretch of the shared axis that matters."""

    def __init__(self, cells: PersonPatterns, weight: Floats) -> None:
        self.cells, self._weight = cells, weight[cells.persons]
        self._window = np.tile([-np.inf, np.inf], (len(cells.persons), 1))

    def batches(self, grid: PlaneGrid, runs: int, table: Floats) -> Iterator[PlaneBatch]:
        """`table` is (patterns, nodes). Each batch reuses the last one's arrays."""
        size = max(1, min(len(self._weight), _BATCH_NODES // (runs * grid.size)))
        values, scale = np.empty(size * runs * grid.size), np.empty((grid.rows + 1, runs))
        place, offset = np.arange(size * runs) * grid.size, np.arange(len(table)) * grid.size
        nodes, (log_outer, log_inner) = grid.nodes[0], grid.log_priors
        for first in range(0, len(self._weight), size):
            window = self._window[first : first + size]
            count = len(window)
            start = self.cells.start[first * runs : (first + count) * runs + 1]
            rows = np.searchsorted(nodes, window).clip([0, 1], [grid.rows - 1, grid.rows])
            rows[:, 1] = np.maximum(rows[:, 1], rows[:, 0] + 1)
            loglik, pending = np.empty(count), np.arange(count)
            while len(pending):
                low, high = (rows.T * grid.columns).astype(np.int32).repeat(runs, axis=1)
                cells = (pending[:, None] * runs + np.arange(runs)).ravel()
                gather(cells, place, start, self.cells.pattern, low, high, offset, table.ravel(),
                       values)  # fmt: skip
                cut_off = _integrate(pending, rows, nodes, log_outer, log_inner, scale,
                                     np.empty(grid.rows), values, loglik, window)  # fmt: skip
                pending = pending[:cut_off]
            posterior = Spans(place, low, high, values)
            yield PlaneBatch(self._weight[first : first + count], loglik, start, posterior)

    def mean_scores(self, batch: PlaneBatch, bundles: Bundles, rows: Ints, terms: Floats) -> Floats:
        """(n, columns) roughly, the posterior means of the terms that each answer has.

        `rows` has, for each slot and category, where its first term begins, the stride between its
        terms, their number, and the column of the first.
        """
        means, own = np.zeros((len(batch.weight), rows[-1, 2:].sum())), batch.posterior
        heavy = np.empty(own.high.max() // LANES, np.int64)
        _means(batch.start, self.cells.pattern, bundles.start, bundles.row, rows, terms,
               own.place, own.low, own.high, own.values, heavy, means)  # fmt: skip
        return means


@kernel
def _integrate(
    persons: Ints,
    rows: Ints,
    nodes: Floats,
    log_outer: Floats,
    log_inner: Floats,
    scale: Floats,
    outer: Floats,
    values: Floats,
    loglik: Floats,
    window: Floats,
) -> int:
    """Turn `values` from log-likelihoods into posteriors, and fit each window to its posterior.

    Persons whose rows cut theirs off get all rows, and are moved to the front and counted.
    """
    runs, columns, failed = scale.shape[1], len(log_inner), 0
    for person in persons:
        low, high = rows[person]
        highest, whole = -np.inf, 0.0
        for row in range(low, high):
            log, product = log_outer[row], 1.0
            for run in range(runs):
                first = ((person * runs + run) * len(nodes) + row) * columns
                peaks, mass = splat(-np.inf), splat(0.0)
                for at in range(0, columns, LANES):
                    peaks = maximum(peaks, load(values, first + at) + load(log_inner, at))
                peak = largest(peaks)
                for at in range(0, columns, LANES):
                    weight = exp(load(values, first + at) + load(log_inner, at) - peak)
                    store(values, first + at, weight)
                    mass = mass + weight
                scale[row, run] = total(mass)
                log, product = log + peak, product * scale[row, run]
            outer[row] = log + math.log(product)
            highest = max(highest, outer[row])
        for row in range(low, high):
            outer[row] = math.exp(max(outer[row] - highest, -200.0))
            whole += outer[row]
        edge = max(outer[low] * (low > 0), outer[high - 1] * (high < len(nodes)))
        if edge > _EDGE_WEIGHT * whole:
            rows[person, 0], rows[person, 1] = 0, len(nodes)
            persons[failed] = person
            failed += 1
            continue
        loglik[person] = highest + math.log(whole)
        least, most = np.inf, -np.inf
        for row in range(low, high):
            if outer[row] > _KEPT_WEIGHT * whole:
                least, most = min(least, nodes[row]), nodes[row]
            for run in range(runs):
                first = ((person * runs + run) * len(nodes) + row) * columns
                share = outer[row] / (whole * scale[row, run])
                for at in range(first, first + columns, LANES):
                    store(values, at, load(values, at) * share)
        margin = 1.5 * (nodes[1] - nodes[0])
        window[person, 0], window[person, 1] = least - margin, most + margin
    return failed


@kernel
def _means(
    start: Ints,
    pattern: Ints,
    pattern_start: Ints,
    pattern_row: Ints,
    rows: Ints,
    terms: Floats,
    place: Ints,
    low: Ints,
    high: Ints,
    weights: Floats,
    heavy: Ints,
    means: Floats,
) -> None:
    runs = len(low) // len(means)
    for cell in range(len(low)):
        kept = 0
        for at in range(low[cell], high[cell], LANES):
            heavy[kept] = at
            kept += largest(load(weights, place[cell] + at)) > _STEERING_WEIGHT
        for each in pattern[start[cell] : start[cell + 1]]:
            for row in pattern_row[pattern_start[each] : pattern_start[each + 1]]:
                first, stride, count, column = rows[row]
                for term in range(count):
                    mean = splat(0.0)
                    for at in heavy[:kept]:
                        weight = load(weights, place[cell] + at)
                        mean = mean + weight * load(terms, first + term * stride + at)
                    means[cell // runs, column + term] = total(mean)
