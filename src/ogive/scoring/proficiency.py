"""proficiency.csv, percentiles.csv and classification.csv, from the persons' posteriors.

A share is the mean of the persons' probabilities, so it is free of measurement error. Under real
time no two persons' visits need fall at one time, so it is the model's own at a visit's mean time.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit, logit, ndtr, ndtri, stdtrit

from ogive.arrays import Floats
from ogive.compute.threads import Workers
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.inference.weighted_totals import variance_of_totals
from ogive.model.population.latent import end_of
from ogive.results.calibration import Calibration
from ogive.results.columns import axis_labels
from ogive.results.fitted_model import Analysis, FittedModel
from ogive.results.lazy_tables import LazyTables
from ogive.results.visit_scores import took_place
from ogive.scoring.item_error import as_fitted
from ogive.scoring.levels import (
    between,
    cuts_by_group,
    level_of,
    reaching,
    reaching_by_group,
    with_levels,
)
from ogive.scoring.person_probabilities import PersonProbabilities, batches_of
from ogive.scoring.posteriors import Sample
from ogive.scoring.prior import prior_of
from ogive.scoring.score import own_sample
from ogive.scoring.share_errors import (
    implied_variance,
    left_by_items,
    shares_and_residuals,
    wave_weight,
)
from ogive.scoring.sum_scores import reaching_sums

PERCENTILES = np.array([5, 10, 25, 50, 75, 90, 95])
_LADDER = np.linspace(-4, 4, 81)  # SDs from the mean, at which a distribution is tabulated
_STEP = 1e-4  # of numerical derivatives
_SHARED, _SHARED_MASS = hermegauss(15)


def with_cut_scores(fit: FittedModel, workers: Workers) -> FittedModel:
    """The fit with the columns and the tables that --cuts adds."""
    analysis, known = fit.analysis, fit.calibration
    assert analysis is not None
    if not known.cuts:
        return fit
    sample = as_fitted(replace(own_sample(fit, workers), fine=True))
    rows = took_place(sample.design) if known.real_time else slice(None)
    tables = {"scores": with_levels(fit.tables["scores"], sample, True, rows)}
    if not analysis.identification.standard:
        tables |= _tables(analysis, sample)
        tables["classification"] = reaching_sums(tables["classification"], sample, fit.axis_keys)
    makers = {name: table.clone for name, table in tables.items()}
    return replace(fit, tables=LazyTables.over(fit.tables, **makers))


def _tables(analysis: Analysis, sample: Sample) -> dict[str, pl.DataFrame]:
    outside = [np.ones(len(persons)) for persons in sample.design.group_persons]
    if end_of(sample.calibration.latent):
        outside = [own for own, _ in PersonProbabilities(sample, None).posteriors]
    groups = [_Group(analysis, sample, *own) for own in enumerate(outside)]
    joints, shared = _joint_tables(sample, groups)
    percentiles = [own.percentiles(joint) for own, joint in zip(groups, joints, strict=True)]
    points = [np.c_[own.cuts, np.nan_to_num(p)] for own, p in zip(groups, percentiles, strict=True)]
    chances = reaching_by_group(sample, points)
    shares, terms = zip(*map(_Group.shares, groups, points, chances), strict=True)
    edges = np.cumsum([own.shape[1] for own in terms])
    left = np.ones(edges[-1])
    if not (sample.design.has_real_time or analysis.options.unit_variance):
        left *= left_by_items(analysis, sample, terms)
    found: dict[str, list[pl.DataFrame]] = {}
    for at, own in enumerate(groups):
        if not len(own.cuts):
            continue  # nobody in it answered
        persons = sample.design.group_persons[at]
        residual = variance_of_totals(sample.design.responses, persons, terms[at], sample.workers)
        residual = residual * np.split(left, edges)[at]
        tables = own.tables(points[at], percentiles[at], shares[at], residual)
        tables["classification"] = own.classification(joints[at], shared[at])
        for name, table in tables.items():
            found.setdefault(name, []).append(table)
    return {name: pl.concat(parts) for name, parts in found.items()}


@dataclass(frozen=True, eq=False)
class _Group:
    """With T axes, n persons and K cuts. On each axis its shares are those of the K + 1 levels,
    then those above the cuts, and then those above the percentiles."""

    analysis: Analysis
    sample: Sample
    number: int
    outside: Floats  # (n,) the probability of being in no class at the floor or ceiling

    @cached_property
    def cuts(self) -> Floats:
        return cuts_by_group(self.sample)[self.number]

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        own = self.analysis.estimates.groups[self.number]
        return own.mean, np.sqrt(own.covariance.diagonal()).clip(1e-6)

    @cached_property
    def weights(self) -> Floats:
        """(T, n)"""
        design = self.sample.design
        waves = design.axis_wave[design.group_axes[self.number]].tolist()
        shape = len(waves), len(design.group_persons[self.number])
        return np.reshape([wave_weight(design, self.number, wave) for wave in waves], shape)

    @cached_property
    def ladder(self) -> Floats:
        """(T, steps) rising points, among which are the cuts."""
        mean, sd = self.moments
        return np.sort(np.c_[mean[:, None] + sd[:, None] * _LADDER, self.cuts])

    @cached_property
    def assigned(self) -> np.ndarray:
        """(n, T) the level of each score, or K + 1 where it rests on no answer."""
        level = level_of(self.analysis.estimates.groups[self.number].theta, self.cuts)
        return np.where(self.sample.answered[self.number] > 0, level, self.cuts.shape[1] + 1)

    def percentiles(self, joint: Floats) -> Floats:
        """(T, percentiles) NaN for one that lies in a class at the floor or ceiling."""
        below = joint.sum(axis=1).cumsum(axis=1)
        below = below[:, :-1] / below[:, -1:].clip(1e-300)
        if self.sample.design.has_real_time:
            below = 1 - self._implied(self.sample.calibration, self.ladder)
        probits, wanted = ndtri(below.clip(1e-12, 1 - 1e-12)), ndtri(PERCENTILES / 100)
        pairs = zip(probits, self.ladder, strict=True)
        found = [np.interp(wanted, *own, np.nan, np.nan) for own in pairs]
        return np.reshape(found, (-1, len(wanted)))

    def _all_shares(self, above: Floats) -> Floats:
        return np.concatenate([between(above[..., : self.cuts.shape[1]]), above], axis=-1)

    def shares(self, points: Floats, chances: Floats) -> tuple[Floats, Floats]:
        """(T, shares), and the persons' terms (n, T × shares) in their errors."""
        sample, chances = self.sample, self._all_shares(chances)
        shares, terms = np.zeros(chances.shape[1:]), np.zeros(chances.shape)
        mean, sd, _ = sample.expected[self.number]
        powers = 1 if self.analysis.options.unit_variance else 2
        for axis, weight in enumerate(self.weights):
            own = mean[:, axis], mean[:, axis] ** 2 + sd[:, axis] ** 2
            given = [self.outside, *(self.outside * each for each in own[:powers])]
            shares[axis], terms[:, axis] = shares_and_residuals(
                chances[:, axis], given, weight, sample.workers
            )
        if sample.design.has_real_time:
            shares, terms = self._all_shares(self._implied(sample.calibration, points)), 0 * terms
        return shares, terms.reshape(len(terms), shares.size)

    def _implied(self, known: Calibration, points: Floats) -> Floats:
        """(T, k) the fitted population's shares above the points."""
        prior, (end, in_class) = prior_of(known, self.number), known.end_class(self.number)
        mean, sd = self.moments
        above = ndtr((mean[:, None] - points) / sd[:, None])
        for axis in range(len(points)) if prior.latent and not end else ():
            theta, mass = prior.marginal(axis, nodes=1601, reach=12.0)
            above[axis] = np.interp(points[axis], theta, 1 - mass.cumsum() + mass / 2)
        return np.asarray((1 - in_class) * above + in_class * (end == "ceiling"))

    def _implied_error(self, points: Floats) -> tuple[Floats, Floats | float, Floats]:
        """Each share's variance and its degrees of freedom, and the density at the points."""
        known, estimates = self.sample.calibration, self.analysis.estimates
        (mean, sd), own = self.moments, estimates.groups[self.number]
        implied, step = partial(self._implied, known), 0.02 * sd[:, None]
        density = (implied(points - step) - implied(points + step)) / (2 * step)
        axis = np.arange(len(mean))
        variance_row = len(mean) + (axis if own.visits else axis * (axis + 3) // 2)
        by_variance = density * (points - mean[:, None]) / (2 * sd[:, None] ** 2)
        slopes = [(axis, density), (variance_row, by_variance)]
        for at, (name, value) in enumerate(own.shape.items()):
            groups, move = list(known.groups), -_STEP * value
            groups[self.number] = replace(
                groups[self.number], shape={**own.shape, name: value + move}
            )
            moved = self._implied(replace(known, groups=tuple(groups)), points)
            row = own.rows["mean"] + own.rows["covariance"] + at
            if estimates.covariance and move and np.isfinite(self._variance_of(row)):
                slopes.append((0 * axis + row, (moved - implied(points)) / move))
        terms = []
        for rows, slope in slopes:
            of_levels = -np.diff(slope[:, : self.cuts.shape[1]], prepend=0.0, append=0.0)
            every = np.c_[of_levels, slope]
            terms.append((rows.repeat(every.shape[1]), every.ravel()))
        return *implied_variance(estimates, self.number, terms), density

    def _variance_of(self, row: int) -> float:
        """NaN for a shape at its boundary, which is then taken as known."""
        term = np.array([row]), np.ones(1)
        return float(implied_variance(self.analysis.estimates, self.number, [term])[0][0])

    def tables(
        self, points: Floats, percentiles: Floats, shares: Floats, residual: Floats
    ) -> dict[str, pl.DataFrame]:
        implied, degrees, density = self._implied_error(points)
        # Satterthwaite's degrees of freedom, where the two parts have their own.
        design = self.analysis.estimates.degrees_of_freedom
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = np.nan_to_num(implied**2 / degrees) + residual**2 / design
            degrees = np.fmin((implied + residual) ** 2 / spread, design)
        error = np.sqrt(implied + residual).reshape(shares.shape)
        margin = stdtrit(degrees, 0.975).reshape(shares.shape) * error

        count, stated = self.cuts.shape[1], np.array(self.sample.calibration.cuts)
        levels, reached, rest = slice(count + 1), slice(count + 1, 2 * count + 1), 2 * count + 1
        share = shares[:, levels].clip(1e-15, 1 - 1e-15)
        in_logits, blank = margin[:, levels] / (share * (1 - share)), np.ones((len(share), 1))
        proficiency = self._frame(
            level=np.arange(1, count + 2), from_score=np.r_[np.nan, stated],
            to_score=np.r_[stated, np.nan], share=shares[:, levels], share_se=error[:, levels],
            low=expit(logit(share) - in_logits), high=expit(logit(share) + in_logits),
            at_or_above=np.c_[blank, shares[:, reached]],
            at_or_above_se=np.c_[blank * np.nan, error[:, reached]],
        )  # fmt: skip
        # Woodruff's errors: those of the share below a percentile, over the density there.
        per_share = 0 * percentiles + 1 / density[:, count:].clip(1e-300)
        margin = margin[:, rest:] * per_share
        return {
            "proficiency": proficiency,
            "percentiles": self._frame(
                percentile=PERCENTILES, theta=percentiles, theta_se=error[:, rest:] * per_share,
                low=percentiles - margin, high=percentiles + margin,
            ),
        }  # fmt: skip

    def classification(self, joint: Floats, shared: Floats) -> pl.DataFrame:
        """Among those who answered: over all levels, and then for passing each cut.

        By Bayes's rule, a column of the joint table gives the chances of each level for a person
        whose θ lies there, and so those of one level twice in two sittings. `shared` (T,) is the
        correlation of their scores given that θ.
        """
        count, joint = self.cuts.shape[1], joint[:, :-1].clip(0)
        joint = joint / joint.sum(axis=(1, 2), keepdims=True).clip(1e-300)
        true = np.c_[np.zeros(len(joint), int), level_of(self.ladder, self.cuts[:, None])]
        level, found = np.arange(count + 1), []
        for merged in (level, *(1 * (level > cut) for cut in range(count))):
            own = np.eye(merged.max() + 1)[merged].T @ joint  # (T, decisions, steps + 1)
            right = np.take_along_axis(own, merged[true][:, None], axis=1)
            mass = own.sum(axis=1)
            twice = mass * _agreement(own / mass[:, None].clip(1e-300), shared)
            found.append([right.sum(axis=(1, 2)), twice.sum(axis=1)])
        accuracy, consistency = np.transpose(found, (1, 2, 0))
        cut = np.r_[np.nan, self.sample.calibration.cuts]
        return self._frame(cut=cut, accuracy=accuracy, consistency=consistency)

    def _frame(self, **columns: np.ndarray) -> pl.DataFrame:
        """From values (k,) or (T, k), k rows for each axis."""
        design, visits = self.sample.design, self.analysis.estimates.groups[self.number].visits
        axes = np.arange(len(design.axis_group))[design.group_axes[self.number]]
        columns = ({"time": visits.times[:, None]} if visits else {}) | columns
        axis, *values = (
            own.ravel() for own in np.broadcast_arrays(axes[:, None], *columns.values())
        )
        series = map(partial(pl.Series, nan_to_null=True), columns, values)
        return pl.DataFrame([*axis_labels(design, axis), *series])


def _agreement(chances: Floats, shared: Floats) -> Floats:
    """(T, k) the chance of one level twice, from each level's (T, levels, k), where the two scores
    are normal with the correlations `shared` (T,)."""
    probit = ndtri((1 - chances.cumsum(axis=1)[:, :-1]).clip(0, 1)).mT[:, :, None]
    shared = shared[:, None, None, None]
    given = between(ndtr((probit + np.sqrt(shared) * _SHARED[:, None]) / np.sqrt(1 - shared)))
    return np.asarray((given**2).sum(axis=3) @ _SHARED_MASS / _SHARED_MASS.sum())


def _joint_tables(sample: Sample, groups: list[_Group]) -> tuple[list[Floats], list[Floats]]:
    """For each group (T, K + 2, steps + 1): the weight of those with each assigned level whose θ
    lies between two points of the ladder.

    And (T,), the part of a score's variance given its θ that another sitting would repeat, since
    it comes from the other axes and the covariates. With the posterior covariance V, that variance
    is V − V² / SD². The noise in it is (I − V R⁻¹) V, where R is the prior's covariance.
    """
    row, levels = sample.design.row_in_group, len(sample.calibration.cuts) + 2
    inputs = [(own.ladder, own.assigned, own.weights, own.moments[1]) for own in groups]

    def visit(part: Part, block: PersonBlock, table: PatternTable) -> tuple[Floats, ...]:
        sums = [np.zeros((len(own), levels, own.shape[1] + 1)) for own, *_ in inputs]
        spreads = [np.zeros((2, len(own))) for own, *_ in inputs]
        ladder, assigned, weights, sd = inputs[part.group]
        for batch in batches_of(part, block, table):
            at = row[batch.persons]
            member = np.eye(levels)[assigned[at].T] * weights[:, at, None]  # (T, n, K + 2)
            above = member.mT @ reaching(part, batch, ladder).swapaxes(0, 1)
            whole = member.sum(axis=1)[..., None]
            sums[part.group] -= np.diff(above, prepend=whole, append=0.0)

            covariance, unit = batch.posterior_moments()[1], batch.grid.population.sd**2
            own = unit * covariance.diagonal(axis1=1, axis2=2)
            noise = unit * (batch.priors[1] @ batch.curvature * covariance).sum(axis=2)
            weight = member[..., :-1].sum(axis=2).T * np.reshape(batch.outside, (-1, 1))
            spreads[part.group] += (weight * [noise, own - (own / sd) ** 2]).sum(axis=1)
        return *sums, *spreads

    found = list(sample.expectation.tables.sum_over_persons(visit))
    shared = [
        (1 - noise / whole.clip(1e-300)).clip(0, 0.9) for noise, whole in found[len(groups) :]
    ]
    return found[: len(groups)], shared
