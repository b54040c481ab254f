"""The raters' severities."""

from matplotlib.figure import Figure

from ogive.plots.canvas import PLAIN, Target, name_rows, needed, panels, row_layout
from ogive.results.fitted_model import FittedModel

_MOST_NAMED = 40
_LABEL = "Severity in θ (higher is harsher)"


def raters(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Each rater's severity with its 95% interval or, for a crowd, a histogram of them."""
    table = needed(fit, "raters").sort("severity", descending=True, maintain_order=True)
    if len(table) > _MOST_NAMED:
        figure, (axes,) = panels([None], ax=ax)
        axes.hist(table["severity"], bins=int(min(len(table) ** 0.5 + 5, 60)), color=PLAIN)
        axes.set(xlabel=_LABEL, ylabel="Raters")
        return figure
    names, reach = table["rater"].to_list(), 1.96 * table["severity_se"].fill_null(0.0)
    figure, (axes,) = panels([None], *row_layout(names), ax=ax)
    axes.errorbar(table["severity"], range(len(names)), xerr=reach, fmt="o", color=PLAIN)
    name_rows(axes, names, _LABEL, 0.0)
    return figure
