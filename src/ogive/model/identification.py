"""What fixes each scale's origin and unit, and refusal of designs where nothing does."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ogive.arrays import Flags, Ints
from ogive.data.responses import Item
from ogive.errors import InputError, listing
from ogive.model.design import Design
from ogive.model.items.registry import ItemModel
from ogive.model.rotation import Rotation
from ogive.options import Options

# Persons needed, where every item is fixed, to estimate a population or to compare several.
FEWEST_FOR_POPULATION, FEWEST_TO_COMPARE = 30, 10
_Link = tuple[int, Hashable]  # an axis, and something that it shares with others


@dataclass(frozen=True)
class Identification:
    reference: Ints  # (dimensions,) the reference group's first axis on each scale, or −1
    zero_mean: Flags  # (axes,)
    unit_sd: Flags  # (axes,)
    block: Ints | None = None  # (axes,) those in different blocks are uncorrelated
    standard: bool = False  # no population is estimated: every axis is an independent N(0, 1)
    all_groups: bool = False  # what is reported is then moved to the scale of all groups together
    rotation: Rotation | None = None  # of an exploratory model, which sets the scales' directions

    def uncorrelated(self, one: Ints, other: Ints) -> Flags:
        """Whether the model holds these pairs of different axes so."""
        apart = (
            np.zeros(len(one), bool) if self.block is None else self.block[one] != self.block[other]
        )
        if self.rotation and not self.rotation.is_oblique:
            apart |= np.isin(one, self.reference) & np.isin(other, self.reference)
        return apart


def standard_population(design: Design, options: Options) -> Identification | None:
    """For a few persons whose items are all known. Their own mean and SD would be no fair prior."""
    responses, axes = design.responses, len(design.axis_group)
    compares = (
        len(responses.waves) > 1
        or len(responses.groups) > 1
        or options.regress
        or options.condition
    )
    fewest = FEWEST_TO_COMPARE if compares else FEWEST_FOR_POPULATION
    items = zip(responses.items, design.models, design.used, strict=True)
    if responses.person_count >= fewest or not all(_is_known(i, m) for i, m, used in items if used):
        return None
    wanted = {
        "--regress": options.regress,
        "--condition": options.condition,
        "--time": options.time,
        "--nested": options.nested,
        "--structure": options.structure != "unstructured",
        "--latent": options.latent != "normal",
        f"--method {options.method}": options.method != "ml" and design.most_axes > 1,
    }
    if flags := [flag for flag, given in wanted.items() if given]:
        raise InputError(
            f"With every item fixed and fewer than {fewest} persons, no population is estimated. "
            f"Leave out {listing(flags)}."
        )
    scales = np.arange(len(responses.dimensions))
    reference = np.array([np.argmax(design.axis_dimension == scale) for scale in scales])
    every = np.ones(axes, bool)
    return Identification(reference, every, every, np.arange(axes), standard=True)


def _is_known(item: Item, model: ItemModel) -> bool:
    extras = model.family.extras(len(item.categories) - 1)
    needed = {*item.loading_names * (not model.unit_slope), *extras}
    thresholds = sum(name[0] == "b" for name in item.fixed)
    return thresholds >= len(item.categories) - 1 and needed <= item.fixed.keys()


def identify(
    design: Design,
    reference_group: object,
    unit_variance: bool,
    specific_factors: bool = True,
    real_time: bool = False,
    apart: bool = False,
) -> Identification:
    """With `specific_factors`, those have mean 0 and are uncorrelated with the other scales.

    Under `real_time`, a visit has no mean of its own. With `apart`, axes that no chain of items
    links to the reference get an origin and a unit of their own, and are not refused.
    """
    specific = design.specific_axes & specific_factors
    fixed_b, fixed_a = _pinning_slots(design, specific)
    preferred = design.axis_group == _group_position(design, reference_group)
    origins, units = linked_axes(design), _axes_in_one_unit(design)
    reference = np.full(len(design.responses.dimensions), -1)
    zero_mean, unit_sd = np.zeros((2, len(origins)), bool)

    for dimension in np.unique(design.axis_dimension):
        on_scale = design.axis_dimension == dimension
        first = reference[dimension] = int(np.argmax(on_scale * (1 + preferred)))
        for fixed, is_set, component in ((fixed_b, zero_mean, origins), (fixed_a, unit_sd, units)):
            pinned = design.slot_axis[fixed & on_scale[design.slot_axis]]
            is_set[first] = len(pinned) == 0
            sources = component[pinned] if len(pinned) else component[[first]]
            cut_off = on_scale & ~(component[:, None] == np.unique(sources)).any(axis=1)
            if apart:
                is_set[component[cut_off]] = True
            elif cut_off.any() and not (is_set is zero_mean and specific[first]):
                origin = "the fixed items" if len(pinned) else design.axis_name(first)
                has_origin = is_set is unit_sd and np.isin(origins[cut_off], origins[first]).all()
                explain = _no_unit_message if has_origin else _cut_off_message
                raise InputError(explain(design, cut_off, origin))
        unit_sd[first] |= unit_variance

    block = np.where(specific, 1 + design.axis_dimension, 0) if specific.any() else None
    identification = Identification(reference, zero_mean | specific, unit_sd, block)
    _refuse_unbounded_means(design, fixed_b, real_time)
    _refuse_too_few_items(design, identification, *fixed_items(design)[::-1])
    return identification


def fixed_items(design: Design) -> tuple[Flags, Flags]:
    """(items,) with a known difficulty, and with a known slope."""
    items = zip(design.responses.items, design.models, strict=True)
    return (
        np.array([item.is_placed for item in design.responses.items]),
        np.array([model.unit_slope or "a" in item.fixed for item, model in items]),
    )


def _pinning_slots(design: Design, specific: Flags) -> tuple[Flags, Flags]:
    """(slots,) whose fixed values set their scale's origin, and its unit.

    A loading sets the unit of its own scale alone. A difficulty sets one origin: for an item on
    several scales, that of the first which has none yet.
    """
    items, scale = design.responses.items, design.axis_dimension[design.slot_axis]
    origin, unit = (fixed[design.slot_item] for fixed in fixed_items(design))
    crossed = np.array([len(item.dimensions) > 1 for item in items])[design.slot_item]
    settled = {*scale[origin & ~crossed].tolist(), *design.axis_dimension[specific].tolist()}
    chosen: dict[tuple[int, ...], int | None] = {}
    for slot in np.flatnonzero(crossed).tolist():
        item, model = items[design.slot_item[slot]], design.models[design.slot_item[slot]]
        name = item.loading_names[item.dimensions.index(scale[slot])]
        unit[slot] = bool(item.fixed.get(name, model.unit_slope))
        if item.is_placed and (row := tuple(sorted(item.dimensions))) not in chosen:
            chosen[row] = next((each for each in item.dimensions if each not in settled), None)
            settled.add(chosen[row])
        origin[slot] &= chosen.get(tuple(sorted(item.dimensions))) == scale[slot]
    return origin, unit


def linked_axes(design: Design) -> Ints:
    """A label for each axis, shared by the axes of a scale that a chain of anchors joins.

    Items that have a tied threshold in common count as one anchor.
    """
    return _joined(design, _tied_thresholds(design))


def _axes_in_one_unit(design: Design) -> Ints:
    """Such labels for the unit, which takes a shared item, a tied slope or two tied thresholds."""
    items, scale = design.responses.items, design.axis_dimension[design.slot_axis]
    tied = [bool(i.ties) or m.common_slope for i, m in zip(items, design.models, strict=True)]
    links: list[_Link] = [
        (design.slot_axis[slot], _slope_label(design, design.slot_item[slot], scale[slot]))
        for slot in _slots_of(design, tied)
    ]
    thresholds = _tied_thresholds(design)
    while True:
        label, held = _joined(design, links), dict[int, set[Hashable]]()
        for axis, tie in thresholds:
            held.setdefault(label[axis], set()).add((design.axis_dimension[axis], tie))
        pairs = [(x, y) for x, y in combinations(held, 2) if len(held[x] & held[y]) > 1]
        if not pairs:
            return label
        links += [(axis, pair) for pair in pairs for axis in pair]


def _slope_label(design: Design, at: int, scale: int) -> Hashable:
    """Equal for items whose loadings on this scale are one parameter."""
    item = design.responses.items[at]
    name = item.loading_names[item.dimensions.index(scale)]
    is_common = design.models[at].common_slope and name not in item.fixed
    return item.ties.get(name, None if is_common else at)


def _slots_of(design: Design, items: list[bool]) -> Ints:
    return np.flatnonzero(np.array(items)[design.slot_item])


def _tied_thresholds(design: Design) -> list[_Link]:
    items = design.responses.items
    return [
        (design.slot_axis[slot], tie)
        for slot in _slots_of(design, [bool(item.ties) for item in items])
        for name, tie in items[design.slot_item[slot]].ties.items()
        if name[0] == "b"
    ]


def _joined(design: Design, links: list[_Link]) -> Ints:
    """The first axis of its scale that each axis reaches by shared items and these links."""
    label, numbers = np.arange(len(design.axis_group)), dict[Hashable, int]()
    if len(label) == 1:
        return label
    axes = np.append(design.slot_axis, np.array([axis for axis, _ in links], int))
    shared = [len(design.used) + numbers.setdefault(tie, len(numbers)) for _, tie in links]
    anchor = np.append(design.slot_item, np.array(shared, int))
    anchor += design.axis_dimension[axes] * (len(design.used) + len(numbers))
    while True:
        lowest = np.full(anchor.max() + 1, len(label))
        np.minimum.at(lowest, anchor, label[axes])
        merged = label.copy()
        np.minimum.at(merged, axes, lowest[anchor])
        if (merged == label).all():
            return label
        label = merged[merged]


def _group_position(design: Design, label: object) -> int:
    if label is None:
        return 0
    labels = [str(group) for group in design.responses.groups]
    if design.responses.groups[0] is None:
        raise InputError("--reference-group needs --group to name the column of groups.")
    if str(label) not in labels:
        raise InputError(f"--reference-group {label} is not among the groups: {listing(labels)}.")
    return labels.index(str(label))


def _item_names(design: Design, slots: Flags) -> str:
    return listing(design.responses.items[i].name for i in np.unique(design.slot_item[slots]))


def _cut_off_message(design: Design, cut_off: Flags, origin: str) -> str:
    names = listing((design.axis_name(axis) for axis in np.flatnonzero(cut_off).tolist()), 20)
    return (
        f"No chain of shared items links {names} to {origin}, so they have no common scale. "
        f"The items that are cut off: {_item_names(design, cut_off[design.slot_axis])}. "
        "Give a repeated item the same name everywhere, fix known values with --item-table, "
        "or fit the linked parts separately (--waves chooses waves)."
    )


def _no_unit_message(design: Design, cut_off: Flags, origin: str) -> str:
    names = listing((design.axis_name(axis) for axis in np.flatnonzero(cut_off).tolist()), 20)
    return (
        f"One shared threshold links {names} to {origin}, which gives them a common origin but no "
        "common unit. Keep a slope or a second threshold equal too, with a tie in --item-table or "
        "by naming less in --free."
    )


def _refuse_unbounded_means(design: Design, placed: Flags, real_time: bool) -> None:
    """`placed` (slots,) are those that set an origin."""
    scale = design.axis_dimension[design.slot_axis]
    slots, total = np.arange(len(design.slot_item)), design.slot_counts.sum(axis=1)
    top = design.categories[design.slot_item] - 1
    for end, category in (("lowest", 0 * top), ("highest", top)):
        varied = design.slot_counts[slots, category] < total
        count, name = np.bincount(design.slot_axis, varied), design.axis_name
        stuck = np.flatnonzero(count == 0).tolist()
        if real_time:
            stuck, name = [a[0] for a in design.scale_axes if not count[a].any()], design.scale_name
        if stuck:
            raise InputError(
                f"Every answer in {listing(map(name, stuck))} is the "
                f"{end} possible, so the mean there has no finite estimate. "
                "Leave those persons or waves out, or merge the group with another."
            )
        if (idle := placed & ~np.isin(scale, scale[placed & varied])).any():
            raise InputError(
                f"Every answer to {_item_names(design, idle)} is the {end} possible, and no other "
                "fixed item places these persons, so their mean has no finite estimate. "
                "Fix an item whose answers vary, or empty the fixed thresholds."
            )


def _refuse_too_few_items(
    design: Design, identification: Identification, fixed_a: Flags, fixed_b: Flags
) -> None:
    """Refuse a scale whose table of answers has fewer free cells than it has parameters."""
    if (ratings := design.responses.ratings) and (np.diff(ratings.record) == 0).any():
        return  # two ratings of one criterion are as good as two items
    for dimension, first in enumerate(identification.reference.tolist()):
        slots = design.axis_dimension[design.slot_axis] == dimension
        items = np.unique(design.slot_item[slots])
        if first < 0 or len(items) > 2 or fixed_b[items].any():
            continue
        alone = design.group_axes[design.axis_group[first]] == slice(first, first + 1)
        slopes = {_slope_label(design, at, dimension) for at in items[~fixed_a[items]].tolist()}
        unknown = len(slopes) + (not identification.unit_sd[first])
        associations = (design.categories[items] - 1).prod() if len(items) == 2 else 0
        if unknown > associations and (alone or len(items) == 1):
            scale = design.responses.dimensions[dimension]
            raise InputError(
                f"{'The test' if scale is None else f'Scale {scale}'} has too few usable items "
                f"({_item_names(design, slots)}) to tell the trait from chance. "
                "It needs three, or two with --model rasch."
            )
