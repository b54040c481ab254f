"""Persons nested in schools: one more layer of expectation propagation.

Each person stands in their school's posterior for a normal term in its effect z. Without that term
the posterior is the person's cavity, which sets their prior. A pass integrates every person under
it as usual, and renews the term by matching moments. At the fixed point the gradient is that of the
persons' log-likelihoods with the cavities held still.

A school's weight is the mean of its persons'. Within it a term counts by its person's share of
that, as in power EP (Minka 2004), which makes the usual multilevel pseudo-likelihood.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ogive.arrays import Floats, Ints
from ogive.engine.batch import Batch, Summary
from ogive.engine.cavities import Cavity, Normals, times
from ogive.model.model import Model, Point
from ogive.model.population.nested import Levels, TwoLevels


class SchoolLayer:
    """Who is in which school, and the terms that the last pass left."""

    def __init__(self, model: Model, weighted: bool = True) -> None:
        responses = model.design.responses
        assert responses.schools is not None
        self.school = responses.schools.of_person
        weight = responses.weight_or_ones if weighted else np.ones(len(self.school))
        self.weight = np.bincount(self.school, weight) / np.bincount(self.school)  # (schools,)
        self.within = weight / self.weight[self.school]  # (persons,)
        structures = (family.structure for family in model.families)
        self.effects = max(own.loaded.shape[1] for own in structures if isinstance(own, TwoLevels))
        self.terms = self.no_terms()

    def no_terms(self) -> Normals:
        size, persons = self.effects, len(self.school)
        return Normals(np.zeros((size, size, persons)), np.zeros((size, persons)))

    def posterior(self, terms: Normals) -> Normals:
        """Each school's."""

        def summed(values: Floats) -> Floats:
            rows = values.reshape(-1, len(self.school))
            sums = [np.bincount(self.school, self.within * row) for row in rows]
            return np.reshape(sums, (*values.shape[:-1], -1))

        prior = np.eye(self.effects)[:, :, None]
        return Normals(prior + summed(terms.precision), summed(terms.shift))

    def by_school(self, persons: Ints, values: Floats) -> tuple[Ints, Floats]:
        """The schools of these persons, and the sums of their values (n, ...) under `within`."""
        schools, row = np.unique(self.school[persons], return_inverse=True)
        member = csr_array((self.within[persons], row, np.arange(len(row) + 1))).T
        sums = np.asarray(member @ values.reshape(len(row), -1))
        return schools, sums.reshape(-1, *values.shape[1:])


class SchoolPass:
    """The cavities of one pass over the persons, and what the persons answered."""

    def __init__(self, layer: SchoolLayer, levels: list[Levels | None]) -> None:
        """`levels` has None for a group without axes."""
        self.layer, self.levels, self._terms = layer, levels, layer.terms
        self.posterior, self._renewed = layer.posterior(layer.terms), layer.no_terms()
        self._heard: dict[tuple[int, int], Summary] = {}

    @staticmethod
    def at(layer: SchoolLayer, point: Point) -> "SchoolPass":
        return SchoolPass(layer, [Levels(p) if len(p.mean) else None for p in point.populations])

    def of_group(self, group: int) -> Levels:
        levels = self.levels[group]
        assert levels is not None
        return levels

    def cavity(self, group: int, persons: Ints) -> Cavity:
        # Groups with fewer effects share no school with the others, so the rest of z is idle.
        loadings = self.of_group(group).standard
        school = self.posterior.of(self.layer.school[persons], loadings.shape[1])
        return Cavity.without(loadings, school, self._terms.of(persons, loadings.shape[1]))

    def hear(self, group: int, batch: Batch) -> None:
        """Threads may call this at once, for different persons."""
        assert batch.cavity is not None
        terms, persons = batch.cavity.terms(batch.score, batch.curvature), batch.persons
        size = len(terms.shift)
        self._renewed.precision[:size, :size, persons] = terms.precision
        self._renewed.shift[:size, persons] = terms.shift
        self._heard[group, int(persons[0])] = Summary(
            batch.grid, persons, batch.score, batch.curvature, cavity=batch.cavity
        )

    def following(self) -> tuple["SchoolPass", float]:
        """The next pass, and the furthest that a school moved, in its posterior SDs."""
        self.layer.terms = self._renewed
        after, before = SchoolPass(self.layer, self.levels), self.posterior
        move = after.posterior.mean - before.mean
        turn = times(after.posterior.precision - before.precision, before.covariance)
        squares = np.einsum("an,abn,bn->n", move, before.precision, move)
        return after, float(np.sqrt((squares + np.einsum("abn,ban->n", turn, turn)).max()))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """(schools, count, K) from the posteriors of z."""
        mean, factor = self.posterior.mean.T, np.linalg.cholesky(self.posterior.covariance.T)
        return np.asarray(
            mean[:, None] + rng.standard_normal((len(mean), count, mean.shape[1])) @ factor.mT
        )

    def heard(self, group: int) -> list[tuple[Summary, Cavity]]:
        """In an order that does not depend on the threads."""
        own = (self._heard[key] for key in sorted(self._heard) if key[0] == group)
        return [(summary, summary.cavity) for summary in own if summary.cavity]

    def weights(self, persons: Ints) -> Floats:
        return self.layer.within[persons] * self.layer.weight[self.layer.school[persons]]

    @cached_property
    def loglik(self) -> float:
        """What completes the sum of the persons' log-likelihoods under their cavities."""
        whole, school = self.posterior.log_partition, self.layer.school
        total = self.layer.weight @ whole
        for group in range(len(self.levels)):
            for summary, cavity in self.heard(group):
                gaps = cavity.effect.log_partition - whole[school[summary.persons]] - cavity.surplus
                total += self.weights(summary.persons) @ gaps
        return float(total)

    def loading_gradient(self, group: int) -> Floats:
        """(T × K,) in the group's standard F."""
        heard = self.heard(group)
        sums = (c.loading_scores(s.score, s.curvature) @ self.weights(s.persons) for s, c in heard)
        return np.asarray(sum(sums))

    def gradient(self) -> Floats:
        """Through F, in all groups' parameters."""
        groups = ((group, own) for group, own in enumerate(self.levels) if own)
        return np.concatenate(
            [self.loading_gradient(g) @ own.standard_jacobian for g, own in groups]
        )

    def person_scores(self, group: int, batch: Summary) -> Floats:
        """(n, the group's parameters) through F."""
        assert batch.cavity is not None
        scores = batch.cavity.loading_scores(batch.score, batch.curvature)
        return scores.T @ self.of_group(group).standard_jacobian
