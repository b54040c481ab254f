"""From the maximum of an exploratory model to the same maximum on the rotated axes."""

from dataclasses import replace

import numpy as np

from ogive.arrays import Floats
from ogive.engine.likelihood import whole_groups
from ogive.engine.wave_weights import weighted_by_wave
from ogive.estimation.job import Job
from ogive.estimation.objective import Objective
from ogive.findings import Finding
from ogive.model.build import with_design
from ogive.model.design import Design
from ogive.model.factor_axes import FactorAxes
from ogive.model.item_prior import ItemPrior

RIVAL_ROTATION, _LEAST_CHANGE = "rival_rotation", 0.15


def rotated(job: Job, position: Objective) -> tuple[Job, Objective]:
    job.progress("Rotating the factors")
    axes, model = FactorAxes(position.expectation.point), position.expectation.point.model
    turn = axes.rotation(job.options.seed)
    if job.may_reorder:
        loadings = axes.standardised @ np.linalg.inv(turn)
        design = _main_factors_first(job.design, loadings, job.options.rotation)
        job = replace(job, design=_with_doubt(design, axes.rival(job.options.seed)))
        model = with_design(model, job.design)
    point = axes.turned(turn, model)
    expectation = weighted_by_wave(whole_groups(model, job.workers)).evaluate(point)
    gap = position.loglik - expectation.loglik
    correction = position.correction and replace(
        position.correction, values=point.values, gap=gap, gradient=np.zeros(model.size)
    )
    prior = ItemPrior(position.prior.stated, position.prior.held, point)
    return job, Objective(expectation, prior, correction)


def _with_doubt(design: Design, change: float) -> Design:
    text = (
        "The rotation has another solution that these data cannot rule out, in which loadings "
        f"differ by up to {change:.2f}. The standard errors do not allow for that. Name the scales "
        "in an --item-table, and use --rotation target or a confirmatory fit."
    )
    findings = [each for each in design.responses.findings if each.kind != RIVAL_ROTATION]
    findings += [Finding.warning(RIVAL_ROTATION, text)] * (change > _LEAST_CHANGE)
    return replace(design, responses=replace(design.responses, findings=tuple(findings)))


def _main_factors_first(design: Design, loadings: Floats, rotation: str) -> Design:
    """An item's thresholds, curves and checks are read along the first factor that it names.

    The order is that of its loadings' sizes, but a general factor comes first.
    """
    items, orders = list(design.responses.items), dict[str, tuple[int, ...]]()
    for at, row in zip(np.flatnonzero(design.used).tolist(), loadings, strict=True):
        item = items[at]
        size = np.r_[np.inf, np.abs(row[1:])] if rotation == "bifactor" else np.abs(row)
        # Copies may share slopes.
        order = orders.setdefault(item.source, tuple(np.argsort(-size, kind="stable").tolist()))
        pattern = row * (np.array(item.pattern) != 0) if rotation == "target" else row
        items[at] = replace(item, dimensions=order, pattern=tuple(pattern.tolist()))
    return replace(design, responses=replace(design.responses, items=tuple(items)))
