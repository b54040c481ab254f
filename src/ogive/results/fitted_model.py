"""What a fit leaves: all that saving, scoring, simulating, linking and diagnosing take."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from ogive.estimation.estimates import Convergence, Estimates
from ogive.findings import Finding
from ogive.model.design import Design
from ogive.model.identification import Identification
from ogive.options import Options
from ogive.results.calibration import Calibration
from ogive.results.joint_covariance import JointCovariance, LazyCovariance
from ogive.results.lazy_tables import Diagnostics

NO_ANSWERS = "A table of parameters has no persons and no estimates. Score answers, or fit them."


@dataclass(frozen=True)
class Facts:
    """The figures that describe a fit as a whole."""

    loglik: float | None
    free_parameters: int
    persons: int
    answers: int
    standard_errors: str | None  # how they were computed
    convergence: Convergence
    findings: tuple[Finding, ...]
    options: dict[str, Any]
    _: KW_ONLY
    aic: float | None = None
    bic: float | None = None
    composite: str | None = None  # what loglik, aic and bic sum over, if not a full likelihood
    effective_parameters: float | None = None  # tr(J⁻¹K), under a sandwich
    # Of the χ² terms in a likelihood ratio against each smaller model, under a sandwich.
    ratio_weights: dict[str, tuple[float, ...]] = field(default_factory=dict)
    group_leverage: float = 0.0  # the share of its variance that a sandwich misses in one group
    data_digest: str = ""
    repeats: str | None = None  # how repeated items were modelled, and why
    integration: str | None = None  # how the likelihood was integrated
    data_name: str | None = None  # of the files, without their folders


@dataclass(frozen=True, eq=False)
class Analysis:
    """The data and working results behind a fit. They are not saved."""

    options: Options
    design: Design
    identification: Identification
    estimates: Estimates


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A model's specification, values and covariance. Its tables are Polars frames."""

    facts: Facts
    calibration: Calibration
    tables: Mapping[str, pl.DataFrame]
    pandas: bool = False
    analysis: Analysis | None = None
    sampling: JointCovariance | LazyCovariance | None = None  # of the free parameters

    @property
    def is_bank(self) -> bool:
        """Whether it is a table of parameters, which has no persons and a stated population."""
        return "bank" in self.facts.options

    @property
    def converged(self) -> bool:
        return self.facts.convergence.converged

    @property
    def convergence(self) -> Convergence:
        return self.facts.convergence

    @property
    def loglik(self) -> float | None:
        """The marginal log-likelihood, without any prior."""
        return self.facts.loglik

    @property
    def aic(self) -> float | None:
        """In its composite form if `facts.composite` is set, as is the BIC."""
        return self.facts.aic

    @property
    def bic(self) -> float | None:
        return self.facts.bic

    @property
    def axis_keys(self) -> pl.DataFrame:
        """The group, dimension and wave of each axis."""
        return self.tables["population"].select("group", "dimension", "wave")

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Those that are among its tables. A Fit also computes them."""
        return Diagnostics(self.tables, None)
