"""Latent regressions of real data against the R package TAM. tam_reference.R made the values."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ogive

TAM = json.loads(Path(__file__).with_name("tam_reference.json").read_text(encoding="utf-8"))
WORDS = {"items": "word*", "regress": "female + C(degree)", "waves": "1"}
SCALES = pl.DataFrame(
    {
        "item": [f"{scale}{number}" for scale in ("sc", "mj") for number in range(1, 5)],
        "dimension": ["first"] * 4 + ["second"] * 4,
    }
)
# The file, the options, and the tolerances of estimates and of the log-likelihood.
CASES = {
    "words_rasch": ("long_gss_wordsum", WORDS | {"model": "rasch"}, 0.001, 0.01),
    "words_2pl": ("long_gss_wordsum", WORDS, 0.001, 0.01),
    "timss_weighted": (
        "timss11_g4_aut",
        {"items": "M*", "regress": "female", "weight": "TOTWGT", "model": "rasch"},
        0.001,
        0.01,
    ),
    # Two scales of four items: expectation propagation against TAM's quadrature.
    "students_two_scales": (
        "students_at",
        {"items": "sc*,mj*", "regress": "urban + female", "model": "rasch", "item_table": SCALES},
        0.001,
        0.1,
    ),
}


def gaps(shared, case):
    """The largest differences from TAM, whose intercepts are 0 and whose 2PL residual SD is 1."""
    file, options, *_ = CASES[case]
    data, expected = pl.read_csv(shared / "data" / f"{file}.csv"), TAM[case]
    if "urban" in data.columns:
        data = data.drop_nulls(["urban", "female"])
    fit = ogive.fit(data, drift="keep", **options)
    variance = np.array(fit.calibration.groups[0].regression.residual_covariance)
    scales = len(variance)
    unit = 1.0 if "model" in options else np.sqrt(variance[0, 0])
    coefficients = fit.regression["coefficient"].to_numpy().reshape(scales, -1) / unit
    scores = fit.scores.filter(pl.col("answered").sum().over("person") > 0)[: 5 * scales]
    theta, error = scores["theta", "theta_se"].to_numpy().T.reshape(2, 5, scales) / unit
    found = {
        "beta": coefficients - coefficients[:, :1] * np.eye(1, coefficients.shape[1]),
        "variance": variance / unit**2,
        "scores": np.stack([theta - coefficients[:, 0], error], axis=2).reshape(5, -1),
        "loglik": fit.loglik,
    }
    return {name: np.abs(value - np.array(expected[name])).max() for name, value in found.items()}


@pytest.mark.parametrize("case", CASES)
def test_a_regression_agrees_with_tam(shared, case):
    found, (*_, tolerance, loglik_tolerance) = gaps(shared, case), CASES[case]
    assert found.pop("loglik") < loglik_tolerance
    assert np.max(list(found.values())) < tolerance
