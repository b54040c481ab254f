"""The sampling error of the covariates under real time. See covariate_sampling.py."""

import numpy as np

from ogive.arrays import Floats
from ogive.compute.threads import Workers
from ogive.engine.person_scores import ScoreEntries
from ogive.inference.covariate_sampling import CHUNK, CovariateSampling
from ogive.inference.unit_scores import UnitScores
from ogive.model.identification import Identification
from ogive.model.model import Point
from ogive.model.population.random_growth import GrowingPopulation
from ogive.model.real_time import in_time
from ogive.model.subgroups import PathDesign


class VisitSampling(CovariateSampling):
    """A group's rows are the means of each of its Subgroups' static factors, and then the variance
    that the covariates explain on each scale at the start, and on each axis."""

    def __init__(
        self, point: Point, fixed: Identification, paths: list[PathDesign | None], workers: Workers
    ) -> None:
        self._point, design = point, point.model.design
        assert design.regressors is not None
        groups = [
            (own, path, number)
            for number, (own, path) in enumerate(zip(point.populations, paths, strict=True))
            if isinstance(own, GrowingPopulation) and path
        ]
        sizes = np.zeros(len(paths), int)
        for own, path, number in groups:
            scales, terms = own.coefficients.shape
            sizes[number] = terms * len(path.subgroups) + scales + own.family.axes
        self.first = np.cumsum([0, *sizes])
        means, variances = np.zeros((2, len(design.axis_group), self.first[-1]))
        sums = UnitScores(design.responses, self.first[-1], workers)
        for own, path, number in groups:
            visits, axes, persons = (
                own.family.visits,
                design.group_axes[number],
                design.group_persons[number],
            )
            rows, (scales, terms) = (
                np.arange(*self.first[number : number + 2]),
                own.coefficients.shape,
            )
            at_start = own.coefficients * visits.at_start
            means[axes, rows[:terms]] = at_start[visits.scale]
            variances[axes, rows[-own.family.axes - scales :][:scales]] = np.eye(scales)[
                visits.scale
            ]
            factors = in_time(design.regressors.coding, path.visit_times[design.axis_wave[axes]])
            weights = np.vstack([at_start, own.coefficients[visits.scale] * factors])
            explained = own.family.explained(own.values, weights).diagonal()
            for first in range(0, len(persons), CHUNK):
                some = slice(first, first + CHUNK)
                centred: list[Floats] = [each.static[some] - each.mean for each in path.subgroups]
                squares = (centred[0] @ weights.T) ** 2
                if own.gaps:  # only what the complete covariates predict is sampled
                    centred, squares = _predicted(own, path, some, centred, weights)
                shares = np.hstack([*centred, squares - explained])
                shares *= visits.weight[some, None] / visits.of_static.weight
                places = persons[some].repeat(len(rows)), np.tile(rows, len(shares))
                sums.add([ScoreEntries(*places, shares.ravel())])
        self.covariance = sums.cross_product()
        self._set_frames(fixed, means, variances)


def _predicted(
    own: GrowingPopulation, path: PathDesign, rows: slice, centred: list[Floats], weights: Floats
) -> tuple[list[Floats], Floats]:
    """The expected centred factors of each of the Subgroups, and squares of the weighted sums."""
    assert own.gaps is not None
    mean, covariance = own.gaps.sampled(rows, own.family.on_variables(weights))
    squares = mean**2 + covariance.diagonal(0, 1, 2)
    static = own.gaps.sampled_means(rows)[:, : weights.shape[1]]
    pairs = zip(path.subgroups, centred, strict=True)
    return [np.where(k.follows.any(axis=0), static @ k.follows, x) for k, x in pairs], squares
