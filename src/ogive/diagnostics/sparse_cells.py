"""Merge the cells of a table of sum scores by categories, until none expects under one answer."""

import numpy as np

from ogive.arrays import Floats
from ogive.compute.jit import inlined, kernel

_LEAST_EXPECTED = 1.0


def pooled_cells(observed: Floats, expected: Floats) -> tuple[Floats, Floats, int]:
    """The cells' observed and expected counts, and how many rows they form: 0 if too few."""
    top, highest = observed.shape[1] - 1, len(observed) - 1
    if 2 * top > highest:
        return np.zeros(0), np.zeros(0), 0
    # The extreme sums say nothing, and those near them cannot occur with every category.
    table = np.stack([observed, expected], axis=2)[1:-1]
    table = np.add.reduceat(table, np.concatenate([[0], np.arange(top, highest - top)]))
    persons = table[:, :, 0].sum(axis=1, keepdims=True)
    rows = np.hstack([persons, table.reshape(len(table), -1)])[persons[:, 0] > 0]
    count = _pool_rows(rows, table)
    seen, due = table[:count].reshape(-1, 2).T
    return seen[due > 0], due[due > 0], count


@inlined
def _merge(entries: Floats, count: int, first: int) -> int:
    """Join an entry and the next, close the gap, and return the new count."""
    for column in range(entries.shape[1]):
        entries[first, column] += entries[first + 1, column]
        for later in range(first + 1, count - 1):
            entries[later, column] = entries[later + 1, column]
        entries[count - 1, column] = 0.0
    return count - 1


@inlined
def _pair_of(entries: Floats, count: int, at: int, size: int) -> int:
    """The first of this entry and its smaller neighbour. `size` is the column to compare."""
    before = at == count - 1 or (at > 0 and entries[at - 1, size] <= entries[at + 1, size])
    return at - 1 if before else at


@inlined
def _pool_categories(row: Floats, cells: Floats) -> bool:
    """Fill `cells` (categories, 2) from a row. False if even two cells would be too sparse."""
    count = len(cells)
    for category in range(count):
        cells[category, 0], cells[category, 1] = row[1 + 2 * category], row[2 + 2 * category]
    while True:
        rarest = 0
        for category in range(count):
            rarest = category if cells[category, 1] < cells[rarest, 1] else rarest
        if cells[rarest, 1] >= _LEAST_EXPECTED or count == 2:
            return bool(cells[rarest, 1] >= _LEAST_EXPECTED)
        count = _merge(cells, count, _pair_of(cells, count, rarest, 1))


@kernel
def _pool_rows(rows: Floats, cells: Floats) -> int:
    """A row holds its persons, then each category's two counts. Returns the rows left."""
    count, at = len(rows), 0
    while at < count and count > 1:
        if rows[at, 0] == 1:  # one person's row says nothing of its own
            count = _merge(rows, count, min(at, count - 2))
        at += 1
    at = 0
    while at < count:
        if _pool_categories(rows[at], cells[at]):
            at += 1
        elif count == 1:
            return 0
        else:
            at = _pair_of(rows, count, at, 0)
            count = _merge(rows, count, at)
    return count
