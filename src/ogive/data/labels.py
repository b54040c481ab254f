"""The user's labels as text: how they are compared, ordered, listed and written."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import polars as pl

BLANKS = ("", ".", "NA", "N/A", "#N/A", "NAN", "NULL", "<NA>")
_TRUTHS = {"TRUE": "1", "FALSE": "0"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
DIGITS = re.compile(r"(\d+)", re.ASCII)
# As East Asian keyboards type digits and letters. NFKC would also make 10² into 102.
_FULL_WIDTH = {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F)}

# A spreadsheet runs a cell that starts with one of these, unless the cell is a plain number.
# Apostrophes before it are matched too, so that escaping can be undone exactly.
_FORMULA = r"^'*[=+\-@\t\r]"
_PLAIN_NUMBERS = r"^-\d+(\.\d+)?( -?\d+(\.\d+)?)*$"


def is_number(label: str) -> bool:
    return _NUMBER.fullmatch(label) is not None and math.isfinite(float(label))


@lru_cache(maxsize=4096, typed=True)
def answer_label(value: object) -> str:
    """Spell an answer in one way: 1.0 and TRUE are "1", and no answer is ""."""
    text = "" if value is None else " ".join(str(value).split()).replace("−", "-")
    if text.upper() in BLANKS:
        return ""
    if is_number(text):
        number = float(text) + 0.0  # not −0
        return f"{number:.{15 if number.is_integer() else 7}g}"  # as many digits as float32 holds
    return _TRUTHS.get(text.upper()) or unicodedata.normalize("NFC", text)


def label_text(label: object) -> str:
    """Spell a wave or a group alike whether it was read as 1, 1.0 or text."""
    return str(label).removesuffix(".0")


def natural_key(label: object) -> tuple[Any, ...]:
    """Sort numbers by value and then text, with 2 before 11 inside it."""
    text = str(label)
    if is_number(text):
        return (0, float(text), text)
    parts = DIGITS.split(text.casefold())
    parts[1::2] = map(float, parts[1::2])
    return (1, parts, text)


def split_option(value: object) -> list[str]:
    """Split an option given as comma-separated text, a single value or a sequence."""
    if value is None:
        return []
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [str(part) for part in value] if isinstance(value, Iterable) else [str(value)]


def split_labels(value: object) -> tuple[str, ...]:
    """Read a list of answers, separated by bars, or else commas, or else spaces."""
    parts: Iterable[object]
    if value is None:
        return ()
    if isinstance(value, str):
        parts = value.split(next((mark for mark in "|," if mark in value), None))
    else:
        parts = value if isinstance(value, Iterable) else [value]
    return tuple(label for part in parts if (label := answer_label(part)))


def join_labels(labels: Sequence[str]) -> str:
    """Write a list of answers in one cell, so that `split_labels` reads it back."""
    if any(" " in label or "," in label for label in labels):
        return "|".join(labels) + ("|" if len(labels) == 1 else "")
    return " ".join(labels)


def _escaped(text: pl.Expr) -> pl.Expr:
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_PLAIN_NUMBERS)
    return pl.when(risky).then("'" + text).otherwise(text)


def escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each cell and heading that a spreadsheet would run."""
    headings = pl.select(_escaped(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    columns = [
        pl.select(_escaped(pl.lit(column.cast(pl.String)))).to_series()
        if column.dtype in (pl.String, pl.Categorical, pl.Enum)
        else column
        for column in frame
    ]
    return pl.DataFrame(dict(zip(headings, columns, strict=True)))


def composed(text: pl.Series) -> pl.Series:
    """Write accents and full-width characters in one way. Plain ASCII skips this slow step."""
    if not text.str.contains("[^[:ascii:]]").any():
        return text
    return text.str.normalize("NFC").str.replace_many(_FULL_WIDTH)


def bare_labels(text: pl.Series) -> pl.Series:
    """Without the differences that slips in typing make."""
    return text.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")


def unescape_formulas(text: pl.Series) -> pl.Series:
    """Undo `escape_formulas` on one column of text."""
    if not text.str.starts_with("'").any():
        return text
    return text.str.replace(f"^'({_FORMULA[1:]})", "${1}")
