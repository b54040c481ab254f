"""Mean paths under real time."""

import polars as pl
from matplotlib.figure import Figure

from ogive.plots.canvas import (
    COLOURS,
    MOST_LINES,
    MOST_PANELS,
    Target,
    legend,
    needed,
    panels,
    split,
    text,
)
from ogive.results.fitted_model import FittedModel
from ogive.results.reporting_scale import for_plots
from ogive.results.wording import group_name


def mean_paths(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Mean θ along time with 95% bands: for each subgroup if there are any, or else each group."""
    table, label = for_plots(needed(fit, "paths"))
    if table["subgroup"].count():
        table = table.drop_nulls("subgroup")
    keys = table.select("group", "subgroup").unique(maintain_order=True).rows()[:MOST_LINES]
    scales, lines = split(table, "dimension", MOST_PANELS), {}
    figure, made = panels([scale for scale, _ in scales], ax=ax)
    for axes, (_, rows) in zip(made, scales, strict=True):
        for colour, (group, subgroup) in zip(COLOURS, keys, strict=False):
            own = rows.filter(
                pl.col("group").eq_missing(group), pl.col("subgroup").eq_missing(subgroup)
            )
            low, high = (own[end].fill_null(own["mean"]) for end in ("low", "high"))
            axes.fill_between(own["time"], low, high, color=colour, alpha=0.15, linewidth=0)
            name = filter(None, (None if group is None else group_name(fit, group), subgroup))
            [lines[", ".join(name)]] = axes.plot(own["time"], own["mean"], color=colour)
        axes.set(xlabel=text(fit.facts.options["time"], 40), ylabel=label)
    legend(figure, list(lines.values()), list(lines))
    return figure
