"""Plausible values: draws from each person's joint posterior over all waves and scales.

Each draw is the end of its own Metropolis chain, which starts from the normal approximation and
has the true posterior as its target. Likelihoods are interpolated between the engine's nodes.
Under --nested a draw first takes every school's effect from its posterior, and then the persons'.
"""

from itertools import islice

import numpy as np

from ogive.arrays import Floats
from ogive.data.shards import own_number
from ogive.engine.batch import Batch
from ogive.scoring.interpolation import interpolated
from ogive.scoring.posteriors import Sample
from ogive.scoring.site_target import SiteTarget

# A cycle proposes twice from a t, whose tails reach a posterior's, and then takes a local step.
_CYCLES, _TAIL_DF, _MEMORY = 8, 4.0, 0.7
_MOST_VALUES = 1 << 16
# The prior's mean (n, count or 1, T) and covariance, and the score and curvature under it.
_Given = tuple[Floats, Floats, Floats, Floats]


def draw_plausible(sample: Sample, count: int, seed: int) -> list[Floats]:
    """For each group, (count, persons, axes)."""
    expectation = sample.posteriors(even_nodes=True)
    point, tasks = expectation.point, expectation.tables.blocks
    shard, schools = own_number(sample.workers), expectation.tables.schools
    effects = schools.draw(count, np.random.default_rng([seed, len(tasks), 0])) if schools else None

    def given(batch: Batch) -> _Given:
        if schools is None or effects is None or (cavity := batch.cavity) is None:
            mean, covariance = batch.priors
            return mean[:, None], covariance, batch.score[:, None], batch.curvature
        (mean, covariance), loadings = batch.grid.priors(batch.persons), cavity.loadings
        own = effects[schools.layer.school[batch.persons], :, : loadings.shape[1]] @ loadings.T
        score, curvature = cavity.given_school(batch.score, batch.curvature)
        within = covariance - loadings @ loadings.T
        return mean[:, None] + own, within, score[:, None] - own @ curvature, curvature

    def draw(number: int) -> Floats:
        part, block, table = tasks[number]
        rng = np.random.default_rng([seed, number, shard])
        most = max(1, _MOST_VALUES // (count * len(part.sites)))
        axes = part.axes
        standard = [np.zeros((0, count, len(axes)))]  # a shard may have nobody in this group
        for batch in part.batches(block, table, True, most):
            standard.append(_chains(batch, given(batch), count, rng))
        return np.asarray(point.mean[axes] + point.sd[axes] * np.concatenate(standard))

    results = sample.workers.map(draw, range(len(tasks)))
    draws = [np.zeros((count, len(persons), 0)) for persons in sample.design.group_persons]
    for part in expectation.tables.likelihood.parts:
        draws[part.group] = np.concatenate(list(islice(results, len(part.blocks)))).swapaxes(0, 1)
    return draws


def _chains(batch: Batch, given: _Given, count: int, rng: np.random.Generator) -> Floats:
    """Draws (n, count, T) in standard units."""
    (mean, covariance, score, curvature), (persons, axes) = given, batch.score.shape
    factor = np.linalg.cholesky(covariance)
    # The approximate posterior of e, where θ = mean + factor @ e, is regular if the prior is not.
    centre = score @ factor
    values, vectors = np.linalg.eigh(np.eye(axes) - factor.mT @ curvature @ factor)
    root = (vectors * np.sqrt(values.clip(1e-12))[:, None, :]).swapaxes(1, 2)

    sites = SiteTarget(batch, count, rng) if batch.grid.links else None

    times = np.multiply if axes == 1 else np.matmul  # BLAS is slow on a stack of single numbers

    def standard(z: Floats) -> Floats:
        return np.asarray(mean + times(centre + times(z, root), factor.mT))

    def log_posterior(z: Floats) -> Floats:
        e = centre + times(z, root)
        theta = mean + times(e, factor.mT)
        log = sites.log_likelihood(theta) if sites else interpolated(batch, theta).sum(axis=2)
        return np.asarray(log - (e**2).sum(axis=2) / 2)  # any shape is in the likelihood

    def log_proposal(z: Floats, heavy: bool) -> Floats:
        """The density for which each block of step is reversible."""
        squares = np.einsum("nct,nct->nc", z, z)
        depth = (_TAIL_DF + axes) * np.log1p(squares / _TAIL_DF) if heavy else squares
        return np.asarray(-depth / 2)

    z = rng.standard_normal((persons, count, axes))
    if not batch.likelihood.size:  # the posteriors are normal, as under --rater
        return standard(z)
    height = log_posterior(z)
    for heavy in (True, True, False) * _CYCLES:
        if sites and sites.has_effects and not heavy:
            sites.move_effects(standard(z))
            height = log_posterior(z)
        proposal = rng.standard_normal(z.shape)
        if heavy:
            proposal *= np.sqrt(_TAIL_DF / rng.chisquare(_TAIL_DF, (persons, count, 1)))
        else:
            proposal = _MEMORY * z + np.sqrt(1 - _MEMORY**2) * proposal
        proposed = log_posterior(proposal)
        odds = proposed + log_proposal(z, heavy) - log_proposal(proposal, heavy)
        accepted = odds + rng.standard_exponential(height.shape) > height
        z, height = np.where(accepted[..., None], proposal, z), np.where(accepted, proposed, height)
    if np.ndim(batch.outside):  # a member of a floor or ceiling class has no θ
        z[rng.random((persons, count)) > np.reshape(batch.outside, (-1, 1))] = np.nan
    return standard(z)
