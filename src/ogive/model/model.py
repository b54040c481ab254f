"""Items and populations together: one vector of parameters, items first and then each group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.model.block_matrix import BlockMatrix
from ogive.model.design import Design
from ogive.model.item_uncertainty import ItemUncertainty
from ogive.model.parameters import ParameterTable
from ogive.model.population.population import Population, PopulationModel
from ogive.model.raters import RaterValues
from ogive.model.respondents import EVEN_SHARE, Respondents
from ogive.model.rotation import Rotation
from ogive.model.sites import Links, Sites, links_of


class Model:
    def __init__(
        self,
        design: Design,
        items: ParameterTable,
        sites: Sites,
        families: Sequence[PopulationModel],
        factors: tuple[Rotation, Ints] | None = None,
    ) -> None:
        """`factors` has an exploratory model's rotation, and the axes on which that holds."""
        self.factors = factors
        self.design, self.items, self.sites, self.families = design, items, sites, families
        edges = np.cumsum([items.size, *(family.size for family in families)]).tolist()
        self.spans = [slice(edges[group], edges[group + 1]) for group in range(len(families))]
        self.size: int = edges[-1]
        self.slot_weight = design.slot_counts.sum(axis=1)
        self.respondents = Respondents(design, self.slot_weight)
        # A composite likelihood counts an item's answers several times, and so must its prior.
        self.times_counted = design.copies  # (items,)
        self.uncertainty: ItemUncertainty | None = None  # that of the points to come
        self.raters = design.raters  # likewise

    @property
    def has_end_class(self) -> bool:
        return any(family.latent and family.latent.end for family in self.families)

    def at(self, values: Floats) -> "Point":
        populations = [
            f.at(values[span]) for f, span in zip(self.families, self.spans, strict=True)
        ]
        return Point(self, values, populations, self.uncertainty, self.raters)

    def point(self, items: Floats, moments: Sequence[tuple[Floats, Floats]]) -> "Point":
        """From item parameters and each group's mean and covariance."""
        groups = [f.parameters(*own) for f, own in zip(self.families, moments, strict=True)]
        return self.at(np.concatenate([self.items.constrain(items), *groups]))


@dataclass(frozen=True, eq=False)
class Point:
    model: Model
    values: Floats
    populations: list[Population]
    uncertainty: ItemUncertainty | None = None  # over which the items' curves are averaged
    raters: RaterValues | None = None

    @cached_property
    def item_values(self) -> Floats:
        """The engine's item parameters: slopes and intercepts, given any repeat effect."""
        return self.model.items.for_engine(self.values[: self.model.items.size])

    @cached_property
    def item_jacobian(self) -> BlockMatrix | None:
        """Of those in the optimiser's. None where they are the same."""
        items = self.model.items
        if items.is_linear:
            return None
        return items.matrix([block.jacobian(self.values[block.index]) for block in items.blocks])

    def pull_back(self, derivatives: Floats) -> Floats:
        """From derivatives (parameters, ...) in the engine's parameters to the optimiser's."""
        if self.item_jacobian is None:
            return derivatives
        own, groups = np.split(derivatives, [self.model.items.size])
        return np.concatenate([self.item_jacobian.transposed @ own, groups])

    @cached_property
    def curve_values(self) -> Floats:
        """The item parameters as the tables take them, along each item's site."""
        items, sites = self.model.items, self.model.sites
        if sites.are_axes:
            return self.item_values
        is_loading = sites.own_slope[items.item] & (items.slope == np.arange(items.size))
        return np.where(is_loading, 1.0, self.item_values)

    @cached_property
    def links(self) -> list[Links]:
        """For each group."""
        return [
            links_of(self.model.sites, group, self.item_values, own.mean, own.sd, own.covariance)
            for group, own in enumerate(self.populations)
        ]

    @cached_property
    def site_moments(self) -> tuple[Floats, Floats]:
        """The mean and SD of every site."""
        if self.model.sites.are_axes:
            return self.mean, self.sd
        return np.concatenate([own.mean for own in self.links]), np.concatenate(
            [own.sd for own in self.links]
        )

    @cached_property
    def mean(self) -> Floats:
        """(axes,)"""
        return np.concatenate([population.mean for population in self.populations])

    @cached_property
    def sd(self) -> Floats:
        """(axes,)"""
        return np.concatenate([population.sd for population in self.populations])

    @property
    def is_ordered(self) -> bool:
        """Every graded item's intercepts fall from each step to the next."""
        blocks = (block for block in self.model.items.blocks if block.family.descending)
        return all((np.diff(self.item_values[k.index[:, k.intercepts]]) < 0).all() for k in blocks)

    @cached_property
    def slopes(self) -> Floats:
        """(items,), with 0 for those set aside."""
        return np.asarray(self.item_values[self.model.items.first] * self.model.design.used)

    @cached_property
    def respondent_moments(self) -> tuple[Floats, Floats]:
        """For each item, the average mean and SD of the axes on which it was answered."""
        respondents = self.model.respondents
        return respondents.average(self.mean), np.sqrt(respondents.average(self.sd**2, EVEN_SHARE))

    @cached_property
    def standardisers(self) -> list[Floats]:
        """For each block, maps (n, width, width) to the parameters for respondents in N(0, 1)."""
        (centre, spread), maps = self.respondent_moments, []
        for block in self.model.items.blocks:
            maps.append(np.tile(np.eye(block.width), (len(block.items), 1, 1)))
            maps[-1][:, 0, 0] = spread[block.items]
            maps[-1][:, block.intercepts, 0] = centre[block.items, None]
        return maps

    @cached_property
    def standard_items(self) -> Floats:
        return self.model.items.matrix(self.standardisers) @ self.item_values
