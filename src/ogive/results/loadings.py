"""Standardised loadings: the slopes on the scale of a factor analysis.

An answer is read as a cut of a continuous response, which is the item's predictor plus noise. A
loading is standardised by giving both that response and the factor an SD of 1.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.data.responses import REPEAT_SD
from ogive.model.items.registry import BY_NAME
from ogive.model.response_noise import response_noise
from ogive.results.calibration import Calibration


@dataclass(frozen=True, eq=False)
class Loadings:
    """Those of the n items on the k scales that one group has in one wave."""

    items: Ints  # (n,) positions in the calibration's items
    dimensions: Ints  # (k,) and in its dimensions
    axes: Ints  # (k,) and among the group's axes
    slopes: Floats  # (n, k), with 0 on a scale that the item does not name
    mean: Floats  # (k,) of θ
    covariance: Floats  # (k, k)
    effect_sd: Floats  # (n,) of any repeat effect
    noise: Floats  # (n,) the variance of the response given θ and that effect
    noise_moves: Floats  # (n, 1 + most steps) its derivatives, as response_noise has them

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


def own_items(known: Calibration) -> Flags:
    """(items, scales) those that count in a scale's sum, and in its ML and WLE scores.

    They are the items that load on it. Where all load on every scale, as under --factors, they are
    the ones that name it earliest: the others' small loadings would bring in mostly noise.
    """
    place = np.full((len(known.items), len(known.dimensions)), np.inf)
    for row, item in zip(place, known.items, strict=True):
        for rank, scale in enumerate(item.dimensions):
            row[scale] = rank
    fitted = place[[bool(item.fixed) for item in known.items]]
    if len(fitted) and np.isfinite(fitted).all():
        return np.asarray(place <= fitted.min(axis=0))
    return np.asarray(np.isfinite(place))


def standardised_loadings(known: Calibration, group: int = 0, wave: int | None = None) -> Loadings:
    """In one group and wave, by their positions. The default wave is the group's first."""
    own = known.groups[group]
    wave = min((axis.wave for axis in own.axes), default=0) if wave is None else wave
    axes = np.array([at for at, axis in enumerate(own.axes) if axis.wave == wave], int)
    column = {own.axes[at].dimension: place for place, at in enumerate(axes)}
    positions = sorted({item for at in axes for item in own.axes[at].items})
    items, slopes = [known.items[at] for at in positions], np.zeros((len(positions), len(axes)))
    kinds: dict[tuple[str, int], list[int]] = {}
    for row, item in enumerate(items):
        kinds.setdefault((item.model or "", len(item.categories) - 1), []).append(row)
        for name, scale in zip(item.loading_names, item.dimensions, strict=True):
            slopes[row, column[scale]] = item.fixed.get(name, 0.0)

    mean = np.array(own.mean)[axes]
    covariance = np.reshape(own.covariance, (len(own.axes),) * 2)[np.ix_(axes, axes)]
    effect_sd = np.array([item.fixed.get(REPEAT_SD, 0.0) for item in items])
    variance = (slopes @ covariance * slopes).sum(axis=1) + effect_sd**2
    noise = np.zeros((len(items), 2 + max((steps for _, steps in kinds), default=0)))
    for (model, steps), rows in kinds.items():
        names = ["a", *(["b"] if steps == 1 else (f"b{step + 1}" for step in range(steps)))]
        values = np.array([[items[row].fixed[name] for name in names] for row in rows])
        levels = (slopes[rows] @ mean)[:, None] - values[:, :1] * values[:, 1:]
        noise[rows, : 2 + steps] = response_noise(BY_NAME[model].family, levels, variance[rows])
    return Loadings(
        np.array(positions, int), np.array(list(column), int), axes, slopes, mean, covariance,
        effect_sd, noise[:, 0], noise[:, 1:],
    )  # fmt: skip
