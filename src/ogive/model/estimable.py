"""Which terms of a regression have a coefficient where, and refusal of those with no estimate."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.statistics import (
    column_maxima,
    column_sums,
    cross_products,
    mean_and_sd,
    row_count,
)
from ogive.compute.threads import Workers
from ogive.data.covariates.terms import TermCoding
from ogive.data.shards import anywhere
from ogive.errors import InputError, listing
from ogive.model.design import Design

_DEPENDENT = 1e-10  # the share of a term's variance that the earlier terms leave
MOST_COEFFICIENTS = 3000
PERSONS_PER_TERM = 20  # of the background


def estimable(design: Design, coding: TermCoding, values: Floats, workers: Workers) -> Flags:
    """(axes, terms) that have a coefficient, from their values (persons, waves, terms).

    Under real time a scale's visits count as one wave.
    """
    names = np.array([term.name for term in coding.terms])
    common, later = np.isin(names, coding.common), np.isin(names, coding.after_baseline)
    kept, answering = np.zeros((len(design.axis_group), len(names)), bool), list(_answering(design))
    background = np.array([term.background for term in coding.terms])
    for axes in design.scale_axes:
        cells = [
            (_filled(values[persons, design.axis_wave[axis]], end, workers), end)
            for axis in axes
            for persons, end in [answering[axis]]
        ]
        room = [terms_for(row_count(workers, end)) for _, end in cells]
        if coding.start is not None:
            own, end = map(np.concatenate, zip(*cells, strict=True))
            kept[axes] = varies = _useful(own, end, background <= max(room), background, workers)
            columns = _standard(own[:, varies], workers)
            _refuse(columns, names[varies], end, design.scale_name(axes[0]), workers)
            continue
        blocks, labels, shared = [], [], []
        for axis, (own, end), most in zip(axes, cells, room, strict=True):
            allowed = ~(later & (design.axis_wave[axis] == 0)) & (background <= most)
            kept[axis] = _useful(own, end, allowed, background, workers)
            alone = kept[axis] & ~common
            blocks.append(_standard(own[:, alone], workers))
            _refuse(blocks[-1], names[alone], end, design.axis_name(axis), workers)
            labels += ["", *names[alone]]
            shared.append(own[:, common] * kept[axis, common])
        if (tied := kept[axes].any(axis=0) & common).any():
            kept[axes] |= tied & ~np.outer(design.axis_wave[axes] == 0, later)
            last = _standard(np.concatenate(shared)[:, tied[common]], workers)[:, 1:]
            columns, end = np.c_[block_diag(*blocks), last], np.concatenate([e for _, e in cells])
            every = np.array([*labels, *names[tied]])[1:]
            _refuse(columns, every, end, design.scale_name(axes[0]), workers)
    return kept


def terms_for(persons: int) -> int:
    """How many terms of the background these persons can bear."""
    return max(persons // PERSONS_PER_TERM, 1)


def respondents(design: Design, workers: Workers) -> Ints:
    """(axes,) how many persons answered on each."""
    return workers.pooled(np.array([len(persons) for persons, _ in _answering(design)]))


def _filled(values: Floats, end: Ints, workers: Workers) -> Floats:
    """Gaps copy one person whose answers are not extreme, which keeps the columns' relations."""
    if not anywhere(workers, (blank := np.isnan(values)).any()):
        return values
    copied = np.full(values.shape[1], np.nan)
    for rows in (values[end == 0], values):
        rows = np.vstack([rows, np.full(len(copied), np.nan)])
        first = rows[np.isnan(rows).argmin(axis=0), np.arange(len(copied))]
        copied = _first_known(copied, workers.pooled(first, _first_known))
    return np.where(blank, np.nan_to_num(copied), values)


def _first_known(earlier: Floats, later: Floats) -> Floats:
    return np.where(np.isnan(earlier), later, earlier)


def _useful(values: Floats, end: Ints, allowed: Flags, background: Ints, workers: Workers) -> Flags:
    """The terms that vary, less any of the background that the earlier ones determine among those
    whose answers are not extreme: it would have no finite coefficient."""
    kept = _varies(values, workers) & allowed
    if background[at := np.flatnonzero(kept)].any():
        for relation in _relations(_standard(values[:, kept], workers)[end == 0], workers):
            if (last := np.flatnonzero(relation)[-1]) and background[at[last - 1]]:
                kept[at[last - 1]] = False
    return kept


def _varies(values: Floats, workers: Workers) -> Flags:
    extremes = np.array([column_maxima(workers, values), column_maxima(workers, -values)])
    return np.asarray(extremes.sum(axis=0) > 1e-12 * extremes.max(axis=0))


def _standard(values: Floats, workers: Workers) -> Floats:
    """A column of ones, and then the standardised values."""
    centre, spread = mean_and_sd(workers, values)
    return np.asarray(np.c_[np.ones(len(values)), (values - centre) / spread])


def _refuse(columns: Floats, names: np.ndarray, end: Ints, where: str, workers: Workers) -> None:
    """`names` are those of the columns after the first. A wave's intercept has an empty one."""

    def involved(relation: Floats) -> list[str]:
        return list(dict.fromkeys(filter(None, names[relation[1:] != 0])))

    for relation in _relations(columns, workers):
        *others, last = involved(relation)
        raise InputError(
            f"In {where}, {last} is collinear with {listing(others)}, so their effects cannot "
            "be told apart. Leave one out, or merge levels that nobody there has."
        )
    for relation in _relations(columns[end == 0], workers):
        side = np.round(columns @ relation, 6) * end
        if involved(relation) and not all(column_sums(workers, side < 0, side > 0)):
            raise InputError(
                f"In {where}, {listing(involved(relation))} sets apart persons whose "
                "answers are all the highest or all the lowest, so it has no finite "
                "coefficient. Merge that level with another, or leave those persons out."
            )


def _answering(design: Design) -> Iterator[tuple[Ints, Ints]]:
    """For each axis, who answered, and +1 or −1 where all their answers are highest or lowest."""
    responses, counts = design.responses, []
    top = (design.categories - 1).astype(np.uint8)[responses.item]
    for dimension in range(len(responses.dimensions)):
        on_scale = np.array([dimension in item.dimensions for item in responses.items])
        counted = (on_scale & design.used)[responses.item]
        marks = counted & (responses.category > 0), counted & (responses.category < top)
        before = [np.searchsorted(np.flatnonzero(each), responses.start) for each in marks]
        counts.append(np.pad(np.diff(before) > 0, [(0, 0), (0, 1)]))  # record −1: absent
    for group, dimension, wave in zip(
        design.axis_group, design.axis_dimension, design.axis_wave, strict=True
    ):
        persons = design.group_persons[group]
        above, below = counts[dimension][:, design.record_of[persons, wave]]
        yield persons[above | below], (above.astype(int) - below)[above | below]


def _relations(columns: Floats, workers: Workers) -> Iterator[Floats]:
    """For each column that the earlier ones determine, a combination of them that vanishes."""
    products, rows = cross_products(workers, columns, columns), row_count(workers, columns)
    left, relations = products / max(rows, 1), np.eye(len(products))
    for column in range(len(left)):
        if left[column, column] < _DEPENDENT:
            yield relations[column] * (np.abs(relations[column]) > 1e-6)
            continue
        slopes = left[column] / left[column, column]
        done, later = slice(column + 1), slice(column + 1, None)
        relations[later, done] -= np.outer(slopes[later], relations[column, done])
        left[later, later] -= np.outer(slopes[later], left[column, later])
