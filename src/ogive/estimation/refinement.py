"""From the maximum under expectation propagation to that under quadrature.

One exact pass gives the gap in the log-likelihood and its gradient. EP's cheap passes then climb
with that added, and the exact pass is repeated for as long as they gain much.
"""

from dataclasses import replace

import numpy as np

from ogive.arrays import Flags
from ogive.engine.likelihood import Expectation
from ogive.engine.planes import PlaneExpectation
from ogive.engine.quadrature import Quadrature
from ogive.estimation.estimates import Convergence
from ogive.estimation.job import Job
from ogive.estimation.maximisation import TOLERANCE, quasi_newton
from ogive.estimation.objective import Correction, Objective

# EP's log-likelihood stands where its second-order term is below the first. Its estimates stand
# where that term, over the root of the persons, is below the second: about their bias in SEs.
_LEAST_GAP, _LEAST_SHIFT = 0.25, 0.025
_MOST_ROUNDS = 5


def refined(
    job: Job, position: Objective, convergence: Convergence
) -> tuple[Objective, Convergence]:
    """The position as it was, where EP is close enough or quadrature is not affordable."""
    if isinstance(exact := position.expectation, PlaneExpectation):
        covered = np.ones(len(exact.point.populations), bool)
        # Factors are propagated only once they are rotated.
        plain = exact if exact.point.model.factors else exact.propagated
        return _beside(position, exact, plain, covered), convergence
    rules = _rules(position)
    if not any(rules):
        return position, convergence
    job.progress("Refining by quadrature")
    position = best = _corrected(position, rules)
    record, moves = list(convergence.objective), any(rule and rule.with_gradient for rule in rules)
    for rounds in range(_MOST_ROUNDS * (convergence.converged and moves)):
        steps = []
        for position, distance in quasi_newton(best):
            steps.append(position.objective)
            if distance < TOLERANCE or len(record) + len(steps) > job.options.max_iterations:
                break
        # A small gain needs no check. Towards a slope without limit, a large one can be false.
        is_last = position.objective - best.objective < _LEAST_GAP or rounds == _MOST_ROUNDS - 1
        if not is_last and (position := _corrected(position, rules)).objective < best.objective:
            return best, convergence
        best, record = position, record + steps[1:]
        convergence = replace(
            convergence,
            converged=distance < TOLERANCE,
            iterations=len(record) - 1,
            distance=distance,
            objective=tuple(record),
        )
        if is_last:
            break
    return position, convergence


def _rules(position: Objective) -> list[Quadrature | None]:
    """For each part. Simple structure on three axes or more keeps EP, which is close there."""
    point, rules = position.expectation.point, list[Quadrature | None]()
    sites, sizes = point.model.sites, point.model.design.group_sizes
    for number, part in enumerate(position.expectation.tables.likelihood.parts):
        is_plane = len(part.axes) <= 2 and not sites.has_effects
        rules.append(None)
        is_refined = part.integrator.memory_per_site and (is_plane or not sites.are_axes)
        if is_refined and (rule := part.quadrature(point)):
            gap = abs(position.expectation.posteriors.second_order[number])
            shifts = gap > _LEAST_SHIFT * sizes[part.group] ** 0.5
            if gap > _LEAST_GAP and (is_plane or shifts):
                rules[-1] = replace(rule, with_gradient=shifts)
    return rules


def _corrected(position: Objective, rules: list[Quadrature | None]) -> Objective:
    point, likelihood = position.expectation.point, position.expectation.tables.likelihood
    exact, covered = likelihood.evaluate_exactly(point, rules), np.array([*map(bool, rules)])
    if any(rule and rule.with_gradient for rule in rules):
        return _beside(position, exact, likelihood.evaluate(point, precise=True), covered)
    return _beside(position, exact, position.expectation, covered, with_gradient=False)


def _beside(
    position: Objective,
    exact: Expectation,
    plain: Expectation,
    covered: Flags,
    with_gradient: bool = True,
) -> Objective:
    """EP's objective, with what it lacks of the exact one."""
    point = exact.point
    gradient = (
        point.pull_back(exact.gradient - plain.gradient) if with_gradient else 0 * point.values
    )
    gap = exact.loglik - plain.loglik
    correction = Correction(point.values, gap, gradient, covered, with_gradient)
    return Objective(plain, position.prior, correction)
