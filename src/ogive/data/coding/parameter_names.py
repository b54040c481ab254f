"""The names under which an item table fixes or ties parameters."""

import re

from ogive.data.responses import REPEAT_SD

EXTRA = re.compile(r"c|u|s[1-9]\d*")  # every name that a family gives its further parameters
PARAMETER = re.compile(rf"[ab]|b[1-9]\d*|a[2-9]|a[1-9]\d|{EXTRA.pattern}|{REPEAT_SD}")


def kind_of(name: str) -> str:
    """As --free names it: a for slopes, b for thresholds, and c for a family's further ones."""
    return "c" if EXTRA.fullmatch(name) else name[0]


def fewest_steps(name: str) -> int:
    """That an item with this parameter has. The last category has no s."""
    return int(name[1:] or 1) + (name[0] == "s") if name[0] in "bs" else 0
