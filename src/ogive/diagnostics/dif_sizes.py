"""How much DIF and drift matter: in points of expected score, and by the classes of ETS.

An item's curves in a layer are the fitted ones, moved by one Newton step in its shift and slope.
Differences are averaged over the persons of the second layer, as in Meade's indices.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ogive.arrays import Flags, Floats, Ints
from ogive.diagnostics.discoveries import LEVEL
from ogive.diagnostics.score_test import ScoreTest
from ogive.model.design import Design
from ogive.results.columns import axis_labels, numbers, with_error
from ogive.scoring.posteriors import Sample

_NODES, _REACH = 33, 4.8
_DELTA = 2.35  # units of ETS's delta scale in a logit
_BINARY, _RATING = (1.0, 1.5), (0.17, 0.25)  # where B and C begin: in delta, and in the item's SDs
_ONE_SIDED = 1.645


@dataclass(frozen=True, eq=False)
class Departure:
    """How one item differs between its L layers, of which the first is the base."""

    item: int
    slots: Ints
    layer: Ints  # (slots,) positions among the layers. A slot too thin to be tested has −1
    layers: int
    joint: ScoreTest  # of the L − 1 shifts and then any L − 1 changes of slope

    def contrast(self, first: int, second: int) -> Floats:
        """(2, estimates) picks the second layer's shift and slope, less the first's."""
        difference = np.diff(np.eye(self.layers)[[first, second], 1:], axis=0)
        return np.asarray(np.kron(np.eye(2), difference)[:, : len(self.joint.estimate)])


def _points(design: Design) -> Floats:
    """(items, most categories) A nominal item has a point for its key, or else has no score."""
    points = np.minimum(
        np.arange(design.totals.shape[1], dtype=float), design.categories[:, None] - 1
    )
    for own, item in zip(points, design.responses.items, strict=True):
        if item.is_nominal:
            own[:] = 0.0 if item.key else np.nan
            own[: len(item.categories)] += item.is_right(item.categories)
    return np.asarray(points)


class DifSizes:
    def __init__(self, sample: Sample, departures: list[Departure]) -> None:
        design = self._design = sample.design
        self._departures, self._margins = departures, sample.margins
        self._points = _points(design)
        self._top = self._points.max(axis=1)
        axes = range(len(design.axis_group))
        self._theta, self._mass = np.stack([sample.marginal(a, _NODES, _REACH) for a in axes], 1)
        self._centre = sample.expectation.point.respondent_moments[0]
        self._moves = np.zeros((len(design.slot_item), 2))  # each slot's own shift and slope
        for each in departures:
            moves = np.zeros((2, each.layers))
            changes = each.joint.estimate.reshape(-1, each.layers - 1)
            moves[: len(changes), 1:] = changes
            slots, layer = each.slots[each.layer >= 0], each.layer[each.layer >= 0]
            own = moves[:, layer].T
            if (layer == 0).any():  # or else the base is a fixed value, and not their average
                own = own - np.average(own, axis=0, weights=design.slot_answers[slots] + 1e-9)
            self._moves[slots] = own

    def _curves(self, slots: Ints, moves: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the score (slots, nodes), after these moves (slots, 2)."""
        bank, row = self._margins.bank, self._margins.row[slots]
        theta = self._theta[self._design.slot_axis[slots]]
        step = moves[:, :1] + moves[:, 1:] * self._offsets(slots)
        chance = np.exp(bank.log_probabilities(row, theta + step / bank.slope[row, None]))
        points = self._points[self._design.slot_item[slots], : chance.shape[1], None]
        mean = (points * chance).sum(axis=1)
        return mean, (points**2 * chance).sum(axis=1) - mean**2

    def _offsets(self, slots: Ints) -> Floats:
        """θ less the point about which the item's slope turns."""
        axis, item = self._design.slot_axis[slots], self._design.slot_item[slots]
        return np.asarray(self._theta[axis] - self._centre[item, None])

    def of_items(self, pairs: Ints, p: Floats) -> list[pl.Series]:
        """Between each item's pair of layers (items, 2). `p` is that of its test."""
        both = list(zip(self._departures, pairs.tolist(), strict=True))
        contrasts = [(each.contrast(*pair), each.joint) for each, pair in both]
        gaps = np.array([rows @ joint.estimate for rows, joint in contrasts])
        covariance = np.array([rows @ joint.covariance @ rows.T for rows, joint in contrasts])
        focal = [each.slots[each.layer == second] for each, (_, second) in both]
        slots, owner = np.concatenate(focal), np.arange(len(focal)).repeat([*map(len, focal)])
        mass = self._mass[self._design.slot_axis[slots]]
        mass = mass * (self._design.slot_counts[slots].sum(axis=1, keepdims=True) + 1e-9)

        def average(values: Floats) -> Floats:
            totals = (np.bincount(owner, own.sum(axis=1)) for own in (mass * values, mass))
            return np.where(np.isnan(p), np.nan, next(totals) / next(totals))

        own, own_variance = self._curves(slots, self._moves[slots])
        other, other_variance = self._curves(slots, self._moves[slots] - gaps[owner])
        halfway = self._moves[slots] - gaps[owner] / 2  # where the delta method is applied
        between, between_variance = self._curves(slots, halfway)
        rate = (self._curves(slots, halfway + np.array([1e-4, 0.0]))[0] - between) / 1e-4
        gradient = np.c_[average(rate), average(rate * self._offsets(slots))]
        points = average(own - other)
        error = np.sqrt(np.einsum("ni,nij,nj->n", gradient, covariance, gradient).clip(0))

        is_binary = self._top[[each.item for each, _ in both]] == 1
        with np.errstate(divide="ignore", invalid="ignore"):
            # Mantel and Haenszel's odds ratio, with persons matched on θ.
            odds = average(own * (1 - other)) / average(other * (1 - own))
            delta = np.where(is_binary, _DELTA * np.log(odds), np.nan)
            delta_error = _DELTA * error / average(between_variance)
            variance = sum(
                average(within + mean**2) - average(mean) ** 2
                for mean, within in ((own, own_variance), (other, other_variance))
            )
            in_sds = points / np.sqrt(variance / 2)
        size = np.abs(np.where(is_binary, delta, in_sds))
        moderate, large = np.where(is_binary[:, None], _BINARY, _RATING).T
        is_b = (p < LEVEL) & (size >= moderate)
        is_c = is_b & (size >= large) & ~(is_binary & (size - _ONE_SIDED * delta_error < moderate))
        classes = np.array([None, "A", "B", "C"])[np.isfinite(size) * 1 + is_b + is_c]
        return [
            *with_error("points", points, error),
            numbers("unsigned_points", average(np.abs(own - other))),
            numbers("effect_size", in_sds),
            numbers("ets_delta", delta),
            pl.Series("ets", classes.tolist(), pl.String),
        ]

    def of_test(self, flagged: Flags, bases: list[int]) -> pl.DataFrame:
        """What the flagged items add to the expected sum score on each axis, against their curves
        in their layers `bases`. The other items are the link, and so add nothing."""
        design, gaps = self._design, np.zeros(self._moves.shape)
        moved = np.zeros(len(gaps), bool)
        for each, base, is_flagged in zip(self._departures, bases, flagged, strict=True):
            for slot, layer in zip(each.slots.tolist(), each.layer.tolist(), strict=True):
                if is_flagged and layer not in (-1, base):
                    gaps[slot], moved[slot] = each.contrast(base, layer) @ each.joint.estimate, True
        slots, axes = np.flatnonzero(design.first_slots), len(self._theta)
        own, other = np.zeros((2, axes, _NODES))
        moves, axis = self._moves[slots], design.slot_axis[slots]
        for total, at in ((own, moves), (other, moves - gaps[slots])):
            np.add.at(total, axis, np.nan_to_num(self._curves(slots, at)[0]))

        def average(values: Floats) -> Floats:
            return np.asarray((self._mass * values).sum(axis=1))

        points, sd = average(own - other), np.sqrt(average((own - average(own)[:, None]) ** 2))
        top = np.nan_to_num(self._top[design.slot_item[slots]])
        table = pl.DataFrame(
            [
                *axis_labels(design, np.arange(axes)),
                pl.Series("flagged_items", np.bincount(axis, moved[slots], axes).astype(np.int64)),
                pl.Series("most_points", np.bincount(axis, top, axes).astype(np.int64)),
                numbers("points", points),
                numbers("unsigned_points", average(np.abs(own - other))),
                numbers("effect_size", points / sd.clip(1e-9)),
            ]
        )
        return table.filter(pl.col("most_points") > 0)
