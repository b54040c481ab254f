"""The derivative of expectation propagation's fixed point, where sites outnumber axes.

It is that of linear_response.py, worked in the latent variables. Let w be those variables, whitened
under the normal posterior. The features are the orthonormal linear and quadratic terms in w. Every
site's u is a combination Φ of them, and so is every parameter's score, V. With S = ΦᵀDΦ, the scores
have the covariance Vᵀ(I − S)⁻¹V, and terms within each site. Only the sites of one run involve its
effect, so those features are eliminated run by run.

An affine function of w is a vector: its constant, T values for the axes, and one for an effect.
"""

import math

import numpy as np

from ogive.arrays import Flags, Floats, Ints
from ogive.compute.jit import inlined, kernel
from ogive.compute.lanes import LANES, load, store
from ogive.engine.answer_scores import AnswerScores
from ogive.engine.batch import Batch
from ogive.engine.polynomials import Polynomials
from ogive.model.model import Model

_LEAST_REST = 1e-3  # of a squared standard score's variance, beyond what its skewness explains


class SiteResponse:
    """One part's. Its parameters are the item parameters `parameters`, and then its group's."""

    def __init__(self, model: Model, sites: Ints, scores: AnswerScores, jacobian: Floats) -> None:
        """`jacobian` (M, group parameters) is that of the standard moments."""
        source, run = model.sites.source[sites], model.sites.run[sites]
        # Where the slope is a loading of the site, the table's slope is no parameter.
        is_idle = np.isin(scores.parameter, model.items.first[model.sites.own_slope])
        self.parameters = np.union1d(scores.parameter, source[source >= 0])
        self.place = np.where(is_idle, -1, np.searchsorted(self.parameters, scores.parameter))
        self._loading = np.where(source < 0, -1, np.searchsorted(self.parameters, source))
        self._column_start, self._jacobian = scores.axis_start, jacobian
        self.size = len(self.parameters) + jacobian.shape[1]

        members = [
            np.union1d(self.place[np.isin(scores.axis, own)], self._loading[own])
            for own in np.split(np.arange(len(run)), np.flatnonzero(np.diff(run)) + 1)
        ]
        effects = run[np.r_[0, np.flatnonzero(np.diff(run)) + 1]] >= 0
        members = [own[(own >= 0) & has] for own, has in zip(members, effects, strict=True)]
        self._members = np.concatenate(members), np.cumsum([0, *map(len, members)])
        axes = model.families[model.sites.design.axis_group[sites[0]]].axes
        # (2, features) the two factors of each. Those with the effect come last.
        self._pairs = np.array(np.tril_indices(1 + axes + model.sites.has_effects))[:, 1:].copy()
        self.features = axes * (axes + 3) // 2

    def add(self, batch: Batch, polynomials: Polynomials, scores: Floats, half: Floats) -> None:
        """Add a matrix that, with its transpose, sums to the weighted Hessian, but for the items'
        curvature, their higher degrees and a normal posterior's Hessian in the moments.

        `scores` (2, n, columns) are the answers' in the polynomials of degrees 1 and 2, times the
        root of each person's weight.
        """
        links, (mean, covariance) = batch.grid.links, batch.posterior_moments()
        assert links is not None
        root = np.asarray(np.linalg.cholesky(covariance), float)
        (persons, axes), items = mean.shape, self.parameters
        variables = np.zeros((persons, axes + 1, axes + 2))
        variables[:, :axes, 0], variables[:, :axes, 1:-1] = mean, root
        moments, width = self._moment_scores(batch, root), LANES * -(-self._pairs.shape[1] // LANES)
        rooted, pivots = np.empty((persons, self.features, self.size)), np.empty((persons, width))
        rows = np.zeros((2, 2 * np.diff(links.run_start).max(), width))
        _respond(batch.present, batch.memory, batch.weight, polynomials.recurrence, scores,
                 self._column_start, self.place, self._loading, links.variable, links.direction,
                 links.centre, links.unit, links.run_start, *self._members, self._pairs, variables,
                 moments, np.zeros((3 + links.variable.shape[1], axes + 2)),
                 np.empty((links.variable.shape[1], 2)), rows[0], rows[1], np.empty((width, width)),
                 np.empty((self.size, width)), pivots, rooted, half)  # fmt: skip
        flat, unstable = rooted.reshape(-1, self.size), rooted[pivots[:, : self.features] < 0]
        half += flat.T @ flat / 2
        if len(unstable):
            half -= unstable.T @ unstable
        half[len(items) :, len(items) :] -= np.tensordot(moments, moments, ([0, 1], [0, 1])) / 2

    def _moment_scores(self, batch: Batch, root: Floats) -> Floats:
        """(n, features, group parameters). With r = Σ⁻¹(θ − μ), the means have r, and Σ rrᵀ / 2."""
        (persons, axes), (one, other) = batch.score.shape, self._pairs[:, : self.features]
        if not self._jacobian.size:
            return np.zeros((persons, self.features, 0))
        pull = np.linalg.solve(root, np.eye(axes) - batch.priors[1] @ batch.curvature)
        r = np.concatenate([batch.score[:, None], pull], axis=1)  # (n, 1 + T, T)
        # The Jacobian is symmetric in each pair of axes, so one order of the factors will do.
        direct = np.empty((persons, self.features, 1 + axes, axes))
        direct[:, :, 0] = r[:, one] * (other == 0)[:, None]
        left = r[:, one] * np.where(one == other, 0.5**0.5, 1.0)[:, None]
        np.multiply(left[..., None], r[:, other, None], out=direct[:, :, 1:])
        moves = batch.grid.pull_back(batch.persons, direct.reshape(persons, self.features, -1))
        own = (moves.reshape(-1, moves.shape[2]) @ self._jacobian).reshape(*moves.shape[:2], -1)
        return np.asarray(own * np.sqrt(batch.weight)[:, None, None])


@inlined
def _add_product(target: Floats, pairs: Ints, left: Floats, right: Floats, factor: float) -> None:
    """Add the product of two affine functions, in the features."""
    for feature in range(np.uint64(pairs.shape[1])):
        one, other = np.uint64(pairs[0, feature]), np.uint64(pairs[1, feature])
        product = left[one] * right[other] + left[other] * right[one]
        target[feature] += factor * product * (math.sqrt(0.5) if one == other else 1.0)


@inlined
def _add_rows(target: Floats, rows: Floats, row: int, first: float, second: float) -> None:
    for at in range(0, len(target), LANES):
        both = load(rows[row], at) * first + load(rows[row + 1], at) * second
        store(target, at, load(target, at) + both)


@inlined
def _eliminate(system: Floats, scores: Floats, own: Ints, feature: int) -> float:
    """Take the last feature out of S's lower triangle and the `own` rows of V. Returns its pivot.

    No rows stands for all of them.
    """
    row = system[feature]
    pivot = float(1 - row[feature])
    row[feature:] = 0.0
    for other in range(feature):
        target, share = system[other], row[other] / pivot
        for at in range(0, other + 1, LANES):
            store(target, at, load(target, at) + load(row, at) * share)
    for each in range(len(own) or len(scores)):
        target = scores[own[each] if len(own) else each]
        share = target[feature] / pivot
        for at in range(0, feature, LANES):
            store(target, at, load(target, at) + load(row, at) * share)
    return pivot


@inlined
def _place_effect(variables: Floats, variable: Ints, direction: Floats, terms: Floats) -> None:
    """Write a run's effect in the last row. Given the axes, it is normal on its own."""
    effect, precision = variables[-1], 1.0
    effect[:] = 0.0
    for site in range(len(terms)):
        pull = terms[site, 0] * direction[site, -1]
        precision += pull * direction[site, -1]
        effect[0] += terms[site, 1] * direction[site, -1]
        for term in range(direction.shape[1] - 1):
            for at in range(len(effect)):
                effect[at] -= pull * direction[site, term] * variables[variable[site, term], at]
    for at in range(len(effect)):
        effect[at] /= precision
    effect[-1] = 1 / math.sqrt(precision)


@kernel
def _respond(
    present: Flags,
    all_terms: Floats,
    weight: Floats,
    recurrence: Floats,
    coefficients: Floats,
    column_start: Ints,
    place: Ints,
    loading: Ints,  # (R, terms) places, like `place` −1 for none
    variable: Ints,
    direction: Floats,
    centre: Floats,
    unit: Floats,
    run_start: Ints,
    members: Ints,  # the places of each run's parameters, if it has an effect
    member_start: Ints,
    pairs: Ints,
    all_variables: Floats,  # (n, T + 1, T + 2) each as an affine function
    moments: Floats,
    affine: Floats,  # scratch, like the next five
    moved: Floats,  # (terms, 2) how each loading moves the site's u with the posterior held still
    rows: Floats,  # a run's Φ
    skewed: Floats,  # and its DΦ
    system: Floats,  # S
    scores: Floats,  # V, transposed
    pivots: Floats,  # (n, features) of I − S
    rooted: Floats,  # (n, features, parameters) V once eliminated, over the root of each pivot
    half: Floats,
) -> None:
    features, one, standard, slope, changes = (
        rooted.shape[1],
        affine[0],
        affine[1],
        affine[2],
        affine[3:],
    )
    one[0], items = 1.0, len(scores) - moments.shape[2]
    for person in range(len(present)):
        terms, variables, root = all_terms[person], all_variables[person], math.sqrt(weight[person])
        system[:], scores[:] = 0.0, 0.0
        for feature in range(features):
            for each in range(moments.shape[2]):
                scores[items + each, feature] = moments[person, feature, each]
        for run in range(len(run_start) - 1):
            span, count = slice(run_start[run], run_start[run + 1]), 0
            own = members[member_start[run] : member_start[run + 1]]
            if len(own):
                _place_effect(variables, variable[span], direction[span], terms[span])
            for site in range(span.start, span.stop):
                if not present[person, site]:
                    continue
                precision, shift, variance = terms[site, 0], terms[site, 1], 1e-12
                for at in range(len(standard)):
                    value = 0.0
                    for term in range(variable.shape[1]):
                        value += direction[site, term] * variables[variable[site, term], at]
                    standard[at], slope[at] = value, shift * one[at] - precision * value
                    variance += value**2 * (at > 0)
                sd = math.sqrt(variance)
                for at in range(len(standard)):
                    standard[at] *= (at > 0) / sd
                rows[count : count + 2], skewed[count : count + 2] = 0.0, 0.0
                _add_product(rows[count], pairs, one, standard, 1.0)
                _add_product(rows[count + 1], pairs, standard, standard, math.sqrt(0.5))

                # The second polynomial is lean × u₁ + steep × u₂, and D = I − A⁻¹ follows.
                steps = recurrence[person, site]
                spread = max(steps[2, 0], 1e-100)
                rest = math.sqrt(max((steps[2, 1] / spread) ** 2, _LEAST_REST))
                lean, steep = (steps[1, 0] - steps[1, 1]) / spread / rest, math.sqrt(2) / rest
                if not steps[2, 1]:  # the posterior has too few nodes to say
                    lean, steep = 0.0, 1.0
                d11, d12, d22 = -(lean**2), -lean * steep, 1 - steep**2
                _add_rows(skewed[count], rows, count, d11, d12)
                _add_rows(skewed[count + 1], rows, count, d12, d22)

                for term in range(variable.shape[1]):
                    row = loading[site, term]
                    if row < 0:
                        continue
                    change, along = changes[term], 0.0
                    for at in range(len(change)):
                        value = unit[site, term] * variables[variable[site, term], at]
                        change[at] = root * (value + centre[site, term] * one[at])
                        along += change[at] * standard[at]
                    first, second = change[0] / sd, math.sqrt(2) * along / sd
                    moved[term, 0], moved[term, 1] = first, second
                    _add_product(scores[row], pairs, slope, change, 1.0)
                    _add_rows(scores[row], skewed, count, first, second)
                    first, second = d11 * first + d12 * second, d12 * first + d22 * second
                    for other in range(term + 1):
                        if loading[site, other] >= 0:
                            value = first * moved[other, 0] + second * moved[other, 1]
                            for at in range(len(change)):
                                value -= precision * change[at] * changes[other, at]
                            half[row, loading[site, other]] += value / (1 + (other == term))
                for column in range(column_start[site], column_start[site + 1]):
                    row = place[column]
                    if row < 0:
                        continue
                    second = coefficients[1, person, column]
                    first, second = coefficients[0, person, column] + lean * second, steep * second
                    _add_rows(scores[row], rows, count, first, second)
                    for term in range(variable.shape[1]):
                        if loading[site, term] >= 0:
                            value = first * moved[term, 0] + second * moved[term, 1]
                            half[row, loading[site, term]] += value
                count += 2

            for feature in range(pairs.shape[1] if len(own) else features):
                for at in range(0, feature + 1, LANES):
                    total = load(system[feature], at)
                    for u in range(np.uint64(count)):
                        total = total + load(rows[u], at) * skewed[u, np.uint64(feature)]
                    store(system[feature], at, total)
            for feature in range(pairs.shape[1] - 1 if len(own) else 0, features - 1, -1):
                pivot = _eliminate(system, scores, own, feature)
                system[feature] = 0.0
                for row in own:
                    value = scores[row, feature] / (2 * pivot)
                    for other in own:
                        half[row, other] += value * scores[other, feature]
                for row in own:
                    scores[row, feature] = 0.0
        for feature in range(features - 1, -1, -1):
            pivots[person, feature] = _eliminate(system, scores, members[:0], feature)
            value = 1 / math.sqrt(abs(pivots[person, feature]))
            for parameter in range(np.uint64(len(scores))):
                rooted[person, feature, parameter] = scores[parameter, np.uint64(feature)] * value
