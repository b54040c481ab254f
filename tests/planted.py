"""Answers in which stated items differ between groups or waves."""

import generated
import numpy as np
import polars as pl


def planted(seed, persons=1500, waves=1, items=10, shift=None, stretch=None, **design):
    """Two arms, 0.4 apart, and growth of 0.3 a wave.

    `shift` maps (item, arm, wave) to the logits by which the item is harder there, and `stretch` to
    a factor of its slope. None is every arm, or wave. With `schools`, persons of one arm share a
    school's effects, on θ and on each item.
    """
    rng, arm = np.random.default_rng(seed), np.arange(persons) % 2
    theta = generated.normal(rng, persons, waves, 0.7) + 0.3 * np.arange(waves) + 0.4 * arm[:, None]
    a, b = rng.uniform(1, 1.8, items), rng.uniform(-1, 1, items) + 0.2 + 0.15 * (waves - 1)
    extra = design.pop("effect_sd", 0.0) * rng.normal(size=(persons, 1, items))
    columns = {"arm": arm}
    if schools := design.pop("schools", 0):
        school = columns["school"] = np.arange(persons) % schools
        theta += rng.normal(0, 0.4, schools)[school, None]
        extra += rng.normal(0, 0.3, (schools, 1, items))[school]
    if design.pop("weights", False):
        columns["w"] = rng.lognormal(0, 0.7, persons)
    harder, factor = np.zeros((2, waves, items)), np.ones((2, waves, items))
    for table, changes in ((harder, shift), (factor, stretch)):
        for (item, group, wave), value in (changes or {}).items():
            table[... if group is None else group, slice(None) if wave is None else wave, item] = (
                value
            )
    eta = a * factor[arm] * (theta[..., None] - b) - harder[arm] + extra
    data = generated.answers(rng, eta if waves > 1 else eta[:, 0], **design)
    return data.with_columns(pl.Series(name, own.repeat(waves)) for name, own in columns.items())
