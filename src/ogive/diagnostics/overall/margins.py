"""One group's margins: the share in each category, and the mean product of each pair of scores.

A missing answer counts as its expectation at a plausible value of the person's θ. The completed
margins then have the population's expectations, whatever made the answer go missing, provided that
it was on record. Dropout after low scores is one such cause.

Given θ, two margins covary only if they share a variable. So their covariance is that sparse part,
which only given answers enter, plus the covariance of their expectations over the population.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dsyrk

from ogive.arrays import Flags, Floats, Ints
from ogive.diagnostics.overall.nodes import Integration, Nodes
from ogive.diagnostics.overall.variables import Variables

_FEWEST_EXPECTED = 0.5  # answers in a category
_NODES, _NODE_WORK = (2048, 16384), 3e9  # nodes × margins²
_SELECTIVE = 3.5  # SEs by which those who answered differ from everyone
_CHUNK, _STEP = 4096, 0.01


@dataclass(frozen=True, eq=False)
class Expected:
    """What each variable is expected to be, at each of Q nodes."""

    nodes: Nodes
    chances: list[Floats]  # for each variable (K, Q)
    centre: Floats  # (V,) is taken from the scores

    @cached_property
    def mean(self) -> Floats:
        """(V, Q)"""
        return np.array([np.arange(len(own)) @ own for own in self.chances]) - self.centre[:, None]

    @cached_property
    def variance(self) -> Floats:
        squares = np.array([np.arange(len(own)) ** 2 @ own for own in self.chances])
        return np.asarray((squares - (self.mean + self.centre[:, None]) ** 2).clip(0))

    @cached_property
    def shares(self) -> list[Floats]:
        return [own @ self.nodes.mass for own in self.chances]

    @cached_property
    def products(self) -> Floats:
        """(V, V)"""
        return np.asarray((self.mean * self.nodes.mass) @ self.mean.T)


class GroupMargins:
    """The M margins are the variables' categories in turn, and then the pairs."""

    def __init__(
        self, variables: Variables, pairs: Ints, integration: Integration, plausible: Nodes | None
    ) -> None:
        """`pairs` is (2, P). Unless all answers were given, there are `plausible` values."""
        self.variables, self.pairs, self.integration = variables, pairs, integration
        design = variables.design
        self.weight = design.responses.weight_or_ones[design.group_persons[variables.group]]
        self.given = variables.answers >= 0
        size = pairs.shape[1] + int((design.categories[variables.item] - 1).sum())
        self._count = 2 * int(np.clip(_NODE_WORK / size**2, *_NODES) / 2)
        totals = design.slot_counts[variables.slots]
        self.centre = totals @ np.arange(totals.shape[1]) / totals.sum(axis=1)
        self.population = self._at(integration.nodes(variables, self._count))
        self.persons = self._at(plausible) if plausible else None
        self.shares, self.products = self._expected()

        self.categories = []  # the commonest follows from the rest
        for shares, answers in zip(self.shares, self.given.sum(axis=1), strict=True):
            kept = (shares * answers >= _FEWEST_EXPECTED) & (
                np.arange(len(shares)) != shares.argmax()
            )
            self.categories.append(np.flatnonzero(kept))
        self._first = np.cumsum([0, *map(len, self.categories)])
        self.first_pair = int(self._first[-1])
        self.size = self.first_pair + pairs.shape[1]

    def _at(self, nodes: Nodes) -> Expected:
        chances = self.variables.probabilities(nodes.predictors(self.variables))
        return Expected(nodes, chances, self.centre)

    def _expected(self) -> tuple[list[Floats], Floats]:
        """Nodes in many dimensions are too rough for these. They give only the departure from a
        normal population, for which Mehler's series is exact."""
        own, integration = self.population, self.integration
        if integration.is_exact(self.variables):
            return own.shares, own.products
        twin = own
        if not integration.is_normal:
            twin = self._at(integration.nodes(self.variables, self._count, as_normal=True))
        series, rows = integration.series(self.variables)
        scores = np.array([np.arange(len(each)) @ each for each in series])
        scores[:, 0] -= self.centre
        products, correlation = np.zeros(own.products.shape), rows @ rows.T
        for terms in scores.T[::-1]:
            products = products * correlation + np.outer(terms, terms)
        shares = [s[:, 0] + a - b for s, a, b in zip(series, own.shares, twin.shares, strict=True)]
        return shares, products + own.products - twin.products

    def _stacked(self, by_category: list[Floats], by_pair: Floats) -> Floats:
        own = (each[kept] for each, kept in zip(by_category, self.categories, strict=True))
        return np.concatenate([*own, by_pair])

    def completed(self, rows: slice) -> tuple[list[Floats], Floats]:
        """Some persons' indicators of each category, and their centred scores (V, n)."""
        answers = self.variables.answers[:, rows]
        scores = answers - self.centre[:, None]
        chosen = [
            own == np.arange(len(s))[:, None] for own, s in zip(answers, self.shares, strict=True)
        ]
        if self.persons is None:
            return chosen, scores
        missing = answers < 0
        parts = zip(chosen, self.persons.chances, missing, strict=True)
        chosen = [own + chances[:, rows] * gaps for own, chances, gaps in parts]
        return chosen, np.where(missing, self.persons.mean[:, rows], scores)

    @property
    def chunks(self) -> list[slice]:
        return [slice(first, first + _CHUNK) for first in range(0, len(self.weight), _CHUNK)]

    @cached_property
    def observed(self) -> tuple[list[Floats], Floats]:
        """The completed shares and products."""
        shares, products = [0 * own for own in self.shares], 0 * self.products
        for rows in self.chunks:
            (chosen, scores), mass = self.completed(rows), self.weight[rows] / self.weight.sum()
            shares = [so_far + own @ mass for so_far, own in zip(shares, chosen, strict=True)]
            scores *= np.sqrt(mass)
            products += scores @ scores.T
        return shares, products

    def residuals(self) -> Floats:
        """(M,) observed less expected, as sums over persons."""
        observed, expected = (
            self._stacked(shares, products[*self.pairs])
            for shares, products in (self.observed, (self.shares, self.products))
        )
        return np.asarray((observed - expected) * self.weight.sum())

    def contributions(self, rows: slice) -> Floats:
        """(M, n) what some persons add to the residuals, less what an average person adds."""
        (chosen, scores), (shares, products) = self.completed(rows), self.observed
        own = self._stacked(chosen, scores[self.pairs[0]] * scores[self.pairs[1]])
        own -= self._stacked(shares, products[*self.pairs])[:, None]
        return np.asarray(own * self.weight[rows])

    @cached_property
    def together(self) -> Floats:
        """(V, V) the weight of those who answered both."""
        if self.persons is None:
            return np.full(self.products.shape, self.weight.sum())
        return np.asarray((self.given * self.weight) @ self.given.T)

    @cached_property
    def _takers(self) -> tuple[Expected, Floats]:
        """Nodes, and the weight (V, Q) at each of those who answered each variable.

        The persons' own plausible values are rough nodes, which serve only where θ tells who
        answered.
        """
        if self.persons is not None:
            mean = self.persons.mean - self.persons.mean.mean(axis=1, keepdims=True)
            terms = mean * (self.given - self.given.mean(axis=1, keepdims=True))
            if (terms.sum(axis=1) ** 2 > _SELECTIVE**2 * (terms**2).sum(axis=1)).any():
                return self.persons, self.given * self.weight
        return self.population, np.outer(self.together.diagonal(), self.population.nodes.mass)

    def _touching(self, at: int) -> tuple[Ints, Ints]:
        """The margins of one variable, and the other variable in each of its pairs."""
        side, pair = np.nonzero(self.pairs == at)
        own = np.arange(self._first[at], self._first[at + 1])
        return np.r_[own, self.first_pair + pair], self.pairs[1 - side, pair]

    def covariance(self) -> Floats:
        """(M, M) of the residuals, under the model. Only the lower triangle is complete."""
        own, (one, other) = self.population, self.pairs
        values = self._stacked(own.chances, own.mean[one] * own.mean[other])
        values -= (values @ own.nodes.mass)[:, None]
        values *= np.sqrt(own.nodes.mass)
        covariance = dsyrk(self.weight.sum(), values.T, trans=1, lower=1)

        own, weights = self._takers
        for at, (kept, weight) in enumerate(zip(self.categories, weights, strict=True)):
            (margins, others), chances = self._touching(at), own.chances[at][kept]
            partners, weighted = own.mean[others], chances * weight
            single = np.diag(weighted.sum(axis=1)) - weighted @ chances.T
            mixed = (weighted * (kept[:, None] - self.centre[at] - own.mean[at])) @ partners.T
            paired = (partners * (weight * own.variance[at])) @ partners.T
            covariance[np.ix_(margins, margins)] += np.block([[single, mixed], [mixed.T, paired]])
        if own is self.persons:
            both = (own.variance * weights) @ (own.variance * self.given).T
        else:
            both = (own.variance * own.nodes.mass) @ own.variance.T * self.together
        place = np.arange(self.first_pair, self.size)
        covariance[place, place] += both[one, other]
        return np.asarray(covariance)

    @cached_property
    def derivatives(self) -> tuple[list[tuple[Ints, Floats]], Floats]:
        """Of the expected sums. For each variable its margins, with their derivatives in the
        item's parameters; and (M, T, 1 + T + shapes) those in θ's mean, factor and shape."""
        variables, (own, weights) = self.variables, self._takers
        nodes, standard = own.nodes, self.integration.standard(own.nodes.theta)
        moves = np.vstack([nodes.mass**0, standard, self.integration.shape_moves(standard[0])])
        by_item, by_theta = [], np.zeros((self.size, len(standard), len(moves)))
        for at, predictor in enumerate(nodes.predictors(variables)):
            (margins, others), block = self._touching(at), variables.blocks[at]
            chances, rates = variables.curves(at, predictor)
            rates *= chances * weights[at]
            kept, partners = rates[:, self.categories[at]], own.mean[others]
            of_score = np.arange(len(chances)) @ rates
            along = np.vstack(
                [kept[: block.steps].sum(axis=0), partners * of_score[: block.steps].sum(axis=0)]
            )
            found = np.zeros((len(margins), block.width))
            found[:, 1 : block.curve_width] = np.vstack([kept.sum(axis=2).T, partners @ of_score.T])
            found[:, block.loadings] = along @ nodes.theta[variables.axes[at]].T
            if block.has_effect:
                found[:, -1] = along @ ((variables.effects[at] != 0) @ nodes.effects)
            by_item.append((margins, found))
            by_theta[margins] += variables.loadings[at, :, None] * (along @ moves.T)[:, None]
        return by_item, by_theta

    def shared_factors(self, chosen: Ints) -> Floats:
        """(M, chosen pairs) derivatives in the variance of a factor that a pair alone shares.

        It raises the pair's product, and flattens both curves (Price's theorem).
        """
        own, mass = self.population, self.population.nodes.mass
        predictors = own.nodes.predictors(self.variables)
        up, down = (self.variables.probabilities(predictors + step) for step in (_STEP, -_STEP))
        slopes, flattening = np.zeros(own.mean.shape), np.zeros((self.size, len(predictors)))
        for at, chances in enumerate(own.chances):
            (margins, others), scores = self._touching(at), np.arange(len(chances))
            slopes[at] = scores @ (up[at] - down[at]) / (2 * _STEP)
            bend = (up[at] + down[at] - 2 * chances) / _STEP**2 * mass * self.together[at, at] / 2
            flattening[margins, at] = np.r_[
                bend[self.categories[at]].sum(axis=1), own.mean[others] @ (scores @ bend)
            ]
        one, other = self.pairs[:, chosen]
        moves = flattening[:, one] + flattening[:, other]
        rise = ((slopes * mass) @ slopes.T * self.together)[one, other]
        loadings = self.variables.loadings
        rise[(loadings[one] * loadings[other]).sum(axis=1) < 0] *= -1  # one is worded backward
        moves[self.first_pair + chosen, np.arange(len(chosen))] += rise
        return moves

    def correlations(self) -> tuple[Floats, Floats]:
        """(V, V) observed and expected, among those who answered both."""

        def moments(shares: list[Floats], products: Floats) -> Floats:
            pairs = zip(shares, self.centre, strict=True)
            powers = np.array([s @ np.vander(np.arange(len(s)) - c, 3, True) for s, c in pairs])
            return np.array(np.broadcast_arrays(powers[:, [1]], powers[:, [2]], products))

        expected = moments(self.shares, self.products)
        if (own := self.persons) is None:
            return _correlation(moments(*self.observed)), _correlation(expected)

        def among(given: Flags, mean: Floats, square: Floats, other: Floats) -> Floats:
            weighted = given * self.weight
            sums = (weighted * mean) @ given.T, (weighted * square) @ given.T
            products = (weighted * mean) @ (given * other).T
            return np.asarray(np.array([*sums, products]) / (weighted @ given.T + 1e-300))

        def selection(mean: Floats, square: Floats) -> Floats:
            """How those who answered both are expected to differ from everyone."""
            mass = own.nodes.mass
            everyone = (mean @ mass)[:, None], (square @ mass)[:, None], (mean * mass) @ own.mean.T
            takers = among(self.given, mean, square, own.mean)
            return np.asarray(takers - np.broadcast_arrays(*everyone))

        scores, square = self.completed(slice(None))[1], own.mean**2 + own.variance
        shift = selection(own.mean, square)
        # An earlier answer may itself have decided who came back, so it is taken as it was.
        if (earlier := self.variables.wave[:, None] < self.variables.wave).any():
            as_given = selection(scores, np.where(self.given, scores**2, square))
            shift = np.where(earlier, as_given, shift)
            shift[2] = np.where(earlier.T, as_given[2].T, shift[2])
        observed = among(self.given, scores, scores**2, scores)
        return _correlation(observed), _correlation(expected + shift)


def _correlation(moments: Floats) -> Floats:
    """From (3, V, V) the row's mean, its mean square and the mean product. 0 if one is constant."""
    mean, square, product = moments
    variance = np.where(square - mean**2 > 1e-9, square - mean**2, np.inf)
    return np.asarray(((product - mean * mean.T) / np.sqrt(variance * variance.T)).clip(-1, 1))
