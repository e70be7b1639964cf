import shutil
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.page.browsing import OFFLINE_CHROMIUM, OFFLINE_FIREFOX
from tests.web.scenario import pipeline

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def site(kafka, tmp_path_factory):
    """As `server`, for tests that add to the scenario. Each keeps to names of its own."""
    with pipeline(kafka, tmp_path_factory.mktemp("site"), grace=1.0) as server:
        yield server


@pytest.fixture(scope="package")
def browser_of(program):
    with sync_playwright() as playwright:

        @cache
        def launch(engine):
            if engine == "chromium":
                return playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE_CHROMIUM)
            path = shutil.which("firefox-esr") or program("firefox")
            return playwright.firefox.launch(
                channel="moz-firefox", executable_path=path, firefox_user_prefs=OFFLINE_FIREFOX
            )

        yield launch


@pytest.fixture
def engine():
    return "chromium"


@pytest.fixture
def open_page(browser_of, engine):
    """Fails the test if a script throws, breaks the page's policy, or asks another host for anything."""
    pages, faults = [], []

    def open_one(**options):
        defaults = {"viewport": {"width": 1440, "height": 1100}, "timezone_id": "UTC"}
        page = browser_of(engine).new_page(**defaults | options)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.on("console", lambda message: "Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url[:25] or faults.append(request.url))
        pages.append(page)
        return page

    yield open_one
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def page(open_page):
    return open_page()
