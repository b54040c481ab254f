"""The share at each level."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ogive.plots.canvas import MOST_PANELS, in_order, label_positions, legend, needed, panels, split
from ogive.results.fitted_model import FittedModel
from ogive.results.reporting_scale import level_names
from ogive.results.wording import axis_name

_MOST_BARS = 50
_ROOM = 0.05  # the least share that has room for its number


def proficiency(fit: FittedModel) -> Figure:
    """A bar for each group and wave, split into the shares at the levels."""
    scales = split(needed(fit, "proficiency"), "dimension", MOST_PANELS)
    names = level_names(fit.calibration.cuts)
    most = min(max(len(rows) for _, rows in scales) // len(names), _MOST_BARS)
    titles = [scale for scale, _ in scales]
    figure, made = panels(titles, 0.5 + 0.28 * most, left=1.9, right=1.6, across=1)
    for axes, (_, rows) in zip(made, scales, strict=True):
        shares = rows["share"].to_numpy().reshape(-1, len(names))[:most]
        starts, bars = shares.cumsum(axis=1) - shares, []
        for level, colour in enumerate(in_order(len(names))):
            own = shares[:, level]
            bars.append(axes.barh(np.arange(len(own)), own, left=starts[:, level], color=colour))
            numbers = [f"{share:.0%}" * int(share >= _ROOM) for share in own]
            ink = "white" if level < 0.6 * len(names) else "black"
            axes.bar_label(bars[-1], numbers, label_type="center", size=9, color=ink)
        places = rows.filter(level=1).head(most)["group", "wave"].rows()
        labels = [axis_name(fit, group, None, wave) or "all" for group, wave in places]
        label_positions(axes, labels, vertical=True)
        axes.set(xlim=(0, 1), ylim=(len(labels) - 0.5, -0.5), xlabel="Share at each level")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend(figure, bars, names)
    return figure
