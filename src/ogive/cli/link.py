"""ogive link"""

from pathlib import Path
from typing import Annotated

import typer

import ogive


def link(
    calibrations: Annotated[
        list[Path], typer.Argument(help="Saved fits or item tables, earliest first.")
    ],
    method: Annotated[
        str, typer.Option(help="mean-mean, mean-sigma, haebara or stocking-lord.", metavar="NAME")
    ] = "stocking-lord",
    anchors: Annotated[
        str | None, typer.Option(help="Names or globs. Default: all shared items.", metavar="NAMES")
    ] = None,
    ignore: Annotated[
        str | None, typer.Option(help="Shared items that are not anchors.", metavar="NAMES")
    ] = None,
    spread: Annotated[
        float,
        typer.Option(help="Match curves over this many times the population's SD.", metavar="X"),
    ] = 1.0,
    scale: Annotated[
        str | None,
        typer.Option(
            help="The first one's reported mean and SD, if it has none.", metavar="MEAN,SD"
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the tables here.", metavar="FOLDER")
    ] = None,
) -> None:
    """Put separate calibrations on the first one's scale."""
    linking = ogive.link(
        calibrations, method=method, anchors=anchors, ignore=ignore, spread=spread, scale=scale
    )
    if out is not None:
        linking.save(out)
    typer.echo(repr(linking) + f"\n\nResults are in {out}" * (out is not None))
