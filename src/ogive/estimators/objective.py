"""The marginal likelihood times the prior, as the driver climbs it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.estimators.metric import Metric
from ogive.inference.standard_errors import StandardErrors, standard_errors
from ogive.model.item_prior import ItemPrior
from ogive.model.model import Point
from ogive.posterior.marginal_likelihood import Expectation

# An item is running away when, for its own audience, it is this steep, or when even known θ would
# leave one of its parameters with this standard error.
_RUNAWAY_SLOPE = 12.0
_RUNAWAY_ERROR = 15.0
_LEAP = 0.17  # of the boldest step allowed
_STALE_METRIC = 0.1  # how far things may move, in standard units, before the metric is rebuilt


@dataclass(frozen=True, eq=False)
class Objective:
    expectation: Expectation
    prior: ItemPrior
    inherited_metric: Metric | None = None
    travelled: float = 0.0  # since that metric was built
    leapt: bool = False

    @property
    def values(self) -> Floats:
        return self.expectation.point.values

    @property
    def objective(self) -> float:
        return self.expectation.loglik + self._log_prior[0]

    @property
    def noise(self) -> float:
        return 3e-7 * abs(self.expectation.loglik) + 1e-4

    @cached_property
    def _log_prior(self) -> tuple[float, Floats]:
        point = self.expectation.point
        priors = [self.prior.log_density(point.item_values)]
        priors += [population.log_prior()[:2] for population in point.populations]
        return sum(value for value, _ in priors), np.concatenate([slope for _, slope in priors])

    @cached_property
    def gradient(self) -> Floats:
        items = self.expectation.point.model.items
        gradient = self.expectation.gradient + self._log_prior[1]
        gradient[: items.size] = items.projector @ gradient[: items.size]
        return gradient

    @cached_property
    def metric(self) -> Metric:
        prior = self.prior.information(self.expectation.point.item_values)
        return self.inherited_metric or Metric(self.expectation, prior)

    def solve(self, gradient: Floats) -> Floats:
        return self.metric.solve(gradient)

    def boldness(self, new: Point) -> float:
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
            moves.append(2 * turn + after.shape_distance(before))
        return float(np.max(moves))

    def moved_to(self, new: Point) -> "Objective | None":
        if not (boldness := self.boldness(new)) <= 1:
            return None
        expectation = self.expectation.tables.likelihood.evaluate(new)
        if (travelled := self.travelled + 2 * boldness) > _STALE_METRIC:
            return type(self)(expectation, self.prior, leapt=boldness > _LEAP)
        return type(self)(expectation, self.prior, self.metric, travelled)

    def with_prior(self, prior: ItemPrior) -> "Objective":
        return replace(self, prior=prior, inherited_metric=None, travelled=0.0)

    def standard_errors(self, sandwich: bool = False) -> StandardErrors:
        return standard_errors(self.expectation, self.prior, self.metric.modes, sandwich)

    def runaways(self) -> Flags:
        """Items (items,) whose estimates seem to have no finite limit."""
        point = self.expectation.point
        running = np.zeros(len(point.slopes), bool)
        if self.inherited_metric is None:
            blocks = zip(
                point.standardisers, self.metric.item_covariance.diagonal().matrices, strict=True
            )
            for kind, (standard, covariance) in zip(point.model.items.kinds, blocks, strict=True):
                variance = ((standard @ covariance) * standard).sum(axis=2)
                steep = np.abs(point.standard_items[kind.index[:, 0]]) > _RUNAWAY_SLOPE
                vague = variance.max(axis=1) > _RUNAWAY_ERROR**2
                running[kind.items] = vague | (steep & (variance[:, 0] > 0))
        return running
