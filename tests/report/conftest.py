"""A real browser, which may reach nothing."""

import os
import shutil

import pytest
from tpuperf_gap.report import render

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("NEEDS_BROWSER") else pytest.skip)("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's page. Afterwards: no console message, no error, and no request."""
    pages, events = [], []

    def opened(result, width=1366, **options):
        viewport = {"width": width, "height": 800}
        page = browser.new_page(offline=True, viewport=viewport, reduced_motion="reduce", **options)
        page.set_default_timeout(30_000)
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("request", lambda sent: sent.is_navigation_request() or events.append(sent.url))
        pages.append(page)
        (tmp_path / "page.html").write_text(render(result, "html"), encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_selector("html[data-ready]")
        page.wait_for_selector(".plot:not(:has(svg))", state="detached")
        return page

    yield opened
    for page in pages:
        page.close()
    assert events == []
