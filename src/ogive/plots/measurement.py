"""Plots of how well the items cover the persons."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ogive.arrays import Floats
from ogive.plots.canvas import (
    ALERT,
    COLOURS,
    LETTER,
    MOST_LINES,
    MOST_PANELS,
    PLAIN,
    SMALL,
    Target,
    in_order,
    legend,
    needed,
    panels,
    split,
    text,
)
from ogive.plots.labels import texts
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import counted, wave_labels
from ogive.scoring.bank import Bank
from ogive.scoring.margins import Margins, on_first_axes
from ogive.scoring.sum_scores import chosen_items

_BINS = 20
_PERSONS, _ITEMS = 1.3, 2.3  # inches across, in a fit of one wave
MOST_WAVES = 9
_SIDEWAYS: dict[str, Any] = {"orientation": "horizontal", "fill": True, "alpha": 0.7}


def person_item_map(fit: FittedModel, *, ax: Target = None) -> Figure:
    """Persons' scores in each wave, beside the items' difficulties.

    Of more than nine waves, nine are shown. Items beyond the range sit at its ends.
    """
    waves, known = wave_labels(fit), fit.calibration
    scores = needed(fit, "scores").filter(pl.col("answered") > 0)
    scales, bank = split(scores, "dimension", MOST_PANELS), Bank(known.items)
    spread = np.linspace(0, len(waves) - 1, min(len(waves), MOST_WAVES))
    shown = [waves[round(at)] for at in spread]
    figure, made = panels([scale for scale, _ in scales], 3.6, ax=ax)
    edges = np.linspace(*known.reach(3.5), _BINS + 1)
    bins = np.linspace(edges[0], edges[-1], _BINS * min(len(shown), 3) + 1)
    persons = min(_PERSONS + 0.2 * (len(shown) - 1), 2.6)
    items_room, column = _PERSONS + _ITEMS - persons, persons / len(shown)
    rights = -0.05 - column * np.arange(len(shown))[::-1]
    every = list(enumerate(axis for group in known.groups for axis in group.axes))
    for axes, (scale, rows) in zip(made, scales, strict=True):
        for wave, right in zip(shown, rights, strict=True):
            theta = rows.filter(rows["wave"].eq_missing(wave))["theta"].to_numpy()
            counts = np.histogram(theta.clip(edges[0], edges[-1]), bins)[0]
            outline = right - 0.85 * column * counts / max(int(counts.max()), 1)
            axes.stairs(outline, bins, baseline=right, color=PLAIN, **_SIDEWAYS)
        number = known.dimensions.index(scale)
        first = {
            i: row for row, axis in reversed(every) if axis.dimension == number for i in axis.items
        }
        items = np.array(sorted(first))
        margins = Margins(known, bank, np.array([first[item] for item in items]), items)
        names = [known.items[item].name for item in items]
        _stack_items(axes, names, margins.bank.location[margins.row], edges, items_room)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(xlim=(-persons - 0.05, items_room), ylim=(edges[0], edges[-1]), ylabel="θ")
        labels = ["Persons"] if len(shown) == 1 else texts(shown, max(int(column / LETTER), 4))
        step = 1 + (LETTER * max(map(len, labels)) > column)
        axes.set_xticks(
            [*(rights - column / 3)[::step], items_room / 2], [*labels[::step], "Items"]
        )
        if len(shown) > 1:
            axes.set_xlabel(f"Persons, by {'visit' if known.real_time else 'wave'}", loc="left")
        axes.tick_params(axis="x", length=0)
    return figure


def _stack_items(
    axes: Axes, names: list[str], location: Floats, edges: Floats, room: float
) -> None:
    """By name where the names fit, and otherwise as bars."""
    band = np.searchsorted(edges[1:-1], location)
    counts = np.bincount(band, minlength=_BINS)
    if np.bincount(band, [len(name) + 2 for name in names]).max() > room / (0.85 * LETTER):
        axes.stairs(0.95 * room * counts / counts.max(), edges, color=ALERT, **_SIDEWAYS)
        middle = edges[counts.argmax() : counts.argmax() + 2].mean()
        most = counted(int(counts.max()), "item")
        axes.text(0.93 * room, middle, most, ha="right", va="center", size=SMALL)
        return
    for at in np.flatnonzero(counts):
        line = "  ".join(text(names[item], 40) for item in np.flatnonzero(band == at))
        axes.text(0.05, edges[at : at + 2].mean(), line, va="center", size=SMALL)


def information(
    fit: FittedModel, items: str | list[str] | None = None, *, ax: Target = None
) -> Figure:
    """Test information in each wave, for the first group; or the information of some `items`."""
    if items is not None:
        bank = Bank(fit.calibration.items)
        chosen, theta = chosen_items(bank, items), np.linspace(*fit.calibration.reach(4), 161)
        figure, (axes,) = panels([None], ax=ax)
        axes.set_prop_cycle(color=COLOURS)
        margins = on_first_axes(fit.calibration, bank, chosen)
        lines = axes.plot(theta, margins.bank.information(margins.row, theta).T)
        legend(figure, lines[:MOST_LINES], [bank.items[at].name for at in chosen[:MOST_LINES]])
        axes.set(xlabel="θ", ylabel="Item information", ylim=(0, None))
        return figure

    waves, keys = wave_labels(fit), {}
    scales, colours = (
        split(needed(fit, "test_information"), "dimension", MOST_PANELS),
        in_order(len(waves)),
    )
    figure, made = panels([scale for scale, _ in scales], ax=ax)
    for axes, (_, rows) in zip(made, scales, strict=True):
        for wave, own in split(rows, "wave", len(waves)):
            first = split(own, "group", 1)[0][1]
            colour = colours[waves.index(wave)]
            (keys[wave],) = axes.plot(first["theta"], first["information"], color=colour)
        axes.set(xlabel="θ", ylabel="Test information", ylim=(0, None))
    shown = list(keys)[:: -(-len(keys) // MOST_LINES)]
    legend(figure, [keys[wave] for wave in shown], [f"wave {wave}" for wave in shown])
    return figure
