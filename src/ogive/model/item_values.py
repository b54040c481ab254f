"""From the engine's item parameters to those that users see."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.data.labels import natural_key
from ogive.model.item_blocks import ItemBlock
from ogive.model.model import Point

_NO_EFFECT = 0.02  # an effect's SD below this is at its boundary of 0


@dataclass(frozen=True, eq=False)
class ItemRows:
    """Numbers for the same parameters of some items. A binary item's b is b1 here."""

    items: Ints  # (n,)
    names: tuple[str, ...]
    values: Floats  # (n, names), or (n, names, names) of a covariance


@dataclass(frozen=True)
class ItemValues:
    """Item parameters as users see them, or their standard errors."""

    a: Floats  # (items,)
    b: Floats  # (items, most categories − 1)
    c: Floats  # (items,)
    extras: Mapping[str, Floats] = field(default_factory=dict)  # all others, such as a2 and u

    @classmethod
    def of(cls, blocks: Iterable[ItemRows], shape: tuple[int, ...]) -> Self:
        """With b of this shape, and NaN for whatever the blocks lack."""
        a, b, c = np.full(shape[0], np.nan), np.full(shape, np.nan), np.full(shape[0], np.nan)
        columns = {"a": a, "c": c} | {f"b{step + 1}": own for step, own in enumerate(b.T)}
        extras = dict[str, Floats]()
        for block in blocks:
            for name, values in zip(block.names, block.values.T, strict=True):
                if name not in columns:
                    columns[name] = extras[name] = np.full(len(a), np.nan)
                columns[name][block.items] = values
        return cls(a, b, c, dict(sorted(extras.items(), key=lambda pair: natural_key(pair[0]))))


def item_values(point: Point) -> ItemValues:
    """The slopes, the thresholds b = −d / a, and each family's extras on their own scale."""
    blocks, categories = point.model.items.blocks, point.model.design.categories
    rows = (ItemRows(k.items, k.names, reported_values(point, k)) for k in blocks)
    return ItemValues.of(rows, (len(categories), max(categories.max() - 1, 1)))


def steepest_slopes(point: Point) -> Floats:
    """(items,) of any turn from one category to another, along each item's site."""
    slopes = np.zeros(len(point.model.design.used))
    for block in point.model.items.blocks:
        values = point.curve_values[block.index]
        slopes[block.items] = np.abs(values[:, 0]) * block.family.steepness(values[:, block.extras])
    return slopes


def reported_values(point: Point, block: ItemBlock) -> Floats:
    """One block's (n, width)."""
    values = point.item_values[block.index]
    with np.errstate(divide="ignore", invalid="ignore"):
        values[:, block.intercepts] /= -values[:, :1]
    values[:, block.extras] = block.family.reported_extras(values[:, block.extras])
    if block.has_effect:
        values[:, -1] = np.abs(values[:, -1])
    return values


def reporting_jacobian(point: Point, block: ItemBlock) -> Floats:
    """Their derivatives (n, width, width) in the engine's parameters.

    A row is 0 for what is fixed, and NaN for what is at a boundary.
    """
    values = point.item_values[block.index]
    jacobian, slope = np.tile(np.eye(block.width), (len(values), 1, 1)), values[:, :1]
    above, below = (
        block.family.reported_extras(values[:, block.extras] + h) for h in (1e-6, -1e-6)
    )
    jacobian[:, block.extras] *= (above - below)[..., None] / 2e-6
    with np.errstate(divide="ignore", invalid="ignore"):
        jacobian[:, block.intercepts, 0] = -values[:, block.intercepts] / slope
        jacobian[:, block.intercepts] /= -slope[..., None]
    moves = jacobian if block.is_linear else jacobian @ block.jacobian(point.values[block.index])
    fixed = np.abs(moves @ block.projector).max(axis=2) < 1e-9 * np.abs(jacobian).max(axis=2)
    if block.has_effect:
        effect = values[:, -1:]
        jacobian[:, -1] *= np.where(np.abs(effect) < _NO_EFFECT, np.nan, np.sign(effect))
    jacobian[fixed] = 0.0
    return jacobian
