"""Fitting and scoring as jobs for shards, and their results joined on the client."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ogive.cluster.partitions import Partition, partition, stated_paths
from ogive.compute.statistics import column_maxima
from ogive.compute.threads import Workers, start_workers
from ogive.data.coding.keys import load_key
from ogive.data.tables.sources import load_persons_table, load_side_table
from ogive.errors import InputError
from ogive.findings import Finding
from ogive.options import Options
from ogive.pipeline import fit_data
from ogive.results.assembly import plain_options
from ogive.results.diagnostic_names import DIAGNOSTICS, REMARKS
from ogive.results.fitted_model import FittedModel
from ogive.results.lazy_tables import remark_table
from ogive.results.ranks import with_ranks
from ogive.results.saved_fit import PERSON_TABLES
from ogive.scoring.options import ScoreOptions
from ogive.scoring.score import score

if TYPE_CHECKING:
    from ogive.cluster.shard import RunningShard

_NO_ANSWERS = (
    "A fit on a cluster has no diagnostics, as the answers stay on the workers. "
    "Fit a sample of the persons on one machine for them."
)


def fit_on_cluster(data: Any, options: Options, progress: Callable[[str], None]) -> FittedModel:
    table = options.item_table
    table = None if table is None else load_side_table(table, "item table")
    sent = replace(options, scheduler=None, key=load_key(options.key), item_table=table)
    sent = replace(sent, persons_table=load_persons_table(options))
    results, notes = _on_shards(partial(_fit, sent), data, options, options.person, progress)
    fit: FittedModel = results[0][0]
    tables = {
        **fit.tables,
        **{name: _joined([own[name] for _, own in results]) for name in results[0][1]},
        REMARKS: remark_table(dict.fromkeys(DIAGNOSTICS, _NO_ANSWERS)),
    }
    stated = plain_options(replace(options, model=options.default_model))
    facts = replace(fit.facts, options=stated, findings=(*fit.facts.findings, *notes))
    return with_ranks(replace(fit, facts=facts, tables=tables))


def score_on_cluster(
    fit: FittedModel, data: Any, options: ScoreOptions
) -> tuple[pl.DataFrame, list[Finding]]:
    sent = replace(options, scheduler=None, persons_table=load_persons_table(options))
    job = partial(_score, FittedModel(fit.facts, fit.calibration, {}), sent)
    results, notes = _on_shards(job, data, options, options.person or fit.facts.options["person"])
    return _joined([scores for scores, _ in results]), [*results[0][1], *notes]


def _fit(options: Options, own: Partition, shard: "RunningShard") -> tuple[FittedModel | None, Any]:
    with start_workers(options.threads or shard.threads, shard) as workers:
        fit = fit_data(own.parts(), options, workers, shard.show)
        _check_agreement(fit, workers)
    persons = {name: fit.tables[name] for name in PERSON_TABLES if name in fit.tables}
    whole = replace(
        fit,
        tables={**fit.tables, **dict.fromkeys(persons, pl.DataFrame())},
        analysis=None,
        sampling=fit.sampling and fit.sampling.bounded,
    )
    return None if shard.number else whole, persons


def _score(fit: FittedModel, options: ScoreOptions, own: Partition, shard: "RunningShard") -> Any:
    options = replace(options, threads=options.threads or shard.threads)
    return score(fit, own.parts(), options, shard)[:2]


def _check_agreement(fit: FittedModel, workers: Workers) -> None:
    """Raise if the shards disagree, as they may where processors round differently."""
    items = [value for item in fit.calibration.items for value in item.fixed.values()]
    groups = [np.r_[group.mean, np.ravel(group.covariance)] for group in fit.calibration.groups]
    estimates = np.nan_to_num(np.concatenate([items, *groups]), nan=np.inf)  # NaN on all, or none
    if not np.allclose(estimates, column_maxima(workers, estimates[None]), rtol=1e-6, atol=1e-6):
        raise RuntimeError("The workers reached different estimates. Use one kind of processor.")


def _joined(scores: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(scores, how="vertical_relaxed")


def _on_shards(
    job: Callable[[Partition, "RunningShard"], Any],
    data: Any,
    options: Options | ScoreOptions,
    person: str | None,
    progress: Callable[[str], None] = lambda status: None,
) -> tuple[list[Any], list[Finding]]:
    """Each shard's result, and notes for the user."""
    if options.transpose:
        raise InputError("--scheduler cannot use --transpose: save the persons as rows.")
    paths = stated_paths(data)
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask. In ogive's folder: pip install '.[cluster]'")
    from ogive.cluster.connection import connected, usable_workers
    from ogive.cluster.rounds import Rounds

    with connected(options.scheduler) as client:
        homes = usable_workers(client)
        [parts] = Rounds(client, [lambda _: partition(paths, len(homes), person)], homes[:1]).run()
        jobs = [partial(job, part) for part in parts]
        results = Rounds(client, jobs, homes[: len(parts)], progress).run()
    idle = Finding.note(
        "idle_workers",
        f"Only {len(parts)} of the {len(homes)} workers were used. "
        "Split the data into more files of about the same size.",
    )
    return results, [idle] * (len(parts) < len(homes))
