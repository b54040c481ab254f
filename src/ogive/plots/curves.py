"""What the model expects along θ: of each category, each item and the whole test."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from ogive.arrays import Floats, Ints
from ogive.errors import InputError
from ogive.plots.canvas import (
    ALERT,
    MOST_LINES,
    MOST_PANELS,
    PLAIN,
    SMALL,
    Target,
    in_order,
    legend,
    needed,
    panels,
)
from ogive.plots.labels import texts
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import axis_name, specific_factors
from ogive.scoring.bank import Bank
from ogive.scoring.margins import Margins, on_first_axes
from ogive.scoring.sum_scores import chosen_items

_SHOWN, _MOST_ITEMS = 8, 60
Items = str | list[str] | None


def _chosen(bank: Bank, items: Items) -> Ints:
    chosen = bank.calibrated[:_SHOWN] if items is None else chosen_items(bank, items)
    if len(chosen) > _MOST_ITEMS:
        raise InputError(
            f"{len(chosen):,} items are too many for one figure. Choose up to {_MOST_ITEMS}."
        )
    return chosen


def _mean_score(chances: Floats) -> Floats:
    """From probabilities (..., categories, nodes)."""
    return np.asarray(np.arange(chances.shape[-2]) @ chances)


def item_curves(fit: FittedModel, items: Items = None, *, ax: Target = None) -> Figure:
    """Expected scores over observed ones, for `items` or for the eight with the largest RMSD."""
    curves, bank = needed(fit, "item_curves"), Bank(fit.calibration.items)
    if items is None:
        worst = needed(fit, "item_fit").sort("rmsd", descending=True, nulls_last=True)
        items = worst["item"].head(_SHOWN).to_list()
    chosen = _chosen(bank, items)
    figure, made = panels([bank.items[item].name for item in chosen], 1.9, ax=ax)
    margins = on_first_axes(fit.calibration, bank, chosen)
    for axes, item, row in zip(made, chosen, margins.row, strict=True):
        own = curves.filter(pl.col("item") == bank.items[item].name)
        seen, persons = own["theta"].to_numpy(), own["n"].to_numpy()
        low, high = (seen.min(), seen.max()) if len(seen) > 1 else fit.calibration.reach(3)
        theta = np.linspace(low, high, 81)
        [chances] = margins.bank.probabilities(np.array([row]), theta)
        axes.plot(theta, _mean_score(chances), color=PLAIN)
        axes.scatter(seen, own["observed"], 6 + 50 * persons / persons.max(initial=1), color=ALERT)
        top = bank.top[item]
        axes.set(xlabel="θ", ylabel="Mean score", ylim=(-0.04 * top, 1.04 * top))
    return figure


def category_curves(fit: FittedModel, items: Items = None, *, ax: Target = None) -> Figure:
    """The probability of each answer along θ, for `items` or for the first eight."""
    bank, theta = Bank(fit.calibration.items), fit.calibration.nodes(None)
    chosen = _chosen(bank, items)
    figure, made = panels([bank.items[item].name for item in chosen], 1.9, ax=ax)
    margins = on_first_axes(fit.calibration, bank, chosen)
    curves = margins.bank.probabilities(margins.row, theta)
    for axes, item, chances in zip(made, chosen, curves, strict=True):
        labels = texts(bank.items[item].categories, 12)
        for curve, label, colour in zip(chances, labels, in_order(len(labels)), strict=True):
            axes.plot(theta, curve, color=colour)
            peak = 4 + curve[4:-4].argmax()  # clear of the edges
            axes.text(theta[peak], curve[peak] + 0.02, label, ha="center", va="bottom", size=SMALL)
        axes.set(xlabel="θ", ylabel="Probability", ylim=(0, 1.12), yticks=[0, 0.5, 1])
    return figure


def expected_score(fit: FittedModel, *, ax: Target = None) -> Figure:
    """The expected sum of the answers along θ, with a line for each different set of items."""
    known, specific = fit.calibration, specific_factors(fit)
    bank, theta = Bank(known.items), known.nodes(None)
    every = [axis for group in known.groups for axis in group.axes]
    forms: dict[str | None, dict[frozenset[str], int]] = {}  # the first axis with these items
    for number, axis in enumerate(every):
        if (scale := known.dimensions[axis.dimension]) not in specific:
            sources = frozenset(known.items[item].source for item in axis.items)
            forms.setdefault(scale, {}).setdefault(sources, number)
    shown = {scale: list(own.values())[:MOST_LINES] for scale, own in forms.items()}
    scales, places = list(shown)[:MOST_PANELS], fit.axis_keys.rows()
    names = {
        at: axis_name(fit, places[at][0], None, places[at][2])
        for scale in scales
        for at in shown[scale]
    }
    labels, lines = list(dict.fromkeys(names.values())), {}
    colours = dict(zip(labels, in_order(len(labels)), strict=True))
    figure, made = panels(scales, ax=ax)
    for axes, scale in zip(made, scales, strict=True):
        for at in shown[scale]:
            items = np.array(every[at].items)
            margins = Margins(known, bank, np.full(len(items), at), items)
            total = _mean_score(np.exp(margins.bank.log_probabilities(margins.row, theta))).sum(0)
            [lines[names[at]]] = axes.plot(theta, total, color=colours[names[at]])
        axes.set(xlabel="θ", ylabel="Expected sum score", ylim=(0, None))
    legend(figure, list(lines.values()), list(lines))
    return figure
