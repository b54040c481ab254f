"""Tables that are made on first use. A saved fit's diagnostics are read instead."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

import polars as pl

from ogive.results.diagnostic_names import DIAGNOSTICS, REMARKS

Outcomes = dict[str, tuple[pl.DataFrame | None, str]]  # each table if it applies, and any remark
_NOT_SAVED = (
    "The diagnostics were not saved with this fit. Fit the data again, without --no-report."
)


class Once:
    """Makes a table on the first call. Unlike functools.cache, it can be pickled."""

    def __init__(self, make: Callable[[], pl.DataFrame]) -> None:
        self._make = make
        self._made: pl.DataFrame | None = None

    def __call__(self) -> pl.DataFrame:
        if self._made is None:
            self._made = self._make()
        return self._made


class LazyTables(Mapping[str, pl.DataFrame]):
    """A loop of small fits would otherwise spend much of its time on tables that it never reads."""

    def __init__(self, makers: Mapping[str, Callable[[], pl.DataFrame]]) -> None:
        self._makers = {name: Once(make) for name, make in makers.items()}

    @staticmethod
    def over(
        tables: Mapping[str, pl.DataFrame], **makers: Callable[[], pl.DataFrame]
    ) -> "LazyTables":
        """The tables, with these added or in their place."""
        return LazyTables(
            {**{name: partial(tables.__getitem__, name) for name in tables}, **makers}
        )

    def with_table(self, name: str, make: Callable[[], pl.DataFrame]) -> "LazyTables":
        return LazyTables({**self._makers, name: make})

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self._makers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


class Diagnostics:
    def __init__(
        self, tables: Mapping[str, pl.DataFrame], diagnose: Callable[[list[str]], Outcomes] | None
    ) -> None:
        """Without `diagnose` they are read from `tables`."""
        self._diagnose, self._outcomes = diagnose, Outcomes()
        if diagnose is None:
            remarks = dict(tables[REMARKS].rows()) if REMARKS in tables else {}
            for name in DIAGNOSTICS:
                table = tables.get(name)
                self._outcomes[name] = table, remarks.get(name, _NOT_SAVED * (table is None))

    def _compute(self, names: Iterable[str]) -> None:
        missing = [name for name in names if name not in self._outcomes]
        if missing and self._diagnose:
            self._outcomes |= self._diagnose(missing)

    def get(self, name: str) -> pl.DataFrame | None:
        """None if the diagnostic does not apply."""
        self._compute([name])
        return self._outcomes[name][0]

    def remark(self, name: str) -> str:
        """Why the table is absent or partial; otherwise empty."""
        self._compute([name])
        return self._outcomes[name][1]

    def tables(self) -> dict[str, pl.DataFrame]:
        """All that apply, and the table of remarks. A check that fails costs only its own table."""
        with suppress(Exception):  # together they share their work; alone they show which failed
            self._compute(DIAGNOSTICS)
        found, remarks = dict[str, pl.DataFrame](), dict[str, str]()
        for name in DIAGNOSTICS:
            try:
                table, remarks[name] = self.get(name), self.remark(name)
                found |= {} if table is None else {name: table}
            except Exception as fault:
                remarks[name] = f"The check failed ({fault!r}), which is a fault in ogive."
                warnings.warn(f"{name}: {remarks[name]}", RuntimeWarning, stacklevel=2)
        return found | {REMARKS: remark_table(remarks)}


def remark_table(remarks: Mapping[str, str]) -> pl.DataFrame:
    rows = [(name, remark) for name, remark in remarks.items() if remark]
    return pl.DataFrame(rows, {"table": pl.String, "note": pl.String}, orient="row")
