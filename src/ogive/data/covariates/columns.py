"""Carry other columns along, with one value per record."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ogive.data.coding.missing_codes import MissingCodes, codes_outside, count_ends, stray_nines
from ogive.data.covariates.formula import level_text
from ogive.data.labels import BLANKS
from ogive.data.shards import anywhere
from ogive.data.tables.factorise import factorise
from ogive.data.tables.label_columns import tidy_text
from ogive.data.tables.records import Records
from ogive.data.tables.roles import find_column
from ogive.data.tables.table import TEXT, Table


def read_covariates(
    table: Table, names: Sequence[str], records: Records, missing: MissingCodes
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Return a row per record, and why any covariate cannot be taken as a quantity."""
    columns, doubts = [], {}
    for name in dict.fromkeys(names):
        column = find_column(table, name, "a covariate")
        values = typed_column(table, column, missing)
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
        if doubt := stray_codes(table, column, chosen, missing):
            doubts[name] = f"{table.name}: the covariate {doubt}"
    return pl.DataFrame(columns), doubts


def stray_codes(table: Table, column: str, values: pl.Series, missing: MissingCodes) -> str | None:
    """Describe any numbers that may mean no answer. Refuse the codes that do so in the items."""
    if missing.cleared(column):
        return None
    bare, nines = () if missing.entries(column) else missing.bare, []
    if values.dtype.is_numeric():
        counts = count_ends(values, bare, table.workers)
        codes, nines = codes_outside(counts, bare, 0), stray_nines(counts)
    else:
        codes = [code for code in bare if _holds(table, values, code)]
    if codes:
        raise table.error(
            f"a bare --missing code applies to items only, but {missing.doubt(column, codes)}"
        )
    return missing.doubt(column, nines) if nines else None


def holds_numbers(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)


def level_texts(column: pl.Series) -> pl.Series:
    """Return each value as the name of a level."""
    if column.dtype == pl.Boolean:
        column = column.cast(pl.Int8)
    values = column.drop_nulls().unique()
    texts = pl.Series([level_text(value) for value in values], dtype=pl.String)
    return column.replace_strict(values, texts, default=None, return_dtype=pl.String)


def _holds(table: Table, values: pl.Series, word: str) -> bool:
    same = values.cast(pl.String).str.to_lowercase() == word.lower()
    return anywhere(table.workers, same.any())


def typed_column(table: Table, name: str, missing: MissingCodes) -> pl.Series:
    """Make blanks null and, where the source has no types, make numbers of a column of numbers."""
    column, untyped = table.unpacked(table.scalars(name)), table.is_untyped(name)
    if missing.of(name):
        column = pl.select(pl.when(~missing.marks(column, name)).then(column)).to_series()
    if column.dtype.is_float():
        return column.fill_nan(None) if np.isnan(column.to_numpy()).any() else column
    if column.dtype not in TEXT:
        return column.cast(pl.Int64) if untyped and column.dtype.is_integer() else column
    factor = factorise(column.cast(pl.String))
    text = tidy_text(factor.labels, table.workers)
    blank = text.str.to_uppercase().is_in(BLANKS).fill_null(False)
    filled = text if missing.cleared(name) else text.set(blank, None)
    truths = filled.str.to_uppercase().replace({"TRUE": "1", "FALSE": "0"})
    for dtype in (pl.Int64, pl.Float64) if untyped else ():
        numbers = truths.cast(dtype, strict=False)
        if not anywhere(table.workers, numbers.null_count() > filled.null_count()):
            return numbers.gather(factor.codes)
    return filled.gather(factor.codes).cast(column.dtype)
