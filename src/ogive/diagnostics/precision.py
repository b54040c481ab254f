"""How precisely persons are measured: reliability, and test and item information."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ogive.arrays import Flags, Floats
from ogive.diagnostics.consistency import consistency
from ogive.model.population.latent import end_of
from ogive.results.calibration import Calibration
from ogive.results.columns import axis_labels, numbers
from ogive.scoring.bank import Bank
from ogive.scoring.margins import on_first_axes
from ogive.scoring.person_probabilities import PersonProbabilities
from ogive.scoring.posteriors import Sample
from ogive.scoring.sum_scores import chosen_items

_STANDARD = np.linspace(-4, 4, 41)


def reliability(sample: Sample) -> pl.DataFrame:
    """The share of the variance of θ, and of its change, that the EAP scores carry. Then alpha
    and omega."""
    design, rows, counts = sample.design, [], sample.answered
    persons = PersonProbabilities(sample, None)
    for group, (theta, error, change_error) in enumerate(sample.expected):
        weight = design.responses.weight_or_ones[design.group_persons[group]]
        if end_of(sample.calibration.latent):  # only those outside the class have a θ
            weight = weight * persons.posteriors[group][0]
        scale, answered = design.axis_dimension[design.group_axes[group]], counts[group]
        for axis, first in enumerate(np.searchsorted(scale, scale)):
            here = answered[:, axis] > 0
            both = here & (answered[:, first] > 0) & (axis != first)
            change = theta[:, axis] - theta[:, first]
            rows.append(
                [
                    here.sum(),
                    answered[here, axis].mean(),
                    *_shares(theta[:, axis], error[:, axis], weight, here),
                    _shares(change, change_error[:, axis], weight, both)[0],
                ]
            )
    names = ["n", "answered", "reliability", "typical_se", "change_reliability"]
    found = dict(zip(names, np.array(rows).T, strict=True))
    found |= {} if design.raters else consistency(sample)
    columns = map(numbers, found, found.values())
    table = pl.DataFrame([*axis_labels(design, np.arange(len(rows))), *columns])
    return table.cast({"n": pl.Int64})


def _shares(estimate: Floats, error: Floats, weight: Floats, among: Flags) -> tuple[float, float]:
    """Reliability, and the root mean square error."""
    if among.sum() < 2:
        return np.nan, np.nan
    estimate, weight = estimate[among], weight[among] / weight[among].sum()
    signal = float(weight @ (estimate - weight @ estimate) ** 2)
    noise = float(weight @ error[among] ** 2)
    return signal / (signal + noise) if signal + noise > 1e-4 else np.nan, np.sqrt(noise)


def typical_information(sample: Sample) -> pl.DataFrame:
    """Test information on each axis. An item counts by the share of persons who answered it."""
    design, (mean, sd) = sample.design, sample.moments
    persons = np.concatenate([(counts > 0).sum(axis=0) for counts in sample.answered])
    theta = mean[:, None] + np.maximum(sd, sd.max() / 4)[:, None] * _STANDARD
    margins, axis = sample.margins, design.slot_axis
    each = margins.bank.information(margins.row, theta[axis])
    each *= (sample.own_slots * design.slot_answers / persons[axis])[:, None]
    information = margins.joint_information(np.arange(len(axis)), each, axis, len(theta)).ravel()
    return pl.DataFrame(
        [
            *axis_labels(design, np.arange(len(theta)).repeat(len(_STANDARD))),
            numbers("theta", theta.ravel()),
            numbers("information", information),
            numbers("se", information**-0.5),
        ]
    )


def item_information(
    calibration: Calibration, theta: ArrayLike | None, items: object
) -> pl.DataFrame:
    bank = Bank(calibration.items)
    chosen = bank.calibrated if items is None else chosen_items(bank, items)
    nodes = calibration.nodes(theta)
    margins = on_first_axes(calibration, bank, chosen)
    names = pl.Series("item", [calibration.items[item].name for item in chosen])
    return pl.DataFrame(
        [
            names.gather(np.arange(len(chosen)).repeat(len(nodes))),
            numbers("theta", np.tile(nodes, len(chosen))),
            numbers("information", margins.bank.information(margins.row, nodes).ravel()),
        ]
    )
