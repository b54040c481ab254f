"""Under --time, data without waves: each person's visits are numbered in order of time."""

from dataclasses import replace

import numpy as np
import polars as pl

from ogive.compute.statistics import column_maxima, count_true
from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.covariates.columns import typed_column
from ogive.data.limits import LIMITS
from ogive.data.tables.persons import read_persons
from ogive.data.tables.roles import Roles, find_column
from ogive.data.tables.table import Table
from ogive.findings import Finding

# As in 2020-02-19, 19/02/2020 or 20200219, which is no quantity either.
_DATE = r"^\d{1,4}[-/.]\d\d?[-/.]\d|^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\.0)?$"


def with_visits(
    table: Table, roles: Roles, time: str, missing: MissingCodes
) -> tuple[Table, Roles]:
    """Return the table with a column of waves 1, 2, 3 ... Rows without a time come last."""
    column = find_column(table, time, "--time")
    _refuse_dates(table, time, typed_column(table, column, missing))
    if roles.wave or not roles.person:  # without persons, each row is one's only visit
        return table, roles
    table = table.without_blank_rows()
    times = typed_column(table, column, missing)
    rows = pl.DataFrame({"person": read_persons(table, roles, missing).codes, "time": times})
    # A row per response has many rows for one visit, which only their time can join.
    rank = pl.col("time").cast(pl.Float64, strict=False).fill_null(np.inf)
    numbers = rows.select(rank.rank("dense" if roles.item else "ordinal").over("person"))["time"]
    most = column_maxima(table.workers, numbers.to_numpy().astype(float))
    if most > LIMITS["waves"]:
        raise table.error(
            f"a person has {most:,.0f} visits, and the limit is {LIMITS['waves']}. "
            "Check --person, or keep fewer of each person's rows."
        )
    findings = table.findings
    repeats = (
        ~rows.select(pl.struct(pl.all()).is_first_distinct()).to_series() & times.is_not_null()
    )
    if not roles.item and (count := count_true(table.workers, repeats.to_numpy())):
        text = (
            f"Rows with the same person and {time} as an earlier row: {count:,}. Each counts as a "
            "visit of its own, so delete any that were entered twice."
        )
        findings = (*findings, Finding.warning("same_time", text))
    name = next(
        n for k in range(len(table.columns) + 1) if (n := "wave" + "_" * k) not in table.folded
    )
    frame = table.frame.with_columns(numbers.cast(pl.Int64).alias(name))
    return replace(table, frame=frame, findings=findings), replace(roles, wave=name)


def _refuse_dates(table: Table, name: str, times: pl.Series) -> None:
    """Only the user knows whether the calendar counts, or the time since each person's start."""
    if times.dtype == pl.Duration or times.dtype.is_nested():  # refused as any covariate is
        return
    dated = times.drop_nulls().unique().cast(pl.String).str.contains(_DATE).to_numpy()
    if count_true(table.workers, dated) and not count_true(table.workers, ~dated):
        raise table.error(
            f"--time {name} holds dates, and needs numbers. Give it a column such as the days "
            "since each person's first visit or randomisation, or their age."
        )
