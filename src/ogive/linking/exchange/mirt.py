"""R mirt's slope-intercept form, as in coef(fit, simplify = TRUE)$items."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ogive.data.labels import answer_label, join_labels, natural_key, split_labels
from ogive.data.responses import NOMINAL
from ogive.errors import InputError
from ogive.linking.exchange.parameters import UNIT_SLOPE, Parameters, Row, numbered
from ogive.model.items.nominal import from_option_lines, option_lines
from ogive.model.items.registry import (
    BY_NAME,
    logistic_model,
    present_extras,
    with_absent_asymptotes,
)

ORDER = ("a#", "d", "g", "u", "ak#", "d#")
_ITEM_TYPES = {
    "rasch": "Rasch",
    "pcm": "Rasch",
    "2pl": "2PL",
    "3pl": "3PL",
    "4pl": "4PL",
    NOMINAL: "nominal",
    "gpcm": "gpcm",
    "graded": "graded",
}
# The types that are, or can reduce to, a model here.
_READ = ("rasch", "1pl", "2pl", "3pl", "3plu", "4pl", "graded", "gpcm", "nominal")
# Parameters that only other types have, such as 5PL and the unfolding models.
_FOREIGN = re.compile(r"logs|log_rho\d+|t\d+")
_NAME_TYPES = (
    "Add the column itemtype; in R, data.frame(coef(fit, simplify = TRUE)$items, itemtype = "
    'extract.mirt(fit, "itemtype")).'
)


def write(item: Parameters, scales: Sequence[str]) -> dict[str, Any]:
    # Constraints among thresholds do not travel, which leaves a partial credit item.
    model = "pcm" if len(item.b) > 1 and item.model in UNIT_SLOPE else item.model
    if model not in _ITEM_TYPES:
        raise InputError(
            f"{item.item} is a {item.model} item, and mirt has no such type. "
            "Fit it with --model rasch, or export it to bilog."
        )
    loadings = {item.scale or "": item.a, **item.further}
    row: dict[str, Any] = {"item": item.item, "itemtype": _ITEM_TYPES[model], **item.carried}
    row |= numbered("a", (loadings.get(scale, 0.0) for scale in scales))
    intercepts = [-item.a * b for b in item.b]
    if len(intercepts) == 1:
        return row | {"d": intercepts[0], "g": item.c, "u": item.extras.get("u", 1.0)}
    if item.model == "graded":
        return row | numbered("d", intercepts)
    if item.model == NOMINAL:
        return row | _written_options(item)
    row |= numbered("ak", range(len(intercepts) + 1), 0)
    return row | numbered("d", accumulate(intercepts, initial=0.0), 0)


def _written_options(item: Parameters) -> dict[str, Any]:
    """mirt takes an item's options in the order of their codes, and against the first."""
    scores = np.array([item.extras[f"s{k}"] for k in range(1, len(item.b))])
    lines = np.array(option_lines(item.a, np.array(item.b), scores))
    labels = split_labels(item.carried.get("categories"))
    order = sorted(range(len(labels)), key=lambda at: natural_key(labels[at]))
    lines = lines[:, order] if len(labels) == len(item.b) + 1 else lines
    slopes, intercepts = lines - lines[:, :1]
    row = numbered("ak", slopes / item.a, 0) | numbered("d", intercepts, 0)
    return row | ({"categories": join_labels([labels[at] for at in order])} if labels else {})


def _read_options(row: Row, a: float, carried: dict[str, str]) -> Parameters:
    """Options that have labels go in the order of their slopes, as in a fit."""
    slopes = a * np.array(row.numbered("ak", 0))
    intercepts = np.array([row.number("d0") or 0.0, *row.numbered("d")])
    labels = split_labels(carried.get("categories"))
    if len(slopes) != len(intercepts) or len(labels) not in (0, len(slopes)):
        raise row.error("is a nominal item. Give it an ak and a d for each category, from ak0 on.")
    order = np.argsort(slopes, kind="stable") if labels else np.arange(len(slopes))
    if slopes[order[0]] == slopes[order[-1]]:
        raise row.error(
            "has one ak for its first and last options. List all in a column categories."
        )
    a, b, scores = from_option_lines(slopes[order], intercepts[order])
    carried |= {"categories": join_labels([labels[at] for at in order])} if labels else {}
    model = NOMINAL if len(b) > 1 else "2pl"
    return Parameters(row.cells["item"], model, a, b.tolist(), numbered("s", scores), carried)


def read(rows: Sequence[Row]) -> list[Parameters]:
    # mirt gives an ideal point item no g, and keeps its d at or below 0.
    bare = [row for row in rows if not _type(row) and row.number("g") is None]
    ends = [(row, d) for row in bare if (d := row.number("d")) is not None]
    items = [_read(row) for row in rows]
    if ends and all(d <= 0 for _, d in ends):
        raise ends[0][0].error(f"has no g, so it may be an ideal point item. {_NAME_TYPES}")
    return items


def _type(row: Row) -> str:
    return answer_label(row.cells.get("itemtype")).lower()


def _read(row: Row) -> Parameters:
    if (kind := _type(row)) and kind not in _READ:
        raise row.error(
            f"has the itemtype {row.cells['itemtype']}, which no model here equals. Leave it out, "
            "or fit it in mirt as Rasch, 2PL, 3PL, 4PL, graded, gpcm or nominal."
        )
    if foreign := [h for h in row.cells if _FOREIGN.fullmatch(h) and row.number(h) is not None]:
        raise row.error(f"has a {foreign[0]}, which no model here has. Leave it out.")
    slopes, d, intercepts = row.numbered("a"), row.number("d"), row.numbered("d")
    if not slopes or (d is None and not intercepts):
        raise row.error(
            "lacks a1, or d or d1. Write coef(fit, simplify = TRUE)$items, without IRTpars."
        )
    loaded = [at for at, slope in enumerate(slopes) if slope]
    if len(loaded) != 1:
        raise row.error(f"loads on {len(loaded)} factors. Only items on one can be imported.")
    a, carried = slopes[loaded[0]], row.carried
    if len(slopes) > 1:
        carried.setdefault("dimension", f"F{loaded[0] + 1}")
    rasch = kind == "rasch" and a == 1
    stated = {"c": row.number("g"), "u": row.number("u")}
    extras = present_extras({name: value for name, value in stated.items() if value is not None})
    scoring = row.numbered("ak", 0)
    if intercepts and (d is not None or extras):
        raise row.error("is a nested logit or a partially compensatory item. Leave it out.")

    if d is not None:
        intercepts, model = [d], "rasch" if rasch and not extras else logistic_model(extras)
        extras = with_absent_asymptotes(BY_NAME[model], extras)
    elif scoring or kind in ("rasch", "gpcm", "nominal"):
        is_ordered = scoring == list(range(len(intercepts) + 1)) and "key" not in carried
        if (scoring or kind == "nominal") and not is_ordered:
            return _read_options(row, a, carried)
        cumulative = [row.number("d0") or 0.0, *intercepts]
        intercepts = [upper - lower for lower, upper in pairwise(cumulative)]
        model = "pcm" if rasch else "gpcm"
    elif kind == "graded" or len(intercepts) == 1:  # with one step, all such types are the 2PL
        model = "graded"
    else:
        raise row.error(
            f"may be graded, sequential or Tutz, which mirt writes alike. {_NAME_TYPES}"
        )
    return Parameters(row.cells["item"], model, a, [-x / a for x in intercepts], extras, carried)
