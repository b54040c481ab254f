"""The option that fitting and scoring share. Imports nothing heavy: --help uses it."""
# ruff: noqa: RUF009  (option() returns a dataclass field)

from dataclasses import dataclass
from typing import Any

from ogive.data.options import option


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    scheduler: Any = option(  # an address, or a distributed.Client
        None, "Run on this Dask cluster, whose workers read Parquet files.", "ADDRESS"
    )
