"""The items' features that --item-regress names, from the item table or from a row per response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.data.coding.item_table import is_parameter, rows_for
from ogive.data.coding.missing_codes import NO_CODES, MissingCodes
from ogive.data.covariates.columns import level_texts, stray_codes, typed_column
from ogive.data.covariates.formula import Formula, formula_columns, parse_formula
from ogive.data.covariates.terms import TermCoding, formula_terms, numbers_in
from ogive.data.options import ReadOptions
from ogive.data.responses import ItemFeatures, Responses
from ogive.data.tables.factorise import factorise
from ogive.data.tables.label_columns import check_spelling, tidy_labels
from ogive.data.tables.roles import Roles, find_column
from ogive.data.tables.sources import load_side_table, rows_by_item
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing

FLAG = "--item-regress"


def item_formula(options: ReadOptions) -> Formula:
    return parse_formula(options.item_regress, flag=FLAG)


def feature_columns(options: ReadOptions) -> list[str]:
    return formula_columns(item_formula(options), None)


@dataclass(frozen=True)
class _Listed:
    """The item table's rows for the items of the data, and then those for any others."""

    table: Table
    names: list[str]
    rows: pl.Series  # null for an item that it lacks
    scales: list[str | None]  # of the others


def read_item_features(
    table: Table, roles: Roles, options: ReadOptions, responses: Responses
) -> ItemFeatures | None:
    """A column of the item table comes before one of the data. The terms are coded on the items
    that have answers, so listing a further item changes no estimate."""
    if not (formula := item_formula(options)):
        return None
    names = [item.name for item in responses.items]
    scales = [responses.dimensions[item.dimensions[0]] for item in responses.items]
    listed = _listed(options.item_table, names)
    if listed:
        only = scales[0] if len(set(scales)) == 1 else None
        names, scales = listed.names, scales + [scale or only for scale in listed.scales]
    missing = MissingCodes.parse(options.missing)
    has_answers = np.bincount(responses.item, minlength=len(names)) > 0
    quantities = {each.column for term in formula for each in term if not each.categorical}
    columns = []
    for name in formula_columns(formula, None):
        if listed and name.casefold() in listed.table.folded:
            if is_parameter(name.casefold()):
                raise listed.table.error(
                    f"column {name} fixes a parameter, so it cannot be a feature. Rename it."
                )
            if len(
                absent := pl.Series(names).filter(listed.rows.is_null() & pl.Series(has_answers))
            ):
                raise listed.table.error(
                    f"no row gives the features of {listing(absent)}. Add them, or leave those "
                    "items out with --ignore."
                )
            source, column = listed.table, feature_column(listed.table, name, missing)
            column = column.gather(listed.rows)
        elif roles.item and name.casefold() in table.folded:
            source, column = table, _by_item(table, roles.item, name, names, missing)
        else:
            known = [*(listed.table.columns if listed else ()), *(table.columns * bool(roles.item))]
            raise InputError(
                f"{FLAG} names {name}, but there is no such column"
                + f" among {listing(dict.fromkeys(known), 12)}" * bool(known)
                + ". Give the features in --item-table, or in data with a row per response."
            )
        # What is no answer to an item is an ordinary length or count.
        doubt = stray_codes(source, name, column, replace(missing, bare=()))
        if doubt and name in quantities:
            raise source.error(f"the feature {doubt}")
        _check_levels(source, name, missing)
        columns.append(column.alias(name))
    frame = pl.DataFrame(columns)
    answered, sources = frame.filter(has_answers), pl.Series(names).filter(has_answers)
    for column in answered:
        if len(blank := sources.filter(column.is_null())):
            raise InputError(
                f"The feature {column.name} is blank for {listing(blank)}. Fill it in, or leave "
                "those items out with --ignore."
            )
        if column.n_unique() == 1:
            raise InputError(f"The feature {column.name} is the same for all items. Leave it out.")
    terms, levels = formula_terms(formula, answered)
    coding = TermCoding(terms, tuple(frame.columns), levels, ())
    values = feature_values(coding, frame)
    for term, own in zip(terms, values[has_answers].T, strict=True):
        if len(wild := sources.filter(np.isnan(own))):
            raise InputError(
                f"{term.name} is not a finite number for {listing(wild)}. "
                "Correct the feature, or change the term."
            )
    return ItemFeatures(coding, tuple(names), tuple(scales), values)


def feature_column(table: Table, name: str, missing: MissingCodes = NO_CODES) -> pl.Series:
    return typed_column(table, find_column(table, name, "a feature"), missing)


def _check_levels(table: Table, name: str, missing: MissingCodes) -> None:
    if (column := feature_column(table, name, missing)).dtype == pl.String:
        check_spelling(table, factorise(column), f"{name} level")


def feature_values(coding: TermCoding, frame: pl.DataFrame) -> Floats:
    """(items, terms). NaN where a feature is blank, has a new level, or gives no finite number."""
    values, numbers = np.ones((len(frame), len(coding.terms))), dict[tuple[str, bool], Floats]()
    for at, term in enumerate(coding.terms):
        for factor in term.factors:
            if (key := (factor.column, factor.level is not None)) not in numbers:
                column = frame[factor.column]
                if factor.level is not None:
                    levels = pl.Enum(coding.levels[factor.column])
                    column = level_texts(column).cast(levels, strict=False).to_physical()
                numbers[key] = numbers_in(column)
            with np.errstate(all="ignore"):
                values[:, at] *= factor.of(numbers[key], coding.levels)
            values[np.isnan(numbers[key]), at] = np.nan
    return np.where(np.abs(values) < 1e100, values, np.nan)


def first_scale(cell: str) -> str | None:
    return cell.split("+")[0].strip() or None


def _listed(item_table: object, names: Sequence[str]) -> _Listed | None:
    if item_table is None:
        return None
    table = load_side_table(item_table, "item table")
    rows, known = rows_by_item(table), set(names)
    row_name = rows_for(table, rows, names)
    copies = {name: name.partition("@")[0] for name in rows if name.partition("@")[0] in known}
    row_name = {source: name for name, source in copies.items()} | row_name
    used = {*row_name.values(), *copies}
    others = [name for name in rows if name not in used and not {"*", "?"} & set(name)]
    places = [rows[row_name[name]][0] if name in row_name else None for name in names]
    places += [rows[name][0] for name in others]
    scales = [first_scale(rows[name][1].get("dimension", "")) for name in others]
    return _Listed(table, [*names, *others], pl.Series(places, dtype=pl.Int64), scales)


def _by_item(
    table: Table, item: str, name: str, names: Sequence[str], missing: MissingCodes
) -> pl.Series:
    """The one value that a column has in the rows of each item. Some of those may be blank."""
    items = tidy_labels(table, item)
    values = feature_column(table, name, missing)
    rows = pl.DataFrame({"code": items.codes, "value": values}).with_row_index()
    rows = rows.drop_nulls().unique(["code", "value"], keep="first", maintain_order=True)
    if len(further := rows.filter(~pl.col("code").is_first_distinct())):
        (row, code, value), *_ = further.rows()
        first, _, other = rows.filter(code=code).row(0)
        raise table.error(
            f"{name} is {value} here, but {other} for the same item, {items.labels[code]}, at "
            f"{table.place(first)}. A feature has one value per item; covariates of persons "
            "belong in --regress.",
            row,
        )
    labels = map(str, items.labels.gather(rows["code"]).to_list())
    place = {label: at for at, label in enumerate(labels)}
    return rows["value"].gather(pl.Series([*map(place.get, names)], dtype=pl.Int64))
