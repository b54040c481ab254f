"""Roles that are given as values, as in group=df.gender, become columns of the data."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from ogive.data.labels import split_option
from ogive.data.options import ReadOptions
from ogive.data.tables import frames
from ogive.data.tables.roles import LAYOUT_NAMES
from ogive.data.tables.sources import is_path, load_table
from ogive.errors import InputError

Stated = TypeVar("Stated", bound=ReadOptions)
_FIRST_ROWS = 200
_MOST_NAMES = 5  # columns that are joined in one role


def with_role_columns(data: Any, options: Stated) -> tuple[Any, Stated]:
    """The data with a column for each role that has values, and options that name those columns.
    The user's own frame does not change."""
    roles = [field.name for field in fields(options) if field.metadata["metavar"] == "COLUMN"]
    given = {role: own for role in roles if (own := _vectors(getattr(options, role)))}
    if not given:
        return data, options
    if options.transpose or not _is_one_table(data):
        raise InputError(
            f"{next(iter(given))}= can take values only where the data are one frame or array "
            "that is not transposed. Put the values in a column, and give its name."
        )
    table = load_table(data, ReadOptions(), "the data")
    is_sparse = hasattr(data, "tocoo")
    rows = data.shape[0] if is_sparse else table.frame.height
    columns, named, left_out = table.frame.to_dict(), dict[str, Any](), list[str]()
    for role, vectors in given.items():
        names = []
        for vector in vectors:
            values = _series(role, vector, data, rows)
            values = values.gather(table.frame["person"] - 1) if is_sparse else values
            if (name := _column_with(values, columns)) is None:
                left_out += [own.name for own in table.frame if _is_source(own, values)]
                name = _new_name(values.name, role, columns)
                columns[name] = values.alias(name)
            names.append(name)
        named[role] = names[0] if len(names) == 1 else names
    # The column that values were made from, as in group=df.age > 40, is no item.
    left_out = [name for name in left_out if name.casefold() not in LAYOUT_NAMES]
    if left_out and options.items is None:
        named["ignore"] = [*split_option(options.ignore), *left_out]
    added = [column for name, column in columns.items() if name not in table.columns]
    if frames.is_pandas(data):
        data = data.assign(**{column.name: _for_pandas(column) for column in added})
    elif added:
        data = replace(table, frame=table.frame.hstack(added))
    return data, replace(options, **named)


def _vectors(asked: Any) -> list[Any]:
    """Empty for the name of a column, or of a few."""
    if isinstance(asked, pl.Expr | Iterator):
        return [asked]  # to be refused
    if isinstance(asked, str) or not hasattr(asked, "__len__"):
        return []
    if not isinstance(asked, list | tuple) or not asked:
        return [asked]
    if len(asked) <= _MOST_NAMES and all(isinstance(each, str) for each in asked):
        return [asked] if len(set(asked)) < len(asked) else []
    return list(asked) if all(getattr(each, "shape", ()) for each in asked) else [asked]


def _is_one_table(data: Any) -> bool:
    if isinstance(data, Mapping | list | tuple):
        parts = list(data.values() if isinstance(data, Mapping) else data)
        return bool(parts) and not (is_path(parts[0]) or len(getattr(parts[0], "shape", ())) == 2)
    return data is not None and not is_path(data)


def _series(role: str, vector: Any, data: Any, rows: int) -> pl.Series:
    is_unfit = isinstance(vector, Mapping | set | frozenset | pl.Expr | Iterator)
    if is_unfit or len(getattr(vector, "shape", [0])) != 1:
        raise InputError(f"{role}= takes a column's name, or one value for each row, in order.")
    if len(vector) != rows:
        raise InputError(
            f"{role}= has {len(vector):,} values, and the data have {rows:,} rows. "
            "Give one value for each row, or a column's name."
        )
    if frames.is_pandas(data) and hasattr(vector, "iloc") and not vector.index.equals(data.index):
        raise InputError(
            f"The index of {role}= differs from that of the data. To match the rows by label, pass "
            "values.loc[data.index]; to match them by position, pass values.to_numpy()."
        )
    if isinstance(vector, pl.Series):
        return vector
    if type(vector).__module__.startswith("pandas"):
        import pandas as pd

        name = getattr(vector, "name", None)
        return frames.from_pandas_column("" if name is None else str(name), pd.Series(vector))
    if hasattr(vector, "to_pylist"):
        return pl.Series("", vector)
    if isinstance(vector, np.ndarray) and vector.dtype.kind in "biufM" and not np.ma.isMA(vector):
        return pl.Series("", vector, nan_to_null=True)
    plain = (each.item() if isinstance(each, np.generic) else each for each in _listed(vector))
    values = [None if _is_blank(each) else each for each in plain]
    if {type(each) for each in values} - {type(None)} == {int, float}:
        return pl.Series("", values, pl.Float64, strict=False)
    return frames.from_objects("", values)


def _listed(vector: Any) -> Any:
    return vector.tolist() if isinstance(vector, np.ndarray) else vector


def _is_blank(value: Any) -> bool:
    return type(value).__name__ == "NAType" or value != value


def _column_with(values: pl.Series, columns: Mapping[str, pl.Series]) -> str | None:
    """The column that these values are, which must then not be taken for an item."""

    def plain(column: pl.Series) -> pl.Series:
        if column.dtype.is_numeric():
            return column.fill_nan(None) if column.dtype.is_float() else column
        return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column

    own = plain(values)
    for name in sorted(columns, key=lambda name: name != values.name):
        other = plain(columns[name])
        is_alike = other.dtype == own.dtype or (other.dtype.is_numeric() and own.dtype.is_numeric())
        is_reordered = values.dtype == pl.Enum and values.dtype != columns[name].dtype
        if is_alike and not is_reordered and other.equals(own):
            return name
    return None


def _is_source(column: pl.Series, values: pl.Series) -> bool:
    """Whether the values were made from this column alone: it has their name and settles them, or
    they only relabel it. A name is not enough, since Polars calls a sum after its first term."""
    if column.dtype == pl.Object or column.dtype.is_nested():
        return False
    is_named = column.name == values.name
    for rows in (_FIRST_ROWS, len(values)):  # nearly every column fails in the first rows
        both = pl.DataFrame({"column": column.head(rows), "values": values.head(rows)})
        pairs, own, given = both.n_unique(), *(each.n_unique() for each in both)
        if pairs > own or (pairs > given and not is_named):
            return False
    return given > 1 and (is_named or not column.has_nulls())


def _new_name(own: str, role: str, columns: Mapping[str, pl.Series]) -> str:
    """Their own name, unless that is taken or would give them another role."""
    taken = {name.casefold() for name in columns}
    name = role if not own or own.casefold() in {*taken, *LAYOUT_NAMES} else own
    while name.casefold() in taken:
        name += "_values"
    return name


def _for_pandas(column: pl.Series) -> Any:
    """Without an index, so that pandas takes it by position."""
    import pandas as pd

    if isinstance(column.dtype, pl.Enum):
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    if column.dtype.is_integer() and column.has_nulls():
        return pd.array(column.to_list(), "Int64")
    return column.to_numpy()
