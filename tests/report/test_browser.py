"""The report in a real browser: on a screen, on a phone and on paper, with no network."""

import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import polars as pl
import pytest
from panels import simulated

import ogive

HOSTILE = "</script><img src=x onerror=alert(1)>&%"
LONG = "Over the last two weeks how often have you been bothered by problem 12 of this list"
ARM = "Cognitive behavioural therapy with {} sessions in the community clinic"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
A4_INSIDE_MARGINS = 687  # pixels


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on the PATH")
    driver = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with driver.sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        except driver.Error as error:
            pytest.skip(f"Chromium did not start, as under ulimit -v: {error.message[:80]}")
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def saved(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    data = simulated(persons=500, items=48, waves=2, groups=2, categories=3, anchors=1.0)
    arms = pl.col("group").replace_strict({1: ARM.format("weekly"), 2: ARM.format("monthly")})
    data = data.with_columns(arms, item30=2 - pl.col("item30"))
    data.rename({"item30": HOSTILE, "item12": LONG, "item01": "item0"}).write_csv(
        folder / "trial.csv"
    )
    fit = ogive.fit(folder / "trial.csv", group="group", repeats="independent")
    fit.save(folder / "out")
    return fit, folder / "out/report.html"


@pytest.fixture(scope="module")
def opened(browser, saved):
    page, events = browser.new_page(), []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, events.append)
    page.on(
        "request", lambda r: r.url.startswith(("blob:", saved[1].as_uri())) or events.append(r.url)
    )
    page.goto(saved[1].as_uri())
    return page, events


@pytest.fixture
def page(opened):
    page, events = opened
    page.set_viewport_size({"width": 1100, "height": 800})
    yield page
    page.keyboard.press("Escape")
    assert not events


def place(page):
    return page.evaluate("[scrollY, document.documentElement.scrollHeight]")


def printed(page, folder):
    if shutil.which("pdftotext") is None:
        pytest.skip("pdftotext, of Poppler, is not on the PATH")
    page.pdf(path=folder / "report.pdf", format="A4")
    command = ["pdftotext", "-layout", folder / "report.pdf", "-"]
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout


def assert_has_rows(text, table, *columns):
    for item, *values in table.select("item", *columns).rows():
        cells = ".*".join(re.escape(f"{value:z.3f}") for value in values)
        assert re.search(f"{re.escape(item)} .*{cells}", text), item


def test_the_title_names_the_file_and_not_its_folder(saved, page):
    assert page.title() == "Item response analysis of trial.csv"
    assert saved[1].parents[1].name not in page.content()


def test_tables_sort_by_value_over_all_their_pages(saved, page):
    table = page.locator("#items figure.table").first
    for descending in (False, True):
        table.get_by_role("button", name="b1", exact=True).click()
        expected = saved[0].items.sort("b1", descending=descending)["item"].to_list()
        assert table.locator("td:first-child").all_inner_texts() == expected[:15]
    table.get_by_role("button", name="Next").click()
    assert table.locator("td:first-child").all_inner_texts() == expected[15:30]
    page.evaluate("document.querySelectorAll('th').forEach((heading) => heading.click())")


def test_one_search_finds_an_item_everywhere_and_moves_nothing(page):
    page.locator("#items").scroll_into_view_if_needed()
    before, matches = place(page), page.locator("#matches")
    box = page.get_by_role("searchbox").bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    page.keyboard.type("ITEM0")
    for file in ("items", "item_fit", "drift", "dif", "repeat_correlations"):
        assert f"({file}.csv)" in matches.inner_text()
    assert matches.locator(".card p").all_inner_texts() == ["item0"]  # and not item02
    assert [own.split("θ")[1][:11] for own in matches.locator("svg").all_text_contents()] == [
        "Mean score",
        "Probability",
    ]
    matches.get_by_role("link", name="item07").click()
    assert matches.locator(".card p").all_inner_texts() == ["item07"]
    page.get_by_role("searchbox").fill("no such item")
    assert "Nothing matches" in matches.inner_text()
    assert place(page) == before


def test_a_finding_links_to_its_item_whose_name_stays_text(page):
    link = page.locator("#findings").get_by_role("link", name=HOSTILE).first
    link.scroll_into_view_if_needed()
    before = place(page)
    link.click()
    assert "Negative slopes" in page.locator("#matches").inner_text()
    assert page.locator("#matches .card p").inner_text().startswith(HOSTILE)
    assert page.locator("#matches circle").count() > 5
    assert (place(page), page.locator("img").count()) == (before, 0)
    lost = "(links) => links.map((a) => a.hash).filter((hash) => !document.querySelector(hash))"
    assert page.locator("a:not(.item)").evaluate_all(lost) == []


@pytest.mark.parametrize("figure", ["figure.picture", "figure.gallery"])
def test_a_figure_can_be_saved(page, figure):
    files = []
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            page.locator(f"{figure} button", has_text=kind).first.click()
        files.append(download.value.path().read_bytes())
    assert "Mean" in "".join(ET.fromstring(files[0]).itertext())
    assert files[1].startswith(b"\x89PNG")
    assert len(files[1]) > 10_000  # a blank one is smaller


def test_a_phone_shows_whole_panels_with_text_that_can_be_read(page):
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    shown = page.evaluate("""[...document.querySelectorAll("main figure svg")].flatMap((svg) => {
        const { width, right } = svg.getBoundingClientRect();
        const texts = [...svg.parentNode.querySelectorAll("text")];
        const least = Math.min(...texts.map((text) => parseFloat(getComputedStyle(text).fontSize)));
        return width ? [[right, least * width / svg.viewBox.baseVal.width]] : [];
    })""")
    assert len(shown) > 20
    assert max(right for right, _ in shown) <= 360
    assert min(pixels for _, pixels in shown) >= 9


def test_no_label_is_cut_off_by_its_figures_edge(page):
    cut = page.evaluate("""[...document.querySelectorAll(".whole text")].filter((text) => {
        const [own, edge] = [text, text.closest("svg")].map((node) => node.getBoundingClientRect());
        return own.left < edge.left || own.right > edge.right
            || own.top < edge.top || own.bottom > edge.bottom;
    }).map((text) => text.textContent)""")
    assert cut == []


def test_paper_has_every_cell_within_its_margins(page):
    page.set_viewport_size({"width": A4_INSIDE_MARGINS, "height": 800})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    lost = page.evaluate("""tables.flatMap(({ figure, rows }) => {
        const cells = new Set([...figure.querySelectorAll(".paper td")].map((c) => c.textContent));
        return rows.flat().filter((cell) => !cells.has(cell));
    })""")
    width = page.evaluate("document.documentElement.scrollWidth")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    page.emulate_media(media="null")
    assert (lost, width) == ([], A4_INSIDE_MARGINS)


def test_a_pdf_has_every_item(saved, page, tmp_path):
    fit, text = saved[0], printed(page, tmp_path)
    short = pl.col("item").str.starts_with("item")
    assert_has_rows(text, fit.items.filter(short), "a", "b2_se")
    assert_has_rows(text, fit.dif.filter(short), "shift")
    assert text.count("Probability") == 48


def test_the_pdf_of_timss_has_all_174_items(shared, browser, tmp_path):
    design = {"weight": "TOTWGT", "jackknife_zone": "JKCZONE", "jackknife_half": "JKCREP"}
    fit = ogive.fit(shared / "data/timss11_g4_aut.csv", items="M*", group="female", **design)
    fit.save(tmp_path)
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    text = printed(page, tmp_path)
    assert len(fit.items) == 174
    assert_has_rows(text, fit.items, "a", "a_se", "b", "b_se")
    assert_has_rows(text, fit.item_fit, "infit", "outfit", "rmsd")
    assert_has_rows(text, fit.dif, "shift", "points")
    difference, p = fit.contrasts["difference", "p"].row(0)
    assert re.search(f"{difference:.3f} .* {'<0.001' if p < 0.001 else f'{p:.3f}'}", text)
