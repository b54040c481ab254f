"""Analyses of plausible values, combined by Rubin's rules."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from ogive.arrays import Flags, Floats, Ints
from ogive.data.tables.frames import like_input
from ogive.errors import InputError, listing
from ogive.inference.standard_errors import needs_sandwich
from ogive.new_files import FileSet
from ogive.results.columns import numbers, with_error
from ogive.results.reporting_scale import level_names
from ogive.results.row_labels import like_rows
from ogive.results.saved_fit import write_table
from ogive.scoring.conditioning import Conditioning
from ogive.scoring.design_errors import DesignErrors
from ogive.scoring.draw_rows import KEYS, DrawRows, row_per_person, with_columns_before_draws
from ogive.scoring.own_analysis import Analysis, OwnAnalysis
from ogive.scoring.statistics import Domain, Results

Names = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class PlausibleValues:
    """Draws of θ, with their sampling design and the only covariates that an analysis may use."""

    draws: pl.DataFrame  # the keys, then pv1, pv2 ...
    rows: DrawRows = field(repr=False)
    conditioning: Conditioning = field(repr=False)
    design_columns: list[pl.Series] = field(repr=False)
    pandas: bool = False
    _inputs: tuple[object, ...] = field(default=(), repr=False)  # which `save` may not replace
    _lacking: tuple[str, ...] = field(default=(), repr=False)  # of the fit's design, in new data

    @property
    def table(self) -> Any:
        """A row for each person, scale and wave, with the columns pv1, pv2 ..."""
        return like_rows(self.draws, self.rows.responses, self.pandas)

    @property
    def wide(self) -> Any:
        """A row for each person, with the design's columns, the covariates and the draws."""
        return like_input(self._wide(), self.pandas)

    def save(self, path: str | PathLike[str]) -> None:
        """Write `wide` as a CSV file, for other programs."""
        file = Path(path).expanduser()
        target = FileSet(file.parent, file.name, f".{file.name}.ogive", self._inputs)
        target.check([file.name])
        target.write({file.name: partial(write_table, self._wide())})

    def _wide(self) -> pl.DataFrame:
        beside = [*self.design_columns, *self.conditioning.covariates]
        return row_per_person(with_columns_before_draws(self.draws, beside))

    @property
    def conditioned_on(self) -> tuple[str, ...]:
        return tuple(self.conditioning.columns.columns)

    def means(self, by: Names = ()) -> Any:
        """The mean and SD on each scale in each wave, for everybody or `by` some columns."""
        return self._ready(by, ["mean", "sd"], lambda own, _: own.mean_and_sd())

    def shares(self, cuts: ArrayLike, by: Names = ()) -> Any:
        """The share in each level of θ that the cuts mark off, lowest first."""
        edges = _rising(cuts, -math.inf, math.inf, "cuts must be finite numbers")
        terms = level_names(edges.tolist())
        return self._ready(by, terms, lambda own, _: own.shares(edges))

    def quantiles(
        self, probabilities: ArrayLike = (0.1, 0.25, 0.5, 0.75, 0.9), by: Names = ()
    ) -> Any:
        """The values of θ below which these shares lie."""
        below = _rising(probabilities, 0, 1, "probabilities must lie between 0 and 1")
        return self._ready(
            by, [f"quantile {p:g}" for p in below], lambda own, _: own.quantiles(below)
        )

    def regression(self, formula: str, by: Names = ()) -> Any:
        """The linear regression of θ on a formula, which is written as for --regress."""
        names, values = self.conditioning.regressors(formula, self.conditioning.names(by))
        known = np.asarray(~np.isnan(values).any(axis=1))

        def regress(own: Domain, at: Ints) -> Results:
            # A term that does not vary here has no coefficient.
            kept, results = (
                np.ptp(values[at], axis=0) > 0,
                np.full((2, own.theta.shape[1], 1 + len(names)), np.nan),
            )
            results[:, :, np.r_[True, kept]] = own.regression(values[at][:, kept])
            if np.isnan(results[0, :, 0]).any():
                raise InputError(f"The terms of {formula!r} are collinear. Leave one out.")
            return results[0], results[1]

        return self._ready(by, ["Intercept", *names], regress, known)

    def pool(
        self,
        analysis: Analysis,
        covariates: Names = (),
        df: float | None = None,
        own_errors: bool = False,
    ) -> Any:
        """Run an analysis on each draw, and combine the results.

        `analysis` gets a frame with person, group, dimension, wave, theta, weight and the
        `covariates`. It returns {term: estimate}, and is run again with other weights to find the
        errors under the design. It may return {term: (estimate, standard error)}: those errors
        are used if the fit has no design, or with `own_errors`, which adds the design's columns to
        the frame. `df` is the degrees of freedom that it would have if θ were known.
        """
        names, responses = self.conditioning.names(covariates), self.rows.responses
        self._refuse_raters()
        if taken := [name for name in names if name in ("theta", "weight")]:
            raise InputError(
                f"The frame has its own column {taken[0]}, which would hide that covariate. Rename "
                "the covariate in the data, fit again and draw again."
            )
        beside = [pl.Series("weight", self.rows.weight), *self.conditioning.columns.select(names)]
        if own_errors:
            units = {"cluster": responses.cluster, "stratum": responses.stratum}
            beside += [
                pl.Series(n, own[self.rows.person]) for n, own in units.items() if own is not None
            ]
            beside = [*(own for own in self.design_columns if own.name not in KEYS), *beside]
        frame = self.draws.select(KEYS).with_columns(**{own.name: own for own in beside})
        own = OwnAnalysis(analysis, frame, responses, self.pandas)
        estimates, errors = own.results(self._theta, self.rows.weight)
        if own_errors and errors is None:
            raise InputError("With own_errors, the analysis must return {term: (estimate, error)}.")
        freedom = math.inf
        if errors is None or (needs_sandwich(responses) and not own_errors):
            own.refuse_unweighted(self._theta, self.rows.weight, estimates)
            errors = self._design.replicated(
                self.rows.person,
                self.rows.weight,
                lambda w: own.results(self._theta, w)[0],
                estimates,
            )
            errors, freedom = np.where(errors == 0, np.nan, errors), self._design.replicated_freedom
        return like_input(
            rubin(own.terms, estimates, errors, freedom if df is None else df), self.pandas
        )

    def _refuse_raters(self) -> None:
        if self.rows.responses.ratings:
            raise InputError(
                "Under --rater, an analysis of plausible values would leave out the error in the "
                "severities, which persons share. Fit with --group, --regress or --cuts instead."
            )

    @cached_property
    def _design(self) -> DesignErrors:
        if self._lacking:
            raise InputError(
                f"The fit has a sampling design, but these data lack its {listing(self._lacking)}. "
                "Add those columns, or name others with weight= and cluster=. A simple random "
                "sample has a weight of 1 for all, and each person as a cluster."
            )
        return DesignErrors(self.rows.responses)

    @cached_property
    def _theta(self) -> Floats:
        """(rows, draws)"""
        if self.draws.width < len(KEYS) + 2:
            raise InputError("Pooling needs two plausible values or more. Draw five, or more.")
        return self.draws.drop(KEYS).to_numpy()

    def _ready(
        self,
        by: Names,
        terms: list[str],
        analysis: Callable[[Domain, Ints], Results],
        tested: Flags | None = None,
    ) -> Any:
        """A row for each term in each cell. A regression gives the rows that it can use as
        `tested`, and only it has p-values."""
        names, rows = self.conditioning.names(by), self.rows
        self._refuse_raters()
        self.conditioning.refuse_unspanned_cells(names)
        keys = self.draws.select(KEYS[2:]).with_columns(self.conditioning.columns.select(names))
        if rows.real_time:  # the model has no mean for a visit number, so visits go together
            keys = keys.with_columns(wave=pl.when(False).then("wave"))
        kept = pl.Series((rows.weight > 0) & (True if tested is None else tested))
        kept &= keys.select(
            pl.all_horizontal(kept, *(pl.col(n).is_not_null() for n in names))
        ).to_series()
        order = [
            pl.Series(" scale", rows.design.axis_dimension[rows.axis]),
            pl.Series(" wave", rows.wave * (not rows.real_time)),
        ]
        cells = keys.with_columns(order).with_row_index(" row").filter(kept)
        if cells.is_empty():
            raise InputError("Nobody has all of the columns that this analysis names. Name others.")
        tables = []
        for cell in cells.sort(" scale", " wave", *names, " row").partition_by(keys.columns):
            at = cell[" row"].to_numpy()
            with np.errstate(divide="ignore", invalid="ignore"):  # a replicate may leave nobody
                results = self._analysed(analysis, at, len(terms))
                pooled = rubin(terms, *results, self._design.freedom(rows.person[at]))
            pooled = pooled.drop(["p"] * (tested is None))
            pooled = pooled.select(pl.lit(len(at), pl.Int64).alias("n"), pl.all())
            labels = cell[[0] * len(terms), keys.columns]
            tables.append(labels.rename({n: n + "_" for n in names if n in pooled}).hstack(pooled))
        return like_input(pl.concat(tables), self.pandas)

    def _analysed(
        self, analysis: Callable[[Domain, Ints], Results], at: Ints, terms: int
    ) -> Results:
        """Of these rows. Each draw leaves out those whom it puts in a floor or ceiling class."""
        rows, theta = self.rows, self._theta[at]
        if not np.isnan(theta).any():
            return analysis(Domain(self._design, rows.person[at], rows.weight[at], theta), at)
        results = np.full((2, theta.shape[1], terms), np.nan)
        for number, kept in enumerate(~np.isnan(theta.T)):
            if len(own := at[kept]):
                draw = theta[kept, number, None]
                domain = Domain(self._design, rows.person[own], rows.weight[own], draw)
                results[:, [number]] = analysis(domain, own)
        return results[0], results[1]


def _rising(values: ArrayLike, low: float, high: float, rule: str) -> Floats:
    try:
        own = np.ravel(np.asarray(values, float))
    except (TypeError, ValueError):
        own = np.zeros(0)
    if not (len(own) and (np.diff(np.r_[low, own, high]) > 0).all()):
        raise InputError(f"The {rule}, each above the last.")
    return own


def rubin(terms: list[str], estimates: np.ndarray, errors: np.ndarray, df: float) -> pl.DataFrame:
    """Pool (draws, terms), with Barnard and Rubin's degrees of freedom."""
    count, estimate = len(estimates), estimates.mean(axis=0)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    error = np.sqrt((errors**2).mean(axis=0) + between)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = between / error**2
        observed = df if math.isinf(df) else (df + 1) / (df + 3) * df * (1 - share)
        pooled_df = 1 / (share**2 / (count - 1) + 1 / observed)
        p = 2 * stdtr(pooled_df, -np.abs(estimate / error))
    margin = stdtrit(pooled_df, 0.975) * error
    columns = {"low": estimate - margin, "high": estimate + margin, "df": pooled_df, "p": p}
    return pl.DataFrame(
        [
            pl.Series("term", [str(term) for term in terms]),
            *with_error("estimate", estimate, error),
            *(numbers(name, values) for name, values in columns.items()),
            numbers("measurement_share", share),
        ]
    )
