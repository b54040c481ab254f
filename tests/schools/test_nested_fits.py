"""--nested as its users meet it: tables, scores, draws, saved fits and refusals."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from blanks import filled
from nested_twin import pupils
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from shards import on_shards

import ogive
from ogive.data.options import ReadOptions
from ogive.data.read import read_responses

PISA = Path(__file__).resolve().parents[3] / "shared" / "data" / "pisa00_deu.csv"


def fit(data, **options):
    defaults = {"items": "q*", "nested": "school", "threads": 1, "repeats": "independent"}
    return ogive.fit(data, **defaults | options)


def kinds(found):
    return {finding.kind: finding.text for finding in found.facts.findings}


def drawn_share(found, school, count=10):
    """The schools' share of the variance of plausible values, by the analysis of variance."""
    draws = found.plausible_values(count).table.select("^pv.*$").to_numpy()
    member = np.eye(school.max() + 1)[school]
    sizes = member.sum(axis=0)
    within = ((draws - member @ (member.T @ draws / sizes[:, None])) ** 2).sum(axis=0)
    return 1 - within.mean() / (len(school) - len(sizes)) / draws.var(axis=0, ddof=1).mean()


@pytest.fixture(scope="module")
def panel():
    data = pupils(0, 40, 10, waves=2, growth_sd=0.5)
    return data, fit(data, group="sex", regress="arm", weight="w")


def test_tables_have_their_keys_and_errors(panel):
    _, found = panel
    variance, units = found.variance, found.unit_scores
    assert variance["source"].to_list() == ["school", "school", "person", "person"] * 2
    assert_allclose(variance.group_by("group", "wave").agg(pl.sum("share"))["share"], 1)
    for column in ("sd_se", "share_se", "low", "high"):
        assert filled(variance[column]).min() > 0
    assert filled(variance["change_sd_se"], 4).min() > 0
    # The two levels make up what the covariates leave.
    left = found.population["sd"] ** 2 * (1 - found.population["r_squared"])
    both = variance.group_by("group", "wave", maintain_order=True).agg((pl.col("sd") ** 2).sum())
    assert_allclose(both["sd"], left)
    assert units["n"].sum() == 800
    assert filled(units["change_se"], len(units) // 2).min() > 0
    listed = found.parameters.filter(pl.col("name").str.ends_with("school_sd"))
    assert_allclose(listed["value", "value_se"], variance.filter(source="school")["sd", "sd_se"])


def test_a_saved_fit_scores_as_it_did(panel, tmp_path):
    data, found = panel
    found.save(tmp_path)
    saved = ogive.load(tmp_path)
    assert "The variance at each level" in (tmp_path / "report.html").read_text("utf-8")
    assert "Variance at each level, given the covariates" in repr(saved)
    assert_frame_equal(saved.unit_scores, found.unit_scores)
    assert_frame_equal(saved.variance, found.variance)
    columns = "theta", "theta_se"
    assert_allclose(saved.score(data)[columns], found.scores[columns], atol=1e-4)
    assert_allclose(saved.score(data, "map")["theta"], found.scores["theta"], atol=0.15)
    assert_frame_equal(saved.score(data, "wle"), saved.score(data.drop("school"), "wle"))
    # Without the column, each pupil is as if alone in a school.
    alone = saved.score(data.with_columns(school="person"))
    assert_allclose(saved.score(data.drop("school"))[columns], alone[columns], atol=1e-4)
    assert alone["theta_se"].mean() > 1.02 * found.scores["theta_se"].mean()

    index = json.loads((tmp_path / "fit.json").read_text("utf-8"))
    index["calibration"]["groups"][0]["schools"]["loadings"][0][0] = 9.0
    (tmp_path / "fit.json").write_text(json.dumps(index), "utf-8")
    with pytest.raises(ogive.InputError, match="damaged"):
        ogive.load(tmp_path)


def test_plausible_values_have_each_pupils_posterior(panel):
    _, found = panel
    draws = found.plausible_values(40)
    values, scores = draws.table.select("^pv.*$").to_numpy(), found.scores
    standard = (values - scores["theta"].to_numpy()[:, None]) / scores["theta_se"].to_numpy()[
        :, None
    ]
    assert standard.var() == pytest.approx(1, abs=0.04)
    assert standard.mean(axis=1).std() == pytest.approx(40**-0.5, rel=0.15)
    assert "school" in draws.conditioned_on


def test_plausible_values_keep_the_schools_share():
    data = pupils(1, 200, 6, school_sd=1.0)
    found, school = fit(data), data["school"].to_numpy()
    share = found.variance["share"][0]
    assert drawn_share(found, school) == pytest.approx(share, abs=0.02)
    assert drawn_share(fit(data, nested=None), school) < share - 0.15


@pytest.mark.skipif(not PISA.exists(), reason="needs ../shared")
def test_german_schools_hold_most_of_the_variance():
    data = pl.read_csv(PISA, infer_schema_length=None)
    data = data.with_columns(school=pl.struct("^W_FST.*$").rle_id())  # they share their weights
    found = fit(data, items="R*")
    assert found.variance["share"][0] > 0.55
    share = drawn_share(found, data["school"].to_numpy())
    assert share == pytest.approx(found.variance["share"][0], abs=0.02)


@pytest.mark.parametrize(("group", "shared"), [("arm", False), ("sex", True)])
def test_simulated_schools_are_like_the_fits(group, shared):
    found = fit(pupils(2, 40, 10), group=group, model="rasch")
    data = ogive.simulate(found, persons=8000).data
    assert data["school"].n_unique() == 800
    assert (data["school", "group"].n_unique() > 800) == shared
    again = fit(data, group="group", model="rasch").variance
    assert ((again["sd"] - found.variance["sd"]).abs() / again["sd_se"]).max() < 3


def test_a_pupil_who_changes_school_stays_with_the_first():
    data = pupils(3, waves=2)
    moves = (pl.col("person") % 20 == 0) & (pl.col("wave") == 2)
    moved = data.with_columns(school=pl.when(moves).then(pl.col("school") + 1).otherwise("school"))
    found = fit(moved.reverse(), model="rasch")  # so that the first row is not the first wave
    assert_frame_equal(found.variance, fit(data, model="rasch").variance, abs_tol=1e-4)
    assert "15 of the 300 persons changed school" in repr(found)


def test_schools_that_do_not_differ_give_the_fit_without_them():
    alike = pupils(4, 1, 40)
    copies = [alike.with_columns(pl.col("person") + 40 * k, school=k) for k in range(12)]
    data = pl.concat(copies)
    found, plain = fit(data, model="rasch"), fit(data, model="rasch", nested=None)
    assert found.converged
    assert found.variance["sd", "sd_se", "share"].row(0) == (0.0, None, 0.0)
    assert "boundary of 0" in kinds(found)["boundary"]
    assert found.loglik == pytest.approx(plain.loglik, abs=1e-3)
    assert_allclose(found.items["b", "b_se"], plain.items["b", "b_se"], atol=1e-3)
    assert_allclose(found.unit_scores["effect"], 0.0)
    assert ogive.compare(plain, found).test.p_value > 0.4


def test_few_schools_get_t_intervals():
    found = fit(pupils(5, 10, 30), group="arm", model="rasch")
    row = found.contrasts.row(0, named=True)
    assert (row["high"] - row["difference"]) / row["difference_se"] == pytest.approx(2.776, 1e-3)
    assert "only 4 degrees of freedom" in kinds(found)["few_units"]


def test_threads_do_not_change_the_fit():
    data = pupils(6, 300, 30, items=12)
    assert_frame_equal(fit(data).parameters, fit(data, threads=2).parameters, check_exact=True)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"method": "pairwise"}, "cannot use --nested: use --method ml"),
        ({}, {"latent": "t"}, "--nested cannot be used with --latent"),
        ({}, {"scheduler": "unused"}, "--nested cannot be used with --scheduler"),
        ({}, {"cluster": "sex"}, "school 0 lies in several clusters"),
        ({}, {"regress": "C(school)"}, "too few values of school"),
        ({"school": 1}, {}, "too few values of school"),
        ({"school": "person"}, {}, "no two persons share a school"),
        ({"school": pl.col("school").replace(3, None)}, {}, "in column 'school', is blank"),
        ({"wave": pl.col("wave") + pl.col("sex")}, {"group": "sex"}, "the same waves and scales"),
        ({"wave": pl.col("wave") + pl.col("arm")}, {}, "No school has persons in both wave 1 and"),
    ],
)
def test_what_cannot_be_fitted_is_refused(change, options, message):
    with pytest.raises(ogive.InputError, match=message):
        fit(pupils(7, waves=2).with_columns(**change), **options)


def test_shards_refuse_to_read_schools():
    data, options = pupils(8), ReadOptions(items="q*", nested="school")
    with pytest.raises(ogive.InputError, match="--nested cannot run on a Dask cluster"):
        on_shards(
            lambda part, workers: read_responses(part, options, workers), [data[:150], data[150:]]
        )


def test_a_fit_without_schools_does_not_score_with_them():
    data = pupils(9)
    with pytest.raises(ogive.InputError, match="The fit has no effects of schools"):
        fit(data, nested=None).score(data, nested="school")
