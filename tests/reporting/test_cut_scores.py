"""--cuts, against sums over a fine grid, against refits and against known truth."""

import numpy as np
import polars as pl
import pytest
import twin
from blanks import assert_same_tables, filled
from features import example
from generated import answers, panel
from numpy.testing import assert_allclose
from shards import on_shards

import ogive
from ogive.options import Options
from ogive.pipeline import fit_data
from ogive.results.reporting_scale import CUT_TABLES

CUTS = np.array([-1.0, 0.0, 0.8])


def fitted(data, **options):
    return ogive.fit(data, **{"items": "q*", "cuts": CUTS, "threads": 1} | options)


def test_probabilities_shares_and_percentiles_are_the_twins():
    data = panel(1, 400, 1, 6, slopes=(1.5, 3), cuts=(0, 2))
    fit = fitted(data, model="graded", weight="w")
    _, points, weights = twin.posteriors(data, fit.items, *twin.moments(fit), nodes=2601)
    theta, weight = points[:, 0], data["w"].to_numpy() / data["w"].sum()
    above = weights @ ((theta[:, None] - CUTS) / (theta[1] - theta[0]) + 0.5).clip(0, 1)
    chances = -np.diff(above, prepend=1, append=0)
    level = np.searchsorted(CUTS, fit.scores["theta"], side="right")
    assert (fit.scores["level"] == pl.Series(level + 1)).all()
    assert_allclose(filled(fit.scores["p_level"]), chances[np.arange(400), level], atol=1e-4)
    assert_allclose(filled(fit.proficiency["share"]), weight @ chances, atol=1e-5)
    assert fit.classification["accuracy"][0] == pytest.approx(
        weight @ fit.scores["p_level"].to_numpy()
    )
    mass = weight @ weights
    expected = np.interp(fit.percentiles["percentile"] / 100, mass.cumsum() - mass / 2, theta)
    assert_allclose(filled(fit.percentiles["theta"]), expected, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"repeats": "dependent"}, {"regress": "z"}, {"latent": "floor"}, {"nested": "school"},
     {"latent": "t"}],
    ids=str,
)  # fmt: skip
def test_three_waves_with_gaps_agree_with_plausible_values(options):
    data = panel(2, 150, waves=3, items=5, effect_sd=0.8, explained=1.0, cuts=(0, 1.5))
    data = data.with_columns((pl.col("^q.*$") * (pl.col("person") > 20)).name.keep())
    data = data.remove(pl.col("person") % 4 == 0, wave=3)
    fit = fitted(data, model="graded", **{"repeats": "independent"} | options)
    draws = fit.plausible_values(300).table.select("^pv.*$").fill_null(-np.inf).to_numpy()
    level = np.searchsorted(CUTS, draws, side="right")
    drawn = np.eye(4)[level].reshape(150, 3, -1, 4).mean(axis=(0, 2))
    assert_allclose(filled(fit.proficiency["share"]), drawn.ravel(), atol=0.012)
    assert filled(fit.proficiency["share_se"]).is_between(1e-3, 0.2).all()


def test_errors_are_those_of_refitting_on_a_short_test():
    data = panel(3, 1200, 1, 8, explained=1.0)
    options = {"group": "arm", "prior": "none"}
    parts = [
        fitted(data.remove(pl.col("person") // 2 % 60 == part), se=False, **options)
        for part in range(60)
    ]
    fit = fitted(data, **options)
    for name, column in (("proficiency", "share"), ("percentiles", "theta")):
        refitted = np.std([own.table(name)[column] for own in parts], axis=0) * np.sqrt(59)
        assert_allclose(filled(fit.table(name)[f"{column}_se"]), refitted, rtol=0.3)


def test_a_prior_on_guessing_leaves_its_error_in_the_shares():
    data = panel(9, 1000, 1, guessing=0.2)
    loose, firm = (fitted(data, model="3pl", prior=f"logit_c=-1.4,{sd}") for sd in (2, 0.05))
    assert filled(firm.proficiency["share_se"] > loose.proficiency["share_se"]).all()


def test_accuracy_and_consistency_are_those_of_two_sittings():
    rng = np.random.default_rng(4)
    theta = rng.normal(size=20_000)
    first, second = (answers(rng, 1.4 * (theta[:, None] - np.linspace(-1, 1, 10))) for _ in "12")
    fit, true = fitted(first, se=False), 1 + np.searchsorted(CUTS, theta)
    level, again = (own["level"].to_numpy() for own in (fit.scores, fit.score(second)))
    decisions = [lambda own: own, *(lambda own, cut=cut: own > cut for cut in (1, 2, 3))]
    for name, other in (("accuracy", true), ("consistency", again)):
        observed = [np.mean(decide(level) == decide(other)) for decide in decisions]
        assert_allclose(filled(fit.classification[name]), observed, atol=0.012)


def test_the_raw_cut_is_the_lowest_sum_at_the_level(tmp_path):
    data = panel(5, 400, 1, 6, cuts=(-1, 1)).select(pl.col("^q.*$") + 1)
    fitted(data, model="pcm", scale="50,10", cuts="45,60").save(tmp_path)
    fit, total = ogive.load(tmp_path), data.sum_horizontal()
    lowest = [total.filter(fit.scores["scaled"] >= cut).min() for cut in (45, 60)]
    assert fit.classification["raw"].to_list() == [None, *lowest]
    assert fit.score(data)["level"].equals(fit.scores["level"])
    assert fit.score(data, "wle", cuts=50)["level"].max() == 2
    assert "Share at each level" in str(fit)
    assert 'id="levels"' in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("scale", "cuts"), [(None, "400,500"), ("500,100", "-1,0,1"), ("50,10", "0.5,2")]
)
def test_cuts_in_the_wrong_units_are_serious_in_a_fit_and_refused_elsewhere(scale, cuts):
    data = panel(6, 200, 1, explained=2.0)
    fit = fitted(data, scale=scale, cuts=cuts, group="arm", reference_group=1)
    assert fit.findings.filter(kind="far_cuts")["severity"].to_list() == ["serious"]
    for call in (
        lambda: fit.score(data, cuts=cuts),
        lambda: ogive.load(fit.items, cuts=cuts),
        lambda: ogive.select(fit.items, 3, cuts=cuts),
    ):
        with pytest.raises(ogive.InputError, match="--cuts"):
            call()


@pytest.mark.parametrize("options", [{"waves": 3}, {"waves": 1, "regress": "z"}], ids=str)
def test_consistency_credits_what_other_waves_and_covariates_add_to_both_sittings(options):
    rng, persons, waves = np.random.default_rng(1), 12_000, options["waves"]
    z = rng.normal(size=persons)
    theta = 0.8 * z[:, None] + 0.6 * rng.normal(size=(persons, waves))
    eta = 1.3 * (theta[..., None] - np.linspace(-1, 1, 6))
    first, second = (
        answers(rng, eta if waves > 1 else eta[:, 0]).with_columns(z=z.repeat(waves)) for _ in "12"
    )
    fit = fitted(first, regress=options.get("regress"), repeats="independent", report=False)
    observed = (fit.scores["level"] == fit.score(second)["level"]).mean()
    stated = fit.classification.filter(pl.col("cut").is_null())["consistency"].mean()
    assert stated == pytest.approx(observed, abs=0.01)


@pytest.mark.parametrize(
    "features",
    [("3pl", "design"), ("scales", "groups"), ("specific",), ("shape", "covariates"),
     ("structure", "released"), ("fixed", "tied", "graded")],
    ids="+".join,
)  # fmt: skip
def test_features_meet(features):
    data, options = example(features)
    table = fitted(data, scale="50,10", **options | {"cuts": "45,55"}).proficiency
    assert_allclose(filled(table["share"]).to_numpy().reshape(-1, 3).sum(axis=1), 1)
    assert filled((table["low"] < table["share"]) & (table["share"] < table["high"])).all()


def test_under_real_time_shares_are_the_models_own():
    data = panel(7, 200, waves=3).with_columns(t=pl.col("wave") + pl.col("w") / 3).drop("wave")
    fit = fitted(data, time="t", repeats="independent")
    mean, sd = fit.population["mean", "sd"].to_numpy().T
    median = fit.percentiles.filter(percentile=50)
    assert_allclose(filled(median["theta"]), mean, atol=1e-9)
    assert median["theta_se"][-1] == pytest.approx(fit.population["mean_se"][-1], rel=1e-3)
    assert_allclose(fit.percentiles.filter(percentile=75)["theta"], mean + 0.67449 * sd, atol=1e-4)
    assert_allclose(filled(fit.score(data)["p_cut_level"]), fit.scores["p_cut_level"], atol=1e-3)


def test_shards_get_what_one_machine_gets():
    data = panel(8, 400)
    stated = {"items": "q*", "group": "arm", "cluster": "school", "cuts": "45,55", "scale": "50,10"}
    parts = [data.filter(pl.col("person") < 90, arm=0), data.remove(pl.col("person") < 90, arm=0)]

    def tables(own, workers):
        return dict(fit_data(own, Options(**stated), workers, lambda _: None).tables)

    whole = ogive.fit(data, **stated)
    expected = {name: whole.table(name) for name in CUT_TABLES}
    for found in on_shards(tables, parts):
        assert_same_tables(found, expected, abs_tol=1e-5)
