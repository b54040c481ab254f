"""`ogive.invariance`: whether the items measure alike in all groups and waves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from shlex import quote
from typing import Any

import polars as pl

from ogive.analyses.invariance_models import Entry, Models, analysis_of
from ogive.analyses.partial_invariance import Search, search
from ogive.compute.threads import start_workers
from ogive.data.labels import escape_formulas
from ogive.data.tables.frames import like_input
from ogive.data.tables.role_values import with_role_columns
from ogive.diagnostics.discoveries import LEVEL
from ogive.diagnostics.findings import slope_findings
from ogive.errors import listing
from ogive.findings import texts
from ogive.front import Fit
from ogive.new_files import write_new
from ogive.options import Options
from ogive.progress import progress_display
from ogive.results.notebook import Displayed
from ogive.results.overall_fit import is_close, misfits, overall_fit
from ogive.results.summary import account, table_cells
from ogive.results.wording import main_rows

_INDICES = ("rmsea", "cfi", "srmsr")
_TEST = {"chi2": pl.Float64, "df": pl.Float64, "p": pl.Float64}
_SIZES = ("from", "to", "shift", "slope_change", "points", "points_se", "ets")
_DOUBTS = ("not_converged", "undetermined")
FILES = ("invariance", "partial", "released", "means")


@dataclass(frozen=True, eq=False, repr=False)
class MeasurementInvariance(Displayed):
    """The tables are pandas frames if pandas came in."""

    across: str
    tables: Mapping[str, pl.DataFrame]
    fit: Fit  # the scalar model, less what the search released
    free: tuple[str, ...]  # the entries of --free that give that fit
    notes: tuple[str, ...]

    @property
    def table(self) -> Any:
        """The configural, metric and scalar models, each tested against the one above."""
        return like_input(self.tables["invariance"], self.fit.pandas)

    @property
    def partial(self) -> Any:
        """The model after each step of the search, tested against the configural one."""
        return like_input(self.tables["partial"], self.fit.pandas)

    @property
    def items(self) -> Any:
        """What each step released, and how large the difference was."""
        return like_input(self.tables["released"], self.fit.pandas)

    @property
    def means(self) -> Any:
        """The populations' means before and after the search."""
        return like_input(self.tables["means"], self.fit.pandas)

    @property
    def released(self) -> list[str]:
        """The items' names, the clearest first."""
        return self.tables["released"]["item"].unique(maintain_order=True).to_list()

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a CSV file for each table. Replaces no file."""
        tables = {Path(folder, f"{name}.csv"): table for name, table in self.tables.items()}
        write_new({path: escape_formulas(table).write_csv for path, table in tables.items()})

    def __repr__(self) -> str:
        unshown = "aic", "srmsr", "adjustment"
        shown = {"Each model against the one above": self.tables["invariance"].drop(unshown)}
        if self.released:
            shown |= {
                "Released": self.tables["released"],
                "Partial models against the configural": self.tables["partial"].drop(unshown),
            }
        shown["Means"] = self.tables["means"].drop(() if self.released else "^partial.*$")
        sections = [(title, table_cells(_rounded(table))) for title, table in shown.items()]
        return account([f"Invariance across {self.across}"], sections, self.notes)


def _rounded(table: pl.DataFrame) -> pl.DataFrame:
    """Large figures need one decimal, and degrees of freedom mostly none."""
    forms = {"loglik": ",.1f", "bic": ",.1f", "chi2": ",.1f", "df": ".4g"}
    return table.with_columns(
        pl.Series(name, [None if x is None else format(x, form) for x in table[name]], pl.String)
        for name, form in forms.items()
        if name in table
    )


def invariance(data: Any, *, across: str | None = None, **options: Any) -> MeasurementInvariance:
    """Test configural, metric and scalar invariance, and search for partial invariance.

    `across` is groups, waves or both, and by default whichever the data have. `data` and the other
    keywords are those of `ogive.fit`. Every anchor is kept, whatever `drift` says.
    """
    data, settings = with_role_columns(data, Options(**options))
    settings.refuse_rater("invariance")
    with progress_display(settings.progress) as progress, start_workers(settings.threads) as pool:
        models = Models(data, settings, across, pool, progress)
        metric, configural = models.metric, models.configural
        fits = {"configural": configural, "metric": metric, "scalar": models.scalar}
        found, notes = search(models), list[str]()
        progress("Computing the fit indices")
        above = zip(fits.items(), (None, configural, metric), strict=True)
        table = _table(models, [(*own, larger) for own, larger in above], notes)
        steps = [(f"partial {n}", fit, configural) for n, fit in enumerate(found.fits, start=1)]
        partial = _table(models, steps, notes)
    final = [models.scalar, *found.fits][-1]
    free = (*models.stated, *map(str, found.entries))
    tables = table, partial, _released(found), _means(models.scalar, final)
    said = [*_verdicts(table, partial, found, free), *notes, *_remarks(models, fits)]
    by_name = dict(zip(FILES, tables, strict=True))
    return MeasurementInvariance(models.across, by_name, final, free, tuple(dict.fromkeys(said)))


def _table(
    models: Models, named: Sequence[tuple[str, Fit, Fit | None]], notes: list[str]
) -> pl.DataFrame:
    """A row for each name, fit and larger fit. Adds to the notes why a cell is empty."""
    rows = []
    for name, fit, larger in named:
        test, remarks = models.test(fit, larger) if larger else (None, [])
        notes += [f"{name.capitalize()} model: {each[0].lower()}{each[1:]}" for each in remarks]
        ratio = (test.statistic, test.df, test.p_value) if test else (None,) * 3
        if (overall := overall_fit(fit)) is None:
            notes.append(f"No fit indices: {fit.diagnostics.remark('model_fit')}")
        indices = map((overall or {}).get, _INDICES)
        criteria = fit.facts.free_parameters, fit.loglik, fit.aic, fit.bic
        rows.append((name, *criteria, *ratio, *indices, test and test.adjustment))
    numbers = dict.fromkeys(("loglik", "aic", "bic", *_TEST, *_INDICES), pl.Float64)
    schema = {"model": pl.String, "parameters": pl.Int64, **numbers, "adjustment": pl.String}
    return pl.DataFrame(rows, schema, orient="row")


def _released(found: Search) -> pl.DataFrame:
    """The sizes are those in the drift or DIF table of the fit before each step."""
    rows = []
    for step, (fit, entries) in enumerate(found.steps, start=1):
        for entry in entries:
            rows.append((step, entry.item, entry.by, entry.kinds, *_sizes(fit, entry)))
    schema: dict[str, Any] = {"step": pl.Int64}
    schema |= dict.fromkeys(("item", "by", "parameters", "from", "to"), pl.String)
    schema |= dict.fromkeys(_SIZES[2:-1], pl.Float64) | {"ets": pl.String}
    return pl.DataFrame(rows, schema, orient="row")


def _sizes(fit: Fit, entry: Entry) -> tuple[Any, ...]:
    table = fit.diagnostics.get("drift" if entry.by == "wave" else "dif")
    if table is None or "+" in entry.by:  # no one pair of waves or groups describes that
        return (None,) * len(_SIZES)
    ends = pl.col(f"from_{entry.by}", f"to_{entry.by}").cast(pl.String)
    return table.filter(item=entry.copy).select(ends, *_SIZES[2:]).row(0)


def _means(scalar: Fit, final: Fit) -> pl.DataFrame:
    before, after = (main_rows(fit, "population") for fit in (scalar, final))
    assert before is not None and after is not None
    keys = ["group", "dimension", "wave"]
    return before.select(*keys, scalar="mean", scalar_se="mean_se").join(
        after.select(*keys, partial="mean", partial_se="mean_se"),
        keys,
        nulls_equal=True,
        maintain_order="left",
    )


def _verdicts(
    table: pl.DataFrame, partial: pl.DataFrame, found: Search, free: tuple[str, ...]
) -> Iterator[str]:
    levels = {"slopes": table["p"][1], "thresholds": table["p"][2]}
    if differ := [name for name, p in levels.items() if p is not None and p < LEVEL]:
        yield f"The {' and the '.join(differ)} differ beyond chance."
    elif levels["thresholds"] is not None:
        yield "No ratio test rejects invariance at the 5% level."
    if found.entries:
        left = partial["p"][-1]
        names = listing(dict.fromkeys(entry.item for entry in found.entries))
        rest = "no further difference shows" if left and left >= LEVEL else "differences remain"
        yield f"With {names} released" + (f", {rest}." if left is not None else ".")
        yield (
            f"To fit that model, add --drift keep --free {quote(','.join(free))} to ogive fit. "
            "The data chose those items, so its p-value is too large."
        )
    if found.ending:
        yield found.ending


def _remarks(models: Models, fits: Mapping[str, Fit]) -> Iterator[str]:
    if (row := overall_fit(fits["configural"])) and misfits(row) and not is_close(row):
        yield (
            "The configural model itself fits poorly, so part of any difference may come from "
            "that. The findings of ogive fit point to the cause."
        )
    if fits["metric"] is fits["configural"]:
        yield "No item has a slope of its own, so the metric model is the configural one."
    if repeats := models.scalar.facts.repeats:
        yield f"Repeated items, in every model: {repeats}."
    for name, fit in fits.items():
        doubts = (own for own in fit.facts.findings if own.kind in _DOUBTS)
        yield from (f"{name.capitalize()} model: {text}" for text in texts(doubts))
    loose = analysis_of(fits["configural"])
    if held := [loose.design.responses.items[at].name for at in sorted(loose.estimates.held)]:
        yield (
            f"{listing(held)}: no finite estimate in the configural model, as where nobody chose "
            "an answer. A weak prior holds such items, so the tests are rough."
        )
    yield from texts(slope_findings(models.scalar))
    said = *_DOUBTS, "reversed_item", "weak_item"
    yield from texts(own for own in models.scalar.facts.findings if own.kind not in said)
