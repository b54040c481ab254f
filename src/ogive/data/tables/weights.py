"""Sampling weights: one for each person, or one for each person and wave."""

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats
from ogive.compute.statistics import column_maxima, column_sums, group_sums, row_count
from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.shards import anywhere
from ogive.data.tables.persons import ROUNDING, earliest, of_persons
from ogive.data.tables.records import Records
from ogive.data.tables.table import Table

_WIDEST_RATIO = 20.0  # between a wave's weights and the same persons' first ones


def read_weights(
    table: Table, column: str, records: Records, answered: Flags, missing: MissingCodes
) -> tuple[Floats, Floats | None]:
    """Return each person's first weight, scaled to a mean of 1, and each record's weight as a
    multiple of that, or None if no weight changes. A record that is not `answered` needs none."""
    raw = table.scalars(column)
    numbers = raw if raw.dtype.is_numeric() else raw.cast(pl.String).str.strip_chars()
    weights = numbers.cast(pl.Float64, strict=False).to_numpy()
    if missing.of(column):
        weights = np.where(missing.marks(numbers, column), np.nan, weights)
    own = weights[records.first_row]
    positive = np.isfinite(own) & (own > 0)
    start = earliest(records.person, records.wave, ~positive * 2 + ~answered)
    first, later = own[start], answered & (np.arange(len(own)) != start[records.person])
    excused = np.isfinite(first) & (first > 0)
    excused = excused[records.person] & (~answered | (own == 0))
    bad = ~(np.isfinite(weights) & (weights > 0)) & ~excused[records.of_row]
    if bad.any():
        value = raw[row := int(bad.argmax())]
        raise table.error(
            f"the weight, in column '{column}', is {'blank' if value is None else repr(value)} "
            f"(rows without a positive weight: {bad.sum():,}). Give every person a positive "
            "weight, or fit without --weight. Leaving those persons out could bias the results.",
            row,
        )
    if len(weights) > len(own):
        of_persons(table, "weight", [column], weights, records.persons, records.rows)

    factor = np.where(answered, own / first[records.person], 1.0)
    factor[np.abs(factor - 1) <= ROUNDING] = 1.0
    first = first / column_maxima(table.workers, first)  # their sum could overflow
    [total] = column_sums(table.workers, first)
    first = first / (total / row_count(table.workers, first))
    if not anywhere(table.workers, (factor != 1).any()):
        return first, None
    _refuse_other_units(table, column, records, first[records.person] * later, factor)
    return first, factor


def _refuse_other_units(
    table: Table, column: str, records: Records, first: Floats, factor: Floats
) -> None:
    """One wave's weights would swamp the others'. `first` is 0 for a person's first record."""
    sums = group_sums(table.workers, records.wave, len(records.waves), np.c_[first * factor, first])
    for label, (own, before) in zip(records.waves, sums, strict=True):
        if not before / _WIDEST_RATIO <= own <= before * _WIDEST_RATIO:
            raise table.error(
                f"in wave {label}, the weights in column '{column}' are {own / before:.3g} times "
                "the same persons' first ones. Give all waves' weights in one unit, such as "
                "persons in the population, or leave that wave out with --waves."
            )
