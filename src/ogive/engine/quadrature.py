"""Adaptive Gauss-Hermite quadrature around EP's posterior, for sites on a few outer axes.

Given the outer axes, repeat effects and specific factors are independent, and each is integrated
on its own (Gibbons and Hedeker 1992). A run is the sites of one such inner variable. The sites'
log-likelihoods are interpolated between their nodes, and the weights go back by the transpose.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import inlined, kernel
from ogive.compute.lanes import LANES, Lanes, exp, largest, load, splat, store, total
from ogive.engine.batch import Batch
from ogive.model.population.population import Population
from ogive.model.sites import Links

# By the number of outer axes, the most points on each: without inner variables, and with them.
_MOST_POINTS = {0: (1, 1), 1: (32, 16), 2: (32, 8), 3: (8, 5), 4: (5, 4)}
_FEWEST_POINTS = 4
_MOST_EVALUATIONS = 1.5e9
_NOWHERE = -1e30  # the log-likelihood outside a window
_NEGLIGIBLE = 1e-11
_INNER_NODES, _INNER_MASS = hermegauss(LANES)
_INNER_LOG_WIDTH = np.log(_INNER_MASS / _INNER_MASS.sum()) + _INNER_NODES**2 / 2
# Row p has the coefficients of xᵖ in Lagrange's polynomials through LANES nodes centred on 0.
_VANDERMONDE = np.vander(np.arange(LANES) - (LANES - 1) / 2, increasing=True)
_LAGRANGE: Floats = np.ascontiguousarray(np.linalg.inv(_VANDERMONDE), float)
_BY_NODE: Floats = np.ascontiguousarray(_LAGRANGE.T)
_SLOPES: Floats = _LAGRANGE[1:] * np.arange(1.0, LANES)[:, None]


@dataclass(frozen=True, eq=False)
class Quadrature:
    outer: Ints  # axes
    # (sites,) each site's inner variable: an axis, T for its effect, or −1.
    inner: Ints
    order: Ints  # the sites, run by run
    run_start: Ints
    points: Floats  # (points, outer axes) standard normal
    log_width: Floats  # (points,)
    evaluations: int  # of a site's likelihood, in one pass
    with_gradient: bool = True  # or else it changes only the log-likelihood

    def refine(self, batch: Batch, links: Links) -> None:
        """Replace what expectation propagation wrote in the batch."""
        (persons, sites), outer, count = batch.present.shape, self.outer, len(self.outer)
        mean, covariance = (np.broadcast_to(m, (persons, *m.shape[1:])) for m in batch.priors)
        # The outer axes are mean + factor @ e, and EP's posterior of e is centre + root @ points.
        factor = np.linalg.cholesky(covariance[:, outer][:, :, outer])
        curvature = factor.mT @ batch.curvature[:, outer][:, :, outer] @ factor
        values, vectors = np.linalg.eigh(np.eye(count) - curvature)
        spread = np.sqrt(values.clip(1e-12))
        root = (vectors * spread[:, None]) @ vectors.mT
        e = batch.score[:, None, outer] @ factor + self.points @ root  # (n, points, outer axes)
        z = mean[:, None, outer] + e @ factor.mT
        mass = (
            self.log_width
            - np.einsum("npk,npk->np", e, e) / 2
            + np.log(spread).sum(axis=1)[:, None]
        )

        # The inner variable is its mean + its SD × u. Column T is the effect's, and −1 nobody's.
        centre = np.pad(mean, [(0, 0), (0, 2)])[:, self.inner]
        sd = np.sqrt(np.c_[covariance.diagonal(0, 1, 2), np.ones(persons), np.zeros(persons)])[
            :, self.inner
        ]
        loading = np.pad(links.rows, [(0, 0), (0, 1)])[np.arange(sites), self.inner]
        sums, grid = np.zeros((persons, sites, count + 4)), batch.grid
        on_outer = np.ascontiguousarray(links.rows[:, outer])
        shared = (grid.nodes[grid.plan.start[:-1]], grid.plan.spacing, grid.plan.start,
                  batch.present, batch.low, batch.high, batch.likelihood, mass, batch.weights,
                  batch.loglik, sums, bool(self.with_gradient))  # fmt: skip
        if (self.inner < 0).all():
            pieces = np.empty((sites + 1, int(np.diff(grid.plan.start).max()), LANES))
            _integrate_outer(on_outer, np.ascontiguousarray(z.mT), pieces,
                             np.empty((sites, 2, len(self.points))), *shared)  # fmt: skip
        else:
            _integrate(self.order, self.run_start, on_outer,
                       np.ascontiguousarray(loading * centre), np.ascontiguousarray(loading * sd),
                       z, batch.memory, np.empty((len(self.run_start), len(self.points), 2, LANES)),
                       np.empty(sites), *shared)  # fmt: skip
        if not self.with_gradient:
            return

        first, back = (mass[:, None] @ e)[:, 0], np.linalg.inv(factor)
        shortfall = np.eye(count) + first[:, :, None] * first[:, None] - (e.mT * mass[:, None]) @ e
        batch.score[:, outer] = (first[:, None] @ back)[:, 0]
        batch.curvature[:, outer[:, None], outer] = back.mT @ shortfall @ back
        slope, with_u, u, square = sums[..., count:].transpose(2, 0, 1)
        for site in self.order[self.run_start[:-1]].tolist():
            if 0 <= (axis := self.inner[site]) < links.axes:
                batch.score[:, axis] = u[:, site] / sd[:, site]
                batch.curvature[:, axis, axis] = (1 + u**2 - square)[:, site] / sd[:, site] ** 2
        if grid.links:
            by_variable = np.zeros((persons, sites, links.axes + 2))
            by_variable[..., outer] = sums[..., :count]
            by_variable[:, np.arange(sites), self.inner] = centre * slope + sd * with_u
            batch.memory[:, :, 2] = slope
            batch.memory[:, :, 3:] = by_variable[:, np.arange(sites)[:, None], links.variable]


def outer_and_inner(links: Links, population: Population) -> tuple[Ints, Ints]:
    """As in `Quadrature`. An inner axis is independent of the rest, and no site has two."""
    axes, loads = links.axes, links.rows[:, :-1] != 0
    moves = population.jacobian[axes : axes + axes**2].any(axis=1).reshape(axes, axes)
    alone = (moves | (population.covariance != 0)).sum(axis=1) == 1
    inner = np.where(links.rows[:, -1] != 0, axes, -1)
    for axis in np.argsort(loads.sum(axis=0), kind="stable").tolist():
        if axes > 2 and alone[axis] and (inner[loads[:, axis]] < 0).all():
            inner[loads[:, axis]] = axis
    return np.setdiff1d(np.arange(axes), inner), inner


def quadrature_for(
    links: Links, population: Population, sharpness: float, cells: int
) -> Quadrature | None:
    """None if it would need too many axes or too much time, or the prior is not normal.

    `sharpness` is the most that an item's predictor varies within a typical posterior, and
    `cells` counts the sites of all persons.
    """
    outer, inner = outer_and_inner(links, population)
    axes, has_inner = links.axes, bool((inner >= 0).any())
    latent = population.family.latent
    if (latent and not latent.end) or len(outer) not in _MOST_POINTS:
        return None
    count = min(math.ceil(7 + 7 * sharpness**2), _MOST_POINTS[len(outer)][has_inner])
    while count ** len(outer) * LANES**has_inner * cells > _MOST_EVALUATIONS and (
        has_inner or axes > 2
    ):
        if (count := count - 1) < _FEWEST_POINTS:
            return None

    nodes, mass = hermegauss(count)
    place = np.array(list(product(range(count), repeat=len(outer))), int)
    points, log_mass = nodes[place], np.log(mass / mass.sum())[place].sum(axis=1)
    kept = log_mass > -32  # the corners
    run = np.where(inner == axes, axes + links.run, inner)
    order = np.argsort(run, kind="stable")
    run_start = np.r_[0, np.flatnonzero(np.diff(run[order])) + 1, len(run)]
    log_width = (log_mass + (points**2).sum(axis=1) / 2)[kept]
    evaluations = len(log_width) * LANES**has_inner * cells
    return Quadrature(outer, inner, order, run_start, points[kept], log_width, evaluations)


@inlined
def _stencil(at: float, low: int, high: int) -> tuple[int, float]:
    """The first of the nodes around a point, or −1 outside the window, and its place among them."""
    if not low - 0.5 <= at <= high - 0.5:
        return -1, 0.0
    first = min(max(int(at) - (LANES // 2 - 1), low), high - LANES)
    return first, at - first - (LANES - 1) / 2


@inlined
def _polynomials(coefficients: Floats, x: float) -> Lanes:
    values = splat(0.0)
    for power in range(len(coefficients) - 1, -1, -1):
        values = values * x + load(coefficients, power * LANES)
    return values


@kernel
def _integrate(
    order: Ints,
    run_start: Ints,
    on_outer: Floats,
    offset: Floats,
    on_inner: Floats,
    z: Floats,
    terms: Floats,
    shares: Floats,
    centre: Floats,
    origin: Floats,
    spacing: Floats,
    site_start: Ints,
    present: Flags,
    low: Ints,
    high: Ints,
    likelihood: Floats,
    mass: Floats,
    weights: Floats,
    loglik: Floats,
    sums: Floats,
    with_gradient: bool,
) -> None:
    """`mass` goes from each point's log prior to its posterior weight. For each site, `sums` gets
    the posterior means of its slope times each outer axis, 1 and u, and then those of u and u²."""
    count = z.shape[2]
    for person in range(len(mass)):
        log, own = likelihood[person], weights[person]
        for weighing in range(1 + with_gradient):
            for run in range(len(run_start) - 1):
                sites = order[run_start[run] : run_start[run + 1]]
                nodes = LANES if on_inner[person, sites[0]] else 1
                for point in range(mass.shape[1]):
                    if weighing and mass[person, point] < _NEGLIGIBLE:
                        continue
                    u, share = shares[run, point, 0], shares[run, point, 1]
                    precision, shift = 1.0, 0.0
                    for site in sites:
                        centre[site] = offset[person, site]
                        for axis in range(count):
                            centre[site] += on_outer[site, axis] * z[person, point, axis]
                        pull = terms[person, site, 0] * on_inner[person, site]
                        precision += pull * on_inner[person, site]
                        shift += (
                            terms[person, site, 1] * on_inner[person, site] - pull * centre[site]
                        )
                    if not weighing:
                        variance = 1 / max(precision, 0.5)  # a 3PL item's term can be negative
                        at = load(_INNER_NODES, 0) * math.sqrt(variance) + shift * variance
                        store(u, 0, at)
                        prior = load(_INNER_LOG_WIDTH, 0) - at * at * 0.5 + 0.5 * math.log(variance)
                        store(share, 0, prior if nodes > 1 else splat(0.0))
                    for site in sites:
                        if not present[person, site]:
                            continue
                        per_node, slope, with_u = 1 / spacing[site], splat(0.0), splat(0.0)
                        for node in range(nodes):
                            place = (
                                centre[site] + on_inner[person, site] * u[node] - origin[site]
                            ) * per_node
                            first, x = _stencil(place, low[person, site], high[person, site])
                            start = site_start[site] + first
                            if first < 0:
                                share[node] += 0.0 if weighing else _NOWHERE
                            elif weighing:
                                weight = mass[person, point] * share[node]
                                store(
                                    own,
                                    start,
                                    load(own, start) + _polynomials(_LAGRANGE, x) * weight,
                                )
                                rise = _polynomials(_SLOPES, x) * load(log, start) * weight
                                slope, with_u = slope + rise, with_u + rise * u[node]
                            else:
                                share[node] += total(_polynomials(_LAGRANGE, x) * load(log, start))
                        if weighing:
                            into, whole = sums[person, site], total(slope) * per_node
                            for axis in range(count):
                                into[axis] += whole * z[person, point, axis]
                            into[count] += whole
                            into[count + 1] += total(with_u) * per_node
                    if weighing:
                        moment = load(share, 0) * load(u, 0) * mass[person, point]
                        sums[person, sites[0], count + 2] += total(moment)
                        sums[person, sites[0], count + 3] += total(moment * load(u, 0))
                    elif nodes > 1:
                        peak = largest(load(share, 0))
                        scaled = exp(load(share, 0) - peak)
                        store(share, 0, scaled * (1 / total(scaled)))
                        mass[person, point] += peak + math.log(total(scaled))
                    else:
                        mass[person, point] += share[0]
                        share[0] = 1.0
            if not weighing:
                _normalise(mass[person], loglik[person:])
                own[: len(own) * with_gradient] = 0.0


@kernel
def _integrate_outer(
    on_outer: Floats,
    z: Floats,
    pieces: Floats,
    places: Floats,
    origin: Floats,
    spacing: Floats,
    site_start: Ints,
    present: Flags,
    low: Ints,
    high: Ints,
    likelihood: Floats,
    mass: Floats,
    weights: Floats,
    loglik: Floats,
    sums: Floats,
    with_gradient: bool,
) -> None:
    """The same without inner variables, for `z` (persons, outer axes, points). Many points then
    share a stencil, so its polynomial is formed once, and its weights go back once."""
    count, points = z.shape[1:]
    moments = pieces[len(pieces) - 1]  # Σ weight × xᵖ, for each stencil of one site
    for person in range(len(mass)):
        log, own, at = likelihood[person], mass[person], z[person]
        for site in range(len(on_outer)):
            if not present[person, site]:
                continue
            begin, end, piece = low[person, site], high[person, site], pieces[site]
            for first in range(begin, end - LANES + 1):
                coefficients = splat(0.0)
                for node in range(LANES):
                    value = log[site_start[site] + first + node]
                    coefficients = coefficients + load(_BY_NODE, node * LANES) * value
                store(piece, first * LANES, coefficients)
            firsts, xs = places[site, 0], places[site, 1]
            xs[:] = -origin[site] / spacing[site]
            for axis in range(count):
                loading = on_outer[site, axis] / spacing[site]
                for point in range(points):
                    xs[point] += loading * at[axis, point]
            for point in range(points):
                firsts[point], xs[point] = _stencil(xs[point], begin, end)
            for point in range(points):
                stencil, x, value = np.uint64(max(firsts[point], begin)), xs[point], 0.0
                for power in range(LANES - 1, -1, -1):
                    value = value * x + piece[stencil, power]
                own[point] += value if firsts[point] >= 0 else _NOWHERE
        _normalise(own, loglik[person:])
        if not with_gradient:
            continue
        weights[person] = 0.0
        for site in range(len(on_outer)):
            if not present[person, site]:
                continue
            begin, end, piece = low[person, site], high[person, site], pieces[site]
            firsts, xs = places[site, 0], places[site, 1]
            for first in range(begin, end - LANES + 1):
                store(moments, first * LANES, splat(0.0))
            for point in range(points):
                stencil, x = np.uint64(max(firsts[point], begin)), xs[point]
                term, slope = own[point], 0.0
                if term >= _NEGLIGIBLE and firsts[point] >= 0:
                    for power in range(LANES):
                        moments[stencil, power] += term
                        if power < LANES - 1:
                            slope += (power + 1) * piece[stencil, power + 1] * term
                        term *= x
                xs[point] = slope / spacing[site]
            sums[person, site, count] = xs.sum()
            for axis in range(count):
                whole = 0.0
                for point in range(points):
                    whole += xs[point] * at[axis, point]
                sums[person, site, axis] = whole
            for first in range(begin, end - LANES + 1):
                added = load(weights[person], site_start[site] + first)
                for power in range(LANES):
                    added = added + load(_LAGRANGE, power * LANES) * moments[first, power]
                store(weights[person], site_start[site] + first, added)


@inlined
def _normalise(mass: Floats, log_total: Floats) -> None:
    peak, whole = -np.inf, 0.0
    for point in range(len(mass)):
        peak = max(peak, mass[point])
    for point in range(len(mass)):
        mass[point] = math.exp(max(mass[point] - peak, -200.0))
        whole += mass[point]
    for point in range(len(mass)):
        mass[point] /= whole
    log_total[0] = peak + math.log(whole)
