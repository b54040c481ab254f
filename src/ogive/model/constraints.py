"""What the item table and the item's model say of one item's parameters, as linear equations."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.data.responses import REPEAT_SD, Item
from ogive.errors import InputError
from ogive.model.items.family import Family
from ogive.model.items.registry import ItemModel, present_extras

Cell = TypeVar("Cell")
_EMPTY_CATEGORY_GAP = 1e-3  # between the graded intercepts around a category that nobody chose


@dataclass(frozen=True, eq=False)
class Constraints:
    """rows @ parameters = values @ (1, the value of each tie)."""

    rows: Floats  # (equations, width)
    values: Floats  # (equations, 1 + ties)
    ties: list[Hashable]
    in_thresholds: bool  # the parameters hold b, not d = −ab, which is not linear in a tied b


def parameter_names(item: Item, family: Family, has_effect: bool) -> tuple[str, ...]:
    """In the order of the item's parameters. A binary item's b is b1 here."""
    steps = len(item.categories) - 1
    thresholds = (f"b{step + 1}" for step in range(steps))
    effect = [REPEAT_SD] * has_effect
    return ("a", *thresholds, *family.extras(steps), *item.loading_names[1:], *effect)


def constraints_on(
    item: Item, model: ItemModel, names: tuple[str, ...], empty: Flags, rough: bool = False
) -> Constraints:
    """`empty` (categories − 2,) marks the inner categories of a graded item that nobody chose.

    `rough` ties intercepts in place of thresholds, and gives such an item's copies one slope.
    """
    family, steps = model.family, len(item.categories) - 1
    fixed = fixed_values(item, family)
    ties: dict[str, Hashable] = dict(_by_name(item, item.ties, family, "ties"))
    for name, scale in zip(item.loading_names, item.dimensions, strict=True):
        if model.unit_slope and name not in ties:
            fixed.setdefault(name, 1.0)
        elif model.common_slope and name not in fixed:
            ties.setdefault(name, ("slope of scale", scale))
    if item.release and REPEAT_SD not in fixed:
        ties.setdefault(REPEAT_SD, (REPEAT_SD, item.source))  # the copies share one effect
    thresholds = names[1 : 1 + steps]
    in_thresholds = "a" not in fixed and any(name in ties for name in thresholds)
    if rough and in_thresholds:
        in_thresholds = False
        ties.setdefault("a", ("a", item.source))

    unit = np.eye(len(names))
    equations: list[tuple[Floats, float, Hashable]] = []  # a row, and a multiple of 1 or of a tie
    for row, name in zip(unit, names, strict=True):
        is_intercept = name in thresholds and not in_thresholds
        if name in fixed and is_intercept:
            equations.append((row + fixed[name] * unit[0], 0.0, None))
        elif name in fixed:
            value, is_extra = np.array(fixed[name]), name in family.extras(steps)
            equations.append((row, float(family.raw_extras(value) if is_extra else value), None))
        elif name in ties:
            equations.append((row, -fixed.get("a", 1.0) if is_intercept else 1.0, ties[name]))
    placed = [name in fixed or name in ties for name in thresholds]
    gap = -_EMPTY_CATEGORY_GAP if in_thresholds else _EMPTY_CATEGORY_GAP
    for step in np.flatnonzero(empty).tolist():
        if not all(placed[step : step + 2]):
            equations.append((unit[1 + step] - unit[2 + step], gap, None))
    # An item with a fixed or tied threshold keeps steps of its own.
    for number, contrast in enumerate([] if any(placed) else family.shared_directions(steps).T):
        equations.append((contrast @ unit[1 : 1 + steps], 1.0, (type(family), steps, number)))

    labels = list(dict.fromkeys([None, *(label for _, _, label in equations)]))
    values = np.zeros((len(equations), len(labels)))
    for own, (_, multiple, label) in zip(values, equations, strict=True):
        own[labels.index(label)] = multiple
    rows = np.array([row for row, _, _ in equations]).reshape(-1, len(names))
    return Constraints(rows, values, labels[1:], in_thresholds)


def fixed_values(item: Item, family: Family) -> dict[str, float]:
    """The item table's values by name, once it is clear that the item can have them."""
    stated = present_extras(item.fixed) | {
        n: v for n, v in item.fixed.items() if n in family.asymptotes
    }
    fixed, place = _by_name(item, stated, family, "fixes"), f"The item table fixes item {item.name}"
    is_possible = 0 <= fixed.get("c", 0) < fixed.get("u", 1) <= 1
    if not is_possible or fixed.get("a") == 0 or fixed.get(REPEAT_SD, 0) < 0:
        raise InputError(
            f"{place} at an impossible value: a must not be 0, 0 ≤ c < u ≤ 1, and {REPEAT_SD} "
            "is not negative."
        )
    names = (f"b{step}" for step in range(1, len(item.categories)))
    thresholds = [fixed[name] for name in names if name in fixed]
    slope = fixed.get("a", item.release.unfixed.get("a", 1) if item.release else 1)
    if family.descending and (np.diff(thresholds) * slope <= 0).any():
        raise InputError(f"{place} at graded thresholds that are out of order: b1 < b2 < ...")
    return fixed


def _by_name(item: Item, cells: Mapping[str, Cell], family: Family, verb: str) -> dict[str, Cell]:
    named, place = dict(cells), f"The item table {verb} item {item.name}"
    is_binary = len(item.categories) == 2
    if is_binary and "b" in named and named.setdefault("b1", named["b"]) != named.pop("b"):
        raise InputError(f"{place}'s b and b1 in different ways. Empty one of the two.")
    names = parameter_names(item, family, has_effect=False)
    if unknown := sorted(named.keys() - {*names, REPEAT_SD}):
        raise InputError(
            f"{place}'s {unknown[0]}, but with its model and its categories "
            f"({' '.join(item.categories)}) it has only {', '.join(names)}. "
            "Correct the item's `model` or `categories`, or empty that cell."
        )
    return named
