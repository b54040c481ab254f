"""What the user says of each item: the item table, the key and the options that apply to all."""

import re
import sys
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import translate
from typing import Any

import polars as pl

from ogive.data.coding.keys import read_key
from ogive.data.coding.parameter_names import PARAMETER, fewest_steps
from ogive.data.coding.release import CopyRow
from ogive.data.coding.schemes import Coding, known_coding
from ogive.data.labels import answer_label, is_number, split_labels
from ogive.data.limits import check_limit
from ogive.data.options import ReadOptions, model_name
from ogive.data.responses import NOMINAL, Item
from ogive.data.tables.roles import matching
from ogive.data.tables.sources import load_side_table, rows_by_item
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing
from ogive.findings import Finding

_TIE = re.compile(r"tie\s*:\s*(.+)", re.IGNORECASE)
_GLOB = re.compile(r"[*?]")
SCALE_COLUMNS = ("scale_origin", "scale_unit")  # of a reporting scale
_SETTINGS = ("item", "model", "dimension", "key", "reverse", "missing", "categories",
             "answer_scale", "released_by", "cluster", *SCALE_COLUMNS)  # fmt: skip
_OF_OTHER_PROGRAMS = ("a1", "d", "d1", "g", "slope", "threshold", "location", "asymptote")
_FROM_A_FIT = re.compile(
    r"n|note|.*_se|counts|mean|sd|facility|item_rest|(random_)?reliability.*|scale_(origin|unit)\d+"
)
_YES_OR_NO = {"": False, "0": False, "no": False, "n": False}
_YES_OR_NO |= {"1": True, "yes": True, "y": True, "x": True}


@dataclass(frozen=True)
class Declaration:
    coding: Coding
    model: str | None = None
    dimensions: tuple[int, ...] = (0,)
    fixed: Mapping[str, float] = field(default_factory=dict)
    listed: bool = False  # in the item table, so surely meant as an item
    ties: Mapping[str, str] = field(default_factory=dict)
    cluster: str | None = None


@dataclass(frozen=True)
class Declarations:
    items: list[Declaration]
    dimensions: tuple[str | None, ...]
    findings: tuple[Finding, ...] = ()
    copies: Mapping[str, Sequence[CopyRow]] = field(default_factory=dict)  # by item


def declare_known(
    items: Sequence[Item], dimensions: Sequence[str | None], options: ReadOptions
) -> Declarations:
    missing = split_labels(options.missing)
    codings = [known_coding(item, missing) for item in items]
    return Declarations([Declaration(coding) for coding in codings], tuple(dimensions))


def is_parameter(heading: str) -> bool:
    return bool(PARAMETER.fullmatch(heading))


def declare(
    names: Sequence[str], options: ReadOptions, in_column_order: bool, features: Sequence[str] = ()
) -> Declarations:
    """Combine the item table with --key, --missing, --categories and --reverse."""
    shared = Coding(
        missing=split_labels(options.missing), categories=split_labels(options.categories)
    )
    _check_categories(shared.categories, "--categories")
    declared = Declarations([Declaration(shared)] * len(names), (None,))
    if options.item_table is not None:
        declared = _read_item_table(
            load_side_table(options.item_table, "item table"), names, shared, features
        )

    keys = {} if options.key is None else read_key(options.key, names, in_column_order)
    reversed_items, idle = matching(names, options.reverse)
    if idle:
        raise InputError(f"--reverse {listing(idle)} matches none of the items: {listing(names)}.")
    for at, name in enumerate(names):
        if name not in keys and name not in reversed_items:
            continue
        coding = declared.items[at].coding
        key = keys.get(name, coding.key)
        if coding.key and {k.casefold() for k in key} != {k.casefold() for k in coding.key}:
            raise InputError(
                f"--key gives {listing(key)} for {name}, but the item table gives "
                f"{listing(coding.key)}. Give the key in one place."
            )
        coding = replace(coding, key=key, reverse=coding.reverse or name in reversed_items)
        declared.items[at] = replace(declared.items[at], coding=coding)
    declared = replace(declared, items=_with_nominal_items(declared.items, options.asked_model))
    for name, item in zip(names, declared.items, strict=True):
        if item.coding.reverse and item.coding.nominal:
            raise InputError(
                f"{name} is nominal, so it has no order to reverse. To say which way θ runs, give "
                "--key the highest option of one item or more."
            )
        if item.coding.reverse and _descend(item.coding.categories):
            raise InputError(
                f"{name} is to be reversed, but its categories ({listing(item.coding.categories)}) "
                "already run from high to low. Reverse it in one way only."
            )
    codings = zip(names, (item.coding for item in declared.items), strict=True)
    if keys and (unkeyed := [name for name, own in codings if not (own.key or own.nominal)]):
        text = f"The key leaves out {listing(unkeyed)}, whose values are taken as scores."
        finding = Finding.warning("unkeyed", text, unkeyed)
        declared = replace(declared, findings=(*declared.findings, finding))
    return declared


def _with_nominal_items(items: list[Declaration], asked: str) -> list[Declaration]:
    """Those without a model are nominal if that is asked for, or is that of all their anchors."""
    anchors: dict[int, set[bool]] = {}
    for item in items if asked == "auto" else ():
        if item.model and item.fixed and not (item.coding.steps == 1 and item.coding.categories):
            anchors.setdefault(item.dimensions[0], set()).add(item.coding.nominal)
    return [
        replace(item, coding=replace(item.coding, nominal=True))
        if not item.model and (asked == NOMINAL or anchors.get(item.dimensions[0]) == {True})
        else item
        for item in items
    ]


def declare_rows(table: Table, categories: object) -> Declarations:
    """Each row of an item table as an item, where no data say which items there are."""
    shared = Coding(categories=split_labels(categories))
    _check_categories(shared.categories, "--categories")
    return _read_item_table(table, list(rows_by_item(table)), shared, ())


def with_ordered_types(declared: Declarations, columns: Sequence[pl.DataType]) -> Declarations:
    """Take text categories from ordered types: a Polars Enum or an ordered pandas Categorical."""
    items = list(declared.items)
    for at, dtype in enumerate(columns):
        coding = items[at].coding
        if isinstance(dtype, pl.Enum) and not (coding.key or coding.categories or coding.nominal):
            missing = {code.casefold() for code in coding.missing}
            labels = tuple(c for c in split_labels(dtype.categories) if c.casefold() not in missing)
            if not all(map(is_number, labels)):
                _check_categories(labels, "An ordered column")
                items[at] = replace(items[at], coding=replace(coding, categories=labels))
    return replace(declared, items=items)


def _descend(categories: Sequence[str]) -> bool:
    numeric = len(categories) > 1 and all(map(is_number, categories))
    return numeric and float(categories[0]) > float(categories[-1])


def _check_categories(categories: Sequence[str], place: str) -> None:
    check_limit("categories", len(categories), place, "Merge neighbouring categories.")
    if len({label.casefold() for label in categories}) < len(categories):
        raise InputError(
            f"{place}: the categories {listing(categories)} repeat a label. "
            "List each once; separate labels that hold spaces with |."
        )


def _read_item_table(
    table: Table, names: Sequence[str], shared: Coding, features: Sequence[str]
) -> Declarations:
    rows = rows_by_item(table)
    headings = [name for name in table.folded if name not in map(str.casefold, features)]
    if foreign := [heading for heading in headings if heading in _OF_OTHER_PROGRAMS]:
        raise table.error(
            f"columns {listing(foreign)} are another program's parameters. "
            "Convert the table with `ogive import`, or remove them."
        )
    findings = []
    if unused := [
        heading
        for heading in headings
        if not (
            heading in _SETTINGS or PARAMETER.fullmatch(heading) or _FROM_A_FIT.fullmatch(heading)
        )
    ]:
        findings.append(
            Finding.warning(
                "unused_columns",
                f"{table.name}: columns {listing(unused)} are not used. "
                f"An item table can have {', '.join(_SETTINGS)}, a, b, c, b1, b2 and so on.",
                unused,
            )
        )
    sources = _sources_of_copies(rows, names)
    row_name = rows_for(table, {n: row for n, row in rows.items() if n not in sources}, names)
    used = {*row_name.values(), *sources}
    absent = [name for name in rows if name not in used]
    if len(absent) == len(rows):
        raise table.error(
            f"none of its items ({listing(absent)}) is in the data ({listing(names)}). "
            "Spell the names the same way in both."
        )
    if absent and not features:  # with features, their difficulties are predicted
        text = f"{table.name} lists items that are not in the data: {listing(absent)}."
        findings.append(Finding.note("absent_items", text, absent))

    dimensions: dict[str, int] = {}
    declared = {}
    for name, (row, cells) in rows.items():
        if name in used:
            scales = [scale.strip() for scale in cells.get("dimension", "").split("+")]
            loads = [dimensions.setdefault(scale, len(dimensions)) for scale in scales if scale]
            if len(set(loads)) < len(loads):
                raise table.error(f"{cells['dimension']} names a dimension twice.", row)
            declared[name] = _declaration(table, row, cells, shared, tuple(loads))
    if not dimensions:
        declared = {name: replace(item, dimensions=(0,)) for name, item in declared.items()}
    check_limit("dimensions", len(dimensions), table.name, "Fit the scales in separate runs.")
    _refuse_unlike_ties(table, rows, declared)
    by_row, copies = declared, dict[str, list[CopyRow]]()
    globs = {own for name, own in row_name.items() if own != name}
    unlisted = {glob: replace(by_row[glob], listed=False) for glob in globs}
    declared = {name: unlisted.get(own, by_row[own]) for name, own in row_name.items()}
    for name, source in sources.items():
        (row, cells), copy = rows[name], by_row[name]
        if source not in copies and source not in rows:
            declared[source] = replace(copy, fixed={}, ties={})
        if _settings(copy) != _settings(declared[source]):
            raise table.error(
                f"the rows for {source} differ in more than their parameters. "
                "Give them one model, dimension, cluster and coding.",
                row,
            )
        if (way := cells.get("released_by", "").lower()) not in ("", "wave", "group", "wave+group"):
            raise table.error(f"released_by is '{way}'. Write wave, group or wave+group.", row)
        labels = name.removeprefix(f"{source}@")
        copies.setdefault(source, []).append(CopyRow(labels, way, copy.fixed, copy.ties))
    if dimensions and (
        lacking := [n for n in names if n not in declared or not declared[n].dimensions]
    ):
        raise table.error(
            f"no dimension is given for {listing(lacking)}. "
            "Give every item one, or leave these out with --ignore."
        )
    plain = Declaration(shared)
    items = [declared.get(name, plain) for name in names]
    return Declarations(items, tuple(dimensions) or (None,), tuple(findings), copies)


def _sources_of_copies(rows: Mapping[str, Any], names: Sequence[str]) -> dict[str, str]:
    """The item behind each row, such as q3@2, that is for a copy."""
    known, found = set(names), {}
    for name in (name for name in rows if name not in known):
        for mark in re.finditer("@", name):
            if name[: mark.start()] in known:
                found[name] = name[: mark.start()]
    return found


def _settings(item: Declaration) -> tuple[object, ...]:
    return replace(item.coding, steps=0), item.model, item.dimensions, item.cluster


def _refuse_unlike_ties(
    table: Table, rows: Mapping[str, Any], declared: Mapping[str, Declaration]
) -> None:
    first: dict[str, str] = {}
    for name, item in declared.items():
        for parameter, label in item.ties.items():
            if first.setdefault(label, f"{parameter} of {name}")[0] != parameter[0]:
                raise table.error(
                    f"tie:{label} joins {first[label]} and {parameter} of {name}, which are "
                    "different kinds of parameter. Give each kind a name of its own.",
                    rows[name][0],
                )


def rows_for(table: Table, rows: Mapping[str, Any], names: Sequence[str]) -> dict[str, str]:
    """Map each item to the row that names it, or else to the one glob that matches it."""
    exact = {name: name for name in names if name in rows}
    found, others = (
        dict[str, str](),
        sorted(name for name in dict.fromkeys(names) if name not in exact),
    )
    for glob in (name for name in rows if name not in exact and _GLOB.search(name)):
        stem = _GLOB.split(glob)[0].partition("[")[0]  # only a run of the sorted names can match
        first, end = (bisect_left(others, stem + last) for last in ("", chr(sys.maxunicode)))
        for name in filter(re.compile(translate(glob)).match, others[first:end]):
            if found.setdefault(name, glob) != glob:
                raise table.error(
                    f"{name} matches both {found[name]} and {glob}. Give it a row of its own, "
                    "or narrow one of the two.",
                    rows[glob][0],
                )
    return exact | found


def _declaration(
    table: Table, row: int, cells: Mapping[str, str], shared: Coding, dimensions: tuple[int, ...]
) -> Declaration:
    fixed, ties = {}, {}
    for heading, text in cells.items():
        if PARAMETER.fullmatch(heading) and answer_label(text):
            if tie := _TIE.fullmatch(text):
                ties[heading] = tie[1]
            elif is_number(text):
                fixed[heading] = float(text)
            else:
                raise table.error(
                    f"{heading} is '{text}'. Give a number, or leave it empty to estimate it. "
                    "To tie it to other cells, write tie:NAME.",
                    row,
                )
    if fixed.keys() & {"b", "b1"} and ties.keys() & {"b", "b1"}:
        raise table.error("b and b1 are one parameter. Fix it or tie it.", row)
    reverse = _YES_OR_NO.get(answer_label(cells.get("reverse")).casefold())
    if reverse is None:
        raise table.error(f"reverse is '{cells['reverse']}'. Write yes or no.", row)
    categories = split_labels(cells.get("categories"))
    model = model_name(cells.get("model", "")) or None
    coding = Coding(
        key=split_labels(cells.get("key")),
        missing=tuple(dict.fromkeys((*split_labels(cells.get("missing")), *shared.missing))),
        # A fit lists one category for an item whose answers all agreed: that binds nothing.
        categories=categories if len(categories) > 1 else shared.categories,
        reverse=reverse,
        steps=max(map(fewest_steps, (*fixed, *ties)), default=0),
        answer_scale=split_labels(cells.get("answer_scale")),
        nominal=model == NOMINAL,
    )
    _check_categories(coding.categories, table.place(row))
    cluster = answer_label(cells.get("cluster")) or None
    return Declaration(coding, model, dimensions, fixed, listed=True, ties=ties, cluster=cluster)
