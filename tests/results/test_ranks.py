"""Ranks, their intervals and figure, and the difference between two persons."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from panels import simulated
from polars.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import norm, rankdata

import ogive
from ogive import plots


def fitted(rng, theta, effects, size, clustered=True):
    """`effects` is (persons, tasks), and each task has `size` items of known difficulty."""
    task = np.arange(effects.shape[1]).repeat(size)
    b, names = np.sin(np.arange(len(task))), [f"q{at}" for at in range(len(task))]
    right = rng.random((len(theta), len(task))) < expit(theta[:, None] + effects[:, task] - b)
    data = pl.DataFrame(1 * right, names, orient="row")
    data = data.with_columns(person=pl.format("m{}", pl.int_range(pl.len())))
    table = {"item": names, "b": b} | ({"cluster": task} if clustered else {})
    return ogive.fit(data, model="rasch", item_table=table, se=False, threads=1)


@pytest.fixture(scope="module")
def board():
    """m0 and m1 are strong on the same tasks, and m2 on the others."""
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 0.7, (12, 30))
    effects[1], effects[2] = effects[0], -effects[0]
    return fitted(rng, np.r_[0.2, 0, 0, np.linspace(-1.5, 1.5, 9)], effects, 50)


def test_a_difference_without_clusters():
    fit = fitted(np.random.default_rng(1), np.array([0.5, 0, 1]), np.zeros((3, 1)), 80, False)
    theta, error = fit.scores["theta", "theta_se"].to_numpy().T
    gap, error = theta[2] - theta[0], np.hypot(error[0], error[2])
    row = fit.difference("m2", "m0").row(0)
    assert row[:4] == ("m2", "m0", None, None)
    expected = gap, error, *norm.interval(0.95, gap, error), 2 * norm.sf(abs(gap) / error)
    assert_allclose(row[4:], expected, rtol=1e-6)


def test_shared_tasks_narrow_or_widen_a_difference(board):
    error = board.scores["theta_se"]
    alike, opposed = (board.difference("m0", other) for other in ("m1", "m2"))
    assert alike["difference_se"][0] < 0.7 * np.hypot(error[0], error[1])  # 0.46 is true
    assert opposed["difference_se"][0] > 1.1 * np.hypot(error[0], error[2])
    back = board.difference("m1", "m0")
    assert_allclose(
        back["low", "high", "p"].row(0), [-alike["high"][0], -alike["low"][0], alike["p"][0]]
    )


def test_few_ranks_follow_from_the_differences(board):
    for person, rank, low, high in board.ranks["person", "rank", "low", "high"][:4].rows():
        others = board.scores["person"].filter(board.scores["person"] != person)
        rows = pl.concat(board.difference(person, other) for other in others)
        behind, clear = rows["difference"] < 0, rows["p"] < 0.05
        assert rank == 1 + behind.sum()
        assert (low, high) == (1 + (behind & clear).sum(), 12 - (~behind & clear).sum())


def test_equal_persons_seldom_differ():
    rng, p = np.random.default_rng(2), []
    for _ in range(25):
        fit = fitted(rng, np.zeros(12), rng.normal(0, 0.6, (12, 4)), 40)
        p += [fit.difference(f"m{at}", f"m{at + 1}")["p"][0] for at in range(0, 12, 2)]
    assert 0.01 < np.mean(np.array(p) < 0.05) < 0.1


@pytest.mark.parametrize(("persons", "items"), [(3000, 10), (300, 1000)])
def test_many_ranks_cover(persons, items):
    rng = np.random.default_rng(3)
    theta = rng.normal(size=persons)
    fit = fitted(rng, theta, np.zeros((persons, 1)), items, False)
    rank, low, high = fit.ranks["rank", "low", "high"].to_numpy().T
    assert (rank == rankdata(-fit.scores["theta"].round(7), "min")).all()
    assert ((low >= 1) & (low <= rank) & (rank <= high) & (high <= persons)).all()
    truth = rankdata(-theta)
    assert 0.92 < np.mean((low <= truth) & (truth <= high)) < 0.98


def test_each_wave_ranks_all_groups_together():
    data = simulated(persons=40, items=8, groups=2, waves=2, anchors=1.0)
    data = data.filter((pl.col("person") != 1) | (pl.col("wave") == 1))
    fit = ogive.fit(data, group="group", model="rasch", repeats="independent", se=False)
    table = fit.ranks.with_columns(fit.scores["theta"].round(7))
    assert table.filter(pl.col("rank").is_null())["person", "wave"].rows() == [(1, 2)]
    for own in table.drop_nulls("rank").partition_by("wave"):
        assert (own["rank"].to_numpy() == rankdata(-own["theta"], "min")).all()
    assert fit.difference(2, "40")["wave"].to_list() == [1, 2]
    assert plots.ranking(fit).axes[0].get_title() == "wave 2"


def test_a_loaded_fit(board, tmp_path):
    board.save(tmp_path, report=False)
    assert "m11" not in (tmp_path / "fit.json").read_text()
    for _ in range(2):  # read, and then made anew
        saved = ogive.load(tmp_path)
        assert_frame_equal(saved.ranks, board.ranks)
        assert_frame_equal(saved.difference("m0", "m1"), board.difference("m0", "m1"))
        (tmp_path / "ranks.csv").unlink(missing_ok=True)
    (tmp_path / "cluster_scores.csv").unlink()
    with pytest.raises(ogive.InputError, match=r"needs cluster_scores\.csv"):
        ogive.load(tmp_path).difference("m0", "m1")


def test_refusals(board):
    with pytest.raises(ogive.InputError, match="no person x; its persons are m0, m1"):
        board.difference("m0", "x")
    with pytest.raises(ogive.InputError, match="two persons"):
        board.difference("m0", "m0")


def test_the_figure_and_the_report(board, tmp_path):
    order = board.scores.sort("theta", descending=True)["person"].to_list()
    for count in (100, 3):
        labels = plots.ranking(board, count).axes[0].get_yticklabels()
        assert [label.get_text() for label in labels] == order[:count]
    for persons in (20, 101):
        ogive.fit(simulated(persons=persons, items=6, waves=1), se=False).save(tmp_path)
        assert ('id="ranking"' in (tmp_path / "report.html").read_text("utf-8")) == (persons < 100)
