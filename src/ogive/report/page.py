"""Put the report together: one page that needs no network, and a file for each figure."""

import re
from collections.abc import Sized
from functools import partial
from importlib.resources import files
from typing import BinaryIO

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from ogive.diagnostics.findings import all_findings
from ogive.errors import printable
from ogive.findings import Finding
from ogive.new_files import Writer
from ogive.report.figures import Picture
from ogive.report.glossary import Glossary
from ogive.report.highlights import side_results
from ogive.report.methods import methods_paragraph
from ogive.report.references import references
from ogive.report.sections import Section, sections
from ogive.results.fitted_model import FittedModel
from ogive.results.saved_fit import FIGURE, REPORT
from ogive.results.verdict import verdict
from ogive.results.wording import counted

_SCRIPTS = ("elements", "curves", "tables", "search", "page")
_MOST_LINKS = 20  # from one finding
_EVIDENCE = {  # the section that bears a kind of finding out
    "reversed_item": "items", "weak_item": "items", "item_misfit": "items", "drift": "drift",
    "dif": "dif", "thin_link": "design", "person_misfit": "precision",
    "low_reliability": "precision", "ignored_repeats": "dependence",
    "local_dependence": "dependence", "several_traits": "fit", "model_misfit": "fit",
    "small_misfit": "fit", "disputed_link": "drift", "released_anchors": "robustness",
    "fragile": "robustness", "attrition": "robustness", "population_shape": "fit",
    "few_units": "schools", "far_cuts": "levels", "doubtful_key": "options",
    "unchosen_key": "options", "noisy_rater": "raters", "muted_rater": "raters",
    "rater_drift": "raters", "rater_dif": "raters", "unlinked_raters": "raters",
    "discordant_rater": "raters", "reversed_rater": "raters", "constant_rater": "raters",
    "held_rater": "raters", "unexplained_items": "features", "unpredicted_items": "features",
}  # fmt: skip


def _title(fit: FittedModel) -> str:
    """Data that came from no file are known by their items."""
    first, last = (fit.calibration.items[at].source for at in (0, -1))
    return printable(fit.facts.data_name or f"the items {first} to {last}")


def _sizes(fit: FittedModel) -> str:
    known = fit.calibration
    counts = {"person": fit.facts.persons, "item": len({item.source for item in known.items})}
    roles: dict[str, Sized] = {
        "wave": known.waves,
        "scale": known.dimensions,
        "group": known.groups,
    }
    roles["rater"] = known.raters.labels if known.raters else ()
    counts |= {role: len(labels) for role, labels in roles.items() if len(labels) > 1}
    sizes = ", ".join(
        counted(n, noun) for noun, n in (counts | {"answer": fit.facts.answers}).items()
    )
    return sizes.replace("waves", "visits at most") if known.real_time else sizes


def _items_of(items: set[str], finding: Finding) -> list[str]:
    return [printable(name) for name in finding.subject if name in items][:_MOST_LINKS]


def _with_commands(text: str) -> Markup:
    """A command in backticks is set as code."""
    return Markup(re.sub(r"`(ogive \w+)`", r"<code>\1</code>", str(escape(text))))


def render_report(fit: FittedModel, body: list[Section] | None = None) -> str:
    """`body` is the fit's sections, if they are already made."""

    def asset(name: str) -> str:
        return files("ogive.report").joinpath(name).read_text(encoding="utf-8")

    body = sections(fit) if body is None else body
    findings, methods, items = all_findings(fit), methods_paragraph(fit), fit.calibration.items
    said, anchors = verdict(fit, findings), {section.anchor for section in body}
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters["commands"] = _with_commands
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.from_string(asset("page.html")).render(
        title=_title(fit),
        sizes=_sizes(fit),
        verdict=said,
        findings=findings,
        items_of=partial(_items_of, {name for item in items for name in (item.name, item.source)}),
        sources={printable(i.name): printable(i.source) for i in items if i.name != i.source},
        evidence={kind: anchor for kind, anchor in _EVIDENCE.items() if anchor in anchors},
        further=[*said.further, *side_results(fit)],
        sections=body,
        new_terms=Glossary().new_terms,
        figure_file=FIGURE.format,
        methods=methods,
        references=references(methods),
        style=Markup(asset("page.css")),
        script=Markup("\n".join(asset(f"{name}.js") for name in _SCRIPTS)),
    )


def _write(text: str, file: BinaryIO) -> None:
    file.write(text.encode())


def report_files(fit: FittedModel) -> dict[str, Writer]:
    body = sections(fit)
    blocks = (block for section in body for block in section.blocks)
    texts = {FIGURE.format(each.name): each.file for each in blocks if isinstance(each, Picture)}
    texts[REPORT] = render_report(fit, body)
    return {name: partial(_write, text) for name, text in texts.items()}
