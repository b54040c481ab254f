"""Analyses of plausible values, combined by Rubin's rules."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from ogive.data.labels import split_option
from ogive.data.responses import Responses
from ogive.data.tables.frames import like_input
from ogive.errors import InputError, listing
from ogive.results.columns import numbers, with_error
from ogive.results.row_labels import like_rows

Analysis = Callable[[Any], Mapping[str, tuple[float, float]]]
_KEYS = ["person", "group", "dimension", "wave"]


@dataclass(frozen=True, eq=False)
class PlausibleValues:
    """Draws of θ, with the only covariates that an analysis of them may use."""

    draws: pl.DataFrame  # the keys, then pv1, pv2 ...
    covariates: pl.DataFrame  # those that the population model held, with the same rows
    sampling: pl.DataFrame  # weight and cluster, where the fit had them
    responses: Responses | None = field(default=None, repr=False)
    pandas: bool = False

    @property
    def table(self) -> Any:
        """A row for each person, scale and wave, with the columns pv1, pv2 ..."""
        return like_rows(self.draws, self.responses, self.pandas)

    @property
    def conditioned_on(self) -> tuple[str, ...]:
        return tuple(self.covariates.columns)

    def pool(
        self, analysis: Analysis, covariates: str | Sequence[str] = (), df: float = math.inf
    ) -> Any:
        """Run an analysis on each draw, and combine the results.

        `analysis` gets a frame with person, group, dimension, wave, theta, the `covariates`, and
        any weight and cluster. It returns {term: (estimate, standard error)}. `df` is the degrees
        of freedom that it would have if θ were known.
        """
        names = split_option(covariates)
        if foreign := [name for name in names if name not in self.conditioned_on]:
            raise InputError(
                f"The draws were not conditioned on {listing(foreign)}, so their relation to it is "
                f"biased towards zero. They were conditioned on "
                f"{listing(self.conditioned_on) or 'no covariate'}. Fit again with --group or "
                "--regress naming it, and draw again."
            )
        draws = self.draws.drop(_KEYS)
        if draws.width < 2:
            raise InputError("Pooling needs two plausible values or more. Draw five, or more.")
        base = self.draws.select(_KEYS).with_columns(*self.sampling, *self.covariates.select(names))
        # A person who is drawn into a floor or ceiling class has no θ.
        frames = (base.with_columns(theta=draw).drop_nulls("theta") for draw in draws)
        results = [analysis(like_rows(frame, self.responses, self.pandas)) for frame in frames]
        terms = list(results[0])
        values = np.array([[result[term] for term in terms] for result in results], float)
        if values.ndim != 3 or values.shape[2] != 2:
            raise InputError("The analysis must return {term: (estimate, standard error)}.")
        return like_input(rubin(terms, values[..., 0], values[..., 1], df), self.pandas)


def rubin(terms: list[str], estimates: np.ndarray, errors: np.ndarray, df: float) -> pl.DataFrame:
    """Pool (draws, terms), with Barnard and Rubin's degrees of freedom."""
    count, estimate = len(estimates), estimates.mean(axis=0)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    error = np.sqrt((errors**2).mean(axis=0) + between)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = between / error**2
        observed = df if math.isinf(df) else (df + 1) / (df + 3) * df * (1 - share)
        pooled_df = 1 / (share**2 / (count - 1) + 1 / observed)
        p = 2 * stdtr(pooled_df, -np.abs(estimate / error))
    margin = stdtrit(pooled_df, 0.975) * error
    columns = {"low": estimate - margin, "high": estimate + margin, "df": pooled_df, "p": p}
    return pl.DataFrame(
        [
            pl.Series("term", [str(term) for term in terms]),
            *with_error("estimate", estimate, error),
            *(numbers(name, values) for name, values in columns.items()),
            numbers("measurement_share", share),
        ]
    )
