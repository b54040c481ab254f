"""docs/reference.md lists every option, public name and key of fit.json, and no others."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Mapping

import pytest
from manual import ROOT, prose
from typer.main import get_command

import ogive
from ogive.analyses.explore import Exploration
from ogive.analyses.invariance import MeasurementInvariance
from ogive.cli.main import app
from ogive.diagnostics.checking.check import Check
from ogive.linking.link import Linking
from ogive.results.comparison import Comparison
from ogive.results.saved_fit import SavedFit
from ogive.scoring.pooling import PlausibleValues
from ogive.simulation.simulate import Simulation

_, *_PARTS = re.split(r"^#+ (.*)$", prose(ROOT / "docs" / "reference.md"), flags=re.M)
SECTIONS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))
INHERITED = {
    "ogive fit": ["Reading options"],
    "ogive check": ["Reading options", "ogive fit"],
    "ogive explore": ["Reading options"],
    "ogive invariance": ["Reading options", "ogive fit"],
    "ogive score": ["Reading options"],
}
# What other modules of ogive read, and users need not.
INTERNAL = {
    ogive.Fit: {
        "analysis",
        "axis_keys",
        "calibration",
        "diagnostics",
        "facts",
        "is_bank",
        "pandas",
        "sampling",
        "tables",
    },
    PlausibleValues: {"conditioning", "design_columns", "draws", "pandas", "rows"},
    Check: {"pandas", "tables"},
    Exploration: set(),
    Simulation: set(),
    Comparison: {"criteria", "pandas"},
    MeasurementInvariance: {"tables"},
    Linking: {"pandas", "tables"},
}


def rows(heading):
    """For each cell of the section's table, what it has in backticks."""
    lines = re.findall(r"^\|(.*)\|$", SECTIONS[heading], re.M)[2:]
    return [[re.findall(r"`(.*?)`", cell) for cell in line.split("|")] for line in lines]


def listed(heading):
    return {re.split(r"[ (]", name)[0] for row in rows(heading) for name in row[0]}


def commands(group, name="ogive"):
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} {word}")
        else:
            yield pytest.param(f"{name} {word}", command, id=f"{name} {word}")


@pytest.mark.parametrize(("name", "command"), list(commands(get_command(app))))
def test_options(name, command):
    flags = {(option.secondary_opts or option.opts)[0] for option in command.params}
    documented = set().union(*map(listed, [name, *INHERITED.get(name, [])]))
    if name == "ogive check":
        documented.remove("--out")
    assert documented == {flag for flag in flags if flag.startswith("--")}


@pytest.mark.parametrize("module", [ogive, ogive.plots], ids=lambda module: module.__name__)
def test_names_in_modules(module):
    assert listed(module.__name__) == set(module.__all__)


@pytest.mark.parametrize("result", INTERNAL, ids=lambda result: result.__name__)
def test_names_on_results(result):
    names = {*dir(result), *(field.name for field in dataclasses.fields(result))}
    assert listed(result.__name__) == {name for name in names if name[0] != "_"} - INTERNAL[result]


@pytest.mark.parametrize("owner", [ogive, ogive.plots, *INTERNAL], ids=lambda owner: owner.__name__)
def test_arguments_exist(owner):
    for call in (name for row in rows(owner.__name__) for name in row[0] if "(" in name):
        name, *arguments = re.findall(r"(?:^|\(|, )(\w+)", call)
        assert set(arguments) <= set(inspect.signature(getattr(owner, name)).parameters), call


def keys(kind, path=""):
    if path == "calibration.item_regression.coding":  # listed once, under calibration.coding
        return
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        for field in dataclasses.fields(kind):
            yield path, field.name
            yield from keys(hints[field.name], f"{path}.{field.name}".lstrip("."))
    step = {tuple: "[]", list: "[]", dict: ".*", Mapping: ".*"}.get(typing.get_origin(kind), "")
    for inner in typing.get_args(kind):
        yield from keys(inner, path + step)


def test_keys_of_fit_json():
    documented = {("".join(path), key) for path, names, _ in rows("fit.json") for key in names}
    assert documented == set(keys(SavedFit))
