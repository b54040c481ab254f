"""Survey files whose ids, names and codes could be mistaken for something else."""

import numpy as np
import polars as pl
import pytest
from generated import panel
from polars.testing import assert_frame_equal

import ogive
from ogive.errors import InputError

WAVES = panel(1, 150, 2, 5, explained=1.0)
WHOLE = WAVES.filter(wave=1).drop("wave")
ANSWERS, PERSONS = WHOLE.select("person", "^q.*$"), WHOLE.select("person", "z", "arm", "school")
ID = pl.col("person")


def fit(data, **options):
    usual = {"items": "q*", "model": "rasch", "se": False, "threads": 1, "report": False}
    return ogive.fit(data, **usual, repeats="independent", drift="keep", **options)


@pytest.fixture(scope="module")
def expected():
    return fit(WHOLE, regress="z + arm")


def test_row_numbers_are_no_ids(expected):
    pandas = pytest.importorskip("pandas")
    shuffled = PERSONS.sample(150, shuffle=True, seed=1)
    answers, persons = (
        pandas.DataFrame(own.rename({"person": "pupil"}).to_dict(as_series=False))
        for own in (ANSWERS, shuffled)
    )
    for table in (persons, persons.set_index("pupil")):
        with pytest.raises(InputError, match="no column person to join"):
            fit(ANSWERS, persons_table=table, regress="z")
    for table in (shuffled, persons):
        with pytest.raises(InputError, match="needs a column of ids"):
            fit(answers, persons_table=table, regress="z")
    cured = fit(answers, persons_table=persons, person="pupil", regress="z + arm")
    assert cured.loglik == pytest.approx(expected.loglik)
    names = "p" + pandas.Series(range(150)).astype(str)
    named = persons.set_index(names[persons["pupil"]].to_numpy())
    cured = fit(answers.set_index(names.to_numpy()), persons_table=named, regress="z + arm")
    assert cured.loglik == pytest.approx(expected.loglik)


@pytest.mark.parametrize("name", ["wave", "item", "response", "id"])
def test_the_persons_table_does_not_lay_out_the_answers(name, expected):
    table = PERSONS.with_columns((ID % 3).alias(name))
    joined = fit(ANSWERS, persons_table=table, regress="z + arm")
    assert_frame_equal(joined.scores, expected.scores, abs_tol=1e-6)


def test_a_row_per_person_takes_its_groups_and_schools_from_the_persons_table():
    wide = WAVES.select("person", "wave", "^q.*$").pivot("wave", index="person")
    table, options = PERSONS.with_columns(books_1=ID % 2), {"group": "arm", "nested": "school"}
    joined = fit(wide, wave_pattern="{item}_{wave}", persons_table=table, **options)
    assert_frame_equal(joined.score(wide, persons_table=table), joined.scores, abs_tol=1e-3)
    assert joined.loglik == pytest.approx(fit(WAVES, **options).loglik)


def test_a_school_need_only_be_given_once():
    once = WAVES.with_columns(school=pl.when(pl.col("wave") == 1 + (ID % 5 == 0)).then("school"))
    assert_frame_equal(
        fit(once, nested="school").unit_scores, fit(WAVES, nested="school").unit_scores
    )
    with pytest.raises(InputError, match="is blank"):
        fit(WAVES.with_columns(school=pl.when(ID > 0).then("school")), nested="school")


@pytest.mark.parametrize("option", ["regress", "condition"])
def test_a_code_in_new_data_is_no_amount(option):
    fitted = fit(WHOLE, **{option: "z"})
    coded, blank = (
        WHOLE.with_columns(z=pl.when(ID > 1).then("z").otherwise(v)) for v in (999, None)
    )
    with pytest.raises(InputError, match="--missing 'z=999'"):
        fitted.score(coded)
    assert_frame_equal(fitted.score(coded, missing="z=999"), fitted.score(blank))


@pytest.mark.parametrize("option", ["regress", "condition"])
def test_one_new_person_is_judged_by_the_values_of_the_fit(option):
    data = WHOLE.with_columns(z=(90 + 5 * pl.col("z")).round())
    fitted = fit(data, **{option: "z"})
    usual, coded = (data[:1].with_columns(z=value) for value in (99, 999))
    assert_frame_equal(fitted.score(usual), fitted.score(usual, missing="z="))
    with pytest.raises(InputError, match="--missing 'z=999'"):
        fitted.score(coded)
    assert fitted.score(coded, missing="z=")["theta"][0] > fitted.score(usual)["theta"][0]
    assert_frame_equal(fitted.score(coded, method="wle"), fitted.score(usual, method="wle"))


def test_strata_that_are_named_outright_are_conditioned_on():
    data = WHOLE.select("person", "^q.*$", "z", zone=ID % 3)
    terms = [fit(data, strata="zone", condition=c).regression["term"] for c in ("z,zone", "z*")]
    assert terms[0].to_list() == ["Intercept", "z", "zone[1]", "zone[2]"]
    assert terms[1].to_list() == ["Intercept", "z"]


@pytest.mark.parametrize("name", ["group", "n", "term", "weight"])
def test_a_covariate_may_have_the_name_of_a_result(name, expected):
    draws = fit(WHOLE.rename({"arm": name}), regress=f"z + {name}").plausible_values(2)
    assert draws.wide[name + "_" * (name == "group")].to_list() == WHOLE["arm"].to_list()
    label = name + "_" * (name in ("n", "term"))
    means = expected.plausible_values(2).means("arm").rename({"arm": label})
    assert_frame_equal(draws.means(name), means)
    if name == "weight":
        with pytest.raises(InputError, match="would hide that covariate"):
            draws.pool(lambda frame: {"mean": np.mean(frame["weight"].to_numpy())}, name)


def test_analyses_take_names_in_any_case_and_refuse_a_column_that_nobody_has(expected):
    draws = expected.plausible_values(2)
    assert_frame_equal(draws.means("ARM"), draws.means("arm"))
    assert_frame_equal(draws.regression("Z").drop("term"), draws.regression("z").drop("term"))
    with pytest.raises(InputError, match="Nobody has all"):
        expected.plausible_values(2, WHOLE.with_columns(arm=None)).means("arm")
