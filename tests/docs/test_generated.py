"""The generated pages are up to date, and a benchmark's new table reaches them."""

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


def test_a_table_with_unknown_headings_is_refused():
    with pytest.raises(SystemExit, match="0 tables"):
        MEASURING["recorded"](RESULTS, ["| no | such |"], "commands.py", "a machine")
