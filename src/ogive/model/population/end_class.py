"""A class of persons who give the lowest answer, or the highest, to every item in every wave.

They have no θ. Everybody else is normal, and the population's moments describe those alone.
"""

import numpy as np
from scipy.special import expit, log_expit, logit

from ogive.arrays import Floats
from ogive.model.population.shape import Shape, log_normal

ENDS = ("floor", "ceiling")


class EndClass(Shape):
    """raw = the log odds of being in the class. The density is that of the rest."""

    start = np.array([-2.0])

    def __init__(self, end: str) -> None:
        self.end = end

    def raw(self, *values: float) -> Floats:
        return np.asarray(logit(values))

    def values(self, raw: Floats) -> dict[str, float]:
        return {f"{self.end}_share": float(expit(raw[0]))}

    def log_prior(self, raw: Floats) -> float:
        """Jeffreys' prior: half a person in the class, and half a person outside it."""
        return float(log_expit(raw[0]) + log_expit(-raw[0])) / 2

    def log_density(self, x: Floats, raw: Floats) -> Floats:
        return log_normal(x, 1.0)

    def log_blurred(self, x: Floats, noise: Floats, raw: Floats) -> Floats:
        return log_normal(x, 1 + noise)

    def derivatives(self, x: Floats, raw: Floats) -> tuple[Floats, Floats]:
        return -x, np.ones_like(x)

    def draw(self, count: int, raw: Floats, rng: np.random.Generator) -> Floats:
        return rng.standard_normal(count)

    def draw_normal(
        self, x: Floats, raw: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        return np.zeros_like(x), np.ones_like(x)
