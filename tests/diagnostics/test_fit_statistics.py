"""Item fit, person fit, Q3, reliability and information. R's values come from mirt_values.R."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import twin
from blanks import assert_same_tables
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import item_columns, mixed_panel, simulated, with_gaps
from polars.testing import assert_frame_equal
from scipy.stats import false_discovery_control

import ogive
from ogive.diagnostics import subsample
from ogive.diagnostics.discoveries import q_values
from ogive.diagnostics.sparse_cells import pooled_cells
from ogive.report.methods import methods_paragraph

MIRT = json.loads(Path(__file__).with_name("mirt_values.json").read_text())


@pytest.mark.parametrize("name", MIRT)
def test_statistics_equal_mirt(shared, name):
    if name == "sat12_2pl":
        fit = ogive.fit(shared / "data/sat12_raw.csv", key=shared / "data/sat12_key.csv", missing=8)
    else:
        fit = ogive.fit(shared / "data/science.csv", model=name.removeprefix("science_"))
    theirs, items, order = MIRT[name], fit.item_fit, pl.Enum(fit.items["item"])
    for square in ("infit", "outfit"):
        np.testing.assert_allclose(items[f"{square}_eap"], theirs[square], atol=0.001)
        np.testing.assert_allclose(
            fit.person_fit[square][:8], theirs[f"person_{square}"], atol=0.001
        )
    pairs = fit.residual_correlations.sort(pl.col("item", "other_item").cast(order))
    np.testing.assert_allclose(pairs["q3"], theirs["q3"], atol=0.001)
    total = (
        fit.information(range(-2, 3))
        .drop("item")
        .group_by("theta")
        .sum()
        .sort("theta")["information"]
    )
    np.testing.assert_allclose(total, theirs["information"], atol=0.005)
    np.testing.assert_allclose(fit.score(method="ml")["theta"][1:8], theirs["ml"], atol=0.002)

    # In one row of two graded items, mirt also merges a cell that expects over one answer.
    alike = slice(2 if name == "science_graded" else 0, None)
    np.testing.assert_allclose(items["s_x2"][alike], theirs["s_x2"][alike], atol=0.005)
    assert items["s_x2_df"].to_list()[alike] == theirs["s_x2_df"][alike]
    np.testing.assert_allclose(items["s_x2"], theirs["s_x2"], atol=0.5)


def test_residual_statistics_equal_a_plain_computation_with_gaps_waves_and_groups():
    data, models = mixed_panel(400, 3, groups=2)
    fit = ogive.fit(data, item_table=models, group="group", se=False, repeats="independent")
    rows = data.join(fit.score(), ["person", "wave"], maintain_order="left")
    residuals = {}
    for item, found in zip(fit.items.rows(named=True), fit.item_fit.rows(named=True), strict=True):
        chances = twin.probabilities(item, rows["theta"].to_numpy())
        scores = np.arange(len(chances))
        residual = residuals[item["item"]] = rows[item["item"]].to_numpy() - scores @ chances
        variance = (scores**2 @ chances - (scores @ chances) ** 2).clip(1e-5**0.5)
        seen = np.isfinite(residual)
        assert found["outfit_eap"] == pytest.approx((residual**2 / variance)[seen].mean())
        assert found["infit_eap"] == pytest.approx(
            (residual[seen] ** 2).sum() / variance[seen].sum()
        )
    table = pl.DataFrame(residuals, nan_to_null=True).with_columns(rows["person"])
    for one, other, q3 in fit.residual_correlations["item", "other_item", "q3"].rows():
        assert q3 == pytest.approx(table.select(pl.corr(one, other)).item(), abs=1e-5)
    for name, q3 in fit.repeat_correlations["item", "q3"].rows():
        again = table.drop_nulls(name).select(pl.corr(name, pl.col(name).shift().over("person")))
        assert q3 == pytest.approx(again.item(), abs=1e-5)


@pytest.fixture(scope="module")
def sound():
    return ogive.simulate(persons=4000, items=40, seed=1)


def test_sound_data_raise_no_flag_and_give_uniform_p_values(sound):
    fit = ogive.fit(sound.data, se=False)
    assert fit.item_fit["flag"].count() == 0
    assert fit.residual_correlations["q3"].is_finite().all()
    assert not fit.residual_correlations["flagged"].any()
    assert 0.85 < fit.item_fit["s_x2"].sum() / fit.item_fit["s_x2_df"].sum() < 1.15
    assert 0.035 < (fit.person_fit["p"] < 0.05).mean() < 0.065
    assert fit.person_fit["lz"].std() == pytest.approx(1, abs=0.05)
    truth = np.corrcoef(sound.theta["theta"], fit.scores["theta"])[0, 1] ** 2
    assert fit.reliability["reliability"][0] == pytest.approx(truth, abs=0.01)


def test_lz_equals_snijders_formula():
    data = simulated(persons=200, items=12, model="3pl")
    fit = ogive.fit(data, model="3pl", se=False)
    theta, x = fit.scores["theta"].to_numpy(), data.drop("person").to_numpy().T
    right, nudged = (
        np.array([twin.probabilities(item, at)[1] for item in fit.items.rows(named=True)])
        for at in (theta, theta + 1e-6)
    )
    rise, variance, weight = (
        (nudged - right) / 1e-6,
        right * (1 - right),
        np.log(right / (1 - right)),
    )
    weight -= rise / variance * (rise * weight).sum(0) / (rise**2 / variance).sum(0)
    lz = ((x - right) * weight).sum(0) / np.sqrt((weight**2 * variance).sum(0))
    np.testing.assert_allclose(fit.person_fit["lz"], lz, atol=1e-3)


def test_planted_faults_are_found(sound):
    rng, theta = np.random.default_rng(0), sound.theta["theta"].to_numpy()
    careless = pl.col("person") <= 40
    data = sound.data.with_columns(
        pl.when(careless).then(rng.integers(2, size=4000)).otherwise(name).alias(name)
        for name in item_columns(sound.data)
    ).with_columns(
        item01=rng.integers(2, size=4000),
        item02=1 - pl.col("item02"),
        item03=1 * (rng.random(4000) < np.where(theta > 0.5, 0.95, 0.45)),
        item04=pl.when(pl.Series(rng.random(4000) < 0.5)).then("item05").otherwise("item04"),
    )
    fit = ogive.fit(data, se=False)
    flags = dict(fit.item_fit.drop_nulls("flag")["item", "flag"].rows())
    assert flags == {"item01": "weak", "item02": "reversed", "item03": "off curve"}
    pairs = fit.residual_correlations.filter("flagged")["item", "other_item"]
    assert pairs.rows() == [("item04", "item05")]
    assert (fit.person_fit.filter(careless)["p"] < 0.01).mean() > 0.8


def test_booklets_get_s_x2_from_their_forms(sound):
    names = item_columns(sound.data)
    data = sound.data.with_columns(
        pl.when((pl.col("person") + at // 10) % 4 < 2).then(name) for at, name in enumerate(names)
    )
    fit = ogive.fit(data, se=False)
    table = fit.item_fit
    assert (table["s_x2_n"] == 2000).all()
    assert 0.85 < table["s_x2"].sum() / table["s_x2_df"].sum() < 1.15
    assert table["rmsd"].max() < 0.05
    assert "booklets" in fit.diagnostics.remark("sum_scores")


def test_scattered_answers_say_why_s_x2_does_not_apply(sound):
    fit = ogive.fit(with_gaps(sound.data, 0.7), se=False)
    assert fit.item_fit["s_x2"].count() == 0
    assert fit.item_fit["rmsd"].count() == fit.item_fit["infit"].count() == 40
    assert "same 3 to 300 items" in fit.diagnostics.remark("item_fit")
    with pytest.raises(ogive.InputError, match="There is one wave"):
        fit.table("drift")


def test_rmsd_equals_a_plain_computation():
    data = simulated(persons=300, items=25)
    fit = ogive.fit(data, model="rasch", se=False)
    _, points, weights = twin.posteriors(data, fit.items, *twin.moments(fit), nodes=520)
    theta = points[:, 0]
    band = np.floor(2 * theta / fit.population["sd"][0] + 6).clip(0, 11).astype(int)
    persons = np.bincount(band, weights.sum(axis=0))
    for item, rmsd in zip(fit.items.rows(named=True), fit.item_fit["rmsd"], strict=True):
        gap = (
            data[item["item"]].to_numpy() @ weights
            - weights.sum(0) * twin.probabilities(item, theta)[1]
        )
        plain = np.sqrt((np.bincount(band, gap) ** 2 / persons).sum() / 300)
        assert rmsd == pytest.approx(plain, abs=0.004)  # the engine's nodes are coarser


def test_threads_change_no_diagnostic():
    data = simulated(persons=3000, items=12, waves=3, groups=2)
    one, three = (
        ogive.fit(data, group="group", se=False, threads=n).diagnostics.tables() for n in (1, 3)
    )
    assert len(one) == 18
    assert_same_tables(three, one, check_exact=True)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=30))
def test_q_values_equal_scipy(values):
    p = np.array(values)
    q, known = q_values(p), np.isfinite(p)
    np.testing.assert_array_equal(np.isfinite(q), known)
    if known.any():
        np.testing.assert_allclose(q[known], false_discovery_control(p[known]), atol=1e-300)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 40))
def test_pooling_keeps_every_answer_and_leaves_no_sparse_cell(seed, categories, size):
    rng = np.random.default_rng(seed)
    observed = rng.poisson(size * rng.random((14, categories)) ** 3).astype(float)
    expected = observed.sum(axis=1, keepdims=True) * rng.dirichlet(np.ones(categories), 14)
    seen, due, rows = pooled_cells(observed, expected)
    if rows:
        assert due.min() >= 1
        assert len(due) >= 2 * rows
        np.testing.assert_allclose([seen.sum(), due.sum()], observed[1:-1].sum())


@pytest.mark.parametrize(
    "design",
    [
        {"cluster": "school", "regress": "x"},
        {"replicate_weights": "r*", "replicate_method": "bootstrap"},
    ],
)
def test_huge_data_give_item_statistics_from_a_sample(monkeypatch, design):
    rng, person = np.random.default_rng(0), pl.col("person")
    data = simulated(persons=4000, items=10, waves=2, anchors=1.0).sort("person")
    data = data.with_columns(
        school=person // 5, x=person % 3, w=1 + person % 2,
        item03=pl.when(pl.Series(rng.random(8000) < 0.4), wave=2).then(0).otherwise("item03"),
        **{f"r{n}": (1 + person % 2) * rng.exponential(size=4000).repeat(2) for n in range(30)},
    )  # fmt: skip
    design = design | {"repeats": "independent", "drift": "keep"}
    fit = ogive.fit(data, items="item*", weight="w", se=False, **design)
    whole = replace(fit).diagnostics.tables()
    monkeypatch.setattr(subsample, "MOST_ANSWERS", 40_000)
    assert fit.drift.drop_nulls("flag").sort("p")["item"][0] == "item03"
    assert fit.item_fit["n"].mean() == pytest.approx(4000, rel=0.05)
    assert fit.item_fit["infit"].to_list() == pytest.approx(
        whole["item_fit"]["infit"].to_list(), abs=0.05
    )
    assert "of the 4,000 persons" in fit.diagnostics.remark("drift")
    assert "of the 4,000 persons" in methods_paragraph(fit)
    assert_frame_equal(fit.person_fit, whole["person_fit"])
    assert not fit.diagnostics.remark("person_fit")
