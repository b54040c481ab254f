"""From the optimiser's item parameters to those that users see, with delta-method errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from ogive.arrays import Floats
from ogive.model.item_parameters import ItemBlocks
from ogive.model.model import Point


@dataclass(frozen=True)
class ItemValues:
    """Item parameters as users see them, or their standard errors."""

    a: Floats  # (items,)
    b: Floats  # (items, most categories − 1)
    c: Floats  # (items,)
    extras: Mapping[str, Floats] = field(default_factory=dict)  # a2, a3 ... and repeat_sd


def _blank_items(point: Point) -> ItemValues:
    categories = point.model.design.categories
    a, c = np.full((2, len(categories)), np.nan)
    return ItemValues(a, np.full((len(categories), max(categories.max() - 1, 1)), np.nan), c)


def item_values(point: Point) -> ItemValues:
    reported = _blank_items(point)
    for kind in point.model.items.kinds:
        own = point.values[kind.index]
        reported.a[kind.items] = own[:, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            reported.b[kind.items, : kind.steps] = -own[:, kind.intercepts] / own[:, :1]
        if kind.family.has_guessing:
            reported.c[kind.items] = expit(own[:, -1])
    return reported


def item_errors(point: Point, covariance: ItemBlocks) -> ItemValues:
    errors, values = _blank_items(point), item_values(point)
    for kind, matrix in zip(covariance.kinds, covariance.matrices, strict=True):
        jacobian = np.tile(np.eye(kind.width), (len(kind.items), 1, 1))
        jacobian[:, kind.intercepts, 0] = values.b[kind.items, : kind.steps]
        fixed = np.abs(jacobian @ kind.projector).max(axis=2) < 1e-9
        variance = ((jacobian @ matrix) * jacobian).sum(axis=2)
        error = np.sqrt(np.where(fixed | (variance <= 0), np.nan, variance))
        slope, guess = values.a[kind.items], values.c[kind.items]
        errors.a[kind.items] = error[:, 0]
        errors.b[kind.items, : kind.steps] = error[:, kind.intercepts] / np.abs(slope[:, None])
        errors.c[kind.items] = error[:, -1] * guess * (1 - guess)
    return errors
