"""--condition: the coding of the background, its components, and what the draws then support."""

import json

import numpy as np
import polars as pl
import pytest
from generated import answers, panel

import ogive
from ogive.errors import InputError

QUIET = {"items": "q*", "model": "rasch", "threads": 1, "report": False}


def survey(seed, persons=600, extra=0):
    rng = np.random.default_rng(seed)
    ses, books = rng.normal(size=persons), rng.integers(1, 5, persons)
    home = rng.choice(["city", "farm", "town"], persons)
    theta = 0.5 * ses + 0.2 * books + 0.3 * (home == "farm") + 0.7 * rng.normal(size=persons) - 0.6
    columns = {"b_ses": ses, "b_books": books, "b_home": home}
    columns |= {f"b_{at}": ses + rng.normal(size=persons) for at in range(extra)}
    gappy = (
        pl.Series(name, own).set(pl.Series(rng.random(persons) < 0.1), None)
        for name, own in columns.items()
    )
    data = answers(rng, theta[:, None] - np.linspace(-1, 1, 8))
    return data.with_columns(*gappy, female=np.arange(persons) % 2, w=rng.uniform(0.5, 2, persons))


DATA, WIDE = survey(1), survey(2, extra=40)


@pytest.fixture(scope="module")
def fit():
    return ogive.fit(DATA, regress="female", condition="b_*", weight="w", **QUIET)


def test_few_columns_are_a_regression_on_their_indicators(fit):
    coded = DATA.with_columns(
        ses=pl.col("b_ses").fill_null(0),
        unknown=pl.col("b_ses").is_null(),
        books=pl.col("b_books").fill_null(9),
        home=pl.col("b_home").fill_null("unknown"),
    )
    formula = "female + ses + unknown + C(books) + home"
    plain = ogive.fit(coded, regress=formula, weight="w", **QUIET)
    assert fit.loglik == pytest.approx(plain.loglik, abs=1e-3)
    np.testing.assert_allclose(fit.scores["theta"], plain.scores["theta"], atol=1e-3)
    assert {"b_ses", "b_ses[(blank)]", "b_books[4]", "b_home[farm]"} < {*fit.regression["term"]}
    assert fit.test("condition")["df"].to_list() == [9]
    assert "b_books[4]" not in str(fit)


def test_many_columns_become_principal_components_that_are_saved(tmp_path):
    fit = ogive.fit(WIDE, condition="b_*", se=False, **QUIET)
    coded = np.column_stack(
        [
            *(own.fill_null(own.drop_nulls().mean()) for own in WIDE.select(r"^b_(ses|\d+)$")),
            *(own.is_null() for own in WIDE.select("^b_.*$")),
            *(WIDE["b_books"].eq_missing(level) for level in (2, 3, 4)),
            *(WIDE["b_home"].eq_missing(level) for level in ("farm", "town")),
        ]
    )
    components = np.linalg.svd((coded - coded.mean(0)) / coded.std(0), False)[0][:, :30]
    names = [f"pc{at}" for at in range(30)]
    plain = WIDE.hstack(pl.DataFrame(components, names))
    plain = ogive.fit(plain, regress="+".join(names), se=False, **QUIET)
    np.testing.assert_allclose(fit.scores["theta"], plain.scores["theta"], atol=1e-3)

    fit.save(tmp_path)
    few = ogive.load(tmp_path).score(WIDE[:7].drop("w", "female"))
    np.testing.assert_allclose(few["theta"], fit.scores["theta"][:7], atol=1e-3)
    with pytest.raises(InputError, match=r"Add C\(b_books\) to --regress"):
        fit.plausible_values(2).means(by="b_books")
    cured = ogive.fit(WIDE, regress="C(b_books)", condition="b_*", se=False, **QUIET)
    assert len(cured.plausible_values(2).means(by="b_books")) == 8

    saved = json.loads((tmp_path / "fit.json").read_text())
    saved["calibration"]["coding"]["background"]["components"][0].pop()
    (tmp_path / "fit.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match=r"fit\.json"):
        ogive.load(tmp_path)


def test_the_draws_support_what_the_columns_span(fit):
    draws = fit.plausible_values(5)
    assert len(draws.means(by="b_home")) == 6
    found = draws.regression("female + b_ses + b_books").filter(term="b_ses").row(0, named=True)
    assert found["low"] < 0.5 < found["high"]
    assert {"b_ses", "b_books", "b_home"} < {*draws.wide.columns}
    for formula in ("I(b_ses ** 2)", "female:b_ses"):
        with pytest.raises(InputError, match="do not span"):
            draws.regression(formula)


def test_a_small_group_has_fewer_components_and_spans_less():
    data = DATA.with_columns(land=pl.col("person") < 100)
    fit = ogive.fit(data, group="land", condition="b_*", se=False, **QUIET)
    counts = fit.regression.drop_nulls("coefficient").group_by("group").len()
    assert sorted(counts["len"]) == [1 + 5, 1 + 9]
    with pytest.raises(InputError, match="do not span"):
        fit.plausible_values(2).means(by="b_home")


def test_copies_constants_words_and_a_level_of_perfect_scores_do_no_harm(fit):
    perfect = pl.sum_horizontal("^q.*$") == 8
    data = DATA.with_columns(
        b_copy="female", b_same=1, b_none=None, b_star=perfect & (pl.col("person") < 200),
        b_ses=pl.col("b_ses").cast(str).fill_null("refused"),
    )  # fmt: skip
    assert data["b_star"].any()
    other = ogive.fit(data, regress="female", condition=["b_*", "w"], weight="w", **QUIET)
    assert other.converged
    np.testing.assert_allclose(other.scores["theta"], fit.scores["theta"], atol=1e-3)


def test_a_new_blank_is_average_and_a_new_level_is_refused():
    fit = ogive.fit(DATA, condition="female", se=False, **QUIET)
    one = DATA[:1].select("^q.*$")
    boy, blank, girl = (fit.score(one.with_columns(female=k))["theta"][0] for k in (0, None, 1))
    assert blank == pytest.approx((boy + girl) / 2, abs=1e-3)
    with pytest.raises(InputError, match=r"no level 7 of female.*'female=7'"):
        fit.score(one.with_columns(female=7))
    assert fit.score(one.with_columns(female=7), missing="female=7")["theta"][0] == blank


@pytest.mark.parametrize("options", [{"nested": "school"}, {"time": "months"}, {"common": "arm"}])
def test_in_a_panel_it_equals_the_same_regression(options):
    data = panel(3, 210, 3, 6, explained=1.0).with_columns(months=pl.col("wave") + pl.col("w"))
    options = {"repeats": "independent", "se": False, **QUIET, **options}
    changing = data.with_columns(x=pl.col("x") * pl.col("wave"))
    fit = ogive.fit(changing, regress="arm", condition="x,z", **options)
    plain = ogive.fit(data, regress="arm + x + z", **options)
    np.testing.assert_allclose(fit.scores["theta"], plain.scores["theta"], atol=3e-3)
    np.testing.assert_allclose(fit.score(changing)["theta"], plain.scores["theta"], atol=3e-3)
    assert fit.findings["text"].str.contains("first value of x").any()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"condition": "c_*"}, r"c_\* matches nothing"),
        (DATA, {"condition": "person"}, "no column that varies"),
        (DATA, {"condition": "b_*", "method": "exact"}, "cannot use --condition"),
        (
            DATA.with_columns(b_name=pl.format("n{}", "person")),
            {"condition": "b_*"},
            "--ignore b_name",
        ),
        (DATA.with_columns(pl.col("b_ses").fill_null(999)), {"condition": "b_*"}, "b_ses.*999"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(data, **QUIET, **options)
