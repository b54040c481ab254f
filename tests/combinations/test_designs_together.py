"""Real time, schools, survey designs, floors, drift and meaningful change, where they meet."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from blanks import assert_same_tables, filled
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import chdtrc, ndtr, stdtr
from shards import on_shards
from trials import EFFECT, GROWTH, trial

import ogive
from ogive.estimation.support import CLASHES
from ogive.options import Options
from ogive.pipeline import fit_data

WHOLE = {"from_wave": 1, "to_wave": 3}
TIME, NESTED, COMMON = {"time": "years"}, {"nested": "school"}, {"regress": "z", "common": "z"}
USES = {
    "--nested": NESTED,
    "--latent": {"latent": "floor"},
    "--time": TIME,
    "--structure": {"structure": "ar1"},
    "--testlet": {"testlet": "q0+q1"},
    "--factors": {"factors": 2},
    "exploratory factors": {"factors": 2},
    "--item-regress": {
        "item_regress": "x",
        "item_table": {"item": ["q0", "q*"], "x": [1, 0]},
    },
    "--no-se": {"se": False},
    "nominal items": {"model": "nominal"},
    "a floor or ceiling class": {"latent": "floor"},
    "--scheduler": {"scheduler": "unused"},
    "weights that change by wave": {"weight": "w"},
    "clusters of items": {"item_table": {"item": ["q0", "q1"], "cluster": ["x", "y"]}},
    "--reference-group all": {"reference_group": "all"},
}


def fit(data, **options):
    data = data.drop("wave") if "time" in options else data
    plain = {"items": "q*", "group": "arm", "threads": 1, "repeats": "independent"}
    found = ogive.fit(data, **plain | options)
    assert found.converged
    return found


def assert_near(table, column, truth):
    """Within three standard errors."""
    assert ((filled(table[column]) - truth).abs() < 3 * filled(table[f"{column}_se"])).all()


def assert_true_growth(found):
    assert_near(found.growth.filter(group=0, **WHOLE), "change", GROWTH)
    assert_near(found.contrasts.filter(**WHOLE), "difference", EFFECT)


def kinds(found):
    return set(found.findings["kind"])


# Those of --rater need ratings, and are in tests/raters.
@pytest.mark.parametrize(("one", "other"), [c[:2] for c in CLASHES if c[0] != "--rater"])
def test_a_clash_is_refused_by_name_and_is_in_the_manual(one, other):
    with pytest.raises(ogive.InputError, match=f"{one} cannot be used with {other}"):
        fit(trial(0, persons=120, leaving=True)[0], **USES[one], **USES[other])
    manual = (Path(__file__).parents[2] / "docs" / "choosing.md").read_text(encoding="utf-8")
    row = re.search(rf"(?m)^\| {one} \| ([^|]*) \|$", manual.replace("`", ""))
    assert other in row[1].split("; ")


@pytest.mark.parametrize(
    ("free", "held", "df"),
    [
        ({"regress": "z"}, {"common": "z"}, 4),
        ({}, {"equal_baselines": "arm"}, 1),
    ],
)
def test_schools_take_common_terms_and_equal_baselines(free, held, df):
    data, _ = trial(2, school_sd=0.4)
    wider, narrower = (fit(data, **NESTED, **free, **more) for more in ({}, held))
    assert_true_growth(narrower)
    assert wider.facts.free_parameters - narrower.facts.free_parameters == df
    ratio = 2 * (wider.loglik - narrower.loglik)
    assert 0.01 < chdtrc(df, ratio) < 1
    if "common" in held:
        assert_near(narrower.regression.filter(term="z"), "coefficient", 0.4)
    else:  # the ratio is nearly Wald's statistic
        gap = wider.contrasts.filter(contrast="level", to_wave=1)
        assert_allclose(ratio**0.5, (gap["difference"] / gap["difference_se"]).abs(), atol=0.05)


@pytest.mark.parametrize(
    "options",
    [
        COMMON | NESTED,
        {"equal_baselines": "arm", "cluster": "school"},
        {"latent": "floor", "weight": "w"},
    ],
)
def test_the_scale_of_all_groups_is_the_same_whichever_is_first(options):
    data, _ = trial(
        3, school_sd=0.4, floor=0.2 * ("latent" in options), leaving="weight" in options
    )
    one, other = (
        fit(own, reference_group="all", meaningful=0.5, **options)
        for own in (data, data.with_columns(arm=1 - pl.col("arm")))
    )
    names = {"population", "growth", "responders", "scores"}
    names |= {"regression", "variance", "unit_scores"} if "nested" in options else set()
    tables = [
        {n: own.table(n).filter(group=group).drop("group") for n in names}
        for own, group in ((one, 0), (other, 1))
    ]
    assert_same_tables(*tables, abs_tol=0.004, rel_tol=0.03)
    # δ counts in the SD of all groups, which is 1.
    if "weight" in options:
        falls = [
            own.robustness.filter(assumption="dropout", group=g, leavers_of=g).drop_nulls("change")
            for own, g in ((one, 0), (other, 1))
        ]
        assert_allclose(falls[0]["change"], falls[1]["change"], atol=0.003)


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        ({"school_sd": 0.4, "schools": 18}, NESTED),
        ({"leaving": True}, {"weight": "w", "strata": "stratum"}),
        ({"floor": 0.2}, {"latent": "floor"}),
        ({}, COMMON | {"reference_group": "all"}),
        ({}, {"equal_baselines": "arm", "cluster": "school"}),
    ],
)
def test_a_drifting_anchor_is_released_as_free_would(truth, options):
    data, _ = trial(4, persons=900, drift=0.6, **truth)
    mended, freed = (
        fit(data, **options),
        fit(data, free="q0:wave,q0:group", drift="keep", **options),
    )
    assert mended.findings.filter(kind="released_anchors")["subject"].to_list() == ["q0"]
    assert_frame_equal(mended.growth, freed.growth, abs_tol=1e-3, rel_tol=1e-3)
    assert_true_growth(mended)
    assert len(set(mended.facts.findings)) == len(mended.facts.findings)


def test_under_real_time_clear_drift_that_is_kept_is_serious():
    found = fit(trial(4, drift=0.6, spread=0.3)[0], drift="keep", **TIME)
    [(severity, text)] = found.findings.filter(kind="drift")["severity", "text"].rows()
    assert severity == "serious"
    assert "--free q0:wave" in text
    assert "--time" in found.diagnostics.remark("robustness")
    assert "--time" in found.diagnostics.remark("attrition")


def test_real_time_has_the_bias_reduced_sandwich_of_fixed_waves_in_any_unit():
    data, _ = trial(5, schools=10, school_sd=0.4)
    # Visits are even, so a school has the same share of a slope as of the waves' means.
    waves = fit(data, cluster="school", structure="growth").growth.filter(**WHOLE)
    years, days = (
        fit(data.with_columns(pl.col("years") * by + 2000 * (by > 1)), cluster="school", **TIME)
        for by in (1, 365)
    )
    assert "bias-reduced" in years.facts.standard_errors
    own = years.growth.filter(**WHOLE)
    assert_allclose(own["df"], waves["df"], rtol=0.05)
    assert_allclose(own["change_se"], waves["change_se"], rtol=0.05)
    assert_allclose(days.growth["change_se", "df"], years.growth["change_se", "df"], rtol=0.005)
    assert filled(years.paths["df"], 1).max() < 9


def test_every_interval_has_its_estimates_degrees_of_freedom():
    data, _ = trial(6, schools=24, school_sd=0.4, leaving=True)
    data = data.filter((pl.col("arm") == 0) | (pl.col("school") < 10))
    found = fit(data, cluster="school", meaningful=0.5, **COMMON)
    rows = found.robustness.filter(assumption="as_fitted")
    stated = [own.filter(**WHOLE)["low", "high"] for own in (found.growth, found.contrasts)]
    assert_allclose(rows["low", "high"], pl.concat(stated))
    z = found.regression.filter(term="z")
    p = 2 * stdtr(z["df"], -(z["coefficient"] / z["coefficient_se"]).abs())
    assert_allclose(found.table("term_tests")["p"], p, rtol=1e-6)
    assert_allclose(found.test("z")["p"], p, rtol=1e-6)
    widths = found.responders.filter(direction="rose", **WHOLE)
    widths = (widths["high"] - widths["low"]) / widths["share_se"] / 2
    assert widths[0] < 2.4 < widths[1]  # t with about 11 and 4 degrees of freedom


def test_a_floor_under_real_time_is_that_of_fixed_waves():
    data, _ = trial(7, floor=0.25, spread=0.3)
    found = fit(data, latent="floor", **TIME)
    assert_true_growth(found)
    assert_near(found.population.filter(wave=1), "floor_share", 0.25)
    # With even visits the true model is nested in that of fixed waves.
    even, _ = trial(7, floor=0.25)
    timed, waves = (fit(even, latent="floor", se=False, **own) for own in (TIME, {}))
    assert 0 < waves.loglik - timed.loglik < 8
    assert_allclose(timed.scores["p_floor"], waves.scores["p_floor"], atol=0.05)


def test_a_floor_sees_only_the_waves_that_a_weight_covers():
    """Answers of weight 0 might as well be absent: they put nobody outside the class."""
    data, _ = trial(8, floor=0.25)
    data = data.with_columns(w=pl.when(wave=1).then(1.0).when(pl.col("person") < 30).then(2.0))
    data = data.with_columns(pl.col("w").fill_null(0.0))
    options = {"latent": "floor", "group": None, "se": False, "drift": "keep"}
    whole = fit(data, weight="w", **options)
    kept = fit(data.filter(pl.col("w") > 0), weight="w", **options)
    assert_allclose(whole.loglik, kept.loglik, atol=0.05)
    assert_allclose(
        whole.population["floor_share"][0], kept.population["floor_share"][0], atol=1e-3
    )


def test_weights_by_wave_mend_growth_and_responders_under_a_floor():
    data, theta = trial(9, persons=3000, floor=0.25, leaving=True)
    found = fit(data, latent="floor", weight="w", meaningful=0.5)
    assert_true_growth(found)
    rose = found.responders.filter(direction="rose", **WHOLE)
    assert_near(rose, "share", ndtr(np.array([0, EFFECT]) / 0.66**0.5))
    # Nobody in the class is likelier to leave, so only the rest's share of leavers counts.
    rest = np.flatnonzero(~np.isnan(theta[::2, 0])) * 2
    gone = 1 - np.isin(rest, data.filter(wave=3)["person"]).mean()
    rows = found.robustness.filter(assumption="dropout", group=0, leavers_of=0, value=1.0)
    fall = found.growth.filter(group=0, **WHOLE)["change"] - rows["change"].drop_nulls()
    assert_allclose(fall, gone, atol=0.01)


def test_meaningful_change_under_real_time(tmp_path):
    data, theta = trial(10, persons=2000, spread=0.3)
    data = data.filter((pl.col("wave") < 3) | (pl.col("person") % 5 > 0))
    found = fit(data, meaningful=0.5, **TIME)
    later = found.scores.filter(pl.col("wave") > 1)
    person, wave = later["person"].to_numpy(), later["wave"].to_numpy() - 1
    rose, chance = theta[person, wave] - theta[person, 0] > 0.5, filled(later["p_rose"]).to_numpy()
    for part in np.array_split(chance.argsort(), 4):
        assert abs(rose[part].mean() - chance[part].mean()) < 0.05
    shares = found.responders.filter(direction="rose", **WHOLE)
    assert_near(shares, "share", ndtr(np.array([0, EFFECT]) / 0.66**0.5))
    fixed = fit(data, meaningful=0.5).responders.filter(direction="rose", **WHOLE)
    assert_allclose(shares["share_se"], fixed["share_se"], rtol=0.15)
    found.save(tmp_path)
    again = ogive.load(tmp_path).score(data.drop("wave"), items="q*")
    assert_frame_equal(again, found.scores, abs_tol=1e-4, check_column_order=False)


@pytest.mark.parametrize("options", [{}, TIME, NESTED, {"weight": "w", "strata": "stratum"}])
def test_the_check_of_shape_finds_a_floor_and_only_that(options):
    sound, floored = (
        fit(trial(11, school_sd=0.2, floor=share, leaving="weight" in options)[0], **options)
        for share in (0.0, 0.25)
    )
    assert "population_shape" not in kinds(sound)
    [text] = floored.findings.filter(kind="population_shape")["text"]
    assert "--latent floor" in text
    assert ("--cluster school in place of --nested" in text) == ("nested" in options)


def test_the_robustness_table_tries_the_shape_that_is_flagged():
    data, _ = trial(11, floor=0.25)
    rows = fit(data, drift="keep").robustness.filter(assumption="latent").drop_nulls("change")
    assert set(rows["detail"]) == {"floor"}
    refitted = fit(data, latent="floor", drift="keep").growth.filter(**WHOLE)
    assert_allclose(rows["change"], refitted["change"], atol=1e-6)


def test_draws_under_a_common_term_do_not_give_each_waves_own():
    data, _ = trial(12)
    draws = fit(data, group=None, regress="z + arm", common="z", se=False).plausible_values(3)
    with pytest.raises(ogive.InputError, match=r"one coefficient of z.*leave out --common"):
        draws.regression("z")
    assert_near(draws.regression("arm").filter(term="arm", wave=3), "estimate", EFFECT)


def test_draws_under_real_time_are_analysed_over_all_visits():
    data, _ = trial(13, spread=0.3)
    data = data.filter((pl.col("wave") < 3) | (pl.col("person") % 5 > 0))
    draws = fit(data, group=None, regress="arm * years", se=False, **TIME).plausible_values(5)
    table = draws.regression("arm * years")
    assert set(table["n"]) == {len(data)}
    assert_near(table.filter(term="arm:years"), "estimate", EFFECT / 2)
    with pytest.raises(ogive.InputError, match="do not span"):
        draws.regression("I(years ** 2)")


def test_the_ready_analyses_describe_those_outside_a_floor():
    draws = fit(trial(14, floor=0.25)[0], latent="floor", se=False).plausible_values(5)
    table = draws.means("arm").filter(term="mean", wave=3, arm=1)
    plain = draws.table.filter(wave=3, group=1).select("^pv.*$").mean().to_numpy().mean()
    assert_allclose(table["estimate"], plain)
    assert_near(table, "estimate", GROWTH + EFFECT)


def test_a_wide_table_keeps_each_scales_probabilities():
    data, _ = trial(15, spread=0.3)
    scales = pl.DataFrame({"item": [f"q{at}" for at in range(6)], "dimension": [*"aaabbb"]})
    found = fit(data, item_table=scales, meaningful=0.5, se=False, **TIME)
    long, wide = found.score(), found.score(wide=True)
    for name in ("p_rose", "slope"):
        assert_allclose(wide[f"{name}_b_3"], long.filter(dimension="b", wave=3)[name])


@pytest.mark.parametrize("options", [TIME, {"weight": "w"}])
def test_shards_reach_the_fit_of_one_machine(options):
    data, _ = trial(16, floor=0.2, leaving=True, spread=0.3, drift=0.7 * ("weight" in options))
    options = options | {"latent": "floor", "cluster": "school", "meaningful": 0.5}
    expected = fit(data, **options)
    stated = Options(items="q*", group="arm", threads=1, repeats="independent", **options)
    parts = data.drop(["wave"] * ("time" in options)).with_columns(shard=pl.col("person") > 250)
    fits = on_shards(
        lambda part, workers: fit_data(part, stated, workers, lambda status: None),
        parts.partition_by("shard", include_key=False),
    )
    names = "growth", "responders"
    assert_same_tables(
        fits[-1].tables, {name: expected.tables[name] for name in names}, rel_tol=0.01, abs_tol=2e-3
    )
