"""Replicate weights, given as columns or as jackknife zones."""

import math

import numpy as np
from scipy.sparse import csr_array

from ogive.arrays import Floats
from ogive.data.label_columns import read_labels
from ogive.data.options import ReadOptions
from ogive.data.persons import of_persons
from ogive.data.records import Records
from ogive.data.responses import Replicates
from ogive.data.roles import find_column, matching
from ogive.data.table import Table
from ogive.errors import InputError, listing


def replicate_columns(table: Table, options: ReadOptions) -> list[str]:
    zone, half, pattern = options.jackknife_zone, options.jackknife_half, options.replicate_weights
    if (zone is None) != (half is None):
        raise InputError("--jackknife-zone and --jackknife-half go together. Give both.")
    if options.replicate_method is not None and pattern is None:
        raise InputError("--replicate-method needs --replicate-weights to name the columns.")
    if sum(each is not None for each in (zone, pattern, options.cluster)) > 1:
        raise InputError(
            "--cluster, --jackknife-zone and --replicate-weights each describe the whole sampling "
            "design. Give one of them."
        )
    if zone is not None and half is not None:
        return [
            find_column(table, zone, "--jackknife-zone"),
            find_column(table, half, "--jackknife-half"),
        ]
    if pattern is None:
        return []
    if options.weight is None:
        raise InputError("--replicate-weights needs --weight to name the full sample's weight.")
    matched, idle = matching(table.columns, pattern)
    matched.discard(find_column(table, options.weight, "--weight"))
    if idle or len(matched) < 2:
        raise table.error(
            "--replicate-weights must match two columns or more. "
            f"They are {listing(table.columns, 12)}."
        )
    return [column for column in table.columns if column in matched]


def read_replicates(table: Table, options: ReadOptions, records: Records) -> Replicates | None:
    columns = replicate_columns(table, options)
    if not columns:
        return None

    def weights(column: str) -> Floats:
        values = table.unpacked(table.scalars(column)).cast(float, strict=False).to_numpy()
        if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
            raise table.error(f"column '{column}' needs a weight of 0 or more here.", int(bad[0]))
        return of_persons(table, "weight", column, values, records.persons)

    if options.jackknife_zone is not None:
        zones, halves = (
            read_labels(table, column, "zone").in_natural_order() for column in columns
        )
        if len(halves.labels) != 2 or len(zones.labels) < 2:
            raise table.error(
                f"column '{columns[0]}' must hold two zones or more, and column '{columns[1]}' two "
                f"values, such as 0 and 1; it has {listing(halves.labels)}."
            )
        zone = of_persons(table, "zone", columns[0], zones.codes, records.persons)
        # A zone's replicate doubles the weights of one half, and drops the other.
        sign = 2.0 * of_persons(table, "zone half", columns[1], halves.codes, records.persons) - 1
        changes = csr_array((sign, (np.arange(len(zone)), zone)), (len(zone), len(zones.labels)))
        return Replicates(changes, f"{changes.shape[1]} jackknife zones", changes.shape[1])

    full = weights(find_column(table, str(options.weight), "--weight"))
    ratios = np.column_stack([weights(column) for column in columns]) / full[:, None]
    totals, total = table.workers.pooled((full @ ratios, full.sum()))
    ratios /= totals / total  # only relative weights matter
    factor, name, lost = _method(options.replicate_method, len(columns))
    changes = csr_array(math.sqrt(factor) * (ratios - 1))
    return Replicates(changes, f"{len(columns)} {name} replicate weights", len(columns) - lost)


def _method(text: str | None, count: int) -> tuple[float, str, int]:
    """What multiplies the sum of squared deviations, the method's name, and degrees lost."""
    name, _, number = (text or "").lower().partition(":")
    try:
        fay = float(number or 0.5)
    except ValueError:
        fay = math.nan
    if name == "fay" and 0 <= fay < 1:
        return 1 / (count * (1 - fay) ** 2), f"Fay ({fay:g})", 0
    known = {
        "jk1": ((count - 1) / count, "JK1", 1),
        "jk2": (1.0, "JK2", 0),
        "brr": (1 / count, "BRR", 0),
        "bootstrap": (1 / count, "bootstrap", 1),
    }
    if name not in known or number:
        raise InputError(
            "--replicate-weights needs --replicate-method, as the survey's manual gives it: "
            f"{', '.join(known)} or fay:0.5."
        )
    return known[name]
