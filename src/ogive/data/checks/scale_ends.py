"""An end of a rating scale that means no answer, such as 8 for "don't know" beside 1 to 7.

No gap shows such a code, but the other items do. Those who choose a real top category stand higher
on them than those who choose the categories just below it, and those who give a code do not.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.statistics import column_sums, cross_products, inner_products, row_count
from ogive.compute.threads import Workers
from ogive.data.checks.values import WHEN_MEANT, Values
from ogive.data.responses import Responses
from ogive.data.shards import every_nth
from ogive.errors import InputError, listing

_MOST_ITEMS, _MOST_CELLS, _MOST_RECORDS = 200, 300_000, 10_000
# A sample this much smaller comes first, with thresholds that are this share of the others.
_PILOT, _LENIENT = 9, 0.25
_COMMON = 0.3  # of an item's answers: an end with more is a floor or a ceiling
_UPPER_SHARE = 0.4  # of an item's other answers, with which its end is compared
_ORDERED, _TOGETHER, _ALONE = 5.0, 3.0, 4.5  # z values
_LIKED, _FORETOLD = 0.2, 3.0  # an end's share, from which its own z counts so many times against
_MIDDLING = 0.4  # of the way from the average person to those in the upper categories


@dataclass(frozen=True)
class _Answers:
    """Some of the sample's answers. Both are (records, items)."""

    known: Flags
    z: Floats  # 0 where not known


@dataclass(frozen=True)
class _Ends:
    """Where those who chose each item's end stand on the other items, as sums over them."""

    lead: Floats  # (items,) how far the upper categories' mean is above everybody's
    shortfall: Floats  # (items,) how far they are below the upper categories' mean
    influence: Floats  # (records, items) on the shortfall
    ordered: Floats  # (items,) the z of the lead


def refuse_codes_at_ends(
    responses: Responses, values: Values, counts: Floats, unordered: bool, workers: Workers
) -> None:
    """Refuse such a code. Answers are `unordered` if like raw options, as yes, no and a code."""
    sizes = np.array([len(scheme.categories) * scheme.inferred for scheme in values.schemes])
    if sizes.max() < 3 or (unordered and sizes.max() > 3):
        return
    chosen = np.argsort(sizes < 3, kind="stable")[:_MOST_ITEMS]
    categories = [values.schemes[at].categories or ("",) for at in chosen]
    records = row_count(workers, responses.record_wave)
    most = min(_MOST_RECORDS, _MOST_CELLS // len(chosen))

    def suspects(size: int, strictness: float) -> Iterator[tuple[Ints, str, str]]:
        ranks = _sample(responses, chosen, records // size | 1, workers)  # odd, to meet two waves
        if values.options.rater:  # one who always gives an inner mark makes the end seem middling
            mark = ranks.max(axis=1, keepdims=True)
            is_inner = (ranks == mark) & (mark > 0) & (mark < sizes[chosen] - 1)
            ranks[(is_inner | (ranks < 0)).all(axis=1)] = -1
        return _suspects(ranks, categories, sizes[chosen] >= 3, counts[chosen], strictness, workers)

    if records < 2 * most // _PILOT or any(suspects(most // _PILOT, _LENIENT)):
        for guilty, code, side in suspects(most, 1.0):
            raise _refusal(values, chosen[guilty].tolist(), code, side)


def _suspects(
    ranks: Ints,
    categories: list[tuple[str, ...]],
    rated: Flags,
    counts: Floats,
    strictness: float,
    workers: Workers,
) -> Iterator[tuple[Ints, str, str]]:
    """Yield the items whose end looks like a code, with that code and which end it is."""
    top = np.array([len(own) - 1 for own in categories])
    # Whoever gives a code tends to give it again, which looks extreme unless the ends are left
    # out. Both must go, or else persons who like both ends would look like the other one.
    inner = (ranks >= 0) & ~(rated & ((ranks == 0) | (ranks == top)))
    masks = [ranks >= 0] + [inner] * bool((~rated | (top != 2)).any())  # or nothing inner varies
    views = [_standardised(ranks, known, workers) for known in masks]

    for side, pick in (("highest", max), ("lowest", min)):
        pairs = list(zip(categories, rated, strict=True))
        labels = np.array([pick(own, key=float) if rating else own[0] for own, rating in pairs])
        end = np.array([own.index(label) for own, label in zip(categories, labels, strict=True)])
        share = counts[np.arange(len(end)), end] / counts.sum(axis=1).clip(1)
        rare = np.flatnonzero(rated & (share < _COMMON))
        if not len(rare):
            continue
        steps = np.where(ranks >= 0, np.abs(ranks - end), -1)  # from the end
        own, liked = steps[:, rare], min(1, share[rare].mean() / _LIKED) ** 2
        rest, upper, at_end = (
            _standardised(-own, own > 0, workers),
            _upper(own, top[rare], workers),
            own == 0,
        )
        for others in views:
            ends = _measure(rare, rest, upper, at_end, others, workers)
            for code in dict.fromkeys(labels[rare].tolist()):
                if not _judge(ends, alike := labels[rare] == code, strictness, workers).any():
                    continue
                # Where many like the ends, the other items show that liking and not an order. But
                # then their remaining answers foretell who chooses this end, and not so a code.
                given = _standardised(at_end.astype(int), own >= 0, workers)
                remaining = _standardised(-steps, steps > 0, workers)
                foretold = _measure(rare, given, at_end, at_end, remaining, workers).ordered.clip(0)
                doubted = replace(ends, ordered=ends.ordered - _FORETOLD * liked * foretold)
                if (guilty := _judge(doubted, alike, strictness, workers)).any():
                    yield rare[guilty], code, side


def _sample(responses: Responses, items: Ints, stride: int, workers: Workers) -> Ints:
    """Return the categories of evenly spaced records, with −1 for no answer: (records, items)."""
    sample = every_nth(workers, len(responses.record_wave), stride)
    lengths = responses.start[sample + 1] - responses.start[sample]
    row = np.arange(len(sample)).repeat(lengths)
    cell = np.arange(len(row)) + (responses.start[sample] - lengths.cumsum() + lengths)[row]
    column = np.full(len(responses.items), len(items))
    column[items] = np.arange(len(items))
    ranks = np.full((len(sample), len(items) + 1), -1, np.int16)
    ranks[row, column[responses.item[cell]]] = responses.category[cell]
    return ranks[:, :-1]


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.asarray(above / np.where(below > 1e-12, below, np.inf))


def _standardised(scores: Ints, known: Flags, workers: Workers) -> _Answers:
    values = (scores * known).astype(float)
    count, total, squares = column_sums(workers, known, values, values * values)
    mean = _ratio(total, count)
    sd = np.sqrt(np.abs(_ratio(squares, count) - mean**2))
    return _Answers(known, _ratio(values - known * mean, sd))


def _upper(steps: Ints, top: Ints, workers: Workers) -> Flags:
    """Mark the answers nearest to each item's end, and never those at its other end."""
    near = ((steps > 0) & (steps <= most) for most in range(1, top.max() + 1))
    within = np.array(column_sums(workers, *near))
    most = np.minimum((within < _UPPER_SHARE * within[-1]).sum(axis=0) + 1, top - 1)
    return np.asarray((steps > 0) & (steps <= most))


def _measure(
    items: Ints, rest: _Answers, upper: Flags, at_end: Flags, others: _Answers, workers: Workers
) -> _Ends:
    """Compare the ends with the upper categories, on what `others` predict of the `rest`.

    `others` has every item. The other arrays have these `items` alone.
    """
    # Each item is predicted by the items that go with it, so reversals and traits need no telling.
    products = cross_products(workers, others.z, rest.z)
    products[items, np.arange(len(items))] = 0
    squares = np.einsum("ij,ij->i", others.z, others.z)[:, None] - others.z[:, items] ** 2
    # A record's own part in the products is taken out, or it would predict itself.
    predicted = others.z @ products - rest.z * squares
    weight = others.known.astype(float) @ np.abs(products)

    groups = rest.known, upper, at_end
    sums = inner_products(
        workers, *((values, group) for values in (weight, predicted) for group in groups)
    )
    (_, upper_total, end_total), (mean, upper_mean, end_mean) = sums[:3], _ratio(sums[3:], sums[:3])
    residual = predicted - weight * upper_mean
    spread, upper_spread = inner_products(workers, (predicted**2, rest.known), (residual**2, upper))
    [count] = column_sums(workers, rest.known)
    scale = np.sqrt(_ratio(count, spread))
    return _Ends(
        lead=scale * end_total * (upper_mean - mean),
        shortfall=scale * end_total * (upper_mean - end_mean),
        influence=scale * residual * (upper * _ratio(end_total, upper_total) - at_end),
        ordered=_ratio((upper_mean - mean) * upper_total, np.sqrt(upper_spread)),
    )


def _judge(ends: _Ends, alike: Flags, strictness: float, workers: Workers) -> Flags:
    """Mark the items whose end is a code: all that end alike, or else those that show it alone."""
    own = ends.influence[:, alike] * strictness
    variance, variances = column_sums(workers, own.sum(axis=1) ** 2, own**2)
    shortfall, lead = ends.shortfall[alike], ends.lead[alike] * strictness
    ordered = ends.ordered[alike] / strictness
    guilty = np.zeros(len(alike), bool)
    if (
        ordered.sum() > _ORDERED * np.sqrt(len(ordered))
        and shortfall.sum() > _TOGETHER * np.sqrt(variance)
        and shortfall.sum() > (1 - _MIDDLING) * lead.sum()
    ):
        guilty[alike] = shortfall > -_TOGETHER * np.sqrt(variances)
    else:
        middling = (ordered > _ORDERED) & (shortfall > (1 - _MIDDLING) * lead)
        guilty[alike] = middling & (shortfall > _ALONE * np.sqrt(variances))
    return guilty


def _refusal(values: Values, items: list[int], code: str, side: str) -> InputError:
    names = [values.names[at] for at in items]
    holders = values.named([scheme for scheme in values.cases if code in scheme.answers])
    # Where the code is a real answer to other items, the cure names the items.
    everywhere = len(names) == len(holders) or len(values.names) > _MOST_ITEMS
    return InputError(
        f"{values.locate(items[0], code)}: {code} is the {side} answer to {listing(names)}, but "
        "the other items put those who give it nearer the middle than those who give the answers "
        f'next to it. If it means no answer, such as "don\'t know", pass '
        f"{values.missing_flag([code], () if everywhere else names)}. {WHEN_MEANT}"
    )
