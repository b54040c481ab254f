"""Effect sizes of DIF, alpha and omega, infit and outfit, and hard items."""

import json
from pathlib import Path

import generated
import numpy as np
import polars as pl
import pytest
import twin
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import mixed_panel
from planted import planted
from scipy.special import expit, softmax

import ogive

R = json.loads(Path(__file__).with_name("r_values.json").read_text())
QUICK = {"se": False, "threads": 1, "drift": "keep"}
RATINGS = (-1.5, 0, 1.5)


def expected_scores(fit, name, theta):
    chances = twin.probabilities(fit.items.filter(item=name).row(0, named=True), theta)
    return np.arange(len(chances)) @ chances


@pytest.mark.parametrize(
    ("model", "cuts"), [("2pl", (0,)), ("graded", RATINGS), ("gpcm", RATINGS), ("rasch", (0,))]
)
def test_points_are_those_of_a_fit_that_releases_the_item(model, cuts):
    stretch = {(0, 1, None): 0.8} if model != "rasch" else {}
    data = planted(0, 6000, shift={(0, 1, None): 0.6}, stretch=stretch, cuts=cuts)
    options = {"items": "q*", "group": "arm", "model": model} | QUICK
    fit, released = (ogive.fit(data, free=free, **options) for free in (None, "q0"))
    standard = np.linspace(-6, 6, 121)
    mass = softmax(-(standard**2) / 2)
    theta = released.population["mean"][1] + released.population["sd"][1] * standard
    gap = expected_scores(released, "q0@1", theta) - expected_scores(released, "q0@0", theta)
    row = fit.dif.row(0, named=True)
    assert row["points"] == pytest.approx(mass @ gap, rel=0.08)
    assert row["unsigned_points"] == pytest.approx(mass @ np.abs(gap), rel=0.08)
    assert row["points"] / row["points_se"] == pytest.approx(
        -row["shift"] / row["shift_se"], rel=0.2
    )
    flagged = fit.dif.drop_nulls("flag")["points"]
    assert fit.test_dif["flagged_items"].to_list() == [0, len(flagged)]
    assert fit.test_dif["points"].to_list() == pytest.approx([0, flagged.sum()])
    assert fit.test_dif["most_points"].to_list() == [10 * len(cuts)] * 2


def test_ets_classes_agree_with_mantel_and_haenszels_delta():
    shift = {(0, 1, None): 0.25, (1, 1, None): -0.53, (2, 1, None): 0.9}
    data = planted(1, 20_000, items=30, shift=shift)
    table = ogive.fit(data, items="q*", group="arm", **QUICK).dif
    assert table["ets"].to_list() == [*"ABC", *"A" * 27]
    for item in range(3):
        total = data.select(pl.sum_horizontal(f"q{at}" for at in (item, *range(3, 30)))).to_series()
        cells = np.zeros((2, 2, 29))
        np.add.at(cells, (data["arm"], data[f"q{item}"], total), 1)
        size = cells.sum(axis=(0, 1)).clip(1)
        odds = (cells[0, 1] * cells[1, 0] / size).sum() / (cells[0, 0] * cells[1, 1] / size).sum()
        assert table["ets_delta"][item] == pytest.approx(-2.35 * np.log(odds), abs=0.15)


def test_opposite_drifts_cancel_in_the_whole_test():
    shift = {(0, None, 1): 0.7, (1, None, 1): -0.7}
    fit = ogive.fit(planted(2, 4000, waves=2, shift=shift, cuts=RATINGS), items="q*", **QUICK)
    points, whole = fit.drift["points"][:2], fit.test_drift.row(1, named=True)
    assert points[0] < -0.2 < 0.2 < points[1]
    assert fit.drift["ets"].to_list() == [*"CC", *"A" * 8]
    assert whole["points"] == pytest.approx(points.sum())
    assert whole["unsigned_points"] < 0.1


def test_drift_from_a_fixed_value_is_measured_against_that_value():
    rng = np.random.default_rng(3)
    theta, b = rng.normal(size=(6000, 1)), np.linspace(-1, 1, 12)
    data = generated.answers(rng, theta - b - 0.5 * (np.arange(12) == 5))
    bank = pl.DataFrame({"item": data.columns[1:], "b": b})
    fit = ogive.fit(data, item_table=bank, model="rasch", **QUICK)
    truth = (expit(theta - b[5] - 0.5) - expit(theta - b[5])).mean()
    assert fit.drift["points"][5] == pytest.approx(truth, abs=0.02)
    assert fit.test_drift["points"][0] == pytest.approx(fit.drift["points"][5])


@pytest.mark.parametrize("name", ["sat12", "science"])
def test_infit_and_outfit_equal_tams(shared, name):
    keyed = {"key": shared / "data/sat12_key.csv", "missing": 8} if name == "sat12" else {}
    file = shared / f"data/{name}{'_raw' * bool(keyed)}.csv"
    table = ogive.fit(file, model="rasch", **keyed, **QUICK).item_fit
    for column, theirs in R[name].items():
        np.testing.assert_allclose(table[column], theirs, atol=0.02 if "z" in column else 0.001)


def test_mean_squares_equal_a_plain_computation():
    data, models = mixed_panel(500, 1)
    fit = ogive.fit(data, item_table=models, prior="none", **QUICK)
    _, points, weights = twin.posteriors(data, fit.items, *twin.moments(fit), nodes=161)
    for item, found in zip(fit.items.rows(named=True), fit.item_fit.rows(named=True), strict=True):
        seen = data[item["item"]].is_not_null().to_numpy()
        chance, mass = twin.probabilities(item, points[:, 0]), weights[seen]
        scores = np.arange(len(chance))
        square = (scores[:, None] - scores @ chance) ** 2
        variance, fourth = (chance * square).sum(axis=0), (chance * square**2).sum(axis=0)
        own, persons = square[data[item["item"]].drop_nulls().to_numpy()], mass.sum(axis=0)
        infit = (mass * own).sum() / (persons @ variance)
        sd = np.sqrt(persons @ (fourth - variance**2)) / (persons @ variance)
        assert found["infit"] == pytest.approx(infit, abs=0.001)
        assert found["infit_z"] == pytest.approx((np.cbrt(infit) - 1) * 3 / sd + sd / 3, abs=0.02)
        assert found["outfit"] == pytest.approx(
            (mass * own / variance).sum() / seen.sum(), abs=0.01
        )


@pytest.mark.parametrize("design", [{}, {"waves": 3}, {"waves": 2, "effect_sd": 1.2}])
def test_mean_squares_are_one_on_a_short_sound_test(design):
    table = ogive.fit(planted(4, 3000, items=5, **design), items="q*", **QUICK).item_fit
    np.testing.assert_allclose(table["infit", "outfit"], 1, atol=0.05)
    assert table["infit_eap"].max() < 0.97


def test_alpha_equals_psychs(shared):
    data = pl.read_csv(shared / "data/bfi.csv").select("^N.$")
    for own, name in ((data.drop_nulls(), "complete"), (data, "pairwise")):
        alpha = ogive.fit(own, model="graded", **QUICK).reliability["alpha"]
        np.testing.assert_allclose(alpha, R["alpha"][name], atol=2e-4)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([(0,), RATINGS]))
def test_alpha_and_omega_in_each_group_and_wave(seed, cuts):
    data = planted(seed, 800, waves=2, items=5, cuts=cuts, weights=True)
    options = {"items": "q*", "group": "arm", "weight": "w", "repeats": "independent"}
    fit = ogive.fit(data, model="graded", **options, **QUICK)
    for row, sd in zip(fit.reliability.rows(named=True), fit.population["sd"], strict=True):
        own = data.filter(arm=row["group"], wave=row["wave"])
        covariance = np.cov(own.select("^q.$").to_numpy().T, aweights=own["w"])
        assert row["alpha"] == pytest.approx(5 / 4 * (1 - covariance.trace() / covariance.sum()))
        slope = fit.items["a"].to_numpy() * sd / 1.702
        loading = slope / np.hypot(1, slope)
        omega = loading.sum() ** 2 / (loading.sum() ** 2 + (1 - loading**2).sum())
        assert row["omega"] == pytest.approx(omega, abs=0.001)
    assert "ecv" not in fit.reliability


def test_alpha_counts_an_answer_that_nobody_chose():
    data = planted(5, 800, items=5, cuts=RATINGS).select("^q.$")
    data = data.with_columns(pl.col("q0").replace(2, 3))
    covariance = np.cov(data.to_numpy().T)
    alpha = 5 / 4 * (1 - covariance.trace() / covariance.sum())
    assert ogive.fit(data, **QUICK).reliability["alpha"][0] == pytest.approx(alpha)


def test_booklets_get_the_coefficients_of_one_booklet():
    data = planted(6, 4000, items=20).select("^q.*$")
    half = pl.int_range(pl.len()) % 4
    booklets = data.select(pl.when((half + at // 5) % 4 < 2).then(f"q{at}") for at in range(20))
    short, whole = (ogive.fit(own, **QUICK).reliability for own in (booklets, data))
    for name in ("alpha", "omega"):
        assert short[name][0] == pytest.approx(whole[name][0] / (2 - whole[name][0]), abs=0.015)


def test_omega_hierarchical_and_ecv_of_a_bifactor_model():
    data, table = generated.factors(7, generated.bifactor(3, 5), persons=3000, cuts=RATINGS)
    fit = ogive.fit(data, item_table=table, model="graded", **QUICK)
    found = fit.reliability
    # R psych's omega of these answers' polychoric correlations, which is exploratory.
    general = found["omega", "omega_hierarchical", "ecv"].row(0)
    assert general == pytest.approx((0.931, 0.795, 0.665), abs=0.01)
    specific = generated.simple_structure(3, 5, 1.0) * fit.items[["a2"]].to_numpy()
    slopes = np.c_[fit.items["a"], specific]
    loadings = slopes / np.sqrt((slopes**2).sum(axis=1, keepdims=True) + 1.702**2)
    for factor, row in enumerate(found.rows(named=True)):
        own = loadings[loadings[:, factor] > 0]
        common = own.sum(axis=0) ** 2
        variance = common.sum() + (1 - (own**2).sum(axis=1)).sum()
        ecv = (own[:, factor] ** 2).sum() / (own**2).sum()
        truth = common.sum() / variance, common[factor] / variance, ecv
        assert (row["omega"], row["omega_hierarchical"], row["ecv"]) == pytest.approx(
            truth, abs=0.001
        )


def with_first_item(seed, persons, slope, difficulty, guessing):
    rng = np.random.default_rng(seed)
    a, b = np.r_[slope, np.full(29, 1.2)], np.r_[difficulty, np.linspace(-2, 1, 29)]
    return generated.answers(rng, a * (rng.normal(size=(persons, 1)) - b), guessing=guessing)


def suspected(fit):
    named = "q0" in fit.findings.filter(kind="weak_item")["subject"].to_list()
    assert named or "hardly" not in (fit.items["note"][0] or "")
    return named


@pytest.mark.parametrize("report", [True, False])
def test_a_hard_item_is_cleared_by_its_slope(report):
    data = with_first_item(1, 3000, 2.5, 2.6, 0.2)
    assert any("q0" in text for text in ogive.check(data).findings)
    assert not suspected(ogive.fit(data, model="3pl", report=report, **QUICK))


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_an_item_that_few_pass_is_not_unrelated(model):
    data = with_first_item(2, 3000, 1.2, 5.5, 0.0)
    assert 0 < ogive.check(data).items["item_rest"][0] < 0.1
    assert not suspected(ogive.fit(data, model=model, **QUICK))


@pytest.mark.parametrize("model", ["rasch", "2pl", "3pl"])
@pytest.mark.parametrize("seed", range(3))
def test_an_unrelated_item_is_still_named(model, seed):
    data = with_first_item(seed, 3000, 0.001, 2000, 0.15)
    assert suspected(ogive.fit(data, model=model, **QUICK))
