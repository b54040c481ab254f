"""--help: plain text, grouped by task, with examples at the end."""

from collections.abc import Iterable, Mapping
from shutil import get_terminal_size
from typing import Any

import typer

from ogive.cli.tasks import COMMANDS, EXAMPLES, OPTIONS

_WIDEST = 100
Row = tuple[str, str]


class HelpByTask:
    """Mixed into Typer's commands and groups."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        formatter.width = min(get_terminal_size().columns, _WIDEST) - 2
        path, context = list[str](), ctx
        while context.parent:
            path, context = [context.info_name, *path], context.parent
        name, parameters = " ".join(path), self.get_params(ctx)
        arguments = [each for each in parameters if each.param_type_name == "argument"]
        options = [each for each in parameters if each.param_type_name == "option"]
        commands = getattr(self, "commands", {})
        needed = [_option(each)[0] for each in options if each.required]
        words = [*map(_placeholder, arguments), *needed, *["COMMAND"] * bool(commands), "[OPTIONS]"]
        formatter.write_usage(" ".join(["ogive", *path]), " ".join(words))
        self.format_help_text(ctx, formatter)

        sections = {"Arguments": [(_placeholder(each), each.help) for each in arguments]}
        rows = {word: (word, command.help) for word, command in commands.items()}
        sections |= _grouped(rows, {} if name else COMMANDS, "Commands")
        rows = {each.opts[0].removeprefix("--"): _option(each) for each in options}
        sections |= _grouped(rows, OPTIONS.get(name, {}), "Options")
        for title in filter(sections.get, sections):
            with formatter.section(typer.style(title, bold=True)):
                formatter.write_dl(sections[title], col_max=26)
        with formatter.section(typer.style("Examples", bold=True)):
            for purpose, line in EXAMPLES[
                name
            ].items():  # never wrapped, so that they can be copied
                formatter.write(f"  # {purpose}\n  ogive {line}\n")


def _grouped(rows: Mapping[str, Row], tasks: Mapping[str, str], title: str) -> dict[str, list[Row]]:
    """In the order of the tasks. A row that they do not list follows the one before it."""
    listed: Iterable[tuple[str, str]] = ((n, task) for task in tasks for n in tasks[task].split())
    places = {name: (rank, task) for rank, (name, task) in enumerate(listed)}
    place, placed = (-1, title), []
    for name, row in rows.items():
        placed.append((place := places.get(name, place), row))
    sections: dict[str, list[Row]] = {}
    for (_, task), row in sorted(placed, key=lambda each: each[0]):
        sections.setdefault(task, []).append(row)
    return sections


def _placeholder(argument: Any) -> str:
    word = f"{argument.name.upper()}{'...' * (argument.nargs != 1)}"
    return word if argument.required else f"[{word}]"


def _option(option: Any) -> Row:
    flag = "/".join([*option.opts, *option.secondary_opts])
    if option.is_flag:
        return flag, option.help + " Default: on." * bool(option.secondary_opts)
    has_default = option.show_default and option.default is not None and not option.required
    default = f" Default: {option.default}." if has_default else ""
    return f"{flag} {option.metavar or 'VALUE'}", option.help + default
