"""Every option of scoring takes effect, or is refused."""

import polars as pl
import pytest
from panels import simulated
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app


@pytest.fixture(scope="module")
def panel():
    data = simulated(persons=200, items=6, waves=2, anchors=1.0)
    return data, ogive.fit(data, se=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"person": "pupil"}, "no column 'pupil' for --person"),
        ({"wave": "year"}, "no column 'year' for --wave"),
        ({"group": "arm"}, "no column 'arm' for --group"),
        ({"response": "score"}, "no column 'score' for --response"),
        ({"ignore": "itme1"}, "--ignore itme1 matches nothing"),
        ({"items": "item1,itme2"}, "--items itme2 matches nothing"),
        ({"missing": "itme1=9"}, "--missing names itme1"),
        ({"waves": "1,22"}, "--waves lists 22"),
        ({"weight": "person"}, "no --weight"),
        ({"cluster": "person"}, "no --cluster"),
        ({"replicate_multiplier": 0.5}, "settles --replicate-multiplier"),
        ({"seed": 3}, "--seed is for plausible values"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(panel, options, message):
    data, fit = panel
    with pytest.raises(ogive.InputError, match=message):
        fit.score(data, **options)


@pytest.mark.parametrize("options", [{"as_wave": 2}, {"items": "item1"}, {"missing": 0}])
def test_options_for_reading_need_data(panel, options):
    for call in (panel[1].score, panel[1].plausible_values):
        with pytest.raises(ogive.InputError, match="is for new data"):
            call(**options)


def test_plausible_values_take_no_method(panel):
    with pytest.raises(ogive.InputError, match="Leave --method out"):
        panel[1].plausible_values(method="wle")


def test_items_may_be_ignored_in_any_layout(panel):
    data, fit = panel
    expected = fit.score(data.drop("item1"))
    wide = data.with_columns(extra=1)
    long = wide.unpivot(index=["person", "wave"], variable_name="item", value_name="response")
    for frame in (wide, long):
        assert_frame_equal(fit.score(frame, ignore="item1,extra"), expected)
    assert_frame_equal(fit.score(data.drop("item1"), ignore="item1"), expected)


def test_the_ignore_that_a_refusal_gives_works(panel):
    data = panel[0]
    fit = ogive.fit(data.with_columns(age=9), ignore="age", se=False)
    with pytest.raises(ogive.InputError, match="--ignore age,extra"):
        fit.score(data.with_columns(extra=1))
    assert_frame_equal(fit.score(data.with_columns(extra=1), ignore="age,extra"), fit.score(data))


@pytest.mark.parametrize("missing", ["hours=99", {"hours": [99]}])
def test_a_covariates_code_for_no_answer_is_no_quantity_in_new_data(panel, missing, tmp_path):
    data = panel[0].with_columns(hours=pl.col("person") % 7)
    ogive.fit(data, regress="hours", missing=missing, se=False).save(tmp_path, report=False)
    fit, new = ogive.load(tmp_path), data.head(1)
    assert fit.score(new)["theta"].is_finite().all()
    coded, blank = (fit.score(new.with_columns(hours=value))["theta"] for value in (99, None))
    assert coded[0] == pytest.approx(blank[0])


def test_an_option_of_the_fit_holds_until_it_is_overruled(panel, tmp_path):
    data = panel[0].filter(wave=1).drop("wave")
    last = data.columns[-1]
    data = data.with_columns(pl.when(pl.col("person") % 5 == 0).then(9).otherwise(last).alias(last))
    fit = ogive.fit(data, omitted=9, not_reached=True, se=False)
    new = data.filter(pl.col(last) == 9).head(1)
    assert fit.score(new)["answered"].to_list() == [5]
    assert fit.score(new, not_reached=False)["answered"].to_list() == [6]
    fit.save(tmp_path / "fit", report=False)
    new.write_csv(tmp_path / "new.csv")
    for flags in ([], ["--not-reached"]):
        command = ["score", *flags, str(tmp_path / "fit"), str(tmp_path / "new.csv")]
        printed = CliRunner().invoke(app, command).stdout
        assert pl.read_csv(printed.encode())["answered"].to_list() == [5]
