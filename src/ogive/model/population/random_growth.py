"""Real time: θ at a visit is terms × coefficients + intercept + slope × time + residual.

The parameters are the coefficients of the centred and whitened terms, those of GrowthTerms and any
shape. A unit SD holds for the total at the start, so the whole scale is shrunk until it does.

Posteriors see few moments, however many visits there are: the coefficients (S, Q), the covariance
of intercepts and slopes (2S, 2S) and that of a visit's residuals (S, S). An axis's mean and SD are
those of the persons who came to that visit, and serve only to place its grid.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Flags, Floats, Ints, Numbers
from ogive.model.population.gaps import GapTerms
from ogive.model.population.growth_terms import GrowthTerms
from ogive.model.population.latent import Latent
from ogive.model.population.patterned import directional_derivatives
from ogive.model.population.population import Population, PopulationModel
from ogive.model.population.unstructured import Unstructured
from ogive.model.population.visits import Visits

_RESIDUAL_RIDGE = 1e-5  # of the variance at the start: the finest grid still resolves that
_DIFFERENCE = 1e-5
# To start from: shares of the variance, the slopes' over the span, and a ridge on coefficients.
_LASTING, _SLOPES, _RIDGE = 0.6, 0.1, 0.02


class RandomGrowth(PopulationModel):
    def __init__(
        self,
        visits: Visits,
        terms: GrowthTerms,
        zero_mean: Flags,
        unit_sd: Flags,
        latent: Latent | None = None,
    ) -> None:
        """The flags (S,) are of each scale at the start."""
        self.visits, self.terms, self.unit_sd, self.latent = visits, terms, unit_sd, latent
        self.axes, self.shapes = len(visits.wave), len(latent.start) if latent else 0
        # It leaves no pair of axes undetermined, and that is all that is asked of a structure here.
        self.structure = Unstructured(np.zeros(self.axes, bool), np.zeros((self.axes,) * 2, bool))
        free = visits.kept.copy()
        free[:, 0] &= ~zero_mean
        # (S × Q, free coefficients) from the parameters to the coefficients of the centred terms.
        self._basis = np.asarray(block_diag(*(_whitener(visits.products, own) for own in free)))
        count = self._basis.shape[1]
        self.effects, self.spread = slice(0, count), slice(count, count + terms.size)
        self.shape = slice(self.spread.stop, self.spread.stop + self.shapes)
        self.schools, self.is_nested = slice(self.spread.stop, self.spread.stop), False
        self.size = self.shape.stop
        self.add_gaps(visits.gaps)
        self.moments = free.size + 5 * len(free) ** 2 + self.shapes

    @cached_property
    def whitener(self) -> Floats:
        """(S × Q, S × Q) from the terms to ones that are orthonormal over the visits, or else 0."""
        visits, count = self.visits, len(self.visits.centre)
        centring = np.eye(count) - np.outer(np.eye(count)[0], visits.centre)
        own = (_whitener(visits.products, kept) @ np.eye(count)[kept] for kept in visits.kept)
        return np.asarray(block_diag(*(centring @ each for each in own)))

    def parts(self, values: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """The coefficients and the two covariances, for parameters on the last axis."""
        visits, lead = self.visits, values.shape[:-1]
        centred = (values[..., self.effects] @ self._basis.T).reshape(*lead, *visits.kept.shape)
        growth, residual = self.terms.covariances(values[..., self.spread])
        explained = self.explained(values, centred * visits.at_start).diagonal(0, -2, -1)
        unit = np.where(self.unit_sd, (1 + explained) ** -0.5, 1.0)[..., None]
        centre = visits.centre + self.static_shift(values) * visits.at_start
        centred[..., 0] -= (centred * centre[..., None, :]).sum(axis=-1)
        twice = np.concatenate([unit, unit], axis=-2)
        return centred * unit, growth * twice * twice.mT, residual * unit * unit.mT

    def explained(self, values: Numbers, weights: Numbers) -> Numbers:
        """(..., k, k) the covariance of sums of the static factors, with weights (..., k, Q)."""
        if not self.gaps:
            return np.asarray(weights @ self.visits.of_static.covariance @ weights.mT)
        root = self.gaps.spread(values[..., self.gap], self.on_variables(weights))[..., 1:]
        return np.asarray(root @ root.mT)

    def static_shift(self, values: Numbers) -> Numbers:
        """(..., Q) how far the static factors' means are from those in `visits`."""
        terms = len(self.visits.at_start)
        if not self.gaps:
            return np.zeros(terms)
        moves = self.gaps.generator(values[..., self.gap])[..., 0]
        return np.asarray(moves @ self.gaps.factor[:terms, self.gaps.free.start - 1 :].T)

    def on_variables(self, weights: Numbers) -> Numbers:
        """From (..., Q) to (..., D): the variables that only predict gaps have no weight."""
        more = len(self.visits.of_variables.mean) - weights.shape[-1]
        return np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, more)])

    def flat_moments(self, values: Numbers) -> Numbers:
        parts = [each.reshape(*values.shape[:-1], -1) for each in self.parts(values)]
        return np.concatenate([*parts, values[..., self.shape]], axis=-1)

    def on_axes(self, growth: Numbers, residual: Numbers, times: Floats) -> Numbers:
        """(..., T, T) the covariance given the terms, at times (..., W)."""
        loadings = self.visits.loadings(times)
        return np.asarray(loadings @ growth @ loadings.mT + self.within(residual[..., None, :, :]))

    def within(self, blocks: Numbers) -> Numbers:
        """(..., T, T) from a matrix (..., W or 1, S, S) for each visit."""
        wave, scale = self.visits.wave, self.visits.scale
        one, other = np.nonzero(wave[:, None] == wave)
        whole = np.zeros((*blocks.shape[:-3], self.axes, self.axes), blocks.dtype)
        whole[..., one, other] = blocks[..., wave[one] % blocks.shape[-3], scale[one], scale[other]]
        return whole

    def attenders(self, values: Numbers) -> tuple[Numbers, Numbers]:
        """The axes' means and covariance. The terms' share of it is counted within visits only."""
        (coefficients, growth, residual), visits = self.parts(values), self.visits
        own, scales, each = visits.by_wave, len(visits.kept), coefficients[..., None, :, :]
        spread = each @ own.covariance[:, :-1, :-1] @ each.mT
        spread += growth[..., None, scales:, scales:] * own.covariance[:, -1:, -1:]
        mean = (coefficients @ own.mean[:, :-1].T)[..., visits.scale, visits.wave]
        return mean, self.on_axes(growth, residual, own.mean[:, -1]) + self.within(spread)

    def parameters(self, mean: Floats, covariance: Floats) -> Floats:
        """A start whose path is near these means, as far as many persons came to their visits."""
        visits, own = self.visits, self.visits.by_wave
        rows = np.zeros((self.axes, *visits.kept.shape))
        rows[np.arange(self.axes), visits.scale] = (own.mean[:, :-1] - visits.centre)[visits.wave]
        rows = rows.reshape(self.axes, -1) @ self._basis
        weighted = rows.T * (own.weight / max(own.weight.sum(), 1e-300))[visits.wave]
        effects = np.linalg.solve(weighted @ rows + _RIDGE * np.eye(len(weighted)), weighted @ mean)
        first = np.searchsorted(visits.scale, np.arange(len(visits.kept)))
        among = covariance[np.ix_(first, first)]
        growth = block_diag(_LASTING * among, _SLOPES * among)
        spread = self.terms.parameters(growth, (1 - _LASTING) * among, 1e-12)
        return self._joined(effects, spread)

    def _joined(self, effects: Numbers, spread: Floats) -> Floats:
        shape = self.latent.start if self.latent else np.zeros(0)
        return np.concatenate([effects, spread, shape, np.zeros(self.size - self.gap.start)])

    def parameters_of(self, coefficients: Floats, growth: Floats, residual: Floats) -> Floats:
        """The inverse of `parts`, where no mean or SD is fixed. Any shape is at its start."""
        centred = coefficients.copy()
        centred[:, 0] += coefficients @ self.visits.centre
        kept = self.visits.kept.ravel()
        effects = np.linalg.solve(self._basis[kept], centred.ravel()[kept])
        spread = self.terms.parameters(growth, residual, 1e-12 * growth.max() + 1e-100)
        return self._joined(effects, spread)

    def at(self, values: Floats) -> "GrowingPopulation":
        return GrowingPopulation(self, values, *self.attenders(values), *self.parts(values))


def _whitener(products: Floats, free: Flags) -> Floats:
    """(Q, free) the combinations of the free terms that are orthonormal over the visits."""
    size = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))[free]
    cosines = products[np.ix_(free, free)] / np.outer(size, size) + 1e-10 * np.eye(len(size))
    return np.asarray(
        np.eye(len(free))[:, free] / size @ np.linalg.inv(np.linalg.cholesky(cosines)).T
    )


@dataclass(frozen=True, eq=False)
class GrowingPopulation(Population):
    family: RandomGrowth
    coefficients: Floats  # (S, Q)
    growth: Floats  # (2S, 2S)
    residual: Floats  # (S, S)

    @cached_property
    def padded_residual(self) -> Floats:
        lasting = self.growth.diagonal()[: len(self.residual)] + self.residual.diagonal()
        return np.asarray(self.residual + np.diag(_RESIDUAL_RIDGE * (lasting + 0.01)))

    @cached_property
    def precision(self) -> Floats:
        """(S, S) of a visit's residuals."""
        return np.asarray(np.linalg.inv(self.padded_residual), float)

    def _standard(self, times: Floats) -> Floats:
        covariance = self.family.on_axes(self.growth, self.padded_residual, times)
        return np.asarray(covariance / np.outer(self.sd, self.sd))

    def covariance_moves(self, rows: Ints) -> Floats:
        """(n, 5S², T, T) of standard priors, in each entry of the growth and then the residual."""
        count = len(self.residual)
        growth, residual = np.hsplit(np.eye(5 * count**2), [4 * count**2])
        growth, residual = (
            growth.reshape(-1, 2 * count, 2 * count),
            residual.reshape(-1, count, count),
        )
        moves = self.family.on_axes(growth, residual, self.family.visits.times[rows][:, None])
        return np.asarray(moves / np.outer(self.sd, self.sd))

    @cached_property
    def correlation(self) -> Floats:
        """What a typical posterior takes for it: the prior at the mean times, in standard units."""
        return self._standard(self.family.visits.by_wave.mean[:, -1])

    def centred_means(self, rows: Ints | slice) -> Floats:
        """(n, W, S) some persons' prior means, less their axes'."""
        centred = self.terms(rows) - self.family.visits.by_wave.mean[:, :-1]
        return np.tensordot(centred, self.coefficients.T, 1)

    def terms(self, rows: Ints | slice) -> Floats:
        """(n, W, Q) with any gaps at their expected values."""
        visits = self.family.visits
        if not self.gaps or visits.in_time is None:
            return visits.terms[rows]
        moved = self.gaps.moved(rows)[:, None, : len(visits.at_start)]
        return np.asarray(visits.terms[rows] + visits.in_time[rows] * moved)

    def gap_loadings(self, rows: Ints | slice) -> Floats:
        """(n, D, T) of some persons' standard axes on the variables."""
        visits = self.family.visits
        assert visits.in_time is not None
        own = visits.in_time[rows][:, visits.wave] * self.coefficients[visits.scale]
        return np.asarray(self.family.on_variables(own).mT / self.sd)

    def gap_scores(self, terms: GapTerms) -> Floats:
        assert self.gaps is not None
        return self.gaps.scores(terms, self.gap_loadings(terms.rows), centred=False)

    def priors(self, rows: Ints | slice) -> tuple[Floats, Floats]:
        visits = self.family.visits
        means = self.centred_means(rows)[:, visits.wave, visits.scale] / self.sd
        covariance = self._standard(visits.times[rows])
        if self.gaps:
            covariance += self.gaps.added_covariance(rows, self.gap_loadings(rows))
        return means, covariance

    def widest(self, rows: Ints) -> Floats:
        """(n,) each person's largest prior variance in standard units, or 1 if that is more."""
        visits, count = self.family.visits, len(self.residual)
        time, own = visits.times[rows][:, visits.wave], visits.scale
        slopes = 2 * self.growth[own, count + own] + time * self.growth[count + own, count + own]
        variance = self.growth[own, own] + self.residual[own, own] + time * slopes
        return np.asarray((variance / self.sd**2).max(axis=1, initial=1.0))

    def moment_scores(
        self, rows: Ints, by_mean: Floats, by_growth: Floats, by_residual: Floats
    ) -> Floats:
        """(n, moments less a shape), given the derivatives in θ's means (n, W, S)."""
        parts = by_mean.mT @ self.terms(rows), by_growth, by_residual
        return np.hstack([each.reshape(len(rows), -1) for each in parts])

    def pull_back(self, rows: Ints, derivatives: Floats) -> Floats:
        visits, axes = self.family.visits, self.family.axes
        rows, flat = rows.repeat(derivatives.shape[1]), derivatives.reshape(-1, axes + axes**2)
        by_mean = np.zeros((len(rows), visits.times.shape[1], len(self.residual)))
        by_mean[:, visits.wave, visits.scale] = flat[:, :axes] / self.sd
        by_pair = flat[:, axes:].reshape(-1, axes, axes) / np.outer(self.sd, self.sd)
        loadings, member = (
            visits.loadings(visits.times[rows]),
            np.eye(len(self.residual))[visits.scale],
        )
        by_residual = member.T @ (by_pair * (visits.wave[:, None] == visits.wave)) @ member
        scores = self.moment_scores(rows, by_mean, loadings.mT @ by_pair @ loadings, by_residual)
        if self.gaps and visits.in_time is not None:  # a coefficient also widens the prior
            shared = self.gaps.with_variables(rows, self.gap_loadings(rows))
            pull = (by_pair + by_pair.mT) @ (shared * self.sd).mT
            by_term = pull @ self.gaps.model.of_lacked[: len(visits.at_start)].T
            by_coefficient = member.T @ (by_term * visits.in_time[rows][:, visits.wave])
            scores[:, : self.coefficients.size] += by_coefficient.reshape(len(rows), -1)
        return scores.reshape(*derivatives.shape[:2], -1)

    @cached_property
    def jacobian(self) -> Floats:
        """Of the axes' means and covariance."""

        def flat(values: Numbers) -> Numbers:
            mean, covariance = self.family.attenders(values)
            return np.hstack([mean, covariance.reshape(len(mean), -1)])

        return directional_derivatives(flat, self.values, np.eye(self.family.size)).T

    @cached_property
    def standard_jacobian(self) -> Floats:
        family = self.family
        return directional_derivatives(family.flat_moments, self.values, np.eye(family.size)).T

    def hessian_term(self, moment_gradient: Floats) -> Floats:
        """Only roughly in the parameters of gaps, where standard errors take differences."""
        family, units = self.family, np.eye(self.family.gap.start, self.family.size)

        def gradient(move: Floats) -> Floats:
            slopes = directional_derivatives(family.flat_moments, self.values + move, units)
            return slopes @ moment_gradient

        bend = np.array([gradient(move) - gradient(-move) for move in _DIFFERENCE * units])
        bend = np.pad(bend + bend.T, (0, family.size - len(units))) / (4 * _DIFFERENCE)
        return np.asarray(bend - self.log_prior[2])

    @property
    def stiffness(self) -> Floats:
        return np.zeros((self.family.size,) * 2)

    def distance(self, other: Population) -> float:
        assert isinstance(other, GrowingPopulation)
        visits, moved = self.family.visits, self.coefficients - other.coefficients
        spread = ((moved @ visits.by_wave.covariance[:, :-1, :-1]) * moved).sum(axis=2).clip(0)
        relative = np.sqrt(spread[visits.wave, visits.scale]) / np.maximum(self.sd, other.sd)
        return super().distance(other) + float(relative.max())
