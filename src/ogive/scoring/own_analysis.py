"""A user's own analysis of plausible values, run on each draw under any weights."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.data.responses import Responses
from ogive.errors import InputError, listing
from ogive.results.row_labels import like_rows

Analysis = Callable[[Any], Mapping[str, float | tuple[float, float]]]
_ABSENT = (
    "The frame has {}. Name other columns in `covariates`. An analysis by school needs a fit with "
    "--nested; one that takes `cluster` only for its errors needs own_errors=True."
)


class OwnAnalysis:
    def __init__(
        self, analysis: Analysis, frame: pl.DataFrame, responses: Responses, pandas: bool
    ) -> None:
        self._analysis, self._pandas = analysis, pandas
        # Labelling the rows for pandas may reorder them.
        self._frame = like_rows(frame.with_columns(theta=pl.int_range(pl.len())), responses, pandas)
        self._order = self._frame["theta"].to_numpy()
        self.terms: list[str] = []

    def results(self, theta: Floats, weight: Floats) -> tuple[Floats, Floats | None]:
        """From the draws (rows, draws), the estimates and any errors, each (draws, terms)."""
        given = self._frame.assign if self._pandas else self._frame.with_columns
        frames = (given(theta=draw[self._order], weight=weight[self._order]) for draw in theta.T)
        if np.isnan(theta).any():  # one who is drawn into a floor or ceiling class has no θ
            frames = (
                own.dropna(subset="theta") if self._pandas else own.drop_nans("theta")
                for own in frames
            )
        try:
            results = list(map(self._analysis, frames))
        except (KeyError, pl.exceptions.ColumnNotFoundError) as error:
            error.add_note(_ABSENT.format(listing(self._frame.columns, 12)))
            raise
        try:
            self.terms = self.terms or list(results[0].keys())
            values = np.array([[result[term] for term in self.terms] for result in results], float)
        except (AttributeError, KeyError, TypeError, ValueError):
            values = np.zeros(0)
        if not values.size or values.shape[2:] not in ((), (2,)):
            raise InputError(
                "The analysis must return {term: estimate} or {term: (estimate, standard error)}, "
                "with the same terms each time."
            )
        return (values, None) if values.ndim == 2 else (values[..., 0], values[..., 1])

    def refuse_unweighted(self, theta: Floats, weight: Floats, estimates: Floats) -> None:
        """Its estimates would describe the sample, and no replicate could move them."""
        other = weight * np.random.default_rng(0).uniform(0.2, 5, len(weight))
        if np.allclose(
            self.results(theta[:, :1], other)[0], estimates[:1], 1e-10, 0, equal_nan=True
        ):
            raise InputError(
                "The analysis does not use the column `weight`, through which pool applies the "
                "sampling design and finds the errors. Weight it, or use the draws' means, shares, "
                "quantiles or regression. If it allows for the design itself, pass own_errors=True."
            )
