"""Codes for no answer, such as 999, among the covariates of new persons."""

from dataclasses import replace

import numpy as np
import polars as pl

from ogive.compute.threads import Workers
from ogive.data.coding.missing_codes import MissingCodes, looks_like_a_code
from ogive.data.covariates.terms import term_values
from ogive.data.responses import Responses
from ogive.data.shards import anywhere, distinct
from ogive.errors import InputError
from ogive.results.calibration import Calibration

_FAR = 10  # of a term's SDs in the fit


def refuse_stray_codes(
    responses: Responses, known: Calibration, missing: MissingCodes, workers: Workers
) -> None:
    """Refuse one that the new data's other values expose or, since one person has no others, that
    lies far from the fit's. Taken as an amount, it would decide the score."""
    if not (coding := known.coding):
        return
    for column in responses.covariates:
        name = column.name
        if name not in coding.quantities or missing.cleared(name):
            continue
        if name in responses.covariate_doubts:
            raise InputError(responses.covariate_doubts[name])
        if known.real_time or not anywhere(workers, column.dtype.is_numeric()):
            continue
        numbers = column.cast(float, strict=False)
        ends = pl.Series([numbers.min(), numbers.max()], dtype=pl.Float64).drop_nulls()
        for end in distinct(workers, ends):
            if abs(end) > 9 and looks_like_a_code(end):
                blank = responses.covariates.with_columns(numbers.replace(end, None))
                far = _is_far(responses, replace(responses, covariates=blank), known)
                if anywhere(workers, far):
                    raise InputError(f"The covariate {missing.doubt(name, [f'{end:.15g}'])}")


def _is_far(responses: Responses, without: Responses, known: Calibration) -> bool:
    """Whether a term that the code changes lies far out in every group, scale and wave."""
    assert known.coding
    count = len(known.coding.terms)
    values, others = (term_values(known.coding, own)[..., :count] for own in (responses, without))
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    for own in filter(None, (group.regression for group in known.groups)):
        variable = np.array(own.variable)[:, :count]
        mean, sd = np.array(own.variable_mean), np.sqrt(np.diag(own.variable_covariance).clip(0))
        low = np.minimum(low, (mean - _FAR * sd)[variable].min(axis=0))
        high = np.maximum(high, (mean + _FAR * sd)[variable].max(axis=0))
    changed = (values != others) & (values != 0)  # a blank also changes its own indicator
    return bool((changed & ((values < low) | (values > high))).any())
