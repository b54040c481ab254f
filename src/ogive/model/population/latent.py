"""The --latent option."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from ogive.arrays import Floats
from ogive.errors import InputError
from ogive.model.population.differences import differentiate
from ogive.model.population.end_class import ENDS, EndClass
from ogive.model.population.mixture import Mixture
from ogive.model.population.shape import Shape, log_normal
from ogive.model.population.skew_normal import MOST_SKEWNESS, SkewNormal
from ogive.model.population.student import Student

_MOST_COMPONENTS = 6


@dataclass(frozen=True, eq=False)
class Latent:
    """A non-normal family whose shape is given or free. `free` is the part that a fit estimates."""

    family: Shape
    given: Floats | None = None

    @property
    def start(self) -> Floats:
        return self.family.start if self.given is None else np.empty(0)

    @property
    def end(self) -> str | None:
        """Where a class of persons always answers: floor, ceiling or None."""
        return self.family.end if isinstance(self.family, EndClass) else None

    def raw(self, free: Floats) -> Floats:
        return free if self.given is None else self.given

    def log_prior(self, free: Floats) -> float:
        return self.family.log_prior(free) if self.given is None else 0.0

    def prior_derivatives(self, free: Floats) -> tuple[Floats, Floats]:
        """The log prior's slope, and its curvature, which is minus its Hessian."""
        if self.end and self.given is None:
            # The information in a share is taken as an outer product, and so is that of its prior.
            share = expit(free)
            return 0.5 - share, np.diag(share**2 + (1 - share) ** 2) / 2
        slope, hessian = differentiate(lambda move: np.r_[self.log_prior(free + move)], len(free))
        return slope[0], -hessian[0]

    def values(self, free: Floats) -> dict[str, float]:
        return self.family.values(self.raw(free))

    def jacobian(self, free: Floats) -> Floats:
        """Of `values`, (values, free)."""
        return differentiate(
            lambda move: np.array([*self.values(free + move).values()]), len(free)
        )[0]

    def sharpest(self, free: Floats) -> float:
        """The largest curvature of the log density."""
        return float(self.family.derivatives(np.linspace(-6, 6, 481), self.raw(free))[1].max())

    def log_ratio(self, x: Floats, free: Floats) -> Floats:
        """The log of the density over the normal's, on rows (n, nodes) of evenly spaced points."""
        if self.end:
            return np.zeros(x.shape)
        raw, spacing = self.raw(free), x[:, 1:2] - x[:, :1]
        log = self.family.log_density(x.ravel(), raw).reshape(x.shape)
        # Perfect scores keep a heavy tail's whole mass, so the end nodes stand in for the rest.
        tails = self.family.log_tail(np.abs(x[:, [0, -1]]) + spacing / 2, raw) - np.log(spacing)
        log[:, [0, -1]] = np.logaddexp(log[:, [0, -1]], tails)
        return log - log_normal(x, 1.0)


def parse_latent(text: str) -> Latent | None:
    """None stands for the normal population."""
    name, colon, stated = text.strip().lower().partition(":")
    try:
        numbers = [float(number) for number in stated.split(",")] if colon else []
    except ValueError:
        numbers = [math.nan]
    name = name.strip().replace("_", "-")
    if name == "normal" and not colon:
        return None
    if name not in _FAMILIES:
        raise InputError(f"--latent cannot use {text!r}. Use normal, {', '.join(_FAMILIES)}.")
    build, cure = _FAMILIES[name]
    latent = build(numbers) if all(map(math.isfinite, numbers)) else None
    if latent is None:
        raise InputError(f"--latent cannot use {text!r}. {cure}")
    return latent


def end_of(text: str) -> str | None:
    """The end at which this --latent has a class of persons, if it has one."""
    latent = parse_latent(text)
    return latent.end if latent else None


def _student(numbers: list[float]) -> Latent | None:
    match numbers:
        case []:
            return Latent(Student())
        case [df] if df > 2:
            return Latent(Student(), Student().raw(df))
    return None


def _skew_normal(numbers: list[float]) -> Latent | None:
    match numbers:
        case []:
            return Latent(SkewNormal())
        case [skewness] if abs(skewness) < MOST_SKEWNESS:
            return Latent(SkewNormal(), SkewNormal().raw(skewness))
    return None


def _mixture(numbers: list[float]) -> Latent | None:
    match numbers:
        case []:
            return Latent(Mixture(2))
        case [count] if count in range(2, _MOST_COMPONENTS + 1):
            return Latent(Mixture(int(count)))
        case _ if len(numbers) % 3 == 0:
            share, _, ratio = np.reshape(numbers, (-1, 3)).T
            family = Mixture(len(share) + 1)
            if share.min() > 0 and share.sum() < 1 and ratio.min() > 0:
                return Latent(family, family.raw(*numbers))
    return None


def _end_class(end: str, numbers: list[float]) -> Latent | None:
    match numbers:
        case []:
            return Latent(EndClass(end))
        case [share] if 0 < share < 1:
            return Latent(EndClass(end), EndClass(end).raw(share))
    return None


_FAMILIES: dict[str, tuple[Callable[[list[float]], Latent | None], str]] = {
    "t": (_student, "Write t, or t:4 with degrees of freedom above 2, so that the SD exists."),
    "skew-normal": (
        _skew_normal,
        f"Write skew-normal, or skew-normal:0.6 with a skewness inside ±{MOST_SKEWNESS}.",
    ),
    "mixture": (
        _mixture,
        f"Write mixture; or mixture:3 for a number of components from 2 to {_MOST_COMPONENTS}; "
        "or mixture:0.3,2,1 for the share, gap and SD ratio of each component after the first.",
    ),
    **{
        end: (partial(_end_class, end), f"Write {end}, or {end}:0.3 with a share between 0 and 1.")
        for end in ENDS
    },
}
