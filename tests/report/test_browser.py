import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import netsim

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
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [672] * 5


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


def test_the_downloads_of_a_mailed_page_are_the_stored_files(opened, hostile):
    page = opened[0]
    for name in ["scenario.yaml", *(f"figures/sites.{x}" for x in ("svg", "pdf", "png", "csv"))]:
        with page.expect_download() as download:
            page.click(f'a[download="{Path(name).name}"]')
        assert download.value.path().read_bytes() == (hostile.folder / name).read_bytes()
    assert page.locator('a:not([href^="data:"], [href^="#"])').count() == 0


def test_page_follows_a_dark_screen(opened):
    page, paper = opened[0], "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) == "rgb(21, 24, 28)"


def test_on_a_phone_nothing_is_cut_and_chart_text_can_be_read(opened):
    page = opened[0]
    page.set_viewport_size({"width": 390, "height": 700})
    page.reload()  # which waits for the narrow figures
    hidden = "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.innerText)"
    assert page.eval_on_selector_all("html, .scroll, pre", hidden) == []
    scales = page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
    assert min(scales) * 8 * 96 / 72 > 11  # pixels, of 8-point text


@pytest.mark.ci
def test_on_a_phone_a_picture_too_large_for_svg_stays_on_the_screen(opened, tmp_path, monkeypatch):
    def draw(figure):
        for axes in figure.subplots(1, 3):
            axes.imshow(np.random.default_rng(0).random((64, 64)))

    monkeypatch.setattr("netsim.report.page.LARGEST_DOWNLOAD", 1000)
    path = netsim.write_report(tmp_path, "Restored", "", [netsim.Chart("p", "P", draw, {})])
    page = opened[0].context.browser.new_page(viewport={"width": 390, "height": 700})
    page.goto(path.as_uri())
    box = page.locator("img").bounding_box()
    assert 300 < box["width"] <= 390 - box["x"]
