"""Whether the anchors that remain are a clear majority of the link, wherever it runs.

Only the belief that most anchors are sound tells drift from growth. So each anchor has one vote,
however steep it is. Those that remain must also carry enough information for their agreement to
mean something.
"""

from collections.abc import Collection

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.diagnostics.item_contrasts import whitener
from ogive.diagnostics.link import AnchorLink, LinkInverse

_VOTES, _INFORMATION = 0.6, 0.25  # the shares that must remain, in every direction


class Majority:
    def __init__(self, link: AnchorLink, layers: dict[int, Ints]) -> None:
        """`layers` has those that each anchor joins, numbered apart for each scale."""
        self._layers = layers
        votes = np.zeros((1 + max(own.max() for own in layers.values()),) * 2)
        for own in layers.values():
            votes[own[:, None], own] += _laplacian(len(own))
        self._by_votes = whitener(votes * (1 - _VOTES))
        self._link, self._inverse = link, LinkInverse(link, ())
        self._costs: dict[int, tuple[Floats, Floats]] = {}

    def bears(self, items: Collection[int]) -> bool:
        """Whether they can all be released."""
        roots = map(np.hstack, zip(*map(self._cost, items), strict=True))
        products = (own @ own.T if len(own) < own.shape[1] else own.T @ own for own in roots)
        return all(np.linalg.eigvalsh(own).max(initial=0.0) <= 1 + 1e-6 for own in products)

    def _cost(self, item: int) -> tuple[Floats, Floats]:
        """Roots of the votes and information that it takes, as shares of what may go."""
        if item not in self._costs:
            votes = self._by_votes[self._layers[item]]
            information = self._inverse.times(self._link.lost(item), 0.5)
            self._costs[item] = (
                (votes - votes.mean(axis=0)).T,
                information / (1 - _INFORMATION) ** 0.5,
            )
        return self._costs[item]


def _laplacian(layers: int) -> Floats:
    """Of one anchor: the information on the layers' levels, were each seen with a variance of 1."""
    return np.eye(layers) - 1 / layers
