"""Control of the false discovery rate."""

import numpy as np

from ogive.arrays import Floats

LEVEL = 0.05


def q_values(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjusted p-values, over all those that are not NaN.

    SciPy has them in scipy.stats, whose import alone would take longer than a small fit's report.
    """
    from_largest = np.argsort(-p.ravel())[: np.isfinite(p).sum()]
    rank = np.arange(len(from_largest), 0, -1)
    q = np.full(p.size, np.nan)
    q[from_largest] = np.minimum.accumulate(p.ravel()[from_largest] * len(rank) / rank)
    return q.reshape(p.shape)
