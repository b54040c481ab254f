"""The directions in which one item can differ between layers, among its slots' parameters."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.diagnostics.slot_scores import SlotScores, loading_axes
from ogive.model.model import Point

# A layer needs about this many answers of the rarer kind before a normal approximation holds.
_LEAST_INFORMATION = 5.0

Entries = tuple[
    Floats, Ints, Ints
]  # blocks (..., a, b), at these rows (..., a) and columns (..., b)


@dataclass(frozen=True, eq=False)
class ItemContrasts:
    """One item with m columns and k contrasts: shifts, then any slopes."""

    item: int
    columns: slice
    layers: list[int]  # the base, which is −1 for fixed values, then one for each shift
    slot_layers: Ints  # (slots,)
    least_information: float  # of any layer
    contrasts: Floats  # (m, k)
    own: Floats  # (k, k) information of the contrasts
    whitener: Floats  # (k, k or fewer) of that
    common: Floats  # (m, some) its parameters that all slots share, whitened
    weighting: Entries  # the information in its columns
    # Its changes that equal each rank of the link: 2 × axis for a shift, and one more for a
    # stretch; then the ties.
    link: tuple[Entries, Entries]


def whitener(matrix: Floats, scale: float = 0.0) -> Floats:
    """A root of the inverse of a symmetric matrix, in the directions in which it is not null."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-10 * (values.max(initial=scale) + 1)
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))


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
    size, rows = len(slots) * width, np.r_[columns]
    shift, slope = np.zeros(width), np.eye(width)[0]
    shift[block.intercepts] = 1.0

    blocks = np.array([scores.information[slot] for slot in slots])
    weighting = blocks if scores.joint is None else scores.joint[item][None]
    weighted_rows = rows.reshape(weighting.shape[:2])

    def weighted(directions: Floats) -> Floats:
        stacked = directions.reshape(*weighted_rows.shape, directions.shape[1])
        return np.asarray(weighting @ stacked).reshape(directions.shape)

    def in_all_slots(directions: Floats) -> Floats:
        tiled = np.tile(directions, (len(slots), 1))
        return tiled @ whitener(tiled.T @ weighted(tiled))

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
    moves = np.einsum("sl,cw->swcl", member, np.array(changes)).reshape(size, -1)

    ranks: Ints = (2 * axes[..., None] + np.arange(2)).reshape(len(slots), -1)
    stretch = np.eye(width)[block.loadings] - point.mean[axes, None] * shift
    stretch[:, 1:] *= model.sites.own_slope[item]  # or else its further loadings have no scores
    equivalent = np.stack([shift + 0 * stretch, stretch], axis=2)  # (slots, terms, 2, width)
    equivalent *= point.item_values[index[block.loadings], None, None]
    by_axes = equivalent.reshape(len(slots), -1, width).mT * free_ranks[ranks][:, None]
    link = (
        (by_axes, rows.reshape(len(slots), width), ranks),
        (np.tile(tied[:, ties], (len(slots), 1)), rows, len(free_ranks) + ties),
    )
    # An item that misfits its tie alike in every layer has not moved.
    nuisance = in_all_slots(projector)
    contrasts = moves - nuisance @ (weighted(nuisance).T @ moves)
    own = contrasts.T @ weighted(contrasts)
    return ItemContrasts(
        item, columns, layers, layer, least, contrasts, own, whitener(own), in_all_slots(alone),
        (weighting, weighted_rows, weighted_rows), link,
    )  # fmt: skip
