"""What `Fit.score` and `Fit.plausible_values` do."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.compute.statistics import count_true
from ogive.compute.threads import Shard, Workers, start_workers
from ogive.data.design_columns import design_options, lacking_design
from ogive.data.options import ReadOptions
from ogive.data.responses import Responses
from ogive.engine.person_terms import person_terms
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.results.calibration import Calibration
from ogive.results.columns import numbers
from ogive.results.fitted_model import FittedModel
from ogive.results.reporting_scale import (
    change_in_theta,
    constants_of,
    far_change,
    in_scale_units,
    with_reporting,
    with_scaled,
)
from ogive.results.score_table import in_score_order, score_keys
from ogive.results.visit_scores import at_visits, took_place
from ogive.scoring.clustered_errors import widened
from ogive.scoring.conditioning import Conditioning
from ogive.scoring.draw_rows import DrawRows, with_columns_before_draws
from ogive.scoring.estimates import WITHOUT_POPULATION, check_method, scores
from ogive.scoring.item_error import as_fitted, by_familiarity
from ogive.scoring.levels import with_levels
from ogive.scoring.new_data import new_sample
from ogive.scoring.options import ScoreOptions
from ogive.scoring.person_probabilities import PersonProbabilities
from ogive.scoring.plausible import draw_plausible
from ogive.scoring.pooling import PlausibleValues
from ogive.scoring.posteriors import Sample

_OF_NEW_DATA = ("as_group", "as_wave", *ReadOptions.__dataclass_fields__)


def own_sample(fit: FittedModel, workers: Workers) -> Sample:
    """The answers that a fit was made from."""
    if fit.analysis is None:
        raise InputError("A saved fit holds no answers. Pass the data to score.")
    exact = fit.analysis.options.method == "exact"
    return Sample(fit.calibration, fit.analysis.design, workers, exact)


def _sample(
    fit: FittedModel, data: Any, options: ScoreOptions, workers: Workers, pooled: bool = False
) -> Sample:
    if data is None:
        options.refuse(_OF_NEW_DATA, "{} is for new data. Pass the data too, or leave it out.")
        return replace(own_sample(fit, workers), fine=True)
    needs_population = options.method not in WITHOUT_POPULATION or options.plausible > 0
    # An item on several scales has a curve along one only in a population.
    needs_population |= any(len(item.dimensions) > 1 for item in fit.calibration.items)
    read = partial(
        new_sample, fitted=fit.facts.options, data=data, options=options, workers=workers,
        needs_population=needs_population, pooled=pooled,
    )  # fmt: skip
    return replace(_in_their_coding(fit.calibration, read), fine=True)


def _in_their_coding(known: Calibration, read: Callable[[Calibration], Sample]) -> Sample:
    """Where a table lists no categories, only one of the two usual codings may suit the answers."""
    if not known.uncoded:
        return read(known)
    items, found, faults = list(known.items), [], []
    for at in known.uncoded:
        items[at] = replace(
            items[at], categories=tuple(str(int(c) + 1) for c in items[at].categories)
        )
    for coded in (known, replace(known, items=tuple(items))):
        try:
            found.append(read(coded))
        except InputError as fault:
            faults.append(fault)
    cure = "List them, lowest first, with --categories or in the item table's column categories."
    if len(found) > 1 and found[0].design.answered[list(known.uncoded)].any():
        raise InputError(f"The items' categories could begin at 0 or at 1. {cure}")
    if not found:
        if str(faults[0]) != str(faults[1]):
            faults[0].add_note(f"The items' categories begin neither at 0 nor at 1. {cure}")
        raise faults[0]
    return found[0]


def score(
    fit: FittedModel, data: Any, options: ScoreOptions, shard: Shard | None = None
) -> tuple[pl.DataFrame, list[Finding], Responses]:
    """The scores of this shard's persons, notes on everyone's, and the answers as read."""
    check_method(options.method)
    if fit.calibration.raters and (options.method != "eap" or options.scheduler is not None):
        raise InputError("A fit with --rater scores by --method eap only, and on one machine.")
    options.refuse(
        ["weight", "cluster", "strata"], "Scores use no {}. Name its column in --ignore."
    )
    said = len(fit.facts.findings) * (not fit.is_bank)  # a fit's own were shown with it
    # The fit's own cuts and size of change stay in its own units, whatever --scale adds.
    before, fit = fit, with_reporting(fit, options.scale, options.cuts)
    size = fit.facts.options.get("meaningful") if len(fit.calibration.waves) > 1 else None
    meaningful = change_in_theta(before.calibration, size)
    if options.meaningful is not None:
        _check_change_is_known(fit, options.method)
        meaningful = change_in_theta(fit.calibration, options.meaningful)
    with start_workers(options.threads, shard) as workers:
        sample = _sample(before if options.cuts is None else fit, data, options, workers)
        table = by_familiarity(sample, lambda own: _scores(own, options.method, meaningful))
        if options.plausible:
            table = _with_draws(table, sample, options, fit.calibration)
        if fit.calibration.real_time:
            fitted = as_fitted(sample)
            groups = range(len(sample.design.group_axes) * (options.method == "eap"))
            terms = [person_terms(fitted.expectation, g) for g in groups if sample.design.visits(g)]
            table = at_visits(sample.design, table, terms)
        table = with_scaled("scores", table, constants_of(fit.calibration))
        if options.plausible:
            _, conditioning, beside = _beside_draws(fit, sample, options)
            table = with_columns_before_draws(table, [*beside, *conditioning.covariates])
        infinite = count_true(workers, np.isinf(table["theta"].to_numpy()))
    notes = [*fit.facts.findings[said:], *sample.design.responses.findings]
    notes += far_change(fit.calibration, options.meaningful)
    absent = (sample.design.answered == 0) & (sample.bank.block_of >= 0)
    if absent.any():
        names = [fit.calibration.items[item].name for item in np.flatnonzero(absent)]
        text = f"Items of the fit that nobody here answered: {listing(names)}."
        notes.append(Finding.note("absent_items", text, names))
    if (nested := sample.calibration.nested) and not sample.design.responses.schools:
        text = f"The data have no column {nested}, so everybody is scored without schoolmates."
        notes.append(Finding.note("absent_units", text))
    if infinite:
        notes.append(
            Finding.warning(
                "infinite_scores",
                f"{infinite:,} ML scores are infinite, as for all answers right or all wrong. "
                "--method wle is always finite.",
            )
        )
    repeated = sample.bank.effect_sd.any() and len(sample.design.responses.waves) > 1
    if repeated and options.method in WITHOUT_POPULATION:
        notes.append(
            Finding.warning(
                "ignored_repeats",
                "The errors of change take the waves' scores as independent, which overstates them "
                "where repeats are dependent. --method eap allows for that.",
            )
        )
    if not fit.converged:
        notes.append(
            Finding.serious(
                "not_converged", "The fit did not converge, so do not rely on these scores."
            )
        )
    return table, notes, sample.design.responses


def _scores(sample: Sample, method: str, meaningful: Floats | None) -> pl.DataFrame:
    table = widened(sample, scores(sample, method), method)
    if has_posterior := method not in WITHOUT_POPULATION:
        table = table.hstack(PersonProbabilities(sample, meaningful).columns())
    return with_levels(table, sample, has_posterior) if sample.calibration.cuts else table


def _check_change_is_known(fit: FittedModel, method: str) -> None:
    if method in WITHOUT_POPULATION:
        raise InputError(
            f"--meaningful needs a posterior, and {method} has none. Use --method eap."
        )
    if len(fit.calibration.waves) == 1 or fit.facts.options["method"] == "concurrent":
        raise InputError(
            "--meaningful needs the correlations between waves, which this fit lacks. "
            "Fit two waves or more with --method ml."
        )


def plausible_values(fit: FittedModel, data: Any, options: ScoreOptions) -> PlausibleValues:
    if options.plausible < 1:
        raise InputError("Draw one plausible value or more.")
    options.refuse(
        ["method", "meaningful", "cuts"], "Plausible values come from the posterior. Leave {} out."
    )
    options.refuse(["wide"], "The draws have `wide` and `save`. Leave {} out.")
    if options.scheduler is not None:
        raise InputError("On a cluster, draw with fit.score(data, plausible=N, scheduler=...).")
    fit = with_reporting(fit, options.scale, None)
    with start_workers(options.threads) as workers:
        sample = _sample(fit, data, options, workers, pooled=True)
        draws = _with_draws(
            pl.DataFrame(score_keys(sample.design)), sample, options, fit.calibration
        )

    if fit.calibration.real_time:
        draws = draws.filter(took_place(sample.design))
    inputs = data, options.persons_table, fit.facts.options.get("persons_table")
    lacking = lacking_design(fit.facts.options, sample.design.responses)
    beside = _beside_draws(fit, sample, options)
    return PlausibleValues(draws, *beside, _inputs=inputs, _lacking=lacking)


def _beside_draws(
    fit: FittedModel, sample: Sample, options: ScoreOptions
) -> tuple[DrawRows, Conditioning, list[pl.Series]]:
    """Their rows, what they were conditioned on, and the design's columns."""
    rows = DrawRows(sample.design, bool(fit.calibration.real_time))
    named = fit.facts.options | design_options(fit.facts.options, options)
    conditioning = Conditioning(rows, named, len(fit.calibration.groups) > 1)
    return rows, conditioning, rows.design_columns(named, sample.workers)


def _with_draws(
    table: pl.DataFrame, sample: Sample, options: ScoreOptions, known: Calibration
) -> pl.DataFrame:
    """They are on any reporting scale, and so then is every analysis of them."""

    def drawn(own: Sample) -> pl.DataFrame:
        draws = draw_plausible(own, options.plausible, options.seed)
        return pl.DataFrame(
            numbers(f"pv{number + 1}", in_score_order(own.design, [d[number] for d in draws]))
            for number in range(options.plausible)
        )

    draws = by_familiarity(sample, drawn)
    return in_scale_units(table.hstack(draws), draws.columns, known)
