"""P(right) = c + (1 − c) logistic(aθ + d): the 3PL."""

from types import MappingProxyType

import numpy as np
from scipy.special import logit

from ogive.arrays import Floats
from ogive.model.items.family import Asymptote, Family
from ogive.model.items.logistic import log_logistic

_TYPICAL_GUESSING = 0.2


class Guessing(Family):
    asymptotes = MappingProxyType({"c": Asymptote((-1.4, 1.0), 0.0, (0.1, 0.25))})

    def curves(self, predictors: Floats) -> tuple[Floats, Floats]:
        predictor, logit_guess = predictors
        log_knows, log_guess = log_logistic(predictor), log_logistic(logit_guess)
        knows, guess = np.exp(log_knows), np.exp(log_guess)
        right = guess + (1 - guess) * knows
        log_wrong = (log_knows - predictor) + (log_guess - logit_guess)
        odds_against = (1 - knows) * (1 - guess) / right
        derivatives = [[-knows, odds_against * knows], [-guess, odds_against * guess]]
        return np.array([log_wrong, np.log(right)]), np.array(derivatives)

    def start(self, counts: Floats) -> Floats:
        right = counts[:, 1] / counts.sum(axis=1)
        guess = np.minimum(_TYPICAL_GUESSING, right / 2)
        return np.stack([logit((right - guess) / (1 - guess)), logit(guess)], axis=1)
