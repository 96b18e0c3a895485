"""Draws the README's pictures from the simulated example runs: `make screenshots`."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from tests.browser.pages import Site, drawn
from tests.serving import serving

FOLDER = Path(__file__).parent / "images"
NAMES = ("ranker-base", "ranker-lr-6e-4", "ranker-batch-128")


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
        runs = [site.example(name, seed) for seed, name in enumerate(NAMES)]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = opened(browser, runs[0], dark=False)
        page.screenshot(path=FOLDER / "run.png")
        ids = "&".join(f"run={run.rpartition('/')[2]}" for run in runs)
        view = "x=energy&row=power_w&row=auc&target=0.83"
        page = opened(browser, f"{site.url}/compare?{ids}&{view}", dark=True)
        page.screenshot(path=FOLDER / "compare.png")


if __name__ == "__main__":
    main()
