"""A seeded random sample of a fit's persons, for the statistics of items on huge data."""

from dataclasses import replace

import numpy as np

from ogive.arrays import Flags
from ogive.data.responses import Responses
from ogive.model.design import build_design
from ogive.model.population.latent import end_of
from ogive.options import Options
from ogive.scoring.person_probabilities import PersonProbabilities
from ogive.scoring.posteriors import Sample, sample_under

MOST_ANSWERS = 12_000_000
_FEWEST_PERSONS = 500  # in each group, which keeps a small one whole


def subsample(everyone: Sample, options: Options, most_persons: float = np.inf) -> Sample:
    """`everyone` itself unless it has too many answers or persons. Every slot is kept.

    Those who are drawn into a floor or ceiling class are left out, so that the rest are normal.
    """
    design, responses = everyone.design, everyone.design.responses
    most = min(MOST_ANSWERS / len(responses.item), most_persons / responses.person_count)
    share = np.maximum(most, _FEWEST_PERSONS / design.group_sizes)
    known = everyone.calibration
    if share.min() >= 1 and not end_of(known.latent):
        return everyone
    chance = share.clip(max=1)[responses.group]
    if end_of(known.latent):
        posteriors = PersonProbabilities(everyone, None).posteriors
        for persons, (outside, _) in zip(design.group_persons, posteriors, strict=True):
            chance[persons] *= outside
        known = replace(known, latent="normal")
    kept = np.random.default_rng(options.seed).random(len(chance)) < chance
    slots = np.zeros((len(responses.groups), len(responses.waves), len(responses.items)), bool)
    group, wave = design.axis_group[design.slot_axis], design.axis_wave[design.slot_axis]
    slots[group, wave, design.slot_item] = True
    fewer = build_design(_only(responses, kept), options.model, slots)
    return sample_under(known, fewer, everyone.workers, everyone.exact)


def _only(responses: Responses, persons: Flags) -> Responses:
    records, lengths = persons[responses.record_person], np.diff(responses.start)
    answers, cluster, replicates = records.repeat(lengths), None, responses.replicates
    if responses.cluster is not None:
        cluster = np.unique(responses.cluster[persons], return_inverse=True)[1].astype(np.int32)
    if replicates:
        replicates = replace(
            replicates, changes=replicates.changes.tocsr()[np.flatnonzero(persons)]
        )
    weight, covariates, choices = responses.weight, responses.covariates, responses.choices
    return replace(
        responses,
        persons=responses.persons.filter(persons),
        group=responses.group[persons],
        weight=None if weight is None else weight[persons] / weight[persons].mean(),
        cluster=cluster,
        record_person=(persons.cumsum(dtype=np.int32) - 1)[responses.record_person[records]],
        record_wave=responses.record_wave[records],
        start=np.concatenate([[0], lengths[records].cumsum()]),
        item=responses.item[answers],
        category=responses.category[answers],
        person_count=int(persons.sum()),
        answer_count=int(lengths[records].sum()),
        cluster_count=0 if cluster is None else int(cluster.max()) + 1,
        covariates=covariates.filter(records) if covariates.width else covariates,
        replicates=replicates,
        choices=choices and replace(choices, chosen=choices.chosen[answers]),
        schools=None,  # a sample keeps few schoolmates, and the population as a whole still holds
        design_columns=responses.design_columns.clear(),
        stratum=None if responses.stratum is None else responses.stratum[persons],
        wave_factor=None if responses.wave_factor is None else responses.wave_factor[records],
    )
