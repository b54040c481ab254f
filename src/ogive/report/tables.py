"""Tables as the page shows them: text cells, with headings in words."""

from dataclasses import dataclass

import polars as pl

from ogive.errors import printable
from ogive.results.fitted_model import FittedModel
from ogive.results.reporting_scale import as_reported
from ogive.results.wording import places_for, table_of

_PAGE = 15  # rows at a time, in tables that have more than three times as many
_MOST_ROWS = 25_000
_HEADINGS = {
    "n": "n", "a": "a", "b": "b", "c": "c", "p": "p", "q": "q", "df": "df", "sd": "SD",
    "theta": "θ", "dimension": "Scale", "other_dimension": "Other scale", "low": "95% low",
    "high": "95% high", "mean_df": "df of the mean",
    "effect_size": "In SDs", "rmsd": "RMSD", "s_x2": "S-X²", "s_x2_df": "df",
    "s_x2_q": "q", "chi2": "χ²", "q3": "Q3", "adjusted": "Adjusted Q3", "typical_se": "Typical SE",
    "answered": "Mean answers", "change_reliability": "Reliability of change",
    "other_group": "Compared with", "r_hat": "R-hat", "b_shift": "Shift in b",
    "scaled_sd": "Scaled SD", "scaled_low": "95% low", "scaled_high": "95% high",
    "rmsea": "RMSEA", "rmsea_low": "90% low", "rmsea_high": "90% high", "cfi": "CFI", "tli": "TLI",
    "srmsr": "SRMSR", "ld_x2": "LD-X²", "ld_df": "df", "ld_p": "p",
    "infit_z": "z", "outfit_z": "z", "ets": "ETS class", "ecv": "ECV",
    "z": "z", "slope_percent": "Slope change, %", "denominator_df": "Denominator df",
    "repeat_sd": "Repeat SD", "change_sd": "SD of change", "scaled": "Score",
    "theta_mean": "Mean θ", "total_sd": "Total SD", "residual_sd": "Residual SD", "u": "u",
}  # fmt: skip
_LABELS = ("item", "group", "wave", "dimension", "term", "label", "person", "rater")
_P_VALUES = ("p", "q")


@dataclass(frozen=True)
class PageTable:
    caption: str
    headings: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]
    file: str | None = None  # the CSV file that it comes from

    @property
    def first_page(self) -> list[tuple[str, ...]]:
        return self.rows if len(self.rows) <= 3 * _PAGE else self.rows[:_PAGE]


def fit_table(
    fit: FittedModel, name: str, caption: str, *without: str, by: str | None = None
) -> PageTable | None:
    """One of the fit's tables, if it has rows, less some columns and in the order of `by`."""
    if (table := table_of(fit, name)) is None:
        return None
    table = table if by is None else table.sort(by, nulls_last=True, maintain_order=True)
    table = as_reported(table).drop(without, strict=False)
    return shown(caption, table, fit.facts.options.get("group"), name)


def shown(
    caption: str, frame: pl.DataFrame, group: str | None = None, name: str | None = None
) -> PageTable:
    """Columns that are empty throughout are left out. `group` heads the column of groups."""
    if len(frame) > _MOST_ROWS:
        caption += f" The first {_MOST_ROWS:,} of {len(frame):,} rows; the CSV file has them all."
    columns = [column for column in frame.head(_MOST_ROWS) if column.null_count() < len(column)]
    measured = [c.dtype.is_numeric() and not c.name.endswith(_LABELS) for c in columns]
    cells = [
        _cells(c, places_for(frame.head(_MOST_ROWS), c.name)) if own else _labels(c)
        for c, own in zip(columns, measured, strict=True)
    ]
    headings = [
        printable(group) if group and c.name == "group" else _heading(c.name) for c in columns
    ]
    return PageTable(
        caption, headings, measured, list(zip(*cells, strict=True)), name and f"{name}.csv"
    )


def _heading(name: str) -> str:
    if name in _HEADINGS:
        return _HEADINGS[name]
    if name.endswith("_se"):
        return "SE"
    return name if name[1:].isdigit() else name.replace("_", " ").capitalize()


def _labels(column: pl.Series) -> list[str]:
    if column.name in ("flagged", "refitted") or (
        column.name == "key" and column.dtype == pl.Boolean
    ):
        return ["yes" if value else "" for value in column]
    if column.name == "assumption":
        column = column.str.replace_all("_", " ")
    return ["" if value is None else printable(str(value)) for value in column]


def _cells(column: pl.Series, decimals: list[int]) -> list[str]:
    if column.dtype.is_integer():
        return ["" if value is None else f"{value:,}" for value in column]
    least = 0.001 if column.name.rpartition("_")[2] in _P_VALUES else -float("inf")
    if column.name in ("chi2", "s_x2", "ld_x2", "answered", "percentile", "slope_percent"):
        decimals = [1] * len(column)
    if column.name.rpartition("_")[2] == "df":
        decimals = [1] * len(column)
    if column.name in ("cut", "from_score", "to_score"):
        return ["" if value is None else f"{value:g}" for value in column]
    return [
        "" if value is None else "<0.001" if value < least else f"{value:z,.{places}f}"
        for value, places in zip(column, decimals, strict=True)
    ]
