"""A 2 GB upload through Chromium, while someone else zooms in another run."""

import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import browser
from benchmarks.inputs import ROWS_2GB, Inputs
from benchmarks.processes import serving, stored, warm
from benchmarks.results import Row, latencies, p95, seconds, size
from benchmarks.traces import Trace
from benchmarks.viewer import Viewer, some_range, zoomed

OTHER_RUN = Trace(36_000)
MOST_P95_S = 1.0
LEAST_STEPS = 10

# The upload has a bar, and then the run's page has one while the file is read.
WATCH_PROGRESS = """setInterval(() => {
  const reading = document.querySelector("[data-reading] progress");
  const bar = reading ?? document.getElementById("upload-bar");
  progress(reading ? "parsing" : "sending", bar?.value);
}, 100)"""


def measure(inputs: Inputs) -> Iterator[Row]:
    path, shown = inputs.trace(ROWS_2GB), []
    with (
        inputs.scratch() as folder,
        serving(folder) as server,
        browser.chromium() as chromium,
        browser.new_page(chromium) as page,
        ThreadPoolExecutor(1) as pool,
    ):
        other = Viewer(server.origin, stored(folder, inputs.trace(OTHER_RUN)))
        other.view_s("")
        page.goto(server.url)
        page.wait_for_selector("[data-drop]")
        page.expose_function("progress", lambda stage, value: shown.append((stage, value)))
        page.add_init_script(WATCH_PROGRESS)
        page.evaluate(WATCH_PROGRESS)
        warm(path)
        done = threading.Event()
        zooming = pool.submit(_zoom_until, done, other)
        try:
            time.sleep(5)
            since_s = time.perf_counter()
            page.set_input_files("#pick-files", path)
            page.wait_for_selector("[data-run] .chart:not(.busy) [data-drawn]")
            took_s = time.perf_counter() - since_s
        finally:
            done.set()
        zooms = zooming.result()
    steps = [len({v for text, v in shown if text == stage}) for stage in ("sending", "parsing")]
    told = f"{seconds(took_s)}; the bar moved {steps[0]} times sending, {steps[1]} parsing"
    work = f"A {size(path.stat().st_size)} upload in Chromium, to its chart"
    yield Row(work, told, target="shows progress", met=min(steps) >= LEAST_STEPS)
    idle_s = [took_s for at_s, took_s in zooms if at_s < since_s]
    busy_s = [took_s for at_s, took_s in zooms if at_s >= since_s]
    yield Row(
        "… another viewer's zooms meanwhile",
        f"{latencies(busy_s)}, slowest {seconds(max(busy_s))}",
        f"{latencies(idle_s)}, idle server",
        target=f"p95 ≤ {MOST_P95_S:g} s",
        met=p95(busy_s) <= MOST_P95_S,
    )


def _zoom_until(done: threading.Event, viewer: Viewer) -> list[tuple[float, float]]:
    """When each zoom began, and how long it took."""
    chance, zooms = random.Random(0), []
    while not done.wait(0.25):
        query = zoomed(*some_range(chance, OTHER_RUN.duration_s, 0.1))
        zooms.append((time.perf_counter(), viewer.view_s(query)))
    return zooms
