"""Put each nominal item's options in the order of the persons who chose them.

The answers alone decide that order, so labels can change nothing but the direction of θ. It comes
from reciprocal averaging: an option scores the mean of its choosers' other options.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.threads import Workers
from ogive.data.coding.schemes import OMITTED, Coding, Scheme
from ogive.data.labels import is_number
from ogive.data.responses import NOMINAL, Item, Responses
from ogive.data.shards import every_nth
from ogive.data.tallies import moments, scale_members
from ogive.errors import listing
from ogive.findings import Finding

_ANSWERS_PER_ITEM, _FEWEST_ANSWERS = 1000, 50_000  # in the rounds before the last
_MOST_ROUNDS, _SETTLED = 100, 0.01
_DOUBT = 10.0  # choosers' worth of pull to the middle, so that no rare option becomes an end
_ORDERLY = 0.4  # how far ratings' other steps go the way of their clearest, as a share of it


def category_scores(items: Sequence[Item], width: int) -> Floats:
    """(items, width) 0, 1, 2 ..., or what a nominal item's fixed values put in their place."""
    scores = np.tile(np.arange(width, dtype=float), (len(items), 1))
    for own, item in zip(scores, items, strict=True):
        if item.fixed and item.model == NOMINAL:
            own[:] = [item.fixed.get(f"s{category}", category) for category in range(width)]
            own *= np.sign(item.fixed.get("a", 1.0))
    return scores


def with_options_in_order(
    responses: Responses,
    schemes: Sequence[Scheme],
    codings: Sequence[Coding],
    counts: Floats,
    workers: Workers,
) -> tuple[Responses, Floats]:
    """The responses and their `counts` (items, categories), with such items renumbered."""
    nominal = np.array([scheme.nominal for scheme in schemes])
    if not nominal.any():
        return responses, counts
    items = [
        replace(item, model=NOMINAL) if is_nominal else item
        for item, is_nominal in zip(responses.items, nominal, strict=True)
    ]
    # An item table's values belong to the order that it gives.
    loose = nominal & [not coding.steps for coding in codings]
    stated = category_scores(items, counts.shape[1]) * ~loose[:, None]
    for at in np.flatnonzero(loose).tolist():
        stated[at, : len(items[at].categories)] = items[at].is_right(items[at].categories)
    means = _chooser_means(responses, _standard(stated, counts), counts, workers)
    unstated = []
    for members in scale_members(responses):
        own = np.flatnonzero(members).tolist()
        if own and not _standard(stated[own], counts[own]).any():
            ranks = [_code_order(items[at], codings[at]) for at in own]
            rise, by_codes = _unstated_rise(ranks, means[own], counts[own])
            unstated.append((members, by_codes))
        else:
            rise = _rise(stated[own], means[own], counts[own])
        means[own] *= -1 if rise < 0 else 1

    order = np.tile(np.arange(counts.shape[1]), (len(items), 1))
    for at in np.flatnonzero(loose).tolist():
        labels = items[at].categories
        order[at, : len(labels)] = own = _in_order(means[at, : len(labels)], counts[at])
        items[at] = replace(items[at], categories=tuple(labels[k] for k in own))
    category = order.argsort(axis=1).astype(np.uint8)[responses.item, responses.category]
    findings = (*responses.findings, *(_direction(responses, items, *own) for own in unstated))
    responses = replace(responses, items=tuple(items), category=category, findings=findings)
    return responses, np.take_along_axis(counts, order, axis=1)


def _in_order(means: Floats, counts: Floats) -> Ints:
    """Lowest first. Options that nobody chose go second, since the ends set the item's slope."""
    counts = counts[: len(means)]
    order = np.lexsort((counts, means.round(9)))
    chosen = order[counts[order] > 0]
    return np.asarray(np.r_[chosen[:1], order[counts[order] == 0], chosen[1:]])


def _standard(scores: Floats, counts: Floats) -> Floats:
    mean, sd = moments(scores, counts)
    return np.asarray((scores - mean[:, None]) / np.where(sd > 1e-9, sd, np.inf)[:, None])


def _code_order(item: Item, coding: Coding) -> list[int]:
    """Its categories as they were listed, or else by number. None of them, if they are words."""
    place = {label.casefold(): at for at, label in enumerate(item.categories) if label != OMITTED}
    if coding.categories:
        return [place[own] for own in map(str.casefold, coding.categories) if own in place]
    return [place[own] for own in sorted(place, key=float)] if all(map(is_number, place)) else []


def _rise(scores: Floats, means: Floats, counts: Floats) -> float:
    """How far the choosers stand higher as these scores do. All are (items, categories)."""
    return float((counts * _standard(scores, counts) * means).sum())


def _unstated_rise(ranks: Sequence[list[int]], means: Floats, counts: Floats) -> tuple[float, bool]:
    """That with the codes, and True, where the choosers follow them step by step as in ratings, or
    follow them far more than the counts. Else that with the counts, since keys are popular."""
    codes, clearest, others = np.zeros(counts.shape), 0.0, 0.0
    for code, rank, mean, count in zip(codes, ranks, means, counts, strict=True):
        code[rank] = np.arange(len(rank))
        if len(chosen := [at for at in rank if count[at]]) > 2:
            plain, noise = mean[chosen] * (1 + _DOUBT / count[chosen]), 1 / count[chosen]
            steps = np.diff(plain) / np.sqrt(noise[1:] + noise[:-1])
            # One step says nothing: a key that is always the first option gives that too.
            first = steps[np.abs(steps).argmax()]
            clearest += abs(first)
            others += np.sign(first) * (steps.sum() - first)
    by_codes, by_counts = (_rise(own, means, counts) for own in (codes, counts))
    is_coded = any(ranks) and (others >= _ORDERLY * clearest or abs(by_codes) > 2 * abs(by_counts))
    return by_codes if is_coded else by_counts, bool(is_coded)


def _chooser_means(
    responses: Responses, stated: Floats, counts: Floats, workers: Workers
) -> Floats:
    """(items, categories) how high each option's choosers stand. A scale may be upside down."""
    is_stated, scales = np.asarray(stated.any(axis=1)), scale_members(responses)
    scale, common = scales.argmax(axis=0), _standard(counts, counts)

    def averaged(scores: Floats, records: Ints) -> Floats:
        sums = np.zeros((*counts.shape, 2))
        arrays = responses.start, responses.item, responses.category
        _sum_rests(*arrays, records, scale, scores, np.zeros((len(scales), 2)), sums)
        chose, total = workers.pooled(sums).transpose(2, 0, 1)
        centre = total.sum(axis=1) / chose.sum(axis=1).clip(1)
        means = (total - chose * centre[:, None]) / (chose + _DOUBT)
        size = np.sqrt(scales @ moments(means, counts)[1] ** 2 / scales.sum(axis=1).clip(1))
        return np.asarray(means / size.clip(1e-12)[scale, None])

    budget = max(_FEWEST_ANSWERS, _ANSWERS_PER_ITEM * len(counts))
    stride, records = (responses.answer_count // budget) | 1, len(responses.record_wave)
    scores, some = np.where(is_stated[:, None], stated, common), every_nth(workers, records, stride)
    for _ in range(_MOST_ROUNDS * (not is_stated.all())):
        # Some of the old scores stay, or two items would swap theirs for ever.
        move = 0.8 * (averaged(scores, some) - scores) * ~is_stated[:, None]
        scores = scores + move
        if moments(move, counts)[1].max() < _SETTLED:
            break
    if stride > 1 and not is_stated.all():
        scores = np.where(is_stated[:, None], stated, averaged(scores, np.arange(records)))
    return averaged(scores, np.arange(records))


@kernel
def _sum_rests(
    start: Ints,
    item: Ints,
    category: Ints,
    records: Ints,
    scale: Ints,
    scores: Floats,
    totals: Floats,
    sums: Floats,
) -> None:
    """Add to each option a chooser, and the mean score of their other answers on its scale."""
    for record in records:
        totals[:] = 0.0
        for at in range(start[record], start[record + 1]):
            totals[scale[item[at]], 0] += 1.0
            totals[scale[item[at]], 1] += scores[item[at], category[at]]
        for at in range(start[record], start[record + 1]):
            which, option = item[at], category[at]
            others = totals[scale[which], 0] - 1
            if others > 0:
                sums[which, option, 0] += 1.0
                sums[which, option, 1] += (totals[scale[which], 1] - scores[which, option]) / others


def _direction(
    responses: Responses, items: Sequence[Item], members: Flags, by_codes: bool
) -> Finding:
    own = [items[at] for at in np.flatnonzero(members).tolist() if items[at].categories]
    name = responses.dimensions[items[int(members.argmax())].dimensions[0]]
    highest = listing((f"{item.categories[-1]} on {item.name}" for item in own), 4)
    rule = f"the commoner options. The highest options are {highest}"
    rule = "the codes of most items" if by_codes else rule
    return Finding.note(
        "nominal_direction",
        f"No key says which way {'θ' if name is None else f'scale {name}'} runs, so it rises with "
        f"{rule}. To choose, give --key the highest option of one item or more.",
    )
