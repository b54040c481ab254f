"""Higher θ means higher answers. Turning a scale and its slopes round changes no likelihood."""

from collections.abc import Iterator

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.errors import listing
from ogive.findings import Finding
from ogive.model.averaging import LOGISTIC_NOISE
from ogive.model.model import Point
from ogive.model.threshold_order import in_order

_IN_DOUBT = 1 / 3  # the share of a scale's covariance with its items that runs against the rest


def turned_items(point: Point, turned: Flags) -> Point:
    """These items (items,) run the other way, pivoting about the centre of their respondents."""
    if not turned.any():
        return point
    items, values = point.model.items, point.item_values.copy()
    for block in items.blocks:
        own = turned[block.items]
        level = (point.slopes * point.respondent_moments[0])[block.items[own], None]
        values[block.index[own, block.intercepts]] += 2 * level
        values[block.index[own][:, block.loadings]] *= -1
    values = in_order(items, items.for_optimiser(values))
    return point.model.at(np.r_[values, point.values[items.size :]])


def upright(point: Point) -> Point | None:
    """With each scale turned on which θ falls as the total score rises. None if none does."""
    position, scale, covariance = _loadings(point)
    model, items = point.model, point.model.items
    falls = (np.bincount(scale, covariance) < 0) & _free_to_turn(point, position, scale)
    if not falls.any():
        return None
    values, moments = point.item_values.copy(), []
    values[position[falls[scale]]] *= -1
    for population, axes in zip(point.populations, model.design.group_axes, strict=True):
        sign = np.where(falls[model.design.axis_dimension[axes]], -1.0, 1.0)
        moments.append((sign * population.mean, population.covariance * np.outer(sign, sign)))
    return model.point(in_order(items, items.for_optimiser(values)), moments)


def doubtful_directions(point: Point) -> Iterator[Finding]:
    position, scale, covariance = _loadings(point)
    if not len(position) or point.model.factors:  # a factor is read from its loadings
        return
    design, item = point.model.design, point.model.items.item[position]
    against = np.bincount(scale, (-covariance).clip(0)) / np.bincount(
        scale, abs(covariance) + 1e-99
    )
    is_trait = np.bincount(design.axis_dimension, ~design.specific_axes, len(against)) > 0
    free = _free_to_turn(point, position, scale) & is_trait
    for number in np.flatnonzero((against > _IN_DOUBT) & free).tolist():
        own = np.flatnonzero(scale == number)
        own = own[np.argsort(-covariance[own], kind="stable")]
        high, low = (
            list(dict.fromkeys(design.responses.items[at].source for at in item[side].tolist()))
            for side in (own[covariance[own] > 0], own[covariance[own] < 0][::-1])
        )
        name = design.responses.dimensions[number]
        yield Finding.warning(
            "doubtful_direction",
            f"{'The scale' if name is None else f'Scale {name}'} could be read either way round. "
            f"Here a higher θ means higher answers to {listing(high)}, and lower ones to "
            f"{listing(low)}. To choose, name the items that are worded backward in --reverse.",
        )


def _loadings(point: Point) -> tuple[Ints, Ints, Floats]:
    """Each loading's position and scale, and roughly what it adds to the covariance of that scale
    with the total score. Nothing is listed if no loading is negative."""
    design, blocks = point.model.design, point.model.items.blocks
    position = np.concatenate([block.index[:, block.loadings] for block in blocks], axis=None)
    if (point.item_values[position] >= 0).all():
        return position[:0], position[:0], np.zeros(0)
    items = design.responses.items
    scale = [each for block in blocks for at in block.items for each in items[at].dimensions]
    item, score = point.model.items.item[position], np.arange(design.totals.shape[1])
    totals = design.totals[item]
    squares = totals @ score**2 - (totals @ score) ** 2 / totals.sum(axis=1)
    slope = point.item_values[position] * point.respondent_moments[1][item]
    spread = np.sqrt(squares.clip(0) * totals.sum(axis=1)) * design.copies[item]
    return position, np.array(scale), spread * slope / np.sqrt(slope**2 + LOGISTIC_NOISE)


def _free_to_turn(point: Point, position: Ints, scale: Ints) -> Flags:
    """For each scale: no fixed loading or threshold says which way it runs."""
    items, listed = point.model.items, point.model.design.responses.items
    placed = np.array([listed[at].is_placed for at in items.item[position].tolist()], bool)
    is_fixed = ~items.moves[position] & (point.item_values[position] != 0)
    return np.asarray(np.bincount(scale, placed | is_fixed) == 0)
