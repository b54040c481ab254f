"""loadings.csv, for fits that are not exploratory."""

import numpy as np
import polars as pl
import pytest
from blanks import filled
from factor_data import QUIET, factor_answers

import ogive
from ogive.model.items.registry import MODELS
from ogive.model.response_noise import response_noise

CROSSED = {"item": [f"q{at}" for at in range(8)], "dimension": [*"xxx", "y+x", *"yyyy"]}


def test_a_probit_loading_is_the_correlation_of_the_response_with_the_trait():
    rng = np.random.default_rng(0)
    responses = 0.7 * rng.normal(size=(4000, 1)) + 0.51**0.5 * rng.normal(size=(4000, 8))
    table = ogive.fit(1 * (responses > np.linspace(-1, 1, 8)), model="probit", threads=1).loadings
    assert (abs(table["standardised"] - 0.7) < 3 * filled(table["standardised_se"])).all()
    assert table["loading_se"].null_count() == 8


def test_a_partial_credit_loading_is_that_correlation_too():
    rng, true = np.random.default_rng(0), np.linspace(0.4, 0.85, 6)
    responses = true * rng.normal(size=(20_000, 1)) + (1 - true**2) ** 0.5 * rng.normal(
        size=(20_000, 6)
    )
    fit = ogive.fit(np.digitize(responses, [-1, -0.4, 0, 0.7, 1.5]), model="gpcm", threads=1)
    np.testing.assert_allclose(fit.loadings["standardised"], true, atol=0.02)


@pytest.mark.parametrize(
    ("design", "options", "where"),
    [
        ({}, {"model": "rasch", "item_table": CROSSED}, ""),
        ({}, {"item_table": CROSSED, "group": "x", "reference_group": 1}, "group=1, "),
        (
            {},
            {"item_table": CROSSED, "group": "x", "reference_group": "all", "model": "gpcm"},
            "group=0, ",
        ),
        (
            {"waves": 2, "habit": 1.2},
            {"item_table": CROSSED, "repeats": "dependent", "model": "gpcm"},
            "",
        ),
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
        variance = on_x**2 + on_y**2 + shared + values.get("repeat_sd[q3]", 0) ** 2
        levels = values[f"mean[{where}{y}]"] - np.array([[values["b1[q3]"], values["b2[q3]"]]])
        levels = values["a[q3]"] * levels + values["a2[q3]"] * values[f"mean[{where}{x}]"]
        family = MODELS[fit.facts.options["model"]][1].family
        noise = response_noise(family, levels, np.array([variance]))[0, 0]
        return np.array([on_x, on_y]) / np.sqrt(variance + noise)

    moved = [standardised(known | {name: known[name] + 1e-6}) for name in fit.covariance.columns]
    jacobian = (np.array(moved) - standardised(known)).T / 1e-6
    errors = np.sqrt((jacobian @ np.nan_to_num(fit.covariance.to_numpy()) * jacobian).sum(axis=1))
    rows = fit.loadings.filter(pl.col("item") == "q3")
    np.testing.assert_allclose(rows["standardised"], standardised(known), rtol=1e-6)
    np.testing.assert_allclose(rows["standardised_se"], errors, rtol=1e-3)
    assert len(fit.loadings) == 9
