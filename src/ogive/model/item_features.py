"""Which items and terms enter the regression of difficulties on features, on each scale."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.data.item_features import FLAG
from ogive.errors import InputError, listing
from ogive.model.design import Design

_SPARE_ITEMS = 4  # beyond the coefficients. With fewer, a prediction's error has no finite variance
_ALIASED = 1e-7  # the share of a term that the earlier ones leave


@dataclass(frozen=True, eq=False)
class ExplainedScale:
    dimension: int
    items: Ints  # (n,) of an item that was released, the copy with the most answers
    values: Floats  # (n, terms) after a column of ones
    kept: Flags  # (terms,) the rest follow from earlier terms on this scale


def explained_scales(design: Design) -> Iterator[ExplainedScale]:
    if (features := design.responses.features) is None:
        return
    items = design.responses.items
    by_answers = np.flatnonzero(design.used)[
        np.argsort(-design.answered[design.used], kind="stable")
    ]
    chosen = np.sort(by_answers[np.unique(design.item_source[by_answers], return_index=True)[1]])
    scale = np.array([items[at].dimensions[0] for at in chosen.tolist()])
    for dimension in np.unique(scale).tolist():
        own = chosen[scale == dimension]
        values = np.c_[np.ones(len(own)), features.of([items[at] for at in own.tolist()])]
        yield ExplainedScale(dimension, own, values, _independent(values))


def feature_trends(design: Design) -> Floats:
    """(items, trends) each term within each scale, centred."""
    items, found = design.responses.items, [np.zeros((len(design.used), 0))]
    if features := design.responses.features:
        values, first = features.of(items), np.array([item.dimensions[0] for item in items])
        for scale in explained_scales(design):
            own = (values - scale.values[:, 1:].mean(axis=0))[:, scale.kept[1:]]
            is_on_it = design.used & (first == scale.dimension)
            found.append(np.linalg.qr(np.where(is_on_it[:, None], own, 0.0))[0])
    return np.hstack(found)


def refuse_unexplainable(design: Design) -> None:
    if (features := design.responses.features) is None:
        return
    items, labels = design.responses.items, design.responses.dimensions
    traits = set(design.axis_dimension[~design.specific_axes].tolist())
    used = [items[at] for at in np.flatnonzero(design.used).tolist()]
    if crossed := [i.name for i in used if traits & {*i.dimensions} != {i.dimensions[0]}]:
        raise InputError(
            f"{FLAG} cannot be used with items that have no single difficulty, as they load on "
            f"several traits or name a specific factor first: {listing(crossed)}. Give each one "
            "trait, and name it first."
        )
    if nominal := [item.name for item in used if item.is_nominal]:
        raise InputError(
            f"{FLAG} cannot be used with nominal items, which have no single difficulty: "
            f"{listing(nominal)}. Score them by --key, under another --model."
        )
    sharers: dict[str, set[str]] = {}
    for item in used:
        if len(item.categories) - 1 <= sum(name[0] == "b" for name in item.ties):
            sharers.setdefault(item.ties.get("b") or item.ties["b1"], set()).add(item.source)
    if tied := [name for own in sharers.values() if len(own) > 1 for name in sorted(own)]:
        raise InputError(
            f"{FLAG} gives each item a residual of its own, so it cannot be used with tied "
            f"difficulties, as of {listing(tied)}. Empty those cells of the item table."
        )
    scales = list(explained_scales(design))
    for scale in scales:
        if len(scale.items) < scale.kept.sum() + _SPARE_ITEMS:
            where = f" on scale {labels[scale.dimension]}" * (len(labels) > 1)
            raise InputError(
                f"{FLAG} has {scale.kept.sum()} coefficients for {len(scale.items)} items{where}. "
                f"It needs {_SPARE_ITEMS} more items than coefficients: use fewer terms."
            )
    is_kept = np.any([scale.kept[1:] for scale in scales], axis=0)
    terms = zip(features.coding.terms, is_kept, strict=True)
    # An empty cell of an interaction is no fault in the formula.
    if lost := [term.name for term, kept in terms if not kept and len(term.factors) == 1]:
        within = " within each scale" * (len(scales) > 1)
        raise InputError(
            f"In {FLAG}, {listing(lost)} is constant or follows from the other terms{within}, "
            "among the items whose answers vary. Leave it out, or merge levels."
        )


def _independent(values: Floats) -> Flags:
    """(columns,) those that are no combination of earlier ones, by Gram and Schmidt."""
    basis, kept = np.zeros((len(values), 0)), []
    for column in values.T:
        left = column
        for _ in range(2):
            left = left - basis @ (left @ basis)
        kept.append(bool((size := np.linalg.norm(left)) > _ALIASED * np.linalg.norm(column)))
        basis = np.c_[basis, left / size] if kept[-1] else basis
    return np.array(kept)
