"""Plots of the items: where they were asked, and whether they hold still."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ogive.arrays import Flags
from ogive.errors import InputError
from ogive.plots.canvas import (
    ALERT,
    FAINT,
    MOST_PANELS,
    PLAIN,
    Target,
    legend,
    name_rows,
    needed,
    panels,
    row_layout,
    split,
)
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import axis_name, group_name, wave_labels

_MOST_ROWS = 20


def design(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Which items each wave had, or each group if there is one wave, and which are anchors."""
    known, waves = fit.calibration, wave_labels(fit)
    by_wave = len(waves) > 1
    asked = np.zeros((len(known.waves if by_wave else known.groups), len(known.items)), bool)
    for number, group in enumerate(known.groups):
        for axis in group.axes:
            asked[axis.wave if by_wave else number, axis.items] = True
    names = [f"wave {wave}" for wave in waves]
    if not by_wave:
        names = [group_name(fit, g) for g in fit.axis_keys["group"].unique(maintain_order=True)]
    asked = asked[asked.any(axis=1)][:, asked.any(axis=0)]
    if len(asked) == 1:
        raise InputError("There is one wave and one group, so there is nothing to link.")
    asked = asked[:, np.lexsort((-asked[::-1].argmax(axis=0), asked.argmax(axis=0)))]
    anchor = asked.sum(axis=0) > 1
    figure, (axes,) = panels([None], *row_layout(names), ax=ax)
    for row, own in enumerate(asked):
        for kept, colour in ((anchor, PLAIN), (~anchor, FAINT)):
            axes.broken_barh(_runs(own & kept), (row - 0.4, 0.8), color=colour, linewidth=0)
    name_rows(axes, names, "Items, in order of first use")
    axes.set_xlim(0, len(anchor))
    legend(figure, [Patch(color=PLAIN), Patch(color=FAINT)], ["anchor", "asked once"])
    return figure


def _runs(flags: Flags) -> list[tuple[float, float]]:
    """The start and length of each run."""
    edges = np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)
    return [(begin, end - begin) for begin, end in edges.tolist()]


def drift(fit: FittedModel, *, ax: Target = None) -> Figure:
    """The items that moved most surely between waves, with 95% intervals."""
    return _shifts(needed(fit, "drift"), "wave", ax)


def dif(fit: FittedModel, *, ax: Target = None) -> Figure:
    """The items that differ most surely between groups, with 95% intervals."""
    return _shifts(needed(fit, "dif"), "group", ax)


def _shifts(table: pl.DataFrame, role: str, ax: Target) -> Figure:
    rows = table.drop_nulls(["shift", "p"]).sort("p", "chi2", descending=[False, True])
    rows = rows.head(_MOST_ROWS).sort("shift", descending=True)
    if rows.is_empty():
        raise InputError("No item can be tested, since each is the only link.")
    names = rows["item"].to_list()
    figure, (axes,) = panels([None], *row_layout(names), below=0.7, ax=ax)
    flagged = rows["flag"].str.contains("difficulty").fill_null(False).to_numpy()
    keys = [
        axes.errorbar(rows["shift"].filter(own), np.flatnonzero(own), fmt="o", color=colour,
                      xerr=1.96 * rows["shift_se"].filter(own), markersize=4)
        for own, colour in ((flagged, ALERT), (~flagged, PLAIN))
    ]  # fmt: skip
    second = "the later wave" if role == "wave" else "the second group"
    name_rows(axes, names, f"Shift in logits. Above 0:\nharder in {second}", 0.0)
    legend(figure, keys, ["flagged for its shift", "not flagged for it"])
    return figure


def anchor_sensitivity(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Growth with each of the most influential anchors released. The line is the fit's own."""
    table = needed(fit, "anchor_sensitivity").drop_nulls("moved")
    if table.is_empty():
        raise InputError("No anchor can be released, since each is the only link.")
    parts = [
        own.sort(pl.col("moved").abs(), descending=True).head(_MOST_ROWS // 2)
        for _, scale in split(table, "dimension", MOST_PANELS)
        for _, own in split(scale, "group", 2)
    ]
    titles = [axis_name(fit, own["group"][0], own["dimension"][0], None) or None for own in parts]
    layouts = [row_layout(own["item"].to_list()) for own in parts]
    height, left = map(max, zip(*layouts, strict=True))
    figure, made = panels(titles, height, left, ax=ax)
    for axes, own in zip(made, parts, strict=True):
        rows = own.sort("moved", descending=True)
        axes.plot(rows["change_if_released"], range(len(rows)), "o", color=PLAIN, markersize=5)
        name_rows(axes, rows["item"].to_list(), "Growth if it is released", rows["change"][0])
    return figure
