"""Yen's Q3: the correlation of two answers' residuals."""

import numpy as np
from scipy.special import ndtr

from ogive.arrays import Floats

FEWEST_PERSONS = 30


def correlation(sums: Floats) -> Floats:
    """From the sums of 1, x, y, x², y² and xy."""
    x, y, xx, yy, xy = (sums[:, 1:] / sums[:, :1]).T
    variances = (xx - x**2) * (yy - y**2)
    return np.asarray((xy - x * y) / np.sqrt(np.where(variances > 1e-20, variances, np.nan)))


def significance(q3: Floats, n: Floats) -> tuple[Floats, Floats]:
    """The size of Fisher's z, and its two-sided p-value."""
    z = np.arctanh(np.abs(q3).clip(max=1 - 1e-12)) * np.sqrt(n - 3)
    return z, 2 * ndtr(-z)
