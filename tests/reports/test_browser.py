"""The pages as local files in headless Chromium, with their scripts, if any, switched off."""

import os
import shutil

import pytest

from liminate_invariant._reports.writers import to_html
from liminate_invariant._support.text import inert

pytestmark = pytest.mark.slow
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
LARGE = ["chain", "fan", "tree", "dense"]
PAGE_WIDTH = "document.documentElement.scrollWidth"

# The least contrast of any text with what lies behind it, as WCAG 2 defines it.
CONTRAST = """() => {
  const light = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(n => n / 255)
      .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour == "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : colour;
  };
  const ratio = e => {
    const [a, b] = (e.tagName == "text"
      ? [getComputedStyle(e).fill, getComputedStyle(e.closest("g").querySelector("rect")).fill]
      : [getComputedStyle(e).color, behind(e)]).map(light);
    return Math.max(a / b, b / a);
  };
  const worded = e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim());
  const all = [...document.querySelectorAll("main :not(title)")].filter(worded);
  return [Math.min(...all.map(ratio)), light(behind(document.body))];
}"""
GEOMETRY = """svg => {
  const nodes = [...svg.querySelectorAll(".node")];
  const boxes = nodes.map(n => n.querySelector("rect").getBoundingClientRect());
  const labels = nodes.map(n => n.querySelector("text").getBoundingClientRect());
  const frame = svg.getBoundingClientRect(), matrix = svg.getScreenCTM();
  const within = (a, b) =>
    a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const hidden = edge => [1, 2, 3, 4, 5, 6].some(step => {
    const {x, y} = edge.getPointAtLength(edge.getTotalLength() * step / 7).matrixTransform(matrix);
    const point = {left: x, right: x, top: y, bottom: y};
    return !within(point, frame) || boxes.some(box => meet(box, point));
  });
  return {
    nodes: nodes.length,
    overlapping: boxes.filter((a, i) => boxes.some((b, j) => i != j && meet(a, b))).length,
    outside: boxes.filter((box, i) => !within(box, frame) || !within(labels[i], box)).length,
    tiny: labels.filter(label => label.height < 10).length,
    hidden: [...svg.querySelectorAll(".edge")].slice(0, 300).filter(hidden).length,
  };
}"""


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        stop = pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip
        stop("no chromium on PATH: install it, or set CHROMIUM to a browser's path")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def show(reports, browser, tmp_path):
    page = browser.new_page(java_script_enabled=False, offline=True)
    asked, written = set(), set()
    page.on("request", lambda request: asked.add(request.url))

    def show(name, width=1100, **media):
        path = tmp_path / f"{name}.html"
        path.write_text(to_html(reports[name]), encoding="utf-8")
        written.add(path.as_uri())
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(**media)
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert asked == written


def style(locator, name):
    return locator.evaluate("(e, name) => getComputedStyle(e)[name]", name)


def test_no_page_scrolls_sideways(show, reports):
    for name in sorted(reports.keys() - LARGE):
        assert show(name, 320).evaluate(PAGE_WIDTH) <= 320, name
    for name in ("long", "odd run", "odd ids"):  # Too wide for the phone's layout.
        assert show(name, 700).evaluate(PAGE_WIDTH) <= 700, name


def test_on_a_phone_no_claim_or_matrix_is_cut_off(show):
    cut = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)"
    for name in ("long", "odd run", "conflict"):
        parts = show(name, 320).locator(".scroll, .matrix :is(th, .cell), .notes li")
        assert parts.count()
        assert parts.evaluate_all(cut) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_readable_in_both_schemes(show, scheme):
    for name in ("mixed", "pending", "proposed", "conflict"):
        contrast, background = show(name, color_scheme=scheme).evaluate(CONTRAST)
        assert contrast >= 4.5, name
        assert (background > 0.5) == (scheme == "light")


@pytest.mark.parametrize("forced", ["none", "active"])
def test_flaky_and_stalled_differ_without_colour(show, results, forced):
    page, last = show("mixed", forced_colors=forced), results["mixed"].history[-1]
    seen = {}
    for word, claim in [("stalled", 'require tax is "pass"'), ("flaky", 'require stock is "pass"')]:
        cell = page.locator(".claims tr", has_text=f"escalated: {word}").locator(".cell").last
        discs = [style(mark, "borderTopWidth") == "6px" for mark in cell.locator("i").all()]
        assert discs == last.verdicts[claim]
        seen[word] = set(discs), style(cell, "borderTopStyle")
    assert seen == {"stalled": ({False}, "solid"), "flaky": ({True, False}, "dashed")}


def test_uncovered_paths_are_thick_and_modes_are_dashes(show):
    edges = {
        edge.text_content(): (style(edge, "strokeWidth"), style(edge, "strokeDasharray"))
        for edge in show("demo").locator(".edge").all()
    }
    assert edges == {
        "planner → payment (DIRECT)": ("1.5px", "none"),
        "planner → worker (DELEGATED)": ("3.5px", "10px, 5px"),
        "worker → payment (DIRECT)": ("3.5px", "none"),
        "planner → payment (RETRY)": ("3.5px", "3px, 4px"),
    }


def test_the_matrix_is_the_reports(show):
    rows = [" ".join(row.split()) for row in show("demo").locator(".matrix tr").all_inner_texts()]
    assert rows[0] == "Condition Direct Delegated Retry"
    assert rows[3:5] == ["ABOVE THRESHOLD covered gap gap", "MULTI ACTION BELOW – – covered"]


@pytest.mark.parametrize("shape", LARGE)
def test_250_nodes_stay_legible_on_a_phone(show, shape):
    page = show(shape, 360)
    assert page.evaluate(PAGE_WIDTH) <= 360
    svg = page.locator("#whole .graph > svg")
    faults = {"overlapping": 0, "outside": 0, "tiny": 0, "hidden": 0}
    assert svg.evaluate(GEOMETRY) == {"nodes": 250, **faults}
    page.locator("#whole input").evaluate("box => box.click()")
    size = svg.bounding_box()
    assert (size["width"] < 360, size["height"] < 800) == (True, True)


@pytest.mark.parametrize("name", ["odd run", "odd ids", "proposed"])
def test_others_text_stays_text(show, odd, name):
    page = show(name)
    assert page.locator("script, img, a").count() == 0
    assert inert(odd) in page.locator("main").inner_text()
