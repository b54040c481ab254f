"""ogive fit and ogive demo"""

from pathlib import Path
from typing import Annotated, Any

import typer

import ogive
from ogive.cli.support import NOT_CONVERGED, with_options
from ogive.options import Options

_ALWAYS_WRITTEN = (
    "fit.json",
    "items.csv",
    "population.csv",
    "correlations.csv",
    "growth.csv",
    "regression.csv",
    "scores.csv",
)
Out = Annotated[Path | None, typer.Option(help="Write the results here.", metavar="FOLDER")]


@with_options(Options)
def fit(
    files: Annotated[
        list[Path], typer.Argument(help="The answers: one file, or one for each wave or form.")
    ],
    out: Out = None,
    **options: Any,
) -> None:
    """Calibrate items, estimate growth and score persons."""
    _fit_and_save(files[0] if len(files) == 1 else files, out, options)


def demo(
    out: Out = Path("ogive-demo"),
    seed: Annotated[int, typer.Option(help="Seed for the simulation.", metavar="N", min=0)] = 0,
) -> None:
    """Simulate a four-wave panel with two groups, fit it and write the results."""
    panel = ogive.simulate(persons=2000, waves=4, items=20, groups=2, dropout=0.1, seed=seed)
    means = panel.population.group_by("group", maintain_order=True).agg("mean")
    for group, own in means.rows():
        typer.echo(f"True means of group {group}: {', '.join(f'{mean:.2f}' for mean in own)}")
    typer.echo()
    _fit_and_save(panel.data, out, {"group": "group"})


def _fit_and_save(data: Any, out: Path | None, options: dict[str, Any]) -> None:
    from ogive.results.folder import check_replaceable

    if out is not None:
        written = [*_ALWAYS_WRITTEN, *["report.html"] * options.get("report", True)]
        check_replaceable(out, written)  # before the wait, not after
    result = ogive.fit(data, **options)
    typer.echo(repr(result))
    if out is None:
        typer.echo("\nNothing was saved. Add --out FOLDER for the tables and scores.")
    else:
        result.save(out)
        typer.echo(f"\nResults are in {out}")
        if options.get("report", True):
            typer.echo(f"Start with {out / 'report.html'}")
    if not result.converged:
        raise typer.Exit(NOT_CONVERGED)
