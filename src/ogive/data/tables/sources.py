"""Load whatever the user passed as one table."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive.compute.forks import refuse_dead_threads
from ogive.compute.threads import ALONE, Workers
from ogive.data.formats.by_suffix import FORMAT_OPTIONS, SHEETS, kind_of, opening, read_file
from ogive.data.formats.folders import files_in
from ogive.data.formats.harness import LOG_NAME, Log, as_answers
from ogive.data.formats.parquet import PARQUET_SUFFIXES, ParquetPiece, parquet_parts, read_part
from ogive.data.formats.stray_rows import without_qualtrics_columns, without_stray_rows
from ogive.data.labels import unescape_formulas
from ogive.data.limits import within_memory
from ogive.data.options import ReadOptions
from ogive.data.tables import frames
from ogive.data.tables.persons_table import side_options, with_persons_table
from ogive.data.tables.reshape import stack_waves, transpose
from ogive.data.tables.stacking import as_waves, stack_tables, with_origins
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_table(source: object) -> bool:
    return (
        is_path(source)
        or isinstance(source, ParquetPiece | pl.LazyFrame)
        or len(getattr(source, "shape", ())) == 2
    )


@within_memory()
def load_answers(
    source: Any,
    options: ReadOptions,
    workers: Workers,
    covariates: Sequence[str],
    inherited: Collection[str] = (),
) -> Table:
    """Load one source, a list of them (forms, or the waves of --waves), or waves by label.

    The `inherited` options were stated for a fit, and need not apply to this source.
    """
    sources = list(source.values()) if isinstance(source, Mapping) else source
    several = isinstance(sources, list | tuple) and sources and all(map(_is_table, sources))
    labels = list(source) if several and isinstance(source, Mapping) else None
    sources = sources if several else [source]
    names = [f"table {n}" if several else "the data" for n in labels or range(1, len(sources) + 1)]
    parts = [_parts(each) for each in sources]
    kinds = {kind_of(Path(part), options) for own in parts for part in own if is_path(part)}
    _refuse_idle_options(options, kinds, inherited)
    loaded = [
        [_load_part(part, options, name, covariates) for part in own]
        for own, name in zip(parts, names, strict=True)
    ]
    logs = [(t, at) for at, own in enumerate(loaded) for t in own if isinstance(t, Log)]
    if logs:
        waves = [at if labels or options.waves else 0 for _, at in logs]
        answers = iter(
            as_answers([log for log, _ in logs], waves, options.metric, "metric" in inherited)
        )
        loaded = [[next(answers) if isinstance(t, Log) else t for t in own] for own in loaded]
    else:
        _refuse_idle_options(options, kinds - {"json_lines"}, {*inherited, "encoding"})

    if several:
        tables = [stack_tables(own, options, ALONE) for own in loaded]
        if not isinstance(sources[0], ParquetPiece):
            tables = as_waves(tables, labels, options)
        table = stack_tables(tables, options, workers)
        if not logs and labels is None:
            origins = [_origin(each, at) for at, each in enumerate(sources)]
            table = with_origins(table, origins, [own.frame.height for own in tables])
    else:
        table = stack_tables(loaded[0], options, workers)
    if (side := load_persons_table(options)) is not None:
        table = with_persons_table(table, side, options)
    return table if options.wave_pattern is None else stack_waves(table, options)


def load_persons_table(options: ReadOptions) -> Table | None:
    """The options for the answers' format do not apply to it."""
    if (source := options.persons_table) is None or isinstance(source, Table):
        return source
    own = side_options(options)
    parts = [_load_part(part, own, "the persons table", ()) for part in _parts(source)]
    return stack_tables(parts, own, ALONE)


def _refuse_idle_options(options: ReadOptions, kinds: set[str], excused: Collection[str]) -> None:
    for name, (users, meant_for) in FORMAT_OPTIONS.items():
        is_set = getattr(options, name) != getattr(ReadOptions, name)
        if is_set and name not in excused and kinds.isdisjoint(users):
            flag = "no-header" if name == "header" else name.replace("_", "-")
            raise InputError(f"--{flag} is only for {meant_for}. Leave it out.")


def _parts(source: Any) -> Sequence[Any]:
    """Return the files of a folder, or else the source itself."""
    if not is_path(source) or not (folder := Path(source).expanduser()).is_dir():
        return [source]
    # Each snapshot in a model cache links to the same logs again.
    logs = {(f.parts[-2:], f.resolve()): f for f in files_in(folder) if LOG_NAME.fullmatch(f.name)}
    if files := list(logs.values()) or parquet_parts(folder):
        return files
    raise InputError(
        f"{folder}: this folder has no Parquet files, and no lm-evaluation-harness logs "
        "(samples_*.jsonl). Name the file of answers."
    )


def _load_part(part: Any, options: ReadOptions, name: str, covariates: Sequence[str]) -> Table:
    table = without_qualtrics_columns(load_table(part, options, name, covariates))
    if options.transpose:
        if isinstance(table, Log):
            raise table.error("--transpose does not apply to such a log. Leave it out.")
        table = transpose(table, options)
    is_sheet = is_path(part) and kind_of(Path(part), options) in SHEETS
    return without_stray_rows(table, options) if is_sheet else table


def _origin(source: Any, position: int) -> str:
    if isinstance(source, ParquetPiece):
        return str(source.folder or source.path)
    return str(source) if is_path(source) else str(position + 1)


def load_table(
    source: Any, options: ReadOptions, name: str, covariates: Sequence[str] = ()
) -> Table:
    if isinstance(source, Table):
        return source
    if is_path(source):
        path = Path(source).expanduser()
        if path.suffix.lower() not in PARQUET_SUFFIXES:
            return read_file(path, options, covariates)
        source = ParquetPiece(path)
    if isinstance(source, ParquetPiece):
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
    refuse_dead_threads()
    return load_table(source, ReadOptions(), f"the {purpose}")


def rows_by_item(table: Table) -> dict[str, tuple[int, dict[str, str]]]:
    """Return each item's row number and cells, as text under lower-case headings."""
    columns = {}
    for column in table.frame:
        if isinstance(column.dtype, pl.List):
            column = column.cast(pl.List(pl.String)).list.join("|") + "|"
        text = unescape_formulas(column.cast(pl.String).fill_null("").str.strip_chars())
        if re.fullmatch(r"[abcd]\d*", column.name.casefold()):  # copied from a printed table
            text = text.str.replace("^[−–]", "-")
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
