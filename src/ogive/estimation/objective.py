"""The marginal likelihood times the prior, as the optimiser climbs it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.compute.threads import pooling_property
from ogive.engine.likelihood import Expectation
from ogive.engine.planes import on_planes
from ogive.estimation.outer_product import OuterProduct
from ogive.estimation.preconditioner import Preconditioner
from ogive.estimation.reparameterisation import Reparameterisation
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_prior import ItemPrior
from ogive.model.model import Point

# An item is running away when, for its own respondents, it is this steep, or when even known θ
# would leave one of its parameters with this standard error.
_RUNAWAY_SLOPE = 12.0
_RUNAWAY_ERROR = 15.0
_LONG_STEP = 0.17  # of the longest step allowed
_STALE_PRECONDITIONER = 0.1  # the move, in standard units, after which it is rebuilt
_QUICK_EVALUATIONS = 1e7  # in a pass of quadrature


@dataclass(frozen=True, eq=False)
class Correction:
    """The exact log-likelihood less EP's, as a linear function of the parameters near `values`.

    Where the likelihood is flat that would lead on for ever, so the objective also has a weak pull
    back to `values`: half the squared distance.
    """

    values: Floats
    gap: float
    gradient: Floats
    parts: Flags  # those that it covers
    moves: bool  # the estimates, and not the log-likelihood alone


@dataclass(frozen=True, eq=False)
class Objective:
    expectation: Expectation
    prior: ItemPrior
    correction: Correction | None = None
    inherited_preconditioner: Preconditioner | OuterProduct | None = None
    travelled: float = 0.0  # since that preconditioner was built
    followed_long_step: bool = False

    @property
    def values(self) -> Floats:
        return self.expectation.point.values

    @property
    def objective(self) -> float:
        away = self.values - self.correction.values if self.correction else np.zeros(0)
        return self.loglik + self._log_prior[0] - float(away @ away) / 2

    @property
    def loglik(self) -> float:
        if (own := self.correction) is None:
            return self.expectation.loglik
        return self.expectation.loglik + own.gap + float(own.gradient @ (self.values - own.values))

    @property
    def noise(self) -> float:
        return 3e-7 * abs(self.expectation.loglik) + 1e-4

    @cached_property
    def _log_prior(self) -> tuple[float, Floats]:
        point = self.expectation.point
        priors = [self.prior.log_density(point.item_values)]
        priors += [population.log_prior[:2] for population in point.populations]
        return sum(value for value, _ in priors), np.concatenate([slope for _, slope in priors])

    @property
    def engine_gradient(self) -> Floats:
        return self.expectation.gradient + self._log_prior[1]

    @cached_property
    def gradient(self) -> Floats:
        point, items = self.expectation.point, self.expectation.point.model.items
        gradient = point.pull_back(self.engine_gradient)
        if self.correction:
            gradient += self.correction.gradient - (self.values - self.correction.values)
        gradient[: items.size] = items.projector @ gradient[: items.size]
        return gradient

    def gradient_at(self, values: Floats, precise: bool) -> Floats:
        likelihood = self.expectation.tables.likelihood
        return Objective(
            likelihood.evaluate(likelihood.model.at(values), precise), self.prior
        ).gradient

    def exact_gradient(self) -> Callable[[Floats, bool], Floats] | None:
        """Like `gradient_at`, by quadrature. None unless this is quadrature's maximum, or if the
        passes are slow and every curve is log-concave, so that EP's information is close."""
        if not (self.correction and self.correction.moves):
            return None
        point, likelihood = self.expectation.point, self.expectation.tables.likelihood
        planes = None if self.prior.distribution else on_planes(likelihood, point)
        pairs = zip(likelihood.parts, self.correction.parts, strict=True)
        rules = [part.quadrature(point) if is_covered else None for part, is_covered in pairs]
        is_slow = sum(rule.evaluations for rule in rules if rule) > _QUICK_EVALUATIONS
        if is_slow and not (planes or any(k.family.asymptotes for k in point.model.items.blocks)):
            return None

        def gradient(values: Floats, _: bool) -> Floats:
            new = point.model.at(values)
            exact = planes.evaluate(new) if planes else likelihood.evaluate_exactly(new, rules)
            return Objective(exact, self.prior).gradient

        return gradient if planes or any(rules) else None

    @pooling_property
    def preconditioner(self) -> Preconditioner | OuterProduct:
        if self.inherited_preconditioner:
            return self.inherited_preconditioner
        point = self.expectation.point
        chosen = OuterProduct if point.model.sites.are_many else Preconditioner
        return chosen(self.expectation, self.prior.information(point.item_values))

    @property
    def modes(self) -> Floats:
        return self.preconditioner.modes

    def solve(self, gradient: Floats) -> Floats:
        return self.preconditioner.solve(gradient)

    def covariance_given_scores(self) -> tuple[BlockMatrix, Floats]:
        prior = self.prior.information(self.expectation.point.item_values)
        return Preconditioner(self.expectation, prior).covariance()

    def step_length(self, new: Point) -> float:
        """The length of a move, where 1 is the longest that is worth a pass."""
        old = self.expectation.point
        if not new.is_ordered:
            return np.inf
        unit = np.maximum(old.sd, 0.5 / np.abs(old.slopes).max())
        items = np.abs(new.standard_items - old.standard_items)
        moves = [
            (items / (1 + np.abs(old.standard_items) / 4)).max() / 2,
            (np.abs(new.mean - old.mean) / unit).max() / 3,
            (np.abs(new.sd - old.sd) / unit).max() * 1.5,
        ]
        for after, before in zip(new.populations, old.populations, strict=True):
            turn = np.abs(after.correlation - before.correlation).max(initial=0.0)
            moves.append(2 * turn + after.distance(before))
        return float(np.max(moves))

    def moved_to(self, new: Point) -> "Objective | None":
        if not (step_length := self.step_length(new)) <= 1:
            return None
        expectation = self.expectation.at(new)
        if (travelled := self.travelled + 2 * step_length) > _STALE_PRECONDITIONER:
            return Objective(
                expectation,
                self.prior,
                self.correction,
                followed_long_step=step_length > _LONG_STEP,
            )
        return Objective(expectation, self.prior, self.correction, self.preconditioner, travelled)

    def with_prior(self, prior: ItemPrior) -> "Objective":
        return replace(self, prior=prior, inherited_preconditioner=None, travelled=0.0)

    def runaways(self) -> Flags:
        """Items (items,) whose estimates seem to have no finite limit."""
        point = self.expectation.point
        items, running = point.model.items, np.zeros(len(point.slopes), bool)
        for block in items.blocks:
            steep = np.abs(point.standard_items[block.index[:, block.loadings]]) > _RUNAWAY_SLOPE
            if steep.any():
                running[block.items] = (steep & items.moves[block.index[:, block.loadings]]).any(1)
        if self.inherited_preconditioner is None:
            covariances = self.preconditioner.item_covariance.diagonal().matrices
            for block, standard, covariance in zip(
                items.blocks, point.standardisers, covariances, strict=True
            ):
                variance = ((standard @ covariance) * standard).sum(axis=2)[:, : block.curve_width]
                variance *= point.model.design.copies[block.items, None]
                running[block.items] |= variance.max(axis=1) > _RUNAWAY_ERROR**2
        return running


@dataclass(frozen=True, eq=False)
class Reparameterised:
    """An objective as the optimiser sees it."""

    inner: Objective
    inherited_map: Reparameterisation | None = None  # where the inner preconditioner was built

    @cached_property
    def _map(self) -> Reparameterisation:
        return Reparameterisation(self.inner.expectation.point)

    @cached_property
    def _preconditioned_map(self) -> Reparameterisation:
        return self.inherited_map or self._map

    @cached_property
    def values(self) -> Floats:
        return self._map.coordinates()

    @property
    def objective(self) -> float:
        return self.inner.objective

    @property
    def noise(self) -> float:
        return self.inner.noise

    @property
    def followed_long_step(self) -> bool:
        return self.inner.followed_long_step

    @cached_property
    def gradient(self) -> Floats:
        return self._map.gradient(self.inner.gradient)

    def solve(self, gradient: Floats) -> Floats:
        mapping = self._preconditioned_map
        return mapping.step(self.inner.solve(mapping.parameter_gradient(gradient)))

    def moved(self, step: Floats) -> "Reparameterised | None":
        inner = self.inner.moved_to(self._map.point_at(self.values + step))
        if inner is None:
            return None
        return Reparameterised(
            inner, self._preconditioned_map if inner.inherited_preconditioner else None
        )
