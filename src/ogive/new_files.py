"""The one way to write files: all of a set or none, and never over a file that is not ours.

A set is written to a hidden folder, which one rename marks as complete. Its files are then moved
into place. The next write of that set clears an incomplete folder, and finishes a move.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pydantic_core import to_json

from ogive.errors import InputError, listing

Writer = Callable[[BinaryIO], object]
Digests = dict[str, str]  # SHA-256, by file name


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_new(writers: Mapping[Path, Writer]) -> None:
    """Write files of one folder, none of which may exist."""
    first = next(iter(writers))
    FileSet(first.parent, first.name).write({path.name: own for path, own in writers.items()})


@dataclass(frozen=True)
class FileSet:
    """Files of one folder. Only a set with a record replaces any: those still as it lists them."""

    place: Path
    label: str = ""  # tells its hidden folders from those of other sets
    record: str | None = None  # the name of a JSON file, whose `files` holds the digests
    inputs: Collection[object] = ()  # the paths among them are never replaced

    @property
    def folder(self) -> Path:
        return self.place.expanduser()

    def check(self, names: Iterable[str]) -> None:
        """Refuse what `write` would. Call it before a long wait."""
        if re.match(r"\w\w+:$", "".join(self.place.parts[:1])):
            raise InputError(f"Cannot write to {self.place.parts[0]}// places. Give a local --out.")
        with self._refusing():
            nearest = next(each for each in (self.folder, *self.folder.parents) if each.exists())
            if not nearest.is_dir():
                raise OSError(f"the file {nearest} is in the way")
            if not os.access(nearest, os.W_OK):
                raise OSError("permission denied")
            self.finish()
            self._refuse_taken([*filter(None, [self.record]), *names])

    def write(
        self,
        writers: Mapping[str, Writer],
        content: Mapping[str, Any] | None = None,
        written: Digests | None = None,
    ) -> Digests:
        """Return the files' digests. Files that only the earlier record lists are removed.

        `content` goes into the record. Files still there as `written` are not written again.
        """
        self.check(writers)
        listed = self._listed(self.folder)
        kept = {n: d for n, d in (written or {}).items() if listed.get(n) == d and n in writers}
        kept = {name: own for name, own in kept.items() if (self.folder / name).exists()}
        scratch = self._scratch()
        staged = scratch / "files"
        with self._refusing():
            self._clear()
            try:
                staged.mkdir(parents=True)
                digests = {n: kept.get(n) or _write(staged / n, w) for n, w in writers.items()}
                if self.record:
                    record = {"program": "ogive", **(content or {}), "files": digests}
                    record["files"] = digests | {self.record: seal(record, self.record)}
                    text = to_json(record, indent=1) + b"\n"  # json.dumps indents slowly
                    _write(staged / self.record, lambda file: file.write(text))
                self._refuse_taken([path.name for path in staged.iterdir()])  # writing took time
                staged.rename(self._hidden("complete"))
            except FileNotFoundError as error:
                raise OSError("another save to it began, or it was removed") from error
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            self._move()
        return digests

    def finish(self) -> None:
        """Finish a move that was cut short."""
        if (complete := self._hidden("complete")).is_dir():
            with self._refusing(), suppress(FileNotFoundError):  # another process finished it
                self._refuse_taken([path.name for path in complete.iterdir()])
                self._move()

    def _move(self) -> None:
        """The record goes last: until then, the earlier one vouches for what is to be replaced."""
        complete = self._hidden("complete")
        with suppress(FileNotFoundError):  # another process finished it
            if wanted := self._listed(complete):
                dropped = self._listed(self.folder).keys() - wanted.keys() - {self.record}
                for name in self._unchanged(dropped) - self._read(dropped):
                    (self.folder / name).unlink()
            for path in sorted(complete.iterdir(), key=lambda path: path.name == self.record):
                with suppress(OSError):
                    shutil.copymode(self.folder / path.name, path)  # a private file stays private
                path.replace(self.folder / path.name)
            complete.rmdir()

    def _clear(self) -> None:
        """Remove what killed writes left. The rename makes one that still runs fail as a whole."""
        ours = re.escape(self._hidden("").name) + r"(?!complete)\w{8}"
        for path in list(self.folder.glob(".*")):
            with suppress(OSError):
                if re.fullmatch(ours, path.name) and {p.name for p in path.iterdir()} <= {"files"}:
                    shutil.rmtree(path.rename(self._scratch()))

    def _hidden(self, ending: str) -> Path:
        return self.folder / f"{f'.{self.label}' * bool(self.label)}.ogive-{ending}"

    def _scratch(self) -> Path:
        return self._hidden(os.urandom(4).hex())

    def _refuse_taken(self, names: Iterable[str]) -> None:
        taken = [name for name in names if os.path.lexists(self.folder / name)]
        if read := self._read(taken):
            raise InputError(
                f"The results would replace {listing(self.folder / name for name in sorted(read))}"
                ", which they are made from. Read a copy of it, or choose another --out."
            )
        own = self._unchanged(taken)
        if foreign := [self.folder / name for name in taken if name not in own]:
            verb, them = ("exists", "it") if len(foreign) == 1 else ("exist", "them")
            rule = "Only this command's own output is replaced, if it has not changed since. "
            raise InputError(
                f"{listing(foreign)} already {verb}. {rule * bool(self.record)}"
                f"Move {them} away, or choose another --out."
            )

    def _read(self, names: Iterable[str]) -> set[str]:
        """Those of the files that are inputs."""
        paths = (each for each in self.inputs if isinstance(each, str | os.PathLike))
        read = {os.path.realpath(os.path.expanduser(path)) for path in paths}  # noqa: PTH111
        return {name for name in names if os.path.realpath(self.folder / name) in read}

    def _unchanged(self, names: Collection[str]) -> set[str]:
        """Those of the files that are as the record lists them."""
        if not names or not self.record or not (listed := self._listed(self.folder)):
            return set()
        found = seal(json.loads((self.folder / self.record).read_bytes()), self.record)
        # The earliest fits list no seal.
        sealed = {self.record} & set(names) if listed.get(self.record, found) == found else set()
        files = (path for path in self.folder.iterdir() if path.name in names and path.is_file())
        return sealed | {path.name for path in files if digest(path) == listed.get(path.name)}

    def _listed(self, folder: Path) -> Digests:
        try:
            record = json.loads((folder / self.record).read_bytes()) if self.record else {}
            return dict(record["files"]) if record["program"] == "ogive" else {}
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return {}

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write {self.folder / self.label}: {error.strerror or error}. "
                "Mend that, or choose another --out."
            ) from error


def _write(path: Path, write: Writer) -> str:
    with path.open("xb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())
    return digest(path)


def seal(record: Mapping[str, Any], name: str) -> str:
    """The digest of a record's own content, which is listed under its name."""
    others = {file: own for file, own in dict(record["files"]).items() if file != name}
    return hashlib.sha256(json.dumps({**record, "files": others}).encode()).hexdigest()
