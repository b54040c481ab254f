"""An answer as a cut of a continuous response, which is the item's predictor plus noise."""

import numpy as np
from scipy.special import ndtri, softmax

from ogive.arrays import Floats
from ogive.model.averaging import LOGISTIC_NOISE
from ogive.model.items.family import Family
from ogive.model.items.partial_credit import PartialCredit
from ogive.model.items.probit import Probit

_NODES = np.linspace(-6, 6, 97)
_MASS = softmax(-(_NODES**2) / 2)
_LEAST_VARIANCE, _LEAST_NOISE = 1e-6, 0.05


def response_noise(family: Family, levels: Floats, variance: Floats) -> Floats:
    """(n, 2 + steps) its variance, and the derivatives of that in `variance` and in the `levels`.

    `levels` (n, steps) are the means of the steps' predictors, which share a `variance` (n,).
    """
    noise = np.zeros((len(levels), 2 + levels.shape[1]))
    noise[:, 0] = 1.0 if isinstance(family, Probit) else LOGISTIC_NOISE
    if isinstance(family, PartialCredit) and levels.shape[1] > 1:
        noise = _of_partial_credit(levels, variance.clip(_LEAST_VARIANCE))
        noise[noise[:, 0] < _LEAST_NOISE] = _LEAST_NOISE * np.eye(noise.shape[1])[0]
    return noise


def _of_partial_credit(levels: Floats, variance: Floats) -> Floats:
    """Such an item has no response of its own. It gets the normal one whose cuts give its shares of
    answers and its covariance with the predictor, as in a polyserial correlation."""
    sd = np.sqrt(variance)[:, None]
    rises = (levels[..., None] + sd[..., None] * _NODES).cumsum(axis=1)
    chance = softmax(np.pad(rises, [(0, 0), (1, 0), (0, 0)]), axis=1)[:, 1:]  # (n, steps, nodes)
    at_least = _from_the_top(chance)
    cuts = ndtri((at_least @ _MASS).clip(1e-12, 1 - 1e-12))
    density = np.exp(-(cuts**2) / 2).sum(axis=1, keepdims=True) / np.sqrt(2 * np.pi)
    covariance = (at_least.sum(axis=1) @ (_MASS * _NODES))[:, None]
    whole = (sd * density / covariance) ** 2  # the response's variance

    # What each answer adds to log(density / covariance). A level moves that by a covariance.
    worth = -((cuts / density)[..., None] + (_NODES / covariance)[:, None]).cumsum(axis=1)
    moves = _from_the_top(chance * (worth - (chance * worth).sum(axis=1, keepdims=True)))
    by_variance = whole * (1 / sd + (moves.sum(axis=1) @ (_MASS * _NODES))[:, None]) / sd
    return np.asarray(np.c_[whole - sd**2, by_variance - 1, 2 * whole * (moves @ _MASS)])


def _from_the_top(by_step: Floats) -> Floats:
    return np.asarray(by_step[:, ::-1].cumsum(axis=1)[:, ::-1])
