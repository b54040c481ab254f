"""Counts of who answered what, over all shards. A form is one wave of one group."""

import math
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.threads import Workers, add_up
from ogive.data.responses import LEAST_FACTOR, Responses

Takers = NDArray[np.uint64]  # equal where the same persons answered


class Tally(NamedTuple):
    counts: Floats  # (forms, items, most categories) weighted
    answers: Ints  # (forms, items)
    group_sizes: Ints
    takers: Takers  # (forms, items) on this shard alone


def tally(responses: Responses, weight: Floats, workers: Workers) -> Tally:
    waves, most = len(responses.waves), max(2, *(len(i.categories) for i in responses.items))
    shape = len(responses.groups) * waves, len(responses.items), most
    form = (responses.group[responses.record_person] * waves + responses.record_wave).astype(
        np.int32
    )
    record_weight = weight[responses.record_person]
    if responses.wave_factor is not None:
        record_weight *= responses.wave_factor.clip(LEAST_FACTOR)

    def count(run: tuple[int, int]) -> tuple[Floats, Takers]:
        counts, takers = np.zeros(shape), np.zeros(shape[:2], np.uint64)
        _tally(*run, responses.start, responses.item, responses.category, form, record_weight,
               counts, takers)  # fmt: skip
        return counts, takers

    runs = 1 + len(responses.item) // max(1 << 20, 100 * math.prod(shape))
    edges = np.linspace(0, len(form), runs + 1).astype(int).tolist()
    counts, takers = reduce(add_up, workers.map(count, list(pairwise(edges))))
    sizes = np.bincount(responses.group, minlength=len(responses.groups))
    return Tally(*workers.pooled((counts, count_takers(takers), sizes)), takers)


def count_repeats(responses: Responses, record_of: Ints, source: Ints, workers: Workers) -> Ints:
    """(items,) pairs of waves in which one person answered it, or any copy of its `source`."""
    pairs = np.zeros(len(source), np.int64)
    _count_pairs(
        record_of, responses.start, responses.item, source, np.full((2, len(pairs)), -1), pairs
    )
    return workers.pooled(pairs)[source]


def answered_together(answers: list[Ints], workers: Workers) -> tuple[Flags, ...]:
    """For each group (T, T), whether anybody answered on both axes, from their answers (n, T)."""
    present = ((counts > 0).astype(np.float32) for counts in answers)
    return workers.pooled(tuple(np.eye(each.shape[1]) + each.T @ each > 0 for each in present))


def count_by_scale(responses: Responses, counted: Flags) -> Ints:
    """(records + 1, scales) answers to the `counted` items. Row −1 is for an absent record."""
    counts = np.zeros((len(responses.start), len(responses.dimensions)), np.int64)
    if counts.shape[1] == 1 and counted.all():
        counts[:-1, 0] = np.diff(responses.start)
        return counts
    rows: dict[tuple[int, ...], int] = {}
    pairs = zip(responses.items, counted.tolist(), strict=True)
    row_of = np.array([rows.setdefault(item.dimensions * own, len(rows)) for item, own in pairs])
    loads = np.array([[scale in row for scale in range(counts.shape[1])] for row in rows])
    _count_by_scale(
        responses.start, responses.item, row_of, loads, np.zeros(len(rows), int), counts
    )
    return counts


@kernel
def _count_by_scale(
    start: Ints, item: Ints, row_of: Ints, loads: Flags, seen: Ints, counts: Ints
) -> None:
    for record in range(len(start) - 1):
        for answer in range(np.uint64(start[record]), np.uint64(start[record + 1])):
            seen[np.uint64(row_of[np.uint32(item[answer])])] += 1
        for row in range(len(seen)):
            for scale in range(loads.shape[1] if seen[row] else 0):
                counts[record, scale] += seen[row] * loads[row, scale]
            seen[row] = 0


def count_takers(takers: Takers) -> Ints:
    return (takers & np.uint64(0xFFFFFFFF)).astype(np.int64)


@kernel
def _tally(
    first: int,
    last: int,
    start: Ints,
    item: Ints,
    category: Ints,
    record_form: Ints,
    record_weight: Floats,
    counts: Floats,
    takers: NDArray[Any],
) -> None:
    for record in range(first, last):
        weight = record_weight[record]
        if weight == 0:
            continue
        # The high half sums a hash of the records; the low half counts them.
        mixed = np.uint64(record + 1) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        stamp = (mixed >> np.uint64(32) << np.uint64(32)) + np.uint64(1)
        form_counts, form_takers = counts[record_form[record]], takers[record_form[record]]
        for answer in range(np.uint64(start[record]), np.uint64(start[record + 1])):
            position = np.uint32(item[answer])
            form_counts[position, category[answer]] += weight
            form_takers[position] += stamp


@kernel
def _count_pairs(
    record_of: Ints, start: Ints, item: Ints, source: Ints, seen: Ints, pairs: Ints
) -> None:
    for person in range(len(record_of)):
        for record in record_of[person]:
            for copy in item[start[record] : start[record + 1] if record >= 0 else 0]:
                each = source[copy]
                before = seen[1, each] if seen[0, each] == person else 0
                seen[0, each], seen[1, each] = person, before + 1
                pairs[each] += before
