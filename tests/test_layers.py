"""Data flows one way. A package may import only those that come before it."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import ogive

SOURCE = Path(ogive.__file__).parent
# Those on one line may not import each other either.
LAYERS = [
    "arrays errors findings keywords progress",
    "compute new_files",
    "data",
    "options",
    "model",
    "engine",
    "inference",
    "estimation",
    "results",
    "scoring",
    "diagnostics linking simulation",
    "pipeline forms",
    "plots cluster",
    "report",
    "front",
    "api",
    "analyses",
    "__init__",
    "cli",
    "__main__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def imported_files(path):
    """The files of ogive that it imports anywhere: at the top, in a function or for types alone."""
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.Constant) and re.fullmatch(r"ogive[\w.]+:\w+", str(node.value)):
            names.append(node.value.partition(":")[0])  # for pkgutil.resolve_name
    return {file_of(name.split(".")[1:]) for name in names if name.split(".")[0] == "ogive"}


def file_of(parts):
    place = SOURCE.joinpath(*parts)
    found = [file for file in (place / "__init__.py", Path(f"{place}.py")) if file in FILES]
    return found[0] if found else file_of(parts[:-1])


def package_of(path):
    return path.relative_to(SOURCE).parts[0].removesuffix(".py")


FILES = set(SOURCE.rglob("*.py"))
IMPORTS = {path: imported_files(path) for path in FILES}


def test_every_package_has_a_layer():
    assert set(map(package_of, FILES)) == RANK.keys()


@pytest.mark.parametrize("package", RANK)
def test_imports_run_one_way(package):
    backward = [
        (path, other)
        for path in FILES
        for other in IMPORTS[path]
        if package_of(path) == package != package_of(other)
        and RANK[package_of(other)] >= RANK[package]
    ]
    assert not backward


def test_no_files_import_each_other_in_a_circle():
    assert SOURCE / "front.py" in IMPORTS[SOURCE / "api.py"]
    assert set(TopologicalSorter(IMPORTS).static_order()) == FILES
