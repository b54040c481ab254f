"""What a method leaves undone, done by scoring the answers under its estimates."""

from dataclasses import replace

import numpy as np

from ogive.compute.statistics import cross_products
from ogive.compute.threads import Workers
from ogive.estimation.estimates import Estimates, GroupEstimates
from ogive.estimation.job import Job
from ogive.estimation.repeats import choose_repeats, repeated_items
from ogive.estimation.reporting import integration
from ogive.model.population.repair import valid_correlation
from ogive.options import Options
from ogive.results.calibration import calibration_of
from ogive.scoring.estimates import estimate
from ogive.scoring.item_error import as_fitted, record_digests
from ogive.scoring.posteriors import Sample

_TEST_THEMSELVES = ("ml", "exact")


def with_loglik(job: Job, estimates: Estimates) -> Estimates:
    """Add the log-likelihood at a sampler's estimates, by the integration that ml uses."""
    design = job.design
    if estimates.draws is None:
        return estimates
    sample = Sample(calibration_of(design, estimates, job.options.latent), design, job.workers)
    return replace(
        estimates,
        loglik=sample.expectation.loglik + float(sample.expectation.posteriors.second_order.sum()),
        integration=integration(sample.expectation),
    )


def with_repeats_tested(job: Job, estimates: Estimates) -> Estimates:
    """Test for dependent repeats after a method that cannot model them, so that it can say so."""
    options = job.options
    if options.method in _TEST_THEMSELVES:
        return estimates
    if not (repeated := repeated_items(job.design, job.workers)).any():
        return estimates
    if options.repeats == "independent":
        return replace(estimates, repeats="independent, as asked")

    tested = estimates
    if options.method == "concurrent":
        groups = tuple(_with_correlations(group, job.workers) for group in estimates.groups)
        tested = replace(estimates, groups=groups)
    sample = Sample(calibration_of(job.design, tested, options.latent), job.design, job.workers)
    return choose_repeats(options, sample.expectation, repeated).told(estimates)


def _with_correlations(group: GroupEstimates, workers: Workers) -> GroupEstimates:
    """Where waves are taken as unrelated, the trait's own stability would pass for dependence.

    Each score is then about its reliability times θ, plus an error of its own.
    """
    if not group.mean.size:
        return group
    sd = np.sqrt(group.covariance.diagonal())
    standard, reliability = (group.theta - group.mean) / sd, 1 - (group.theta_se / sd) ** 2
    products = cross_products(workers, standard, standard)
    products /= cross_products(workers, reliability, reliability).clip(1e-9)
    np.fill_diagonal(products, 1.0)
    correlation, _ = valid_correlation(
        products.clip(-0.99, 0.99) + 0.01 * np.eye(len(sd)), np.ones(products.shape, bool)
    )
    return replace(group, covariance=correlation * np.outer(sd, sd))


def with_records(job: Job, estimates: Estimates) -> Estimates:
    """Add the digests by which items that were integrated out know the persons they suit."""
    if not (random := estimates.random_items):
        return estimates
    digests = record_digests(job.design.responses, random)[1].tolist()
    random = replace(random, records=tuple(sorted(set(job.workers.pooled(digests)))))
    return replace(estimates, random_items=random)


def fitted_sample(job: Job, estimates: Estimates) -> Sample:
    """The job's answers under its estimates."""
    calibration = calibration_of(job.design, estimates, job.options.latent)
    known = None
    if estimates.random_items:
        known = [np.array([own.theta, own.theta_se, own.change_se]) for own in estimates.groups]
    exact = job.options.method == "exact"
    return as_fitted(Sample(calibration, job.design, job.workers, exact, known))


def with_chosen_scores(options: Options, estimates: Estimates, sample: Sample) -> Estimates:
    """Put the posterior means or modes of --scores in place of the method's own, and add the error
    in any items that were integrated out."""
    own = "map" if options.method == "cadem" else "eap"
    if (method := options.scores or own) == own and not estimates.random_items:
        return estimates
    rescored = zip(estimates.groups, estimate(sample, method), strict=True)
    groups = tuple(
        replace(group, theta=theta, theta_se=se, change_se=change_se, theta_interval=None)
        for group, (theta, se, change_se) in rescored
    )
    return replace(estimates, groups=groups)
