"""What a fit reports of one group under real time. See population_report.py."""

from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Numbers
from ogive.compute.threads import Workers
from ogive.engine.likelihood import Expectation
from ogive.engine.person_terms import person_terms
from ogive.estimation.estimates import GroupEstimates, VisitEstimates
from ogive.estimation.population_report import CONSTANT, PopulationReport
from ogive.inference.covariate_sampling import CovariateSampling
from ogive.inference.visit_sampling import VisitSampling
from ogive.model.identification import Identification
from ogive.model.model import Point
from ogive.model.population.known_regression import KnownRegression, known_growth
from ogive.model.population.patterned import directional_derivatives
from ogive.model.population.random_growth import GrowingPopulation
from ogive.model.real_time import in_time
from ogive.model.subgroups import PathDesign, path_designs


class VisitReport:
    """An axis stands for the whole group at its visit's mean time, whoever came to that visit."""

    def __init__(
        self, point: Point, group: int, path: PathDesign, sampling: VisitSampling | None
    ) -> None:
        design, own = point.model.design, point.populations[group]
        assert isinstance(own, GrowingPopulation)
        assert design.regressors is not None
        self._own, self._group, self._path, self._sampling = own, group, path, sampling
        self._coding, self._visits = design.regressors.coding, own.family.visits
        axes, scales = design.group_axes[group], len(own.residual)
        self._times = path.visit_times[np.unique(design.axis_wave[axes])]
        self._since = (self._times - (self._coding.start or 0.0)) / self._visits.span
        self._dimension = np.unique(design.axis_dimension[axes])
        self._traits = np.unique(self._visits.scale[~design.specific_axes[axes]])
        self._sampled = len(path.subgroups) * own.coefficients.shape[1] + scales + own.family.axes
        self._at = np.append(own.values, np.zeros(self._sampled))
        self._values = self._quantities(self._at)
        prefixes = [own.family.terms.prefixes[scale] for scale in self._traits]
        more = (prefix + name for prefix in prefixes for name in ("mean_slope", CONSTANT))
        names = *own.family.terms.names, *more
        self.structure = dict(zip(names, self._values["structure"].tolist(), strict=True))

    def _quantities(self, at: Numbers, shift: Numbers | None = None) -> dict[str, Numbers]:
        """By kind, from the parameters and then moves of the sampled moments, on the last axis.

        `shift` (..., 2, S) moves each scale's origin, and stretches its unit.
        """
        family, visits, path, lead = self._own.family, self._visits, self._path, at.shape[:-1]
        (coefficients, growth, residual), (scales, terms) = (
            family.parts(at[..., : family.size]),
            visits.kept.shape,
        )
        sampled, unit = at[..., family.size :], np.ones(scales)
        if shift is not None:
            unit = 1 - shift[..., 1, :]
            coefficients = coefficients * unit[..., None]
            coefficients[..., 0] -= shift[..., 0, :]
            twice = np.concatenate([unit, unit], axis=-1)[..., None]
            growth, residual = (
                growth * twice * twice.mT,
                residual * twice[..., :scales, :] * unit[..., None, :],
            )
        moved = family.static_shift(at[..., : family.size])
        means = (
            each.mean + moved @ each.follows + sampled[..., k * terms : (k + 1) * terms]
            for k, each in enumerate(path.subgroups)
        )
        weights = [coefficients * mean[..., None, :] for mean in means]
        factors, wave, scale = in_time(self._coding, self._times), visits.wave, visits.scale

        def variance(in_time: Floats) -> Numbers:
            """(..., T) of persons' means, given each axis's factors in time."""
            own = coefficients[..., scale, None, :] * in_time[:, None, :]
            return family.explained(at[..., None, : family.size], own)[..., 0, 0]

        explained = variance(factors[wave]) + sampled[..., -family.axes :]
        loadings = visits.loadings(self._since)
        left = ((loadings @ growth) * loadings).sum(axis=-1) + residual[..., scale, scale]
        slopes = (weights[0][..., 1:] @ np.array(self._coding.trends))[..., self._traits]
        starts = np.stack([slopes, 0 * slopes + self._coding.start], axis=-1).reshape(*lead, -1)
        along = in_time(self._coding, path.times).T
        paths = [
            (own[..., self._traits, :] * factor @ along).reshape(*lead, -1)
            for own, each in zip(weights, path.subgroups, strict=True)
            for factor in each.factors
        ]
        described = family.terms.described(growth, residual, visits.span)
        first, each = np.searchsorted(scale, scale), np.arange(len(scale))
        moved, steps = loadings - loadings[first], factors[wave] - factors[wave[first]]
        change = variance(steps)
        change += ((moved @ growth) * moved).sum(axis=-1) + 2 * residual[..., scale, scale]
        return {
            "mean": (weights[0] @ factors.T)[..., scale, wave],
            "covariance": explained + left,
            "structure": np.concatenate([described, starts], axis=-1),
            "coefficient": coefficients.reshape(*lead, -1),
            "r_squared": explained / (explained + left + 1e-12),
            "path": np.concatenate(paths, axis=-1),
            "change_variance": change * (first != each),
        }

    def regression(self, total: Floats) -> KnownRegression:
        return known_growth(self._own)

    def completed(self, estimates: GroupEstimates, expectation: Expectation) -> GroupEstimates:
        """With the axes at their mean times, the paths, and each person's level and slope."""
        own, visits, path, values = self._own, self._visits, self._path, self._values
        weights = own.coefficients[visits.scale] * in_time(self._coding, self._times)[visits.wave]
        covariance = own.family.on_axes(own.growth, own.residual, self._since)
        covariance += own.family.explained(own.values, weights)
        labels = [label for each in path.subgroups for label in each.labels]
        keys = [
            (label, int(scale), time)
            for label in labels
            for scale in self._dimension[self._traits]
            for time in path.times.tolist()
        ]
        extra = VisitEstimates(
            self._times[visits.wave], values["r_squared"], keys, values["path"],
            person_terms(expectation, self._group),
        )  # fmt: skip
        mean = np.where(np.abs(values["mean"]) < 1e-12, 0.0, values["mean"])
        return replace(estimates, mean=mean, covariance=covariance, visits=extra)

    def derivatives(self) -> list[Floats]:
        """Of the rows of GroupEstimates: in the group's parameters, and in the sampled moments."""
        own, sampling, size = self._own, self._sampling, self._own.family.size
        assert sampling is not None
        count, scales = len(self._at), len(self._dimension)

        def flat(at: Numbers) -> Numbers:
            found = self._quantities(at[:, :count], at[:, count:].reshape(-1, 2, scales))
            return np.hstack(list(found.values()))

        at = np.append(self._at, np.zeros(2 * scales))
        rows = directional_derivatives(flat, at, np.eye(len(at))).T
        terms, first = own.family.terms, 2 * own.family.axes
        described = self._values["structure"][: len(terms.names)]
        rows[first + np.flatnonzero(terms.at_boundary(described, self._visits.span))] = np.nan
        shape = np.pad(own.shape_jacobian(), [(0, 0), (0, len(at) - size)])
        rows = np.vstack([rows[:first], shape, rows[first:]])
        frames = np.vstack([sampling.shift[self._dimension], sampling.stretch[self._dimension]])
        moves = rows[:, count:] @ frames
        moves[:, slice(*sampling.first[self._group : self._group + 2])] += rows[:, size:count]
        return [rows[:, :size], moves]


def group_reports(
    point: Point, fixed: Identification, with_errors: bool, workers: Workers
) -> tuple[list[PopulationReport | VisitReport], CovariateSampling | None]:
    """Each group's report, and the sampling error of any covariates."""
    design, groups = point.model.design, range(len(point.populations))
    if design.regressors is None or not design.has_real_time:
        plain = (
            CovariateSampling(point, fixed, workers) if with_errors and design.regressors else None
        )
        return [PopulationReport(point, group, plain) for group in groups], plain
    paths = path_designs(design, design.regressors.coding, workers)
    sampling = VisitSampling(point, fixed, paths, workers) if with_errors else None
    return [
        VisitReport(point, group, path, sampling)
        if path
        else PopulationReport(point, group, sampling)
        for group, path in enumerate(paths)
    ], sampling
