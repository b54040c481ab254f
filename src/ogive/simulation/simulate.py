"""Draw persons and their answers from a calibration."""

from dataclasses import dataclass
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from ogive.compute.forks import refuse_dead_threads
from ogive.data.labels import join_labels
from ogive.errors import InputError
from ogive.new_files import write_new
from ogive.results.calibration import Calibration
from ogive.results.columns import numbers
from ogive.results.fitted_model import FittedModel
from ogive.results.saved_fit import load_fit, write_table
from ogive.scoring.bank import Bank
from ogive.simulation.draws import clustered, draw_theta
from ogive.simulation.options import SimulationOptions
from ogive.simulation.schools import draw_schools
from ogive.simulation.stated_design import stated_calibration

_MOST_CELLS = 10**9


@dataclass(frozen=True)
class Simulation:
    data: pl.DataFrame  # a row per person and wave, ready for ogive.fit
    items: pl.DataFrame  # the true values, as an item table
    population: pl.DataFrame
    theta: pl.DataFrame

    def save(self, file: str | PathLike[str], truth: bool = False) -> list[Path]:
        """Write the data and, with `truth`, the other tables beside it. Replaces no file."""
        path = Path(file)
        if path.suffix not in (".csv", ".parquet"):
            raise InputError(f"{path}: the name must end in .csv or .parquet.")
        tables = {path: self.data}
        for name in ("items", "population", "theta") if truth else ():
            tables[path.with_stem(f"{path.stem}.{name}")] = getattr(self, name)
        write = write_table if path.suffix == ".csv" else _write_parquet
        write_new({each: partial(write, table) for each, table in tables.items()})
        return list(tables)


def _write_parquet(table: pl.DataFrame, file: BinaryIO) -> None:
    """Through memory, as Polars reports a full disk as a fault in the format."""
    table.write_parquet(content := BytesIO())
    file.write(content.getbuffer())


def simulate(fit: FittedModel | str | PathLike[str] | None = None, **options: Any) -> Simulation:
    """Draw answers from a fit, a saved fit's folder, or the design that the keywords state.

    The keywords are the options of `ogive simulate --help`.
    """
    refuse_dead_threads()
    stated = SimulationOptions(**options)
    rng = np.random.default_rng(stated.seed)
    if fit is None:
        items = stated.items * stated.scales * (1 + (stated.waves - 1) * (1 - stated.anchors))
        _check_size((stated.persons or 1000) * stated.waves * items)
        return _draw(stated_calibration(stated, rng), stated.persons or 1000, stated, rng)
    if unusable := stated.stated_design():
        raise InputError(f"The fit settles the design, so leave out --{', --'.join(unusable)}.")
    if not isinstance(fit, FittedModel):
        fit = load_fit(fit)
    fit.calibration.refuse_raters("simulated answers")
    known, persons = fit.calibration, stated.persons or fit.facts.persons or 1000
    _check_size(persons * len(known.waves) * len(known.items))
    return _draw(known, persons, stated, rng)


def _check_size(cells: float) -> None:
    if cells > _MOST_CELLS:
        raise InputError(
            f"That is {cells:,.0f} cells; the limit is {_MOST_CELLS:,}. Draw fewer --persons."
        )


def _draw(
    known: Calibration, persons: int, stated: SimulationOptions, rng: np.random.Generator
) -> Simulation:
    shares = np.cumsum([0, *(group.persons for group in known.groups)])
    edges = np.round(persons * shares / shares[-1]).astype(int) + 1
    groups, waves = _typed(known.group_labels), _typed(known.waves)
    bank, rows, thetas, population = Bank(known.items), [], [], []
    schools = draw_schools(known, np.diff(edges), rng)
    for number, (group, (within, school, effect)) in enumerate(
        zip(known.groups, schools, strict=True)
    ):
        person = np.arange(edges[number], edges[number + 1])
        theta, units = (
            draw_theta(within, known.latent, len(person), rng) + effect,
            {"person": person},
        )
        if known.nested and school is not None:
            units[known.nested] = school
        if stated.clusters:
            cluster = np.arange(len(person)) * stated.clusters // max(len(person), 1)
            theta = clustered(group, theta, cluster, stated.intraclass, rng)
            units["cluster"] = number * stated.clusters + cluster + 1
        repeated = np.unique(bank.source[bank.effect_sd > 0]).tolist()
        effects = {source: rng.standard_normal(len(person)) for source in repeated}
        stays, (end, share) = np.ones(len(person), bool), known.end_class(number)
        in_class = rng.random(len(person)) < share if end else ~stays
        for wave in sorted({axis.wave for axis in group.axes}):
            keys = {"group": groups[number], "wave": waves[wave]}
            asked, by_scale = set[int](), np.zeros((len(known.dimensions), stays.sum()))
            for column, axis in enumerate(group.axes):
                if axis.wave == wave:
                    labels = keys | {"dimension": known.dimensions[axis.dimension]}
                    own = numbers("theta", np.where(in_class, np.nan, theta[:, column]))
                    thetas.append(pl.DataFrame({"person": person, **labels, "theta": own}))
                    sd = group.covariance[column][column] ** 0.5
                    population.append(labels | {"mean": group.mean[column], "sd": sd})
                    by_scale[axis.dimension] = theta[stays, column]
                    asked.update(axis.items)
            answers = []
            for at in sorted(asked):
                block, rank, item = bank.blocks[bank.block_of[at]], bank.rank[at], known.items[at]
                total = np.r_[1, block.further[:, rank]] @ by_scale[bank.scales[:, at]]
                if bank.effect_sd[at]:
                    total += block.effect_in_theta(rank) * effects[bank.source[at]][stays]
                category = block.draw(np.full(len(total), rank), total, rng)
                category[in_class[stays]] = (len(item.categories) - 1) * (end == "ceiling")
                answers.append(pl.Series(item.source, _typed(item.categories)).gather(category))
            present = {role: label for role, label in keys.items() if label is not None}
            roles = {role: values[stays] for role, values in units.items()}
            rows.append(pl.DataFrame({**roles, **present}).hstack(answers))
            stays &= rng.random(len(person)) >= stated.dropout
    return Simulation(
        pl.concat(rows, how="diagonal_relaxed").sort("person", maintain_order=True),
        _item_table(known),
        pl.DataFrame(population),
        pl.concat(thetas, how="vertical_relaxed").sort("person", maintain_order=True),
    )


def _item_table(known: Calibration) -> pl.DataFrame:
    rows = [
        {
            "item": item.name,
            "model": item.model,
            "dimension": "+".join(known.dimensions[d] or "" for d in item.dimensions) or None,
            "categories": join_labels(item.categories),
            **item.fixed,
            **({"released_by": item.release.by or None} if item.release else {}),
        }
        for item in known.items
        if item.fixed
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _typed(labels: tuple[str | None, ...]) -> list[Any]:
    """Whole numbers where that loses nothing."""
    try:
        numbers = [int(label or "") for label in labels]
    except ValueError:
        return list(labels)
    return numbers if tuple(map(str, numbers)) == labels else list(labels)
