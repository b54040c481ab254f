"""Each person's posterior probability of a meaningful change, and of a floor or ceiling class."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtr

from ogive.arrays import Floats, Ints
from ogive.compute.threads import pooling_property
from ogive.engine.batch import Batch
from ogive.engine.cumulants import combination_moments
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.model.design import Design
from ogive.model.population.latent import end_of
from ogive.results.columns import numbers
from ogive.results.score_table import in_score_order
from ogive.scoring.posteriors import Sample

DIRECTIONS = {"rose": 1.0, "fell": -1.0}
_MOST_PAIRS = 1 << 20  # of sites, in a batch


class Difference(NamedTuple):
    """Posteriors of differences between two axes, (persons, pairs)."""

    mean: Floats
    sd: Floats
    skewness: Floats

    def beyond(self, size: Floats | float, sign: float) -> Floats:
        """The probability that the difference times `sign` exceeds `size`.

        Hall's (1992) cubic has the one-term Edgeworth expansion, and is monotone.
        """
        z, bend = (size - sign * self.mean) / self.sd, sign * self.skewness / 6
        return np.asarray(ndtr(bend * (z**2 - 1) - bend**2 * z**3 / 3 - z))


def batches_of(part: Part, block: PersonBlock, table: PatternTable) -> Iterator[Batch]:
    """Precise posteriors, in batches that leave room for the sites' covariances."""
    return part.batches(block, table, True, max(8, _MOST_PAIRS // len(part.sites) ** 2))


def wave_pairs(design: Design, group: int) -> tuple[Ints, Ints]:
    """Among a group's axes: the first wave of a scale, and each later wave of it."""
    scale = design.axis_dimension[design.group_axes[group]]
    first = np.searchsorted(scale, scale)
    later = np.flatnonzero(first != np.arange(len(scale)))
    return first[later], later


class PersonProbabilities:
    def __init__(self, sample: Sample, meaningful: Floats | None) -> None:
        """`meaningful` is the size of change in θ, for each dimension."""
        self._sample, self._design = sample, sample.design
        self._end = end_of(sample.calibration.latent)
        self.meaningful = meaningful if len(sample.design.responses.waves) > 1 else None

    @pooling_property
    def posteriors(self) -> list[tuple[Floats, Difference]]:
        """For each group, the probability (n,) of being outside any class at the floor or
        ceiling and, given that, the change over each of `wave_pairs`."""
        design, expectation = self._design, self._sample.expectation
        sizes = [len(persons) for persons in design.group_persons]
        pairs = [wave_pairs(design, group) for group in range(len(sizes))]
        outside = [np.ones(size) for size in sizes]
        moments = [np.empty((3, n, len(later))) for n, (_, later) in zip(sizes, pairs, strict=True)]
        row_in_group = design.row_in_group

        def fill(task: tuple[Part, PersonBlock, PatternTable]) -> None:
            part = task[0]
            (first, later), own = pairs[part.group], expectation.point.populations[part.group]
            rows = np.diag(own.sd)[later] - np.diag(own.sd)[first]
            for batch in batches_of(*task):
                at, (mean, *rest) = row_in_group[batch.persons], combination_moments(batch, rows)
                outside[part.group][at] = batch.outside
                moments[part.group][:, at] = mean + own.mean[later] - own.mean[first], *rest

        list(self._sample.workers.map(fill, expectation.tables.blocks))
        return [(own, Difference(*change)) for own, change in zip(outside, moments, strict=True)]

    def sizes(self, group: int) -> Floats:
        """The meaningful change over each of the group's `wave_pairs`."""
        assert self.meaningful is not None
        scale = self._design.axis_dimension[self._design.group_axes[group]]
        return self.meaningful[scale[wave_pairs(self._design, group)[1]]]

    def columns(self) -> list[pl.Series]:
        """Those of p_rose, p_fell, p_floor and p_ceiling that apply, in the order of the scores."""
        if self.meaningful is None and not self._end:
            return []
        design, by_name = self._design, dict[str, list[Floats]]()
        for group, (outside, change) in enumerate(self.posteriors):
            shape = len(outside), len(design.axis_group[design.group_axes[group]])
            for name, sign in DIRECTIONS.items():
                if self.meaningful is not None:  # nobody in the class changes
                    own, later = np.full(shape, np.nan), wave_pairs(design, group)[1]
                    own[:, later] = outside[:, None] * change.beyond(self.sizes(group), sign)
                    by_name.setdefault(name, []).append(own)
            if self._end:
                by_name.setdefault(self._end, []).append(
                    np.broadcast_to(1 - outside[:, None], shape)
                )
        return [numbers(f"p_{name}", in_score_order(design, own)) for name, own in by_name.items()]
