"""Which items have few answers, and which of their parameters are taken as exchangeable."""

from collections.abc import Sequence

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.model.design import Design

ENOUGH_ANSWERS = 350  # from which an item stands alone
FEW_ANSWERS = 50  # up to which it is wholly a draw from the items' distribution
_FEWEST_ITEMS, _FEWEST_ANSWERS, _MOST_FORMS = 5, 300, 24


def taper(design: Design) -> Floats:
    """(items,) the weight of the items' distribution: 1 with few answers, and 0 with enough."""
    short = (ENOUGH_ANSWERS - design.answered) / (ENOUGH_ANSWERS - FEW_ANSWERS)
    # The small bias in each estimate of guessing adds up over a person's answers, and bends the
    # scale once those are about as many as an item has.
    length = design.copies @ design.answered / design.group_sizes[design.axis_group].sum()
    long = 2 * length / design.answered.clip(1) - 1
    for at in np.flatnonzero((long > short.clip(0)) & (short < 1)).tolist():
        if design.models[at].family.extras(1) and "c" not in design.responses.items[at].fixed:
            short[at] = long[at]
    return np.asarray(short.clip(0, 1) * design.used)


def numbered(columns: Sequence[np.ndarray]) -> Ints:
    """Number the distinct rows of these columns of whole numbers."""
    number = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = np.unique(column, return_inverse=True)[1]
        number = np.unique(number * (codes.max() + 1) + codes, return_inverse=True)[1]
    return number


def item_strata(design: Design) -> Ints:
    """(items,) equal for items of one scale and format that the same groups and waves took.

    Forms have their own means, or taking a steeper form as typical would distort growth. New items
    are a form apart from a bank's. A small form joins the longest of its scale and format.
    """
    items = len(design.used)
    busiest = np.zeros(len(design.axis_group))
    np.maximum.at(busiest, design.slot_axis, design.slot_answers)
    rate, most = design.slot_answers / busiest[design.slot_axis].clip(1), np.zeros(items)
    np.maximum.at(most, design.slot_item, rate)
    took = design.first_slots & (rate > most[design.slot_item] / 4)
    # Whole numbers this small add exactly, and different sums of them all but never coincide.
    code = np.random.default_rng(0).integers(1 << 40, size=len(busiest))
    axes = np.bincount(design.slot_item, took * code[design.slot_axis], items)

    scale = np.array([item.dimensions[0] for item in design.responses.items])
    unit_slope = np.array([model.unit_slope for model in design.models])
    kind = numbered([design.used, scale, design.categories > 2, unit_slope])
    is_new = (taper(design) > 0) & [not item.fixed for item in design.responses.items]
    form = numbered([kind, axes, is_new])
    size = np.bincount(form, design.copies)
    is_answered = np.bincount(form, design.copies * design.answered) >= _FEWEST_ANSWERS
    least = max(_FEWEST_ITEMS, np.sort(size)[::-1][:_MOST_FORMS].min() + (len(size) > _MOST_FORMS))
    longest, by_size = np.zeros(kind.max() + 1, int), np.argsort(size[form], kind="stable")
    longest[kind[by_size]] = form[by_size]
    return np.where((size >= least)[form] & is_answered[form], form, longest[kind])
