"""Parquet files, and folders of them as Spark and Dask write them."""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from ogive.data.formats.folders import files_in
from ogive.data.labels import split_option
from ogive.data.limits import check_size
from ogive.data.options import ReadOptions
from ogive.data.tables.roles import label_columns, matching, with_person_column
from ogive.data.tables.table import Table
from ogive.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = ("__index_level_0__", "__null_dask_index__")  # as pandas and Dask store it
_INTEGERS = {pl.Int8: 2**7, pl.Int16: 2**15, pl.Int32: 2**31}


@dataclass(frozen=True)
class ParquetPiece:
    """A Parquet file, or a run of its rows."""

    path: Path
    partition: tuple[tuple[str, str | None], ...] = ()  # columns from folders such as wave=1
    first_row: int = 0
    rows: int | None = None
    folder: Path | None = None  # the one that the user named

    def scan(self) -> pl.LazyFrame:
        stored = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        added = {name: pl.lit(value, pl.String) for name, value in self.partition}
        for name, numbers in self.range_index.items():
            if len(numbers) == stored.select(pl.len()).collect().item():  # or else it is stale
                added[name] = pl.int_range(numbers.start, numbers.stop, numbers.step)
        if added:
            own = stored.collect_schema()
            stored = stored.with_columns(**{n: added[n] for n in added if n not in own})
        return stored.slice(self.first_row, self.rows)

    @cached_property
    def range_index(self) -> dict[str, range]:
        """pandas stores a named index of evenly spaced numbers as a note, and not as a column."""
        note = json.loads(pl.read_parquet_metadata(self.path).get("pandas", "{}"))
        return {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in note.get("index_columns", ())
            if isinstance(index, dict) and index["name"] is not None
        }


def parquet_parts(source: Any) -> list[ParquetPiece]:
    """List a Parquet file, folder or list of them in reading order. Anything else has no parts."""
    if isinstance(source, ParquetPiece):
        return [source]
    if isinstance(source, list | tuple):
        parts = [parquet_parts(each) for each in source]
        return [part for own in parts for part in own] if all(parts) else []
    if not isinstance(source, str | os.PathLike):
        return []
    path = Path(source).expanduser()
    if not path.is_dir():
        return [ParquetPiece(path)] if path.suffix.lower() in PARQUET_SUFFIXES else []
    if (path / "_delta_log").is_dir() or any(path.glob("metadata/*.metadata.json")):
        raise InputError(
            f"{path}: this is a Delta or Iceberg table, whose files also hold deleted rows. "
            "Export it as plain Parquet."
        )
    files = (file for file in files_in(path) if file.suffix.lower() in PARQUET_SUFFIXES)
    return [ParquetPiece(file, _partition(file.relative_to(path)), folder=path) for file in files]


def _partition(file: Path) -> tuple[tuple[str, str | None], ...]:
    pairs = (name.split("=", 1) for name in file.parent.parts if "=" in name)
    return tuple(
        (unquote(name), None if value == _NULL_PARTITION else unquote(value))
        for name, value in pairs
    )


def read_part(part: ParquetPiece, options: ReadOptions, covariates: Collection[str] = ()) -> Table:
    scan = part.scan()
    schema = scan.collect_schema()
    columns, packed = schema.names(), {}
    if used := _used_in_a_row_per_response(columns, options, covariates):
        smaller = _smaller_types(scan.select(pl.nth([columns.index(name) for name in used])))
        packed = {name: schema[name] for name in smaller}
        unused = (pl.lit(None).alias(name) for name in columns if name not in used)
        scan = scan.cast(smaller).with_columns(unused)  # type: ignore[arg-type]
    check_size(scan.select(pl.len()).collect().item(), len(used or columns), str(part.path))
    table = Table.of(scan.collect(engine="streaming"), str(part.path), part.first_row + 1)
    folders = tuple(name for name, _ in part.partition)
    index = tuple(name for name in _UNNAMED_INDEX if name in schema)
    named = index and table.frame[index[0]].dtype == pl.String
    table = replace(
        table,
        row_labels=table.frame[index[0]] if named else None,
        text_columns=folders,
        packed=packed,
        set_aside=(*folders, *index, *part.range_index),
    )
    return table if options.transpose else with_person_column(table, options)


def _used_in_a_row_per_response(
    columns: list[str], options: ReadOptions, covariates: Collection[str]
) -> list[str]:
    """Return the columns that may have a role, or none if the table has another shape."""
    folded = {column.casefold() for column in columns}
    has_items = {"item", str(options.item).casefold()} & folded
    has_answers = {"response", "resp", str(options.response).casefold()} & folded
    ignored = {name.casefold() for name in split_option(options.ignore)}
    if not (has_items - ignored and has_answers - ignored) or options.transpose:
        return []
    named = (options.response, options.weight, options.jackknife_zone, options.jackknife_half)
    wanted = label_columns(options) | has_answers
    wanted |= {name.casefold() for name in (*named, *covariates) if name}
    replicates = matching(columns, options.replicate_weights)[0] | matching(columns, covariates)[0]
    return [column for column in columns if column.casefold() in wanted or column in replicates]


def _smaller_types(scan: pl.LazyFrame) -> dict[str, pl.DataType]:
    """Text takes 16 bytes a row and most integers 8; a few bytes will do for either."""
    schema = scan.collect_schema()
    whole = pl.selectors.integer()
    lowest, highest = pl.collect_all(
        [scan.select(whole.min()), scan.select(whole.max())], engine="streaming"
    )
    types: dict[str, pl.DataType] = {}
    for low, high in zip(lowest, highest, strict=True):
        reach = max(-(low[0] or 0), high[0] or 0)
        if fitting := next((dtype for dtype, limit in _INTEGERS.items() if reach < limit), None):
            types[low.name] = fitting()
    return types | {name: pl.Categorical() for name in schema if schema[name] == pl.String}
