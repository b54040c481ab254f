"""A normal population whose mean, and perhaps covariance, depends on covariates.

The parameters are a normal population's, for the residual, and then the coefficients of the centred
and whitened terms, or as many combinations of them as common terms leave free. A unit SD holds for
the total, so the whole scale is shrunk until it does.

`covariance` and `jacobian` describe the total. Posteriors see the residual: their moments are the
means, the residual covariance and the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.model.population.covariates import Covariates
from ogive.model.population.gaps import Gaps, GapTerms
from ogive.model.population.latent import Latent
from ogive.model.population.own_times import OwnTimes
from ogive.model.population.population import Population, PopulationModel, Structure

_RESIDUAL_RIDGE = 1e-5  # of the total variance: the finest grid still resolves that


class LatentRegression(PopulationModel):
    covariates: Covariates

    def __init__(
        self,
        zero_mean: Flags,
        structure: Structure,
        covariates: Covariates,
        unit_sd: Flags,
        scale: Ints,
        latent: Latent | None = None,
        own_times: OwnTimes | None = None,
    ) -> None:
        self.ties = covariates.ties(scale)
        super().__init__(zero_mean, structure, latent, self.ties.shape[1])
        self.add_gaps(covariates.gaps)
        self.covariates, self.own_times = covariates, own_times
        axes = self.axes
        self.moments += len(self.ties) - self.ties.shape[1]
        self.on_axis = np.eye(axes)[covariates.axis]  # (coefficients, T)
        self.unit_variances = np.flatnonzero(unit_sd) * (axes + 1)  # in a flattened covariance
        self.shrunk = 1.0 * (scale[:, None] == scale[unit_sd])  # (T, units)
        pairs = (self.shrunk[:, None] + self.shrunk).reshape(axes**2, self.shrunk.shape[1])
        # How often each unit enters the covariances, and then the coefficients.
        self.powers = np.vstack([pairs, self.shrunk[covariates.axis]])

    @cached_property
    def on_gaps(self) -> Floats:
        """(T, U, coefficients) how each coefficient loads the axes on the unknown coordinates."""
        assert self.gaps is not None
        return self.on_axis.T[:, None] * (self.gaps.of_lacked.T @ self.covariates.whitener)

    def whitened(self, coefficients: Floats) -> Floats:
        """Their parameters, from the coefficients (T, terms)."""
        own = self.covariates
        return np.asarray(np.linalg.solve(own.to_terms, coefficients[own.kept]) @ self.ties)

    def at(self, values: Floats) -> "RegressedPopulation":
        raw, effects = super().at(values), self.ties @ values[self.effects]
        loadings = self.on_axis * effects[:, None]
        if raw.gaps:
            whitener = self.covariates.whitener
            shared = whitener.T @ (raw.gaps.covariance @ (whitener @ loadings))
        else:
            shared = self.covariates.whitened_covariance @ loadings
        total = raw.covariance + loadings.T @ shared
        factors = np.exp(-self.powers @ np.log(total.ravel()[self.unit_variances]) / 2)
        on_pairs, on_effects = np.split(factors, [total.size])
        on_pairs = on_pairs.reshape(total.shape)
        return RegressedPopulation(
            self, values, raw.mean, total * on_pairs, raw.covariance * on_pairs,
            effects * on_effects, raw, shared, factors,
        )  # fmt: skip


@dataclass(frozen=True, eq=False)
class RegressedPopulation(Population):
    family: LatentRegression
    residual: Floats  # (T, T)
    effects: Floats  # (coefficients,) of the whitened terms
    # Before shrinking: the residual's population, and the terms' covariances with the axes.
    raw: Population
    shared: Floats  # (coefficients, T)
    factors: Floats  # (T² + coefficients,) by which they were shrunk

    @cached_property
    def correlation(self) -> Floats:
        """What a posterior takes for it: the residual covariance in standard units."""
        return self.residual / np.outer(self.sd, self.sd) + _RESIDUAL_RIDGE * np.eye(len(self.sd))

    @cached_property
    def _standard_loadings(self) -> Floats:
        """(D, T) of the centred variables."""
        family = self.family
        return family.covariates.whitener @ (family.on_axis * self.effects[:, None]) / self.sd

    @cached_property
    def _by_pattern(self) -> Floats:
        """(patterns, T, T) the residual, plus what unknown covariates add on missed waves."""
        completed = self.family.covariates.completed
        loadings = self._standard_loadings[completed.unknown]
        return self.correlation + loadings.T @ completed.left @ loadings

    @property
    def gaps(self) -> Gaps | None:
        return self.raw.gaps

    @property
    def variables(self) -> Covariates | Gaps:
        """What has their `mean` and `covariance`."""
        return self.gaps or self.family.covariates

    def priors(self, rows: Ints | slice) -> tuple[Floats, Floats]:
        """Some persons' means (n, T) and covariances (n or 1, T, T), in standard units."""
        completed, loadings = self.family.covariates.completed, self._standard_loadings
        if gaps := self.gaps:
            return gaps.sums(rows, loadings), self.correlation + gaps.added_covariance(
                rows, loadings
            )
        centred, covariance = completed.centred[rows], self._by_pattern
        covariance = covariance[completed.pattern[rows]] if len(covariance) > 1 else covariance
        if own := self.family.own_times:
            departures = own.departures(self.residual, centred)
            covariance = covariance + departures / np.outer(self.sd, self.sd)
        return centred @ loadings, covariance

    def sampled_priors(self, rows: slice) -> tuple[Floats, Floats]:
        """The same, given only the variables whose moments are not parameters."""
        if not self.gaps:
            return self.priors(rows)
        mean, covariance = self.gaps.sampled(rows, self._standard_loadings.T)
        return mean, self.correlation + covariance

    def gap_scores(self, terms: GapTerms) -> Floats:
        assert self.gaps is not None
        return self.gaps.scores(terms, self._standard_loadings[None], centred=True)

    def pull_back(self, rows: Ints, derivatives: Floats) -> Floats:
        covariates, gaps, axes = self.family.covariates, self.gaps, self.family.axes
        whitener = covariates.whitener
        own = gaps.sums(rows, whitener) if gaps else covariates.completed.centred[rows] @ whitener
        by_effect = derivatives.take(covariates.axis, axis=2)
        by_effect *= own[:, None, :]
        if gaps:  # a coefficient also widens the prior of those who lack its term
            by_pair = derivatives[..., axes:].reshape(len(rows), -1, axes, axes)
            shared = gaps.with_variables(rows, self._standard_loadings)
            pull = (by_pair + by_pair.mT) @ shared.mT[:, None]  # (n, k, T, U)
            by_effect += np.tensordot(pull, self.family.on_gaps)
        return np.concatenate([derivatives, by_effect], axis=2)

    def with_coefficients(self, rows: Ints, whole: Floats, by_mean: Floats) -> Floats:
        """Border a sum of symmetric matrices in the persons' priors, given each one's rows for the
        means (n, T, T + T²). Without gaps, the coefficients act through those alone."""
        covariates = self.family.covariates
        centred, count = covariates.completed.centred[rows], len(covariates.axis)
        own = [np.flatnonzero(covariates.axis == axis) for axis in range(self.family.axes)]
        terms = [centred @ covariates.whitener[:, each] for each in own]
        border, among = np.empty((count, len(whole))), np.empty((count, count))
        for axis, here in enumerate(own):
            border[here] = terms[axis].T @ by_mean[:, axis]
            for other, there in enumerate(own[: axis + 1]):
                block = terms[axis].T @ (terms[other] * by_mean[:, axis, other, None])
                among[np.ix_(here, there)], among[np.ix_(there, here)] = block, block.T
        return np.block([[whole, border.T], [border, among]])

    def by_variable(self, rows: Ints, weight: Floats, score: Floats, curvature: Floats) -> Floats:
        """(D, T) the weighted sum of persons' derivatives in the variables' standard loadings."""
        weighted = weight[:, None] * score
        if not (gaps := self.gaps):
            return self.family.covariates.completed.centred[rows].T @ weighted
        by_pair = weighted[:, :, None] * score[:, None] - weight[:, None, None] * curvature
        shared = gaps.with_variables(rows, self._standard_loadings)
        widening = gaps.model.of_lacked @ np.tensordot(shared, by_pair, ([0, 2], [0, 1]))
        return np.asarray(gaps.totals(rows, weighted) + widening)

    @cached_property
    def _raw_jacobians(self) -> tuple[Floats, Floats]:
        """Of the residual covariance with the coefficients, and of the explained covariance."""
        axes, count = self.family.axes, len(self.effects)
        own = self.raw.jacobian[axes : axes + axes**2 + count].copy()
        own[axes**2 :, self.family.effects] = self.family.ties
        half = self.family.on_axis.T[:, None, :] * self.shared.T
        explained = (half + half.swapaxes(0, 1)).reshape(axes**2, count) @ self.family.ties
        family = self.family
        explained = np.pad(
            explained, [(0, 0), (family.effects.start, family.size - family.effects.stop)]
        )
        if self.gaps:
            effects = family.on_axis * (family.ties @ self.values[family.effects])[:, None]
            by_gap = self.gaps.moment_jacobians((family.covariates.whitener @ effects).T)[1]
            explained[:, family.gap] = by_gap.reshape(axes**2, -1)
        return own, explained

    @cached_property
    def unit_jacobian(self) -> Floats:
        """(units, size) of the logarithm of the factor by which each scale is shrunk."""
        at = self.family.unit_variances
        own, explained = self._raw_jacobians
        return np.asarray(-(own[at] + explained[at]) * self.factors[at, None] / 2)

    def _shrunk(self, jacobian: Floats, values: Floats) -> Floats:
        factors, powers = self.factors[: len(values)], self.family.powers[: len(values)]
        return np.asarray(factors[:, None] * jacobian + (powers.T * values).T @ self.unit_jacobian)

    @cached_property
    def _values(self) -> Floats:
        return np.concatenate([self.residual.ravel(), self.effects])

    @cached_property
    def residual_jacobian(self) -> Floats:
        """Of the moments that posteriors see."""
        family, raw = self.family, self.raw.jacobian
        means, shapes = raw[: family.axes], raw[len(raw) - family.shapes :]
        own = self._shrunk(self._raw_jacobians[0], self._values)
        return np.vstack([means, own, shapes])

    @cached_property
    def jacobian(self) -> Floats:
        axes, jacobian = self.family.axes, self.residual_jacobian.copy()
        own, explained = self._raw_jacobians
        total = self._shrunk(own[: axes**2] + explained, self.covariance.ravel())
        jacobian[axes : axes + axes**2] = total
        return jacobian

    @cached_property
    def units(self) -> Floats:
        pairs, own = np.outer(self.sd, self.sd).ravel(), self.sd[self.family.covariates.axis]
        return np.concatenate([self.sd, pairs, own, np.ones(self.family.shapes)])

    @cached_property
    def standard_jacobian(self) -> Floats:
        return np.asarray(self.residual_jacobian / self.units[:, None])

    def hessian_term(self, moment_gradient: Floats) -> Floats:
        family, axes, size = self.family, self.family.axes, len(self._values)
        gradient = (moment_gradient / self.units)[axes : axes + size]
        weighted = (gradient * self._values)[:, None] * family.powers
        by_unit, raw_gradient = weighted.sum(axis=0), gradient * self.factors
        mixed = self._raw_jacobians[0].T @ (raw_gradient[:, None] * family.powers)
        among_units = family.powers.T @ weighted + 2 * np.diag(by_unit)
        half = (mixed + self.unit_jacobian.T @ among_units / 2) @ self.unit_jacobian

        # Each unit's variance is itself curved, in the structure and in its axis's coefficients.
        by_variance = np.zeros(axes**2)
        by_variance[family.unit_variances] = -by_unit * self.factors[family.unit_variances] / 2
        in_raw_units = (raw_gradient[: axes**2] + by_variance) * np.outer(
            *[self.raw.sd] * 2
        ).ravel()
        bend = self.raw.hessian_term(np.r_[np.zeros(axes), in_raw_units])
        own = by_variance[family.covariates.axis * (axes + 1)]
        ties = family.ties[own != 0]
        bend[family.effects, family.effects] += 2 * (ties.T * own[own != 0]) @ ties
        return np.asarray(bend + half + half.T)

    def shifts_and_stretches(self) -> Floats:
        family, moves = self.family, super().shifts_and_stretches()
        effects = moves[family.axes + family.axes**2 :][: len(self.effects)]
        effects[:, 1::2] = family.on_axis * self.effects[:, None] / self.sd
        return moves

    def distance(self, other: Population) -> float:
        assert isinstance(other, RegressedPopulation)
        moved = (self.effects - other.effects) ** 2 @ self.family.on_axis
        return super().distance(other) + float(
            (np.sqrt(moved) / np.maximum(self.sd, other.sd)).max()
        )
