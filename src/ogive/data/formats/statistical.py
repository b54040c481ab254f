"""SPSS, Stata and SAS files. Values that a file declares missing arrive as blanks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyreadstat

from ogive.data.labels import answer_label
from ogive.data.limits import check_size
from ogive.data.options import ReadOptions
from ogive.data.table import Table

_READERS: dict[str, Callable[..., Any]] = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".dta": pyreadstat.read_dta,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}


def read_statistical(path: Path, options: ReadOptions) -> Table:
    read = _READERS[path.suffix.lower()]
    if options.encoding and read is not pyreadstat.read_por:  # that format has its own characters
        read = partial(read, encoding=options.encoding)
    _, about = read(path, metadataonly=True, output_format="dict")
    check_size(about.number_rows or 0, about.number_columns, str(path))
    frame, about = read(path, output_format="polars")
    meanings = {
        column: {answer_label(code): str(meaning) for code, meaning in labels.items()}
        for column, labels in about.variable_value_labels.items()
    }
    # Whole-number ids are stored as floats, hence untyped.
    return replace(Table.of(frame, str(path)), untyped=True, value_labels=meanings)
