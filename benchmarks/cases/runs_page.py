"""The list of runs, with a thousand of them and with ten."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page

from benchmarks import browser
from benchmarks.inputs import Inputs
from benchmarks.processes import serving, stored
from benchmarks.results import Row, compared, in_turns
from benchmarks.traces import Trace
from benchmarks.viewer import Viewer
from tests.server.clients import ok

ROUNDS = 9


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


def _load_s(page: Page, viewer: Viewer) -> float:
    page.goto("about:blank")
    page.goto(viewer.client.base, wait_until="commit")
    shown = "() => document.querySelector('.runs .spark img') && performance.now()"
    return float(page.wait_for_function(shown).json_value()) / 1e3


def _list_s(viewer: Viewer) -> float:
    since_s = time.perf_counter()
    viewer.ask("run-list.children")
    return time.perf_counter() - since_s
