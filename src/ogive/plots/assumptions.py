"""The figure of robustness.csv."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ogive.diagnostics.effects import effect_name
from ogive.diagnostics.robustness_findings import assumption_name, by_effect
from ogive.plots.canvas import (
    ALERT,
    COLOURS,
    PLAIN,
    Target,
    legend,
    name_rows,
    needed,
    panels,
    row_layout,
)
from ogive.results.estimates_shown import against_reference
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import group_name

_MOST_EFFECTS = 4


def robustness(fit: FittedModel, *, ax: Target = None) -> Figure:
    """The first effects under each assumption, and against δ for each group's leavers."""
    table = needed(fit, "robustness")
    if "contrasts" in fit.tables:
        others = against_reference(fit)["other_group"].implode()
        table = table.filter(pl.col("other_group").is_null() | pl.col("other_group").is_in(others))
    effects = by_effect(table)[:_MOST_EFFECTS]
    across = 1 + any(rows["value"].count() for rows in effects)
    names = [
        effect_name(rows.row(0, named=True), fit.facts.options.get("group")) for rows in effects
    ]
    leavers = ["The same, if those who left differed"] * (across - 1)
    titles = [title for name in names for title in (name[0].upper() + name[1:], *leavers)]
    stated = [rows.filter(pl.col("value").is_null()) for rows in effects]
    height = max(1.5, *(row_layout(_names(rows))[0] for rows in stated))
    figure, made = panels(titles, height, left=2.0, ax=ax)
    keys: dict[str, Line2D] = {}
    for at, rows in enumerate(effects):
        _assumptions(made[at * across], stated[at])
        if leavers:
            keys |= _leavers(fit, made[2 * at + 1], rows)
    legend(figure, list(keys.values()), list(keys))
    return figure


def _assumptions(axes: Axes, rows: pl.DataFrame) -> None:
    """A row is marked if it leads to another conclusion than the fit's."""
    estimate, low, high = (rows[name].to_numpy() for name in ("estimate", "low", "high"))
    side, place = 1 * (low > 0) - (high < 0), np.arange(len(rows))
    colours = [PLAIN if own == side[0] else ALERT for own in side]
    axes.hlines(place, low, high, colours)
    axes.scatter(estimate, place, 16, colours)
    axes.axvline(estimate[0], color=PLAIN, linewidth=0.6, linestyle=":")
    name_rows(axes, _names(rows), "Estimate", 0.0)


def _names(rows: pl.DataFrame) -> list[str]:
    """A list of items has no room."""
    is_list = pl.col("detail").str.contains("^[^:]*, ")
    rows = rows.with_columns(detail=pl.when(is_list).then(pl.lit("items")).otherwise("detail"))
    return list(map(assumption_name, rows.rows(named=True)))


def _leavers(fit: FittedModel, axes: Axes, rows: pl.DataFrame) -> dict[str, Line2D]:
    keys = {}
    fitted = rows.filter(assumption="as_fitted").with_columns(value=pl.lit(0.0))
    arms = rows.drop_nulls("value").partition_by("leavers_of", maintain_order=True)
    groups = fit.axis_keys["group"].unique(maintain_order=True).to_list()
    for own in arms:
        curve = pl.concat([fitted, own.filter(assumption="dropout")]).sort("value")
        delta, estimate, low, high = curve["value", "estimate", "low", "high"].to_numpy().T
        group = own["leavers_of"][0]
        colour = COLOURS[groups.index(group) % len(COLOURS)]
        [keys[f"leavers of {group_name(fit, group)}"]] = axes.plot(delta, estimate, color=colour)
        axes.fill_between(delta, low, high, color=colour, alpha=0.2, linewidth=0)
        tipping = own.filter(pl.col("value").abs() <= delta.max(), assumption="tipping_point")
        axes.plot(tipping["value"], [0.0] * len(tipping), "o", color=colour, markersize=5)
    axes.axhline(0.0, color="black", linewidth=0.8)
    axes.set(xlabel="δ: SDs below the prediction", ylabel="Estimate", visible=bool(arms))
    return keys
