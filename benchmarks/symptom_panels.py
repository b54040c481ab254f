"""Panels of graded items with known θ, for the studies of shapes and of individual change."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

GROWTH, CORRELATION = 0.3, 0.7  # from one wave to the next


@dataclass(frozen=True)
class Panel:
    persons: int
    waves: int
    items: int
    cuts: tuple[float, ...] = (0.0,)
    slope: float = 1.4
    dropout: float = 0.0  # in each wave, and more likely after a low score
    repeat_sd: float = 0.0
    clusters: int = 0  # they hold a fifth of the variance
    trait: str = "normal"  # or log-normal, or split: a third of the persons rise by 1.5 more
    floor: float = 0.0  # the share who always give the lowest answers
    options: dict = field(default_factory=dict)

    def theta(self, rng, persons):
        """(persons, waves)"""
        wave = np.arange(self.waves)
        covariance = CORRELATION ** np.abs(wave[:, None] - wave)
        z = rng.multivariate_normal(0 * wave, covariance, persons)
        if self.clusters:
            shared = rng.multivariate_normal(0 * wave, covariance, self.clusters)
            z = 0.8**0.5 * z + 0.2**0.5 * shared[np.arange(persons) % self.clusters]
        if self.trait == "log-normal":
            z = np.expm1(0.7 * z - 0.7**2 / 2) / np.expm1(0.7**2) ** 0.5
        if self.trait == "split":
            z += 1.5 * (wave > 0) * (rng.random((persons, 1)) < 1 / 3)
        return z + GROWTH * wave

    def draw(self, rng):
        """The answers, and θ, which is NaN in the class at the floor."""
        theta, person = self.theta(rng, self.persons), np.arange(self.persons)
        a = self.slope * rng.uniform(0.65, 1.35, self.items)
        eta = a * (theta[..., None] - rng.uniform(-1, 1, self.items))
        eta += self.repeat_sd * rng.normal(size=(self.persons, 1, self.items))
        eta += rng.logistic(size=eta.shape)
        answers = sum(1 * (eta > a * cut) for cut in self.cuts)
        in_class = rng.random(self.persons) < self.floor
        answers[in_class], theta[in_class] = 0, np.nan
        roles = {"person": person, "arm": person % 2, "weight": rng.uniform(0.5, 2, self.persons)}
        roles["school"], stays, waves = person % max(self.clusters, 1), person >= 0, []
        for wave in range(self.waves):
            items = {f"q{item}": answers[:, wave, item] for item in range(self.items)}
            waves.append(pl.DataFrame({**roles, "wave": wave + 1, **items}).filter(stays))
            total = answers[:, wave].sum(axis=1)
            chance = self.dropout * np.where(total < np.median(total), 1.5, 0.5)
            stays = stays & (rng.random(self.persons) > chance)
        unused = {"arm", "weight", "school"} - {*self.options.values()}
        return pl.concat(waves).drop(unused), theta

    @property
    def keywords(self):
        """Those of `ogive.fit`."""
        return {"model": "graded", "threads": 1, "progress": False, **self.options}
