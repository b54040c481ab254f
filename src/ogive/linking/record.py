"""link.json: which items each calibration had, and the errors of the linked parameters.

All is on the first scale. There an error in a calibration's constants is a small stretch and shift,
θ + stretch × θ + shift, and these add up along a chain.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from ogive.arrays import Floats
from ogive.data.responses import REPEAT_SD
from ogive.errors import InputError
from ogive.linking.chain import Link, LinkChain
from ogive.linking.constants import BY_MOMENTS, Anchors, Weighting, expected_scores
from ogive.linking.exchange.parameters import Parameters
from ogive.linking.item_curves import moved
from ogive.linking.sources import Source
from ogive.model.items.registry import present_extras
from ogive.results.joint_covariance import JointCovariance, SavedCovariance

RECORD = "link.json"
POPULATION = ""  # in place of an item's name, which is never empty
Gradient = dict[tuple[str, str], Floats]  # by item and parameter
_STEP = 1e-6


@dataclass(frozen=True)
class LinkedErrors:
    """Of one calibration's free item parameters."""

    parameters: tuple[tuple[str, str], ...]  # the item as the calibration names it, and a, b ...
    covariance: SavedCovariance
    # (calibrations × 2, parameters) the derivatives of every stretch and shift
    influence: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class LinkedCalibration:
    name: str
    mean: float
    sd: float
    items: dict[str, str]  # from their own names to those in items.csv
    listed: tuple[str, ...]  # those whose values there are this calibration's
    errors: LinkedErrors | None


@dataclass(frozen=True)
class LinkedScale:
    dimension: str | None
    calibrations: tuple[LinkedCalibration, ...]
    jackknife: tuple[tuple[float, ...], ...] | None  # the covariance of the stretches and shifts

    def variances(
        self, gradient: Gradient, values: Mapping[tuple[str, str], float], population: int
    ) -> tuple[Floats, Floats]:
        """Of a function of the linked parameters: from the sampling of persons, and of anchors.

        Either is NaN where it is not known. `population` is the calibration whose persons count.
        """
        shape = next(iter(gradient.values())).shape
        owner = {c.items[name]: at for at, c in enumerate(self.calibrations) for name in c.listed}
        by_constants = np.zeros((len(self.calibrations), 2, np.prod(shape)))
        for (item, name), slope in gradient.items():
            value = values[item, name]
            rates = (value, 0) if name == "sd" else (-value, 0) if name == "a" else (0, 0)
            rates = (value, 1) if name == "mean" or name[0] == "b" else rates
            at = population if item == POPULATION else owner.get(item, 0)
            by_constants[at] += np.outer(rates, slope)
        pulls = by_constants.reshape(2 * len(self.calibrations), -1)
        sampling = np.zeros(pulls.shape[1])
        for own in self.calibrations:
            if own.errors is None:
                sampling += np.nan
                continue
            keys, listed = own.errors.parameters, set(own.listed)
            slopes = np.array(own.errors.influence).T @ pulls
            for row, (item, name) in enumerate(keys):
                if item in listed and (own.items[item], name) in gradient:
                    slopes[row] += gradient[own.items[item], name].ravel()
            rows = np.arange(len(keys))
            joint = JointCovariance.opened(own.errors.covariance, len(keys))
            sampling += (slopes * (joint.entries(rows[:, None], rows) @ slopes)).sum(axis=0)
        anchors = np.full((len(pulls),) * 2, np.nan if self.jackknife is None else self.jackknife)
        return sampling.reshape(shape), (pulls * (anchors @ pulls)).sum(axis=0).reshape(shape)


_RECORD = TypeAdapter(tuple[LinkedScale, ...])


@dataclass(frozen=True, eq=False)
class LinkRecord:
    """Worked out on first use."""

    chains: Sequence[LinkChain]
    items: pl.DataFrame
    method: str
    spread: float

    @cached_property
    def scales(self) -> tuple[LinkedScale, ...]:
        return tuple(map(self._scale, self.chains))

    def write(self, file: BinaryIO) -> None:
        file.write(_RECORD.dump_json(self.scales))

    def _scale(self, chain: LinkChain) -> LinkedScale:
        sources, lines = chain.sources, chain.constants
        moments = [np.array(source.moments(chain.scale)) for source in sources]
        moments = [line[0] * own + [line[1], 0] for own, line in zip(moments, lines, strict=True)]
        found = [
            _covariance(s, chain.scale, line[0]) for s, line in zip(sources, lines, strict=True)
        ]
        is_known = None not in found
        influence = [np.zeros((len(sources), 2, len(own[0]) if own else 0)) for own in found]
        for link in chain.links if is_known else ():
            for each in influence:
                each[link.later] = each[link.earlier]
            weighting = Weighting(moments[link.earlier][0], moments[link.earlier][1], self.spread)
            for at, key, slopes in _derivatives(chain, link, weighting, self.method):
                if (own := found[at]) and key in own[0]:
                    influence[at][link.later, :, own[0][key]] += slopes

        calibrations: list[LinkedCalibration] = []
        for at, (source, own) in enumerate(zip(sources, found, strict=True)):
            rows = set(self.items.filter(note=f"from {source.name}")["item"])
            earlier = [*calibrations, *(calibrations[k.earlier] for k in chain.links[at - 1 : at])]
            names = {name: to for each in earlier for name, to in each.items.items()}
            listed = {n: to for n in source.on(chain.scale)
                      for to in (n, f"{n}@{source.name}") if to in rows}  # fmt: skip
            names = {n: listed.get(n) or names.get(n, n) for n in source.on(chain.scale)}
            pulls = tuple(map(tuple, np.vstack(list(influence[at])).tolist()))
            errors = LinkedErrors(tuple(own[0]), own[1], pulls) if own and is_known else None
            mean, sd = moments[at].tolist()
            calibrations.append(LinkedCalibration(source.name, mean, sd, names, (*listed,), errors))
        return LinkedScale(chain.scale, tuple(calibrations), _jackknife(chain))


def read_record(path: Path) -> tuple[LinkedScale, ...]:
    try:
        scales = _RECORD.validate_json(path.read_bytes())
        for scale in scales:  # a trial finds any parts that do not fit each other
            scale.variances({(POPULATION, "sd"): np.ones(1)}, {(POPULATION, "sd"): 1.0}, 0)
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"{path} is damaged. Restore it, or run ogive link again.") from error
    return scales


def _covariance(
    source: Source, scale: str | None, slope: float
) -> tuple[dict[tuple[str, str], int], SavedCovariance] | None:
    """Its free item parameters by position, and their covariance. None unless that is whole."""
    items = source.on(scale)
    if not (source.fit and source.fit.sampling) or any(item.further for item in items.values()):
        return None
    free = source.fit.tables["parameters"].filter("free").with_row_index()
    free = free.filter(pl.col("owner").is_in(list(items)), kind="item").drop_nulls("value_se")
    rows, joint = free["index"].to_numpy().astype(int), source.fit.sampling.bounded
    if len(set(joint.block[rows])) > 1:
        return None
    units = np.array([{"a": 1 / slope, "b": slope}.get(name[0], 1.0) for name in free["name"]])
    one, other = np.tril_indices(len(rows))
    lower = joint.entries(rows[one], rows[other]) * units[one] * units[other]
    keys = {key: at for at, key in enumerate(free.select("owner", "name").rows())}
    return keys, JointCovariance.packed(np.zeros(len(rows), int), lower).saved()


def _jackknife(chain: LinkChain) -> tuple[tuple[float, ...], ...] | None:
    if not chain.links or not np.isfinite(chain.replicates).all():
        return None
    moves = chain.replicates - chain.constants
    moves[..., 0] /= chain.constants[:, 0]
    moves[..., 1] -= chain.constants[:, 1] * moves[..., 0]
    flat = moves.reshape(len(moves), -1, 1)
    zero = np.zeros((flat.shape[1],) * 2)
    plus, minus = (chain.linking_error(zero, flat + sign * flat.mT) ** 2 for sign in (1, -1))
    return tuple(map(tuple, ((plus - minus) / 4).tolist()))


class _Matched(Anchors):
    """Anchors that are on one scale already."""

    def line_after(self, changed: "_Matched") -> Floats:
        """(anchors, 2) the change of the line if one anchor alone were as in `changed`."""
        if self._method in BY_MOMENTS:
            total = self._terms.sum(axis=1, keepdims=True)
            after = self._match_moments(total + changed._terms - self._terms)
            return after - self._match_moments(total)
        # One step of Gauss and Newton's method.
        free, same = np.eye(2)[int(self._same_unit) :], np.array([1.0, 0.0])
        gaps = np.array([changed._gaps(same), *(self._gaps(same + _STEP * step) for step in free)])
        gaps -= self._gaps(same)
        if self._method == "haebara":
            rows = gaps.reshape(*gaps.shape[:2], -1)
            pull, by_line = (rows[1:] * rows[0]).sum(axis=2), rows[1:].reshape(len(free), -1)
        else:
            by_line = expected_scores(gaps[1:].sum(axis=1))
            pull = by_line @ expected_scores(gaps[0]).T
        return np.asarray(-_STEP * np.linalg.solve(by_line @ by_line.T, pull).T @ free)


def _derivatives(
    chain: LinkChain, link: Link, weighting: Weighting, method: str
) -> Iterator[tuple[int, tuple[str, str], Floats]]:
    """Of the link's stretch and shift, in each parameter of an anchor in either calibration."""
    places = link.earlier, link.later
    sides = [
        [moved(chain.sources[at].items[name], chain.constants[at]) for name in link.without]
        for at in places
    ]
    anchors = _Matched(sides[0], sides[1], weighting, method)
    for side, at in enumerate(places):
        nudged = [dict(_nudged(item)) for item in sides[side]]
        for name in dict.fromkeys(name for own in nudged for name in own):
            both = list(sides)
            both[side] = [own.get(name, i) for own, i in zip(nudged, sides[side], strict=True)]
            slopes = anchors.line_after(_Matched(both[0], both[1], weighting, method)) / _STEP
            yield from ((at, (i, name), own) for i, own in zip(link.without, slopes, strict=True))


def _nudged(item: Parameters) -> Iterator[tuple[str, Parameters]]:
    yield "a", replace(item, a=item.a + _STEP)
    for step in range(len(item.b)):
        b = [value + _STEP * (at == step) for at, value in enumerate(item.b)]
        yield "b" if len(b) == 1 else f"b{step + 1}", replace(item, b=b)
    for name, value in present_extras(item.extras).items():
        yield name, replace(item, extras={**item.extras, name: value + _STEP})
    if item.repeat_sd:
        yield REPEAT_SD, replace(item, repeat_sd=item.repeat_sd + _STEP)
