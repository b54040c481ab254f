"""Number the distinct values of a column, in order of first appearance."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.arrays import Ints
from ogive.compute.jit import kernel
from ogive.compute.threads import ALONE, Workers
from ogive.data.labels import natural_key
from ogive.data.shards import all_labels

Codes = NDArray[np.int32]
Keys = NDArray[np.int64]

ABSENT = 2**31 - 1  # the first row of a label that only other shards have
_PIECE = 1 << 17  # rows whose keys are held at once
_WHOLE = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32}


@dataclass(frozen=True)
class Factor:
    """A column as its distinct labels and each row's position among them."""

    labels: pl.Series
    codes: Codes  # (rows,)
    first: Codes  # (labels,) each one's first row

    def relabelled(self, labels: pl.Series, position: Ints) -> "Factor":
        """Move label i to position[i] among `labels`. Overwrites the codes, which may be huge."""
        first = np.full(len(labels), ABSENT, np.int32)
        np.minimum.at(first, position, self.first)
        if not np.array_equal(position, np.arange(len(position))):
            _renumber(self.codes, position.astype(np.int32))
        return Factor(labels, self.codes, first)

    def reordered(self, order: list[int]) -> "Factor":
        return self.relabelled(self.labels.gather(order), np.argsort(order))

    def in_natural_order(self) -> "Factor":
        keys = [natural_key(label) for label in self.labels.to_list()]
        return self.reordered(sorted(range(len(keys)), key=keys.__getitem__))

    def renamed(self, labels: pl.Series) -> "Factor":
        """Take other labels, and merge those that are equal."""
        if labels is self.labels or labels.n_unique() == len(labels):
            return Factor(labels, self.codes, self.first)
        merged = factorise(labels)
        return self.relabelled(merged.labels, merged.codes)

    def over_all_shards(self, workers: Workers) -> "Factor":
        labels, own = all_labels(workers, self.labels)
        merged = factorise(labels)
        return self.relabelled(merged.labels, merged.codes[own])


@kernel
def _renumber(codes: Codes, position: Codes) -> None:
    for row in range(len(codes)):
        codes[row] = position[np.uint32(codes[row])]


@kernel
def _number_keys(
    keys: Keys, codes: Codes, row: int, slots: Codes, distinct: Keys, first: Codes, count: int
) -> tuple[int, int]:
    """Number keys, the first of which is in `row`, until `distinct` is full.

    `slots` is an open-addressing hash table of codes plus one, or empty for keys that ascend.
    Returns how many keys were read, and the new count of distinct ones.
    """
    last = np.uint64(max(len(slots) - 1, 0))
    for at in range(len(keys)):
        key = keys[at]
        code = count - 1
        if count == 0 or key != distinct[np.uint32(code)]:
            if count == len(distinct):
                return at, count
            code = count
            if len(slots):
                mixed = key * -7046029254386353131  # Fibonacci hashing, of both halves
                slot = np.uint64(((mixed ^ (mixed >> 32)) * -7046029254386353131) >> 32) & last
                while slots[slot] != 0 and distinct[np.uint32(slots[slot] - 1)] != key:
                    slot = (slot + np.uint64(1)) & last
                if slots[slot] == 0:
                    slots[slot] = count + 1
                code = slots[slot] - 1
            if code == count:
                distinct[count], first[count] = key, row + at
                count += 1
        codes[at] = code
    return len(keys), count


def read_only(values: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view, as Polars' arrays mostly are, so that a kernel compiles once."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def _number(parts: Iterable[Ints], rows: int, ascending: bool = False) -> tuple[Codes, Codes]:
    """Return each key's code and each code's first row. Memory grows with the distinct keys."""
    codes, row, count = np.empty(rows, np.int32), 0, 0
    slots, distinct, first = np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.int32)
    for part in parts:
        keys = read_only(part.astype(np.int64, copy=False))
        while len(keys):
            if count == len(distinct):
                room = rows + 1 if ascending else max(4 * count, min(rows + 1, _PIECE // 8))
                known, rows_known, first = read_only(distinct), first, np.empty(room, np.int32)
                slots = np.zeros(0 if ascending else 2 << (room - 1).bit_length(), np.int32)
                distinct = np.empty(room, np.int64)
                _number_keys(known, first, 0, slots, distinct, first, 0)  # refills the table
                first[:count] = rows_known
            read, count = _number_keys(keys, codes[row:], row, slots, distinct, first, count)
            keys, row = keys[read:], row + read
    return codes, first[:count].copy()


def pieces(rows: int) -> list[slice]:
    return [slice(at, at + _PIECE) for at in range(0, rows, _PIECE)]


def number_pairs(one: Ints, other: Codes) -> tuple[Codes, Codes]:
    """Return the code of each row's pair of codes, and each code's first row."""
    pairs = (one[piece].astype(np.int64) << 32 | other[piece] for piece in pieces(len(one)))
    return _number(pairs, len(one))


def factorise(column: pl.Series, workers: Workers = ALONE) -> Factor:
    """Return the column as a factor, in which null counts as a value."""
    numbers = column.to_physical() if column.dtype in (pl.Categorical, pl.Enum) else column
    whole = type(numbers.dtype) in _WHOLE and not numbers.has_nulls()

    def keys(piece: slice) -> Ints:
        if whole:
            return numbers.slice(piece.start, _PIECE).to_numpy()
        # Among a million labels, two share a 64-bit hash with a chance of 3 in 100 million.
        return column.slice(piece.start, _PIECE).hash().to_numpy().view(np.int64)

    parts = (ALONE if whole else workers).map(keys, pieces(len(column)))
    codes, first = _number(parts, len(column), whole and numbers.is_sorted())
    return Factor(column if len(first) == len(column) else column.gather(first), codes, first)
