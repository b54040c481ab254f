"""The sum on one form that is equivalent to each sum on another, as in Kolen and Brennan."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from ogive.arrays import Floats
from ogive.forms.form import STEP, Form
from ogive.linking.record import POPULATION, Gradient
from ogive.results.calibration import Calibration
from ogive.scoring.prior import prior_of

_STANDARD = np.sinh(np.linspace(-10, 10, 201))  # far enough for the flattest curves to level out
_NORMAL = ndtri(np.arange(0.5, 200) / 200)  # equally likely values
_NORMAL /= _NORMAL.std()
_HALVINGS = 36
_NEGLIGIBLE = 1e-9  # of a point


class Equivalents:
    """Both forms count from 0. The population is that on axis `at` of a group."""

    def __init__(self, form: Form, onto: Form, group: int, at: int) -> None:
        self._forms, self._group, self._at = (form, onto), group, at
        self._raw = np.arange(form.top + 1.0)
        self._theta, self._mass = self._population(form.known)
        # The two ends of the form's rise, and between them the θ of each sum that it passes.
        self._inside, self._points = self._roots()
        self._expected = np.array([each.expected(self._points) for each in self._forms])
        rises = [
            f.expected(self._points + 1e-4) - f.expected(self._points - 1e-4) for f in self._forms
        ]
        self._ratio = rises[1][1:-1] / rises[0][1:-1].clip(1e-300)
        self._shares = np.concatenate([f.sums(self._theta) @ self._mass for f in self._forms])

    @cached_property
    def values(self) -> Floats:
        """(2, sums) by true scores and by observed scores."""
        return self._equated(self._expected, self._shares)

    def gradient(self) -> Gradient:
        """Of the values, in each parameter of the items and in the population's mean and SD."""
        found: Gradient = {}
        spans = np.s_[: len(self._raw)], np.s_[len(self._raw) :]
        for side, (form, span) in enumerate(zip(self._forms, spans, strict=True)):
            for key, rise, shift in form.changes(self._points, self._theta, self._mass):
                expected, shares = self._expected.copy(), self._shares.copy()
                expected[side] += rise
                shares[span] += shift
                change = (self._equated(expected, shares) - self.values) / STEP
                found[key] = found.get(key, 0.0) + change  # an anchor is in both forms
        for name, steps in {"mean": (STEP, 0.0), "sd": (0.0, STEP)}.items():
            known = self._moved(*steps)
            theta, mass = self._population(known)
            forms = [Form(known, form.axis, form.items) for form in self._forms]
            expected = np.array([form.expected(self._points) for form in forms])
            shares = np.concatenate([form.sums(theta) @ mass for form in forms])
            found[POPULATION, name] = (self._equated(expected, shares) - self.values) / STEP
        return found

    def _population(self, known: Calibration) -> tuple[Floats, Floats]:
        return prior_of(known, self._group).marginal(self._at, nodes=321, reach=8.0)

    def _moved(self, shift: float, widening: float) -> Calibration:
        known, at = self._forms[0].known, self._at
        group = known.groups[self._group]
        mean, covariance = np.array(group.mean), np.array(group.covariance)
        factors = np.ones(len(mean))
        mean[at] += shift
        factors[at] += widening / max(np.sqrt(covariance[at, at]), 1e-6)
        rows = tuple(map(tuple, covariance * np.outer(factors, factors)))
        moved = replace(group, mean=tuple(mean), covariance=rows)
        return replace(known, groups=tuple(moved if g is group else g for g in known.groups))

    def _roots(self) -> tuple[np.ndarray, Floats]:
        form, grid = self._forms[0], self._mass @ self._theta + _STANDARD
        curve, middle = form.expected(grid), len(grid) // 2
        # A negative slope can turn the curve round, far from the population.
        falls = np.flatnonzero(np.diff(curve) < -_NEGLIGIBLE)
        first = falls[falls < middle].max(initial=-1) + 1
        last = falls[falls >= middle].min(initial=len(grid) - 1)
        grid, curve = grid[first : last + 1], curve[first : last + 1]
        inside = (self._raw > curve[0] + _NEGLIGIBLE) & (self._raw < curve[-1] - _NEGLIGIBLE)
        if not inside.any():
            return inside, grid[[0, -1]]
        above = np.searchsorted(curve, self._raw[inside])
        low, high = grid[above - 1], grid[above]
        for _ in range(_HALVINGS):
            half = (low + high) / 2
            is_short = form.expected(half) < self._raw[inside]
            low, high = np.where(is_short, half, low), np.where(is_short, high, half)
        return inside, np.r_[grid[0], (low + high) / 2, grid[-1]]

    def _equated(self, expected: Floats, shares: Floats) -> Floats:
        """From both forms' expected sums at the points, and their distributions end to end."""
        (own, other), raw, top = expected, self._raw, self._forms[1].top
        # No θ gives a sum below chance. Those lie on a line from 0, as Kolen proposed.
        true = np.interp(raw, [0, own[0], own[-1], raw[-1]], [0, other[0], other[-1], top])
        true[self._inside] = other[1:-1] - self._ratio * (own[1:-1] - raw[self._inside])
        true[[0, -1]] = 0, top
        mine, theirs = self._distributions(shares)
        return np.array([true, _with_rank(theirs, *_tails(mine))])

    def _distributions(self, shares: Floats) -> list[Floats]:
        """Of both forms' sums, with any class at the floor or ceiling."""
        end, in_class = self._forms[0].known.end_class(self._group)
        sides = np.split((1 - in_class) * shares + 1e-300, [len(self._raw)])
        for side, form in zip(sides, self._forms, strict=True):
            side[form.ends[int(end == "ceiling")]] += in_class
        return sides

    def errors(self, variances: Floats) -> Floats:
        """The values' errors, from their variances by the delta method.

        An observed score is a broken line in its rank, whose slope jumps at every half point. So
        its error is turned into that of the rank's log odds, and carried along the whole line.
        """
        (true, observed), (own, other) = (
            np.sqrt(variances.clip(0)),
            self._distributions(self._shares),
        )
        below, above = _tails(own)
        density = other[np.floor(self.values[1] + 0.5).astype(int).clip(0, len(other) - 1)]
        odds = np.exp(_NORMAL[:, None] * (observed * density / (below * above)).clip(0, 10))
        total = below * odds + above
        return np.array([true, _with_rank(other, below * odds / total, above / total).std(axis=0)])


def _tails(shares: Floats) -> tuple[Floats, Floats]:
    """The shares below and above each sum, with half of its own in each."""
    return shares.cumsum() - shares / 2, shares[::-1].cumsum()[::-1] - shares / 2


def _with_rank(shares: Floats, below: Floats, above: Floats) -> Floats:
    """The scores with these tails, where each sum is spread over ± 1/2."""
    edges = np.arange(len(shares) + 1) - 0.5
    # Ranks near 1 have lost their digits, so the upper half counts from the top.
    from_above = np.interp(above, np.r_[0, shares[::-1].cumsum()], edges[::-1])
    from_below = np.interp(below, np.r_[0, shares.cumsum()], edges)
    return np.asarray(np.where(below < 0.5, from_below, from_above))
