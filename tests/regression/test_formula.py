"""What a formula may say, how its terms are coded, and what is refused."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from regression_panels import regression_panel, timed_panel

import ogive
from ogive import InputError

DATA = regression_panel(300, 2)[0]
TIMED = timed_panel(200, 3)[0]


def fit(regress, data=DATA, **options):
    return ogive.fit(data, items="q*", regress=regress, **{"se": False} | options)


def coefficients(fitted):
    return fitted.regression["coefficient"].to_numpy()


@pytest.mark.parametrize(
    "formula",
    [
        "open('{file}', 'w')",
        "{{open('{file}', 'w')}}",
        "I(open('{file}', 'w'))",
        "C(open('{file}', 'w'))",
        "C(region, open('{file}', 'w'))",
        "C(region, levels=open('{file}', 'w'))",
        "log(hours, open('{file}', 'w'))",
        "I(hours ** open('{file}', 'w'))",
        "female + __import__('pathlib').Path('{file}').touch()",
        "hours.to_csv('{file}')",
        "(lambda: open('{file}', 'w'))()",
        "I([open('{file}', 'w') for _ in hours])",
        "`open('{file}', 'w')`",
    ],
)
def test_a_formula_runs_no_code(formula, tmp_path):
    with pytest.raises(InputError):
        fit(formula.format(file=(tmp_path / "touched").as_posix()))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("~ C(female)", ["C(female)[T.1]"]),
        ("C(region, 'b')", ["C(region)[T.a]", "C(region)[T.c]"]),
        ("female * hours", ["female", "hours", "female:hours"]),
        ("region:hours", [f"region[{level}]:hours" for level in "abc"]),
        ("hours + region:hours", ["hours", "region[T.b]:hours", "region[T.c]:hours"]),
    ],
)
def test_terms_are_named_and_coded_as_in_r(formula, terms):
    assert fit(formula).regression["term"].to_list() == ["Intercept", *terms] * 2


def test_transforms_equal_columns_made_beforehand():
    hours = pl.col("hours")
    made = DATA.with_columns(
        z=(hours - hours.mean()) / hours.std(), square=(hours - 1) ** 2, logged=(hours + 9).log()
    )
    renamed = DATA.rename({"hours": "hours a week"})
    formula = "scale(`hours a week`) + I((`hours a week` - 1) ** 2) + log(`hours a week` + 9)"
    expected = coefficients(fit("z + square + logged", made))
    np.testing.assert_allclose(coefficients(fit(formula, renamed)), expected, rtol=1e-4)


def test_the_unit_and_origin_of_a_covariate_do_not_matter():
    plain, moved = fit("hours"), fit("hours", DATA.with_columns(pl.col("hours") * 1e6 + 1e11))
    assert moved.loglik == pytest.approx(plain.loglik, abs=1e-5)
    np.testing.assert_allclose(coefficients(moved)[1::2] * 1e6, coefficients(plain)[1::2], 1e-5)


def test_a_covariate_given_in_one_wave_holds_for_the_person():
    once = DATA.with_columns(pl.when(pl.col("wave") == 1).then("female"))
    np.testing.assert_allclose(coefficients(fit("female", once)), coefficients(fit("female")))


def test_a_term_has_no_coefficient_in_a_wave_where_it_does_not_vary():
    fitted = fit("treated", DATA.with_columns(treated=pl.col("female") * (pl.col("wave") - 1)))
    assert fitted.regression["coefficient"].is_null().to_list() == [False, True, False, False]
    assert "treated does not vary, and has no coefficient, in wave 1." in fitted.notes


SEVENTH = pl.col("person") == 7


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("height", {}, "no column 'height'"),
        ("hours", {"hours": pl.lit(None, pl.Float64)}, "blank for everybody"),
        ("female + one", {"one": 1}, "one is the same for everybody"),
        ("C(one)", {"one": 1}, "one is the same for everybody"),
        ("year", {"year": pl.col("wave") + 2000}, "same for everybody within each wave"),
        ("female + male", {"male": 1 - pl.col("female")}, "male is collinear with female"),
        ("log(hours)", {}, r"log\(hours\) is not a finite number for person"),
        ("log(region)", {}, "where a number is needed"),
        ("x", {"x": pl.when(SEVENTH).then(pl.lit("?x")).otherwise(pl.lit("3"))}, "holds '.x'"),
        ("C(region, 'z')", {}, "no level z"),
        ("C(hours)", {}, "more than 500 terms"),
        ("female - 1", {}, "always has an intercept"),
        ("1", {}, "names no covariate"),
        ("theta ~ female", {}, "cannot read"),
        ("female +", {}, "cannot read"),
        ("I(hours / 0)", {}, "cannot use"),
    ],
)
def test_refusals_name_the_cause(formula, change, message):
    with pytest.raises(InputError, match=message):
        fit(formula, DATA.with_columns(**change))


def test_a_level_with_only_perfect_scores_is_refused():
    data = DATA.with_columns(pl.when(SEVENTH).then(1).otherwise("^q.*$").name.keep(), rare=SEVENTH)
    with pytest.raises(InputError, match=r"rare sets apart persons .* no finite coefficient"):
        fit("female + rare", data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"method": m}, "use --method ml") for m in ("exact", "pairwise", "cadem", "gibbs")),
        ({"group": "female"}, "same for everybody within each wave and group"),
    ],
)
def test_options_that_exclude_a_regression(options, message):
    with pytest.raises(InputError, match=message):
        fit("female", **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TIMED, {"method": "pairwise"}, "use --method ml"),
        (TIMED, {"structure": "ar1"}, "--structure growth"),
        (TIMED, {"waves": "1,2"}, "persons with 3 visits"),
        (TIMED.with_columns(-pl.col("age")), {}, "falls from"),
        (TIMED.with_columns(pl.col("age").min().over("person")), {}, "never changes"),
    ],
)
def test_refusals_of_times(data, options, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(data, time="age", **options)


def test_the_formula_parser_is_imported_only_when_used():
    code = "import sys, ogive.api; sys.exit('formulaic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
