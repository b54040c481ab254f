"""Persons in schools, from a fit with --nested."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.results.calibration import Calibration, GroupCalibration


def draw_schools(
    known: Calibration, sizes: Ints, rng: np.random.Generator
) -> Iterator[tuple[GroupCalibration, Ints | None, Floats | float]]:
    """For each group of these sizes: its population within a school, and each person's school and
    its effect (n, T). Schools keep the fit's mean size, and groups that shared them still do."""
    drawn: dict[int, tuple[int, Floats]] = {}
    growth, named = sizes.sum() / sum(group.persons for group in known.groups), 0
    for group, size in zip(known.groups, sizes.tolist(), strict=True):
        if (own := group.schools) is None:
            yield group, None, 0.0
            continue
        loadings = np.array(own.loadings)
        if own.first_group not in drawn:
            count = max(1, round(own.count * growth))
            drawn[own.first_group] = named, rng.standard_normal((count, loadings.shape[1]))
            named += count
        first, effects = drawn[own.first_group]
        school = np.arange(size) * len(effects) // max(size, 1)
        within = np.array(group.covariance) - loadings @ loadings.T
        inner = replace(group, covariance=tuple(map(tuple, within.tolist())))
        yield inner, first + school + 1, effects[school] @ loadings.T
