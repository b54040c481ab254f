"""What schools add to the Hessian that Louis's identity gives with every cavity held still.

Write u for the linear and quadratic terms of a school's effect, orthonormal under its posterior.
For each person let B be the derivative of their score in their cavity's coefficients of u, and T
the covariance of u under the cavity times their likelihood. Keeping the terms converged adds
bᵀM⁻¹b − Σ w BᵀT⁻¹B, where b = Σ w T⁻¹B and M = I + Σ w (T⁻¹ − I) over the school's persons.
B, T and the rows of F come from integrating each batch again with its cavities slightly moved.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.engine.batch import Batch
from ogive.engine.cavities import Cavity, Normals, inverted, times
from ogive.engine.likelihood import Expectation
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.engine.person_scores import PersonScores
from ogive.engine.schools import SchoolPass
from ogive.errors import InputError

_STEP = 1e-4
_BATCH_VALUES = 1 << 19
_MOST_VALUES = 300_000_000  # schools × terms × parameters

Sums = tuple[Ints, Floats, Floats]  # some schools, with their shares of b and of M − I


def school_hessian(expectation: Expectation, schools: SchoolPass) -> Floats:
    """(parameters, parameters), in the engine's."""
    model, layer, tables = expectation.point.model, schools.layer, expectation.tables
    scores, terms = PersonScores(expectation), _terms(layer.effects)
    if len(layer.weight) * terms * model.size > _MOST_VALUES:
        raise InputError(
            f"Standard errors under --nested would need too much memory for {len(layer.weight):,} "
            f"units and {model.size:,} parameters. Fit fewer waves or scales, or pass --no-se."
        )

    def visit(task: tuple[Part, PersonBlock, PatternTable]) -> tuple[Floats, list[Sums]]:
        part, block, table = task
        own, sums = np.zeros((model.size,) * 2), []
        for batch in part.batches(
            block, table, True, max(32, _BATCH_VALUES // (terms * model.size))
        ):
            response = _Response(schools, scores, part, batch)
            response.add_loadings(own, model.spans[part.group])
            sums.append(response.add_cavities(own))
        return own, sums

    hessian = np.zeros((model.size,) * 2)
    pull = np.zeros((len(layer.weight), terms, model.size))
    stiffness = np.tile(np.eye(terms), (len(layer.weight), 1, 1))
    for own, sums in tables.likelihood.workers.map(visit, tables.blocks):
        hessian += own
        for rows, b, excess in sums:
            pull[rows, : b.shape[1]] += b
            stiffness[rows, : b.shape[1], : b.shape[1]] += excess
    solved = layer.weight[:, None, None] * np.linalg.inv(stiffness) @ pull
    hessian += np.tensordot(pull, solved, ([0, 1], [0, 1]))
    for group, (levels, span) in enumerate(zip(schools.levels, model.spans, strict=True)):
        if levels:
            gradient = schools.loading_gradient(group).reshape(levels.loadings.shape)
            hessian[span, span] += levels.hessian_term(gradient)
    return (hessian + hessian.T) / 2


def _terms(effects: int) -> int:
    return effects * (effects + 3) // 2


def _directions(posterior: Normals) -> Iterator[tuple[Normals, Normals]]:
    """For each of u, the term exp(u), and what reads u's coefficient off another term."""
    root = np.asarray(np.linalg.cholesky(posterior.covariance.T)).T  # its rows are directions
    inverse, mean = times(root, posterior.precision), posterior.mean

    def product(one: Floats, other: Floats) -> Floats:
        return np.asarray(one[:, None] * other + other[:, None] * one)

    for at, own in enumerate(root):
        yield Normals(0 * root, inverse[at]), Normals(-own[:, None] * mean, own)
    for one, other in zip(*np.tril_indices(len(root)), strict=True):
        size = 0.5**0.5 if one == other else 1.0
        precision = -size * product(inverse[one], inverse[other])
        reader = -size / 2 * product(root[one], root[other])
        yield Normals(precision, times(precision, mean)), Normals(reader, 0 * mean)


class _Response:
    """One batch's."""

    def __init__(self, schools: SchoolPass, scores: PersonScores, part: Part, batch: Batch) -> None:
        assert batch.cavity is not None
        self._schools, self._persons, self._part = schools, scores, part
        self._batch, self._cavity, self._scores = batch, batch.cavity, scores.dense(part, batch)
        self._weights = np.empty_like(batch.weights)

    def _moved(self, cavity: Cavity) -> tuple[Batch, Floats]:
        """The batch under another cavity, and its scores (n, parameters) there."""
        own = self._batch
        moved = replace(
            own, cavity=cavity, weights=self._weights, memory=own.memory.copy(),
            loglik=own.loglik.copy(), score=own.score.copy(), curvature=own.curvature.copy(),
        )  # fmt: skip
        self._part.integrator.integrate(moved, np.arange(len(own.weight)), True)
        return moved, self._persons.dense(self._part, moved)

    def add_loadings(self, hessian: Floats, span: slice) -> None:
        """The second derivatives that involve F, of which only the symmetric part counts."""
        levels, batch = self._schools.of_group(self._part.group), self._batch
        jacobian, loadings = levels.standard_jacobian, self._cavity.loadings
        for move in levels.structure.moves:
            # Central differences, since F's information is a small difference of large terms.
            row = np.zeros(len(hessian))
            for sign in (1, -1):
                cavity = Cavity(loadings + sign * _STEP * move, self._cavity.effect)
                moved, scores = self._moved(cavity)
                within = cavity.loading_scores(moved.score, moved.curvature) @ batch.weight
                row += sign * (batch.weight @ scores) / _STEP
                row[span] -= sign * within @ jacobian / (2 * _STEP)  # or F with F would count twice
            hessian[span] += np.outer(move.ravel() @ jacobian, row)

    def add_cavities(self, hessian: Floats) -> Sums:
        """The persons' own term. Returns their shares of the schools'."""
        batch, layer, effect = self._batch, self._schools.layer, self._cavity.effect
        posterior = self._schools.posterior.of(layer.school[batch.persons], len(effect.shift))
        directions = list(_directions(posterior))
        before = self._cavity.terms(batch.score, batch.curvature)
        slopes = np.empty((len(batch.weight), len(directions), len(hessian)))
        covariance = np.empty((len(directions), len(directions), len(batch.weight)))
        for at, (term, _) in enumerate(directions):
            step = Normals(_STEP * term.precision, _STEP * term.shift)
            cavity = Cavity(self._cavity.loadings, effect + step)
            moved, scores = self._moved(cavity)
            slopes[:, at] = (scores - self._scores) / _STEP
            change = cavity.terms(moved.score, moved.curvature) - before
            covariance[at] = [
                (reader.precision * change.precision).sum(axis=(0, 1))
                + (reader.shift * change.shift).sum(axis=0)
                for _, reader in directions
            ]
        identity = np.eye(len(directions))[:, :, None]
        inverse = inverted(identity + (covariance + covariance.swapaxes(0, 1)) / (2 * _STEP))[0]
        solved = np.ascontiguousarray(inverse.T) @ slopes
        hessian -= np.tensordot(slopes * batch.weight[:, None, None], solved, ([0, 1], [0, 1]))
        rows, pull = layer.by_school(batch.persons, solved)
        return rows, pull, layer.by_school(batch.persons, (inverse - identity).T)[1]
