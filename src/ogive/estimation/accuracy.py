"""On a long test of right and wrong, θ must follow accuracy.

With few persons, free slopes can give the scale to another trait that the answers show more
strongly, such as a leaning towards yes.
"""

import numpy as np

from ogive.compute.statistics import cross_products
from ogive.estimation.objective import Objective
from ogive.findings import Finding
from ogive.model.item_strata import taper
from ogive.model.model import Point

_FEWEST_ANSWERS = 40  # from each person
_LEAST_CORRELATION, _LEAST_RELIABILITY = 0.9, 0.3
KEPT_ALIKE = Finding.warning(
    "second_trait",
    "Something other than accuracy, such as a leaning towards one answer, sets the persons apart "
    "more strongly. So that θ still follows accuracy, the slopes were held close together, and say "
    "little. A scale for each kind of item would show both traits.",
)


def leaves_accuracy(position: Objective, start: Point) -> bool:
    """Whether on some axis the scores disagree with those under the equal slopes at `start`."""
    design = start.model.design
    distribution, records = position.prior.distribution, design.group_sizes[design.axis_group].sum()
    if not (
        distribution
        and distribution.draws_slopes
        and start.model.sites.are_axes
        and design.responses.wave_factor is None
        and design.categories[design.used].max() == 2
        and design.copies @ (design.answered * (taper(design) > 0)) >= _FEWEST_ANSWERS * records
    ):
        return False
    likelihood = position.expectation.tables.likelihood
    fitted, plain = position.expectation.posteriors, likelihood.evaluate(start).posteriors
    for (theta, _, _), (accuracy, error, _) in zip(fitted.scores, plain.scores, strict=True):
        for own in np.dstack([theta**0, theta, accuracy, error]).swapaxes(0, 1):
            sums = cross_products(likelihood.workers, own, own)
            spread = sums - np.outer(sums[0], sums[0]) / sums[0, 0]
            # The plain score's own noise lowers the correlation too.
            noise = sums[3, 3] * (1 - sums[3, 3] / sums[0, 0])
            reliability = 1 - noise / (spread[2, 2] + 1e-100)
            least = _LEAST_CORRELATION * np.sqrt(spread[1, 1] * spread[2, 2] * max(reliability, 0))
            if reliability > _LEAST_RELIABILITY and sums[0, 0] > 5 and spread[1, 2] < least:
                return True
    return False
