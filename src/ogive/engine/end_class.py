"""The likelihood under a floor or ceiling class: π [all answers at that end] + (1 − π) L.

The integrator finds L and the posterior of a person outside the class. By Fisher's identity the
person then counts in every sum by their probability of being outside it.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_expit

from ogive.arrays import Flags, Ints
from ogive.compute.jit import kernel
from ogive.engine.batch import Batch
from ogive.model.design import Design

_LEAST_OUTSIDE = 1e-100  # scores are divided by it


def always_at(end: str, design: Design, persons: Ints, last_wave: int | None = None) -> Flags:
    """(n,) whether each person gave no answer but the lowest (floor) or the highest (ceiling),
    up to any `last_wave`."""
    responses, found = design.responses, np.ones(len(persons), bool)
    wanted = np.where(design.used, (design.categories - 1) * (end == "ceiling"), -1)
    records = design.record_of[persons, : None if last_wave is None else last_wave + 1]
    _all_equal(records, responses.start, responses.item, responses.category, wanted, found)
    return found


def with_end_class(batch: Batch, design: Design, last_wave: int | None) -> Batch:
    """The batch with its weights shared between the two classes, if the population has them."""
    family = batch.grid.population.family
    if not (family.latent and family.latent.end):
        return batch
    [log_odds] = family.latent.raw(batch.grid.population.values[family.shape])
    inside = np.where(
        always_at(family.latent.end, design, batch.persons, last_wave), log_expit(log_odds), -np.inf
    )
    outside = log_expit(-log_odds) + batch.loglik
    loglik = np.logaddexp(inside, outside)
    share = np.exp(outside - loglik).clip(_LEAST_OUTSIDE)
    return replace(
        batch,
        weight=batch.weight * share,
        outside=share,
        class_loglik=float(batch.weight @ (loglik - share * batch.loglik)),
    )


@kernel
def _all_equal(
    records: Ints, start: Ints, item: Ints, category: Ints, wanted: Ints, found: Flags
) -> None:
    for person in range(len(found)):
        for record in records[person]:
            for answer in range(start[record], start[record + 1] if record >= 0 else 0):
                if 0 <= wanted[item[answer]] != category[answer]:
                    found[person] = False
                    break
