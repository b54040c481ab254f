"""The method pairwise-average: fit each pair of waves alone, link the fits and average them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.matrices import symmetric_root
from ogive.engine.likelihood import whole_groups
from ogive.errors import InputError, listing
from ogive.estimation.estimates import Convergence, Estimates
from ogive.estimation.job import Job
from ogive.estimation.objective import Objective
from ogive.estimation.pairwise.common_scale import CommonScale, common_positions
from ogive.estimation.pairwise.fit import as_composite
from ogive.estimation.pairwise.pair_slots import pair_slots
from ogive.estimation.pairwise.selection import describe_pairs, paired_waves
from ogive.estimation.pairwise.single_pair import PairFit, fit_pair
from ogive.estimation.random_items import averaged_over_fits, random_items
from ogive.estimation.reporting import integration, report_estimates
from ogive.findings import Finding
from ogive.inference.delta_method import delta_method
from ogive.inference.full_covariance import ParameterCovariance, inverse_information
from ogive.inference.standard_errors import sandwich_units
from ogive.inference.strata import least_freedom
from ogive.inference.unit_scores import UnitScores
from ogive.model.block_matrix import BlockMatrix
from ogive.model.identification import fixed_items
from ogive.model.item_prior import ItemPrior
from ogive.model.model import Model, Point
from ogive.model.population.patterned import directional_derivatives
from ogive.model.population.repair import valid_correlation
from ogive.model.stated_prior import parse_prior

_MOST_INFLUENCES = 1 << 27  # persons × parameters, held in memory for the sandwich


def fit_average(job: Job) -> Estimates:
    design = job.design
    waves = paired_waves(design, job.options.pairs)
    pairs = list(np.argwhere(np.triu(waves)))
    slots = pair_slots(design, pairs)
    pairs = [pair for pair, own in zip(pairs, slots, strict=True) if own.any()]
    slots = [own for own in slots if own.any()]
    paired = np.zeros((len(design.axis_group),) * 2, bool)
    for axes in (np.unique(design.slot_axis[own]) for own in slots):
        paired[np.ix_(axes, axes)] = True
    model = job.model(paired)
    _refuse_what_pairs_miss(job, model, slots)

    fits: list[PairFit] = []
    for fit in job.workers.map(partial(fit_pair, job), slots):
        fits.append(fit)
        job.progress(f"Fitted {len(fits)} of {len(pairs)} pairs")
    linking = CommonScale(model, job.identification, fits)
    drawn = averaged_over_fits([random_items(fit.position) for fit in fits])
    model.uncertainty = drawn.uncertainty() if drawn else None
    point, repairs = _common_point(model, linking(linking.stacked[None])[0])

    job.progress("Computing standard errors and scores")
    scoring = whole_groups(model, job.workers)
    prior = ItemPrior(parse_prior(job.options.prior), linking.held, point)
    position = Objective(scoring.evaluate(point), prior)
    estimates = replace(
        report_estimates(job, position, _convergence(fits), None, scoring),
        integration=integration(fits[0].position.expectation, second_order=False),
        random_items=drawn,
        loglik=sum(fit.position.expectation.loglik for fit in fits),
        findings=(*repairs, *_unconverged(job, pairs, fits)),
    )
    if job.options.se:
        estimates = _with_errors(job, estimates, point, linking, fits)
    return as_composite(job, estimates, f"{describe_pairs(design, waves)}, each fitted alone")


def _refuse_what_pairs_miss(job: Job, model: Model, slots: list[Flags]) -> None:
    design, items = job.design, job.design.responses.items
    if not slots:
        raise InputError("--method pairwise-average needs two waves: use --method ml.")
    fixed_b, fixed_a = fixed_items(design)
    reached = np.zeros(len(items), bool)
    reached[design.slot_item[np.any(slots, axis=0)]] = True
    causes = {
        "has no unit for a fixed b whose slope is free": fixed_b & ~fixed_a,
        "finds no chosen pair in which the answers vary for some items": ~reached,
    }
    for cause, marked in causes.items():
        if names := [items[item].name for item in np.flatnonzero(marked & design.used)]:
            raise InputError(
                f"--method pairwise-average {cause} ({listing(names)}): use --method pairwise."
            )
    if job.options.se and len(design.responses.persons) * model.size > _MOST_INFLUENCES:
        raise InputError(
            "--method pairwise-average cannot hold the sandwich for so many persons and "
            "parameters: add --no-se, or use --method pairwise."
        )


def _common_point(model: Model, averaged: Floats) -> tuple[Point, list[Finding]]:
    """Return the model's point, and a note for each group whose correlations were repaired."""
    moments, notes, at = [], [], model.items.size
    for family, label in zip(model.families, model.design.responses.groups, strict=True):
        row, column = np.tril_indices(family.axes)
        mean, lower, _ = np.split(averaged[at:], [family.axes, family.axes + len(row)])
        at += family.axes + len(row)
        covariance, known = np.zeros((family.axes,) * 2), ~family.structure.undetermined
        covariance[row, column] = covariance[column, row] = lower
        if family.axes > 2:
            scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
            valid, repaired = valid_correlation(covariance / scale, known)
            if repaired:
                moved = np.abs(valid - covariance / scale)[known].max()
                notes.append(
                    Finding.warning(
                        "repaired_correlations",
                        f"The correlations{'' if label is None else f' of group {label}'}, found "
                        "pair by pair, did not form a valid matrix. The nearest valid one is "
                        f"reported, which moves none by more than {moved:.2g}.",
                    )
                )
            covariance = valid * scale
        moments.append((mean, covariance + 1e-9 * np.diag(covariance.diagonal())))
    return model.point(averaged[: model.items.size], moments), notes


def _convergence(fits: list[PairFit]) -> Convergence:
    """The worst pair's figures, with the pairs' objectives summed step by step."""
    records = [fit.convergence for fit in fits]
    steps = max(len(record.objective) for record in records)
    padded = [np.pad(r.objective, (0, steps - len(r.objective)), "edge") for r in records]
    return Convergence(
        all(record.converged for record in records),
        max(record.iterations for record in records),
        f"{records[0].criterion}, in the worst pair",
        max(record.distance for record in records),
        tuple(np.sum(padded, axis=0).tolist()),
    )


def _unconverged(job: Job, pairs: Sequence[Ints], fits: list[PairFit]) -> list[Finding]:
    labels = job.design.responses.waves.to_list()
    names = [
        ":".join(str(labels[wave]) for wave in pair)
        for pair, fit in zip(pairs, fits, strict=True)
        if not fit.convergence.converged
    ]
    text = f"The pairs that did not converge: {listing(names)}."
    return [Finding.serious("not_converged", text)] if names else []


def _with_errors(
    job: Job, estimates: Estimates, point: Point, linking: CommonScale, fits: list[PairFit]
) -> Estimates:
    """The sandwich: each sampling unit's influence on every pair, carried through the linking."""
    model, responses = point.model, job.design.responses

    def influence(number: int) -> tuple[Floats, Floats, float]:
        fit = fits[number]
        own, jacobian = fit.point.model, fit.jacobian()
        scores = UnitScores(responses, own.size)
        naive = inverse_information(fit.position, scores, lambda status: None)
        directions = np.zeros((own.size, len(linking.stacked)))
        directions[:, slice(*linking.starts[number : number + 2])] = jacobian.T
        carried = naive @ directional_derivatives(linking, linking.stacked, directions)
        # A prior acts as made-up answers that are the same in every pair.
        made_up = np.zeros((own.size,) * 2)
        fit.position.prior.information(fit.point.item_values).add_to(made_up)
        matrix, root = scores.matrix(), _root(made_up)
        effective = ((matrix @ naive) * matrix).sum() + np.vdot(root @ naive, root)
        return matrix @ carried, root[: own.items.size] @ carried, float(effective)

    results = job.workers.map(influence, range(len(fits)))
    units, effective = np.zeros(()), 0.0
    priors = np.zeros((model.items.size, linking(linking.stacked[None]).shape[1]))
    for fit, (by_unit, by_prior, count) in zip(fits, results, strict=True):
        units, effective = units + by_unit, effective + count
        priors[common_positions(model, fit)] += by_prior
    covariance, size = units.T @ units + priors.T @ priors, model.items.size
    blocks = BlockMatrix.diagonal_of(model.items.blocks, covariance)
    parameters = ParameterCovariance(blocks, covariance[size:, size:], covariance)
    method, freedom = sandwich_units(responses)
    return replace(
        estimates,
        covariance=delta_method(point, parameters, np.eye(len(covariance) - size)),
        se_method=f"{method} (carried through the linking)",
        degrees_of_freedom=min(freedom, least_freedom(responses)),
        effective_parameters=effective,
    )


def _root(matrix: Floats) -> Floats:
    root, used = np.zeros(matrix.shape), np.ix_(*[matrix.any(axis=0)] * 2)
    root[used] = symmetric_root(matrix[used])
    return root
