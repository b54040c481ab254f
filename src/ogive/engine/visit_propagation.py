"""Expectation propagation over visits, at a cost linear in their number.

The state holds what a person's visits share: the intercepts and slopes of S scales, and any repeat
effects, D variables in all. Given those, each visit's θ is independent of the others. So it joins
the state only while its own sites are updated, as a repeat effect does in propagation.py.
θ is in its own units here, less its axis's mean.
"""

import math

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import inlined, kernel
from ogive.compute.lanes import LANES, load, store
from ogive.engine.propagation import (
    LEAST_CAVITY_PRECISION,
    MOST_SWEEPS,
    SETTLED,
    absorb,
    aim,
    match_site,
)


@inlined
def _condition(
    sites: Ints,
    variable: Ints,
    direction: Floats,
    terms: Floats,
    precision: Floats,
    mean: Floats,
    time: float,
    system: Floats,
) -> None:
    """A visit's θ given the shared variables and these sites' terms. The rows of `system` become
    its regression on them (D), its covariance (S), and its constant."""
    scales, shared = len(precision), system.shape[1] - len(precision) - 1
    system[:] = 0.0
    for row in range(scales):
        for other in range(scales):
            own = precision[row, other]
            system[row, other], system[row, scales + other] = own, own * time
            system[row, shared + other] = own
            system[row, -1] += own * mean[other]
    for site in sites:
        for term in range(variable.shape[1]):
            row = variable[site, term] - shared
            if row >= 0:
                system[row, -1] += terms[site, 1] * direction[site, term]
                for other in range(variable.shape[1]):
                    own = terms[site, 0] * direction[site, term] * direction[site, other]
                    column = variable[site, other]
                    system[row, column] += own if column >= shared else -own
    for pivot in range(scales):  # Gauss-Jordan, which leaves the inverse in place
        own, system[pivot, shared + pivot] = 1 / system[pivot, shared + pivot], 1.0
        for column in range(system.shape[1]):
            system[pivot, column] *= own
        for row in range(scales):
            if row != pivot:
                own, system[row, shared + pivot] = system[row, shared + pivot], 0.0
                for column in range(system.shape[1]):
                    system[row, column] -= own * system[pivot, column]


@inlined
def _attach(state: Floats, system: Floats) -> None:
    """Put the visit that `system` describes into the state."""
    scales, means = len(system), len(state) - 2
    shared = means - scales
    for row in range(scales):
        at = shared + row
        state[means, at] = system[row, -1]
        for column in range(shared):
            state[means, at] += system[row, column] * state[means, column]
            covariance = 0.0
            for inner in range(shared):
                covariance += system[row, inner] * state[column, inner]
            state[at, column] = state[column, at] = covariance
        for other in range(row + 1):
            covariance = system[row, shared + other]
            for inner in range(shared):
                covariance += system[other, inner] * state[at, inner]
            state[at, shared + other] = state[shared + other, at] = covariance


@inlined
def _absorb_stored(
    state: Floats, sites: Ints, variable: Ints, direction: Floats, terms: Floats, floor: float
) -> float:
    """Multiply by these sites' stored terms. Returns log det(I + τΣ)."""
    determinant = 1.0
    for negative in (False, True):  # negative terms go last, when there is room for them
        for site in sites:
            precision, shift = terms[site, 0], terms[site, 1]
            if (precision < 0) == negative and (precision != 0 or shift != 0):
                mean, variance = aim(state, variable[site], direction[site])
                if precision < floor or precision * variance < -0.9:
                    terms[site, 0] = terms[site, 1] = 0.0
                else:
                    determinant *= absorb(state, mean, variance, precision, shift)
    return math.log(determinant)


@kernel
def propagate_visits(
    persons: Ints,
    site_start: Ints,
    nodes: Floats,
    spacing: Floats,
    order: Ints,  # the sites, visit by visit
    visit_start: Ints,
    variable: Ints,  # (sites, terms) positions in the state
    direction: Floats,
    per_sd: Floats,  # (sites, terms) 1 over each variable's SD
    prior: Floats,  # the state before any term
    precision: Floats,  # (S, S) of a visit's residuals
    means: Floats,  # (n, visits, S)
    times: Floats,  # (n, visits)
    spread: Floats,  # (n,) no site has a larger prior variance
    state: Floats,
    slack: float,
    present: Flags,
    low: Ints,
    high: Ints,
    all_terms: Floats,
    likelihood: Floats,
    weights: Floats,
    loglik: Floats,
    score: Floats,  # (n, visits, S)
    systems: Floats,  # (n, visits, S, D + S + 1)
    posterior: Floats,  # (n, D + 1, D) the shared variables' covariance, and then their mean
) -> None:
    shared, visits = posterior.shape[2], times.shape[1]
    for person in persons:
        terms, here = all_terms[person], present[person]
        floor, enough, stale = -np.inf, SETTLED, True
        log_determinant = log_ratios = 0.0
        for sweep in range(MOST_SWEEPS):
            if stale:
                log_determinant = 0.0
                for at in range(0, prior.size, LANES):
                    store(state, at, load(prior, at))
            change = log_ratios = 0.0
            # A stale state first takes in the stored terms, in a round of its own.
            for updating in range(0 if stale else 1, 2):
                stale = False
                for visit in range(visits):
                    sites, answered = order[visit_start[visit] : visit_start[visit + 1]], False
                    for site in sites:
                        answered |= here[site]
                    if stale or not answered:
                        continue
                    known, system = sites[: updating * len(sites)], systems[person, visit]
                    _condition(known, variable, direction, terms, precision, means[person, visit],
                               times[person, visit], system)  # fmt: skip
                    _attach(state, system)
                    if not updating:
                        log_determinant += _absorb_stored(
                            state, sites, variable, direction, terms, floor
                        )
                        continue
                    determinant = ratios = 1.0
                    for site in sites:
                        if stale or not here[site]:
                            continue
                        mean, variance = aim(state, variable[site], direction[site])
                        cavity = 1 / variance - terms[site, 0]
                        if cavity * spread[person] < LEAST_CAVITY_PRECISION and floor < 0:
                            # A 3PL likelihood is not log-concave: hold back the most negative term.
                            floor, stale = 0.0, True
                            for other in range(len(terms) if sweep < MOST_SWEEPS // 2 else 0):
                                floor = min(floor, terms[other, 0] / 2)
                            continue
                        first = site_start[site]
                        factor, moved, log_ratio, ratio = match_site(
                            state, terms, site, mean, variance, likelihood[person], weights[person],
                            nodes, first + low[person, site], first + high[person, site],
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

        centre, column, shifted = state[len(state) - 2], state[len(state) - 1], 0.0
        for row in range(shared):
            posterior[person, shared, row] = centre[row]
            for other in range(shared):
                posterior[person, row, other] = state[row, other]
        for visit in range(visits):
            sites, own = order[visit_start[visit] : visit_start[visit + 1]], score[person, visit]
            _condition(sites, variable, direction, terms, precision, means[person, visit],
                       times[person, visit], systems[person, visit])  # fmt: skip
            own[:], attached = 0.0, False
            for site in sites:
                if not here[site]:
                    continue
                if not attached:
                    _attach(state, systems[person, visit])
                    attached = True
                mean, _ = aim(state, variable[site], direction[site])
                slope = terms[site, 1] - terms[site, 0] * mean
                shifted += terms[site, 1] * mean
                for term, row in enumerate(variable[site]):
                    if row >= shared:
                        own[row - shared] += slope * direction[site, term]
                    if terms.shape[1] > 2:  # as Batch.loading_scores needs them
                        product = slope * centre[row] - terms[site, 0] * column[row]
                        terms[site, 2], terms[site, 3 + term] = slope, product * per_sd[site, term]
            for scale in range(len(own)):
                shifted += own[scale] * means[person, visit, scale]
        loglik[person] = log_ratios + 0.5 * (shifted - log_determinant)
