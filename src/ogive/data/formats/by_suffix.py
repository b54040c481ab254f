"""Choose a file's reader by the ending of its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from ogive.data.formats.parquet import PARQUET_SUFFIXES
from ogive.data.formats.text import OPENERS
from ogive.data.options import ReadOptions
from ogive.data.table import Table
from ogive.errors import InputError

# Module NAME in this package has the function read_NAME. Any other ending is delimited text.
_SUFFIXES = {
    "columnar": (".arrow", ".feather", ".ipc", ".npy", ".npz"),
    "spreadsheet": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "statistical": (".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"),
    "json_lines": (".jsonl", ".jsonlines", ".ndjson", ".json"),
}
_BINARY = [end for kind, ends in _SUFFIXES.items() if kind != "json_lines" for end in ends]
_UNREADABLE = (".rds", ".rda", ".rdata", ".pkl", ".pickle", ".zip", ".pdf", ".docx")


def read_file(path: Path, options: ReadOptions) -> Table:
    with opening(path):
        suffix = (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()
        if suffix in _UNREADABLE:
            raise InputError(
                f"{path}: {suffix} files are not read. Save the table as CSV or Parquet."
            )
        kind = next((kind for kind, ends in _SUFFIXES.items() if suffix in ends), "delimited")
        if path.suffix.lower() in OPENERS and suffix in (*_BINARY, *PARQUET_SUFFIXES):
            raise InputError(f"{path}: only text is read while compressed. Unpack the file.")
        if options.fixed_width is not None:
            kind = "fixed_width"
        table: Table = getattr(import_module(f"{__package__}.{kind}"), f"read_{kind}")(
            path, options
        )
    return table


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into a refusal."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file. Check the name and the folder.")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        reason = str(error).strip().split("\n")[0].rstrip(".")
        raise InputError(
            f"{path}: it cannot be read ({reason}). "
            "Check that the file is whole and that its ending matches its format."
        ) from error
