"""The names that users give to estimators. Each is imported only when chosen."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import cast

from ogive.errors import InputError
from ogive.estimation.all_groups import on_all_groups
from ogive.estimation.estimates import Estimates
from ogive.estimation.job import Job

METHODS = {
    "ml": "ogive.estimation.marginal:fit_marginal",
    "exact": "ogive.estimation.marginal:fit_marginal",
    "pairwise": "ogive.estimation.pairwise.fit:fit_pairwise",
    "pairwise-average": "ogive.estimation.pairwise.average:fit_average",
    "concurrent": "ogive.estimation.pairwise.fit:fit_pairwise",
    "cadem": "ogive.estimation.cadem.fit:fit_cadem",
    "gibbs": "ogive.estimation.gibbs.fit:fit_gibbs",
}


def estimator(method: str) -> Callable[[Job], Estimates]:
    if method not in METHODS:
        raise InputError(f"No method is called {method!r}. Use {', '.join(METHODS)}.")
    estimate = cast(Callable[[Job], Estimates], resolve_name(METHODS[method]))
    return lambda job: on_all_groups(job, estimate(job))
