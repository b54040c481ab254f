"""--item-regress, against plain twins, lme4 and known truth."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from explained_items import COEFFICIENTS, FORMULA, NEW, explained
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.optimize import minimize_scalar

import ogive
from ogive.inference import standard_errors
from ogive.inference.item_regression import Difficulties, unshrunk
from ogive.model.item_uncertainty import Shrinkage

AGGRESSION = Path(__file__).parents[3] / "shared" / "data" / "verbal_aggression.csv"
# glmer(resp > 0 ~ btype + situ + mode + (1 | id) + (1 | item), binomial), with the signs turned.
LME4 = [-1.069091, 1.059493, 2.103334, 1.054036, -0.706827]
LME4_SE = [0.185828, 0.184497, 0.187212, 0.151533, 0.151287]
ESTIMATES = "coefficient", "coefficient_se", "low", "high"
THIN = {"persons": 150, "items": 120, "each": 15}


def fitted(seed=0, more=None, **design):
    data, table, difficulty, options = explained(seed, **design)
    return ogive.fit(data, **options | (more or {})), table.with_columns(true=difficulty)


def terms_of(table):
    return np.c_[np.ones(len(table)), table["format"] == "open", table["words"]]


def estimates(fit):
    return fit.item_regression.select(ESTIMATES).to_numpy()


@pytest.mark.skipif(not AGGRESSION.exists(), reason="needs the verbal aggression data")
def test_verbal_aggression_agrees_with_lme4():
    data = pl.read_csv(AGGRESSION).with_columns(resp=(pl.col("resp") > 0).cast(int))
    found = estimates(ogive.fit(data, model="rasch", item_regress="btype + situ + mode"))
    assert_allclose(found[:, 0], LME4, atol=0.005)
    assert_allclose(found[:, 1], LME4_SE, rtol=0.02)


def test_it_is_generalised_least_squares_with_the_whole_covariance():
    fit, table = fitted()
    rows = fit.items.join(table, "item", maintain_order="left")
    b, terms = rows["b"].to_numpy(), terms_of(rows)
    errors = fit.covariance_of([f"b[{name}]" for name in rows["item"]]).to_numpy()

    def solved(sd):
        precision = np.linalg.inv(errors + sd**2 * np.eye(len(b)))
        covariance = np.linalg.inv(terms.T @ precision @ terms)
        beta = covariance @ terms.T @ precision @ b
        deviance = (b - terms @ beta) @ precision @ (b - terms @ beta)
        return deviance - sum(np.linalg.slogdet(m)[1] for m in (precision, covariance)), beta

    sd = minimize_scalar(lambda sd: solved(sd)[0], bounds=(0, 3)).x
    error = np.linalg.inv(terms.T @ np.linalg.solve(errors + sd**2 * np.eye(len(b)), terms))
    found = estimates(fit)
    assert fit.table("item_variance")["residual_sd"][0] == pytest.approx(sd, rel=0.005)
    assert_allclose(found[:, 0], solved(sd)[1], atol=0.003)
    assert_allclose(found[:, 3] - found[:, 0], 2.0518 * error.diagonal() ** 0.5, rtol=0.01)


@pytest.mark.parametrize("design_effect", [1.0, 1.7])
def test_dividing_out_a_normal_prior_is_exact(design_effect):
    rng = np.random.default_rng(0)
    noise, precision, plain = rng.uniform(0.1, 2, 12), rng.uniform(0, 3, 12), rng.normal(size=12)
    basis = np.c_[np.ones(12), rng.normal(size=12)]
    residuals = np.eye(12) - basis @ np.linalg.pinv(basis)
    prior = residuals.T @ np.diag(precision) @ residuals
    posterior = np.linalg.inv(np.diag(1 / noise) + prior)
    shrunk = posterior @ (plain / noise)
    covariance = posterior @ (np.diag(design_effect / noise) + prior) @ posterior + 0.3
    found = unshrunk(
        Difficulties(shrunk, covariance.diagonal(), covariance.__matmul__),
        np.ones(12),
        Shrinkage(-residuals @ shrunk, precision, noise, basis, design_effect),
    )
    expected = np.diag(design_effect * noise) + 0.3
    assert_allclose(found.values, plain, atol=1e-9)
    assert_allclose(found.times(np.eye(12)), expected, atol=1e-9)
    assert_allclose(found.variance, expected.diagonal(), atol=1e-9)


@pytest.mark.parametrize(
    "design",
    [
        {"model": "2pl", "waves": 2},
        {"model": "graded"},
        {"model": "rsm"},
        {"groups": 2},
        {"scales": 2, "items": 40},
        {"model": "2pl", "anchors": 8},
        {"covariate": True},
        {"schools": 40, **THIN},
        {"model": "2pl", **THIN},
    ],
    ids=lambda design: "+".join(map(str, design.items())),
)
def test_effects_and_new_items_are_recovered(design):
    z = []
    for seed in (1, 2):  # the predictions of one fit share its errors
        fit, table = fitted(seed, **design)
        found = estimates(fit)
        assert (np.abs(found[:, 0] - np.resize(COEFFICIENTS, len(found))) < 3 * found[:, 1]).all()
        assert found[:, 1].max() < 0.35
        new = fit.item_predictions.join(table.tail(NEW), "item")
        z += ((new["predicted"] - new["true"]) / new["predicted_se"]).to_list()
    assert len(z) == 2 * NEW
    assert 0.6 < np.sqrt(np.mean(np.square(z))) < 1.5


def test_features_help_items_with_few_answers_and_leave_the_others():
    def error(fit, table):
        rows = fit.items.join(table, "item").drop_nulls("b")
        return (rows["b"] - rows["true"]).abs().mean()

    without = {"item_regress": None}
    assert error(*fitted(**THIN)) < 0.9 * error(*fitted(more=without, **THIN))
    assert_frame_equal(fitted()[0].items, fitted(more=without)[0].items)


def test_shrunk_items_give_the_regression_of_plain_ones():
    shrunk, plain = (fitted(persons=80, more={"prior": prior})[0] for prior in (None, "none"))
    assert_allclose(estimates(shrunk), estimates(plain), atol=0.03)


def test_a_large_bank_needs_no_whole_covariance(monkeypatch):
    whole = fitted(covariate=True, **THIN)[0]
    monkeypatch.setattr(standard_errors, "MOST_FOR_FULL_MATRIX", 10)
    large = fitted(covariate=True, **THIN)[0]
    assert "low rank" in large.facts.standard_errors
    assert_allclose(estimates(large), estimates(whole), atol=0.005)


def test_features_can_be_columns_of_long_data(tmp_path):
    data, table, _, options = explained(0)
    data.join(table, "item", maintain_order="left").write_parquet(tmp_path / "long.parquet")
    fit = ogive.fit(tmp_path / "long.parquet", **options | {"item_table": None})
    assert_allclose(estimates(fit), estimates(ogive.fit(data, **options)), atol=1e-6)
    assert "unused_columns" not in fit.findings["kind"]


def test_a_saved_fit_predicts_on_its_reporting_scale(tmp_path):
    fit, table = fitted(scales=2, items=40, model="2pl", more={"scale": (500, 100)})
    fit.save(tmp_path, report=False)
    saved, new = ogive.load(tmp_path), table.tail(NEW)
    found = saved.predict_difficulty(new)
    assert_frame_equal(found, fit.item_predictions.tail(NEW).select(found.columns))
    assert_allclose(found["scaled_low"], 500 + 100 * found["low"])
    terms = saved.item_regression
    assert_allclose(terms["scaled_high"], 100 * terms["high"] + np.tile([500, 0, 0], 2))
    frame = pd.DataFrame(new.to_dict(as_series=False), index=range(NEW, 0, -1))
    assert saved.predict_difficulty(frame).index.equals(frame.index)
    for wrong, message in [
        (new.drop("words"), "no column 'words'"),
        (new.drop("dimension"), "no column 'dimension'"),
        (new.with_columns(format=pl.lit("essay")), "no level essay of format"),
        (new.with_columns(words=None), "words is blank"),
    ]:
        with pytest.raises(ogive.InputError, match=message):
            saved.predict_difficulty(wrong)


def test_another_reference_moves_only_the_intercept():
    first, both = (fitted(groups=2, more={"reference_group": g})[0] for g in (None, "all"))
    shift = first.population["mean"].mean()
    assert_allclose(estimates(both)[:, 0], estimates(first)[:, 0] - [shift, 0, 0], atol=2e-3)


def test_a_released_item_counts_once():
    fit, _ = fitted(waves=2, more={"free": "q14"})
    assert fit.table("item_variance")["items"].to_list() == [30]
    assert fit.item_predictions.filter(item="q14")["n"].to_list() == [800]


def test_what_no_fitted_item_shows_is_not_predicted():
    data, table, _, options = explained(0, scales=2, items=40)
    is_new, is_first = pl.int_range(pl.len()) >= 40, pl.col("dimension") == "s0"
    table = table.with_columns(
        format=pl.when(is_first & ~is_new).then(pl.lit("choice")).otherwise("format")
    )
    fit = ogive.fit(data, **options | {"item_table": table})
    assert fit.item_regression["coefficient"].is_null().arg_true().to_list() == [1]
    lost = table.filter(is_first, is_new, format="open")["item"].to_list()
    assert fit.item_predictions.filter(pl.col("predicted").is_null())["item"].to_list() == lost
    assert {"aliased_features", "unpredicted_items"} <= set(fit.findings["kind"])


def test_a_code_for_no_value_is_declared_as_a_covariate_s_is():
    data, table, _, options = explained(0)
    words = pl.when(pl.col("item") == "q35").then(-99).otherwise("words")
    options["item_table"] = table.with_columns(words=words)
    lost = ogive.fit(data, missing="words=-99", **options).item_predictions
    assert lost.filter(pl.col("predicted").is_null())["item"].to_list() == ["q35"]
    real = ogive.fit(data, missing="words=", **options).item_predictions
    assert real.filter(item="q35")["predicted"][0] < -30


def test_new_items_are_on_the_only_trait_beside_a_testlet():
    fit, table = fitted(more={"testlet": "q1+q2+q3"})
    found = fit.item_predictions.tail(NEW)["predicted"]
    assert found.null_count() == 0
    assert_allclose(found, fit.predict_difficulty(table.tail(NEW))["predicted"])


def test_compare_says_that_it_cannot_choose_a_formula():
    fits = fitted()[0], fitted(more={"item_regress": "words"})[0]
    assert any("item_term_tests" in note for note in ogive.compare(*fits).notes)


def but_for_q3(name, value):
    return {name: pl.when(pl.col("item") == "q3").then(pl.lit(value)).otherwise(name)}


@pytest.mark.parametrize(
    ("more", "columns", "message"),
    [
        ({"item_regress": "length"}, {}, "names length, but there is no such column"),
        ({"item_regress": "words ** 2"}, {}, "In --item-regress"),
        ({"item_regress": "person"}, {}, "A feature has one value per item"),
        ({"item_regress": "log(words)"}, {}, "not a finite number for q"),
        ({"item_regress": "item"}, {}, "4 more items than coefficients"),
        ({"item_regress": f"{FORMULA} + I(words * 2)"}, {}, "follows from the other terms"),
        ({"item_regress": "b"}, {"b": 0.0}, "fixes a parameter"),
        ({}, {"words": 1}, "words is the same for all items"),
        ({}, but_for_q3("words", None), "blank for q3"),
        ({}, but_for_q3("words", -99), "words has -99, which may mean no answer"),
        ({}, but_for_q3("format", "Open"), "spelled in two ways"),
        ({}, but_for_q3("item", "Q3"), "no row gives the features of q3"),
        ({}, {"b": pl.when(pl.int_range(pl.len()) < 2).then(pl.lit("tie:x"))}, "tied difficulties"),
        ({}, {"dimension": pl.Series(["x+y", *"xy" * 24, "x"])}, "no single difficulty"),
        ({"se": False}, {}, "cannot be used with --no-se"),
        ({"factors": 2, "model": "2pl"}, {}, "cannot be used with exploratory factors"),
        ({"prior": "b=0,1"}, {}, "--prior on b"),
        ({"method": "cadem"}, {}, "cadem cannot use --item-regress"),
        ({"scheduler": "nowhere"}, {}, "cannot be used with --scheduler"),
    ],
)
def test_refusals(more, columns, message):
    data, table, _, options = explained(0, persons=60)
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(data, **options | {"item_table": table.with_columns(**columns)} | more)
