"""Answers recoded as joint patterns over small bundles of items.

One table row per pattern then stands for several answers. A cell is one person on one axis.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Ints
from ogive.compute.jit import kernel
from ogive.compute.threads import Workers
from ogive.model.design import Design
from ogive.model.tally import count_takers

_MOST_PATTERNS = 128  # in a bundle; more would push the tables out of the processor's cache


@dataclass(frozen=True, eq=False)
class PersonPatterns:
    """The patterns of n persons. Cell c = person × T + axis has start[c]:start[c + 1]."""

    persons: Ints  # (n,) positions in Responses.persons
    start: Ints  # (n × T + 1,)
    pattern: Ints


@dataclass(frozen=True, eq=False)
class Bundles:
    """Pattern p is the rows row[start[p]:start[p + 1]]. Each slot has a row for each category."""

    slots: Ints  # positions in Design.slot_item, by axis
    slot_axis: Ints  # numbered from 0 to T − 1
    axis: Ints  # (patterns,)
    start: Ints
    row: Ints
    blocks: list[PersonPatterns]


def find_bundles(
    design: Design, axes: Ints, persons: Ints, workers: Workers, last_wave: int | None = None
) -> Bundles:
    """Recode the answers of some persons of one group, on some of its axes, up to `last_wave`."""
    responses, record_of = design.responses, design.record_of
    share = len(persons) / max(len(design.group_persons[design.axis_group[axes[0]]]), 1)
    runs = [design.axis_slots[axis] for axis in axes]
    slots = np.concatenate([np.arange(run.start, run.stop) for run in runs])
    slot_axis = np.repeat(np.arange(len(axes)), [run.stop - run.start for run in runs])
    item = design.slot_item[slots]
    categories = design.categories[item]
    takers = share * count_takers(design.slot_takers[slots])

    # Items that the same persons took go side by side: their bundles need no code for 'missing'.
    _, first_alike, alike = np.unique(design.slot_takers[slots], True, True)
    order = np.lexsort((first_alike[alike], slot_axis))
    # A longer test has more nodes, which makes each row of its table dearer, until knots take over.
    length = np.minimum(np.bincount(slot_axis, takers, len(axes)) / max(len(persons), 1), 200)
    limit = np.minimum(takers / (4 * np.sqrt(length[slot_axis] + 10)), _MOST_PATTERNS)
    bundle, stride, gaps = np.empty((3, len(slots)), np.int64)
    sizes = np.zeros(len(slots), np.int64)
    bundles = _bundle(order, slot_axis, alike, categories, limit, bundle, stride, gaps, sizes)
    first_key = np.concatenate([[0], sizes[:bundles].cumsum()])
    bundle_axis = np.full(bundles + 1, len(axes))  # the extra bundle collects other items' answers
    bundle_axis[bundle] = slot_axis

    waves, slot_wave = np.unique(design.axis_wave[axes][slot_axis], return_inverse=True)
    coding = np.zeros((len(waves), len(design.used), 3), np.int32)
    coding[:, :, 0] = bundles
    coding[slot_wave, item] = np.stack([bundle, stride, stride * gaps], axis=1)
    seen = np.zeros(first_key[-1], bool)

    def encode(block: Ints) -> PersonPatterns:
        records = np.ascontiguousarray(record_of[block][:, waves])
        if last_wave is not None:
            records[:, waves > last_wave] = -1
        present = records[records >= 0]
        answers = (responses.start[present + 1] - responses.start[present]).sum()
        start = np.zeros(len(block) * len(axes) + 1, np.int64)
        keys = np.empty(min(answers, len(block) * bundles), np.uint32)
        scratch = (
            np.full(bundles + 1, -1),
            np.empty(bundles + 2, np.uint32),
            np.empty(len(axes) + 1, np.int64),
        )
        _encode(records, responses.start, responses.item, responses.category, coding,
                bundle_axis, first_key, *scratch, seen, start, keys)  # fmt: skip
        return PersonPatterns(block, start, keys[: start[-1]])

    count = _block_count(int(takers.sum()) * min(len(axes), 3), int(takers.sum()) * bundles
                         // len(slots) // len(seen))  # fmt: skip
    blocks = list(workers.map(encode, np.array_split(persons, max(min(count, len(persons)), 1))))
    number = (seen.cumsum() - 1).astype(np.uint32)
    if not seen.all():
        workers.run(lambda cells: _renumber(cells.pattern, number), blocks)

    # Spell out each pattern that occurs: one digit for each slot of its bundle.
    keys = np.flatnonzero(seen)
    key_bundle = np.searchsorted(first_key, keys, side="right") - 1
    members = np.bincount(bundle)
    pattern = np.repeat(np.arange(len(keys)), members[key_bundle])
    within = np.arange(len(pattern)) - np.searchsorted(pattern, pattern)
    slot = order[(members.cumsum() - members)[key_bundle[pattern]] + within]
    digits = (keys - first_key[key_bundle])[pattern] // stride[slot]
    category = digits % (categories + gaps)[slot] - gaps[slot]
    row = ((categories.cumsum() - categories)[slot] + category)[category >= 0]
    start = np.searchsorted(pattern[category >= 0], np.arange(len(keys) + 1))
    return Bundles(slots, slot_axis, bundle_axis[key_bundle], start, row.astype(np.uint32), blocks)


def _block_count(work: int, uses_per_pattern: int) -> int:
    """Depends on the data alone, so that sums are the same on any number of threads."""
    if work < 30_000:
        return 1
    worthwhile = min(work // 400_000, uses_per_pattern // 128, 256)  # each block has its own counts
    return 1 << max(1, worthwhile.bit_length() - 1)


@kernel
def _renumber(keys: Ints, number: Ints) -> None:
    for position in range(np.uint64(len(keys))):
        keys[position] = number[keys[position]]


@kernel
def _bundle(
    order: Ints,
    axis: Ints,
    alike: Ints,
    categories: Ints,
    limit: Ints,
    bundle: Ints,
    stride: Ints,
    gaps: Ints,
    sizes: Ints,
) -> int:
    """Cut the ordered slots into bundles. With `gaps`, digit 0 means no answer."""
    bundles = begin = 0
    while begin < len(order):
        first, end, mixed = order[begin], begin + 1, 0
        complete, with_gaps = categories[first], categories[first] + 1
        while end < len(order) and axis[order[end]] == axis[first]:
            slot = order[end]
            differs = int(mixed or alike[slot] != alike[first])
            complete *= categories[slot]
            with_gaps *= categories[slot] + 1
            if (with_gaps if differs else complete) > limit[first]:
                break
            end, mixed = end + 1, differs
        size = 1
        for position in range(begin, end):
            slot = order[position]
            bundle[slot], stride[slot], gaps[slot] = bundles, size, mixed
            size *= categories[slot] + mixed
        sizes[bundles] = size
        bundles, begin = bundles + 1, end
    return bundles


@kernel
def _encode(
    records: Ints,
    record_start: Ints,
    item: Ints,
    category: Ints,
    coding: Ints,
    bundle_axis: Ints,
    first_key: Ints,
    code: Ints,
    touched: Ints,
    cursor: Ints,
    seen: Flags,
    start: Ints,
    keys: Ints,
) -> None:
    axes = bundle_axis[-1]
    for person in range(len(records)):
        count = 0
        for wave in range(records.shape[1]):
            record, wave_coding = records[person, wave], coding[wave]
            if record < 0:
                continue
            answer, end = np.uint64(record_start[record]), np.uint64(record_start[record + 1])
            while answer < end:
                # Neighbours mostly share a bundle, and their sum then stays in a register.
                bundle, running = wave_coding[np.uint32(item[answer]), 0], 0
                while answer < end:
                    own, stride, base = wave_coding[np.uint32(item[answer])]
                    if own != bundle:
                        break
                    running += base + stride * category[answer]
                    answer += np.uint64(1)
                so_far = code[np.uint32(bundle)]
                touched[np.uint64(count)] = bundle
                count += so_far < 0
                code[np.uint32(bundle)] = max(so_far, 0) + running

        cell = person * axes
        for axis in range(axes + 1):
            cursor[axis] = 0
        for bundle in touched[:count]:
            cursor[bundle_axis[bundle]] += 1
        for axis in range(axes):
            start[cell + axis + 1] = start[cell + axis] + cursor[axis]
            cursor[axis] = start[cell + axis]
        for bundle in touched[:count]:
            axis = bundle_axis[bundle]
            if axis < axes:
                key = np.uint64(first_key[bundle] + code[bundle])
                keys[np.uint64(cursor[axis])] = key
                cursor[axis] += 1
                if not seen[key]:  # a plain write would make threads fight over the cache line
                    seen[key] = True
            code[bundle] = -1
