from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.pages import LAB_HOST, Site
from tests.serving import started

PATIENCE_MS = 40_000


@pytest.fixture(scope="module")
def browser(program):
    """Not for the session: while Playwright runs, other tests could not use asyncio."""
    path = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # Under this name the test's own server is plain HTTP, as a lab's is.
        rules = f"--host-resolver-rules=MAP {LAB_HOST} 127.0.0.1"
        yield playwright.chromium.launch(executable_path=path, args=[rules, "--no-proxy-server"])


@pytest.fixture
def errors():
    """What went wrong in the browser. A test takes out what it expects."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def visit(browser, errors):
    """Opens an address in a fresh browser context."""
    contexts = []

    def visit(url, width=1440, **options):
        context = browser.new_context(viewport={"width": width, "height": 930}, **options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()

        def check(request):
            address = urlsplit(request.url)
            if address.scheme.startswith("http") and address.netloc != urlsplit(url).netloc:
                errors.append(f"The page asked for {request.url}")

        page.on("request", check)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(url)
        return page

    yield visit
    seen = len(errors)
    for context in contexts:
        context.close()
    del errors[seen:]  # a live page notices that its server has stopped


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with started(folder / "data") as server:
        yield Site(server.origin, folder)
