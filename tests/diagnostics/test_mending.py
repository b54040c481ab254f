"""--drift auto, against known truth and against the fits that --free and --drift keep give."""

import numpy as np
import polars as pl
import pytest
from generated import answers, normal
from polars.testing import assert_frame_equal
from shards import on_shards

import ogive
from ogive.diagnostics import mending
from ogive.options import Options
from ogive.pipeline import fit_data

ONE = {"threads": 1, "progress": False}


def panel(drift, items=5, persons=1500, waves=2, in_arm=(1, 1), dif=0.0, effect_sd=0.0, seed=0):
    """Growth of 0.3 a wave. The first items are easier by `drift` in wave 2, times `in_arm`."""
    rng, arm = np.random.default_rng(seed), np.arange(persons) % 2
    theta = normal(rng, persons, waves, 0.7) + 0.3 * np.arange(waves)
    eta = 1.4 * (theta[..., None] - rng.permutation(np.linspace(-0.8, 0.8, items)))
    eta[:, 1, : len(drift)] += np.outer(np.array(in_arm)[arm], drift)
    eta[..., 0] += dif * arm[:, None]
    data = answers(rng, eta + effect_sd * rng.normal(size=(persons, 1, items)))
    return data.with_columns(arm=arm.repeat(waves), school=pl.col("person") // 10)


def fit(data, **options):
    return ogive.fit(data, items="q*", **ONE, **options)


def said(result, kind="released_anchors"):
    return [each for each in result.facts.findings if each.kind == kind]


def released(result):
    return {item.source for item in result.calibration.items if item.release}


def test_a_drifting_anchor_is_released_as_free_would(tmp_path):
    data = panel([1.0])
    auto, kept, freed = fit(data), fit(data, drift="keep"), fit(data, drift="keep", free="q0")
    for name in ("items", "growth", "scores"):
        assert_frame_equal(auto.table(name), freed.table(name))
    mended, biased = auto.growth["change"][0], kept.growth["change"][0]
    assert mended == pytest.approx(0.3, abs=0.08)
    assert biased > mended + 0.1
    assert not released(kept)
    [finding] = said(auto)
    assert finding.subject == ("q0",)
    assert f"is {mended:.2f}, and {biased:.2f} with every anchor kept" in " ".join(
        str(auto).split()
    )
    assert auto.robustness.filter(assumption="anchors_kept")["change"][0] == pytest.approx(biased)

    auto.save(tmp_path, report=False)
    assert_frame_equal(ogive.load(tmp_path).score(data), auto.scores, abs_tol=2e-4)
    [note] = ogive.compare(old=kept, new=ogive.load(tmp_path)).notes
    assert "different anchors (old: none; new: q0)" in note
    assert not ogive.compare(kept, freed).notes


@pytest.mark.parametrize("drift", [[1.0], [1.0] * 3])
def test_no_se_and_no_report_change_no_decision(drift):
    data = panel(drift, items=6)
    whole, bare = fit(data), fit(data, se=False, report=False)
    assert whole.notes[0] == bare.notes[0]
    assert_frame_equal(whole.items["item", "a", "b"], bare.items["item", "a", "b"])
    assert bare.facts.standard_errors is None


@pytest.mark.parametrize("in_arm", [(0, 1), (-0.6, 0.6)])
def test_drift_in_one_arm_does_not_pass_for_a_treatment_effect(in_arm):
    data = panel([1.4], persons=3000, in_arm=in_arm)
    auto, kept = (fit(data, group="arm", drift=drift) for drift in ("auto", "keep"))
    assert {"q0@1@0", "q0@2@1", "q1"} < set(auto.items["item"])
    mended, biased = (own.contrasts.row(-1, named=True) for own in (auto, kept))
    assert mended["low"] < 0 < mended["high"]
    assert biased["low"] > 0
    assert (
        "is {:z.2f}, and {:.2f}".format(mended["difference"], biased["difference"]) in auto.notes[0]
    )
    assert "with q0 released" in kept.findings.filter(kind="fragile")["text"][0]


def test_lasting_dif_is_not_drift():
    assert not released(fit(panel([], dif=1.0), group="arm", cluster="school"))


def test_without_a_majority_the_first_finding_gives_the_range():
    data = panel([1.0] * 3, items=6, persons=3000)
    auto = fit(data)
    assert not released(auto)
    assert auto.findings.row(0)[:2] == ("disputed_link", "serious")
    low, high = (fit(data, free=camp).growth["change"][0] for camp in ("q[0-2]", "q[3-5]"))
    assert low == pytest.approx(0.3, abs=0.08)
    assert f"runs from {low:.2f} to {high:.2f}" in auto.notes[0]


@pytest.mark.parametrize("seed", range(4))
def test_two_of_five_leave_a_majority(seed):
    result = fit(panel([1.0, 1.0], persons=2500, seed=seed), drift="keep", se=False)
    assert result.drift.drop_nulls("flag")["item"].to_list() == ["q0", "q1"]


def test_an_anchor_that_hardly_moves_growth_stays_unless_many_drift_alike():
    alone = fit(panel([0.7], items=60, persons=1000))
    assert alone.drift["q"][0] < 0.01
    assert not released(alone)
    assert {"q0", "q1", "q2", "q3"} <= released(fit(panel([0.7] * 8, items=60, persons=1000)))


def test_drift_in_a_middle_wave_is_mended():
    assert released(fit(panel([1.0], waves=3))) == {"q0"}


def test_a_fixed_item_is_never_released():
    table = pl.DataFrame({"item": ["q0"], "a": [1.4]})
    result = fit(panel([1.0]), item_table=table)
    assert not released(result)
    assert result.findings.row(0)[:3] == ("drift", "serious", "q0")


def test_a_copy_that_drifts_is_released_further():
    data = panel([1.2], persons=3000, in_arm=(0, 1))
    result = fit(data, group="arm", free="q0:group")
    assert result.items["item"].to_list()[:3] == ["q0@0", "q0@1@1", "q0@2@1"]
    assert_frame_equal(result.score(data), result.scores, abs_tol=2e-4)


@pytest.mark.parametrize("method", ["exact", "pairwise"])
def test_other_methods_keep_every_anchor(method):
    assert not released(fit(panel([1.0]), method=method, se=False))


def test_a_refit_that_fails_leaves_the_fit_and_says_so(monkeypatch):
    monkeypatch.setattr(mending, "refit", lambda *given, **named: None)
    result = fit(panel([1.0]), report=False)
    assert not released(result)
    assert "every anchor is kept" in result.notes[0]


def test_the_screen_clears_sound_panels_and_no_clear_drift(monkeypatch):
    looks, screen = [], mending.may_drift
    monkeypatch.setattr(mending, "may_drift", lambda fitted: looks.append(screen(fitted)) or False)
    cases = [([0.15 * (seed % 6)], 3 + seed % 4, 2 + seed % 2, seed) for seed in range(24)]
    tables = [fit(panel(d, n, 1000, waves, seed=s), se=False).drift for d, n, waves, s in cases]
    clear = np.array([(own["q"] < 0.01).any() for own in tables])
    assert clear.sum() >= 6
    assert np.array(looks)[clear].all()
    assert sum(looks[::6]) <= 1


@pytest.mark.parametrize(
    ("stated", "effect_sd"), [({}, 0.0), ({"group": "arm", "cluster": "school"}, 0.0), ({}, 1.5)]
)
def test_shards_release_what_one_machine_does(stated, effect_sd):
    data = panel([1.6], persons=600, effect_sd=effect_sd)
    options = Options(items="q*", **stated)
    parts = [data.filter(pl.col("person") % 3 == 0), data.filter(pl.col("person") % 3 > 0)]
    results = on_shards(lambda own, workers: fit_data(own, options, workers, str), parts)
    whole = fit(data, **stated)
    assert released(whole) == {"q0"}
    for result in results:
        assert said(result) == said(whole)
        assert_frame_equal(result.tables["growth"], whole.growth, abs_tol=1e-3)


def test_an_unknown_choice_is_refused():
    with pytest.raises(ogive.InputError, match="auto or keep"):
        ogive.fit(panel([]), drift="mend")
