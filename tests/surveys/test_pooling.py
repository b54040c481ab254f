"""Analyses of plausible values under the fit's design, and the file of draws."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from blanks import filled
from generated import panel
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app

DESIGNS = {
    "weights": {},
    "strata": {"cluster": "school", "strata": "zone"},
    "zones": {"jackknife_zone": "zone", "jackknife_half": "half"},
}


def survey(waves=1):
    data = panel(1, 600, waves, explained=1.0)
    school, band = pl.col("school"), pl.col("person") % 3
    return data.with_columns(zone=school // 2, half=school % 2, band=band, w=pl.col("w") ** 2)


def fit(data, **options):
    options = {"weight": "w", "regress": "z + arm + band", "repeats": "independent"} | options
    return ogive.fit(data, items="q*", threads=1, se=False, **options)


@pytest.fixture(scope="module")
def draws():
    return fit(survey(), **DESIGNS["strata"]).plausible_values(4)


def weighted_gap(theta, weight, arm):
    return np.average(theta, weights=weight * arm) - np.average(theta, weights=weight * (1 - arm))


def variance_by_hand(data, theta, design):
    w, arm, zone, half = (data[name].to_numpy() for name in ("w", "arm", "zone", "half"))
    if design == "zones":
        weights = (w * np.where(zone == k, 2 * half, 1) for k in np.unique(zone))
        return sum(
            (weighted_gap(theta, r, arm) - weighted_gap(theta, w, arm)) ** 2 for r in weights
        )
    total = np.bincount(arm, w)
    u = (2 * arm - 1) * w * (theta - (np.bincount(arm, w * theta) / total)[arm]) / total[arm]
    if design == "weights":
        return len(u) * u.var(ddof=1)
    return (np.bincount(zone, u * (2 * half - 1)) ** 2).sum()


@pytest.mark.parametrize("design", DESIGNS)
def test_a_gap_by_hand(design):
    data = survey()
    draws = fit(data, **DESIGNS[design]).plausible_values(4)
    values = draws.wide.select("^pv.*$").to_numpy().T
    gaps = [weighted_gap(own, data["w"].to_numpy(), data["arm"].to_numpy()) for own in values]
    within = np.mean([variance_by_hand(data, own, design) for own in values])
    expected = np.mean(gaps), np.sqrt(within + 1.25 * np.var(gaps, ddof=1))
    found = draws.regression("arm").filter(term="arm").select("estimate", "estimate_se").row(0)
    assert found == pytest.approx(expected, abs=1e-10)

    def gap(frame):
        return {"gap": weighted_gap(*(frame[n].to_numpy() for n in ("theta", "weight", "arm")))}

    own = draws.pool(gap, "arm").select("estimate", "estimate_se").row(0)
    assert own == pytest.approx(expected, rel={"weights": 0.1, "strata": 0.02}.get(design, 1e-10))


def test_ready_statistics_agree_with_the_same_analyses_written_out(draws):
    def written(frame):
        theta, weight = frame["theta"].to_numpy(), (frame["weight"] * frame["arm"]).to_numpy()
        mean = np.average(theta, weights=weight)
        return {
            "mean": mean,
            "sd": np.average((theta - mean) ** 2, weights=weight) ** 0.5,
            "share": np.average((theta >= -0.5) & (theta < 1), weights=weight),
        }

    ready = pl.concat([draws.means("arm"), draws.shares([-0.5, 1], "arm").filter(term="-0.5 to 1")])
    ready, expected = ready.filter(arm=1), draws.pool(written, "arm")
    np.testing.assert_allclose(ready["estimate"], expected["estimate"])
    np.testing.assert_allclose(ready["estimate_se"], expected["estimate_se"], rtol=0.03)


def test_a_median_is_a_little_less_precise_than_the_mean(draws):
    median, mean = draws.quantiles(0.5).row(0, named=True), draws.means().row(0, named=True)
    halves = draws.shares(median["estimate"])["estimate"]
    np.testing.assert_allclose(halves, 0.5, atol=0.01)
    assert 1 < median["estimate_se"] / mean["estimate_se"] < 1.8


def test_an_analysis_may_not_ignore_the_weights(draws):
    def plain(frame):
        return {"mean": (frame["theta"].mean(), 0.1)}

    with pytest.raises(ogive.InputError, match="does not use the column `weight`"):
        draws.pool(plain)
    assert draws.pool(plain, own_errors=True)["estimate_se"].item() > 0.1


def test_what_the_terms_span_is_accepted(draws):
    assert filled(draws.regression("scale(z) + C(arm) + I(band - 1)")["estimate_se"]).min() > 0
    crossed = fit(survey(), regress="z + C(band)", group="arm").plausible_values(2)
    assert len(crossed.regression("arm * z + C(band)")) == 6
    assert len(crossed.means(["arm", "band"])) == 12
    assert len(crossed.regression("z", by="arm")) == 4


@pytest.mark.parametrize(
    ("analyse", "term"),
    [
        (lambda draws: draws.means("band"), r"Add C\(band\) to"),
        (lambda draws: draws.means("arm,band"), r"Add C\(arm\) \* C\(band\) to"),
        (lambda draws: draws.regression("z + I(z ** 2)"), r"Add I\(z \*\* 2\) to"),
        (lambda draws: draws.regression("z * arm"), "Add z:arm to"),
        (lambda draws: draws.regression("C(band)"), r"Add C\(band\) to"),
        (lambda draws: draws.regression("z", by="arm"), r"Add C\(arm\):z to"),
        (lambda draws: draws.regression("x"), "Add x to"),
        (lambda draws: draws.means("school"), "Add --nested school"),
        (lambda draws: draws.pool(dict, "school"), "Add --nested school"),
        (lambda draws: draws.shares([1, 0]), "each above the last"),
        (lambda draws: draws.quantiles([50]), "between 0 and 1"),
        (lambda draws: draws.regression("z + scale(z)"), "collinear"),
    ],
)
def test_the_rest_is_refused_with_its_cure(draws, analyse, term):
    with pytest.raises(ogive.InputError, match=term):
        analyse(draws)


def test_schools_are_accepted_if_the_fit_was_nested_in_them():
    plain = fit(survey(), cluster="school")
    facts = replace(plain.facts, options=plain.facts.options | {"nested": "school"})
    assert len(replace(plain, facts=facts).plausible_values(2).means("school")) == 80


def test_each_wave_has_its_own_weights():
    data = survey(2).with_columns(pl.col("w") * (1 + (pl.col("wave") - 1) * pl.col("arm")))
    data = data.filter((pl.col("wave") == 1) | (pl.col("person") > 99))
    draws = fit(data).plausible_values(2)
    wide = draws.wide.drop_nulls("w_2")
    expected = np.average((wide["pv1_2"] + wide["pv2_2"]) / 2, weights=wide["w_2"])
    found = draws.means().filter(wave=2, term="mean").select("n", "estimate").row(0)
    assert found == pytest.approx((500, expected))


def test_the_file_of_draws(tmp_path):
    data, file = survey(2), str(tmp_path / "answers.csv")
    data.write_csv(file)
    fit(file, **DESIGNS["zones"]).save(tmp_path / "fit", report=False)
    command = ["score", str(tmp_path / "fit"), file, "--plausible", "2", "--wide", "--out"]
    assert CliRunner().invoke(app, [*command, str(tmp_path / "scores.csv")]).exit_code == 0
    draws = ogive.load(tmp_path / "fit").plausible_values(2, file)
    draws.save(tmp_path / "draws.csv")
    written, own = pl.read_csv(tmp_path / "draws.csv"), ["w", "zone", "half", "z", "arm", "band"]
    assert written.columns == ["person", *own, "pv1_1", "pv2_1", "pv1_2", "pv2_2"]
    assert written[own].equals(data.filter(wave=1)[own])
    assert pl.read_csv(tmp_path / "scores.csv")[written.columns].equals(written)
    same = fit(file, **DESIGNS["zones"]).plausible_values(2).means()
    np.testing.assert_allclose(draws.means()["estimate_se"], same["estimate_se"], rtol=0.02)


def test_new_data_need_the_design_only_to_be_analysed():
    fitted, bare = fit(survey(), **DESIGNS["zones"]), survey().drop("w", "zone")
    draws = fitted.plausible_values(2, bare)
    assert draws.table["pv1"].is_finite().all()
    with pytest.raises(ogive.InputError, match="lack its w, zone"):
        draws.means()
    simple = fitted.plausible_values(2, bare.with_columns(w=1, own="person"), cluster="own")
    assert simple.means()["df"][0] > 0
    blank = survey().with_columns(w=None)
    assert fitted.score(blank, plausible=1)["w"].is_null().all()
