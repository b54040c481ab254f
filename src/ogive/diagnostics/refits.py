"""The same answers fitted again under another assumption, and what that costs."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from ogive.compute.threads import Workers
from ogive.data.coding.release import release_further
from ogive.data.responses import REPEAT_SD, Responses
from ogive.diagnostics.dependent_scores import any_slot_scores
from ogive.diagnostics.invariance import Invariance
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.subsample import subsample
from ogive.errors import InputError
from ogive.estimation.job import Job
from ogive.estimation.registry import estimator
from ogive.estimation.setup import check_options, design_for, identified
from ogive.options import Options
from ogive.results.calibration import calibration_of
from ogive.results.fitted_model import Analysis
from ogive.scoring.posteriors import Sample

_MOST_ANSWERS_REFITTED = 4_000_000
_COST_OF_EFFECTS = 20  # roughly, as a multiple of a fit with independent repeats
_COST_OF_AXES = 3  # in answers, times the fourth power of a group's axes, for their covariances


def has_dependent_repeats(analysis: Analysis) -> bool:
    return (
        REPEAT_SD in analysis.estimates.items.extras and analysis.options.repeats != "independent"
    )


def settled_options(analysis: Analysis) -> Options:
    """Under --repeats auto, a refit could otherwise choose another model than the fit did."""
    if analysis.estimates.raters:  # no one choice names their effects
        return analysis.options
    repeats = "dependent" if has_dependent_repeats(analysis) else "independent"
    return replace(analysis.options, repeats=repeats)


def affordable_refits(analysis: Analysis, options: Options) -> int:
    """How many take a few seconds in all."""
    design = analysis.design
    stated = any(item.fixed.get(REPEAT_SD) for item in design.responses.items)
    work = design.responses.answer_count
    work *= _COST_OF_EFFECTS if stated or options.rater or options.repeats == "dependent" else 1
    work += _COST_OF_AXES * int((np.bincount(design.axis_group) ** 4).sum())
    return 0 if options.method == "gibbs" else _MOST_ANSWERS_REFITTED // work


def refit(
    analysis: Analysis,
    options: Options,
    workers: Workers,
    released: Collection[int] = (),
    by: Collection[str] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> Analysis | None:
    """With some items `released` in each wave, group or both, and no others whatever --drift says.

    None if that fit is refused, loses a wave or does not converge.
    """
    try:
        responses = release_further(analysis.design.responses, released, by, workers)
    except InputError:
        return None
    again = fit_again(responses, options, workers, progress)
    return (
        again if again and len(again.design.axis_group) == len(analysis.design.axis_group) else None
    )


def fit_again(
    responses: Responses,
    options: Options,
    workers: Workers,
    progress: Callable[[str], None] = lambda _: None,
) -> Analysis | None:
    """Of answers that keep the findings of an earlier fit. None if refused or unconverged."""
    try:
        check_options(options)
        design = design_for(responses, options, workers)
        design, fixed = identified(design, options, workers)
        design = replace(design, responses=replace(design.responses, findings=responses.findings))
        estimates = estimator(options.method)(Job(design, fixed, options, workers, progress))
    except InputError:
        return None
    if not estimates.convergence.converged:
        return None
    return Analysis(options, design, fixed, replace(estimates, expectation=None))


def form_test(
    analysis: Analysis, workers: Workers, test: type[Invariance] = Invariance
) -> Invariance:
    """The test of drift between forms, for a fit that has no tables yet."""
    analysis = without_raters(analysis, workers)
    sample = sample_of(analysis, workers)
    expectation = (sample if workers.shard else subsample(sample, analysis.options)).expectation
    return test(expectation.point, any_slot_scores(expectation), analysis.identification, "form")


def sample_of(analysis: Analysis, workers: Workers) -> Sample:
    known = calibration_of(analysis.design, analysis.estimates, analysis.options.latent)
    return Sample(known, analysis.design, workers)


def without_raters(analysis: Analysis, workers: Workers) -> Analysis:
    """For tests of the criteria: a fit whose persons are the ratings, if there are any.

    A severity and a halo are the same on all of a rating's criteria, so they join its θ.
    """
    responses, options = analysis.design.responses, analysis.options
    if responses.ratings is None:
        return analysis
    kept = ("model", "prior", "reference_group", "unit_variance", "seed", "threads")
    own = Options(repeats="independent", se=False, **{n: getattr(options, n) for n in kept})
    if not (found := fit_again(responses.ratings_as_persons(), own, workers)):
        raise NotApplicable("Under --rater this needs more criteria in each rating.")
    return found
