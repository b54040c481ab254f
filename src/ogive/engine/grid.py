"""Nodes for each site, in standard units, so that a grid follows its site's mean and SD.

Nodes are evenly spaced: the trapezoid rule's error falls as exp(−2π²s²/h²) for a posterior of SD s
and a spacing h. Where a product grid meets an axis that the earlier ones all but determine, that
axis is sheared: it gets LANES Gauss-Hermite nodes around its mean given each earlier point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.lanes import LANES
from ogive.engine.knots import Knots
from ogive.model.population.population import Population
from ogive.model.population.random_growth import GrowingPopulation
from ogive.model.population.regression import RegressedPopulation
from ogive.model.sites import Links

_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(LANES)
_HERMITE_LOG_WIDTH = np.log(_HERMITE_WEIGHTS) + _HERMITE_NODES**2 / 2

REACH = 6.3  # SDs each side of the mean, until some posterior needs more
MOST_NODES = 4096
_NODES_PER_KNOT = 2


def widest_spacing(precision: Floats, steepest: Floats) -> Floats:
    """The spacing that resolves the narrowest posterior and the steepest item on each axis."""
    return np.minimum(1.3 / np.sqrt(precision + 4), 1.4 / np.maximum(steepest, 1e-9))


@dataclass(frozen=True, eq=False)
class GridPlan:
    """The part of a grid that stays while the parameters move."""

    count: Ints  # (T,) evenly spaced nodes, a multiple of LANES
    reach: Floats  # (T,)
    sheared: Flags  # (T,)
    knots: Knots | None = None

    @staticmethod
    def covering(
        spacing: Floats, reach: Floats, sheared: Flags, most: int, knots: Ints
    ) -> "GridPlan":
        """`knots` (T,) would do for the items' curves. They are used if they save enough."""
        count = np.fmin(LANES * np.ceil(2 * reach / spacing / LANES), most).astype(np.int64)
        plan = GridPlan(count, reach, sheared)
        if sheared.any() or count.sum() < _NODES_PER_KNOT * knots.sum():
            return plan
        return GridPlan(count, reach, sheared, Knots(knots, reach, plan.by_axis(plan.even[0])))

    @cached_property
    def even(self) -> tuple[Floats, Floats]:
        """Every axis's evenly spaced nodes in turn, and the log of what each stands for."""
        middle, spacing = (
            self.count.cumsum() - (self.count + 1) / 2,
            self.spacing.repeat(self.count),
        )
        return (np.arange(len(spacing)) - middle.repeat(self.count)) * spacing, np.log(spacing)

    def by_axis(self, even: Floats) -> list[Floats]:
        return np.split(even, self.count.cumsum()[:-1])

    @property
    def table_sizes(self) -> Ints:
        """Points on each axis at which the items are tabulated."""
        return self.knots.sizes if self.knots else self.sizes

    @cached_property
    def spacing(self) -> Floats:
        return 2 * self.reach / self.count

    @cached_property
    def sizes(self) -> Ints:
        """Nodes on each axis, once sheared axes are spelled out."""
        if not self.sheared.any():
            return self.count
        branches = np.where(self.sheared, LANES, self.count)
        return np.where(self.sheared, branches.cumprod(dtype=float), self.count).astype(np.int64)

    @cached_property
    def start(self) -> Ints:
        return np.concatenate([[0], self.sizes.cumsum()])


@dataclass(frozen=True, eq=False)
class Grid:
    plan: GridPlan
    correlation: Floats  # (T, T) of the axes
    nodes: Floats  # site r's lie at plan.start[r]:plan.start[r + 1]
    log_width: Floats  # what each node stands for
    population: Population
    row: Ints | None  # under a regression, each of Responses.persons' row in its group
    links: Links | None  # None where the sites are the axes

    @cached_property
    def cholesky(self) -> Floats:
        return np.linalg.cholesky(self.correlation).astype(np.float64)

    @property
    def table_points(self) -> Floats:
        return self.plan.knots.points if self.plan.knots else self.nodes

    @property
    def table_sizes(self) -> Ints:
        return self.plan.table_sizes

    def priors(self, persons: Ints) -> tuple[Floats, Floats]:
        """Means (n, T) and covariances (n, T, T) in standard units; n is 1 where all share one."""
        if self.row is None:
            return np.zeros((1, len(self.correlation))), self.correlation[None]
        return self.population.priors(self.row[persons])

    def pull_back(self, persons: Ints, derivatives: Floats) -> Floats:
        """From derivatives (n, k, T + T²) in each person's own prior to the part's moments."""
        if self.row is None:
            return derivatives
        return self.population.pull_back(self.row[persons], derivatives)

    def quadratic_form(self, persons: Ints, moves: Floats, forms: Floats) -> Floats:
        """Σ movesᵀ forms moves, in the part's moments. `moves` (n, k, T + T²) are derivatives in
        each person's own prior, and `forms` (n, k, k) are symmetric."""
        own, axes = self.population, len(self.correlation)
        is_by_mean = self.row is not None and isinstance(own, RegressedPopulation) and not own.gaps
        moves = moves if is_by_mean else self.pull_back(persons, moves)
        # A covariance moves on both sides of its diagonal at once, which halves the product.
        column = np.arange(moves.shape[2])
        mirror = column.copy()
        if not isinstance(own, GrowingPopulation):  # which has few moments anyway
            mirror[axes : axes + axes**2] = (
                column[axes : axes + axes**2].reshape(axes, -1).T.ravel()
            )
        kept, place = np.unique(np.minimum(column, mirror), return_inverse=True)
        doubled = moves.take(kept, axis=2) + moves.take(mirror[kept], axis=2)
        formed = forms / 4 @ doubled
        whole = (doubled.reshape(-1, len(kept)).T @ formed.reshape(-1, len(kept)))[place][:, place]
        if self.row is None or not (is_by_mean and isinstance(own, RegressedPopulation)):
            return np.asarray(whole)
        by_mean = (doubled[..., :axes].mT @ formed)[..., place]
        return own.with_coefficients(self.row[persons], whole, by_mean)

    def log_shape(self, persons: Ints) -> Callable[[Floats], Floats]:
        """What a shape adds to the log prior (n or 1, nodes) on the first axis, as a function of a
        move in each person's own mean and variance there, and in the shape."""
        (mean, covariance), family = self.priors(persons), self.population.family
        latent, free = family.latent, self.population.values[family.shape]
        assert latent is not None
        gap, variance = self.nodes[: self.plan.start[1]] - mean[:, :1], covariance[:, 0, :1]
        return lambda move: latent.log_ratio(
            (gap - move[0]) / np.sqrt(variance + move[1]), free + move[2:]
        )


def lay_nodes(plan: GridPlan, correlation: Floats) -> tuple[Floats, Floats]:
    """Every site's nodes in turn, and the log of what each stands for."""
    if not plan.sheared.any():
        return plan.even
    nodes, log_widths, factor = [], [], np.linalg.cholesky(correlation)
    innovations = np.zeros((1, 0))  # (points over the earlier axes, earlier axes)
    for axis, (own, log_width) in enumerate(zip(*map(plan.by_axis, plan.even), strict=True)):
        if plan.sheared[axis:].any():
            centre, spread = innovations @ factor[axis, :axis], factor[axis, axis]
            if plan.sheared[axis]:
                own = centre[:, None] + spread * _HERMITE_NODES
                log_width = np.tile(_HERMITE_LOG_WIDTH + np.log(spread), len(centre))
            new = (own - centre[:, None]) / spread
            innovations = np.c_[innovations.repeat(new.shape[1], axis=0), new.ravel()]
        nodes.append(own.ravel())
        log_widths.append(log_width)
    return np.concatenate(nodes), np.concatenate(log_widths)
