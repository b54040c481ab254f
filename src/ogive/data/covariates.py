"""Carry other columns along, with one value per record."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ogive.data.factorise import factorise
from ogive.data.label_columns import tidy_text
from ogive.data.labels import BLANKS
from ogive.data.records import Records
from ogive.data.roles import find_column
from ogive.data.shards import anywhere
from ogive.data.table import Table


def read_covariates(table: Table, names: Sequence[str], records: Records) -> pl.DataFrame:
    columns = []
    for name in dict.fromkeys(names):
        column = find_column(table, name, "a covariate")
        values = _typed(table, column)
        chosen = values.gather(records.first_row)
        if len(chosen) < len(values):
            differs = values.ne_missing(chosen.gather(records.of_row))
            if differs.any():
                row = int(np.argmax(differs.to_numpy()))
                first = int(records.first_row[records.of_row[row]])
                raise table.error(
                    f"{column} is {values[row]} here, but {values[first]} for the same person and "
                    f"wave at {table.place(first)}. Give it one value per person and wave.",
                    row,
                )
        columns.append(chosen.alias(name))
    return pl.DataFrame(columns)


def _typed(table: Table, name: str) -> pl.Series:
    """Make blanks null and, where the source has no types, make numbers of a column of numbers."""
    column, untyped = table.unpacked(table.scalars(name)), table.is_untyped(name)
    if column.dtype.is_float():
        return column.fill_nan(None)
    if not untyped or column.dtype != pl.String:
        return column.cast(pl.Int64) if untyped and column.dtype.is_integer() else column
    factor = factorise(column)
    text = tidy_text(factor.labels, table.workers)
    filled = text.set(text.str.to_uppercase().is_in(BLANKS).fill_null(False), None)
    truths = filled.str.to_uppercase().replace({"TRUE": "1", "FALSE": "0"})
    for dtype in (pl.Int64, pl.Float64):
        numbers = truths.cast(dtype, strict=False)
        if not anywhere(table.workers, numbers.null_count() > filled.null_count()):
            return numbers.gather(factor.codes)
    return filled.gather(factor.codes)
