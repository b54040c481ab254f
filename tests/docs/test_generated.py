"""The generated pages are up to date, and a benchmark's new table reaches them."""

import ast
import re
import runpy
import tomllib

import pytest
from manual import ROOT

GENERATE = runpy.run_path(str(ROOT / "docs" / "generate.py"))
MEASURING = runpy.run_path(str(ROOT / "benchmarks" / "measuring.py"))
RESULTS = MEASURING["RESULTS"].read_text("utf-8")


def test_generated_pages_are_up_to_date():
    pages = GENERATE["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert pages
    assert not stale, "Run python docs/generate.py"


def test_recorded_commands_name_what_exists():
    results = tomllib.loads(RESULTS)["result"]
    commands = [command.split() for result in results for command in result["commands"]]
    paths = [ROOT / "benchmarks" / name for name, *_ in commands if name not in ("pytest", "ogive")]
    paths += [ROOT / path for name, *rest in commands if name == "pytest" for path in rest]
    assert paths
    assert not [path for path in paths if not path.exists()]


def test_a_new_table_replaces_its_own_result_alone():
    lines = ["| command | time | peak memory |", "|---|---|---|", "| new | 1 s | 2 GB |"]
    once = MEASURING["recorded"](RESULTS, lines, "commands.py --seed 4", "one machine")
    after = tomllib.loads(MEASURING["recorded"](once, lines, "commands.py --seed 5", "another"))
    pairs = zip(tomllib.loads(RESULTS)["result"], after["result"], strict=True)
    (changed,) = [new for old, new in pairs if new != old]
    assert changed["text"].endswith("\n\n" + "\n".join(lines) + "\n")
    assert "(`commands.py --seed 5`; another)" in GENERATE["figures"](after)


def recordable_tables():
    for script in sorted((ROOT / "benchmarks").glob("*.py")):
        if 'add_argument("--write"' in (source := script.read_text("utf-8")):
            found = re.findall(r"(?m)^\w*HEADINGS = (.*)$", source)
            assert found, script.name
            yield from ((script.name, ast.literal_eval(headings)) for headings in found)


@pytest.mark.parametrize(("script", "headings"), list(recordable_tables()))
def test_each_scripts_table_reaches_the_page(script, headings):
    lines = [f"| {' | '.join(headings)} |", "|---|", "| a new row |"]
    after = tomllib.loads(MEASURING["recorded"](RESULTS, lines, script, "one machine"))
    page = GENERATE["figures"](after)
    assert page.index(f"(`{script}`; one machine)") < page.index("\n".join(lines))


def test_a_table_with_unknown_headings_is_refused_before_its_rows_are_measured():
    rows = iter([("1", "2")])
    with pytest.raises(SystemExit, match="0 tables"):
        MEASURING["table"](["no", "such"], rows, write=True)
    assert list(rows) == [("1", "2")]
