"""What the plots share. Margins are fixed, since automatic layout draws everything twice.

A panel is as wide as a journal's column. At that width its text can also be read on a phone.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ogive.errors import InputError
from ogive.plots.labels import text as text
from ogive.plots.labels import texts
from ogive.results.diagnostic_names import DIAGNOSTICS
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import counted, table_of

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then some more.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255",
           "#999933", "#332288", "#777777", "#44aa99")  # fmt: skip
PLAIN, ALERT, FAINT = COLOURS[0], COLOURS[1], "#b8c0c8"
MOST_PANELS, MOST_LINES = 12, len(COLOURS)
SMALL = 9  # points, the least size of any text
# In inches, as are all the margins: a panel with its margins, a letter and a line of text.
PANEL, LETTER, LINE = 4.5, 0.082, 0.17
_LEAST_PLOT = 2.3

Target = Axes | Sequence[Axes] | np.ndarray | None  # the user's `ax`: one for each panel
Box = tuple[float, float, float, float]  # left, top, width and height


class Sheet(Figure):
    """A figure that knows its panels and legend, which a narrow page sets below each other."""

    pieces: list[Box]
    left: float  # the room for a panel's row labels


def needed(fit: FittedModel, name: str) -> pl.DataFrame:
    if (table := table_of(fit, name)) is None:
        reason = fit.diagnostics.remark(name) if name in DIAGNOSTICS else ""
        raise InputError(reason or f"This fit has no {name.replace('_', ' ')} to plot.")
    return table


def split(table: pl.DataFrame, column: str, most: int) -> list[tuple[Any, pl.DataFrame]]:
    parts = table.partition_by(column, maintain_order=True)
    return [(part[column][0], part) for part in parts[:most]]


def panels(
    titles: Sequence[object],
    height: float = 2.6,
    left: float = 0.75,
    right: float = 0.15,
    below: float = 0.55,
    across: int = 2,
    width: float = _LEAST_PLOT,
    ax: Target = None,
) -> tuple[Figure, list[Axes]]:
    """A panel for each title, which may be None. `width` is the least, without the margins."""
    wide = max(PANEL, left + width + right)
    names = texts(["" if title is None else title for title in titles], int(wide / LETTER) - 4, 6)
    if ax is not None:
        return _given(ax, names)
    columns = min(len(titles), across, 2 if wide < 1.1 * PANEL else 1)
    lines = max(len(name.splitlines()) for name in names)
    rows, tall = -(-len(titles) // columns), height + below + 0.14 + 1.1 * LINE * lines
    figure, made, plot = Sheet((columns * wide, rows * tall)), [], wide - left - right
    figure.pieces, figure.left = [], left
    for number, name in enumerate(names):
        row, column = divmod(number, columns)
        figure.pieces.append((column * wide, row * tall, wide, tall))
        corner = (column + left / wide) / columns, (rows - 1 - row + below / tall) / rows
        axes = figure.add_axes((*corner, plot / wide / columns, height / tall / rows))
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        # A stated position spares a search for one.
        axes.set_title(name, size=10, x=(0.1 - left) / plot, y=1.0, ha="left")
        made.append(axes)
    return figure, made


def _given(ax: Target, titles: list[str]) -> tuple[Figure, list[Axes]]:
    made = np.ravel(np.array(ax, object)).tolist()
    if len(made) != len(titles) or not all(isinstance(axes, Axes) for axes in made):
        raise InputError(
            f"This plot has {counted(len(titles), 'panel')}, so ax must be that many Matplotlib "
            f"axes, as from plt.subplots({len(titles)})."
        )
    for axes, title in zip(made, titles, strict=True):
        if title:
            axes.set_title(title)
    figure = made[0].get_figure(root=True)
    figure.sca(made[0])  # where `legend` goes
    return figure, made


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """In a strip that is added below the panels or, on the user's own axes, inside the first."""
    if len(handles) < 2:
        return
    names = texts(labels, int(PANEL / LETTER) - 8, 3)
    if not isinstance(figure, Sheet):
        figure.gca().legend(handles, names, frameon=False)
        return
    longest = max(len(line) for name in names for line in name.splitlines() or [""])
    columns = max(1, int((PANEL - 0.1) / (0.5 + LETTER * longest)))
    rows, lines = -(-len(names) // columns), sum(name.count("\n") for name in names)
    strip, (wide, tall) = 0.12 + 1.25 * LINE * rows + LINE * lines, figure.get_size_inches()
    figure.set_size_inches(wide, whole := tall + strip)
    for axes in figure.axes:
        x, y, across, up = axes.get_position().bounds
        axes.set_position((x, (y * tall + strip) / whole, across, up * tall / whole))
    figure.pieces.append((0.0, tall, PANEL, strip))
    figure.legend(handles, names, loc="upper left", bbox_to_anchor=(0, strip / whole), fontsize=10,
                  ncols=columns, frameon=False, handlelength=1.4, handletextpad=0.5,
                  columnspacing=1.2)  # fmt: skip


def label_positions(axes: Axes, labels: Sequence[object], vertical: bool = False) -> None:
    """Name the positions 0, 1, 2 ..., or as many as have room."""
    wide, tall = np.divide(axes.bbox.size, axes.figure.dpi)
    if vertical:
        room = tall / LINE + 0.5
        margin = axes.figure.left if isinstance(axes.figure, Sheet) else 2.0
        lines = min(max(1, int(room / len(labels))), 3)
        names = texts(labels, max(8, int((margin - 0.15) / LETTER)), lines)
    else:
        names = texts(labels, max(8, int(wide / len(labels) / LETTER) - 1))
        room = wide / (0.06 + LETTER * max(map(len, names)))
    shown = range(0, len(labels), -(-len(labels) // max(1, int(room))))
    (axes.yaxis if vertical else axes.xaxis).set_ticks(list(shown), [names[at] for at in shown])


def row_layout(labels: Sequence[object]) -> tuple[float, float]:
    """The height and left margin of a panel that has a row for each label."""
    longest = max(len(str(label)) for label in labels)
    lines = 1 if longest <= 22 else 2
    height = min(0.3 + len(labels) * (0.04 + lines * LINE), 9.0)
    return height, min(0.35 + LETTER * longest, 2.0)


def name_rows(axes: Axes, labels: Sequence[object], xlabel: str, line: float | None = None) -> None:
    """Label rows 0, 1, 2 ... from the top, and draw any upright line for reference."""
    if line is not None:
        axes.axvline(line, color="black", linewidth=0.8)
    label_positions(axes, labels, vertical=True)
    axes.locator_params(axis="x", nbins=4, min_n_ticks=3)
    axes.set(xlabel=xlabel, ylim=(len(labels) - 0.5, -0.5))


def in_order(count: int) -> list[Any]:
    """Colours for things that have an order, as waves do."""
    if count == 1:
        return [PLAIN]
    return [colormaps["viridis"](0.85 * at / (count - 1)) for at in range(count)]
