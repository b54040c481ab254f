"""The one step from a calibration and answers to the engine's posteriors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import Workers, pooling_property
from ogive.data.covariates.terms import term_values
from ogive.engine.likelihood import Expectation, whole_groups
from ogive.model.build import Specification, build_model, with_repeat_effects
from ogive.model.design import Design, Regressors
from ogive.model.identification import Identification
from ogive.model.item_uncertainty import ItemUncertainty
from ogive.model.model import Model, Point
from ogive.model.population.covariates import Covariates
from ogive.model.population.nested import TwoLevels
from ogive.model.population.random_growth import GrowingPopulation, RandomGrowth
from ogive.model.population.regression import LatentRegression, RegressedPopulation
from ogive.model.real_time import group_visits
from ogive.model.regressors import known_covariates
from ogive.results.calibration import Calibration
from ogive.results.loadings import own_items
from ogive.scoring.bank import Bank
from ogive.scoring.margins import Margins
from ogive.scoring.prior import Prior, prior_of, prior_with


@dataclass(frozen=True, eq=False)
class Sample:
    """Answers under known parameters. The calibration has the design's groups and axes."""

    calibration: Calibration
    design: Design
    workers: Workers
    exact: bool = False  # integrate three axes on a product grid
    known_scores: list[Floats] | None = None  # `expected`, where a fit has found it already
    uncertainty: ItemUncertainty | None = None  # without it, items are as the calibration has them
    fine: bool = False  # with nodes that serve for scores to 1e-6, and for the mass beyond a point

    @cached_property
    def margins(self) -> Margins:
        """Those of the design's slots."""
        return Margins(self.calibration, self.bank, self.design.slot_axis, self.design.slot_item)

    @cached_property
    def own_slots(self) -> Flags:
        """Those whose item counts in its scale's sum."""
        design = self.design
        return own_items(self.calibration)[
            design.slot_item, design.axis_dimension[design.slot_axis]
        ]

    @cached_property
    def bank(self) -> Bank:
        return Bank(self.calibration.items, self.uncertainty)

    @cached_property
    def priors(self) -> list[Prior]:
        return [prior_of(self.calibration, group) for group in range(len(self.design.group_axes))]

    @property
    def moments(self) -> tuple[Floats, Floats]:
        """The population's mean and SD on each axis."""
        mean = np.concatenate([prior.mean for prior in self.priors])
        return mean, np.sqrt(np.concatenate([prior.covariance.diagonal() for prior in self.priors]))

    def marginal(self, axis: int, nodes: int = 161, reach: float = 6.4) -> tuple[Floats, Floats]:
        """Evenly spaced θ on one axis, and its population's share at each."""
        group = int(self.design.axis_group[axis])
        return self.priors[group].marginal(axis - self.design.group_axes[group].start, nodes, reach)

    @cached_property
    def answered(self) -> list[Ints]:
        """For each group, (persons, axes)."""
        return self.design.answer_counts()

    def prior(self, group: int, rows: slice) -> Prior:
        """That of some of a group's persons, given their covariates and their schoolmates."""
        population = self.expectation.point.populations[group]
        schools = self.expectation.tables.schools
        if not (schools or isinstance(population, RegressedPopulation | GrowingPopulation)):
            return self.priors[group]
        (mean, covariance), sd = population.priors(rows), population.sd
        if schools:
            offsets = schools.cavity(group, self.design.group_persons[group][rows]).offsets
            mean, covariance = mean + offsets[0], covariance + offsets[1]
        covariance = covariance[0] if len(covariance) == 1 else covariance
        return prior_with(
            population.mean + sd * mean, covariance * np.outer(sd, sd), self.priors[group].latent
        )

    @pooling_property
    def expectation(self) -> Expectation:
        return self.posteriors()

    @property
    def expected(self) -> list[Floats]:
        """For each group, the EAP, its SE and the SE of its change: (3, persons, axes)."""
        return (
            self.expectation.posteriors.scores if self.known_scores is None else self.known_scores
        )

    def posteriors(self, even_nodes: bool = False) -> Expectation:
        """With `even_nodes`, no axis is sheared, so that likelihoods can be interpolated."""
        design, free = self.design, np.zeros(len(self.design.axis_group), bool)
        if design.regressors and design.regressors.is_fitted_with_gaps:
            design = replace(design, regressors=_regressors(design, self.calibration, self.workers))
        unconstrained = Identification(np.zeros(0, int), free, free)
        groups = self.calibration.groups if self.calibration.nested else ()
        shapes = (np.shape(own.schools.loadings if own.schools else []) for own in groups)
        effects = tuple(np.ones(shape, bool) for shape in shapes if design.responses.schools)
        stated = Specification(self.calibration.latent, school_effects=effects)
        model = build_model(design, unconstrained, stated, self.workers)
        if self.bank.effect_sd.any():
            model = with_repeat_effects(model, self.bank.effect_sd > 0)
        model.uncertainty = self.uncertainty
        likelihood = whole_groups(model, self.workers, self.exact, even_nodes=even_nodes)
        likelihood, point = likelihood.for_scores(), self._point(model)
        likelihood.evaluate(point)  # finds how fine the grids must be
        return (likelihood.finer() if self.fine else likelihood).evaluate(point, precise=True)

    def _point(self, model: Model) -> Point:
        values, bank = np.empty(model.size), self.bank
        for block in model.items.blocks:
            block_of, rank = bank.block_of[block.items], bank.rank[block.items]
            for number in np.unique(block_of).tolist():
                own = block_of == number
                values[block.index[own, : block.curve_width]] = (
                    bank.blocks[number].values[:, rank[own]].T
                )
            values[block.index[:, block.loadings[1:]]] = bank.loadings[
                : len(block.loadings) - 1, block.items
            ].T
            if block.has_effect:
                values[block.index[:, -1]] = bank.effect_sd[block.items]
        values[: model.items.size] = model.items.for_optimiser(values[: model.items.size])
        for group, (family, span) in enumerate(zip(model.families, model.spans, strict=True)):
            prior, saved = self.priors[group], self.calibration.groups[group].regression
            covariance = np.array(saved.residual_covariance) if saved else prior.covariance
            if saved and isinstance(family, RandomGrowth):
                values[span] = saved.parameters(family)
                continue
            values[span] = family.parameters(prior.mean, covariance)
            known = self.calibration.groups[group].schools
            if known and isinstance(family.structure, TwoLevels):
                loadings = np.array(known.loadings)
                within = covariance - loadings @ loadings.T
                values[span][family.spread] = family.structure.joined(within, loadings)
            if saved and isinstance(family, LatentRegression):
                values[span][family.effects] = family.whitened(np.array(saved.coefficients))
            if prior.latent and family.shapes:
                values[span][family.shape] = prior.latent.raw(np.empty(0))
        return model.at(values)


def sample_under(calibration: Calibration, design: Design, workers: Workers, exact: bool) -> Sample:
    """For other persons than those fitted. Their covariates are coded as the fit's were."""
    counts = design.slot_counts + 1e-12  # a slot that nobody answered still has respondents
    design = replace(
        design, slot_counts=counts, regressors=_regressors(design, calibration, workers)
    )
    return Sample(calibration, design, workers, exact)


def _regressors(design: Design, known: Calibration, workers: Workers) -> Regressors | None:
    if known.coding is None:
        return None
    if known.coding.start is not None:
        by_group = [group.regression for group in known.groups]
        visits = group_visits(design, known.coding, None, workers, by_group)
        return Regressors(known.coding, (None,) * len(visits), visits)
    values, groups = term_values(known.coding, design.responses), list[Covariates | None]()
    for group, persons, axes in zip(
        known.groups, design.group_persons, design.group_axes, strict=True
    ):
        saved = group.regression
        groups.append(
            known_covariates(design, saved, values, persons, axes, workers) if saved else None
        )
    return Regressors(known.coding, tuple(groups))
