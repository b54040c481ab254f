"""The share at each level."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ogive.plots.canvas import (
    MOST_PANELS,
    SMALL,
    Target,
    in_order,
    legend,
    name_rows,
    needed,
    panels,
    row_layout,
    split,
)
from ogive.results.fitted_model import FittedModel
from ogive.results.reporting_scale import level_names
from ogive.results.wording import axis_name

_MOST_BARS = 50
_ROOM = 0.11  # the least share that has room for its number


def proficiency(fit: FittedModel, *, ax: Target = None) -> Figure:
    """A bar for each group and wave, split into the shares at the levels."""
    scales = split(needed(fit, "proficiency"), "dimension", MOST_PANELS)
    names = level_names(fit.calibration.cuts)
    most = min(max(len(rows) for _, rows in scales) // len(names), _MOST_BARS)
    places = [rows.filter(level=1).head(most)["group", "wave"].rows() for _, rows in scales]
    labels = [[axis_name(fit, group, None, wave) or "all" for group, wave in own] for own in places]
    height, left = row_layout(max(labels, key=len))
    titles = [scale for scale, _ in scales]
    figure, made = panels(titles, height + 0.06 * most, left, right=0.3, width=2.9, ax=ax)
    for axes, (_, rows), own_labels in zip(made, scales, labels, strict=True):
        shares = rows["share"].to_numpy().reshape(-1, len(names))[:most]
        starts, bars = shares.cumsum(axis=1) - shares, []
        for level, colour in enumerate(in_order(len(names))):
            own = shares[:, level]
            bars.append(axes.barh(np.arange(len(own)), own, left=starts[:, level], color=colour))
            numbers = [f"{share:.0%}" * int(share >= _ROOM) for share in own]
            ink = "white" if level < 0.6 * len(names) else "black"
            axes.bar_label(bars[-1], numbers, label_type="center", size=SMALL, color=ink)
        name_rows(axes, own_labels, "Share at each level")
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend(figure, bars, names)
    return figure
