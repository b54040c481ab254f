"""A batch's scores in its polynomials of degrees 1 to k, times the root of each person's weight.

They form a matrix with a row for each degree and cell, and a column for each slot's parameter.
A coupling (n, T, c, T, c) holds the covariances among the c lowest degrees. Higher ones are
uncorrelated, with variance 1.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.lanes import LANES, load, splat, store

_ROWS = 4


class Coefficients(Protocol):
    @property
    def values(self) -> Floats: ...

    def times(self, vectors: Floats) -> Floats:
        """From (columns, v) to (k, n, T, v)."""

    def transposed_times(self, values: Floats) -> Floats:
        """From (k or fewer, n, T, v) to (columns, v)."""

    def add_covariance(self, coupling: Floats, place: Ints, half: Floats) -> None:
        """Add a matrix that, with its transpose, sums to the scores' posterior covariances.

        `place` (columns,) numbers the parameters in order of first appearance.
        """


@dataclass(frozen=True, eq=False)
class DenseCoefficients:
    values: Floats  # (k, n, columns)
    axis_start: Ints  # (T + 1,) each axis has a run of the columns

    def _of_axes(self, degrees: slice) -> list[tuple[slice, Floats]]:
        flat = self.values[degrees].reshape(-1, self.values.shape[2])
        runs = map(slice, self.axis_start[:-1], self.axis_start[1:])
        return [(run, flat[:, run]) for run in runs]

    def times(self, vectors: Floats) -> Floats:
        products = [own @ vectors[run] for run, own in self._of_axes(slice(None))]
        return np.stack(products, axis=1).reshape(*self.values.shape[:2], len(products), -1)

    def transposed_times(self, values: Floats) -> Floats:
        flat = values.reshape(-1, *values.shape[2:])
        own = enumerate(self._of_axes(slice(len(values))))
        return np.concatenate([matrix.T @ flat[:, axis] for axis, (_, matrix) in own])

    def add_covariance(self, coupling: Floats, place: Ints, half: Floats) -> None:
        if len(self.axis_start) == 2:  # one axis's polynomials are uncorrelated as they stand
            ((_, own),) = self._of_axes(slice(None))
            half += own.T @ own / 2
            return
        coupled, persons = coupling.shape[2], len(coupling)
        # Within a run, neighbouring columns have neighbouring places.
        runs = np.union1d(np.flatnonzero(np.diff(place) != 1) + 1, self.axis_start)
        first_run = np.searchsorted(runs, self.axis_start)
        low, high = self._of_axes(slice(coupled)), self._of_axes(slice(coupled, None))
        for axis, ((run, own), (_, higher)) in enumerate(zip(low, high, strict=True)):
            # Columns of one parameter merge before the product, so repeated items cost once.
            earlier = np.empty((coupled, persons, place[: run.stop].max() + 1))
            _couple(axis, coupling, self.values, runs, first_run, place, earlier)
            products = own.T @ earlier.reshape(len(own), -1)
            products[:, place[run]] += higher.T @ higher / 2
            half[place[run], : products.shape[1]] += products

    def add_higher(self, place: Ints, half: Floats) -> None:
        """The same for the degrees above 2 alone, and without the columns whose place is −1."""
        for run, own in self._of_axes(slice(2, None)) if len(self.values) > 2 else ():
            own, at = own[:, place[run] >= 0], place[run][place[run] >= 0]
            half[at[:, None], at] += own.T @ own / 2


@dataclass(frozen=True, eq=False)
class SparseCoefficients:
    values: Floats  # (k, entries + LANES)
    start: Ints  # (n × T + 1,) into the entries
    column: Ints  # (entries,)
    axis_start: Ints

    def times(self, vectors: Floats) -> Floats:
        padded = _padded(vectors)
        products = np.zeros((len(self.values), len(self.start) - 1, padded.shape[1]))
        _multiply(self.start, self.column, self.values, padded, products, False)
        shape = len(products), -1, len(self.axis_start) - 1, padded.shape[1]
        return products.reshape(shape)[..., : vectors.shape[1]]

    def transposed_times(self, values: Floats) -> Floats:
        padded = _padded(values.reshape(len(values), -1, values.shape[3]))
        products = np.zeros((self.axis_start[-1], padded.shape[2]))
        _multiply(self.start, self.column, self.values, products, padded, True)
        return products[:, : values.shape[3]]

    def add_covariance(self, coupling: Floats, place: Ints, half: Floats) -> None:
        at, lengths = place.astype(np.uint32)[self.column], np.diff(self.start)
        cell = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        # A few rows of the matrix at a time, which then stay in the processor's cache.
        order = np.argsort(
            (at // _ROWS).astype(np.min_scalar_type(len(half) // _ROWS)), kind="stable"
        )
        _add_products(order, cell, self.start, at, self.values, coupling, np.empty(LANES),
                      np.empty(lengths.max() + LANES), half)  # fmt: skip


def _padded(values: Floats) -> Floats:
    padded = np.zeros((*values.shape[:-1], values.shape[-1] + -values.shape[-1] % LANES))
    padded[..., : values.shape[-1]] = values
    return padded


@kernel
def _multiply(
    start: Ints, column: Ints, values: Floats, by_column: Floats, by_cell: Floats, back: bool
) -> None:
    """From `by_column` (columns, v) to `by_cell` (k, cells, v), or `back`, adding to the target."""
    degrees, cells, width = by_cell.shape
    for cell in range(cells):
        entries = range(np.uint64(start[cell]), np.uint64(start[cell + 1]))
        for lane in range(0, width, LANES):
            for one in range(0, degrees, 2):  # two degrees share each visit to a column
                other = min(one + 1, degrees - 1)
                here, there = (one * cells + cell) * width, (other * cells + cell) * width
                first = load(by_cell, here + lane)
                second = load(by_cell, there + lane) * (1.0 if other > one else 0.0)
                for entry in entries:
                    at = column[entry] * width + lane
                    own, left, right = load(by_column, at), values[one, entry], values[other, entry]
                    if back:
                        store(by_column, at, own + first * left + second * right)
                    else:
                        first, second = first + own * left, second + own * right
                if not back:
                    store(by_cell, there + lane, second)
                    store(by_cell, here + lane, first)


@kernel
def _couple(
    axis: int,
    coupling: Floats,
    values: Floats,
    runs: Ints,
    first_run: Ints,
    place: Ints,
    earlier: Floats,
) -> None:
    """Carry the earlier axes' coefficients, and half this one's, to this axis's polynomials."""
    for person in range(len(coupling)):
        for degree in range(len(earlier)):
            earlier[degree, person] = 0.0
            for other in range(axis + 1):
                for run in range(first_run[other], first_run[other + 1]):
                    begin, end = runs[run], runs[run + 1]
                    target = earlier[degree, person, place[begin] :]
                    whole = (end - begin) & -LANES
                    for source in range(len(earlier)):
                        theirs = values[source, person, begin:]
                        share = coupling[person, axis, degree, other, source] / (
                            1 + (other == axis)
                        )
                        for at in range(0, whole, LANES):
                            store(target, at, load(target, at) + load(theirs, at) * share)
                        for rest in range(np.uint64(whole), np.uint64(end - begin)):
                            target[rest] += theirs[rest] * share


@kernel
def _add_products(
    order: Ints,
    cell_of: Ints,
    start: Ints,
    place: Ints,
    values: Floats,
    coupling: Floats,
    carried: Floats,
    products: Floats,
    half: Floats,
) -> None:
    """Pair each entry with its person's earlier entries, and with half of itself."""
    axes, coupled, stride = coupling.shape[1], coupling.shape[2], values.shape[1]
    for entry in order:
        person, axis = divmod(cell_of[entry], axes)
        row = half[place[entry]]
        for other in range(axis + 1):
            degrees = len(values) if other == axis else coupled
            for degree in range(degrees):
                carried[degree] = values[degree, entry] if degree >= coupled else 0.0
                for own in range(coupled if degree < coupled else 0):
                    carried[degree] += (
                        values[own, entry] * coupling[person, axis, own, other, degree]
                    )
            begin = start[person * axes + other]
            end = entry + 1 if other == axis else start[person * axes + other + 1]
            for at in range(begin, end, LANES):
                product = splat(0.0)
                for degree in range(degrees):
                    product = product + load(values, degree * stride + at) * carried[degree]
                store(products, at - begin, product)
            if other == axis:
                products[entry - begin] /= 2
            for each in range(np.uint64(end - begin)):
                row[place[np.uint64(begin) + each]] += products[each]
