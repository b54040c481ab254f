"""Plots of the populations: growth, sample trajectories and correlations."""

import numpy as np
import polars as pl
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.special import stdtrit

from ogive.errors import InputError
from ogive.plots.canvas import (
    COLOURS,
    MOST_LINES,
    MOST_PANELS,
    PLAIN,
    SMALL,
    Target,
    label_positions,
    legend,
    name_rows,
    needed,
    panels,
    row_layout,
    split,
    text,
)
from ogive.plots.paths import mean_paths
from ogive.results.fitted_model import FittedModel
from ogive.results.reporting_scale import for_plots
from ogive.results.wording import group_name, wave_labels

_MOST_NUMBERED = 13  # axes in a matrix whose cells show their values


def growth(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Means with 95% intervals, over waves and by group. With one wave, the groups side by side.

    Under --time, the mean paths with their bands.
    """
    if fit.calibration.real_time:
        return mean_paths(fit, ax=ax)
    (population, label), waves = for_plots(fit.tables["population"]), wave_labels(fit)
    population = population.with_columns(
        margin=(_multiplier(population) * population["mean_se"]).fill_null(0)
    )
    scales = split(population, "dimension", MOST_PANELS)
    groups = population["group"].unique(maintain_order=True).to_list()
    titles = [scale for scale, _ in scales]
    if len(waves) == 1:
        names = ["all" if group is None else group_name(fit, group) for group in groups]
        figure, made = panels(titles, *row_layout(names), ax=ax)
        for axes, (_, rows) in zip(made, scales, strict=True):
            places = [groups.index(group) for group in rows["group"]]
            axes.errorbar(
                rows["mean"], places, xerr=rows["margin"], fmt="o", color=PLAIN, capsize=3
            )
            name_rows(axes, names, label)
        return figure

    groups, lines = groups[:MOST_LINES], {}
    figure, made = panels(titles, ax=ax)
    for axes, (_, rows) in zip(made, scales, strict=True):
        for at, group in enumerate(groups):
            own = rows.filter(rows["group"].eq_missing(group))
            aside = 0.12 * (at - (len(groups) - 1) / 2) / len(groups) ** 0.5
            places = [waves.index(wave) + aside for wave in own["wave"]]
            lines[group] = axes.errorbar(places, own["mean"], own["margin"], fmt="o-", capsize=3,
                                         markersize=4, color=COLOURS[at])  # fmt: skip
        label_positions(axes, waves)
        axes.set(xlabel="Wave", ylabel=label)
    legend(figure, list(lines.values()), [group_name(fit, group) for group in lines])
    return figure


def _multiplier(rows: pl.DataFrame) -> pl.Series | float:
    """Standard errors in half an interval: more than 1.96 with few clusters."""
    return pl.Series(stdtrit(rows["mean_df"].to_numpy(), 0.975)) if "mean_df" in rows else 1.96


def trajectories(
    fit: FittedModel, persons: int = 40, seed: int = 0, *, ax: Target = None
) -> Figure:
    """The scores of a random sample of persons, in the waves in which they answered."""
    waves, scores = wave_labels(fit), needed(fit, "scores").filter(pl.col("answered") > 0)
    seen = scores.filter(pl.len().over("person", "dimension") > 1) if len(waves) > 1 else scores[:0]
    if seen.is_empty():
        raise InputError("Nobody answered in two waves.")
    everyone = seen["person"].unique(maintain_order=True)
    chosen = everyone.gather(np.random.default_rng(seed).permutation(len(everyone))[:persons])
    scales = split(seen.filter(pl.col("person").is_in(chosen.implode())), "dimension", MOST_PANELS)
    groups = fit.tables["population"]["group"].unique(maintain_order=True).to_list()
    keyed, time = 1 < len(groups) <= MOST_LINES, fit.calibration.real_time
    figure, made = panels([scale for scale, _ in scales], ax=ax)
    for axes, (_, rows) in zip(made, scales, strict=True):
        paths, colours = [], []
        for _, own in split(rows, "person", persons):
            places = own["time"] if time else map(waves.index, own["wave"])
            paths.append(list(zip(places, own["theta"], strict=True)))
            colours.append(COLOURS[groups.index(own["group"][0]) * keyed])
        axes.add_collection(LineCollection(paths, colors=colours, linewidths=1, alpha=0.6))
        axes.autoscale_view()
        if not time:
            label_positions(axes, waves)
        axes.set(xlabel=text(time or "Wave", 40), ylabel="θ")
    keys = [made[0].plot([], [], color=COLOURS[at])[0] for at in range(len(groups) * keyed)]
    legend(figure, keys, [group_name(fit, group) for group in groups])
    return figure


def correlations(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Latent correlations between waves and scales, for each of the first four groups."""
    groups = split(needed(fit, "correlations"), "group", 4)
    keys = fit.axis_keys
    size = max(keys["group"].eq_missing(group).sum() for group, _ in groups)
    titles = [None if group is None else group_name(fit, group) for group, _ in groups]
    left = row_layout([_axis(*key) for key in keys["dimension", "wave"].rows()])[1]
    width = 0.38 * (min(size, _MOST_NUMBERED) - 1)
    figure, made = panels(titles, min(0.36 * size, 5.0), left, width=width, ax=ax)
    for axes, (group, rows) in zip(made, groups, strict=True):
        own = keys.filter(keys["group"].eq_missing(group))["dimension", "wave"].rows()
        matrix = np.full((len(own), len(own)), np.nan)
        matrix[np.triu_indices(len(own), 1)] = rows["correlation"].to_numpy()
        matrix, edges = matrix.T[1:, :-1], np.arange(len(own)) - 0.5
        mesh = axes.pcolormesh(edges, edges, matrix, cmap="RdBu", vmin=-1, vmax=1)
        if len(own) > _MOST_NUMBERED:
            figure.colorbar(mesh, ax=axes)
        for row, column in np.argwhere(np.isfinite(matrix) & (len(own) <= _MOST_NUMBERED)):
            value = matrix[row, column]
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=SMALL,
                      color="white" if abs(value) > 0.6 else "black")  # fmt: skip
        names = [_axis(scale, wave) for scale, wave in own]
        by_wave = all(scale is None for scale, _ in own)
        label_positions(axes, [wave for _, wave in own[:-1]] if by_wave else names[:-1])
        label_positions(axes, names[1:], vertical=True)
        axes.set_xlabel("Wave" * by_wave)
        axes.invert_yaxis()
    return figure


def _axis(scale: object, wave: object) -> str:
    return f"wave {wave}" if scale is None else str(scale) if wave is None else f"{scale} {wave}"
