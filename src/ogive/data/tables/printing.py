"""Results keep their key columns, which programs rely on, but print without empty ones."""

from typing import Any

import polars as pl

KEYS = ("group", "dimension", "wave", "other_group", "other_dimension", "other_wave", "from_wave",
        "to_wave")  # fmt: skip


def empty_keys(table: pl.DataFrame) -> list[str]:
    """The key columns of roles that the data lack."""
    present = (table[name] for name in table.columns if name in KEYS)
    empty = [column.name for column in present if column.null_count() == len(column) > 0]
    return empty if len(empty) < table.width else []


def footnote(hidden: list[str], form: str = "\n{}") -> str:
    return form.format(f"Empty and not shown: {', '.join(hidden)}") if hidden else ""


class Results(pl.DataFrame):
    """A Polars frame in all but its display."""

    def _shown(self) -> pl.DataFrame:
        return pl.DataFrame(self.drop(empty_keys(self)).get_columns())

    def __str__(self) -> str:
        return str(self._shown()) + footnote(empty_keys(self))

    def _repr_html_(self, **settings: Any) -> str:
        return self._shown()._repr_html_(**settings) + footnote(empty_keys(self), "<p>{}</p>")
