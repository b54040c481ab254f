"""loadings.csv, for fits that are not exploratory."""

import numpy as np
import polars as pl
import pytest
from blanks import filled
from factor_data import QUIET, factor_answers

import ogive
from ogive.model.averaging import LOGISTIC_NOISE

CROSSED = {"item": [f"q{at}" for at in range(8)], "dimension": [*"xxx", "y+x", *"yyyy"]}


def test_a_probit_loading_is_the_correlation_of_the_response_with_the_trait():
    rng = np.random.default_rng(0)
    responses = 0.7 * rng.normal(size=(4000, 1)) + 0.51**0.5 * rng.normal(size=(4000, 8))
    table = ogive.fit(1 * (responses > np.linspace(-1, 1, 8)), model="probit", threads=1).loadings
    assert (abs(table["standardised"] - 0.7) < 3 * filled(table["standardised_se"])).all()
    assert table["loading_se"].null_count() == 8


@pytest.mark.parametrize(
    ("design", "options", "where"),
    [
        ({}, {"model": "rasch", "item_table": CROSSED}, ""),
        ({}, {"item_table": CROSSED, "group": "x", "reference_group": 1}, "group=1, "),
        ({}, {"item_table": CROSSED, "group": "x", "reference_group": "all"}, "group=0, "),
        ({"waves": 2, "habit": 1.2}, {"item_table": CROSSED, "repeats": "dependent"}, ""),
    ],
)
def test_errors_follow_from_the_covariance_of_the_parameters(design, options, where):
    fit = ogive.fit(factor_answers(2, persons=400, **design)[0], **QUIET | options)
    known = dict(fit.parameters["parameter", "value"].rows())
    x, y = (f"dimension={scale}{', wave=1' * bool(design)}" for scale in "xy")

    def standardised(values):
        on_x, on_y = (
            values["a2[q3]"] * values[f"sd[{where}{x}]"],
            values["a[q3]"] * values[f"sd[{where}{y}]"],
        )
        shared = 2 * on_x * on_y * values[f"correlation[{where}{x} with {y}]"]
        rest = values.get("repeat_sd[q3]", 0) ** 2 + LOGISTIC_NOISE
        return np.array([on_x, on_y]) / np.sqrt(on_x**2 + on_y**2 + shared + rest)

    moved = [standardised(known | {name: known[name] + 1e-6}) for name in fit.covariance.columns]
    jacobian = (np.array(moved) - standardised(known)).T / 1e-6
    errors = np.sqrt((jacobian @ np.nan_to_num(fit.covariance.to_numpy()) * jacobian).sum(axis=1))
    rows = fit.loadings.filter(pl.col("item") == "q3")
    np.testing.assert_allclose(rows["standardised"], standardised(known), rtol=1e-6)
    np.testing.assert_allclose(rows["standardised_se"], errors, rtol=1e-3)
    assert len(fit.loadings) == 9
