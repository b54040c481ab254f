"""Load whatever the user passed as one table."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive.compute.threads import ALONE, Workers
from ogive.data import frames
from ogive.data.formats.by_suffix import opening, read_file
from ogive.data.formats.parquet import PARQUET_SUFFIXES, Part, parquet_parts, read_part
from ogive.data.labels import unescape_formulas
from ogive.data.options import ReadOptions
from ogive.data.reshape import stack_waves, transpose
from ogive.data.stacking import as_waves, stack_tables
from ogive.data.table import Table
from ogive.errors import InputError, listing


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_table(source: object) -> bool:
    return (
        is_path(source)
        or isinstance(source, Part | pl.LazyFrame)
        or len(getattr(source, "shape", ())) == 2
    )


def load_answers(
    source: Any, options: ReadOptions, workers: Workers, covariates: Sequence[str]
) -> Table:
    """Load one source, a list of them (forms, or the waves of --waves), or waves by label."""

    def load(source: Any, name: str, workers: Workers) -> Table:
        parts = (
            _in_folder(source)
            if is_path(source) and Path(source).expanduser().is_dir()
            else [source]
        )
        tables = [load_table(part, options, name, covariates) for part in parts]
        tables = [transpose(table, options) for table in tables] if options.transpose else tables
        return stack_tables(tables, options, workers)

    sources = list(source.values()) if isinstance(source, Mapping) else source
    if isinstance(sources, list | tuple) and sources and all(map(_is_table, sources)):
        labels = list(source) if isinstance(source, Mapping) else None
        names = [f"table {label}" for label in labels or range(1, len(sources) + 1)]
        tables = [load(each, name, ALONE) for each, name in zip(sources, names, strict=True)]
        if not isinstance(sources[0], Part):
            tables = as_waves(tables, labels, options)
        table = stack_tables(tables, options, workers)
    else:
        table = load(source, "the data", workers)
    return table if options.wave_pattern is None else stack_waves(table, options)


def _in_folder(folder: Any) -> Sequence[Path | Part]:
    if files := sorted(Path(folder).expanduser().rglob("samples_*.jsonl")) or parquet_parts(folder):
        return files
    raise InputError(
        f"{folder}: this folder has no Parquet files, and no lm-evaluation-harness logs "
        "(samples_*.jsonl). Name the file of answers."
    )


def load_table(
    source: Any, options: ReadOptions, name: str, covariates: Sequence[str] = ()
) -> Table:
    if isinstance(source, Table):
        return source
    if is_path(source):
        path = Path(source).expanduser()
        if path.suffix.lower() not in PARQUET_SUFFIXES:
            return read_file(path, options)
        source = Part(path)
    if isinstance(source, Part):
        with opening(source.path):
            return read_part(source, options, covariates)
    if isinstance(source, pl.DataFrame):
        return Table.of(source, name)
    if isinstance(source, pl.LazyFrame):
        return frames.from_lazy(source, name)
    if frames.is_pandas(source):
        return frames.from_pandas(source, name)
    if isinstance(source, np.ndarray):
        return frames.from_array(source, name)
    if hasattr(source, "tocoo"):
        return frames.from_sparse(source, name)
    return frames.from_other(source, name)


def load_side_table(source: Any, purpose: str) -> Table:
    """Load a key or an item table, to which the options for the answers do not apply."""
    return load_table(source, ReadOptions(), f"the {purpose}")


def rows_by_item(table: Table) -> dict[str, tuple[int, dict[str, str]]]:
    """Return each item's row number and cells, as text under lower-case headings."""
    columns = {}
    for column in table.frame:
        if isinstance(column.dtype, pl.List):
            column = column.cast(pl.List(pl.String)).list.join("|") + "|"
        text = unescape_formulas(column.cast(pl.String).fill_null("").str.strip_chars())
        columns[column.name.casefold()] = text.to_list()
    if table.row_labels is not None and table.row_labels.dtype == pl.String:
        columns.setdefault("item", table.row_labels.fill_null("").to_list())
    if "item" not in columns:
        raise table.error(
            f"there is no column called item among {listing(table.frame.columns)}. "
            "Add one that names each row's item."
        )
    rows: dict[str, tuple[int, dict[str, str]]] = {}
    for row, values in enumerate(zip(*columns.values(), strict=True)):
        cells = dict(zip(columns, values, strict=True))
        name = cells["item"]
        if name in rows or (not name and any(values)):
            problem = f"{name} is listed twice" if name else "the item is blank"
            raise table.error(f"{problem}. Give each item one row.", row)
        if name:
            rows[name] = (row, cells)
    return rows
