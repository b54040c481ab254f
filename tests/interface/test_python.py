"""What makes the library feel native: roles as values, suggestions, names and displays."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_array

import ogive

DATA = ogive.simulate(persons=120, items=6, groups=2, model="rasch").data
ANSWERS = DATA.select("^item.*$")
GENDER = DATA["group"].cast(pl.String).replace_strict({"1": "f"}, default="m").alias("gender")
FRAME = pd.DataFrame(ANSWERS.with_columns(GENDER).to_dict(as_series=False), range(500, 380, -1))
QUICK = {"model": "rasch", "report": False, "prior": "none"}
MATRIX = ANSWERS.to_numpy()


@pytest.fixture(scope="module")
def named():
    return ogive.fit(ANSWERS.with_columns(GENDER), group="gender", **QUICK)


@pytest.mark.parametrize(
    ("data", "values"),
    [
        (FRAME, FRAME.gender),
        (FRAME, FRAME.gender.to_numpy()),
        (FRAME, FRAME.gender.astype("category")),
        (FRAME, FRAME.gender == "m"),
        (FRAME.drop(columns="gender"), GENDER),
        (FRAME.assign(gender=(GENDER == "m").to_numpy() * 1), GENDER.to_numpy()),
        (ANSWERS, GENDER.to_list()),
        (ANSWERS, FRAME.gender),
        (ANSWERS.with_columns(GENDER), GENDER.to_numpy()),
        (ANSWERS, [GENDER, GENDER.alias("again") + "x"]),
        (MATRIX, (GENDER == "m").to_numpy()),
        (coo_array((MATRIX.ravel(), np.indices(MATRIX.shape).reshape(2, -1))), GENDER),
    ],
)
def test_a_role_can_be_values(named, data, values):
    before = getattr(data, "shape", None)
    fit = ogive.fit(data, group=values, **QUICK)
    assert_allclose(fit.population["mean"], named.population["mean"], atol=1e-6)
    assert len(fit.items) == 6
    assert data.shape == before
    assert isinstance(fit.items, pd.DataFrame) == isinstance(data, pd.DataFrame)


def test_values_take_no_item_that_they_are_not_made_of_alone():
    high = ANSWERS["item1"] + ANSWERS["item2"] + ANSWERS["item3"] > 1
    assert high.name == "item1"
    assert ogive.check(ANSWERS, group=high).counts["items"] == 6
    booklets = ANSWERS.with_columns(pl.when(GENDER == "f").then("item1"))
    assert ogive.check(booklets, group=GENDER).counts["items"] == 6


def test_values_serve_checking_scoring_and_saving(named, tmp_path):
    weights = np.linspace(0.5, 2, 120)
    by_name = ogive.fit(ANSWERS.with_columns(w=weights), weight="w", **QUICK)
    fit = ogive.fit(ANSWERS, weight=list(weights), person=[f"p{n}" for n in range(120)], **QUICK)
    assert fit.loglik == pytest.approx(by_name.loglik)
    fit.save(tmp_path)
    assert ogive.load(tmp_path).scores["person"][3] == "p3"
    assert "p119" not in (tmp_path / "fit.json").read_text("utf-8")
    assert ogive.check(MATRIX, group=GENDER).counts["groups"] == 2
    assert_allclose(named.score(MATRIX, group=GENDER)["theta"], named.scores["theta"], atol=1e-3)


@pytest.mark.parametrize(
    ("data", "values", "message"),
    [
        (ANSWERS, GENDER[:100], "group= has 100 values, and the data have 120 rows"),
        (ANSWERS, GENDER[:100].to_list(), "has 100 values"),
        (FRAME, FRAME.gender.sort_index(), "index of group= differs"),
        (FRAME, FRAME.gender.reset_index(drop=True), "index of group= differs"),
        (FRAME, FRAME[["gender"]], "one value for each row"),
        (ANSWERS, [], "has 0 values"),
        (ANSWERS, pl.col("item1"), "one value for each row"),
        (ANSWERS, iter(GENDER), "one value for each row"),
        ("answers.csv", GENDER, "only where the data are one frame"),
        ([ANSWERS, ANSWERS], GENDER, "only where the data are one frame"),
    ],
)
def test_values_that_do_not_match_the_rows_are_refused(data, values, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(data, group=values)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda _: ogive.fit(ANSWERS, groups="g"), "Did you mean group"),
        (lambda _: ogive.fit(ANSWERS, itemtype="2PL"), "Did you mean model"),
        (lambda _: ogive.fit(ANSWERS, no_se=True), "se=False"),
        (lambda _: ogive.fit(ANSWERS, out="results"), r"save\(folder\)"),
        (lambda _: ogive.check(ANSWERS, wieght="w"), "Did you mean weight"),
        (lambda _: ogive.explore(ANSWERS, rotaton="geomin"), "Did you mean rotation"),
        (lambda _: ogive.simulate(person=5), "Did you mean persons"),
        (lambda _: ogive.load("results", panda=True), "Did you mean pandas"),
        (lambda fit: ogive.link([fit, fit], anchor="item1"), "Did you mean anchors"),
        (lambda fit: ogive.select(fit, 3, cut=0), "Did you mean cuts"),
        (lambda fit: fit.score(plausable=5), "Did you mean plausible"),
    ],
)
def test_a_mistyped_keyword_gets_a_suggestion(named, call, advice):
    with pytest.raises(TypeError, match=advice):
        call(named)


@pytest.mark.parametrize(
    ("usual", "own"), [("GRM", "graded"), ("1PL", "1pl"), ("PCM", "pcm"), ("2-PLM", "gpcm")]
)
def test_usual_names_of_models(usual, own):
    data = ogive.simulate(persons=150, items=4, categories=3, model=usual).data
    table = pl.DataFrame({"item": ["item*"], "model": [usual]})
    for options in ({"model": usual}, {"item_table": table}):
        assert set(ogive.fit(data, se=False, **options).items["model"]) == {own}


@pytest.mark.parametrize("data", [ANSWERS, FRAME.drop(columns="gender")])
def test_tables_keep_empty_keys_but_do_not_print_them(data):
    fit = ogive.fit(data, **QUICK)
    for table in (fit.population, fit.scores, pickle.loads(pickle.dumps(fit.scores))):
        assert {"group", "dimension", "wave"} <= set(table.columns)
        for shown in (str(table), repr(table), table._repr_html_()):
            body, _, hidden = shown.partition("Empty and not shown: ")
            assert "dimension" not in body
            assert "dimension" in hidden


def test_a_notebook_shows_tables_with_labels_as_text(named):
    data = ANSWERS.rename({"item1": "<b>one</b>"})
    fit, other = (ogive.fit(data, **QUICK | {"model": model}) for model in ("rasch", "2pl"))
    results = fit, ogive.check(data), ogive.compare(**{"<b>one</b>": fit, "other": other})
    for result in results:
        assert "<table" in (page := result._repr_html_())
        assert "&lt;b&gt;one" in page
        assert "<b>" not in page
    assert "<table" in ogive.link([named, named])._repr_html_()


def test_every_public_name_can_be_imported():
    assert {*ogive._HOMES, "InputError", "plots"} == set(ogive.__all__)
    assert all(getattr(ogive, name) for name in ogive.__all__)
