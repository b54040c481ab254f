"""Climb a marginal likelihood to its maximum, holding any item that runs away."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ogive.arrays import Flags
from ogive.errors import InputError, listing
from ogive.estimators.chart import Chart, Charted
from ogive.estimators.driver import climb
from ogive.estimators.estimates import Convergence
from ogive.estimators.job import Job
from ogive.estimators.objective import Objective
from ogive.model.item_prior import ItemPrior
from ogive.model.model import Point
from ogive.model.scale_frames import scale_frames
from ogive.model.stated_prior import StatedPrior, parse_prior
from ogive.posterior.marginal_likelihood import MarginalLikelihood

TOLERANCE = 0.003  # standard errors
_NEARLY_THERE = 1.0
_RUNAWAY_AXIS = 300.0  # a mean or SD that has moved this many times its starting SD
_CRITERION = "length of the gradient, in standard errors"

# Yields ever better positions, the first as given, each with its distance from the maximum.
Ascent = Callable[[Objective], Iterator[tuple[Objective, float]]]


def quasi_newton(
    position: Objective, chart: type[Chart] = Chart
) -> Iterator[tuple[Objective, float]]:
    return ((charted.inner, distance) for charted, distance in climb(Charted(position, chart)))


def maximise(
    job: Job,
    likelihood: MarginalLikelihood,
    start: Point,
    ascend: Ascent = quasi_newton,
    kind: type[Objective] = Objective,
) -> tuple[Objective, Convergence]:
    stated = parse_prior(job.options.prior)
    # A prior on b = −d / a is a wall at a = 0, so it waits until each slope has found its sign.
    wanted, held = replace(stated, b=None), np.zeros(len(job.design.used), bool)
    position, centred_at = kind(likelihood.evaluate(start), ItemPrior(wanted, held, start)), start
    if stated.weak:
        position = _recentred(job, position, wanted, held)
    record: list[float] = []
    while True:
        held, goal = position.prior.held, TOLERANCE
        for steps, (reached, distance) in enumerate(ascend(position)):
            position = reached
            record += [position.objective] if steps or not record else []
            job.progress(f"Iteration {len(record)}: {distance:.3g} standard errors to go")
            held = held | position.runaways()
            point = position.expectation.point
            _refuse_runaway_axes(point, start)
            # The weak prior follows each item's audience, which is itself being estimated.
            drift = _drift(centred_at, point, position.prior) if held.any() or stated.weak else 0.0
            drifted = drift > TOLERANCE
            outdated = drifted or position.prior.stated != stated
            goal = min(_NEARLY_THERE, 10 * drift) if drifted else TOLERANCE
            goal = _NEARLY_THERE if position.prior.stated != stated else goal
            more_held = (held != position.prior.held).any()
            if more_held or distance < goal or len(record) > job.options.max_iterations:
                break
        if len(record) > job.options.max_iterations or not (more_held or outdated):
            converged = distance < TOLERANCE and not (more_held or outdated)
            return position, Convergence(
                converged, len(record) - 1, _CRITERION, distance, tuple(record)
            )
        wanted = position.prior.stated if more_held else stated
        position, centred_at = _recentred(job, position, wanted, held), point


def _recentred(job: Job, position: Objective, stated: StatedPrior, held: Flags) -> Objective:
    point, frames = position.expectation.point, []
    if held.any() or stated.weak:
        frames = list(scale_frames(point, job.identification, position.metric.item_covariance))
    return position.with_prior(ItemPrior(stated, held, point, frames))


def _refuse_runaway_axes(point: Point, start: Point) -> None:
    moved = np.maximum(np.abs(point.mean - start.mean), point.sd) / start.sd.max()
    if lost := np.flatnonzero(moved > _RUNAWAY_AXIS).tolist():
        raise InputError(
            f"The mean or SD of {listing(map(point.model.design.axis_name, lost))} has no finite "
            "estimate: the items that should place it show too little in common. Add persons or "
            "anchors, or try --model rasch or --prior 'a=1,1'."
        )


def _drift(old: Point, new: Point, prior: ItemPrior) -> float:
    used, (centre, spread) = new.model.design.used, new.audiences
    moves = np.abs(centre - old.audiences[0]) + np.abs(spread - old.audiences[1])
    frames = [frame.moved(new.item_values) for frame in prior.frames]
    return max([float((moves[used] / spread[used]).max()), *frames])
