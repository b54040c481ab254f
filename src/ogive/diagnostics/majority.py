"""Whether the anchors that remain are a clear majority of the link, wherever it runs.

Only the belief that most anchors are sound tells drift from growth. So each anchor has one vote,
however steep it is. Those that remain must also carry enough information for their agreement to
mean something.
"""

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Floats, Ints
from ogive.diagnostics.efficient_scores import ItemContrasts, inverse, link_information

_VOTES, _INFORMATION = 0.6, 0.25  # the shares that must remain, in every direction


class Majority:
    def __init__(self, items: list[ItemContrasts], ranks: int, layers: dict[int, Ints]) -> None:
        """`layers` has those that each anchor joins, numbered apart for each scale."""
        self._layers = layers
        votes = np.zeros((1 + max(own.max() for own in layers.values()),) * 2)
        for own in layers.values():
            votes[own[:, None], own] += _laplacian(len(own))
        self._by_votes = _whitener(votes * (1 - _VOTES))
        self._by_information = _whitener(link_information(items, (), ranks) * (1 - _INFORMATION))

    def cost(self, item: ItemContrasts) -> Floats:
        """What releasing it takes, as a share of what may go. The costs of items add."""
        votes = self._by_votes[self._layers[item.item]]
        information = self._by_information[item.ranks]
        return np.asarray(
            block_diag(
                votes.T @ _laplacian(len(votes)) @ votes,
                information.T @ item.lost_information @ information,
            )
        )


def is_bearable(cost: Floats) -> bool:
    return bool(np.linalg.eigvalsh(cost).max(initial=0.0) <= 1 + 1e-6)


def _laplacian(layers: int) -> Floats:
    """Of one anchor: the information on the layers' levels, were each seen with a variance of 1."""
    return np.eye(layers) - 1 / layers


def _whitener(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(inverse(matrix))
    return np.asarray((vectors * np.sqrt(values.clip(0)))[:, values > 1e-12 * values.max()])
