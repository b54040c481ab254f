"""The commands. Each imports what is heavy only when it runs."""

from typing import Annotated

import typer

from ogive.cli.check import check
from ogive.cli.compare import compare
from ogive.cli.equate import equate
from ogive.cli.exchange import export, import_
from ogive.cli.explore import explore
from ogive.cli.fit import demo, fit
from ogive.cli.invariance import invariance
from ogive.cli.link import link
from ogive.cli.score import score
from ogive.cli.select import select
from ogive.cli.shell import FileCommand, Program
from ogive.cli.simulate import simulate
from ogive.cli.study import study
from ogive.cli.support import refusing

app = typer.Typer(
    cls=Program,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    fit, check, explore, invariance, score, compare, link, equate, select, simulate, export, demo
):  # fmt: skip
    app.command(cls=FileCommand)(refusing(command))
app.command("import", cls=FileCommand)(refusing(import_))
app.add_typer(study, name="study")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"ogive {version('ogive')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Item response theory for tests, questionnaires and many-wave panels."""
