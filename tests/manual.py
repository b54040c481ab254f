"""The manual's pages, and their blocks of code."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN = ("python", "console")
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    kind: str
    code: str
    line: int  # of its opening fence
    before: str  # the paragraph above it


def blocks(page):
    text = page.read_text("utf-8")
    for found in _FENCED.finditer(text):
        above = text[: found.start()]
        yield Block(*found.groups(), above.count("\n") + 1, above.rstrip().rpartition("\n\n")[2])


def prose(page):
    return _FENCED.sub("", page.read_text("utf-8"))
