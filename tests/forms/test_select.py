from itertools import combinations

import forms_twin as twin
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import ndtr
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app
from ogive.forms.precision import Precision

QUIET = {"progress": False, "threads": 1}
NODES = np.linspace(-3.6, 3.6, 25)
WEIGHTS = np.diff(np.r_[0, ndtr(NODES[:-1] + 0.15), 1])


def bank(seed, count, **columns):
    rng = np.random.default_rng(seed)
    values = {"a": rng.lognormal(0.3, 0.4, count), "b": rng.normal(size=count)}
    content = {"topic": np.arange(count) % 3, "minutes": rng.integers(1, 5, count)}
    return pl.DataFrame({"item": [f"q{at}" for at in range(count)], **values, **content, **columns})


def positions(form):
    return [int(name[1:]) for name in form["item"]]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.booleans(), st.booleans(), st.booleans())
def test_no_other_form_is_more_precise(seed, limited, clustered, at_cuts):
    cluster = np.arange(13) // 4 * clustered
    items = bank(seed, 13, cluster=cluster)
    theta, weights = (np.array([-1, 1.5]), np.full(2, 0.5)) if at_cuts else (NODES, WEIGHTS)
    each = np.array([twin.information(row, theta) for row in items.to_dicts()])
    topic, minutes = items["topic"].to_numpy(), items["minutes"].to_numpy()

    def variance(form):
        total = 1 + each[form].sum(axis=0)
        shared = sum(each[form][cluster[form] == own].sum(axis=0) ** 2 for own in range(4))
        return (1 / total + clustered * 0.3**2 * shared / total**2) @ weights

    def allowed(form):
        counts = np.bincount(topic[form], minlength=3)
        return counts.min() >= 1 and counts[0] == 1 and minutes[form].sum() <= 13 and 2 in form

    forms = [list(form) for form in combinations(range(13), 5)]
    forms = list(filter(allowed, forms)) if limited else forms
    limits = {"limits": "topic:1..,topic=0:1,sum(minutes):..13", "include": "q2"} if limited else {}
    found = ogive.select(items, 5, cuts=[-1, 1.5] if at_cuts else None, **limits)
    assert sorted(positions(found)) in forms
    assert variance(positions(found)) <= min(map(variance, forms)) * 1.002
    if not at_cuts:
        stated = [1 - variance(positions(found)[: n + 1]) for n in range(5)]
        assert_allclose(found["reliability"], stated, atol=2e-4)


def test_the_variances_agree_with_each_other():
    rng = np.random.default_rng(0)
    effects = csr_array(rng.normal(size=(9, 4)) * (rng.random((9, 4)) < 0.4))
    scale = Precision(rng.random((9, 5)), rng.random(5), effects, rng.random(9) / 9)
    amounts, steps, order = rng.random(9), 1e-6 * np.eye(9), rng.permutation(9)
    slopes = [(scale.loss(amounts + step) - scale.loss(amounts - step)) / 2e-6 for step in steps]
    assert_allclose(scale.gradient(amounts), slopes, atol=1e-7)
    forms = np.eye(9)[order].cumsum(axis=0)
    losses = list(map(scale.loss, forms))
    assert_allclose(scale.running(order) @ scale.weights, losses)
    assert scale.with_each(forms[3])[order[4]] == pytest.approx(losses[4])


def test_the_form_scores_as_a_bank_with_the_stated_reliability(tmp_path):
    data = ogive.simulate(persons=3000, items=30, seed=1).data
    fit = ogive.fit(data, **QUIET)
    fit.save(tmp_path / "fit", report=False)
    words = ["select", str(tmp_path / "fit"), "--length", "10", "--out", str(tmp_path / "form.csv")]
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 0 and "random: median" in result.output
    form, short = pl.read_csv(tmp_path / "form.csv"), ogive.load(tmp_path / "form.csv")
    assert not short.notes
    answers = data[form["item"].to_list()]
    scores = short.score(answers)
    assert_allclose(scores["theta"], fit.score(answers)["theta"], atol=1e-3)
    assert form["reliability"][-1] == pytest.approx(scores["theta"].var(), abs=0.02)
    assert (form["reliability"] > form["random_reliability"]).all()


def test_a_slope_that_is_steep_by_chance_is_passed_over():
    items = bank(0, 30, a=np.linspace(0.8, 2, 30), b=np.zeros(30), a_se=np.full(30, 0.1))
    items[0, "a"] = 4.0
    assert ogive.select(items, 1)["item"].item() == "q0"
    items[0, "a_se"] = 3.0
    assert "q0" not in ogive.select(items, 5)["item"]


def test_questions_are_spread_over_tasks_whose_effects_the_fit_found():
    rng, task = np.random.default_rng(0), np.arange(300) // 60
    ability = rng.normal(size=(60, 1)) + 0.7 * rng.normal(size=(60, 5))[:, task]
    difficulty = np.where(task == 0, 0, rng.choice([-0.8, 0.8], 300))
    right = rng.logistic(size=(60, 300)) < 1.5 * (ability - difficulty)
    data = pl.DataFrame({f"q{at}": own.astype(int) for at, own in enumerate(right.T)})
    table = pl.DataFrame({"item": data.columns, "cluster": task})
    fit = ogive.fit(data, model="rasch", item_table=table, **QUIET)
    assert np.bincount(task[positions(ogive.select(fit, 30))], minlength=5).max() <= 8
    plain = ogive.select(fit.items.drop("cluster"), 30)
    assert np.bincount(task[positions(plain)]).max() > 10


def test_cuts_are_on_the_reporting_scale_which_the_form_carries():
    items = bank(1, 60)
    form = ogive.select(ogive.load(items, scale="500,100"), 6, cuts=650)
    in_theta = ogive.select(items, 6, cuts=1.5)
    assert positions(form) == positions(in_theta) and form["b"].mean() > 1
    assert_allclose(form["cut1_se"], 100 * in_theta["cut1_se"])
    score = ogive.load(form).score(dict.fromkeys(form["item"], 1))
    assert score["scaled"].item() == pytest.approx(500 + 100 * score["theta"].item())
    with pytest.raises(ogive.InputError, match="mean is 500"):
        ogive.select(ogive.load(items, scale="500,100"), 6, cuts=5000)


def test_every_scale_gets_items_unless_one_is_named():
    items = bank(2, 20, dimension=["u", "v"] * 10)
    form = ogive.select(items, 8)
    assert form["dimension"].value_counts()["count"].min() >= 3
    assert form["reliability_u"][-1] > 0.5 and form["reliability_v"][-1] > 0.5
    assert set(ogive.select(items, 8, dimension="v")["dimension"]) == {"v"}


def test_a_bifactor_form_is_spread_over_the_specific_factors():
    dimension = ["g+u"] * 6 + ["g+v"] * 6
    items = bank(0, 12, a=[1.6] * 6 + [1.5] * 6, a2=[1.2] * 12, b=[0.0] * 12, dimension=dimension)
    assert ogive.select(items, 4)["dimension"].value_counts()["count"].to_list() == [2, 2]


def test_a_released_item_is_on_offer_only_in_one_group():
    data = ogive.simulate(persons=800, items=6, groups=2, seed=2).data
    name = data.columns[-1]
    fit = ogive.fit(data.to_pandas(), group="group", free=name, **QUIET)
    assert name not in set(ogive.select(fit, 5)["item"])
    label = fit.population["group"][1]
    form = ogive.select(fit, 3, include=name, group=label).set_index("item")
    assert form["b"][name] == fit.items.set_index("item")["b"][f"{name}@{label}"]
    with pytest.raises(ogive.InputError, match="--group"):
        ogive.select(fit, 3, include=name)


def test_content_from_another_table_with_globs():
    content = {"item": ["q1*", "q2*"], "Strand": ["Number sense", "space"]}
    limits = ["strand=number sense:4", "STRAND=space:0"]
    with pytest.warns(UserWarning, match="no row for q0"):
        form = ogive.select(bank(0, 40), 8, limits=limits, item_table=content, exclude="q3*")
    assert [sum(n.startswith(stem) for n in form["item"]) for stem in ("q1", "q2", "q3")] == [
        4,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("length", "options", "message"),
    [
        (0, {}, "whole number"),
        (2.5, {}, "whole number"),
        (13, {}, "only 12"),
        (1, {"include": "q1,q2"}, "--include has 2"),
        (3, {"include": "q1", "exclude": "q*"}, "in --include and --exclude"),
        (3, {"exclude": "z"}, "matches none"),
        (3, {"limits": "topic"}, "cannot use"),
        (3, {"limits": "topic:3..1"}, "backwards"),
        (3, {"limits": "colour:1"}, "no column colour"),
        (3, {"limits": "topic=7:1"}, "whose topic is 0, 1, 2"),
        (6, {"limits": "topic=1:5"}, "more than the 4"),
        (3, {"limits": "sum(item):..3"}, "no number"),
        (3, {"limits": "topic:2.."}, "No form of 3 items"),
        (3, {"limits": "sum(minutes):5.5"}, "No form of 3 items"),
        (3, {"cuts": "high"}, "--cuts"),
    ],
)
def test_refusals(length, options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.select(bank(0, 12), length, **options)


def test_an_item_that_the_content_table_misspells_does_not_slip_past_a_limit_unsaid():
    bank = pl.DataFrame({"item": [*"xyz"], "a": [2.0, 2.0, 1.0], "b": 0.0})
    content = pl.DataFrame({"item": ["x", "why", "z"], "passage": [1, 1, 2]})
    with pytest.warns(UserWarning, match="has no row for y,"):
        ogive.select(bank, 2, item_table=content, limits="passage:..1")
