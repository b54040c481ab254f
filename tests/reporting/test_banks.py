"""A table of parameters as a model."""

import numpy as np
import polars as pl
import pytest
import twin
from blanks import filled
from features import example
from generated import panel
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app

RATINGS = pl.DataFrame(
    {"item": ["x", "y"], "model": "graded", "a": [2.9, 1.4], "b1": [-0.2, 0.1], "b2": [0.7, 1.5]}
)
SCORE = ["theta", "theta_se"]


def exact_scores(data, items, mean=0.0, sd=1.0):
    theta = mean + sd * np.linspace(-9, 9, 1441)
    log = np.tile(-0.5 * ((theta - mean) / sd) ** 2, (len(data), 1))
    for item in items.rows(named=True):
        log += np.log(twin.probabilities(item, theta).clip(1e-300))[data[item["item"]].to_numpy()]
    weights = np.exp(log - log.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return np.c_[weights @ theta, np.sqrt(weights @ theta**2 - (weights @ theta) ** 2)]


@pytest.mark.parametrize(("items", "slopes"), [(5, (0.5, 1.2)), (12, (1, 3)), (80, (0.8, 2.5))])
def test_a_fits_items_give_its_scores_whoever_else_is_scored(items, slopes):
    data = panel(items, 800, 1, items, slopes=slopes).select("person", "^q.*$")
    fit = ogive.fit(data, se=False, threads=1)
    bank, own = ogive.load(fit.items), fit.scores.select(SCORE).to_numpy()
    assert_allclose(own, exact_scores(data, fit.items), atol=1e-6, rtol=0)
    assert_allclose(bank.score(data).select(SCORE).to_numpy(), own, atol=1e-6, rtol=0)
    for row in (own[:, 0].argmin(), own[:, 0].argmax(), own[:, 1].argmin(), 0):
        alone = bank.score(data[int(row)]).select(SCORE).row(0)
        assert_allclose(alone, own[row], atol=1e-6, rtol=0)


def test_a_stated_population_is_the_prior():
    data = pl.DataFrame({"x": [0, 2, 1], "y": [0, 2, 0]})
    bank = ogive.load(RATINGS, population="0.5,1.3", categories=range(3))
    found = bank.score(data).select(SCORE).to_numpy()
    assert_allclose(found, exact_scores(data, bank.items, 0.5, 1.3), atol=1e-6)


def test_unlisted_categories_are_never_guessed():
    bank, data = ogive.load(RATINGS), pl.DataFrame({"x": [0, 2, 1], "y": [0, 2, 0]})
    assert bank.score(data).equals(bank.score(data + 1))
    with pytest.raises(ogive.InputError, match=r"begin at 0 or at 1.*--categories"):
        bank.score({"x": 2, "y": 1})
    with pytest.raises(ogive.InputError):
        bank.score(data + 2)
    listed = ogive.load(RATINGS, categories="1,2,3").score({"x": 2, "y": 1})
    assert listed["theta"][0] == pytest.approx(bank.score(data)["theta"][2], abs=1e-6)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (RATINGS.drop("model"), "no model"),
        (RATINGS.drop("a"), "no number for a"),
        (RATINGS.drop("b1", "b2"), "no b or b1"),
        (RATINGS.with_columns(b2=-3), "out of order"),
        (RATINGS.with_columns(categories=pl.lit("1 2 3 4")), "no number for b3"),
        (RATINGS.with_columns(a=pl.lit("tie:s")), "no number for a"),
        (RATINGS.select("item", "a", b="b1", model=pl.lit("3pl")), "no number for c"),
        (RATINGS.select("item", a1="a", d="b1"), "ogive import"),
        (RATINGS.select("item"), "no item has"),
    ],
)
def test_an_incomplete_table_is_refused(table, words):
    with pytest.raises(ogive.InputError, match=words):
        ogive.load(table)


@pytest.mark.parametrize(
    "features", [("mixed",), ("rasch",), ("1pl", "scales"), ("released", "groups"), ("graded",)]
)
def test_likelihood_scores_need_only_the_table(features):
    data, options = example(features, persons=800)
    fit, roles = ogive.fit(data, se=False, **options), {"group": options.get("group")}
    found = ogive.load(fit.items).score(data, "wle", items="q*", **roles)
    assert_allclose(filled(found["theta"]), fit.score(method="wle")["theta"], atol=1e-6)


def test_specific_factors_are_standard_normal_as_in_the_fit():
    data, options = example(["specific"], persons=400)
    fit = ogive.fit(data, se=False, **options)
    found = ogive.load(fit.items).score(data, items="q*")
    assert_allclose(filled(found["theta"]), fit.scores["theta"], atol=2e-3)


def test_the_command_takes_an_imported_table_and_a_links_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = panel(1, 400).select("person", "wave", "^q.*$")
    fits = [ogive.fit(own.drop("wave"), se=False) for own in data.partition_by("wave")]
    ogive.link(fits).save("linked")
    ogive.import_items(ogive.export_items(fits[0], "mirt"), "mirt").write_csv("imported.csv")
    data.filter(wave=1).drop("wave").write_csv("answers.csv")
    for source in ("linked", "imported.csv"):
        result = CliRunner().invoke(app, ["score", source, "answers.csv"])
        assert_allclose(
            pl.read_csv(result.stdout_bytes)["theta"], fits[0].scores["theta"], atol=1e-6
        )
    assert "8 items (8 2pl) with known parameters" in str(ogive.load("linked"))
    assert len(ogive.simulate(ogive.load("linked"), persons=7).data) == 7
    with pytest.raises(ogive.InputError, match="has no persons"):
        ogive.load("linked").table("scores")
    with pytest.raises(ogive.InputError, match="no results to save"):
        ogive.load("linked").save("again")


def test_a_printed_minus_sign_and_a_pandas_row_are_read():
    pandas = pytest.importorskip("pandas")
    table = pl.DataFrame({"item": ["x", "y"], "a": [1.0, 2.0], "b": [-0.5, -1.0]})
    printed = table.with_columns(b=pl.Series(["−0.5", "–1"]))
    found = ogive.load(printed).score(pandas.Series({"x": 1, "y": 0}))
    assert found["theta"][0] == ogive.load(table).score({"x": 1, "y": 0})["theta"][0]


def test_a_population_in_other_units_than_the_parameters_is_refused():
    table = pl.DataFrame({"item": ["x", "y"], "a": [1.0, 2.0], "b": [-0.5, 1.0]})
    points = table.with_columns(a=pl.col("a") / 10, b=50 + 10 * pl.col("b"))
    for items, population in ((table, (50, 10)), (points, None)):
        with pytest.raises(ogive.InputError, match="--population in the units of b"):
            ogive.load(items, population=population)
    theta = ogive.load(table).score({"x": 1})["theta"][0]
    found = ogive.load(points, population=(50, 10)).score({"x": 1})["theta"][0]
    assert found == pytest.approx(50 + 10 * theta)


def test_a_sum_counts_one_copy_of_a_released_item():
    table = pl.DataFrame(
        {"item": ["x", "y@1", "y@2"], "a": 1.5, "b": [0.0, -1.0, 1.0],
         "released_by": [None, "wave", "wave"]}
    )  # fmt: skip
    sums = ogive.load(table).sum_scores()
    for wave in (1, 2):
        alone = ogive.load(table[[0, wave]].drop("released_by")).sum_scores()
        assert sums.filter(wave=str(wave))["raw", "theta"].equals(alone["raw", "theta"])
