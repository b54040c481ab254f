"""--missing: the codes for no answer, in every item or in the columns that it names."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from ogive.compute.threads import Workers
from ogive.data.labels import answer_label, is_number, split_labels
from ogive.data.shards import distinct, merged_counts
from ogive.errors import InputError, listing

_COLUMN = re.compile(r"(?:^|[\s,;]+)(`[^`]+`|[^\s,;=`]+)=")
_NINES = re.compile(r"[89]|9+[789]|-[1-9]|-9+[789]")
_FEWEST = 3  # of a code that could as well be a rare value
_ENDS = 1000  # distinct values kept at each end of a column


@dataclass(frozen=True)
class MissingCodes:
    bare: tuple[str, ...] = ()  # for every item, and for no other column
    named: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by name or glob

    @staticmethod
    def parse(option: object) -> "MissingCodes":
        """Read '8,9 HISEI=97,99', a sequence of such parts, or a mapping from columns to codes."""
        if isinstance(option, Mapping):
            return MissingCodes((), {str(name): split_labels(own) for name, own in option.items()})
        single = isinstance(option, str) or not isinstance(option, Iterable)
        bare: list[str] = []
        named: dict[str, tuple[str, ...]] = {}
        for part in [option] if single else option:  # type: ignore[attr-defined]
            first, *rest = _COLUMN.split(part) if isinstance(part, str) else [part]
            bare += split_labels(first if single else [first])
            for name, codes in zip(rest[::2], rest[1::2], strict=True):
                named[name.strip("`")] = (*named.get(name.strip("`"), ()), *split_labels(codes))
        return MissingCodes(tuple(bare), named)

    def entries(self, column: str) -> list[str]:
        """Return the names and globs that apply to a column."""
        return [
            n for n in self.named if column.casefold() == n.casefold() or fnmatchcase(column, n)
        ]

    def of(self, column: str) -> tuple[str, ...]:
        """Return the codes that were given for a column by name."""
        return tuple(code for name in self.entries(column) for code in self.named[name])

    def cleared(self, column: str) -> bool:
        """Say whether COLUMN= declares that every value of the column is real."""
        return bool(self.entries(column)) and not self.of(column)

    def marks(self, values: pl.Series, column: str) -> pl.Series:
        """Mark the values that are among the column's own codes."""
        codes, text = self.of(column), values.cast(pl.String)
        numbers = [float(code) for code in codes if is_number(code)]
        marked = text.cast(pl.Float64, strict=False).is_in(numbers).fill_null(False)
        words = [code.lower() for code in codes]
        return marked | text.str.to_lowercase().is_in(words).fill_null(False)

    def refuse_idle(self, columns: Sequence[str]) -> None:
        used = {name for column in columns for name in self.entries(column)} if self.named else ()
        if idle := [name for name in self.named if name not in used]:
            raise InputError(
                f"--missing names {listing(idle)}, but the columns are {listing(columns, 12)}. "
                "Write COLUMN=CODES, and put a name with spaces in `backticks`."
            )

    def flag(self, codes: Sequence[str], columns: Sequence[str] = ()) -> str:
        """Write the --missing to paste, with these codes added for the columns or for all items."""
        bare = dict.fromkeys([*self.bare, *(() if columns else codes)])
        named = {**self.named, **{name: (*self.named.get(name, ()), *codes) for name in columns}}
        parts = [",".join(bare)] if bare else []
        for name, own in named.items():
            quote = "`" if re.search(r"[\s,;=]", name) else ""
            parts.append(f"{quote}{name}{quote}={','.join(own)}")
        text = " ".join(parts)
        quoted = shlex.quote(text)
        quoted = f"'{text}'" if named and quoted == text else quoted  # or x= would look unfinished
        return f"--missing{'=' if text.startswith('-') else ' '}{quoted}"

    def doubt(self, column: str, codes: Sequence[str]) -> str:
        """Describe values of a column that may mean no answer, and the two ways to settle it."""
        if self.of(column):
            return (
                f"{column} has {listing(codes)}, which may mean no answer too. If so, pass "
                f"{self.flag(codes, [column])}; if not, recode it."
            )
        return (
            f"{column} has {listing(codes)}, which may mean no answer. If so, pass "
            f"{self.flag(codes, [column])}; if every value is real, pass {self.flag((), [column])}."
        )


NO_CODES = MissingCodes()


def count_ends(values: pl.Series, codes: Sequence[str], workers: Workers) -> dict[float, int]:
    """Count the lowest and highest numbers of all shards, rising, if either end could be a code."""

    def ends(counts: pl.DataFrame) -> pl.DataFrame:
        counts = counts.sort("value")
        return pl.concat([counts[:_ENDS], counts[_ENDS:].tail(_ENDS)])

    numbers = values.cast(pl.Float64, strict=False).drop_nulls().alias("value")
    extremes = map(
        answer_label, distinct(workers, pl.Series([str(numbers.min()), str(numbers.max())]))
    )
    if not any(label in codes or _NINES.fullmatch(label) for label in extremes):
        return {}
    return dict(ends(merged_counts(workers, ends(numbers.value_counts()))).iter_rows())


def codes_outside(counts: Mapping[float, int], codes: Sequence[str], margin: float) -> list[str]:
    """Return the codes that occur, and lie more than `margin` beyond the other values."""
    present = {float(code): code for code in codes if is_number(code) and float(code) in counts}
    others = [value for value in counts if value not in present]
    if len(others) < 2:
        return []
    # Nobody codes no answer as 8 below ages that start at 9.
    return [
        code
        for value, code in present.items()
        if value > others[-1] + margin or value < others[0] - (margin if value <= 0 else 2)
    ]


def looks_like_a_code(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.15g}"))


def stray_nines(counts: Mapping[float, int]) -> list[str]:
    """Return the customary codes, such as 99 and −9, that a column's widest gap cuts off."""
    values = np.array(list(counts))
    usual = np.array([looks_like_a_code(value) for value in values], bool)
    if len(real := np.flatnonzero(~usual)) < 2:
        return []
    low, high, gaps = values[real[0]], values[real[-1]], np.diff(values)
    inner = gaps[real[0] : real[-1]]
    # Between the two ends of a long column lies what was not counted, which is no gap.
    widest = max(2, np.sort(inner)[-1 - (len(values) == 2 * _ENDS)])
    below = [values[: at + 1][::-1] for at in range(real[0]) if gaps[at] > widest][-1:]
    above = [values[at + 1 :] for at in range(real[-1], len(gaps)) if gaps[at] > widest][:1]
    start, found = values[sum(map(len, below))], []
    for codes in below + above:
        far = abs(codes[0]) > 9 and max(low - codes[0], codes[0] - high) > high - low
        heaped = sum(counts[code] for code in codes) >= _FEWEST
        # One digit is a code only beside a scale that starts at 0 or 1: grades 3, 4 and 8 are real.
        customary = abs(codes[-1]) > 9 or (start >= 0 and (codes[-1] < 0 or start <= 1))
        if far or (heaped and customary):
            found += sorted(codes)
    return [answer_label(float(code)) for code in found]
