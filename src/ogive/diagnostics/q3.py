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


def p_value(correlation: Floats, n: Floats) -> Floats:
    z = np.arctanh(np.abs(correlation).clip(max=1 - 1e-12)) * np.sqrt(n - 3)
    return np.asarray(2 * ndtr(-z))
