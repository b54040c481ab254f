"""Calibrated items as functions of θ, at any points, averaged over any person-by-item effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.data.responses import REPEAT_SD, Item
from ogive.model.item_uncertainty import ItemUncertainty, averaged_curves
from ogive.model.items.family import Family
from ogive.model.items.registry import item_model
from ogive.scoring.effects import AveragedCurves

_CHUNK_POINTS = 1 << 15  # keeps NumPy's temporaries in the processor's cache


@dataclass(frozen=True, eq=False)
class CurveBlock:
    """Items that share a family and a number of categories. All have effects, or none has."""

    family: Family
    steps: int
    values: Floats  # (width, items) a, the intercepts, then any extra
    effect_sd: Floats  # (items,)
    further: Floats  # (further dimensions, items) loadings, as multiples of a
    source: Ints  # (items,) equal for the copies of a released item, which share its effect
    uncertainty: ItemUncertainty | None = None  # of these items

    def given_effect(self, rank: Ints, theta: Floats) -> tuple[Floats, Floats]:
        """The curves of a person whose effect is 0. Another effect acts as a shift of θ."""
        values = self.values.take(rank, axis=1)
        values[1 : 1 + self.steps] += values[0] * theta
        errors = self.uncertainty and self.uncertainty.of(rank)
        log_probability, derivatives = averaged_curves(self.family, self.steps, values[1:], errors)
        return log_probability, derivatives[: self.steps].sum(axis=0) * values[0]

    def draw(self, rank: Ints, theta: Floats, rng: np.random.Generator) -> Ints:
        """A random category for each θ, with any effect already in it."""
        below = np.exp(self.given_effect(rank, theta)[0]).cumsum(axis=0)[:-1]
        return np.asarray((rng.random(len(theta)) > below).sum(axis=0))

    def effect_in_theta(self, rank: Ints) -> Floats:
        """The shift of θ that acts as an effect of one SD."""
        return np.asarray((self.effect_sd / self.values[0])[rank])

    def curves(self, rank: Ints, theta: Floats) -> tuple[Floats, Floats]:
        """Log probabilities and their derivatives in θ, each (categories, points)."""
        return (self._averaged if self.effect_sd.any() else self.given_effect)(rank, theta)

    @cached_property
    def _averaged(self) -> AveragedCurves:
        return AveragedCurves(self.family, self.values, self.steps, self.effect_sd)


class Bank:
    def __init__(self, items: Sequence[Item], uncertainty: ItemUncertainty | None = None) -> None:
        self.items = items
        self.block_of, self.rank = np.full((2, len(items)), -1)  # −1: set aside
        self.top = np.array([len(item.categories) - 1 for item in items])  # the highest score
        self.slope, self.location = np.full((2, len(items)), np.nan)
        members: dict[tuple[type[Family], int, bool], list[int]] = {}
        families = {}
        for position, item in enumerate(items):
            if item.fixed:
                family = item_model(item.model or "", item.name, len(item.categories)).family
                families[type(family)] = family
                key = type(family), len(item.categories) - 1, bool(item.fixed.get(REPEAT_SD))
                members.setdefault(key, []).append(position)

        first: dict[str, int] = {}
        self.source = np.array([first.setdefault(i.source, at) for at, i in enumerate(items)])
        self.effect_sd = np.array([item.fixed.get(REPEAT_SD, 0.0) for item in items])
        self.crossed = np.array([len(item.dimensions) > 1 for item in items])
        # (terms, items). An item with fewer dimensions names its first again, with no loading.
        terms = max(len(item.dimensions) for item in items)
        self.scales = np.tile([item.dimensions[0] for item in items], (terms, 1))
        self.loadings = np.zeros((terms - 1, len(items)))  # a2, a3 ...
        for position in np.flatnonzero(self.crossed).tolist():
            for term, scale in enumerate(items[position].dimensions[1:], start=1):
                self.scales[term, position] = scale
                loading = items[position].fixed.get(f"a{term + 1}", 0.0)
                self.loadings[term - 1, position] = loading
        self.blocks: list[CurveBlock] = []
        for (kind, steps, _), own in members.items():
            names = ["a", *(["b"] if steps == 1 else (f"b{k + 1}" for k in range(steps)))]
            names += families[kind].extras(steps)
            values = np.array([[items[item].fixed[name] for item in own] for name in names])
            self.slope[own], self.location[own] = values[0], values[1 : 1 + steps].mean(axis=0)
            values[1 : 1 + steps] *= -values[0]
            values[1 + steps :] = families[kind].raw_extras(values[1 + steps :])
            self.block_of[own], self.rank[own] = len(self.blocks), np.arange(len(own))
            further = self.loadings[:, own] / values[0]
            self.blocks.append(
                CurveBlock(
                    families[kind],
                    steps,
                    values,
                    self.effect_sd[own],
                    further,
                    self.source[own],
                    uncertainty and uncertainty.of(own),
                )
            )

    @property
    def calibrated(self) -> Ints:
        return np.flatnonzero(self.block_of >= 0)

    def _on_grid(self, items: Ints, theta: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Positions in `items`, with their curves (n, categories, nodes).

        `theta` is (nodes,), or has a row for each item.
        """
        nodes = theta.shape[-1]
        theta = np.broadcast_to(theta, (len(items), nodes))
        for number, block in enumerate(self.blocks):
            own = np.flatnonzero(self.block_of[items] == number)
            size = max(1, _CHUNK_POINTS // nodes)
            for first in range(0, len(own), size):
                chunk = own[first : first + size]
                points = self.rank[items[chunk]].repeat(nodes), theta[chunk].ravel()
                log, slope = (
                    each.reshape(-1, len(chunk), nodes).swapaxes(0, 1)
                    for each in block.curves(*points)
                )
                yield chunk, log, slope

    def log_probabilities(self, items: Ints, theta: Floats) -> Floats:
        """(items, most categories, nodes), with −∞ for a category that an item lacks."""
        table = np.full((len(items), self.top[items].max() + 1, theta.shape[-1]), -np.inf)
        for chunk, log, _ in self._on_grid(items, theta):
            table[chunk, : log.shape[1]] = log
        return table

    def probabilities(self, items: Ints, theta: Floats) -> list[Floats]:
        """For each item, (categories, nodes)."""
        table = np.exp(self.log_probabilities(items, theta))
        return [curves[: top + 1] for curves, top in zip(table, self.top[items], strict=True)]

    def information(self, items: Ints, theta: Floats) -> Floats:
        """Fisher information about θ, (items, nodes)."""
        table = np.empty((len(items), theta.shape[-1]))
        for chunk, log, slope in self._on_grid(items, theta):
            table[chunk] = (np.exp(log) * slope**2).sum(axis=1)
        return table
