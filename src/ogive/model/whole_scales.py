"""Items with so few answers that many of them show only part of their scale, or one answer.

Leaving out those that all got right, or all wrong, would keep only the middle of the items'
distribution. Drawn from it, they have finite estimates.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from ogive.compute.threads import Workers
from ogive.data.responses import Item
from ogive.model.design import Design, build_design
from ogive.model.identification import linked_axes
from ogive.model.item_strata import FEW_ANSWERS

_FEWEST, _LEAST_SHARE = 5, 0.05  # of such items. Rarer ones are taken as they come
_LONGEST = 12  # answers on a scale

Span = tuple[int, int]  # an item's lowest and highest answer, among all those on its dimension


def with_whole_scales(design: Design, model: str, workers: Workers) -> Design:
    responses, source = design.responses, design.item_source
    answered = np.bincount(source, design.answered)[source]
    few = (design.answered > 0) & (answered <= FEW_ANSWERS)
    if few.sum() < _FEWEST:
        return design
    items, by_dimension = list(responses.items), dict[tuple[int, ...], list[int]]()
    for at, item in enumerate(items):
        if item.source in responses.inferred_items and item.categories:
            by_dimension.setdefault(item.dimensions, []).append(at)
    recoded = np.tile(np.arange(design.totals.shape[1], dtype=np.uint8), (len(items), 1))
    for members in by_dimension.values():
        scales = _scales([items[at] for at in members])
        for at in members:
            item, scale = items[at], scales[items[at].categories]
            if few[at] and len(scale) > len(item.categories) and not (item.fixed or item.ties):
                scale = scale[::-1] if item.source in responses.reversed_items else scale
                recoded[at, : len(item.categories)] = [*map(scale.index, item.categories)]
                items[at] = Item(**{**vars(item), "categories": scale, "note": ""})
    categories = np.array([len(item.categories) for item in items])
    short = few & ((design.totals > 0).sum(axis=1) < categories)
    # Even a few of the easiest and hardest items count in a regression on their features.
    if short.sum() < (1 if responses.features else max(_FEWEST, _LEAST_SHARE * design.used.sum())):
        return design
    category = recoded[responses.item, responses.category]
    responses = replace(responses, items=tuple(items), category=category)
    widened = {
        new.source
        for new, old in zip(items, design.responses.items, strict=True)
        if len(new.categories) > len(old.categories)
    }
    kept = (
        f
        for f in responses.findings
        if f.kind != "categories" or widened.isdisjoint(f.subject or widened)
    )
    responses = replace(responses, findings=tuple(kept))
    whole = build_design(responses, model, workers=workers, drawn=few & (categories > 1))
    # Items whose answers all agree are no link between waves or groups.
    return whole if np.array_equal(linked_axes(whole), linked_axes(design)) else design


def _scales(items: list[Item]) -> dict[tuple[str, ...], tuple[str, ...]]:
    """For each set of answers that these items show, the shortest format that holds it.

    A short span is a format of its own, such as right or wrong among ratings, if it starts at the
    bottom and is far more common than its mirror image and the next longer span. So are two answers
    with a gap, such as 0 or 2 points, if more items show them than their whole span.
    """
    shown = Counter(item.categories for item in items)
    labels = sorted({label for own in shown for label in own}, key=float)
    if len(labels) > _LONGEST:
        return {own: own for own in shown}
    points = {
        own: tuple(sorted(own, key=float))
        for own, count in shown.items()
        if len(own) == 2 and count > max(2, len(items) / 20)
        for low, high in [sorted(map(labels.index, own))]
        if high - low > 1 and count > shown[tuple(labels[low : high + 1])]
    }
    if points:
        rest = [item for item in items if not any({*item.categories} <= {*p} for p in points)]
        alike = {own: p for p in points.values() for own in shown if {*own} <= {*p}}
        return alike | (_scales(rest) if rest else {})
    span_of = {own: (min(at := [*map(labels.index, own)]), max(at)) for own in shown}
    spans = Counter[Span]()
    for own, count in shown.items():
        spans[span_of[own]] += count

    def holding(span: Span, others: list[Span]) -> list[Span]:
        wider = (other for other in others if other[0] <= span[0] and span[1] <= other[1])
        return sorted(wider, key=lambda other: (other[1] - other[0], other))

    formats = []
    for low, high in list(spans):
        bottom, top = holding((low, high), list(spans))[-1]
        rivals = spans[bottom + top - high, top] + spans[low, high + 1] * (high + 1 < top)
        is_short = bottom == low < high < max(top - 1, low + 2)
        if (low, high) == (bottom, top) or (is_short and spans[low, high] > 2 * rivals):
            formats.append((low, high))
    chosen = {own: holding(span, formats)[0] for own, span in span_of.items()}
    return {own: tuple(labels[low : high + 1]) for own, (low, high) in chosen.items()}
