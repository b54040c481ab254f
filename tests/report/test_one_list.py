"""The terminal, fit.notes, fit.findings, findings.csv and the report show one list."""

import html
import re
import shlex

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app
from ogive.diagnostics import suite

GROWTH = 0.3


def panel(drift=0.0, seed=0, persons=1500):
    """Two waves of twelve items, of which q0 to q3 are anchors. q0 grows easier by `drift`."""
    rng, waves = np.random.default_rng(seed), []
    start, b = rng.normal(size=persons), rng.uniform(-1, 1, 20)
    for wave, items in enumerate((range(12), [*range(4), *range(12, 20)])):
        theta = start if wave == 0 else GROWTH + 0.8 * start + 0.6 * rng.normal(size=persons)
        chance = {i: expit(1.3 * (theta - b[i]) + drift * wave * (i == 0)) for i in items}
        answers = {f"q{i}": (rng.random(persons) < p) * 1 for i, p in chance.items()}
        waves.append(pl.DataFrame({"id": range(persons), "wave": wave + 1, **answers}))
    return pl.concat(waves, how="diagonal")


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def fail(*arguments):
    raise RuntimeError("a fault")


def test_a_drifting_anchor_comes_first_everywhere_and_its_cure_works(tmp_path):
    file, out = tmp_path / "panel.csv", tmp_path / "out"
    panel(drift=3.0).with_columns(age=7).write_csv(file)
    printed = run("fit", file, "--items", "q*", "--drift", "keep", "--out", out)
    fit = ogive.fit(file, items="q*", drift="keep")
    assert fit.growth["change"][0] > 1.7 * GROWTH
    table = pl.read_csv(out / "findings.csv")
    assert table.columns == ["kind", "severity", "subject", "text"]
    assert table.row(0)[:3] == ("drift", "serious", "q0")
    assert ("unused_columns", "note", "age") in table[:, :3].rows()
    assert table["severity"][-1] == "note"
    assert table.equals(fit.findings)
    assert table.equals(ogive.load(out).findings)
    assert fit.notes == tuple(table["text"])
    page = re.sub("</?code>", "`", (out / "report.html").read_text("utf-8"))
    for shown in (printed, html.unescape(page), html.unescape(fit._repr_html_())):
        assert [shown.count(note) for note in fit.notes] == [1] * len(table)
        assert sorted(fit.notes, key=shown.index) == list(fit.notes)

    [cure] = shlex.split(re.search(r"--free (\S+),", fit.notes[0])[1])
    cured = ogive.fit(file, items="q*", free=cure)
    assert "drift" not in cured.findings["kind"]
    assert cured.growth["change"][0] == pytest.approx(GROWTH, abs=0.1)


def test_sound_data_raise_nothing():
    assert ogive.fit(panel()).notes == ()


def test_checks_run_on_first_use_and_once(monkeypatch):
    calls, diagnose = [], suite.diagnose
    monkeypatch.setattr(suite, "diagnose", lambda *given: calls.append(1) or diagnose(*given))
    fit = ogive.fit(panel(persons=300))
    assert (len(fit.growth), calls) == (1, [])
    assert all(note in fit.findings["text"] for note in fit.notes)
    assert "Growth" in repr(fit)
    assert calls == [1]


def test_no_report_skips_the_checks_and_says_so(tmp_path, monkeypatch):
    panel(drift=3.0).write_csv(file := tmp_path / "panel.csv")
    with monkeypatch.context() as patch:
        patch.setattr(suite, "diagnose", fail)
        printed = run("fit", file, "--drift", "keep", "--no-report", "--out", tmp_path / "bare")
    assert re.search("Skipped under --no-report: .*drift", printed)
    assert pl.read_csv(tmp_path / "bare/findings.csv")["kind"].to_list() == ["unchecked"]
    ogive.fit(file, drift="keep", report=False).save(tmp_path / "whole", report=True)
    kinds = ogive.load(tmp_path / "whole").findings["kind"]
    assert (kinds[0], "unchecked" in kinds) == ("drift", False)


def test_a_failing_check_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(suite._Suite, "item_fit", fail)
    panel(drift=3.0).write_csv(file := tmp_path / "panel.csv")
    with pytest.warns(RuntimeWarning, match="a fault"):
        printed = run("fit", file, "--drift", "keep", "--out", tmp_path / "out")
    assert re.search("Drift: q0.*Not checked: item fit. The check failed", printed)
    assert "a fault" in (tmp_path / "out/report.html").read_text("utf-8")
    with pytest.raises(RuntimeError, match="a fault"):
        _ = ogive.fit(file).item_fit


def test_a_loaded_fit_says_which_checks_it_lacks(tmp_path):
    ogive.fit(panel(drift=3.0), drift="keep").save(tmp_path)
    (tmp_path / "drift.csv").unlink()
    found = ogive.load(tmp_path).findings
    assert "With q0 released" in found["text"][0]
    assert found.filter(kind="unchecked")["severity", "subject"].rows() == [("warning", "drift")]


@pytest.mark.parametrize("report", [True, False])
@pytest.mark.parametrize(("model", "severity"), [("2pl", "warning"), ("rasch", "serious")])
def test_a_reversed_item_is_raised_once_and_its_cure_works(model, severity, report):
    data = panel().filter(wave=1).select(f"q{i}" for i in range(12))
    data = data.with_columns(q5=1 - pl.col("q5"))
    found = ogive.fit(data, model=model, report=report).findings
    own = found.filter(pl.col("subject").str.contains("q5"))
    assert own["kind", "severity"].rows() == [("reversed_item", severity)]
    assert "--reverse q5" in own["text"][0]
    assert ogive.fit(data, model=model, reverse="q5").notes == ()


def test_a_lone_anchor_is_raised_once():
    found = ogive.fit(panel(), ignore="q1,q2,q3").findings
    assert found.filter(subject="q0")["kind"].to_list() == ["thin_link"]


def test_pandas_in_gives_pandas_out():
    pandas = pytest.importorskip("pandas")
    found = ogive.fit(pandas.DataFrame(panel(3.0).to_dict(as_series=False))).findings
    assert (type(found), found["kind"][0]) == (pandas.DataFrame, "released_anchors")


def test_raw_options_bring_no_advice_to_reverse_items(shared):
    kinds = ogive.fit(shared / "data/sat12_raw.csv", missing=8, se=False).findings["kind"]
    assert kinds[0] == "raw_options"
    assert not {"reversed_item", "weak_item"} & set(kinds)


def test_the_reliability_of_specific_factors_is_no_finding():
    rng = np.random.default_rng(0)
    theta, names = rng.normal(size=(800, 4)), [f"q{i}" for i in range(18)]
    chance = expit(1.8 * theta[:, [0]] + 0.9 * theta[:, 1:].repeat(6, axis=1))
    data = pl.DataFrame((rng.random(chance.shape) < chance) * 1, names, orient="row")
    table = pl.DataFrame({"item": names, "dimension": [f"g+s{i // 6}" for i in range(18)]})
    fit = ogive.fit(data, item_table=table, se=False)
    assert fit.reliability["reliability"].min() < 0.7
    assert "low_reliability" not in fit.findings["kind"]
