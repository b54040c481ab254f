"""LD-X² (Chen and Thissen 1997): two items' own table, against the one that the model expects.

A pair's tables are summed over the groups and waves in which it was answered.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from ogive.arrays import Floats, Ints
from ogive.compute.jit import kernel
from ogive.diagnostics.overall.nodes import DEGREES, Integration
from ogive.diagnostics.overall.variables import Variables, answered_slots
from ogive.scoring.posteriors import Sample

_NODES, _RAKINGS, _CHUNK_VALUES = 2048, 20, 1 << 20


@dataclass(frozen=True, eq=False)
class PairTests:
    """Each is (pairs,)."""

    x2: Floats  # negative where the items covary less than expected
    df: Ints
    # Against the expected table with the observed margins: G², which sparse cells do not inflate,
    # and how much of the way from the expected correlation to 1 the observed one has gone.
    g2: Floats
    excess: Floats


def pair_tests(sample: Sample, pairs: Ints) -> PairTests:
    """`pairs` (2, P) are items."""
    design = sample.design
    observed, expected = np.zeros((2, pairs.shape[1], *[design.categories[pairs].max()] * 2))
    is_complete = design.responses.weight is None
    for group in np.unique(design.axis_group).tolist():
        every = Variables(sample.expectation.point, group, answered_slots(design, group))
        if not len(every):
            continue
        is_complete &= (design.slot_answers[every.slots] == design.group_sizes[group]).all()
        integration = Integration(sample, group)
        for wave in np.unique(every.wave):
            slot = np.full(len(design.used), -1)
            slot[every.item[every.wave == wave]] = every.slots[every.wave == wave]
            if (asked := np.flatnonzero((slot[pairs] >= 0).all(axis=0))).size:
                slots, own = np.unique(slot[pairs[:, asked]], return_inverse=True)
                variables = Variables(every.point, group, slots)
                counts = _counts(variables, own, observed.shape[1])
                shares = _shares(variables, own, observed.shape[1], integration)
                observed[asked] += counts
                expected[asked] += shares * counts.sum(axis=(1, 2), keepdims=True)

    raked = expected.copy()
    for axis in (1, 2) * _RAKINGS:
        raked *= observed.sum(axis, keepdims=True) / (raked.sum(axis, keepdims=True) + 1e-300)
    # Those who answered a pair may differ from the population, as after dropout.
    expected = expected if is_complete else raked
    x2 = ((observed - expected) ** 2 / (expected + 1e-300)).sum(axis=(1, 2))
    rows, columns = ((expected.sum(axis) > 0).sum(axis=1) - 1 for axis in (2, 1))
    found, due = _correlation(observed), _correlation(raked)
    return PairTests(
        np.copysign(x2, found - _correlation(expected)),
        rows * columns,
        2 * xlogy(observed, observed / (raked + 1e-300)).sum(axis=(1, 2)),
        (found - due) / (1 - due).clip(1e-9),
    )


def _counts(variables: Variables, pairs: Ints, most: int) -> Floats:
    """(P, K, K) in one wave, from a bit for each person in each category."""
    design, responses = variables.design, variables.design.responses
    records = design.record_of[design.group_persons[variables.group], variables.wave[0]]
    row = np.full(len(design.used), -1)
    row[variables.item] = np.arange(len(variables))
    bits = np.zeros((len(variables), most, -(-len(records) // 64)), np.uint64)
    _set_bits(records, responses.start, responses.item, responses.category, row, bits)
    chunks = np.array_split(
        pairs, 1 + pairs.shape[1] * most * bits[0].size // _CHUNK_VALUES, axis=1
    )
    both = (bits[one, :, None] & bits[other, None] for one, other in chunks)
    return np.concatenate([np.bitwise_count(own).sum(axis=3, dtype=np.int32) for own in both])


@kernel
def _set_bits(
    records: Ints, start: Ints, item: Ints, category: Ints, row: Ints, bits: NDArray[np.uint64]
) -> None:
    for person, record in enumerate(records):
        bit = np.uint64(1) << np.uint64(person % 64)
        for answer in range(start[record], start[record + 1] if record >= 0 else 0):
            if row[item[answer]] >= 0:
                bits[row[item[answer]], category[answer], person // 64] |= bit


def _shares(variables: Variables, pairs: Ints, most: int, integration: Integration) -> Floats:
    """(P, K, K) in the population."""
    by_series = integration.is_normal and not integration.is_exact(variables)
    if by_series:
        terms, rows = integration.series(variables)
    else:
        nodes = integration.nodes(variables, _NODES)
        terms = [
            own * np.sqrt(nodes.mass)
            for own in variables.probabilities(nodes.predictors(variables))
        ]
    table, shares = np.zeros((len(terms), most, terms[0].shape[1])), []
    for row, own in zip(table, terms, strict=True):
        row[: len(own)] = own
    for one, other in np.array_split(
        pairs, 1 + pairs.shape[1] * table[0].size // _CHUNK_VALUES, axis=1
    ):
        left = table[one]
        if by_series:
            left *= np.vander((rows[one] * rows[other]).sum(axis=1), DEGREES, True)[:, None]
        shares.append(left @ table[other].mT)
    return np.asarray(np.abs(np.concatenate(shares)))  # a series can end just below 0


def _correlation(tables: Floats) -> Floats:
    tables, scores = tables / tables.sum(axis=(1, 2), keepdims=True), np.arange(tables.shape[1])
    margins = tables.sum(axis=2), tables.sum(axis=1)
    x, y = (scores - (own @ scores)[:, None] for own in margins)
    spread = np.sqrt((margins[0] * x**2).sum(axis=1) * (margins[1] * y**2).sum(axis=1))
    return np.asarray(np.einsum("pkl,pk,pl->p", tables, x, y) / (spread + 1e-12))
