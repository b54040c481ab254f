"""From the maximum of a marginal likelihood to Estimates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import block_diag, csr_array

from ogive.compute.statistics import cross_products
from ogive.data.responses import REPEAT_SD
from ogive.engine.likelihood import Expectation, MarginalLikelihood
from ogive.engine.line import Line
from ogive.engine.wave_weights import WaveWeighted
from ogive.errors import listing
from ogive.estimation.direction import doubtful_directions
from ogive.estimation.estimates import Convergence, Estimates, GroupEstimates
from ogive.estimation.job import Job
from ogive.estimation.objective import Correction, Objective
from ogive.estimation.population_report import singular_residuals
from ogive.estimation.random_items import random_items, shrinkage
from ogive.estimation.school_report import level_boundaries, school_estimates
from ogive.estimation.straightness import curved_paths
from ogive.estimation.visit_report import VisitReport, group_reports
from ogive.findings import Finding
from ogive.inference.delta_method import delta_method
from ogive.inference.ratio_weights import ratio_weights
from ogive.inference.standard_errors import StandardErrors
from ogive.model.item_prior import LARGEST_FREE_SD
from ogive.model.item_values import item_values
from ogive.model.model import Point
from ogive.model.population.population import complete_covariance
from ogive.model.schools import between_freedom
from ogive.model.stated_prior import parse_prior
from ogive.model.structures import wave_times

_HELD = Finding.warning(
    "held_item", "held by a weak prior: it has no finite maximum-likelihood estimate"
)
_CAPPED = Finding.note(
    "capped_repeat_sd",
    f"{REPEAT_SD} held near {LARGEST_FREE_SD:g} by a prior, since its repeats hardly ever disagree",
)
_AVERAGED = Finding.note(
    "averaged_curve",
    "what is fixed is its curve averaged over the repeat effect, so a is steeper than stated",
)
_DRAGGED = 0.1  # SDs
_UNDETERMINED = 100.0  # a standard error, in SDs of θ or their inverse


def report_estimates(
    job: Job,
    position: Objective,
    convergence: Convergence,
    errors: StandardErrors | None,
    scoring: MarginalLikelihood,
) -> Estimates:
    """`scoring` has a part for each group, over all its axes."""
    point, expectation = position.expectation.point, position.expectation
    model = point.model
    unknown = [family.structure.undetermined for family in model.families]
    if expectation.tables.likelihood is not scoring or any(pairs.any() for pairs in unknown):
        values = point.values.copy()
        for own, pairs, span in zip(point.populations, unknown, model.spans, strict=True):
            if pairs.any():
                structure, place = own.family.of_persons
                filled = complete_covariance(structure.covariance(own.values[place]), ~pairs)
                values[span][place] = structure.parameters(filled)
        expectation = scoring.evaluate(model.at(values))
    if (even := scoring.for_scores()) is not scoring:
        expectation = even.evaluate(expectation.point, precise=True)
    found = expectation.posteriors
    scores, loglik = found.scores, position.loglik
    is_plain = not (point.uncertainty or point.raters)  # or else the scores are found again
    if is_plain and all(isinstance(part.integrator, Line) for part in scoring.parts):
        scores = scoring.finer_scores(expectation.point)  # as a bank of these items would give
    fitted, plain = position.expectation.tables.likelihood, position.expectation
    if point.uncertainty:  # the log-likelihood is that of the estimates as they are reported
        plain = fitted.evaluate(replace(point, uncertainty=None), precise=True)
        loglik += plain.loglik - position.expectation.loglik
    if is_whole := fitted is scoring or isinstance(fitted, WaveWeighted):
        covered = position.correction.parts if position.correction else False
        is_scored = fitted is scoring and not point.uncertainty
        lacking = (found if is_scored else plain.posteriors).second_order
        loglik += float(np.where(covered, 0.0, lacking) @ [part.sign for part in fitted.parts])
    reports, sampling = group_reports(point, job.identification, bool(errors), job.workers)
    groups = tuple(
        GroupEstimates(
            population.mean,
            population.covariance,
            theta=scores[group][0],
            theta_se=scores[group][1],
            change_se=scores[group][2],
            shape=population.shape,
            undetermined=unknown[group],
            structure=reports[group].structure,
            regression=reports[group].regression(population.covariance),
            schools=school_estimates(expectation, group),
        )
        for group, population in enumerate(expectation.point.populations)
    )
    groups = tuple(
        report.completed(group, expectation) if isinstance(report, VisitReport) else group
        for report, group in zip(reports, groups, strict=True)
    )
    free = model.items.free + model.size - model.items.size - sum(u.sum() // 2 for u in unknown)
    free -= sum(family.gaps.size for family in model.families if family.gaps)
    free -= len(model.factors[1]) * (len(model.factors[1]) - 1) if model.factors else 0
    estimates = Estimates(
        item_values(point),
        groups,
        loglik,
        int(free),
        convergence,
        findings=(
            *doubtful_directions(point),
            *_dragged_scales(job, groups),
            *singular_residuals(point),
            *curved_paths(expectation),
            *level_boundaries(point),
        ),
        item_notes=_item_notes(position),
        integration=integration(position.expectation, position.correction, is_whole),
        random_items=random_items(position),
        held=frozenset(np.flatnonzero(position.prior.held).tolist()),
    )
    if errors is None:
        return estimates
    jacobians, moves = zip(*(report.derivatives() for report in reports), strict=True)
    covariates = (sampling, np.vstack(moves)) if sampling else None
    return replace(
        estimates,
        covariance=delta_method(
            point, errors.parameters, csr_array(block_diag(jacobians)), covariates, errors.freedom
        ),
        se_method=errors.method,
        shrinkage=shrinkage(position, errors.parameters),
        degrees_of_freedom=min([errors.degrees_of_freedom, *between_freedom(job.design).tolist()]),
        findings=(*estimates.findings, *_undetermined(point, errors)),
        effective_parameters=errors.parameters.effective_parameters,
        ratio_weights=ratio_weights(
            point,
            job.identification,
            wave_times(job.design, job.options.wave_times),
            errors.parameters,
        ),
    )


def integration(
    expectation: Expectation, correction: Correction | None = None, second_order: bool = True
) -> str:
    """How the log-likelihood was integrated, in words. Groups may differ."""
    plain = "expectation propagation" + " with its second-order term" * second_order
    ways = (
        "quadrature"
        if not part.integrator.memory_per_site or len(part.sites) == 1
        else "expectation propagation refined by quadrature"
        if correction and correction.parts[number]
        else plain
        for number, part in enumerate(expectation.tables.likelihood.parts)
    )
    return "; ".join(dict.fromkeys(ways))


def _item_notes(position: Objective) -> dict[int, Finding]:
    point, prior = position.expectation.point, position.prior
    items, notes = point.model.items, dict[int, Finding]()
    for block in items.blocks:
        banked = np.isfinite(block.noise_variance) & (block.projector[:, 0, 0] == 0)
        notes |= dict.fromkeys(block.items[banked].tolist(), _AVERAGED)
    notes |= dict.fromkeys(items.item[prior.capped(point.item_values)].tolist(), _CAPPED)
    return notes | dict.fromkeys(np.flatnonzero(prior.held).tolist(), _HELD)


def _dragged_scales(job: Job, groups: tuple[GroupEstimates, ...]) -> Iterator[Finding]:
    """Priors on many items can outweigh the few persons who should set the origin and unit."""
    stated, design, fixed = parse_prior(job.options.prior), job.design, job.identification
    for axis in fixed.reference[fixed.reference >= 0].tolist() if stated.a or stated.b else []:
        number = design.axis_group[axis]
        group, own = groups[number], axis - design.group_axes[number].start
        theta, error = group.theta[:, own], group.theta_se[:, own]
        weight = design.responses.weight_or_ones[design.group_persons[number]]
        sums = cross_products(job.workers, np.c_[theta**0, theta, theta**2 + error**2], weight)
        mean, sd = sums[1] / sums[0], np.sqrt(sums[2] / sums[0] - (sums[1] / sums[0]) ** 2)
        if (
            np.hypot(mean - group.mean[own], sd - np.sqrt(group.covariance[own, own]))
            > _DRAGGED * sd
        ):
            yield Finding.serious(
                "prior_sets_scale",
                f"--prior outweighs the persons in setting the scale: in {design.axis_name(axis)} "
                f"their θ has mean {mean:z.2f} and SD {sd:.2f}, unlike the population table's. "
                "--prior weak leaves the scale to the persons.",
            )


def _undetermined(point: Point, errors: StandardErrors) -> Iterator[Finding]:
    """Name what lies along a direction in which the likelihood is flat."""
    model, names = point.model, []
    blocks = zip(
        model.items.blocks, point.standardisers, errors.parameters.items.matrices, strict=True
    )
    for block, standard, covariance in blocks:
        variance = ((standard @ covariance) * standard).sum(axis=2)
        vague = variance[:, : block.width - block.has_effect].max(axis=1) > _UNDETERMINED**2
        names += [f"item {model.design.responses.items[item].name}" for item in block.items[vague]]
    if names:
        yield Finding.serious(
            "undetermined",
            f"The data do not determine {listing(names)}: other values fit as well. "
            "Use a simpler --model, more items or --prior weak.",
        )
