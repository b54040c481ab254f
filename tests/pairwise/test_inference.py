"""The sandwich, the criteria, the tests between fits and the warning of dropout."""

import math

import numpy as np
import polars as pl
import pytest
from blanks import assert_close
from scipy.stats import binom, chi2
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app
from ogive.cli.studies.pairwise_methods import fit_panel
from ogive.cli.studies.pairwise_panel import draw_panel
from ogive.compute.threads import Workers
from ogive.data.read import read_responses
from ogive.estimation import maximisation
from ogive.estimation.pairwise.dropout import dropout_note
from ogive.model.design import build_design
from ogive.options import Options


@pytest.fixture(scope="module")
def data():
    return ogive.simulate(persons=600, waves=4, items=8, dropout=0.1, seed=5).data


@pytest.mark.parametrize("method", ["pairwise", "pairwise-average", "concurrent"])
def test_the_sandwich_is_the_infinitesimal_jackknife(method, monkeypatch):
    """Each cluster's influence is how the estimates follow a small change in its weight."""
    monkeypatch.setattr(maximisation, "TOLERANCE", 1e-4)
    data = ogive.simulate(persons=600, waves=3, items=8, dropout=0.1, seed=1, correlation=0.6).data
    data = data.with_columns(school=pl.col("person") % 4, weight=1.0 + pl.col("person") % 3)
    quantities = (("items", "a"), ("items", "b"), ("population", "sd"), ("growth", "change"),
                  ("correlations", "correlation"))  # fmt: skip

    def found(school, factor, suffix=""):
        weight = pl.col("weight") * pl.when(school=school).then(factor).otherwise(1)
        fit = ogive.fit(
            data.with_columns(weight),
            method=method,
            weight="weight",
            cluster="school",
            se=bool(suffix),
        )
        return np.concatenate(
            [fit.tables[name][column + suffix].to_numpy() for name, column in quantities]
        )

    influences = [(found(school, 1.05) - found(school, 0.95)) / 0.1 for school in range(4)]
    expected = np.sqrt(4 / 3 * np.square(influences).sum(axis=0))
    # The first SD is fixed, and concurrent calibration has no correlations.
    expected[expected < 1e-9] = np.nan
    blank = 1 + 3 * (method == "concurrent")
    assert_close(found(0, 1, "_se"), expected, blank, rtol=0.02, atol=1e-9)


def test_ordinary_criteria_are_saved(data, tmp_path):
    fit = ogive.fit(data)
    assert fit.facts.free_parameters == 2 * 20 + 3 + 9
    assert fit.aic == pytest.approx(2 * 52 - 2 * fit.loglik)
    assert fit.bic == pytest.approx(math.log(600) * 52 - 2 * fit.loglik)
    fit.save(tmp_path)
    assert ogive.load(tmp_path).bic == fit.bic
    assert f"AIC {fit.aic:,.1f}" in repr(fit)


def test_composite_criteria_count_a_parameter_once_for_each_pair_of_its_wave():
    """Exactly so where waves are independent. A correlation has only its own pair."""
    data = ogive.simulate(persons=4000, waves=4, items=8, correlation=0).data
    fit = ogive.fit(data, method="pairwise")
    effective = fit.facts.effective_parameters
    assert effective == pytest.approx(3 * (52 - 6) + 6, rel=0.03)
    assert fit.aic == pytest.approx(2 * effective - 2 * fit.loglik)
    assert fit.bic == pytest.approx(math.log(4000) * effective - 2 * fit.loglik)
    assert fit.facts.ratio_weights["structure compound"] == pytest.approx([1] * 5, abs=0.15)
    assert np.mean(fit.facts.ratio_weights["model rasch"]) == pytest.approx(3, rel=0.1)
    assert "composite AIC" in repr(fit)


def test_the_ordinary_ratio_test(data):
    small, large = ogive.fit(data, structure="ar1"), ogive.fit(data)
    test = ogive.compare(large, small).test
    assert (test.df, test.adjustment) == (5, "none")
    assert test.p_value == pytest.approx(chi2.sf(2 * (large.loglik - small.loglik), 5))


def test_adjusted_tests_keep_a_true_model_and_reject_false_ones(data, tmp_path):
    ogive.fit(data, method="pairwise").save(tmp_path / "free")
    ogive.fit(data, method="pairwise", structure="ar1").save(tmp_path / "ar1")
    true = ogive.compare(tmp_path / "ar1", tmp_path / "free").test
    assert true.adjustment == "mean and variance"
    assert true.p_value > 0.01
    for options, adjustment in (
        ({"structure": "compound"}, "mean and variance"),
        ({"model": "rasch"}, "mean and variance"),
        ({"model": "rasch", "structure": "ar1"}, "mean"),
    ):
        test = ogive.compare(ogive.fit(data, method="pairwise", **options), tmp_path / "free").test
        assert test.adjustment == adjustment
        assert test.p_value < 0.01
    shown = CliRunner().invoke(app, ["compare", str(tmp_path / "ar1"), str(tmp_path / "free")])
    assert f"p = {true.p_value:.3g}" in shown.output


def test_models_that_are_not_nested_get_only_criteria(data):
    comparison = ogive.compare(
        ogive.fit(data, structure="growth"), ogive.fit(data, structure="ar1")
    )
    assert comparison.test is None
    assert "neither model" in comparison.notes[0]
    assert comparison.table["parameters"].to_list() == [46, 47]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "same --method"),
        ({"method": "pairwise", "pairs": "adjacent"}, "same --method and --pairs"),
        ({"method": "pairwise", "ignore": "item01"}, "different answers"),
        ({"method": "pairwise", "se": False}, "--no-se"),
    ],
)
def test_unlike_fits_are_not_compared(data, options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.compare(ogive.fit(data, method="pairwise"), ogive.fit(data, **options))


@pytest.mark.parametrize("method", ["pairwise", "pairwise-average", "concurrent"])
def test_dropout_that_depends_on_scores_is_reported(method):
    panel = draw_panel(np.random.default_rng(0), 400, 3, "score")
    (note,) = (n for n in fit_panel(panel.data, method=method, se=False).notes if "Leaving" in n)
    assert "SD lower" in note
    assert "--method ml" in note


def test_random_dropout_is_reported_about_once_in_a_hundred():
    alarms = 0
    for seed in range(60):
        data = draw_panel(np.random.default_rng(seed), 800, 3, "random").data
        design = build_design(read_responses(data, Options(), Workers()), "3pl")
        alarms += len(list(dropout_note(design, np.ones(len(design.used)), "pairwise")))
    assert alarms <= binom.ppf(0.99, 60, 0.01)


def test_dropout_that_changes_direction_is_reported():
    data = ogive.simulate(persons=1000, waves=3, items=10, anchors=1).data
    total = pl.sum_horizontal(pl.col("^item.*$"))
    extreme = data.filter(
        ((pl.col("wave") == 1) & (total <= 2)) | ((pl.col("wave") == 2) & (total >= 8))
    )
    data = data.join(
        extreme.select("person", pl.col("wave") + 1), on=["person", "wave"], how="anti"
    )
    assert any(
        "after wave 1" in note for note in ogive.fit(data, method="pairwise", se=False).notes
    )


def test_the_study_writes_its_tables_and_figures(tmp_path):
    command = f"study pairwise --waves 3 --persons 300 --replicas 2 --threads 1 --out {tmp_path}"
    assert CliRunner().invoke(app, command.split()).exit_code == 0
    growth = pl.read_csv(tmp_path / "growth.csv")
    assert growth.select("dropout", "method").n_unique() == len(growth) == 27
    bias = dict(growth.filter(dropout="score").select("method", "bias").rows())
    assert bias["concurrent"] > bias["ml"] + 0.2
    assert (tmp_path / "bias.png").read_bytes().startswith(b"\x89PNG")


def test_the_study_takes_one_kind_of_dropout(tmp_path):
    command = f"study pairwise --waves 3 --persons 200 --replicas 2 --threads 1 --out {tmp_path}"
    refused = CliRunner().invoke(app, [*command.split(), "--dropout", "scores"])
    assert refused.exit_code == 2
    assert "none, random, score" in refused.output
    assert CliRunner().invoke(app, [*command.split(), "--dropout", "score"]).exit_code == 0
    assert pl.read_csv(tmp_path / "growth.csv")["dropout"].to_list() == ["score"] * 9
