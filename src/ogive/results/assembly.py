"""From an estimator's output to a Fit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from os import PathLike, fspath
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from ogive.compute.statistics import column_sums
from ogive.compute.threads import Workers
from ogive.data.tables.frames import is_pandas
from ogive.errors import listing
from ogive.findings import Finding
from ogive.options import Options
from ogive.results.calibration import Calibration
from ogive.results.criteria import data_digest, group_leverage, information_criteria
from ogive.results.fitted_model import Analysis, Facts, FittedModel
from ogive.results.item_table import item_table
from ogive.results.joint_covariance import LazyCovariance
from ogive.results.lazy_tables import LazyTables, Once
from ogive.results.loading_table import loading_table
from ogive.results.notes import notes_on
from ogive.results.parameter_table import COLUMNS, parameter_rows
from ogive.results.population_tables import PopulationTables
from ogive.results.regression_tables import VisitTables, population_tables
from ogive.results.school_tables import unit_table, variance_table
from ogive.results.score_table import score_table
from ogive.results.term_tests import term_tests
from ogive.results.visit_scores import fitted_visits

_STANDARD = Finding.note(
    "standard_population",
    "Every item is fixed and the persons are few, so no population is estimated: each score takes "
    "N(0, 1) on the items' scale as its prior. To score under a saved fit's population, use "
    "`ogive score`.",
)


def assemble(
    analysis: Analysis, calibration: Calibration, workers: Workers, data: Any
) -> FittedModel:
    design, estimates, options = analysis.design, analysis.estimates, analysis.options
    aic, bic = information_criteria(estimates, design.responses.person_count)
    facts = Facts(
        estimates.loglik if math.isfinite(estimates.loglik) else None,
        estimates.free_parameters,
        design.responses.person_count,
        design.responses.answer_count,
        estimates.se_method,
        estimates.convergence,
        (
            *[_STANDARD] * analysis.identification.standard,
            *notes_on(design, estimates),
            *estimates.findings,
            *design.responses.findings,
            *design.responses.usage,
        ),
        plain_options(options),
        aic=aic,
        bic=bic,
        composite=estimates.composite,
        effective_parameters=estimates.effective_parameters,
        ratio_weights=dict(estimates.ratio_weights),
        group_leverage=group_leverage(design),
        repeats=estimates.repeats,
        integration=estimates.integration,
        data_digest=data_digest(design),
        data_name=_data_name(data),
    )
    population = population_tables(design, estimates, analysis.identification)
    tables = _tables(analysis, population, workers)
    tables = tables.with_table("loadings", partial(loading_table, analysis, calibration))
    rows = Once(partial(parameter_rows, tables, analysis, population))
    sampling = (
        LazyCovariance(estimates.covariance, population, rows) if estimates.covariance else None
    )
    tables = tables.with_table("parameters", partial(_parameters, rows))
    if sampling and calibration.coding:
        tested = tables, sampling, calibration.coding, estimates.degrees_of_freedom
        tables = tables.with_table("term_tests", partial(term_tests, *tested))
    return FittedModel(facts, calibration, tables, is_pandas(data), analysis, sampling)


def _data_name(data: Any) -> str | None:
    files = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(file, str | PathLike) for file in files):
        return None
    return listing((PurePath(file).name.partition("?")[0] for file in files), 3) or None


def _parameters(rows: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    return rows().select(COLUMNS)


def _tables(analysis: Analysis, population: PopulationTables, workers: Workers) -> LazyTables:
    design, estimates = analysis.design, analysis.estimates
    answered = design.answer_counts()
    measured = np.concatenate(column_sums(workers, *(counts > 0 for counts in answered)))
    makers: dict[str, Callable[[], pl.DataFrame]] = {
        "items": partial(item_table, design, estimates),
        "population": partial(population.population, measured),
        "correlations": population.correlations,
        "growth": population.growth,
        "regression": population.regression,
        "scores": partial(score_table, design, estimates.groups, answered),
    }
    if len(estimates.groups) > 1:
        makers["contrasts"] = population.contrasts
    if estimates.draws is not None:
        makers["posterior"] = estimates.draws.summary.clone
    if any(group.structure for group in estimates.groups):
        makers["structure"] = population.structure
    if isinstance(population, VisitTables):
        makers["paths"] = population.paths
        makers["scores"] = partial(fitted_visits, design, estimates.groups, answered)
    if design.responses.schools:
        makers["variance"] = partial(variance_table, design, estimates)
        makers["unit_scores"] = partial(unit_table, design, estimates)
    return LazyTables(makers)


def plain_options(options: Options) -> dict[str, Any]:
    """Where a fit ran is no part of it."""
    names = (option.name for option in fields(options) if option.name != "scheduler")
    return {name: _plain(getattr(options, name)) for name in names}


def _plain(value: Any) -> Any:
    """An option as JSON can hold it. What a table said is in the calibration."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range) or getattr(value, "ndim", None) == 1:
        return [_plain(each) for each in value]
    return "(a table)" if hasattr(type(value), "columns") else str(value)
