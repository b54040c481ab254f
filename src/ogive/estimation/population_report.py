"""What a fit reports of each group's population, with the derivatives that give its errors."""

from collections.abc import Iterator

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.estimation.school_report import level_moments
from ogive.findings import Finding
from ogive.inference.covariate_sampling import CovariateSampling
from ogive.model.model import Point
from ogive.model.population.known_regression import KnownRegression, known_regression
from ogive.model.population.patterned import Patterned, directional_derivatives
from ogive.model.population.regression import RegressedPopulation

CONSTANT = "intercept_time"  # among a structure's values, the one that is not estimated


class PopulationReport:
    """A quantity is a row: its value, and its derivatives in the group's parameters and then in
    any sampled moments of the covariates."""

    def __init__(self, point: Point, group: int, sampling: CovariateSampling | None) -> None:
        self._population, self._sampling, self._group = point.populations[group], sampling, group
        self._axes = point.model.design.group_axes[group]
        self._scale = point.model.design.axis_dimension[self._axes]
        self._sampled = len(sampling.covariance) if sampling else 0
        self._structure = self._described()

    @property
    def structure(self) -> dict[str, float]:
        """The values of a pattern of covariances."""
        return {name: float(row[0]) for name, row in self._structure.items()}

    def regression(self, total: Floats) -> KnownRegression | None:
        """Any regression. `total` is the covariance with its undetermined pairs filled in."""
        own = self._population
        if not isinstance(own, RegressedPopulation):
            return None
        return known_regression(own, total - (own.covariance - own.residual))

    def derivatives(self) -> list[Floats]:
        """Of the rows of GroupEstimates: in the group's parameters, and in the sampled moments."""
        own, count, sampling = self._population, len(self._scale), self._sampling
        row, column = np.tril_indices(count)
        moments = own.jacobian[np.append(np.arange(count), count * (1 + row) + column)]
        rows = [
            self._rows(0.0, moments, sampling.moment_moves(self._group) if sampling else 0.0),
            self._rows(0.0, own.shape_jacobian()),
            *self._structure.values(),
        ]
        if isinstance(own, RegressedPopulation):
            rows += [self._coefficients(own), self._r_squared(own)]
        if own.family.is_nested:
            values, jacobian, axes = level_moments(own)
            levels = self._rows(values, jacobian)  # in the units of two axes each
            rows.append(self._in_units(self._in_units(levels, axes[0]), axes[1]))
        stacked, end = np.vstack(rows), 1 + own.family.size
        return [stacked[:, 1:end], stacked[:, end:]]

    def _rows(
        self, values: Floats | float, jacobian: Floats, moves: Floats | float = 0.0
    ) -> Floats:
        rows, size = (
            np.empty((len(jacobian), 1 + jacobian.shape[1] + self._sampled)),
            jacobian.shape[1],
        )
        rows[:, 0], rows[:, 1 : 1 + size], rows[:, 1 + size :] = values, jacobian, moves
        return rows

    def _in_units(self, rows: Floats, axes: Ints, shifts: bool = False) -> Floats:
        """The rows of what is measured in units of θ, and so follows its scale's error."""
        if sampling := self._sampling:
            scale, rows = self._scale[axes], rows.copy()
            moves = rows[:, :1] * sampling.stretch[scale] + shifts * sampling.shift[scale]
            rows[:, -self._sampled :] -= moves
        return rows

    def _means_and_effects(self, own: RegressedPopulation) -> tuple[Floats, Floats]:
        count, jacobian = len(self._scale), own.residual_jacobian
        effects = self._rows(own.effects, jacobian[count + count**2 :][: len(own.effects)])
        return self._rows(own.mean, jacobian[:count]), effects

    def _coefficients(self, own: RegressedPopulation) -> Floats:
        """On each axis the intercept and then each term, in the user's own units."""
        covariates, (means, effects) = own.family.covariates, self._means_and_effects(own)
        slopes = covariates.to_terms @ effects
        variables = covariates.variable[covariates.kept]
        centres = own.variables.mean[variables]
        intercepts = means - own.family.on_axis.T @ (centres[:, None] * slopes)
        if own.gaps:  # the centres are then estimates too
            weights = own.family.on_axis.T * slopes[:, 0] @ np.eye(len(covariates.mean))[variables]
            intercepts[:, 1:][:, own.family.gap] -= own.gaps.moment_jacobians(weights)[0]
        table = np.zeros((len(means), 1 + covariates.kept.shape[1], means.shape[1]))
        table[:, 0] = self._in_units(intercepts, np.arange(len(means)), shifts=True)
        table[:, 1:][covariates.kept] = self._in_units(slopes, covariates.axis)
        return table.reshape(-1, means.shape[1])

    def _r_squared(self, own: RegressedPopulation) -> Floats:
        count, total = len(self._scale), own.sd[:, None] ** 2
        at = count + np.arange(count) * (count + 1)
        left = 1 - (own.covariance - own.residual).diagonal()[:, None] / total
        moves = left * self._sampling.variances(self._axes) if self._sampling else 0.0
        jacobian = left * own.jacobian[at] - own.residual_jacobian[at]
        return np.asarray(
            self._rows(0.0, jacobian, moves) * (left < 1) / total
        )  # or it has no term

    def _described(self) -> dict[str, Floats]:
        own, family, structure = (
            self._population,
            self._population.family,
            self._population.family.structure,
        )
        if not isinstance(structure, Patterned):
            return {}
        values = structure.described(own.spread)
        jacobian = np.zeros((len(values), family.size))
        jacobian[:, family.spread] = directional_derivatives(
            structure.described, own.spread, np.eye(structure.size)
        ).T
        rows = self._rows(values, jacobian)
        if isinstance(own, RegressedPopulation):  # the pattern's SDs were shrunk with their scale
            axes, is_sd = structure.axes, [name.endswith("_sd") for name in structure.names]
            jacobian += values[:, None] * own.family.shrunk[axes] @ own.unit_jacobian
            factors = np.sqrt(own.factors[axes * (family.axes + 1), None])
            rows[is_sd] = self._in_units(self._rows(values, jacobian) * factors, axes)[is_sd]
        rows[structure.at_boundary(values), 1:] = np.nan
        return dict(zip(structure.names, rows, strict=True))


def singular_residuals(point: Point) -> Iterator[Finding]:
    """A finding for each singular residual covariance, which the totals hide."""
    for population, label in zip(
        point.populations, point.model.design.responses.groups, strict=True
    ):
        if (
            not isinstance(population, RegressedPopulation)
            or population.family.structure.undetermined.any()
        ):
            continue
        if (
            np.linalg.eigvalsh(population.residual / np.outer(population.sd, population.sd))[0]
            < 1e-5
        ):
            where = "" if label is None else f" in group {label}"
            yield Finding.warning(
                "boundary",
                f"Given the covariates, the covariance of θ{where} is singular (an SD of 0 or a "
                "correlation of 1), a boundary at which its standard errors are approximate.",
            )
