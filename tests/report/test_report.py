"""What report.html says, for real files and for every method."""

import html
import io
import re

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from panels import simulated
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app
from ogive.report.methods import methods_paragraph
from ogive.report.page import render_report
from ogive.report.references import references


def section(page, name):
    inside = re.search(f'(?s)<section id="{name}">(.*?)</section>', page)[1]
    return html.unescape(re.sub("<[^>]*>", "", inside))


def opening(page):
    return section(page, "verdict") + section(page, "findings")


REAL = {
    "sat12_raw": ("--key {data}/sat12_key.csv --missing 8", r"item32 \(slope 0.12\).*answer key"),
    "long_smocc": (
        "--items ddi* --repeats independent",
        r"(?s)rose from wave 1 to wave 9, but the size depends .* to \+3\d\.\d+ SD.*The direction, "
        r"but not the size.*--free ddifmd002:wave",
    ),
    "long_gss_religion": (
        "--group female --ignore year,degree --repeats independent",
        r"(?s)repeat their earlier answers.*higher for female = 1 than for female = 0",
    ),
    "timss11_g4_aut": (
        "--items M* --weight TOTWGT --jackknife-zone JKCZONE --jackknife-half JKCREP",
        "M051031A with M051031B",
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_one_command_takes_a_real_file_to_a_report(shared, tmp_path, name):
    options, expected = REAL[name]
    options = [option.format(data=shared / "data") for option in options.split()]
    arguments = ["fit", str(shared / f"data/{name}.csv"), *options, "--out", str(tmp_path)]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert re.search(expected, opening((tmp_path / "report.html").read_text("utf-8")))


@pytest.fixture(scope="module")
def panel():
    data = simulated(persons=1500, items=10, waves=3, groups=2)
    names = {"item01": "<script>alert(1)</script>", "item06": r"$\x{$", "group": "arm"}
    data = data.with_columns(pl.col("group").replace_strict({1: "_$a$", 2: "</b>&"}))
    return ogive.fit(data.rename(names), group="arm", cuts=0, meaningful=0.5)


@pytest.fixture(scope="module")
def schools():
    data = simulated(persons=300, items=6, waves=1)
    school, x = pl.col("person") % 20, pl.col("person") % 7
    return ogive.fit(data.with_columns(school.alias("$s{$"), x=x), nested="$s{$", regress="x")


@pytest.fixture(scope="module")
def keyed():
    right = simulated(persons=300, items=8, waves=1).select("^item.*$")
    wrong = np.random.default_rng(0).choice([r"$\x{$", "_b", "<b>&"], right.shape)
    raw = pl.DataFrame(np.where(right.to_numpy(), "a", wrong), right.columns, orient="row")
    table = pl.DataFrame({"item": right.columns, "key": "a", "kind": ["<b>&", "$"] * 4})
    return ogive.fit(raw, item_table=table, item_regress="kind")


@pytest.fixture(scope="module")
def rated():
    data = simulated(persons=300, items=4, waves=1).select("^item.*$")
    raters = np.resize([r"$\x{$", "_b", "<b>&"], 300)
    return ogive.fit(data, person=np.arange(300) // 2, rater=raters, model="rasch")


PLOTTED = {
    "coefficients": "schools",
    "school_effects": "schools",
    "option_curves": "keyed",
    "item_features": "keyed",
    "raters": "rated",
}


@pytest.mark.parametrize(
    ("name", "anchors"), [("keyed", ["options", "features"]), ("rated", ["raters"])]
)
def test_options_features_and_raters_have_a_figure_and_stay_text(request, name, anchors):
    page = render_report(request.getfixturevalue(name))
    assert "<b>&" not in page
    for anchor in anchors:
        assert "<b>&" in section(page, anchor) or "$" in section(page, anchor)
        assert "<svg" in page.split(f'<section id="{anchor}">')[1].split("</section>")[0]
    assert ("RMSD" in section(page, "items") + section(page, "methods")) == (name == "keyed")


def test_each_term_is_explained_once_where_it_first_appears(panel):
    page = render_report(panel)
    terms = re.findall("<dfn>(.*?)</dfn>", page)
    assert len(terms) == len(set(terms))
    for term in ("SD", "RMSEA", "Q3", "RMSD", "SE"):
        uses = re.search(rf"\b{term}\b", page[(start := page.index("<main>")) :])
        before = page[start : start + uses.start()].count("<section")
        assert page[start : page.index(f"<dfn>{term}<")].count("<section") == before


def test_the_two_standard_errors_are_told_apart(panel):
    alone = panel.test_information.filter(
        (pl.col("theta") - panel.population["mean"][0]).abs() < 1e-9
    )
    text = section(render_report(panel), "precision")
    assert f"The information gives {alone['se'][0]:.2f} for a person at the mean" in text
    assert f"The typical SE is {panel.reliability['typical_se'][0]:.2f}" in text


@pytest.mark.parametrize(
    ("name", "work"), [("panel", "Glas"), ("keyed", "De Boeck"), ("rated", "Linacre")]
)
def test_every_citation_has_its_reference(request, name, work):
    text = methods_paragraph(request.getfixturevalue(name))
    cited = re.findall(
        r"\(((?:De )?[A-Z][\w-]+)[^()]*, (\d{4})\)|as in (\w+) [^(]*\((\d{4})\)", text
    )
    listed = [re.match(r"([\w -]+),.*?\((\d{4})\)", work).groups() for work in references(text)]
    assert sorted(tuple(filter(None, own)) for own in cited) == sorted(listed)
    assert work in dict(listed)


def test_findings_state_the_tables_numbers(panel):
    findings = opening(render_report(panel))
    gain = panel.contrasts.filter(contrast="change", from_wave=1, to_wave=3).row(0, named=True)
    interval = (
        f"{gain['difference']:+.2f} SD (95% interval {gain['low']:.2f} to {gain['high']:.2f})"
    )
    assert f"smaller for arm = _$a$ than for arm = </b>&: {interval}" in findings
    assert "The anchors held" in findings
    assert "The items fit" in findings


def test_a_loaded_fit_saves_again_whole(panel, tmp_path):
    panel.save(tmp_path / "one")
    loaded = ogive.load(tmp_path / "one")
    loaded.save(tmp_path / "two")
    one, two = ({p.name: p.read_bytes() for p in (tmp_path / f).iterdir()} for f in ("one", "two"))
    assert {"report.html", "drift.csv", "dif.csv", "person_fit.csv", "contrasts.csv"} <= one.keys()
    assert one == two
    assert loaded.drift.equals(panel.drift)
    assert not re.search(rb"https?://|<script>alert", one["report.html"])
    assert b"person,group" not in one["fit.json"]


def test_no_report_computes_no_diagnostics_and_a_later_report_says_so(tmp_path):
    ogive.fit(simulated(persons=200), report=False).save(tmp_path)
    assert not {"report.html", "item_fit.csv"} & {path.name for path in tmp_path.iterdir()}
    (tmp_path / "scores.csv").unlink()
    ogive.load(tmp_path).save(tmp_path, report=True)
    assert "Skipped under --no-report" in section(
        (tmp_path / "report.html").read_text("utf-8"), "findings"
    )


@pytest.mark.parametrize("name", ogive.plots.__all__)
def test_plots_are_figures_whose_labels_stay_text(request, name):
    plot, fit = getattr(ogive.plots, name), request.getfixturevalue(PLOTTED.get(name, "panel"))
    figure, own = plot(fit), Figure()
    assert plot(fit, ax=own.subplots(len(figure.axes))) is own
    assert [axes.has_data() for axes in own.axes] == [axes.has_data() for axes in figure.axes]
    assert isinstance(figure, Figure)
    figure.savefig(io.BytesIO(), format="svg")  # an unescaped $\x{$ would fail to parse


def test_the_growth_plot_draws_the_fitted_means(panel):
    drawn = [bars.lines[0].get_ydata() for bars in ogive.plots.growth(panel).axes[0].containers]
    np.testing.assert_allclose(np.concatenate(drawn).astype(float), panel.population["mean"])


@pytest.fixture(scope="module")
def probit_panel():
    data = simulated(persons=300, items=8, waves=3, model="probit")
    return data, ogive.fit(data, model="probit", se=False).drift


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ("exact", "integrated by quadrature"),
        ("pairwise", "unrelated to earlier scores"),
        ("pairwise-average", "averaging"),
        ("concurrent", "independent samples"),
        ("cadem", "posterior modes"),
        ("gibbs", "Gibbs"),
    ],
)
def test_every_method_gets_diagnostics_and_its_own_paragraph(probit_panel, method, words):
    data, reference = probit_panel
    fit = ogive.fit(data, model="probit", method=method, draws=100 if method == "gibbs" else None)
    page = render_report(fit)
    assert words in section(page, "methods")
    assert ("expectation propagation" in page) == (method == "gibbs")  # for its log-likelihood
    np.testing.assert_allclose(fit.drift["shift"], reference["shift"], atol=0.06)


def test_the_methods_paragraph_follows_the_options():
    data = simulated(persons=400, items=8, waves=2).with_columns(school=pl.col("person") % 40)
    plain = methods_paragraph(ogive.fit(data, ignore="school", model="rasch", se=False))
    rich = methods_paragraph(
        ogive.fit(data, cluster="school", model="3pl", free="item05", scores="map")
    )
    for words in ("Rasch", "fixed slopes set the unit", "not computed", "(EAP)"):
        assert words in plain
        assert words not in rich
    for words in ("logit(c) (mean -1.4, SD 1)", "40 clusters", "except item05", "SD at 1", "(MAP)"):
        assert words in rich
        assert words not in plain


def test_ignored_dependence_is_raised_once_with_its_items():
    data = simulated(persons=400, items=8, waves=2, anchors=1.0, repeat_sd=2.0)
    findings = section(render_report(ogive.fit(data, method="pairwise", se=False)), "findings")
    assert findings.count("People repeat") == 1
    assert re.search(r"Use --method ml.*shows most in item\d+ \(Q3", findings)
    assert "were taken as" not in findings


def test_items_on_several_dimensions_are_checked():
    data = simulated(persons=300, items=6, scales=2, model="probit")
    scales = ["one"] * 5 + ["one+two"] + ["two"] * 6
    table = pl.DataFrame({"item": data.columns[1:], "dimension": scales})
    page = render_report(ogive.fit(data, item_table=table, method="cadem"))
    assert "Item curves, flagged items first" in section(page, "items")
    assert "Adjusted Q3" in section(page, "dependence")


@pytest.mark.parametrize(
    "design",
    [
        {"persons": 12, "items": 4, "waves": 2, "anchors": 1.0},
        {"persons": 600, "items": 5, "waves": 2, "scales": 2, "groups": 2},
        {"persons": 900, "items": 6, "groups": 14, "categories": 4},
    ],
)
def test_awkward_designs_leave_no_gap_in_a_sentence(design):
    truth = ogive.simulate(model="rasch", **design)
    group = "group" if "groups" in design else None
    fit = ogive.fit(
        truth.data, model="rasch", group=group, item_table=truth.items["item", "dimension"]
    )
    assert not re.search(
        r"\b(None|nan|inf)\b(?!\")", re.sub(r"(?s)<script>.*</script>", "", render_report(fit))
    )


def test_a_fit_that_did_not_converge_opens_with_that():
    page = render_report(ogive.fit(simulated(persons=300), max_iterations=1))
    assert re.match(r"\s*What was found\s*There is no result", section(page, "verdict"))
    assert re.match(r"\s*Findings\s*Serious. The fit did not converge", section(page, "findings"))


def test_a_weak_item_is_raised_once():
    data = simulated(persons=1500, items=10)
    fit = ogive.fit(data.with_columns(pl.Series("coin, tossed", [0, 1] * 750)), se=False)
    assert "weak_item" in {finding.kind for finding in fit.facts.findings}
    findings = section(render_report(fit), "findings")
    assert "Hardly related to the other items: coin, tossed (slope" in findings
    assert findings.count("coin, tossed") == 2  # the second links to the item
