"""One group's persons under real time, with no matrix over pairs of visits in a pass."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.lanes import LANES
from ogive.compute.threads import Workers
from ogive.engine.batch import Batch
from ogive.engine.part import Part
from ogive.engine.propagation import Propagation
from ogive.engine.quadrature import Quadrature
from ogive.engine.sums import Sums
from ogive.engine.visit_propagation import propagate_visits
from ogive.model.model import Model, Point
from ogive.model.population.random_growth import GrowingPopulation

_SLACK = 0.02  # see Propagation


class VisitBatch(Batch):
    """Its posteriors are kept as the kernel has them, and `curvature` is NaN."""

    def __init__(self, *fields: Any, **named: Any) -> None:
        super().__init__(*fields, **named)
        object.__setattr__(self, "curvature", np.broadcast_to(np.nan, self.curvature.shape))

    @property
    def population(self) -> GrowingPopulation:
        assert isinstance(self.grid.population, GrowingPopulation)
        return self.grid.population

    @cached_property
    def rows(self) -> Ints:
        assert self.grid.row is not None
        return self.grid.row[self.persons]

    @cached_property
    def prior_means(self) -> Floats:
        return self.population.centred_means(self.rows)

    @cached_property
    def outputs(self) -> tuple[Floats, Floats, Floats]:
        """The kernel's `score`, `systems` and `posterior`."""
        links, (persons, _, scales) = self.grid.links, (shape := self.prior_means.shape)
        shared = 2 * scales + (len(links.run_start) - 1 if links and links.has_effects else 0)
        posterior = np.empty((persons, shared + 1, shared))
        return np.empty(shape), np.empty((*shape, shared + scales + 1)), posterior

    def _factors(self) -> tuple[Floats, Floats, Floats]:
        """Each visit's regression on the shared variables, its residual, and their covariance."""
        _, systems, posterior = self.outputs
        shared = posterior.shape[2]
        return systems[..., :shared], systems[..., shared:-1], posterior[:, :-1]

    def moment_scores(self) -> Floats:
        """With the score s and the curvature C in θ's means, a covariance Σ has ½ (ssᵀ − C)."""
        own, score, (slopes, left, covariance) = self.population, self.outputs[0], self._factors()
        (persons, visits, scales), precision = score.shape, own.precision
        times, each = own.family.visits.times[self.rows], np.arange(scales)
        powers = np.stack([np.ones_like(times), times], axis=1)  # (n, 2, visits)
        gap = -slopes
        gap[..., each, each] += 1
        gap[..., each, scales + each] += times[..., None]
        # C is block diagonal, less HVHᵀ with H = precision × gap.
        by_power = (powers @ gap.reshape(persons, visits, -1)).reshape(persons, 2, scales, -1)
        summed = (precision @ by_power).reshape(persons, 2 * scales, -1)
        on_growth = summed[..., : 2 * scales] - summed @ covariance @ summed.mT
        carried = (gap.reshape(persons, visits * scales, -1) @ covariance).reshape(gap.shape)
        unknown = left.sum(axis=1) + np.einsum("nvsd,nvtd->nst", carried, gap)
        on_residual = visits * precision - precision @ unknown @ precision
        pull = (powers @ score).reshape(persons, -1, 1)
        by_growth, by_residual = pull * pull.mT - on_growth, score.mT @ score - on_residual
        return own.moment_scores(self.rows, score, by_growth / 2, by_residual / 2)

    def posterior_moments(self) -> tuple[Floats, Floats]:
        own, (slopes, left, covariance) = self.population, self._factors()
        wave, scale = own.family.visits.wave, own.family.visits.scale
        on_axes = slopes[:, wave, scale] / own.sd[:, None]
        mean = (on_axes @ self.outputs[2][:, -1, :, None])[..., 0]
        whole = on_axes @ covariance @ on_axes.mT
        one, other = np.nonzero(wave[:, None] == wave)
        units = own.sd[one] * own.sd[other]
        whole[:, one, other] += left[:, wave[one], scale[one], scale[other]] / units
        return mean + self.outputs[1][:, wave, scale, -1] / own.sd, whole

    def whole_curvature(self) -> Floats:
        """(n, T, T) what `curvature` would hold, at a cost that is cubic in the visits."""
        precision = np.linalg.inv(self.priors[1])
        return np.asarray(precision - precision @ self.posterior_moments()[1] @ precision)


class VisitPropagation(Propagation):
    def integrate(self, batch: Batch, persons: Ints, precise: bool) -> None:
        assert isinstance(batch, VisitBatch)
        grid, own, links = batch.grid, batch.population, batch.grid.links
        visits, axes, (score, systems, posterior) = own.family.visits, len(own.sd), batch.outputs
        shared, scales = posterior.shape[2], score.shape[2]
        axis = links.variable if links else np.arange(axes)[:, None]
        variable, per_sd = np.append(shared + visits.scale, 0)[axis], np.append(1 / own.sd, 1)[axis]
        if links:
            variable = np.where(axis == axes, 2 * scales + links.run[:, None], variable)
        direction, wave = per_sd * (links.direction if links else 1), visits.wave[axis[:, 0]]
        order = np.argsort(wave, kind="stable")
        visit_start = np.searchsorted(wave[order], np.arange(score.shape[1] + 1))
        prior = np.zeros((shared + scales + 2, LANES * -(-(shared + scales) // LANES)))
        prior[:shared, :shared] = np.eye(shared)
        prior[: 2 * scales, : 2 * scales] = own.growth
        propagate_visits(persons, grid.plan.start, grid.nodes, grid.plan.spacing, order,
                         visit_start, variable, direction, per_sd, prior, own.precision,
                         batch.prior_means, visits.times[batch.rows], own.widest(batch.rows),
                         np.empty_like(prior), self.slack * (not precise), batch.present, batch.low,
                         batch.high, batch.memory, batch.likelihood, batch.weights, batch.loglik,
                         score, systems, posterior)  # fmt: skip
        batch.score[:] = score[:, visits.wave, visits.scale] * own.sd


class VisitPart(Part):
    """Derivatives are summed person by person, in the population's own few moments.

    Either the visits or the repeat effects are eliminated, whichever leaves the smaller state.
    """

    def __init__(self, model: Model, axes: range, workers: Workers, needs_curvature: bool) -> None:
        design, sites = model.design, model.sites
        group, terms = design.axis_group[axes[0]], 0 if sites.are_axes else sites.variable.shape[1]
        family, runs = model.families[group], sites.run[sites.design.group_axes[group]]
        state = 3 * len(np.unique(design.axis_dimension[axes])) + len(np.unique(runs)) - 1
        self._by_visit = state < len(axes) and not (needs_curvature or family.latent or family.gaps)
        integrator = VisitPropagation(terms) if self._by_visit else Propagation(terms)
        integrator.slack = _SLACK
        super().__init__(model, axes, integrator, workers)
        self.batch_kind = VisitBatch if self._by_visit else Batch
        self.moments, self._row = np.arange(family.moments), design.row_in_group
        # No curvature is summed, so patterns of attendance need not be told apart.
        self.missing = replace(self.missing, weight=self.missing.weight.sum(keepdims=True))

    def quadrature(self, point: Point) -> Quadrature | None:
        return None if self._by_visit else super().quadrature(point)

    def add_terms(self, sums: Sums, batch: Batch, missing_pattern: Ints) -> None:
        sums.loglik += batch.weight @ batch.loglik + batch.class_loglik
        sums.tally += batch.weight @ batch.moment_scores()

    def moment_gradient(self, sums: Sums) -> Floats:
        return np.asarray(sums.tally)
