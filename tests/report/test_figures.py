"""What the plots draw, where they draw it, and their files."""

import xml.etree.ElementTree as ET

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from panels import simulated

import ogive
from ogive.plots.labels import texts
from ogive.report.gallery import gallery
from ogive.report.sections import sections

ARM = "Cognitive behavioural therapy with {} sessions in the community clinic"


@pytest.fixture(scope="module")
def ratings():
    data = simulated(persons=400, items=5, waves=2, groups=2, categories=3, anchors=1.0)
    names = {1: ARM.format("weekly"), 2: ARM.format("monthly")}
    data = data.with_columns(pl.col("group").replace_strict(names))
    return ogive.fit(data, group="group", model="graded", repeats="independent")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.text("ab _", max_size=6), min_size=2, max_size=6, unique=True),
    st.integers(0, 40),
    st.integers(0, 40),
    st.integers(8, 30),
    st.integers(1, 3),
)
def test_labels_fit_and_stay_distinct(middles, before, after, width, lines):
    labels = [f"{'x' * before}<{middle}>{'y' * after}" for middle in middles]
    short = texts(labels, width, lines)
    assert len(set(short)) == len(labels)
    assert all(len(own.split("\n")) <= lines for own in short)
    assert max(len(line) for own in short for line in own.split("\n")) <= width


def test_long_group_names_are_whole_in_the_legend(ratings):
    [legend] = ogive.plots.growth(ratings).legends
    shown = {" ".join(label.get_text().split()).strip("“”") for label in legend.get_texts()}
    assert shown == set(ratings.population["group"])


def test_a_plot_goes_on_the_users_axes(ratings):
    left, right = (figure := Figure()).subplots(1, 2)
    place = left.get_position().bounds
    assert ogive.plots.growth(ratings, ax=left) is figure
    assert (len(left.containers), len(left.get_legend().get_texts())) == (2, 2)
    assert (right.has_data(), figure.legends, left.get_position().bounds) == (False, [], place)
    with pytest.raises(ogive.InputError, match=r"5 panels.*subplots\(5\)"):
        ogive.plots.category_curves(ratings, ax=right)


def test_category_and_test_curves_are_the_fits_probabilities(ratings):
    chances = ratings.probabilities()
    for axes, item in zip(
        ogive.plots.category_curves(ratings).axes, ratings.items["item"], strict=True
    ):
        drawn = np.concatenate([line.get_ydata() for line in axes.lines])
        np.testing.assert_allclose(drawn, chances.filter(item=item)["probability"])
    score = (pl.col("category").cast(int) * pl.col("probability")).sum().alias("total")
    [line] = ogive.plots.expected_score(ratings).axes[0].lines
    np.testing.assert_allclose(
        line.get_ydata(), chances.group_by("theta").agg(score).sort("theta")["total"]
    )


def test_the_pages_curves_are_the_fits_probabilities(ratings):
    items = gallery(ratings, None).items
    assert len(items) == 5
    for name, _, span, _, thousandths, *_ in items:
        chances = ratings.probabilities(np.linspace(*span, len(thousandths[0])), name)
        wanted = chances["probability"].to_numpy().reshape(3, -1)[1:]
        np.testing.assert_allclose(np.array(thousandths) / 1000, wanted, atol=5e-4)


def test_waves_do_not_overlap_in_the_person_item_map(ratings):
    first, second = (
        own.get_data() for own in ogive.plots.person_item_map(ratings).axes[0].patches[:2]
    )
    assert first.values.max() <= first.baseline < second.values.min() < second.baseline < 0


def test_each_figure_is_a_file_that_a_later_save_replaces_or_removes(ratings, tmp_path):
    ratings.save(tmp_path)
    page, files = (tmp_path / "report.html").read_text("utf-8"), list(tmp_path.glob("*.svg"))
    assert len(files) == page.count('<figure class="picture') > 8
    for file in files:
        assert f'data-file="{file.name}"' in page
        assert ET.parse(file).getroot().tag.endswith("svg")
    (edited := tmp_path / "report-growth.svg").write_text("mine")
    before = (tmp_path / "fit.json").read_bytes()
    with pytest.raises(ogive.InputError, match=r"report-growth\.svg already exists"):
        ratings.save(tmp_path)
    assert (tmp_path / "fit.json").read_bytes() == before
    ratings.save(tmp_path, report=False)
    assert list(tmp_path.glob("*.svg")) == [edited]


def test_one_test_has_only_its_own_sections():
    found = sections(ogive.fit(simulated(persons=300, items=6, waves=1)))
    anchors = ["growth", "design", "precision", "fit", "items", "dependence"]
    assert [section.anchor for section in found] == anchors


def test_the_rule_in_the_caption_gives_the_flags_in_the_table():
    rng, waves = np.random.default_rng(0), []
    theta = rng.normal(size=4000)
    for wave in (1, 2):
        slopes = np.array([0.6, 3.0, *[1.5] * 8]) + (wave == 2) * np.array([0.3, 0.3, *[0] * 8])
        level = (0.8 * theta + 0.6 * rng.normal(size=4000))[:, None] * slopes
        right = rng.logistic(size=level.shape) < level + (wave == 2) * (np.arange(10) == 9) / 2
        own = pl.DataFrame(right * 1, [f"q{item}" for item in range(10)], orient="row")
        waves.append(own.with_columns(id=np.arange(4000), wave=wave))
    body = sections(ogive.fit(pl.concat(waves), drift="keep"))
    [table] = (b for own in body for b in own.blocks if getattr(b, "file", "") == "drift.csv")
    assert "changes by 25% or more" in table.caption
    rows = [dict(zip(table.headings, row, strict=True)) for row in table.rows]
    for flag, size, least, q in (
        ("slope", "Slope change, %", 25, "Slope q"),
        ("difficulty", "Shift", 0.2, "q"),
    ):
        by_rule = [abs(float(r[size])) >= least and float(r[q].lstrip("<")) < 0.05 for r in rows]
        assert by_rule == [flag in row["Flag"] for row in rows]
        assert any(by_rule)
