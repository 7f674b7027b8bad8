import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from stream.dashboard.operators import signed
from tests.brokers import PATIENCE, find_mosquitto
from tests.dashboard.browser.rig import OPERATOR, durable_service
from tests.dashboard.site import TOKEN


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium and find_mosquitto()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium or mosquitto is not on PATH")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def service(browser, tmp_path_factory):
    with durable_service(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def open_page(browser):
    """A page fails its test if it logs an error that is not `expected`, opens a dialog, or asks another machine."""
    pages = []

    def open_page(url, operator=False, expected=(), **options):
        login = {"username": "anyone", "password": TOKEN}
        context = browser.new_context(http_credentials=login, timezone_id="Europe/Helsinki", **options)
        if operator:
            context.add_init_script(f"localStorage.setItem('beliefstream / session', '{signed(OPERATOR, 'session')}')")
        page, faults = context.new_page(), []
        pages.append((page, faults))
        page.set_default_timeout(1000 * PATIENCE)

        def note(text):
            if not any(each in text for each in expected):
                faults.append(text)

        page.on("console", lambda said: note(said.text))
        page.on("pageerror", lambda error: note(error.stack))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda sent: urlsplit(sent.url).hostname in ("127.0.0.1", None) or faults.append(sent.url))
        page.goto(url)
        return page

    yield open_page
    found = [fault for _, faults in pages for fault in faults]
    for page, _ in pages:
        page.context.close()
    assert found == []
