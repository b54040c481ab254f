"""The tables of the populations where coefficients serve several waves, or all visits."""

from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import stdtrit

from ogive.arrays import Flags, Ints
from ogive.estimation.estimates import Estimates, VisitEstimates
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.results.columns import axis_labels, numbers, plain, with_error
from ogive.results.population_tables import Linearised, PopulationTables


def population_tables(
    design: Design, estimates: Estimates, fixed: Identification
) -> PopulationTables:
    if design.has_real_time:
        return VisitTables(design, estimates, fixed)
    has_common = design.regressors is not None and design.regressors.coding.common
    return (CommonTables if has_common else PopulationTables)(design, estimates, fixed)


class CommonTables(PopulationTables):
    """A common coefficient has one row for each group and scale, with no wave."""

    @cached_property
    def _is_common(self) -> Flags:
        assert self._design.regressors is not None
        return np.tile(np.isin(self._terms, self._design.regressors.coding.common), len(self._axes))

    @cached_property
    def _shown(self) -> Ints:
        """The rows of the full table that stay: a common coefficient's in its scale's last wave."""
        last = np.isin(self._axes, [axes[-1] for axes in self._design.scale_axes])
        return np.flatnonzero(~self._is_common | last.repeat(len(self._terms)))

    def _coefficients(self) -> Linearised:
        every = super()._coefficients()
        return Linearised(every.values[self._shown], ((every.terms[0][0][self._shown], 1.0),))

    def regression(self) -> pl.DataFrame:
        axis, term = np.divmod(self._shown, len(self._terms))
        return _regression(self, axis, term, self._is_common[self._shown])


class VisitTables(PopulationTables):
    """Under real time. Visit numbers have no correlations of their own."""

    def _variance_rows(self) -> Ints:
        return self._rows["covariance"]

    @cached_property
    def _pairs(self) -> Ints:
        return np.zeros((2, 0), int)

    def _correlations(self) -> Linearised:
        return Linearised(np.zeros(0), ((self._pairs[0], 1.0),))

    @cached_property
    def _visits(self) -> list[tuple[int, VisitEstimates]]:
        return [(at, group.visits) for at, group in enumerate(self._groups) if group.visits]

    def _explained(self) -> list[pl.Series]:
        share = np.concatenate([own.r_squared for _, own in self._visits])
        times = np.concatenate([own.times for _, own in self._visits])
        errors = self._errors((self._rows["r_squared"], 1.0))
        return [*with_error("r_squared", share, errors), numbers("time", times)]

    def _coefficients(self) -> Linearised:
        values = []
        for number, group in enumerate(self._groups):
            if group.regression and (visits := self._design.visits(number)):
                values.append(np.where(visits.kept, group.regression.of_visits(), np.nan).ravel())
        return Linearised(np.concatenate(values), ((self._rows["coefficient"], 1.0),))

    def regression(self) -> pl.DataFrame:
        first = np.array([axes[0] for axes in self._design.scale_axes])
        scale, term = np.divmod(np.arange(len(first) * len(self._terms)), len(self._terms))
        return _regression(self, first[scale], term, np.ones(len(term), bool))

    def _wave_pairs(self) -> Ints:
        """From the first visit to each later one: a later visit number need not be a later time."""
        pairs = [(axes[0], later) for axes in self._design.scale_axes for later in axes[1:]]
        return np.array(pairs, int).reshape(-1, 2).T

    def _with_times(self, table: pl.DataFrame) -> pl.DataFrame:
        waves = axis_labels(self._design, self._axes)[2]
        times = dict(
            zip(waves, np.concatenate([own.times for _, own in self._visits]), strict=True)
        )
        return table.with_columns(
            pl.Series(f"{end}_time", [times[wave] for wave in table[f"{end}_wave"]], pl.Float64)
            for end in ("from", "to")
        )

    def growth(self) -> pl.DataFrame:
        return self._with_times(super().growth())

    def contrasts(self) -> pl.DataFrame:
        return self._with_times(super().contrasts())

    def paths(self) -> pl.DataFrame:
        """The mean of θ along time for each group, subgroup and scale, with 95% intervals."""
        responses, keys = self._design.responses, [k for _, own in self._visits for k in own.keys]
        subgroup, scale, time = zip(*keys, strict=True)
        group = [number for number, own in self._visits for _ in own.keys]
        mean = np.concatenate([own.path for _, own in self._visits])
        error = self._errors(rows := (self._rows["path"], 1.0))
        margin = stdtrit(self.degrees(rows), 0.975) * error
        return pl.DataFrame(
            [
                plain(responses.groups).gather(group).alias("group"),
                pl.Series("subgroup", subgroup, pl.String),
                pl.Series("dimension", responses.dimensions, pl.String).gather(list(scale)),
                pl.Series("time", time, pl.Float64),
                *with_error("mean", mean, error),
                numbers("low", mean - margin),
                numbers("high", mean + margin),
                *self._degrees_column("df", rows),
            ]
        )


def _regression(tables: PopulationTables, axis: Ints, term: Ints, common: Flags) -> pl.DataFrame:
    group, dimension, wave = axis_labels(tables._design, axis)
    return pl.DataFrame(
        [
            group,
            dimension,
            wave.clone().scatter(np.flatnonzero(common), None),
            pl.Series("term", tables._terms, pl.String).gather(term),
            *tables._columns("coefficient", coefficients := tables._coefficients()),
            *tables._degrees_column("df", *coefficients.terms),
        ]
    )


def path_rows(paths: pl.DataFrame) -> pl.DataFrame:
    """For a summary: the first, middle and last point of each path, or of each subgroup's."""
    paths = paths.drop_nulls("subgroup") if paths["subgroup"].count() else paths
    at, last = pl.int_range(pl.len()), pl.len() - 1
    return paths.filter(
        ((at == 0) | (at == last // 2) | (at == last)).over("group", "subgroup", "dimension")
    )
