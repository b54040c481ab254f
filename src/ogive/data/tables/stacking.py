"""Stack the tables of several waves or forms, matching columns by name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from ogive.compute.threads import Workers
from ogive.data.labels import split_option
from ogive.data.limits import check_size
from ogive.data.options import ReadOptions
from ogive.data.shards import own_number
from ogive.data.tables.frame_rows import stacked_rows
from ogive.data.tables.roles import label_columns, with_person_column
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing
from ogive.findings import ranked


def as_waves(
    tables: list[Table], waves: Sequence[object] | None, options: ReadOptions
) -> list[Table]:
    """Give each table a column with its label in `waves`, or in --waves if none has waves yet."""
    column = options.wave or "wave"
    dated = [table for table in tables if column.casefold() in table.folded]
    if waves is not None and dated:
        raise dated[0].error(
            f"it has a column '{column}' and is also given as one wave. Pass the tables as a list."
        )
    if waves is None:
        waves = split_option(options.waves)
        if not waves or dated or options.wave_pattern is not None:
            return tables
        if len(waves) != len(tables):
            raise InputError(
                f"--waves lists {len(waves)} waves for {len(tables)} tables ({_name(tables)}). "
                "List one for each, in the same order."
            )
    labels = pl.Series(waves, strict=False)
    tables = [_with_named_persons(table, options) for table in tables]
    return [
        replace(t, frame=t.frame.with_columns(pl.lit(labels[at : at + 1]).first().alias(column)))
        for at, t in enumerate(tables)
    ]


def stack_tables(tables: Sequence[Table], options: ReadOptions, workers: Workers) -> Table:
    """Stack the tables of all shards. Those of other shards bring their columns, but no rows."""
    counts = workers.pooled([len(tables)])
    if sum(counts) == 1:
        return replace(tables[0], workers=workers)
    own = [_with_named_persons(table, options) for table in tables]
    tables = list(
        workers.pooled([replace(t, frame=t.frame.clear(), place=str, row_labels=None) for t in own])
    )
    before = sum(counts[: own_number(workers)])
    tables[before : before + len(own)] = own
    tables = _with_agreed_names(tables, options)

    columns = {column for table in tables for column in table.columns}
    types = {pair for table in tables for pair in {**table.frame.schema, **table.packed}.items()}
    same_types = len(types) == len(columns)
    frames = [
        t.frame if same_types else t.frame.with_columns(t.unpacked(t.frame[n]) for n in t.packed)
        for t in tables
    ]
    starts = np.cumsum([0, *(frame.height for frame in frames)])
    filled = {name for name, dtype in types if dtype != pl.Null}
    check_size(int(starts[-1]), len(filled), _name(tables))
    try:
        frame = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        mixed = sorted(name for name, count in Counter(n for n, _ in types).items() if count > 1)
        raise InputError(
            f"{_name(tables)}: the tables give {listing(mixed)} types that do not go together. "
            "Store each column in the same type throughout."
        ) from error
    places = [table.place for table in tables]

    def place(row: int) -> str:
        at = int(np.searchsorted(starts, row, "right")) - 1
        return places[at](row - int(starts[at]))

    return Table(
        frame,
        _name(tables),
        place,
        frame_rows=stacked_rows([(t.frame_rows, t.frame.height) for t in tables]),
        untyped=not same_types or any(table.untyped for table in tables),
        text_columns=_joined(table.text_columns for table in tables),
        packed={name: dtype for t in tables for name, dtype in t.packed.items() if same_types},
        one_layout=len({tuple(t.columns) for t in tables}) == 1
        and all(t.one_layout for t in tables),
        value_labels={name: own for t in tables for name, own in t.value_labels.items()},
        item_clusters={name: own for t in tables for name, own in t.item_clusters.items()},
        set_aside=_joined(table.set_aside for table in tables),
        findings=ranked(finding for table in tables for finding in table.findings),
        workers=workers,
    )


def with_origins(table: Table, files: Sequence[str], heights: Sequence[int]) -> Table:
    """Note which file each row came from, if the shards have several between them."""
    everyones = list(dict.fromkeys(table.workers.pooled(list(files))))
    if len(everyones) == 1:
        return table
    runs = (
        pl.repeat(file, rows, dtype=pl.Enum(everyones), eager=True)
        for file, rows in zip(files, heights, strict=True)
    )
    return replace(table, origin=pl.concat(runs).alias("\nfile"))


def _name(tables: Sequence[Table]) -> str:
    return listing(dict.fromkeys(table.name for table in tables), 3)


def _joined(texts: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(texts)))


def _with_named_persons(table: Table, options: ReadOptions) -> Table:
    """Return the table with its row names as persons. Row numbers cannot match across tables."""
    labels = table.row_labels
    if labels is None or labels.cast(pl.Int64, strict=False).null_count() == 0:
        return table
    return with_person_column(table, options)


def _with_agreed_names(tables: Sequence[Table], options: ReadOptions) -> list[Table]:
    """Let ID and id be one column. Q1 and q1 could be one item or two, so that is refused."""
    roles = label_columns(options) | {"response", "resp", str(options.weight).casefold()}
    spellings: dict[str, tuple[str, Table]] = {}
    agreed = []
    for table in tables:
        own, renamed = set(table.columns), {}
        for column in table.columns:
            first, source = spellings.setdefault(column.casefold(), (column, table))
            if first in own:
                continue
            if column.casefold() not in roles:
                raise table.error(
                    f"column {column} is spelled {first} in {source.name}. "
                    "Spell them alike if they are one item, and clearly apart if they are two."
                )
            renamed[column] = first
        if renamed:
            packed = {renamed.get(name, name): dtype for name, dtype in table.packed.items()}
            table = replace(table, frame=table.frame.rename(renamed), packed=packed)
        agreed.append(table)
    return agreed
