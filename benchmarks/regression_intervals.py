"""Bias, standard errors and coverage under --regress and --time, against the population's values.

python benchmarks/regression_intervals.py [RUNS]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import ogive

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from regression_panels import item_values, regression_panel
from visit_panels import visits

PERSONS, WAVES, ITEMS = 1000, 3, 10
Truth = dict[tuple[str, str], np.ndarray]  # by table and column, with NaN for rows to leave out


def totals(theta: np.ndarray) -> tuple[Truth, float]:
    """From a very large draw of θ. Also the unit, which is the first wave's SD."""
    origin, unit, (a, b) = theta[:, 0].mean(), theta[:, 0].std(), item_values(ITEMS)
    return {
        ("population", "mean"): (theta.mean(axis=0) - origin) / unit,
        ("population", "sd"): theta.std(axis=0) / unit,
        ("correlations", "correlation"): np.corrcoef(theta.T)[np.triu_indices(WAVES, 1)],
        ("items", "a"): a * unit,
        ("items", "b"): (b - origin) / unit,
    }, unit


def regression_truth() -> Truth:
    theta = regression_panel(1_000_000, WAVES, items=1)[1]
    truth, unit = totals(theta)
    terms = [[0.3 * w - theta[:, 0].mean(), 0.4 + 0.2 * w, 0.5, 0.3, 0] for w in range(WAVES)]
    truth["regression", "coefficient"] = np.ravel(terms) / unit
    truth["population", "r_squared"] = 1 - 0.64 / theta.var(axis=0)
    return truth


def timed_truth(fit: ogive.Fit) -> Truth:
    """Of `visits`, at the times that this fit reports. Half the persons are in arm 1."""

    def variance(time: np.ndarray) -> np.ndarray:
        return 0.8**2 + 0.5**2 + 0.4**2 + (0.3**2 + 0.1**2) * time**2

    start, times, paths = fit.population["time"][0], fit.population["time"].to_numpy(), fit.paths
    origin, unit, level = 0.4 * start, np.sqrt(variance(start)), np.hypot(0.8, 0.3 * start)
    rate = paths["subgroup"].replace_strict({None: 0.4, "arm = 0": 0.3, "arm = 1": 0.5})
    structure = [level, 0.3, unit * 0.3 * start / level, 0.5, 0.4, np.nan]
    return {
        ("population", "mean"): (0.4 * times - origin) / unit,
        ("population", "sd"): np.sqrt(variance(times)) / unit,
        ("population", "r_squared"): (0.4**2 + (0.1 * times) ** 2) / variance(times),
        ("items", "a"): np.full(ITEMS, 1.3 * unit),
        ("items", "b"): (np.linspace(-0.5, 2, ITEMS) - origin) / unit,
        ("regression", "coefficient"): np.array([-origin, 0, 0.3, 0.4, 0.2]) / unit,
        ("structure", "estimate"): np.array(structure) / unit,
        ("paths", "mean"): ((rate * paths["time"]).to_numpy() - origin) / unit,
    }


def summarise(fits: list[ogive.Fit], truths: list[Truth]) -> pl.DataFrame:
    rows = []
    for table, column in truths[0]:
        values = np.array([truth[table, column] for truth in truths])
        found = np.array([fit.table(table)[column, f"{column}_se"].to_numpy() for fit in fits])
        used = ~np.isnan(values[0]) & ~np.isnan(found[..., 1]).all(axis=0)
        miss, error = (found[..., 0] - values)[:, used], found[:, used, 1]
        spread = miss.std(axis=0, ddof=1)
        rows.append(
            {
                "quantity": f"{table}: {column}",
                "largest bias, in SDs": np.abs(miss.mean(axis=0) / spread).max(),
                "SE / SD": (error.mean(axis=0) / spread).mean(),
                "coverage": (np.abs(miss) < 1.96 * error).mean(),
            }
        )
    return pl.DataFrame(rows)


def main(runs: int) -> None:
    fixed = regression_truth()
    for draw, truth, options in (
        (regression_panel, lambda _: fixed, {"regress": "female + hours + region"}),
        (visits, timed_truth, {"time": "months", "regress": "arm * months + age"}),
    ):
        panels = (draw(PERSONS, WAVES, ITEMS, seed=seed)[0] for seed in range(1, runs + 1))
        fits = [ogive.fit(data, threads=1, repeats="independent", **options) for data in panels]
        print(options, f"{sum(fit.converged for fit in fits)} of {runs} converged")
        with pl.Config(float_precision=3, tbl_rows=20):
            print(summarise(fits, list(map(truth, fits))))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 150)
