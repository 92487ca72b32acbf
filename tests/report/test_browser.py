import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def opened(hostile, tmp_path_factory):
    """The page, far from its figures, with all that it logged and asked for while it loaded."""
    if not CHROMIUM:
        pytest.skip("install Chromium")
    alone = tmp_path_factory.mktemp("mailed") / "report.html"
    shutil.copy(hostile.folder / "report.html", alone)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, complaints, requests = browser.new_page(offline=True), [], []
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda what: complaints.append(what))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri(), wait_until="load")
        yield page, complaints, requests
        browser.close()


def test_page_loads_offline_with_no_error_and_no_request(opened):
    page, complaints, requests = opened
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1400] * 5


def test_page_leads_with_the_answer(opened, hostile):
    answer = opened[0].locator(".answer")
    assert answer.inner_text().startswith(f"Average reached error {hostile.metrics['error']:.3f}")
    assert answer.bounding_box()["y"] < 200


def test_names_stay_text(opened, names):
    page = opened[0]
    text = page.inner_text("body")
    for name in [*names, r"[bold]<script>alert(1)</script>\x1b[2J"]:
        assert name in text
    assert page.locator("b, script").count() == 0


def test_page_fits_a_phone(opened):
    page = opened[0]
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
