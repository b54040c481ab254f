"""The one step from a calibration and answers to the engine's posteriors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.compute.threads import Workers, pooling_property
from ogive.data.responses import REPEAT_SD, Item
from ogive.data.terms import term_values
from ogive.estimators.job import Job
from ogive.estimators.marginal import build_model, whole_groups
from ogive.model.design import Design, Regressors
from ogive.model.identification import Identification
from ogive.model.loadings import LoadedModel, needs_loadings
from ogive.model.model import Model, Point
from ogive.model.regressors import variables_of
from ogive.options import Options
from ogive.population.non_normal import NonNormal
from ogive.population.regression import Regressed, RegressedPopulation
from ogive.posterior.loaded import LoadedLikelihood
from ogive.posterior.marginal_likelihood import Expectation, MarginalLikelihood
from ogive.posterior.part import Part
from ogive.posterior.propagation import Propagation
from ogive.posterior.scores import expected_scores
from ogive.results.calibration import Calibration
from ogive.results.score_table import answer_counts
from ogive.scoring.bank import Bank
from ogive.scoring.prior import Prior, prior_of, prior_with


@dataclass(frozen=True, eq=False)
class Sample:
    """Answers under known parameters. The calibration has the design's groups and axes."""

    calibration: Calibration
    design: Design
    workers: Workers
    exact: bool = False  # integrate three axes on a product grid
    known_scores: list[Floats] | None = None  # `expected`, where a fit has found it already

    @cached_property
    def loaded(self) -> bool:
        """The engine's tables then run over sites, and are no functions of θ."""
        return needs_loadings(self.calibration.items)

    @cached_property
    def bank(self) -> Bank:
        return Bank(self.calibration.items)

    @cached_property
    def priors(self) -> list[Prior]:
        return [prior_of(self.calibration, group) for group in range(len(self.design.group_axes))]

    @property
    def moments(self) -> tuple[Floats, Floats]:
        """The population's mean and SD on each axis."""
        mean = np.concatenate([prior.mean for prior in self.priors])
        return mean, np.sqrt(np.concatenate([prior.covariance.diagonal() for prior in self.priors]))

    @cached_property
    def answered(self) -> list[Ints]:
        """For each group, (persons, axes)."""
        return answer_counts(self.design)

    def prior(self, group: int, rows: slice) -> Prior:
        """That of some of a group's persons, given their covariates."""
        population = self.expectation.point.populations[group]
        if not isinstance(population, RegressedPopulation):
            return self.priors[group]
        (mean, covariance), sd = population.priors(rows), population.sd
        covariance = covariance[0] if len(covariance) == 1 else covariance
        return prior_with(population.mean + sd * mean, covariance * np.outer(sd, sd))

    @pooling_property
    def expectation(self) -> Expectation:
        return self.posteriors()

    @pooling_property
    def expected(self) -> list[Floats]:
        """For each group, the EAP, its SE and the SE of its change: (3, persons, axes)."""
        if self.known_scores is not None:
            return self.known_scores
        scores = expected_scores(self.expectation)
        return [
            scores.get(group, np.zeros((3, len(persons), 0)))
            for group, persons in enumerate(self.design.group_persons)
        ]

    def posteriors(self, even_nodes: bool = False) -> Expectation:
        """With `even_nodes`, no axis is sheared, so that likelihoods can be interpolated."""
        design = self.design
        if self.loaded:
            known = self.calibration.items, self.bank.loadings.T
            items = tuple(map(_with_loadings, design.responses.items, *known))
            design = replace(design, responses=replace(design.responses, items=items))
        free = np.zeros(len(design.axis_group), bool)
        unconstrained = Identification(np.zeros(0, int), free, free)
        options = Options(latent=self.calibration.latent)
        job = Job(design, unconstrained, options, self.workers, lambda status: None)
        parts = [
            Part(design, part.axes.tolist(), Propagation(), self.workers)
            if even_nodes and len(part.axes) == 2 and not design.regressors
            else part
            for part in whole_groups(job, self.exact and not even_nodes)
        ]
        model = build_model(job, parts)
        if self.loaded:
            model = LoadedModel(model, np.zeros(len(design.used), bool))
            likelihood: MarginalLikelihood = LoadedLikelihood(model, parts, self.workers)
        else:
            likelihood = MarginalLikelihood(model, parts, self.workers)
        point = self._point(model)
        likelihood.evaluate(point)  # finds how fine the grids must be
        return likelihood.evaluate(point, precise=True)

    def _point(self, model: Model) -> Point:
        values = np.empty(model.size)
        for kind in model.items.kinds:
            shelf_of, rank = self.bank.shelf_of[kind.items], self.bank.rank[kind.items]
            for number in np.unique(shelf_of).tolist():
                own = shelf_of == number
                values[kind.index[own]] = self.bank.shelves[number].values[:, rank[own]].T
        for group, (family, span) in enumerate(zip(model.families, model.spans, strict=True)):
            prior, saved = self.priors[group], self.calibration.groups[group].regression
            if saved and isinstance(family, Regressed):
                known = np.array(saved.residual_covariance), np.array(saved.coefficients)
                values[span] = family.with_terms(prior.mean, *known)
                continue
            values[span] = family.parameters(prior.mean, prior.covariance)
            if isinstance(family, NonNormal) and prior.latent and len(family.latent.start):
                values[span][-len(family.latent.start) :] = prior.latent.raw(np.empty(0))
        return model.at(values)


def sample_under(calibration: Calibration, design: Design, workers: Workers, exact: bool) -> Sample:
    """For other persons than those fitted. Their covariates are coded as the fit's were."""
    counts = design.slot_counts + 1e-12  # a slot that nobody answered still has an audience
    design = replace(design, slot_counts=counts, regressors=_regressors(design, calibration))
    return Sample(calibration, design, workers, exact)


def _regressors(design: Design, known: Calibration) -> Regressors | None:
    if known.coding is None:
        return None
    values, groups = term_values(known.coding, design.responses), []
    for group, persons, axes in zip(
        known.groups, design.group_persons, design.group_axes, strict=True
    ):
        if saved := group.regression:
            own = variables_of(values[persons], design.axis_wave[axes], np.array(saved.variable))
        groups.append(saved.covariates(own) if saved else None)
    return Regressors(known.coding, tuple(groups))


def _with_loadings(item: Item, known: Item, loadings: Floats) -> Item:
    """Fix the calibration's effect and further loadings, which the model then takes as given."""
    names = [REPEAT_SD]
    if len(item.dimensions) > 1 and known.fixed.get("a") != 1:
        names.append("a")  # or an item of a one-parameter model would be given a loading of 1
    given = {name: value for name, value in known.fixed.items() if name in names}
    given |= {f"a{term + 1}": loadings[term - 1] for term in range(1, len(item.dimensions))}
    return replace(item, fixed={**item.fixed, **given})
