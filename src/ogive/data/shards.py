"""Questions about all the shards of a job. On one machine the answers are its own."""

from itertools import pairwise
from operator import or_
from typing import Any

import numpy as np
import polars as pl

from ogive.arrays import Flags
from ogive.compute.threads import Workers


def own_number(workers: Workers) -> int:
    return workers.shard.number if workers.shard else 0


def count_before(workers: Workers, count: int) -> int:
    """Add up the counts of the earlier shards."""
    return sum(workers.pooled([count])[: own_number(workers)])


def anywhere(workers: Workers, flag: object) -> bool:
    return workers.pooled(bool(flag), or_)


def first_of(workers: Workers, text: str) -> str:
    """Return the earliest shard's text that is not empty."""
    return workers.pooled(text, lambda earlier, later: earlier or later)


def on_other_shards(workers: Workers, labels: pl.Series) -> Flags:
    """Mark the labels that another shard has too. Text travels only as hashes."""
    keys = labels.to_physical() if labels.dtype == pl.Enum else labels
    keys = keys if keys.dtype.is_integer() else keys.hash()
    ranges: list[Any] = sorted(workers.pooled([(keys.min(), keys.max())] if len(keys) else []))
    if all(lower[1] < upper[0] for lower, upper in pairwise(ranges)):
        return np.zeros(len(keys), bool)
    others = list(workers.pooled([keys.to_numpy()]))
    del others[own_number(workers)]
    return keys.is_in(pl.Series(np.concatenate(others)).implode()).to_numpy()
