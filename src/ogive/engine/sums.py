"""What a pass adds up over persons, besides the items' expected counts."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import kernel
from ogive.engine.batch import Batch


@dataclass(eq=False)
class Sums:
    """Blocks and shards add up."""

    loglik: Floats  # (1,)
    score: Floats  # (T + T²) Σ score, then Σ score ⊗ score
    curvature: Floats  # (missing-data patterns, T, T)
    sharpest: Floats  # (R,) see adapt_windows
    outgrown: Flags  # (R,)
    spread: Floats  # (2, R)
    tally: Floats | float = 0.0  # see Part.tally
    loadings: Floats | float = 0.0  # (R, terms) the gradient in the sites' loadings
    gaps: Floats | float = 0.0  # and in the moments of covariates with gaps

    @staticmethod
    def empty(axes: int, sites: int, missing_patterns: int) -> "Sums":
        adapted = np.zeros(sites), np.zeros(sites, bool), np.zeros((2, sites))
        curvature = np.zeros((missing_patterns, axes, axes))
        return Sums(np.zeros(1), np.zeros(axes + axes**2), curvature, *adapted)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.loglik + other.loglik,
            self.score + other.score,
            self.curvature + other.curvature,
            np.maximum(self.sharpest, other.sharpest),
            self.outgrown | other.outgrown,
            self.spread + other.spread,
            self.tally + other.tally,
            self.loadings + other.loadings,
            self.gaps + other.gaps,
        )

    def add_normal_terms(self, batch: Batch, missing_pattern: Ints) -> None:
        weight, score, patterns = batch.weight, batch.score, len(self.curvature)
        self.loglik += weight @ batch.loglik + batch.class_loglik
        self.score += np.concatenate([weight @ score, ((score.T * weight) @ score).ravel()])
        curvature, totals = (
            batch.curvature.reshape(len(weight), -1),
            self.curvature.reshape(patterns, -1),
        )
        if patterns == 1:
            totals += weight @ curvature
        else:
            _add_by_pattern(missing_pattern, weight, curvature, totals)


@kernel
def _add_by_pattern(missing_pattern: Ints, weight: Floats, values: Floats, sums: Floats) -> None:
    for person in range(len(weight)):
        alike = sums[missing_pattern[person]]
        for column in range(values.shape[1]):
            alike[column] += weight[person] * values[person, column]
