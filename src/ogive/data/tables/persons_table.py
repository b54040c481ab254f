"""The option --persons-table: columns from a second table, joined by each person's id."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.compute.statistics import row_count
from ogive.data.labels import BLANKS, composed, split_option
from ogive.data.options import ReadOptions
from ogive.data.shards import anywhere, first_of
from ogive.data.tables.label_columns import first_twins, tidy_labels
from ogive.data.tables.roles import matching, with_person_column
from ogive.data.tables.table import Table
from ogive.errors import listing
from ogive.findings import Finding

_ID_NAMES = ("person", "id")
_APART = "\x1f"  # between the parts of an id


def side_options(options: Any) -> ReadOptions:
    """Return those that apply to the persons table: the columns whose spelling must be kept."""
    roles = ("person", "group", "cluster", "strata", "nested")
    return ReadOptions(**{role: getattr(options, role) for role in roles})


def with_persons_table(table: Table, side: Table, options: ReadOptions) -> Table:
    """Return the answers with the other table's columns, none of which can be an item."""
    table = with_person_column(_without_row_numbers(table), options)
    side = _without_row_numbers(side)
    own = _id_columns(table, options.person)
    if not own:
        raise table.error(
            "--persons-table needs a column of ids here, called person or id or named by --person."
        )
    theirs = _id_columns(side, options.person, own)
    if not theirs and len(own) == 1 and side.row_labels is not None:
        side = replace(side, frame=side.frame.with_columns(side.row_labels.alias(own[0])))
        theirs = own
    if len(theirs) != len(own):
        raise side.error(
            f"there is no column {' and '.join(own)} to join the answers by. The columns are "
            f"{listing(side.columns, 12)}. Give the ids the same name in both tables."
        )
    side = _one_row_each(side, theirs)
    rows, findings = _matches(table, _ids(table, own), side, _ids(side, theirs))

    spelled, added, texts = dict(zip(table.folded, table.columns, strict=True)), [], []
    ignored = matching([*side.columns, *table.columns], options.ignore)[0]
    for column in side.frame.drop(theirs):
        joined = side.unpacked(column).gather(rows)
        if (name := spelled.get(column.name.casefold())) is None:
            added.append(joined)
            texts += [column.name] * side.is_untyped(column.name)
        elif name not in ignored and (merged := _merged(table, name, joined, side)) is not None:
            added.append(merged)
            texts.append(name)
    shared = (spelled.get(name.casefold(), name) for name in side.columns if name not in theirs)
    names = tuple(shared)
    return replace(
        table,
        frame=table.frame.with_columns(added),
        text_columns=(*table.text_columns, *texts),
        packed={name: kind for name, kind in table.packed.items() if name not in texts},
        value_labels={**side.value_labels, **table.value_labels},
        set_aside=(*table.set_aside, *(n for n in names if n not in table.columns)),
        joined=names,
        findings=(*table.findings, *side.findings, *findings),
    )


def _without_row_numbers(table: Table) -> Table:
    """pandas and R number the rows of any table, and to join by that would pair strangers."""
    if (labels := table.row_labels) is None:
        return table
    has_names = anywhere(table.workers, not _texts(labels).str.contains(r"^\d+$").all())
    return table if has_names else replace(table, row_labels=None)


def _id_columns(table: Table, asked: str | None, like: list[str] | None = None) -> list[str]:
    """Return those that --person names, or else those `like` these, or one with a usual name."""
    spelled = dict(zip(table.folded, table.columns, strict=True))
    stated = like or ([asked] if asked in table.columns else split_option(asked))
    for names in (stated, *([name] for name in _ID_NAMES if len(stated) < 2)):
        if names and all(str(name).casefold() in spelled for name in names):
            return [n if n in table.columns else spelled[str(n).casefold()] for n in names]
    return []


def _texts(column: pl.Series) -> pl.Series:
    """The same for 7, 7.0 and "7"."""
    if column.dtype.is_float():
        whole = column.fill_nan(None).cast(pl.Int64, strict=False)
        column = whole if (whole == column).sum() == column.fill_nan(None).count() else column
    text = column.cast(pl.String).str.strip_chars().replace("", None)
    return composed(text.str.replace(r"^(-?\d+)\.0+$", "${1}"))


def _ids(table: Table, columns: list[str]) -> pl.Series:
    """Each row's, as text. Null where a part is blank."""
    factors = (tidy_labels(table, column, shared=False) for column in columns)
    parts = [_texts(own.labels).gather(own.codes).alias(str(at)) for at, own in enumerate(factors)]
    return pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=_APART)).to_series()


def _shown(ids: pl.Series) -> str:
    return listing(ids.str.replace_all(_APART, "/"), 3)


def _one_row_each(side: Table, columns: list[str]) -> Table:
    """Rows without an id, and exact copies, are left out."""
    side = side.where(_ids(side, columns).is_not_null().to_numpy())
    if not (ids := _ids(side, columns)).is_duplicated().any():
        return side
    rest = side.frame.drop(columns).with_columns(ids.alias(columns[0]))
    side = side.where(rest.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy())
    if (ids := _ids(side, columns)).is_duplicated().any():
        one, other = first_twins(ids)
        raise side.error(
            f"person {_shown(ids[other : other + 1])} has other values here than at "
            f"{side.place(one)}. Give each person one row: what changes by wave belongs with the "
            "answers. If ids restart in each school, name two columns, as in --person school,id.",
            other,
        )
    return side


def _matches(
    table: Table, own: pl.Series, side: Table, theirs: pl.Series
) -> tuple[pl.Series, list[Finding]]:
    """Return each row's in the other table, or null. Ids match without letter case and leading
    zeros, which spreadsheets drop, unless that would confuse two persons."""

    def bare(ids: pl.Series) -> pl.Series:
        return ids.str.to_lowercase().str.replace_all(f"(^|{_APART})0+(\\d)", "${1}${2}")

    workers, persons = table.workers, own.drop_nulls().unique(maintain_order=True)
    loose, their_loose = bare(persons), bare(theirs)
    confused = anywhere(workers, loose.is_duplicated().any() or their_loose.is_duplicated().any())
    keys, their_keys = (persons, theirs) if confused else (loose, their_loose)
    found = keys.replace_strict(
        their_keys, np.arange(len(theirs)), default=None, return_dtype=pl.Int64
    )
    absent = persons.filter(found.is_null())
    doubtful = absent.filter(
        bare(absent).is_in(bare(theirs.filter(~theirs.is_in(persons.implode()))).implode())
    )
    if shown := first_of(workers, _shown(doubtful) if len(doubtful) else ""):
        raise side.error(
            f"it lacks the id {shown}, but has one that differs only in zeros or letter case, as "
            "the ids of other persons do too. Spell the ids alike in both tables."
        )
    lacking, total = row_count(workers, absent), row_count(workers, persons)
    shown = first_of(workers, _shown(absent) if len(absent) else "")
    if lacking == total:
        raise side.error(
            f"none of its ids, such as {_shown(theirs)}, is among the answers', such as {shown}. "
            "Spell the ids alike in both tables."
        )
    text = (
        f"{side.name} has no row for {lacking:,} of the {total:,} persons ({shown}), so its "
        "columns are blank for them."
    )
    rows = own.replace_strict(persons, found, default=None, return_dtype=pl.Int64)
    return rows, [Finding.warning("absent_persons", text)] * (lacking > 0)


def _merged(table: Table, name: str, joined: pl.Series, side: Table) -> pl.Series | None:
    """Return a column that both tables have, if the other table fills any of its blanks."""
    if table.frame[name].dtype.is_nested() or joined.dtype.is_nested():
        return None
    own, theirs = _texts(table.unpacked(table.frame[name])), _texts(joined)
    own, theirs = (
        text.set(text.str.to_uppercase().is_in(BLANKS).fill_null(False), None)
        for text in (own, theirs)
    )
    one, other = (text.cast(float, strict=False) for text in (own, theirs))
    differs = ((one - other).abs() > 1e-6 * one.abs()).fill_null(own != theirs).fill_null(False)
    if differs.any():
        row = int(differs.arg_true()[0])
        raise table.error(
            f"{name} is {own[row]} here, but {theirs[row]} in {side.name}. Rename or delete it in "
            f"one table, or pass --ignore {name} if it is not needed.",
            row,
        )
    fills = anywhere(table.workers, (own.is_null() & theirs.is_not_null()).any())
    return own.fill_null(theirs).alias(name) if fills else None
