"""The files of a fit. fit.json holds everything but the persons, as plain validated data."""

import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from ogive.compute.forks import refuse_dead_threads
from ogive.data.labels import escape_formulas, unescape_formulas
from ogive.data.responses import Item
from ogive.errors import InputError
from ogive.model.items.registry import MODELS
from ogive.model.population.known_regression import is_coherent
from ogive.new_files import Digests, FileSet, Writer, digest, seal
from ogive.results.calibration import Calibration
from ogive.results.diagnostic_names import DIAGNOSTICS, REMARKS
from ogive.results.fitted_model import Facts, FittedModel
from ogive.results.item_regression import ITEM_REGRESSION_TABLES
from ogive.results.joint_covariance import JointCovariance, SavedCovariance
from ogive.results.migration import migrated_index, migrated_model
from ogive.results.reporting_scale import CUT_TABLES

FORMAT = 2
INDEX, FINDINGS, REPORT = "fit.json", "findings.csv", "report.html"
FIGURE = "report-{}.svg"
_ALWAYS = ("items", "population", "correlations", "growth", "regression", "parameters", "scores")
PERSON_TABLES = ("scores", "person_fit", "ranks", "cluster_scores")  # these stay out of fit.json
_FILE_ONLY = {
    *PERSON_TABLES,
    "unit_scores",
    "item_predictions",
    "rater_drift",
    "rater_dif",
    *DIAGNOSTICS,
}  # as do these, which can be long
_TYPES: dict[str, Any] = {
    str(dtype): dtype
    for dtype in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
        *(pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Date),
        *(pl.Datetime(unit) for unit in ("ms", "us", "ns")),
    )
}


@dataclass(frozen=True)
class SavedTable:
    types: dict[str, str]  # of its columns
    csv: str | None  # None: read the file


@dataclass(frozen=True)
class SavedFit(Facts):
    program: Literal["ogive"]
    version: str
    format: int
    converged: bool
    calibration: Calibration
    tables: dict[str, SavedTable]
    files: dict[str, str]  # SHA-256 digests
    covariance: SavedCovariance | None = None


_SAVED_FIT = TypeAdapter(SavedFit)
_FIRST_KEYS = ("program", "version", "format", "converged")


def check_folder(
    folder: str | PathLike[str],
    options: Mapping[str, Any],
    report: bool,
    data: Iterable[object] = (),
) -> FileSet:
    """Return a fit's set of files, or refuse the folder before anything in it is replaced."""
    inputs = [*data, *map(options.get, ("item_table", "key", "persons_table"))]
    files = FileSet(Path(folder), record=INDEX, inputs=inputs)
    tables = [*_ALWAYS, "loadings", "ranks", *[*DIAGNOSTICS, REMARKS] * report]
    tables += ["variance", "unit_scores"] * bool(options.get("nested"))
    tables += ITEM_REGRESSION_TABLES * bool(options.get("item_regress"))
    tables += ["raters", "rater_effects"] * bool(options.get("rater"))
    tables += CUT_TABLES * (options.get("cuts") is not None)
    pages = [REPORT, *(path.name for path in files.folder.glob(FIGURE.format("*")))]
    files.check([*(f"{name}.csv" for name in tables), FINDINGS, *pages * report])
    return files


def save_fit(
    fit: FittedModel,
    files: FileSet,
    written: Digests | None = None,
    extra_files: Mapping[str, Writer] | None = None,
) -> Digests:
    """Return the digests of the files. A later save of this fit takes them as `written`."""
    if fit.is_bank:
        raise InputError("A table of parameters has no results to save. Write its `items`.")
    writers: dict[str, Writer] = dict(extra_files or {})
    tables = {}
    for name, table in fit.tables.items():
        table = table.cast({c.name: pl.String for c in table if str(c.dtype) not in _TYPES})
        writers[f"{name}.csv"] = partial(write_table, table)
        types = {column.name: str(column.dtype) for column in table}
        text = None if name in _FILE_ONLY else escape_formulas(table).write_csv()
        tables[name] = SavedTable(types, text)
    covariance = fit.sampling.bounded.saved() if fit.sampling else None
    saved = SavedFit(**vars(fit.facts), program="ogive", version=version("ogive"), format=FORMAT,
                     converged=fit.converged, calibration=fit.calibration, tables=tables,
                     files={}, covariance=covariance)  # fmt: skip
    content = dict.fromkeys(_FIRST_KEYS) | _SAVED_FIT.dump_python(saved, mode="json")
    return files.write(writers, content, written)


def write_table(table: pl.DataFrame, file: BinaryIO) -> None:
    escape_formulas(table).write_csv(file)


def load_fit(place: str | PathLike[str], pandas: bool = False) -> FittedModel:
    refuse_dead_threads()
    path = Path(place).expanduser()
    path = path / INDEX if path.is_dir() else path
    FileSet(path.parent, record=INDEX).finish()
    saved = _read_index(path)
    tables = {}
    for name, table in saved.tables.items():
        file = path.with_name(f"{Path(name).name}.csv")
        if table.csv is not None:
            tables[name] = _read_table(io.StringIO(table.csv), table, path)
        elif file.exists():
            if digest(file) != saved.files.get(file.name):
                raise InputError(
                    f"{file} changed after the fit was saved. Restore it, or move it away to load "
                    "the fit without it."
                )
            tables[name] = _read_table(file, table, file)
    facts = Facts(**{name: getattr(saved, name) for name in Facts.__dataclass_fields__})
    fit = FittedModel(facts, saved.calibration, tables, pandas)
    try:
        if saved.format == 1:
            return migrated_model(fit)
        free = len(tables["parameters"].filter("free"))
        joint = JointCovariance.opened(saved.covariance, free) if saved.covariance else None
        return replace(fit, sampling=joint)
    except (KeyError, ValueError, pl.exceptions.PolarsError) as error:
        raise _damaged(path, "its parameters cannot be read") from error


def _read_index(path: Path) -> SavedFit:
    try:
        plain = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Name a saved fit's folder."
        ) from error
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from error
    stated = plain.get("format") if isinstance(plain, dict) else None
    if isinstance(stated, int) and stated > FORMAT:
        raise InputError(
            f"{path} has format {stated}, and this ogive reads up to {FORMAT}. Upgrade ogive."
        )
    try:
        saved = _SAVED_FIT.validate_python(migrated_index(plain) if stated == 1 else plain)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    if not _is_coherent(saved):
        raise _damaged(path, "its parts do not agree with each other")
    if saved.files.get(INDEX) not in (None, "", seal(plain, INDEX)):
        raise InputError(
            f"{path} changed after the fit was saved. Restore it or, if the change is meant, set "
            f'the digest of {INDEX} under its "files" to "".'
        )
    return saved


def _is_coherent(saved: SavedFit) -> bool:
    known = saved.calibration
    scales, items = range(len(known.dimensions)), range(len(known.items))
    for group in known.groups:
        size = len(group.axes)
        if any(len(row) != size for row in (group.mean, group.covariance, *group.covariance)):
            return False
        covariance = np.reshape(group.covariance, (size, size))
        if not np.isfinite([*group.mean, *covariance.flat]).all():
            return False
        if size and np.linalg.eigvalsh(covariance)[0] < -1e-6 * covariance.max():
            return False
        if size and not is_coherent(
            group.regression, known.coding, [a.dimension for a in group.axes]
        ):
            return False
        if size and not group.has_coherent_schools(known.nested):
            return False
        if group.shape and known.latent == "normal":
            return False
        for axis in group.axes:
            if not axis.items:
                return False
            if axis.dimension not in scales or axis.wave not in range(len(known.waves)):
                return False
            if not all(item in items and known.items[item].fixed for item in axis.items):
                return False
    return (
        len(known.groups) == len(known.group_labels)
        and len(known.cluster_effects) in (0, len(scales))
        and len(known.reporting) in (0, len(scales))
        and all(np.isfinite(own).all() and own[1] > 0 for own in known.reporting)
        and bool((np.diff([-np.inf, *known.cuts, np.inf]) > 0).all())
        and all(item in items for item in known.uncoded)
        and (known.item_regression is None or known.item_regression.is_coherent(len(scales)))
        and (known.raters is None or known.raters.is_coherent)
        and all(_is_whole(item, scales) for item in known.items)
        and (saved.aic is None) == (saved.bic is None)
        and (saved.aic is None or not saved.composite or saved.effective_parameters is not None)
        and {"items", "population", "correlations", "growth"} <= saved.tables.keys()
        and "method" in saved.options
    )


def _is_whole(item: Item, scales: range) -> bool:
    """Whether it has a scale, and either no values or all that its model needs."""
    if not item.dimensions or not set(item.dimensions) <= set(scales):
        return False
    if not item.fixed:
        return True
    steps = len(item.categories) - 1
    model = MODELS.get(item.model or "", (None, None))[steps > 1]
    if model is None or steps < 1:
        return False
    needed = {"a", *(["b"] if steps == 1 else (f"b{step + 1}" for step in range(steps)))}
    needed |= set(model.family.extras(steps))
    return needed <= item.fixed.keys() and bool(np.isfinite([*item.fixed.values()]).all())


def _read_table(source: Path | io.StringIO, table: SavedTable, place: Path) -> pl.DataFrame:
    try:
        frame = pl.read_csv(
            source, schema={name: _TYPES[kind] for name, kind in table.types.items()}
        )
    except (KeyError, pl.exceptions.PolarsError) as error:
        raise _damaged(place, "a table in it cannot be read") from error
    return frame.with_columns(unescape_formulas(c) for c in frame if c.dtype == pl.String)


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged, or is not a saved fit ({cause}). "
        "Restore it, or fit the data again into another folder."
    )
