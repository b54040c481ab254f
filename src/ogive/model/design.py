"""Who answered what.

An axis is one scale in one wave for one group: a coordinate of that group's latent vector.
A slot is an item on an axis. Axes are ordered by group, scale and wave; slots by axis and item.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import ALONE, Workers
from ogive.data.covariates.terms import TermCoding
from ogive.data.responses import Item, Responses
from ogive.errors import InputError, listing
from ogive.model.answer_scales import refuse_unclear_scales
from ogive.model.items.registry import ItemModel, item_model
from ogive.model.population.covariates import Covariates
from ogive.model.population.visits import Visits
from ogive.model.raters import RaterValues
from ogive.model.tally import count_by_scale, tally


@dataclass(frozen=True, eq=False)
class Regressors:
    coding: TermCoding
    groups: tuple[Covariates | None, ...]  # None for a group with no axes, and under real time
    visits: tuple[Visits | None, ...] = ()  # under real time

    @property
    def is_fitted_with_gaps(self) -> bool:
        """Then its moments are only where the estimates start."""
        return any(own and own.gaps and own.gaps.size for own in (*self.groups, *self.visits))


@dataclass(frozen=True, eq=False)
class Design:
    responses: Responses
    models: tuple[ItemModel, ...]  # (items,)
    categories: Ints  # (items,)
    answered: Ints  # (items,) how many answers each has
    totals: Floats  # (items, most categories) weighted answers in each category
    used: Flags  # (items,) the rest are set aside

    axis_group: Ints  # (axes,)
    axis_dimension: Ints
    axis_wave: Ints

    slot_axis: Ints  # (slots,)
    slot_item: Ints
    slot_counts: Floats  # (slots, most categories) weighted answers
    slot_answers: Ints  # (slots,)
    # (slots,) equal where the same persons answered. Unlike the counts, it covers this shard alone.
    slot_takers: NDArray[np.uint64]

    group_sizes: Ints  # (groups,)
    drawn: Flags  # (items,) the items' distribution places any category of theirs that nobody chose
    regressors: Regressors | None = None
    identical: Ints | None = None  # (items,) how many with the same answers each stands for
    raters: RaterValues | None = None  # once they are known

    @cached_property
    def copies(self) -> Floats:
        return np.ones(len(self.used)) if self.identical is None else self.identical.astype(float)

    def with_slots(self, slots: Ints, slot_axis: Ints, axes: Ints) -> "Design":
        """Some of the slots, on new axes that are labelled as `axes` are here."""
        return replace(
            self, axis_group=self.axis_group[axes], axis_dimension=self.axis_dimension[axes],
            axis_wave=self.axis_wave[axes], slot_axis=slot_axis, slot_item=self.slot_item[slots],
            slot_counts=self.slot_counts[slots], slot_answers=self.slot_answers[slots],
            slot_takers=self.slot_takers[slots],
        )  # fmt: skip

    @cached_property
    def group_axes(self) -> list[slice]:
        return _runs(self.axis_group, len(self.responses.groups))

    @cached_property
    def axis_slots(self) -> list[slice]:
        return _runs(self.slot_axis, len(self.axis_group))

    @cached_property
    def group_persons(self) -> list[Ints]:
        order = np.argsort(self.responses.group, kind="stable")
        return [order[run] for run in _runs(self.responses.group[order], len(self.group_axes))]

    @cached_property
    def row_in_group(self) -> Ints:
        """Each person's position in their group's `group_persons`."""
        rows = np.empty(len(self.responses.persons), int)
        for persons in self.group_persons:
            rows[persons] = np.arange(len(persons))
        return rows

    def covariates(self, group: int) -> Covariates | None:
        return self.regressors.groups[group] if self.regressors else None

    @property
    def has_real_time(self) -> bool:
        return self.regressors is not None and bool(self.regressors.visits)

    def visits(self, group: int) -> Visits | None:
        return self.regressors.visits[group] if self.regressors and self.has_real_time else None

    @cached_property
    def scale_axes(self) -> list[Ints]:
        """The axes of each scale in each group."""
        changes = np.diff(self.axis_group) | np.diff(self.axis_dimension)
        return np.split(np.arange(len(self.axis_group)), np.flatnonzero(changes) + 1)

    @cached_property
    def record_of(self) -> Ints:
        """Each person's record in each wave (persons, waves), or −1."""
        responses = self.responses
        records = np.full((len(responses.persons), len(responses.waves)), -1, np.int32)
        records[responses.record_person, responses.record_wave] = np.arange(
            len(responses.start) - 1
        )
        return records

    def answer_counts(self, counted: Flags | None = None) -> list[Ints]:
        """For each group, (n, T) how many answers each person gave on each axis."""
        counts = count_by_scale(
            self.responses, np.ones_like(self.used) if counted is None else counted
        )
        return [
            counts[self.record_of[persons][:, self.axis_wave[axes]], self.axis_dimension[axes]]
            for persons, axes in zip(self.group_persons, self.group_axes, strict=True)
        ]

    @property
    def most_axes(self) -> int:
        """Of any group."""
        return int(np.bincount(self.axis_group).max())

    @cached_property
    def specific_axes(self) -> Flags:
        """(axes,) those on specific factors."""
        rows = [item.dimensions for item in compress(self.responses.items, self.used)]
        return specific_scales(rows, len(self.responses.dimensions))[self.axis_dimension]

    def waves_of_traits(self, axes: slice) -> list[int]:
        """How many each trait has among one group's axes."""
        traits = self.axis_dimension[axes][~self.specific_axes[axes]]
        return np.unique(traits, return_counts=True)[1].tolist() or [0]

    @cached_property
    def first_slots(self) -> Flags:
        """(slots,) those on their item's first scale."""
        first = np.array([item.dimensions[0] for item in self.responses.items])
        return np.asarray(first[self.slot_item] == self.axis_dimension[self.slot_axis])

    @cached_property
    def item_source(self) -> Ints:
        """(items,) the first copy of each item that --free released, or else the item itself."""
        first: dict[str, int] = {}
        return np.array(
            [first.setdefault(i.source, at) for at, i in enumerate(self.responses.items)]
        )

    def axis_name(self, axis: int) -> str:
        """Such as 'wave 3 of scale reading in group b', leaving out roles that the data lack."""
        return self._name(axis, self.responses.waves[int(self.axis_wave[axis])])

    def scale_name(self, axis: int) -> str:
        """The same without the wave."""
        return self._name(axis, None)

    def _name(self, axis: int, wave: object) -> str:
        labels = {
            "wave": wave,
            "scale": self.responses.dimensions[self.axis_dimension[axis]],
            "group": self.responses.groups[int(self.axis_group[axis])],
        }
        parts = [f"{role} {label}" for role, label in labels.items() if label is not None]
        return " of ".join(parts) or "the test"

    def set_aside_note(self, item: int) -> str:
        if self.used[item] or self.responses.items[item].note.startswith("set aside"):
            return ""
        cause = "everyone gave the same answer" if self.answered[item] else "nobody answered"
        return f"set aside: {cause}"


def build_design(
    responses: Responses,
    model: str,
    scored: Flags | None = None,
    workers: Workers = ALONE,
    drawn: Flags | None = None,
) -> Design:
    """`scored` (groups, waves, items) marks slots to keep even if nobody answered them."""
    items = responses.items
    categories = np.array([len(item.categories) for item in items])
    models = tuple(item_model(i.model or model, i.name, len(i.categories)) for i in items)
    refuse_unclear_scales(responses, model)
    waves = len(responses.waves)

    counts, answers, sizes, takers = tally(responses, responses.weight_or_ones, workers)
    answered, totals = answers.sum(axis=0), counts.sum(axis=0)
    known = _placed(items, totals > 0) & (categories > 1)
    used = ((totals > 0).sum(axis=1) > 1) | (known & (answered > 0))
    asked = (answers > 0).reshape(-1, waves, len(items))
    if scored is not None:
        used, asked = used | scored.any(axis=(0, 1)), asked | scored
    if not used.any():
        raise InputError(
            f"No item has two different answers ({listing(item.name for item in items)}), "
            "so there is nothing to fit. Check --items, --key and --missing."
        )

    drawn = np.zeros(len(items), bool) if drawn is None else drawn
    used |= drawn
    loads = np.zeros((len(responses.dimensions), len(items)), bool)
    for position, item in enumerate(items):
        for scale in item.dimensions:
            loads[scale, position] = used[position]
    is_slot: Flags = asked[:, None] & loads[:, None, :]
    group, dimension, wave, slot_item = np.nonzero(is_slot)
    has_axis = is_slot.any(axis=3)
    axis_number = has_axis.cumsum().reshape(has_axis.shape) - 1
    slot_form = group * waves + wave
    axis_group, axis_dimension, axis_wave = np.nonzero(has_axis)
    return Design(
        responses, models, categories, answered, totals, used,
        axis_group, axis_dimension, axis_wave,
        axis_number[group, dimension, wave], slot_item,
        counts[slot_form, slot_item], answers[slot_form, slot_item], takers[slot_form, slot_item],
        sizes, drawn,
    )  # fmt: skip


def _placed(items: Sequence[Item], chosen: Flags) -> Flags:
    """(items,) with a threshold that is fixed, or is shared by items whose answers vary."""
    placed, sharers = np.array([item.is_placed for item in items]), dict[Hashable, list[int]]()
    for at, item in enumerate(items):
        labels: list[Hashable] = [tie for name, tie in item.ties.items() if name[0] == "b"]
        if item.release and item.release.shares:
            labels.append(("b", item.release.shares["b"]))
        for label in labels:
            sharers.setdefault(label, []).append(at)
    for own in sharers.values():
        placed[own] |= chosen[own].any(axis=0).sum() > 1
    return placed


def specific_scales(rows: list[tuple[int, ...]], scales: int) -> Flags:
    """A scale is specific if each of its items also loads on a scale with more items."""
    if max(map(len, rows)) == 1 or min(map(len, rows)) == scales:
        return np.zeros(scales, bool)
    size, specific = np.bincount(np.concatenate(rows), minlength=scales), np.ones(scales, bool)
    specific[[max(sorted(row), key=lambda scale: size[scale]) for row in rows]] = False
    return specific


def _runs(sorted_values: Ints, count: int) -> list[slice]:
    edges = np.searchsorted(sorted_values, np.arange(count + 1)).tolist()
    return [slice(edges[value], edges[value + 1]) for value in range(count)]
