"""Exported parameters give the same probabilities under the other program's formulas."""

import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from answer_tables import simulate
from blanks import assert_close
from polars.testing import assert_frame_equal
from scipy.special import expit, softmax
from typer.testing import CliRunner

import ogive
from ogive.cli.main import app

ITEMS = pl.read_csv(
    b"item,model,categories,a,b,c,b1,b2,b3\n"
    b"r,rasch,0 1,1.0,0.3,,,,\n"
    b"two,2pl,1 0,-1.4,-0.6,,,,\n"
    b"three,3pl,0 1,0.9,1.1,0.2,,,\n"
    b"pc,pcm,0 1 2,1.0,,,0.5,-0.2,\n"
    b"gp,gpcm,1 2 3 4,1.3,,,-1.0,0.4,0.1\n"
    b"gr,graded,0 1 2,2.1,,,-0.8,0.7,\n"
)
THETA = np.array([[-1.5], [0.2], [2.0]])
RSCRIPT = shutil.which("Rscript", path=Path.home() / "irt-peers/r/bin") or shutil.which("Rscript")


def probabilities(model, steps, c=None):
    """From a(θ − b_k), (θ, steps), to the probability of each category."""
    if model in ("pcm", "gpcm"):
        return softmax(np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0))), axis=1)
    at_least = (c or 0) + (1 - (c or 0)) * expit(steps)
    return -np.diff(at_least, prepend=1, append=0, axis=1)


def values(row, *names):
    return np.array([row[name] for name in names if row.get(name) is not None])


def own_probabilities(items):
    return np.hstack(
        [
            probabilities(r["model"], r["a"] * (THETA - values(r, "b", "b1", "b2", "b3")), r["c"])
            for r in items.iter_rows(named=True)
        ]
    )


@pytest.mark.parametrize("convention", ["mirt", "bilog", "parscale"])
def test_a_round_trip_changes_nothing(convention):
    for table in (ITEMS, ITEMS.with_columns(dimension=pl.Series(list("xxyyxy")))):
        text = ogive.export_items(table, convention).write_csv()
        back = ogive.import_items(pl.read_csv(io.StringIO(text)), convention)
        assert_frame_equal(back, table, check_column_order=False, abs_tol=1e-14, rel_tol=0)


def test_parscales_formula():
    rows = ogive.export_items(ITEMS, "parscale").iter_rows(named=True)
    found = []
    for row in rows:
        d = values(row, "d1", "d2", "d3")
        assert d.sum() == pytest.approx(0)
        steps = 1.7 * row["slope"] * (THETA - row["threshold"] + (d if len(d) else 0))
        found.append(probabilities(row["model"], steps, row["asymptote"]))
    assert np.hstack(found) == pytest.approx(own_probabilities(ITEMS))


def test_r_mirt_agrees_in_both_directions(tmp_path):
    if RSCRIPT is None:
        pytest.skip("R is not installed")
    ogive.export_items(ITEMS, "mirt").write_csv(tmp_path / "exported.csv")
    script = """
    if (!requireNamespace("mirt", quietly = TRUE)) quit(status = 77)
    exported <- read.csv("exported.csv", row.names = "item")
    sizes <- lengths(strsplit(exported$categories, " "))
    answers <- sapply(sizes, function(k) rep_len(seq_len(k) - 1, 24))
    colnames(answers) <- rownames(exported)
    values <- mirt::mirt(answers, 1, exported$itemtype, pars = "values")
    own <- values$item != "GROUP"
    values$value[own] <- mapply(function(i, n) exported[i, n], values$item[own], values$name[own])
    model <- mirt::mirt(answers, 1, exported$itemtype, pars = values, TOL = NaN, verbose = FALSE)
    write.csv(mirt::probtrace(model, matrix(c(-1.5, 0.2, 2))), "traces.csv", row.names = FALSE)
    itemtype <- mirt::extract.mirt(model, "itemtype")
    write.csv(data.frame(mirt::coef(model, simplify = TRUE)$items, itemtype), "coef.csv")
    """
    (tmp_path / "check.R").write_text(script)
    done = subprocess.run([RSCRIPT, "check.R"], cwd=tmp_path, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("R's mirt is not installed")
    assert done.returncode == 0, done.stderr
    traces = pl.read_csv(tmp_path / "traces.csv").to_numpy()
    assert own_probabilities(ITEMS) == pytest.approx(traces, abs=1e-12)
    imported = ogive.import_items(tmp_path / "coef.csv", "mirt")
    assert own_probabilities(imported) == pytest.approx(traces, abs=1e-12)


def test_bilogs_parameter_file(tmp_path):
    def line(name, slope, threshold, asymptote):
        numbers = [-slope * threshold, 0.1, slope, 0.1, threshold, 0.1, 1 / slope, 0.1, asymptote]
        return (
            f"{name:8}TEST0001" + "".join(f"{n:10.5f}" for n in [*numbers, 0, 0, 0, 0]) + "   1\n"
        )

    path = tmp_path / "TEST.PAR"
    path.write_text(
        "A title\n\n   1   2\n   2\n" + line("M01", 0.5, -1, 0) + line("M02", 1, 2, 0.2)
    )
    assert ogive.import_items(path, "bilog").rows() == [
        ("M01", "2pl", 0.85, -1, None),
        ("M02", "3pl", 1.7, 2, 0.2),
    ]
    assert ogive.import_items(path, "bilog", logistic=True)["a"].to_list() == [0.5, 1]
    path.write_text("\n" * 5 + "BLOCK1      40001   1.00000   0.10000   0.50000\n")
    with pytest.raises(ogive.InputError, match="row 6: this is not laid out as BILOG"):
        ogive.import_items(path, "parscale")


@pytest.mark.parametrize(
    ("convention", "row", "expected"),
    [
        ("mirt", {"a": 1, "b": 0}, "without IRTpars"),
        ("mirt", {"a1": 1, "a2": 1, "d": 0}, "loads on 2 factors"),
        ("mirt", {"a1": 1, "ak0": 0, "ak1": 1.4, "ak2": 0, "d1": 1, "d2": 0}, "first and last"),
        ("parscale", {"slope": 1, "location": 0, "d1": 1, "d2": -1}, "gpcm or graded"),
        ("winsteps", {"slope": 1}, "No convention"),
    ],
)
def test_what_has_no_equal_here_is_refused(convention, row, expected):
    with pytest.raises(ogive.InputError, match=expected):
        ogive.import_items([{"item": "q1", **row}], convention)


def test_probit_items():
    items = pl.DataFrame({"item": ["p"], "model": ["probit"], "a": [1.0], "b": [0.4]})
    assert_frame_equal(ogive.import_items(ogive.export_items(items, "bilog"), "bilog"), items)
    with pytest.raises(ogive.InputError, match="mirt has no such type"):
        ogive.export_items(items, "mirt")


@pytest.mark.parametrize("model", ["rasch", "graded"])
def test_the_commands_carry_a_fit_out_and_back(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    frame = simulate(300, top=2).with_columns(pl.col("q1").clip(0, 1)).rename({"q1": "=q1"})
    fit = ogive.fit(frame, model=model, se=False)
    fit.save("results")
    export = ["export", "results", "--to", "mirt", "--out", "mirt.csv"]
    runner = CliRunner()
    assert runner.invoke(app, export).exit_code == 0
    assert runner.invoke(app, export).exit_code == 2  # replaces no file
    runner.invoke(app, ["import", "mirt.csv", "--from", "mirt", "--out", "items.csv"])
    again = ogive.fit(frame, item_table="items.csv", se=False)
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-3)
    assert_close(again.items["b2"], fit.items["b2"], blank=1, rtol=1e-6)
