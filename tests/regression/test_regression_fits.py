"""Regressions and own times against a plain likelihood, the truth and simpler fits."""

import numpy as np
import polars as pl
import pytest
import twin
from blanks import assert_close
from polars.testing import assert_frame_equal
from regression_panels import (
    GROWTH,
    growth_covariance,
    plain_posterior,
    regression_means,
    regression_panel,
    timed_panel,
)

import ogive

FORMULA = "female + hours + region"


def assert_twin_agrees(data, fit, covariance_of, per_person):
    items, loglik, scores = fit.items.rows(named=True), 0.0, []
    for own in data.partition_by("person"):
        rows = own.rows(named=True)
        value, *moments = plain_posterior(
            rows, items, regression_means(fit, rows), covariance_of(own)
        )
        loglik += value
        scores.append(moments)
    assert fit.loglik == pytest.approx(loglik, abs=per_person * len(scores))
    found = fit.scores.filter(pl.col("answered") > 0)["theta", "theta_se"].to_numpy().T
    np.testing.assert_allclose(found, np.hstack(scores), atol=0.005)


@pytest.mark.parametrize(("waves", "per_person"), [(1, 1e-5), (2, 5e-4)])
def test_a_regression_equals_a_plain_likelihood(waves, per_person):
    data = regression_panel(200, waves)[0]
    fit = ogive.fit(data, regress=FORMULA, repeats="independent", prior="none")
    residual = np.array(fit.calibration.groups[0].regression.residual_covariance)
    assert_twin_agrees(data, fit, lambda own: residual[: len(own), : len(own)], per_person)


def test_own_times_equal_a_plain_likelihood():
    data = timed_panel(150, 3)[0]
    fit = ogive.fit(data, time="age", repeats="independent")
    stated = dict(fit.table("structure")["parameter", "estimate"].rows())

    def covariance(own):
        return growth_covariance(own["age"].to_numpy() - stated["intercept_time"], stated)

    assert_twin_agrees(data, fit, covariance, 5e-4)


def test_population_moments_are_totals():
    data = regression_panel(400, 2, leaving=0)[0].with_columns(w=1.0 + pl.col("person") % 3)
    fit = ogive.fit(data, regress=FORMULA, weight="w")
    means, weight = regression_means(fit, data.rows(named=True)).reshape(-1, 2), data["w"][::2]
    residual = fit.calibration.groups[0].regression.residual_covariance
    _, mean, covariance = twin.moments(fit)
    explained = np.cov(means.T, aweights=weight, bias=True)
    np.testing.assert_allclose(mean, np.average(means, 0, weight), atol=1e-9)
    np.testing.assert_allclose(covariance, explained + residual, atol=1e-9)
    np.testing.assert_allclose([mean[0], covariance[0, 0]], [0, 1], atol=1e-9)
    shares = explained.diagonal() / covariance.diagonal()
    np.testing.assert_allclose(fit.population["r_squared"], shares, atol=1e-5)


def test_the_truth_is_found_when_leaving_depends_on_a_covariate():
    data, theta = regression_panel(6000, 3, items=16, leaving=0.3)
    fit, unit = ogive.fit(data, regress=FORMULA), theta[:, 0].std()
    table = fit.regression.filter(pl.col("term") != "Intercept")
    truth = np.ravel([[0.4 + 0.2 * wave, 0.5, 0.3, 0.0] for wave in range(3)]) / unit
    assert (np.abs(table["coefficient"] - truth) < 3 * table["coefficient_se"]).all()
    later, pairs = fit.population[1:], fit.correlations
    assert (
        np.abs(later["mean"] - (theta.mean(0)[1:] - theta[:, 0].mean()) / unit)
        < 3 * later["mean_se"]
    ).all()
    assert (np.abs(later["sd"] - theta.std(0)[1:] / unit) < 3 * later["sd_se"]).all()
    correlations = np.corrcoef(theta.T)[np.triu_indices(3, 1)]
    assert (np.abs(pairs["correlation"] - correlations) < 3 * pairs["correlation_se"]).all()


def test_the_true_growth_is_found_at_own_times():
    data = timed_panel(5000, 4, items=16)[0]
    table = ogive.fit(data, time="age").table("structure")
    # The truth is stated at age 8, and the fit at the mean age of first visits.
    (level, slope, correlation, residual), since = GROWTH.values(), table["estimate"][5] - 8
    moved = np.sqrt(level**2 + 2 * correlation * level * slope * since + (slope * since) ** 2)
    truth = np.array([moved, slope, (correlation * level + slope * since) / moved, residual, 0.4])
    truth /= np.hypot(moved, residual) ** np.array([1, 1, 0, 1, 1])
    assert table["parameter"].to_list() == [*GROWTH, "mean_slope", "intercept_time"]
    assert (np.abs(table["estimate"][:5] - truth) < 3 * table["estimate_se"][:5]).all()


def test_times_that_everybody_shares_give_the_plain_growth_structure():
    """A cubic gives each of four waves its own mean. Everybody starts in the first."""
    data = timed_panel(400, 4, spread=0)[0].with_columns(pl.col("age") ** 2)
    data = data.filter(pl.col("age").min().over("person") == 64)
    own = ogive.fit(data, time="age", regress="bs(age, 3)")
    shared = ogive.fit(data, ignore="age", structure="growth", wave_times=[64, 81, 100, 121])
    assert own.loglik == pytest.approx(shared.loglik, abs=0.01)
    assert_frame_equal(own.table("structure")[:4], shared.table("structure"), rel_tol=0.005)


@pytest.mark.parametrize("design", [{}, {"cluster": "school"}])
def test_errors_of_totals_include_the_sampling_of_covariates(design):
    """A covariate that is a property of the school explains much, but makes no total surer."""
    data = regression_panel(4000, 1, items=20)[0].sort(
        pl.col("hours").round(1), maintain_order=True
    )
    data = data.with_columns(school=pl.int_range(pl.len()) // 20)
    options = {"items": "q*", "group": "region", **design}
    regressed, plain = ogive.fit(data, regress="hours", **options), ogive.fit(data, **options)
    assert_close(regressed.population["mean_se"], plain.population["mean_se"], blank=1, rtol=0.06)
    np.testing.assert_allclose(regressed.items["b_se"], plain.items["b_se"], 0.1)


def test_a_regression_on_a_factor_equals_groups_with_one_residual_variance():
    data = regression_panel(3000, 1)[0]
    regressed = ogive.fit(data, items="q*", regress="female", model="rasch").regression[1]
    grouped = ogive.fit(data, items="q*", group="female", model="rasch").population[1]
    assert regressed["coefficient"][0] == pytest.approx(grouped["mean"][0], abs=0.003)
    assert regressed["coefficient_se"][0] == pytest.approx(grouped["mean_se"][0], rel=0.02)


def test_a_residual_correlation_of_one_is_reached():
    data = regression_panel(500, 2, correlation=1.0, seed=2)[0]
    fit = ogive.fit(data, regress=FORMULA, repeats="independent")
    (first, both), (_, second) = fit.calibration.groups[0].regression.residual_covariance
    assert fit.converged
    assert both / np.sqrt(first * second) == pytest.approx(1, abs=1e-5)
    assert any("Given the covariates" in note for note in fit.notes)


def test_waves_that_nobody_shares_keep_their_own_covariates():
    data = regression_panel(600, 2, leaving=0)[0].filter(pl.col("wave") == 1 + pl.col("person") % 2)
    fit = ogive.fit(data, regress=FORMULA)
    means = data.select("wave", mean=regression_means(fit, data.rows(named=True)))
    expected = means.group_by("wave").mean().sort("wave")["mean"]
    np.testing.assert_allclose(fit.population["mean"], expected, atol=1e-4)
    assert fit.correlations["correlation"].is_null().all()


def test_results_do_not_depend_on_threads():
    data = timed_panel(9000, 3, items=6)[0]
    one, three = (ogive.fit(data, time="age", threads=threads) for threads in (1, 3))
    for name in ("regression", "structure", "population", "scores"):
        assert_frame_equal(one.table(name), three.table(name), check_exact=True)


def test_the_table_is_there_and_empty_without_a_regression():
    table = ogive.fit(regression_panel(100, 1)[0], items="q*").regression
    assert table.is_empty()
    assert table.columns == ["group", "dimension", "wave", "term", "coefficient", "coefficient_se"]
