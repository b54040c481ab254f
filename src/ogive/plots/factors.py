"""The loadings, as a shaded table."""

import numpy as np
from matplotlib.figure import Figure

from ogive.plots.canvas import SMALL, Target, label_positions, needed, panels, row_layout
from ogive.results.fitted_model import FittedModel
from ogive.results.loading_table import is_salient, loading_matrix

_ROW = 0.19  # inches
_MOST_ROWS = 100  # beyond these the rows are squeezed, and lose their numbers


def loadings(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Standardised loadings, with the items in order of their main factor."""
    needed(fit, "loadings")
    table = loading_matrix(fit, by_factor=True)
    values = table.drop("item").to_numpy()
    height, count = _ROW * min(len(table), _MOST_ROWS), values.shape[1]
    left = row_layout(table["item"].to_list())[1]
    figure, (axes,) = panels([None], height, left, below=0.4, width=0.45 * count, ax=ax)
    axes.imshow(values, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    label_positions(axes, table["item"].to_list(), vertical=True)
    label_positions(axes, table.columns[1:])
    for row, column in np.argwhere(np.isfinite(values) & (len(table) <= _MOST_ROWS)).tolist():
        size = abs(value := values[row, column])
        colour = "white" if size > 0.6 else "black" if is_salient(size) else "#666666"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=SMALL, color=colour)
    return figure
