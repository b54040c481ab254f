"""Every example in the manual runs. A page's blocks share a folder and their Python names."""

import re
import shlex

import pytest
from example_files import write_files
from manual import PAGES, RUN, blocks
from typer.testing import CliRunner

from ogive.cli.main import app

EXAMPLES = {page: [block for block in blocks(page) if block.kind in RUN] for page in PAGES}


def run_commands(code):
    lines = [line for line in code.replace("\\\n", "").splitlines() if line.startswith("$ ")]
    assert lines
    for line in lines:
        program, *arguments = shlex.split(line[2:], comments=True)
        assert program == "ogive", f"{line} belongs in an sh block"
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLES[page]], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files("\n".join(block.code for block in EXAMPLES[page]))
    for block in blocks(page):
        if named := re.search(r"Save this as `(.+)`:$", block.before):
            (tmp_path / named[1]).write_text(block.code, "utf-8")
    names = {}
    for block in EXAMPLES[page]:
        if block.kind == "console":
            run_commands(block.code)
        else:  # padded, so that a traceback gives the line in the page
            exec(compile("\n" * block.line + block.code, str(page), "exec"), names)
