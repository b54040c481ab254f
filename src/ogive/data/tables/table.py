"""A table as it was read, which can say where each of its rows came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from ogive.arrays import Flags, Ints
from ogive.compute.threads import ALONE, Workers
from ogive.data.shards import first_of
from ogive.data.tables.frame_rows import FrameRows
from ogive.errors import InputError
from ogive.findings import Finding

TEXT = (pl.String, pl.Categorical)


@dataclass(frozen=True)
class Table:
    """On a shard it has the shard's own rows, and everyone's columns."""

    frame: pl.DataFrame
    name: str  # the file, for messages
    place: Callable[[int], str]  # a row's position in the frame → its file and row as users see it
    row_labels: pl.Series | None = None  # such as a pandas index: names persons if no column does
    frame_rows: FrameRows | None = None
    origin: pl.Series | None = None  # where several files were given, each row's
    untyped: bool = False  # the source has no whole-number type, so the label "7" means 7
    text_columns: tuple[str, ...] = ()  # untyped even where the rest are typed
    packed: Mapping[str, pl.DataType] = field(default_factory=dict)  # held smaller: the true types
    # What a file says that its codes mean: column → code → meaning.
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    item_clusters: Mapping[str, str] = field(default_factory=dict)  # where the source tells them
    one_layout: bool = True  # the columns have one order, which a key without names can follow
    set_aside: tuple[str, ...] = ()  # names that are known not to be items
    joined: tuple[str, ...] = ()  # the columns that a persons table has
    findings: tuple[Finding, ...] = ()
    workers: Workers = ALONE

    @staticmethod
    def of(frame: pl.DataFrame, name: str, first_row: int = 1) -> "Table":
        return Table(frame, name, lambda row: f"{name}, row {row + first_row}")

    @cached_property
    def columns(self) -> list[str]:
        return self.frame.columns

    @cached_property
    def folded(self) -> list[str]:
        """The columns' names without letter case."""
        return [column.casefold() for column in self.columns]

    def is_untyped(self, column: str) -> bool:
        return self.untyped or column in self.text_columns

    def scalars(self, name: str) -> pl.Series:
        """Return a column that has a role."""
        column = self.frame[name]
        if column.dtype.is_nested() or column.dtype == pl.Object:
            raise self.error(
                f"column '{name}' holds lists or objects. Give a number or a text in each row."
            )
        return column

    def unpacked(self, values: pl.Series) -> pl.Series:
        """Give values from one of the columns their true type."""
        return values.cast(self.packed[values.name]) if values.name in self.packed else values

    def take(self, rows: Ints) -> "Table":
        place = self.place
        return replace(
            self,
            frame=self.frame[rows],
            place=lambda row: place(int(rows[row])),
            row_labels=None if self.row_labels is None else self.row_labels.gather(rows),
            frame_rows=self.frame_rows and self.frame_rows[rows],
            origin=None if self.origin is None else self.origin.gather(rows),
        )

    def where(self, kept: Flags) -> "Table":
        if kept.all():
            return self
        place, marks = self.place, pl.Series(kept)
        return replace(
            self,
            frame=self.frame.filter(marks),
            place=lambda row: place(marks.arg_true()[row]),
            row_labels=None if self.row_labels is None else self.row_labels.filter(marks),
            frame_rows=self.frame_rows and self.frame_rows[kept],
            origin=None if self.origin is None else self.origin.filter(marks),
        )

    def without_blank_rows(self) -> "Table":
        if not self.frame.width:
            return self
        marks = self.row_labels
        first = marks if marks is not None and self.untyped else self.frame.to_series()
        if first.dtype not in TEXT and not first.has_nulls():
            return self
        if (doubtful := _is_blank(first).arg_true()).is_empty():
            return self
        for column in self.frame:
            doubtful = doubtful.filter(_is_blank(column.gather(doubtful)))
            if doubtful.is_empty():
                return self
        kept = np.ones(self.frame.height, bool)
        kept[doubtful.to_numpy()] = False
        return self.where(kept)

    def error(self, problem: str, row: int | None = None) -> InputError:
        return InputError(f"{self.name if row is None else self.place(int(row))}: {problem}")

    def first_place(self, row: int) -> str:
        """Say where something first occurs. Every shard must ask, one without it for `ABSENT`."""
        return first_of(self.workers, self.place(int(row)) if row < self.frame.height else "")

    def shared_error(self, problem: str, row: int) -> InputError:
        """An error that every shard raises at once, each with its own first row."""
        return InputError(f"{self.first_place(row)}: {problem}")


def _is_blank(column: pl.Series) -> pl.Series:
    if column.dtype in TEXT:
        return column.is_null() | (column == "") | (column == " ")
    return column.is_null()
