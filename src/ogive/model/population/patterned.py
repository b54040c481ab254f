"""Covariance matrices over waves that follow a pattern with a few parameters.

Every parameter may take any value: a boundary, such as a correlation of 1, is an ordinary maximum.
The axes may belong to several scales.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Flags, Floats, Ints, Numbers
from ogive.model.population.growth_terms import (
    GrowthTerms,
    angles_of,
    inner_root,
    on_sphere,
)
from ogive.model.population.population import Structure

_DIFFERENCE = 1e-5
_INSIDE = 0.05  # starts keep this far from a boundary, where the gradient vanishes


def directional_derivatives(
    function: Callable[[Numbers], Numbers], at: Floats, directions: Floats
) -> Floats:
    """Along each row of `directions`, exact to rounding, by a step along the imaginary axis."""
    return np.asarray(function(at + 1e-30j * directions).imag * 1e30)


class Patterned(ABC):
    """Parameters lie on the last axis of an array."""

    names: tuple[str, ...]  # of what `described` returns
    axes: Ints  # for each of those that is an SD, an axis of the scale in whose unit it is
    size: int

    def __init__(self, times: Floats, unit_sd: Flags, labels: Sequence[object] = ()) -> None:
        """For each axis, scale by scale: its time, whether its SD is 1, and its scale's name."""
        self._labels = list(dict.fromkeys(labels)) or [None]
        self._scale: Ints = np.array(
            [self._labels.index(each) for each in labels] or [0] * len(times)
        )
        self._first = np.searchsorted(self._scale, np.arange(len(self._labels)))
        self._times, self._unit_sd = times - times[self._first][self._scale], unit_sd
        self._gaps = np.abs(times[:, None] - times)
        self.undetermined = np.zeros(self._gaps.shape, bool)

    @abstractmethod
    def parameters(self, covariance: Floats) -> Floats:
        """A start whose covariance is near this one."""

    @abstractmethod
    def covariance(self, parameters: Numbers) -> Numbers: ...

    @abstractmethod
    def described(self, parameters: Numbers) -> Numbers:
        """The quantities that users see."""

    def at_boundary(self, described: Floats) -> Flags:
        """An SD of 0 or a correlation of ±1, which has no standard error."""
        return np.asarray(np.abs(described) > 1 - 1e-5)

    def jacobian(self, parameters: Floats) -> Floats:
        return directional_derivatives(self.covariance, parameters, np.eye(self.size))

    def hessian_term(self, parameters: Floats, gradient: Floats) -> Floats:
        steps = _DIFFERENCE * np.eye(self.size)[:, None, :]
        ahead, behind = (self.jacobian(parameters + sign * steps) for sign in (1, -1))
        bend = np.tensordot(ahead - behind, gradient) / (2 * _DIFFERENCE)
        return (bend + bend.T) / 2


class _OneCorrelation(Patterned):
    """An SD for each axis, angles that correlate the scales, and one that sets all the rest.

    Two axes correlate as the product of their scales' correlation and their waves'.
    """

    def __init__(self, times: Floats, unit_sd: Flags, labels: Sequence[object] = ()) -> None:
        super().__init__(times, unit_sd, labels)
        self._sds, count = int((~unit_sd).sum()), len(self._labels)
        self.axes = self._first[:1]
        self.size = self._sds + count * (count - 1) // 2 + 1
        distinct = np.unique(times)
        self._waves, self._lags = len(distinct), self._gaps / np.diff(distinct).min()

    @abstractmethod
    def _correlation(self, angle: Numbers) -> Numbers: ...

    @abstractmethod
    def _angle(self, correlation: float) -> float: ...

    @abstractmethod
    def _powers(self) -> Numbers:
        """(T, T) of the one correlation."""

    def parameters(self, covariance: Floats) -> Floats:
        sd = np.sqrt(covariance.diagonal() + 1e-12)
        correlation, member = covariance / np.outer(sd, sd), np.eye(len(self._labels))[self._scale]
        nearest = correlation[(self._powers() == 1) & (member @ member.T > 0)]
        angle = self._angle(
            float(np.clip(nearest.mean() if nearest.size else 0.5, _INSIDE, 1 - _INSIDE**2))
        )
        together = self._gaps == 0
        among = (
            member.T @ (correlation * together) @ member / (member.T @ together @ member).clip(1)
        )
        rows = (angles_of(row[: at + 1]) for at, row in enumerate(inner_root(among, _INSIDE)))
        return np.concatenate([sd[~self._unit_sd], *rows, [angle]])

    def covariance(self, parameters: Numbers) -> Numbers:
        sd = np.ones((*parameters.shape[:-1], len(self._times)), parameters.dtype)
        sd[..., ~self._unit_sd] = parameters[..., : self._sds]
        root = np.zeros((*sd.shape[:-1], *[len(self._labels)] * 2), parameters.dtype)
        for at in range(len(self._labels)):
            first = self._sds + at * (at - 1) // 2
            root[..., at, : at + 1] = on_sphere(parameters[..., first : first + at])
        rows = (sd * np.where(sd.real < 0, -1, 1))[..., None] * root[..., self._scale, :]
        return np.asarray(rows @ rows.mT * self.described(parameters)[..., None] ** self._powers())

    def described(self, parameters: Numbers) -> Numbers:
        return self._correlation(parameters[..., -1:])


class Autoregressive(_OneCorrelation):
    """The correlation is ρ to the power of the lag, counted in the shortest gap between waves."""

    names = ("autocorrelation",)

    @property
    def _may_be_negative(self) -> bool:
        return bool(np.abs(self._lags - self._lags.round()).max() < 1e-9)

    def _correlation(self, angle: Numbers) -> Numbers:
        return np.asarray(np.sin(angle) if self._may_be_negative else np.exp(-(angle**2)))

    def _angle(self, correlation: float) -> float:
        return float(
            np.arcsin(correlation) if self._may_be_negative else np.sqrt(-np.log(correlation))
        )

    def _powers(self) -> Numbers:
        return np.asarray(self._lags.round().astype(int) if self._may_be_negative else self._lags)


class Compound(_OneCorrelation):
    """Every pair of waves has the same correlation."""

    names = ("correlation",)

    @property
    def _lowest(self) -> float:
        return -1 / (self._waves - 1)

    def _correlation(self, angle: Numbers) -> Numbers:
        return np.asarray(self._lowest + (1 - self._lowest) * np.sin(angle) ** 2)

    def _angle(self, correlation: float) -> float:
        return float(np.arcsin(np.sqrt((correlation - self._lowest) / (1 - self._lowest))))

    def _powers(self) -> Numbers:
        return np.asarray(self._lags > 0, int)


class Growth(Patterned):
    """θ at time t is its wave's mean + intercept + slope × (t − first time) + residual."""

    def __init__(self, times: Floats, unit_sd: Flags, labels: Sequence[object] = ()) -> None:
        super().__init__(times, unit_sd, labels)
        self._span, waves = self._times.max() or 1.0, np.bincount(self._scale)
        self._terms = GrowthTerms(self._labels, unit_sd[self._first], waves)
        self.size, self.names = self._terms.size, self._terms.names
        self.axes = self._first[self._terms.scales]
        member = np.eye(len(waves))[self._scale]
        loadings = np.hstack([member, member * self._times[:, None] / self._span]).T
        loadings *= self._terms.present[:, None]
        residuals = member.T * (waves > 1)[:, None]
        # What multiplies each entry in the lower triangles of the terms' two covariances.
        self._basis = np.concatenate(
            [symmetric_products(loadings), symmetric_products(residuals) * (self._gaps == 0)]
        )

    def _nearest(self, covariance: Floats) -> tuple[Floats, Floats]:
        """The lower triangles of the terms' covariances, by least squares."""
        terms = np.linalg.lstsq(self._basis.reshape(len(self._basis), -1).T, covariance.ravel())[0]
        count = len(self._labels)
        growth, residual = np.zeros((2 * count,) * 2), np.zeros((count,) * 2)
        growth[np.tril_indices(2 * count)], residual[np.tril_indices(count)] = np.split(
            terms, [count * (2 * count + 1)]
        )
        return growth, residual

    def parameters(self, covariance: Floats) -> Floats:
        least = _INSIDE * covariance.diagonal().mean() + 1e-12
        return self._terms.parameters(*self._nearest(covariance), least)

    def covariance(self, parameters: Numbers) -> Numbers:
        both = self._terms.covariances(parameters)
        terms = [each[..., *np.tril_indices(each.shape[-1])] for each in both]
        return np.tensordot(np.concatenate(terms, axis=-1), self._basis, 1)

    def at_boundary(self, described: Floats) -> Flags:
        return self._terms.at_boundary(described, self._span)

    def described(self, parameters: Numbers) -> Numbers:
        return self._terms.described(*self._terms.covariances(parameters), self._span)


def symmetric_products(rows: Floats, pairs: slice = slice(None)) -> Floats:
    """(..., pairs, T, T) of the rows (..., k, T), in the order of a lower triangle."""
    one, other = (each[pairs] for each in np.tril_indices(rows.shape[-2]))
    half = (rows[..., one, :] / (1 + (one == other))[:, None])[..., None] * rows[
        ..., other, None, :
    ]
    return np.asarray(half + half.mT)


class BesideSpecific(Patterned):
    """A pattern for the traits, and a structure of their own for the specific factors."""

    def __init__(self, traits: Patterned, others: Structure, is_specific: Flags) -> None:
        self._traits, self._others, self.size = traits, others, traits.size + others.size
        self._blocks = np.ix_(~is_specific, ~is_specific), np.ix_(is_specific, is_specific)
        self.names, self.axes = traits.names, np.flatnonzero(~is_specific)[traits.axes]
        self.undetermined = np.zeros((len(is_specific),) * 2, bool)
        self.undetermined[self._blocks[1]] = others.undetermined

    def _parts(self, parameters: Numbers) -> list[tuple[Structure, Numbers, Any]]:
        own = np.split(parameters, [self._traits.size])
        return list(zip((self._traits, self._others), own, self._blocks, strict=True))

    def parameters(self, covariance: Floats) -> Floats:
        parts = self._parts(np.zeros(self.size))
        return np.concatenate([part.parameters(covariance[block]) for part, _, block in parts])

    def covariance(self, parameters: Numbers) -> Numbers:
        covariance = np.zeros(self.undetermined.shape)
        for part, own, block in self._parts(parameters):
            covariance[block] = part.covariance(own)
        return covariance

    def jacobian(self, parameters: Floats) -> Floats:
        jacobian = np.zeros((self.size, *self.undetermined.shape))
        for rows, (part, own, block) in zip(
            np.split(jacobian, [self._traits.size]), self._parts(parameters), strict=True
        ):
            rows[:, *block] = part.jacobian(own)
        return jacobian

    def hessian_term(self, parameters: Floats, gradient: Floats) -> Floats:
        parts = self._parts(parameters)
        return np.asarray(
            block_diag(*(part.hessian_term(own, gradient[block]) for part, own, block in parts))
        )

    def described(self, parameters: Numbers) -> Numbers:
        return self._traits.described(parameters[..., : self._traits.size])

    def at_boundary(self, described: Floats) -> Flags:
        return self._traits.at_boundary(described)


PATTERNS: dict[str, type[Patterned]] = {
    "ar1": Autoregressive,
    "compound": Compound,
    "growth": Growth,
}
