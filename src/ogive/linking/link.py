"""`ogive.link`"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from ogive.data.labels import escape_formulas
from ogive.data.tables.frames import is_pandas
from ogive.data.tables.roles import matching
from ogive.data.tables.sources import is_path
from ogive.errors import InputError, listing
from ogive.findings import Finding, texts
from ogive.keywords import suggesting
from ogive.linking.chain import LinkChain, LinkOptions
from ogive.linking.constants import BY_MOMENTS, METHODS
from ogive.linking.linked_items import item_tables
from ogive.linking.record import RECORD, LinkRecord
from ogive.linking.sources import Source, load_sources
from ogive.linking.tables import chain_tables, stack
from ogive.new_files import write_new
from ogive.results.notebook import Displayed
from ogive.results.reporting_scale import (
    CONSTANT_COLUMNS,
    Constants,
    reference_moments,
    settled_constants,
    with_scaled,
)
from ogive.results.row_labels import like_rows
from ogive.results.summary import account, table_cells


@dataclass(frozen=True, eq=False, repr=False)
class Linking(Displayed):
    """Calibrations on the first one's scale. The last three tables need fits, not item tables."""

    method: str
    tables: Mapping[str, pl.DataFrame]
    notes: tuple[str, ...]
    _record: LinkRecord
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
        return like_rows(self.tables[name], None, self.pandas)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a CSV file for each table, and link.json for equating. Replaces no file."""
        tables = {Path(folder, f"{name}.csv"): table for name, table in self.tables.items()}
        writers = {path: escape_formulas(table).write_csv for path, table in tables.items()}
        write_new({**writers, Path(folder, RECORD): self._record.write})

    def __repr__(self) -> str:
        sections = [
            (name.title(), table_cells(self.tables[name]))
            for name in ("constants", "population", "growth")
            if len(self.tables.get(name, ()))
        ]
        heading = f"Linked by {self.method}: θ on the first scale = slope × θ + intercept"
        return account([heading], sections, self.notes)


@suggesting
def link(
    calibrations: Any,
    *,
    method: str = "stocking-lord",
    anchors: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    spread: float = 1.0,
    scale: str | Sequence[float] | None = None,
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
    constants, remarks = _reporting_scale(sources, scale)
    names = Counter(name for source in sources for name in source.items)
    allowed = {name for name in names if names[name] > 1}
    if anchors is not None:
        allowed = _chosen([name for name in names if name in allowed], anchors, "--anchors")
    crossed = [name for source in sources for name, i in source.items.items() if i.is_crossed]
    crossed = [name for name in dict.fromkeys(crossed) if name in allowed]
    allowed -= {*_chosen(list(names), ignore, "--ignore"), *crossed}
    scales = dict.fromkeys(item.scale for source in sources for item in source.items.values())
    if cut_off := [name or "(none)" for name in scales if not sources[0].on(name)]:
        raise InputError(
            f"{sources[0].name} has no item on scale {listing(cut_off)}, so it cannot set that "
            "scale. Give the scales the same names in every calibration."
        )
    choice = LinkOptions(allowed, anchors is not None, method, spread)
    chains = [LinkChain(sources, name, choice) for name in scales]
    by_chain = [chain_tables(chain) for chain in chains]
    tables = {
        name: stack([each[name] for each in by_chain if name in each])
        for name in dict.fromkeys(name for each in by_chain for name in each)
    }
    items, item_notes = item_tables(sources, chains)
    notes = [note for chain in chains for note in chain.notes] + item_notes
    if crossed:
        text = f"Not anchors, since each measures several scales: {listing(crossed)}."
        notes.append(Finding.note("not_anchors", text))
    notes += _unused(sources, chains, choice) + _lone_groups(tables) + remarks
    notes += [
        Finding.serious("not_converged", f"{s.name} did not converge.")
        for s in sources
        if s.fit and not s.fit.converged
    ]
    notes += [
        Finding.warning(
            "no_errors",
            f"{s.name} has no standard errors, so those of its means are only SD/√n, and too "
            "small.",
        )
        for s in sources
        if s.fit
        and not s.fit.facts.standard_errors
        and len(s.fit.tables["population"]) > len(chains)
    ]
    notes += [
        Finding.warning(
            "no_errors",
            f"The error of the mean of {s.name} leaves out its sampling design, and is too small. "
            "That needs standard errors and up to 1,000 parameters: fit the years together.",
        )
        for s in sources
        if any(math.isnan(s.origin_error(name)) for name in scales)
    ]
    given = calibrations.values() if isinstance(calibrations, Mapping) else calibrations
    notes += _earlier_links(given, sources)
    pandas = any(is_pandas(each) or getattr(each, "pandas", False) is True for each in given)
    tables = {name: with_scaled(name, table, constants) for name, table in tables.items()}
    for name, table in items.items():  # a later calibration's constants held on its own θ
        tables[name] = with_scaled("items", table.drop(CONSTANT_COLUMNS), constants)
    record = LinkRecord(chains, items["items"], method, spread)
    return Linking(method, tables, texts(notes), record, pandas)


def _reporting_scale(sources: Sequence[Source], scale: object) -> tuple[Constants, list[Finding]]:
    """The first calibration's, since the results are on its θ, or else that of --scale."""
    first = sources[0]
    names = dict.fromkeys(n for item in first.items.values() for n in (item.scale, *item.further))
    moments = {
        name: reference_moments(first.fit, first.fit.calibration.dimensions.index(name))
        if first.fit
        else (0.0, 1.0)
        for name in names
    }
    constants, notes = settled_constants(scale, moments, first.constants)
    if not constants and (later := [own.name for own in sources if own.constants]):
        text = (
            f"The reporting scale of {listing(later)} is left out: the results are on the θ of "
            f"{first.name}, which has none. Set one with --scale."
        )
        notes.append(Finding.note("kept_scale", text))
    return constants, notes


def _earlier_links(given: Iterable[Any], sources: Sequence[Source]) -> list[Finding]:
    """A note on each link that stands in for its calibrations."""
    text = (
        "{} is a link, of which only the items are used. For growth since its calibrations, with "
        "the errors of every link, list those in its place."
    )
    return [
        Finding.note("earlier_link", text.format(source.name))
        for each, source in zip(given, sources, strict=True)
        if isinstance(each, Linking) or (is_path(each) and Path(each, RECORD).is_file())
    ]


def _chosen(names: list[str], patterns: object, option: str) -> set[str]:
    matched, idle = matching(names, patterns)
    if idle:
        items = "shared items" if option == "--anchors" else "items"
        raise InputError(f"{option} {listing(idle)} matches none of the {items}: {listing(names)}.")
    return matched


def _unused(
    sources: Sequence[Source], chains: Sequence[LinkChain], choice: LinkOptions
) -> list[Finding]:
    """Notes on what was given and had no part in any link."""
    notes = []
    used = {name for chain in chains for link in chain.links for name in link.without}
    scales: dict[str, set[str | None]] = {}
    for source in sources:
        for name in (name for name in source.items if name in choice.allowed):
            scales.setdefault(name, set()).add(source.items[name].scale)
    if crossed := [name for name in scales if len(scales[name]) > 1]:
        notes.append(
            Finding.warning(
                "not_anchors",
                f"Not anchors where their dimensions differ: {listing(crossed)}.",
                crossed,
            )
        )
    if choice.named and (idle := [name for name in scales if name not in used]):
        notes.append(
            Finding.warning(
                "idle_option",
                f"--anchors names {listing(idle)}, which serve in no link. Each calibration is "
                "linked only to the latest earlier one with which it shares a usable anchor.",
                idle,
            )
        )
    if choice.spread != 1 and choice.method in BY_MOMENTS:
        notes.append(
            Finding.note(
                "idle_option",
                f"{choice.method} matches no curves, so --spread changes only the misfits.",
            )
        )
    return notes


def _lone_groups(tables: Mapping[str, pl.DataFrame]) -> list[Finding]:
    """A note on the groups whose change cannot be given."""
    if "population" not in tables or tables["population"]["calibration"].n_unique() < 2:
        return []
    paired = set(tables["growth"]["group"])
    rows = tables["population"].select("group", "calibration").unique(maintain_order=True).rows()
    lone = [f"{'everyone' if g is None else g} in {name}" for g, name in rows if g not in paired]
    note = f"No growth is given for {listing(lone)}: no other calibration has a group of that name."
    return [Finding.note("unpaired", note)] if lone else []
