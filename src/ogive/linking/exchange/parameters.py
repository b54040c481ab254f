"""One item's parameters in ogive's convention, and tables with a row of them per item."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ogive.data.coding.item_table import SCALE_COLUMNS
from ogive.data.coding.parameter_names import EXTRA
from ogive.data.labels import answer_label, is_number, natural_key
from ogive.data.options import model_name
from ogive.data.responses import REPEAT_SD
from ogive.data.tables.table import Table
from ogive.errors import InputError
from ogive.model.items.registry import (
    BY_NAME,
    MODELS,
    item_model,
    logistic_model,
    present_extras,
    with_absent_asymptotes,
)

# Other programs have no place for these, and carrying them lets a round trip score alike.
_CARRIED = ("dimension", "categories", "answer_scale", "key", "missing", "reverse", "released_by",
            "cluster", *SCALE_COLUMNS)  # fmt: skip
ORDER = ("a", "b", "c", "u", "b#", "s#")
UNIT_SLOPE = {name for name, model in BY_NAME.items() if model.unit_slope}


@dataclass(frozen=True)
class Row:
    """One item's row in a table, as text under lower-case headings."""

    table: Table
    position: int
    cells: Mapping[str, str]

    def error(self, problem: str) -> InputError:
        return self.table.error(f"{self.cells['item']} {problem}", self.position)

    def number(self, *headings: str) -> float | None:
        """Return the value under the first of these headings that has one."""
        for heading in headings:
            text = self.cells.get(heading, "")
            if answer_label(text):
                if not is_number(text):
                    raise self.error(f"has {heading} = '{text}'. Give a number.")
                return float(text)
        return None

    def numbered(self, stem: str, first: int = 1) -> list[float]:
        """Return the values under headings such as d1, d2, d3, which may not skip one."""
        pattern = re.compile(rf"{stem}(0|[1-9]\d*)")
        numbers = [int(found[1]) for h in self.cells if (found := pattern.fullmatch(h))]
        values = {
            n: v
            for n in sorted(numbers)
            if n >= first and (v := self.number(f"{stem}{n}")) is not None
        }
        if list(values) != list(range(first, first + len(values))):
            raise self.error(f"skips one of {stem}{first}, {stem}{first + 1}, …. Fill it in.")
        return list(values.values())

    @property
    def carried(self) -> dict[str, str]:
        further = (name for name in self.cells if name.rstrip("0123456789") in SCALE_COLUMNS)
        return {name: text for name in (*_CARRIED, *further) if (text := self.cells.get(name))}


@dataclass(frozen=True)
class Parameters:
    item: str
    model: str
    a: float
    b: list[float]  # one difficulty, or a threshold for each category above the lowest
    extras: Mapping[str, float] = field(default_factory=dict)  # its family's, such as c
    carried: Mapping[str, str] = field(default_factory=dict)
    repeat_sd: float = 0.0
    further: Mapping[str, float] = field(default_factory=dict)  # loadings on other scales
    specific_sd: float = 0.0  # what specific factors add to its predictor, if it is to be linked
    is_crossed: bool = False  # it measures two scales that are both to be linked

    @property
    def thresholds(self) -> dict[str, float]:
        return numbered("b", self.b) if len(self.b) > 1 else {"b": self.b[0]}

    @property
    def c(self) -> float:
        return self.extras.get("c", 0.0)

    @property
    def scale(self) -> str | None:
        return self.carried.get("dimension", "").split("+")[0].strip() or None


def from_item_table(row: Row) -> Parameters | None:
    """Read a row of items.csv; an item that was set aside has no parameters."""
    b = row.number("b")
    thresholds = row.numbered("b") or ([] if b is None else [b])
    if not thresholds:
        return None
    a, repeat_sd = row.number("a"), row.number(REPEAT_SD) or 0.0
    stated = {name: row.number(name) for name in filter(EXTRA.fullmatch, row.cells)}
    extras = {name: value for name, value in stated.items() if value is not None}
    if (asked := row.cells.get("model", "")) and model_name(asked) not in MODELS:
        raise row.error(f"has the model {asked}. Use {', '.join(MODELS)}.")
    model = model_of(row, len(thresholds), extras)
    extras = with_absent_asymptotes(BY_NAME[model], present_extras(extras))
    if lacking := [n for n in BY_NAME[model].family.extras(len(thresholds)) if n not in extras]:
        raise row.error(f"is a {model} item, and has no {lacking[0]}. Give it one.")
    if a is None and model not in UNIT_SLOPE:
        raise row.error("has no slope. Give it an a, or the model rasch.")
    slope = 1.0 if a is None else a
    further = {}
    for term, scale in enumerate(row.cells.get("dimension", "").split("+")[1:], start=2):
        if (loading := row.number(f"a{term}")) is None and model not in UNIT_SLOPE:
            raise row.error(f"is on {scale} too, and has no a{term}. Give it one.")
        further[scale.strip()] = 1.0 if loading is None else loading
    name = row.cells["item"]
    return Parameters(name, model, slope, thresholds, extras, row.carried, repeat_sd, further)


def model_of(row: Row, thresholds: int, extras: Mapping[str, float]) -> str:
    """Name the row's model as a fit would. The asymptotes decide among 2pl, 3pl and 4pl."""
    asked = model_name(row.cells.get("model", ""))
    model = item_model(asked if asked in MODELS else "2pl", row.cells["item"], thresholds + 1)
    if model.common_slope and thresholds > 1:  # ties do not travel
        return "gpcm"
    return model.name if thresholds > 1 or model.unit_slope else logistic_model(extras)


def to_item_table(parameters: Parameters) -> dict[str, Any]:
    row: dict[str, Any] = {"item": parameters.item, "model": parameters.model, **parameters.carried}
    row |= {"a": parameters.a} | numbered("a", parameters.further.values(), 2)
    if parameters.repeat_sd:
        row[REPEAT_SD] = parameters.repeat_sd
    return row | parameters.thresholds | dict(parameters.extras)


def numbered(stem: str, values: Iterable[float], first: int = 1) -> dict[str, float]:
    return {f"{stem}{number}": float(value) for number, value in enumerate(values, first)}


def frame_of(rows: list[dict[str, Any]], order: tuple[str, ...]) -> pl.DataFrame:
    """Build a table whose numbers follow its text, sorted by the stems in `order`."""
    names = dict.fromkeys(name for row in rows for name in row)

    def rank(name: str) -> tuple[int, Any]:
        stem = name if name in order else name.rstrip("0123456789") + "#"
        return (order.index(stem), natural_key(name)) if stem in order else (-1, ())

    return pl.DataFrame({name: [row.get(name) for row in rows] for name in sorted(names, key=rank)})
