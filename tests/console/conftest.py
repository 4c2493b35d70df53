import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
STAY_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


# One tab for all, as each new one costs seconds. Each test's cell is an origin of its own.
# Not for the whole session: Playwright holds this thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def tab():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not program:
        pytest.skip("needs Chromium or Chrome on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program, args=STAY_OFFLINE).new_page()
        tab.set_default_timeout(60_000)
        tab.clock.install()
        yield tab


@pytest.fixture
def page(tab):
    """The test fails if a script throws or the page breaks its own security policy."""
    faults = []

    def note(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    listeners = {"pageerror": lambda error: faults.append(error), "console": note}
    tab.set_viewport_size({"width": 1000, "height": 700})
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []
