"""The ranking of a few persons."""

import polars as pl
from matplotlib.figure import Figure

from ogive.errors import InputError
from ogive.plots.canvas import LETTER, MOST_PANELS, PLAIN, SMALL, Target, needed, panels, split
from ogive.plots.labels import texts
from ogive.results.fitted_model import FittedModel
from ogive.results.ranks import FEW_PERSONS
from ogive.results.wording import axis_name, specific_factors, wave_labels

_ROW = 0.18  # inches
_LONGEST_NAME = 44


def ranking(
    fit: FittedModel, persons: int = FEW_PERSONS, names: bool = True, *, ax: Target = None
) -> Figure:
    """The highest scores in each scale's last wave, with their 95% intervals and ranks."""
    if persons < 1:
        raise InputError("Draw one person or more.")
    table = needed(fit, "scores").hstack(needed(fit, "ranks")["rank", "low", "high"])
    waves, specific, shown = wave_labels(fit), specific_factors(fit), {}
    for scale, rows in split(table.drop_nulls("rank"), "dimension", MOST_PANELS):
        if scale not in specific:
            last = max(rows["wave"].unique(), key=waves.index)
            own = rows.filter(pl.col("wave").eq_missing(last)).sort("rank", maintain_order=True)
            own = own if names else own.with_columns(person=pl.lit(""))
            shown[axis_name(fit, None, scale, last) or None] = own.head(persons)
    labels = [texts(rows["person"].to_list(), _LONGEST_NAME) for rows in shown.values()]
    left = 0.2 + 0.87 * LETTER * max(len(name) for own in labels for name in own)
    height = _ROW * (max(map(len, shown.values())) + 1)
    figure, made = panels(list(shown), height, left, right=1.15, across=1, ax=ax)
    for axes, rows, own_labels in zip(made, shown.values(), labels, strict=True):
        places = range(len(rows))
        axes.errorbar(rows["theta"], places, xerr=1.96 * rows["theta_se"], fmt="o", markersize=4,
                      color=PLAIN, linewidth=1.2)  # fmt: skip
        axes.set_yticks(places, own_labels, size=SMALL)
        axes.set(xlabel="θ", ylim=(len(rows) - 0.3, -0.7))
        axes.grid(axis="y", alpha=0.25)
        for place, (rank, low, high) in enumerate(rows["rank", "low", "high"].rows()):
            label = f"{rank}  ({low} to {high})" if low < high else str(rank)
            axes.text(
                1.02, place, label, va="center", size=SMALL, transform=axes.get_yaxis_transform()
            )
    return figure
