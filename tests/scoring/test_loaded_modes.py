"""MAP scores and residuals under dependent repeats and items on several dimensions."""

import numpy as np
import polars as pl
import pytest
from loaded_data import bifactor, repeated_panel
from scipy.optimize import minimize
from scipy.special import expit

import ogive

EFFECT = np.linspace(-8, 8, 401)


def assert_modes(fit, data, log_likelihood):
    """`log_likelihood` takes one person's answers (waves, items) and θ."""
    group = fit.calibration.groups[0]
    mean, precision = np.array(group.mean), np.linalg.inv(group.covariance)
    scores = fit.score(data, "map")
    for (person,), rows in data.group_by("person"):
        answers = rows.select(fit.items["item"].to_list()).to_numpy()

        def depth(theta, answers=answers):
            return (theta - mean) @ precision @ (theta - mean) / 2 - log_likelihood(answers, theta)

        mode, own = minimize(depth, mean, tol=1e-9).x, scores.filter(person=person)
        steps = 1e-3 * np.eye(len(mode))
        bend = [
            [depth(mode + i + j) - depth(mode + i - j) - depth(mode - i + j) + depth(mode - i - j)
             for i in steps] for j in steps
        ]  # fmt: skip
        np.testing.assert_allclose(own["theta"], mode, atol=3e-4)
        variance = 4e-6 * np.linalg.inv(bend).diagonal()
        np.testing.assert_allclose(own["theta_se"], np.sqrt(variance), atol=3e-4)


def test_modes_integrate_over_each_effect():
    data, _ = repeated_panel(np.random.default_rng(1), 500, 3, 6, sd=(1.0, 2.5))
    fit = ogive.fit(data, se=False, repeats="dependent")
    a, b, sd = fit.items["a", "b", "repeat_sd"].to_numpy().T[..., None]

    def log_likelihood(answers, theta):
        right = expit(a * (theta[:, None, None] - b) + sd * EFFECT)
        chances = np.where(answers[..., None], right, 1 - right).prod(axis=0)
        return np.log(chances @ np.exp(-(EFFECT**2) / 2)).sum()

    assert_modes(fit, data.filter(pl.col("person") < 5).sort("wave"), log_likelihood)


@pytest.fixture(scope="module")
def testlets():
    data, table = bifactor(np.random.default_rng(2), 800, 3, 4)
    table = table.with_columns(a2=pl.when(item="q01").then(0.0))
    fit = ogive.fit(data, item_table=table, se=False)
    loadings = np.zeros((4, 12))
    for at, item in enumerate(fit.calibration.items):
        loadings[item.dimensions, at] = item.fixed["a"], item.fixed.get("a2", 0)
    shift = (fit.items["a"] * fit.items["b"]).to_numpy()
    return data, fit, lambda theta: expit(theta @ loadings - shift)


def test_modes_use_every_loading(testlets):
    data, fit, right = testlets
    data = data.with_columns(person=pl.int_range(pl.len())).head(5)
    assert_modes(
        fit, data, lambda x, theta: np.log(np.where(x, right(theta), 1 - right(theta))).sum()
    )


def test_a_loading_fixed_at_zero_stays_zero_under_rasch():
    data, table = bifactor(np.random.default_rng(2), 300, 3, 4, unit=True)
    table = table.with_columns(a2=pl.when(item="q01").then(0.0))
    fit = ogive.fit(data, item_table=table, model="rasch", se=False)
    np.testing.assert_allclose(fit.score(data)["theta"], fit.scores["theta"], atol=1e-4)


def test_residuals_use_every_loading(testlets):
    data, fit, right = testlets
    names = fit.items["item"].to_list()
    chance = right(fit.scores["theta"].to_numpy().reshape(-1, 4))
    residuals = data.select(names).to_numpy() - chance
    infit = (residuals**2).sum(axis=0) / (chance * (1 - chance)).sum(axis=0)
    np.testing.assert_allclose(fit.item_fit["infit_eap"], infit, atol=1e-3)
    one, other, q3 = fit.residual_correlations["item", "other_item", "q3"].row(0)
    assert q3 == pytest.approx(
        np.corrcoef(residuals.T)[names.index(one), names.index(other)], abs=1e-5
    )
