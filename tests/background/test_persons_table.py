"""--persons-table: the join, and ids as they come."""

import numpy as np
import polars as pl
import pyreadstat
import pytest
from generated import panel
from polars.testing import assert_frame_equal
from shards import on_shards
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app
from ogive.errors import InputError
from ogive.options import Options
from ogive.pipeline import fit_data

WHOLE = panel(1, 150, 2, 5, explained=1.0)
ANSWERS = WHOLE.select("person", "wave", "^q.*$")
PERSONS = (
    WHOLE.filter(wave=1)
    .select("person", "z", "arm", "w", "school")
    .sample(150, shuffle=True, seed=1)
)
OPTIONS = {"regress": "z", "group": "arm", "weight": "w", "model": "rasch", "se": False}
OPTIONS |= {"threads": 1, "report": False, "repeats": "independent", "drift": "keep"}
ID = pl.col("person")


@pytest.fixture(scope="module")
def expected():
    return ogive.fit(WHOLE, items="q*", **OPTIONS)


def assert_as(fit, expected):
    np.testing.assert_allclose(fit.scores["theta"], expected.scores["theta"], atol=1e-6)


@pytest.mark.parametrize(
    "table",
    [
        PERSONS,
        PERSONS.lazy(),
        PERSONS.rename({"person": "ID"}),
        PERSONS.with_columns(ID.cast(float)),
        PERSONS.with_columns(ID.cast(str).str.zfill(5) + " "),
        pl.concat([PERSONS, PERSONS[:3], PERSONS[:2].with_columns(person=pl.Series([None, 999]))]),
    ],
)
def test_the_join_is_by_id_however_it_is_typed(table, expected):
    assert_as(ogive.fit(ANSWERS, persons_table=table, **OPTIONS), expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_files_are_joined_in_fitting_and_in_scoring(suffix, expected, tmp_path):
    getattr(PERSONS, f"write_{suffix}")(file := tmp_path / f"persons.{suffix}")
    long = ANSWERS.unpivot(index=["person", "wave"], variable_name="item", value_name="response")
    fit = ogive.fit(long, persons_table=file, **OPTIONS)
    assert_as(fit, expected)
    assert_frame_equal(fit.score(ANSWERS, persons_table=file), expected.score(WHOLE), abs_tol=1e-6)


def test_a_pandas_index_and_ids_of_two_columns(expected):
    pandas = pytest.importorskip("pandas")
    indexed = pandas.DataFrame(PERSONS.to_dict(as_series=False)).set_index("person")
    assert_as(ogive.fit(ANSWERS, persons_table=indexed, **OPTIONS), expected)
    data, table = (own.with_columns(school=ID // 15, person=ID % 15) for own in (ANSWERS, PERSONS))
    fit = ogive.fit(data, persons_table=table, person="school,person", **OPTIONS)
    assert fit.loglik == pytest.approx(expected.loglik)


def test_a_person_without_a_row_has_gaps():
    options = OPTIONS | {"group": None, "weight": None}
    fit = ogive.fit(ANSWERS, persons_table=PERSONS.filter(ID >= 10), **options)
    assert_as(
        fit, ogive.fit(WHOLE.with_columns(z=pl.when(ID >= 10).then("z")), items="q*", **options)
    )
    assert "10 of the 150" in fit.findings.filter(kind="absent_persons")["text"][0]


def test_a_column_of_both_tables_is_completed(expected):
    data = ANSWERS.with_columns(WHOLE.select(z=pl.when(ID > 70).then("z")))
    assert_as(ogive.fit(data, persons_table=PERSONS, **OPTIONS), expected)


def test_a_star_means_the_table_s_columns_that_have_no_other_role():
    fit = ogive.fit(
        ANSWERS,
        persons_table=PERSONS,
        condition="*",
        ignore="school",
        **OPTIONS | {"regress": None},
    )
    assert {*fit.regression["term"]} == {"Intercept", "z"}


def test_a_star_leaves_an_spss_file_its_omissions(tmp_path):
    first = ANSWERS.filter(wave=1).drop("wave")
    coded = first.with_columns(pl.col("q0").replace(0, 9)).cast(pl.Float64)
    pyreadstat.write_sav(coded, str(file := tmp_path / "a.sav"), missing_ranges={"q0": [9]})
    options = {"persons_table": PERSONS.select("person", "z"), "condition": "*", "se": False}
    assert_as(ogive.fit(file, omitted=9, **options), ogive.fit(first, **options))


def test_shards_join_alike(expected):
    options = Options(persons_table=PERSONS, **OPTIONS)
    parts = [ANSWERS.filter(ID < 40), ANSWERS.filter(ID >= 40)]
    fits = on_shards(lambda part, workers: fit_data(part, options, workers, len), parts)
    assert fits[0].facts.loglik == pytest.approx(expected.loglik, abs=1e-3)


@pytest.mark.parametrize(
    ("data", "table", "message"),
    [
        (ANSWERS, PERSONS.with_columns(ID + 1000), "none of its ids"),
        (ANSWERS, PERSONS.drop("person"), "no column person to join"),
        (ANSWERS.filter(wave=1).drop("person", "wave"), PERSONS, "needs a column of ids"),
        (
            ANSWERS,
            pl.concat([PERSONS, PERSONS[:1].with_columns(z=9.0)]),
            "row 151.*other values.*row 1",
        ),
        (ANSWERS.with_columns(z=0.5), PERSONS, "z is 0.5 here, but"),
        (
            ANSWERS,
            pl.concat([PERSONS.with_columns(person=zeros + ID.cast(str)) for zeros in ("0", "00")]),
            "differs only in zeros",
        ),
    ],
)
def test_refusals(data, table, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(data, persons_table=table, **OPTIONS)


def test_no_save_overwrites_the_table(tmp_path):
    ANSWERS.write_csv(answers := tmp_path / "answers.csv")
    ogive.fit(ANSWERS, se=False, threads=1, report=False).save(folder := tmp_path / "fit")
    scores = tmp_path / "scored.csv"
    command = ["score", str(folder), str(answers), "--waves", "1", "--out", str(scores)]
    assert CliRunner().invoke(app, command).exit_code == 0
    before = scores.read_bytes()
    assert CliRunner().invoke(app, [*command, "--persons-table", str(scores)]).exit_code != 0
    assert scores.read_bytes() == before

    first = ANSWERS.filter(wave=1).drop("wave")
    ogive.fit(first, se=False, threads=1, report=False).save(folder)
    earlier = {"condition": "theta", "persons_table": folder / "scores.csv", "ignore": "group,wave"}
    again = ogive.fit(first, se=False, threads=1, report=False, **earlier)
    with pytest.raises(InputError, match=r"scores\.csv"):
        again.save(folder)

    ogive.fit(first, se=False, threads=1).plausible_values(2).save(draws := tmp_path / "draws.csv")
    fit = ogive.fit(first, persons_table=draws, regress="pv1", se=False, threads=1)
    for own in (fit.plausible_values(2), fit.plausible_values(2, first, persons_table=draws)):
        with pytest.raises(InputError, match=r"draws\.csv"):
            own.save(draws)
