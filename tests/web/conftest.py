import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

NO_BACKGROUND_NETWORKING = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
UNUSED_FEATURES = [
    # Each window would render its address bar's pop-ups, which takes longer than most pages.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"),
    # From Playwright's own list, which this one replaces
    *("AimEnabled", "HttpsUpgrades", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying"),
    *("OptimizationHints", "PaintHolding", "PreconnectToSearch", "DestroyProfileOnBrowserClose"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "HttpsFirstBalancedModeAutoEnable"),
]

expect.set_options(timeout=30_000)


# By module, because Playwright's event loop must not outlive these tests in a shared process.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    options = [*NO_BACKGROUND_NETWORKING, f"--disable-features={','.join(UNUSED_FEATURES)}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=options)


@pytest.fixture
def visit(browser):
    """Opens a page. Afterwards, no script may have failed and no request left its origin."""
    pages, faults = [], []

    def open_page(url, width=1300, zone="UTC", **options):
        def check_request(request):
            same_origin = url.startswith("http") and urlsplit(request.url)[:2] == urlsplit(url)[:2]
            if not (request.url.partition("#")[0] == url.partition("#")[0] or same_origin):
                faults.append(request.url)

        def check_console(message):
            if "Content Security Policy" in message.text:
                faults.append(message.text)

        page = browser.new_page(
            viewport={"width": width, "height": 900}, timezone_id=zone, **options
        )
        pages.append(page)
        page.on("request", check_request)
        page.on("console", check_console)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.clock.install()  # runs on by itself, and lets a test skip a wait
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert faults == []
