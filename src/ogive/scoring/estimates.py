"""Scores by each method, as a table."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.errors import InputError
from ogive.estimation.estimates import GroupEstimates
from ogive.results.score_table import score_table
from ogive.scoring.answers import Answers, map_answers
from ogive.scoring.item_error import with_item_error
from ogive.scoring.likelihood_scores import LikelihoodScorer
from ogive.scoring.margins import Margins
from ogive.scoring.modes import posterior_modes
from ogive.scoring.posteriors import Sample

WITHOUT_POPULATION = ("ml", "wle")
METHODS = ("eap", "map", *WITHOUT_POPULATION)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"No scoring method is called {method!r}. Use {', '.join(METHODS)}.")


def scores(sample: Sample, method: str) -> pl.DataFrame:
    groups = [
        GroupEstimates(prior.mean, prior.covariance, *own)
        for prior, own in zip(sample.priors, estimate(sample, method), strict=True)
    ]
    with np.errstate(invalid="ignore"):  # no change is defined between infinite ML scores
        return score_table(sample.design, groups, sample.answered)


def estimate(sample: Sample, method: str) -> list[Floats]:
    """For each group, θ, its SE and the SE of its change: (3, persons, axes)."""
    check_method(method)
    if method == "eap":
        return with_item_error(sample, sample.expected)
    design = sample.design
    solve = _modes(sample) if method == "map" else _peaks(sample, method == "wle")
    results = [
        np.zeros((3, len(persons), axes.stop - axes.start))
        for persons, axes in zip(design.group_persons, design.group_axes, strict=True)
    ]

    def fill(answers: Answers) -> None:
        if not all(answers.shape):
            return
        scale = design.axis_dimension[design.group_axes[answers.group]]
        own, first = np.arange(len(scale)), np.searchsorted(scale, scale)
        theta, variance, with_first = solve(answers, first)
        change = (variance + variance[:, first] - 2 * with_first) * (own != first)
        results[answers.group][:, answers.rows] = theta, np.sqrt(variance), np.sqrt(change.clip(0))

    list(map_answers(fill, design, sample.bank, sample.workers))
    return with_item_error(sample, results)


# From answers and each axis's first wave: θ, its variance and its covariance with that wave.
Solver = Callable[[Answers, np.ndarray], tuple[Floats, Floats, Floats]]


def _modes(sample: Sample) -> Solver:
    means = sample.expected

    def solve(answers: Answers, first: np.ndarray) -> tuple[Floats, Floats, Floats]:
        start, own = means[answers.group][0, answers.rows], np.arange(len(first))
        prior = sample.prior(answers.group, answers.rows)
        theta, covariance = posterior_modes(answers, prior, start)
        return theta, covariance[:, own, own], covariance[:, own, first]

    return solve


def _shared_errors(answers: Answers, margins: Margins, theta: Floats) -> Floats:
    """The sandwich errors of scores whose likelihood took dependent answers as independent."""
    finite = np.isfinite(theta)
    if not finite.any():
        return np.full(theta.shape, np.nan)
    runs = answers.only(finite).runs
    curves = (run.curves(theta) for run in runs)
    each = np.concatenate([(np.exp(log) * slope**2).sum(axis=0) for log, slope in curves])
    slots, cells = np.hstack([(run.position, run.cell) for run in runs])
    information = margins.joint_information(slots, each[:, None], cells, theta.size)
    return np.where(finite, information.reshape(theta.shape) ** -0.5, np.nan)


def _peaks(sample: Sample, weighted: bool) -> Solver:
    margins, own = sample.margins, sample.own_slots
    # All of them, so that a score does not depend on who else is scored.
    unused = np.r_[np.flatnonzero(margins.bank.crossed), margins.row[~own]]
    items = np.setdiff1d(margins.bank.calibrated, unused)
    scorer = LikelihoodScorer(margins.bank, weighted, items)

    def solve(answers: Answers, first: np.ndarray) -> tuple[Floats, Floats, Floats]:
        if not margins.is_shared:
            theta, error = scorer(answers)
        else:
            runs = answers.by_slot(sample.design, margins).runs
            answers = replace(answers, runs=[run.where(own[run.position]) for run in runs])
            theta, error = scorer(answers)
            if weighted:  # the bias that the weight removes grows with the variance
                ratio = _shared_errors(answers, margins, theta) / error
                theta = scorer(answers, np.nan_to_num(ratio.ravel() ** 2, nan=1.0))[0]
            error = _shared_errors(answers, margins, theta)
        return theta, error**2, np.zeros(theta.shape)

    return solve
