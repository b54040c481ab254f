"""The figure of robustness.csv."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ogive.diagnostics.effects import effect_name
from ogive.diagnostics.robustness_findings import assumption_name, by_effect
from ogive.plots.canvas import ALERT, COLOURS, PLAIN, needed, panels, text
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import group_name

_MOST_EFFECTS = 4


def robustness(fit: FittedModel) -> Figure:
    """The first effects under each assumption, and against δ for each group's leavers."""
    effects = by_effect(needed(fit, "robustness"))[:_MOST_EFFECTS]
    across = 1 + any(rows["value"].count() for rows in effects)
    figure, made = panels([""] * across * len(effects), 1.6, left=1.0, below=0.7, across=across)
    for rows, own in zip(effects, np.reshape(np.array(made), (-1, across)), strict=True):
        name = effect_name(rows.row(0, named=True), fit.facts.options.get("group"))
        box = own[0].get_position()
        figure.text(
            0.01,
            box.y1 + 0.12 / figure.get_figheight(),
            text(name[0].upper() + name[1:], 110),
            size=10,
            weight="bold",
        )
        own[0].set_position((0.25, box.y0, box.x1 - 0.22 - 0.03 * (across == 1), box.height))
        _assumptions(own[0], rows.filter(pl.col("value").is_null()))
        for axes in own[1:]:
            _leavers(fit, axes, rows)
    return figure


def _assumptions(axes: Axes, rows: pl.DataFrame) -> None:
    """A row is marked if it leads to another conclusion than the fit's."""
    estimate, low, high = (rows[name].to_numpy() for name in ("estimate", "low", "high"))
    side, place = 1 * (low > 0) - (high < 0), np.arange(len(rows))
    colours = [PLAIN if own == side[0] else ALERT for own in side]
    axes.hlines(place, low, high, colours)
    axes.scatter(estimate, place, 16, colours)
    axes.axvline(estimate[0], color=PLAIN, linewidth=0.6, linestyle=":")
    axes.axvline(0.0, color="black", linewidth=0.8)
    named = (row | {"detail": _short(row["detail"])} for row in rows.rows(named=True))
    axes.set_yticks(place, list(map(assumption_name, named)))
    axes.locator_params(axis="x", nbins=4)
    axes.set(xlabel="Estimate", ylim=(len(rows) - 0.5, -0.5))


def _short(detail: str | None) -> str:
    """A list of items has no room."""
    return "items" if ", " in (own := (detail or "").partition(": ")[0]) else text(own, 14)


def _leavers(fit: FittedModel, axes: Axes, rows: pl.DataFrame) -> None:
    fitted = rows.filter(assumption="as_fitted").with_columns(value=pl.lit(0.0))
    arms = rows.drop_nulls("value").partition_by("leavers_of", maintain_order=True)
    groups = fit.axis_keys["group"].unique(maintain_order=True).to_list()
    for own in arms:
        curve = pl.concat([fitted, own.filter(assumption="dropout")]).sort("value")
        delta, estimate, low, high = curve["value", "estimate", "low", "high"].to_numpy().T
        group = own["leavers_of"][0]
        colour = COLOURS[groups.index(group) % len(COLOURS)]
        label = None if group is None else text(group_name(fit, group))
        axes.plot(delta, estimate, color=colour, label=label)
        axes.fill_between(delta, low, high, color=colour, alpha=0.2, linewidth=0)
        tipping = own.filter(pl.col("value").abs() <= delta.max(), assumption="tipping_point")
        axes.plot(tipping["value"], [0.0] * len(tipping), "o", color=colour, markersize=5)
    axes.axhline(0.0, color="black", linewidth=0.8)
    axes.set(xlabel="δ: leavers' SDs below the prediction", visible=bool(arms))
    if len(arms) > 1:
        axes.legend(frameon=False, fontsize=8)
