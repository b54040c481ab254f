"""item_fit.csv"""

import numpy as np
import polars as pl
from scipy.special import chdtrc

from ogive.arrays import Floats
from ogive.data.coding.option_order import category_scores
from ogive.data.tallies import moments
from ogive.diagnostics.discoveries import LEVEL, q_values
from ogive.diagnostics.mean_squares import posterior_mean_squares
from ogive.diagnostics.residuals import Residuals, mean_squares
from ogive.diagnostics.unequal_weights import weighted_p, weighting_effect
from ogive.model.averaging import flattening
from ogive.model.respondents import EVEN_SHARE, Respondents
from ogive.results.columns import item_names, numbers
from ogive.scoring.posteriors import Sample

WEAK_SLOPE = 0.3  # per SD of those who answered
HIGH_INFIT = 1.3
LARGE_RMSD, VISIBLE_RMSD = 0.1, 0.05
_CLEARLY = 2.5  # standard errors
_LEAST_FOR_CURVE = 10  # answers
_LEAST_FOR_INFIT = 40  # summed variance; with less, chance alone can give a high infit


def slope_strength(sample: Sample) -> Floats:
    """(items,) each slope per SD of its respondents, times the root of its number of steps."""
    design, bank = sample.design, sample.bank
    respondents = Respondents(design, design.slot_counts.sum(axis=1))
    variance = respondents.average(sample.moments[1] ** 2, EVEN_SHARE)
    strength = bank.slope * np.sqrt(variance * bank.top.clip(0)) / flattening(bank.effect_sd)
    # A nominal item runs no way. Its strength is the gap between its furthest options.
    for at in (at for at, item in enumerate(bank.items) if item.fixed and item.is_nominal):
        scores = category_scores([bank.items[at]], bank.top[at] + 1)
        strength[at] = abs(strength[at]) * np.ptp(scores) / np.sqrt(bank.top[at])
    return np.where(bank.crossed, np.nan, strength)  # one loading of several says little


def item_fit(sample: Sample, residuals: Residuals, curves: Floats, by_sum: Floats) -> pl.DataFrame:
    """`curves` is Bands.rmsd. `by_sum` holds the sums of S-X², zero where it does not apply."""
    design, point = sample.design, sample.expectation.point
    free = np.zeros(len(design.used))
    for block in point.model.items.blocks:
        own = block.own.diagonal(0, 1, 2)[:, : block.width - block.has_effect]
        free[block.items] = own.sum(axis=1).round()
    df = np.where(by_sum[1] > free, by_sum[1] - free, np.nan)
    statistic = np.where(df > 0, by_sum[0], np.nan)
    p = chdtrc(df, statistic)
    q, rmsd, noise = q_values(p), curves[0], curves[1] * weighting_effect(design) ** 0.5
    squares, strength = posterior_mean_squares(sample.expectation), slope_strength(sample)

    unit_slope = np.array([model.unit_slope for model in design.models])
    # A slope that was drawn towards the others' can leave a sound, flat item noisy.
    random = sample.calibration.random_items
    infit_counts = unit_slope | ~random.drawn if random else True
    # With a handful of passes, or of failures, a slope of 1 can be fitted as 0.
    sd = moments(np.arange(design.totals.shape[1], dtype=float), design.totals)[1]
    is_told = (1 - strength) * sd * np.sqrt(design.answered / sample.bank.top.clip(1)) > _CLEARLY
    flags = {
        "reversed": strength <= -WEAK_SLOPE,
        "weak": (np.abs(strength) < WEAK_SLOPE) & ~unit_slope & is_told,
        "noisy": (squares.infit > HIGH_INFIT)
        & (residuals.item_variance >= _LEAST_FOR_INFIT)
        & infit_counts,
        "off curve": (rmsd > noise.clip(LARGE_RMSD)) & (design.answered >= _LEAST_FOR_CURVE)
        | (rmsd > VISIBLE_RMSD) & (q_values(weighted_p(design, statistic, df)) < LEVEL),
    }
    raised = np.array(list(flags.values())).T.tolist()
    words = [", ".join(word for word, up in zip(flags, row, strict=True) if up) for row in raised]
    columns = [
        item_names(design, np.arange(len(free))),
        pl.Series("n", design.answered),
        *map(numbers, squares._fields, squares),
        *map(numbers, ("infit_eap", "outfit_eap"), mean_squares(residuals.by_item)),
        numbers("rmsd", rmsd),
        numbers("s_x2", statistic),
        numbers("s_x2_df", df).cast(pl.Int64),
        pl.Series("s_x2_n", by_sum[2].astype(np.int64)),
        numbers("s_x2_p", p),
        numbers("s_x2_q", q),
        pl.Series("flag", [word or None for word in words], pl.String),
    ]
    return pl.DataFrame(columns).filter(design.used)
