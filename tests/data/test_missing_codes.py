"""Codes for no answer in items, covariates and labels, and the cures that the refusals give."""

import re
import shlex

import numpy as np
import polars as pl
import pytest
from answer_tables import answers, cells, lengthen, read, refusal, simulate, with_cell
from shards import on_shards

import ogive
from ogive import InputError
from ogive.data.options import ReadOptions
from ogive.data.read import read_responses

TEST = simulate(300)
ID = pl.col("id")


def cure(message, which=0):
    """The value of a --missing that a refusal offers."""
    offered = re.findall(r"pass --missing[ =]('[^']*'|\S+?)(?=[.;,]?(?: |$))", message)
    return shlex.split(offered[which])[0]


def ratings(persons, items, seed, traits=1, extremity=0.0, categories=5):
    """From 1 up, with every third item reversed. Some persons like the ends of the scale."""
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=(persons, traits))[:, np.arange(items) % traits]
    theta *= np.where(np.arange(items) % 3 == 2, -1, 1)
    latent = 1.5 * theta + rng.uniform(-1, 1, items) + rng.logistic(size=theta.shape)
    latent *= np.exp(extremity * rng.normal(size=(persons, 1)))
    return 1 + (latent[..., None] > np.linspace(-2, 2, categories - 1)).sum(axis=2)


def frame_of(values):
    return pl.DataFrame(values, schema=[f"q{at}" for at in range(values.shape[1])], orient="row")


@pytest.mark.parametrize("code", [0, 6])
@pytest.mark.parametrize("habit", [False, True])
@pytest.mark.parametrize(("traits", "reverse"), [(1, None), (2, None), (1, "q2,q5")])
def test_dont_know_at_either_end(code, habit, traits, reverse):
    rng, real = np.random.default_rng(1), ratings(1000, 12, 0, traits)
    given = rng.random(real.shape) < 0.05 * (rng.gamma(0.3, 1 / 0.3, (1000, 1)) if habit else 1)
    frame = frame_of(np.where(given, code, real))
    message = refusal(frame, reverse=reverse)
    assert cure(message) == str(code)
    assert read(frame, reverse=reverse, missing=code).answer_count == np.count_nonzero(~given)
    assert read(frame, categories=sorted({code, *range(1, 6)})).answer_count == real.size


def test_a_code_that_is_a_real_answer_to_other_items():
    rng = np.random.default_rng(2)
    values = ratings(3000, 8, 0, categories=7)
    values[:, :2] = np.where(given := rng.random((3000, 2)) < 0.1, 5, (values[:, :2] + 1) // 2)
    assert cure(refusal(frame_of(values))) == "q0=5 q1=5"
    assert read(frame_of(values), missing="q0=5 q1=5").answer_count == values.size - given.sum()


def test_shards_find_the_code_that_one_machine_finds():
    real = ratings(900, 8, 0)
    frame = frame_of(np.where(np.random.default_rng(1).random(real.shape) < 0.06, 6, real))
    parts = [frame[:500], frame[500:500], frame[500:]]
    with pytest.raises(InputError, match="6 is the highest answer to q0"):
        on_shards(lambda part, workers: read_responses([part], ReadOptions(), workers), parts)


def test_real_ratings_are_not_refused():
    rng = np.random.default_rng(3)
    for seed in range(60):
        persons, items, traits, categories = map(
            rng.choice, ([30, 200, 2000], [4, 10, 40], [1, 2, 4], [3, 4, 5, 7])
        )
        values = ratings(persons, items, seed, traits, rng.choice([0, 0.7]), categories)
        assert read(frame_of(values)).answer_count == values.size


@pytest.mark.parametrize(("items", "categories"), [(4, 3), (8, 3), (40, 3), (8, 4)])
def test_a_strong_liking_for_the_ends_is_no_code(items, categories):
    for seed in range(5):
        values = ratings(3000, items, seed, 4, 1.5, categories)
        assert read(frame_of(values)).answer_count == values.size


def test_a_code_that_the_less_able_give_more_often():
    rng = np.random.default_rng(4)
    theta = rng.normal(size=(1000, 1))
    values = 1 + (1.5 * theta + rng.logistic(size=(1000, 10)) > 0)
    unsure = rng.logistic(size=values.shape) > 3 + 0.7 * theta
    assert cure(refusal(frame_of(np.where(unsure, 3, values)))) == "3"


@pytest.mark.parametrize(
    ("name", "columns"),
    [("bfi", r"[ACENO]\d"), ("essays", r"k\d"), ("long_sdo", r"I\d"), ("mg_survey", r"I\d+"),
     ("promis_anxiety", r"R\d+"), ("students_at", r"(act|sc|mj)\d"), ("visits_hads", "hads.*"),
     ("long_state_anxiety", r"[^itf].*"), ("pisa00_deu", "R.*")],
)  # fmt: skip
def test_real_files_pass_until_a_code_is_added(shared, name, columns):
    frame = pl.read_csv(shared / f"data/{name}.csv", infer_schema_length=None)
    values = frame.select(f"^{columns}$").to_numpy().astype(float)
    assert read(values).answer_count == np.isfinite(values).sum()
    given = np.random.default_rng(0).random(values.shape) < 0.06
    assert "nearer the middle" in refusal(np.where(given, np.nanmax(values, axis=0) + 1, values))


@pytest.mark.parametrize(
    "missing", ["9 q2=7", "9,q2=7", [9, "Q2=7"], {"q*": 9, "q2": [7]}, "q?=9 `q2`=7"]
)
def test_codes_for_named_items(missing):
    coded = with_cell(with_cell(TEST, 0, "q1", 9), 1, "q2", 7)
    expected = cells(with_cell(with_cell(TEST, 0, "q1", None), 1, "q2", None))
    for shape in (coded, lengthen(coded)):
        assert answers(read(shape, missing=missing)) == expected
    assert answers(read(lengthen(coded), missing="resp=7,9")) == expected
    assert "--missing names q22" in refusal(coded, missing="q22=7")


def test_an_items_own_code_is_not_the_last_answer():
    frame = with_cell(with_cell(TEST, 0, "q5", 8), 0, "q6", 9)
    found = answers(read(frame, omitted=8, not_reached=True, missing="q6=9"))
    assert [item for person, _, item in found if person == 1] == ["q1", "q2", "q3", "q4"]


def regression(frame, formula="x", **options):
    fit = ogive.fit(frame, items="q*", regress=formula, se=False, **options)
    return fit.regression["coefficient"].to_list()


def test_a_bare_code_never_blanks_a_covariate():
    for first in (6, 8):
        ages = TEST.with_columns(x=first + ID % 7)
        assert regression(ages, missing="8,9") == regression(ages)
    ages = TEST.with_columns(x=5 + ID % 4)
    message = refusal(ages, covariates=["x"], missing=8)
    assert (cure(message), cure(message, 1)) == ("8 x=8", "8 x=")
    assert regression(ages, missing="8 x=") == regression(ages)


@pytest.mark.parametrize(
    ("real", "code"), [(20 + ID % 50, 999), (20 + ID % 70, 99), (ID % 2, 9), (ID / 7, -9)]
)
def test_undeclared_codes_in_a_covariate(real, code):
    frame = TEST.with_columns(x=pl.when(ID > 10).then(real).otherwise(code))
    with pytest.raises(InputError, match=f"x has {code}, which may mean no answer") as caught:
        regression(frame)
    blank = frame.with_columns(pl.when(ID > 10).then("x"))
    assert regression(frame, missing=cure(str(caught.value))) == regression(blank)
    assert regression(frame[10:], missing=f"x={code}") == regression(frame[10:])
    assert len(regression(frame, missing=cure(str(caught.value), 1))) == 2


def test_ordinary_covariates_hold_no_codes():
    rng = np.random.default_rng(0)
    for size in (40, 300, 5000) * 5:
        columns = {
            "count": rng.poisson(1.5, size), "dose": rng.choice([0, 3, 6, 9], size),
            "percent": rng.integers(0, 100, size), "change": rng.integers(-9, 10, size),
            "effect": rng.choice([-1, 1], size), "z": rng.normal(size=size),
            "age": rng.normal(50, 17, size).clip(18, 99).round(),
        }  # fmt: skip
        frame = simulate(size).with_columns(**columns)
        assert read(frame, covariates=list(columns)).covariate_doubts == {}


def test_a_code_may_be_a_level_and_na_may_not():
    frame = TEST.with_columns(x=pl.when(ID > 30).then(ID % 2).otherwise(9))
    assert len(regression(frame, "C(x)")) == 3
    words = frame.with_columns(pl.col("x").replace_strict({0: "EU", 1: "SA", 9: "NA"}))
    assert len(regression(words)) == 2
    assert len(regression(words, missing="x=")) == 3


@pytest.mark.parametrize("role", ["group", "cluster", "person", "wave"])
@pytest.mark.parametrize("blank", ["NA", "nan", "None", ".", "NULL"])
def test_a_written_blank_is_no_label(role, blank, tmp_path):
    label = pl.format("a{}", ID if role == "person" else ID % 2)
    frame = with_cell(TEST.with_columns(x=label), 4, "x", blank)
    frame.write_csv(tmp_path / "a.csv")
    for source in (frame, tmp_path / "a.csv"):
        message = refusal(source, **{role: "x"})
        assert f"the {role}, in column 'x', is blank ({blank})" in message
        order = {"waves": f"a0,a1,{blank}"} if role == "wave" else {}
        assert read(source, **{role: "x"}, **order, missing=cure(message)).person_count == 300


@pytest.mark.parametrize(
    ("role", "real", "code", "missing"),
    [("group", 1 + ID % 2, 9, None), ("cluster", ID // 10, 9999, None), ("group", ID % 3, -9, None),
     ("group", ID % 3, 55, 55), ("group", pl.format("g{}", ID % 2), "refused", "Refused")],
)  # fmt: skip
def test_a_code_is_no_group_or_cluster(role, real, code, missing):
    frame = with_cell(TEST.with_columns(x=real), 4, "x", code)
    message = refusal(frame, **{role: "x"}, missing=missing)
    assert f"{role} is unknown" in message
    assert read(frame, **{role: "x"}, missing=cure(message)).person_count == 300
    assert "row 5" in refusal(frame, **{role: "x"}, missing=f"x={code}")


def test_groups_numbered_up_to_a_bare_code():
    assert len(read(TEST.with_columns(x=1 + ID % 9), group="x", missing=9).groups) == 9


def test_a_code_is_no_weight():
    frame = with_cell(TEST.with_columns(w=1.5), 4, "w", 999.0)
    assert "row 5: the weight" in refusal(frame, weight="w", missing="w=999")


def test_groups_and_clusters_join_columns():
    frame = TEST.with_columns(arm=ID % 2, site=pl.format("s{}", ID // 101), room=ID % 5)
    options = ReadOptions(group="site,arm", cluster="site,room")
    parts = [frame[:120], frame[120:]]
    shards = on_shards(lambda part, workers: read_responses([part], options, workers), parts)
    for found in ([read(frame, group="site,arm", cluster="site,room")], shards):
        groups = pl.concat([own.groups.gather(own.group) for own in found])
        assert groups.to_list() == [f"s{n // 101}/{n % 2}" for n in range(1, 301)]
        clusters = frame.with_columns(found=np.concatenate([own.cluster for own in found]))
        assert clusters.n_unique(["site", "room", "found"]) == clusters.n_unique("found") == 15
    fit = ogive.fit(frame, group="site,arm", ignore="room", se=False)
    np.testing.assert_allclose(fit.score(frame)["theta"], fit.scores["theta"], atol=1e-3)


def test_joined_columns_as_a_list():
    frame = TEST.with_columns(arm=ID % 2, site=ID // 151)
    fit = ogive.fit(frame, group=["site", "arm"], se=False)
    np.testing.assert_allclose(fit.score(frame)["theta"], fit.scores["theta"], atol=1e-3)
    assert fit.plausible_values(2).conditioned_on == ("site,arm",)
