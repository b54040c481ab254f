"""--rater with the rest of ogive: layouts, designs, saved fits and refusals."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from rated_data import draw_ratings

import ogive
from ogive import InputError
from ogive.estimation.support import CLASHES

DATA, TRUTH = draw_ratings(1)


def rated(data, **options):
    return ogive.fit(data, rater="rater", progress=False, **options)


def said(fit, kind):
    return fit.findings.filter(kind=kind).row(0, named=True)


@pytest.fixture(scope="module")
def fit():
    return rated(DATA, model="pcm")


def test_the_table_of_raters(fit):
    raters = fit.raters
    assert raters.columns[:6] == ["rater", "n", "severity", "severity_se", "infit", "outfit"]
    assert raters["n"].sum() == len(DATA)
    assert (np.abs(raters["severity"] - TRUTH.severity) < 3 * raters["severity_se"]).all()
    assert raters["infit"].mean() == pytest.approx(1, abs=0.06)
    assert raters["discord"].mean() == pytest.approx(1, abs=0.12)
    assert raters["flag"].is_null().all()
    assert fit.items["item"].to_list() == fit.item_fit["item"].to_list() == DATA.columns[2:]


def test_shuffled_long_rows_give_the_same_fit(fit):
    long = DATA.unpivot(index=["person", "rater"], variable_name="item", value_name="response")
    other = rated(long.sample(fraction=1, shuffle=True, seed=1), model="pcm")
    assert other.raters["severity"].to_numpy() == pytest.approx(fit.raters["severity"], abs=1e-3)
    assert other.scores.sort("person")["theta"].to_numpy() == pytest.approx(
        fit.scores["theta"], abs=1e-3
    )


@pytest.mark.parametrize(
    ("model", "design"),
    [
        *((model, {}) for model in ("rsm", "1pl", "gpcm", "graded")),
        *((model, {"steps": 1, "each": 4}) for model in ("rasch", "probit", "2pl")),
        ("auto", {"criteria": 1, "steps": 5, "each": 4}),
    ],
)
def test_every_ordered_family_orders_the_raters(model, design):
    data, truth = draw_ratings(2, **design)
    fit = rated(data.rename({"c1": "response"}), model=model)
    assert fit.converged
    assert np.corrcoef(fit.raters["severity"], truth.severity)[0, 1] > 0.93


@pytest.mark.parametrize(("seeds", "flag"), [("1234", "noisy"), ("1111", "discordant")])
def test_a_rater_at_random_is_named(seeds, flag):
    """With one seed, each rating is a coherent one of somebody else."""
    shuffled = (
        pl.when(pl.col("rater") == 3).then(pl.col(name).shuffle(int(seed))).otherwise(name)
        for name, seed in zip(DATA.columns[2:], seeds, strict=True)
    )
    fit = rated(DATA.with_columns(shuffled))
    assert fit.raters.filter(pl.col("flag") != "muted")["rater", "flag"].rows() == [(3, flag)]
    assert ": 3 (" in said(fit, f"{flag}_rater")["text"]


def test_drift_is_found_and_sized():
    fit = rated(draw_ratings(2, means=(0, 0.5, 1), drift=0.4)[0], model="pcm")
    own = fit.table("rater_drift").filter(rater=0)["severity"]
    assert own[2] - own[0] == pytest.approx(0.8, abs=0.25)
    assert "rater 0 is" in said(fit, "rater_drift")["text"]
    assert said(fit, "rater_drift")["text"].count("harsher") == 1


def harder(data, where):
    """Half of these ratings lose a point on c1."""
    loses = where & pl.Series(np.random.default_rng(0).random(len(data)) < 0.5)
    return data.with_columns(c1=(pl.col("c1") - loses.cast(int)).clip(0))


def test_a_criterion_that_drifts_is_released():
    data, truth = draw_ratings(1, criteria=5, means=(0, 0.5), halo=0.5)
    fit = rated(harder(data, data["wave"] == 2), model="pcm")
    assert ": c1." in said(fit, "released_anchors")["text"]
    assert fit.growth["change"][0] == pytest.approx(np.diff(truth.theta).mean(), abs=0.1)
    assert fit.calibration.raters.effect_sd[0] == pytest.approx(0.5, abs=0.12)


def test_a_criterion_that_drifts_in_one_arm_is_set_aside():
    data, _ = draw_ratings(1, persons=400, criteria=5, means=(0, 0.5))
    data = data.with_columns(arm=pl.col("person") % 2)
    data = harder(data, (data["wave"] == 2) & (data["arm"] == 1))
    fit, without = (rated(own, model="pcm", regress="arm") for own in (data, data.drop("c1")))
    assert ": c1." in said(fit, "dropped_anchors")["text"]
    assert fit.scores["theta"].to_numpy() == pytest.approx(without.scores["theta"], abs=0.01)
    assert fit.raters["infit"].to_numpy() == pytest.approx(without.raters["infit"], abs=0.01)


def test_a_criterion_with_dif_is_named():
    data = DATA.with_columns(half=pl.col("person") % 2)
    assert rated(data, group="half", model="pcm").dif["q"].min() > 0.05
    fit = rated(harder(data, data["half"] == 1), group="half", model="pcm")
    assert said(fit, "dif")["text"].startswith("DIF: c1 (")
    assert fit.dif.filter(pl.col("q") < 0.01)["item"].to_list() == ["c1"]


def test_covariates_explain_the_fair_scores():
    x = TRUTH.theta[:, 0] + np.random.default_rng(0).normal(0, 1.3, 300)
    fit = rated(DATA.with_columns(x=x[DATA["person"]]), model="pcm", regress="x")
    slope = np.polyfit(x, TRUTH.theta[:, 0], 1)[0]
    assert fit.regression["coefficient"][1] == pytest.approx(slope, abs=0.04)


def test_check_counts_ratings_and_names_unlinked_teams():
    data, _ = draw_ratings(3, raters=4, who=lambda *_: np.arange(300)[:, None] % 2 * 2 + [0, 1])
    found = ogive.check(data, rater="rater")
    assert [found.counts[name] for name in ("persons", "raters", "ratings")] == [300, 4, 600]
    rest = np.corrcoef(data["c1"], data["c2"] + data["c3"] + data["c4"])[0, 1]
    assert found.items["item_rest"][0] == pytest.approx(rest, abs=0.01)
    assert any("(0, 1; 2, 3)" in text for text in found.findings)


def test_a_group_is_not_blamed_for_its_harsh_raters():
    order = np.argsort(draw_ratings(6, raters=6)[1].severity)

    def who(rng, _):  # the second half meet the harsher raters
        return order[
            rng.random((600, 4)).argsort(axis=1)[:, :2] + 2 * (np.arange(600) >= 300)[:, None]
        ]

    data, truth = draw_ratings(6, persons=600, raters=6, who=who)
    fit = rated(data.with_columns(half=pl.col("person") // 300), group="half", model="pcm")
    gap = truth.theta[300:].mean() - truth.theta[:300].mean()
    assert fit.population["mean"][1] == pytest.approx(gap, abs=0.15)
    assert fit.table("rater_dif")["q"].drop_nulls().min() > 0.05


def test_unlinked_teams_are_named():
    data, _ = draw_ratings(3, raters=4, who=lambda *_: np.arange(300)[:, None] % 2 * 2 + [0, 1])
    assert "(0, 1; 2, 3)" in said(rated(data), "unlinked_raters")["text"]


def test_raters_of_one_wave_leave_growth_in_doubt():
    data, _ = draw_ratings(
        3, raters=4, means=(0, 0.5), who=lambda _, wave: np.tile([0, 1], (300, 1)) + 2 * wave
    )
    fit = rated(data, model="pcm")
    assert said(fit, "unlinked_raters")["severity"] == "serious"
    # Two means of two severities each differ by about the raters' SD.
    assert fit.population["mean_se"][1] == pytest.approx(fit.calibration.raters.sd, rel=0.15)
    with pytest.raises(InputError, match="no wave or group in common: 0, 1; 2, 3"):
        rated(data, prior="none")


def test_a_rater_who_gives_only_zeros_is_held():
    zeros = DATA.with_columns(pl.col("^c.$") * (pl.col("rater") != 3))
    fit = rated(zeros, prior="none", model="pcm", repeats="independent")
    assert fit.converged
    assert said(fit, "held_rater")["text"].endswith(": 3.")


def test_a_saved_fit_scores_known_and_new_raters(fit, tmp_path):
    fit.save(tmp_path)
    saved, own = ogive.load(tmp_path), fit.scores["theta"].to_numpy()
    assert saved.raters.equals(fit.raters)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "each of 10 raters had a severity" in page
    assert f"The harshest, rater {fit.raters['severity'].arg_max()}, is" in page
    (axes,) = ogive.plots.raters(saved, ax=Figure().add_subplot()).axes
    assert axes.lines[0].get_xdata() == pytest.approx(fit.raters["severity"].sort().reverse())
    assert saved.score(DATA)["theta"].to_numpy() == pytest.approx(own, abs=0.02)
    harshest = str(fit.raters["severity"].arg_max())
    renamed = DATA.with_columns(pl.col("rater").cast(pl.String).replace(harshest, "new"))
    assert saved.score(renamed)["theta"].to_numpy() == pytest.approx(own, abs=0.06)
    known, new = (saved.score({"rater": name, "c1": 2, "c2": 1}) for name in (harshest, "new"))
    assert known["theta"][0] > new["theta"][0] + 0.1
    assert known["theta_se"][0] < new["theta_se"][0]
    with pytest.raises(InputError, match="no column rater"):
        saved.score(DATA.drop("rater"))


def test_plausible_values_follow_the_scores(fit):
    draws = fit.plausible_values(200).table.select(r"^pv\d+$").to_numpy()
    errors = fit.scores["theta_se"].to_numpy()
    assert np.abs((draws.mean(axis=1) - fit.scores["theta"].to_numpy()) / errors).max() < 0.3
    assert np.mean(draws.std(axis=1) / errors) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("fitted", "given"), [("judge{}", "JUDGE{}"), ("0{}", "{}")])
def test_a_respelled_rater_is_still_known(fitted, given):
    one, other = (DATA.with_columns(rater=pl.format(form, "rater")) for form in (fitted, given))
    fit = rated(one, model="pcm")
    assert fit.score(other[:2])["theta"][0] == pytest.approx(fit.score(one[:2])["theta"][0])


def test_fixed_criteria_leave_the_origin_to_the_panel(fit):
    refit = rated(DATA, item_table=fit.items)
    assert said(refit, "new_panel")["severity"] == "warning"
    of_persons = refit.population["sd"][0] ** 2 / 300
    of_raters = refit.calibration.raters.sd**2 / 10
    assert refit.population["mean_se"][0] ** 2 == pytest.approx(of_persons + of_raters, rel=0.1)
    assert refit.scores["theta_se"].to_numpy() == pytest.approx(fit.scores["theta_se"], rel=0.05)


def test_a_few_persons_under_fixed_criteria(fit):
    assert rated(DATA.head(20), item_table=fit.items).scores["theta_se"].is_between(0.2, 1).all()


def test_a_ratio_test_needs_fixed_raters(fit):
    assert ogive.compare(fit, rated(DATA)).test is None
    assert (
        ogive.compare(*(rated(DATA, model=m, prior="none") for m in ("pcm", "gpcm"))).test.df == 3
    )


@pytest.mark.parametrize(
    "use",
    [
        lambda fit: fit.sum_scores(),
        lambda fit: fit.next_item(),
        lambda fit: fit.score(method="wle"),
        lambda fit: fit.table("model_fit"),
        lambda fit: fit.plausible_values(2).means(),
        lambda fit: fit.plausible_values(2).pool(lambda own: {"mean": (own["theta"].mean(), 0.1)}),
        ogive.simulate,
        lambda fit: ogive.link([fit, fit]),
        lambda fit: ogive.select(fit, length=2),
        lambda _: ogive.fit(DATA),
        lambda _: ogive.explore(DATA, rater="rater"),
        lambda _: ogive.invariance(DATA, rater="rater"),
        lambda _: rated(DATA, method="pairwise"),
        lambda _: rated(DATA.drop("person")),
        lambda _: rated(DATA.filter(rater=3)),
    ],
)
def test_what_it_cannot_do_names_the_option(fit, use):
    with pytest.raises(InputError, match="--rater"):
        use(fit)


CRITERIA = {"item": DATA.columns[2:]}
CLASHING = {
    "--latent": {"latent": "t"},
    "--factors": {"factors": 2},
    "--testlet": {"testlet": "c1+c2"},
    "--scores map": {"scores": "map"},
    "--reference-group all": {"group": "x", "reference_group": "all"},
    "clusters of items": {"item_table": CRITERIA | {"cluster": [*"aabb"]}},
    "loadings on several scales": {"item_table": CRITERIA | {"dimension": ["a", "a", "a+b", "b"]}},
    "a fixed repeat_sd": {"item_table": CRITERIA | {"repeat_sd": [0.5] * 4}},
    "guessing, or unordered answers": {"model": "3pl"},
}


@pytest.mark.parametrize("other", [other for one, other, _ in CLASHES if one == "--rater"])
def test_a_clash_is_refused_by_name(other):
    data = draw_ratings(1, 60, steps=1, means=(0, 1))[0].with_columns(x=pl.col("person") % 2 + 1)
    options = CLASHING.get(other, {other[2:].replace("-", "_"): "x"})
    with pytest.raises(InputError, match=f"--rater cannot be used with {other}"):
        rated(data, items="c*", **options)
