"""What the commands share: options made from a dataclass, and refusals without a traceback."""

import sys
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from ogive.errors import InputError, printable

REFUSED, NOT_CONVERGED = 2, 3
Command = Callable[..., None]
AnswerFiles = Annotated[
    list[Path], typer.Argument(help="The answers: one file, or one for each wave or form.")
]


def with_options(declared: type, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Replace a command's **keywords by an option for each field of a dataclass."""

    def decorate(command: Command) -> Command:
        own = [p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [_parameter(field) for field in fields(declared) if field.name not in without]
        vars(command)["__signature__"] = signature(command).replace(parameters=[*own, *added])
        command.__annotations__ = {each.name: each.annotation for each in [*own, *added]}
        return command

    return decorate


def _parameter(field: Field[Any]) -> Parameter:
    flag = field.name.replace("_", "-")
    kind = field.type if field.type in (bool, int, float, int | None, float | None) else str | None
    option = typer.Option(
        f"--{flag}/--no-{flag}" if field.default is True else f"--{flag}",
        help=field.metadata["help"],
        metavar=field.metadata["metavar"],
        show_default=field.default is not None and kind is not bool,
    )
    annotation = Annotated[kind, option]  # type: ignore[valid-type]
    return Parameter(
        field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
    )


def refusing(command: Command) -> Command:
    @wraps(command)
    def run(*arguments: Any, **keywords: Any) -> None:
        try:
            command(*arguments, **keywords)
        except InputError as error:
            for line in (str(error), *getattr(error, "__notes__", ())):
                typer.echo(f"ogive: {printable(line)}", err=True)
            raise typer.Exit(REFUSED) from None

    return run


def print_csv(table: Any) -> None:
    """A terminal sees no empty key columns, and control characters spelled out. A file or a pipe
    gets every column, and the labels exactly."""
    from ogive.data.labels import escape_formulas
    from ogive.data.tables.printing import empty_keys

    text = escape_formulas(table.drop(empty_keys(table) * sys.stdout.isatty())).write_csv()
    typer.echo(printable(text) if sys.stdout.isatty() else text.encode(), nl=False)
