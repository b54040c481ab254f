"""BILOG's and PARSCALE's normal metric: logistic(1.7 slope (θ − threshold + d_k))."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from ogive.data.formats.by_suffix import opening
from ogive.data.formats.fixed_width import cut_lines
from ogive.data.formats.text import read_text
from ogive.data.labels import split_labels
from ogive.data.options import model_name
from ogive.data.responses import NOMINAL
from ogive.data.tables.table import Table
from ogive.errors import InputError
from ogive.linking.exchange.parameters import (
    UNIT_SLOPE,
    Parameters,
    Row,
    model_of,
    numbered,
)
from ogive.model.items.registry import MODELS, logistic_model

D = 1.7
ORDER = ("slope", "threshold", "asymptote", "d#")
_WITH_STEPS = {model.name for _, model in MODELS.values() if model}
_MODEL = re.compile("|".join(["", "1pl", *MODELS]))
_CENTRED = 0.03  # steps sum to 0, but for rounding
_PAR_LAYOUT = "item=1-8,dimension=9-16,intercept=17-26,slope=37-46,threshold=57-66,asymptote=97-106"
_PAR_HEADING_LINES, _PAR_WIDTH = 4, 106


def write(item: Parameters, scales: Sequence[str]) -> dict[str, Any]:
    if item.further:
        raise InputError(
            f"{item.item} is on several scales, and BILOG and PARSCALE have one. Export to mirt."
        )
    if item.extras.keys() - {"c"}:
        raise InputError(
            f"{item.item} is a {item.model} item, which BILOG and PARSCALE lack. Export to mirt."
        )
    location = fmean(item.b)
    row: dict[str, Any] = {"item": item.item, "model": item.model, **item.carried}
    slope = item.a if item.model == "probit" else item.a / D  # a normal ogive needs no constant
    row |= {"slope": slope, "threshold": location, "asymptote": item.c}
    if len(item.b) == 1:
        return row
    steps = [location - b for b in item.b]
    if 0 in (steps[0], steps[-1]):  # or it would pass for padding
        row["ncat"] = len(steps) + 1
    return row | numbered("d", steps)


def read(rows: Sequence[Row], constant: float = D) -> list[Parameters]:
    padded = all(_without_padding(row) is not None for row in rows if _is_in_doubt(row))
    return [_read(row, _steps(row, padded), constant) for row in rows]


def _category_count(row: Row) -> float | None:
    return row.number("ncat") or len(split_labels(row.cells.get("categories"))) or None


def _is_in_doubt(row: Row) -> bool:
    """Say whether the row has steps, and nothing that tells how many of them are real."""
    return any(row.numbered("d")) and _category_count(row) is None and row.number("d0") is None


def _without_padding(row: Row) -> list[float] | None:
    """Return the steps less the 0 by which PARSCALE has one for each category, if it is there.

    It comes last in a graded item, and first in a partial credit item.
    """
    steps = row.numbered("d")
    at = -1 if model_name(row.cells.get("model", "")) == "graded" else 0
    return steps if len(steps) > 1 and steps.pop(at) == 0 else None


def _steps(row: Row, padded: bool) -> list[float]:
    steps, rest, count = row.numbered("d"), _without_padding(row), _category_count(row)
    if count is not None:
        for own in (steps or [0.0], rest or []):  # later zeros fill the table's width
            if len(own) >= count - 1 and own and not any(own[int(count) - 1 :]):
                return own[: int(count) - 1]
        raise row.error(f"has {count:g} categories, but {len(steps)} steps. Correct one of them.")
    if steps == [0, 0]:  # a binary item
        return []
    if len(steps) < 2 or 0 not in (steps[0], steps[-1]):
        return steps
    if row.number("d0") is not None and steps[-1]:
        return steps
    if padded and rest and rest[-1] and abs(sum(rest)) < _CENTRED:
        return rest
    raise row.error(
        "has a step of 0, which may be PARSCALE's padding. "
        "Add a column called ncat with each item's number of categories."
    )


def _read(row: Row, steps: list[float], constant: float) -> Parameters:
    if not _MODEL.fullmatch(asked := model_name(row.cells.get("model", ""))):
        raise row.error(f"has the model {asked}. Use {', '.join(MODELS)}, or leave the item out.")
    slope, location = row.number("slope"), row.number("threshold", "location")
    if slope is None or location is None:
        raise row.error("lacks a slope, or a threshold or location. Name the columns so.")
    c = row.number("asymptote", "guessing") or 0.0
    if len(steps) > 1 and asked not in _WITH_STEPS:
        raise row.error("has several steps. Add a column called model that says gpcm or graded.")
    if len(steps) > 1 and c:
        raise row.error("has both steps and an asymptote, which no model here has. Leave it out.")
    if asked in ("4pl", NOMINAL):
        raise row.error(f"is a {asked} item, which BILOG and PARSCALE lack. Import it from mirt.")
    extras = {"c": c} if c else {}
    model = model_of(row, len(steps) or 1, extras)
    a = slope if model == "probit" else slope * constant
    if model in UNIT_SLOPE and abs(a - 1) < 1e-9:
        a = 1.0
    elif model == "probit":
        raise row.error("is a probit item whose slope is not 1. Leave it out.")
    elif model in UNIT_SLOPE:
        model = logistic_model(extras) if len(steps) < 2 else "gpcm"
    thresholds = [location - step for step in steps or [0.0]]
    return Parameters(row.cells["item"], model, a, thresholds, extras, row.carried)


def read_par_file(path: Path) -> Table:
    """Read the .PAR file that BILOG-MG saves."""
    with opening(path):
        lines = read_text(path, None).split("\n")[_PAR_HEADING_LINES:]
    lines = [line.ljust(_PAR_WIDTH) for line in lines or [""]]
    table = cut_lines(lines, _PAR_LAYOUT, str(path), _PAR_HEADING_LINES + 1)
    numbers = table.frame.select(
        pl.col("intercept", "slope", "threshold").cast(pl.Float64, strict=False)
    )
    intercept, slope, threshold = numbers.to_numpy().T
    # The file repeats itself, which shows whether its columns are where BILOG-MG puts them.
    if len(odd := np.flatnonzero(~np.isclose(intercept, -slope * threshold, 1e-3, 1e-3))):
        raise table.error(
            "this is not laid out as BILOG-MG's parameter file. Copy the values into a table "
            "with the columns item, model, slope, threshold, asymptote, d1, d2 and so on.",
            odd[0],
        )
    one_subtest = table.frame["dimension"].n_unique() == 1
    return replace(table, frame=table.frame.drop("dimension") if one_subtest else table.frame)
