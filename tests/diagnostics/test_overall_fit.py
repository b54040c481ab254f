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
from panels import simulated, with_gaps
from scipy.linalg import block_diag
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


@pytest.mark.parametrize("name", [name for name in MIRT if name != "by_gender"])
def test_statistics_equal_mirt(shared, name):
    fit, theirs = real_fit(shared, name), MIRT[name]
    ours = fit.model_fit.row(0, named=True)
    assert ours["df"] == theirs["df"]
    if name != "science_gpcm":  # see the next test
        assert ours["value"] == pytest.approx(theirs["M2"], rel=0.002)
        for own in ("rmsea", "rmsea_low", "rmsea_high", "cfi", "tli"):
            other = own.replace("low", "5").replace("high", "95").upper()
            assert ours[own] == pytest.approx(theirs[other], abs=0.001)
    assert ours["srmsr"] == pytest.approx(theirs["SRMSR"], abs=0.0002)
    order = pl.col("item", "other_item").cast(pl.Enum(fit.items["item"]))
    found = fit.residual_correlations.sort(order)["ld_x2"].abs()[: len(theirs["ld"])]
    np.testing.assert_allclose(found, theirs["ld"], rtol=0.005, atol=0.002)


def test_where_mirt_differs_a_sum_over_all_patterns_agrees(shared):
    """mirt's derivatives are off for partial credit items. With groups it leaves out those in the
    means and variances, and does not weight the rest by the groups' sizes."""
    fit = real_fit(shared, "science_gpcm")
    data = pl.read_csv(shared / "data/science.csv").drop("id").to_numpy() - 1
    value, _ = plain_c2(fit, [data], [], lambda _, grid: [[grid]], np.linspace(-6, 6, 61))
    assert fit.model_fit["value"][0] == pytest.approx(value, rel=0.001)

    fit = real_fit(shared, "by_gender")
    bfi = pl.read_csv(shared / "data/bfi.csv").select("^N.$", "gender").drop_nulls().sort("gender")
    data = [own.to_numpy() - 1 for own in bfi.partition_by("gender", include_key=False)]
    moments = fit.population["mean", "sd"].row(1)
    model = fit, data, moments, lambda at, z: [[z], [at[0] + at[1] * z]], np.linspace(-6, 6, 41)
    assert fit.model_fit["value", "df"].row(0) == pytest.approx(plain_c2(*model), rel=0.001)
    theirs = MIRT["by_gender"]
    assert plain_c2(*model, as_mirt=True)[0] == pytest.approx(theirs["M2"], rel=0.001)
    assert fit.model_fit["rmsea"][0] == pytest.approx(theirs["RMSEA"] * 2**0.5, abs=0.001)


def plain_c2(fit, groups, moments, thetas, grid, as_mirt=False):
    """From the probability of every pattern, and numerical derivatives.

    `thetas(moments, grid)` gives θ in each group and wave.
    """
    items = fit.items.rows(named=True)
    names = [name for name in ("a", "b", *(f"b{k}" for k in range(9))) if items[0].get(name)]
    top, mass = len(names) - 1, np.exp(-(np.atleast_2d(grid) ** 2).sum(axis=0) / 2)
    patterns = np.array(list(itertools.product(range(top + 1), repeat=groups[0].shape[1])))

    def margins(y):
        pairs = [y[:, i] * y[:, j] for i, j in itertools.combinations(range(y.shape[1]), 2)]
        return np.column_stack([*(y == k + 1 for k in range(top)), *pairs])

    def chances(values, group):
        rows = values[len(moments) :].reshape(len(items), -1)
        own = [i | dict(zip(names, row, strict=True)) for i, row in zip(items, rows, strict=True)]
        curves = [twin.probabilities(i, at) for at in thetas(values, grid)[group] for i in own]
        product = np.prod([each[y] for each, y in zip(curves, patterns.T, strict=True)], axis=0)
        return product @ mass / mass.sum()

    values, table = np.r_[moments, fit.items[names].to_numpy().ravel()], margins(patterns)
    steps, slopes, residuals, spreads = (
        1e-6 * np.eye(len(values))[len(moments) * as_mirt :],
        [],
        [],
        [],
    )
    for group, data in enumerate(groups):
        at_fit, root = chances(values, group), len(data) ** 0.5
        moved = np.array([chances(values + step, group) - at_fit for step in steps])
        slopes.append(moved @ table * (1 if as_mirt else root))
        residuals.append(root * (margins(data).mean(axis=0) - at_fit @ table))
        spreads.append(np.cov(table.T, aweights=at_fit, ddof=0))
    rest = np.linalg.svd(np.hstack(slopes))[2][len(steps) :]
    left = rest @ np.concatenate(residuals)
    return left @ np.linalg.solve(rest @ block_diag(*spreads) @ rest.T, left), len(rest)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.sampled_from([2, 3]), st.integers(0, 1000))
def test_two_waves_equal_a_sum_over_all_patterns(categories, seed):
    rng = np.random.default_rng(seed)
    theta = rng.multivariate_normal([0, 0.4], [[1, 0.6], [0.6, 1.3]], 900).reshape(-1, 1)
    eta = rng.uniform(1, 2, 3) * (theta - rng.uniform(-1, 1, 3)) + rng.logistic(size=(1800, 3))
    data = pl.DataFrame(sum(eta > cut for cut in range(categories - 1)), ["x", "y", "z"])
    data = data.with_columns(person=np.arange(1800) // 2, wave=np.arange(1800) % 2)
    fit = ogive.fit(data, model="graded", repeats="independent", drift="keep", se=False)
    _, mean, covariance = twin.moments(fit)
    grid = np.array(list(itertools.product(np.linspace(-6, 6, 27), repeat=2))).T
    wide, moments = data["x", "y", "z"].to_numpy().reshape(-1, 6), np.linalg.cholesky(covariance)[1]
    value, df = plain_c2(
        fit, [wide], [mean[1], *moments], lambda at, z: [[z[0], at[0] + at[1:3] @ z]], grid
    )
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
    assert "86 random pairs" in fit.diagnostics.remark("model_fit")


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
    with pytest.raises(ogive.InputError, match="more pairs of items"):
        fit.table("model_fit")
    assert not says_it_fits(fit)
