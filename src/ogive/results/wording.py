"""How groups, scales and waves are named in sentences and in plots."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from ogive.model.design import specific_scales
from ogive.results.diagnostic_names import DIAGNOSTICS
from ogive.results.fitted_model import FittedModel

_LONG_LABEL = 24


def table_of(fit: FittedModel, name: str) -> pl.DataFrame | None:
    """A Polars frame with rows, or None."""
    table = fit.diagnostics.get(name) if name in DIAGNOSTICS else fit.tables.get(name)
    return None if table is None or table.is_empty() else table


def group_name(fit: FittedModel, label: object) -> str:
    """Such as 'female = 1' or 'group treated'. A label that is a phrase speaks for itself."""
    if len(str(label)) > _LONG_LABEL:
        return f"“{label}”"
    column = str(fit.facts.options.get("group") or "group")
    return f"group {label}" if column.casefold() == "group" else f"{column} = {label}"


def axis_name(fit: FittedModel, group: object, dimension: object, wave: object) -> str:
    """Leaves out what is None."""
    parts = (
        None if group is None else group_name(fit, group),
        None if dimension is None else str(dimension),
        None if wave is None else f"wave {wave}",
    )
    return ", ".join(filter(None, parts))


def wave_labels(fit: FittedModel) -> list[object]:
    """The waves that have answers, in order, as the tables spell them."""
    positions = [axis.wave for group in fit.calibration.groups for axis in group.axes]
    labels = dict(zip(positions, fit.tables["population"]["wave"], strict=True))
    return [labels[position] for position in sorted(labels)]


def specific_factors(fit: FittedModel) -> list[str | None]:
    """The names of the scales that only take up what some items share."""
    known = fit.calibration
    if fit.facts.options["method"] != "ml":
        return []
    rows = [item.dimensions for item in known.items if item.fixed]
    flags = specific_scales(rows, len(known.dimensions))
    return [name for name, flag in zip(known.dimensions, flags, strict=True) if flag]


def rotation_of(fit: FittedModel) -> str | None:
    """None unless the fit is exploratory."""
    options = fit.facts.options
    return str(options["rotation"]) if (options.get("factors") or 1) > 1 else None


def main_rows(fit: FittedModel, name: str) -> pl.DataFrame | None:
    """A table without the specific factors, whose means are fixed and scores not meant for use."""
    table, specific = table_of(fit, name), specific_factors(fit)
    if table is None or not specific:
        return table
    table = table.remove(pl.any_horizontal(pl.col("^(other_)?dimension$").is_in(specific)))
    return None if table.is_empty() else table


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def value_range(values: pl.Series, form: str = "z.2f") -> str:
    """Such as '0.50 to 0.80', or one value if they print alike."""
    low, high = (format(value, form) for value in values.drop_nulls().sort()[[0, -1]])
    return low if low == high else f"{low} to {high}"


def span_name(row: Mapping[str, Any]) -> str:
    """Such as 'from wave 1 to wave 3'. Under real time, a visit's number would say little."""
    if row.get("to_time") is None:
        return f"from wave {row['from_wave']} to wave {row['to_wave']}"
    places = decimals(row["to_time"] - row["from_time"], 1)
    return f"from time {row['from_time']:z.{places}f} to {row['to_time']:z.{places}f}"


def decimals(size: float | None, least: int = 3) -> int:
    """Enough to show two digits of a number, such as a slope per day."""
    if not (size and 1e-12 < abs(size) < 1):
        return least
    return max(least, 1 - math.floor(math.log10(abs(size))))


def places_for(table: pl.DataFrame, name: str) -> list[int]:
    """A column's decimals in each row: 3, or more for what has the unit of a covariate."""
    name = name.removesuffix("_se")
    if name.removeprefix("scaled_") not in ("coefficient", "estimate") or f"{name}_se" not in table:
        return [2 if name.startswith("scaled") else 3] * len(table)
    sizes = table.select(pl.coalesce(f"{name}_se", pl.when(pl.col(name).abs() > 1e-6).then(name)))
    return [decimals(size) for size in sizes.to_series()]
