"""ogive explore"""

from typing import Annotated, Any

import typer

import ogive
from ogive.cli.fit import Out
from ogive.cli.support import AnswerFiles, with_options
from ogive.options import Options

_OWN = "model rotation regress prior reference_group repeats max_iterations threads progress seed"
_REFUSED = {"scheduler", "testlet", "item_regress"}


@with_options(Options, without=set(Options.__annotations__) - set(_OWN.split()) | _REFUSED)
def explore(
    files: AnswerFiles,
    factors: Annotated[
        str, typer.Option(help="The numbers of factors to fit.", metavar="RANGE")
    ] = "1-6",
    out: Out = None,
    **options: Any,
) -> None:
    """Find how many traits the items measure, and which items measure each."""
    from ogive.analyses.explore import ITEM_TABLE, files_in, inputs_of

    if out is not None:  # before the wait, not after
        files_in(out, inputs_of(files, options))
    found = ogive.explore(files[0] if len(files) == 1 else files, factors, **options)
    typer.echo(repr(found))
    if out is None:
        typer.echo("\nNothing was saved. Add --out FOLDER for the item table and the figure.")
        return
    found.save(out)
    typer.echo(f"\nResults are in {out}\nNext, use ogive fit with --item-table {out / ITEM_TABLE}")
