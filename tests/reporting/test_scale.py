"""--scale, and how its two constants travel."""

import numpy as np
import polars as pl
import pytest
from blanks import assert_close, filled
from generated import panel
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


def test_a_change_in_points_is_not_taken_silently():
    notes = fitted(panel(7, 200), scale="50,10", meaningful=5, report=False).notes
    assert any("--meaningful 5 is in θ" in note for note in notes)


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
