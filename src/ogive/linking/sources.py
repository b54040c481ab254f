"""The calibrations to be linked: fits, saved fits or item tables."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive.data.design_columns import DESIGN_COLUMNS
from ogive.data.tables.sources import is_path, load_side_table, rows_by_item
from ogive.errors import InputError
from ogive.linking.exchange.parameters import Parameters, Row, from_item_table
from ogive.model.design import specific_scales
from ogive.results.fitted_model import FittedModel
from ogive.results.item_bank import bank_in
from ogive.results.joint_covariance import MOST_SAVED
from ogive.results.reporting_scale import Constants, carried_constants
from ogive.results.saved_fit import load_fit


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    items: Mapping[str, Parameters]
    answers: Mapping[str, float]  # to each item; infinite where the table does not say
    fit: FittedModel | None
    constants: Constants  # of its reporting scale

    def on(self, scale: str | None) -> dict[str, Parameters]:
        return {name: item for name, item in self.items.items() if item.scale == scale}

    def rows(self, table: str, scale: str | None) -> pl.DataFrame | None:
        """What a table of the fit says of one scale."""
        if self.fit is None or table not in self.fit.tables:
            return None
        return self.fit.tables[table].filter(pl.col("dimension").eq_missing(scale))

    def moments(self, scale: str | None) -> tuple[float, float]:
        """The mean and SD over all its groups and waves. An item table is taken as standard."""
        if (population := self.rows("population", scale)) is None:
            return 0.0, 1.0
        persons, mean, sd = population.select("n", "mean", "sd").to_numpy().T
        centre = np.average(mean, weights=persons)
        spread = np.sqrt(np.average(sd**2 + (mean - centre) ** 2, weights=persons))
        return float(centre), float(spread) or 1.0

    def origin_error(self, scale: str | None) -> float:
        """Under a sampling design, the error of the mean that the fit set to 0. NaN if not known.

        The items carry it: it is that of their common shift at θ = 0. Without a design it is 0.
        """
        fit = self.fit
        if fit is None or not any(map(fit.facts.options.get, DESIGN_COLUMNS)):
            return 0.0
        if not fit.sampling:
            return math.nan
        free = fit.tables["parameters"].filter("free").with_row_index().filter(kind="item")
        row = {
            key[1:]: key[0] for key in free.drop_nulls("value_se")["index", "owner", "name"].rows()
        }
        steps = [
            (at, row.get((name, "a"), at), b / item.a * ((name, "a") in row))
            for name, item in self.on(scale).items()
            for step, b in enumerate(item.b, start=1)
            if (at := row.get((name, f"b{step}"), row.get((name, "b")))) is not None
        ][:MOST_SAVED]
        if not steps:
            return 0.0  # all are fixed, and every mean has its own error
        # A step's curve moves at θ = 0 by the error of b, and by b / a times that of a.
        threshold, slope, lever = map(np.array, zip(*steps, strict=True))
        terms, joint = [(threshold, np.ones(len(steps))), (slope, lever)], fit.sampling.bounded
        covariance = sum(
            np.outer(x, y) * joint.entries(i[:, None], j) for i, x in terms for j, y in terms
        )
        weight = 1 / np.diagonal(covariance).clip(1e-12)
        return float(np.sqrt(weight @ covariance @ weight) / weight.sum())


def load_sources(calibrations: Any) -> list[Source]:
    if isinstance(calibrations, Mapping):
        names, given = [str(name) for name in calibrations], list(calibrations.values())
    else:
        given = list(calibrations) if isinstance(calibrations, list | tuple) else [calibrations]
        names = [str(each) if is_path(each) else str(at + 1) for at, each in enumerate(given)]
    if len(given) < 2 or len(set(names)) < len(names):
        raise InputError("Linking needs two or more different calibrations, earliest first.")
    return list(map(_source, names, given))


def _source(name: str, given: Any) -> Source:
    if not isinstance(given, FittedModel) and (parameters := bank_in(given)) is not None:
        given = parameters
    elif is_path(given) and (Path(given).is_dir() or Path(given).suffix == ".json"):
        given = load_fit(given)
    fit = given if isinstance(given, FittedModel) else None
    if fit:
        fit.calibration.refuse_raters("a link")
    table = load_side_table(fit.tables["items"] if fit else given, f"item table {name}")
    rows = [Row(table, position, cells) for position, cells in rows_by_item(table).values()]
    items = {item.item: item for row in rows if (item := from_item_table(row))}
    if not items:
        raise table.error("no item has a b or b1. Give a fit's folder or its items.csv.")
    for item in items.values():
        if item.a == 0 or not 0 <= item.c < item.extras.get("u", 1) <= 1:
            raise table.error(f"{item.item} is impossible: a must not be 0, and 0 ≤ c < u ≤ 1.")
    answers = {row.cells["item"]: row.number("n") or np.inf for row in rows}
    source = Source(
        name, items, answers, None if fit and fit.is_bank else fit, carried_constants(table)
    )
    return _on_main_scales(source) if any(item.further for item in items.values()) else source


def _on_main_scales(source: Source) -> Source:
    """Each item with its widest scale first. Specific factors are not linked, but averaged over."""
    loadings = [{item.scale or "": item.a, **item.further} for item in source.items.values()]
    size = Counter(scale for row in loadings for scale in row)
    names = list(size)
    rows = [tuple(map(names.index, row)) for row in loadings]
    specific = dict.fromkeys(compress(names, specific_scales(rows, len(names))), 1.0)
    for scale in specific:
        if (population := source.rows("population", scale)) is not None:
            specific[scale] = population["sd"][0]
    items = {}
    for item, row in zip(source.items.values(), loadings, strict=True):
        main = max((s for s in row if s not in specific), key=size.__getitem__)
        a = row.pop(main)
        items[item.item] = replace(
            item,
            a=a,
            b=[b * item.a / a for b in item.b],
            carried={**item.carried, "dimension": "+".join([main, *row])},
            further=row,
            specific_sd=math.hypot(*(row[s] * specific[s] for s in row if s in specific)),
            is_crossed=bool(row.keys() - specific.keys()),
        )
    return replace(source, items=items)
