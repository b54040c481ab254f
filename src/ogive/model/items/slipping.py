"""P(right) = c + (u − c) logistic(aθ + d): the 4PL, in which even the ablest sometimes slip."""

from types import MappingProxyType

import numpy as np
from scipy.special import expit, logit

from ogive.arrays import Floats
from ogive.model.items.family import Asymptote, Family
from ogive.model.items.guessing import Guessing

_TYPICAL_SLIP = 0.07


class Slipping(Family):
    asymptotes = MappingProxyType(
        {**Guessing.asymptotes, "u": Asymptote((2.5, 1.0), 1.0, (0.85, 0.98))}
    )

    def curves(self, predictors: Floats) -> tuple[Floats, Floats]:
        # Each chance is a sum of positive terms, so neither tail cancels.
        (knows, guess, ceiling), (lacks, miss, slip) = expit(predictors), expit(-predictors)
        chances = np.array([miss * lacks + slip * knows, guess * lacks + ceiling * knows])
        rises = np.array(
            [(ceiling - guess) * knows * lacks, guess * miss * lacks, ceiling * slip * knows]
        )
        return np.log(chances), rises[:, None] * ([[-1.0], [1.0]] / chances)

    def start(self, counts: Floats) -> Floats:
        right = counts[:, 1] / counts.sum(axis=1)
        guess = expit(Guessing().start(counts)[:, 1])
        ceiling = 1 - np.minimum(_TYPICAL_SLIP, (1 - right) / 2)
        return np.asarray(logit(np.c_[(right - guess) / (ceiling - guess), guess, ceiling]))
