"""The curves of every item, as numbers that the page draws a few items at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import printable
from ogive.results.fitted_model import FittedModel
from ogive.results.wording import table_of
from ogive.scoring.bank import Bank
from ogive.scoring.margins import on_first_axes

_NODES, _LEAST_SPAN = 31, 4.0  # along θ
_MOST_ITEMS = 25_000


@dataclass(frozen=True)
class Gallery:
    caption: str
    # Name, flag, the range of θ, the categories, the thousandths of each but the first along that
    # range; and the θ, persons and mean score of each band of observed answers.
    items: list[tuple[Any, ...]]


def gallery(fit: FittedModel, fits: pl.DataFrame | None) -> Gallery:
    """In the order of `fits`, the table of item fit, if there is one."""
    known, bank = fit.calibration, Bank(fit.calibration.items)
    place = {known.items[at].name: at for at in bank.calibrated.tolist()}
    flags = dict.fromkeys(place) if fits is None else dict(fits["item", "flag"].rows())
    names = [name for name in flags if name in place][:_MOST_ITEMS]
    seen: dict[str, list[list[float]]] = {}
    if (bands := table_of(fit, "item_curves")) is not None:
        rounded = (
            pl.col("theta").round(2),
            pl.col("n").round().cast(int),
            pl.col("observed").round(3),
        )
        seen = {name: own for name, *own in bands.group_by("item").agg(*rounded).rows()}
    observed = [seen.get(name, [[], [], []]) for name in names]
    spans = np.array([(min(own), max(own)) if own else known.reach(3) for own, *_ in observed])
    margin = ((_LEAST_SPAN - np.ptp(spans, axis=1)) / 2).clip(0.1)
    low, high = np.floor(spans[:, 0] - margin), np.ceil(spans[:, 1] + margin)
    margins = on_first_axes(known, bank, np.array([place[name] for name in names]))
    curves = margins.bank.probabilities(margins.row, np.linspace(low, high, _NODES, axis=1))
    items = [
        (
            printable(name),
            flags[name],
            [int(start), int(end)],
            [printable(str(label)) for label in known.items[place[name]].categories],
            np.rint(1000 * chances[1:]).astype(int).tolist(),
            *own,
        )
        for name, start, end, chances, own in zip(names, low, high, curves, observed, strict=True)
    ]
    caption = "Item curves" + ", flagged items first" * (fits is not None)
    caption += " and then by RMSD" * bool(fits is not None and fits["rmsd"].count())
    caption += ". The line is the mean score that the model expects along θ."
    caption += " It is for a rater of average severity." * bool(known.raters)
    caption += " Dots are the observed means; larger ones stand for more persons." * bool(seen)
    if bank.top.max() > 1:
        caption += " An item with more than two answers also has a curve for the chance of each."
    if len(place) > _MOST_ITEMS:
        caption += f" These are the first {_MOST_ITEMS:,} of {len(place):,} items."
    return Gallery(caption, items)
