"""Which columns name persons, waves and groups, and which hold answers."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from ogive.data.labels import split_option
from ogive.data.options import ReadOptions
from ogive.data.tables.table import Table
from ogive.errors import listing

_OWN_NAMES = {
    "person": ("person", "id"),
    "wave": ("wave",),
    "item": ("item",),
    "response": ("response", "resp"),
}
LAYOUT_NAMES = {name for names in _OWN_NAMES.values() for name in names}
_ONLY_WHEN_ASKED = ("group", "weight", "cluster")


@dataclass(frozen=True)
class Roles:
    person: tuple[str, ...]  # several columns where ids restart, as in each school
    wave: str | None
    group: tuple[str, ...]  # several columns are joined, as for persons and clusters
    weight: str | None
    cluster: tuple[str, ...]
    strata: tuple[str, ...]
    item: str | None  # with `response`, for a row per response
    response: str | None
    others: tuple[str, ...]  # the columns that could be items
    nested: tuple[str, ...] = ()
    rater: str | None = None

    @property
    def of_records(self) -> list[str]:
        units = *self.cluster, *self.strata, *self.nested
        named = (*self.person, self.wave, *self.group, self.weight, self.rater, *units)
        return [name for name in named if name is not None]


def label_columns(options: ReadOptions) -> set[str]:
    """Return the case-folded names of the columns whose spelling must be kept, as in 007."""
    units = options.group, options.cluster, options.strata, options.nested
    asked = (options.person, options.wave, options.item, options.rater, *units)
    names = [part for name in asked if name for part in (str(name), *split_option(name))]
    return {name.casefold() for name in (*names, "person", "id", "wave", "item")}


def with_person_column(table: Table, options: ReadOptions) -> Table:
    """Let row names name the persons, if no column does and each person has one row."""
    if table.row_labels is None:
        return table
    of_several_rows = ("wave", "item", str(options.wave).casefold(), str(options.item).casefold())
    if (
        options.person
        or options.rater
        or {*of_several_rows, *_OWN_NAMES["person"]} & set(table.folded)
    ):
        return replace(table, row_labels=None)
    return replace(
        table, frame=table.frame.hstack([table.row_labels.alias("person")]), row_labels=None
    )


def without_absent_roles(table: Table, options: ReadOptions) -> ReadOptions:
    """Return the options less any role whose column new data lack."""
    folded = set(table.folded)
    absent: dict[str, Any] = {}
    for role in (*_OWN_NAMES, "group", "nested", "rater"):
        asked = getattr(options, role)
        if folded.isdisjoint(name.casefold() for name in (str(asked), *split_option(asked))):
            absent[role] = None
    return replace(options, **absent)


def find_column(table: Table, name: str, purpose: str) -> str:
    columns = table.columns
    if name in columns:
        return name
    alike = [column for column in columns if column.casefold() == str(name).casefold()]
    if len(alike) != 1:
        raise table.error(
            f"there is no column '{name}' for {purpose}. The columns are {listing(columns, 12)}."
        )
    return alike[0]


def find_roles(table: Table, options: ReadOptions, covariates: Sequence[str]) -> Roles:
    columns, folded = table.columns, table.folded
    found: dict[str, str | None] = {}
    for role in ("wave", "item", "response", "weight", "rater"):
        asked = None if role == "item" and options.transpose else getattr(options, role)
        found[role] = None if asked is None else find_column(table, asked, f"--{role}")
    person, group, cluster = (_joined(table, options, r) for r in ("person", "group", "cluster"))
    nested = _joined(table, options, "nested")
    strata = _joined(table, options, "strata")
    carried = [find_column(table, name, "a covariate") for name in covariates]

    # A column that only the persons table has says nothing about how the answers are laid out.
    ignored = [*split_option(options.ignore), *{*table.joined} & {*table.set_aside}]
    for role, names in _OWN_NAMES.items():
        if person if role == "person" else found[role]:
            continue
        # Persons may be their own clusters, but a column asked for as the group is not the wave.
        unavailable = {*person, *group, *found.values(), *ignored} - {*cluster}
        called = [c for c, f in zip(columns, folded, strict=True) if f in names]
        called = [column for column in called if column not in unavailable]
        if len(called) > 1:
            raise table.error(
                f"columns {' and '.join(called)} could each be the {role}. "
                f"Choose one, as in --{role} {called[0]}."
            )
        if role == "person":
            person = tuple(called)
        elif called:
            found[role] = called[0]

    if found["rater"] and found["item"] is None:
        found["response"] = None  # the one criterion
    if (found["item"] is None) != (found["response"] is None):
        has, lacks = ("item", "response") if found["item"] else ("response", "item")
        cure = "pass --transpose" if has == "item" else f"pass --ignore {found[has]}"
        raise table.error(
            f"column '{found[has]}' suggests a row per response, but no column holds the {lacks}. "
            f"Name it with --{lacks}; if the rows are not responses, {cure}."
        )
    if found["rater"] and (found["rater"] in person or (not person and table.frame.height > 1)):
        raise table.error(
            "--rater needs another column that says who or what was rated. Name it with --person."
        )
    taken = {*person, *group, *cluster, *strata, *nested, *carried, *found.values()}
    reserved = {"wave", *_OWN_NAMES["person"], *_ONLY_WHEN_ASKED}
    reserved.update(map(str.casefold, table.set_aside))
    others = [
        c for c, f in zip(columns, folded, strict=True) if c not in taken and f not in reserved
    ]
    return Roles(
        person=person,
        group=group,
        cluster=cluster,
        strata=strata,
        nested=nested,
        others=tuple(others),
        **found,
    )


def _joined(table: Table, options: ReadOptions, role: str) -> tuple[str, ...]:
    asked = getattr(options, role)
    names = [asked] if asked in table.columns else split_option(asked)
    return tuple(find_column(table, name, f"--{role}") for name in names)


def matching(names: Sequence[str], patterns: object) -> tuple[set[str], list[str]]:
    """Return the names that match any name or glob, and the patterns that match nothing."""
    available = set(names)
    whole = isinstance(patterns, str) and patterns in available
    matched: set[str] = set()
    idle = []
    for pattern in [str(patterns)] if whole else split_option(patterns):
        hits = [pattern] if pattern in available else [n for n in names if fnmatchcase(n, pattern)]
        matched.update(hits)
        if not hits:
            idle.append(pattern)
    return matched, idle


def choose_items(
    table: Table, candidates: Sequence[str], options: ReadOptions, lenient: bool
) -> list[str]:
    """Apply --items and --ignore. Unless lenient, a name that matches nothing is a typing error."""
    chosen = list(candidates)
    for flag, patterns in (("--items", options.items), ("--ignore", options.ignore)):
        if patterns is None:
            continue
        matched, idle = matching(candidates, patterns)
        if flag == "--ignore":
            _, idle = matching([*table.columns, *table.set_aside], idle)
        if idle and not lenient:
            raise table.error(
                f"{flag} {listing(idle)} matches nothing. The names are {listing(candidates, 12)}."
            )
        chosen = [name for name in chosen if (name in matched) == (flag == "--items")]
    if not chosen:
        raise table.error(
            f"no items are left among {listing(table.columns)}. Give a column per item, "
            "or columns called person, item and response; and check --items and --ignore."
        )
    return chosen


def ignore_flag(names: Iterable[str], options: ReadOptions) -> str:
    """Write the --ignore to paste, which keeps what is already ignored."""
    return "--ignore " + shlex.quote(",".join([*split_option(options.ignore), *names]))


def leave_out(table: Table, roles: Roles, options: ReadOptions, names: Sequence[str]) -> str:
    """Write the options for columns that are no items, one of which may name the persons."""
    ignore = ignore_flag(names, options)
    if roles.person:
        return ignore
    for name in names:
        if table.frame[name].n_unique() == table.frame.height:
            others = [other for other in names if other != name]
            rest = f" {ignore_flag(others, options)}" if others else ""
            return (
                f"--person {shlex.quote(name)}{rest} if {name} names the persons, or else {ignore}"
            )
    return f"{ignore} (columns that name persons and waves need --person and --wave)"
