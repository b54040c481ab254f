"""item_fit.csv"""

import numpy as np
import polars as pl
from scipy.special import chdtrc

from ogive.arrays import Floats
from ogive.diagnostics.discoveries import LEVEL, q_values
from ogive.diagnostics.residuals import Residuals, mean_squares
from ogive.model.averaging import flattening
from ogive.results.columns import item_names, numbers
from ogive.scoring.posteriors import Sample

WEAK_SLOPE = 0.3  # per SD of those who answered
HIGH_INFIT = 1.3
LARGE_RMSD, VISIBLE_RMSD = 0.1, 0.05
_LEAST_FOR_CURVE = 10  # answers
_LEAST_FOR_INFIT = 40  # summed variance; with less, chance alone can give a high infit


def item_fit(sample: Sample, residuals: Residuals, curves: Floats, by_sum: Floats) -> pl.DataFrame:
    """`curves` is Bands.rmsd. `by_sum` holds the sums of S-X², zero where it does not apply."""
    design, point, bank = sample.design, sample.expectation.point, sample.bank
    free = np.zeros(len(design.used))
    for block in point.model.items.blocks:
        own = block.own.diagonal(0, 1, 2)[:, : block.width - block.has_effect]
        free[block.items] = own.sum(axis=1).round()
    df = np.where(by_sum[1] > free, by_sum[1] - free, np.nan)
    statistic = np.where(df > 0, by_sum[0], np.nan)
    p = chdtrc(df, statistic)
    q, (rmsd, noise) = q_values(p), curves
    infit, outfit = mean_squares(residuals.by_item)

    strength = point.slopes * point.respondent_moments[1] * np.sqrt((design.categories - 1).clip(0))
    strength /= flattening(bank.effect_sd)
    strength[bank.crossed] = np.nan  # one loading of several says little
    unit_slope = np.array([model.unit_slope for model in design.models])
    # A slope that was drawn towards the others' can leave a sound, flat item noisy.
    random = sample.calibration.random_items
    infit_counts = unit_slope | ~random.drawn if random else True
    flags = {
        "reversed": strength <= -WEAK_SLOPE,
        "weak": (np.abs(strength) < WEAK_SLOPE) & ~unit_slope,
        "noisy": (infit > HIGH_INFIT)
        & (residuals.item_variance >= _LEAST_FOR_INFIT)
        & infit_counts,
        "off curve": (rmsd > noise.clip(LARGE_RMSD)) & (design.answered >= _LEAST_FOR_CURVE)
        | (rmsd > VISIBLE_RMSD) & (q < LEVEL),
    }
    raised = np.array(list(flags.values())).T.tolist()
    words = [", ".join(word for word, up in zip(flags, row, strict=True) if up) for row in raised]
    columns = [
        item_names(design, np.arange(len(free))),
        pl.Series("n", design.answered),
        numbers("infit", infit),
        numbers("outfit", outfit),
        numbers("rmsd", rmsd),
        numbers("s_x2", statistic),
        numbers("s_x2_df", df).cast(pl.Int64),
        pl.Series("s_x2_n", by_sum[2].astype(np.int64)),
        numbers("s_x2_p", p),
        numbers("s_x2_q", q),
        pl.Series("flag", [word or None for word in words], pl.String),
    ]
    return pl.DataFrame(columns).filter(design.used)
