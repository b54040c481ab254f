"""Many axes: expectation propagation.

A site is one linear combination of the latent variables, with a likelihood on its own nodes: an
axis, or an item's predictor. A normal term (precision τ, shift ν) stands in for that likelihood,
which makes the posterior normal. Each term in turn is set so that its site has the mean and
variance of the cavity times the true likelihood. All updates have rank one, so the prior may be
singular.

A run of sites may share a standard normal effect that no other site sees. It joins the state as one
more variable while its run is visited, so the cost stays linear in the number of runs.
"""

import math
from functools import cache

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import inlined, kernel
from ogive.compute.lanes import LANES, largest, load, maximum, splat, store
from ogive.engine.batch import Batch, LinearResponse
from ogive.engine.line import normalise
from ogive.engine.linear_response import linear_response
from ogive.engine.polynomials import Polynomials

SETTLED = 1e-7  # a change in a marginal, in its own SDs
LEAST_CAVITY_PRECISION = 0.1  # as a share of the prior's
_UNDAMPED_SWEEPS = 10
MOST_SWEEPS = 80
_FEW_SITES = 40


@cache
def _plain_links(axes: int) -> tuple[Ints, Floats, Ints]:
    return np.arange(axes).reshape(-1, 1), np.ones((axes, 1)), np.array([0, axes])


class Propagation:
    visits_absent_cells = False

    def __init__(self, terms: int = 0) -> None:
        """`terms` is the number of loadings of each site, or 0 where the sites are the axes."""
        # A site keeps τ and ν, and then what Batch.loading_scores needs.
        self.memory_per_site = 3 + terms if terms else 2
        # Sweeps stop at this share of the first one's change, unless precision is asked for. The
        # sites of one item pull hard on each other.
        self.slack = 0.02 if terms else 0.1
        self._resolved: tuple[Floats, Floats] | None = None

    def resolution(self, correlation: Floats, information: Floats) -> tuple[Floats, Flags]:
        """Its cost is cubic in the sites, so with many it is kept until the information changes."""
        known = self._resolved if len(information) > _FEW_SITES else None
        if known is None or not np.allclose(known[0], information, rtol=0.02):
            shrinkage = np.eye(len(information)) + correlation * information
            known = information, 1 / np.linalg.solve(shrinkage, correlation).diagonal()
        self._resolved = known
        return known[1], np.zeros(len(information), bool)

    def integrate(self, batch: Batch, persons: Ints, precise: bool) -> None:
        grid, links, axes = batch.grid, batch.grid.links, batch.score.shape[1]
        sites = (links.variable, links.direction, links.run_start) if links else _plain_links(axes)
        mean, covariance = batch.priors
        # One for everybody, or one each. The rows hold the covariance, the mean and scratch.
        variables = axes + bool(links and links.has_effects)
        priors = np.zeros((len(mean), variables + 2, LANES * -(-variables // LANES)))
        priors[:, :axes, :axes], priors[:, variables, :axes] = covariance, mean
        slack = 1e9 if len(sites[0]) == 1 else self.slack * (not precise)  # one sweep is exact
        _propagate(persons, grid.plan.start, grid.nodes, grid.plan.spacing, *sites, priors,
                   np.empty_like(priors[0]),
                   np.empty((axes + 1, axes + 1)), slack, batch.present,
                   batch.low, batch.high, batch.memory, batch.likelihood, batch.weights,
                   batch.loglik, batch.score, batch.curvature)  # fmt: skip

    def response(self, batch: Batch, polynomials: Polynomials) -> LinearResponse:
        return linear_response(batch)


@inlined
def aim(state: Floats, variable: Ints, direction: Floats) -> tuple[float, float]:
    """A site's mean and variance. Leaves its covariances with the variables in the last row."""
    means, column = state[len(state) - 2], state[len(state) - 1]
    for at in range(0, state.shape[1], LANES):
        covariances = splat(0.0)
        for term in range(len(variable)):
            covariances = covariances + load(state[np.uint64(variable[term])], at) * direction[term]
        store(column, at, covariances)
    mean = variance = 0.0
    for term in range(len(variable)):
        mean += direction[term] * means[np.uint64(variable[term])]
        variance += direction[term] * column[np.uint64(variable[term])]
    return mean, variance


@inlined
def absorb(state: Floats, mean: float, variance: float, precision: float, shift: float) -> float:
    """Multiply by a term on the site last aimed at. Returns how the determinant shrinks."""
    variables, stride = len(state) - 2, state.shape[1]
    means, column = state[variables], state[variables + 1]
    factor = 1 + precision * variance
    gain, move = precision / factor, (shift - precision * mean) / factor
    for at in range(0, stride, LANES):
        direction = load(column, at)
        store(means, at, load(means, at) + direction * move)
        direction = direction * gain
        for row in range(np.uint64(variables)):
            target = np.int64(row) * stride + at
            store(state, target, load(state, target) - direction * column[row])
    return factor


@inlined
def _attach(state: Floats, variable: Ints, direction: Floats, terms: Floats) -> float:
    """Put a run's effect into the state, given the run's terms. Returns its precision given θ."""
    effect, last = len(state) - 3, direction.shape[1] - 1
    means, own, coupling = state[effect + 1], state[effect], state[effect + 2]
    for at in range(0, len(own), LANES):
        store(coupling, at, splat(0.0))
    precision, shift = 1.0, 0.0
    for site in range(len(terms)):
        weighted = terms[site, 0] * direction[site, last]
        precision += weighted * direction[site, last]
        shift += terms[site, 1] * direction[site, last]
        for term in range(last):
            coupling[variable[site, term]] += weighted * direction[site, term]
    for at in range(0, len(own), LANES):
        covariances = splat(0.0)
        for axis in range(effect):
            covariances = covariances - load(state[axis], at) * (coupling[axis] / precision)
        store(own, at, covariances)
    variance = 1.0
    for axis in range(effect):
        state[axis, effect] = own[axis]
        variance -= coupling[axis] * own[axis]
        shift -= coupling[axis] * means[axis]
    own[effect], means[effect] = variance / precision, shift / precision
    return precision


@inlined
def _restart(
    state: Floats,
    prior: Floats,
    variable: Ints,
    direction: Floats,
    run_start: Ints,
    has_effects: bool,
    terms: Floats,
    floor: float,
) -> float:
    """The posterior under the stored terms. Returns log det(I + τΣ)."""
    for at in range(0, prior.size, LANES):
        store(state, at, load(prior, at))
    determinant, logged = 1.0, 0.0
    for run in range(len(run_start) - 1):
        if has_effects:
            _attach(state, variable, direction, terms[:0])
        for negative in (False, True):  # negative terms go last, when there is room for them
            for site in range(run_start[run], run_start[run + 1]):
                precision, shift = terms[site, 0], terms[site, 1]
                if (precision < 0) != negative or (precision == 0 and shift == 0):
                    continue
                mean, variance = aim(state, variable[site], direction[site])
                if precision < floor or precision * variance < -0.9:
                    terms[site, 0] = terms[site, 1] = 0.0
                    continue
                determinant *= absorb(state, mean, variance, precision, shift)
                if determinant > 1e100:
                    determinant, logged = 1.0, logged + math.log(determinant)
    return logged + math.log(determinant)


@inlined
def _tilt(
    likelihood: Floats,
    weights: Floats,
    nodes: Floats,
    begin: int,
    end: int,
    precision: float,
    shift: float,
) -> tuple[float, float, float, float]:
    """The cavity times the likelihood: log peak, mass relative to that, mean and variance."""
    peaks = splat(-np.inf)
    for node in range(begin, end, LANES):
        at = load(nodes, node)
        log_weight = load(likelihood, node) + (shift - at * (0.5 * precision)) * at
        store(weights, node, log_weight)
        peaks = maximum(peaks, log_weight)
    peak = largest(peaks)
    mass, mean, variance = normalise(weights, nodes, begin, end, peak)
    return peak, mass, mean, variance


@inlined
def match_site(
    state: Floats,
    terms: Floats,
    site: int,
    old_mean: float,
    old_variance: float,
    likelihood: Floats,
    weights: Floats,
    nodes: Floats,
    begin: int,
    end: int,
    spacing: float,
    sweep: int,
    floor: float,
) -> tuple[float, float, float, float]:
    """Update the term of the site last aimed at, and the state.

    Returns how the determinant shrinks, the squared change, and ∫ cavity × likelihood over
    ∫ cavity × term in two factors: the logarithm of one and the square of the other.
    """
    old_precision = 1 / old_variance
    cavity_precision = old_precision - terms[site, 0]
    cavity_shift = old_mean * old_precision - terms[site, 1]
    peak, mass, mean, variance = _tilt(
        likelihood, weights, nodes, begin, end, cavity_precision, cavity_shift
    )
    precision = 1 / max(variance, min(spacing**2 / 16, old_variance))
    if sweep >= _UNDAMPED_SWEEPS:
        precision, mean = (precision + old_precision) / 2, (mean + old_mean) / 2
    precision = max(precision, cavity_precision + floor)
    gained = precision - old_precision
    shifted = mean * precision - old_mean * old_precision
    factor = absorb(state, old_mean, old_variance, gained, shifted)
    terms[site, 0] += gained
    terms[site, 1] += shifted
    change = (mean - old_mean) ** 2 * precision + (gained / precision) ** 2
    ratio = (mass * spacing) ** 2 * precision / (2 * np.pi)
    return factor, change, peak - 0.5 * precision * mean**2, ratio


@inlined
def _conclude(
    state: Floats,
    variable: Ints,
    direction: Floats,
    run_start: Ints,
    has_effects: bool,
    terms: Floats,
    joint: Floats,
    score: Floats,
    curvature: Floats,
) -> float:
    """Write the derivatives of the log-likelihood in the prior's means. Returns Σ ν × mean.

    Where `terms` has room, a site also gets the posterior mean of its slope ν − τz, and of that
    slope times each of its variables.
    """
    axes, means, column = len(score), state[len(state) - 2], state[len(state) - 1]
    joint[:], score[:], shifted = 0.0, 0.0, 0.0  # `joint`: the terms' precision, effects eliminated
    for run in range(len(run_start) - 1):
        own = slice(run_start[run], run_start[run + 1])
        if has_effects:
            precision = _attach(state, variable[own], direction[own], terms[own])
            for row in range(axes):
                for other in range(axes if column[row] else 0):
                    joint[row, other] -= column[row] * column[other] / precision
        for site in range(own.start, own.stop):
            mean, _ = aim(state, variable[site], direction[site])
            slope = terms[site, 1] - terms[site, 0] * mean
            shifted += terms[site, 1] * mean
            for term, row in enumerate(variable[site]):
                if row < axes:
                    score[row] += slope * direction[site, term]
                for other in range(direction.shape[1]):
                    weight = direction[site, term] * direction[site, other]
                    joint[row, variable[site, other]] += terms[site, 0] * weight
                if terms.shape[1] > 2:
                    terms[site, 2] = slope
                    terms[site, 3 + term] = slope * means[row] - terms[site, 0] * column[row]
    for row in range(axes):
        for at in range(0, len(column), LANES):
            product = splat(0.0)
            for other in range(axes):
                if joint[row, other]:
                    product = product + load(state[other], at) * joint[row, other]
            store(column, at, product)
        for other in range(axes):
            explained = 0.0
            for inner in range(np.uint64(axes)):
                explained += column[inner] * joint[other, inner]
            curvature[row, other] = joint[row, other] - explained
    return shifted


@kernel
def _propagate(
    persons: Ints,
    site_start: Ints,
    nodes: Floats,
    spacing: Floats,
    variable: Ints,
    direction: Floats,
    run_start: Ints,
    priors: Floats,
    state: Floats,
    joint: Floats,
    slack: float,
    present: Flags,
    low: Ints,
    high: Ints,
    all_terms: Floats,
    likelihood: Floats,
    weights: Floats,
    loglik: Floats,
    score: Floats,
    curvature: Floats,
) -> None:
    has_effects = len(state) - 2 > score.shape[1]
    for person in persons:
        terms, prior = all_terms[person], priors[min(person, len(priors) - 1)]
        floor, enough, stale = -np.inf, SETTLED, True
        log_determinant = log_ratios = 0.0
        for sweep in range(MOST_SWEEPS):
            if stale:
                log_determinant, stale = _restart(state, prior, variable, direction, run_start,
                                                  has_effects, terms, floor), False  # fmt: skip
            change, determinant, log_ratios, ratios = 0.0, 1.0, 0.0, 1.0
            run, attached = 0, not has_effects
            for site in range(len(terms)):
                if site == run_start[run + 1]:
                    run, attached = run + 1, not has_effects
                if not present[person, site]:
                    continue
                if not attached:
                    own, attached = slice(run_start[run], run_start[run + 1]), True
                    _attach(state, variable[own], direction[own], terms[own])
                old_mean, old_variance = aim(state, variable[site], direction[site])
                cavity_precision = 1 / old_variance - terms[site, 0]
                spread = max(prior[variable[site, 0], variable[site, 0]], 1.0)
                if cavity_precision * spread < LEAST_CAVITY_PRECISION and floor < 0:
                    # A 3PL likelihood is not log-concave: hold back the most negative term.
                    floor, stale = 0.0, True
                    for other in range(len(terms) if sweep < MOST_SWEEPS // 2 else 0):
                        floor = min(floor, terms[other, 0] / 2)
                    break

                first = site_start[site]
                factor, moved, log_ratio, ratio = match_site(
                    state, terms, site, old_mean, old_variance, likelihood[person],
                    weights[person], nodes, first + low[person, site], first + high[person, site],
                    spacing[site], sweep, floor,
                )  # fmt: skip
                determinant, change = determinant * factor, max(change, moved)
                log_ratios, ratios = log_ratios + log_ratio, ratios * ratio
            log_determinant += math.log(determinant)
            log_ratios += 0.5 * math.log(ratios)
            if sweep == 0:
                enough = max(enough, slack * min(math.sqrt(change), 0.1))
            if not stale and math.sqrt(change) <= enough:
                break

        shifted = _conclude(state, variable, direction, run_start, has_effects, terms, joint,
                            score[person], curvature[person])  # fmt: skip
        for axis in range(score.shape[1]):
            shifted += score[person, axis] * prior[len(prior) - 2, axis]
        loglik[person] = log_ratios + 0.5 * (shifted - log_determinant)
