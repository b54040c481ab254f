"""Weights that change by wave, against a plain weighted likelihood."""

import numpy as np
import polars as pl
import pytest
from blanks import assert_has_errors
from generated import panel
from polars.testing import assert_frame_equal
from scipy.special import expit

import ogive
from ogive.inference import standard_errors

NODES = np.linspace(-9, 9, 61)


def fit(data, **options):
    options = {"repeats": "independent", "weight": "w"} | options
    return ogive.fit(data, items="q*", threads=1, **options)


def thinned(seed, waves, persons=400, **options):
    """Any wave may be missed, and weights rise or fall."""
    data, rng = panel(seed, persons, waves, **options), np.random.default_rng(seed)
    data = data.with_columns(w=pl.col("w") * rng.lognormal(0.3 * data["wave"].to_numpy(), 0.3))
    return data.filter(rng.random(len(data)) < 0.8)


def weighted_logliks(data, values, pairwise=False):
    """Each person's Σ w log p(a wave's answers | earlier ones), in two waves of Rasch items."""
    *b, mean, first, second, r = values
    z = NODES[:, None] / first, (NODES - mean) / second
    prior = np.exp(-(z[0] ** 2 - 2 * r * z[0] * z[1] + z[1] ** 2) / (2 * (1 - r**2)))
    prior, p = prior / prior.sum(), expit(NODES[:, None] - np.array(b))
    likelihood, weight = np.ones((2, 400, len(NODES))), np.zeros((2, 400))
    at, right = (data["wave"] - 1, data["person"]), data.select("^q.*$").to_numpy()
    likelihood[at] = np.exp(right @ np.log(p).T + (1 - right) @ np.log(1 - p).T)
    weight[at] = data["w"] / data.unique("person", keep="first")["w"].mean()
    early = np.log(likelihood[0] @ prior.sum(axis=1))
    both = np.log(((likelihood[0] @ prior) * likelihood[1]).sum(axis=1))
    return weight[1] * both if pairwise else weight[0] * early + weight[1] * (both - early)


def slopes(function, at):
    return np.array([function(at + h) - function(at - h) for h in 1e-3 * np.eye(len(at))]).T / 2e-3


@pytest.mark.parametrize("method", ["ml", "pairwise"])
def test_the_maximum_and_its_sandwich(method):
    data = thinned(1, 2, items=5)
    fitted = fit(data, model="rasch", method=method)
    free = fitted.parameters.filter("free")
    values = free["value"].to_numpy()

    def scores(at):
        return slopes(lambda own: weighted_logliks(data, own, method == "pairwise"), at)

    expected = weighted_logliks(data, values, method == "pairwise").sum()
    assert fitted.loglik == pytest.approx(expected, abs=0.02)
    influence = scores(values) @ np.linalg.inv(slopes(lambda at: scores(at).sum(axis=0), values))
    np.testing.assert_allclose(influence.sum(axis=0), 0, atol=2e-3)
    np.testing.assert_allclose(free["value_se"], np.linalg.norm(influence, axis=0), rtol=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"regress": "z"}, {"repeats": "dependent"}, {"latent": "t:5"}], ids=str
)
def test_nearly_equal_weights_give_the_plain_fit(options):
    data = panel(2, 250, 3, items=5, effect_sd=0.8 * ("repeats" in options))
    nudge = 1 + 1e-4 * np.random.default_rng(0).normal(size=len(data))
    found, plain = fit(data.with_columns(pl.col("w") * nudge), **options), fit(data, **options)
    assert found.loglik == pytest.approx(plain.loglik, abs=0.1)
    assert_frame_equal(found.growth, plain.growth, abs_tol=3e-3)
    assert_frame_equal(found.scores, plain.scores, abs_tol=0.01)


def test_three_waves_agree_by_every_route(monkeypatch):
    data = thinned(3, 3)
    found = fit(data)
    assert_frame_equal(found.growth, fit(data, method="exact").growth, abs_tol=4e-3)
    assert_has_errors(fit(data, method="concurrent"))
    monkeypatch.setattr(standard_errors, "MOST_FOR_FULL_MATRIX", 0)
    assert_frame_equal(fit(data).growth, found.growth, rel_tol=0.01)


def test_a_missed_wave_needs_no_weight_and_a_zero_drops_a_wave():
    data = thinned(4, 2)
    gone = (pl.col("wave") == 2) & (pl.col("person") < 90) & pl.col("person").is_duplicated()
    expected = fit(data.filter(~gone)).growth
    blank = data.with_columns(pl.when(~gone).then(pl.col("^(q.*|w)$")))
    assert_frame_equal(fit(blank).growth, expected, abs_tol=1e-3)
    assert_frame_equal(fit(data.with_columns(pl.col("w") * ~gone)).growth, expected, abs_tol=1e-3)
    with pytest.raises(ogive.InputError, match="is blank"):
        fit(data.with_columns(pl.when(~gone).then("w")))


def test_replicates_follow_the_waves_weights():
    data = thinned(5, 2).with_columns(zone=pl.col("school") % 6)
    sign = 2 * pl.col("arm") - 1
    replicates = {f"r{k}": pl.col("w") * (1 + sign * (pl.col("zone") == k)) for k in range(6)}
    options = {"replicate_weights": "r*", "replicate_method": "jk2"}
    zones = fit(data, jackknife_zone="zone", jackknife_half="arm").growth["change", "change_se"]
    data = data.with_columns(**replicates)
    assert_frame_equal(fit(data, **options).growth[zones.columns], zones, rel_tol=0.02)
    with pytest.raises(ogive.InputError, match="another multiple"):
        fit(data.with_columns(pl.col("r0") * pl.col("wave")), **options)


def test_a_column_of_weights_for_each_wave():
    data = thinned(7, 2)
    wide = data.select("person", "wave", "w", "^q.*$").pivot("wave", index="person", separator="T")
    found = fit(wide, wave_pattern="{item}T{wave}").growth
    assert_frame_equal(found["change", "change_se"], fit(data).growth["change", "change_se"])


def test_refusals():
    data = thinned(6, 2)
    with pytest.raises(ogive.InputError, match="in one unit"):
        fit(data.with_columns(pl.col("w") * 1000 ** pl.col("wave")))
    for method in ("cadem", "pairwise-average"):
        with pytest.raises(ogive.InputError, match="weights that change by wave"):
            fit(data, method=method)
