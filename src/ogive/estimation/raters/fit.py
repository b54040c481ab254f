"""The method ml where answers come from raters."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.engine.likelihood import MarginalLikelihood, whole_groups
from ogive.engine.part import Part
from ogive.engine.rater_derivatives import RatingTerms, has_terms
from ogive.engine.rating_effects import EffectPart
from ogive.errors import listing
from ogive.estimation.estimates import Convergence, Estimates
from ogive.estimation.job import Job
from ogive.estimation.maximisation import Slopes, maximise
from ogive.estimation.objective import Objective
from ogive.estimation.raters.ascent import RaterAscent, raters_at, severity_variance
from ogive.estimation.raters.errors import SeverityCovariance, rated_errors
from ogive.estimation.raters.estimates import RaterEstimates
from ogive.estimation.repeats import SIGNIFICANT
from ogive.estimation.reporting import integration, report_estimates
from ogive.findings import Finding
from ogive.inference.standard_errors import StandardErrors
from ogive.model.model import Point
from ogive.model.rater_links import (
    link_findings,
    one_sided,
    panel_findings,
    possible_effects,
    ratings_of,
    rerated_persons,
)
from ogive.model.raters import EFFECTS, KnownRaters, RaterValues
from ogive.model.start import starting_point
from ogive.model.stated_prior import parse_prior

ENOUGH_RATINGS = 100  # from which a rater stands alone
# z over the root of the persons; about a halo of 0.2 logits with two raters and four criteria.
_MATTERS = 0.04
# Where few persons were rated again, even a large effect has a modest z. So each is fitted, and is
# kept if the log-likelihood gains enough.
_FEW_RERATED, _CLEAR_GAIN = 100, 3.0
_WIDE = 2.0  # the SD of the prior that holds a severity with no finite estimate, in SDs of θ
_WORDS = ("a halo", "an effect of each criterion", "a lasting effect of each criterion")


def fit_rated(job: Job) -> Estimates:
    design, ratings = job.design, ratings_of(job.design)
    may_draw = parse_prior(job.options.prior).draws_items
    links, held = [*link_findings(design, may_draw), *panel_findings(design)], one_sided(design)
    draws = may_draw and (ratings.counts.min() < ENOUGH_RATINGS or bool(links) or held.any())
    start = starting_point(job.model(), job.identification)
    values = RaterValues.neutral(len(held), len(ratings.rater))
    precision = held / (_WIDE * start.sd.mean()) ** 2
    if draws:
        precision = np.full(len(held), 1 / severity_variance(start, 0.0, 0.0))
        values = replace(values, variance=1 / (precision + ratings.counts - 1)[ratings.rater])
    ascent, possible = RaterAscent(ratings, precision, bool(draws)), possible_effects(design)

    tested, z = possible & (job.options.repeats == "auto"), np.full(len(EFFECTS), np.nan)
    if job.options.repeats == "dependent":
        values = replace(values, effect_sd=possible * 0.4 * start.sd.mean())
    position, convergence = _climb(job, start, values, ascent, "equal")
    terms = _with_terms(job, position, tested)
    while tested.any():
        point, values = position.expectation.point, raters_at(position)
        tests, sd = _effect_tests(terms, tested, values.effect_sd != 0)
        z[tested] = tests[tested]
        is_clear = tests > max(SIGNIFICANT, _MATTERS * math.sqrt(design.responses.person_count))
        found = tested & (is_clear | (rerated_persons(design) < _FEW_RERATED))
        if not found.any():
            break
        job.progress("Refitting with dependent ratings")
        found &= tests == tests[found].max()  # a large effect can pass for another too
        sd = found * sd.clip(0.1 * point.sd.mean(), point.sd.mean())
        values = replace(values, effect_sd=values.effect_sd + sd)
        other, tested = copy(ascent), tested & ~found
        reached, record = _climb(job, point, values, other, "fitted")
        after = _with_terms(job, reached, tested)
        if is_clear.any() or _plain_loglik(after) - _plain_loglik(terms) > _CLEAR_GAIN:
            position, convergence, ascent, terms = reached, record, other, after
        else:
            point.model.raters, point.model.uncertainty = point.raters, point.uncertainty

    job.progress("Computing standard errors and scores")
    estimates = _report(job, position, convergence, terms, ascent, z)
    findings = (*links, *_prior_findings(job, ascent, held), *estimates.findings)
    return replace(estimates, findings=findings, repeats=_in_words(job, position, possible))


def _climb(
    job: Job, start: Point, values: RaterValues, ascent: RaterAscent, slopes: Slopes
) -> tuple[Objective, Convergence]:
    start.model.raters = values
    likelihood = whole_groups(start.model, job.workers)
    return maximise(job, likelihood, replace(start, raters=values), ascent, slopes)


def _with_terms(job: Job, position: Objective, tested: Flags) -> RatingTerms:
    """A pass in which each answer has a term, and the `tested` effects have derivatives."""
    point, model = position.expectation.point, position.expectation.point.model
    if has_terms(position.expectation) and not tested[1:].any():
        return RatingTerms(position.expectation)
    effects = tested | (raters_at(position).effect_sd != 0)
    axes = (range(run.start, run.stop) for run in model.design.group_axes)
    parts: list[Part] = [EffectPart(model, a, job.workers, effects, rough=True) for a in axes if a]
    return RatingTerms(MarginalLikelihood(model, parts, job.workers).evaluate(point))


def _plain_loglik(terms: RatingTerms) -> float:
    return terms.expectation.at(_as_reported(terms.expectation.point)).loglik


def _as_reported(point: Point) -> Point:
    """With the items and the severities taken as known."""
    assert point.raters is not None
    return replace(point, uncertainty=None, raters=point.raters.taken_as_known())


def _effect_tests(terms: RatingTerms, tested: Flags, fitted: Flags) -> tuple[Floats, Floats]:
    """For each `tested` effect the score test's z, and the SD that one step would reach.

    One effect hides another, and the spread of θ takes up part of each, so the step is in them all.
    """
    scores = np.vstack([terms.shared_by_effect[tested], terms.by_effect[fitted], terms.by_spread])
    count, found = tested.sum(), np.zeros((2, len(tested)))
    centred = scores - scores.mean(axis=1, keepdims=True)
    covariance = np.linalg.pinv(centred @ centred.T, 1e-10, hermitian=True)[:count, :count]
    step = covariance @ scores[:count].sum(axis=1)
    found[:, tested] = step / np.sqrt(covariance.diagonal() + 1e-300), np.sqrt(step.clip(0))
    return found[0], found[1]


def _report(
    job: Job,
    position: Objective,
    convergence: Convergence,
    terms: RatingTerms,
    ascent: RaterAscent,
    z: Floats,
) -> Estimates:
    point, values, ratings = position.expectation.point, raters_at(position), ratings_of(job.design)
    likelihood, count = terms.expectation.tables.likelihood, len(ratings.labels)
    # Where fixed criteria set the origin, these raters' average is 0 only but for chance.
    centred = not (ascent.draws and any(item.is_placed for item in job.design.responses.items))

    def terms_at(raters: RaterValues) -> RatingTerms:
        return RatingTerms(likelihood.evaluate(replace(point, raters=raters)))

    def covariance(own: RatingTerms) -> SeverityCovariance:
        return SeverityCovariance(own.information(ratings.rater, count), ascent.precision, centred)

    plain = terms_at(values.taken_as_known()) if ascent.draws else terms
    severities, errors = covariance(plain), None
    variances, effect_se = severities.variances(), np.full(len(EFFECTS), np.nan)
    if job.options.se:
        climbed = covariance(terms) if ascent.draws else severities
        found = rated_errors(position, climbed, ascent.precision, job.progress)
        errors = StandardErrors(found.parameters, "observed information (full matrix)", math.inf)
        variances = variances + found.carried
        effect_se = np.where(values.effect_sd != 0, np.sqrt(found.effect_variance), np.nan)
    fitted = position.expectation.tables.likelihood
    estimates = report_estimates(job, position, convergence, errors, fitted)

    # For scores, each rating's severity is as uncertain as all other ratings leave it.
    (slope, curvature), (variance, relative) = terms.by_rating, variances
    others, whole, _ = values.given_others(ratings.rater, slope, curvature, ascent.precision)
    unknown = others.variance + (relative - 1 / whole.clip(1e-9)).clip(0)[ratings.rater]
    unknown = unknown.clip(max=(_WIDE * point.sd.max()) ** 2)
    scoring = replace(values, offset=-unknown * slope, variance=unknown)
    scored = terms_at(scoring)
    groups = tuple(
        replace(group, theta=theta, theta_se=error, change_se=change)
        for group, (theta, error, change) in zip(
            estimates.groups, scored.expectation.posteriors.scores, strict=True
        )
    )

    loglik, way = estimates.loglik, estimates.integration
    if has_terms(position.expectation):
        loglik, way = _reported_loglik(job, point)
    squares = max(float(values.severity @ values.severity - variance.sum()), 0.0)
    spread = severity_variance(point, squares, count - 1)
    halo, criterion, repeat = np.abs(values.effect_sd).tolist()
    known = KnownRaters(
        tuple(map(str, ratings.labels)),
        tuple(values.severity.tolist()),
        tuple(np.sqrt(relative).tolist()),
        math.sqrt(1 / ascent.precision[0] if ascent.draws else spread),
        (halo, criterion, repeat),
    )
    return replace(
        estimates,
        groups=groups,
        loglik=loglik,
        free_parameters=estimates.free_parameters
        + round(ascent.freedom)
        + int(np.count_nonzero(values.effect_sd)),
        integration=way,
        design=replace(job.design, raters=scoring),
        raters=RaterEstimates(
            known, variance**0.5, effect_se, z, plain.by_rating, scored.by_rating, scored.cavities
        ),
    )


def _reported_loglik(job: Job, point: Point) -> tuple[float, str]:
    """As for drawn items, that of the estimates as they are reported. With how it was found."""
    point = _as_reported(point)
    point.model.raters = point.raters
    found = whole_groups(point.model, job.workers).evaluate(point)
    if has_terms(found):
        return found.loglik, "expectation propagation"
    return found.loglik + float(found.posteriors.second_order.sum()), integration(found)


def _prior_findings(job: Job, ascent: RaterAscent, held: Flags) -> Iterator[Finding]:
    ratings = ratings_of(job.design)
    if ascent.draws:
        few = int((ratings.counts < ENOUGH_RATINGS).sum())
        some = "Each of the" if few == len(held) else f"{few:,} of the"
        since = f"{some} raters gave fewer than {ENOUGH_RATINGS} ratings. " * bool(few)
        yield Finding.note(
            "random_raters",
            f"{since}Severities are drawn towards their average, as far as the data call for. "
            "--prior none gives plain maximum likelihood.",
        )
    elif held.any():
        yield Finding.warning(
            "held_rater",
            "Held by a weak prior, since they gave only the lowest or only the highest ratings and "
            f"so have no finite severity: {listing(map(str, ratings.labels.filter(held)))}.",
        )


def _in_words(job: Job, position: Objective, possible: Flags) -> str:
    if job.options.repeats == "independent":
        return "independent, as asked"
    if not possible.any():
        return "independent, since this design cannot show a halo or an effect of a criterion"
    effects = [words for words, sd in zip(_WORDS, raters_at(position).effect_sd, strict=True) if sd]
    if not effects:
        return "independent, since no dependence shows"
    return f"dependent, with {' and '.join(effects)}" + ", as asked" * (
        job.options.repeats == "dependent"
    )
