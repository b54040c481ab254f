"""Item response theory for tests, questionnaires and many-wave panels."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ogive.errors import InputError

if TYPE_CHECKING:
    from ogive import plots
    from ogive.analyses.explore import explore
    from ogive.analyses.invariance import invariance
    from ogive.api import fit, load
    from ogive.diagnostics.checking.check import check
    from ogive.forms.equate import equate
    from ogive.forms.select import select
    from ogive.front import Fit
    from ogive.linking.exchange.convert import export_items, import_items
    from ogive.linking.link import link
    from ogive.results.comparison import compare
    from ogive.simulation.simulate import simulate

__all__ = [
    "Fit",
    "InputError",
    "check",
    "compare",
    "equate",
    "explore",
    "export_items",
    "fit",
    "import_items",
    "invariance",
    "link",
    "load",
    "plots",
    "select",
    "simulate",
]

# Imported on first use, so that `ogive --help` starts at once.
_HOMES = {
    "Fit": "ogive.front",
    "check": "ogive.diagnostics.checking.check",
    "compare": "ogive.results.comparison",
    "equate": "ogive.forms.equate",
    "explore": "ogive.analyses.explore",
    "export_items": "ogive.linking.exchange.convert",
    "fit": "ogive.api",
    "import_items": "ogive.linking.exchange.convert",
    "invariance": "ogive.analyses.invariance",
    "link": "ogive.linking.link",
    "load": "ogive.api",
    "select": "ogive.forms.select",
    "simulate": "ogive.simulation.simulate",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return resolve_name("ogive.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'ogive' has no attribute {name!r}")
    return resolve_name(f"{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
