"""Scores' errors where items come in clusters, such as a benchmark's tasks.

A person has an effect of their own on each cluster, and other clusters would have given another
score. The variance that this adds is the sandwich of the effects' variance.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ogive.arrays import Floats, Ints
from ogive.compute.statistics import column_sums
from ogive.compute.threads import Workers
from ogive.data.responses import Item
from ogive.findings import Finding
from ogive.inference.heterogeneity import FEWEST_DF, ClusterEffects, Heterogeneity, inflation
from ogive.model.design import Design
from ogive.model.identification import fixed_items
from ogive.results.fitted_model import FittedModel
from ogive.results.lazy_tables import LazyTables
from ogive.results.person_differences import has_cluster_scores
from ogive.results.wording import counted
from ogive.scoring.answers import Answers, map_answers
from ogive.scoring.cluster_sums import ClusterSums, cluster_sums
from ogive.scoring.estimates import WITHOUT_POPULATION
from ogive.scoring.posteriors import Sample

_MOST_LEVERAGE = 0.5  # an item with fewer answers than that implies is held by its prior


def widened(sample: Sample, scores: pl.DataFrame, method: str) -> pl.DataFrame:
    """The sample's table of scores, with errors that allow for the calibration's clusters."""
    if not (effects := sample.calibration.cluster_effects):
        return scores
    chunks = _sums(sample, scores, method, np.array([own.leverage for own in effects]))
    return _with_errors(scores, chunks, effects)


def with_clustered_errors(fit: FittedModel, sample: Sample) -> FittedModel:
    """The fit with the clusters' effects estimated, its own scores widened, and their table."""
    items, workers = fit.calibration.items, sample.workers
    if len({item.cluster for item in items if item.fixed}) < 2:
        return fit
    scores, leverage = fit.tables["scores"], _leverage(sample.design)
    chunks = _sums(sample, scores, "eap", leverage)
    effects = _effects(chunks, leverage, workers)
    wider = _with_errors(scores, chunks, effects)
    findings = (*fit.facts.findings, _note(items, scores, wider, workers))
    calibration = replace(fit.calibration, cluster_effects=effects)
    fit = replace(fit, facts=replace(fit.facts, findings=findings), calibration=calibration)
    tables = {"scores": wider.clone}
    if has_cluster_scores(fit):
        tables["cluster_scores"] = _table(scores, chunks, effects, item_clusters(items)[0]).clone
    return replace(fit, tables=LazyTables.over(fit.tables, **tables))


def item_clusters(items: Sequence[Item]) -> tuple[list[str | None], Ints]:
    """Their names, None first, and each item's position among them."""
    number: dict[str | None, int] = {None: 0}
    positions = np.array([number.setdefault(item.cluster, len(number)) for item in items])
    return list(number), positions


def _leverage(design: Design) -> Floats:
    """(dimensions,) an answer's mean leverage: an item's free location and slope each add 1."""
    known_b, known_a = fixed_items(design)
    answers, scales = design.answered * design.used, len(design.responses.dimensions)
    taken = np.minimum(2.0 - known_b - known_a, _MOST_LEVERAGE * answers)
    scale = [item.dimensions[0] for item in design.responses.items]
    total = np.bincount(scale, answers, scales).clip(1)
    return np.asarray(np.bincount(scale, taken, scales) / total, float)


def _sums(sample: Sample, scores: pl.DataFrame, method: str, leverage: Floats) -> list[ClusterSums]:
    design, known = sample.design, sample.calibration
    cluster, theta = item_clusters(known.items)[1], scores["theta"].to_numpy()
    sizes = np.array([axes.stop - axes.start for axes in design.group_axes])[design.responses.group]
    first_row = sizes.cumsum() - sizes

    def of_chunk(answers: Answers) -> ClusterSums | None:
        group = known.groups[answers.group]
        prior = group.regression.residual_covariance if group.regression else group.covariance
        persons = design.group_persons[answers.group][answers.rows]
        rows = (first_row[persons, None] + np.arange(answers.shape[1])).ravel()
        return cluster_sums(
            answers, theta[rows], None if method in WITHOUT_POPULATION else np.array(prior),
            cluster, leverage, design.axis_dimension[design.group_axes[answers.group]], rows,
        )  # fmt: skip

    return [each for each in map_answers(of_chunk, design, sample.bank, sample.workers) if each]


def _effects(
    chunks: Sequence[ClusterSums], leverages: Floats, workers: Workers
) -> tuple[ClusterEffects, ...]:
    changes, effects = [chunk.changes() for chunk in chunks], []
    for scale, leverage in enumerate(leverages.tolist()):
        own = Heterogeneity.joined([c.heterogeneity.where(c.cell_scale == scale) for c in chunks])
        variance = own.pooled(workers)
        change = Heterogeneity.joined([each.where(on == scale) for each, on in changes])
        persistence = max(1 - change.pooled(workers) / (2 * variance), 0.0) if variance else 0.0
        [df], prior_df = (
            column_sums(workers, own.df_of_q(variance)),
            own.prior_df(variance, workers),
        )
        left = max(float(df) * (1 - leverage), FEWEST_DF)
        effects.append(ClusterEffects(variance, left, prior_df, persistence, leverage))
    return tuple(effects)


def own_effects(chunk: ClusterSums, effects: Sequence[ClusterEffects]) -> tuple[Floats, Floats]:
    """Each cell's τ², with the allowance for its being estimated, and its persistence."""
    values = np.array([(e.variance, e.prior_df, e.df, e.persistence) for e in effects])
    variance, prior_df, df, persistence = values[chunk.cell_scale].T
    return chunk.heterogeneity.moderated(variance, prior_df) * inflation(df), persistence


def _with_errors(
    scores: pl.DataFrame, chunks: Sequence[ClusterSums], effects: Sequence[ClusterEffects]
) -> pl.DataFrame:
    added = np.zeros((2, len(scores)))
    for chunk in chunks:
        added[:, chunk.rows] = chunk.added_variances(*own_effects(chunk, effects))
    theta_se, change_se = (
        (scores[name] ** 2 + pl.Series(more)).sqrt()
        for name, more in zip(("theta_se", "change_se"), added, strict=True)
    )
    theta, ends = pl.col("theta"), [end for end in ("theta_low", "theta_high") if end in scores]
    stretch = (theta_se / scores["theta_se"]).fill_nan(1.0)
    stretched = {end: theta + (pl.col(end) - theta) * stretch for end in ends}
    return scores.with_columns(theta_se, change_se, **stretched)


def _table(
    scores: pl.DataFrame,
    chunks: Sequence[ClusterSums],
    effects: Sequence[ClusterEffects],
    names: Sequence[str | None],
) -> pl.DataFrame:
    """cluster_scores.csv, which holds all that the error of a difference needs."""
    counts, values = [np.zeros((3, 0), int)], [np.zeros((4, 0))]
    for chunk in chunks:
        weight = chunk.influence[chunk.cell, np.arange(len(chunk.cell))]
        sd = np.sqrt(own_effects(chunk, effects)[0][chunk.cell]) * (chunk.cluster > 0)
        counts.append(np.array([chunk.rows[chunk.cell], chunk.cluster, chunk.answered]))
        values.append(np.array([weight, chunk.deviation, chunk.information**-0.5, sd]))
    row, cluster, answered = np.hstack(counts)
    columns = ("weight", "deviation", "deviation_se", "effect_sd")
    table: pl.DataFrame = scores.select("person", "group", "dimension", "wave")[row].with_columns(
        pl.Series("cluster", names, pl.String).gather(cluster),
        pl.Series("answered", answered),
        *map(pl.Series, columns, np.hstack(values)),
    )
    return table.sort(pl.Series(row), maintain_order=True)


def _note(
    items: Sequence[Item], before: pl.DataFrame, after: pl.DataFrame, workers: Workers
) -> Finding:
    ratio = (after["theta_se"] / before["theta_se"]).drop_nans().drop_nulls().to_numpy()
    total, count = column_sums(workers, ratio, ratio > 0)
    clusters = len({item.cluster for item in items if item.fixed} - {None})
    return Finding.note(
        "clustered_errors",
        f"The errors of persons' scores allow for the items' {counted(clusters, 'cluster')}, "
        f"which makes them {total / max(int(count), 1):.1f} times as large on average.",
    )
