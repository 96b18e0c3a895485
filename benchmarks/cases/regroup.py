"""Regrouping and exporting many runs in a window of 1440 by 1000, and changing their axis."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from playwright.sync_api import Page

from benchmarks import browser
from benchmarks.cases.zoom import REST_MS, zooms_s
from benchmarks.inputs import Inputs
from benchmarks.processes import serving
from benchmarks.results import Row, compared, in_turns
from benchmarks.viewer import Viewer
from tests.browser.pages import download
from tests.server.callbacks import callbacks, fire
from tests.server.clients import ok
from wattline.components.dashboard import create_dashboard
from wattline.data_loaders.limits import Limits
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.runs.run_store import RunStore

ROUNDS = 12
EXPORT_ROUNDS = 5
SEEDS = 5
GROUPINGS = ({"by": "lr"}, {"by": None}, {"by": "seed"}, {"by": None})
OTHER_AXES = ("x=elapsed", "x=energy", "x=step&logx=1", "x=energy&logx=1")

# Gives the time until all that is in the window is painted anew, and until all of the page is.
STOPWATCH = """async (changes) => {
  const plots = () => [...document.querySelectorAll("[data-drawn]")];
  const table = () => document.querySelector(".runs").textContent;
  const [before, start] = [table(), performance.now()];
  const isNew = (plot) => plot.dataset.drawn > start;
  const isInWindow = (plot) => plot.getBoundingClientRect().top < innerHeight;
  const paintedMs = async (done) => {
    do await new Promise(requestAnimationFrame);
    while (table() === before || !done());
    await new Promise((painted) => setTimeout(painted));
    return performance.now() - start;
  };
  wattline.setView(changes);
  return Promise.all([
    paintedMs(() => plots().filter(isInWindow).every(isNew)),
    paintedMs(() => plots().filter(isNew).length === 3),
  ]);
}"""


def measure(inputs: Inputs, runs: int = 200, points: int = 10_000) -> Iterator[Row]:
    with inputs.scratch() as folder:
        ids = [_stored_run(folder, number, points) for number in range(runs)]
        with (
            serving(folder) as server,
            browser.chromium() as chromium,
            browser.new_page(chromium) as page,
            browser.new_page(chromium) as run_page,
        ):
            client = Viewer(server.origin).client
            while not all(run["energy_j"] for run in ok(client.get("/api/runs"))):
                time.sleep(1)
            regroupings = _regroupings_s(page, server.origin)
            zooms = zooms_s(run_page, f"{server.origin}/runs/{ids[0]}", lines=3, pause_ms=0)
            own_s, zoom_s = in_turns(ROUNDS, regroupings.__next__, zooms.__next__)
            draw, export = partial(_drawing_s, page, server.origin), partial(_export_s, page)
            drawing_s, export_s = in_turns(EXPORT_ROUNDS, draw, export)
    seen_s, whole_s = zip(*own_s, strict=True)
    work = f"Regrouping {runs} runs of {points:,} points in Chromium, to all in the window"
    yield compared(work, seen_s, "a zoom of one run", zoom_s, None)
    yield compared("… to the plots and curves below it too", whole_s, "that zoom", zoom_s, 6)
    work = f"A project's page of {runs} runs to its offline HTML file, in Chromium"
    yield compared(work, export_s, "drawing that page", drawing_s, 2)


def _drawing_s(page: Page, url: str) -> float:
    since_s = time.perf_counter()
    page.goto(url)
    page.locator("[data-drawn]").nth(2).wait_for()  # both plots and the curves
    return time.perf_counter() - since_s


def _export_s(page: Page) -> float:
    since_s = time.perf_counter()
    text = download(page, "Offline HTML report").path().read_text(encoding="utf-8")
    assert text.count('<script class="figure"') == 3
    return time.perf_counter() - since_s


def other_axes(inputs: Inputs, runs: int = 200, points: int = 10_000) -> Iterator[Row]:
    """The server's CPU time. Each axis is asked for once, after the page has opened on Step."""
    with inputs.scratch() as folder:
        for number in range(runs):
            _stored_run(folder, number, points)
        site = Site(Settings(data_dir=folder))
        assert not any(listed.pending for listed in site.catalog.listing(wait_s=3600))
        client = create_dashboard(site).server.test_client()
        listed = callbacks(client)

        def cpu_s(query: str, *outputs: str) -> float:
            values = {"query": query, "screen": {"width": 1400}}
            since_s = time.process_time()
            for output in outputs:
                callback = next(each for each in listed if f"{output}." in each["output"])
                assert output in ok(fire(client, callback, values))["response"]
            return time.process_time() - since_s

        opening_s = cpu_s("x=step", "run-list", "compare-chart")
        axes, groupings = iter(OTHER_AXES), cycle(["x=step&by=lr", "x=step"])
        own_s, regrouping_s = in_turns(
            len(OTHER_AXES),
            lambda: cpu_s(next(axes), "compare-chart"),
            lambda: cpu_s(next(groupings), "run-list", "compare-chart"),
        )
    work = f"The first drawing of {runs} runs on another axis, in the server's CPU time"
    yield compared(work, own_s, "a regrouping", regrouping_s, 2)
    yield compared("… and their first drawing of all", [opening_s], "that", regrouping_s, None)


def _stored_run(data_dir: Path, number: int, points: int) -> str:
    """Stores a run with so many power readings and losses, and returns its id."""
    random, (config, seed) = np.random.default_rng(number), divmod(number, SEEDS)
    lr, width = 1e-4 * 2 ** (config % 8), 64 * (1 + config // 8)
    steps = np.arange(1, points + 1)
    times_s = 1_750_000_000 + steps * (0.1 + width / 2000)
    losses = 0.3 + 20 / width + np.exp(-steps * lr**0.5 / 20) + random.normal(0, 0.02, points)
    powers_w = 200 + width / 3 + random.normal(0, 8, points)
    log = [f"Namespace(lr={lr}, width={width}, seed={seed})"]
    metrics = ["timestamp,step,train_loss,eval_auc"] + [
        f"{at_s:.3f},{step},{loss:.4f},{'' if step % 200 else f'{1 - loss / 3:.4f}'}"
        for at_s, step, loss in zip(times_s, steps, losses, strict=True)
    ]
    gpu = ["timestamp,power_w"]
    gpu += [f"{at_s:.3f},{power_w:.1f}" for at_s, power_w in zip(times_s, powers_w, strict=True)]
    files = {}
    for name, lines in {"args.log": log, "metrics.csv": metrics, "gpu.csv": gpu}.items():
        files[name] = data_dir / name
        files[name].write_text("\n".join([*lines, ""]))
    return RunStore(data_dir / "runs", Limits()).create(f"run-{number}", files, project="sweep").id


def _regroupings_s(page: Page, url: str) -> Iterator[list[float]]:
    page.goto(url)
    page.wait_for_selector(".chart:not(.busy) [data-drawn]")
    page.wait_for_timeout(4 * REST_MS)
    for changes in cycle(GROUPINGS):
        took_ms = page.evaluate(STOPWATCH, changes)
        page.wait_for_timeout(REST_MS)
        yield [each_ms / 1e3 for each_ms in took_ms]
