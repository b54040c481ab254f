"""The row of model_fit.csv, judged and put in words."""

from typing import Any

from ogive.results.fitted_model import FittedModel
from ogive.results.wording import table_of

CLEAR_MISFIT = 0.01  # a p-value
CLOSE_RMSEA, CLOSE_CFI = 0.06, 0.95  # Hu and Bentler's (1999) limits
MAIN_SHARE, LARGE_SHARE = 0.5, 0.25  # of the misfit
Row = dict[str, Any]


def overall_fit(fit: FittedModel) -> Row | None:
    return None if (table := table_of(fit, "model_fit")) is None else table.row(0, named=True)


def misfits(row: Row) -> bool:
    return bool(row["p"] < CLEAR_MISFIT)


def is_close(row: Row) -> bool:
    return bool(row["rmsea"] <= CLOSE_RMSEA and row["cfi"] >= CLOSE_CFI)


def _pair_share(row: Row) -> float:
    return float((row["repair_gain"] or 0) / (row["value"] - row["df"]))


def is_too_constrained(row: Row) -> bool:
    """Whether most of the misfit is from item parameters that are held equal or fixed."""
    return misfits(row) and (row["constraint_share"] or 0) > max(MAIN_SHARE, _pair_share(row))


def main_cause(row: Row, share: float = MAIN_SHARE) -> tuple[str, str] | None:
    """The pair of items whose dependence is over this share of a misfit that is not small."""
    if not misfits(row) or is_close(row) or is_too_constrained(row):
        return None
    is_cause = _pair_share(row) > share and row["repair_p"] < CLEAR_MISFIT
    return (row["repair_item"], row["repair_other_item"]) if is_cause else None


def in_figures(row: Row) -> str:
    p = "p < 0.001" if row["p"] < 0.001 else f"p = {row['p']:.3f}"
    form = f" ({row['form'].removeprefix('full, ')})" * (row["form"] != "full")
    return (
        f"{row['statistic']}{form} = {row['value']:,.1f} on {row['df']:,} df, {p}; "
        f"RMSEA {row['rmsea']:.3f} (90% interval {row['rmsea_low']:.3f} to "
        f"{row['rmsea_high']:.3f}), CFI {row['cfi']:.3f}, SRMSR {row['srmsr']:.3f}"
    )
