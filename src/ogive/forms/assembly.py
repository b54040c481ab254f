"""The set of items with the least error variance under linear limits, by integer programming.

Near any form the variance is close to a sum of squares, which straight segments can stand for. A
few linear programmes of that kind find the best form of fractional items, and bring in items by
their reduced costs. An integer programme then finds the best whole form nearby, and exchanges of
one item for another settle it on the exact variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.sparse import csr_array, eye_array, hstack, kron, vstack

from ogive.arrays import Flags, Floats, Ints
from ogive.forms.precision import Precision, total_loss

_ROUNDS, _SETTLED = 12, 1e-4
_KNOTS = np.r_[0, 2.0 ** np.arange(-8, 1)]  # of a square's segments, in roots of the loss
_MOST_NODES = 100  # a limit on time would make the form depend on the machine
_MOST_EXCHANGED = 300  # in a longer form one item matters too little
_UNIT = 1e3  # the loss as HiGHS sees it, whose tolerances are absolute


@dataclass(frozen=True, eq=False)
class Limits:
    """low ≤ matrix @ x ≤ high, where the first row is the length."""

    matrix: csr_array  # (limits, items)
    low: Floats
    high: Floats
    included: Flags  # (items,)

    def among(self, items: Ints) -> "Limits":
        matrix = self.matrix[:, items]
        rows = np.flatnonzero(np.diff(matrix.indptr) | (self.low > 0) | (self.high < 0))
        return Limits(matrix[rows], self.low[rows], self.high[rows], self.included[items])


def assemble(scales: Sequence[Precision], limits: Limits) -> Ints | None:
    """The chosen items, each the one that adds most to those before it. None if no form fits."""
    count, length = len(limits.included), int(limits.low[0])
    gradient = _gradient(scales, np.full(count, length / count))
    if (first := _solve(gradient / np.abs(gradient).max(initial=1e-300), limits)) is None:
        return None
    amounts, costs, pool = first[0], gradient, np.flatnonzero(first[0] > 1e-9)
    for _ in range(_ROUNDS):
        pool = np.union1d(pool, _promising(scales, costs, pool, length))
        own, before = [scale.among(pool) for scale in scales], amounts[pool]
        if (found := _step(own, limits, pool, before, whole=False)) is None:
            break
        trials = [before + share * (found[0] - before) for share in (0, 0.1, 0.25, 0.5, 0.75, 1)]
        losses = [total_loss(own, trial) for trial in trials]
        amounts[pool] = trials[int(np.argmin(losses))]
        costs = _gradient(scales, amounts) / min(losses) - found[1] @ limits.matrix
        outside = np.delete(costs, pool)
        if min(losses) > (1 - _SETTLED) * losses[0] and outside.min(initial=0) > -_SETTLED:
            break

    near = np.union1d(np.flatnonzero(amounts > 1e-6), np.argsort(costs)[: length + 20])
    chosen = None
    for tried in (near, np.union1d(pool, near)):
        own = [scale.among(tried) for scale in scales]
        if found := _step(own, limits, tried, amounts[tried], whole=True):
            chosen = tried[found[0] > 0.5]
            break
    if chosen is None:  # limits so tight that any form which meets them is welcome
        if (found := _solve(costs, limits, whole=True)) is None:
            return None
        chosen = np.flatnonzero(found[0] > 0.5)
    pool = np.union1d(np.union1d(pool, near), chosen)
    if length <= _MOST_EXCHANGED:
        own = [scale.among(pool) for scale in scales]
        chosen = pool[_exchanged(own, limits.among(pool), np.isin(pool, chosen))]
    return chosen[_in_order([scale.among(chosen) for scale in scales])]


def _gradient(scales: Sequence[Precision], amounts: Floats) -> Floats:
    return np.asarray(sum(scale.gradient(amounts) for scale in scales))


def _promising(scales: Sequence[Precision], costs: Floats, pool: Ints, length: int) -> Ints:
    """The best items outside the pool, and the best of each of the best clusters."""
    order = np.argsort(costs, kind="stable")
    order = order[~np.isin(order, pool)]
    effects = scales[0].effects
    cluster = np.where(np.diff(effects.indptr), np.r_[effects.indices, 0][effects.indptr[:-1]], -1)
    leaders = np.sort(np.unique(cluster[order], return_index=True)[1])
    return np.asarray(np.r_[order[: length + 30], order[leaders[: length + 30]]])


def _step(
    scales: Sequence[Precision], limits: Limits, pool: Ints, amounts: Floats, whole: bool
) -> tuple[Floats, Floats] | None:
    """The least of the loss's quadratic model about `amounts` of the pool, relative to the loss."""
    loss, gradient = total_loss(scales, amounts), _gradient(scales, amounts)
    squares = csr_array(vstack([scale.curvature(amounts) for scale in scales])) / np.sqrt(loss)
    own = Limits(limits.matrix[:, pool], limits.low, limits.high, limits.included[pool])
    return _solve(gradient / loss, own, whole, squares, squares @ amounts)


def _solve(
    costs: Floats,
    limits: Limits,
    whole: bool = False,
    squares: csr_array | None = None,
    centre: Floats | None = None,
) -> tuple[Floats, Floats] | None:
    """The x with the least costs @ x + |squares @ x − centre|², and the limits' multipliers."""
    count, widths = len(costs), np.r_[np.diff(_KNOTS)[:-1], np.inf]
    if squares is None or centre is None:
        squares, centre = csr_array((0, count)), np.zeros(0)
    # A square is the cost of its segments above and below the centre, which fill from there.
    rows, signs = len(centre), np.repeat([[-1.0, 1.0]], len(widths), axis=1)
    equations = hstack([squares, kron(eye_array(rows), signs)], format="csr")
    matrix = hstack([limits.matrix, csr_array((len(limits.low), rows * signs.size))], format="csr")
    costs = _UNIT * np.r_[costs, np.tile(_KNOTS[1:] + _KNOTS[:-1], 2 * rows)]
    least = np.r_[limits.included, np.zeros(rows * signs.size)]
    most = np.r_[np.ones(count), np.tile(widths, 2 * rows)]
    found: Any
    if whole:
        found = milp(
            costs,
            integrality=(np.arange(len(costs)) < count).astype(int),
            bounds=Bounds(least, most),
            constraints=LinearConstraint(
                vstack([matrix, equations]), np.r_[limits.low, centre], np.r_[limits.high, centre]
            ),
            options={"node_limit": _MOST_NODES, "mip_rel_gap": 1e-3},
        )
        return None if found.x is None else (found.x[:count], np.zeros(len(limits.low)))
    sides, ends = vstack([matrix, -matrix], format="csr"), np.r_[limits.high, -limits.low]
    finite, multipliers = np.flatnonzero(np.isfinite(ends)), np.zeros(len(ends))
    found = linprog(  # type: ignore[call-overload]
        costs, sides[finite], ends[finite], equations, centre, np.column_stack([least, most]),
        options={"presolve": False},
    )  # fmt: skip
    if not found.success:
        return None
    multipliers[finite] = found.ineqlin.marginals / _UNIT
    return found.x[:count].clip(0, 1), np.subtract(*np.split(multipliers, 2))


def _exchanged(scales: Sequence[Precision], limits: Limits, chosen: Flags) -> Flags:
    amounts, matrix = chosen.astype(float), limits.matrix.toarray()
    low, high = limits.low[:, None] - 1e-9, limits.high[:, None] + 1e-9
    is_settled = False
    while not is_settled:
        is_settled = True
        for leaving in np.flatnonzero((amounts > 0) & ~limits.included):
            amounts[leaving] = 0
            losses = np.asarray(sum(scale.with_each(amounts) for scale in scales))
            better = np.flatnonzero((losses < losses[leaving] * (1 - 1e-9)) & (amounts == 0))
            totals = (matrix @ amounts)[:, None] + matrix[:, better]
            better = better[((totals >= low) & (totals <= high)).all(axis=0)]
            amounts[better[losses[better].argmin()] if len(better) else leaving] = 1
            is_settled &= not len(better)
    return amounts > 0


def _in_order(scales: Sequence[Precision]) -> Ints:
    amounts, order = np.zeros(len(scales[0].averaged)), []
    for _ in amounts:
        losses = np.asarray(sum(scale.with_each(amounts) for scale in scales))
        order.append(np.where(amounts > 0, np.inf, losses).argmin())
        amounts[order[-1]] = 1
    return np.array(order)
