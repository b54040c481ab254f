"""--latent floor and ceiling, against a plain likelihood and known truth."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import twin
from blanks import filled
from generated import answers, normal, panel
from numpy.testing import assert_allclose
from same_fit import assert_same_fit
from scipy.special import expit, logit
from shards import on_shards

import ogive
from ogive.options import Options
from ogive.pipeline import fit_data
from ogive.results.ranks import with_ranks

ITEMS = pl.col("^q.*$")


def with_class(data, every=4, answer=0):
    member = pl.col("person") // 2 % every == 0
    return data.with_columns(pl.when(member).then(answer).otherwise(ITEMS).name.keep())


def fitted(data, **options):
    return ogive.fit(data, **{"items": "q*", "latent": "floor", "threads": 1} | options)


@pytest.fixture(scope="module")
def data():
    return with_class(panel(1, 800, items=6)).remove(
        (pl.col("person") % 7 == 0) & (pl.col("wave") == 2)
    )


@pytest.fixture(scope="module")
def fit(data):
    return fitted(data, repeats="independent")


def test_likelihood_and_scores_are_the_twins(data, fit):
    rest, points, weights = twin.posteriors(data, fit.items, *twin.moments(fit))
    lowest = data.group_by("person", maintain_order=True).agg(pl.sum_horizontal(ITEMS).sum() == 0)
    share = fit.population["floor_share"][0]
    inside = share * lowest.to_series(1).to_numpy()
    whole = inside + (1 - share) * np.exp(rest)
    assert fit.loglik == pytest.approx(np.log(whole).sum(), abs=0.01)
    assert_allclose(fit.scores["p_floor"], (inside / whole).repeat(2), atol=1e-4)
    assert_allclose(fit.scores["theta"], (weights @ points).ravel(), atol=1e-3)


@pytest.mark.parametrize("weighted", [False, True])
def test_errors_are_those_of_numerical_derivatives(weighted):
    data = with_class(panel(2, 1500, waves=1, items=5))
    fit = fitted(data, weight="w" if weighted else None)
    given, nodes = data.select(ITEMS).to_numpy(), np.linspace(-6, 6, 41)
    weight = (data["w"] / data["w"].mean()).to_numpy() if weighted else np.ones(len(given))
    mass = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()

    def by_person(values):
        right, share = expit(values[:5] * (nodes[:, None] - values[5:10])), expit(values[10])
        rest = np.exp(given @ np.log(right).T + (1 - given) @ np.log1p(-right).T) @ mass
        return np.log(share * (given.sum(axis=1) == 0) + (1 - share) * rest)

    moves, share = 1e-3 * np.eye(11), fit.population["floor_share"][0]

    def scores(values):
        return (
            np.array([by_person(values + m) - by_person(values - m) for m in moves]) / 2e-3 * weight
        )

    at = np.r_[fit.items["a"], fit.items["b"], logit(share)]
    inverse = np.linalg.inv([(scores(at - m) - scores(at + m)).sum(axis=1) / 2e-3 for m in moves])
    gradient = scores(at).sum(axis=1) + np.eye(11)[10] * (0.5 - share)
    assert gradient @ inverse @ gradient < 1e-4
    covariance = inverse @ scores(at) @ scores(at).T @ inverse if weighted else inverse
    share_se = fit.population["floor_share_se"][0] / (share * (1 - share))
    found = np.r_[fit.items["a_se"], fit.items["b_se"], share_se]
    assert_allclose(found, np.sqrt(covariance.diagonal()), rtol=0.01)


def test_a_ceiling_mirrors_a_floor(data, fit):
    mirrored = fitted(
        data.with_columns((1 - ITEMS).name.keep()), latent="ceiling", repeats="independent"
    )
    assert mirrored.loglik == pytest.approx(fit.loglik, abs=1e-3)
    assert_allclose(mirrored.scores["p_ceiling"], fit.scores["p_floor"], atol=1e-3)
    assert mirrored.growth["change"][0] == pytest.approx(-fit.growth["change"][0], abs=1e-3)


def test_each_group_has_its_share_over_waves_and_scales():
    rng, arm = np.random.default_rng(3), np.arange(1500) % 2
    theta = normal(rng, 1500, 6, 0.5).reshape(-1, 3, 2) + 0.3 * np.arange(3)[:, None]
    eta = 1.6 * (theta.repeat(5, axis=2) - np.tile(np.linspace(-0.5, 1.5, 5), 2))
    eta[rng.random(1500) < 0.1 + 0.3 * arm] = -np.inf
    table = pl.DataFrame({"item": [f"q{k}" for k in range(10)], "dimension": [*"aaaaabbbbb"]})
    fit = fitted(answers(rng, eta).with_columns(arm=arm.repeat(3)), group="arm", item_table=table)
    shares = fit.population.drop_nulls("floor_share")
    assert_allclose(shares["floor_share"], [0.1, 0.4], atol=0.045)
    assert_allclose(shares["floor_share_se"], np.sqrt([0.09 / 750, 0.24 / 750]), rtol=0.15)
    assert filled(fit.correlations["correlation"]).mean() == pytest.approx(0.5, abs=0.06)


def test_plausible_values_describe_the_rest(fit):
    draws, first = fit.plausible_values(10), fit.population.row(0, named=True)
    values = draws.table.filter(wave=1).select("^pv.*$").to_numpy()
    assert np.isnan(values).mean() == pytest.approx(first["floor_share"], abs=0.01)

    def moments(frame):
        theta = filled(frame.filter(wave=1)["theta"])
        return {"mean": (theta.mean(), 0.04), "sd": (theta.std(), 0.03)}

    assert_allclose(draws.pool(moments)["estimate"], [0, 1], atol=0.04)


def test_a_saved_fit_scores_and_simulates(data, fit, tmp_path):
    fit.save(tmp_path)
    saved, share = ogive.load(tmp_path), fit.population["floor_share"][0]
    assert "always answered at the floor" in (tmp_path / "report.html").read_text("utf-8")
    assert_allclose(saved.score(data)["p_floor"], fit.scores["p_floor"], atol=1e-4)
    drawn = ogive.simulate(saved, persons=6000, seed=1)
    assert drawn.theta["theta"].null_count() / 12000 == pytest.approx(share, abs=0.02)
    zero = drawn.data.filter(wave=1).select(pl.sum_horizontal(ITEMS) == 0).to_series().mean()
    assert zero == pytest.approx(saved.sum_scores()["share"][0], abs=0.02)


@pytest.mark.parametrize("effect_sd", [0.0, 1.0])
def test_the_checks_of_items_leave_the_class_out(effect_sd):
    data = panel(6, 700, effect_sd=effect_sd)
    fit, clean = (
        fitted(with_class(data, every=2), se=False),
        fitted(data, latent="normal", se=False),
    )
    found, expected = (filled(each.repeat_correlations["q3"]).mean() for each in (fit, clean))
    assert found == pytest.approx(expected, abs=0.03)
    assert "leave out the floor class" in fit.diagnostics.remark("item_fit")


def test_a_stated_share_is_kept(data, fit):
    stated = fitted(data, latent="floor:0.2", repeats="independent")
    assert stated.population["floor_share"][0] == pytest.approx(0.2)
    assert stated.facts.free_parameters == fit.facts.free_parameters - 1
    assert stated.loglik < fit.loglik


@pytest.mark.parametrize("latent", ["floor", "t"])
def test_a_prior_that_holds_a_fit_below_the_normal_leaves_a_test(latent):
    rng = np.random.default_rng(4)
    data = answers(rng, 2 * (rng.uniform(-1.7, 1.7, (400, 1)) - np.linspace(-2, 1, 20)))
    plain, shaped = fitted(data, latent="normal"), fitted(data, latent=latent)
    assert shaped.convergence.iterations < 40
    assert 0.1 < plain.loglik - shaped.loglik < 1
    assert ogive.compare(plain, shaped).test.p_value == 1


def test_shards_agree_with_one_machine(data):
    options = {
        "items": "q*",
        "latent": "floor",
        "meaningful": 0.5,
        "cluster": "school",
        "threads": 1,
    }
    fits = on_shards(
        lambda part, workers: fit_data(part, Options(**options), workers, lambda status: None),
        [data.filter(pl.col("person") < 310), data.filter(pl.col("person") >= 310)],
    )
    scores = pl.concat(fit.tables["scores"] for fit in fits)
    joined = with_ranks(replace(fits[0], tables={**fits[0].tables, "scores": scores}))
    assert_same_fit(joined, ogive.fit(data, **options))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "cadem"}, "floor or ceiling class.*--method ml"),
        ({"latent": "floor:1"}, "floor:0.3"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ogive.InputError, match=words):
        fitted(panel(5, 100, waves=1), **options)
