"""The log prior of the item parameters: what the user stated, the distribution of items with few
answers, and what holds runaway items."""

from collections.abc import Sequence

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.threads import add_up
from ogive.model.block_matrix import BlockMatrix
from ogive.model.item_blocks import ItemBlock
from ogive.model.item_distribution import ItemDistribution
from ogive.model.model import Point
from ogive.model.parameters import ParameterTable
from ogive.model.scale_frames import Frame, LogDensity
from ogive.model.stated_prior import StatedPrior

# The weak prior, in units where the item's own respondents are N(0, 1).
WEAK_SLOPE = (1.0, 3.0)
WEAK_INTERCEPT = (0.0, 10.0)
# An effect's SD has no finite estimate where answers never go back, as with a child's milestones.
# Its prior is flat up to this, and normal beyond.
LARGEST_FREE_SD = 4.0
_BEYOND_SD = 0.25


class _Normal:
    """Given for each block as maps (n, width, width) to standard normals, and their means."""

    def __init__(self, items: ParameterTable, terms: list[tuple[Floats, Floats]]) -> None:
        self.precision = items.matrix([scaled.mT @ scaled for scaled, _ in terms])
        pulls = [np.einsum("nt,ntw->nw", mean, scaled).ravel() for scaled, mean in terms]
        self._pull = np.concatenate(pulls)

    def log_density(self, values: Floats) -> tuple[float, Floats]:
        gradient = self._pull - self.precision @ values
        return float(values @ (self._pull + gradient)) / 2, gradient


class ItemPrior:
    """Normal in the parameters, but for a prior on b = −d / a."""

    def __init__(
        self,
        stated: StatedPrior,
        held: Flags,
        point: Point,
        frames: Sequence[Frame] = (),
        distribution: ItemDistribution | None = None,
    ) -> None:
        """The weak prior is centred on the respondents at `point`, and blind to the frames."""
        self.stated, self.held, self._items = stated, held, point.model.items
        self._counted, self.frames = point.model.times_counted, frames
        self.distribution = distribution
        self._effects = np.flatnonzero(self._items.is_effect & self._items.moves)
        weak, given = [], []
        for block, standardiser in zip(self._items.blocks, point.standardisers, strict=True):
            mean, sd = np.zeros((2, *block.index.shape)), np.full((2, *block.index.shape), np.inf)
            applies = held[block.items] | stated.weak
            mean[0, applies, 0], sd[0, applies, 0] = WEAK_SLOPE
            mean[0, :, 0] *= point.model.factors is None  # so that it favours no rotation
            mean[0, applies, block.intercepts], sd[0, applies, block.intercepts] = WEAK_INTERCEPT
            sd[0, applies, block.curve_width : block.width - block.has_effect] = WEAK_SLOPE[1]
            extras, weak_extras = block.extras, block.family.weak_prior(block.steps)
            mean[0, applies, extras], sd[0, applies, extras] = weak_extras
            if stated.a:
                mean[1, :, 0], sd[1, :, 0] = stated.a
            for column, name in list(enumerate(block.names))[block.extras]:
                mean[1, :, column], sd[1, :, column] = stated.extras.get(name, (0.0, np.inf))
            sd /= np.sqrt(self._counted[block.items, None])
            weak.append((standardiser / sd[0, :, :, None], mean[0] / sd[0]))
            given.append((np.eye(block.width) / sd[1, :, :, None], mean[1] / sd[1]))
        self._weak, self._given = _Normal(self._items, weak), _Normal(self._items, given)
        self._weak_density: LogDensity = self._weak.log_density
        for frame in frames:
            self._weak_density = frame.blind(self._weak_density)

    def capped(self, values: Floats) -> Ints:
        """The positions of the effects' SDs that the prior holds back."""
        return self._effects[np.abs(values[self._effects]) > LARGEST_FREE_SD]

    def hold_on(self, frame: Frame) -> float:
        """The weak prior's pull and stiffness along a scale's shift or stretch."""
        moves = frame.moves(frame.start)
        pull = self._weak_density(frame.start)[1] @ moves
        return float((np.abs(pull) + (moves * (self._weak.precision @ moves)).sum(axis=0)).max())

    def log_density(self, values: Floats) -> tuple[float, Floats]:
        """Its value, up to a constant, and its gradient."""
        density, gradient = add_up(self._given.log_density(values), self._weak_density(values))
        if self.distribution:
            density, gradient = add_up((density, gradient), self.distribution.log_density(values))
        if len(self._effects):
            excess = np.sign(values[self._effects]) * (
                np.abs(values[self._effects]) - LARGEST_FREE_SD
            ).clip(0)
            density -= float(excess @ excess) / (2 * _BEYOND_SD**2)
            gradient[self._effects] -= excess / _BEYOND_SD**2
        if self.stated.b:
            for block in self._items.blocks:
                mean, sd = self.stated.b[0], self._b_sd(self.stated.b[1], block)
                slope = values[block.index[:, :1]]
                b = -values[block.index[:, block.intercepts]] / slope
                density -= float((((b - mean) / sd) ** 2).sum()) / 2
                by_intercept = (b - mean) / sd**2 / slope
                gradient[block.index[:, block.intercepts]] += by_intercept
                gradient[block.index[:, 0]] += (by_intercept * b).sum(axis=1)
        return density, gradient

    def information(self, values: Floats, exact: bool = False) -> BlockMatrix:
        """Minus the Hessian. Unless `exact`, it leaves out terms that can make it indefinite."""
        weak = self._weak.precision
        for frame in self.frames:
            weak = frame.information(weak, values, exact * self._weak_density(values)[1])
        precision = weak + self._given.precision
        if self.distribution:
            precision += self.distribution.information(values, exact)
        if len(capped := self.capped(values)):
            stiffness = np.isin(np.arange(len(values)), capped) / _BEYOND_SD**2
            precision += self._items.matrix(
                [stiffness[k.index, None] * np.eye(k.width) for k in self._items.blocks]
            )
        if not self.stated.b:
            return precision
        blocks = []
        for block in self._items.blocks:
            mean, sd = self.stated.b[0], self._b_sd(self.stated.b[1], block)
            slope = values[block.index[:, :1]]
            b = -values[block.index[:, block.intercepts]] / slope
            gap, steps = (b - mean) * exact, np.arange(1, 1 + block.steps)
            own = np.zeros(block.projector.shape)
            own[:, 0, 0] = (b * (b + 2 * gap)).sum(axis=1)
            own[:, 0, steps] = own[:, steps, 0] = b + gap
            own[:, steps, steps] = 1.0
            blocks.append(own / (sd * slope)[:, :, None] ** 2)
        return precision + self._items.matrix(blocks)

    def _b_sd(self, stated: float, block: ItemBlock) -> Floats:
        return np.asarray(stated / np.sqrt(self._counted[block.items, None]))
