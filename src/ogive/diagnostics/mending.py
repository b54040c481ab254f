"""--drift auto: release the anchors that clearly drift and that matter, and fit again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ogive.arrays import Floats
from ogive.data.coding.release import known_values
from ogive.diagnostics.arm_drift import MATTERS, mend_arm_drift
from ogive.diagnostics.drift_screen import may_drift
from ogive.diagnostics.effects import effect_name, effects_of
from ogive.diagnostics.invariance import CLEAR
from ogive.diagnostics.refits import form_test, refit
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.sensitivity import Sensitivity
from ogive.errors import listing
from ogive.estimation.estimates import Estimates
from ogive.estimation.job import Job
from ogive.findings import Finding
from ogive.inference.standard_errors import needs_sandwich
from ogive.results.fitted_model import Analysis


def mend_drift(job: Job, estimates: Estimates) -> tuple[Job, Estimates]:
    """The fit to report, with its design."""
    first = replace(estimates, expectation=None)
    if not _applies(job, estimates):
        return job, first
    fitted = Analysis(job.options, job.design, job.identification, first)
    fitted, findings = mend_arm_drift(job, fitted)
    is_suspect = fitted.estimates is not first or _is_suspect(job, estimates)
    if is_suspect and (sensitivity := _sensitivity(job, fitted)):
        chosen, disputed = _choose(sensitivity)
        findings += [_no_majority(sensitivity, items) for items in disputed]
        if chosen:
            job.progress("Refitting without the anchors that drift")
            by = sensitivity.test.released_by
            if mended := refit(fitted, job.options, job.workers, chosen, by, job.progress):
                findings.append(_released(sensitivity, chosen, mended.estimates, first))
                fitted = mended
            else:
                findings.append(_not_released(sensitivity, chosen))
    estimates = replace(
        fitted.estimates,
        findings=(*findings, *fitted.estimates.findings),
        with_all_anchors=None if fitted.estimates is first else first,
    )
    return replace(job, design=fitted.design, identification=fitted.identification), estimates


def _applies(job: Job, estimates: Estimates) -> bool:
    options, has_waves = job.options, len(job.design.responses.waves) > 1
    is_asked = options.drift == "auto" and options.method == "ml"
    is_estimated = estimates.convergence.converged and not job.identification.standard
    return is_asked and has_waves and is_estimated


def _is_suspect(job: Job, estimates: Estimates) -> bool:
    """The screen takes its variance from the model, so it may clear a fit only where that holds."""
    expectation = estimates.expectation
    return (
        expectation is None
        or not expectation.point.model.sites.are_axes
        or needs_sandwich(job.design.responses)
        or job.options.repeats == "independent"
        or any(finding.kind == "ignored_repeats" for finding in estimates.findings)
        or may_drift(expectation)
    )


def _sensitivity(job: Job, fitted: Analysis) -> Sensitivity | None:
    """None unless an anchor clearly drifts. It has standard errors, whatever --no-se says."""
    job.progress("Testing the anchors for drift")
    try:
        test = form_test(fitted, job.workers)
        if not test.flagged(CLEAR):
            return None
        effects = effects_of(fitted)
    except NotApplicable:  # the findings on the diagnostics say why
        return None
    if not job.options.se:
        with_errors = replace(job.options, se=True)
        fitted = refit(fitted, with_errors, job.workers, progress=job.progress) or fitted
    return Sensitivity(fitted, effects, test, job.workers)


def _choose(sensitivity: Sensitivity) -> tuple[list[int], list[list[int]]]:
    """The anchors to release, and for each scale without a majority, those that drift."""
    items, drifting = sensitivity.analysis.design.responses.items, sensitivity.test.flagged(CLEAR)
    chosen, disputed = list[int](), list[list[int]]()
    for scale in sorted({*map(sensitivity.scale_of, drifting)}):
        own = [item for item in drifting if sensitivity.scale_of(item) == scale]
        if sensitivity.needs_refits and not sensitivity.test.leaves_majority(own):
            disputed.append(own)
            continue
        moves = sensitivity.moves_in_errors(own, MATTERS)
        matters = np.abs(moves).max(axis=1) >= MATTERS
        # In a long test no anchor matters alone, but many that drift alike do.
        matters |= np.abs(moves[~matters].sum(axis=0)).max() >= MATTERS
        if matters.any() and sensitivity.test.leaves_majority(own):
            wanted = np.array(own)[matters].tolist()
            chosen += [at for at in wanted if not (known_values(items[at]) or items[at].ties)]
        elif matters.any():
            disputed.append(own)
    return sorted(chosen), disputed


def _most_moved(sensitivity: Sensitivity, moves: Floats) -> Iterator[tuple[int, str]]:
    """A growth and any difference in growth, with their names: a headline, if one moves."""
    effects = sensitivity.effects
    order = np.lexsort((-moves, ~(effects.is_headline & (moves >= MATTERS))))
    for is_contrast in (False, True):
        for at in order[effects.is_contrast[order] == is_contrast][:1].tolist():
            keys = effects.keys.row(at, named=True)
            yield at, effect_name(keys, sensitivity.analysis.options.group)


def _released(
    sensitivity: Sensitivity, items: Sequence[int], mended: Estimates, first: Estimates
) -> Finding:
    before, after = (sensitivity.effects.under(own).estimate for own in (first, mended))
    both_ways = "; ".join(
        f"{name} is {after[at]:z.2f}, and {before[at]:z.2f} with every anchor kept"
        for at, name in _most_moved(sensitivity, np.abs(sensitivity.in_errors(after)))
    )
    names, layers = sensitivity.names(items), " and ".join(sensitivity.test.released_by)
    text = (
        f"Released by {layers}, for clear drift: {listing(names)}. Now {both_ways}. "
        "--drift keep gives that fit."
    )
    return Finding.warning("released_anchors", text, names)


def _not_released(sensitivity: Sensitivity, items: Sequence[int]) -> Finding:
    names = sensitivity.names(items)
    text = (
        f"Clear drift in {listing(names)} moves growth. The fit with that released was refused or "
        "did not converge, so every anchor is kept. Leave such items out with --ignore."
    )
    return Finding.serious("drift", text, names)


def _no_majority(sensitivity: Sensitivity, items: Sequence[int]) -> Finding:
    scale = sensitivity.scale_of(items[0])
    choices = [own for at, own in sensitivity.alone.items() if sensitivity.scale_of(at) == scale]
    choices += map(sensitivity.together, sensitivity.camps(scale))
    estimates = np.array([each.estimate for each in (sensitivity.fitted, *choices)])
    low, high = np.nanmin(estimates, axis=0), np.nanmax(estimates, axis=0)
    ranges = "; ".join(
        f"{name} runs from {low[at]:z.2f} to {high[at]:z.2f}, and is "
        f"{estimates[0, at]:z.2f} in this fit"
        for at, name in _most_moved(sensitivity, np.ptp(sensitivity.in_errors(estimates), axis=0))
    )
    names = sensitivity.names(items)
    which = "one anchor is released, or all" if sensitivity.alone else "all are released"
    ranges = f" As {which} that pull one way, {ranges}."
    if not (high > low).any():
        ranges = " No fit that releases them gives a usable estimate, so there is no range."
    text = (
        "The size of growth depends on which anchors one trusts. Too many drift to leave a clear "
        f"majority ({listing(names, 5)}), so they are kept.{ranges} Decide from the items' "
        "content which to release with --free."
    )
    return Finding.serious("disputed_link", text, names)
