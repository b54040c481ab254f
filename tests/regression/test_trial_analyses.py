"""A trial whose arms are a covariate, or whose visits fall at any time."""

import re
from datetime import date

import numpy as np
import polars as pl
import pytest
from blanks import filled
from generated import answers
from numpy.testing import assert_allclose
from shards import on_shards
from trials import GROWTH, trial

import ogive
from ogive.options import Options
from ogive.pipeline import fit_data
from ogive.report.highlights import highlights

TIMED = {"time": "years", "regress": "arm * years"}
EQUAL = {"regress": "arm", "equal_baselines": "arm"}
COMMON = {"regress": "z + arm * years", "common": "z + arm * years"}
PLAIN = {"items": "q*", "threads": 1, "repeats": "independent"}


def fit(data, **options):
    return ogive.fit(data, **PLAIN | options)


def said(found, kind):
    return [each for each in found.facts.findings if each.kind == kind]


def idle_treatment(drifting=1):
    """The arms grow alike, but the first items grow easier in arm 1 alone."""
    rng, persons = np.random.default_rng(1), 1000
    arm, z = np.arange(persons) % 2, rng.normal(size=persons)
    theta = 0.9 * rng.normal(size=(persons, 1)) + 0.45 * rng.normal(size=(persons, 3))
    eta = (theta + 0.2 * np.arange(3))[..., None] - np.linspace(-0.5, 1, 6)
    eta[..., :drifting] += 0.6 * np.outer(arm, np.arange(3))[..., None]
    data = answers(rng, 1.6 * eta, cuts=(-1.0, 1.0))
    return data.with_columns(arm=arm.repeat(3), z=z.repeat(3), years=pl.col("wave") - 1.0)


@pytest.mark.parametrize("options", [TIMED, EQUAL, COMMON])
def test_drift_in_one_arm_is_no_effect_of_a_covariate(options):
    data = idle_treatment()
    mended, kept = fit(data, **options), fit(data, drift="keep", **options)
    effect, error = mended.regression.select("coefficient", "coefficient_se").row(-1)
    assert abs(effect) < 2 * error < kept.regression["coefficient"][-1]
    without = fit(data.drop("q0"), drift="keep", **options)
    assert mended.loglik == pytest.approx(without.loglik, abs=1e-4)
    assert effect == pytest.approx(without.regression["coefficient"][-1], abs=1e-4)
    assert [each.subject for each in said(mended, "dropped_anchors")] == [("q0",)]
    assert not said(mended, "set_aside")
    [row] = mended.robustness.filter(assumption="anchors_kept")["change"]
    assert row == pytest.approx(kept.growth.filter(from_wave=1, to_wave=3)["change"].item())


def test_the_arms_are_found_in_a_plain_formula():
    data = idle_treatment().with_columns(pl.format("arm {}", "arm").alias("arm"))
    mended, without = (fit(own, regress="z + arm") for own in (data, data.drop("q0")))
    assert mended.loglik == pytest.approx(without.loglik, abs=1e-4)


def test_an_anchor_that_was_set_aside_is_so_everywhere(tmp_path):
    data = idle_treatment()
    mended = fit(data, se=False, **EQUAL)
    mended.save(tmp_path / "fit", report=False)
    again = ogive.load(tmp_path / "fit").score(data)
    assert_allclose(filled(again["theta"]), filled(mended.scores["theta"]), atol=1e-4)
    assert mended.items["note"][0] == "set aside: it drifts in some arms"
    with pytest.raises(ogive.InputError, match="give both --drift keep"):
        ogive.compare(mended, fit(data, se=False, drift="keep", **EQUAL))

    def job(part, workers):
        return fit_data(part, Options(**PLAIN, **EQUAL), workers, lambda _: None).loglik

    halves = [data[:1500], data[1500:]]
    assert on_shards(job, halves) == pytest.approx([mended.loglik] * 2, abs=1e-4)


def test_half_of_the_anchors_drifting_in_one_arm_is_disputed():
    found = fit(idle_treatment(3), **EQUAL)
    assert "--group arm" in said(found, "disputed_link")[0].text
    assert not said(found, "dropped_anchors")


def test_a_real_effect_is_not_taken_for_drift():
    data = trial(2, spread=0.3)[0]
    assert fit(data, **TIMED).loglik == fit(data, drift="keep", **TIMED).loglik


def test_drift_is_mended_under_real_time():
    data = trial(4, persons=2000, drift=0.6, spread=0.3)[0].drop("wave")
    mended, kept = fit(data, **TIMED), fit(data, drift="keep", **TIMED)
    slope, error = mended.regression.filter(term="years")["coefficient", "coefficient_se"].row(0)
    biased = kept.regression.filter(term="years")["coefficient"].item()
    assert abs(slope - GROWTH / 2) < 2 * error < biased - GROWTH / 2
    assert mended.loglik == pytest.approx(fit(data, free="q0:wave", **TIMED).loglik, abs=1e-4)
    rows = dict(mended.robustness["assumption", "change"].rows())
    assert rows["anchors_kept"] == pytest.approx(kept.growth["change"][-1])
    [released] = kept.robustness.filter(assumption="anchors_released")["change"]
    assert released == pytest.approx(rows["as_fitted"], abs=1e-4)


def test_equal_baselines_are_tested_under_real_time():
    data = trial(1, persons=200, spread=0.3)[0].with_columns(pl.col("years") + 1)
    free, equal = (fit(data, **TIMED, equal_baselines=arms) for arms in (None, "arm"))
    test = ogive.compare(equal, free).test
    assert (test.statistic, test.df) == pytest.approx((2 * (free.loglik - equal.loglik), 1))
    # Without a term for the arms, being equal at time 0 and at the start are different models.
    equal = fit(data, time="years", regress="years + arm:years", equal_baselines="arm")
    assert (
        ogive.compare(equal, fit(data, time="years", regress="z + years + arm:years")).test is None
    )


def test_the_summary_has_the_effect_and_the_slopes_per_day():
    data = trial(1, persons=200)[0].with_columns(days=pl.col("years") * 365)
    found = fit(data, time="days", group="arm", meaningful=0.5, regress="bs(z, 3)")
    text, slope = str(found), found.regression.filter(group=1, term="days")["coefficient"].item()
    assert float(re.findall(r"1 +days +(\S+)", text)[0]) == pytest.approx(slope, rel=0.01)
    assert f"{found.contrasts['difference'][-1]:.3f}" in text.partition("in change")[2][:200]
    assert f"{found.responders['share'][-1]:.3f}" in text.partition("Responders")[2][:500]
    brief = " ".join(highlights(found))
    assert "from time 0.0 to 730.0" in brief
    assert "bs(z" not in brief


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d/%m/%Y", "%Y%m%d"])
def test_dates_are_refused_with_a_cure(form, tmp_path):
    day = pl.lit(date(2020, 1, 1)) + pl.duration(days=pl.col("wave") * 200)
    data = trial(1, persons=50)[0].with_columns(day=day.dt.strftime(form) if form else day)
    data.write_csv(file := tmp_path / "visits.csv")
    with pytest.raises(ogive.InputError, match=r"holds dates.*days since"):
        fit(file if form else data, time="day")
