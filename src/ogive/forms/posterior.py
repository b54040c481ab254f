"""One person's posterior in one wave, with none of the preparation that many persons repay.

Answers that depend on the same combination of scales share a site, whose likelihood is tabulated on
a grid. One site is integrated exactly, and several by expectation propagation.
"""

from collections.abc import Callable

import numpy as np

from ogive.arrays import Floats

_STANDARD = np.linspace(-1, 1, 113)
_REACH, _LATER_REACH = 7.0, 14.0  # in SDs of the prior, and of a posterior that needs a new grid
_MOST_GRIDS, _MOST_SWEEPS, _SETTLED = 6, 30, 1e-4


def posterior(
    mean: Floats, covariance: Floats, sites: Floats, tabulate: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """Its mean and covariance, from the prior's. `sites` (sites, scales) are the combinations, and
    `tabulate` gives their log-likelihoods at points (sites, nodes)."""
    centre, sd = along(sites, mean, covariance)
    reach = _REACH * sd
    for _ in range(_MOST_GRIDS):
        grid = centre[:, None] + reach[:, None] * _STANDARD
        found = _propagated(mean, covariance, sites, grid, tabulate(grid))
        (middle, sd), spacing = along(sites, *found), grid[:, 1] - grid[:, 0]
        if ((sd > 0.8 * spacing) & (np.abs(middle - centre) + 5 * sd < reach)).all():
            break
        centre, reach = middle, _LATER_REACH * np.maximum(sd, spacing / 4)
    return found


def along(directions: Floats, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """The mean and SD of each combination of the scales."""
    variance = ((directions @ covariance) * directions).sum(axis=1)
    return directions @ mean, np.sqrt(np.maximum(variance, 1e-16))


def _propagated(
    mean: Floats, covariance: Floats, sites: Floats, grid: Floats, loglik: Floats
) -> tuple[Floats, Floats]:
    # Each site stands for exp(pull × x − precision × x² / 2).
    precision, pull = np.zeros((2, len(sites)))
    for _ in range(_MOST_SWEEPS if len(sites) > 1 else 1):
        largest = 0.0
        for at, (site, nodes) in enumerate(zip(sites, grid, strict=True)):
            shared = covariance @ site
            level, variance = site @ mean, site @ shared
            if variance < 1e-14 or 1 / variance <= precision[at]:
                continue  # nothing is left to learn, or the rest make no distribution yet
            gap = nodes - level
            log = (
                loglik[at]
                - gap**2 / (2 * variance)
                - nodes * (pull[at] - precision[at] / 2 * nodes)
            )
            mass = np.exp(log - log.max())
            mass /= mass.sum()
            shift = mass @ gap
            spread = max(mass @ (gap - shift) ** 2, (nodes[1] - nodes[0]) ** 2 / 16)
            precision[at] += 1 / spread - 1 / variance
            pull[at] += (level + shift) / spread - level / variance
            mean = mean + shared * shift / variance
            covariance = covariance - np.outer(shared, shared) * (variance - spread) / variance**2
            largest = max(largest, abs(shift) / variance**0.5, abs(spread / variance - 1))
        if largest < _SETTLED:
            break
    return mean, covariance
