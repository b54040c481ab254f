"""ogive select"""

from typing import Annotated, Any

import typer

from ogive.cli.equate import Source
from ogive.cli.exchange import Out, write_or_print
from ogive.cli.support import with_options
from ogive.forms.options import SelectOptions


@with_options(SelectOptions)
def select(
    source: Source,
    length: Annotated[int, typer.Option(help="The number of items in the form.", metavar="N")],
    out: Out = None,
    **options: Any,
) -> None:
    """Choose the items of a short form, and write them as an item table."""
    from ogive.forms.select import selection

    chosen = selection(source, length, SelectOptions(**options))
    write_or_print(chosen.items, out)
    typer.echo(f"\n{chosen.summary}", err=out is None)
