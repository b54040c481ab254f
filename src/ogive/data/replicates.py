"""Replicate weights, given as columns or as jackknife zones."""

import math

import numpy as np
from scipy.sparse import csr_array, hstack

from ogive.arrays import Floats
from ogive.compute.statistics import column_sums, cross_products
from ogive.data.coding.missing_codes import MissingCodes
from ogive.data.options import ReadOptions
from ogive.data.responses import Replicates
from ogive.data.tables.label_columns import read_labels
from ogive.data.tables.persons import earliest, of_persons
from ogive.data.tables.records import Records
from ogive.data.tables.roles import find_column, matching
from ogive.data.tables.table import Table
from ogive.errors import InputError, listing

# Under its own multiplier, any method changes a person's weight by a sum of squares near 1.
# A finite population lowers that, and a wrong method moves it by a factor of 2 or more.
_PLAUSIBLE_SQUARES = 0.35, 1.7
_SAME_RATIO = 0.01  # allows for rounding


def replicate_columns(table: Table, options: ReadOptions) -> list[str]:
    zone, half, pattern = options.jackknife_zone, options.jackknife_half, options.replicate_weights
    if (zone is None) != (half is None):
        raise InputError("--jackknife-zone and --jackknife-half go together. Give both.")
    for name in ("method", "multiplier"):
        if getattr(options, f"replicate_{name}") is not None and pattern is None and zone is None:
            raise InputError(
                f"--replicate-{name} needs --replicate-weights or --jackknife-zone to name the "
                "columns."
            )
    if (multiplier := options.replicate_multiplier) is not None and not 0 < multiplier < math.inf:
        raise InputError(f"--replicate-multiplier is {multiplier}. Give a positive number.")
    if sum(each is not None for each in (zone, pattern, options.cluster)) > 1:
        raise InputError(
            "--cluster, --jackknife-zone and --replicate-weights each describe the whole sampling "
            "design. Give one of them."
        )
    if options.strata is not None and (zone is not None or pattern is not None):
        raise InputError("Replicates allow for the strata already. Leave out --strata.")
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
    read = _from_weights if options.jackknife_zone is None else _from_zones
    return read(table, options, records, columns)


def _from_zones(
    table: Table, options: ReadOptions, records: Records, columns: list[str]
) -> Replicates:
    missing = MissingCodes.parse(options.missing)
    zones, halves = (read_labels(table, c, "zone", missing).in_natural_order() for c in columns)
    if len(halves.labels) != 2 or len(zones.labels) < 2:
        raise table.error(
            f"column '{columns[0]}' must hold two zones or more, and column '{columns[1]}' two "
            f"values, such as 0 and 1; it has {listing(halves.labels)}."
        )
    multiplier, count = options.replicate_multiplier, len(zones.labels)
    # A manual that gives 0.5 for zones means both replicates: on one it would halve the variance.
    implied = {None: "jk2", 1: "jk2", 0.5: "jk2-full"}.get(multiplier, "")
    method = (options.replicate_method or implied).lower()
    if method not in ("jk2", "jk2-full"):
        raise InputError(
            "Zones take --replicate-method jk2, for one replicate a zone, or jk2-full, for two."
        )
    zone = of_persons(table, "zone", columns[:1], zones.codes, records.persons)
    # A zone's replicate doubles the weights of one half, and drops the other.
    sign = 2.0 * of_persons(table, "zone half", columns[1:], halves.codes, records.persons) - 1
    changes = csr_array((sign, (np.arange(len(zone)), zone)), (len(zone), count))
    name = f"{count} jackknife zones"
    if method == "jk2-full":
        changes, name = hstack([changes, -changes], "csr"), f"{name} of two replicates"
    multiplier = multiplier or _method(method, count)[0]
    return Replicates(changes * math.sqrt(multiplier), name, count, multiplier)


def _from_weights(
    table: Table, options: ReadOptions, records: Records, columns: list[str]
) -> Replicates:
    def weights(column: str) -> Floats:
        """(records,)"""
        values = table.unpacked(table.scalars(column)).cast(float, strict=False).to_numpy()
        return of_persons(table, "weight", [column], values, records.persons, records.rows)

    by_record = weights(find_column(table, str(options.weight), "--weight"))
    counted = by_record > 0
    first = earliest(records.person, records.wave, ~counted)

    def ratio(column: str) -> Floats:
        """(persons,) to the full sample's weight, which may change by wave while this may not."""
        own = weights(column) / np.where(counted, by_record, np.nan)
        if (bad := counted & ~(np.isfinite(own) & (own >= 0))).any():
            row = records.first_row[bad].min()
            raise table.error(f"column '{column}' needs a weight of 0 or more here.", row)
        if (changed := np.abs(own - own[first][records.person]) > _SAME_RATIO).any():
            raise table.error(
                f"column '{column}' is another multiple of the weight here than in this person's "
                "first wave. Give every wave the same multiple, or use --cluster and --strata.",
                records.first_row[changed].min(),
            )
        return np.asarray(own[first])

    full, ratios = by_record[first], np.column_stack([ratio(column) for column in columns])
    totals, [total] = cross_products(table.workers, ratios, full), column_sums(table.workers, full)
    if not totals.all():
        raise table.error(f"column '{columns[totals.argmin()]}' is 0 throughout. Leave it out.")
    changes = ratios / (totals / total) - 1  # only relative weights matter
    count, multiplier = len(columns), options.replicate_multiplier
    if multiplier and options.replicate_method is None:
        factor, name, lost = multiplier, "", 0
    else:
        factor, name, lost = _method(options.replicate_method, count)
    mirrored = _mirrored_pairs(cross_products(table.workers, changes, changes))
    if multiplier is None:
        _check_multiplier(table, changes, factor, name, mirrored)
    name = " ".join(filter(None, [str(count), name, "replicate weights"]))
    name += f" with the multiplier {multiplier:g}" if multiplier else ""
    freedom = max(count - max(lost, mirrored), 1)
    factor = multiplier or factor
    return Replicates(csr_array(math.sqrt(factor) * changes), name, freedom, factor)


def _mirrored_pairs(products: Floats) -> int:
    """Count the replicates that undo an earlier one, and so add no degree of freedom."""
    size = np.sqrt(products.diagonal())
    opposite = products < -0.99 * np.outer(size, size) - 1e-9
    return int(np.tril(opposite).any(axis=1).sum())


def _check_multiplier(table: Table, changes: Floats, factor: float, name: str, pairs: int) -> None:
    """Refuse a method whose multiplier the weights themselves contradict."""
    squares = np.einsum("ij,ij->i", changes, changes)
    varied = squares > 0.1  # units that were sampled with certainty hardly change
    total, persons = map(float, column_sums(table.workers, squares[varied], varied))
    low, high = _PLAUSIBLE_SQUARES
    if not persons or low < factor * total / persons < high:
        return
    due = persons / total
    if pairs and abs(due - 0.5) < 0.1:
        cure = "They hold two replicates a zone, as TIMSS and PIRLS do since 2015: pass "
        cure += "--replicate-method jk2-full"
    else:
        cure = "Check that all the columns are named, and the method in the survey's manual"
    raise table.error(
        f"{name} multiplies the replicates' sum of squares by {factor:.4g}, but these weights call "
        f"for about {due:.2g}, so standard errors would be {math.sqrt(factor / due):.2f} times "
        f"their size. {cure}, or give the manual's multiplier with --replicate-multiplier."
    )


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
        "jk2-full": (0.5, "JK2-full", 0),
        "brr": (1 / count, "BRR", 0),
        "bootstrap": (1 / count, "bootstrap", 1),
    }
    if name not in known or number:
        raise InputError(
            "--replicate-weights needs --replicate-method, as the survey's manual gives it: "
            f"{', '.join(known)} or fay:0.5."
        )
    return known[name]
