"""`ogive.check`: everything that a fit would read and check, without fitting."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import TextWrapper
from typing import Any

import numpy as np
import polars as pl

from ogive.compute.threads import ALONE, start_workers
from ogive.data.covariates.formula import formula_columns, parse_formula
from ogive.data.read import read_responses
from ogive.data.responses import Responses
from ogive.data.tables.frames import is_pandas, like_input
from ogive.data.tables.role_values import with_role_columns
from ogive.diagnostics.checking.classical import item_statistics
from ogive.diagnostics.checking.design_tables import anchors, presence
from ogive.diagnostics.checking.text import table_lines
from ogive.errors import InputError, listing, printable
from ogive.estimation.setup import check_options, design_for, identified
from ogive.findings import Finding, texts
from ogive.model.identification import linked_axes
from ogive.model.rater_links import link_findings
from ogive.model.stated_prior import parse_prior
from ogive.options import Options
from ogive.results.notebook import as_html
from ogive.results.summary import table_cells

_BULLET = TextWrapper(
    100,
    initial_indent="  - ",
    subsequent_indent="    ",
    break_on_hyphens=False,
    break_long_words=False,
)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """A description of the data. The tables are pandas frames if pandas came in."""

    counts: dict[str, int]  # persons, items, dimensions, waves, groups and answers
    connected: bool | None  # shared items chain all waves and groups; None if nothing can be fitted
    findings: tuple[str, ...]
    refusal: str | None  # why a fit would refuse this design
    tables: Mapping[str, pl.DataFrame]
    pandas: bool = False
    _usage: tuple[str, ...] = ()  # the columns that were not used, and what the weights leave

    @property
    def waves(self) -> Any:
        """A row per group and wave: persons present, and those who were new, returned or left."""
        return like_input(self.tables["waves"], self.pandas)

    @property
    def anchors(self) -> Any:
        """A row per scale and pair of waves: the items and persons that they share."""
        return like_input(self.tables["anchors"], self.pandas)

    @property
    def items(self) -> Any:
        """A row per item: counts, mean, SD, facility and item-rest correlation."""
        return like_input(self.tables["items"], self.pandas)

    def text(self, every_row: bool = False) -> str:
        sizes = (f"{n:,} {name if n != 1 else name[:-1]}" for name, n in self.counts.items())
        links = {True: "; connected", False: "; NOT CONNECTED", None: ""}[self.connected]
        lines = [", ".join(sizes) + links]
        for sentence in map(printable, self._usage):
            lines += _BULLET.wrap(sentence)
        presence = self.tables["waves"]
        if self.counts["waves"] == 1:
            presence = presence.drop("new", "returned", "left")
        if len(presence) > 1:
            lines += table_lines("Persons with answers", presence, every_row)
        lines += table_lines("Shared between waves", self.tables["anchors"], every_row)
        lines += table_lines("Items", self.tables["items"].drop("note"), every_row)
        lines += ["", "Findings" if self.findings else "No findings."]
        for finding in map(printable, self.findings):
            lines += _BULLET.wrap(finding)
        return "\n".join(lines)

    def __repr__(self) -> str:
        verdict = "" if self.refusal is None else f"\n\nA fit would be refused. {self.refusal}"
        return self.text() + printable(verdict)

    def _repr_html_(self) -> str:
        titles = {
            "waves": "Persons with answers",
            "anchors": "Shared between waves",
            "items": "Items",
        }
        tables = ((titles[name], table) for name, table in self.tables.items() if len(table))
        sections = [(title, table_cells(table, 60)) for title, table in tables]
        refused = [self.refusal] if self.refusal else []
        lists = {"Findings": self.findings, "A fit would be refused": refused}
        return as_html([self.text().partition("\n")[0], *self._usage], sections, lists)


def check(source: Any, **options: Any) -> Check:
    """Describe answers and what is doubtful in them. Takes the sources and options of `fit`.

    Data that cannot be read without a guess raise InputError, as they do in `fit`.
    """
    source, settings = with_role_columns(source, Options(**options))
    check_options(settings)
    formula = parse_formula(settings.regress, settings.time)
    covariates = formula_columns(formula, settings.time)
    with start_workers(settings.threads) as workers:
        responses = read_responses(
            source,
            settings,
            workers,
            covariates=covariates,
            time=settings.time,
            condition=settings.condition,
        )
        ratings = responses.ratings
        items = item_statistics(responses.ratings_as_persons() if ratings else responses, workers)
    connected, remarks, refusal = _try_design(responses, settings)
    return Check(
        counts={
            "persons": len(responses.persons),
            "items": len(responses.items),
            "dimensions": len(responses.dimensions),
            "waves": len(responses.waves),
            "groups": len(responses.groups),
            **({"raters": len(ratings.labels), "ratings": len(ratings.rater)} if ratings else {}),
            "answers": len(responses.item),
        },
        tables={"waves": presence(responses), "anchors": anchors(responses), "items": items},
        pandas=is_pandas(source),
        connected=connected,
        findings=texts((*responses.findings, *remarks)),
        refusal=refusal,
        _usage=texts(responses.usage),
    )


def _try_design(
    responses: Responses, settings: Options
) -> tuple[bool | None, list[Finding], str | None]:
    connected, remarks = None, []
    try:
        design = design_for(responses, settings, ALONE)
        connected = len(np.unique(linked_axes(design))) == len(np.unique(design.axis_dimension))
        set_aside: dict[str, list[str]] = {}
        for at in np.flatnonzero(~design.used).tolist():
            set_aside.setdefault(design.set_aside_note(at), []).append(responses.items[at].name)
        remarks = [
            Finding.warning("set_aside", f"{listing(names)}: {note}.", names)
            for note, names in set_aside.items()
        ]
        identified(design, settings, ALONE)
        if responses.ratings:
            remarks += link_findings(design, parse_prior(settings.prior).draws_items)
    except InputError as error:
        return connected, remarks, str(error)
    return connected, remarks, None
