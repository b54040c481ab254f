"""Which rows of the tables answer the fit's question, for sentences and for plots alike."""

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from ogive.data.covariates.terms import TermCoding
from ogive.data.labels import label_text
from ogive.results.fitted_model import FittedModel
from ogive.results.ranks import FEW_PERSONS
from ogive.results.reporting_scale import for_plots
from ogive.results.wording import main_rows, wave_labels

_LEVEL = 0.05
_BENCHMARK = 400  # answers from each person in a wave


def is_benchmark(fit: FittedModel) -> bool:
    """Whether its persons may be named. Only a benchmark is this long, and they are not people."""
    persons, waves = fit.facts.persons, len(fit.calibration.waves)
    return persons <= FEW_PERSONS and fit.facts.answers >= _BENCHMARK * persons * waves


def whole_span(fit: FittedModel, table: pl.DataFrame, wanted: bool = True) -> pl.DataFrame:
    """The rows that run from the first wave to the last or, if not `wanted`, the others."""
    place = {wave: at for at, wave in enumerate(wave_labels(fit))}
    ends = table["from_wave", "to_wave"].rows()
    span = pl.Series([place[later] - place[earlier] for earlier, later in ends], dtype=pl.Int64)
    keys = [name for name in ("group", "other_group", "dimension") if name in table]
    is_whole = pl.col("span") == pl.col("span").max().over(keys)
    return table.with_columns(span=span).filter(is_whole == wanted).drop("span")


def against_reference(fit: FittedModel) -> pl.DataFrame:
    """The contrasts. A reference group that the user named is a control, so only those with it."""
    table = main_rows(fit, "contrasts")
    table = fit.tables["contrasts"].clear() if table is None else table
    if (named := fit.facts.options.get("reference_group")) is None:
        return table
    others = [label_text(label) == label_text(named) for label in table["other_group"]]
    return table.filter(others) if any(others) else table


def _degrees(table: pl.DataFrame) -> np.ndarray | float:
    return table["df"].to_numpy() if "df" in table else np.inf


def slopes(fit: FittedModel) -> pl.DataFrame:
    """The coefficients that mean something alone, on any reporting scale, with `low` and `high`.

    The intercept, a spline's columns and the background of --condition do not.
    """
    table, coding = main_rows(fit, "regression"), fit.calibration.coding
    if table is None or coding is None:
        return pl.DataFrame()
    table = _plain_terms(table, coding)
    margin = (table["coefficient_se"] * stdtrit(_degrees(table), 0.975)).fill_nan(None)
    return table.with_columns(low=table["coefficient"] - margin, high=table["coefficient"] + margin)


def feature_effects(fit: FittedModel) -> pl.DataFrame:
    """As `slopes`, for --item-regress. The error is the interval's, which allows for few items."""
    table, known = main_rows(fit, "item_regression"), fit.calibration.item_regression
    if table is None or known is None:
        return pl.DataFrame()
    table = _plain_terms(table, known.coding)
    error = (table["high"] - table["coefficient"]) / stdtrit(_degrees(table), 0.975)
    return table.with_columns(coefficient_se=error)


def _plain_terms(table: pl.DataFrame, coding: TermCoding) -> pl.DataFrame:
    plain = (t for t in coding.terms if not (t.background or any(f.knots for f in t.factors)))
    names = [term.name for term in plain if term.name != "Intercept"]
    return for_plots(table.filter(pl.col("term").is_in(names)).drop_nulls("coefficient"))[0]


def by_evidence(table: pl.DataFrame, column: str, level: float = _LEVEL) -> pl.DataFrame:
    """The surest first, with `clear`: whether it differs from 0 by Holm's test of all the rows.

    That is null without a standard error.
    """
    table = table.drop_nulls(column)
    size, error = np.abs(table[column].to_numpy()), table[f"{column}_se"].to_numpy()
    z = size / error.clip(1e-100)
    p = 2 * stdtr(_degrees(table), -z)
    order, tested = np.lexsort((-size, -z, p)), np.isfinite(p)
    steps = p[order] * (tested.sum() - np.arange(len(p))) < level
    clear = pl.Series(np.logical_and.accumulate(steps)).scatter(
        np.flatnonzero(~tested[order]), None
    )
    return table[order].with_columns(clear=clear)
