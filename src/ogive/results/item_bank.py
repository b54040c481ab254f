"""A table of item parameters as a fitted model, whose population is stated and not estimated."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive.data.coding.item_table import Declaration, declare_rows
from ogive.data.coding.schemes import work_out
from ogive.data.labels import join_labels
from ogive.data.numbers import mean_and_sd
from ogive.data.responses import Item, Release
from ogive.data.tables.sources import is_path, load_side_table, rows_by_item
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing
from ogive.estimation.estimates import Convergence
from ogive.findings import Finding
from ogive.model.constraints import fixed_values, parameter_names
from ogive.model.items.registry import (
    ASYMPTOTES,
    BY_NAME,
    item_model,
    logistic_model,
    with_absent_asymptotes,
)
from ogive.options import Options
from ogive.results.assembly import plain_options
from ogive.results.calibration import Axis, Calibration, GroupCalibration
from ogive.results.diagnostic_names import DIAGNOSTICS, REMARKS
from ogive.results.fitted_model import NO_ANSWERS, Facts, FittedModel
from ogive.results.lazy_tables import remark_table
from ogive.results.reporting_scale import carried_constants, with_reporting, with_scaled_tables
from ogive.results.saved_fit import INDEX

_FAR_SDS, _FAR_LOGITS = 15.0, 20.0  # from the population's mean to the nearest threshold


def bank_in(source: Any) -> Any:
    """The table of parameters that the user means, or None for a saved fit."""
    if not is_path(source):
        return source.tables["items"] if hasattr(source, "tables") else source
    path = Path(source).expanduser()
    if (path / "constants.csv").exists() and not (path / INDEX).exists():
        return path / "items.csv"  # of a link
    return path if path.is_file() and path.suffix != ".json" else None


def load_bank(
    source: Any, pandas: bool, population: object, categories: object, scale: object, cuts: object
) -> FittedModel:
    """`population` is the mean and SD of θ on every scale, and the scales are uncorrelated."""
    mean, sd = mean_and_sd(population, "--population") or (0.0, 1.0)
    table = load_side_table(source, "item table")
    rows = rows_by_item(table)
    if not rows:
        raise table.error("it lists no items. Give a row per item.")
    declared = declare_rows(table, categories)
    items = tuple(
        _item(table, row, cells, own)
        for (row, cells), own in zip(rows.values(), declared.items, strict=True)
    )
    on_scales = (
        tuple(at for at, item in enumerate(items) if item.fixed and scale in item.dimensions)
        for scale in range(len(declared.dimensions))
    )
    axes = tuple(Axis(scale, 0, own) for scale, own in enumerate(on_scales) if own)
    if not axes:
        raise table.error(
            "no item has a b or b1. Give a table of parameters, or a saved fit's folder."
        )
    _check_units(table, items, mean, sd)
    covariance = tuple(map(tuple, (sd**2 * np.eye(len(axes))).tolist()))
    group = GroupCalibration(1, axes, (mean,) * len(axes), covariance)  # a weight, for one group
    uncoded = tuple(at for at, own in enumerate(declared.items) if _is_uncoded(own))
    calibration = Calibration(
        items, declared.dimensions, (None,), (None,), (group,), uncoded=uncoded
    )

    findings = list(declared.findings)
    if idle := [item.name for item in items if not item.fixed]:
        text = f"{table.name} has no parameters for {listing(idle)}, whose answers do not count."
        findings.append(Finding.warning("set_aside", text, idle))
    options = plain_options(Options()) | {"bank": table.name}
    settled = Convergence(True, 0, "nothing was estimated", 0.0)
    facts = Facts(None, 0, 0, 0, None, settled, tuple(findings), options)
    tables = {"items": _items(calibration, rows), "population": _population(calibration)}
    tables[REMARKS] = remark_table(dict.fromkeys(DIAGNOSTICS, NO_ANSWERS))
    bank = FittedModel(facts, calibration, tables, pandas)
    return with_scaled_tables(with_reporting(bank, scale, cuts, carried_constants(table)))


def _item(table: Table, row: int, cells: Mapping[str, str], declared: Declaration) -> Item:
    name, coding, steps = cells["item"], declared.coding, declared.coding.steps
    item = Item(name, (), declared.dimensions, declared.model, key=coding.key,
                missing=coding.missing, release=_release(name, cells.get("released_by", "")),
                answer_scale=(), cluster=declared.cluster)  # fmt: skip
    if not (declared.fixed or declared.ties) or (not steps and cells.get("note")):
        return item  # a fit set it aside
    if not steps:
        raise table.error(f"{name} has no b or b1. Give it one, or empty its row.", row)
    if steps > 1 and declared.model is None:
        raise table.error(
            f"{name} has {steps} thresholds and no model. Add a column called model that says "
            "graded, gpcm or pcm: the same numbers mean different curves under each.",
            row,
        )
    if _is_uncoded(declared) and coding.reverse:
        raise table.error(f"{name} is reversed. List its categories too, lowest first.", row)
    counted = tuple(map(str, range(steps + 1)))
    scheme = work_out((), replace(coding, categories=coding.categories or counted), ())
    values, asked = dict(declared.fixed), declared.model or "2pl"
    if asked in ("2pl", "3pl") and steps == 1 and values.keys() & ASYMPTOTES.keys():
        asked = logistic_model(values)
        values = with_absent_asymptotes(BY_NAME[asked], values)
    item = replace(item, categories=scheme.categories, answer_scale=scheme.answer_scale)
    try:
        model = item_model(asked, name, len(item.categories))
        values = dict.fromkeys(item.loading_names * model.unit_slope, 1.0) | values
        values = fixed_values(replace(item, fixed=values), model.family)
    except InputError as error:
        raise table.error(str(error), row) from None
    if lacking := [p for p in parameter_names(item, model.family, False) if p not in values]:
        raise table.error(
            f"{name} is a {model.name} item with {len(item.categories)} categories, and has no "
            f"number for {listing(lacking)}. Fill that in, or correct its model or categories.",
            row,
        )
    if steps == 1:
        values["b"] = values.pop("b1")
    return replace(item, model=model.name, fixed=values, given=values)


def _check_units(table: Table, items: Sequence[Item], mean: float, sd: float) -> None:
    """Refuse a population, such as 500,100, that is in other units than the parameters."""
    slope, place = np.array(
        [(i.fixed["a"], b) for i in items for name, b in i.fixed.items() if name[0] == "b"]
    ).T
    gap = np.abs(place - mean)
    if gap.min() > _FAR_SDS * sd or (gap * np.abs(slope)).min() > _FAR_LOGITS:
        raise table.error(
            f"its thresholds lie around {np.median(place):z.3g}, far from a population with mean "
            f"{mean:g} and SD {sd:g}. State --population in the units of b. For reported scores, "
            "use --scale."
        )


def _is_uncoded(declared: Declaration) -> bool:
    return declared.coding.steps > 1 and not declared.coding.categories


def _release(name: str, released_by: str) -> Release | None:
    """From a name such as q3@2, or q3@2@FIN for a wave and a group."""
    roles = [role for role in ("wave", "group") if role in released_by.lower()]
    source, *labels = name.rsplit("@", len(roles))
    place = dict(zip(roles, labels, strict=False))
    return Release(source, place.get("wave"), place.get("group")) if place else None


def _items(known: Calibration, rows: Mapping[str, tuple[int, dict[str, str]]]) -> pl.DataFrame:
    """As items.csv, with the counts and errors that the table has."""
    listed, uncoded = [], set(known.uncoded)
    for number, (item, (_, cells)) in enumerate(zip(known.items, rows.values(), strict=True)):
        own: dict[str, Any] = {
            "item": item.name,
            "model": item.model,
            "dimension": "+".join(known.dimensions[at] or "" for at in item.dimensions) or None,
            "categories": join_labels(item.categories * (number not in uncoded)) or None,
            "n": None if (count := _number(cells.get("n"))) is None else int(count),
        }
        for name in sorted({"a", "b", "c", *item.fixed}, key=lambda name: (len(name), name)):
            own |= {name: item.fixed.get(name), f"{name}_se": _number(cells.get(f"{name}_se"))}
        lists = {"answer_scale": item.answer_scale, "key": item.key, "missing": item.missing}
        own |= {name: join_labels(labels) for name, labels in lists.items() if labels}
        listed.append(own | {n: cells[n] for n in ("cluster", "released_by") if cells.get(n)})
    types = dict.fromkeys(("model", "dimension", "categories"), pl.String) | {"n": pl.Int64}
    frame = pl.DataFrame(listed, infer_schema_length=None, schema_overrides=types)
    notes = pl.Series("note", [cells.get("note") or None for _, cells in rows.values()], pl.String)
    return frame.cast({pl.Null: pl.Float64}).with_columns(notes)


def _number(text: str | None) -> float | None:
    try:
        return value if math.isfinite(value := float(text or "")) else None
    except ValueError:
        return None


def _population(known: Calibration) -> pl.DataFrame:
    [group], blank = known.groups, pl.lit(None, pl.String)
    scales = [known.dimensions[axis.dimension] for axis in group.axes]
    return pl.select(
        group=blank,
        dimension=pl.Series(scales, dtype=pl.String),
        wave=blank,
        n=pl.lit(0, pl.Int64),
        mean=group.mean[0],
        mean_se=pl.lit(None, pl.Float64),
        sd=math.sqrt(group.covariance[0][0]),
        sd_se=pl.lit(None, pl.Float64),
    )
