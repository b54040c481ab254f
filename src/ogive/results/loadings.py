"""Standardised loadings: the slopes on the scale of a factor analysis.

An answer is read as a cut of a continuous response, which is the item's predictor plus noise. A
loading is standardised by giving both that response and the factor an SD of 1.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.data.responses import REPEAT_SD
from ogive.model.averaging import LOGISTIC_NOISE
from ogive.results.calibration import Calibration


@dataclass(frozen=True, eq=False)
class Loadings:
    """Those of the n items on the k scales that one group has in one wave."""

    items: Ints  # (n,) positions in the calibration's items
    dimensions: Ints  # (k,) and in its dimensions
    axes: Ints  # (k,) and among the group's axes
    slopes: Floats  # (n, k), with 0 on a scale that the item does not name
    covariance: Floats  # (k, k) of θ
    effect_sd: Floats  # (n,) of any repeat effect
    noise: Floats  # (n,) the variance of the response given θ and that effect

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    @property
    def correlation(self) -> Floats:
        """(k, k). A scale with no variance is unrelated to the rest."""
        sd = self.sd.clip(1e-100)
        return np.where(np.eye(len(sd), dtype=bool), 1.0, self.covariance / np.outer(sd, sd))

    @property
    def response_sd(self) -> Floats:
        common = (self.slopes @ self.covariance * self.slopes).sum(axis=1)
        return np.asarray(np.sqrt(common + self.effect_sd**2 + self.noise))

    @property
    def standardised(self) -> Floats:
        """(n, k)"""
        return np.asarray(self.slopes * self.sd / self.response_sd[:, None])

    @property
    def communality(self) -> Floats:
        """(n,) the share of each response's variance that the scales explain."""
        return np.asarray(1 - (self.effect_sd**2 + self.noise) / self.response_sd**2)


def standardised_loadings(known: Calibration, group: int = 0, wave: int | None = None) -> Loadings:
    """In one group and wave, by their positions. The default wave is the group's first.

    As is usual, a partial credit item's slope is treated like a graded item's. It is a slope for
    one step, so the result is lower than a factor analysis of the same answers would give.
    """
    own = known.groups[group]
    wave = min((axis.wave for axis in own.axes), default=0) if wave is None else wave
    axes = np.array([at for at, axis in enumerate(own.axes) if axis.wave == wave], int)
    column = {own.axes[at].dimension: place for place, at in enumerate(axes)}
    positions = sorted({item for at in axes for item in own.axes[at].items})
    items, slopes = [known.items[at] for at in positions], np.zeros((len(positions), len(axes)))
    for row, item in zip(slopes, items, strict=True):
        for name, scale in zip(item.loading_names, item.dimensions, strict=True):
            row[column[scale]] = item.fixed.get(name, 0.0)
    return Loadings(
        np.array(positions, int),
        np.array(list(column), int),
        axes,
        slopes,
        np.reshape(own.covariance, (len(own.axes),) * 2)[np.ix_(axes, axes)],
        np.array([item.fixed.get(REPEAT_SD, 0.0) for item in items]),
        np.array([1.0 if item.model == "probit" else LOGISTIC_NOISE for item in items]),
    )
