"""M2, C2 and LD-X², and the findings on them. R's values come from mirt_overall.R."""

import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import twin
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import item_columns, simulated, with_gaps
from scipy.special import expit

import ogive
from ogive.diagnostics.overall import selection
from ogive.report.highlights import highlights

MIRT = json.loads(Path(__file__).with_name("mirt_overall.json").read_text())
ALARMS = {"model_misfit", "small_misfit", "several_traits", "local_dependence"}


def real_fit(shared, name):
    bfi, file = pl.read_csv(shared / "data/bfi.csv"), name.rpartition("_")[0]
    if name == "neuroticism":
        return ogive.fit(bfi.select("^N.$").drop_nulls(), model="graded")
    if name == "by_gender":
        return ogive.fit(bfi.select("^N.$", "gender").drop_nulls(), model="graded", group="gender")
    if name == "two_scales":
        table = pl.DataFrame({"item": ["N*", "C*"], "dimension": ["N", "C"]})
        return ogive.fit(bfi.select("^N.$", "^C.$").drop_nulls(), model="graded", item_table=table)
    return ogive.fit(shared / f"data/{file}.csv", model=name.rpartition("_")[2])


def answers(eta, rng):
    return pl.DataFrame(1 * (eta + rng.logistic(size=eta.shape) > 0)).rename(lambda n: f"q{n[7:]}")


def alarms(fit):
    return ALARMS & {*fit.findings["kind"]}


def says_it_fits(fit):
    return any(line.startswith("The items fit") for line in highlights(fit))


@pytest.mark.parametrize("name", MIRT)
def test_statistics_equal_mirt(shared, name):
    fit, theirs = real_fit(shared, name), MIRT[name]
    ours = fit.model_fit.row(0, named=True)
    assert ours["value"] == pytest.approx(theirs["M2"], rel=0.002)
    assert ours["df"] == theirs["df"]
    names = {"rmsea": "RMSEA", "rmsea_low": "RMSEA_5", "rmsea_high": "RMSEA_95", "cfi": "CFI"}
    for own, other in (names | {"tli": "TLI"}).items():
        assert ours[own] == pytest.approx(theirs[other], abs=0.001)
    if "ld" in theirs:
        assert ours["srmsr"] == pytest.approx(theirs["SRMSR"], abs=0.0002)
        order = pl.col("item", "other_item").cast(pl.Enum(fit.items["item"]))
        found = fit.residual_correlations.sort(order)["ld_x2"].abs()[: len(theirs["ld"])]
        np.testing.assert_allclose(found, theirs["ld"], rtol=0.005, atol=0.002)


def plain_c2(data, fit):
    """From the probability of every pattern in two waves, and numerical derivatives."""
    items, (_, mean, covariance) = fit.items.rows(named=True), twin.moments(fit)
    names = [name for name in ("a", "b", "b1", "b2") if items[0].get(name) is not None]
    top, line = len(names) - 1, np.linspace(-6, 6, 31)
    grid = np.array(list(itertools.product(line, line))).T
    mass = np.exp(-(grid**2).sum(axis=0) / 2) / np.exp(-(grid**2).sum(axis=0) / 2).sum()
    patterns = np.array(list(itertools.product(range(top + 1), repeat=2 * len(items))))

    def margins(y):
        pairs = [y[:, i] * y[:, j] for i, j in itertools.combinations(range(y.shape[1]), 2)]
        return np.column_stack([*(y == k + 1 for k in range(top)), *pairs])

    def chances(values):
        theta = [grid[0], values[-3] + values[-2:] @ grid]
        rows = values[:-3].reshape(len(items), -1)
        own = [
            item | dict(zip(names, row, strict=True)) for item, row in zip(items, rows, strict=True)
        ]
        curves = [twin.probabilities(item, at) for at in theta for item in own]
        return np.prod([each[y] for each, y in zip(curves, patterns.T, strict=True)], axis=0) @ mass

    values = np.r_[fit.items[names].to_numpy().ravel(), mean[1], np.linalg.cholesky(covariance)[1]]
    table, at_fit = margins(patterns), chances(values)
    slopes = (
        np.array([chances(values + step) - at_fit for step in 1e-6 * np.eye(len(values))]) @ table
    )
    wide = data.sort("person", "wave")[item_columns(data)].to_numpy().reshape(-1, 2 * len(items))
    residual = margins(wide).mean(axis=0) - at_fit @ table
    rest = np.linalg.svd(slopes)[2][len(values) :]
    spread = rest @ np.cov(table.T, aweights=at_fit, ddof=0) @ rest.T
    return len(wide) * rest @ residual @ np.linalg.solve(spread, rest @ residual), len(rest)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.sampled_from([2, 3]), st.integers(0, 1000))
def test_two_waves_equal_a_sum_over_all_patterns(categories, seed):
    rng = np.random.default_rng(seed)
    theta = rng.multivariate_normal([0, 0.4], [[1, 0.6], [0.6, 1.3]], 900).reshape(-1, 1)
    eta = rng.uniform(1, 2, 3) * (theta - rng.uniform(-1, 1, 3)) + rng.logistic(size=(1800, 3))
    data = pl.DataFrame(sum(eta > cut for cut in range(categories - 1)), ["x", "y", "z"])
    data = data.with_columns(person=np.arange(1800) // 2, wave=np.arange(1800) % 2)
    fit = ogive.fit(data, model="graded", repeats="independent", drift="keep", se=False)
    value, df = plain_c2(data, fit)
    assert fit.model_fit["value"][0] == pytest.approx(value, rel=0.005)
    assert fit.model_fit["df"][0] == df


@pytest.mark.parametrize("habit", [0.0, 1.2])
def test_dropout_of_low_scorers_is_no_misfit(habit):
    rng, n = np.random.default_rng(1), 4000
    theta = 0.85 * rng.normal(size=(n, 1, 1)) + 0.5 * rng.normal(size=(n, 2, 1))
    eta = 1.5 * (theta - np.linspace(-1, 1, 6)) + habit * rng.normal(size=(n, 1, 6))
    data = answers(eta.reshape(-1, 6), rng)
    stays = rng.random(n) < expit(1.5 * (data.to_numpy()[::2].sum(axis=1) - 2.5))
    data = data.with_columns(person=np.arange(2 * n) // 2, wave=np.arange(2 * n) % 2)
    data = data.filter(np.c_[np.ones(n, bool), stays].ravel())
    fit = ogive.fit(data, repeats="dependent" if habit else "independent", se=False)
    assert 0.01 < fit.model_fit["p"][0] < 0.995
    assert fit.model_fit["srmsr"][0] < stays.sum() ** -0.5  # the SE of a correlation
    assert fit.residual_correlations["ld_x2"].abs().mean() < 2
    if habit:
        assert ogive.fit(data, repeats="independent", se=False).model_fit["p"][0] < 1e-6


def test_copies_in_one_cluster_add_no_evidence():
    data = simulated(persons=400, items=10, seed=2).drop("person")
    copies = pl.concat([data.with_row_index("family")] * 5)
    once, scaled = ogive.fit(data).model_fit, ogive.fit(copies, cluster="family").model_fit
    assert ogive.fit(copies.drop("family")).model_fit["p"][0] < 1e-6
    assert scaled["value"][0] == pytest.approx(once["value"][0], rel=0.1)
    assert scaled["form"][0] == "full, scaled"


@pytest.fixture(scope="module")
def two_traits():
    rng = np.random.default_rng(3)
    theta = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 3000)
    return answers(theta.repeat(8, axis=1) * np.tile([1.6, 1.6, 1.6, -1.6], 4), rng)


def test_rmsea_keeps_its_size_with_gaps_and_in_the_reduced_form(two_traits, monkeypatch):
    full = ogive.fit(two_traits).model_fit["rmsea"][0]
    assert ogive.fit(with_gaps(two_traits, 0.3)).model_fit["rmsea"][0] == pytest.approx(
        full, rel=0.15
    )
    for name in ("MOST_MARGINS", "_REDUCED_MARGINS", "_LEAST_SPARE"):
        monkeypatch.setattr(selection, name, 70)
    fit = ogive.fit(two_traits)
    assert fit.model_fit["form", "pairs"].row(0) == ("reduced", 86)
    assert fit.model_fit["rmsea"][0] == pytest.approx(full, rel=0.15)
    assert "86 pairs" in fit.diagnostics.remark("model_fit")


def test_several_traits_are_said_once_and_survive_saving(two_traits, tmp_path):
    ogive.fit(two_traits).save(tmp_path)
    fit = ogive.load(tmp_path)
    assert alarms(fit) == {"several_traits"}
    assert "reversed_item" not in fit.findings["kind"]
    assert sum("ogive explore" in note for note in fit.notes) == 1
    assert not says_it_fits(fit)


@pytest.mark.parametrize("model", ["2pl", "rasch"])
def test_reversed_items_are_not_taken_for_a_trait(model):
    rng = np.random.default_rng(4)
    eta = rng.normal(size=(3000, 1)) * np.tile([1.5, 1.5, 1.5, -1.5], 4) + np.linspace(-2, 2, 16)
    fit = ogive.fit(answers(eta, rng), model=model)
    assert "reversed_item" in fit.findings["kind"]
    assert not alarms(fit) & {"several_traits", "local_dependence"}


@pytest.mark.parametrize("model", ["2pl", "rasch"])
def test_the_repair_can_be_typed_and_gains_what_it_promised(model):
    rng = np.random.default_rng(5)
    eta = 1.5 * rng.normal(size=(4000, 1)) + 2 * rng.normal(size=(4000, 1)) * (np.arange(6) < 2)
    fit = ogive.fit(data := answers(eta, rng), model=model)
    [note] = [note for note in fit.notes if "--testlet" in note]
    assert "--testlet q0+q1," in note
    assert fit.residual_correlations.filter("flagged")["item", "other_item"].rows() == [
        ("q0", "q1")
    ]
    assert fit.residual_correlations.filter("flagged")["ld_x2"][0] > 0
    repaired = ogive.fit(data, model=model, testlet="q0+q1")
    assert repaired.facts.free_parameters == fit.facts.free_parameters + 1
    assert repaired.model_fit["rmsea"][0] == pytest.approx(
        fit.model_fit["repair_rmsea"][0], abs=0.025
    )
    assert ogive.fit(data, item_table=repaired.items).loglik == pytest.approx(
        repaired.loglik, abs=0.5
    )


@pytest.mark.parametrize(
    ("testlet", "words"),
    [("q0,q1", "with +"), ("q0+z", "matches none"), ("q*", "not all"), ("q0+q1,q0+q1", "once")],
)
def test_a_bad_testlet_is_refused(two_traits, testlet, words):
    with pytest.raises(ogive.InputError, match=words):
        ogive.fit(two_traits, testlet=testlet)


def test_small_misfit_is_called_small():
    rng = np.random.default_rng(6)
    fit = ogive.fit(
        answers(rng.normal(size=(20000, 1)) * np.linspace(1.2, 1.6, 8), rng), model="rasch"
    )
    assert alarms(fit) == {"small_misfit"}
    assert not says_it_fits(fit)


def test_sound_classes_raise_no_alarm_and_get_no_false_assurance():
    fits = [ogive.fit(simulated(persons=30, items=12, seed=seed), se=False) for seed in range(20)]
    assert sum(bool(alarms(fit)) for fit in fits) <= 1
    assert not any(map(says_it_fits, fits))
    assert says_it_fits(ogive.fit(simulated(persons=2000, items=12)))


def test_a_saturated_model_has_no_test():
    fit = ogive.fit(simulated(persons=800, items=3))
    with pytest.raises(ogive.InputError, match="more items"):
        fit.table("model_fit")
    assert not says_it_fits(fit)
