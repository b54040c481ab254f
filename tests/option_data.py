"""Raw options from Bock's nominal model, with known truth."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import softmax


class Truth(NamedTuple):
    slopes: np.ndarray  # (items, options)
    intercepts: np.ndarray

    @property
    def names(self):
        return [f"q{item + 1}" for item in range(len(self.slopes))]

    @property
    def key(self):
        return dict(zip(self.names, letters(self.slopes.argmax(axis=1)), strict=True))

    def chances(self, theta):
        """(persons, items, options)"""
        return softmax(np.reshape(theta, (-1, 1, 1)) * self.slopes + self.intercepts, axis=2)

    def answers(self, theta, rng, **columns):
        below = self.chances(theta).cumsum(axis=2)[..., :-1]
        chosen = (rng.random((*below.shape[:2], 1)) > below).sum(axis=2)
        items = dict(zip(self.names, letters(chosen.T), strict=True))
        return pl.DataFrame({"person": np.arange(len(theta)), **columns, **items})


def letters(positions):
    return np.array(list("ABCDEFGH"))[positions].tolist()


def multiple_choice(rng, items=12, options=4):
    """One option rises with θ, and the others fall, each at its own rate."""
    wrong, right = rng.normal(0, 0.35, (items, options - 1)), rng.uniform(1, 2, items)
    slopes = rng.permuted(np.c_[wrong, right], axis=1)
    return Truth(slopes, rng.normal(0, 0.5, slopes.shape) + 0.5 * slopes)


def one_test(seed, persons=1000, items=12, options=4):
    rng = np.random.default_rng(seed)
    truth, theta = multiple_choice(rng, items, options), rng.normal(size=persons)
    return truth.answers(theta, rng), truth, theta
