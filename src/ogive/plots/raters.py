"""The raters' severities."""

import numpy as np
from matplotlib.figure import Figure

from ogive.plots.canvas import PLAIN, needed, panels, text
from ogive.results.fitted_model import FittedModel

_ROW = 0.18  # inches
_MOST_NAMED, _LONGEST_NAME = 40, 30


def raters(fit: FittedModel) -> Figure:
    """Each rater's severity with its 95% interval or, for a crowd, a histogram of them."""
    table = needed(fit, "raters").sort("severity")
    if len(table) > _MOST_NAMED:
        figure, (axes,) = panels([None], 2.4, across=1)
        axes.hist(table["severity"], bins=int(min(len(table) ** 0.5 + 5, 60)), color=PLAIN)
        axes.set_ylabel("Raters")
    else:
        names = [text(name, _LONGEST_NAME) for name in table["rater"]]
        left, places = 0.4 + 0.075 * max(map(len, names)), np.arange(len(names))
        figure, (axes,) = panels([None], _ROW * (len(names) + 1), left=left, across=1)
        axes.errorbar(table["severity"], places, xerr=1.96 * table["severity_se"].fill_null(0.0),
                      fmt="o", markersize=4, color=PLAIN, linewidth=1.2)  # fmt: skip
        axes.set_yticks(places, names, size=8)
        axes.set_ylim(-0.7, len(names) - 0.3)
    axes.axvline(0.0, color=PLAIN, linewidth=0.6, linestyle=":")
    axes.set_xlabel("Severity in θ (higher is harsher)")
    return figure
