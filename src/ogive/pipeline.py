"""Read, estimate and tabulate, on one machine or on one shard of a cluster."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ogive.compute.threads import Workers
from ogive.data.covariates.formula import formula_columns, parse_formula
from ogive.data.read import read_responses
from ogive.diagnostics.hard_items import with_hard_items_cleared
from ogive.diagnostics.mending import mend_drift
from ogive.diagnostics.raters import with_rater_tables
from ogive.estimation.job import Job
from ogive.estimation.registry import estimator
from ogive.estimation.setup import design_for, identified
from ogive.options import Options
from ogive.results.assembly import assemble
from ogive.results.fitted_model import Analysis, FittedModel
from ogive.results.item_regression import with_item_regression
from ogive.results.reporting_scale import carried_constants, with_reporting, with_scaled_tables
from ogive.scoring.clustered_errors import with_clustered_errors
from ogive.scoring.completion import (
    fitted_sample,
    with_chosen_scores,
    with_loglik,
    with_records,
    with_repeats_tested,
)
from ogive.scoring.proficiency import with_cut_scores
from ogive.scoring.responders import with_person_probabilities


def fit_data(
    data: Any,
    options: Options,
    workers: Workers,
    progress: Callable[[str], None],
    apart: bool = False,
) -> FittedModel:
    """On a shard, only the scores and the analysis are limited to its own persons.

    For `apart`, see `identify`.
    """
    formula = parse_formula(options.regress, options.time)
    covariates = formula_columns(formula, options.time)
    responses = read_responses(
        data,
        options,
        workers,
        covariates=covariates,
        time=options.time,
        condition=options.condition,
    )
    carried = carried_constants(options.item_table)
    design = design_for(responses, options, workers)
    design, identification = identified(design, options, workers, apart)
    options = replace(options, model=options.default_model)
    job = Job(design, identification, options, workers, progress)
    estimates = estimator(options.method)(replace(job, may_reorder=True))
    job, estimates = mend_drift(replace(job, design=estimates.design or design), estimates)
    job = with_hard_items_cleared(job, estimates)
    for complete in (with_loglik, with_repeats_tested, with_records):
        estimates = complete(job, estimates)
    sample = fitted_sample(job, estimates)
    estimates = with_chosen_scores(options, estimates, sample)
    analysis = Analysis(options, job.design, job.identification, estimates)
    fit = assemble(analysis, sample.calibration, workers, data)
    fit = with_rater_tables(with_item_regression(fit))
    fit = with_reporting(with_clustered_errors(fit, sample), options.scale, options.cuts, carried)
    return with_scaled_tables(with_cut_scores(with_person_probabilities(fit, workers), workers))
