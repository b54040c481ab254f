import re

import pytest
from manual import PAGES, ROOT, RUN, blocks, prose

LINKING = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks" / "README.md"]


def links(page):
    for target, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([^)]+))?\)", prose(page)):
        yield (page.parent / target).resolve() if target else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    found = [(page.name, *link) for page in LINKING for link in links(page)]
    assert found
    assert not [
        f"{name}: {target.name}#{anchor}"
        for name, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_the_readme_links_to_every_page():
    assert not set(PAGES[1:]) - {target for target, _ in links(PAGES[0])}


def test_the_index_of_benchmarks_names_every_script():
    named = set(re.findall(r"`(\w+\.(?:py|R))`", prose(ROOT / "benchmarks" / "README.md")))
    scripts = (ROOT / "benchmarks").iterdir()
    assert named == {script.name for script in scripts if script.suffix in (".py", ".R")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_that_is_not_run_says_so(page):
    unrun = [block for block in blocks(page) if block.kind not in (*RUN, "text", "csv", "json")]
    assert not [block.line for block in unrun if "Not run by the tests" not in block.before]
