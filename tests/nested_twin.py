"""Pupils in schools, and their likelihood by plain nested quadrature."""

from itertools import product

import numpy as np
import polars as pl
from scipy.special import log_expit, logsumexp


def pupils(seed, schools=30, each=10, waves=1, items=6, school_sd=0.6, growth_sd=0.3):
    """2PL answers. `arm` belongs to schools, and `sex`, `x` and the weight `w` to pupils."""
    rng, school = np.random.default_rng(seed), np.arange(schools).repeat(each)
    count, time = len(school), np.arange(waves)
    sex, x = rng.integers(0, 2, count), rng.normal(size=count)
    effects = school_sd * rng.normal(size=(schools, 1))
    effects = effects + growth_sd * rng.normal(size=(schools, waves)) * (time > 0)
    theta = effects[school] + rng.normal(0, 0.7, (count, 1)) + rng.normal(0, 0.6, (count, waves))
    theta += 0.3 * time + (0.3 * (school % 2) + 0.2 * sex + 0.3 * x)[:, None]
    eta = np.linspace(1, 1.6, items) * (theta[..., None] - np.linspace(-1, 1.5, items))
    answers = (rng.logistic(size=eta.shape) < eta).astype(int).reshape(-1, items)
    weight = rng.uniform(0.5, 2, schools)[school] * rng.uniform(0.5, 2, count)
    own = {"person": np.arange(count), "school": school, "arm": school % 2, "sex": sex, "x": x}
    columns = {name: values.repeat(waves) for name, values in (own | {"w": weight}).items()}
    columns |= {"wave": np.tile(time + 1, count)} if waves > 1 else {}
    return pl.DataFrame(columns | {f"q{at}": column for at, column in enumerate(answers.T)})


def _normal_grid(size, nodes):
    points = np.array([*product(np.linspace(-5.5, 5.5, nodes), repeat=size)])
    log_mass = -(points**2).sum(axis=1) / 2
    return points, log_mass - logsumexp(log_mass)


class Twin:
    """θ = mean + loadings z + root e, in each kind of pupil. z is the school's."""

    def __init__(self, data, kind, a, b, kinds, weight=None, nodes=(41, 25)):
        """`kinds` has (mean, loadings, root) for each value of `kind`, which is one a pupil."""
        waves = len(kinds[0][0])
        answers = data.select("^q.*$").fill_null(-1).to_numpy().reshape(-1, waves * len(a))
        self.school = data["school"].to_numpy()[::waves]
        (self.z, log_prior), (e, log_mass) = (_normal_grid(waves, count) for count in nodes)
        log_given = np.empty((len(answers), len(self.z)))
        self._moments = np.empty((2, *log_given.shape, waves))
        for number, (mean, loadings, root) in enumerate(kinds):
            patterns, row = np.unique(answers[kind == number], axis=0, return_inverse=True)
            theta = mean + (self.z @ loadings.T)[:, None] + e @ root.T  # (z, e, waves)
            eta = (a * (theta[..., None] - b)).reshape(*theta.shape[:2], -1)
            log = eta @ (patterns == 1).T + log_expit(-eta) @ (patterns >= 0).T
            joint = np.exp(log + log_mass[:, None])
            given = joint.sum(axis=1).T
            log_given[kind == number] = np.log(given)[row]
            for power in (1, 2):
                sums = (joint.mT @ theta**power).swapaxes(0, 1) / given[..., None]
                self._moments[power - 1, kind == number] = sums[row]

        weight = np.ones(len(answers)) if weight is None else weight / weight.mean()
        of_school = np.bincount(self.school, weight) / np.bincount(self.school)
        member = np.eye(len(of_school))[self.school].T * weight / of_school[:, None]
        log_joint = member @ log_given + log_prior
        self.by_school = of_school * logsumexp(log_joint, axis=1)
        self.loglik = self.by_school.sum()
        self.posterior = np.exp(log_joint - logsumexp(log_joint, axis=1, keepdims=True))

    def scores(self):
        """The posterior means and SDs of θ, (pupils, waves)."""
        mean, square = np.einsum("nz,pnzw->pnw", self.posterior[self.school], self._moments)
        return mean, np.sqrt(square - mean**2)

    def effects(self, loadings):
        """The same of the schools' effects."""
        mean, square = (self.posterior @ (self.z @ loadings.T) ** power for power in (1, 2))
        return mean, np.sqrt(square - mean**2)
