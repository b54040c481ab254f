"""Estimates with their 95% intervals: contrasts, coefficients, responders and schools."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ogive.errors import InputError
from ogive.plots.canvas import (
    FAINT,
    MOST_PANELS,
    PLAIN,
    Target,
    name_rows,
    needed,
    panels,
    row_layout,
    split,
    text,
)
from ogive.results.estimates_shown import against_reference, slopes, whole_span
from ogive.results.fitted_model import FittedModel
from ogive.results.reporting_scale import for_plots
from ogive.results.wording import axis_name, group_name, main_rows, span_name

_MOST_ROWS, _MOST_POINTS = 24, 2000


def _forest(rows: pl.DataFrame, column: str, xlabel: str, ax: Target) -> Figure:
    """A panel for each `title`, with a row for each `label`."""
    parts = [own.head(_MOST_ROWS) for _, own in split(rows, "title", MOST_PANELS)]
    layouts = [row_layout(own["label"].to_list()) for own in parts]
    height, left = map(max, zip(*layouts, strict=True))
    figure, made = panels([own["title"][0] for own in parts], height, left, right=0.25, ax=ax)
    for axes, own in zip(made, parts, strict=True):
        axes.hlines(range(len(own)), own["low"].to_numpy(), own["high"].to_numpy(), PLAIN)
        axes.plot(own[column], range(len(own)), "o", color=PLAIN, markersize=4)
        name_rows(axes, own["label"].to_list(), xlabel, 0.0)
        if column != "coefficient":  # the panels then have one unit, and so one range
            ends = rows.select(column, "low", "high").to_numpy()
            axes.update_datalim([(np.nanmin(ends), 0), (np.nanmax(ends), 0)])
            axes.autoscale_view(scaley=False)
        if column == "share":
            axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def _named(rows: pl.DataFrame, titles: list[str], labels: list[str]) -> pl.DataFrame:
    return rows.with_columns(title=pl.Series(titles), label=pl.Series(labels))


def contrasts(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Differences between groups: in change over each span or, with one wave, in level."""
    needed(fit, "contrasts")
    table = against_reference(fit)
    if len(changes := table.filter(contrast="change")):
        table = whole_span(fit, changes) if fit.calibration.real_time else changes
    rows, titles, labels = table.rows(named=True), [], []
    for row in rows:
        where = axis_name(fit, None, row["dimension"], None if len(changes) else row["to_wave"])
        pair = f"{group_name(fit, row['group'])} less {group_name(fit, row['other_group'])}"
        titles.append(", ".join(filter(None, [where, pair * bool(len(changes))])))
        labels.append(span_name(row).removeprefix("from ") if len(changes) else pair)
    xlabel = f"Difference in {'change' if len(changes) else 'the mean'}"
    return _forest(_named(for_plots(table)[0], titles, labels), "difference", xlabel, ax)


def coefficients(fit: FittedModel, *, ax: Target = None) -> Figure:
    """A panel for each term of the regression, since their units differ."""
    if (table := slopes(fit)).is_empty():
        raise InputError("This fit has no coefficients to plot. Name terms in --regress.")
    labels = [axis_name(fit, *keys) or "all" for keys in table["group", "dimension", "wave"].rows()]
    return _forest(_named(table, table["term"].to_list(), labels), "coefficient", "Coefficient", ax)


def responders(fit: FittedModel, *, ax: Target = None) -> Figure:
    """The shares who rose and who fell by --meaningful, from the first wave to the last."""
    every = needed(fit, "responders")
    table = whole_span(fit, every if (own := main_rows(fit, "responders")) is None else own)
    titles = [
        ", ".join(filter(None, [row["dimension"], f"Share who {row['direction']}"]))
        for row in table.rows(named=True)
    ]
    labels = [axis_name(fit, group, None, None) or "all" for group in table["group"]]
    return _forest(_named(table, titles, labels), "share", "Share", ax)


def school_effects(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Under --nested, each school's effect from the lowest to the highest, without its name."""
    table = for_plots(needed(fit, "unit_scores").drop_nulls("effect"))[0]
    parts = table.partition_by("group", "dimension", "wave", maintain_order=True)[:MOST_PANELS]
    titles = [axis_name(fit, *own["group", "dimension", "wave"].row(0)) for own in parts]
    figure, made = panels(titles, 2.2, ax=ax)
    for axes, own in zip(made, parts, strict=True):
        effect, error = own.sort("effect")["effect", "effect_se"].to_numpy().T
        places = np.arange(1, len(own) + 1)
        axes.fill_between(places, effect - 1.96 * error, effect + 1.96 * error, step="mid",
                          color=FAINT, linewidth=0)  # fmt: skip
        axes.plot(places, effect, "." if len(own) < 500 else "-", color=PLAIN, markersize=4)
        axes.axhline(0.0, color="black", linewidth=0.8)
        axes.set(xlabel=f"{text(fit.calibration.nested)}, in order of effect", ylabel="Effect")
    return figure


def item_features(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Under --item-regress, each item's difficulty against that which its features predict."""
    table = for_plots(needed(fit, "item_predictions"))[0].drop_nulls(["difficulty", "predicted"])
    scales = split(table, "dimension", MOST_PANELS)
    figure, made = panels([scale for scale, _ in scales], ax=ax)
    for axes, (_, own) in zip(made, scales, strict=True):
        points = own["predicted", "difficulty"].to_numpy()[:: 1 + len(own) // _MOST_POINTS]
        axes.plot(*[[points.min(), points.max()]] * 2, color="black", linewidth=0.8)
        axes.plot(*points.T, "o", color=PLAIN, markersize=4, alpha=0.7)
        axes.set(xlabel="Predicted by the features", ylabel="Difficulty")
    return figure
