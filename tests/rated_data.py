"""Ratings with known truth, drawn without any of ogive's code."""

from types import SimpleNamespace

import numpy as np
import polars as pl

THETA_SD = 1.3


def draw_ratings(
    seed,
    persons=300,
    raters=10,
    each=2,
    criteria=4,
    steps=3,
    halo=0.0,
    criterion=0.0,
    repeat=0.0,
    means=(0.0,),
    drift=0.0,
    who=None,
):
    """A row for each rating, under the partial credit model, with a wave for each of `means`.

    Severities have SD 0.5. Rater 0 grows harsher by `drift` in each wave. `who` gives the
    raters (persons, each) from the generator and the wave.
    """
    rng = np.random.default_rng(seed)
    severity = rng.normal(0, 0.5, raters)
    severity -= severity.mean()
    b = rng.normal(0, 0.4, (criteria, 1)) + 1.2 * (np.arange(steps) - (steps - 1) / 2)
    common, lasting = rng.normal(size=(persons, 1)), rng.normal(0, repeat, (persons, 1, criteria))
    theta = means + THETA_SD * (0.8 * common + 0.6 * rng.normal(size=(persons, len(means))))
    frames = []
    for wave in range(len(means)):
        if who is None:  # distinct raters, a random distance apart
            gaps = rng.integers(1, raters // each + 1, (persons, each))
            rater = (rng.integers(raters, size=(persons, 1)) + gaps.cumsum(axis=1)) % raters
        else:
            rater = who(rng, wave)
        own = rng.normal(0, halo, rater.shape) - severity[rater] - drift * wave * (rater == 0)
        level = theta[:, wave, None, None] + own[..., None] + lasting
        level += rng.normal(0, criterion, (persons, 1, criteria))
        logits = np.pad((level[..., None] - b).cumsum(axis=-1), [(0, 0)] * 3 + [(1, 0)])
        answers = (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1).reshape(-1, criteria)
        keys = {"person": np.arange(persons).repeat(rater.shape[1]), "rater": rater.ravel()}
        keys |= {"wave": np.full(rater.size, wave + 1)} if len(means) > 1 else {}
        frames.append(pl.DataFrame(keys | {f"c{k + 1}": answers[:, k] for k in range(criteria)}))
    return pl.concat(frames), SimpleNamespace(theta=theta, severity=severity, b=b)
