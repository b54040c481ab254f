"""Climb a marginal likelihood to its maximum, holding any item that runs away."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from ogive.arrays import Flags
from ogive.engine.likelihood import MarginalLikelihood
from ogive.engine.planes import GridOutgrown, PlaneLikelihood, on_planes
from ogive.errors import InputError, listing
from ogive.estimation.direction import upright
from ogive.estimation.estimates import Convergence
from ogive.estimation.group_steps import climb_by_groups
from ogive.estimation.job import Job
from ogive.estimation.objective import Objective
from ogive.estimation.random_items import Renewal
from ogive.estimation.slope_signs import with_signs
from ogive.model.item_distribution import ItemDistribution, item_distribution
from ogive.model.item_prior import ItemPrior
from ogive.model.item_spreads import kept_alike
from ogive.model.model import Point
from ogive.model.scale_frames import Frame, scale_frames
from ogive.model.stated_prior import parse_prior

TOLERANCE = 0.003  # standard errors
_NEARLY_THERE = 1.0
_RUNAWAY_AXIS = 300.0  # a mean or SD that has moved this many times its starting SD
_NEGLIGIBLE_HOLD = 0.02  # for each person, whose own is about 1
_CRITERION = "length of the gradient, in standard errors"

# Yields ever better positions, the first as given, each with its distance from the maximum.
Ascent = Callable[[Objective], Iterator[tuple[Objective, float]]]
# The slopes at the start are equal, come from a fit, or are equal and to stay nearly so.
Slopes = Literal["equal", "fitted", "kept alike"]


def quasi_newton(position: Objective) -> Iterator[tuple[Objective, float]]:
    return climb_by_groups(position)


def maximise(
    job: Job,
    likelihood: MarginalLikelihood,
    start: Point,
    ascend: Ascent = quasi_newton,
    slopes: Slopes = "equal",
) -> tuple[Objective, Convergence]:
    """`slopes` says what those at `start` are."""
    if start.model.factors:  # slopes have no sign or distribution until they are rotated
        return _by_cheapest(job, likelihood, start, ascend, None)
    drawn = item_distribution(start, parse_prior(job.options.prior), job.workers)
    if drawn and slopes == "kept alike":
        drawn = kept_alike(drawn)
    elif drawn and slopes == "equal" and drawn.draws_slopes:
        start = with_signs(likelihood, start)
    position, convergence = _by_cheapest(job, likelihood, start, ascend, drawn)
    if convergence.converged and (turned := upright(position.expectation.point)):
        held = position.prior.held
        other, record = _by_cheapest(job, likelihood, turned, ascend, drawn, held)
        if record.converged and not upright(other.expectation.point):
            return other, replace(record, iterations=convergence.iterations + record.iterations)
    return position, convergence


def _by_cheapest(
    job: Job,
    likelihood: MarginalLikelihood,
    start: Point,
    ascend: Ascent,
    drawn: ItemDistribution | None,
    held: Flags | None = None,
) -> tuple[Objective, Convergence]:
    """On one grid for all persons if that serves to the end, and else by the parts' integrators."""
    if not drawn and (planes := on_planes(likelihood, start)):
        with suppress(GridOutgrown):
            return _from(job, planes, start, ascend, drawn, held)
    return _from(job, likelihood, start, ascend, drawn, held)


def _from(
    job: Job,
    likelihood: MarginalLikelihood | PlaneLikelihood,
    start: Point,
    ascend: Ascent,
    drawn: ItemDistribution | None,
    held: Flags | None,
) -> tuple[Objective, Convergence]:
    stated = parse_prior(job.options.prior)
    held = np.zeros(len(job.design.used), bool) if held is None else held
    # A prior on b = −d / a is a wall at a = 0, so it waits until each slope has found its sign.
    drawn = drawn and replace(drawn, sign=np.copysign(1.0, start.slopes)).at(start)
    prior = ItemPrior(replace(stated, b=None), held, start, (), drawn)
    position, centred_at = Objective(likelihood.evaluate(start), prior), start
    record: list[float] = []

    def steps(position: Objective) -> Iterator[tuple[Objective, float]]:
        for step, (reached, distance) in enumerate(ascend(position)):
            record.extend([reached.objective] if step or not record else [])
            job.progress(f"Iteration {len(record)}: {distance:.3g} standard errors to go")
            _refuse_runaway_axes(reached.expectation.point, start)
            yield reached, distance
            if len(record) > job.options.max_iterations:
                return

    renewal, frames = prior.distribution and Renewal(prior.distribution), list[Frame]()
    position = renewal.started(position) if renewal else position
    while True:
        held, pending = position.prior.held, None if renewal and renewal.is_settled else renewal
        for step, (position, distance) in enumerate(steps(position)):  # noqa: B020
            held, point = held | position.runaways(), position.expectation.point
            # The weak prior follows each item's respondents, who are themselves being estimated.
            follows = (held.any() or stated.weak) and not frames
            drifted = follows and _drift(centred_at, point) > TOLERANCE
            outdated = bool(drifted or pending) or position.prior.stated != stated
            goal = min(_NEARLY_THERE, 10 * _drift(centred_at, point)) if drifted else TOLERANCE
            goal = _NEARLY_THERE if position.prior.stated != stated else goal
            more_held = (held != position.prior.held).any()
            if more_held or (pending.is_due(step, distance) if pending else distance < goal):
                break
        if len(record) > job.options.max_iterations:
            break
        if more_held or outdated:
            centred_at, frames = point, []
        elif frames or not (frames := _frames_that_matter(job, position)):
            break
        if pending and not more_held:
            position = pending.renewed(position)
        wanted = position.prior.stated if more_held or pending else stated
        drawn = renewal.distribution if renewal else None
        position = position.with_prior(ItemPrior(wanted, held, centred_at, frames, drawn))

    converged = not (more_held or outdated) and distance < TOLERANCE
    return position, Convergence(converged, len(record) - 1, _CRITERION, distance, tuple(record))


def _frames_that_matter(job: Job, position: Objective) -> list[Frame]:
    """Those on which the weak prior has a hold that counts beside the persons'."""
    point, prior = position.expectation.point, position.prior
    if point.model.factors or not (prior.held.any() or prior.stated.weak):
        return []
    frames = scale_frames(point, position.preconditioner.item_covariance)
    least = _NEGLIGIBLE_HOLD * job.design.responses.person_count
    return [frame for frame in frames if prior.hold_on(frame) > least]


def _refuse_runaway_axes(point: Point, start: Point) -> None:
    moved = np.maximum(np.abs(point.mean - start.mean), point.sd) / start.sd.max()
    if lost := np.flatnonzero(moved > _RUNAWAY_AXIS).tolist():
        raise InputError(
            f"The mean or SD of {listing(map(point.model.design.axis_name, lost))} has no finite "
            "estimate: the items that should place it show too little in common. Add persons or "
            "anchors, or try --model rasch or --prior 'a=1,1'."
        )


def _drift(old: Point, new: Point) -> float:
    used, (centre, spread) = new.model.design.used, new.respondent_moments
    moves = np.abs(centre - old.respondent_moments[0]) + np.abs(spread - old.respondent_moments[1])
    return float((moves[used] / spread[used]).max())
