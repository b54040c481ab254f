"""A curve for each option of a keyed or nominal item."""

import polars as pl
from matplotlib.figure import Figure

from ogive.data.tables.roles import matching
from ogive.diagnostics.options import rival_options
from ogive.errors import InputError, listing
from ogive.plots.canvas import COLOURS, LETTER, LINE, MOST_LINES, SMALL, Target, needed, panels
from ogive.plots.labels import texts
from ogive.results.fitted_model import FittedModel

SHOWN, _MOST = 6, 60
_LONGEST, _KEY = 12, " (key)"


def option_curves(
    fit: FittedModel, items: str | list[str] | None = None, *, ax: Target = None
) -> Figure:
    """The share who chose each option, along θ from their other answers. The key is drawn thick.

    Without `items`, it shows the six whose keys are most in doubt.
    """
    curves = needed(fit, "option_curves")
    names = _most_doubtful(fit) if items is None else _named(curves, items)
    curves = curves.filter(pl.col("item").is_in(names))
    options = curves["option"].unique().sort().to_list()
    longest = min(max(map(len, options)), _LONGEST) + len(_KEY) * curves["key"].any()
    most = curves.group_by("item").agg(pl.col("option").n_unique())["option"].to_numpy().max()
    height = max(1.9, LINE * most)
    figure, made = panels(names, height, right=0.45 + LETTER * longest, width=1.5, ax=ax)
    for axes, name in zip(made, names, strict=True):
        own, lines = curves.filter(item=name).partition_by("option", maintain_order=True), []
        for place, curve in enumerate(own):
            shade = options.index(curve["option"][0]) if len(options) <= MOST_LINES else place
            colour, width = COLOURS[shade % MOST_LINES], 2.6 if curve["key"][0] else 1.1
            lines += axes.plot(curve["theta"], curve["share"], color=colour, linewidth=width)
        labels = texts([curve["option"][0] for curve in own], _LONGEST)
        labels = [label + _KEY * bool(c["key"][0]) for label, c in zip(labels, own, strict=True)]
        axes.legend(lines, labels, frameon=False, fontsize=SMALL, handlelength=1, borderpad=0,
                    handletextpad=0.5, labelspacing=0.25, loc="upper left",
                    bbox_to_anchor=(1, 1) if ax is None else None)  # fmt: skip
        axes.set(xlabel="θ from the other answers", ylabel="Share", ylim=(0, 1), yticks=[0, 0.5, 1])
    return figure


def _most_doubtful(fit: FittedModel) -> list[str]:
    rivals, table = rival_options(fit), needed(fit, "options")
    by_doubt = table.sort("p", nulls_last=True, maintain_order=True)["item"]
    return list(dict.fromkeys([*(() if rivals is None else rivals["item"]), *by_doubt]))[:SHOWN]


def _named(curves: pl.DataFrame, patterns: str | list[str]) -> list[str]:
    names = curves["item"].unique(maintain_order=True).to_list()
    matched, idle = matching(names, patterns)
    if idle or not matched:
        raise InputError(
            f"No item with options matches {listing(idle)}. They are {listing(names)}."
        )
    if len(matched) > _MOST:
        raise InputError(
            f"{len(matched):,} items are too many for one figure. Choose up to {_MOST}."
        )
    return [name for name in names if name in matched]
