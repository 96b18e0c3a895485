"""Draws the README's pictures from the simulated example runs: `make screenshots`."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, FloatRect, Page, sync_playwright

from tests.browser.pages import Site, click, drawn
from tests.serving import started

FOLDER = Path(__file__).parent / "images"


def opened(browser: Browser, url: str, dark: bool) -> Page:
    page = browser.new_page(
        viewport={"width": 1440, "height": 880}, color_scheme="dark" if dark else "light"
    )
    page.goto(url)
    return page


def settle(page: Page) -> None:
    drawn(page)
    page.wait_for_load_state("networkidle")


def draw_sweep(browser: Browser, url: str) -> None:
    page = opened(browser, url, dark=True)
    click(page, "Open a simulated sweep")
    page.get_by_text("18 runs in 6 groups").wait_for()
    page.goto(f"{url}/?x=energy&row=auc")
    settle(page)
    curves = page.locator("#curves").bounding_box()
    assert curves
    clip: FloatRect = {"x": 0, "y": 0, "width": 1440, "height": curves["y"] + curves["height"] + 14}
    page.screenshot(path=FOLDER / "sweep.png", full_page=True, clip=clip)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        started(Path(folder, "data")) as server,
        sync_playwright() as playwright,
    ):
        site = Site(server.origin, Path(folder))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        draw_sweep(browser, site.url)
        page = opened(browser, site.example("ranker-base"), dark=False)
        settle(page)
        page.screenshot(path=FOLDER / "run.png")


if __name__ == "__main__":
    main()
