"""What every estimator hands over to be made into tables. NaN stands for 'no value'."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ogive.arrays import Flags, Floats
from ogive.engine.likelihood import Expectation
from ogive.estimation.draws import Draws
from ogive.estimation.raters.estimates import RaterEstimates
from ogive.estimation.school_report import SchoolEstimates
from ogive.findings import Finding
from ogive.inference.delta_method import SamplingCovariance
from ogive.model.design import Design
from ogive.model.item_uncertainty import RandomItems, Shrinkage
from ogive.model.item_values import ItemValues
from ogive.model.population.known_regression import KnownRegression


@dataclass(frozen=True)
class VisitEstimates:
    """What real time adds to a group's estimates."""

    times: Floats  # (T,) at which the axes' means and covariances hold
    r_squared: Floats  # (T,)
    keys: list[
        tuple[str | None, int, float]
    ]  # the subgroup, scale and time of each point of `path`
    path: Floats
    persons: Floats  # (4, n, S) see person_terms


@dataclass(frozen=True)
class GroupEstimates:
    """One group, over its T axes and with its n persons in the order of Design.group_persons."""

    mean: Floats  # (T,)
    covariance: Floats  # (T, T)
    theta: Floats  # (n, T)
    theta_se: Floats  # (n, T)
    change_se: Floats  # (n, T) of θ less θ at the group's first wave on the same scale
    shape: Mapping[str, float] = field(default_factory=dict)  # such as df or skewness
    undetermined: Flags | None = None  # (T, T) covariances that were filled in, not estimated
    theta_interval: Floats | None = None  # (2, n, T) from a sampler
    structure: Mapping[str, float] = field(default_factory=dict)  # of a pattern of covariances
    regression: KnownRegression | None = None
    visits: VisitEstimates | None = None
    schools: SchoolEstimates | None = None

    @property
    def rows(self) -> dict[str, int]:
        """How many of each kind it has in SamplingCovariance.groups, in order."""
        axes, terms = len(self.mean), self.regression.coefficients[0] if self.regression else ()
        regressed = axes * bool(self.regression)
        rows = {
            "mean": axes,
            "covariance": axes * (axes + 1) // 2,  # as np.tril_indices has them
            "shape": len(self.shape),
            "structure": len(self.structure),
            "coefficient": regressed * (1 + len(terms)),
            "r_squared": regressed,
            "levels": axes * (axes + 1) * bool(self.schools),
        }
        if self.visits and self.regression:  # of the covariances, only the variances
            own = self.regression.of_visits().size
            rows |= {"covariance": axes, "coefficient": own, "path": len(self.visits.path)}
            rows["change_variance"] = axes  # since the first visit
        return rows


@dataclass(frozen=True)
class Convergence:
    converged: bool
    iterations: int
    criterion: str  # what `distance` measures
    distance: float
    objective: tuple[float, ...] = ()  # after each iteration


@dataclass(frozen=True)
class Estimates:
    items: ItemValues
    groups: tuple[GroupEstimates, ...]  # one for each of Responses.groups, perhaps with no axes
    loglik: float
    free_parameters: int
    convergence: Convergence
    covariance: SamplingCovariance | None = None
    se_method: str | None = None  # in words
    degrees_of_freedom: float = math.inf  # of intervals; finite with clusters
    item_notes: Mapping[int, Finding] = field(default_factory=dict)  # each a phrase, of no subject
    findings: tuple[Finding, ...] = ()
    repeats: str | None = None  # how repeated items were modelled, and why
    draws: Draws | None = None  # from a sampler
    composite: str | None = None  # what `loglik` sums over, if it is not a full likelihood
    effective_parameters: float | None = None  # tr(J⁻¹K), under a sandwich
    ratio_weights: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    integration: str | None = None  # how the likelihood was integrated, in words
    # By a parameter's name, any prior besides those of --prior, in words.
    priors: Mapping[str, str] = field(default_factory=dict)
    held: frozenset[int] = frozenset()  # the items that the weak prior holds unasked
    random_items: RandomItems | None = None
    shrinkage: Shrinkage | None = None  # of those items, under --item-regress
    raters: RaterEstimates | None = None
    expectation: Expectation | None = None  # the last E-step, until it has been screened for drift
    with_all_anchors: "Estimates | None" = None  # if --drift auto released some
    design: Design | None = (
        None  # in place of the job's, once each item names its main factor first
    )

    @property
    def item_se(self) -> ItemValues | None:
        return self.covariance.item_errors(self.items) if self.covariance else None
