"""What a pass says about the severities, and about the effects that ratings share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

from ogive.arrays import Floats, Ints
from ogive.engine.likelihood import Expectation
from ogive.engine.rating_effects import EffectTable, Heard
from ogive.model.raters import EFFECTS


def has_terms(expectation: Expectation) -> bool:
    """Whether each answer had a normal term, which `RatingTerms` needs."""
    return isinstance(expectation.tables.patterns[0], EffectTable)


@dataclass(frozen=True, eq=False)
class RatingTerms:
    expectation: Expectation

    @cached_property
    def _heard(self) -> list[Heard]:
        tasks = self.expectation.tables.blocks
        return [table.heard[block] for _, block, table in tasks if isinstance(table, EffectTable)]

    @cached_property
    def by_rating(self) -> Floats:
        """(2, ratings) the slope and the curvature of the log-likelihood in its own severity."""
        assert self.expectation.point.raters is not None
        found = np.zeros((2, len(self.expectation.point.raters.offset)))
        for own in self._heard:
            found[:, own.cells.rating] = -own.by_rating[:, 0], own.by_rating[:, 1]
        return found

    @cached_property
    def by_effect(self) -> Floats:
        """(3, persons) the derivatives in each effect's variance, in no order of persons."""
        return np.hstack([own.by_effect for own in self._heard])

    @property
    def by_spread(self) -> Floats:
        """(2, persons) those in the variances of θ, and in its covariances."""
        return np.hstack([own.by_spread for own in self._heard])

    @property
    def shared_by_effect(self) -> Floats:
        """`by_effect` without each answer's own share, which says nothing of dependence."""
        alone = []
        for own in self._heard:
            (mean, variance), (precision, shift) = own.cavity.T, own.terms.T
            kept = 1 / (1 + precision * variance)
            each = ((shift - precision * mean) * kept) ** 2 - precision * kept
            edges = own.cells.first_answer[own.cells.first_rating]
            alone.append(np.diff(np.r_[0, each.cumsum()][edges]) / 2)
        return np.asarray(self.by_effect - np.concatenate(alone))

    @cached_property
    def cavities(self) -> Floats:
        """(2, answers) the mean and variance of each predictor given all other answers, or NaN."""
        found = np.full((2, len(self.expectation.point.model.design.responses.item)), np.nan)
        for own in self._heard:
            found[:, own.cells.answer] = own.cavity.T
        return found

    def information(self, owner: Ints, size: int) -> csr_array:
        """In `size` severities, of which each rating has its `owner`'s. The terms stay still."""
        whole = csr_array((size, size))
        for own in self._heard:
            cells, width = own.cells, own.coupling.shape[2]
            person = np.arange(len(cells.persons)).repeat(np.diff(cells.first_rating))
            rows, columns = (
                owner[cells.rating],
                (person[:, None] * width + np.arange(width)).ravel(),
            )
            shape = size, len(cells.persons) * width
            left, right = (
                csr_array((own.coupling[:, side].ravel(), (rows.repeat(width), columns)), shape)
                for side in (0, 1)
            )
            alone = diags_array(np.bincount(rows, own.by_rating[:, 2], size))
            whole = csr_array(whole + alone - left @ right.T)
        return whole


def rater_derivatives(expectation: Expectation) -> tuple[Floats, Floats]:
    """The gradient in the severities and then the effects' SDs, and a rough information in each."""
    values, ratings = expectation.point.raters, expectation.point.model.design.responses.ratings
    assert values is not None
    assert ratings is not None
    if not has_terms(expectation):
        slope, information = _from_counts(expectation, ratings.counts)
        return np.r_[slope, np.zeros(len(EFFECTS))], np.r_[information, np.ones(len(EFFECTS))]
    terms, sd = RatingTerms(expectation), values.effect_sd
    slope, information = np.array([np.bincount(ratings.rater, own) for own in terms.by_rating])
    by_variance, squares = terms.by_effect.sum(axis=1), (terms.by_effect**2).sum(axis=1)
    in_sd = 4 * sd**2 * squares + 2 * np.abs(by_variance) + 1
    return np.r_[slope, 2 * sd * by_variance], np.r_[information, in_sd]


def _from_counts(expectation: Expectation, counts: Ints) -> tuple[Floats, Floats]:
    """Where each slot's points are those of every rater in turn."""
    tables, raters, sums = expectation.tables, len(counts), np.zeros((2, len(counts)))
    for chunk, (derivatives, _) in zip(tables.layout.chunks, tables.curves, strict=True):
        slope = expectation.point.curve_values[chunk.index[:, 0]].repeat(chunk.sizes)
        score = derivatives[: chunk.block.steps].sum(axis=0) * slope
        weighted = score * expectation.counts[chunk.span].reshape(score.shape)
        edges = chunk.first_point[:, None] + chunk.sizes[:, None] // raters * np.arange(raters)
        for total, each in zip(sums, (-weighted, weighted * score), strict=True):
            total += (
                np.add.reduceat(each.sum(axis=0), edges.ravel()).reshape(-1, raters).sum(axis=0)
            )
    # Part of what a rating says goes to θ.
    per_rating = sums[1].sum() / counts.sum()
    seen = max(1 - per_rating * tables.slot_noise.mean(), 0.1)
    return sums[0], seen * np.maximum(sums[1], per_rating * counts / 10)
