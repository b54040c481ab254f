"""ogive invariance"""

from pathlib import Path
from typing import Annotated, Any

import typer

import ogive
from ogive.cli.support import AnswerFiles, with_options
from ogive.options import Options


@with_options(Options)
def invariance(
    files: AnswerFiles,
    across: Annotated[
        str | None,
        typer.Option(help="groups, waves or both. Default: what the data have.", metavar="NAME"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the tables here.", metavar="FOLDER")
    ] = None,
    **options: Any,
) -> None:
    """Test whether the items measure alike in all groups and waves. Takes the options of fit."""
    from ogive.analyses.invariance import FILES
    from ogive.new_files import FileSet

    if out is not None:  # before the wait, not after
        FileSet(out).check(f"{name}.csv" for name in FILES)
    result = ogive.invariance(files[0] if len(files) == 1 else files, across=across, **options)
    if out is not None:
        result.save(out)
    typer.echo(repr(result) + f"\n\nResults are in {out}" * (out is not None))
