"""Two or three axes: quadrature on the product of their nodes.

The prior is written z = Le with e standard normal. A run is a point on the outer axes, along which
the last axis is summed in vector registers.
"""

import math

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import inlined, kernel
from ogive.compute.lanes import LANES, exp, largest, load, maximum, splat, store, total
from ogive.engine.batch import Batch, LinearResponse
from ogive.engine.grid import Grid
from ogive.engine.polynomials import DEGREES, Polynomials

MOST_AXES = 3
_SHEAR_BELOW = 0.25  # conditional variance × information; eight Hermite nodes then err by 1e-7
_NEGLIGIBLE = 25.0  # log weights this far below the peak
_FAINT = 1e-60  # an integral of scaled likelihoods, below which products may have underflowed
_MOST_PAIRS = 1 << 16  # of nodes, for a table of the prior


class Lattice:
    visits_absent_cells = True
    memory_per_site = 0
    _tabulated: tuple[Grid, Floats] | None = None

    def resolution(self, correlation: Floats, information: Floats) -> tuple[Floats, Flags]:
        factor = np.linalg.cholesky(correlation)
        spread = factor.diagonal()
        sheared = (spread**2 * (information @ (factor / spread) ** 2) < _SHEAR_BELOW) & (
            spread < 0.3
        )
        # The variables of integration are z on plain axes and e on sheared ones.
        inverse = np.linalg.inv(factor)
        to_nodes = np.linalg.inv(np.where(sheared[:, None], inverse, np.eye(len(factor))))
        return ((inverse @ to_nodes) ** 2).sum(axis=0) + information @ to_nodes**2, sheared

    def integrate(self, batch: Batch, persons: Ints, precise: bool) -> None:
        axes = batch.present.shape[1]
        moments = np.empty((len(persons), axes + axes**2))
        prior, scaled = self._prior(batch.grid), np.empty(len(batch.grid.nodes))
        _integrate(persons, *_geometry(batch), prior, scaled, batch.weights, batch.loglik, moments)
        inverse = np.asarray(np.linalg.inv(batch.grid.cholesky))
        batch.score[persons] = moments[:, :axes] @ inverse
        shortfall = (np.eye(axes).ravel() - moments[:, axes:]) @ _both_sides(inverse)
        batch.curvature[persons] = shortfall.reshape(-1, axes, axes)

    def _prior(self, grid: Grid) -> Floats:
        """On two plain axes, the prior's weights on their product, which spare an exponential at
        each point. Otherwise empty."""
        if (known := self._tabulated) is None or known[0] is not grid:
            plan, prior = grid.plan, np.empty((0, 0))
            if len(plan.count) == 2 and not plan.sheared.any() and plan.count.prod() <= _MOST_PAIRS:
                (first, last), (slope, spread) = plan.by_axis(grid.nodes), grid.cholesky[1]
                squares = first[:, None] ** 2 + ((last - slope * first[:, None]) / spread) ** 2
                prior = np.exp(-squares.clip(max=600) / 2) * plan.spacing.prod()
            known = self._tabulated = grid, prior
        return known[1]

    def response(self, batch: Batch, polynomials: Polynomials) -> LinearResponse:
        persons, axes = batch.present.shape
        split = axes * DEGREES  # features: the polynomials, then e, then e ⊗ e
        size = split + axes + axes**2
        padded = LANES * -(-(size + 1) // LANES)
        products = np.zeros((persons, size + 1, padded))
        _feature_products(
            *_geometry(batch), batch.loglik, polynomials.values, np.zeros(padded), products
        )
        means = products[:, size, :size]
        covariance = products[:, :size, :size] - means[:, :, None] * means[:, None, :]

        # What the covariance of (e, e ⊗ e) would be under a normal posterior.
        mean, spread = (
            means[:, split : split + axes],
            covariance[:, split:, split:][:, :axes, :axes],
        )
        slope = np.concatenate(
            [np.broadcast_to(np.eye(axes), spread.shape),
             2 * np.einsum("na,bc->nabc", mean, np.eye(axes)).reshape(persons, -1, axes)], axis=1,
        )  # fmt: skip
        normal = slope @ spread @ slope.transpose(0, 2, 1)
        normal[:, axes:, axes:] += 2 * np.einsum("nac,nbd->nabcd", spread, spread).reshape(
            persons, axes**2, axes**2
        )
        excess = np.tensordot(batch.weight, covariance[:, split:, split:] - normal, 1)

        inverse = np.asarray(np.linalg.inv(batch.grid.cholesky))
        to_scores = np.zeros((axes + axes**2, axes + axes**2))
        to_scores[:axes, :axes] = inverse
        both = _both_sides(inverse).reshape(axes, axes, -1)
        to_scores[axes:, axes:] = (both + both.transpose(1, 0, 2)).reshape(axes**2, -1) / 4
        return LinearResponse(
            covariance[:, :split, :split].reshape(persons, axes, DEGREES, axes, DEGREES),
            (covariance[:, :split, split:] @ to_scores).reshape(persons, axes, DEGREES, -1),
            to_scores.T @ excess @ to_scores,
        )


def _both_sides(matrix: Floats) -> Floats:
    """The map X → MᵀXM on flattened matrices."""
    return (matrix[:, None, :, None] * matrix[None, :, None, :]).reshape(matrix.size, matrix.size)


def _geometry(
    batch: Batch,
) -> tuple[Ints, Flags, Floats, Floats, Floats, Ints, Ints, Floats, Floats]:
    grid = batch.grid
    widths = np.where(grid.plan.sheared, LANES, grid.plan.count)
    runs = np.empty((widths[:-1].prod(), 9))
    return (grid.plan.start, grid.plan.sheared, grid.nodes, grid.log_width, grid.cholesky,
            batch.low, batch.high, batch.likelihood, runs)  # fmt: skip


# Columns of the table of runs. With two axes there is no outermost one, and its e is 0.
_LOG_WEIGHT, _CENTRE, _OUTER_E, _MIDDLE_E, _OUTER, _MIDDLE, _BEGIN, _END, _PEAK = range(9)


@inlined
def _list_runs(
    start: Ints,
    sheared: Flags,
    nodes: Floats,
    log_width: Floats,
    factor: Floats,
    low: Ints,
    high: Ints,
    likelihood: Floats,
    runs: Floats,
) -> int:
    last, middle, count = len(low) - 1, len(low) - 2, 0
    branches = LANES if sheared[middle] else start[last] - start[middle]
    for outer in range(low[0] if middle else 0, high[0] if middle else 1):
        outer_e = nodes[outer] if middle else 0.0
        outer_weight = likelihood[outer] + log_width[outer] - 0.5 * outer_e**2 if middle else 0.0
        first = start[middle] + (outer * LANES if sheared[middle] else 0)
        for branch in range(0 if sheared[middle] else low[middle], min(high[middle], branches)):
            node, run = first + branch, runs[count]
            middle_e = (nodes[node] - factor[middle, 0] * outer_e) / factor[middle, middle]
            run[_LOG_WEIGHT] = outer_weight + likelihood[node] + log_width[node] - 0.5 * middle_e**2
            run[_CENTRE] = factor[last, 0] * outer_e + factor[last, middle] * middle_e
            run[_OUTER_E], run[_MIDDLE_E], run[_OUTER], run[_MIDDLE] = (
                outer_e,
                middle_e,
                outer,
                node,
            )
            own = (outer * branches + branch) * LANES
            run[_BEGIN] = start[last] + (own if sheared[last] else low[last])
            run[_END] = start[last] + (own + LANES if sheared[last] else high[last])
            count += 1
    return count


@inlined
def _log_constant(factor: Floats) -> float:
    constant = 1.0
    for axis in range(len(factor)):
        constant *= factor[axis, axis] * math.sqrt(2 * math.pi)
    return -math.log(constant)


@inlined
def _scale(start: Ints, low: Ints, high: Ints, log: Floats, scaled: Floats) -> float:
    """`scaled` gets each axis's likelihood over its peak. Returns the sum of the log peaks."""
    whole = 0.0
    for axis in range(len(low)):
        peaks = splat(-np.inf)
        for node in range(start[axis] + low[axis], start[axis] + high[axis], LANES):
            peaks = maximum(peaks, load(log, node))
        peak = largest(peaks)
        for node in range(start[axis] + low[axis], start[axis] + high[axis], LANES):
            store(scaled, node, exp(maximum(load(log, node) - peak, splat(-200.0))))
        whole += peak
    return whole


@kernel
def _integrate(
    persons: Ints,
    start: Ints,
    sheared: Flags,
    nodes: Floats,
    log_width: Floats,
    factor: Floats,
    low: Ints,
    high: Ints,
    likelihood: Floats,
    runs: Floats,
    prior: Floats,
    scaled: Floats,
    weights: Floats,
    loglik: Floats,
    moments: Floats,
) -> None:
    """`moments` gets each listed person's mean and covariance of e."""
    axes = len(factor)
    last, middle, constant = axes - 1, axes - 2, _log_constant(factor)
    per_spread, position, tabulated = 1 / factor[last, last], 0, len(prior) > 0
    while position < len(persons):
        person = persons[position]
        log, own = likelihood[person], weights[person]
        count = _list_runs(start, sheared, nodes, log_width, factor, low[person], high[person],
                           log, runs)  # fmt: skip
        peak = _scale(start, low[person], high[person], log, scaled) if tabulated else -np.inf
        for index in range(0 if tabulated else count):
            run, peaks = runs[index], splat(-np.inf)
            for node in range(int(run[_BEGIN]), int(run[_END]), LANES):
                e = (load(nodes, node) - run[_CENTRE]) * per_spread
                peaks = maximum(peaks, load(log, node) + load(log_width, node) - e * e * 0.5)
            run[_PEAK] = largest(peaks) + run[_LOG_WEIGHT]
            peak = max(peak, run[_PEAK])

        for axis in range(axes):
            for node in range(low[person, axis], high[person, axis], LANES):
                store(own, start[axis] + node, splat(0.0))
        mass = sum_outer = sum_middle = outer_outer = outer_middle = middle_middle = 0.0
        sum_last = outer_last = middle_last = last_last = splat(0.0)
        for index in range(count):
            run = runs[index]
            if not tabulated and run[_PEAK] < peak - _NEGLIGIBLE:
                continue
            centre, level, at = run[_CENTRE], run[_LOG_WEIGHT] - peak, np.uint64(run[_MIDDLE])
            row = np.int64(at) * prior.shape[1] - start[last]
            masses = firsts = splat(0.0)
            for node in range(int(run[_BEGIN]), int(run[_END]), LANES):
                e = (load(nodes, node) - centre) * per_spread
                if tabulated:
                    weight = load(scaled, node) * load(prior, row + node) * scaled[at]
                else:
                    weight = exp(load(log, node) + load(log_width, node) - e * e * 0.5 + level)
                store(own, node, load(own, node) + weight)
                masses, firsts = masses + weight, firsts + weight * e
                last_last = last_last + weight * e * e
            along, outer_e, middle_e = total(masses), run[_OUTER_E], run[_MIDDLE_E]
            own[at] += along
            if middle:
                own[int(run[_OUTER])] += along
                sum_outer += along * outer_e
                outer_outer += along * outer_e * outer_e
                outer_middle += along * outer_e * middle_e
                outer_last = outer_last + firsts * outer_e
            mass += along
            sum_middle += along * middle_e
            middle_middle += along * middle_e * middle_e
            sum_last, middle_last = sum_last + firsts, middle_last + firsts * middle_e
        if tabulated and mass < _FAINT:
            tabulated = False
            continue

        share = 1 / mass
        for axis in range(axes):
            for node in range(low[person, axis], high[person, axis], LANES):
                store(own, start[axis] + node, load(own, start[axis] + node) * share)
        loglik[person] = peak + math.log(mass) + constant
        with_outer, with_middle = total(outer_last), total(middle_last)
        sums = (sum_outer, sum_middle, total(sum_last))
        products = (outer_outer, outer_middle, with_outer, outer_middle, middle_middle, with_middle,
                    with_outer, with_middle, total(last_last))  # fmt: skip
        skipped = MOST_AXES - axes
        for row in range(axes):
            moments[position, row] = sums[skipped + row] * share
            for column in range(axes):
                product = products[MOST_AXES * (skipped + row) + skipped + column]
                centred = product - sums[skipped + row] * sums[skipped + column] * share
                moments[position, axes * (1 + row) + column] = centred * share
        position, tabulated = position + 1, len(prior) > 0


@kernel
def _feature_products(
    start: Ints,
    sheared: Flags,
    nodes: Floats,
    log_width: Floats,
    factor: Floats,
    low: Ints,
    high: Ints,
    likelihood: Floats,
    runs: Floats,
    loglik: Floats,
    polynomials: Floats,
    features: Floats,
    products: Floats,
) -> None:
    """Posterior means of the products of features, the last of which is the constant 1."""
    axes, constant = len(factor), _log_constant(factor)
    skipped, split, size = MOST_AXES - axes, axes * DEGREES, products.shape[1]
    features[size - 1] = 1.0
    for person in range(len(low)):
        count = _list_runs(start, sheared, nodes, log_width, factor, low[person], high[person],
                           likelihood[person], runs)  # fmt: skip
        for index in range(count):
            run = runs[index]
            for node in range(int(run[_BEGIN]), int(run[_END])):
                last_e = (nodes[node] - run[_CENTRE]) / factor[axes - 1, axes - 1]
                log_weight = run[_LOG_WEIGHT] + likelihood[person, node] + log_width[node]
                log_weight += constant - 0.5 * last_e**2 - loglik[person]
                if log_weight < -_NEGLIGIBLE and not sheared[axes - 1] and not sheared[axes - 2]:
                    continue
                point = (int(run[_OUTER]), int(run[_MIDDLE]), node)
                e = (run[_OUTER_E], run[_MIDDLE_E], last_e)
                for axis in range(axes):
                    values = polynomials[person, point[skipped + axis]]
                    for degree in range(DEGREES):
                        features[axis * DEGREES + degree] = values[degree + 1]
                    features[split + axis] = e[skipped + axis]
                    for other in range(axes):
                        at = split + axes * (1 + axis) + other
                        features[at] = e[skipped + axis] * e[skipped + other]
                weight = math.exp(log_weight)
                for at in range(0, len(features), LANES):
                    weighted = load(features, at) * weight
                    for row in range(size):
                        target = products[person, row]
                        store(target, at, load(target, at) + weighted * features[row])
