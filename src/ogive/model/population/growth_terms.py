"""The covariances of random intercepts, slopes and residuals, from free parameters."""

from collections.abc import Sequence

import numpy as np

from ogive.arrays import Flags, Floats, Ints, Numbers

FEWEST_FOR_SLOPE = 3  # waves


def on_sphere(angles: Numbers) -> Numbers:
    """The unit vector (..., k + 1) with the spherical coordinates (..., k)."""
    ones = np.ones((*angles.shape[:-1], 1))
    sines = np.concatenate([ones, np.cumprod(np.sin(angles), axis=-1)], axis=-1)
    return np.asarray(sines * np.concatenate([np.cos(angles), ones], axis=-1))


def angles_of(vector: Floats) -> Floats:
    """The inverse of `on_sphere`, for a vector of any length whose last entry is positive."""
    return np.arctan2(np.sqrt(np.cumsum(vector[::-1] ** 2))[::-1][1:], vector[:-1])


def inner_root(matrix: Floats, least: float) -> Floats:
    """The Cholesky factor of a matrix near this one, with no squared pivot below `least`."""
    root = np.zeros(matrix.shape)
    for at in range(len(root)):
        rest = matrix[at:, at] - root[at:, :at] @ root[at, :at]
        root[at, at] = np.sqrt(max(rest[0], least))
        root[at + 1 :, at] = rest[1:] / root[at, at]
    return root


class GrowthTerms:
    """S scales' intercepts and then slopes have the covariance FFᵀ, and one wave's residuals GGᵀ.

    Both factors are lower triangular. The parameters are the slopes' rows of F, and then each
    scale's rows of F and G together or, where intercept and residual add up to a variance of 1,
    their angles. A scale needs two waves for a residual, and three for a slope.
    """

    def __init__(
        self, labels: Sequence[object], unit_sd: Flags, waves: Ints, block: Ints | None = None
    ) -> None:
        """For each scale. A specific factor has a `block` of its own above 0, and no slope."""
        count, self._is_unit = len(labels), unit_sd.tolist()
        block = np.zeros(count, int) if block is None else block
        sloped, varies = (waves >= FEWEST_FOR_SLOPE) & (block == 0), waves > 1
        self.present = np.append(np.ones(count, bool), sloped)
        related = block[:, None] == block
        self._growth = np.tril(np.tile(related, (2, 2)) & np.outer(self.present, self.present))
        self._residual = np.tril(related & np.outer(varies, varies))
        self.size = int(self._growth.sum() + self._residual.sum() - unit_sd.sum())

        self.prefixes = [f"{label}: " * (count > 1) for label in labels]
        self._pairs = other, one = np.tril_indices(count, -1)
        between = [
            f"{labels[x]}, {labels[y]}" for x, y in zip(one.tolist(), other.tolist(), strict=True)
        ]
        own = ("intercept_sd", "slope_sd", "intercept_slope_correlation", "residual_sd")
        names = [
            *(prefix + name for name in own for prefix in self.prefixes),
            *(f"{pair}: {name}_correlation" for name in ("intercept", "slope") for pair in between),
        ]
        pairs = related[other, one], sloped[other] & sloped[one]
        self._shown = np.flatnonzero(np.r_[self.present, sloped, varies, *pairs])
        self.names = tuple(names[at] for at in self._shown)
        self.scales = self._shown % count  # of the names that are SDs

    def covariances(self, parameters: Numbers) -> tuple[Numbers, Numbers]:
        """FFᵀ and GGᵀ, for parameters on the last axis."""
        count, done = len(self._residual), 0
        growth = np.zeros((*parameters.shape[:-1], 2 * count, 2 * count), parameters.dtype)
        residual = growth[..., :count, :count].copy()
        for row, free in enumerate(self._growth[count:], count):
            growth[..., row, free] = parameters[..., done : (done := done + free.sum())]
        for row, is_unit in enumerate(self._is_unit):
            free, noisy = self._growth[row], self._residual[row]
            own = parameters[..., done : (done := done + free.sum() + noisy.sum() - is_unit)]
            both = np.split(on_sphere(own) if is_unit else own, [free.sum()], axis=-1)
            growth[..., row, free], residual[..., row, noisy] = both
        return growth @ growth.mT, residual @ residual.mT

    def parameters(self, growth: Floats, residual: Floats, least: float) -> Floats:
        """Those near these covariances, with no squared pivot below `least`."""
        count = len(residual)
        growth = inner_root(growth * self._growth, least)
        residual = inner_root(residual * self._residual, least)
        rows = [growth[row, self._growth[row]] for row in range(count, 2 * count)]
        for row, is_unit in enumerate(self._is_unit):
            both = np.append(growth[row, self._growth[row]], residual[row, self._residual[row]])
            rows.append(angles_of(both) if is_unit else both)
        return np.concatenate(rows)

    def described(self, growth: Numbers, residual: Numbers, span: float) -> Numbers:
        """The values of `names`, from covariances whose slopes are over `span` units of time."""
        count, (other, one) = len(self._residual), self._pairs
        sd, own = np.sqrt(growth.diagonal(0, -2, -1)), np.arange(count)
        correlation = growth / (sd[..., :, None] * sd[..., None, :] + 1e-100)
        parts = [
            sd[..., :count],
            sd[..., count:] / span,
            correlation[..., own, count + own],
            np.sqrt(residual.diagonal(0, -2, -1)),
            correlation[..., one, other],
            correlation[..., count + one, count + other],
        ]
        return np.concatenate(parts, axis=-1)[..., self._shown]

    def at_boundary(self, described: Floats, span: float) -> Flags:
        """An SD of 0 or a correlation of ±1. A slope counts over `span`, whatever time's unit."""
        is_sd, is_slope = (np.char.endswith(self.names, end) for end in ("_sd", "slope_sd"))
        return np.where(is_sd, described * span**is_slope < 1e-3, np.abs(described) > 1 - 1e-5)
