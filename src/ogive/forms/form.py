"""The sum score of a set of items along one axis, and how it moves with their parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ogive.arrays import Floats
from ogive.data.responses import Item
from ogive.results.calibration import Calibration
from ogive.scoring.bank import Bank
from ogive.scoring.margins import Margins
from ogive.scoring.sum_scores import (
    add_items,
    chosen_answers,
    find_testlets,
    refuse_nominal,
    without_each,
)

STEP = 1e-6  # of the numerical derivatives


class Form:
    """Each item counts from 0 along its answer scale."""

    def __init__(self, known: Calibration, axis: int, items: Sequence[Item]) -> None:
        refuse_nominal(items)
        self.known, self.axis, self.items = known, axis, items
        self._slots = np.arange(len(items))
        self._margins = Margins(known, Bank(items), np.full(len(items), axis), self._slots)
        self._chosen = list(map(chosen_answers, items))
        self.top = sum(len(own) - 1 for own in self._chosen)
        # The least and the most that the model allows.
        self.ends = np.sum([np.flatnonzero(own)[[0, -1]] for own in self._chosen], axis=0)

    def expected(self, theta: Floats) -> Floats:
        """The test characteristic curve."""
        curves = self._margins.bank.probabilities(self._margins.row, theta)
        scores = (np.flatnonzero(own) @ p for own, p in zip(self._chosen, curves, strict=True))
        return np.asarray(sum(scores))

    def sums(self, theta: Floats) -> Floats:
        """The distribution of the sum at each θ, (sums, nodes)."""
        parts = [sums for _, sums in self._testlets(theta)]
        return add_items(parts[0], parts[1:])

    def _testlets(self, theta: Floats) -> Iterator[tuple[list[Item], Floats]]:
        for testlet in find_testlets(self._margins, self._slots, theta):
            spread = []
            for slot, curves in zip(testlet.members, testlet.curves, strict=True):
                spread.append(np.zeros((len(self._chosen[slot]), curves.shape[1])))
                spread[-1][self._chosen[slot]] = curves
            yield [self.items[at] for at in testlet.members], testlet._replace(curves=spread).sums()

    def changes(
        self, points: Floats, theta: Floats, mass: Floats
    ) -> Iterator[tuple[tuple[str, str], Floats, Floats]]:
        """For a STEP in each item's each parameter: the change in the expected sum at `points`, and
        in the distribution of the sum in a population with `mass` at `theta`."""
        testlets, sums = zip(*self._testlets(theta), strict=True)
        for items, rest in zip(testlets, without_each(mass[None], sums), strict=True):
            before = Form(self.known, self.axis, items)
            expected, given = before.expected(points), before.sums(theta)
            total = np.add.outer(np.arange(len(rest)), np.arange(len(given))).ravel()
            for item in items:
                for name, value in item.fixed.items():
                    moved = replace(item, fixed={**item.fixed, name: value + STEP})
                    after = Form(self.known, self.axis, [moved if i is item else i for i in items])
                    shift = np.bincount(total, (rest @ (after.sums(theta) - given).T).ravel())
                    yield (item.name, name), after.expected(points) - expected, shift.astype(float)
