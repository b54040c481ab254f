"""The efficient score for releasing an item, given the other items and the populations.

Every direction lies in the space of slot_scores.py. A contrast, such as 'harder in wave 3', is
freed of two kinds of nuisance: the item's common parameters, and the link, which is the shift and
stretch of each axis and the value of each tie. The projection uses the information that known θ
would give, which is block diagonal, so that the cost is linear in items. The variance comes from
the sampling units' own marginal scores, so it holds under weights, clusters and dependence between
repeats.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.diagnostics.slot_scores import SlotScores, loading_axes
from ogive.model.model import Point

# A layer needs about this many answers of the rarer kind before a normal approximation holds.
_LEAST_INFORMATION = 5.0


@dataclass(frozen=True, eq=False)
class ItemContrasts:
    """One item with m columns, r ranks of the link and k contrasts: shifts, then any slopes."""

    item: int
    columns: slice
    ranks: Ints  # (r,) 2 × axis for a shift, and one more for a stretch; then the ties
    layers: list[int]  # the base, which is −1 for fixed values, then one for each shift
    slot_layers: Ints  # (slots,)
    least_information: float  # of any layer
    contrasts: Floats  # (m, k)
    link: Floats  # (m, r)
    released_link: Floats  # (m, r) what remains of it once the contrasts are free
    own: Floats  # (k, k) information of the contrasts
    shared: Floats  # (r, k) between the link and them
    link_information: Floats  # (r, r)
    lost_information: Floats  # (r, r) by releasing the item


@dataclass(frozen=True, eq=False)
class EfficientScore:
    score: Floats  # (k,)
    information: Floats  # (k, k)
    variance: Floats  # (k, k)
    pull: Floats  # (all ranks, k) how the link moves with the contrasts


def inverse(matrix: Floats) -> Floats:
    """Of a symmetric matrix, in the directions in which it is not null."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-10 * (values.max(initial=0.0) + 1)
    return np.asarray((vectors[:, kept] / values[kept]) @ vectors[:, kept].T)


def item_contrasts(
    point: Point, scores: SlotScores, item: int, axis_layers: Ints, free_ranks: Flags
) -> ItemContrasts:
    """`axis_layers` (2, axes) has each axis's layer, and the one that it joins if that is thin."""
    model, slots, columns = point.model, scores.slots[item], scores.columns[item]
    block = model.items.blocks[model.items.block_of[item]]
    width, axes = block.width - block.has_effect, loading_axes(model.design, item, slots)
    rank = model.items.rank_in_block[item]
    index, tied = block.index[rank], model.items.shared[block.index[rank]]
    # As the engine has them, the directions in which the item moves at all, alone, and with ties.
    moving = np.hstack([block.projector[rank], block.own[rank], tied])[:width]
    if point.item_jacobian is not None:
        moving = (
            point.item_jacobian.matrices[model.items.block_of[item]][rank, :width, :width] @ moving
        )
    allowed, alone, tied = np.split(moving, [block.width, 2 * block.width], axis=1)
    projector = allowed[:, :width] if block.is_linear else allowed @ np.linalg.pinv(allowed, 1e-8)
    ties = np.flatnonzero(np.abs(tied).max(axis=0) > 1e-12)
    each, size = np.arange(len(slots)), len(slots) * width
    shift, slope = np.zeros(width), np.eye(width)[0]
    shift[block.intercepts] = 1.0

    def diagonal(blocks: Floats) -> Floats:
        spread = np.zeros((len(slots), width, len(slots), blocks.shape[2]))
        spread[each, :, each] = blocks
        return spread.reshape(size, -1)

    def without(nuisance: Floats, directions: Floats) -> Floats:
        weighted = nuisance.T @ weighting
        return np.asarray(
            directions - nuisance @ (inverse(weighted @ nuisance) @ weighted @ directions)
        )

    blocks = np.array([scores.information[slot] for slot in slots])
    weighting = diagonal(blocks) if scores.joint is None else scores.joint[item]
    (layer, pooled), by_slot = axis_layers[:, axes[:, 0]], blocks @ shift @ shift
    layer = np.where(np.bincount(layer, by_slot)[layer] < _LEAST_INFORMATION, pooled, layer)
    information = np.bincount(layer, by_slot)
    surprise = np.bincount(layer, scores.total[columns].reshape(len(slots), -1) @ shift)
    layers = np.flatnonzero(
        np.maximum(information, np.abs(surprise)) >= _LEAST_INFORMATION
    ).tolist()
    least = information[layers].min(initial=np.inf)
    if not np.allclose(projector @ shift, shift, atol=1e-5):
        layers = [-1, *layers]
    member = 1.0 * (layer[:, None] == layers[1:])
    turn = slope - point.respondent_moments[0][item] * shift
    changes = [shift, turn] if projector[0, 0] > 1e-9 else [shift]
    common = np.tile(alone, (len(slots), 1))
    moves = np.einsum("sl,cw->swcl", member, np.array(changes)).reshape(size, -1)

    ranks: Ints = (2 * axes[..., None] + np.arange(2)).ravel()
    stretch = np.eye(width)[block.loadings] - point.mean[axes, None] * shift
    stretch[:, 1:] *= model.sites.own_slope[item]  # or else its further loadings have no scores
    equivalent = np.stack([shift + 0 * stretch, stretch], axis=2)  # (slots, terms, 2, width)
    equivalent *= point.item_values[index[block.loadings], None, None]
    by_axes = diagonal(equivalent.reshape(len(slots), -1, width).mT) * free_ranks[ranks]
    ranks = np.r_[ranks, len(free_ranks) + ties]
    link = without(common, np.hstack([by_axes, np.tile(tied[:, ties], (len(slots), 1))]))
    # An item that misfits its tie alike in every layer has not moved.
    contrasts = without(np.tile(projector, (len(slots), 1)), moves)
    released = without(contrasts, link)
    return ItemContrasts(
        item, columns, ranks, layers, layer, least, contrasts, link, released,
        contrasts.T @ weighting @ contrasts, link.T @ weighting @ contrasts,
        link.T @ weighting @ link,
        (link - released).T @ weighting @ (link - released),
    )  # fmt: skip


def link_information(items: list[ItemContrasts], released: Collection[int], ranks: int) -> Floats:
    information = np.zeros((ranks, ranks))
    for each in items:
        kept = each.link_information - each.lost_information * (each.item in released)
        information[each.ranks[:, None], each.ranks] += kept
    return information


def link_directions(
    scores: SlotScores, items: list[ItemContrasts], released: Collection[int], ranks: int
) -> Floats:
    """(columns, ranks) the changes in the slots that equal a change in the link."""
    directions = np.zeros((len(scores.total), ranks))
    for each in items:
        own = each.released_link if each.item in released else each.link
        directions[each.columns, each.ranks] = own
    return directions


def own_products(scores: SlotScores, items: list[ItemContrasts]) -> tuple[Floats, ...]:
    """For each item, the cross-product (m, m) of the units' scores."""
    products = (own.T @ own for each in items for own in [scores.units[:, each.columns]])
    dense = tuple(own if isinstance(own, np.ndarray) else own.toarray() for own in products)
    return tuple(scores.over_units(dense))


class RemainingLink:
    """The link that remains when some items are released."""

    def __init__(
        self, scores: SlotScores, items: list[ItemContrasts], released: Collection[int], ranks: int
    ) -> None:
        self._scores, self._released = scores, released
        self._information = link_information(items, released, ranks)
        self._inverse = inverse(self._information)
        directions = link_directions(scores, items, released, ranks)
        self._total = scores.total @ directions
        self._with_columns = scores.over_units(scores.units.T @ (scores.units @ directions))
        self._products = directions.T @ self._with_columns

    def efficient_score(self, item: ItemContrasts, products: Floats) -> EfficientScore:
        """An item is always tested against the link with that item put back."""
        local, pull = item.contrasts, self._inverse[:, item.ranks] @ item.shared
        if item.item in self._released:
            restored = self._information.copy()
            restored[item.ranks[:, None], item.ranks] += item.lost_information
            pull = inverse(restored)[:, item.ranks] @ item.shared
            local = local - (item.link - item.released_link) @ pull[item.ranks]
        score = self._scores.total[item.columns] @ local - self._total @ pull
        mixed = local.T @ self._with_columns[item.columns] @ pull
        variance = local.T @ products @ local - mixed - mixed.T + pull.T @ self._products @ pull
        if not self._scores.centred:
            variance -= np.outer(score, score) / max(self._scores.degrees_of_freedom, 1)
        return EfficientScore(score, item.own - item.shared.T @ pull[item.ranks], variance, -pull)
