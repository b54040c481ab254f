"""A rotated factor is used like the scale of the items whose main factor it is."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from blanks import filled
from factor_data import QUIET, factor_answers
from scipy.special import expit

import ogive

DATA = factor_answers(1, persons=600, each=5)[0]
SCALES = pl.DataFrame({"item": [f"q{at}" for at in range(10)], "dimension": [*"xxxxxyyyyy"]})
OPTIONS = QUIET | {"se": False, "item_table": SCALES}


@cache
def twins():
    exploratory = {"factors": 2, "rotation": "target"}
    return [ogive.fit(DATA, cuts=[0.5], **OPTIONS, **own) for own in (exploratory, {})]


def agree(column, tolerance):
    found, wanted = (filled(column(fit)) for fit in twins())
    np.testing.assert_allclose(found, wanted, atol=tolerance)


def test_wle_scores_and_information():
    agree(lambda fit: fit.score(DATA, "wle", items="q*")["theta"], 0.3)
    agree(lambda fit: fit.test_information["information"], 0.4)


def test_alpha_and_omega():
    agree(lambda fit: fit.reliability["alpha"], 1e-9)
    agree(lambda fit: fit.reliability["omega"], 0.005)


@pytest.mark.filterwarnings("ignore:There are no standard errors")
def test_sums_cuts_and_equating():
    agree(lambda fit: fit.sum_scores()["theta"], 0.05)
    agree(lambda fit: fit.classification.drop_nulls("cut")["raw"], 0)
    agree(lambda fit: ogive.equate(fit, "q[015]", "q[236]", dimension="x")["true_score"], 0.05)


def test_a_bank_keeps_the_sums(tmp_path):
    twins()[0].save(tmp_path)
    assert set(ogive.load(tmp_path / "items.csv").sum_scores()["items"]) == {5}


def test_a_bifactor_rotation_gives_omega_hierarchical():
    rng, groups = np.random.default_rng(0), np.eye(3)[:, :2].repeat(4, axis=0)
    slopes = np.c_[np.tile([1.0, 2.0, 1.4, 1.8], 3), 1.5 * groups]  # q0 and q4 have less of G
    predictor = (rng.normal(size=(1500, 3)) @ slopes.T)[..., None] + np.array([-1.5, 0, 1.5])
    answers = (rng.random((1500, 12, 1)) < expit(predictor)).sum(axis=2)
    data = pl.DataFrame(answers, [f"q{at}" for at in range(12)], orient="row")
    fit = ogive.fit(data, factors=3, rotation="bifactor", se=False, **QUIET)
    assert {name[:2] for name in fit.items["dimension"]} == {"G+"}
    true = slopes / np.sqrt((slopes**2).sum(axis=1, keepdims=True) + 2.9)
    common, squares = true.sum(axis=0) ** 2, (true**2).sum(axis=0)
    variance = common.sum() + 12 - squares.sum()
    wanted = common.sum() / variance, common[0] / variance, squares[0] / squares.sum()
    found = fit.reliability["omega", "omega_hierarchical", "ecv"].row(0)
    assert found == pytest.approx(wanted, abs=0.03)


def test_findings_advise_nothing_that_factors_refuses():
    data = factor_answers(0, persons=800, each=5)[0]
    floor = pl.when(pl.col("person") < 120).then(0).otherwise(pl.col("^q.*$")).name.keep()
    data = data.with_columns(q1=pl.when(pl.col("w") == 1).then("q0").otherwise("q1"))
    fit = ogive.fit(data.with_columns(floor), factors=2, se=False, **QUIET | {"report": True})
    advice = [text for text in fit.notes if "--latent" in text or "--testlet" in text]
    assert advice
    assert all("confirmatory" in text for text in advice)
