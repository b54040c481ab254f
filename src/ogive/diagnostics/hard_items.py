"""Few persons pass a hard item, so it hardly correlates with the rest, however steep it is.

Reading the data can only suspect such an item. Its fitted slope then decides.
"""

from dataclasses import replace

import numpy as np

from ogive.data.checks.behaviour import UNRELATED, cleared
from ogive.diagnostics.item_fit import WEAK_SLOPE, slope_strength
from ogive.estimation.estimates import Estimates
from ogive.estimation.job import Job
from ogive.results.calibration import calibration_of
from ogive.scoring.posteriors import Sample

# Guessing can explain all of an item's answers, and its slope is then arbitrary. So its curve must
# also explain this χ² of them, which an unrelated item's hardly ever does.
_CLEAR_CURVE = 20.0


def with_hard_items_cleared(job: Job, estimates: Estimates) -> Job:
    """The job without the suspicion of those items whose own estimated slope is sound."""
    design, items = job.design, job.design.responses.items
    suspect = np.array([UNRELATED in item.note for item in items]) & design.used
    if not suspect.any():
        return job
    sample = Sample(calibration_of(design, estimates, job.options.latent), design, job.workers)
    sound = slope_strength(sample) >= WEAK_SLOPE
    sound &= [
        not (model.unit_slope or model.common_slope or "a" in item.fixed or "a" in item.ties)
        for item, model in zip(items, design.models, strict=True)
    ]
    if estimates.random_items:  # those slopes are mostly the other items'
        sound &= ~estimates.random_items.drawn
    for at in np.flatnonzero(suspect & sound & (estimates.items.c > 0)).tolist():
        sound[at] = _explained(sample, at) >= _CLEAR_CURVE
    names = {items[at].source for at in np.flatnonzero(suspect)}
    names -= {items[at].source for at in np.flatnonzero(suspect & ~sound)}
    return replace(job, design=replace(design, responses=cleared(design.responses, names)))


def _explained(sample: Sample, item: int) -> float:
    """A binary item's answers, times the share of their variance that is due to θ."""
    design, total = sample.design, 0.0
    for slot in np.flatnonzero(design.slot_item == item).tolist():
        theta, mass = sample.marginal(design.slot_axis[slot])
        right = sample.bank.probabilities(np.array([item]), theta)[0][1]
        mean = mass @ right
        total += design.slot_answers[slot] * (mass @ (right - mean) ** 2) / (mean * (1 - mean))
    return total
