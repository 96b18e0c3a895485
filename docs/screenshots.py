"""Draws the README's pictures from the simulated example runs: `make screenshots`."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from tests.browser.pages import Site, drawn
from tests.serving import serving
from wattline.recorder.client import push
from wattline.store.example_sweep import FOLDER as SWEEP
from wattline.store.example_sweep import example_sweep

FOLDER = Path(__file__).parent / "images"


def opened(browser: Browser, url: str, dark: bool) -> Page:
    page = browser.new_page(
        viewport={"width": 1440, "height": 880}, color_scheme="dark" if dark else "light"
    )
    page.goto(url)
    drawn(page)
    page.wait_for_load_state("networkidle")
    return page


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder, "data")) as url,
        sync_playwright() as playwright,
    ):
        site = Site(url.rstrip("/"), Path(folder))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = opened(browser, site.example("ranker-base"), dark=False)
        page.screenshot(path=FOLDER / "run.png")
        for run in example_sweep():
            push([site.write("run", run.files)], site.url, None, name=run.name)
        page = opened(browser, f"{site.url}/?q={SWEEP}/&x=energy&row=auc", dark=True)
        page.get_by_text("18 runs in 6 groups").wait_for()
        page.wait_for_timeout(3_000)
        curves = page.locator("#curves").bounding_box()
        assert curves
        page.set_viewport_size(
            {"width": 1440, "height": round(curves["y"] + curves["height"]) + 12}
        )
        page.screenshot(path=FOLDER / "sweep.png")


if __name__ == "__main__":
    main()
