"""Scoring new answers from a saved fit: matching, refusals and the command."""

import pandas as pd
import polars as pl
import pytest
from panels import simulated
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    data = simulated(persons=500, items=6, waves=2, groups=2, anchors=1.0)
    data = data.rename({"group": "arm"}).with_columns(w=1.0 + pl.col("person") % 3)
    ogive.fit(data, group="arm", weight="w").save(folder, report=False)
    return data, ogive.load(folder), folder


def test_roles_come_from_the_fit(saved):
    data, fit, _ = saved
    assert_frame_equal(fit.score(data), fit.scores, abs_tol=2e-4)
    assert_frame_equal(fit.score(data.drop("w")), fit.scores, abs_tol=2e-4)


def test_one_person_as_a_mapping(saved):
    data, fit, _ = saved
    row = data.filter(arm=2, wave=2).head(1)
    answers = row.drop("person", "arm", "wave", "w").row(0, named=True)
    scores = fit.score(answers, as_group=2, as_wave=2)
    assert scores["answered"].to_list() == [0, 6]
    assert scores["theta"].to_list() == pytest.approx(fit.score(row)["theta"].to_list())


def test_wle_needs_no_known_wave_or_group(saved):
    data, fit, _ = saved
    later = data.drop("arm").with_columns(pl.col("wave") + 5)
    assert fit.score(later, "wle")["theta"].to_list() == fit.score(data, "wle")["theta"].to_list()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.rename({"item2": "itme2"}), "no item called itme2"),
        (lambda data: data.with_columns(item3=7), r"(?s)item3.*7"),
        (lambda data: data.with_columns(arm=9), "no group 9.*--as-group"),
        (lambda data: data.drop("arm"), "Give a column arm"),
        (lambda data: data.with_columns(pl.col("wave") + 1), "no wave 3"),
        (lambda data: data.filter(wave=1).drop("wave"), "--as-wave"),
        (lambda data: data.with_columns(pl.selectors.starts_with("item") * None), "no answer"),
    ],
)
def test_what_the_fit_does_not_know_is_named(saved, change, message):
    data, fit, _ = saved
    with pytest.raises(ogive.InputError, match=message):
        fit.score(change(data))


def test_refused_requests(saved):
    data, fit, _ = saved
    with pytest.raises(ogive.InputError, match="holds no answers"):
        fit.score()
    with pytest.raises(ogive.InputError, match="eap, map, ml, wle"):
        fit.score(data, "median")
    with pytest.raises(ogive.InputError, match="settles --key"):
        fit.score(data, key="111111")


def test_a_single_test_scores_each_new_wave_on_its_own(saved):
    data = saved[0].drop("arm", "w")
    fit = ogive.fit(data.filter(wave=1).drop("wave"), se=False)
    alone = fit.score(data.filter(wave=2).drop("wave"))["theta"].to_list()
    assert fit.score(data).filter(wave=2)["theta"].to_list() == pytest.approx(alone, abs=2e-4)


def test_an_item_that_was_set_aside_is_not_scored():
    data = simulated(persons=200, items=5)
    fit = ogive.fit(data.with_columns(easy=1), categories="0 1", se=False)
    assert_frame_equal(fit.score(data.with_columns(easy=pl.col("person") % 2)), fit.score(data))


def test_waves_may_be_dates_and_groups_truth_values(saved, tmp_path):
    data = saved[0].drop("w").with_columns(pl.col("arm") == 2, wave=pl.date(2020, "wave", 1))
    fit = ogive.fit(data, group="arm", se=False)
    assert_frame_equal(fit.score(data), fit.scores, abs_tol=2e-4)
    data.head(1).write_csv(tmp_path / "one.csv")
    assert fit.score(tmp_path / "one.csv")["theta"].equals(fit.score(data.head(1))["theta"])


def test_pandas_in_pandas_out(saved):
    data, fit, _ = saved
    assert isinstance(fit.score(data.to_pandas()), pd.DataFrame)


def test_the_command(saved, tmp_path):
    data, fit, folder = saved
    new, out = tmp_path / "new.csv", tmp_path / "scores.csv"
    data.head(2).drop("item1").write_csv(new)

    def run(*more):
        return CliRunner().invoke(app, ["score", *map(str, (folder, new, *more))])

    for method in ("map", "wle"):  # the second replaces the first
        result = run("--out", out, "--method", method, "--plausible", 3)
        assert result.exit_code == 0, result.output
    assert "nobody here answered: item1" in result.output
    written = pl.read_csv(out)
    assert written.columns[-3:] == ["pv1", "pv2", "pv3"]
    assert written["theta"].to_list() == pytest.approx(fit.score(new, "wle")["theta"].to_list())
    assert run().stdout.startswith("person,group,dimension,wave,answered,theta,")
    for precious in (new, folder / "scores.csv"):
        before = precious.read_bytes()
        assert run("--out", precious).exit_code == 2
        assert precious.read_bytes() == before
