"""Unequal weights make the estimates noisier than a table of plain counts expects."""

import numpy as np
from scipy.special import chdtrc

from ogive.arrays import Floats
from ogive.model.design import Design


def weighting_effect(design: Design) -> float:
    """Kish's: the number of persons over their effective number."""
    weight = design.responses.weight_or_ones
    return float(np.mean(weight**2) / np.mean(weight) ** 2)


def weighted_p(design: Design, statistic: Floats, df: Floats) -> Floats:
    """Of a χ² on plain counts, whose excess over its mean is divided by that effect."""
    return np.asarray(chdtrc(df, (df + (statistic - df) / weighting_effect(design)).clip(0)))
