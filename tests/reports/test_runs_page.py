"""The page of `runs stats` in headless Chromium."""

import pytest

from tests.history import CAP, as_lines, copies, shop_run
from tests.reports.test_browser import CONTRAST, PAGE_WIDTH, browser  # noqa: F401

pytestmark = pytest.mark.slow
MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def lines():
    odd = {"prompt": MARKUP, MARKUP: "w" * 300}
    groups = [
        (shop_run(80), 60, {"prompt": "v6"}),
        (shop_run(80, flaky=MARKUP + "w" * 200), 2, {"prompt": "v6"}),
        (shop_run(150, note=MARKUP), 10, odd),
    ]
    return as_lines(copies(groups))


@pytest.fixture
def show(cli, lines, browser):  # noqa: F811
    assert cli("runs", "stats", "-", "--by", "prompt", "--html", "p.html", input=lines).status == 0
    address, seen, pages = (cli.folder / "p.html").as_uri(), [], []

    def show(width=1100, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("request", lambda request: seen.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: seen.append(what))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(address)
        return page

    yield show
    for page in pages:
        page.close()
    assert set(seen) == {address}


@pytest.mark.parametrize(("width", "scheme"), [(320, "dark"), (700, "light")])
def test_it_fits_and_markup_stays_text(show, width, scheme):
    page = show(width, color_scheme=scheme)
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert page.evaluate(PAGE_WIDTH) <= width
    assert page.evaluate(CONTRAST)[0] >= 4.5
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    for place in (".findings", ".run summary", ".answers"):
        assert MARKUP in page.locator(place).first.inner_text()


def test_the_trend_and_a_failing_run(show):
    page = show(java_script_enabled=False)
    bars = page.locator(".trend > div")
    assert bars.count() == 12
    assert bars.first.get_attribute("title") == "2026-03-01 00:00: 6 runs, 100% converged"
    assert bars.last.locator(".bad").bounding_box() == bars.last.bounding_box()
    assert page.locator("#filter").is_hidden()
    run = page.locator(".run").first
    assert "Cycle 2" not in run.inner_text()
    run.locator("summary").first.click()
    for text in ("r71", "Cycle 2, blocked", "pay(amount=150", "Samples", '"pass" (3 times)'):
        assert text in run.inner_text()


def test_the_filter(show):
    page = show()
    page.fill("#filter", "PROMPT=v6")
    assert page.locator(".run:visible summary b").all_inner_texts() == ["r61", "r60"]
    page.fill("#filter", "refund 100")
    assert page.locator("tr.item:visible code").all_inner_texts() == [CAP]
    assert page.get_by_text("No row matches.").first.is_visible()
    page.fill("#filter", "")
    assert page.locator(".run:visible").count() == 12
