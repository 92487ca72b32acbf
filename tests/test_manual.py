"""The built manual, opened from disk with no network. `.ci/run` runs this."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[1]
WANTED = {"links.deadline": "scenario.html#links", "--trials": "commands.html#sweep"}


@pytest.mark.slow
def test_it_builds_and_its_search_finds_a_key_and_an_option():
    subprocess.run([sys.executable, "-m", "zensical", "build", "--clean"], cwd=ROOT, check=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, complaints = browser.new_page(offline=True), []
        for event in ("pageerror", "requestfailed"):
            page.on(event, lambda what: complaints.append(what))
        page.goto((ROOT / "build/manual/index.html").as_uri())
        page.click(".md-search__button")
        for words, place in WANTED.items():
            page.locator("input:focus").fill(words)
            expect(page.locator(f"ol a[href$='reference/{place}']")).to_be_visible(timeout=30_000)
    assert complaints == []
