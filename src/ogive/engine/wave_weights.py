"""Weights that change by wave: Σ w_t log p(answers in wave t | earlier answers).

That is w_last log p(all answers) + Σ (w_t − w_next) log p(answers up to wave t), a sum of ordinary
likelihoods. Weights mostly grow as a panel thins out, so most of the latter are subtracted.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from ogive.arrays import Floats
from ogive.data.responses import LEAST_FACTOR
from ogive.data.shards import anywhere
from ogive.engine.batch import Summary
from ogive.engine.likelihood import MarginalLikelihood
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.engine.sums import Sums
from ogive.model.design import Design


class WaveWeighted(MarginalLikelihood):
    """Each part has all the axes of its group, but some persons and their answers up to a wave."""


class Subtracted(Part):
    """Its blocks and batches have positive weights, so whoever sums over them applies `sign`."""

    sign = -1.0

    def expect(
        self, block: PersonBlock, table: PatternTable, precise: bool, adapting: bool
    ) -> tuple[Floats, Sums, list[Summary]]:
        counts, sums, summaries = super().expect(block, table, precise, adapting)
        return -counts, _negated(sums), summaries

    def moment_information(self, sums: Sums) -> Floats:
        return -super().moment_information(_negated(sums))


def _negated(sums: Sums) -> Sums:
    """All but what describes the grid."""
    return replace(
        sums, loglik=-sums.loglik, score=-sums.score, curvature=-sums.curvature,
        tally=-sums.tally, loadings=-sums.loadings, gaps=-sums.gaps,
    )  # fmt: skip


def weights_in(design: Design, wave: int) -> Floats | None:
    """(persons,) a wave's weights, with 0 for those who missed it. None if no weight changes."""
    responses = design.responses
    if responses.wave_factor is None:
        return None
    factor = responses.wave_factor.clip(LEAST_FACTOR) * (np.diff(responses.start) > 0)
    return np.asarray(responses.weight_or_ones * np.append(factor, 0.0)[design.record_of[:, wave]])


def weighted_by_wave(whole: MarginalLikelihood) -> MarginalLikelihood:
    """From the likelihood that has a part for each group, which it is if no weight changes."""
    model, workers, design = whole.model, whole.workers, whole.model.design
    if design.responses.wave_factor is None:
        return whole
    # A missed wave adds nothing, so its weight may be the next one's, or else the last one's.
    last, later = np.zeros((2, len(design.responses.persons)))
    terms: list[tuple[type[Part], Floats, int | None]] = []
    for wave in reversed(range(len(design.responses.waves))):
        own = weights_in(design, wave)
        assert own is not None
        step = np.where((own > 0) & (later > 0), own - later, 0.0)
        terms += [(Part, step.clip(0), wave), (Subtracted, (-step).clip(0), wave)]
        last, later = np.where(last > 0, last, own), np.where(own > 0, own, later)
    terms.insert(0, (Part, np.where(last > 0, last, design.responses.weight_or_ones), None))
    parts = [
        kind(
            model, part.axes.tolist(), copy(part.integrator), workers, weight=weight, last_wave=wave
        )
        for part in whole.parts
        for kind, weight, wave in terms
        if anywhere(workers, weight[design.group_persons[part.group]].any())
    ]
    return WaveWeighted(model, parts, workers)
