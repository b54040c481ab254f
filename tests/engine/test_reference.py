"""Real data: R mirt's fits, and panels that are known to be hard."""

import json

import numpy as np
import polars as pl
import pytest

import ogive

SAT12 = {"key": "sat12_key.csv", "missing": "8"}
RELIGION = {"ignore": "year,female,degree"}
# reference: data, options, tolerance of the log-likelihood
FITS = {
    "lsat6_rasch": ("lsat6", {"model": "rasch"}, 0.01),
    "lsat7_2pl": ("lsat7", {}, 0.01),
    "sat12_2pl": ("sat12_raw", SAT12, 0.01),
    "sat12_3pl": ("sat12_raw", {**SAT12, "model": "3pl", "ignore": "item12"}, 0.01),
    "science_gpcm": ("science", {}, 0.01),
    "science_graded": ("science", {"model": "graded"}, 0.01),
    "mg_survey_groups": ("mg_survey", {"group": "group"}, 0.05),
    "timss11_2pl_weighted": ("timss11_g4_aut", {"items": "M*", "weight": "TOTWGT"}, 0.05),
    "gss_religion_2waves": (
        "long_gss_religion",
        {**RELIGION, "waves": "1,2", "repeats": "independent"},
        0.05,
    ),
}


def fit_file(shared, name, **options):
    if "key" in options:
        options["key"] = shared / "data" / options["key"]
    return ogive.fit(shared / "data" / f"{name}.csv", drift="keep", **options)


@pytest.mark.parametrize("name", FITS)
def test_equals_r_mirt(shared, name):
    data, options, tolerance = FITS[name]
    reference = json.loads((shared / "reference" / f"{name}.json").read_text())
    fit = fit_file(shared, data, **options)
    assert fit.converged
    assert fit.loglik == pytest.approx(reference["loglik"], abs=tolerance)

    items = {row["item"]: row for row in fit.items.rows(named=True)}
    for entry in reference.get("items", []):
        row = items[entry["item"]]
        column = "b" if entry["parameter"] == "b1" and row["b"] is not None else entry["parameter"]
        allowed = max(0.005, entry.get("se", 0) / 10)
        assert row[column] == pytest.approx(entry["estimate"], abs=allowed), entry
        if "se" in entry:
            assert row[f"{column}_se"] == pytest.approx(entry["se"], rel=0.02), entry

    mean, sd = fit.population["mean"].to_numpy(), fit.population["sd"].to_numpy()
    if "variance" in reference:
        assert sd[0] ** 2 == pytest.approx(reference["variance"], abs=0.005)
    if "groups" in reference:
        groups = pl.DataFrame(reference["groups"], infer_schema_length=None)
        assert fit.population["group"].cast(pl.String).to_list() == groups["group"].to_list()
        np.testing.assert_allclose(
            [mean, sd**2], groups["mean", "variance"].to_numpy().T, atol=0.005
        )
    if "correlation" in reference:
        np.testing.assert_allclose([mean, sd], [reference["mean"], reference["sd"]], atol=0.005)
        found = fit.correlations["correlation"].item()
        assert found == pytest.approx(reference["correlation"][0][1], abs=0.005)
    if "first_scores" in reference:
        found = fit.scores["theta", "theta_se"].head(8).to_numpy()
        np.testing.assert_allclose(found, reference["first_scores"]["eap"], atol=0.002)


def test_milestones_grow_by_fifteen_sds(shared):
    fit = fit_file(shared, "long_smocc", items="ddi*")
    assert fit.converged
    assert (fit.growth["low"] > 0).all()
    assert 13 < fit.population["mean"][-1] < 18
    assert (fit.items["a"] > 0).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("long_gss_religion", RELIGION),
        ("long_gss_wordsum", {"items": "word*"}),
        ("long_sdo", {"items": "I*"}),
        ("long_sdo", {"items": "I*", "waves": "1,2"}),
    ],
)
def test_real_panels_converge(shared, name, options):
    fit = fit_file(shared, name, **options)
    assert fit.converged
    assert fit.growth["change_se"].is_between(0.005, 0.1).all()


def test_a_correlation_of_one_is_reached_and_reported(shared):
    fit = fit_file(shared, "long_gss_wordsum", items="word*", waves="1,2", repeats="independent")
    assert fit.converged
    assert fit.loglik == pytest.approx(-28758.5, abs=0.1)
    assert fit.correlations["correlation", "correlation_se"].row(0) == (1.0, None)
    assert any("boundary" in note for note in fit.notes)


def test_sat12_item_12_is_held_without_distorting_the_rest(shared):
    fit = fit_file(shared, "sat12_raw", **SAT12, model="3pl")
    assert fit.converged
    assert fit.items.filter(pl.col("note").str.contains("held"))["item"].to_list() == ["item12"]
    without = fit_file(shared, "sat12_raw", **SAT12, model="3pl", ignore="item12").items
    others = fit.items.filter(pl.col("item") != "item12")
    assert ((others["b"] - without["b"]).abs() / without["b_se"]).max() < 0.5


def test_waves_that_no_anchor_reaches_are_named(shared):
    with pytest.raises(ogive.InputError, match="links wave 3, wave 4 to wave 1"):
        fit_file(shared, "long_zaf_birth20", ignore="agedays,female")
