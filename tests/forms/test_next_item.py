import forms_twin as twin
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ogive

QUIET = {"progress": False, "threads": 1}


def bank(seed, count):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(0.3, 0.3, count), rng.normal(size=count), rng.uniform(0.05, 0.3, count)
    return pl.DataFrame(dict(zip("abc", values, strict=True), item=[f"q{n}" for n in range(count)]))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.sampled_from([0, 1, 5, 40, 700]), st.floats(-5, 5))
def test_the_score_and_the_choice_match_plain_quadrature(seed, count, ability):
    items, rng, theta = (
        bank(seed, 2 * count + 20),
        np.random.default_rng(seed),
        np.linspace(-9, 9, 901),
    )
    rows, log, answers = items.to_dicts(), -(theta**2) / 2, {}
    for row in rows[:count]:
        answers[row["item"]] = int(rng.random() < twin.curves(row, ability)[1, 0])
        log = log + np.log(twin.curves(row, theta)[answers[row["item"]]] + 1e-300)
    mass = np.exp(log - log.max()) / np.exp(log - log.max()).sum()
    mean = mass @ theta
    sd = np.sqrt(mass @ (theta - mean) ** 2)
    step = ogive.load(items).next_item(answers)
    assert_allclose([step.theta, step.theta_se, step.answered], [mean, sd, count], atol=1e-4)
    near = np.abs(theta - mean) < 3 * sd
    information = {row["item"]: twin.information(row, theta[near]) for row in rows[count:]}
    gains = {name: own / (1 + own * sd**2) @ mass[near] for name, own in information.items()}
    assert gains[step.item] > 0.97 * max(gains.values())


@pytest.mark.parametrize(
    ("design", "options", "place", "gap"),
    [
        ({"categories": 4, "model": "graded"}, {"model": "graded"}, {}, 1e-4),
        ({"scales": 3, "items": 5}, {}, {}, 2e-3),
        ({"groups": 2}, {"group": "group", "free": "*1"}, {"as_group": 2}, 1e-4),
        ({"waves": 2}, {}, {"as_wave": 2}, 1e-3),
        ({}, {"latent": "skew-normal"}, {}, 1e-3),
        ({"persons": 150}, {}, {}, 0.03),
    ],
)
def test_the_score_is_the_fits(design, options, place, gap):
    simulated = ogive.simulate(**{"persons": 800, "items": 8, "seed": 1} | design)
    if "scales" in design:
        options = {"item_table": simulated.items.select("item", "dimension")}
    fit, answers = ogive.fit(simulated.data, se=False, **options, **QUIET), {}
    for turn in range(6):
        answers[fit.next_item(answers, **place).item] = turn % 3 % 2
    step, scores = fit.next_item(answers, **place), fit.score(answers, **place)
    scores = scores.filter(wave=2) if "as_wave" in place else scores
    found = [list(x.values()) if "scales" in design else [x] for x in (step.theta, step.theta_se)]
    assert_allclose(np.transpose(found), scores["theta", "theta_se"], atol=gap)
    if "scales" in design:
        assert (scores["answered"] > 0).all()
        name = scores["dimension"][2]
        assert fit.next_item(dimension=name).item in fit.items.filter(dimension=name)["item"]
    if place:
        with pytest.raises(ogive.InputError, match=next(iter(place))):
            fit.next_item(answers)


def test_items_on_several_scales():
    dimension = ["g+u"] * 4 + ["g+v"] * 4
    fit = ogive.load(bank(0, 8).drop("c").with_columns(dimension=pl.Series(dimension), a2=1.0))
    answers = {"q0": 1, "q1": 1, "q2": 0, "q5": 1}
    step, scores = fit.next_item(answers), fit.score(answers)
    assert_allclose(list(step.theta.values()), scores["theta"], atol=5e-3)
    assert step.item in ("q4", "q6", "q7")


def test_clusters_widen_the_error_and_are_taken_in_turn():
    rng, task = np.random.default_rng(0), np.arange(40) // 10
    ability = rng.normal(size=(500, 1)) + 0.8 * rng.normal(size=(500, 4))[:, task]
    right = rng.logistic(size=(500, 40)) < 1.5 * ability
    data = pl.DataFrame({f"q{at}": own.astype(int) for at, own in enumerate(right.T)})
    table = pl.DataFrame({"item": data.columns, "cluster": task})
    fit, answers = ogive.fit(data, model="rasch", item_table=table, **QUIET), {}
    for turn in range(12):
        answers[fit.next_item(answers).item] = turn % 2
    assert np.bincount([int(name[1:]) // 10 for name in answers]).tolist() == [3] * 4
    assert fit.next_item(answers).theta_se == pytest.approx(fit.score(answers)["theta_se"][0], 1e-3)


def test_from_no_answers_to_none_left():
    fit, answers = ogive.load(bank(0, 4), scale="50,10", population=(0.5, 2)), {}
    first = fit.next_item()
    assert (first.theta, first.theta_se, first.scaled, first.scaled_se) == pytest.approx(
        (0.5, 2, 55, 20)
    )
    assert fit.next_item({first.item: None}).item not in (first.item, None)
    assert fit.next_item({"q0": 1}, among="q0,q3").item == "q3"
    while (step := fit.next_item(answers)).item:
        answers[step.item] = True
    assert step.answered == 4
    assert step.scaled == pytest.approx(fit.score(answers)["scaled"].item(), abs=1e-3)


def test_answers_are_read_as_the_fit_read_them():
    items = bank(0, 3).with_columns(key=pl.lit("B"), missing=pl.lit("9"))
    keyed = ogive.load(items).next_item({"q0": " b", "q1": "D", "q2": 9.0})
    assert keyed == ogive.load(bank(0, 3)).next_item({"q0": 1.0, "q1": "0", "q2": np.nan})
    assert (keyed.item, keyed.answered) == (None, 2)


@pytest.mark.parametrize(
    ("answers", "keywords", "message"),
    [
        ({"q9": 1}, {}, "No item is called q9"),
        ({"q0": 2}, {}, "its answers are 0, 1"),
        ({"q0": [1, 0]}, {}, "several answers"),
        ([1, 0], {}, "as a dict"),
        ({}, {"among": "z*"}, "no item matches"),
        ({}, {"as_group": "a"}, "no group"),
        ({}, {"dimension": "a"}, "no dimension"),
    ],
)
def test_refusals(answers, keywords, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.load(bank(0, 3)).next_item(answers, **keywords)
