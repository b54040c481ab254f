"""--scale, and how its two constants travel."""

import numpy as np
import polars as pl
import pytest
from blanks import assert_close, filled
from generated import bifactor, factors, panel
from numpy.testing import assert_allclose

import ogive


def fitted(data, **options):
    return ogive.fit(data, **{"items": "q*", "threads": 1, "scale": "500,100"} | options)


@pytest.mark.parametrize("model", ["2pl", "rasch"])
def test_the_reference_has_the_mean_and_sd_and_all_else_follows(model, tmp_path):
    data = panel(1, 400, explained=1.0)
    fitted(data, model=model, group="arm", reference_group=1, regress="z").save(tmp_path)
    fit = ogive.load(tmp_path)
    first = fit.population.filter(group=1, wave=1)
    assert_allclose(first["scaled_mean", "scaled_sd"].row(0), (500, 100))
    unit = 100 / first["sd"][0]
    assert_allclose(filled(fit.scores["scaled"]), 500 + unit * fit.scores["theta"])
    assert_allclose(filled(fit.scores["scaled_se"]), unit * fit.scores["theta_se"])
    assert_allclose(filled(fit.growth["scaled_change"]), 100 * fit.growth["effect_size"])
    assert_allclose(filled(fit.contrasts["scaled_low"]), unit * fit.contrasts["low"])
    terms = fit.regression
    moved = 500 * (terms["term"] == "Intercept").cast(int) + unit * terms["coefficient"]
    assert_allclose(filled(terms["scaled_coefficient"]), moved)
    assert_allclose(filled(fit.score(data)["scaled"]), fit.scores["scaled"], atol=0.1)
    means = fit.plausible_values(10, data).means("arm").filter(term="mean").sort("arm", "wave")
    assert_allclose(filled(means["estimate"]), fit.population["scaled_mean"], atol=4)
    assert "scaled_change" in str(fit)
    assert " points (95% interval" in (tmp_path / "report.html").read_text("utf-8")


def test_all_groups_together_can_be_the_reference():
    fit = fitted(panel(2, 400, 1, explained=2.0), group="arm", reference_group="all", model="rasch")
    mean, sd = fit.population["scaled_mean", "scaled_sd"].to_numpy().T
    assert_allclose([mean.mean(), np.sqrt(mean.var() + (sd**2).mean())], [500, 100])


@pytest.mark.parametrize("again", [None, "500,100"])
def test_banks_anchors_and_links_keep_the_trend(again, tmp_path):
    early, late = (own.drop("wave") for own in panel(3, 1500).partition_by("wave"))
    first = fitted(early, model="rasch")
    constants = first.items["scale_origin", "scale_unit"].row(0)
    first.items.write_csv(tmp_path / "bank.csv")
    anchored = fitted(late, item_table=tmp_path / "bank.csv", scale=again)
    linked = ogive.link([first, fitted(late, model="rasch", scale="50,10")], scale=again)
    bank = ogive.load(tmp_path / "bank.csv", scale=again)
    exported = ogive.import_items(ogive.export_items(first, "mirt"), "mirt")
    for items in (anchored.items, linked.items, bank.items, ogive.load(exported).items):
        assert items["scale_origin", "scale_unit"].unique().rows() == [constants]
    for own in (anchored, linked):
        assert own.population["scaled_mean"][-1] == pytest.approx(530, abs=8)
    scores = bank.score(late, "wle", items="q*")
    assert_allclose(filled(scores["scaled"]), first.score(late, "wle")["scaled"])


def test_a_link_can_set_the_scale():
    fits = [fitted(own, scale=None, model="rasch") for own in panel(4, 300).partition_by("wave")]
    population = ogive.link(fits, scale=(50, 10)).population
    assert_allclose(population["scaled_mean", "scaled_sd"].row(0), (50, 10))


@pytest.mark.parametrize("persons", [5, 1500])
def test_anchors_without_a_scale_take_it_as_their_table_does(persons):
    early, late = (own.drop("wave") for own in panel(3, 1500).partition_by("wave"))
    items = fitted(early, scale=None).items
    fit = fitted(late[:persons], item_table=items)
    assert fit.calibration.reporting == ogive.load(items, scale="500,100").calibration.reporting
    assert any("Fixed items set θ" in note for note in fit.notes)
    if persons > 5:
        assert fit.population["scaled_mean"].item() == pytest.approx(530, abs=8)


def test_a_scale_does_not_come_from_anchors_that_are_absent():
    data = panel(3, 300, 1)
    items = fitted(data.select("q0", "q1", "q2")).items
    table = pl.concat([items, pl.DataFrame({"item": ["q5"]})], how="diagonal")
    fit = fitted(data.drop("q0", "q1", "q2"), item_table=table, scale=None)
    assert "scaled" not in fit.scores


@pytest.mark.parametrize("general_first", [True, False])
def test_a_scale_that_no_item_names_first_keeps_its_constants(general_first):
    data, table = factors(1, bifactor(2, 4), 500)
    if not general_first:
        table = table.with_columns(pl.col("dimension").str.split("+").list.reverse().list.join("+"))
    fit = fitted(data, item_table=table, model="rasch", report=False)
    constants = dict(zip(fit.calibration.dimensions, fit.calibration.reporting, strict=True))
    assert len(set(constants.values())) == 3
    anchored = fitted(data, item_table=fit.items, scale=None, report=False)
    for own in (ogive.load(fit.items), ogive.load(ogive.link([fit, fit])), anchored):
        known = own.calibration
        assert dict(zip(known.dimensions, known.reporting, strict=True)) == constants
        assert not any("not used" in note and "scale_" in note for note in own.notes)
    assert "scale_unit" not in str(fit)


def test_a_link_of_a_link_keeps_the_scale_and_the_clusters_and_says_what_it_lacks():
    table = pl.DataFrame({"item": [f"q{at}" for at in range(8)], "cluster": [*"aabbccdd"]})
    waves = panel(8, 400, 3).partition_by("wave")
    fits = [fitted(own.drop("wave"), item_table=table, report=False) for own in waves]
    stepwise, whole = ogive.link([ogive.link(fits[:2]), fits[2]]), ogive.link(fits)
    last = whole.population["scaled_mean"][-1]
    assert stepwise.population["scaled_mean"][-1] == pytest.approx(last, abs=2)
    assert stepwise.items["cluster"].equals(table["cluster"])
    assert any("list those in its place" in note for note in stepwise.notes)


def test_a_meaningful_change_is_in_the_points_of_each_scale():
    data = panel(7, 300)
    table = pl.DataFrame({"item": [f"q{at}" for at in range(8)], "dimension": [*"aaaabbbb"]})
    options = {"item_table": table, "model": "rasch", "report": False}
    fit = fitted(data, meaningful=50, **options)
    assert "score changed by 50 or more" in str(fit)
    assert not any("--meaningful" in note for note in fit.notes)
    for name, (_, unit) in zip("ab", fit.calibration.reporting, strict=True):
        plain = fitted(data, scale=None, meaningful=50 / unit, **options)
        own = (each.responders.filter(dimension=name)["share"] for each in (fit, plain))
        assert_allclose(*map(filled, own))
        tables = fit.scores, fit.score(data), plain.score(data, scale="50,10", meaningful=5)
        for scores in tables:
            rose = (t.filter(dimension=name, wave=2)["p_rose"] for t in (scores, plain.scores))
            assert_allclose(*map(filled, rose), atol=2e-3)


@pytest.mark.parametrize(("scale", "size"), [("500,100", 0.5), (None, 5)])
def test_a_change_in_other_units_is_not_taken_silently(scale, size):
    findings = fitted(panel(7, 200), scale=scale, meaningful=size, report=False).findings
    assert "far_change" in findings["kind"]


def test_a_later_scale_leaves_the_fits_cuts_and_change_in_theta():
    data = panel(7, 200)
    fit = fitted(data, scale=None, cuts=[-1, 0, 1], meaningful=0.5)
    plain = fit.score(data)
    assert fit.score(data, scale="50,10").select(plain.columns).equals(plain)
    assert fit.score(data, scale="50,10", cuts=[40, 50, 60])["level"].equals(plain["level"])


def test_each_dimension_has_its_own_constants():
    table = pl.DataFrame({"item": [f"q{at}" for at in range(8)], "dimension": [*"aaaabbbb"]})
    fit = fitted(panel(5, 400, 1), item_table=table, model="rasch", cuts=500)
    assert_allclose(filled(fit.population["scaled_sd"]), 100)
    assert fit.items["scale_unit"].n_unique() == 2
    assert ogive.load(fit.items).calibration.reporting == fit.calibration.reporting


def test_raw_scores_are_sums_of_the_users_codes():
    data = panel(6, 500, 1, 4, cuts=(-1, 0, 1)).select(pl.col("^q.*$") + 1)
    total = data.sum_horizontal()
    data = data.with_columns(q1=5 - pl.col("q1"))
    fit = fitted(data, reverse="q1", model="pcm")
    table = fit.sum_scores()
    assert table["raw"].to_list() == list(range(4, 17))
    looked_up = total.replace_strict(table["raw"], table["scaled"])  # the sum is sufficient here
    assert_close(looked_up, fit.scores["scaled"], blank=0, atol=0.01)
    uneven = data.with_columns(pl.col("q0").replace(4, 5))
    listed = pl.DataFrame({"item": ["q0"], "categories": "1 2 3 5"})
    assert "raw" not in fitted(uneven, item_table=listed, reverse="q1").sum_scores()


@pytest.mark.parametrize(
    "options",
    [{"scale": "50"}, {"scale": (50, 0)}, {"scale": "a,b"}, {"cuts": "2,1"}, {"cuts": []},
     {"cuts": [np.nan]}],
)  # fmt: skip
def test_bad_numbers_are_refused(options):
    with pytest.raises(ogive.InputError, match=f"--{next(iter(options))} cannot use"):
        fitted("absent.csv", **options)


def test_a_linked_trends_error_follows_the_sampling_design(tmp_path):
    """Ten copies of each person, as one cluster, tell no more than the person."""
    years = [own.drop("wave") for own in panel(9, 400, items=20).partition_by("wave")]
    copied = [pl.concat([own.rename({"person": "pupil"})] * 10) for own in years]
    plain = ogive.link([fitted(own, report=False) for own in years]).growth["change_se"].item()
    fits = [fitted(own, cluster="pupil", report=False) for own in copied]
    fits[0].save(tmp_path)
    error = ogive.link([tmp_path, fits[1]]).growth["change_se"].item()
    assert plain < error < 1.2 * plain  # it also has the error of measurement
    without = fitted(copied[0], cluster="pupil", se=False, report=False)
    assert any("its sampling design" in note for note in ogive.link([without, fits[1]]).notes)
