"""Tables of persons as pandas frames, with an index that lines up with the answers'."""

from typing import Any

import numpy as np
import polars as pl

from ogive.data.responses import Responses
from ogive.data.tables.frames import like_input
from ogive.results.columns import plain


def like_rows(table: pl.DataFrame, responses: Responses | None, pandas: bool) -> Any:
    """Return the table with each row labelled as the first row of its person and wave.

    A row without one, as for a missed wave, gets a negative label that the answers do not use.
    """
    if not pandas or "person" not in table:
        return like_input(table, pandas)
    if responses is None:  # one label for all, so that pandas refuses to match rows by position
        return like_input(table, pandas, np.full(len(table), -1))
    if (rows := responses.frame_rows) is None:
        return like_input(table, pandas)
    import pandas as pd

    records = {
        "person": plain(responses.persons).gather(responses.record_person),
        "wave": plain(responses.waves).gather(responses.record_wave),
        "row": rows.positions,
    }
    keys, index = ["person", "wave"], rows.indexes[0].append(list(rows.indexes[1:]))
    found = table[keys].join(
        pl.DataFrame(records), keys, "left", nulls_equal=True, maintain_order="left"
    )
    row = found["row"].fill_null(-1).to_numpy(writable=True)
    absent = row < 0
    row[absent] = len(index) + np.arange(absent.sum())
    if not index.is_unique and not np.isin(np.arange(len(index)), row).all():
        row[:] = len(index)  # a label would reach its other rows too; one for all is refused
    elif not all(own.is_unique for own in rows.indexes):
        # pandas matches repeated labels only between equal indexes, and then by position.
        order = np.argsort(row, kind="stable")
        table, row = table[order], row[order]
    labels = index
    if (count := row.max(initial=0) + 1 - len(index)) > 0:
        spare = pd.Index(-1 - np.arange(count + len(index)))
        spare = spare[~spare.isin(index.get_level_values(0))][:count]
        if isinstance(index, pd.MultiIndex):
            spare = pd.MultiIndex.from_arrays([spare] * index.nlevels)
        labels = index.append(spare)
    # A name that is also a column's would make groupby and merge refuse.
    names = [None] * index.nlevels if set(index.names) & set(table.columns) else index.names
    return like_input(table, pandas, labels[row].set_names(names))
