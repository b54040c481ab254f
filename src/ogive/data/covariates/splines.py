"""Cubic B-splines, with the knots and columns of R's bs()."""

import numpy as np

from ogive.arrays import Floats
from ogive.compute.threads import Workers
from ogive.errors import InputError

DEGREE = 3


def knots_for(label: str, values: Floats, columns: int, workers: Workers) -> tuple[float, ...]:
    """The range of the values, with `columns` − 3 evenly spaced quantiles inside it."""
    own, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    every, tallies = (np.concatenate(each) for each in workers.pooled(([own], [counts])))
    order = np.argsort(every)
    below = tallies[order].cumsum()
    if len(np.unique(every)) > columns:
        rank = np.linspace(0, below[-1] - 1, columns - DEGREE + 2)
        low, high = every[order][np.searchsorted(below, [np.floor(rank), np.ceil(rank)], "right")]
        if (np.diff(knots := low + rank % 1 * (high - low)) > 0).all():
            return tuple(knots.tolist())
    raise InputError(f"{label} has too few different values for so many columns. Ask for fewer.")


def spline_column(knots: tuple[float, ...], column: int, values: Floats) -> Floats:
    """One basis function, counted from 1. Beyond the outer knots it goes on as a straight line."""
    from scipy.interpolate import BSpline

    padded = np.pad(knots, DEGREE, "edge")
    spline = BSpline(padded, np.eye(len(knots) + DEGREE - 1)[column], DEGREE)
    inside = np.clip(values, knots[0], knots[-1])
    return np.asarray(spline(inside) + spline(inside, 1) * (values - inside))
