"""The tables of the populations, with their errors from the covariance of the groups' rows."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from ogive.arrays import Flags, Floats, Ints
from ogive.estimation.all_groups import equal_shares
from ogive.estimation.estimates import Estimates
from ogive.inference.delta_method import root
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.results.columns import axis_labels, numbers, plain, with_error

_BOUNDARY = 1e-5  # a correlation this near ±1, or a variance this near 0, is there
_ALL_PAIRS = 5  # with more groups, each is compared with the reference only


Term = tuple[Ints, Floats | float]


@dataclass(frozen=True, eq=False)
class Linearised:
    """Values that move as a sum of terms: rows of SamplingCovariance.groups, times derivatives."""

    values: Floats
    terms: tuple[Term, ...]
    free: Flags | bool = True


class PopulationTables:
    def __init__(self, design: Design, estimates: Estimates, fixed: Identification) -> None:
        self._design, self._estimates, self._reference = design, estimates, fixed.reference
        self._is_estimated = not fixed.standard
        self._axes = np.arange(len(design.axis_group))
        self._mean = np.concatenate([group.mean for group in estimates.groups])
        self._variance = np.concatenate([g.covariance.diagonal() for g in estimates.groups])
        self._fixed, self._groups = fixed, estimates.groups
        self._zero_mean = fixed.zero_mean & (design.specific_axes | (not fixed.all_groups))
        positions, first = defaultdict[str, list[int]](list), 0
        for kind, count in (each for group in self._groups for each in group.rows.items()):
            positions[kind] += range(first, first := first + count)
        self._rows = {kind: np.array(own, int) for kind, own in positions.items()}
        self._within = self._axes - np.searchsorted(design.axis_group, design.axis_group)
        self._mean_row = self._rows["mean"]
        self._variance_row = self._variance_rows()
        self._collapsed = self._variance < _BOUNDARY * self._variance.max().clip(max=1.0).clip(1e-3)

    def _variance_rows(self) -> Ints:
        return np.asarray(self._rows["covariance"][np.cumsum(self._within + 1) - 1])

    def _errors(self, *terms: Term) -> Floats:
        if self._estimates.covariance is None:
            return np.full(len(terms[0][0]), np.nan)
        covariance = self._estimates.covariance.groups
        products = [covariance[i, j] * left * right for i, left in terms for j, right in terms]
        errors, freedom = root(np.sum(products, axis=0)), self._estimates.covariance.freedom
        if freedom and freedom.has_lone_cluster:
            errors[np.isnan(self.degrees(*terms))] = np.nan
        return errors

    def degrees(self, *terms: Term) -> Floats:
        """The degrees of freedom of each estimate's t interval. NaN where it has none."""
        covariance = self._estimates.covariance
        if covariance is None or covariance.freedom is None:
            return np.full(len(terms[0][0]), float(self._estimates.degrees_of_freedom))
        of_coefficients = np.isin(terms[0][0], self._rows["coefficient"]).any()
        own = covariance.freedom.carried(
            lambda rows: np.sum([rows[at] * np.reshape(by, (-1, 1)) for at, by in terms], axis=0)
        ).degrees(totals=bool(self._design.regressors) and not of_coefficients)
        return np.where(own > 0, own, np.nan)

    def _degrees_column(self, name: str, *terms: Term) -> list[pl.Series]:
        """Only for a fit whose design makes them finite."""
        if math.isinf(self._estimates.degrees_of_freedom):
            return []
        return [numbers(name, self.degrees(*terms) + 0 * self._errors(*terms))]

    def _columns(self, name: str, of: Linearised) -> list[pl.Series]:
        return with_error(name, of.values, self._errors(*of.terms))

    def parameters(self) -> list[Linearised]:
        """In the order of the table of parameters."""
        own = [self._means(), self._sds(), *self._shapes().values(), self._correlations()]
        return [*own, self._coefficients(), self._structure()]

    def _means(self) -> Linearised:
        return Linearised(self._mean, ((self._mean_row, 1.0),), ~self._zero_mean)

    def _sds(self) -> Linearised:
        sd = np.sqrt(np.where(self._collapsed, np.nan, self._variance))
        return Linearised(
            np.nan_to_num(sd),
            ((self._variance_row, 0.5 / sd),),
            ~self._fixed.unit_sd | self._fixed.all_groups,
        )

    def _shapes(self) -> dict[str, Linearised]:
        """For each group that has axes."""
        shapes = [group.shape for group in self._groups if group.shape]
        return {
            name: Linearised(
                np.array([own[name] for own in shapes]),
                ((self._rows["shape"][at :: len(shapes[0])], 1.0),),
            )
            for at, name in enumerate(shapes[0] if shapes else ())
        }

    def population(self, persons: Ints) -> pl.DataFrame:
        """`persons` (axes,) answered on each axis."""
        columns = [
            *axis_labels(self._design, self._axes),
            pl.Series("n", persons, pl.Int64),
            *self._columns("mean", self._means()),
            *self._columns("sd", self._sds()),
        ]
        first = self._within == 0  # the axis that has its group's shape
        shaped = pl.Series(np.cumsum(first) - 1).set(pl.Series(~first), None)
        for name, shape in self._shapes().items():
            columns += [column.gather(shaped) for column in self._columns(name, shape)]
        degrees = self._degrees_column("mean_df", *self._means().terms)
        return pl.DataFrame([*columns, *self._explained(), *degrees])

    def _explained(self) -> list[pl.Series]:
        if known := [group.regression for group in self._groups if group.regression]:
            residual = np.concatenate([np.diagonal(own.residual_covariance) for own in known])
            share = (self._variance - residual) / self._variance.clip(1e-6)
            return with_error("r_squared", share, self._errors((self._rows["r_squared"], 1.0)))
        return []

    @cached_property
    def _pairs(self) -> Ints:
        """The axes (2, pairs) of each pair within a group."""
        spans = self._design.group_axes
        return np.hstack([np.add(np.triu_indices(s.stop - s.start, 1), s.start) for s in spans])

    def _correlations(self) -> Linearised:
        covariances = []
        for group in self._groups:
            unknown = False if group.undetermined is None else group.undetermined
            upper = np.triu_indices(len(group.mean), 1)
            covariances.append(np.where(unknown, np.nan, group.covariance)[upper])
        one, other = self._pairs
        variance = np.where(self._collapsed, np.nan, self._variance)
        scale = 1 / np.sqrt(variance[one] * variance[other])
        correlation = np.concatenate(covariances) * scale
        boundary = np.abs(correlation) > 1 - _BOUNDARY
        correlation[boundary], scale[boundary] = np.sign(correlation[boundary]), np.nan
        terms: tuple[Term, ...] = (
            (self._variance_row[other] - (other - one), scale),
            (self._variance_row[one], -correlation / (2 * variance[one])),
            (self._variance_row[other], -correlation / (2 * variance[other])),
        )
        free = ~self._fixed.uncorrelated(one, other)  # rounding must not give the rest an error
        terms = tuple((rows, np.where(free, slope, 0.0)) for rows, slope in terms)
        return Linearised(np.where(free, correlation, np.abs(0 * correlation)), terms, free)

    def correlations(self) -> pl.DataFrame:
        """A row for each pair of axes in each group."""
        one, other = self._pairs
        _, dimension, wave = axis_labels(self._design, other)
        return pl.DataFrame(
            [
                *axis_labels(self._design, one),
                dimension.alias("other_dimension"),
                wave.alias("other_wave"),
                *self._columns("correlation", self._correlations()),
            ]
        )

    @property
    def _terms(self) -> list[str]:
        terms = self._design.regressors.coding.terms if self._design.regressors else ()
        return ["Intercept", *(term.name for term in terms)] if terms else []

    def _coefficients(self) -> Linearised:
        values, count = [np.zeros(0)], len(self._terms)
        for number, group in enumerate(self._groups):
            if group.regression and (covariates := self._design.covariates(number)):
                own = group.regression.with_intercepts(group.mean)
                own[:, 1:][~covariates.kept] = np.nan
                values.append(own[:, :count].ravel())
        rows = self._rows["coefficient"].reshape(len(self._axes), -1)[:, :count]
        return Linearised(np.concatenate(values), ((rows.ravel(), 1.0),))

    def regression(self) -> pl.DataFrame:
        """A row for each term on each axis. Empty without a regression."""
        return pl.DataFrame(
            [
                *axis_labels(self._design, self._axes.repeat(len(self._terms))),
                pl.Series("term", self._terms * len(self._axes), pl.String),
                *self._columns("coefficient", coefficients := self._coefficients()),
                *self._degrees_column("df", *coefficients.terms),
            ]
        )

    def _structure(self) -> Linearised:
        values = np.array([value for group in self._groups for value in group.structure.values()])
        return Linearised(values, ((self._rows["structure"], 1.0),))

    def structure(self) -> pl.DataFrame:
        """A row for each parameter of each group's pattern of covariances."""
        group = [at for at, own in enumerate(self._groups) for _ in own.structure]
        return pl.DataFrame(
            [
                plain(self._design.responses.groups).gather(group).alias("group"),
                pl.Series("parameter", [name for own in self._groups for name in own.structure]),
                *self._columns("estimate", self._structure()),
            ]
        )

    def _wave_pairs(self) -> Ints:
        """The axes (2, pairs) of adjacent waves, and of the first and the last."""
        design, pairs = self._design, []
        scale = design.axis_group * len(self._reference) + design.axis_dimension
        for waves in np.split(self._axes, np.flatnonzero(np.diff(scale)) + 1):
            pairs += [(waves[at], waves[at + 1]) for at in range(len(waves) - 1)]
            pairs += [(waves[0], waves[-1])] if len(waves) > 2 else []
        return np.array(pairs * self._is_estimated, int).reshape(-1, 2).T

    def _combination(self, name: str, *terms: Term, tested: bool = False) -> list[pl.Series]:
        """A sum of (axes, coefficients) of the means, with its interval and its effect size."""
        value = np.sum([self._mean[axes] * factor for axes, factor in terms], axis=0)
        rows = [(self._mean_row[axes], factor) for axes, factor in terms]
        error, degrees = self._errors(*rows), self.degrees(*rows)
        margin = stdtrit(degrees, 0.975) * error

        variance = self.yardstick(self._design.axis_dimension[terms[0][0]])
        per_sd = variance.values**-0.5
        effect_error = self._errors(
            *((at, factor * per_sd) for at, factor in rows),
            *((at, -factor * value * per_sd**3 / 2) for at, factor in variance.terms),
        )
        return [
            *with_error(name, value, error),
            numbers("low", value - margin),
            numbers("high", value + margin),
            *with_error("effect_size", value * per_sd, effect_error),
            *[numbers("p", 2 * stdtr(degrees, -np.abs(value / error)))] * tested,
            *self._degrees_column("df", *rows),
        ]

    def yardstick(self, scales: Ints) -> Linearised:
        """The first wave's variance in the reference group, or in all groups together."""
        if not self._fixed.all_groups:
            axes = self._reference[scales]
            variance = np.where(self._collapsed, np.nan, self._variance)[axes]
            return Linearised(variance, ((self._variance_row[axes], 1.0),))
        share = equal_shares(self._design)[scales]  # (estimates, axes)
        away = self._mean - (share @ self._mean)[:, None]
        terms: list[Term] = []
        for axis in np.flatnonzero(share.any(axis=0)):
            own, at = share[:, axis], np.full(len(scales), axis)
            terms += [(self._variance_row[at], own), (self._mean_row[at], 2 * own * away[:, axis])]
        return Linearised((share * (self._variance + away**2)).sum(axis=1), tuple(terms))

    def growth(self) -> pl.DataFrame:
        before, after = self._wave_pairs()
        group, dimension, wave = axis_labels(self._design, before)
        return pl.DataFrame(
            [
                group,
                dimension,
                wave.alias("from_wave"),
                axis_labels(self._design, after)[2].alias("to_wave"),
                *self._combination("change", (after, 1.0), (before, -1.0)),
            ]
        )

    def contrasts(self) -> pl.DataFrame:
        """Each group less the reference, or every pair if groups are few: in level and change."""
        design, groups = self._design, len(self._estimates.groups)
        axis_of = np.full((groups, len(self._reference), len(design.responses.waves)), -1)
        axis_of[design.axis_group, design.axis_dimension, design.axis_wave] = self._axes
        before, after = np.c_[np.array([self._axes] * 2), self._wave_pairs()]
        reference = design.axis_group[self._reference[design.axis_dimension[after]]]
        own, rows = design.axis_group[after], []
        for other in range(groups) if groups <= _ALL_PAIRS else np.unique(reference).tolist():
            theirs = axis_of[other, design.axis_dimension[after], design.axis_wave[[before, after]]]
            wanted = (other == reference) | (groups <= _ALL_PAIRS and other < own)
            kept = self._is_estimated & wanted & (own != reference) & (theirs >= 0).all(axis=0)
            rows.append(np.vstack([before, after, theirs])[:, kept])
        before, after, their_before, their_after = np.hstack(rows)
        is_change = 1.0 * (before != after)
        columns = self._combination(
            "difference",
            (after, 1.0), (before, -is_change), (their_after, -1.0), (their_before, is_change),
            tested=True,
        )  # fmt: skip
        group, dimension, wave = axis_labels(design, after)
        return pl.DataFrame(
            [
                group,
                axis_labels(design, their_after)[0].alias("other_group"),
                dimension,
                pl.Series("contrast", ["level", "change"]).gather(is_change.astype(int)),
                axis_labels(design, before)[2].alias("from_wave"),
                wave.alias("to_wave"),
                *columns,
            ]
        )
