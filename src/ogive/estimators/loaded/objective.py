"""The loaded model as the driver climbs it, with the outer product of scores as its metric."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.compute.matrices import positive
from ogive.compute.threads import pooling_property
from ogive.estimators.loaded.chart import LoadedChart
from ogive.estimators.objective import Objective
from ogive.inference.full_covariance import invert_information
from ogive.model.item_parameters import ItemBlocks
from ogive.model.item_prior import WEAK_SLOPE
from ogive.model.loadings import LoadedModel
from ogive.model.model import Point
from ogive.posterior.batch import Batch
from ogive.posterior.loaded import LoadedExpectation

_RUNAWAY_LOADING = 12.0
# An effect's SD has no finite estimate where answers never go back, as with a child's milestones.
# Its prior is flat up to this, and normal beyond.
LARGEST_FREE_SD = 4.0
_BEYOND_SD = 0.25
_FEW_ANSWERS = 2.0  # information, in standard units


@dataclass(frozen=True, eq=False)
class OuterMetric:
    information: Floats  # without the share that is added to make it safe to step by
    inverse: Floats
    item_covariance: ItemBlocks

    def solve(self, gradient: Floats) -> Floats:
        return self.inverse @ gradient


@dataclass(frozen=True, eq=False)
class LoadedObjective(Objective):
    expectation: LoadedExpectation

    @property
    def model(self) -> LoadedModel:
        return self.expectation.likelihood.outer

    @property
    def capped(self) -> Flags:
        """(extras,) effects' SDs that the prior holds back."""
        large = np.abs(self.values[self.model.extras]) > LARGEST_FREE_SD
        return np.asarray(self.model.is_effect & large)

    @cached_property
    def _extra_prior(self) -> tuple[Floats, Floats]:
        """The mean and precision of the prior on the further loadings and the effects' SDs."""
        extras, model, beyond = self.values[self.model.extras], self.model, self.capped
        weak = (self.prior.held | self.prior.stated.weak)[model.extra_item] & ~model.is_effect
        precision = weak / WEAK_SLOPE[1] ** 2 + beyond / _BEYOND_SD**2
        return np.copysign(LARGEST_FREE_SD * beyond, extras), precision

    @cached_property
    def _log_prior(self) -> tuple[float, Floats]:
        (value, gradient), (mean, precision) = super()._log_prior, self._extra_prior
        gap = self.values[self.model.extras] - mean
        return value - float(precision @ gap**2) / 2, np.concatenate([gradient, -precision * gap])

    def prior_information(self) -> Floats:
        information = np.diag(np.r_[np.zeros(self.model.extras.start), self._extra_prior[1]])
        self.prior.information(self.expectation.point.item_values).add_to(information)
        return information

    @pooling_property
    def metric(self) -> OuterMetric:  # type: ignore[override]
        if isinstance(self.inherited_metric, OuterMetric):
            return self.inherited_metric
        model, point = self.model, self.expectation.point

        def products(batches: Iterator[tuple[Batch, Floats]]) -> Floats:
            rooted = (scores * np.sqrt(batch.weight)[:, None] for batch, scores in batches)
            return sum((each.T @ each for each in rooted), np.zeros((model.size,) * 2))

        own = sum(self.expectation.map_scores(products), np.zeros((model.size,) * 2))
        information = self.expectation.likelihood.workers.pooled(own) + self.prior_information()
        # Scores vanish at a boundary. There the curvature of the parameterisation is all there is.
        gradients = zip(
            point.populations, self.expectation.moment_gradients, model.spans, strict=True
        )
        for population, gradient, span in gradients:
            information[span, span] += positive(population.bend(gradient), 0.0)
        effects = model.extras.start + np.flatnonzero(model.is_effect)
        information[effects, effects] += np.abs(self.gradient[effects] / self.values[effects])

        ridge = model.items.blocks([1e-6 * each.mT @ each for each in point.standardisers])
        blocks = ItemBlocks.diagonal_of(model.items.kinds, information) + ridge
        inverse = invert_information(model, information + self._padding(information))
        return OuterMetric(information, inverse, blocks.inverse())

    def _padding(self, information: Floats) -> Floats:
        """What the outer product misses with few persons, or of an answer that few gave.

        It is added in the chart's coordinates, where it does not stiffen a chain of anchors.
        """
        model, chart = self.model, LoadedChart(self.expectation.point)
        to_chart = np.array([chart.step(unit) for unit in np.eye(model.size)]).T
        back = np.linalg.inv(to_chart)
        share = min(1.0, model.size / model.design.responses.person_count) ** 2
        least = np.full(model.size, _FEW_ANSWERS)
        least[model.items.size : model.extras.start] = 1e-6
        diagonal = share * ((information @ back) * back).sum(axis=0) + least
        return np.asarray((to_chart.T * diagonal) @ to_chart)

    def boldness(self, new: Point) -> float:
        old, extras = self.values[self.model.extras], new.values[self.model.extras]
        moved = np.abs(extras - old) / (1 + np.abs(old) / 4)
        return max(super().boldness(new), float(moved.max(initial=0.0)))

    def runaways(self) -> Flags:
        running = super().runaways()
        running[
            self.model.extra_item[np.abs(self.values[self.model.extras]) > _RUNAWAY_LOADING]
        ] = True
        return running
