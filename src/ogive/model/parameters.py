"""The parameter table: where each item's parameters lie in the vector, and how they may move.

The allowed values are offset + projector @ anything. The projector has a block for each item, which
leaves out what is fixed or tied, and one shared direction for each tie.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.data.responses import REPEAT_SD
from ogive.errors import InputError
from ogive.model.averaging import LOGISTIC_NOISE, with_other_effect
from ogive.model.block_matrix import BlockMatrix
from ogive.model.constraints import constraints_on, parameter_names
from ogive.model.design import Design
from ogive.model.item_blocks import ItemBlock

_MOST_TIED = 30_000_000  # ties × parameters


class ParameterTable:
    def __init__(self, design: Design, repeated: Flags | None = None, rough: bool = False) -> None:
        """`repeated` (items,) get a repeat effect, as do those whose SD the item table fixes.

        `rough` ties intercepts in place of thresholds.
        """
        items, count = design.responses.items, len(design.used)
        effect = [False] * count if repeated is None else repeated.tolist()
        members: dict[tuple[type, int, int, bool], list[int]] = {}
        for at in np.flatnonzero(design.used).tolist():
            item, family = items[at], type(design.models[at].family)
            has_effect = bool(item.fixed.get(REPEAT_SD, effect[at]))
            key = family, len(item.categories), len(item.dimensions), has_effect
            members.setdefault(key, []).append(at)

        self.blocks: list[ItemBlock] = []
        self.block_of, self.rank_in_block, self.first = np.full((3, count), -1)  # (items,)
        self.size = 0
        self._ties: dict[Hashable, list[tuple[int, Floats]]] = {}  # where each moves, and how
        for (*_, has_effect), own in members.items():
            block = self._kind(design, own, has_effect, rough)
            self.block_of[own], self.rank_in_block[own] = len(self.blocks), np.arange(len(own))
            self.first[own] = block.index[:, 0]
            self.blocks.append(block)
            self.size += block.index.size
        self.is_linear = all(block.is_linear for block in self.blocks)
        self.shared = self._shared_directions()
        self.own = self.matrix([block.own for block in self.blocks])
        self.projector = self.own.plus(self.shared, self.shared)
        self.free = (
            round(sum(np.einsum("nii->", k.own) for k in self.blocks)) + self.shared.shape[1]
        )

        # For each parameter: its item, that item's slope, and whether it is a slope or an
        # intercept that can follow a shift or stretch of θ without breaking a constraint.
        self.item, self.slope = np.empty((2, self.size), np.int64)
        self.stretches, self.shifts, self.is_effect, self.is_further = np.zeros(
            (4, self.size), bool
        )
        for block in self.blocks:
            self.item[block.index], self.slope[block.index] = (
                block.items[:, None],
                block.index[:, :1],
            )
            shifted = block.own[:, block.intercepts, block.intercepts].sum(axis=2)
            follows = (block.own[:, 0, 0] == 1) & (np.abs(shifted - 1) < 1e-8).all(axis=1)
            follows &= ~block.in_thresholds
            self.stretches[block.index[:, 0]] = follows
            self.shifts[block.index[follows, block.intercepts]] = True
            self.is_further[block.index[:, block.curve_width :]] = (
                True  # a loading or an effect's SD
            )
            self.is_effect[block.index[:, -1]] = block.has_effect

    def matrix(self, matrices: Sequence[Floats]) -> BlockMatrix:
        return BlockMatrix(self.blocks, list(matrices))

    def constrain(self, values: Floats) -> Floats:
        """The allowed parameters nearest to these."""
        offset = np.concatenate([block.offset.ravel() for block in self.blocks])
        return np.asarray(offset + self.projector @ (values - offset))

    @property
    def moves(self) -> Flags:
        """(parameters,) those that are not fixed."""
        return np.concatenate([k.projector.diagonal(0, 1, 2) for k in self.blocks], axis=None) > 0

    def for_engine(self, values: Floats) -> Floats:
        if self.is_linear:
            return values
        return np.concatenate([k.for_engine(values[k.index]) for k in self.blocks], axis=None)

    def for_optimiser(self, engine: Floats) -> Floats:
        if self.is_linear:
            return engine
        return np.concatenate([k.for_optimiser(engine[k.index]) for k in self.blocks], axis=None)

    def _kind(self, design: Design, members: list[int], has_effect: bool, rough: bool) -> ItemBlock:
        items, models, count = design.responses.items, design.models, len(members)
        family, steps = models[members[0]].family, len(items[members[0]].categories) - 1
        names = parameter_names(items[members[0]], family, has_effect)
        index = self.size + np.arange(count * len(names)).reshape(count, -1)
        projector, offset = np.tile(np.eye(len(names)), (count, 1, 1)), np.zeros(index.shape)
        unit_slope = np.array([models[at].unit_slope for at in members])
        projector[unit_slope, 0, 0], offset[unit_slope, 0] = 0.0, 1.0
        own, in_thresholds = projector.copy(), np.zeros(count, bool)

        empty = (design.totals[members, 1:steps] == 0) & family.descending
        empty &= ~design.drawn[members, None]
        special = has_effect or len(items[members[0]].dimensions) > 1
        special_ranks = empty.any(axis=1) | special | bool(family.shared_directions(steps).size)
        solved: dict[bytes, tuple[Floats, Floats]] = {}
        for rank, (at, is_special) in enumerate(zip(members, special_ranks.tolist(), strict=True)):
            if not (is_special or items[at].fixed or items[at].ties or models[at].common_slope):
                continue
            equations = constraints_on(items[at], models[at], names, empty[rank], rough)
            if (key := equations.rows.tobytes()) not in solved:
                inverse = np.asarray(np.linalg.pinv(equations.rows))
                solved[key] = inverse, (np.eye(len(names)) - inverse @ equations.rows).round(13)
            inverse, own[rank] = solved[key]
            offset[rank], *directions = (inverse @ equations.values).T.round(14)
            projector[rank], in_thresholds[rank] = own[rank], equations.in_thresholds
            for label, direction in zip(equations.ties, directions, strict=True):
                self._ties.setdefault(label, []).append((int(index[rank, 0]), direction))
                rest = direction - projector[rank] @ direction
                projector[rank] = (projector[rank] + np.outer(rest, rest) / (rest @ rest)).round(13)

        block = ItemBlock(family, steps, names, np.array(members), index, projector, offset, own,
                    in_thresholds, np.full(count, np.inf), np.zeros((count, steps)))  # fmt: skip
        return _averaged_over_effects(design, block) if has_effect else block

    def _shared_directions(self) -> Floats:
        """(parameters, ties), orthonormal."""
        if len(self._ties) * self.size > _MOST_TIED:
            raise InputError(
                f"{len(self._ties):,} ties among {self.size:,} parameters pass the limit of "
                f"{_MOST_TIED:,} for their product. Tie or release fewer items."
            )
        directions = np.zeros((self.size, len(self._ties)))
        for column, members in zip(directions.T, self._ties.values(), strict=True):
            for first, direction in members:
                column[first : first + len(direction)] = direction
        if not self._ties:
            return directions
        return np.asarray(
            directions @ np.linalg.inv(np.linalg.cholesky(directions.T @ directions)).T
        )


def _averaged_over_effects(design: Design, block: ItemBlock) -> ItemBlock:
    """The block in which items with a free effect hold the parameters of their averaged curves.

    Free items are held so because the data settle that curve on its own. A bank's values describe
    it because one wave shows no other, and unit slopes beside them follow, to keep its scale.
    """
    items, free_effect = design.responses.items, block.projector[:, -1, -1] > 0
    banked = {
        item.dimensions[0] for item in items if item.is_placed and REPEAT_SD not in item.fixed
    }
    members = [items[at] for at in block.items.tolist()]
    stated = np.array(["a" in item.fixed or item.dimensions[0] in banked for item in members])
    # A released copy is averaged as its bank item is, so that the bank's values stay within reach.
    offset, moves = block.offset.copy(), np.asarray(block.projector.any(axis=2))
    for rank, item in enumerate(members):
        if item.release and item.release.unfixed:
            as_banked = replace(item, fixed={**item.fixed, **item.release.unfixed}, ties={})
            model, none = design.models[block.items[rank]], np.zeros(block.steps - 1, bool)
            equations = constraints_on(as_banked, model, block.names, none)
            inverse = np.linalg.pinv(equations.rows)
            offset[rank] = inverse @ equations.values[:, 0]
            moves[rank] = (inverse @ equations.rows).diagonal() < 1 - 1e-9
            moves[rank] |= np.abs(inverse @ equations.values[:, 1:]).sum(axis=1) > 1e-9
            stated[rank] |= "a" in as_banked.fixed
    stated &= free_effect & ~moves[:, 0]
    noise = np.where(
        free_effect & (block.own[:, 0, 0] > 0) & ~block.in_thresholds, LOGISTIC_NOISE, np.inf
    )
    spreading = block.spreading.copy()
    if stated.any():
        # The answers give a typical person's intercepts, and the bank the gaps between them.
        own, steps = slice(block.curve_width), block.intercepts
        values, whole = offset[stated, own], ~moves[stated, own].any(axis=1)
        totals = np.zeros_like(design.totals)
        np.add.at(totals, design.item_source, design.totals)
        totals = totals[design.item_source[block.items[stated]], : block.steps + 1]
        observed = block.family.start(totals + 0.5)
        values[:, steps] += (observed[:, : block.steps] - values[:, steps]).mean(axis=1)[:, None]
        values[~whole, 1:], values[:, 0] = observed[~whole], np.abs(values[:, 0]).clip(0.3, 2.5)
        typical = values[:, 0].clip(max=1.2)  # effects are about as large as slopes
        given = with_other_effect(block.family, block.steps, values, 0 * typical, typical)
        factor = np.maximum(given[:, :1] / values[:, :1], 1.001)
        noise[stated] = typical**2 / (factor[:, 0] ** 2 - 1)
        beyond = (given - factor * values)[:, steps] / (factor - 1)
        placed = whole & np.array([item.is_placed for item in members])[stated]
        spreading[stated] = (beyond - beyond.mean(axis=1, keepdims=True)) * placed[:, None]
    return replace(block, noise_variance=noise, spreading=spreading)
