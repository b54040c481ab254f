"""--help is grouped by task, has no Python types, and ends with examples that run."""

import re
import shlex

import polars as pl
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import ogive
from ogive.cli.help import _grouped
from ogive.cli.main import app
from ogive.cli.tasks import COMMANDS, EXAMPLES, OPTIONS


def commands(command, name=""):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}".strip())


EVERY = dict(commands(get_command(app)))


def flags(name):
    return {each.opts[0] for each in EVERY[name].params if each.param_type_name == "option"}


@pytest.mark.parametrize("name", EVERY)
def test_help(name):
    result = CliRunner().invoke(app, [*name.split(), "--help"], catch_exceptions=False)
    body, _, examples = result.output.partition("\nExamples:\n")
    assert not re.search(r"<\w|\b(TEXT|INTEGER|VALUE|None|True|False)\b", body)
    assert flags(name) <= set(re.findall(r"^  (--[\w-]+)", body, re.M))
    assert examples.splitlines()[-1].startswith(f"  ogive {name}")
    assert name not in OPTIONS or "\nOptions:" not in body


def test_no_arguments_show_the_help():
    assert "Fit and compare models:" in CliRunner().invoke(app, []).output


def test_the_tasks_name_only_what_exists():
    assert set(" ".join(COMMANDS.values()).split()) == set(EVERY[""].commands)
    listed = {f"--{word}" for own in OPTIONS.values() for word in " ".join(own.values()).split()}
    assert listed - {"--help"} <= set().union(*map(flags, OPTIONS))


def test_every_option_of_fit_has_its_task():
    listed = {f"--{word}" for word in " ".join(OPTIONS["fit"].values()).split()}
    assert flags("fit") <= listed


def test_a_new_option_joins_the_one_before_it():
    rows = {name: (name, "") for name in ("b", "new", "a")}
    sections = _grouped(rows, {"First": "a", "Second": "b"}, "Options")
    assert list(sections.items()) == [("First", [rows["a"]]), ("Second", [rows["b"], rows["new"]])]


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers = ogive.simulate(persons=200, items=12).data.select("^item.*$")
    answers.columns = [f"{form}{number}" for form in "AB" for number in range(6)]
    for name in ("answers.csv", "new.csv"):
        answers.write_csv(name)
    ratings = ogive.simulate(persons=200, items=4, categories=3, model="graded").data
    ratings.write_csv("ratings.csv")
    panel = ogive.simulate(persons=200, items=4, waves=2, anchors=1).data
    panel.with_columns(arm=pl.col("person") % 2, female=pl.col("person") // 2 % 2).write_csv(
        "panel.csv"
    )
    for folder in ("rasch", "last", "this"):
        ogive.fit(answers, model="rasch").save(folder, report=False)
    lines = (line for name in EXAMPLES if name for line in EXAMPLES[name].values())
    for line in lines:
        if line.startswith(("demo", "study")):  # too slow to do more than parse
            name = max(filter(line.startswith, EVERY), key=len)
            EVERY[name].make_context(name, shlex.split(line.removeprefix(name)))
            continue
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
