"""From letting go of a drag in Chromium to the painted chart of the new range's data."""

import shutil
import subprocess
from collections.abc import Iterator
from itertools import count

from playwright.sync_api import Page

from benchmarks import browser
from benchmarks.inputs import FOUR_ROWS, ROOT, Inputs
from benchmarks.processes import serving
from benchmarks.results import Row, compared, in_turns

RELEASE = "503675b"
ROUNDS = 24
DEPTH = 4  # zooms before starting again from the whole run
REST_MS = 700  # so that what follows one app's zoom does not fall into the other's
# By how long the pointer rests before the drag ends. Wattline fetches the range in that time.
PAUSES = {
    100: "Zoom to full detail in Chromium: four rows of 8 million points, phases shaded",
    0: "… when the drag ends in mid-movement",
}

# The same clock for both apps. The peer first stretches its old points, which does not count.
STOPWATCH = """() => {
  const plot = document.querySelector(".js-plotly-plot");
  const points = () => JSON.stringify(plot.data.find((t) => t.x).x).slice(0, 400);
  const before = points();
  let start;
  addEventListener("pointerup", () => (start = performance.now()), { capture: true, once: true });
  window.zoomMs = new Promise((resolve) => {
    const drawn = () => {
      if (points() === before) return;
      plot.removeListener("plotly_afterplot", drawn);
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    };
    plot.on("plotly_afterplot", drawn);
  });
}"""


def measure(inputs: Inputs) -> Iterator[Row]:
    path = inputs.trace(FOUR_ROWS)
    with (
        inputs.scratch() as folder,
        serving(folder, path) as server,
        browser.peer(path) as (_, peer_url),
        browser.chromium() as chromium,
        browser.new_page(chromium) as page,
        browser.new_page(chromium) as peer_page,
    ):
        for pause_ms, how in PAUSES.items():
            own = zooms_s(page, server.url + browser.FOUR_ROWS, pause_ms=pause_ms)
            other = zooms_s(peer_page, peer_url, pause_ms=pause_ms)
            own_s, other_s = in_turns(ROUNDS, own.__next__, other.__next__)
            assert page.locator(".shapelayer path").count() > 1, "The phases are not shaded."
            yield compared(how, own_s, "plotly-resampler, no shading", other_s, 0.5)


def against_release(inputs: Inputs) -> Iterator[Row]:
    """The same zooms beside an earlier release, which is taken from Git's history."""
    path = inputs.trace(FOUR_ROWS)
    with inputs.scratch() as code, inputs.scratch() as own_data, inputs.scratch() as old_data:
        archive = code / "release.tar"
        subprocess.run(["git", "archive", "-o", archive, RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, code)
        only_that_code = {"PYTHONPATH": str(code), "PYTHONSAFEPATH": "1"}
        with (
            serving(own_data, path) as server,
            serving(old_data, path, env=only_that_code) as old_server,
            browser.chromium() as chromium,
            browser.new_page(chromium) as page,
            browser.new_page(chromium) as old_page,
        ):
            for pause_ms, how in PAUSES.items():
                own = zooms_s(page, server.url + browser.FOUR_ROWS, pause_ms=pause_ms)
                old = zooms_s(old_page, old_server.url + browser.FOUR_ROWS, pause_ms=pause_ms)
                own_s, old_s = in_turns(ROUNDS, own.__next__, old.__next__)
                yield compared(how, own_s, f"release {RELEASE}", old_s, 1.1)


def zooms_s(page: Page, url: str, lines: int = 4, pause_ms: int = 100) -> Iterator[float]:
    browser.open_chart(page, url, lines)
    page.wait_for_selector("[data-reading]", state="detached")
    page.wait_for_timeout(4 * REST_MS)
    box = page.locator(".js-plotly-plot").bounding_box()
    assert box
    left, y = box["x"] + 300 + pause_ms / 30, box["y"] + 80
    for number in count():
        if number and number % DEPTH == 0:
            # A double click would not make the peer fetch the whole run again.
            page.locator("[data-command=reset], [data-title='Reset axes']").click()
            page.wait_for_timeout(2 * REST_MS)
        page.evaluate(STOPWATCH)
        # Each range is new, so that no cache holds its view.
        page.mouse.move(left + 7 * number, y)
        page.mouse.down()
        page.mouse.move(left + 7 * number + 200, y, steps=4)
        page.wait_for_timeout(pause_ms)
        page.mouse.up()
        took_ms = page.evaluate(
            "Promise.race([zoomMs, new Promise((_, no) => setTimeout(no, 3e4))])"
        )
        page.wait_for_timeout(REST_MS)
        yield took_ms / 1e3
