"""How new answers are read: as the user says, and otherwise as the fit's were."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import polars as pl

from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.labels import split_option
from ogive.data.options import ReadOptions
from ogive.data.shards import anywhere
from ogive.data.tables.roles import matching, without_absent_roles
from ogive.data.tables.sources import is_path
from ogive.data.tables.table import Table
from ogive.errors import listing
from ogive.scoring.options import ScoreOptions

# What a fit's options say about any data of its kind, and about any file of its kind.
_INHERITED = ("person", "wave", "item", "response", "group", "items", "omitted", "not_reached",
              "wave_pattern", "nested", "rater")  # fmt: skip
_INHERITED_BY_FILES = ("transpose", "header", "fixed_width", "metric")
_NOT_ITEMS = (
    "ignore",
    "weight",
    "cluster",
    "nested",
    "strata",
    "jackknife_zone",
    "jackknife_half",
    "replicate_weights",
)


def reading_options(
    fitted: Mapping[str, Any], options: ScoreOptions, data: Any, covariates: Sequence[str]
) -> ReadOptions:
    """`fitted` holds the options of the fit."""
    sources = list(data.values()) if isinstance(data, Mapping) else data
    is_file = is_path(sources[0] if isinstance(sources, list | tuple) and sources else data)
    reading = {field.name: getattr(options, field.name) for field in fields(ReadOptions)}
    for name in (*_INHERITED, *_INHERITED_BY_FILES * is_file):
        if name in fitted and name not in options.stated:
            reading[name] = fitted[name]
    ignored = [options.ignore, covariates, *(fitted.get(name) for name in _NOT_ITEMS)]
    reading["ignore"] = [name for each in ignored for name in split_option(each)] or None
    # The items carry their own codes for no answer, but covariates and groups do not.
    own, earlier = (MissingCodes.parse(each) for each in (options.missing, fitted.get("missing")))
    named = (*earlier.named.items(), *own.named.items())
    reading["missing"] = [*own.bare, *(f"`{name}`={'|'.join(codes)}|" for name, codes in named)]
    return ReadOptions(**reading)


def options_for(
    table: Table, reading: ReadOptions, options: ScoreOptions, items: Sequence[str]
) -> ReadOptions:
    """The data may lack what the fit's options name, but not what the user names now."""
    roles = ("person", "wave", "item", "response", "group", "nested", "rater")
    stated = {role: getattr(options, role) for role in roles if role in options.stated}
    reading = replace(without_absent_roles(table, reading), **stated)
    # The fit's own --ignore follows the user's, and refusals tell the user to repeat it.
    inherited = split_option(reading.ignore)[len(split_option(options.ignore)) :]
    names = [*items, *inherited, *table.columns, *table.set_aside]
    MissingCodes.parse(options.missing).refuse_idle(names)
    for option in ("items", "ignore"):
        _, idle = matching(names, getattr(options, option))
        if idle := [name for name in idle if not _in_rows(table, reading, name)]:
            raise table.error(
                f"--{option} {listing(idle)} matches nothing. The items are {listing(items, 12)}."
            )
    return reading


def _in_rows(table: Table, reading: ReadOptions, pattern: str) -> bool:
    """Whether it matches an item of data that have a row per response."""
    if (column := (reading.item or "item").casefold()) not in table.folded:
        return False
    labels = table.frame.to_series(table.folded.index(column)).unique().drop_nulls()
    return anywhere(table.workers, bool(matching(labels.cast(pl.String).to_list(), [pattern])[0]))
