"""Write the generated parts of the manual: the measured figures, and what each method supports.

python docs/generate.py
"""

import re
import tomllib
from collections import defaultdict
from pathlib import Path

from ogive.estimation.registry import METHODS
from ogive.estimation.support import CLASHES, FEATURES

DOCS = Path(__file__).resolve().parent
RESULTS = DOCS.parent / "benchmarks" / "results.toml"
OPENING = """# Measured figures

This page is generated from `benchmarks/results.toml`. Unless a result says otherwise, the data are
simulated. Times are from a virtual machine ({hardware}), and vary up to twofold between runs.
The [scripts](../benchmarks/README.md) give each design in full, and hold the seed where the command
shows none."""


def figures(recorded):
    sections = defaultdict(list)
    for result in (result for result in recorded["result"] if result["commands"]):
        origin = [f"`{command}`" for command in result["commands"]]
        if result.get("hardware", recorded["hardware"]) != recorded["hardware"]:
            origin.append(result["hardware"])
        first, *rest = result["text"].strip().split("\n\n")
        sections[result["section"]] += [f"{first}\n({'; '.join(origin)})", *rest]
    parts = [part for title, own in sections.items() for part in (f"## {title}", *own)]
    return "\n\n".join([OPENING.format(hardware=recorded["hardware"]), *parts]) + "\n"


def with_table(page, headings, rows):
    """Replace the table that has the same first heading."""
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in (headings, *rows))
    table = "".join([head, "|---" * len(headings) + "|\n", *body])
    page, found = re.subn(rf"(?m)^\| {headings[0]} \|.*\n(\|.*\n)*", lambda _: table, page)
    if found != 1:
        raise SystemExit(f"The page has {found} tables that start with {headings[0]!r}.")
    return page


def with_support(page):
    def shown(name):
        return f"`{name}`" if name.startswith("--") else name

    alike = defaultdict(list)
    for feature in FEATURES:
        marks = tuple("yes" * (method in feature.methods) for method in METHODS)
        alike[marks].append(shown(feature.name))
    rows = [("; ".join(names), *marks) for marks, names in alike.items()]
    page = with_table(page, ["feature", *(f"`{method}`" for method in METHODS)], rows)
    refused = defaultdict(list)
    for one, other, _ in CLASHES:
        refused[shown(one)].append(shown(other))
    return with_table(page, ["option", "with"], [(o, "; ".join(own)) for o, own in refused.items()])


def pages():
    return {
        DOCS / "benchmarks.md": figures(tomllib.loads(RESULTS.read_text("utf-8"))),
        DOCS / "choosing.md": with_support((DOCS / "choosing.md").read_text("utf-8")),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
