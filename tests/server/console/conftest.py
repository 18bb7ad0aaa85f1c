import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.browser import Tab
from tests.support.programs import require

expect.set_options(timeout=20_000)


@pytest.fixture
async def tab():
    """A page in Chromium. The test fails if the page logs an error that it did not expect."""
    # The headless shell opens a page in a third of the time.
    program = shutil.which("chromium-headless-shell") or require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )
        tab = Tab(await browser.new_page())
        yield tab
        await browser.close()
    assert tab.errors == []
