"""SPSS, Stata and SAS files. Values that a file declares missing arrive as blanks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.labels import answer_label, split_labels
from ogive.data.limits import check_size
from ogive.data.options import ReadOptions
from ogive.data.tables.roles import label_columns, matching
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing

_READERS: dict[str, Callable[..., Any]] = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".dta": pyreadstat.read_dta,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}


def read_statistical(path: Path, options: ReadOptions, covariates: Sequence[str]) -> Table:
    read = _READERS[path.suffix.lower()]
    if options.encoding and read is not pyreadstat.read_por:  # that format has its own characters
        read = partial(read, encoding=options.encoding)
    _, about = read(path, metadataonly=True, output_format="dict")
    check_size(about.number_rows or 0, about.number_columns, str(path))
    frame, about = read(path, output_format="polars")
    if options.omitted is not None and path.suffix.lower() not in (".por", ".xpt"):
        stored, _ = read(path, user_missing=True, output_format="dict")
        roles = label_columns(options) | {str(n).casefold() for n in (options.weight, *covariates)}
        if options.persons_table is None:  # or a glob such as * may be meant for that table
            named = (
                matching(frame.columns, covariates)[0] - matching(frame.columns, options.items)[0]
            )
            roles |= {name.casefold() for name in named}
        answers = (column for column in frame if column.name.casefold() not in roles)
        frame = frame.with_columns(_with_codes(c, stored[c.name], options, path) for c in answers)
    meanings = {
        column: {answer_label(code): str(meaning) for code, meaning in labels.items()}
        for column, labels in about.variable_value_labels.items()
    }
    # Whole-number ids are stored as floats, hence untyped.
    return replace(Table.of(frame, str(path)), untyped=True, value_labels=meanings)


def _with_codes(
    column: pl.Series, stored: Sequence[Any], options: ReadOptions, path: Path
) -> pl.Series:
    """Put back the declared codes that --omitted must tell from other blanks."""
    rows = column.is_null().arg_true()
    codes = pl.Series([answer_label(stored[row]) for row in rows], dtype=pl.String)
    named = {code.casefold() for code in split_labels(options.omitted)}
    if "blank" in named:
        missing = MissingCodes.parse(options.missing)
        named |= {code.casefold() for code in (*missing.bare, *missing.of(column.name))}
        is_item = (
            matching([column.name], options.items or "*")[0]
            - matching([column.name], options.ignore)[0]
        )
        if is_item and (others := set(codes.str.to_lowercase()) - named - {""}):
            raise InputError(
                f"{path}: {column.name} has {listing(sorted(others))}, declared missing, which "
                "--omitted blank would score as wrong. List each in --omitted or in --missing."
            )
    if not (back := codes.str.to_lowercase().is_in(list(named))).any():
        return column
    numbers = codes.filter(back).cast(column.dtype, strict=False)
    values = codes.filter(back) if numbers.has_nulls() else numbers  # Stata's and SAS's are letters
    return column.cast(values.dtype).scatter(rows.filter(back), values)
