"""robustness.csv and attrition.csv, against refits, plain arithmetic and known truth."""

import numpy as np
import polars as pl
import pytest
from generated import answers, normal, panel
from polars.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import ttest_ind

import ogive
from ogive.compute.threads import ALONE
from ogive.diagnostics import refits
from ogive.diagnostics.robustness import Robustness

ONE = {"items": "q*", "threads": 1, "progress": False}


def trial(persons=1600, waves=2, effect=0.2, dif=0.0, leaving=-1.0, seed=0):
    """Low scorers leave more often. In arm 1, q0 and q1 are easier by `dif`, and steeper."""
    rng, arm = np.random.default_rng(seed), np.arange(persons) % 2
    theta = normal(rng, persons, waves, 0.7) + np.outer(0.3 + effect * arm, np.arange(waves))
    eta = 1.4 * (theta[..., None] - rng.permutation(np.linspace(-1, 1, 10)))
    eta[arm == 1, :, :2] = eta[arm == 1, :, :2] * (1 + dif) + dif
    data = answers(rng, eta)
    total = data.select(pl.sum_horizontal("^q.*$")).to_numpy().reshape(persons, waves)
    leaves = rng.random(total.shape) < expit(leaving - 0.3 * (total - 5))
    data = data.with_columns(arm=arm.repeat(waves), w=1 + pl.col("person") % 3)
    return data.filter((leaves.cumsum(axis=1) == leaves).ravel())


def row(table, assumption, **keys):
    [found] = table.filter(assumption=assumption, **keys).rows(named=True)
    return found


@pytest.fixture(scope="module")
def fitted():
    data = trial()
    return data, ogive.fit(data, group="arm", **ONE)


def test_the_rows_as_fitted_are_the_headlines():
    fit = ogive.fit(trial(600, waves=3), group="arm", **ONE)
    own, span = fit.robustness.filter(assumption="as_fitted"), {"from_wave": 1, "to_wave": 3}
    for rows, name in ((fit.growth, "change"), (fit.contrasts, "difference")):
        columns = "group", name, f"{name}_se", "low", "high"
        assert_frame_equal(own.drop_nulls(name)[columns], rows.filter(**span)[columns])


def test_leavers_are_moved_in_one_arm_at_a_time():
    data = trial(waves=3)
    data = data.remove((pl.col("wave") == 2) & (pl.col("person") % 7 == 0))  # a gap is no leaving
    fit = ogive.fit(data, group="arm", weight="w", model="rasch", **ONE)
    weights = data.group_by("arm", "wave").agg(pl.col("w").sum()).sort("arm", "wave")["w"]
    gone = 1 - weights.to_numpy()[2::3] / weights.to_numpy()[::3]
    effect = fit.contrasts.filter(from_wave=1, to_wave=3)["difference"][0]
    for arm, sign in ((0, 1), (1, -1)):
        own = row(fit.robustness, "dropout", value=0.5, other_group=0, leavers_of=arm)
        moved = sign * 0.5 * fit.population["sd"][0] * gone[arm]
        assert own["difference"] == pytest.approx(effect + moved)
    growth = fit.robustness.drop_nulls(["change", "leavers_of"])
    assert growth["group"].equals(growth["leavers_of"])


def test_the_interval_touches_zero_at_the_tipping_point(fitted):
    table = fitted[1].robustness
    assert row(table, "as_fitted", other_group=0)["low"] > 0
    for arm, sign in ((0, -1), (1, 1)):
        own = table.filter(other_group=0, leavers_of=arm)
        tipping, curve = row(own, "tipping_point"), own.filter(assumption="dropout")
        assert tipping["low"] == pytest.approx(0, abs=1e-9)
        assert tipping["value"] * sign > 0
        assert np.interp(tipping["value"], curve["value"], curve["low"]) == pytest.approx(
            0, abs=1e-3
        )
    assert "if those who left from arm" in fitted[1].findings.filter(kind="fragile")["text"][0]


def test_the_error_of_a_large_delta_includes_that_of_the_share(fitted):
    data, fit = fitted
    ends = (row(fit.robustness.drop_nulls("change"), "dropout", value=d, group=0) for d in (-1, 1))
    share = 1 - len(data.filter(arm=0, wave=2)) / 800
    added = np.mean([own["change_se"] ** 2 for own in ends]) - fit.growth["change_se"][0] ** 2
    assert added == pytest.approx(share * (1 - share) / 800, rel=0.01)


def test_leavers_are_compared_with_stayers(fitted):
    data, fit = fitted
    first = fit.scores.filter(wave=1, group=1)
    stays = first["person"].is_in(data.filter(wave=2)["person"].implode())
    left, stayed = (first["theta"].filter(own).to_numpy() for own in (~stays, stays))
    own = fit.attrition.row(1, named=True)
    assert (own["group"], own["leavers"], own["stayers"]) == (1, len(left), len(stayed))
    assert own["difference"] == pytest.approx(left.mean() - stayed.mean())
    welch = ttest_ind(left, stayed, equal_var=False).statistic
    assert own["difference"] / own["difference_se"] == pytest.approx(welch, rel=0.01)
    assert "lower than those who stayed" in fit.findings.filter(kind="attrition")["text"][0]


@pytest.mark.parametrize("may_refit", [True, False])
def test_dif_items_are_released(monkeypatch, may_refit):
    data = trial(4000, dif=0.6, leaving=-99)
    monkeypatch.setattr(refits, "_MOST_ANSWERS_REFITTED", 10**7 * may_refit)
    fit, freed = (ogive.fit(data, group="arm", free=f, **ONE) for f in (None, "q[01]:group"))
    own, wanted = row(fit.robustness, "dif_released", other_group=0), freed.contrasts[-1]
    assert sorted(own["detail"].split(", ")) == ["q0", "q1"]
    moved = wanted["difference"][0] - fit.contrasts["difference"][-1]
    assert abs(moved) > 0.02
    assert own["difference"] == pytest.approx(wanted["difference"][0], abs=0.3 * abs(moved))
    assert own["difference_se"] == pytest.approx(wanted["difference_se"][0], rel=0.1)


def test_the_extreme_anchors_are_those_of_anchor_sensitivity(fitted):
    fit = fitted[1]
    own = fit.robustness.drop_nulls("change").filter(assumption="one_anchor_released", group=1)
    ends = fit.anchor_sensitivity.filter(group=1).sort("moved")[[0, -1]]
    assert own["detail", "change"].rows() == ends["item", "change_if_released"].rows()


@pytest.mark.parametrize("effect_sd", [0.0, 1.5])
def test_repeats_are_modelled_the_other_way(effect_sd):
    data = panel(1, persons=400, items=6, effect_sd=effect_sd)
    fits = [ogive.fit(data, repeats=way, **ONE) for way in ("independent", "dependent")]
    for fit, other in (fits, fits[::-1]):
        own = row(fit.robustness, "repeats")
        assert own["detail"].startswith(other.facts.options["repeats"])
        assert own["refitted"] == bool(effect_sd or fit is fits[1])
        wanted = other.growth["change", "change_se"].row(0)
        limit = 1e-9 if own["refitted"] else 0.1 * wanted[1]
        assert (own["change"], own["change_se"]) == pytest.approx(wanted, abs=limit)


def test_another_shape_is_refitted_or_its_absence_explained():
    data, remarks = panel(2, persons=400), []
    robustness = Robustness(ogive.fit(data, **ONE).analysis, ALONE, remarks.append)
    [own] = robustness.under_shape("t:4")
    assert (own.assumption, own.detail) == ("latent", "t:4")
    assert own.values.estimate == pytest.approx(
        ogive.fit(data, latent="t:4", **ONE).growth["change"]
    )
    assert [*robustness.under_shape(None), *robustness.under_shape("none such")] == []
    assert remarks == ["The fit with --latent none such was refused or did not converge."]


def test_the_table_and_its_figure_are_saved(tmp_path):
    data = trial(400).with_columns(arm=pl.format("<b>$x^{}", "arm"))
    fit = ogive.fit(data, group="arm", **ONE)
    fit.save(tmp_path)
    loaded, page = ogive.load(tmp_path), (tmp_path / "report.html").read_text("utf-8")
    assert_frame_equal(loaded.robustness, fit.robustness)
    assert_frame_equal(loaded.attrition, fit.attrition)
    assert "SDs below the prediction" in page
    assert "<b>$x" not in page
    assert len(ogive.plots.robustness(loaded).axes) == 6


def test_without_errors_there_is_no_conclusion_to_tip(fitted):
    fit = ogive.fit(fitted[0], group="arm", se=False, **ONE)
    wanted = fitted[1].robustness.remove(assumption="tipping_point")
    assert_frame_equal(fit.robustness["assumption", "change"], wanted["assumption", "change"])
    assert fit.robustness["low"].count() == 0
    assert ogive.plots.robustness(fit).axes


def test_what_does_not_apply_says_why():
    with pytest.raises(ogive.InputError, match="one wave"):
        ogive.fit(panel(0, waves=1), **ONE).table("robustness")
    with pytest.raises(ogive.InputError, match="persons who left"):
        ogive.fit(panel(0), **ONE).table("attrition")
