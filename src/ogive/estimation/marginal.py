"""The methods ml and exact: full-information marginal maximum likelihood."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from ogive.engine.likelihood import excess, whole_groups
from ogive.engine.response_patterns import find_response_patterns
from ogive.engine.wave_weights import weighted_by_wave
from ogive.errors import InputError
from ogive.estimation.accuracy import KEPT_ALIKE, leaves_accuracy
from ogive.estimation.estimates import Convergence, Estimates
from ogive.estimation.identical_items import apart, identical_items
from ogive.estimation.job import Job
from ogive.estimation.maximisation import Ascent, Slopes, maximise, quasi_newton
from ogive.estimation.objective import Objective
from ogive.estimation.raters.fit import fit_rated
from ogive.estimation.refinement import refined
from ogive.estimation.repeats import choose_repeats, repeated_items
from ogive.estimation.reporting import report_estimates
from ogive.estimation.rotating import rotated
from ogive.inference.standard_errors import needs_sandwich, standard_errors
from ogive.model.build import with_repeat_effects, with_tied_intercepts
from ogive.model.factor_start import factor_starts, with_factored_loadings
from ogive.model.loading_rank import refuse_unidentified
from ogive.model.model import Point
from ogive.model.start import starting_point, with_effects
from ogive.model.threshold_order import in_order

_PATIENCE = 100  # iterations that `auto` gives the refit with dependent repeats
_ROUGH_STEPS, _RIVAL_STEPS = 12, 6


def fit_marginal(job: Job) -> Estimates:
    if job.design.responses.ratings:
        return fit_rated(job)
    if alike := identical_items(job):
        return alike.expanded(fit_marginal(alike.job))
    start = _start(job)
    pointed = _pointed(job, start)
    position, convergence = _climb(job, pointed, slopes="equal" if pointed is start else "fitted")
    findings = []
    if leaves_accuracy(position, start):
        position, convergence = _climb(job, start, slopes="kept alike")
        findings.append(KEPT_ALIKE)

    repeated = repeated_items(job.design, job.workers) & (not job.identification.standard)
    choice = choose_repeats(job.options, position.expectation, repeated)
    if choice.dependent:
        job.progress("Refitting with dependent repeats")
        start = with_effects(with_repeat_effects(start.model, repeated), position.expectation.point)
        forced = job.options.repeats == "dependent"
        refit, record = _climb(job, start, quasi_newton if forced else _WhilePromising(), "fitted")
        if forced or record.converged or record.iterations >= job.options.max_iterations:
            position, convergence = refit, record
        else:
            cause = (
                "many answers hardly ever go back"
                if _mostly_capped(refit)
                else "its fit did not settle"
            )
            choice = choice.withdrawn(
                f"A person-by-item effect does not suit these data: {cause}. "
                "--repeats dependent forces one."
            )

    position, convergence = refined(job, position, convergence)
    if start.model.factors:
        job, position = rotated(job, position)
    job.progress("Computing standard errors and scores")
    errors = apart(standard_errors(position, job.progress), position) if job.options.se else None
    likelihood = position.expectation.tables.likelihood
    if job.design.responses.wave_factor is not None:
        likelihood = whole_groups(likelihood.model, job.workers, job.options.method == "exact")
    estimates = report_estimates(job, position, convergence, errors, likelihood)
    return choice.told(
        replace(
            estimates,
            expectation=position.expectation,
            findings=(*findings, *estimates.findings),
            design=job.design if start.model.factors else None,
        )
    )


def _start(job: Job) -> Point:
    model = job.model()
    if model.factors and (too_many := excess(model)):
        raise InputError(f"--factors would need {too_many}. Use fewer factors, items or persons.")
    if model.factors:
        start, *rivals = factor_starts(model, job.workers)
        is_in_doubt = job.design.slot_item.size < job.design.used.sum() * len(job.design.axis_group)
    else:
        start, rivals = starting_point(model, job.identification), []
        is_in_doubt = any(len(block.loadings) > 1 for block in model.items.blocks)
    if is_in_doubt:
        refuse_unidentified(start)
    if rivals:
        reached = (_climb(job, own, _briefly)[0] for own in (start, *rivals))
        return max(reached, key=lambda position: position.objective).expectation.point
    return start if model.factors else with_factored_loadings(start, job.workers)


def _briefly(position: Objective) -> Iterator[tuple[Objective, float]]:
    return islice(quasi_newton(position), _RIVAL_STEPS)


def _pointed(job: Job, start: Point) -> Point:
    """A start in which items with tied thresholds have negative slopes if they run backward.

    They hold b = −d / a, which is infinite at a = 0, so the climb could not change those signs.
    """
    items = start.model.items
    slopes = np.concatenate([block.index[block.in_thresholds, 0] for block in items.blocks])
    if not len(slopes):
        return start
    with suppress(InputError):  # the rough model's troubles are not the user's
        rough = starting_point(with_tied_intercepts(start.model), job.identification)
        position, _ = _climb(job, rough, lambda at: islice(quasi_newton(at), _ROUGH_STEPS))
        reached = position.expectation.point
        if (reached.item_values[slopes] < 0).any():
            values = in_order(items, items.for_optimiser(reached.item_values))
            return start.model.at(np.r_[values, reached.values[items.size :]])
    return start


def _climb(
    job: Job, start: Point, ascend: Ascent = quasi_newton, slopes: Slopes = "equal"
) -> tuple[Objective, Convergence]:
    # A sandwich, and the outer product, need each person's own score.
    alone = needs_sandwich(job.design.responses) or start.model.sites.are_many
    alone |= job.design.responses.schools is not None or job.design.identical is not None
    response_patterns = None if alone else find_response_patterns(job.design, job.workers)
    likelihood = whole_groups(
        start.model, job.workers, job.options.method == "exact", response_patterns
    )
    return maximise(job, weighted_by_wave(likelihood), start, ascend, slopes)


class _WhilePromising:
    """Quasi-Newton steps that give up. It counts them over every restart of the climb."""

    def __init__(self) -> None:
        self._steps = self._capped = 0

    def __call__(self, position: Objective) -> Iterator[tuple[Objective, float]]:
        for step, (reached, distance) in enumerate(quasi_newton(position)):
            yield reached, distance
            self._steps += step > 0
            self._capped = (self._capped + 1) * _mostly_capped(reached)
            # Weak factors are slow to settle, which says nothing against the effects.
            is_slow = self._steps >= _PATIENCE and not reached.expectation.point.model.factors
            if self._capped > 2 or is_slow:
                return


def _mostly_capped(position: Objective) -> bool:
    """Then an anchor's slope cannot be told from its effect, and the link between waves is lost."""
    point = position.expectation.point
    capped = position.prior.capped(point.item_values)
    return bool(len(capped) >= max(3, point.model.items.is_effect.sum() / 5))
