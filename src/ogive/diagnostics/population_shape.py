"""population_shape.csv: score tests of the normal population, against what --latent can fit.

The score for skewness is the posterior mean of He₃(z) / 6, on a scale's first wave. That for a
class at the floor or ceiling is 1 / likelihood − 1 for a person with no other answers, and −1 for
the rest. Items absorb much of a wrong shape, so each score is freed of its regression on the
persons' scores in the model's own parameters: Neyman's C(α) test.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtr

from ogive.arrays import Floats, Ints
from ogive.diagnostics.remarks import NotApplicable
from ogive.diagnostics.subsample import subsample
from ogive.engine.batch import Batch
from ogive.engine.cumulants import combination_moments
from ogive.engine.end_class import always_at
from ogive.engine.part import Part
from ogive.engine.person_scores import PersonScores
from ogive.findings import Finding
from ogive.inference.standard_errors import sandwich_units
from ogive.inference.weighted_totals import variance_of_totals
from ogive.model.population.end_class import ENDS
from ogive.model.population.latent import parse_latent
from ogive.model.population.skew_normal import MOST_SKEWNESS
from ogive.results.columns import numbers
from ogive.results.fitted_model import Analysis, FittedModel
from ogive.results.wording import rotation_of, table_of
from ogive.scoring.posteriors import Sample

_LEVEL = 0.005  # for each end, and for skewness over all scales
_LEAST_SKEWNESS, _LEAST_SHARE = 0.3, 0.01  # on large data even a trifle is significant
_METHODS = ("ml", "exact")  # these fit every shape to every design
_MOST_PERSONS = 10_000
# Beyond these the regression is left out, which can only make the tests conservative.
_MOST_PARAMETERS, _PERSONS_PER_PARAMETER = 500, 3
_LEAST_LOGLIK = -30.0  # so that 1 / likelihood stays finite


def shape_tests(
    everyone: Sample, analysis: Analysis, remark: Callable[[str], None]
) -> pl.DataFrame:
    """A row for each end, and one for each scale's skewness, with the --latent to try if any."""
    _refuse_unsuited(analysis)
    sample = subsample(everyone, analysis.options, _MOST_PERSONS)
    design, responses = sample.design, sample.design.responses
    if sample is not everyone:
        remark(f"It uses a random sample of {responses.person_count:,} persons, set by --seed.")
    scales = np.unique(design.axis_dimension[~design.specific_axes])
    persons, loglik, by_skewness, nuisance = _person_scores(sample, scales)
    weight = responses.weight_or_ones[persons]
    at_end = np.column_stack([always_at(end, design, persons) for end in ENDS])
    by_class = at_end * np.exp(-loglik.clip(_LEAST_LOGLIK))[:, None] - 1

    residuals, leverage = _residuals(np.c_[by_class, by_skewness], nuisance, weight)
    total, left_out = weight @ residuals, residuals / (1 - leverage[:, None]).clip(0.01)
    variance = variance_of_totals(responses, persons, weight[:, None] * left_out, sample.workers)
    z, freedom = total / np.sqrt(variance + 1e-300), sandwich_units(responses)[1]
    is_end = np.arange(len(z)) < len(ENDS)
    p = np.where(is_end, stdtr(freedom, -z), 2 * stdtr(freedom, -np.abs(z)))

    value = total / (weight @ residuals**2 + 1e-300)  # one Newton step from a skewness of 0
    answered = loglik < -1e-6
    value[is_end] = weight[answered] @ at_end[answered] / weight[answered].sum()
    flagged = np.where(
        is_end,
        (p < _LEVEL) & (value >= _LEAST_SHARE),
        (p < _LEVEL / len(scales)) & (np.abs(value) >= _LEAST_SKEWNESS),
    )
    names = [*[None] * len(ENDS), *(responses.dimensions[scale] for scale in scales)]
    return pl.DataFrame(
        [
            pl.Series("shape", [*ENDS, *["skewness"] * len(scales)]),
            pl.Series("dimension", names, pl.String),
            numbers("value", value),
            numbers("z", z),
            numbers("p", p),
            pl.Series("flagged", flagged),
        ]
    )


def _refuse_unsuited(analysis: Analysis) -> None:
    design = analysis.design
    if parse_latent(analysis.options.latent):
        raise NotApplicable("The tests are of a normal population, and this fit has --latent.")
    if analysis.identification.standard:
        raise NotApplicable("No population was estimated.")
    if analysis.options.method == "concurrent" and design.most_axes > 1:
        raise NotApplicable("The tests need the correlations. Use --method ml.")
    if any(design.specific_axes[axes][:1].any() for axes in design.group_axes):
        raise NotApplicable("Name a general factor first in the item table: --latent shapes that.")


def _person_scores(sample: Sample, scales: Ints) -> tuple[Ints, Floats, Floats, Floats]:
    """The persons, their log-likelihoods, and their scores in each scale's skewness (n, scales)
    and in the model's free parameters (n, parameters or 0)."""
    point, design = sample.expectation.point, sample.design
    scores, items = PersonScores(sample.expectation), point.model.items
    most = min(_MOST_PARAMETERS, design.responses.person_count / _PERSONS_PER_PARAMETER)
    is_small = point.model.size <= most

    def visit(part: Part, batches: Iterator[Batch]) -> list[tuple[Any, ...]]:
        rows = 1.0 * (design.axis_dimension[part.axes] == scales[:, None])
        rows *= rows.cumsum(axis=1) == 1  # the first wave; nothing if the group lacks the scale
        return [
            (
                batch.persons,
                batch.loglik,
                _skewness_scores(batch, rows),
                scores.dense(part, batch) if is_small else np.empty((len(batch.persons), 0)),
            )
            for batch in batches
        ]

    found = [batch for block in scores.map(visit) for batch in block]
    persons, loglik, by_skewness, nuisance = map(np.concatenate, zip(*found, strict=True))
    if is_small:
        nuisance = point.pull_back(nuisance.T).T
        nuisance[:, : items.size] = (items.projector @ nuisance[:, : items.size].T).T
    return persons, loglik, by_skewness, nuisance


def _skewness_scores(batch: Batch, rows: Floats) -> Floats:
    """(n, scales) the posterior mean of He₃(z) / 6, where z is standardised by the prior."""
    (mean, sd, skewness), (prior_mean, prior) = combination_moments(batch, rows), batch.priors
    unit = np.sqrt((prior @ rows.T * rows.T).sum(axis=1).clip(1e-12))
    mean, sd = (mean - prior_mean @ rows.T) / unit, sd / unit
    return np.asarray((mean**3 + 3 * mean * (sd**2 - 1) + skewness * sd**3) / 6)


def _residuals(scores: Floats, nuisance: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Of the weighted regression of `scores` on `nuisance`, with each person's leverage."""
    root = np.sqrt(weight)[:, None]
    rooted = root * nuisance
    values, vectors = np.linalg.eigh(rooted.T @ rooted)
    # The origin and unit of a scale are among the parameters twice, up to the integration's error.
    kept = values > 1e-7 * values.max(initial=0.0)
    basis = rooted @ (vectors[:, kept] / np.sqrt(values[kept]))
    return scores - basis @ (basis.T @ (root * scores)) / root, (basis**2).sum(axis=1)


def _flagged(fit: FittedModel, table: pl.DataFrame | None) -> list[dict[str, Any]]:
    """The flagged rows, the clearest first, each with its --latent and whether that reaches it."""
    if table is None:
        return []
    known = fit.calibration
    is_exact = fit.facts.integration == "quadrature" and fit.facts.options["method"] in _METHODS
    shaped = {known.dimensions[group.axes[0].dimension] for group in known.groups if group.axes}
    return [
        row
        | {
            "latent": _latent_for(row["shape"], row["value"], is_exact),
            "reached": row["shape"] in ENDS or row["dimension"] in shaped,
        }
        for row in table.filter("flagged").sort(pl.col("z").abs(), descending=True).rows(named=True)
    ]


def _latent_for(shape: str, value: float, is_exact: bool) -> str:
    """A mixture reaches beyond the skew normal, but EP may not settle where it has two peaks."""
    if shape in ENDS:
        return shape
    return "mixture" if is_exact and abs(value) > MOST_SKEWNESS else "skew-normal"


def flagged_shape(fit: FittedModel, tests: pl.DataFrame | None = None) -> str | None:
    """The --latent that the answers call for most clearly, to be fitted by ml or exact.

    `tests` stands in for the fit's table, while its diagnostics are being computed.
    """
    tests = table_of(fit, "population_shape") if tests is None else tests
    return next((row["latent"] for row in _flagged(fit, tests) if row["reached"]), None)


def shape_findings(fit: FittedModel) -> Iterator[Finding]:
    """One finding, since one departure from the normal shows in several tests."""
    if not (rows := _flagged(fit, table_of(fit, "population_shape"))):
        return
    row = next((row for row in rows if row["reached"]), rows[0])
    if row["shape"] in ENDS:
        answer = "lowest" if row["shape"] == "floor" else "highest"
        seen = (
            f"Persons pile up at the {row['shape']}: {row['value']:.0%} gave only the {answer} "
            "answers, which is more than a normal population would"
        )
    else:
        scale = "" if row["dimension"] is None else f" on {row['dimension']}"
        seen = f"θ{scale} is skewed, with a long {'upper' if row['value'] > 0 else 'lower'} tail"
    cure = "Fit again" if row["reached"] else f"Put {row['dimension']} first in the item table, fit"
    if rotation_of(fit):
        cure = "Fit the confirmatory model, without --factors,"
    cure += f" with --latent {row['latent']}"
    cure += " and --method ml" * (fit.facts.options["method"] not in _METHODS)
    if nested := fit.calibration.nested:
        cure += f" and --cluster {nested} in place of --nested"
    others = [own["latent"] for own in rows if own["reached"] and own["latent"] != row["latent"]]
    if row["shape"] == "skewness" and row["value"] > 0 and _ignores_guessing(fit):
        cure = (
            f"Try --model 3pl if right answers can be guessed, or else {cure[0].lower()}{cure[1:]}"
        )
    yield Finding.warning(
        "population_shape",
        f"{seen} (z = {row['z']:.1f}). That can distort slopes, growth and correlations. {cure}, "
        f"and compare.{f' The next to try is --latent {others[0]}.' if others else ''}",
    )


def _ignores_guessing(fit: FittedModel) -> bool:
    """Whether the items are binary and have no lower asymptote. Guessing then passes for skew."""
    items = [item for item in fit.calibration.items if item.fixed]
    return all(len(item.categories) == 2 and "c" not in item.fixed for item in items)
