"""ogive score"""

from pathlib import Path
from typing import Annotated, Any

import typer

import ogive
from ogive.cli.support import with_options
from ogive.errors import InputError, printable
from ogive.scoring.options import SETTLED, ScoreOptions


@with_options(ScoreOptions, without=(*SETTLED, "weight", "cluster"))
def score(
    saved: Annotated[Path, typer.Argument(help="The folder of a saved fit.")],
    files: Annotated[list[Path], typer.Argument(help="The answers to score.")],
    out: Annotated[
        Path | None, typer.Option(help="Write a CSV file, instead of printing.", metavar="FILE")
    ] = None,
    **options: Any,
) -> None:
    """Score new answers with a saved fit. Columns have the roles that they had in the fit."""
    from ogive.data.labels import escape_formulas
    from ogive.results.saved_fit import write_table

    if out is not None:
        _check_replaceable(out, saved)
    data = files[0] if len(files) == 1 else files
    table, notes = ogive.load(saved)._scored(data, ScoreOptions(**options))
    for note in notes:
        typer.echo(f"ogive: {printable(note)}", err=True)
    if out is None:
        typer.echo(printable(escape_formulas(table).write_csv()), nl=False)
        return
    try:
        write_table(table, out)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error}. Choose another --out.") from error
    typer.echo(f"Wrote {len(table):,} score{'s' * (len(table) != 1)} to {out}")


def _check_replaceable(out: Path, saved: Path) -> None:
    """Only earlier scores may be replaced, and not those of the fit itself."""
    if not out.is_file():
        return
    with out.open("rb") as file:
        holds_scores = file.read(43) == b"person,group,dimension,wave,answered,theta,"
    folder = saved if saved.is_dir() else saved.parent
    if not holds_scores or out.resolve() == (folder / "scores.csv").resolve():
        raise InputError(
            f"{out} exists, and does not hold earlier output of ogive score. "
            "Move it away, or choose another --out."
        )
