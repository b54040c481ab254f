"""R mirt's slope-intercept form, as in coef(fit, simplify = TRUE)$items."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from ogive.errors import InputError
from ogive.exchange.parameters import UNIT_SLOPE, Parameters, Row, binary_model, numbered

ORDER = ("a#", "d", "g", "u", "ak#", "d#")
_ITEM_TYPES = {
    "rasch": "Rasch",
    "pcm": "Rasch",
    "2pl": "2PL",
    "3pl": "3PL",
    "gpcm": "gpcm",
    "graded": "graded",
}


def write(item: Parameters, scales: Sequence[str]) -> dict[str, Any]:
    # Constraints among thresholds do not travel, which leaves a partial credit item.
    model = "pcm" if len(item.b) > 1 and item.model in UNIT_SLOPE else item.model
    if model not in _ITEM_TYPES:
        raise InputError(
            f"{item.item} is a {item.model} item, and mirt has no such type. "
            "Fit it with --model rasch, or export it to bilog."
        )
    own = item.carried.get("dimension", "")
    row: dict[str, Any] = {"item": item.item, "itemtype": _ITEM_TYPES[model], **item.carried}
    row |= numbered("a", (item.a * (scale == own) for scale in scales))
    intercepts = [-item.a * b for b in item.b]
    if len(intercepts) == 1:
        return row | {"d": intercepts[0], "g": item.c, "u": 1.0}
    if item.model == "graded":
        return row | numbered("d", intercepts)
    row |= numbered("ak", range(len(intercepts) + 1), 0)
    return row | numbered("d", accumulate(intercepts, initial=0.0), 0)


def read(row: Row) -> Parameters:
    slopes, d, intercepts = row.numbered("a"), row.number("d"), row.numbered("d")
    if not slopes or (d is None and not intercepts):
        raise row.error(
            "lacks a1, or d or d1. Write coef(fit, simplify = TRUE)$items, without IRTpars."
        )
    loaded = [at for at, slope in enumerate(slopes) if slope]
    if len(loaded) != 1:
        raise row.error(f"loads on {len(loaded)} factors. Only items on one can be imported.")
    if row.number("u") not in (None, 1):
        raise row.error("has an upper asymptote below 1, which no model here has. Leave it out.")
    a, carried = slopes[loaded[0]], row.carried
    if len(slopes) > 1:
        carried.setdefault("dimension", f"F{loaded[0] + 1}")
    rasch = row.cells.get("itemtype", "").lower() == "rasch" and a == 1
    c = row.number("g") or 0.0

    if d is not None:
        intercepts, model = [d], "rasch" if rasch else binary_model(c)
    elif scoring := row.numbered("ak", 0):
        if scoring != list(range(len(intercepts) + 1)):
            raise row.error("is a nominal item: its ak are not 0, 1, 2, …. Leave it out.")
        cumulative = [row.number("d0") or 0.0, *intercepts]
        intercepts = [upper - lower for lower, upper in pairwise(cumulative)]
        model = "pcm" if rasch else "gpcm"
    else:
        model = "graded"
    return Parameters(row.cells["item"], model, a, [-x / a for x in intercepts], c, carried)
