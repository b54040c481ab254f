"""The bands of observed_curves.py under dependent repeats, where the engine has no tables in θ.

Expected answers follow the curves averaged over the effects. Each person is spread over a normal
distribution with their posterior's mean and SD.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from ogive.arrays import Floats
from ogive.diagnostics.observed_curves import BANDS, Bands, band_of
from ogive.scoring.answers import Answers, map_answers
from ogive.scoring.posteriors import Sample

_STANDARD = np.linspace(-5, 5, 80)


def averaged_bands(sample: Sample) -> Bands:
    design, point, scores = sample.design, sample.expectation.point, sample.expected
    nodes, most = point.mean[:, None] + point.sd[:, None] * _STANDARD, design.categories.max()
    slot_key = design.slot_axis * len(design.used) + design.slot_item  # ascending
    weight = design.responses.weight_or_ones

    def count(answers: Answers) -> Floats:
        """(slots × categories, nodes)"""
        axes = design.group_axes[answers.group]
        counts = np.zeros((len(slot_key) * most, len(_STANDARD)))
        theta, error, _ = scores[answers.group][:, answers.rows, :, None]
        mass = softmax(-(((nodes[axes] - theta) / error.clip(1e-6)) ** 2) / 2, axis=2)
        persons = design.group_persons[answers.group][answers.rows]
        mass = (mass * weight[persons, None, None]).reshape(-1, len(_STANDARD))
        for run in answers.runs:
            axis = axes.start + run.cell % answers.shape[1]
            slot = np.searchsorted(slot_key, axis * len(design.used) + run.item)
            entries = np.ones(len(slot)), (slot * most + run.category, run.cell)
            counts += csr_array(entries, (len(counts), len(mass))) @ mass
        return counts

    counts = np.asarray(sum(map_answers(count, design, sample.bank, sample.workers)))
    counts, theta = counts.reshape(len(slot_key), most, -1), nodes[design.slot_axis]
    chance = np.zeros(counts.shape)
    for slots, own in zip(design.axis_slots, nodes, strict=True):
        curves = np.exp(sample.bank.log_probabilities(design.slot_item[slots], own))
        chance[slots, : curves.shape[1]] = curves
    band = band_of(point, design.slot_item[:, None], theta)
    member = np.eye(BANDS)[band]  # (slots, nodes, bands)
    persons = counts.sum(axis=1, keepdims=True)
    return Bands(
        (counts @ member).mT,
        (chance * persons @ member).mT,
        (persons * theta[:, None] @ member)[:, 0],
        design.categories[design.slot_item].astype(float),
    )
