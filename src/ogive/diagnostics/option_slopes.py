"""A nominal item's parameters as Bock wrote them: a slope and an intercept for each option."""

from itertools import compress

import numpy as np
import polars as pl

from ogive.arrays import Floats
from ogive.inference.delta_method import SamplingCovariance, root
from ogive.model.items.nominal import option_lines
from ogive.results.calibration import Calibration

_STEP = 1e-6
_NUMBERS = ("slope", "slope_se", "intercept", "intercept_se")
_SCHEMA = {"item": pl.String, "option": pl.String, **dict.fromkeys(_NUMBERS, pl.Float64)}


def with_option_slopes(
    options: pl.DataFrame, known: Calibration, covariance: SamplingCovariance | None
) -> pl.DataFrame:
    """Slopes, like intercepts, sum to 0 over the chosen options. They are on the first scale."""
    blocks = covariance.items if covariance else ()
    errors = {at: own for k in blocks for at, own in zip(k.items.tolist(), k.values, strict=True)}
    rows, given = [], set(options.filter(pl.col("n") > 0)["item", "option"].rows())
    for at, item in enumerate(known.items):
        if not (item.is_nominal and item.fixed):
            continue
        steps = range(1, len(item.categories))
        names = ["a", *(f"b{k}" for k in steps), *(f"s{k}" for k in steps[:-1])]
        values, size = np.array([item.fixed[name] for name in names]), len(names)
        chosen = [(item.name, option) in given for option in item.categories]
        if not any(chosen):
            continue
        lines = _centred_lines(values, chosen)
        moves = (
            np.array([_centred_lines(values + h, chosen) - lines for h in _STEP * np.eye(size)])
            / _STEP
        )
        own = errors[at][:size, :size] if at in errors else np.zeros((size, size))
        error = root(np.einsum("ilk,ij,jlk->lk", moves, own, moves))
        columns = compress(item.categories, chosen), lines[0], error[0], lines[1], error[1]
        rows += [(item.name, *row) for row in zip(*columns, strict=True)]
    if not rows:
        return options
    table = pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None)
    return options.join(table, ["item", "option"], "left", maintain_order="left")


def _centred_lines(values: Floats, chosen: list[bool]) -> Floats:
    """(2, chosen categories) from a, the b and the s."""
    lines = np.array(option_lines(values[0], *np.split(values[1:], [len(values) // 2])))[:, chosen]
    return np.asarray(lines - lines.mean(axis=1, keepdims=True))
