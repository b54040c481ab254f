"""Drift and DIF tests, --free and anchor sensitivity, against known truth and against refits."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit

import ogive
from ogive.diagnostics import slot_scores

QUICK = {"se": False, "repeats": "independent", "drift": "keep"}


def answers(persons, shift=0.0, slope=1.0, waves=2, groups=1, items=10, seed=0):
    """Item q0 is harder by `shift`, and steeper by `slope`, in the last wave of the last group."""
    rng = np.random.default_rng(seed)
    person, wave = np.arange(persons).repeat(waves), np.tile(np.arange(1, waves + 1), persons)
    group = person % groups
    theta = 0.8 * rng.normal(size=persons)[person] + 0.6 * rng.normal(size=len(person))
    theta += 0.4 * (wave - 1) + 0.4 * group
    columns = {"person": person, "wave": wave, "group": np.array(list("abc"))[group]}
    for item, b in enumerate(np.r_[0.3, np.linspace(-1, 1.5, items - 1)]):
        moved = (item == 0) & (wave == waves) & (group == groups - 1)
        eta = 1.3 * np.where(moved, slope, 1) * (theta - b) - shift * moved
        columns[f"q{item}"] = 1 * (rng.random(len(eta)) < expit(eta))
    return pl.DataFrame(columns)


@pytest.mark.parametrize(("name", "design"), [("drift", {}), ("dif", {"waves": 1, "groups": 3})])
def test_sound_items_are_rejected_at_the_nominal_rate(name, design):
    fits = (
        ogive.fit(answers(900, items=25, seed=s, **design), group="group", **QUICK)
        for s in range(28)
    )
    table = pl.concat(fit.table(name) for fit in fits)
    assert 0.03 < (table["p"] < 0.05).mean() < 0.07
    assert table["chi2"].sum() / table["df"].sum() == pytest.approx(1, abs=0.12)
    assert table["flag"].count() <= 4


@pytest.mark.parametrize(
    ("name", "design", "ends"),
    [("drift", {"waves": 3}, 3), ("dif", {"waves": 1, "groups": 2}, "b")],
)
def test_a_moved_item_is_the_only_one_flagged(name, design, ends):
    table = ogive.fit(answers(8000, 0.6, **design), group="group", **QUICK).table(name)
    assert table.drop_nulls("flag")["item", "flag"].rows() == [("q0", "difficulty")]
    assert table.row(0)[2] == ends
    assert table["shift"][0] == pytest.approx(0.6, abs=0.12)
    assert table["shift"][1:].mean() == pytest.approx(0, abs=0.035)  # it drags no other along


def test_too_many_groups_are_declined_with_the_reason(monkeypatch):
    monkeypatch.setattr(slot_scores, "_MOST_VALUES", 20_000)
    fit = ogive.fit(ogive.simulate(persons=240, items=10, groups=12).data, group="group", **QUICK)
    with pytest.raises(ogive.InputError, match="too much memory"):
        fit.table("dif")


def test_a_changed_slope_is_found():
    table = ogive.fit(answers(4000, slope=0.5), **QUICK).drift
    assert table.drop_nulls("flag")["item"].to_list() == ["q0"]
    assert "slope" in table["flag"][0]
    assert table["slope_change"][0] == pytest.approx(-0.65, abs=0.15)


def test_the_score_test_and_the_one_step_estimates_agree_with_a_refit():
    data = answers(3000, 0.35, items=8)
    fit, freed = (ogive.fit(data, model="rasch", free=free, **QUICK) for free in (None, "q0"))
    before, after = freed.items.head(2).rows(named=True)
    assert (before["item"], after["item"]) == ("q0@1", "q0@2")
    assert fit.drift["chi2"][0] == pytest.approx(2 * (freed.loglik - fit.loglik), rel=0.15)
    assert fit.drift["b_shift"][0] == pytest.approx(after["b"] - before["b"], rel=0.05)
    moved = freed.growth["change"][0] - fit.growth["change"][0]
    assert fit.anchor_sensitivity["moved"][0] == pytest.approx(moved, rel=0.05)
    assert not fit.anchor_sensitivity["refitted"].any()


def test_a_large_move_is_refitted():
    data = answers(1500, 2.0, items=4)
    fit, freed = (ogive.fit(data, free=free, **QUICK) for free in (None, "q0"))
    row = fit.anchor_sensitivity.row(0, named=True)
    assert row["refitted"]
    assert row["change_if_released"] == pytest.approx(freed.growth["change"][0])


def test_the_only_link_is_not_tested():
    fit = ogive.fit(answers(800, items=6), model="rasch", free="q[1-5]", **QUICK)
    assert fit.drift["item", "p", "df"].rows() == [("q0", None, 0)]
    assert fit.anchor_sensitivity["moved"].to_list() == [None]


def test_items_are_tested_against_fixed_values():
    bank = pl.DataFrame({"item": [f"q{k}" for k in range(10)], "a": 1.3})
    bank = bank.with_columns(b=np.r_[0.3, np.linspace(-1, 1.5, 9)])
    table = ogive.fit(answers(4000, 0.6, waves=1), item_table=bank, **QUICK).drift
    assert table.drop_nulls("flag")["item", "from_wave"].rows() == [("q0", None)]
    assert table["shift"][0] == pytest.approx(0.6, abs=0.12)


def test_copied_pupils_add_no_evidence_when_they_are_clustered():
    data = answers(1500, 0.3, waves=1, groups=2).with_columns(school="person")
    copied = pl.concat(data.with_columns(pl.col("person") + 1500 * k) for k in range(3))
    once, thrice = (
        ogive.fit(d, group="group", cluster="school", **QUICK).dif for d in (data, copied)
    )
    np.testing.assert_allclose(thrice["chi2"], once["chi2"], rtol=0.1, atol=0.01)


def test_free_equals_renaming_and_scores_new_data(tmp_path):
    data = answers(600, 0.5, groups=2)
    fit = ogive.fit(data, group="group", free=["q0:wave+group", "q1:group"], **QUICK)
    copies = [
        pl.when(wave=wave, group=group).then("q0").alias(f"q0@{wave}@{group}")
        for group in "ab"
        for wave in (1, 2)
    ] + [pl.when(group=group).then("q1").alias(f"q1@{group}") for group in "ab"]
    renamed = ogive.fit(data.select(*copies, pl.exclude("q0", "q1")), group="group", **QUICK)
    assert_frame_equal(fit.items["item", "a", "b"], renamed.items["item", "a", "b"], abs_tol=1e-3)

    fit.save(tmp_path, report=False)
    loaded = ogive.load(tmp_path)
    assert_frame_equal(loaded.score(data), fit.scores, abs_tol=2e-4)
    assert set(ogive.simulate(loaded, persons=10).data.columns) == set(data.columns)
    with pytest.raises(ogive.InputError, match="released q0"):
        loaded.score(data.with_columns(pl.col("wave") + 4), "wle")


@pytest.mark.parametrize(
    ("free", "message"),
    [("q99", "matches none"), ("q0:group", "several groups"), ("q*", "No chain of shared items")],
)
def test_free_refuses(free, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(answers(100), free=free)
