"""The posterior probability that θ reaches a cut score, and each person's level."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri, sici

from ogive.arrays import Flags, Floats, Ints
from ogive.engine.batch import Batch
from ogive.engine.cumulants import combination_moments
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.results.columns import numbers
from ogive.results.score_table import in_score_order
from ogive.scoring.draw_rows import DrawRows
from ogive.scoring.person_probabilities import Difference, batches_of
from ogive.scoring.posteriors import Sample

_RESOLVED = 1e-5  # a smaller probability is within the error of the integration


def reaching(part: Part, batch: Batch, points: Floats) -> Floats:
    """(n, T, K) the probability that θ is above each of its axis's points (T, K).

    Nodes that resolve a posterior determine it between them too, as a sum of sinc functions, whose
    integrals are known. An axis without such nodes takes the posterior's first three moments. A
    class at the floor lies below every point, and one at the ceiling above.
    """
    grid, own = batch.grid, batch.grid.population
    standard, plan = (points - own.mean[:, None]) / own.sd[:, None], grid.plan
    above = np.empty((len(batch.weight), *points.shape))
    on_nodes = np.zeros(above.shape[:2], bool)
    if grid.links is None:
        on_nodes = (batch.present | part.integrator.visits_absent_cells) & ~plan.sheared
    for axis in np.flatnonzero(on_nodes.any(axis=0)):
        span, node = slice(*plan.start[axis : axis + 2]), np.arange(plan.sizes[axis])
        inside = (batch.low[:, [axis]] <= node) & (node < batch.high[:, [axis]])
        weights = np.where(inside & on_nodes[:, [axis]], batch.weights[:, span], 0.0)
        used = np.flatnonzero(weights.any(axis=0))
        steps = (grid.nodes[span][used, None] - standard[axis]) / plan.spacing[axis]
        above[:, axis] = 0.5 + weights[:, used] @ (sici(np.pi * steps)[0] / np.pi)
    if not on_nodes.all():
        moments = combination_moments(batch, np.eye(len(points)))
        rest = Difference(*(each[~on_nodes][:, None] for each in moments))
        above[~on_nodes] = rest.beyond(standard[np.nonzero(~on_nodes)[1]], 1.0)
    outside, latent = np.reshape(batch.outside, (-1, 1, 1)), own.family.latent
    in_ceiling = (1 - outside) * bool(latent and latent.end == "ceiling")
    return np.asarray(outside * above.clip(0, 1) + in_ceiling)


def reaching_by_group(sample: Sample, points: Sequence[Floats]) -> list[Floats]:
    """`reaching` for each group's persons."""
    design, row = sample.design, sample.design.row_in_group
    found = [
        np.empty((len(n), *p.shape)) for n, p in zip(design.group_persons, points, strict=True)
    ]

    def fill(task: tuple[Part, PersonBlock, PatternTable]) -> None:
        part = task[0]
        for batch in batches_of(*task):
            found[part.group][row[batch.persons]] = reaching(part, batch, points[part.group])

    list(sample.workers.map(fill, sample.expectation.tables.blocks))
    return found


def cuts_by_group(sample: Sample) -> list[Floats]:
    """For each group, (T, cuts) in θ."""
    design = sample.design
    return [sample.calibration.theta_cuts(design.axis_dimension[a]) for a in design.group_axes]


def between(above: Floats) -> Floats:
    """From the probabilities of reaching rising points, on the last axis, those of the levels."""
    return np.asarray((0.0 - np.diff(above, prepend=1.0, append=0.0)).clip(0))


def level_of(theta: Floats, cuts: Floats) -> Ints:
    """From 0. A score at a cut has reached it. `cuts` has one axis more, and it comes last."""
    return np.asarray((theta[..., None] >= cuts).sum(axis=-1))


def _posterior_reaching(sample: Sample, rows: Flags | slice, cuts: Floats, error: Floats) -> Floats:
    """(rows of the scores, cuts). A posterior is stretched where the score's error has been widened
    for clusters of items, or for items that are known only roughly."""
    known, in_order = sample.calibration, partial(in_score_order, sample.design)
    by_group = reaching_by_group(sample, cuts_by_group(sample))
    each = range(len(known.cuts))
    above = np.column_stack([in_order([own[..., at] for own in by_group]) for at in each])[rows]
    if not (known.cluster_effects or known.random_items):
        return above
    mean, sd = (in_order([own[at] for own in sample.expected])[rows, None] for at in (0, 1))
    is_resolved = np.abs(above - 0.5) < 0.5 - _RESOLVED
    probit = np.where(is_resolved, ndtri(above), (mean - cuts) / sd)
    return np.asarray(ndtr(probit * np.fmin(sd / error[:, None], 1.0)))


def with_levels(
    scores: pl.DataFrame, sample: Sample, has_posterior: bool, rows: Flags | slice = slice(None)
) -> pl.DataFrame:
    """With the level in which each score lies, from 1, and the probability that θ lies there too.

    Without a posterior, θ is normal about the score. `rows` are those that the table has kept.
    """
    known = sample.calibration
    theta, error = scores.select("theta", "theta_se").to_numpy().T
    axis = DrawRows(sample.design).axis[rows]
    cuts = known.theta_cuts(sample.design.axis_dimension[axis])
    if has_posterior:
        above = _posterior_reaching(sample, rows, cuts, error)
    else:
        with np.errstate(invalid="ignore"):  # an ML score may be infinite
            above = ndtr((theta[:, None] - cuts) / error[:, None])
    level = level_of(theta, cuts)
    name = "cut_level" if known.real_time else "level"  # there, a level is where a path starts
    return scores.with_columns(
        pl.Series(name, 1 + level).set(pl.Series(np.isnan(theta)), None),
        numbers(f"p_{name}", between(above)[np.arange(len(level)), level]),
    )
