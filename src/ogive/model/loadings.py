"""Items whose predictor is more than one axis: further dimensions, and an effect shared by repeats.

Such an item has η = a θ₁ + a2 θ₂ + ... + repeat_sd × u + d, where u ~ N(0, 1) belongs to the person
and the item. The free ones among a2, ... and repeat_sd follow the groups in the parameter vector.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.data.responses import REPEAT_SD, Item
from ogive.model.design import Design
from ogive.model.model import Model

MOST_PARAMETERS = 4000
MOST_SITES = 2000  # in a group
MOST_CELLS = 50_000_000  # persons × sites
NOISE_VARIANCE = 2.9  # of the normal curve nearest to the logistic


def flattening(effect_sd: Floats) -> Floats:
    """Roughly, by how much an effect divides the slope of an item's average curve."""
    return np.sqrt(1 + effect_sd**2 / NOISE_VARIANCE)


def needs_loadings(items: Sequence[Item]) -> bool:
    return any(len(item.dimensions) > 1 or item.fixed.get(REPEAT_SD) for item in items)


@dataclass(frozen=True, eq=False)
class Sites:
    """What the posterior treats as units. Plain items share their axis's; others have their own.

    Loading k of site r is `values[source[r, k]]`, in the parameters followed by the constants.
    """

    design: Design  # whose axes are the sites
    variable: Ints  # (sites, terms) the axis within its group; the group's T for the effect
    source: Ints  # (sites, terms)
    run: Ints  # (sites,) the item whose effect the site has, or −1
    own_slope: Flags  # (items,) the slope is a loading of the site, so its table has slope 1


class LoadedModel(Model):
    def __init__(self, plain: Model, repeated: Flags) -> None:
        """`repeated` (items,) get an effect to estimate, unless the item table fixes it."""
        super().__init__(plain.design, plain.items, plain.families)
        design = self.design
        terms = max(len(item.dimensions) for item in design.responses.items)
        self.names = [*(f"a{term + 1}" for term in range(1, terms)), REPEAT_SD]
        stated = np.zeros((len(design.used), terms))  # NaN: free
        for number in np.flatnonzero(design.used).tolist():
            item, unit = design.responses.items[number], design.models[number].unit_slope
            for term, name in enumerate(self.names[: len(item.dimensions) - 1]):
                stated[number, term] = item.fixed.get(name, 1.0 if unit else np.nan)
            stated[number, -1] = item.fixed.get(REPEAT_SD, np.nan if repeated[number] else 0.0)
        free, first = np.isnan(stated), self.size
        self.extra_item, self.extra_term = np.nonzero(free)
        self.is_effect = self.extra_term == terms - 1
        self.extras = slice(first, first + len(self.extra_item))
        self.size = self.extras.stop
        self.constants = np.concatenate([[0.0, 1.0], stated[~free]])
        self.extra_source = np.empty(stated.shape, np.int64)  # (items, names)
        self.extra_source[free] = np.arange(first, self.size)
        self.extra_source[~free] = self.size + 2 + np.arange((~free).sum())
        self.has_extra = stated != 0
        scales = np.array([len(item.dimensions) for item in design.responses.items])
        self.has_extra[:, :-1] = design.used[:, None] & (np.arange(1, terms) < scales[:, None])
        self.sites = self._find_sites(stated)

    def loadings(self, values: Floats, source: Ints) -> Floats:
        return np.asarray(np.concatenate([values, self.constants])[source])

    def _find_sites(self, stated: Floats) -> Sites:
        design, zero, one = self.design, self.size, self.size + 1
        items, has_effect = design.responses.items, self.has_extra[:, -1]
        slope = np.zeros(len(items), np.int64)
        for kind in self.items.kinds:
            slope[kind.items] = kind.index[:, 0]
        # Items with the same fixed loadings can share a site, as plain items share their axis.
        shares = ~has_effect & [
            len(item.dimensions) == 1 or (model.unit_slope and "a" not in item.fixed)
            for item, model in zip(items, design.models, strict=True)
        ]
        axis_of = {
            place: axis
            for axis, place in enumerate(
                zip(
                    *(
                        each.tolist()
                        for each in (design.axis_group, design.axis_dimension, design.axis_wave)
                    ),
                    strict=True,
                )
            )
        }
        members: dict[tuple[int, int, int, int, tuple[float, ...]], list[int]] = {}
        for slot, (axis, item) in enumerate(
            zip(design.slot_axis.tolist(), design.slot_item.tolist(), strict=True)
        ):
            if design.axis_dimension[axis] == items[item].dimensions[0]:
                row = (*items[item].dimensions, *stated[item].tolist()) if shares[item] else ()
                place = int(design.axis_group[axis]), item if has_effect[item] else -1, axis
                members.setdefault((*place, -1 if shares[item] else item, row), []).append(slot)

        keys, terms = sorted(members), len(self.names) + bool(has_effect.any())
        variable, source = np.zeros((len(keys), terms), np.int64), np.full((len(keys), terms), zero)
        for site, key in enumerate(keys):
            group, _, axis, _, _ = key
            item, axes = int(design.slot_item[members[key][0]]), design.group_axes[group]
            own = [
                axis_of[group, scale, int(design.axis_wave[axis])]
                for scale in items[item].dimensions
            ]
            variable[site, : len(own)] = np.array(own) - axes.start
            source[site, 0] = one if shares[item] else slope[item]
            source[site, 1:] = self.extra_source[item, : terms - 1]
            if has_effect.any():
                variable[site, -1] = axes.stop - axes.start

        slots = np.array([slot for key in keys for slot in members[key]])
        slot_site = np.arange(len(keys)).repeat([len(members[key]) for key in keys])
        by_site = design.with_slots(slots, slot_site, np.array([key[2] for key in keys]))
        return Sites(by_site, variable, source, np.array([key[1] for key in keys]), ~shares)


def excess(model: LoadedModel) -> str | None:
    """The limit that a model exceeds, in words."""
    design = model.sites.design
    sites = np.bincount(design.axis_group, minlength=len(design.group_sizes))
    for name, size, most in (
        ("parameters", model.size, MOST_PARAMETERS),
        ("items × waves", sites.max(), MOST_SITES),
        ("persons × items × waves", sites @ design.group_sizes, MOST_CELLS),
    ):
        if size > most:
            return f"{size:,} {name}, where the limit is {most:,}"
    return None
