"""Answers to items whose difficulties follow their features, with the truth."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

FORMULA, RESIDUAL_SD, NEW = "format + words", 0.5, 20
COEFFICIENTS = np.array([-0.4, 0.8, 0.6])  # Intercept, format[T.open], words


class Explained(NamedTuple):
    data: pl.DataFrame  # a row per response
    table: pl.DataFrame  # the item table, whose last NEW rows nobody answered
    difficulty: np.ndarray
    options: dict


def explained(
    seed, persons=400, items=30, model="rasch", each=None, waves=1, groups=1, scales=1,
    anchors=0, schools=0, covariate=False, residual_sd=RESIDUAL_SD,
):  # fmt: skip
    """A person answers `each` items in a wave. Later waves and groups are abler, and take forms
    that overlap by half and hold wordier items."""
    rng, count, forms = np.random.default_rng(seed), items + NEW, max(waves, groups)
    is_open, words = np.arange(count) // scales % 2, rng.normal(size=count)
    words[:items] = np.sort(words[:items]) if forms > 1 else words[:items]
    b = COEFFICIENTS @ [np.ones(count), is_open, words] + rng.normal(0, residual_sd, count)
    a = np.ones(count) if model in ("rasch", "rsm") else rng.lognormal(0.1, 0.3, count)
    names, scale = np.array([f"q{at}" for at in range(count)]), np.arange(count) % scales

    person, wave = np.divmod(np.arange(persons * waves), waves)
    group, school, x = person % groups, person % max(schools, 1), rng.normal(size=persons)
    shared = x if covariate else rng.normal(size=schools)[school[::waves]] if schools else None
    level = rng.normal(size=persons)
    level = level if shared is None else np.sqrt(0.3) * shared + np.sqrt(0.7) * level
    theta = 0.8 * level[person, None] + 0.6 * rng.normal(size=(len(person), scales))
    theta += 0.5 * (wave + group)[:, None]
    length = items if forms == 1 else 2 * items // (forms + 1)
    taken = np.argsort(rng.random((len(person), length)), axis=1)[:, :each]
    item = (taken + (np.maximum(wave, group) * length // 2)[:, None]).ravel()
    record = np.arange(len(person)).repeat(taken.shape[1])

    steps = np.array([-1.0, 0.0, 1.0] if model in ("graded", "rsm") else [0.0])
    logits = a[item, None] * (theta[record, scale[item], None] - b[item, None] - steps)
    above = expit(logits)
    if model == "rsm":
        odds = np.exp(logits.cumsum(axis=1))
        above = odds[:, ::-1].cumsum(axis=1)[:, ::-1] / (1 + odds.sum(axis=1, keepdims=True))
    columns = {"person": person, "wave": wave, "group": group, "school": school, "x": x[person]}
    columns["weight"] = rng.lognormal(0, 0.5, persons)[person]
    options = {"model": model, "item_regress": FORMULA, "progress": False, "report": False}
    options |= {"group": "group"} if groups > 1 else {}
    options |= {"cluster": "school", "weight": "weight"} if schools else {}
    options |= {"regress": "x"} if covariate else {}
    kept = ["person", *["wave"] * (waves > 1), *(n for n in columns if n in options.values())]
    data = pl.DataFrame({name: columns[name][record] for name in kept}).with_columns(
        item=names[item], response=(rng.random((len(item), 1)) < above).sum(axis=1)
    )
    table = pl.DataFrame(
        {"item": names, "format": np.where(is_open, "open", "choice"), "words": words}
    )
    if scales > 1:
        table = table.with_columns(dimension=pl.format("s{}", pl.Series(scale)))
    if anchors:
        is_fixed = pl.int_range(count) < anchors
        table = table.with_columns(a=pl.when(is_fixed).then(a), b=pl.when(is_fixed).then(b))
    return Explained(data, table, b, options | {"item_table": table})
