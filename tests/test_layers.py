"""Data flows one way. A package may not import those that come after it."""

import ast
from pathlib import Path

import pytest

import ogive

SOURCE = Path(ogive.__file__).parent
RUNNING = {"fitting", "api", "cli"}
AFTER_ESTIMATES = RUNNING | {"results", "scoring", "diagnostics", "report", "plots"}
OUTER = AFTER_ESTIMATES | {"estimators", "inference", "cluster"}
FORBIDDEN = {
    "compute": OUTER | {"data", "items", "population", "model", "posterior"},
    "data": OUTER | {"population", "model", "posterior"},
    "items": OUTER | {"data", "population", "model", "posterior"},
    "population": OUTER | {"data", "items", "model", "posterior"},
    "model": OUTER | {"posterior"},
    "posterior": OUTER,
    "inference": AFTER_ESTIMATES | {"cluster"},
    "estimators": AFTER_ESTIMATES | {"cluster"},
    "results": RUNNING,
    "scoring": RUNNING | {"diagnostics", "report"},
    "fitting": {"cluster", "diagnostics", "report", "api", "cli"},
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_run_one_way(package):
    imported = {
        (path.name, node.module.split(".")[1])
        for path in (SOURCE / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("ogive.")
    }
    assert imported
    assert not {pair for pair in imported if pair[1] in FORBIDDEN[package]}
