"""`ogive.link`"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from ogive.data.frames import is_pandas, like_input
from ogive.data.labels import escape_formulas
from ogive.data.roles import matching
from ogive.errors import InputError, listing
from ogive.linking.chain import Chain
from ogive.linking.constants import METHODS
from ogive.linking.sources import load_sources, scale_of
from ogive.linking.tables import chain_tables
from ogive.new_files import write_new
from ogive.results.summary import account, table_cells


@dataclass(frozen=True, eq=False, repr=False)
class Linking:
    """Calibrations on the first one's scale. The last three tables need fits, not item tables."""

    method: str
    tables: Mapping[str, pl.DataFrame]
    notes: tuple[str, ...]
    pandas: bool = False

    @property
    def constants(self) -> Any:
        """θ on the first scale is slope × θ + intercept. The errors are linking errors."""
        return self.table("constants")

    @property
    def items(self) -> Any:
        return self.table("items")

    @property
    def anchors(self) -> Any:
        return self.table("anchors")

    @property
    def population(self) -> Any:
        return self.table("population")

    @property
    def growth(self) -> Any:
        return self.table("growth")

    @property
    def scores(self) -> Any:
        return self.table("scores")

    def table(self, name: str) -> Any:
        if name not in self.tables:
            raise InputError(f"There is no table {name}: link saved fits, not item tables, for it.")
        return like_input(self.tables[name], self.pandas)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a CSV file for each table. Replaces no file."""
        tables = {Path(folder, f"{name}.csv"): table for name, table in self.tables.items()}
        write_new({path: escape_formulas(table).write_csv for path, table in tables.items()})

    def __repr__(self) -> str:
        sections = [
            (name.title(), table_cells(self.tables[name]))
            for name in ("constants", "population", "growth")
            if len(self.tables.get(name, ()))
        ]
        heading = f"Linked by {self.method}: θ on the first scale = slope × θ + intercept"
        return account([heading], sections, self.notes)


def link(
    calibrations: Any,
    *,
    method: str = "stocking-lord",
    anchors: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    spread: float = 1.0,
) -> Linking:
    """Put separate calibrations on the first one's scale, each through the one before it.

    `calibrations` is a list, or a mapping from names, of fits, saved fits' folders or item tables.
    The keywords are the options of `ogive link --help`.
    """
    if method not in METHODS:
        raise InputError(f"No way to link is called {method!r}. Use {', '.join(METHODS)}.")
    if not 0.1 <= spread <= math.inf:
        raise InputError(f"--spread is {spread}. The least is 0.1.")
    sources = load_sources(calibrations)
    names = list(dict.fromkeys(name for source in sources for name in source.items))
    allowed = _chosen(names, anchors or "*", "--anchors") - _chosen(names, ignore, "--ignore")
    scales = dict.fromkeys(scale_of(item) for source in sources for item in source.items.values())
    if cut_off := [scale or "(none)" for scale in scales if not sources[0].on(scale)]:
        raise InputError(
            f"{sources[0].name} has no item on scale {listing(cut_off)}, so it cannot set that "
            "scale. Give the scales the same names in every calibration."
        )
    chains = [Chain(sources, scale, allowed, method, spread) for scale in scales]
    by_chain = [chain_tables(chain) for chain in chains]
    tables = {
        name: pl.concat([each[name] for each in by_chain if name in each], how="diagonal_relaxed")
        for name in dict.fromkeys(name for each in by_chain for name in each)
    }
    notes = [note for chain in chains for note in chain.notes]
    notes += [f"{s.name} did not converge." for s in sources if s.fit and not s.fit.converged]
    given = calibrations.values() if isinstance(calibrations, Mapping) else calibrations
    pandas = any(is_pandas(each) or getattr(each, "pandas", False) is True for each in given)
    return Linking(method, tables, tuple(notes), pandas)


def _chosen(names: list[str], patterns: object, option: str) -> set[str]:
    matched, idle = matching(names, patterns)
    if idle:
        raise InputError(f"{option} {listing(idle)} matches none of the items: {listing(names)}.")
    return matched
