"""M2 and C2: the residual margins' quadratic form, less what the parameters could absorb.

See Maydeu-Olivares and Joe (2005) for M2, and Cai and Monroe (2014) for C2.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import csr_array

from ogive.arrays import Floats, Ints
from ogive.diagnostics.overall.directions import directions
from ogive.diagnostics.overall.margins import GroupMargins
from ogive.diagnostics.remarks import NotApplicable
from ogive.engine.person_scores import ScoreEntries
from ogive.inference.unit_scores import UnitScores
from ogive.results.fitted_model import Analysis

_MOST_PARAMETERS, _MOST_UNITS, _FEWEST_UNITS = 3000, 500, 8
_NULL = 1e-11  # an eigenvalue of the directions' correlations below this is a redundancy


@dataclass(frozen=True, eq=False)
class _Whitened:
    """One group's share, in units in which its residuals are independent with variance 1."""

    margins: GroupMargins
    factor: Floats  # (M, M) of their covariance
    residuals: Floats  # (M,)
    directions: Floats  # (M, its parameters)
    parameters: Ints  # their places among all


def _orthonormal(information: Floats, most: int) -> Floats:
    """(parameters, rank) combinations whose directions are orthonormal."""
    size = np.sqrt(information.diagonal())
    size = np.where(size > 1e-9, size, np.inf)
    values, vectors = np.linalg.eigh(information / np.outer(size, size))
    first = len(values) - min(int((values > _NULL).sum()), most)
    return np.asarray(vectors[:, first:] / np.sqrt(values[first:]) / size[:, None])


class QuadraticForm:
    def __init__(self, groups: list[GroupMargins], analysis: Analysis) -> None:
        self._groups, place = list[_Whitened](), dict[Hashable, int]()
        for margins in groups:
            columns, covariance = directions(margins, analysis), margins.covariance()
            covariance[np.diag_indices(margins.size)] *= 1 + 1e-10
            factor = cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
            both = np.array([margins.residuals(), *columns.values()]).T
            both = solve_triangular(factor, both, lower=True, check_finite=False)
            at = np.array([place.setdefault(label, len(place)) for label in columns], int)
            self._groups.append(_Whitened(margins, factor, both[:, 0], both[:, 1:], at))
            if len(place) > _MOST_PARAMETERS:
                raise NotApplicable(
                    f"The groups' margins depend on over {_MOST_PARAMETERS:,} parameters. "
                    "Fit fewer groups at a time."
                )
        information, score = np.zeros((len(place),) * 2), np.zeros(len(place))
        for own in self._groups:
            information[np.ix_(own.parameters, own.parameters)] += own.directions.T @ own.directions
            score[own.parameters] += own.residuals @ own.directions
        self._basis = _orthonormal(information, analysis.estimates.free_parameters)
        step = self._basis @ (score @ self._basis)
        self._left = [own.residuals - own.directions @ step[own.parameters] for own in self._groups]
        self.value = float(sum(own @ own for own in self._left))
        self.df = sum(margins.size for margins in groups) - self._basis.shape[1]

    def moments_under_design(self, seed: int) -> tuple[float, float]:
        """The form's mean and half its variance under the model, from the sampling units.

        Products between different units estimate the variance without bias, however many margins
        there are (Chen and Qin 2010).
        """
        responses, rng = (
            self._groups[0].margins.variables.design.responses,
            np.random.default_rng(seed),
        )
        products, absorbed, fold = np.zeros(()), np.zeros(()), None
        for own in self._groups:
            margins, units = own.margins, UnitScores(responses, own.margins.size)
            persons = margins.variables.design.group_persons[margins.variables.group]
            for rows in margins.chunks:
                values = margins.contributions(rows).T
                person, margin = np.indices(values.shape, np.int32).reshape(2, -1)
                units.add([ScoreEntries(persons[rows][person], margin, values.ravel())])
            sums = units.matrix()
            if fold is None:  # random sums of units have the same expected products
                count = sums.shape[0]
                signs = rng.choice([-1.0, 1.0], count) if count > _MOST_UNITS else np.ones(count)
                fold = csr_array((signs, (rng.permutation(count) % _MOST_UNITS, np.arange(count))))
            dense: Floats = sums if isinstance(sums, np.ndarray) else sums.toarray()
            folded = np.asarray(fold @ dense, float).T
            white = solve_triangular(own.factor, folded, lower=True)
            products = products + white.T @ white
            absorbed = absorbed + white.T @ own.directions @ self._basis[own.parameters]
        if (freedom := units.degrees_of_freedom) < _FEWEST_UNITS:
            raise NotApplicable("The sample has too few clusters or replicates for a test of fit.")
        gram = np.asarray(products - np.inner(absorbed, absorbed))
        between = gram[~np.eye(len(gram), dtype=bool)]
        mean, spread = float(gram.trace()), float(between.var() * len(gram) ** 2)
        # No form with this mean varies less than a scaled χ², and the mean is itself estimated.
        return mean, max(spread, mean**2 / self.df) * (1 + 1 / min(freedom, len(gram)))

    def without_constraints(self) -> tuple[float, int]:
        """The form and its degrees of freedom if each item had its own slopes and thresholds in
        each group and wave. This is one linear step."""
        value, df = 0.0, 0
        for own, left in zip(self._groups, self._left, strict=True):
            by_item = own.margins.derivatives[0]
            edges = np.cumsum([0, *(found.shape[1] for _, found in by_item)])
            columns = np.zeros((own.margins.size, edges[-1]))
            for (rows, found), first in zip(by_item, edges, strict=False):
                columns[rows, first : first + found.shape[1]] = found
            columns = solve_triangular(own.factor, columns, lower=True, check_finite=False)
            columns = np.c_[columns, own.directions]
            basis = _orthonormal(columns.T @ columns, len(left))
            value += float(left @ left - ((left @ columns @ basis) ** 2).sum())
            df += len(left) - basis.shape[1]
        return value, df

    def gains(self) -> dict[tuple[int, int], float]:
        """For pairs of items, how far the form would fall if they had a factor of their own.

        These are modification indices, negative where the pair covaries less than expected, once
        both items run the same way.
        """
        design = self._groups[0].margins.variables.design
        count, keys = len(design.used), []
        for own in self._groups:
            variables, pairs = own.margins.variables, own.margins.pairs
            low, high = np.sort(design.item_source[variables.item[pairs]], axis=0)
            keys.append(np.where(np.equal(*variables.wave[pairs]), low * count + high, -1))
        named = np.setdiff1d(np.concatenate(keys), -1)
        score, information = np.zeros((2, len(named)))
        absorbed = np.zeros((len(named), self._basis.shape[1]))
        for own, key, left in zip(self._groups, keys, self._left, strict=True):
            at = np.flatnonzero(key >= 0)
            place = np.searchsorted(named, key[at]), np.arange(len(at))
            member = csr_array((np.ones(len(at)), place), (len(named), len(at)))
            moves = np.asarray(member @ own.margins.shared_factors(at).T)
            whitened = solve_triangular(own.factor, moves.T, lower=True, check_finite=False).T
            score += whitened @ left
            information += (whitened**2).sum(axis=1)
            absorbed += whitened @ own.directions @ self._basis[own.parameters]
        left = information - (absorbed**2).sum(axis=1)
        gain = score * np.abs(score) / np.where(left > 1e-6 * information, left, np.inf)
        return {
            divmod(key, count): own for key, own in zip(named.tolist(), gain.tolist(), strict=True)
        }
