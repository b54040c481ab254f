"""One scale's chain of links, with linking errors from a jackknife over anchors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.errors import InputError, listing
from ogive.linking.constants import Anchors, Weighting
from ogive.linking.item_curves import are_alike
from ogive.linking.sources import Source


@dataclass(frozen=True, eq=False)
class Link:
    earlier: int  # positions among the chain's sources
    later: int
    anchors: Anchors
    without: dict[str, Floats]  # the line onto the earlier one's own scale, without each anchor


class Chain:
    """Each calibration is linked to the latest earlier one with which it shares anchors."""

    def __init__(
        self, sources: Sequence[Source], scale: str | None, allowed: Collection[str], method: str,
        spread: float,
    ) -> None:  # fmt: skip
        self.scale, self.sources = scale, [source for source in sources if source.on(scale)]
        self.notes: list[str] = []
        self.links = [self._link(at, allowed, method, spread) for at in range(1, len(self.sources))]
        # An anchor that serves in several links is left out of all of them at once.
        first_link = {
            name: at for at, link in reversed(list(enumerate(self.links))) for name in link.without
        }
        self._stratum = np.array(list(first_link.values()), int)
        self.constants = self._composed(None)  # (sources, 2) onto the first one's scale
        self.replicates = np.reshape(
            [self._composed(name) for name in first_link], (-1, len(self.sources), 2)
        )

    def linking_error(self, estimate: Floats, replicates: Floats) -> Floats:
        """Of a function of the constants, from its value and the replicates' (anchors, ...)."""
        variance = np.zeros(estimate.shape)
        for at, link in enumerate(self.links):
            own = replicates[self._stratum == at]
            centre = own.mean(axis=0) if len(own) > 1 else estimate
            variance += (1 - 1 / len(link.without)) * ((own - centre) ** 2).sum(axis=0)
        return np.sqrt(variance)

    def _composed(self, left_out: str | None) -> Floats:
        constants = np.tile([1.0, 0.0], (len(self.sources), 1))
        for link in self.links:
            slope, intercept = constants[link.earlier]
            constants[link.later] = slope * link.without.get(left_out or "", link.anchors.line)
            constants[link.later, 1] += intercept
        return constants

    def _link(self, later: int, allowed: Collection[str], method: str, spread: float) -> Link:
        name, own = self.sources[later].name, self.sources[later].on(self.scale)
        where = "" if self.scale is None else f" on scale {self.scale}"
        for earlier in reversed(range(later)):
            source = self.sources[earlier]
            theirs = source.on(self.scale)
            shared = [item for item in own if item in theirs and item in allowed]
            unlike = {item: None for item in shared if not are_alike(theirs[item], own[item])}
            names = [item for item in shared if item not in unlike]
            if unlike:
                self.notes.append(
                    f"Not anchors of {name} and {source.name}, since their categories, models or "
                    f"the signs of their slopes differ: {listing(unlike)}."
                )
            if names:
                break
        else:
            raise InputError(
                f"{name} shares no usable anchor{where} with an earlier calibration. Give a "
                "repeated item the same name and categories in each, and check --anchors."
            )
        weighting = Weighting(*source.moments(self.scale), spread)
        old, new = ([items[item] for item in names] for items in (theirs, own))
        anchors = Anchors(old, new, weighting, method)
        if not np.isfinite(anchors.line).all():
            raise InputError(
                f"The anchors of {name}{where} ({listing(names)}) do not differ in difficulty, so "
                f"{method} finds no slope. Use --method stocking-lord."
            )
        without = anchors.lines_without_each()
        if not np.isfinite(without).all():
            self.notes.append(f"{name} has too few anchors{where} for a linking error.")
        return Link(earlier, later, anchors, dict(zip(names, without, strict=True)))
