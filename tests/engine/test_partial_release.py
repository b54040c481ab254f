"""--free for some parameters, or in some places."""

import generated
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shards import on_shards

import ogive
from ogive.options import Options
from ogive.pipeline import fit_data

DATA = generated.panel(3, 450, 3, 6).with_columns(
    land=pl.col("person").mod(3).replace_strict({0: "AUT", 1: "FIN", 2: "NOR"})
)
OPTIONS = {"items": "q*", "group": "land", "repeats": "independent", "se": False, "prior": "none"}
BASE = ogive.fit(DATA, **OPTIONS)


def copies(fit, item="q3"):
    return fit.items.filter(pl.col("item").str.starts_with(item))


@pytest.mark.parametrize(
    ("free", "count", "slopes", "thresholds"),
    [
        ("q3:wave:b", 3, 1, 3),
        ("q3:a", 3, 3, 1),
        ("q3:group=FIN", 2, 2, 2),
        ("q3:wave=3:b", 2, 1, 2),
        ("q3:group=fin:b,q3:group=NOR:a", 3, 2, 2),
        ("q3:wave+group=FIN:a+b", 4, 4, 4),
        ("q3:wave:b,q3:group:a", 9, 3, 3),
        ("q3:wave=3,q3:group=FIN:b", 4, 2, 4),
    ],
)
def test_only_what_is_named_is_released(free, count, slopes, thresholds, tmp_path):
    fit = ogive.fit(DATA, free=free, **OPTIONS)
    own = copies(fit)
    assert [len(own), *(own[x].round(7).n_unique() for x in "ab")] == [count, slopes, thresholds]
    assert ogive.compare(BASE, fit).test.df == slopes + thresholds - 2
    assert str(fit).splitlines()[0] == str(BASE).splitlines()[0]  # copies are not more items
    fit.save(tmp_path, report=False)
    np.testing.assert_allclose(
        ogive.load(tmp_path).score(DATA)["theta"], fit.scores["theta"], atol=2e-3
    )


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(
                ["wave", "group", "wave=2", "group=FIN", "wave=1+group", "group=NOR+wave"]
            ),
            st.sampled_from(["", ":a", ":b"]),
        ),
        min_size=2,
        max_size=3,
    )
)
def test_a_further_entry_gives_a_larger_model(entries):
    free = [f"q3:{way}{kinds}" for way, kinds in entries]
    small, large = (ogive.fit(DATA, free=own, **OPTIONS) for own in (free[:-1], free))
    assert copies(large)["n"].sum() == len(DATA)
    assert large.loglik > small.loglik - 0.02
    gain = large.facts.free_parameters - small.facts.free_parameters
    assert ogive.compare(small, large).tests["df"].to_list() == [gain] * bool(gain)


def test_one_place_is_the_same_as_renaming_the_item_there():
    there = pl.col("land") == "FIN"
    renamed = DATA.with_columns(q3=pl.when(~there).then("q3"), q9=pl.when(there).then("q3"))
    fit = ogive.fit(DATA, free="q3:group=FIN", **OPTIONS)
    assert copies(fit)["item"].to_list() == ["q3", "q3@FIN"]
    assert fit.loglik == pytest.approx(ogive.fit(renamed, **OPTIONS).loglik, abs=0.01)


def test_new_answers_must_say_where_they_are_from():
    fit = ogive.fit(DATA, free="q3:group=FIN", **OPTIONS)
    answers = {"q0": 1, "q1": 0, "q3": 1}
    with pytest.raises(ogive.InputError, match="--as-group"):
        fit.score(answers, method="wle")
    theta = [
        fit.score(answers, method="wle", as_group=g)["theta"][0]
        for g in ("FIN", "fin", "AUT", "NOR")
    ]
    assert theta[0] == theta[1] != theta[2] == theta[3]


def test_a_fixed_item_keeps_what_is_not_released():
    table = {"item": ["q3"], "a": [1.25], "b": [0.5]}
    own = copies(ogive.fit(DATA, item_table=table, free="q3:group=FIN:b", **OPTIONS))
    assert own["a"].to_list() == pytest.approx([1.25, 1.25])
    assert own["b"][0] == pytest.approx(0.5)
    assert abs(own["b"][1] - 0.5) > 0.01


@pytest.mark.parametrize(("model", "df"), [("rasch", 4), ("rsm", 2), ("1pl", 4), ("graded", 4)])
def test_thresholds_are_released_within_the_model(model, df):
    data = generated.panel(3, 300, 3, 6, cuts=(-1, 1))
    small, large = (
        ogive.fit(data, items="q*", model=model, free=free, se=False, prior="none")
        for free in (None, "q3:wave:b")
    )
    assert ogive.compare(small, large).test.df == df
    assert np.ptp(copies(large)["a"].to_numpy()) < 1e-9


def test_shards_that_lack_a_group_make_the_same_copies():
    free = "q3:group=FIN:b,q1:wave=2"
    options = Options(free=free, **OPTIONS)
    fits = on_shards(
        lambda part, workers: fit_data(part, options, workers, lambda _: None),
        DATA.partition_by("land"),
    )
    whole = ogive.fit(DATA, free=free, **OPTIONS)
    assert [fit.loglik for fit in fits] == pytest.approx([whole.loglik] * 3, abs=1e-4)


def test_guessing_alone():
    own = copies(ogive.fit(DATA, model="3pl", free="q3:wave:c", **OPTIONS))
    assert [own[name].round(7).n_unique() for name in "abc"] == [1, 1, 3]


def test_a_bank_with_one_slope_lends_it():
    bank = ogive.fit(DATA, model="1pl", **OPTIONS).items
    fit = ogive.fit(DATA, item_table=bank[:4], free="q3", **OPTIONS)
    np.testing.assert_allclose(fit.items["a"], bank["a"][0])


@pytest.mark.parametrize(
    ("free", "model", "message"),
    [
        ("q3:group=SWE", "2pl", "no group is called SWE. Use AUT"),
        ("q3:wave:d", "2pl", "then perhaps :a"),
        ("q3:wave:c", "2pl", "cannot release c of q3"),
        ("q3:wave:a", "rasch", "cannot release a of q3"),
        ("q3:wave:a", "1pl", "cannot release a of q3"),
        ("q*:group:b", "2pl", "No chain of shared items"),
    ],
)
def test_refusals(free, model, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(DATA, free=free, model=model, **OPTIONS)
