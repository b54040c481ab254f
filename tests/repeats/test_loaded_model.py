"""Dependent repeats and items on several dimensions, under ml."""

import itertools

import numpy as np
import polars as pl
import pytest
import twin
from derivatives import check_covariance, check_gradient, check_person_scores, maximum
from loaded_data import bifactor, repeated_panel
from panels import mixed_panel
from scipy.special import logsumexp

import ogive
from ogive.engine import likelihood as marginal_likelihood
from ogive.inference import full_covariance


def rng(seed=0):
    return np.random.default_rng(seed)


def exact_two_waves(data, fit):
    """Log-likelihood, and posterior means and SDs of change, with every effect integrated out."""
    _, mean, covariance = twin.moments(fit)
    standard = np.array(list(itertools.product(np.linspace(-5, 5, 31), repeat=2)))
    points, log_prior = (
        mean + standard @ np.linalg.cholesky(covariance).T,
        -(standard**2).sum(1) / 2,
    )
    nodes, masses = np.polynomial.hermite_e.hermegauss(25)
    first, second = (data.filter(wave=wave) for wave in (1, 2))
    log_joint = log_prior - logsumexp(log_prior)
    for item in fit.items.rows(named=True):
        shifted = points[:, :, None] + item["repeat_sd"] * nodes / item["a"]
        one, other = (
            twin.probabilities(item, shifted[:, w].ravel()).reshape(-1, len(points), 25)
            for w in (0, 1)
        )
        both = np.einsum("kpu,lpu,u->klp", one, other, masses / masses.sum())
        log_joint = log_joint + np.log(both[first[item["item"]], second[item["item"]]])
    loglik, change = logsumexp(log_joint, axis=1), points[:, 1] - points[:, 0]
    weights = np.exp(log_joint - loglik[:, None])
    return loglik.sum(), weights @ change, np.sqrt(weights @ change**2 - (weights @ change) ** 2)


@pytest.mark.parametrize("categories", [2, 4])
def test_likelihood_and_change_match_exact_integration(categories):
    data, _ = repeated_panel(rng(), 300, 2, 8, categories)
    fit = ogive.fit(data, model="graded", repeats="dependent", se=False)
    loglik, change, error = exact_two_waves(data, fit)
    assert fit.converged
    assert fit.loglik == pytest.approx(loglik, abs=0.1)
    np.testing.assert_allclose(fit.scores.filter(wave=2)["change"], change, atol=0.01)
    np.testing.assert_allclose(fit.scores.filter(wave=2)["change_se"], error, atol=0.01)


def case(name):
    if name == "every family":
        data, table = mixed_panel(200, 3, each=1, groups=2)
        return data.with_columns(weight=1.0 + pl.col("person") % 3), {
            "item_table": table,
            "group": "group",
            "weight": "weight",
            "repeats": "dependent",
        }
    if name == "regression":
        data = repeated_panel(rng(), 200, 2, 5)[0].with_columns(x=pl.col("person") % 7)
        return data, {"regress": "x", "repeats": "dependent"}
    data, table = bifactor(rng(), 400, 3, 4, unit=name == "testlets")
    return data, {"item_table": table, "model": "rasch" if name == "testlets" else "2pl"}


@pytest.mark.parametrize("name", ["every family", "regression", "bifactor", "testlets"])
def test_derivatives_match_differences(name):
    data, options = case(name)
    position = maximum(data, **options)
    check_person_scores(position)
    check_gradient(position)
    check_covariance(position)


@pytest.fixture(scope="module")
def panel():
    data, spread = repeated_panel(rng(2), 1500, 3, 8, sd=(0.8, 1.5))
    data = data.filter(rng(3).random(len(data)) > 0.1)
    return data, spread, ogive.fit(data)


def test_auto_finds_the_effect_and_removes_the_bias(panel):
    data, spread, fit = panel
    assert fit.facts.repeats.startswith("dependent, since")
    assert fit.facts.repeats in repr(fit)
    assert ((fit.items["repeat_sd"] - spread).abs() / fit.items["repeat_sd_se"]).max() < 3
    assert fit.correlations["correlation"].mean() == pytest.approx(0.7, abs=0.04)
    assert ogive.fit(data, repeats="independent").correlations["correlation"].mean() > 0.78


def test_the_outer_product_stands_in_for_large_problems(panel, monkeypatch):
    monkeypatch.setattr(full_covariance, "_MOST_CELLS", 0)
    data, _, fit = panel
    rough = ogive.fit(data)
    assert "outer product" in rough.facts.standard_errors
    np.testing.assert_allclose(rough.growth["change_se"], fit.growth["change_se"], rtol=0.06)


def test_equal_weights_give_a_sandwich_near_the_plain_errors(panel):
    data, _, fit = panel
    weighted = ogive.fit(data.with_columns(weight=2.0), weight="weight")
    assert "sandwich" in weighted.facts.standard_errors
    np.testing.assert_allclose(weighted.growth["change_se"], fit.growth["change_se"], rtol=0.06)
    np.testing.assert_allclose(weighted.items["repeat_sd_se"], fit.items["repeat_sd_se"], rtol=0.15)


def test_its_items_put_the_same_data_on_the_same_scale(panel):
    data, _, fit = panel
    again = ogive.fit(data, item_table=fit.items)
    assert again.loglik == pytest.approx(fit.loglik, abs=0.01)
    np.testing.assert_allclose(again.population["mean"], fit.population["mean"], atol=0.002)
    with pytest.raises(ogive.InputError, match="use --method ml"):
        ogive.fit(data, item_table=fit.items, method="exact")


def test_what_cannot_model_the_effect_says_so(panel, monkeypatch):
    data = panel[0].filter(pl.col("wave") < 3)
    assert any("--method ml" in note for note in ogive.fit(data, method="exact", se=False).notes)
    monkeypatch.setattr(marginal_likelihood, "MOST_CELLS", 100)
    assert any("the limit is 100" in note for note in ogive.fit(data, se=False).notes)
    with pytest.raises(ogive.InputError, match="the limit is 100"):
        ogive.fit(data, repeats="dependent")


def test_without_dependence_auto_is_the_independent_fit():
    data, _ = repeated_panel(rng(4), 600, 3, 8, sd=(0, 0))
    fit, forced = ogive.fit(data), ogive.fit(data, repeats="dependent")
    assert fit.facts.repeats.startswith("independent, since")
    assert fit.loglik == pytest.approx(ogive.fit(data, repeats="independent").loglik, abs=1e-8)
    assert forced.converged
    assert forced.items.filter(pl.col("repeat_sd_se").is_null())["repeat_sd"].max() < 0.02


def test_answers_that_never_go_back_are_held_or_left_independent():
    data, _ = repeated_panel(rng(5), 400, 3, 6, sd=(0.5, 1))
    stuck = pl.col("q01").first().over("person")
    one = data.with_columns(q01=pl.when(person=0, wave=2).then(1 - stuck).otherwise(stuck))
    fit = ogive.fit(one, se=False)
    assert fit.converged
    assert "held" in fit.items["note"][0]

    fit = ogive.fit(repeated_panel(rng(5), 400, 3, 6, sd=(9, 12))[0], se=False)
    assert fit.facts.repeats.startswith("independent, although")
    assert any("hardly ever go back" in note for note in fit.notes)


def test_a_refit_is_given_up_although_a_held_item_keeps_restarting_it(shared, monkeypatch):
    passes, evaluate = [], marginal_likelihood.MarginalLikelihood.evaluate

    def counted(*arguments, **keywords):
        passes.append(None)
        assert len(passes) < 300
        return evaluate(*arguments, **keywords)

    monkeypatch.setattr(marginal_likelihood.MarginalLikelihood, "evaluate", counted)
    milestones = shared / "data" / "long_smocc.csv"
    fit = ogive.fit(milestones, items="ddi*", free="ddifmd002:wave", se=False, drift="keep")
    assert fit.facts.repeats.startswith("independent, although")


def test_testlets_are_uncorrelated_and_have_their_own_sds():
    data, table = bifactor(rng(6), 2000, 3, 6, unit=True)
    fit = ogive.fit(data, item_table=table, model="rasch")
    assert ((fit.population["sd"] - 1).abs() / fit.population["sd_se"]).max() < 3
    assert fit.correlations["correlation"].to_list() == [0] * 6
    assert fit.items["a2"].to_list() == [1] * 18


def test_an_item_may_load_on_two_correlated_scales():
    truth = ogive.simulate(persons=1500, scales=2, items=6, seed=7)
    table = truth.items.select(
        "item",
        pl.when(item="scale1_1")
        .then(pl.lit("scale1+scale2"))
        .otherwise("dimension")
        .alias("dimension"),
    )
    fit = ogive.fit(truth.data, item_table=table)
    cross, error = fit.items["a2", "a2_se"].row(0)
    assert abs(cross) < 3 * error < 0.8
    assert fit.correlations["correlation"].item() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("dimensions", "message"),
    [
        (["g+pair"] * 2 + ["g"] * 6, r"identify pair \(items q01, q02\)"),
        (["g+twin"] * 8, "identify .*twin"),
    ],
)
def test_loadings_that_are_not_identified_are_named(dimensions, message):
    data, table = bifactor(rng(), 200, 2, 4)
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(data, item_table=table.with_columns(dimension=pl.Series(dimensions)))


def test_real_repeated_questions_are_dependent(shared):
    fit = ogive.fit(
        shared / "data" / "long_gss_religion.csv", ignore="year,female,degree", se=False
    )
    assert fit.converged
    assert fit.items["repeat_sd"].min() > 0.3
