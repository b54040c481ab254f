"""The raters' severities."""

from matplotlib.figure import Figure

from ogive.plots.canvas import PLAIN, Target, name_rows, needed, panels, row_layout
from ogive.results.fitted_model import FittedModel

MOST_NAMED = 40
_LABEL = "Severity in θ. Above 0:\nharsher than the average"


def raters(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Each rater's severity with its 95% interval or, for a crowd, a histogram of them."""
    table = needed(fit, "raters").sort("severity", descending=True, maintain_order=True)
    if len(table) > MOST_NAMED:
        figure, (axes,) = panels([None], below=0.7, ax=ax)
        axes.hist(table["severity"], bins=int(min(len(table) ** 0.5 + 5, 60)), color=PLAIN)
        axes.axvline(0.0, color="black", linewidth=0.8)
        axes.set(xlabel=_LABEL, ylabel="Raters")
        return figure
    names = table["rater"].to_list()
    figure, (axes,) = panels([None], *row_layout(names), below=0.7, ax=ax)
    margin = 1.96 * table["severity_se"].fill_null(0.0)
    axes.errorbar(table["severity"], range(len(names)), None, margin, "o", c=PLAIN, markersize=4)
    name_rows(axes, names, _LABEL, 0.0)
    return figure
