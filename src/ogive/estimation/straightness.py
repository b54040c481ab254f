"""Under real time, a score test that a straight mean path suits the data."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from ogive.arrays import Floats
from ogive.engine.likelihood import Expectation
from ogive.engine.part import Part, PatternTable, PersonBlock
from ogive.errors import listing
from ogive.findings import Finding

_LEVEL = 0.001
_MATTERS = 0.02  # χ² for each person: with huge samples no path is straight


def curved_paths(expectation: Expectation) -> Iterator[Finding]:
    """Tests the square and cube of time, by the persons' own scores, freed of the coefficients'.

    Allowing for the items' scores too could only raise the statistic.
    """
    design, sd = expectation.point.model.design, expectation.point.sd
    if not (design.regressors and design.has_real_time):
        return
    coding = design.regressors.coding
    factors = (f for term in coding.terms for f in term.factors)
    timed = [f for f in factors if f.column.casefold() == str(coding.time).casefold()]
    if any(f.knots or {step for step, _ in f.steps} - {"+", "*"} for f in timed):
        return
    traits = [axes for axes in design.scale_axes if not design.specific_axes[axes[0]]]
    size = len(coding.terms) + 4

    def products(part: Part, block: PersonBlock, table: PatternTable) -> Floats:
        sums, visits = np.zeros((len(traits), size, size)), design.visits(part.group)
        assert visits is not None
        for batch in part.batches(block, table, False):
            rows, score = design.row_in_group[batch.persons], batch.score / sd[part.axes]
            powers = visits.times[rows][..., None] ** [2, 3]
            columns = np.concatenate([visits.terms[rows] - visits.centre, powers], axis=2)
            for total, axes in zip(sums, traits, strict=True):
                if (own := np.isin(part.axes, axes)).any():
                    scores = (score[:, None, own] @ columns[:, visits.wave[own]])[:, 0]
                    scores = np.c_[scores * batch.weight[:, None], np.ones(len(rows))]
                    total += scores.T @ scores
        return sums

    curved = []
    for axes, sums in zip(traits, expectation.tables.sum_over_persons(products), strict=True):
        norm = np.sqrt(sums.diagonal()[:-1]) + 1e-100
        among, total = sums[:-1, :-1] / np.outer(norm, norm), sums[-1, :-1] / norm
        every, fitted = (
            total[own] @ np.linalg.lstsq(among[own, own], total[own], 1e-10)[0]
            for own in (slice(None), slice(-2))
        )
        if chdtrc(2, every - fitted) < _LEVEL and every - fitted > _MATTERS * sums[-1, -1]:
            curved.append(design.scale_name(axes[0]))
    if curved:
        where = f" in {listing(curved)}" * (len(traits) > 1)
        yield Finding.serious(
            "curved_path",
            f"The mean path is not straight{where}, which can distort slopes and "
            f"items. Write bs({coding.time}, 4) for {coding.time} in --regress.",
        )
