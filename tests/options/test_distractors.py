import numpy as np
import polars as pl
import pytest
from blanks import filled
from option_data import multiple_choice, one_test

import ogive
from ogive import InputError, plots

DATA, TRUTH, THETA = one_test(2, persons=800, items=8)
WRONG = "ABCD"[TRUTH.slopes[0].argmin()]


def doubted(fit):
    return fit.options.drop_nulls("flag")["item", "option"].rows()


@pytest.mark.parametrize("model", ["rasch", "2pl", "nominal"])
def test_a_wrong_key_is_named_with_the_right_option(model):
    assert doubted(ogive.fit(DATA, key=TRUTH.key, model=model)) == []
    fit = ogive.fit(DATA, key=TRUTH.key | {"q1": WRONG}, model=model)
    assert doubted(fit) == [("q1", TRUTH.key["q1"])]
    [text] = fit.findings.filter(kind="doubtful_key")["text"]
    assert f"q1, where option {TRUTH.key['q1']} behaves" in text


def test_a_key_that_nobody_chose_is_mended_too():
    assert doubted(ogive.fit(DATA, key=TRUTH.key | {"q1": "E"})) == [("q1", TRUTH.key["q1"])]


def test_the_key_of_another_form_names_no_option():
    key = dict(zip(TRUTH.names, np.roll([*TRUTH.key.values()], 1).tolist(), strict=True))
    [text] = ogive.fit(DATA, key=key).findings.filter(kind="doubtful_key")["text"]
    assert "keys are in doubt" in text
    mended = key | dict(doubted(ogive.fit(DATA, key=key, model="nominal")))
    assert mended == TRUTH.key


def test_a_reversed_item_is_not_doubted():
    assert doubted(ogive.fit(DATA, key=TRUTH.key | {"q1": WRONG}, reverse="q1")) == []


@pytest.mark.parametrize("model", ["rasch", "3pl", "nominal"])
def test_theta_is_the_score_without_the_item(model):
    data, truth, _ = one_test(2, persons=800, items=20)  # the Newton step is rough on fewer
    fit = ogive.fit(data, key=truth.key, model=model)
    for item in ("q1", "q5"):
        scored = data.with_columns(theta=fit.score(data.drop(item))["theta"])
        expected = scored.group_by(item).agg(pl.col("theta").mean()).sort(item)["theta"]
        np.testing.assert_allclose(fit.options.filter(item=item)["theta_mean"], expected, atol=0.02)


def test_counts_shares_and_errors_under_weights_and_clusters():
    rng = np.random.default_rng(0)
    data = DATA.with_columns(
        w=rng.uniform(0.2, 3, 800),
        school=np.arange(800) // 16,
        q1=pl.when(pl.col("person") % 10 > 1)
        .then("q1")
        .when(pl.col("person") % 10 == 1)
        .then(pl.lit("X")),
    )
    options = {"weight": "w", "cluster": "school", "omitted": "X"}
    table = ogive.fit(data, key=TRUTH.key, **options).options.filter(item="q1")
    assert table["option"].to_list() == [*"ABCD", "omitted"]
    seen = data.drop_nulls("q1")
    for row, label in zip(table.rows(named=True), "ABCDX", strict=True):
        chose, weight = (seen["q1"] == label).to_numpy(), seen["w"].to_numpy()
        share = np.average(chose, weights=weight)
        by_school = np.bincount(seen["school"], weight * (chose - share)) / weight.sum()
        assert (row["n"], row["share"]) == (chose.sum(), pytest.approx(share))
        assert row["share_se"] == pytest.approx(np.sqrt(by_school @ by_school * 50 / 49))


def test_copies_have_their_own_rows():
    rng = np.random.default_rng(1)
    truth, theta = multiple_choice(rng, 8), rng.normal(size=500)
    first, key = truth.answers(theta, rng, wave=1), truth.key
    truth.slopes[0] = np.roll(truth.slopes[0], 1)  # its options were shuffled for the second wave
    data = pl.concat([first, truth.answers(theta + 0.3, rng, wave=2)]).sample(
        fraction=1, shuffle=True, seed=0
    )
    assert doubted(ogive.fit(data, key=key, free="q1")) == [("q1@2", truth.key["q1"])]


def test_saved_fit_keeps_the_table_finding_and_curves(tmp_path):
    fit = ogive.fit(DATA, key=TRUTH.key | {"q3": "ABCD"[TRUTH.slopes[2].argmin()]})
    fit.save(tmp_path / "fit")
    saved = ogive.load(tmp_path / "fit")
    assert saved.options["option", "key", "n"].equals(fit.options["option", "key", "n"])
    assert "doubtful_key" in saved.findings["kind"]
    sums = saved.table("option_curves").group_by("item", "theta").agg(pl.col("share").sum())
    np.testing.assert_allclose(filled(sums["share"]), 1, atol=1e-3)
    first = plots.option_curves(saved).axes[0]
    assert (first.get_title(), len(first.lines)) == ("q3", 4)


def test_scored_answers_have_no_options():
    with pytest.raises(InputError, match="--key"):
        _ = ogive.fit(ogive.simulate(persons=200).data).options


def test_sat12(shared):
    data = shared / "data/sat12_raw.csv"
    assert doubted(ogive.fit(data, key=shared / "data/sat12_key.csv", missing=8)) == [
        ("item32", "3")
    ]
    assert ogive.fit(data, model="nominal", missing=8).loglik > -18947.579  # mirt's
