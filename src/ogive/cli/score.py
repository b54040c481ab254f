"""ogive score"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import ogive
from ogive.cli.support import print_csv, with_options
from ogive.errors import printable
from ogive.findings import texts
from ogive.new_files import FileSet
from ogive.scoring.options import SETTLED, ScoreOptions


@with_options(ScoreOptions, without=(*SETTLED, "weight", "cluster", "strata"))
def score(
    saved: Annotated[Path, typer.Argument(help="A saved fit, an item table or a link's folder.")],
    files: Annotated[list[Path], typer.Argument(help="The answers to score.")],
    out: Annotated[
        Path | None, typer.Option(help="Write a CSV file, instead of printing.", metavar="FILE")
    ] = None,
    population: Annotated[
        str | None,
        typer.Option(help="For an item table: θ's mean and SD. Default: 0,1.", metavar="MEAN,SD"),
    ] = None,
    categories: Annotated[
        str | None,
        typer.Option(help="For an item table: the answers, lowest first.", metavar="LABELS"),
    ] = None,
    **options: Any,
) -> None:
    """Score new answers with a fit or an item table. Columns have the roles of the fit."""
    from ogive.results.saved_fit import write_table

    if out is not None:
        inputs = [saved, *files, options.get("persons_table")]
        target = FileSet(out.parent, out.name, f".{out.name}.ogive", inputs)
        target.check([out.name])
    data = files[0] if len(files) == 1 else files
    model = ogive.load(saved, population=population, categories=categories)
    table, notes, _ = model._scored(data, ScoreOptions(**options))
    if out is None:
        print_csv(table)
    else:
        target.write({out.name: partial(write_table, table)})
        typer.echo(f"Wrote {len(table):,} score{'s' * (len(table) != 1)} to {out}")
    for note in texts(notes):
        typer.echo(f"ogive: {printable(note)}", err=True)
