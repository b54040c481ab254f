"""Fits against a plain likelihood that shares no code with the engine."""

import numpy as np
import polars as pl
import pytest
import twin
from blanks import filled
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import FAMILIES, mixed_panel, simulated
from scipy.optimize import minimize

import ogive


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6), st.integers(1, 2), st.integers(1, 3), st.sampled_from([0.0, 0.7, 1.0])
)
def test_loglik_is_that_of_the_reported_parameters(seed, waves, groups, correlation):
    data, table = mixed_panel(240, waves, each=1, groups=groups, correlation=correlation, seed=seed)
    group = "group" if groups > 1 else None
    fit = ogive.fit(data, item_table=table, group=group, se=False, repeats="independent")
    assert fit.converged
    assert fit.loglik == pytest.approx(twin.loglik(data, fit, nodes=61), abs=0.003)


def test_exact_on_three_waves_and_how_close_ml_comes():
    data, table = mixed_panel(150, 3, each=1)
    exact = ogive.fit(data, item_table=table, method="exact")
    assert exact.loglik == pytest.approx(twin.loglik(data, exact, nodes=31), abs=0.01)
    fit = ogive.fit(data, item_table=table, repeats="independent")
    polytomous = sum(len(item.categories) > 2 for item in fit.calibration.items)
    for name, column, blank in (
        ("items", "b", polytomous),
        ("population", "mean", 1),
        ("correlations", "correlation", 0),
    ):
        ours, theirs = fit.table(name), exact.table(name)
        errors = theirs[f"{column}_se"]
        assert filled((ours[column] - theirs[column]).abs() / errors, blank).max() < 0.1
        assert filled(ours[f"{column}_se"] / errors - 1, blank).abs().max() < 0.02


@pytest.mark.parametrize(
    ("waves", "method", "tolerance"), [(2, "ml", 1e-4), (3, "exact", 2e-3), (3, "ml", 0.01)]
)
def test_scores_are_posterior_moments_given_every_wave(waves, method, tolerance):
    data, table = mixed_panel(100, waves, each=1, families=FAMILIES[2:])
    fit = ogive.fit(
        data, item_table=table, method=method, se=False, repeats="independent", prior="none"
    )
    _, points, weights = twin.posteriors(
        data, fit.items, *twin.moments(fit), nodes=31 + 30 * (waves == 2)
    )
    for name, values in (("theta", points), ("change", points - points[:, :1])):
        mean = weights @ values
        np.testing.assert_allclose(fit.scores[name], mean.ravel(), atol=tolerance)
        sd = np.sqrt(weights @ values**2 - mean**2)
        np.testing.assert_allclose(fit.scores[f"{name}_se"], sd.ravel(), atol=tolerance)
    assert (fit.scores["answered"] == 0).any()


class Direct:
    """A 2PL test's per-person log-likelihood in (a, b), as a general optimiser would see it."""

    def __init__(self, data):
        self.answers = data.select(pl.col("^item.*$")).to_numpy()
        self.nodes = np.linspace(-7, 7, 81)
        self.prior = np.exp(-(self.nodes**2) / 2) / np.exp(-(self.nodes**2) / 2).sum()

    def __call__(self, values):
        a, b = values.reshape(2, -1, 1)
        right = 1 / (1 + np.exp(-a * (self.nodes - b)))
        joint = self.answers @ np.log(right) + (1 - self.answers) @ np.log1p(-right)
        return np.log(np.exp(joint) @ self.prior)


def differences(function, values):
    steps = 1e-4 * np.eye(len(values))
    return np.array([function(values + h) - function(values - h) for h in steps]) / 2e-4


@pytest.mark.parametrize("design", ["plain", "weighted", "clustered"])
def test_standard_errors_match_numerical_ones(design):
    rng = np.random.default_rng(3)
    data = simulated(persons=400, items=6, seed=3)
    weight = np.ones(400) if design == "plain" else rng.uniform(0.3, 3, 400)
    unit = np.argsort(np.argsort(weight)) % 80 if design == "clustered" else np.arange(400)
    # Clusters of equal weight have equal leverage, so that reducing the bias is one factor.
    options = {} if design == "plain" else {"weight": "weight"}
    options |= {"cluster": "cluster"} if design == "clustered" else {}
    fit = ogive.fit(data.with_columns(weight=weight, cluster=unit), **options)

    loglik, values, weight = (
        Direct(data),
        fit.items["a", "b"].to_numpy().T.ravel(),
        weight / weight.mean(),
    )
    assert fit.loglik == pytest.approx(loglik(values) @ weight, abs=1e-3)
    covariance = np.linalg.inv(-differences(lambda at: differences(loglik, at) @ weight, values))
    if options:
        scores = (differences(loglik, values) * weight) @ (unit[:, None] == np.unique(unit))
        covariance = (
            covariance @ scores @ scores.T @ covariance * scores.shape[1] / (scores.shape[1] - 1)
        )
    assert ("sandwich" in fit.facts.standard_errors) == bool(options)
    found = fit.items["a_se", "b_se"].to_numpy().T.ravel()
    np.testing.assert_allclose(found, np.sqrt(covariance.diagonal()), rtol=0.003)


def test_a_stated_prior_gives_the_posterior_mode_and_stays_out_of_loglik():
    data = simulated(persons=150, items=6, seed=4)
    fit, loglik = ogive.fit(data, prior="b=0.5,0.7 a=1,0.3"), Direct(data)

    def loss(values):
        penalty = ((values[:6] - 1) / 0.3) ** 2 + ((values[6:] - 0.5) / 0.7) ** 2
        return penalty.sum() / 2 - loglik(values).sum()

    mode = minimize(loss, np.repeat([1.0, 0.0], 6), tol=1e-8).x
    np.testing.assert_allclose(fit.items["a", "b"].to_numpy().T.ravel(), mode, atol=2e-3)
    assert fit.loglik == pytest.approx(loglik(mode).sum(), abs=0.01)


def test_a_long_test_gets_a_grid_finer_than_its_posteriors():
    truth = ogive.simulate(persons=300, items=1500, seed=5)
    fit = ogive.fit(truth.data, se=False, prior="none")
    spread = truth.theta["theta"].std(ddof=0)
    assert fit.scores["theta"].std() == pytest.approx(1, abs=0.02)
    inner = truth.items["b"].abs() < 1
    slope = np.polyfit(truth.items["b"].filter(inner) / spread, fit.items["b"].filter(inner), 1)[0]
    assert slope == pytest.approx(1, abs=0.03)
    _, points, weights = twin.posteriors(
        truth.data.head(3), fit.items, *twin.moments(fit), nodes=1501
    )
    np.testing.assert_allclose(fit.scores["theta"].head(3), weights @ points[:, 0], atol=1e-4)
