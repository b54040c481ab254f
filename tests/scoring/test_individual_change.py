"""--meaningful, against sums over a fine grid and against plausible values."""

import numpy as np
import polars as pl
import pytest
import twin
from blanks import assert_close, filled
from generated import answers, normal, panel
from numpy.testing import assert_allclose

import ogive


def fitted(data, **options):
    return ogive.fit(data, **{"items": "q*", "meaningful": 0.5, "threads": 1} | options)


def test_skewed_posteriors_give_the_twins_probabilities():
    rng = np.random.default_rng(1)
    theta = normal(rng, 200, 2, 0.4) + np.array([0, 0.4])
    data = answers(rng, 3 * (theta[..., None] - np.linspace(0, 1, 6)), cuts=(0, 2))
    fit = fitted(data, model="graded", repeats="independent")
    _, points, weights = twin.posteriors(data, fit.items, *twin.moments(fit), nodes=121)
    change = points[:, 1] - points[:, 0]
    step = np.sqrt(np.linalg.eigvalsh(twin.moments(fit)[2])[0] * 2) * 13 / 120
    for name, sign in (("p_rose", 1), ("p_fell", -1)):
        exact = weights @ ((sign * change - 0.5) / step + 0.5).clip(0, 1)
        assert_allclose(filled(fit.scores[name], blank=200), exact, atol=0.015)


@pytest.mark.parametrize(
    "options", [{"repeats": "dependent"}, {"regress": "z"}, {"latent": "floor"}]
)
def test_three_waves_agree_with_plausible_values(options):
    data = panel(2, 150, waves=3, items=5, effect_sd=0.8, explained=1.0, cuts=(0, 1.5))
    data = data.with_columns((pl.col("^q.*$") * (pl.col("person") > 20)).name.keep())
    fit = fitted(data, model="graded", se=False, **options)
    draws = fit.plausible_values(400).table.select("^pv.*$").to_numpy().reshape(150, 3, -1)
    drawn = (draws[:, 1:] - draws[:, :1] > 0.5).mean(axis=2).ravel()
    gap = filled(fit.scores["p_rose"], blank=150).to_numpy() - drawn
    assert abs(gap.mean()) < 0.006
    assert gap.std() < 0.028  # the draws' own is up to 0.025


def test_responders_are_the_weighted_mean_of_the_probabilities():
    data = panel(3, 500, waves=3)
    fit = fitted(data, group="arm", weight="w")
    rows = fit.scores.join(data["person", "w"].unique(), "person").remove(wave=1)
    means = rows.group_by("group", "wave").agg(pl.col("p_fell").dot("w") / pl.col("w").sum())
    fell = fit.responders.filter(direction="fell")
    assert_allclose(fell["share"], means.sort("group", "wave")["p_fell"])
    assert filled((fell["low"] < fell["share"]) & (fell["share"] < fell["high"])).all()


def test_with_little_measurement_error_the_error_is_the_binomial():
    rng = np.random.default_rng(4)
    theta = normal(rng, 400, 2, 0.3) + np.array([0, 0.3])
    eta = 4 * (theta[..., None] - np.linspace(-2.5, 2.5, 150))
    table = pl.DataFrame(
        {"item": [f"q{k}" for k in range(150)], "a": 4.0, "b": np.linspace(-2.5, 2.5, 150)}
    )
    row = fitted(answers(rng, eta), item_table=table, repeats="independent").responders.row(
        0, named=True
    )
    truth = np.mean(theta[:, 1] - theta[:, 0] > 0.5)
    assert row["share"] == pytest.approx(truth, abs=0.025)
    assert row["share_se"] == pytest.approx(np.sqrt(truth * (1 - truth) / 400), rel=0.1)


def test_a_saved_fit_scores_with_its_size_or_another(tmp_path):
    data = panel(5, 200)
    fitted(data).save(tmp_path)
    saved = ogive.load(tmp_path)
    assert "Responders" in str(saved)
    assert "changed by 0.5 or more" in (tmp_path / "report.html").read_text("utf-8")
    assert_close(saved.score(data)["p_rose"], saved.scores["p_rose"], blank=200, atol=1e-3)
    either = saved.score(data, meaningful=0).select(pl.col("p_rose") + pl.col("p_fell"))
    assert_allclose(filled(either.to_series(), blank=200), 1)
    assert "p_rose" not in saved.score(data, method="wle").columns
    with pytest.raises(ogive.InputError, match="--method eap"):
        saved.score(data, method="wle", meaningful=1)


@pytest.mark.parametrize(
    "options",
    [{"meaningful": -1}, {"meaningful": np.nan}, {"meaningful": "a"}, {"method": "concurrent"}],
)
def test_refusals(options):
    with pytest.raises(ogive.InputError, match="--meaningful"):
        fitted(panel(6, 50), **options)


def test_waves_that_correlate_at_one_give_no_interval():
    first = panel(8, 300, waves=1)
    second = first.with_columns((pl.col("^q.*$") * (pl.col("person") > 3)).name.keep())
    data = pl.concat([first.with_columns(wave=1), second.with_columns(wave=2)])
    rows = fitted(data, repeats="independent").responders
    assert filled(rows["share"]).max() < 1e-6
    assert rows["high"].null_count() == 2


def test_one_wave_has_no_change():
    fit = fitted(panel(7, 100, waves=1), report=False)
    assert any("--meaningful changes nothing" in note for note in fit.notes)
    with pytest.raises(ogive.InputError, match="two waves"):
        _ = fit.responders
