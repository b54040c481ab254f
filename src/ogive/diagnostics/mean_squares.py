"""Each item's infit and outfit, with every person spread over their posterior.

Under the model these have mean 1 on a test of any length, as the usual cut-offs assume. At fitted
scores they are lower, since the scores follow the same answers.
"""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats
from ogive.diagnostics.unequal_weights import weighting_effect
from ogive.engine.likelihood import Expectation

_LEAST_VARIANCE = 1e-8  # of an answer, so that a grid's far nodes add nothing
_WIDEST = 2**0.5  # the SD of a χ² on one degree of freedom; beyond it z grows with the SD alone


class MeanSquares(NamedTuple):
    """(items,), with NaN for those set aside."""

    infit: Floats
    infit_z: Floats
    outfit: Floats
    outfit_z: Floats


def posterior_mean_squares(expectation: Expectation) -> MeanSquares:
    """With Wright and Masters's standardised values."""
    tables, design = expectation.tables, expectation.point.model.design
    sums = np.zeros((len(design.used), 6))
    for chunk, (_, theta) in zip(tables.layout.chunks, tables.curves, strict=True):
        counts = expectation.counts[chunk.span].reshape(-1, len(theta))
        chance = np.exp(tables.items[chunk.span]).reshape(counts.shape)
        scores = np.arange(len(counts))
        square = (scores[:, None] - scores @ chance) ** 2
        variance = (chance * square).sum(axis=0).clip(_LEAST_VARIANCE)
        spread = ((chance * square**2).sum(axis=0) - variance**2).clip(0)  # of a squared residual
        squares, persons = (counts * square).sum(axis=0), counts.sum(axis=0)
        # On a long test's knots, counts dip below zero where nobody is, and a ratio magnifies that.
        ratios = (counts.clip(0) * square).sum(axis=0) / variance
        terms = (squares, persons * variance, persons * spread,
                 ratios, persons, persons.clip(0) * spread / variance**2)  # fmt: skip
        by_slot = np.add.reduceat(np.array(terms), chunk.first_point, axis=1)
        np.add.at(sums, tables.slots_of(chunk)[0], by_slot.T)
    # Kish's effective number of answers, as a share of the weighted number.
    inflation = weighting_effect(design) * sums[:, 4] / design.answered.clip(1)
    columns = []
    for observed, expected, variance in (sums.T[:3], sums.T[3:]):
        with np.errstate(divide="ignore", invalid="ignore"):
            value, sd = observed / expected, np.sqrt(variance * inflation) / expected
            z = (np.cbrt(value) - 1) * 3 / sd + sd / 3  # Wilson and Hilferty's cube root
        columns += [value, np.where(np.isfinite(z) & (sd < _WIDEST), z, np.nan)]
    return MeanSquares(*columns)
