"""A curve for each option of a keyed or nominal item."""

import polars as pl
from matplotlib.figure import Figure

from ogive.data.tables.roles import matching
from ogive.diagnostics.options import rival_options
from ogive.errors import InputError, listing
from ogive.plots.canvas import COLOURS, needed, panels, text
from ogive.results.fitted_model import FittedModel

_SHOWN, _MOST = 9, 60


def option_curves(fit: FittedModel, items: str | list[str] | None = None) -> Figure:
    """The share who chose each option, along θ from their other answers. The key is drawn thick.

    Without `items`, it shows the nine whose keys are most in doubt.
    """
    curves = needed(fit, "option_curves")
    names = _most_doubtful(fit) if items is None else _named(curves, items)
    curves = curves.filter(pl.col("item").is_in(names))
    options = curves["option"].unique().sort().to_list()
    figure, made = panels(names, 1.7, left=0.65, right=0.3)
    for axes, name in zip(made, names, strict=True):
        own = curves.filter(item=name).partition_by("option", maintain_order=True)
        for place, curve in enumerate(own):
            option, is_key = curve["option"][0], curve["key"][0]
            shade = options.index(option) if len(options) <= len(COLOURS) else place % len(COLOURS)
            width, label = 2.6 if is_key else 1.1, text(option, 12) + " (key)" * bool(is_key)
            axes.plot(curve["theta"], curve["share"], c=COLOURS[shade], lw=width, label=label)
        # Matplotlib would drop a label that starts with _, unless it is passed.
        lines = axes.get_lines()
        axes.legend(lines, [str(line.get_label()) for line in lines], loc="upper left", ncols=3,
                    frameon=False, fontsize=7, handlelength=1, columnspacing=0.8)  # fmt: skip
        axes.set(xlabel="θ from the other answers", ylabel="Share", ylim=(0, 1.3))
        axes.set_yticks([0, 0.5, 1])
    return figure


def _most_doubtful(fit: FittedModel) -> list[str]:
    rivals, table = rival_options(fit), needed(fit, "options")
    by_doubt = table.sort("p", nulls_last=True, maintain_order=True)["item"]
    return list(dict.fromkeys([*(() if rivals is None else rivals["item"]), *by_doubt]))[:_SHOWN]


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
