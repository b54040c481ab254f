"""Coefficients of a scale's sum: alpha from the answers, and omega from the loadings."""

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import kernel
from ogive.model.answer_scales import answer_scales
from ogive.model.design import Design
from ogive.results.loadings import Loadings, standardised_loadings
from ogive.scoring.posteriors import Sample

_UNCORRELATED = 1e-6


def consistency(sample: Sample) -> dict[str, Floats]:
    """Columns with a value for each axis. Where persons answered different items, the values are
    those of a test as long as the median person's."""
    design, known = sample.design, sample.calibration
    lengths = np.array(
        [np.median(own[own > 0]) for counts in sample.answered for own in counts.T], float
    )
    own = sample.own_slots
    if not own.all():
        answers = (np.bincount(design.slot_axis, design.slot_answers * each) for each in (own, 1))
        lengths = (lengths * next(answers) / next(answers)).round()
    shares = np.full((3, len(lengths)), np.nan)
    for group, axes in enumerate(design.group_axes):
        for wave in np.unique(design.axis_wave[axes]).tolist():
            loadings = standardised_loadings(known, group, wave)
            for column, axis in enumerate((axes.start + loadings.axes).tolist()):
                slots = design.axis_slots[axis]
                members = np.isin(loadings.items, design.slot_item[slots][own[slots]])
                if lengths[axis]:
                    shares[:, axis] = _omegas(loadings, members, column, lengths[axis])
    columns = {"alpha": _alpha(design, lengths, own), "omega": shares[0]}
    if np.isfinite(shares[1]).any():
        columns |= {"omega_hierarchical": shares[1], "ecv": shares[2]}
    # The options of nominal items make no sum.
    is_nominal = np.array([item.is_nominal for item in known.items])[design.slot_item]
    has_sum = np.bincount(design.slot_axis, is_nominal & own) == 0
    return {name: np.where(has_sum, values, np.nan) for name, values in columns.items()}


def _omegas(
    loadings: Loadings, members: np.ndarray, column: int, length: float
) -> tuple[float, float, float]:
    """McDonald's omega of these items, the part due to one factor, and that factor's share of
    their common variance. The last two need other factors, all uncorrelated with it."""
    pattern, explained = loadings.standardised[members], loadings.communality[members]
    total = pattern.sum(axis=0)
    common = total @ loadings.correlation @ total
    variance = common + (1 - explained).sum() * len(pattern) / length
    others = pattern.any(axis=0) & (np.arange(len(total)) != column)
    if not others.any() or np.abs(loadings.correlation[column, others]).max() > _UNCORRELATED:
        return common / variance, np.nan, np.nan
    own = (pattern[:, column] ** 2).sum() / explained.sum()
    return common / variance, total[column] ** 2 / variance, own


def _alpha(design: Design, lengths: Floats, counted: Flags) -> Floats:
    """Cronbach's, from the mean variance of an answer and the mean covariance of two."""
    responses, waves = design.responses, len(design.responses.waves)
    points = np.tile(np.arange(design.totals.shape[1], dtype=float), (len(design.used), 1))
    for own, item, scale in zip(
        points, responses.items, answer_scales(responses.items), strict=True
    ):
        if scale:  # an answer that nobody chose still counts a point
            own[: len(item.categories)] = [*map(scale.index, item.categories)]
    counts = design.slot_counts
    means = (counts * points[design.slot_item]).sum(axis=1) / counts.sum(axis=1)
    axis_form = design.axis_group * waves + design.axis_wave
    record_form = responses.group[responses.record_person] * waves + responses.record_wave
    weight, alpha = responses.weight_or_ones[responses.record_person], np.full(len(lengths), np.nan)
    for scale in np.unique(design.axis_dimension):
        on_scale = design.axis_dimension == scale
        slots = on_scale[design.slot_axis] & counted
        centre = np.full((len(responses.groups) * waves, len(points)), np.nan)
        centre[axis_form[design.slot_axis[slots]], design.slot_item[slots]] = means[slots]
        sums = np.zeros((len(centre), 4))
        _add_products(responses.start, responses.item, responses.category, record_form, weight,
                      points, centre, sums)  # fmt: skip
        squares, answers, products, pairs = sums[axis_form[on_scale]].T
        with np.errstate(divide="ignore", invalid="ignore"):
            covariance, k = products / pairs, lengths[on_scale]
            alpha[on_scale] = k * covariance / (squares / answers + (k - 1) * covariance)
    return np.where(np.isfinite(alpha) & (lengths > 1), alpha, np.nan)


@kernel
def _add_products(
    start: Ints,
    item: Ints,
    category: Ints,
    form: Ints,
    weight: Floats,
    points: Floats,
    centre: Floats,
    sums: Floats,
) -> None:
    """`centre` (forms, items) is NaN for the items that do not count."""
    for record in range(len(form)):
        count = total = squares = 0.0
        for at in range(start[record], start[record + 1]):
            deviation = points[item[at], category[at]] - centre[form[record], item[at]]
            if not np.isnan(deviation):
                count, total, squares = count + 1, total + deviation, squares + deviation**2
        own = sums[form[record]]
        own[0] += weight[record] * squares
        own[1] += weight[record] * count
        own[2] += weight[record] * (total**2 - squares)
        own[3] += weight[record] * count * (count - 1)
