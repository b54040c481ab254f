"""The methods pairwise, which maximises one sum over pairs, and concurrent, which has no pairs."""

from dataclasses import replace

import numpy as np

from ogive.engine.likelihood import whole_groups
from ogive.estimation.estimates import Estimates
from ogive.estimation.job import Job
from ogive.estimation.pairwise.ascent import ascend
from ogive.estimation.pairwise.dropout import dropout_note
from ogive.estimation.pairwise.likelihood import PairwiseLikelihood
from ogive.estimation.pairwise.selection import describe_pairs, paired_axes, paired_waves
from ogive.estimation.reporting import report_estimates
from ogive.inference.standard_errors import standard_errors


def fit_pairwise(job: Job) -> Estimates:
    design, options = job.design, job.options
    waves = paired_waves(design, options.pairs)
    composite = describe_pairs(design, waves)
    if options.method == "concurrent":
        waves[:], composite = False, "single waves"
    paired = paired_axes(design, waves)
    shared = PairwiseLikelihood(job, paired)
    # Where no group has more than one pair, nothing is gained by sharing nodes.
    several = paired.sum(axis=1).max() > 1 and design.responses.wave_factor is None
    likelihood = shared if several and options.accelerate else shared.separate

    position, convergence = ascend(job, likelihood)
    job.progress("Computing standard errors and scores")
    errors = standard_errors(position, job.progress, sandwich=True) if options.se else None
    scoring = whole_groups(shared.model, job.workers)
    estimates = report_estimates(job, position, convergence, errors, scoring)
    return as_composite(job, estimates, composite)


def as_composite(job: Job, estimates: Estimates, composite: str) -> Estimates:
    """Name the likelihood, and warn of dropout unless the one pair is the whole panel."""
    method, notes = job.options.method, estimates.findings
    if method == "concurrent" or len(np.unique(job.design.axis_wave)) > 2:
        notes = (*dropout_note(job.design, estimates.items.a, method, job.workers), *notes)
    return replace(estimates, composite=composite, findings=notes)
