import numpy as np
import polars as pl
import pytest
from blanks import filled
from derivatives import check_gradient, check_information, maximum
from hypothesis import given, settings
from hypothesis import strategies as st
from option_data import Truth, multiple_choice, one_test
from scipy.special import logsumexp, softmax
from shards import on_shards

import ogive
from ogive import InputError
from ogive.data.coding.parameter_names import EXTRA
from ogive.model.items.nominal import Nominal, from_option_lines, option_lines
from ogive.model.items.registry import BY_NAME
from ogive.options import Options
from ogive.pipeline import fit_data

DATA, TRUTH, THETA = one_test(1, persons=800, items=8)


@pytest.fixture(scope="module")
def fit():
    return ogive.fit(DATA, key=TRUTH.key, model="nominal")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(3, 7), st.integers(0, 1000))
def test_curves_are_bocks(options, seed):
    slopes, intercepts = np.random.default_rng(seed).normal(size=(2, options))
    slopes[-1] = slopes[0] + 1.5
    (a, b, s), theta = from_option_lines(slopes, intercepts), np.linspace(-3, 3, 5)
    predictors = np.vstack([a * (theta - b[:, None]), s[:, None] + 0 * theta])
    log, derivatives = Nominal().curves(predictors)
    expected = softmax(np.outer(slopes, theta) + intercepts[:, None], axis=0)
    np.testing.assert_allclose(np.exp(log), expected, atol=1e-10)
    np.testing.assert_allclose(option_lines(a, b, s)[1], intercepts - intercepts[0], atol=1e-10)
    for step, found in zip(1e-6 * np.eye(len(predictors))[..., None], derivatives, strict=True):
        above, below = (Nominal().curves(predictors + h)[0] for h in (step, -step))
        np.testing.assert_allclose(found, (above - below) / 2e-6, atol=1e-6)


def test_item_tables_know_every_family_s_parameters():
    names = {name for model in BY_NAME.values() for name in model.family.extras(12)}
    assert {"c", "u", "s11"} <= names
    assert all(map(EXTRA.fullmatch, names))


def test_derivatives_of_the_likelihood():
    position = maximum(DATA, model="nominal")
    check_gradient(position)
    check_information(position)


def test_likelihood_and_scores_equal_a_plain_sum(fit):
    nodes, table = np.linspace(-8, 8, 401), fit.options
    slopes, intercepts = (
        filled(table[name]).to_numpy().reshape(8, 4) for name in ("slope", "intercept")
    )
    log = np.log(softmax(nodes[:, None, None] * slopes + intercepts, axis=2))
    chosen = np.searchsorted(list("ABCD"), DATA.drop("person").to_numpy().astype(str))
    joint = log[:, np.arange(8), chosen].sum(axis=2).T + np.log(softmax(-(nodes**2) / 2))
    assert fit.loglik == pytest.approx(logsumexp(joint, axis=1).sum(), abs=0.01)
    np.testing.assert_allclose(fit.scores["theta"], softmax(joint, axis=1) @ nodes, atol=1e-4)
    for method, height in (("map", joint), ("ml", joint + nodes**2 / 2)):
        peak = nodes[height.argmax(axis=1)]
        inner = np.abs(peak) < 5
        np.testing.assert_allclose(
            filled(fit.score(method=method)["theta"].filter(inner)), peak[inner], atol=0.03
        )
    true = TRUTH.slopes - TRUTH.slopes.mean(axis=1, keepdims=True)
    assert np.abs((slopes - true).ravel() / filled(table["slope_se"]).to_numpy()).max() < 3.5


@pytest.mark.parametrize("persons", [60, 800])
@pytest.mark.parametrize("keyed", [True, False])
def test_labels_change_nothing(persons, keyed):
    rng = np.random.default_rng(3)
    codes = {
        name: dict(zip("ABCD", map(int, rng.permutation(4)), strict=True)) for name in TRUTH.names
    }
    numbered = DATA.with_columns(pl.col(n).replace_strict(own) for n, own in codes.items())
    key = {name: codes[name][option] for name, option in TRUTH.key.items()}
    one = ogive.fit(DATA[:persons], key=TRUTH.key if keyed else None, model="nominal")
    other = ogive.fit(numbered[:persons], key=key if keyed else None, model="nominal")
    assert one.loglik == pytest.approx(other.loglik, abs=1e-6)
    np.testing.assert_allclose(one.scores["theta"], other.scores["theta"], atol=1e-6)
    assert ("nominal_direction" in one.findings["kind"]) != keyed


def test_one_key_sets_the_direction():
    lowest = "ABCD"[TRUTH.slopes[0].argmin()]
    for option, sign in ((TRUTH.key["q1"], 1), (lowest, -1)):
        scores = ogive.fit(DATA, key={"q1": option}, model="nominal").scores["theta"]
        assert sign * np.corrcoef(scores, THETA)[0, 1] > 0.8


@pytest.mark.parametrize("labels", ["01", "12345", "zyxw"])
def test_ratings_run_the_way_of_their_codes(labels):
    """Most persons give the lowest rating, as of symptoms, so the commoner options are the low."""
    rng, ranks = np.random.default_rng(0), np.arange(len(labels))
    truth, theta = Truth(np.tile(1.0 * ranks, (8, 1)), -1.3 * ranks), rng.normal(size=500)
    codes = dict(zip("ABCDE", labels, strict=False))
    data = truth.answers(theta, rng).with_columns(pl.col("^q.*$").replace(codes))
    listed = None if labels.isdigit() else list(labels)
    fit = ogive.fit(data, model="nominal", categories=listed, se=False)
    assert np.corrcoef(fit.scores["theta"], theta)[0, 1] > 0.6


def test_a_key_that_is_always_the_first_code_is_no_rating():
    first = (pl.col(n).replace({k: "0"}).rank("dense") for n, k in TRUTH.key.items())
    fit = ogive.fit(DATA.with_columns(first), model="nominal", se=False)
    assert np.corrcoef(fit.scores["theta"], THETA)[0, 1] > 0.8


def test_first_options_with_one_slope_and_a_rare_one_are_fitted():
    rng = np.random.default_rng(5)
    truth = multiple_choice(rng, 8, 5)
    truth.slopes[:] = [0, 0, 1.5, -0.3, 0]
    truth.intercepts[:] = [0, 0.3, 0.8, 0, -4.5]
    theta = rng.normal(size=600)
    fit = ogive.fit(truth.answers(theta, rng), model="nominal")
    assert fit.converged
    assert np.corrcoef(fit.scores["theta"], theta)[0, 1] > 0.8
    assert all(own.endswith("C") for own in fit.items["categories"])


def test_saved_fit_bank_and_anchors_score_alike(fit, tmp_path):
    fit.save(tmp_path / "fit")
    table = tmp_path / "fit/items.csv"
    for method in ("eap", "wle"):
        expected = filled(fit.score(method=method)["theta"])
        for source in (tmp_path / "fit", table):
            found = ogive.load(source).score(DATA, method=method)["theta"]
            np.testing.assert_allclose(found, expected, atol=1e-3)
    anchored = ogive.fit(DATA, item_table=pl.read_csv(table).head(4))
    assert set(anchored.items["model"]) == {"nominal"}
    assert anchored.loglik == pytest.approx(fit.loglik, abs=0.01)
    with pytest.raises(InputError, match="order of its options"):
        ogive.fit(DATA, item_table=pl.read_csv(table).drop("categories"))


def test_simulated_answers_follow_the_fit(fit):
    drawn = ogive.simulate(fit, persons=20_000).data
    for item, option, share in fit.options["item", "option", "share"].rows():
        assert (drawn[item] == option).mean() == pytest.approx(share, abs=0.015)


def test_skipping_is_an_option_of_its_own():
    data = DATA.with_columns(q1=pl.when(pl.Series(THETA) > -1.3).then("q1"))
    fit = ogive.fit(data, key=TRUTH.key, model="nominal", omitted="blank")
    assert fit.items["categories"][0].startswith("omitted")
    np.testing.assert_allclose(fit.score(data)["theta"], fit.scores["theta"], atol=1e-4)


def test_growth_and_drift():
    rng = np.random.default_rng(4)
    truth, theta = multiple_choice(rng, 10, 5), rng.normal(size=1500)
    first = truth.answers(theta, rng, wave=1)
    truth.intercepts[0] -= 0.6 * truth.slopes[0]
    data = pl.concat(
        [first, truth.answers(0.5 + 0.8 * theta + 0.6 * rng.normal(size=1500), rng, wave=2)]
    )
    kept = ogive.fit(data, key=truth.key, model="nominal", drift="keep")
    [row] = kept.drift.drop_nulls("flag").rows(named=True)
    assert row["item"] == "q1"
    assert row["shift"] == pytest.approx(0.6 * np.ptp(truth.slopes[0]), abs=3 * row["shift_se"])
    assert kept.test_drift["most_points"].to_list() == [10, 10]
    freed = ogive.fit(data, key=truth.key, model="nominal", free="q1:wave:b")
    assert freed.growth["change"][0] == pytest.approx(0.5, abs=3 * freed.growth["change_se"][0])
    assert freed.items["s1"][0] == pytest.approx(freed.items["s1"][1])


@pytest.mark.parametrize(("role", "kind"), [("group", "dif"), ("wave", "drift")])
def test_two_distractors_that_swap_labels_are_found(role, kind):
    rng = np.random.default_rng(6)
    truth, theta = multiple_choice(rng, 8), rng.normal(size=(2, 600))
    truth.slopes[0], truth.intercepts[0] = [1.5, 0, 0, 0], [0.5, 0.6, -0.6, 0]
    first = truth.answers(theta[0], rng, **{role: 1})
    truth.intercepts[1] -= 0.8 * truth.slopes[1]  # a move of the whole item is another matter
    later = truth.answers(0.7 + theta[1], rng, **{role: 2})
    later = later.with_columns(pl.col("q1").replace({"B": "C", "C": "B"}))
    data = pl.concat([first, later]).drop(["person"] * (role == "group"))
    fit = ogive.fit(data, key=truth.key, model="nominal", drift="keep", **{role: role})
    table = fit.table(kind)
    assert table.drop_nulls("flag")["item", "flag"].rows() == [
        ("q1", "options"),
        ("q2", "difficulty"),
    ]
    assert filled(table["options_q"])[1:].min() > 0.05
    assert any("options of q1" in text for text in fit.findings.filter(kind=kind)["text"])


def test_scores_from_few_answers_an_item_have_honest_errors():
    covered = []
    for seed in range(12):
        data, truth, theta = one_test(seed, persons=60, items=20)
        scores = ogive.fit(data, key=truth.key, model="nominal", se=False).scores
        miss = scores["theta"] - (theta - theta.mean()) / theta.std()
        covered += filled(miss.abs() < 1.96 * scores["theta_se"]).to_list()
    assert 0.92 < np.mean(covered) < 0.98


def test_the_summary_shows_each_option_s_slope(fit):
    assert f"{fit.options['slope'][0]:.3f} ({fit.options['slope_se'][0]:.3f})" in repr(fit)
    assert "s1" not in repr(fit)


def test_ordered_categories_are_a_special_case():
    data = ogive.simulate(model="gpcm", categories=4, items=6, persons=600).data
    test = ogive.compare(ogive.fit(data), ogive.fit(data, model="nominal")).test
    assert test.df == 12
    assert test.p_value > 0.01


def test_what_needs_an_order_is_left_out_or_refused(fit):
    assert fit.findings.is_empty()
    assert fit.reliability["alpha", "omega"].rows() == [(None, None)]
    assert fit.loadings["standardised"].null_count() == 8
    for refused in (
        fit.sum_scores,
        lambda: ogive.equate(fit, "q1,q2", "q3,q4"),
        lambda: ogive.link([fit, fit]),
        lambda: ogive.export_items(fit, "bilog"),
        lambda: ogive.fit(DATA, model="nominal", factors=2),
        lambda: ogive.fit(DATA, model="nominal", latent="floor"),
        lambda: ogive.fit(DATA, model="nominal", reverse="q1"),
        lambda: ogive.fit(
            DATA,
            model="nominal",
            item_table={"item": TRUTH.names, "words": range(8)},
            item_regress="words",
        ),
    ):
        with pytest.raises(InputError, match="nominal"):
            refused()


def test_mirt_takes_options_in_the_order_of_their_codes(fit):
    table, theta = ogive.export_items(fit, "mirt"), np.array([-1.0, 0.5])
    ak, d = (table.select(f"^{stem}[0-9]$").to_numpy()[..., None] for stem in ("ak", "d"))
    expected = softmax(table["a1"].to_numpy()[:, None, None] * ak * theta + d, axis=1).ravel()
    for bank in (fit, ogive.load(ogive.import_items(table, "mirt"))):
        found = bank.probabilities(theta).sort("item", "category", "theta")["probability"]
        np.testing.assert_allclose(found, expected, atol=1e-10)


def test_shards_find_the_same_order():
    options, expected = Options(model="nominal", threads=1), ogive.fit(DATA, model="nominal")
    fits = on_shards(
        lambda part, workers: fit_data(part, options, workers, lambda status: None),
        [DATA[:500], DATA[500:]],
    )
    assert fits[0].tables["items"]["categories"].to_list() == expected.items["categories"].to_list()
    assert fits[0].loglik == pytest.approx(expected.loglik, abs=1e-3)
