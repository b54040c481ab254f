"""The findings name the cause that was planted, and what they advise can be typed."""

import re
import shlex

import generated
import numpy as np
import polars as pl
import pytest
from planted import planted

import ogive

RATINGS = (-1.2, 0, 1.2)


def dependent(seed, items, members, sd=1.8, persons=3000):
    """The generator, and predictors in which the first items share a factor."""
    rng = np.random.default_rng(seed)
    eta = rng.uniform(1, 2, items) * (rng.normal(size=(persons, 1)) - rng.uniform(-1, 1, items))
    eta[:, :members] += sd * rng.normal(size=(persons, 1))
    return rng, eta


def rated(rng, eta, cuts=RATINGS):
    scores = ((eta + rng.logistic(size=eta.shape))[..., None] > cuts).sum(axis=2)
    return pl.DataFrame(scores, [f"q{at}" for at in range(eta.shape[1])], orient="row")


def said(fit, kind):
    return " ".join(fit.findings.filter(kind=kind)["text"])


def advised(fit):
    return shlex.split(
        re.search(r"--testlet (.*?)(, and|\. Or)", said(fit, "local_dependence"))[1]
    )[0]


def test_the_same_misfit_in_more_groups_keeps_its_rmsea():
    data = rated(*dependent(1, 8, 2, persons=1000), cuts=(0,))
    one = ogive.fit(data).model_fit.row(0, named=True)
    copies = pl.concat([data.with_columns(g=at) for at in range(3)])
    free = ",".join(f"q{at}" for at in range(1, 8))
    three = ogive.fit(copies, group="g", free=free).model_fit.row(0, named=True)
    assert one["rmsea"] > 0.04
    for name in ("rmsea", "cfi"):
        assert three[name] == pytest.approx(one[name], rel=0.001)


@pytest.mark.parametrize(("cuts", "model"), [((0,), "2pl"), (RATINGS, "gpcm")])
def test_unequal_slopes_are_not_taken_for_dependence(cuts, model):
    rng = np.random.default_rng(2)
    eta = np.repeat([0.5, 2.5], 5) * (rng.normal(size=(3000, 1)) - rng.uniform(-1, 1, 10))
    fit = ogive.fit(rated(rng, eta, cuts), model="rasch")
    assert f"--model {model}" in said(fit, "model_misfit")
    assert not fit.residual_correlations["flagged"].any()


def test_dif_is_not_taken_for_traits_or_dependence():
    data = planted(3, 3000, shift={(item, 1, None): 2.0 for item in range(3)})
    fit = ogive.fit(data, items="q*", group="arm")
    assert "ogive invariance" in said(fit, "model_misfit")
    assert not said(fit, "local_dependence")
    assert fit.model_fit["constraint_share"][0] > 0.8


def test_the_share_of_the_constraints_is_what_a_refit_gains():
    rng, eta = dependent(4, 8, 2, sd=1.2, persons=6000)
    data = rated(rng, eta, (0,))
    tied, free = (ogive.fit(data, model=m).model_fit.row(0, named=True) for m in ("rasch", "2pl"))
    gained = 1 - (free["value"] - free["df"]) / (tied["value"] - tied["df"])
    assert 0.2 < gained < 0.8
    assert tied["constraint_share"] == pytest.approx(gained, abs=0.1)
    assert free["constraint_share"] == pytest.approx(0, abs=1e-6)


def test_a_backward_item_does_not_move_the_blame(shared):
    options = {"items": "A?", "model": "graded"}
    plain, turned = (ogive.fit(shared / "data/bfi.csv", reverse=x, **options) for x in (None, "A1"))
    repairs = [fit.model_fit.select("^repair_.*$").row(0) for fit in (plain, turned)]
    assert repairs[0][:2] == repairs[1][:2] == ("A1", "A2")
    assert repairs[0][2:] == pytest.approx(repairs[1][2:], rel=0.01)
    assert not said(plain, "local_dependence")
    assert advised(turned) == "A1+A2"


@pytest.mark.parametrize("stated", [None, "q0+q1"])
def test_three_dependent_items_get_one_factor(stated):
    data = rated(*dependent(5, 12, 3, sd=1.5))
    assert advised(ogive.fit(data, model="graded", testlet=stated)) == "q0+q1+q2"


def test_names_with_marks_can_be_typed():
    data = rated(*dependent(6, 6, 2)).rename({"q0": "a+b", "q1": "c,d"})
    testlet = advised(ogive.fit(data, model="graded"))
    assert ogive.fit(data, model="graded", testlet=testlet).model_fit["p"][0] > 0.01


def test_a_copied_item_is_the_only_pair():
    data = rated(*dependent(7, 10, 0)).with_columns(copy="q0")
    pairs = ogive.fit(data, model="graded").residual_correlations.filter("flagged")
    assert pairs["item", "other_item"].rows() == [("q0", "copy")]


def test_four_items_cannot_tell_a_pair_from_the_other_two(shared):
    fit = ogive.fit(shared / "data/science.csv", model="graded")
    assert "the other two" in said(fit, "local_dependence")


def test_an_exploratory_fit_names_the_pair_and_no_testlet(shared):
    options = {"items": "N?,E?", "model": "graded", "factors": 2, "se": False}
    text = said(ogive.fit(shared / "data/bfi.csv", **options), "local_dependence")
    assert "θ: N1 with N2." in text
    assert "--testlet" not in text


def test_a_drifting_item_of_a_testlet_is_released():
    rng, eta = dependent(8, 8, 2, persons=1500)
    later = eta + 0.3 + 0.6 * rng.normal(size=(1500, 1)) + 1.5 * (np.arange(8) == 0)
    later[:, :2] += rng.normal(size=(1500, 1))
    data = generated.answers(rng, np.stack([eta, later], axis=1), cuts=RATINGS)
    fit = ogive.fit(data, model="graded", testlet="q0+q1", repeats="independent")
    assert "drift: q0." in said(fit, "released_anchors")
    assert fit.items["a2"].drop_nulls().to_list() == [1.0] * 3
    assert not said(fit, "thin_link")


def test_unequal_weights_raise_no_alarm():
    alarms = 0
    for seed in range(30):
        rng, eta = dependent(seed, 8, 0, persons=600)
        data = rated(rng, eta, (-0.6, 0.6)).with_columns(w=rng.lognormal(0, 1.3, 600))
        fit = ogive.fit(data, model="graded", weight="w", se=False)
        alarms += fit.item_fit["flag"].count() > 0 or fit.residual_correlations["flagged"].any()
    assert alarms <= 1


def test_persons_far_from_every_item_leave_no_outfit_z():
    rng = np.random.default_rng(9)
    x = rng.exponential(size=1500)
    theta = rng.normal(size=1500) + 1.5 * (x - 1)
    data = rated(rng, 2 * (theta[:, None] - np.linspace(-1, 1, 8))).with_columns(x=x)
    items = ogive.fit(data, model="graded", regress="x", se=False).item_fit
    assert items["outfit_z"].count() == 0
    assert items["infit_z"].count() == 8
