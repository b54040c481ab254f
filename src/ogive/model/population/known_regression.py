"""One group's regression, as a calibration holds it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.data.covariates.terms import TermCoding
from ogive.model.population.covariates import Covariates
from ogive.model.population.random_growth import GrowingPopulation, RandomGrowth
from ogive.model.population.regression import RegressedPopulation

Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class KnownRegression:
    """A person's mean is the group's, plus the coefficients times the variables less their means.

    The fields are those of Covariates. With `own_times`, the last term is the time, with no effect.
    Under real time a row is a scale, not an axis, and the variables are the terms at the start.
    """

    coefficients: Matrix  # (T, terms), with 0 where a term has none
    residual_covariance: Matrix  # (T, T) averaged over persons
    variable: tuple[tuple[int, ...], ...]
    variable_mean: tuple[float, ...]
    variable_covariance: Matrix
    own_times: bool
    intercepts: tuple[float, ...] = ()  # (S,) under real time
    growth_covariance: Matrix = ()  # (2S, 2S) of the intercepts at the start, and then the slopes
    # Under real time, the moments of the variables from which gaps are filled: see real_time.py.
    static_mean: tuple[float, ...] = ()
    static_covariance: Matrix = ()

    def of_visits(self) -> Floats:
        """(S, 1 + terms) under real time, the intercept and then the coefficients."""
        return np.asarray(np.c_[self.intercepts, self.coefficients])

    def parameters(self, family: RandomGrowth) -> Floats:
        """Those that give these values to other persons' visits."""
        units = np.repeat([1.0, family.visits.span], len(self.intercepts))
        growth = np.array(self.growth_covariance) * np.outer(units, units)
        return family.parameters_of(self.of_visits(), growth, np.array(self.residual_covariance))

    def covariates(self, values: Floats) -> Covariates:
        """Other persons (n, D), in the fit's population."""
        variable, kept = np.array(self.variable), np.array(self.coefficients) != 0
        mean, covariance = np.array(self.variable_mean), np.array(self.variable_covariance)
        time = variable[:, -1] if self.own_times else None
        return Covariates(values, mean, covariance, variable, kept, time)

    def with_intercepts(self, mean: Floats) -> Floats:
        """(T, 1 + terms) the intercept under these means, and then the coefficients."""
        centres = np.array(self.variable_mean)[np.array(self.variable)]
        return np.asarray(
            np.c_[mean - (centres * self.coefficients).sum(axis=1), self.coefficients]
        )

    def in_every_wave(self, waves: int) -> "KnownRegression":
        """A single test's regression, for each wave on its own."""
        variable = np.array(self.variable)[:, None, :] * waves + np.arange(waves)[:, None]
        return KnownRegression(
            _rows(np.repeat(self.coefficients, waves, axis=0)),
            _rows(np.kron(self.residual_covariance, np.eye(waves))),
            _rows(variable.reshape(-1, variable.shape[2])),
            tuple(np.repeat(self.variable_mean, waves).tolist()),
            _rows(np.kron(self.variable_covariance, np.eye(waves))),
            own_times=False,
        )


def known_regression(population: RegressedPopulation, residual: Floats) -> KnownRegression:
    """The population's regression, with its coefficients in the user's own units."""
    covariates = population.family.covariates
    coefficients = np.zeros(covariates.kept.shape)
    coefficients[covariates.kept] = covariates.to_terms @ population.effects
    return KnownRegression(
        _rows(coefficients),
        _rows(residual),
        _rows(covariates.variable),
        tuple(population.variables.mean.tolist()),
        _rows(population.variables.covariance),
        covariates.time is not None,
    )


def known_growth(population: GrowingPopulation) -> KnownRegression:
    """The population under real time, with slopes in the user's own unit of time."""
    visits, (scales, terms) = population.family.visits, population.coefficients[:, 1:].shape
    units = np.repeat([1.0, visits.span], scales)
    own = population.gaps or visits.of_variables
    at_start, mean, covariance = visits.at_start[1:], own.mean, own.covariance
    return KnownRegression(
        _rows(population.coefficients[:, 1:]),
        _rows(population.residual),
        (tuple(range(terms)),) * scales,
        tuple((mean[1 : 1 + terms] * at_start).tolist()),
        _rows(covariance[1 : 1 + terms, 1 : 1 + terms] * np.outer(at_start, at_start)),
        own_times=False,
        intercepts=tuple(population.coefficients[:, 0].tolist()),
        growth_covariance=_rows(population.growth / np.outer(units, units)),
        static_mean=tuple(mean.tolist()),
        static_covariance=_rows(covariance),
    )


def is_coherent(
    saved: KnownRegression | None, coding: TermCoding | None, scales: list[int]
) -> bool:
    """`scales` has each axis's."""
    if saved is None or coding is None:
        return saved is None and coding is None
    real_time, count = coding.start is not None, len(saved.variable_mean)
    axes = len(set(scales) if real_time else scales)
    terms = len(coding.terms) + bool(coding.time and not real_time)
    static = coding.static_count * bool(saved.static_mean)
    shapes = [
        ((saved.static_mean,), 1, static),
        (saved.static_covariance, static, static),
        (saved.coefficients, axes, terms),
        (saved.variable, axes, terms),
        (saved.residual_covariance, axes, axes),
        (saved.variable_covariance, count, count),
        ((saved.variable_mean,), 1, count),
        ((saved.intercepts,), 1, axes * real_time),
        (saved.growth_covariance, 2 * axes * real_time, 2 * axes),
        ((coding.trends,), 1, terms * real_time),
    ]
    return (
        all([len(row) for row in m] == [columns] * rows for m, rows, columns in shapes)
        and all(np.isfinite(matrix).all() for matrix, _, _ in shapes)
        and _has_its_background(coding)
        and np.unique(saved.variable).tolist() == list(range(count))
        and all(
            factor.column in coding.columns
            and factor.level in (None, *coding.levels.get(factor.column, ()))
            and (not factor.knots or 0 < factor.spline <= len(factor.knots) + 2 > 3)
            and (np.diff(factor.knots) > 0).all()
            for term in coding.terms
            for factor in term.factors
        )
    )


def _has_its_background(coding: TermCoding) -> bool:
    """Whether a coding that was read from a file has every term and column of its background."""
    own, numbers = coding.background, [term.background for term in coding.terms if term.background]
    if own is None:
        return not numbers
    names = {column.name for column in own.columns}
    return own.is_coherent and names <= {*coding.columns} and numbers == [*range(1, own.size + 1)]


def _rows(matrix: np.ndarray) -> tuple[tuple[Any, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))
