"""The functions that users call."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, Concatenate, ParamSpec, cast

from ogive.compute.threads import start_workers
from ogive.data.tables.frames import is_pandas
from ogive.data.tables.role_values import with_role_columns
from ogive.errors import InputError
from ogive.estimation.setup import check_options
from ogive.front import Fit
from ogive.keywords import suggesting
from ogive.options import Options
from ogive.pipeline import fit_data
from ogive.progress import progress_display

Keywords = ParamSpec("Keywords")


def _taking_keywords_of(
    declare: Callable[Keywords, Options],
) -> Callable[[Callable[[Any, Options], Fit]], Callable[Concatenate[Any, Keywords], Fit]]:
    """Give a function of (data, options) the options as keywords, for editors and help()."""

    def decorate(
        function: Callable[[Any, Options], Fit],
    ) -> Callable[Concatenate[Any, Keywords], Fit]:
        def fit(data: Any, *arguments: Keywords.args, **keywords: Keywords.kwargs) -> Fit:
            return function(data, declare(*arguments, **keywords))

        first = Parameter("data", Parameter.POSITIONAL_OR_KEYWORD)
        shown = signature(function).replace(
            parameters=[first, *signature(declare).parameters.values()]
        )
        vars(fit)["__signature__"], fit.__doc__, fit.__qualname__ = shown, function.__doc__, "fit"
        return cast(Callable[Concatenate[Any, Keywords], Fit], fit)

    return decorate


@_taking_keywords_of(Options)
def fit(data: Any, options: Options) -> Fit:
    """Calibrate items, estimate growth and score persons.

    `data` is a file, a pandas, Polars or Arrow frame, or an array. It has a row per person, per
    person and wave, or per response. The keywords are the options of `ogive fit --help`. One that
    names a column also takes its values, as in group=df.gender.
    Raises InputError, naming the cause and the cure, for input that cannot be fitted.
    """
    data, options = with_role_columns(data, options)
    check_options(options)
    with progress_display(options.progress) as progress:
        if options.scheduler is not None:
            from ogive.cluster.jobs import fit_on_cluster

            return Fit._of(fit_on_cluster(data, options, progress))
        with start_workers(options.threads) as workers:
            return Fit._of(fit_data(data, options, workers, progress))


@suggesting
def load(
    folder: Any,
    *,
    pandas: bool = False,
    population: Any = None,
    categories: Any = None,
    scale: Any = None,
    cuts: Any = None,
) -> Fit:
    """Open a saved fit, or item parameters: a table, or the folder that `ogive link` wrote.

    Its tables are Polars frames unless `pandas` is set, or pandas came in. The other keywords are
    for parameters, and are those of `ogive score --help`. Their population is standard normal
    unless `population` gives its mean and SD.
    """
    from ogive.results.item_bank import bank_in, load_bank
    from ogive.results.saved_fit import load_fit

    stated = {"population": population, "categories": categories, "scale": scale, "cuts": cuts}
    if (table := bank_in(folder)) is not None:
        return Fit._of(load_bank(table, pandas or is_pandas(table), **stated))
    for name in (name for name, value in stated.items() if value is not None):
        cure = "Pass it to `score`" if name in ("scale", "cuts") else "Leave it out"
        raise InputError(
            f"--{name} is for a table of parameters, and this is a saved fit. "
            f"{cure}, or name the fit's items.csv."
        )
    return Fit._of(load_fit(folder, pandas))
