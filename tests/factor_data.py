"""Answers to items that load on several factors, with known truth."""

import numpy as np
import polars as pl
from scipy.special import expit

QUIET = {"threads": 1, "progress": False, "report": False, "items": "q*", "model": "graded"}


def clustered(rng, factors, each):
    """Slopes (items, factors): a large one for each item, and small ones on the other factors."""
    main = np.kron(np.eye(factors), np.ones((each, 1)))
    return main * rng.uniform(1.3, 2.1, (len(main), 1)) + (1 - main) * rng.normal(
        0, 0.15, main.shape
    )


def factor_answers(seed, persons=500, factors=2, each=4, waves=1, categories=3, habit=0.0):
    """The first factor grows by 0.5 a wave, and the last is 0.6 higher where `x` is 1."""
    rng = np.random.default_rng(seed)
    slopes, x = clustered(rng, factors, each), np.arange(persons) % 2
    steps = np.linspace(2.5, -2.5, categories + 1)[1:-1] + rng.normal(0, 0.5, (len(slopes), 1))
    covariance = np.kron(0.6 + 0.4 * np.eye(waves), 0.3 + 0.7 * np.eye(factors))
    theta = rng.multivariate_normal(np.zeros(len(covariance)), covariance, persons)
    theta = theta.reshape(persons, waves, factors)
    theta[:, :, 0] += 0.5 * np.arange(waves)
    theta[:, :, -1] += 0.6 * x[:, None]
    predictor = theta @ slopes.T + habit * rng.normal(size=(persons, 1, len(slopes)))
    answers = (rng.random((*predictor.shape, 1)) < expit(predictor[..., None] + steps)).sum(axis=3)
    person = np.arange(persons).repeat(waves)
    keys = {"person": person, "x": x[person], "w": 1 + person % 3, "school": person % 50}
    keys |= {"wave": np.tile(np.arange(1, waves + 1), persons)} if waves > 1 else {}
    columns = {f"q{at}": own for at, own in enumerate(answers.reshape(len(person), -1).T)}
    return pl.DataFrame(keys | columns), theta
