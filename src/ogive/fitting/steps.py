"""Read, estimate and tabulate, on one machine or on one shard of a cluster."""

from collections.abc import Callable
from typing import Any

from ogive.compute.threads import Workers
from ogive.data.formula import formula_columns, parse_formula
from ogive.data.frames import is_pandas
from ogive.data.read import read_responses
from ogive.errors import InputError
from ogive.estimators.job import Job
from ogive.estimators.registry import estimator
from ogive.estimators.repeats import check_repeats
from ogive.fitting.chosen_scores import with_chosen_scores
from ogive.fitting.repeat_warning import with_repeats_tested
from ogive.fitting.sampled_loglik import with_loglik
from ogive.items.registry import MODELS
from ogive.model.design import build_design
from ogive.model.identification import identify
from ogive.model.regressors import with_regressors
from ogive.model.stated_prior import parse_prior
from ogive.options import Options
from ogive.results.assembly import assemble
from ogive.results.fit import Analysis, Fit


def check_options(options: Options) -> None:
    """Refuse what is wrong whatever the data, before the wait to read them."""
    estimator(options.method)
    if options.model not in MODELS:
        raise InputError(f"No model is called {options.model!r}. Use {', '.join(MODELS)}.")
    parse_prior(options.prior)
    parse_formula(options.regress, options.time)


def fit_data(data: Any, options: Options, workers: Workers, progress: Callable[[str], None]) -> Fit:
    """On a shard, only the scores and the analysis are limited to its own persons."""
    formula = parse_formula(options.regress, options.time)
    covariates = formula_columns(formula, options.time)
    responses = read_responses(data, options, workers, covariates=covariates)
    design = build_design(responses, options.model, workers=workers)
    identification = identify(design, options.reference_group, options.unit_variance)
    check_repeats(options, design)
    design = with_regressors(design, formula, options.time, workers)
    job = Job(design, identification, options, workers, progress)
    estimates = estimator(options.method)(job)
    for complete in (with_loglik, with_repeats_tested, with_chosen_scores):
        estimates = complete(job, estimates)
    return assemble(Analysis(options, design, identification, estimates), workers, is_pandas(data))
