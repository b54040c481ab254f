"""ogive study"""

from collections.abc import Callable, Iterable
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ogive.cli.shell import FileCommand, Program
from ogive.cli.support import refusing
from ogive.errors import InputError
from ogive.new_files import FileSet

if TYPE_CHECKING:
    import polars as pl

    from ogive.cli.studies.running import Study

study = typer.Typer(cls=Program, no_args_is_help=True, help="Run a paper's simulation study.")

Out = Annotated[Path, typer.Option(help="Write the tables and figures here.", metavar="FOLDER")]
Replicas = Annotated[int, typer.Option(help="Data sets for each design.", metavar="N", min=2)]
Seed = Annotated[int, typer.Option(help="Seed for the simulation.", metavar="N", min=0)]
Threads = Annotated[
    int | None, typer.Option(help="Cores to use. Default: all.", metavar="N", min=1)
]

_SHOWN = {
    "table2_abilities": "reach method rmse paper_rmse mean_se paper_mean_se mean_se_2_10 coverage",
    "table3_difficulties": "reach method rmse paper_rmse mean_se paper_mean_se coverage",
    "table4_effort": "reach method seconds paper_seconds iterations paper_iterations converged",
    "test_length": "model items method b_slope b_coverage sd theta_coverage",
}


@study.command(cls=FileCommand)
@refusing
def cadem(
    out: Out = Path("study"), replicas: Replicas = 50, seed: Seed = 0, threads: Threads = None
) -> None:
    """CADEM, Gibbs and marginal likelihood, as compared by Azevedo and Andrade (2013)."""
    from ogive.cli.studies.cadem import FIGURES, TABLES, run_study

    found = _run(partial(run_study, replicas, seed), threads, out, TABLES, FIGURES)
    for name, table in found.tables.items():
        _show(name, table.select(_SHOWN[name].split()))
    typer.echo(f"Tables and figures are in {out}")


@study.command(cls=FileCommand)
@refusing
def pairwise(
    out: Out = Path("study"),
    waves: Annotated[str, typer.Option(help="The numbers of waves.", metavar="LIST")] = "3,6,12",
    dropout: Annotated[
        str, typer.Option(help="The kinds of dropout.", metavar="LIST")
    ] = "none,random,score",
    persons: Annotated[int, typer.Option(help="In each panel.", metavar="N", min=200)] = 1000,
    replicas: Replicas = 20,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """The pairwise methods of Fu, ml and the classical ways to link waves, under dropout."""
    from ogive.cli.studies.pairwise import FIGURES, TABLES, run_study
    from ogive.cli.studies.pairwise_panel import DROPOUTS

    counts = [int(each) if each.strip().isdecimal() else 0 for each in waves.split(",")]
    if not all(3 <= count <= 30 for count in counts):
        raise InputError(f"--waves is {waves!r}. Give numbers from 3 to 30, such as 3,6,12.")
    kinds = list(dict.fromkeys(each.strip() for each in dropout.split(",")))
    if not set(kinds) <= set(DROPOUTS):
        raise InputError(f"--dropout is {dropout!r}. Give any of {', '.join(DROPOUTS)}.")
    run = partial(run_study, sorted(set(counts)), persons, replicas, seed, dropouts=kinds)
    for name, table in _run(run, threads, out, TABLES, FIGURES).tables.items():
        _show(name, table.drop("converged", "warned", strict=False))
    typer.echo(f"Tables and figures are in {out}")


def _run(
    run_study: Callable[[int, Callable[[str], None]], "Study"],
    threads: int | None,
    out: Path,
    tables: Iterable[str],
    figures: Iterable[str],
) -> "Study":
    from ogive.compute.threads import available_cores
    from ogive.progress import progress_display

    csv, png = {f"{n}.csv": n for n in tables}, {f"{n}.png": n for n in figures}
    files = FileSet(out, next(iter(csv)))
    files.check(csv | png)
    with progress_display(True) as progress:
        found = run_study(threads or available_cores(), progress)
    files.write({file: found.tables[name].write_csv for file, name in csv.items()})
    files.write({file: methodcaller("write", found.figures[name]()) for file, name in png.items()})
    return found


def _show(name: str, table: "pl.DataFrame") -> None:
    from rich.console import Console
    from rich.table import Table

    shown = Table(*table.columns, title=name, title_justify="left", box=None)
    for row in table.iter_rows():
        cells = ("" if value is None else value for value in row)
        shown.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells))
    Console(width=120).print(shown, "")
