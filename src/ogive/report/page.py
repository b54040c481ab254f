"""Put the report together as one file that needs no network."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ogive.diagnostics.findings import all_findings
from ogive.report.highlights import highlights
from ogive.report.methods import methods_paragraph
from ogive.report.sections import sections
from ogive.results.fitted_model import FittedModel
from ogive.results.summary import headlines
from ogive.results.wording import counted

_IN_METHODS = ("Standard errors", "Repeated items", "Overall fit")
_EVIDENCE = {  # the section that bears a kind of finding out
    "reversed_item": "items", "weak_item": "items", "item_misfit": "items", "drift": "drift",
    "dif": "dif", "thin_link": "design", "person_misfit": "precision",
    "low_reliability": "precision", "ignored_repeats": "dependence",
    "local_dependence": "dependence", "several_traits": "fit", "model_misfit": "fit",
    "small_misfit": "fit",
}  # fmt: skip


def _sizes(fit: FittedModel) -> str:
    known = fit.calibration
    roles = {"wave": known.waves, "scale": known.dimensions, "group": known.groups}
    counts = {"person": fit.facts.persons, "item": len({item.source for item in known.items})}
    counts |= {role: len(labels) for role, labels in roles.items() if len(labels) > 1}
    return ", ".join(
        counted(n, noun) for noun, n in (counts | {"answer": fit.facts.answers}).items()
    )


def render_report(fit: FittedModel) -> str:
    def asset(name: str) -> str:
        return files("ogive.report").joinpath(name).read_text(encoding="utf-8")

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.from_string(asset("page.html")).render(
        sizes=_sizes(fit),
        estimation=[line for line in headlines(fit)[1:] if not line.startswith(_IN_METHODS)],
        findings=all_findings(fit),
        evidence=_EVIDENCE,
        highlights=highlights(fit),
        sections=sections(fit),
        methods=methods_paragraph(fit),
        style=Markup(asset("page.css")),
        script=Markup(asset("page.js")),
    )
