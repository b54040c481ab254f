"""Item curves on the nodes, and what expected counts on those nodes say about item parameters.

All slots of one block are computed together, as one long row of points (slot × node).
"""

from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.model.item_blocks import ItemBlock
from ogive.model.item_uncertainty import ItemUncertainty, averaged_curves
from ogive.model.model import Point

_CHUNK_VALUES = 1 << 16  # keeps NumPy's temporaries in the processor's cache
_MOST_DISCOUNT = 0.6


@dataclass(frozen=True, eq=False)
class Chunk:
    block: ItemBlock
    slots: Ints
    index: Ints  # (slots, width) positions of the parameters that shape the curves
    sizes: Ints  # (slots,) nodes
    first_point: Ints  # (slots,)
    node: Ints  # (points,) positions in the nodes of all axes
    span: slice  # of the table, which holds (categories, points) there
    uncertainty: ItemUncertainty | None  # of each slot
    copies: Floats | None  # (points,) of items that stand for several

    def curves(self, parameters: Floats, theta: Floats) -> tuple[Floats, Floats]:
        """Log probabilities (K, points) and their derivatives (width − 1, K, points)."""
        return self._curves(self._predictors(parameters, theta))

    def _curves(self, predictors: Floats) -> tuple[Floats, Floats]:
        errors = self.uncertainty
        errors = errors and replace(errors, values=errors.values.repeat(self.sizes, axis=1))
        log, derivatives = averaged_curves(self.block.family, self.block.steps, predictors, errors)
        if self.copies is None:
            return log, derivatives
        return log * self.copies, derivatives * self.copies

    def _predictors(self, parameters: Floats, theta: Floats) -> Floats:
        values = parameters[self.index.T].repeat(self.sizes, axis=1)
        values[self.block.intercepts] += values[0] * theta
        return values[1:]

    def in_parameters(self, derivatives: Floats, theta: Floats) -> Floats:
        """From derivatives in the predictors (width − 1, ..., points) to the parameters."""
        slope = derivatives[: self.block.steps].sum(axis=0, keepdims=True) * theta
        return np.concatenate([slope, derivatives])

    def gradient(self, derivatives: Floats, theta: Floats, counts: Floats) -> Floats:
        """The expected score of each slot, (slots, width)."""
        observed = counts[self.span].reshape(derivatives.shape[1:])
        by_point = self.in_parameters(np.einsum("mkp,kp->mp", derivatives, observed), theta)
        return np.add.reduceat(by_point, self.first_point, axis=1).T

    def curvature(self, parameters: Floats, theta: Floats, counts: Floats) -> Floats:
        """Minus each slot's expected Hessian (slots, width, width), by differencing its scores."""
        predictors, step = self._predictors(parameters, theta), 1e-5
        observed, columns = counts[self.span].reshape(-1, len(theta)), []
        for move in step * np.eye(len(predictors))[:, :, None]:
            below, above = (self._curves(predictors + s * move)[1] for s in (-1, 1))
            columns.append(np.einsum("mkp,kp->mp", below - above, observed) / (2 * step))
        inner = np.array(columns)
        return self._by_slot((inner + inner.swapaxes(0, 1)) / 2, theta)

    def fisher(self, derivatives: Floats, theta: Floats, table: Floats, counts: Floats) -> Floats:
        """Each slot's information (slots, width, width), were θ known."""
        shape = derivatives.shape[1:]
        persons = counts[self.span].reshape(shape).sum(axis=0)
        log = table[self.span].reshape(shape)
        if self.copies is not None:
            log, persons = log / self.copies, persons / self.copies
        expected = np.exp(log) * persons
        return self.score_products(derivatives, theta, expected)

    def discount_slopes(self, information: Floats, noise: Floats) -> Floats:
        """A slope learns only from the spread of θ that is seen, not from that within a posterior.

        `noise` (slots,) is the posterior variance. The information is changed in place.
        """
        intercepts = self.block.intercepts
        lost = noise * information[:, intercepts, intercepts].sum(axis=(1, 2))
        spread = _left_for_slope(information[:, : intercepts.stop, : intercepts.stop])
        share = np.minimum(lost / spread.clip(1e-300), _MOST_DISCOUNT)
        left = _left_for_slope(information) if len(information[0]) > intercepts.stop else spread
        information[:, 0, 0] -= share * left
        return information

    def score_products(self, derivatives: Floats, theta: Floats, counts: Floats) -> Floats:
        """Σ counts × score ⊗ score for each slot, (slots, width, width)."""
        weighted = derivatives * counts.reshape(derivatives.shape[1:])
        return self._by_slot(np.einsum("mkp,nkp->mnp", weighted, derivatives), theta)

    def _by_slot(self, inner: Floats, theta: Floats) -> Floats:
        """From a matrix over the predictors at each point to one over each slot's parameters."""
        by_point = self.in_parameters(self.in_parameters(inner, theta).swapaxes(0, 1), theta)
        return np.add.reduceat(by_point, self.first_point, axis=2).transpose(2, 0, 1)


def _left_for_slope(information: Floats) -> Floats:
    """The information in the first parameter once the others are estimated."""
    others, coupling = information[:, 1:, 1:], information[:, 1:, :1]
    solved = np.linalg.solve(others + 1e-9 * np.eye(others.shape[1]), coupling)
    return np.asarray(information[:, 0, 0] - (coupling * solved).sum(axis=(1, 2))).clip(0)


class CurveLayout:
    """Where each row (slot and category) lies in the flat table, for axes of given sizes."""

    def __init__(self, point: Point, slot_item: Ints, slot_axis: Ints, axis_sizes: Ints) -> None:
        items, design = point.model.items, point.model.design
        self.axis_sizes, self.uncertainty = axis_sizes, point.uncertainty
        slot_block = items.block_of[slot_item]
        categories = np.array([block.steps + 1 for block in items.blocks])[slot_block]
        self.first_row = np.concatenate([[0], categories.cumsum()])  # (slots + 1,)
        self.row_offset = np.empty(self.first_row[-1], np.int64)
        self.chunks: list[Chunk] = []
        self.size = 0
        first_node = axis_sizes.cumsum() - axis_sizes
        for number, block in enumerate(items.blocks):
            own = np.flatnonzero(slot_block == number)
            share = axis_sizes[slot_axis[own]].cumsum() * block.curve_width // _CHUNK_VALUES
            for slots in np.split(own, np.flatnonzero(np.diff(share)) + 1) if len(own) else []:
                sizes = axis_sizes[slot_axis[slots]]
                first_point, points = sizes.cumsum() - sizes, int(sizes.sum())
                node = np.arange(points) + (first_node[slot_axis[slots]] - first_point).repeat(
                    sizes
                )
                span = slice(self.size, self.size + (block.steps + 1) * points)
                item = slot_item[slots]
                index = block.index[items.rank_in_block[item], : block.curve_width]
                errors = point.uncertainty and point.uncertainty.of(item)
                copies = None if design.identical is None else design.copies[item].repeat(sizes)
                chunk = Chunk(block, slots, index, sizes, first_point, node, span, errors, copies)
                self.row_offset[self.rows(chunk)] = (
                    span.start + first_point[:, None] + points * np.arange(block.steps + 1)
                )
                self.chunks.append(chunk)
                self.size = span.stop

    def rows(self, chunk: Chunk) -> Ints:
        """(slots, categories)"""
        return np.asarray(self.first_row[chunk.slots, None] + np.arange(chunk.block.steps + 1))
