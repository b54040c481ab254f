"""ogive export and ogive import"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import ogive
from ogive.cli.support import print_csv
from ogive.new_files import write_new

_PROGRAMS = "mirt, bilog or parscale."
Out = Annotated[
    Path | None, typer.Option(help="A new CSV file. Default: standard output.", metavar="FILE")
]


def export(
    results: Annotated[Path, typer.Argument(help="A folder of results, or an item table.")],
    to: Annotated[str, typer.Option(help=_PROGRAMS, metavar="PROGRAM")],
    out: Out = None,
) -> None:
    """Write item parameters in another program's convention."""
    write_or_print(ogive.export_items(results, to), out)


def import_(
    file: Annotated[Path, typer.Argument(help="A table of parameters, or a BILOG-MG .PAR file.")],
    convention: Annotated[str, typer.Option("--from", help=_PROGRAMS, metavar="PROGRAM")],
    logistic: Annotated[
        bool, typer.Option("--logistic", help="The slopes were estimated with D = 1, not 1.7.")
    ] = False,
    out: Out = None,
) -> None:
    """Turn another program's item parameters into a table for --item-table."""
    write_or_print(ogive.import_items(file, convention, logistic=logistic), out)


def write_or_print(table: Any, out: Path | None) -> None:
    from ogive.results.saved_fit import write_table

    if out is None:
        print_csv(table)
        return
    write_new({out: partial(write_table, table)})
    typer.echo(f"Wrote {out}")
