"""Classical item statistics, unweighted, on category numbers counted from 0."""

import numpy as np
import polars as pl

from ogive.compute.threads import Workers
from ogive.data.coding.cells import count_symbols
from ogive.data.labels import join_labels
from ogive.data.responses import Responses
from ogive.data.tallies import moments, rest_correlations


def item_statistics(responses: Responses, workers: Workers) -> pl.DataFrame:
    items = responses.items
    sizes = np.array([len(item.categories) for item in items])
    shape = (len(items), max(2, int(sizes.max())))
    counts = count_symbols(responses.item, responses.category, shape, workers)
    score = np.tile(np.arange(shape[1], dtype=float), (len(items), 1))
    answered = counts.sum(axis=1)
    mean, sd = moments(score, counts.astype(float))
    mean, sd = np.where([item.is_nominal for item in items], np.nan, [mean, sd])
    scales = [[responses.dimensions[at] or "" for at in item.dimensions] for item in items]
    frame = pl.DataFrame(
        {
            "item": [item.name for item in items],
            "dimension": pl.Series(["+".join(own) or None for own in scales], dtype=pl.String),
            "categories": [join_labels(item.categories) for item in items],
            "counts": [" ".join(map(str, row[:n])) for row, n in zip(counts, sizes, strict=True)],
            "n": answered,
            "mean": np.where(answered > 0, mean, np.nan),
            "sd": sd * np.sqrt(answered / np.where(answered > 1, answered - 1, np.nan)),
            "facility": mean / np.where((sizes > 1) & (answered > 0), sizes - 1, np.nan),
            "item_rest": rest_correlations(
                responses, score, np.ones(len(items)), workers
            ).correlation,
            "note": [item.note for item in items],
        }
    )
    return frame.fill_nan(None)
