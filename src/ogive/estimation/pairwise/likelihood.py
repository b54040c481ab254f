"""The sum of marginal likelihoods over pairs of axes. An axis in no pair enters alone."""

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import Workers, pooling_property
from ogive.engine.likelihood import Expectation, MarginalLikelihood, product_grid
from ogive.engine.pairs import PairedPart
from ogive.engine.part import Part
from ogive.engine.wave_weights import weights_in
from ogive.estimation.job import Job
from ogive.model.design import Design
from ogive.model.model import Model, Point

_HIGHEST_CORRELATION = 0.99  # beyond it a pair's posterior is too thin for shared nodes


class PairwiseLikelihood(MarginalLikelihood):
    """Pairs share each axis's nodes for as long as that is accurate."""

    def __init__(self, job: Job, paired: Flags) -> None:
        """`paired` is (axes, axes)."""
        design, model = job.design, job.model(paired)
        self._pairs = np.argwhere(np.triu(paired))
        group = design.axis_group[self._pairs[:, 0]]
        parts: list[Part] = [
            PairedPart(model, self._pairs[group == own], job.workers) for own in np.unique(group)
        ]
        alone = np.flatnonzero(~paired.any(axis=1))
        self._alone = [_part(model, [a], job.workers) for a in alone.tolist()]
        model.times_counted = _times_counted(design, paired.sum(axis=1).clip(1))
        super().__init__(model, parts + self._alone, job.workers)

    @pooling_property
    def separate(self) -> MarginalLikelihood:
        """The same sum with a grid for each pair, which can follow a correlation up to ±1."""
        model, workers = self.model, self.workers
        parts = [_part(model, pair, workers) for pair in self._pairs.tolist()]
        return MarginalLikelihood(self.model, parts + self._alone, workers)

    def evaluate(self, point: Point, precise: bool = False) -> Expectation:
        if self._strongest(point) <= _HIGHEST_CORRELATION:
            expectation = super().evaluate(point, precise)
            sums = zip(self.parts, expectation.sums, strict=True)
            if not any(
                isinstance(part, PairedPart) and part.underflowed(own) for part, own in sums
            ):
                return expectation
        return self.separate.evaluate(point, precise)

    def _strongest(self, point: Point) -> float:
        design = self.model.design
        groups = design.axis_group[self._pairs[:, 0]].tolist()
        within = self._pairs - np.searchsorted(design.axis_group, groups)[:, None]
        pairs = zip(groups, within.tolist(), strict=True)
        return max(
            (abs(point.populations[g].correlation[i, j]) for g, (i, j) in pairs), default=0.0
        )


def _part(model: Model, axes: list[int], workers: Workers) -> Part:
    """Where weights change by wave, a pair has those of its later wave."""
    weight = weights_in(model.design, int(model.design.axis_wave[axes].max()))
    return Part(model, axes, product_grid(len(axes)), workers, weight=weight)


def _times_counted(design: Design, entries: Ints) -> Floats:
    """How many pairs count each item's answers, on average. `entries` is (axes,)."""
    answers, items = design.slot_counts.sum(axis=1), len(design.used)
    counted = np.bincount(design.slot_item, answers * entries[design.slot_axis], items)
    once = np.bincount(design.slot_item, answers, items)
    return np.divide(counted, once, out=np.ones(items), where=once > 0)
