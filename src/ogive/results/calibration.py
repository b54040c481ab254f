"""A model with every parameter known: all that scoring new data, or simulating it, needs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive.arrays import Floats
from ogive.data.covariates.terms import TermCoding
from ogive.data.responses import Item
from ogive.errors import InputError
from ogive.estimation.estimates import Estimates
from ogive.estimation.school_report import SchoolEstimates
from ogive.inference.heterogeneity import ClusterEffects
from ogive.inference.item_regression import ItemRegression
from ogive.model.design import Design
from ogive.model.item_uncertainty import RandomItems
from ogive.model.population.known_regression import KnownRegression
from ogive.model.population.latent import end_of
from ogive.model.raters import KnownRaters


@dataclass(frozen=True)
class Axis:
    dimension: int  # positions in the calibration's dimensions, waves and items
    wave: int
    items: tuple[int, ...]


@dataclass(frozen=True)
class KnownSchools:
    """A school's effects on one group's axes are the loadings times standard normal variables."""

    loadings: tuple[tuple[float, ...], ...]  # (T, K)
    first_group: int  # of those that schools in common link to this one
    count: int  # the schools of all those groups


@dataclass(frozen=True)
class GroupCalibration:
    persons: int
    axes: tuple[Axis, ...]
    mean: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    shape: dict[str, float] = field(default_factory=dict)
    regression: KnownRegression | None = None  # `mean` and `covariance` stay the totals
    schools: KnownSchools | None = None  # and the regression's residual holds both levels

    @property
    def residual(self) -> Floats:
        """(T, T) the covariance given any covariates."""
        own = self.regression.residual_covariance if self.regression else self.covariance
        return np.reshape(own, (len(self.axes),) * 2)

    def has_coherent_schools(self, nested: str | None) -> bool:
        if self.schools is None or nested is None:
            return self.schools is None and nested is None
        rows, size = self.schools.loadings, len(self.axes)
        if len(rows) != size or len(set(map(len, rows))) > 1 or not 0 < len(rows[0]) <= size:
            return False
        within = self.residual - np.array(rows) @ np.array(rows).T
        return bool(np.isfinite(within).all() and np.linalg.eigvalsh(within)[0] > -1e-6)


@dataclass(frozen=True)
class Calibration:
    items: tuple[Item, ...]  # with the estimates in `fixed`, which is empty for those set aside
    dimensions: tuple[str | None, ...]
    waves: tuple[str | None, ...]  # labels as text
    group_labels: tuple[str | None, ...]
    groups: tuple[GroupCalibration, ...]
    latent: str = "normal"
    coding: TermCoding | None = None  # of the regression's terms
    random_items: RandomItems | None = None
    cluster_effects: tuple[ClusterEffects, ...] = ()  # for each dimension, if items have clusters
    nested: str | None = None  # the column of schools
    reporting: tuple[tuple[float, float], ...] = ()  # for each dimension, origin + unit × θ
    cuts: tuple[float, ...] = ()  # on that scale
    uncoded: tuple[int, ...] = ()  # a table's items whose answers may begin at 0 or at 1
    item_regression: ItemRegression | None = None
    raters: KnownRaters | None = None

    def refuse_raters(self, what: str) -> None:
        if self.raters:
            raise InputError(
                f"A fit with --rater cannot give {what}: that would depend on who rates, and on "
                "how many do. Its items.csv, as a table of parameters, describes one rating by an "
                "average rater, without any halo or effect of a criterion."
            )

    def theta_cuts(self, dimensions: ArrayLike) -> Floats:
        """(n, cuts) in θ, on each of these dimensions."""
        constants = np.array(self.reporting or [(0.0, 1.0)] * len(self.dimensions))
        in_theta = (np.array(self.cuts) - constants[:, :1]) / constants[:, 1:]
        return np.asarray(in_theta[np.asarray(dimensions, int)])

    @property
    def real_time(self) -> str | None:
        """The column of times, if one set of coefficients serves all visits."""
        return self.coding.time if self.coding and self.coding.start is not None else None

    def end_class(self, group: int) -> tuple[str | None, float]:
        """Where a class of a group's persons always answers, floor or ceiling, and its share."""
        end = end_of(self.latent)
        return end, self.groups[group].shape.get(f"{end}_share", 0.0)

    def reach(self, sds: float) -> tuple[float, float]:
        """The range of θ that holds every population to this many SDs."""
        mean = np.concatenate([group.mean for group in self.groups])
        variance = [row[at] for group in self.groups for at, row in enumerate(group.covariance)]
        margin = sds * np.sqrt(variance).clip(0.1)
        return float((mean - margin).min()), float((mean + margin).max())

    def nodes(self, theta: ArrayLike | None) -> Floats:
        """The user's values of θ or, without any, 81 across the populations' range."""
        try:
            nodes = (
                np.linspace(*self.reach(4), 81) if theta is None else np.ravel(theta).astype(float)
            )
        except (TypeError, ValueError):
            nodes = np.zeros(0)
        if not (len(nodes) and np.isfinite(nodes).all()):
            raise InputError("This needs one or more finite values of theta.")
        return nodes


def calibration_of(design: Design, estimates: Estimates, latent: str) -> Calibration:
    responses, values = design.responses, estimates.items
    names = ["a", "c", *(f"b{step + 1}" for step in range(values.b.shape[1])), *values.extras]
    items = []
    for item, model, row in zip(
        responses.items,
        design.models,
        np.column_stack([values.a, values.c, values.b, *values.extras.values()]).tolist(),
        strict=True,
    ):
        fixed = {name: value for name, value in zip(names, row, strict=True) if value == value}
        if len(item.categories) == 2 and "b1" in fixed:
            fixed["b"] = fixed.pop("b1")
        known: dict[str, Any] = {**vars(item), "model": model.name, "fixed": fixed, "note": ""}
        items.append(Item(**known))  # twice as fast as dataclasses.replace
    axes = [
        Axis(int(dimension), int(wave), tuple(design.slot_item[slots].tolist()))
        for dimension, wave, slots in zip(
            design.axis_dimension, design.axis_wave, design.axis_slots, strict=True
        )
    ]
    schools = _known_schools(estimates)
    groups = tuple(
        GroupCalibration(
            int(design.group_sizes[number]),
            tuple(axes[own]),
            tuple(group.mean.tolist()),
            tuple(map(tuple, group.covariance.tolist())),
            dict(group.shape),
            group.regression,
            schools[number],
        )
        for number, (group, own) in enumerate(zip(estimates.groups, design.group_axes, strict=True))
    )
    waves, labels = (
        tuple(None if label is None else str(label) for label in series)
        for series in (responses.waves, responses.groups)
    )
    coding = design.regressors.coding if design.regressors else None
    nested = responses.schools.name if responses.schools else None
    return Calibration(
        tuple(items),
        responses.dimensions,
        waves,
        labels,
        groups,
        latent,
        coding,
        estimates.random_items,
        nested=nested,
        raters=estimates.raters.known if estimates.raters else None,
    )


def _known_schools(estimates: Estimates) -> list[KnownSchools | None]:
    known: list[KnownSchools | None] = [None] * len(estimates.groups)
    own = {at: group.schools for at, group in enumerate(estimates.groups) if group.schools}
    while own:
        first, linked = min(own), dict[int, SchoolEstimates]()
        schools = set(own[first].schools.tolist())
        while more := [at for at in own if not schools.isdisjoint(own[at].schools.tolist())]:
            linked |= {at: own.pop(at) for at in more}
            schools.update(*(linked[at].schools.tolist() for at in more))
        for at, each in linked.items():
            known[at] = KnownSchools(tuple(map(tuple, each.loadings.tolist())), first, len(schools))
    return known
