"""One scale's chain of links, with linking errors from a jackknife over anchors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ogive.arrays import Flags, Floats
from ogive.data.responses import NOMINAL
from ogive.errors import InputError, listing
from ogive.findings import Finding
from ogive.linking.constants import Anchors, Weighting
from ogive.linking.item_curves import are_alike
from ogive.linking.lookalikes import lookalikes
from ogive.linking.sources import Source


@dataclass(frozen=True)
class LinkOptions:
    """What the user asks of every link."""

    allowed: Collection[str]  # the items that may be anchors
    named: bool  # by --anchors, so they serve however they look
    method: str
    spread: float


@dataclass(frozen=True, eq=False)
class Link:
    earlier: int  # positions among the chain's sources
    later: int
    shared: Anchors  # with any that were left out for looking like different questions
    flagged: Flags  # (shared,) those that look so
    line: Floats  # onto the earlier one's own scale
    without: dict[str, Floats]  # the line without each anchor


class LinkChain:
    """Each calibration is linked to the latest earlier one with which it shares anchors."""

    def __init__(self, sources: Sequence[Source], scale: str | None, choice: LinkOptions) -> None:
        self._choice = choice
        self.scale, self.sources = scale, [source for source in sources if source.on(scale)]
        self.notes: list[Finding] = []
        self.links = [self._link(at) for at in range(1, len(self.sources))]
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
            constants[link.later] = slope * link.without.get(left_out or "", link.line)
            constants[link.later, 1] += intercept
        return constants

    def repeated(self, later: int) -> set[str]:
        """The items of a calibration that are the same questions as in an earlier one."""
        if not later:
            return set()
        link, own = self.links[later - 1], self.sources[later]
        crossed = (name for name, item in own.items.items() if item.is_crossed)
        found = {*link.without, *(n for n in crossed if n in self.sources[link.earlier].items)}
        # An item may also return from a calibration other than the one that it is linked to.
        for earlier in set(range(later)) - {link.earlier}:
            if names := [name for name in self._shared(earlier, later)[0] if name not in found]:
                line = self.constants[later] - [0, self.constants[earlier, 1]]
                line /= self.constants[earlier, 0]
                apart = lookalikes(self.sources[earlier], own, names, self.scale, line)
                found.update(compress(names, ~apart))
        return found

    def _shared(self, earlier: int, later: int) -> tuple[list[str], list[str]]:
        """The allowed names in both calibrations whose curves can be matched, and the others."""
        theirs, own = (self.sources[at].on(self.scale) for at in (earlier, later))
        shared = (name for name in own if name in theirs and name in self._choice.allowed)
        alike = {name: are_alike(theirs[name], own[name]) for name in shared}
        return [name for name in alike if alike[name]], [name for name in alike if not alike[name]]

    def _link(self, later: int) -> Link:
        own, method = self.sources[later], self._choice.method
        where = "" if self.scale is None else f" on scale {self.scale}"
        for earlier in reversed(range(later)):
            source, (names, unlike) = self.sources[earlier], self._shared(earlier, later)
            if nominal := [name for name in unlike if own.items[name].model == NOMINAL]:
                text = (
                    f"Links match expected scores, which the nominal items {listing(nominal)} "
                    f"lack. To use them as anchors, fit the data of {own.name} with the items.csv "
                    f"of {source.name} as --item-table."
                )
                if not names:
                    raise InputError(text)
                self.notes.append(Finding.warning("not_anchors", text, nominal))
            if unlike := [name for name in unlike if name not in nominal]:
                self.notes.append(
                    Finding.warning(
                        "not_anchors",
                        f"Not anchors of {own.name} and {source.name}, since their categories, "
                        f"models or the signs of their slopes differ: {listing(unlike)}.",
                        unlike,
                    )
                )
            if names:
                break
        else:
            raise InputError(
                f"{own.name} shares no usable anchor{where} with an earlier calibration. Give a "
                "repeated item the same name and categories in each, and check --anchors. An item "
                "that measures two scales, as all do under --factors, is no anchor for either."
            )
        weighting = Weighting(*source.moments(self.scale), self._choice.spread)

        def anchors_of(names: list[str]) -> Anchors:
            old, new = ([each.items[name] for name in names] for each in (source, own))
            return Anchors(old, new, weighting, method)

        flagged = self._flagged(source, own, names)
        used = names if self._choice.named else list(compress(names, ~flagged))
        anchors = anchors_of(used)
        if not np.isfinite(anchors.line).all():
            raise InputError(
                f"The anchors of {own.name}{where} ({listing(used)}) do not differ in difficulty, "
                f"so {method} finds no slope. Use --method stocking-lord."
            )
        without = anchors.lines_without_each()
        if not np.isfinite(without).all():
            self.notes.append(
                Finding.warning(
                    "thin_link", f"{own.name} has too few anchors{where} for a linking error."
                )
            )
        lines = dict(zip(used, without, strict=True))
        return Link(earlier, later, anchors_of(names), flagged, anchors.line, lines)

    def _flagged(self, earlier: Source, later: Source, names: list[str]) -> Flags:
        flagged = lookalikes(earlier, later, names, self.scale)
        if not flagged.any():
            return flagged
        problem = (
            f"{listing(compress(names, flagged))} look like different questions in {earlier.name} "
            f"and {later.name}: their keys differ, or their curves lie far apart."
        )
        cure = "Name the items that are truly the same with --anchors"
        if self._choice.named:
            self.notes.append(
                Finding.serious(
                    "lookalikes",
                    f"{problem} They are anchors as asked: leave them out with --ignore.",
                )
            )
        elif flagged.mean() > 0.5:
            raise InputError(f"{problem} That is most of the shared names. {cure}.")
        else:
            self.notes.append(
                Finding.warning(
                    "lookalikes",
                    f"{problem} They are left out of the link. {cure}, as others may agree by "
                    "chance.",
                )
            )
        return flagged
