"""Bring tables with items in rows, or a column per item and wave, to a row per person and wave."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.data.design_columns import named_columns
from ogive.data.limits import check_limit, check_size
from ogive.data.options import ReadOptions
from ogive.data.tables.frames import check_distinct_names
from ogive.data.tables.label_columns import read_labels
from ogive.data.tables.persons import row_numbers
from ogive.data.tables.roles import find_column, find_roles, matching, with_person_column
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing
from ogive.findings import Finding

_PLACEHOLDER = re.compile(r"(\{item\}|\{wave\})")
_WORD = r"[^\W_]+|-?\d+(?:[.-]\d+)*"  # also 0.5, -1 and 2023-11
_DIGITS_OR_LETTERS = r"(?<!\d)\d+(?!\d)|(?<![^\W\d_])[^\W\d_]+(?![^\W\d_])"


def transpose(table: Table, options: ReadOptions) -> Table:
    """Read a row per item and a column per person."""
    table = table.without_blank_rows() if table.untyped else table
    frame = table.frame
    check_limit("items", frame.height, table.name, "If the rows are persons, drop --transpose.")
    if frame.is_empty():
        return table
    called = [column for column in table.columns if column.casefold() == "item"]
    if options.item is not None:
        called = [find_column(table, options.item, "--item")]
    labelled = table.row_labels is not None and table.row_labels.dtype == pl.String
    if not called and not labelled and frame.dtypes[0] in (pl.String, pl.Categorical, pl.Enum):
        called = frame.columns[:1]
    if called:
        items = read_labels(table, called[0], "item")
        names = [str(name) for name in items.labels.gather(items.codes)]
    elif labelled and table.row_labels is not None:
        names = [str(name) for name in table.row_labels]
    else:
        names = [f"item{number + 1}" for number in range(frame.height)]
    check_distinct_names(names, table.name, "row")
    ignored, _ = matching(table.columns, options.ignore)
    skipped = {*called[:1], *ignored, *table.set_aside}
    positions = [at for at, column in enumerate(table.columns) if column not in skipped]
    persons = [table.columns[at] for at in positions]
    first = 1 + (table.untyped and table.row_labels is not None)  # a file's column of row names
    if not persons:
        raise table.error("--transpose needs a column per person after the items' names.")
    numbered = persons == [f"item{number + 1}" for number in range(len(persons))]
    return replace(
        table,
        frame=frame[persons].transpose(column_names=names),
        place=lambda row: f"{table.name}, column {positions[row] + first}",
        row_labels=None if numbered else pl.Series(persons),
        frame_rows=None,
        untyped=True,
        set_aside=tuple(ignored),
    )


def _compile(pattern: str) -> re.Pattern[str]:
    parts = [part for part in _PLACEHOLDER.split(pattern) if part]
    if parts.count("{wave}") != 1 or "{item}" not in parts:
        raise InputError(
            f"--wave-pattern {pattern} needs {{item}} and one {{wave}}, as in '{{item}}T{{wave}}'."
        )
    at = parts.index("{wave}")
    # With no mark between item and wave, the wave ends where digits meet letters.
    wave = _DIGITS_OR_LETTERS if "{item}" in parts[max(at - 1, 0) : at + 2] else _WORD
    groups = {"{item}": "(.+)", "{wave}": f"(?P<wave>{wave})"}
    return re.compile("".join(groups.get(part) or re.escape(part) for part in parts))


def stack_waves(table: Table, options: ReadOptions) -> Table:
    """Read a column per item and wave. Other columns describe the person, and are not items."""
    pattern = _compile(str(options.wave_pattern))
    table = with_person_column(table.without_blank_rows() if table.untyped else table, options)
    # These may have a column for each wave, like an item.
    by_wave: dict[str, Any] = {
        role: None
        for role in ("weight", "cluster", "strata")
        if not named_columns(table.columns, role, getattr(options, role))
    }
    roles = find_roles(table, replace(options, wave=None, **by_wave), ())
    if roles.wave or roles.item:
        raise table.error(
            f"--wave-pattern is for a row per person, but there is a column "
            f"'{roles.wave or roles.item}'. Drop --wave-pattern, or that column."
        )
    ignored, _ = matching(roles.others, options.ignore)
    waves: dict[str, dict[str, str]] = {}
    for column in roles.others:
        if column not in ignored and (found := pattern.fullmatch(column)):
            parts = [
                g for at, g in enumerate(found.groups(), 1) if at != pattern.groupindex["wave"]
            ]
            waves.setdefault(found["wave"], {})[column] = "_".join(parts)
    if not waves:
        raise table.error(
            f"--wave-pattern {options.wave_pattern} matches none of {listing(roles.others)}. "
            "Write a column's name with {item} and {wave} in place of those parts."
        )
    check_limit("waves", len(waves), table.name, "Check where --wave-pattern puts {wave}.")
    item_of = {column: item for columns in waves.values() for column, item in columns.items()}
    kept = [column for column in table.columns if column not in item_of]
    items = dict.fromkeys(item_of.values())
    wave_column = options.wave or "wave"
    check_distinct_names([*kept, wave_column, *items], f"{table.name}, after --wave-pattern")
    persons = table.frame.height
    check_size(persons * len(waves), len(kept) + len(items), table.name)

    numbers = [] if roles.person else [row_numbers(table)]
    base = pl.DataFrame([*(table.frame[column] for column in kept), *numbers])
    answers = pl.concat(
        [table.frame[list(columns)].rename(columns) for columns in waves.values()],
        how="diagonal_relaxed",
    )
    # A person has a row in each wave with an answer, or else in the first wave.
    blank = answers.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
    present = ~blank.reshape(len(waves), persons).T
    present[:, 0] |= ~present.any(axis=1)
    person, wave = np.nonzero(present)
    frame = base[person].with_columns(pl.Series(wave_column, list(waves)).gather(wave))
    unmatched = [
        column for column in roles.others if column not in item_of and column not in ignored
    ]
    text = f"{listing(unmatched)}: not items, as --wave-pattern does not match them."
    findings = [Finding.note("unused_columns", text, unmatched)]
    return replace(
        table.take(person),
        frame=frame.hstack(answers[wave * persons + person]),
        row_labels=None,
        value_labels={item_of.get(name, name): own for name, own in table.value_labels.items()},
        text_columns=(*table.text_columns, wave_column),
        set_aside=(*table.set_aside, *unmatched, *ignored),
        findings=(*table.findings, *findings[: len(unmatched)]),
    )
