"""parameters.csv: every estimate of the other tables in one list, with what constrains it."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from ogive.data.responses import REPEAT_SD, Item
from ogive.estimation.population_report import CONSTANT
from ogive.model.item_prior import LARGEST_FREE_SD
from ogive.model.items.registry import ItemModel
from ogive.model.population.latent import parse_latent
from ogive.model.stated_prior import parse_prior
from ogive.results.fitted_model import Analysis
from ogive.results.population_tables import PopulationTables

COLUMNS = (
    "parameter",
    "kind",
    "name",
    "owner",
    "group",
    "value",
    "value_se",
    "free",
    "tie",
    "prior",
)
_AXIS = ("group", "dimension", "wave")


def listed_estimates(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """A row for each value of a fit's tables. Its `position` is its item's or, for the others, its
    own among PopulationTables.parameters."""
    items, population = tables["items"], tables["population"]
    of_items = pl.concat(
        _rows(items, "item", name, pl.col("item"), pl.lit(None)).with_row_index("position")
        for name in _estimated(items)
    )
    shapes = [name for name in _estimated(population) if name not in ("mean", "sd", "r_squared")]
    groups = population.unique("group", keep="first", maintain_order=True)
    pair = pl.concat_str(
        _owner(*_AXIS), _owner("other_dimension", "other_wave"), separator=" with "
    )
    others = [
        *(_rows(population, "population", name, _owner(*_AXIS)) for name in ("mean", "sd")),
        *(_rows(groups, "shape", name, _owner("group")) for name in shapes),
        _rows(tables["correlations"], "population", "correlation", pair),
    ]
    if (table := tables.get("regression")) is not None:
        rows = _rows(table, "coefficient", "coefficient", _owner(*_AXIS))
        others.append(rows.with_columns(name="coefficient " + table["term"]))
    if (table := tables.get("structure")) is not None:
        rows = _rows(table, "structure", "estimate", _owner("group"))
        others.append(rows.with_columns(name=table["parameter"]))
    listed = [
        of_items.sort("position", maintain_order=True),
        pl.concat(others).with_row_index("position"),
    ]
    label = pl.format("{}[{}]", "name", "owner")
    return pl.concat(listed).drop_nulls("value").with_columns(parameter=label)


def _estimated(table: pl.DataFrame) -> list[str]:
    return [name for name in table.columns if f"{name}_se" in table]


def _owner(*keys: str) -> pl.Expr:
    """Such as `group=FIN, wave=2`."""
    named = (f"{key.removeprefix('other_')}=" + pl.col(key).cast(pl.String) for key in keys)
    return pl.concat_str(named, separator=", ", ignore_nulls=True).replace("", "population")


def _rows(
    table: pl.DataFrame, kind: str, name: str, owner: pl.Expr, group: pl.Expr | None = None
) -> pl.DataFrame:
    return table.select(
        kind=pl.lit(kind),
        name=pl.lit(name),
        owner=owner,
        group=(pl.col("group") if group is None else group).cast(pl.String),
        dimension=pl.col("dimension")
        if kind in ("population", "coefficient")
        else pl.lit(None, pl.String),
        value=pl.col(name),
        value_se=pl.col(f"{name}_se"),
    )


def parameter_rows(
    tables: Mapping[str, pl.DataFrame], analysis: Analysis, population: PopulationTables
) -> pl.DataFrame:
    """The listed estimates, with whether each is free, its tie and its prior."""
    listed, design = listed_estimates(tables), analysis.design
    priors, weak = _priors(analysis), parse_prior(analysis.options.prior).weak
    follows, scales = _followers(analysis), design.responses.dimensions
    unstructured = {scales[scale] for scale in design.axis_dimension[design.specific_axes]}
    free = np.concatenate(
        [np.broadcast_to(k.free, k.values.shape) for k in population.parameters()]
    )
    random = analysis.estimates.random_items
    drawn = random.drawn if random else np.zeros(len(design.used), bool)
    latent = parse_latent(analysis.options.latent)

    def constraints() -> Iterator[tuple[bool, str | None, str | None]]:
        rows = listed.select("kind", "name", "dimension", "position", "value_se").rows()
        for kind, name, scale, at, error in rows:
            if kind == "item":
                item, model = design.responses.items[at], design.models[at]
                moves, tie = _constraint(item, model, name)
                prior = priors.get("b" if name[0] == "b" else name)
                if drawn[at] and not (prior and name[0] in "ab"):
                    prior = "; ".join(filter(None, [prior, "the items' distribution"]))
                if name[0] in "ab" and (weak or at in analysis.estimates.held):
                    prior = "weak" if prior in (None, "weak") else f"{prior}; weak"
            elif kind == "shape":
                moves, tie, prior = bool(latent and latent.given is None), None, "weak"
            else:
                own = name.rpartition(": ")[2] if kind == "structure" else name  # less its scale
                is_zero = kind == "coefficient" and scale in unstructured  # a specific factor's
                moves = bool(free[at]) and own != CONSTANT and not is_zero
                tie = None if scale in unstructured else follows.get((kind, own))
                prior = priors.get(name)
            # A bank's slope is stated, but moves with the item's repeat effect.
            stated = (True, f"({REPEAT_SD})", None) if error else (False, None, None)
            yield (True, tie, prior) if moves else stated

    schema = {"free": pl.Boolean, "tie": pl.String, "prior": pl.String}
    return listed.hstack(pl.DataFrame(list(constraints()), schema, orient="row"))


def _constraint(item: Item, model: ItemModel, name: str) -> tuple[bool, str | None]:
    """Whether it is free, and its tie. A tie that the model makes is in parentheses."""
    names = ("b", "b1") if name == "b" else (name,)
    if any(each in item.fixed for each in names):
        return False, None
    if tie := item.ties.get(names[0]) or item.ties.get(names[-1]):
        return True, tie
    if name[0] == "a" and (model.unit_slope or model.common_slope):
        return model.common_slope, "(the scale's slope)"
    if name == REPEAT_SD and item.release:
        return True, f"(copies of {item.source})"
    steps = len(item.categories) - 1
    if name[0] == "b" and steps > 1 and model.family.shared_directions(steps).size:
        return True, None if any(n[0] == "b" for n in (*item.fixed, *item.ties)) else "(steps)"
    return True, None


def _followers(analysis: Analysis) -> dict[tuple[str, str], str]:
    """By kind and name, the values that follow from others, and which those are."""
    follows = {
        ("coefficient", "coefficient Intercept"): "(mean and coefficients)",
        ("structure", "mean_slope"): "(mean and coefficients)",
    }
    structure = analysis.options.structure
    for name in {"unstructured": (), "growth": ("sd", "correlation")}.get(
        structure, ("correlation",)
    ):
        follows["population", name] = "(structure)"
    if analysis.design.has_real_time:
        del follows["coefficient", "coefficient Intercept"]
        follows["population", "mean"] = follows["structure", "mean_slope"] = "(coefficients)"
    return follows


def _priors(analysis: Analysis) -> dict[str, str]:
    """In words, by a parameter's name."""
    stated = parse_prior(analysis.options.prior)
    words = {REPEAT_SD: f"flat up to {LARGEST_FREE_SD:g}", **analysis.estimates.priors}
    for name, normal in {"a": stated.a, "b": stated.b, **stated.extras}.items():
        if normal:
            words[name] = (
                f"{'logit ' * (name in stated.extras)}normal({normal[0]:g}, {normal[1]:g})"
            )
    return {name: text for name, text in words.items() if text}
