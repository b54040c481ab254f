"""Writing files that replace nothing."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

from ogive.errors import InputError, listing


def prepare_new(paths: Iterable[Path]) -> None:
    """Refuse names that are taken, and make the folders. Call it before a long wait."""
    paths = list(paths)
    try:
        if taken := [path for path in paths if path.exists()]:
            verb, them = ("exists", "it") if len(taken) == 1 else ("exist", "them")
            raise InputError(
                f"{listing(taken)} already {verb}. Move {them} away, or choose another --out."
            )
        for folder in {path.parent for path in paths}:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(Path(error.filename), error) from error


def write_new(writers: Mapping[Path, Callable[[BinaryIO], object]]) -> None:
    """Write all of the files or none: half a table would read as a shorter one."""
    prepare_new(writers)
    made = []
    try:
        for path, write in writers.items():
            with path.open("xb") as file:
                made.append(path)
                write(file)
    except BaseException as error:
        for each in made:
            each.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise _unwritable(path, error) from error
        raise


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror or error}. Choose another --out.")
