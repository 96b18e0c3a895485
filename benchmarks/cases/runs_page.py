"""The list of runs, with a thousand of them and with ten; and a project's among many others."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from playwright.sync_api import Page

from benchmarks import browser
from benchmarks.inputs import Inputs
from benchmarks.processes import serving, stored
from benchmarks.results import Row, compared, in_turns
from benchmarks.traces import Trace
from benchmarks.viewer import Viewer
from tests.server.clients import ok
from wattline.data_loaders.limits import Limits
from wattline.store.examples.sweep import example_sweep
from wattline.store.runs.run_store import RunStore

ROUNDS = 9
PROJECT = "project=sweep"


def measure(inputs: Inputs) -> Iterator[Row]:
    with (
        _listing(inputs, 1_000) as many,
        _listing(inputs, 10) as few,
        browser.chromium() as chromium,
        browser.new_page(chromium) as page,
    ):
        loads = (lambda: _load_s(page, many), lambda: _load_s(page, few))
        in_turns(1, *loads)  # fills the browser's cache
        many_s, few_s = in_turns(ROUNDS, *loads)
        yield compared("The runs page in Chromium, 1,000 runs", many_s, "10 runs", few_s, 2)
        many_s, few_s = in_turns(3 * ROUNDS, lambda: _list_s(many), lambda: _list_s(few))
        yield compared("… the server's part", many_s, "10 runs", few_s, None)


@contextmanager
def _listing(inputs: Inputs, runs: int) -> Iterator[Viewer]:
    """A server with so many runs, all of them summarised."""
    with inputs.scratch() as folder:
        # A copy, since a new link to a file makes the other server read its runs again.
        path = Path(shutil.copy(inputs.trace(Trace(600, gpus=1)), folder))
        for number in range(runs):
            stored(folder, path, f"Run {number}")
        with serving(folder) as server:
            viewer = Viewer(server.origin)
            while not all(run["energy_j"] for run in _runs(viewer)):
                time.sleep(1)
            yield viewer


def _runs(viewer: Viewer) -> list[dict[str, object]]:
    runs: list[dict[str, object]] = ok(viewer.client.get("/api/runs"))
    assert not any(run["problem"] for run in runs)
    return runs


def _load_s(page: Page, viewer: Viewer, path: str = "", part: str = ".runs .spark img") -> float:
    page.goto("about:blank")
    page.goto(viewer.client.base + path, wait_until="commit")
    shown = f"() => document.querySelector('{part}') && performance.now()"
    return float(page.wait_for_function(shown).json_value()) / 1e3


def _list_s(viewer: Viewer, query: str = "") -> float:
    since_s = time.perf_counter()
    viewer.ask("run-list.children", query)
    return time.perf_counter() - since_s


def among_others(inputs: Inputs, others: int = 5_000) -> Iterator[Row]:
    """A project of 18 runs, in a data folder that holds many other runs and in one with none."""
    with (
        _project(inputs, others) as crowded,
        _project(inputs, 0) as alone,
        browser.chromium() as chromium,
        browser.new_page(chromium) as page,
    ):
        work, shown = f"A project's page, with {others:,} other runs stored", "#verdict .card"
        loads = [partial(_load_s, page, it, f"/?{PROJECT}", shown) for it in (crowded, alone)]
        in_turns(1, *loads)
        crowded_s, alone_s = in_turns(ROUNDS, *loads)
        yield compared(work, crowded_s, "none", alone_s, 1.5)
        lists = [partial(_list_s, it, PROJECT) for it in (crowded, alone)]
        crowded_s, alone_s = in_turns(3 * ROUNDS, *lists)
        yield compared("… the server's part", crowded_s, "none", alone_s, 1.5)


@contextmanager
def _project(inputs: Inputs, others: int) -> Iterator[Viewer]:
    with inputs.scratch() as folder:
        store = RunStore(folder / "runs", Limits())
        for name, contents in example_sweep().items():
            for path, content in contents.items():
                (folder / path).write_bytes(content)
            store.create(name, {path: folder / path for path in contents}, project="sweep")
        files = {"gpu.csv": folder / "gpu.csv"}
        for number in range(others):
            store.create(f"Run {number}", files, link=True, project=f"Project {number % 50}")
        with serving(folder) as server:
            viewer = Viewer(server.origin)
            while "Reading…" in str(viewer.ask("run-list.children", PROJECT)):
                time.sleep(1)
            time.sleep(others / 500)  # the tidying at the start reads every run.json
            yield viewer
