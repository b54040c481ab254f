"""The columns that describe the sampling design, kept as they came for the file of draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from ogive.data.labels import split_option
from ogive.data.options import ReadOptions
from ogive.data.responses import Responses
from ogive.data.tables.records import Records
from ogive.data.tables.roles import matching
from ogive.data.tables.table import Table

WEIGHTS = ("weight", "replicate_weights")
_REPLICATES = ("jackknife_zone", "jackknife_half", "replicate_weights")
DESIGN_COLUMNS = (
    "weight",
    "cluster",
    "strata",
    "nested",
    *_REPLICATES,
)  # the options that name them


def named_columns(columns: Sequence[str], option: str, asked: Any) -> list[str]:
    """Return the columns that one option names, or none if any of them is absent."""
    if option == "replicate_weights":
        matched, idle = matching(columns, asked)
        return [] if idle else [column for column in columns if column in matched]
    spelled = {column.casefold(): column for column in columns}
    names = [asked] if asked in columns else split_option(asked)
    found = [name if name in columns else spelled.get(name.casefold(), "") for name in names]
    return found if all(found) else []


def design_options(fitted: Mapping[str, Any], stated: ReadOptions) -> dict[str, Any]:
    """Return the fit's design, or what of it the options stated for new data leave."""
    names = [name for name in DESIGN_COLUMNS if name != "nested"]
    design = {name: getattr(stated, name) or fitted.get(name) for name in names}
    design |= {name: fitted.get(name) for name in ("replicate_method", "replicate_multiplier")}
    return _without_replicates(design) if stated.cluster or stated.strata else design


def present_design(
    design: Mapping[str, Any], stated: ReadOptions, columns: Sequence[str]
) -> dict[str, Any]:
    """Return the design less any part whose columns new data lack, unless it was stated anew."""
    inherited = [name for name in DESIGN_COLUMNS if design.get(name) and not getattr(stated, name)]
    absent = {name for name in inherited if not named_columns(columns, name, design[name])}
    present = {name: None if name in absent else value for name, value in design.items()}
    return _without_replicates(present) if absent & {*WEIGHTS, *_REPLICATES} else present


def lacking_design(fitted: Mapping[str, Any], responses: Responses) -> tuple[str, ...]:
    """Return what the fit's design had, and new data have nothing in place of."""
    names = ["weight"] * (responses.weight is None)
    if responses.cluster is None and responses.replicates is None:
        names += ["cluster", *_REPLICATES]
    return tuple(column for name in names for column in split_option(fitted.get(name)))


def _without_replicates(design: dict[str, Any]) -> dict[str, Any]:
    return design | dict.fromkeys([*_REPLICATES, "replicate_method", "replicate_multiplier"])


def read_design_columns(table: Table, options: Mapping[str, Any], records: Records) -> pl.DataFrame:
    """Return a row for each record. Nothing is checked, and a column may be absent."""
    if not any(options.get(name) for name in DESIGN_COLUMNS):
        return pl.DataFrame()
    names = [c for o in DESIGN_COLUMNS for c in named_columns(table.columns, o, options.get(o))]
    frame = pl.DataFrame([table.unpacked(table.frame[name]) for name in dict.fromkeys(names)])
    return frame[records.first_row] if len(records.first_row) < len(frame) else frame
