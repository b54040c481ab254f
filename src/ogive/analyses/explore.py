"""`ogive.explore`"""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import polars as pl

from ogive import api
from ogive.analyses.factor_count import (
    FEWEST_ITEMS,
    MOST_CORRELATION,
    Parallel,
    fewest_items,
    largest_correlation,
    parallel_analysis,
    suggestion,
)
from ogive.data.labels import join_labels, split_option
from ogive.data.tables.frames import like_input
from ogive.errors import InputError, listing
from ogive.estimation.rotating import RIVAL_ROTATION
from ogive.estimation.setup import check_options
from ogive.front import Fit
from ogive.model.exploratory import most_factors
from ogive.new_files import FileSet, Writer
from ogive.options import MOST_FACTORS, Options
from ogive.results.loading_table import SALIENT, is_salient, loading_matrix
from ogive.results.notebook import Displayed
from ogive.results.saved_fit import write_table
from ogive.results.summary import account, table_cells
from ogive.results.wording import counted, table_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ITEM_TABLE, FIGURE = "item_table.csv", "loadings.svg"
_FILES = ("factors.csv", "loadings.csv", "correlations.csv", ITEM_TABLE, FIGURE)
_OF_ONE_TRAIT = ("reversed_item", "weak_item", "no_common_trait")  # findings that assume it


@dataclass(frozen=True, eq=False, repr=False)
class Exploration(Displayed):
    """Exploratory fits with different numbers of factors, and the number to go on with."""

    fits: Mapping[int, Fit]
    suggested: int
    parallel: int | None  # the number by parallel analysis
    notes: tuple[str, ...]
    _table: pl.DataFrame
    _inputs: tuple[object, ...]

    @property
    def table(self) -> Any:
        """A row for each number of factors."""
        return like_input(self._table, self._chosen.pandas)

    @property
    def loadings(self) -> Any:
        """Those of the suggested solution."""
        return self._chosen.loadings

    @property
    def item_table(self) -> Any:
        """For the confirmatory fit, with each item on its main factor."""
        return like_input(_item_table(self._chosen), self._chosen.pandas)

    @property
    def _chosen(self) -> Fit:
        return self.fits[self.suggested]

    def figure(self) -> "Figure":
        """The suggested solution's standardised loadings."""
        from ogive.plots.factors import loadings

        return loadings(self._chosen)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the tables and the figure. Only an earlier exploration's files are replaced."""
        chosen = self._chosen.tables
        tables = self._table, chosen["loadings"], chosen["correlations"], _item_table(self._chosen)
        writers: list[Writer] = [*(partial(write_table, table) for table in tables), self._draw]
        content = {"suggested": self.suggested, "parallel": self.parallel, "notes": self.notes}
        files_in(folder, self._inputs).write(dict(zip(_FILES, writers, strict=True)), content)

    def _draw(self, file: BinaryIO) -> None:
        from matplotlib import rc_context

        with (
            rc_context({"svg.fonttype": "none", "svg.hashsalt": "ogive"}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer has its own fonts
            self.figure().savefig(file, format="svg", metadata={"Date": None}, bbox_inches="tight")

    def __repr__(self) -> str:
        fit, matrix = self._chosen, loading_matrix(self._chosen, by_factor=True)
        headlines = [
            f"{counted(fit.facts.persons, 'person')}, {counted(len(matrix), 'item')}",
            f"Suggested: {counted(self.suggested, 'factor')}"
            + f". Parallel analysis finds {self.parallel}" * (self.parallel is not None),
        ]
        rounded = pl.col("loglik", "aic", "bic").round(1).cast(pl.String)
        cells = [matrix.columns]
        for name, *row in matrix.rows():
            cells.append(
                [name, *(f"{x:.2f}" * bool(is_salient(x) or x == max(row, key=abs)) for x in row)]
            )
        title = f"Standardised loadings: each item's largest, and any others from {SALIENT}"
        sections = [
            ("Fits", table_cells(self._table.with_columns(rounded), MOST_FACTORS)),
            (title, cells),
        ]
        return account(headlines, sections, self.notes)


def files_in(folder: str | PathLike[str], inputs: Iterable[object]) -> FileSet:
    """An exploration's set of files, or a refusal of the folder."""
    files = FileSet(Path(folder), "explore", "explore.json", tuple(inputs))
    files.check(_FILES)
    return files


def inputs_of(data: Any, options: Mapping[str, Any]) -> tuple[object, ...]:
    """The files that are read, and so must never be replaced."""
    own = data.values() if isinstance(data, Mapping) else data if isinstance(data, list) else [data]
    named = [*own, *map(options.get, ("item_table", "key", "persons_table"))]
    return tuple(each for each in named if isinstance(each, str | PathLike))


def explore(data: Any, factors: str | int | Iterable[int] = "1-6", **options: Any) -> Exploration:
    """Fit each number of factors, as in '1-6' or [2, 4], and suggest one.

    `data` and the keywords are those of `ogive.fit`. The fits have no standard errors unless
    `se=True`.
    """
    counts, fits, notes = _counts(factors), dict[int, Fit](), list[str]()
    # One factor must not differ from the others by a prior, or any by an anchor that it released.
    options = options | {"prior": options.get("prior") or "none", "drift": "keep"}
    options = {"se": False, "report": False} | options
    if options.get("rotation") in ("bifactor", "target") or options.get("scheduler"):
        flag = "--scheduler" if options.get("scheduler") else f"--rotation {options['rotation']}"
        raise InputError(f"explore cannot use {flag}. Give it to `ogive fit --factors N`.")
    Options(**options).refuse_rater("explore")
    check_options(Options(**options, factors=counts[-1]))
    for count in counts:
        items = {i.source for fit in fits.values() for i in fit.calibration.items if i.fixed}
        if items and count > (most := most_factors(len(items))):
            notes.append(f"{len(items)} items can show {counted(most, 'factor')} at most.")
            break
        unrotated: dict[str, Any] = {"rotation": Options.rotation} if count == 1 else {}
        try:
            fits[count] = api.fit(data, **options | unrotated, factors=count)
        except InputError as refusal:
            if max(fits, default=0) < 2:
                raise
            notes.append(f"{count} factors and more were not fitted. {refusal}")
            break
    first, suggested = fits[counts[0]].analysis, suggestion(fits)
    parallel = parallel_analysis(first) if first else None
    notes = [*_on_the_count(fits, suggested, parallel), *_on_items(fits[suggested]), *notes]
    notes += [
        each.text
        for each in (first.design.responses.findings if first else ())
        if each.kind not in (*_OF_ONE_TRAIT, RIVAL_ROTATION)
    ]
    notes += [each.text for each in fits[suggested].facts.findings if each.kind == RIVAL_ROTATION]
    return Exploration(
        fits,
        suggested,
        parallel.count if parallel else None,
        tuple(notes),
        _table(fits, parallel),
        inputs_of(data, options),
    )


def _counts(factors: str | int | Iterable[int]) -> list[int]:
    counts = set[int]()
    for part in split_option(factors) or [""]:
        found = re.fullmatch(r"(\d{1,3})(?: *- *(\d{1,3}))?", part)
        low, high = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= low <= high <= MOST_FACTORS:
            raise InputError(
                f"--factors cannot use {part!r}. Give numbers from 1 to {MOST_FACTORS}, as in 1-6 "
                "or 2,4."
            )
        counts.update(range(low, high + 1))
    return sorted(counts)


def _table(fits: Mapping[int, Fit], parallel: Parallel | None) -> pl.DataFrame:
    rows = []
    for count, fit in fits.items():
        overall = table_of(fit, "model_fit")
        rows.append(
            {
                "factors": count,
                "loglik": fit.loglik,
                "parameters": fit.facts.free_parameters,
                "aic": fit.aic,
                "bic": fit.bic,
                **{
                    name: None if overall is None else overall[name][0] for name in ("rmsea", "cfi")
                },
                "eigenvalue": parallel and float(parallel.eigenvalues[count - 1]),
                "by_chance": parallel and float(parallel.chance[count - 1]),
                "fewest_items": fewest_items(fit),
                "correlation": largest_correlation(fit),
            }
        )
    whole = "factors", "parameters", "fewest_items"
    return pl.DataFrame(rows, {name: pl.Int64 if name in whole else pl.Float64 for name in rows[0]})


def _on_the_count(
    fits: Mapping[int, Fit], suggested: int, parallel: Parallel | None
) -> Iterator[str]:
    if stuck := [count for count, fit in fits.items() if not fit.converged]:
        yield f"The fit did not converge with {listing(stuck)} factors, so its figures are rough."
    loglik = {count: fit.loglik or 0.0 for count, fit in fits.items()}
    if worse := [more for less, more in pairwise(fits) if loglik[more] < loglik[less] - 1]:
        yield (
            f"With {listing(worse)} factors the log-likelihood falls, so that fit differs in more "
            "than its factors. With waves, give --repeats to treat the repeated items alike."
        )
    if (lowest := min(fits, key=lambda count: fits[count].bic or np.inf)) != suggested:
        cause = (
            f"one of them is the main factor of fewer than {FEWEST_ITEMS} items"
            if fewest_items(fits[lowest]) < FEWEST_ITEMS
            else f"two of them correlate above {MOST_CORRELATION}"
        )
        yield f"BIC is lowest with {lowest} factors, but {cause}."
    elif suggested == max(fits) > 1:
        yield f"No fit had more than {suggested} factors, so the data may hold more."
    if parallel is None:
        yield "There is no parallel analysis, since some pairs of items were not asked together."
    elif parallel.count != suggested:
        cure = "Read the loadings of both solutions, and let the items' content decide."
        if parallel.count < suggested:
            cure = f"It passes over small or closely related ones. {cure}"
        elif parallel.count not in fits:
            cure = "Add that number to --factors."
        yield f"Parallel analysis finds {counted(parallel.count, 'factor')}. {cure}"


def _on_items(fit: Fit) -> Iterator[str]:
    matrix = loading_matrix(fit)
    salient = is_salient(matrix.drop("item").to_numpy()).sum(axis=1)
    if weak := listing(matrix["item"].filter(salient == 0)):
        yield f"No loading reaches {SALIENT} for {weak}. Consider leaving such items out."
    if crossed := listing(matrix["item"].filter(salient > 1)):
        yield (
            f"Loadings of {SALIENT} or more on several factors: {crossed}. The item table names "
            "only the largest; F1+F2 there would give an item two."
        )


def _item_table(fit: Fit) -> pl.DataFrame:
    """It keeps each item's model and coding, and reverses those that run against their factor."""
    assert fit.analysis is not None
    turned, rows = fit.analysis.design.responses.reversed_items, dict[str, dict[str, str | None]]()
    for item in fit.calibration.items:
        back, is_negative = -1 if item.source in turned else 1, item.fixed.get("a", 0) < 0
        cells = {
            "item": item.source,
            "dimension": fit.calibration.dimensions[item.dimensions[0]] or "F1",
            "reverse": "yes" * ((is_negative and not item.key) != (back < 0)),
            "model": item.model,
            "categories": join_labels(item.categories[::back]),
            "answer_scale": join_labels((item.answer_scale or ())[::back]),
            "key": join_labels(item.key),
            "missing": join_labels(item.missing),
            "cluster": item.cluster,
        }
        rows.setdefault(item.source, {name: cell or None for name, cell in cells.items()})
    table = pl.DataFrame(list(rows.values()), dict.fromkeys(cells, pl.String))
    return table.select(column.name for column in table if column.null_count() < len(table))
