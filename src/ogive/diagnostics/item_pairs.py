"""residual_correlations.csv: Q3 and LD-X² between two items in a wave."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import chdtrc

from ogive.arrays import Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.lanes import LANES, load, store
from ogive.diagnostics.discoveries import q_values
from ogive.diagnostics.overall.pair_tables import pair_tests
from ogive.diagnostics.q3 import FEWEST_PERSONS, correlation, significance
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.residuals import Residuals
from ogive.diagnostics.unequal_weights import weighted_p
from ogive.model.design import Design
from ogive.results.columns import numbers
from ogive.results.overall_fit import CLEAR_MISFIT, LARGE_SHARE, Row, is_too_constrained, main_cause
from ogive.scoring.posteriors import Sample

NOTABLE = 0.1  # an excess, and an adjusted Q3
_MOST_ITEMS, _MOST_PRODUCTS, _MOST_ROWS = 2000, 3e8, 5000
_ALWAYS_PAIRED = 200
_NEARLY_ALL = 0.9  # of the misfit
_BAND_PAIRS = 250_000


def item_pairs(
    sample: Sample,
    residuals: Residuals,
    overall: Row | None,
    remark: Callable[[str], None],
) -> pl.DataFrame:
    """A pair that causes much of the `overall` misfit may bend θ towards itself. Then sound
    pairs seem dependent and it does not, so it is flagged in their place."""
    design, workers = sample.design, sample.workers
    responses, items = design.responses, _affordable_items(design)
    place = np.full(len(design.used), -1)
    place[items] = np.arange(len(items))
    # Pairs lie row by row in a triangle. A band of rows fits in the processor's cache.
    first_pair = np.arange(len(items) + 1).cumsum() - np.arange(len(items) + 1)
    count = max(workers.count, first_pair[-1] // _BAND_PAIRS)
    edges = np.searchsorted(first_pair, np.linspace(0, first_pair[-1], count + 1))

    def correlate(band: tuple[int, int]) -> Floats:
        sums = np.zeros((first_pair[band[1]] - first_pair[band[0]], LANES))
        size = len(items)
        _add_pairs(responses.start, responses.item, residuals.by_answer, place, *band, first_pair,
                   np.empty(size, np.int64), np.empty(size), np.zeros((size, LANES)),
                   np.zeros(LANES), sums)  # fmt: skip
        pairs = np.flatnonzero(sums[:, 0] >= FEWEST_PERSONS)
        return np.array([pairs + first_pair[band[0]], sums[pairs, 0], correlation(sums[pairs, :6])])

    pair, n, q3 = np.hstack(list(workers.map(correlate, list(pairwise(edges)))))
    if not np.isfinite(q3).any():
        raise NotApplicable(f"No two items were answered together by {FEWEST_PERSONS} persons.")
    # Residuals from an estimated θ correlate negatively on average, even under the model, and
    # most where two items share all their scales.
    other = np.searchsorted(first_pair, pair, side="right") - 1
    one, kinds = pair.astype(int) - first_pair[other], dict[frozenset[int], int]()
    scales = (frozenset(responses.items[item].dimensions) for item in items)
    kind = np.array([kinds.setdefault(each, len(kinds)) for each in scales])
    adjusted = q3.copy()
    for among in (kind[one] == kind[other], kind[one] != kind[other]):
        if np.isfinite(q3[among]).any():
            adjusted[among] -= np.nanmean(q3[among])
    z, p = significance(adjusted, n)
    q = q_values(p)
    kept = np.argsort(-z, kind="stable")[:_MOST_ROWS]  # p-values tie at 0
    if len(items) < design.used.sum():
        remark(f"Only the {len(items):,} most answered items are paired, to bound the time.")
    if len(kept) < len(p):
        remark(f"Of {len(p):,} pairs tested, the table lists the {len(kept):,} most significant.")
    pairs = items[np.array([one[kept], other[kept]])]
    tests = pair_tests(sample, pairs)
    df = np.where(tests.df > 0, tests.df, np.nan)
    # Q3 is free of the population, and so of who took a pair; the table is free of the scores.
    flagged = (tests.excess > NOTABLE) & (adjusted[kept] > NOTABLE)
    flagged &= weighted_p(design, tests.g2, df) * len(p) < CLEAR_MISFIT
    if overall and is_too_constrained(overall):  # as steep items seem dependent under rasch
        flagged[:] = False
    elif overall and (cause := main_cause(overall, LARGE_SHARE)):
        is_cause = np.array([item.source in cause for item in responses.items])[pairs].all(axis=0)
        are_real = flagged[is_cause].any() and not main_cause(overall, _NEARLY_ALL)
        flagged = is_cause | (flagged & are_real)
    names = pl.Series([item.name for item in responses.items], dtype=pl.String)
    columns = {"q3": q3, "adjusted": adjusted, "p": p, "q": q}
    return pl.DataFrame(
        [
            names.gather(pairs[0]).alias("item"),
            names.gather(pairs[1]).alias("other_item"),
            pl.Series("n", n[kept].astype(np.int64)),
            *(numbers(name, values[kept]) for name, values in columns.items()),
            pl.Series("flagged", flagged),
            numbers("ld_x2", tests.x2),
            pl.Series("ld_df", tests.df, pl.Int64),
            numbers("ld_p", chdtrc(df, np.abs(tests.x2))),
            numbers("excess", tests.excess),
        ]
    )


def _affordable_items(design: Design) -> Ints:
    items = np.flatnonzero(design.used)
    items = items[np.argsort(-design.answered[items], kind="stable")][:_MOST_ITEMS]
    lengths = np.diff(design.responses.start).astype(float)
    share = design.answered[items].cumsum() / lengths.sum()
    products = share**2 * (lengths @ lengths) / 2
    return np.sort(items[: max(_ALWAYS_PAIRED, int((products <= _MOST_PRODUCTS).sum()))])


@kernel
def _add_pairs(
    start: Ints,
    item: Ints,
    residual: NDArray[np.float32],
    place: Ints,
    low: int,
    high: int,
    first_pair: Ints,
    places: Ints,
    values: Floats,
    right: Floats,
    left: Floats,
    sums: Floats,
) -> None:
    """Pair the items at places low:high with all those before them.

    A pair's six terms are one product of vectors, (1, x, 1, x², 1, x)(1, 1, y, 1, y², y).
    """
    left[0] = left[2] = left[4] = 1.0
    for row in right:
        row[0] = row[1] = row[3] = 1.0
    for record in range(len(start) - 1):
        count = 0
        for answer in range(start[record], start[record + 1]):
            own = place[item[answer]]
            if 0 <= own < high:
                at = count  # an insertion sort, since most files list items in order
                while at and places[at - 1] > own:
                    places[at], values[at], at = places[at - 1], values[at - 1], at - 1
                places[at], values[at], count = own, residual[answer], count + 1
        if count == 0 or places[count - 1] < low:
            continue
        for first in range(count):
            y = values[first]
            right[first, 2], right[first, 4], right[first, 5] = y, y * y, y
        for first in range(count - 1, -1, -1):
            if places[first] < low:
                break
            x = values[first]
            left[1], left[3], left[5] = x, x * x, x
            factors, row_start = load(left, 0), first_pair[places[first]] - first_pair[low]
            for second in range(first):
                at = (row_start + places[second]) * LANES
                store(sums, at, load(sums, at) + factors * load(right, second * LANES))
