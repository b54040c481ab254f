"""What one share of the persons takes from the information that known θ would give."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.engine.person_scores import ScoreEntries
from ogive.engine.site_response import SiteResponse
from ogive.inference.coefficients import DenseCoefficients
from ogive.inference.information import Share, normal_information
from ogive.model.model import Model

_SITE_VALUES = 1 << 20  # in a batch


@dataclass(frozen=True, eq=False)
class MissingInformation:
    share: Share
    entries: list[ScoreEntries]  # the persons' scores, for a sandwich
    parameters: Ints  # the share's item parameters
    half: Floats  # with its transpose, it sums to what is missing among those
    border: Floats  # between them and the group's parameters
    group: Floats  # the information in the group's parameters: what is left, not what is missing

    def take_from(self, half: Floats, group: Floats) -> None:
        """`half` (item parameters or more, parameters) plus its transpose will be the information,
        but for each group's own block."""
        own, sign = self.parameters, self.share.sign
        is_first = (own == np.arange(len(own))).all()
        among = (slice(len(own)),) * 2 if is_first else np.ix_(own, own)
        half[among] -= self.half if sign > 0 else -self.half
        half[own, self.share.span] -= sign * self.border
        group += sign * self.group


def missing_information(model: Model, share: Share, sandwich: bool) -> MissingInformation:
    if model.sites.are_many and not model.sites.are_axes:
        return _on_sites(model, share, sandwich)
    return _on_axes(share, sandwich)


def _on_axes(share: Share, sandwich: bool) -> MissingInformation:
    own, first, rank = np.unique(share.scores.parameter, True, True)
    order, entries = np.argsort(first), list[ScoreEntries]()
    place, jacobian, moments = np.argsort(order)[rank], share.jacobian, len(share.jacobian)
    half, border = np.zeros((len(own),) * 2), np.zeros((len(own), jacobian.shape[1]))
    by_column, group = np.zeros((len(place), moments)), np.zeros((moments, moments))
    for terms in share.terms():
        terms.coefficients.add_covariance(terms.coupling, place, half)
        if jacobian.size:
            by_column += terms.coefficients.transposed_times(terms.cross())
            group += terms.moment_information()
        entries += share.entries(terms.batch) if sandwich else []
    np.add.at(border, place, by_column @ jacobian)
    group = jacobian.T @ group @ jacobian
    return MissingInformation(share, entries, own[order], half, border, group)


def _on_sites(model: Model, share: Share, sandwich: bool) -> MissingInformation:
    """Where sites are many. It covers their loadings too."""
    jacobian, entries = share.jacobian, list[ScoreEntries]()
    response = SiteResponse(model, share.part.sites, share.scores, jacobian)
    half, normal = np.zeros((response.size,) * 2), np.zeros((len(jacobian),) * 2)
    room = response.features * (response.size + len(jacobian))
    for batch, polynomials, coefficients in share.projected(max(_SITE_VALUES // room, 4)):
        assert isinstance(coefficients, DenseCoefficients)
        response.add(batch, polynomials, coefficients.values, half)
        coefficients.add_higher(response.place, half)
        normal += normal_information(batch) if jacobian.size else 0.0
        entries += share.entries(batch) if sandwich else []
    items, whole = len(response.parameters), half + half.T
    group = jacobian.T @ normal @ jacobian - whole[items:, items:]
    return MissingInformation(
        share, entries, response.parameters, half[:items, :items], whole[:items, items:], group
    )
