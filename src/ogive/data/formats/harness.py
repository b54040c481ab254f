"""The sample logs of lm-evaluation-harness: models are the persons, and questions the items."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from ogive.data.labels import split_option
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing
from ogive.findings import Finding

LOG_NAME = re.compile(r"samples_(?P<task>.+?)(_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+))?\.jsonl(\.\w+)?")
_NOT_METRICS = {"doc_id", "target", "filter", "doc_hash", "prompt_hash", "target_hash"}
# The model arguments that say which weights ran. A folder's name holds only one of them.
_WEIGHTS = ("pretrained", "model", "path", "engine", "peft", "delta", "revision", "subfolder",
            "gguf_file", "quantization", "load_in_4bit", "load_in_8bit")  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Log(Table):
    """One run on one task: doc_id, doc_hash and filter, then a column for each numeric metric."""

    path: Path  # absolute, but with links as they are: a model cache keeps its files in blobs/
    task: str
    weights: frozenset[tuple[str, str]]  # empty if the run's results are not beside it

    @property
    def metrics(self) -> list[str]:
        return self.columns[3:]

    @property
    def filters(self) -> list[str]:
        return self.frame["filter"].unique(maintain_order=True).to_list()


def read_log(path: Path, lines: dict[int, dict[str, Any]]) -> Log:
    named = LOG_NAME.fullmatch(path.name)
    task = named["task"] if named else path.stem
    results = next(path.parent.glob(f"*_{named['time']}.json"), None) if named else None
    run = json.loads(results.read_bytes()) if results else {}
    arguments = run.get("config", {}).get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(part.partition("=")[::2] for part in split_option(arguments))
    weights = {(name, str(arguments[name])) for name in _WEIGHTS if name in arguments}

    # Before version 0.4.7 a line names no filter, and a question comes once for each, in order.
    listed = run.get("configs", {}).get(task, {}).get("filter_list") or ()
    names = dict(enumerate((each["name"] for each in listed), 1))
    rows, times = list(lines.values()), Counter[str]()
    ids, filters = [str(row.get("doc_id")) for row in rows], []
    for row, doc in zip(rows, ids, strict=True):
        times[doc] += 1
        filters.append(str(row.get("filter", names.get(times[doc], times[doc]))))
    hashes = [str(row.get("doc_hash") or "") for row in rows]
    scores = {
        name: pl.Series([row.get(name) for row in rows], dtype=pl.Float64, strict=False)
        for name in rows[0].get("metrics") or rows[0]
        if isinstance(rows[0].get(name), int | float) and name not in _NOT_METRICS
    }
    numbers = list(lines)
    return Log(
        pl.DataFrame({"doc_id": ids, "doc_hash": hashes, "filter": filters, **scores}),
        str(path),
        lambda row: f"{path}, line {numbers[row]}",
        untyped=True,
        path=Path(os.path.abspath(path)),  # noqa: PTH100
        task=task,
        weights=frozenset(weights - {("revision", "main")}),
    )


def as_answers(
    logs: Sequence[Log], waves: Sequence[int], metric: str | None, inherited: bool
) -> list[Table]:
    """Return each log as a row per response. Runs in different `waves` may be one model.

    A metric `inherited` from a fit may also name those of tasks that are not here.
    """
    wanted = split_option(metric)
    metrics = dict.fromkeys(name for log in logs for name in log.metrics)
    filters = dict.fromkeys(name for log in logs for name in log.filters)
    unknown = [name for name in wanted if name not in metrics and name not in filters]
    if unknown and (not inherited or unknown == wanted):
        raise InputError(
            f"--metric {listing(unknown)} is in no log. The metrics that give each question a "
            f"number are {listing(metrics, 20)}, and the filters are {listing(filters, 20)}."
        )
    asked = [name for name in wanted if name in metrics]
    tables: dict[int, Table] = {}
    for positions in _grouped(range(len(logs)), lambda at: logs[at].task):
        own = [logs[at] for at in positions]
        scored, remarks = _with_one_score(own, asked, [n for n in wanted if n not in asked])
        items, more = _item_names(scored)
        for at, log, names in zip(positions, scored, items, strict=True):
            frame = pl.DataFrame({"item": names, "response": log.frame.to_series(3)})
            tables[at] = Table(frame, log.name, log.place, untyped=True, findings=(*remarks, *more),
                               item_clusters=dict.fromkeys(names, log.task))  # fmt: skip
    for positions in _grouped(range(len(logs)), lambda at: (waves[at], logs[at].path.parent.name)):
        own, answers = [logs[at] for at in positions], [tables[at].frame for at in positions]
        for at, name in zip(positions, _model_names(own, answers), strict=True):
            frame = tables[at].frame.select(pl.lit(name).alias("person"), pl.all())
            tables[at] = replace(tables[at], frame=frame)
    return [tables[at] for at in range(len(logs))]


def _grouped(positions: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for at in positions:
        groups[key(at)].append(at)
    return list(groups.values())


def _with_one_score(
    logs: list[Log], metrics: list[str], filters: list[str]
) -> tuple[list[Log], list[Finding]]:
    """Return one task's logs under the same metric and filter, and what was chosen unasked."""
    task, findings = logs[0].task, []
    shared = [name for name in logs[0].metrics if all(name in log.metrics for log in logs)]
    # Whole numbers score an answer; perplexity and the like do not.
    whole = [n for n in shared if all((log.frame[n].fill_nan(0) % 1 == 0).all() for log in logs)]
    metric = next((name for name in metrics or whole if name in shared), None)
    if metric is None:
        cure = f"Add {whole[0]} to --metric, or leave" if whole else "Leave"
        raise logs[0].error(
            f"no {'metric of --metric' if metrics else 'right-or-wrong metric'} is in every log of "
            f"{task}; they share {listing(shared) or 'none'}. {cure} out the logs of this task."
        )
    if len(shared) > 1 and not metrics:
        text = f"Of the metrics {listing(shared)}, {metric} is used; --metric chooses."
        findings.append(Finding.note("metric", text))

    offered = [name for log in logs for name in log.filters]
    chosen = next((name for name in filters if name in offered), None)
    if chosen is None:
        model = next((log for log in logs if not log.filters[0].isdigit()), logs[0])
        chosen = model.filters[0]
        if len(model.filters) > 1:
            findings.append(
                Finding.note(
                    "metric",
                    f"Of the filters {listing(model.filters)}, {chosen} is used; "
                    f"--metric {metric},{model.filters[-1]} would choose another.",
                )
            )
    position = next(log.filters.index(chosen) for log in logs if chosen in log.filters)
    scored = []
    for log in logs:
        by_position = chosen.isdigit() or log.filters[0].isdigit()
        own = log.filters[position : position + 1] if by_position else [chosen]
        kept = log.where(log.frame["filter"].is_in(own).to_numpy())
        if kept.frame.is_empty():
            raise log.error(
                f"it lacks the filter {chosen}, under which other logs of {task} are scored. "
                f"Name one of its own ({listing(log.filters)}) in --metric, or leave the log out."
            )
        frame = kept.frame.select(*log.columns[:3], metric)
        scored.append(replace(log, frame=frame, place=kept.place))
    return scored, findings


def _item_names(logs: list[Log]) -> tuple[list[list[str]], list[Finding]]:
    """Return task/doc_id for each line. Where logs disagree on an id, the question decides."""
    task = logs[0].task
    docs = pl.concat(log.frame.select("doc_id", "doc_hash") for log in logs)
    if docs.filter(pl.col("doc_hash") != "").unique()["doc_id"].is_unique().all():
        return [(f"{task}/" + log.frame["doc_id"]).to_list() for log in logs], []
    # A benchmark may hold one question twice, hence the count.
    count = pl.int_range(pl.len()).over("doc_hash").alias("count")
    keys = [log.frame.select("doc_hash", count).rows() for log in logs]
    ids: dict[tuple[Any, ...], str] = {}
    for log, own in zip(logs, keys, strict=True):
        if not own[0][0] or (ids and ids.keys().isdisjoint(own)):
            raise log.error(
                f"by doc_hash, the logs of {task} hold different questions, and this one cannot be "
                "matched with the others. Leave it out, or give its task another name in the "
                "file's name."
            )
        ids = dict(zip(own, log.frame["doc_id"], strict=True)) | ids
    uses = Counter(ids.values())
    names = {key: f"{task}/{doc}" + f"#{key[0][:8]}" * (uses[doc] > 1) for key, doc in ids.items()}
    finding = (
        f"The logs of {task} have different questions under one doc_id, so they are matched by "
        "doc_hash. Each version of a question is an item."
    )
    return [[names[key] for key in own] for own in keys], [Finding.warning("question_ids", finding)]


def _model_names(logs: list[Log], answers: list[pl.DataFrame]) -> list[str]:
    """Name the runs in folders of one name, telling checkpoints apart."""
    known = [log.weights for log in logs if log.weights]
    common = frozenset.intersection(*known) if known else frozenset()
    marks = [
        [v if v != "True" else name for name, v in sorted(log.weights - common)] for log in logs
    ]

    def clash() -> tuple[Log, Log] | None:
        """Return two runs under one name that answer a question differently."""
        for positions in _grouped(range(len(logs)), lambda at: (logs[at].task, *marks[at])):
            rows = pl.concat(answers[at].with_columns(at=at) for at in positions)
            runs = rows.filter(pl.col("response").n_unique().over("item") > 1)["at"].unique()
            if len(runs) > 1:
                return logs[runs.min()], logs[runs.max()]  # type: ignore[index]
        return None

    if clash():  # then the folders above must differ, and by more than the task
        above = [log.path.parent.parts[:-1] for log in logs]
        everywhere = set(above[0]).intersection(*above)
        for mark, parts, log in zip(marks, above, logs, strict=True):
            mark += (p for p in parts if p not in everywhere and not log.task.startswith(p))
    if runs := clash():
        raise runs[0].error(
            f"it and {runs[1].name} are two runs of one task under one model's name, with "
            "different results. Remove one, or give each checkpoint a folder of its own."
        )
    return ["@".join([logs[0].path.parent.name, *mark]) for mark in marks]
