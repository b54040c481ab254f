"""Sum scores: their distribution at each θ, and tables that convert them to θ."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri, softmax

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import kernel
from ogive.compute.statistics import column_maxima
from ogive.data.coding.release import Place, narrowest_copy
from ogive.data.labels import is_number
from ogive.data.responses import Item
from ogive.data.tables.roles import matching
from ogive.errors import InputError, listing
from ogive.model.answer_scales import with_answer_scales
from ogive.results.calibration import Axis, Calibration
from ogive.results.columns import numbers, with_error
from ogive.results.loadings import own_items
from ogive.results.reporting_scale import constants_of, with_scaled
from ogive.scoring.bank import Bank
from ogive.scoring.levels import level_of
from ogive.scoring.margins import Margins
from ogive.scoring.posteriors import Sample
from ogive.scoring.prior import prior_of

MOST_POINTS = 1000
_NEGLIGIBLE = 1e-200  # dropping less keeps products clear of slow subnormal numbers


class Testlet(NamedTuple):
    """Items that, given θ, depend on each other and on no others. Most are single items."""

    members: Ints  # positions in the form
    curves: list[Floats]  # (categories, nodes × points), at points of what they share
    weights: Floats  # (points,)

    def sums(self) -> Floats:
        """The distribution of their sum, (sums, nodes)."""
        given = add_items(self.curves[0], self.curves[1:])
        return np.asarray(given.reshape(len(given), -1, len(self.weights)) @ self.weights)


def find_testlets(margins: Margins, slots: Ints, theta: Floats) -> list[Testlet]:
    """The testlets of a form, as in Cai's second version of the recursion."""
    drift, alone = margins.drift(slots), margins.bank.probabilities(margins.row[slots], theta)
    unit = drift / (np.linalg.norm(drift, axis=1, keepdims=True) + 1e-9)
    count, labels = connected_components(np.abs(unit @ unit.T) > 1e-4)
    testlets = []
    for members in (np.flatnonzero(labels == label) for label in range(count)):
        curves, weights = [alone[members[0]]], np.ones(1)
        if len(members) > 1:
            _, sizes, turn = np.linalg.svd(unit[members], full_matrices=False)
            turn = turn[sizes > 1e-4]
            points, weights = _normal_points(len(turn))
            curves = margins.given(slots[members], theta, drift[members] @ turn.T @ points.T)
        testlets.append(Testlet(members, curves, weights))
    return testlets


def _normal_points(size: int) -> tuple[Floats, Floats]:
    """Points (n, size) and weights: a grid on a line, and else Sobol's with exact moments."""
    if size == 1:
        line = np.linspace(-4.8, 4.8, 33)
        return line[:, None], softmax(-(line**2) / 2)
    from scipy.stats import qmc  # slow to import

    points = ndtri(qmc.Sobol(size, seed=0).random(128))
    points = np.r_[points, -points]
    whitener = np.linalg.inv(np.linalg.cholesky(points.T @ points / len(points)))
    return points @ whitener.T, np.full(len(points), 1 / len(points))


def add_items(distribution: Floats, items: Sequence[Floats]) -> Floats:
    """Lord and Wingersky's recursion: the sum's distribution (sums, nodes) with more items."""
    for curves in items:
        longer = np.zeros((len(distribution) + len(curves) - 1, distribution.shape[1]))
        _convolve(distribution, curves, longer)
        distribution = longer
    return distribution


@kernel
def _convolve(distribution: Floats, curves: Floats, longer: Floats) -> None:
    for total in range(len(distribution)):
        before = distribution[total]
        for score in range(len(curves)):
            after, chance = longer[total + score], curves[score]
            for node in range(len(before)):
                term = before[node] * chance[node]
                after[node] += term if term > _NEGLIGIBLE else 0.0


def without_each(distribution: Floats, items: Sequence[Floats]) -> Iterator[Floats]:
    """Add all items but one, for each in turn. Halving shares the work: n log n steps, not n²."""
    if len(items) == 1:
        yield distribution
        return
    left, right = items[: len(items) // 2], items[len(items) // 2 :]
    yield from without_each(add_items(distribution, right), left)
    yield from without_each(add_items(distribution, left), right)


def conversion_table(
    calibration: Calibration, keys: pl.DataFrame, items: object = None
) -> pl.DataFrame:
    """`keys` has the group, dimension and wave of every axis. `items` chooses a form."""
    calibration.refuse_raters("a table of sum scores")
    random = calibration.random_items
    bank, tables = (
        Bank(with_answer_scales(calibration.items), random.uncertainty() if random else None),
        [],
    )
    chosen = None if items is None else chosen_items(bank, items)
    axes = [
        (g, at, axis)
        for g, own in enumerate(calibration.groups)
        for at, axis in enumerate(own.axes)
    ]
    counts = own_items(calibration)
    forms = [(row, *each) for row, own in enumerate(axes) for each in _by_copies(bank, *own)]
    for row, group, at, axis, labels in forms:
        form = np.array([item for item in axis.items if counts[item, axis.dimension]])
        if chosen is not None:
            scales = {a.dimension for a in calibration.groups[group].axes if a.wave == axis.wave}
            loads = ((i, set(bank.items[i].dimensions)) for i in chosen.tolist())
            on_scale = (i for i, own in loads if axis.dimension in own and own <= scales)
            form = np.array([i for i in on_scale if i in axis.items or not bank.items[i].release])
        if not len(form):
            continue
        refuse_nominal([bank.items[item] for item in form])
        if bank.top[form].sum() > MOST_POINTS:
            raise InputError(
                f"A sum over {len(form):,} items has more than {MOST_POINTS:,} values. "
                "Name the items of one form."
            )
        theta, mass = prior_of(calibration, group).marginal(at, nodes=321, reach=8.0)
        margins = Margins(calibration, bank, np.full(len(form), row), form)
        table = _form_table(margins, theta, mass, *calibration.end_class(group))
        coding = raw_coding([bank.items[item] for item in form])
        if coding and set(calibration.uncoded).isdisjoint(form.tolist()):
            raw = (coding[0] + coding[1] * table["sum_score"].to_numpy()).round(9)
            table.insert_column(2, pl.Series("raw", raw if (raw % 1).any() else raw.astype(int)))
        aside = (i.name for i in bank.items if axis.dimension in i.dimensions and not i.fixed)
        if names := ", ".join(aside):
            table = table.with_columns(not_counted=pl.lit(names))
        table = keys[[row] * len(table)].with_columns(**labels).hstack(table)
        table = with_scaled("sum_scores", table, constants_of(calibration))
        if calibration.cuts:
            cuts = calibration.theta_cuts([axis.dimension])
            table = table.with_columns(level=1 + level_of(table["theta"].to_numpy(), cuts))
        tables.append(table)
    return pl.concat(tables, how="diagonal_relaxed")


def refuse_nominal(items: Sequence[Item]) -> None:
    if names := [item.source for item in items if item.is_nominal]:
        raise InputError(
            f"The options of nominal items ({listing(names)}) have no points to add up. "
            "For sums of right answers, fit with --key and --model 2pl."
        )


def _by_copies(
    bank: Bank, group: int, at: int, axis: Axis
) -> Iterator[tuple[int, int, Axis, dict[str, pl.Expr]]]:
    """An item table's axis has all copies of a released item. Each wave and group takes one."""
    copies: dict[str, dict[Place, int]] = {}
    for number in axis.items:
        if release := bank.items[number].release:
            copies.setdefault(release.item, {})[release.wave, release.group] = number
    if all(len(own) == 1 for own in copies.values()):
        yield group, at, axis, {}
        return
    places = [place for own in copies.values() for place in own]
    waves, groups = (
        dict.fromkeys(filter(None, own)) or [None] for own in zip(*places, strict=True)
    )
    for label, wave in product(groups, waves):
        apply = [own[p] for own in copies.values() if (p := narrowest_copy(own, (wave, label)))]
        items = tuple(i for i in axis.items if i in apply or not bank.items[i].release)
        labels = {"group": pl.lit(label, pl.String), "wave": pl.lit(wave, pl.String)}
        yield group, at, replace(axis, items=items), labels


def raw_coding(items: Sequence[Item]) -> tuple[float, float] | None:
    """The lowest sum of the user's own codes, once reversed items are turned round, and what a
    point adds to it. None unless all the codes are numbers that lie one such step apart."""
    scales = [item.answer_scale or item.categories for item in items]
    if not all(map(is_number, chain(*scales))):
        return None
    codes = [np.array(own, float) for own in scales]
    steps = np.concatenate([np.diff(own) * np.sign(own[-1] - own[0]) for own in codes])
    return (sum(own.min() for own in codes), steps[0]) if np.allclose(steps, steps[0]) else None


def lacks_whole_forms(sample: Sample) -> bool:
    """Whether on some axis nobody answered all the items, as with booklets."""
    longest = (column_maxima(sample.workers, own.astype(float)) for own in sample.answered)
    return bool((np.concatenate([*longest]) < np.bincount(sample.design.slot_axis)).any())


def reaching_sums(cuts: pl.DataFrame, sample: Sample, keys: pl.DataFrame) -> pl.DataFrame:
    """The table of cuts with `raw`, the lowest sum whose score reaches each, where sums apply."""
    known, top = sample.calibration, sample.bank.top
    longest = max(top[list(axis.items)].sum() for group in known.groups for axis in group.axes)
    has_no_sums = known.raters or any(item.is_nominal for item in known.items)
    if has_no_sums or lacks_whole_forms(sample) or longest > MOST_POINTS:
        return cuts.with_columns(raw=pl.lit(None, pl.Int64))
    sums = conversion_table(known, keys).filter(pl.col("share") > 0)
    raw = pl.coalesce(name for name in ("raw", "sum_score") if name in sums)
    lowest = pl.concat(
        sums.filter(pl.col("level") > level)
        .group_by(keys.columns)
        .agg(raw=raw.min(), cut=pl.lit(cut))
        for level, cut in enumerate(known.cuts, start=1)
    )
    return cuts.join(
        lowest, [*keys.columns, "cut"], "left", nulls_equal=True, maintain_order="left"
    )


def _form_table(
    margins: Margins, theta: Floats, mass: Floats, end: str | None, in_class: float
) -> pl.DataFrame:
    """A row for every sum on the answer scales. One that nobody can have takes the nearest's θ."""
    joint, possible, form = mass[None, :], np.ones(1, bool), margins.row
    for testlet in find_testlets(margins, np.arange(len(form)), theta):
        by_points = []
        for item, curves in zip(form[testlet.members], testlet.curves, strict=True):
            chosen = chosen_answers(margins.bank.items[item])
            by_points.append(np.zeros((len(chosen), curves.shape[1])))
            by_points[-1][chosen], possible = curves, np.convolve(possible, chosen)
        joint = add_items(joint, [testlet._replace(curves=by_points).sums()])
    share, sums = (1 - in_class) * joint.sum(axis=1) / joint.sum(), np.arange(len(joint))
    share[sums[possible][-1 if end == "ceiling" else 0]] += in_class
    nearest = sums[possible][np.abs(sums[:, None] - sums[possible]).argmin(axis=1)]
    posterior = joint[nearest] + 1e-300
    posterior /= posterior.sum(axis=1, keepdims=True)
    mean = posterior @ theta
    error = np.sqrt((posterior * (theta - mean[:, None]) ** 2).sum(axis=1))
    return pl.DataFrame(
        [
            pl.Series("items", np.full(len(sums), len(form))),
            pl.Series("sum_score", sums),
            *with_error("theta", mean, error),
            numbers("share", share),
            numbers("percentile", 100 * (share.cumsum() - share / 2)),
        ]
    )


def chosen_answers(item: Item) -> Flags:
    """Along the item's answer scale, which answers are categories of the model."""
    return np.array([label in item.categories for label in item.answer_scale or item.categories])


def chosen_items(bank: Bank, patterns: object) -> Ints:
    """The calibrated items that names or globs match. A released item's name matches its copies."""
    items = [bank.items[at] for at in bank.calibrated]
    names = list(dict.fromkeys(name for item in items for name in (item.source, item.name)))
    matched, idle = matching(names, patterns)
    if idle or not matched:
        raise InputError(f"No calibrated item matches {listing(idle)}. They are {listing(names)}.")
    return bank.calibrated[[bool({item.name, item.source} & matched) for item in items]]
