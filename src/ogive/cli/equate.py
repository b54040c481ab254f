"""ogive equate"""

from pathlib import Path
from typing import Annotated

import typer

from ogive.cli.exchange import Out, write_or_print
from ogive.errors import printable
from ogive.findings import texts

Source = Annotated[Path, typer.Argument(help="A saved fit, a link's folder or an item table.")]
_FORM = "Its items' names or globs, or the group, wave or calibration that took it."


def equate(
    source: Source,
    form: Annotated[str, typer.Option(help=f"The new form. {_FORM}", metavar="NAMES")],
    onto: Annotated[str, typer.Option(help="The old form, named likewise.", metavar="NAMES")],
    group: Annotated[
        str | None,
        typer.Option(
            help="Equate observed scores here. Default: who took --form.", metavar="LABEL"
        ),
    ] = None,
    wave: Annotated[str | None, typer.Option(help="And in this wave.", metavar="LABEL")] = None,
    dimension: Annotated[
        str | None, typer.Option(help="Sum only the items on this scale.", metavar="NAME")
    ] = None,
    out: Out = None,
) -> None:
    """Turn raw scores on one form into those on another, by true and by observed scores."""
    from ogive.forms.equate import equating_table

    table, notes = equating_table(source, form, onto, group, wave, dimension)
    write_or_print(table, out)
    for note in texts(notes):
        typer.echo(f"ogive: {printable(note)}", err=True)
