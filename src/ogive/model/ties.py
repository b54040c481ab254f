"""The ties that released copies need, and the refusal of ties that cannot have been meant."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from ogive.data.coding.parameter_names import kind_of
from ogive.data.responses import REPEAT_SD, Item
from ogive.errors import InputError, listing
from ogive.model.constraints import parameter_names
from ogive.model.design import Design
from ogive.model.items.registry import ItemModel


def with_ties(design: Design) -> Design:
    """The design in which each item has all its ties, and a record of what was fixed."""
    if not any(item.fixed or item.ties or item.release for item in design.responses.items):
        return design
    _refuse_idle_ties(design)
    pairs = list(zip(design.responses.items, design.models, strict=True))
    sharers = Counter(each for i, _ in pairs if i.release for each in i.release.shares.items())
    slopes: dict[int, list[float]] = {}
    for item, model in pairs:
        for name, scale in zip(item.loading_names, item.dimensions, strict=True):
            if model.common_slope and item.fixed.get(name):
                slopes.setdefault(scale, []).append(item.fixed[name])
    # A bank that has one slope lends it to the new items on its scale.
    banked = {at: own[0] for at, own in slopes.items() if math.isclose(min(own), max(own))}
    items = []
    for item, model in pairs:
        for name, scale in zip(item.loading_names, item.dimensions, strict=True):
            if model.common_slope and scale in banked and name not in item.ties:
                item = replace(item, fixed={name: banked[scale], **item.fixed})
        ties = {**_shared_with_copies(item, model, sharers), **item.ties}
        items.append(replace(item, ties=ties, given=item.fixed) if ties or item.fixed else item)
    return replace(design, responses=replace(design.responses, items=tuple(items)))


def _shared_with_copies(
    item: Item, model: ItemModel, sharers: Counter[tuple[str, str]]
) -> dict[str, str]:
    """A tie for each of a copy's own parameters that --free did not release."""
    if not item.release or len(item.categories) < 2:
        return {}
    has_slope = not (model.unit_slope or model.common_slope)
    names = [n for n in parameter_names(item, model.family, False) if has_slope or n[0] != "a"]
    if lacking := sorted(set(item.release.named) - set(map(kind_of, names))):
        raise InputError(
            f"--free cannot release {lacking[0]} of {item.source}, which has none of its own under "
            f"{model.name}. Release b, or choose 2pl or 3pl with --model or --item-table."
        )
    stated = {"b1" if name == "b" else name for name in (*item.fixed, *item.ties)}
    return {
        name: f"{name} of {item.release.shares[kind_of(name)]}"
        for name in names
        if name not in stated and sharers[kind_of(name), item.release.shares[kind_of(name)]] > 1
    }


def _refuse_idle_ties(design: Design) -> None:
    items, cells = design.responses.items, dict[str, list[str]]()
    if not any(item.ties for item in items):
        return
    asked = np.zeros((len(items), len(design.responses.waves)), bool)
    asked[design.item_source[design.slot_item], design.axis_wave[design.slot_axis]] = True
    for at in np.flatnonzero(design.used).tolist():
        item, model = items[at], design.models[at]
        if model.unit_slope and any(name[0] == "a" for name in item.ties):
            raise InputError(
                f"The item table ties the slope of {item.name}, which is 1 under {model.name}. "
                "Give it the model 2pl, or empty that cell."
            )
        thresholds = [label for name, label in item.ties.items() if name[0] == "b" and name != "b"]
        if model.family.descending and len(set(thresholds)) < len(thresholds):
            raise InputError(
                f"The item table ties two thresholds of {item.name} to each other, but a graded "
                "item's must rise. Give b1, b2 and so on a tie each."
            )
        for name, label in item.ties.items():
            if name != REPEAT_SD:
                cells.setdefault(label, []).append(f"{name} of {item.name}")
            elif asked[design.item_source[at]].sum() > 1:
                cells.setdefault(label, []).append(f"{name} of {item.source}")
    if lone := [f"tie:{label} ({own[0]})" for label, own in cells.items() if len(set(own)) == 1]:
        raise InputError(
            f"Only one parameter in the fit holds {listing(lone)}, so it ties nothing. Check its "
            "spelling and that the other items are fitted and not released, or empty that cell."
        )
