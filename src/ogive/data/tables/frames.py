"""Frames and arrays of other libraries, to Polars and back. Pandas needs no pyarrow here."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from io import IOBase
from typing import Any

import numpy as np
import polars as pl

from ogive.data.limits import FEWER_PERSONS, check_limit, check_size
from ogive.data.tables.frame_rows import FrameRows
from ogive.data.tables.printing import Results, empty_keys
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing


def is_pandas(source: object) -> bool:
    """Say whether a source, or the first of several, is a pandas frame."""
    if isinstance(source, dict | list | tuple) and source:
        return is_pandas(next(iter(source.values() if isinstance(source, dict) else source)))
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(source, pandas.DataFrame)


def like_input(frame: pl.DataFrame, pandas: bool, index: Any = None) -> Any:
    """Return a table as a pandas frame, with this index, if pandas came in."""
    if not pandas:
        return Results(frame.get_columns()) if empty_keys(frame) else frame
    import pandas as pd

    from ogive.data.tables import pandas_printing

    kind = pandas_printing.Results if empty_keys(frame) else pd.DataFrame
    return kind({column.name: column.to_numpy(writable=True) for column in frame}, index)


def check_distinct_names(names: Sequence[str], place: str, kind: str = "column") -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(
            f"{place}: more than one {kind} is called {listing(repeated)}. "
            f"Give each {kind} its own name."
        )


def from_pandas(source: Any, name: str) -> Table:
    rows = FrameRows((source.index,), np.arange(len(source)))
    named_levels = [level for level in source.index.names if level is not None]
    if named_levels and not set(named_levels) & set(source.columns):
        source = source.reset_index(named_levels)
    levels = (label if isinstance(label, tuple) else (label,) for label in source.columns)
    names = ["_".join(filter(None, map(str, parts))) for parts in levels]
    check_distinct_names(names, name)
    alike: dict[Any, list[int]] = {}
    for at, dtype in enumerate(source.dtypes):
        alike.setdefault(dtype if _is_plain_number(dtype) else str(at), []).append(at)
    parts = [
        from_pandas_column(names[own[0]], source.iloc[:, own[0]]).to_frame()
        if len(own) == 1
        else _from_matrix(source.iloc[:, own].to_numpy(), [names[at] for at in own])
        for own in alike.values()
    ]
    frame = pl.concat(parts, how="horizontal")[names] if parts else pl.DataFrame()
    usable_index = source.index.nlevels == 1 and source.index.is_unique
    row_labels = from_pandas_column("person", source.index.to_series()) if usable_index else None
    return replace(Table.of(frame, name), row_labels=row_labels, frame_rows=rows)


def _is_plain_number(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def from_pandas_column(name: str, column: Any) -> pl.Series:
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if _is_plain_number(column.dtype):
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    if column.dtype.kind == "M":
        return pl.Series(name, column.to_numpy(dtype="datetime64[us]"))
    if column.dtype.kind in "biuf":
        values = pl.Series(name, column.to_numpy(dtype=column.dtype.numpy_dtype, na_value=0))
        return values.scatter(np.flatnonzero(column.isna()), None)
    codes, distinct = column.factorize()
    labels = from_objects(name, distinct.tolist())
    if getattr(column.dtype, "ordered", False):
        order = column.dtype.categories
        if labels.dtype == pl.String or not order.is_monotonic_increasing:
            labels = pl.Series(name, list(map(str, distinct)), pl.Enum(list(map(str, order))))
    return labels.extend_constant(None, 1).gather(codes)  # code −1, missing, takes the last


def from_objects(name: str, values: list[Any]) -> pl.Series:
    kinds = {type(value) for value in values} - {type(None)}
    if len(kinds) == 1 and not kinds & {list, dict, tuple}:
        series = pl.Series(name, values, strict=False)
        if series.dtype != pl.Object:
            return series
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def _from_matrix(matrix: Any, names: Sequence[str]) -> pl.DataFrame:
    if matrix.dtype.kind in "biuf" and 0 < len(matrix) < len(names):  # no Python work per column
        return pl.Series(matrix).arr.to_struct(list(names)).struct.unnest()
    convert = from_objects if matrix.dtype.kind == "O" else pl.Series
    columns = matrix.T.tolist() if matrix.dtype.kind == "O" else np.ascontiguousarray(matrix.T)
    return pl.DataFrame(list(map(convert, names, columns)))


def _numbered_items(shape: tuple[int, ...], name: str) -> list[str]:
    if len(shape) != 2:
        raise InputError(
            f"{name}: its shape is {shape}. Give a row per person and a column per item."
        )
    check_limit("persons", shape[0], name, FEWER_PERSONS)
    check_limit("columns", shape[1], name, "If the columns are persons, transpose the array.")
    return [f"item{number + 1}" for number in range(shape[1])]


def from_lazy(frame: pl.LazyFrame, name: str) -> Table:
    check_size(frame.select(pl.len()).collect().item(), len(frame.collect_schema()), name)
    return Table.of(frame.collect(), name)


def from_other(source: Any, name: str) -> Table:
    """Read an Arrow table or any frame that exports one, columns by name, or a list of rows."""
    if isinstance(source, list | tuple) and source and not isinstance(source[0], dict):
        return from_array(np.array(source, object), name)
    try:
        if isinstance(source, IOBase | bytes):
            raise TypeError("it is a file's content")
        return Table.of(pl.DataFrame(source, strict=False, infer_schema_length=None), name)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{name}: a {type(source).__name__} cannot be read as a table ({error}). "
            "Pass a file name, a data frame or a two-dimensional array."
        ) from error


def from_array(array: Any, name: str) -> Table:
    if array.dtype.names:
        return Table.of(pl.DataFrame(array), name)
    names = _numbered_items(array.shape, name)
    check_size(len(array), len(names), name)
    if isinstance(array, np.ma.MaskedArray):
        array = np.array(array.tolist(), object)  # masked cells become None
    if array.dtype.kind in "Sc":
        array = array.astype(str)
    return Table.of(_from_matrix(np.asarray(array), names), name)


def from_sparse(matrix: Any, name: str) -> Table:
    """List the stored cells as a row per response, so that stored zeros are wrong answers."""
    names = pl.Series(_numbered_items(matrix.shape, name))
    stored = matrix.tocoo()
    if len(stored.data) and np.all(stored.data == 1):
        raise InputError(
            f"{name}: every stored value is 1, and a cell that is not stored is a missing answer. "
            "Store wrong answers as explicit zeros, or pass matrix.toarray() if none is missing."
        )
    # A blank response keeps each person and item that has nothing stored, and the persons' order.
    persons, items = (np.arange(size) for size in matrix.shape)
    row = np.concatenate([persons, np.zeros_like(items), stored.row])
    column = np.concatenate([np.zeros_like(persons), items, stored.col])
    response = np.concatenate([np.full(len(persons) + len(items), np.nan), stored.data])
    frame = pl.DataFrame({"person": row + 1, "item": names.gather(column), "response": response})
    return Table(frame, name, lambda at: f"{name}, row {row[at] + 1}")
