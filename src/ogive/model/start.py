"""Starting values: a Rasch model, fitted by least squares to each slot's proportions."""

import numpy as np
from scipy.special import logit

from ogive.arrays import Floats
from ogive.model.identification import Identification, linked_axes
from ogive.model.model import Model, Point
from ogive.model.threshold_order import in_order

_INFLATION = 1.2  # a logistic curve of slope 1 averaged over N(0, 1) is this much flatter
_CORRELATION = 0.6
_FURTHER = 0.7  # a further loading, or an effect's SD


def starting_point(model: Model, identification: Identification) -> Point:
    design, items = model.design, model.items
    counts, slot_item, slot_axis = design.slot_counts, design.slot_item, design.slot_axis
    top = design.categories[slot_item] - 1
    share = (counts @ np.arange(counts.shape[1]) / top + 0.5) / (model.slot_weight + 1)
    weight = (model.slot_weight + 1) * share * (1 - share)
    level = _axis_levels(model, _INFLATION * logit(share) / np.sqrt(top), weight)

    # Where slopes are fixed, they say how large a unit of θ is.
    fixed_slope, unit = np.zeros(len(design.used)), np.ones(len(level))
    for block in items.blocks:
        fixed_slope[block.items] = np.abs(block.offset[:, 0]) * (block.projector[:, 0, 0] == 0)
    for dimension, first in enumerate(identification.reference.tolist()):
        on_scale = design.axis_dimension == dimension
        known = fixed_slope[slot_item[on_scale[slot_axis]]]
        if known.any() and not identification.unit_sd[first]:
            unit[on_scale] = 1 / known[known > 0].mean()
        level[on_scale] -= level[first]

    values = np.zeros(items.size)
    gaps = np.zeros((2, len(level)))  # fixed difficulties less fitted ones: sum and count
    for number, block in enumerate(items.blocks):
        slots = np.flatnonzero(items.block_of[slot_item] == number)
        rank, axis = items.rank_in_block[slot_item[slots]], slot_axis[slots]
        predictors = block.family.start(counts[slots, : block.steps + 1] + 0.5)
        typical, steps = block.family.typical_slope(block.steps), slice(block.steps)
        predictors[:, steps] = _INFLATION * predictors[:, steps] - typical * level[axis, None]
        further = np.full((len(slots), block.width - block.curve_width), _FURTHER)
        own = np.c_[typical / unit[axis], predictors, further]
        portion = weight[slots] / np.bincount(rank, weight[slots])[rank]
        np.add.at(values, block.index[rank], own * portion[:, None])
        for slot in np.flatnonzero(block.projector[rank, 1, 1] < 1).tolist():
            fixed = design.responses.items[block.items[rank[slot]]].fixed
            if (b := fixed.get("b", fixed.get("b1"))) is not None:
                gaps[:, axis[slot]] += (b + own[slot, 1] / own[slot, 0], 1)

    component = linked_axes(design)
    shift = (np.bincount(component, gaps[0]) / np.bincount(component, gaps[1]).clip(1))[component]
    item_shift = np.zeros(len(design.used))
    item_shift[slot_item] = shift[slot_axis]
    for block in items.blocks:
        own = values[block.index]
        own[:, block.intercepts] -= own[:, :1] * item_shift[block.items, None]
        # A fixed slope keeps the item where it is. Other constraints leave the slope alone.
        slope = np.where(block.projector[:, 0, 0] == 0, block.offset[:, 0], own[:, 0])
        own[:, : 1 + block.steps] *= (slope / own[:, 0])[:, None]
        values[block.index] = _keep_slopes(block.holding(own), block.projector, block.offset)

    mean, moments = level * unit + shift, []
    for axes in design.group_axes:
        correlation = _CORRELATION + (1 - _CORRELATION) * np.eye(len(mean[axes]))
        moments.append((mean[axes], correlation * np.outer(unit[axes], unit[axes])))
    return model.point(in_order(items, values), moments)


def with_effects(model: Model, independent: Point) -> Point:
    """A start for dependent repeats, whose averaged curves are those of the independent fit."""
    items, before = model.items, independent.model.items
    values, column = np.full(items.size, _FURTHER), np.arange(before.size) - before.slope
    values[items.first[before.item] + column] = independent.values[: before.size]
    return model.at(np.r_[items.constrain(values), independent.values[before.size :]])


def _axis_levels(model: Model, easiness: Floats, weight: Floats) -> Floats:
    """Fit each slot's easiness by its axis's level plus its item's, with the items eliminated."""
    design = model.design
    cells = np.zeros((len(design.axis_group), len(design.used)))
    cells[design.slot_axis, design.slot_item] = weight
    item_weight = cells.sum(axis=0).clip(1e-300)
    item_mean = np.bincount(design.slot_item, weight * easiness, len(design.used)) / item_weight
    residual = np.bincount(design.slot_axis, weight * (easiness - item_mean[design.slot_item]))
    laplacian = np.diag(cells.sum(axis=1) * (1 + 1e-8)) - (cells / item_weight) @ cells.T
    return np.linalg.solve(laplacian, residual).astype(np.float64)


def _keep_slopes(wanted: Floats, projector: Floats, offset: Floats) -> Floats:
    """Allowed parameters (n, width) near those wanted, with the slope as wanted if it is free."""
    nearest = offset + np.einsum("nij,nj->ni", projector, wanted)
    freedom = projector[:, 0, 0]
    short = np.divide(wanted[:, 0] - nearest[:, 0], freedom, where=freedom > 0, out=0 * freedom)
    return np.asarray(nearest + projector[:, 0] * short[:, None])
