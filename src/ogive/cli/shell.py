"""Wildcards and redirected output, made the same on every platform."""

import sys
from glob import glob
from io import TextIOWrapper
from os.path import expanduser, lexists
from typing import Any

from typer.core import TyperCommand, TyperGroup

from ogive.cli.help import HelpByTask


class Program(HelpByTask, TyperGroup):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper):  # a pipe on Windows has the ANSI code page
                encoding = stream.encoding if stream.isatty() else "utf-8"
                stream.reconfigure(encoding=encoding, errors="backslashreplace")
        # Typer's own expansion would also turn --items 'M*' into the names of files.
        settings["windows_expand_args"] = False
        return super().main(*arguments, **settings)


class FileCommand(HelpByTask, TyperCommand):
    """Expands wildcards in its arguments, which are all files, but not in its options' values."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = (each for each in self.params if not getattr(each, "is_flag", True))
        with_value = {flag for option in options for flag in option.opts}
        words = []
        for before, word in zip(["", *args], args, strict=False):
            literal = before in with_value or word.startswith("-") or lexists(word)
            matches = [] if literal else glob(expanduser(word), recursive=True)  # noqa: PTH111, PTH207
            words += sorted(matches) or [word]
        return super().parse_args(ctx, words)
