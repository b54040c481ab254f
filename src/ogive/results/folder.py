"""Replace the results in a folder, whole or not at all, and touch no other file.

New files are written to a hidden folder, which one rename marks as complete. They are then moved
into place. If that is cut short, the next read or write of the folder finishes the move.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ogive.errors import InputError, listing

INDEX = "fit.json"  # its `files` holds the digest of every other file
_COMPLETE = ".ogive-complete"
Writer = Callable[[Path], object]


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_replaceable(folder: Path, names: Iterable[str]) -> None:
    """Refuse if writing these files would destroy one that is not as ogive left it."""
    if any(place.exists() and not place.is_dir() for place in (folder, *folder.parents)):
        raise InputError(
            f"{folder} cannot be a folder: a file is in the way. Choose another --out."
        )
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}: permission denied. Choose another --out.")
    finish_move(folder)
    own = _own_files(folder)
    if foreign := [name for name in names if os.path.lexists(folder / name) and name not in own]:
        raise InputError(
            f"{folder} holds {listing(foreign)}, which ogive did not write or which changed since. "
            "Move that away, or choose another --out."
        )


def replace_results(
    folder: Path, writers: Mapping[str, Writer], index: Callable[[dict[str, str]], str]
) -> None:
    """`index` makes the text of fit.json from the digests of the other files."""
    try:
        check_replaceable(folder, [*writers, INDEX])
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ogive-", dir=folder) as scratch:
            staged = Path(scratch, "files")
            staged.mkdir()
            for name, write in writers.items():
                write(staged / name)
            digests = {name: digest(staged / name) for name in writers}
            (staged / INDEX).write_text(index(digests), encoding="utf-8")
            for path in staged.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            staged.rename(folder / _COMPLETE)
        finish_move(folder)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error}. Choose another --out.") from error


def finish_move(folder: Path) -> None:
    staged = folder / _COMPLETE
    if not staged.is_dir():
        return
    if (staged / INDEX).exists():
        kept = _listed(staged / INDEX) or {}
        for name in _own_files(folder) - kept.keys() - {INDEX}:
            (folder / name).unlink()
        for path in sorted(staged.iterdir(), key=lambda path: path.name == INDEX):
            path.replace(folder / path.name)
    shutil.rmtree(staged)


def _listed(index: Path) -> dict[str, str] | None:
    try:
        saved = json.loads(index.read_bytes())
        return dict(saved["files"]) if saved["program"] == "ogive" else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _own_files(folder: Path) -> set[str]:
    listed = _listed(folder / INDEX)
    if listed is None:
        return set()
    files = (path for path in folder.iterdir() if path.name in listed and path.is_file())
    return {INDEX, *(path.name for path in files if digest(path) == listed[path.name])}
