"""The sampling error that comes from the covariates themselves being a sample.

The likelihood is conditional on them, but total means and covariances average over them. The two
errors are uncorrelated, so their variances add. Where a total fixes a scale's origin or unit, its
error passes to everything on that scale. The moments of covariates with gaps are parameters of the
likelihood, given the other covariates, so only those others count here.
"""

import numpy as np

from ogive.arrays import Floats
from ogive.compute.statistics import column_sums
from ogive.compute.threads import Workers
from ogive.engine.person_scores import ScoreEntries
from ogive.inference.unit_scores import UnitScores
from ogive.model.identification import Identification
from ogive.model.item_values import reported_values
from ogive.model.model import Model, Point
from ogive.model.population.regression import RegressedPopulation

CHUNK = 4096  # persons


class CovariateSampling:
    """Its rows are each group's sampled means and covariances, before origin and unit are fixed."""

    def __init__(self, point: Point, identification: Identification, workers: Workers) -> None:
        self._point, design = point, point.model.design
        counts = np.array([len(population.mean) for population in point.populations])
        sizes = counts + counts * (counts + 1) // 2
        self._first = np.cumsum([0, *(sizes)])
        within = np.concatenate([np.arange(count) for count in counts])
        mean_row = self._first[design.axis_group] + within
        self._variance_row = mean_row + counts[design.axis_group] + within * (within + 1) // 2
        self._fixed = np.r_[
            mean_row[identification.zero_mean], self._variance_row[identification.unit_sd]
        ]
        self.covariance = self._covariance(workers)
        means = 1.0 * (mean_row[:, None] == np.arange(self._first[-1]))
        self._set_frames(identification, means, self.variances(slice(None)))

    def _set_frames(self, identification: Identification, means: Floats, variances: Floats) -> None:
        """From the derivatives (axes, rows) of the means and variances that may be fixed."""
        design = self._point.model.design
        # (scales, rows): θ on each scale becomes θ − shift − stretch × θ.
        self.frames = np.zeros((2 * len(identification.reference), means.shape[1]))
        self.shift, self.stretch = np.split(self.frames, 2)
        for axis in np.flatnonzero(identification.zero_mean):
            self.shift[design.axis_dimension[axis]] += means[axis]
        for axis in np.flatnonzero(identification.unit_sd):
            scale = design.axis_dimension[axis]
            self.stretch[scale] = variances[axis] / 2
            if not identification.zero_mean[axis]:  # the stretch is about the fixed difficulties
                items = design.slot_item[design.axis_dimension[design.slot_axis] == scale]
                fixed = (design.responses.items[at].fixed for at in np.unique(items))
                places = [value for own in fixed for name, value in own.items() if name[0] == "b"]
                self.shift[scale] = -self.stretch[scale] * np.mean(places)

    def _covariance(self, workers: Workers) -> Floats:
        design = self._point.model.design
        sums = UnitScores(design.responses, self._first[-1], workers)
        weight = design.responses.weight_or_ones
        for group, population in enumerate(self._point.populations):
            if not isinstance(population, RegressedPopulation):
                continue
            persons, sd = design.group_persons[group], population.sd
            row, column = np.tril_indices(len(sd))
            own = self._first[group] + np.arange(len(sd) + len(row))
            [total] = column_sums(workers, weight[persons])
            for first in range(0, len(persons), CHUNK):
                rows = slice(first, first + CHUNK)
                mean, covariance = population.sampled_priors(rows)
                square = covariance[:, row, column] + mean[:, row] * mean[:, column]
                square = square * sd[row] * sd[column] - population.covariance[row, column]
                shares = np.c_[mean * sd, square] * (weight[persons[rows], None] / total)
                places = persons[rows].repeat(len(own)), np.tile(own, len(mean))
                sums.add([ScoreEntries(*places, shares.ravel())])
        return sums.cross_product()

    def variances(self, axes: slice) -> Floats:
        """The derivatives (axes, rows) of the sampled variances."""
        return np.asarray(1.0 * (self._variance_row[axes, None] == np.arange(self._first[-1])))

    def moment_moves(self, group: int) -> Floats:
        """The derivatives (moments, rows) of a group's reported means and covariances."""
        design, population = self._point.model.design, self._point.populations[group]
        scale = design.axis_dimension[design.group_axes[group]]
        (row, column), stretch = np.tril_indices(len(scale)), self.stretch[scale]
        on_means = self.shift[scale] + population.mean[:, None] * stretch
        on_pairs = population.covariance[row, column, None] * (stretch[row] + stretch[column])
        own = np.arange(*self._first[group : group + 2])
        moves = np.eye(len(own), self._first[-1], self._first[group]) - np.r_[on_means, on_pairs]
        moves[np.isin(own, self._fixed)] = 0.0
        return np.asarray(moves)

    def item_moves(self) -> Floats:
        """The derivatives (item parameters, frames) of the items' reported values."""
        model, count = self._point.model, len(self.shift)
        moves = np.zeros((model.items.size, 2 * count))
        for block in model.items.blocks:
            values, thresholds = (
                reported_values(self._point, block),
                block.index[:, block.intercepts],
            )
            scales = np.array([model.design.responses.items[at].dimensions for at in block.items])
            moves[thresholds, count + scales[:, :1]] = -values[:, block.intercepts]
            for column, scale in zip(block.loadings, scales.T, strict=True):
                moves[block.index[:, column], count + scale] = values[:, column]
                moves[thresholds, scale[:, None]] = -values[:, [column]] / values[:, :1]
        for tied in _tied_parameters(model):  # one parameter, even if on several scales
            moves[tied] = moves[tied].mean(axis=0)
        return moves


def _tied_parameters(model: Model) -> list[list[int]]:
    """The positions of the parameters that hold each tie."""
    tied: dict[str, list[int]] = {}
    for block in model.items.blocks:
        for at, index in zip(block.items, block.index, strict=True):
            for name, label in model.design.responses.items[at].ties.items():
                if (own := "b1" if name == "b" else name) in block.names:
                    tied.setdefault(label, []).append(index[block.names.index(own)])
    return list(tied.values())
