"""From the command to the first chart in Chromium: for a new file, and after a restart."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks import browser
from benchmarks.inputs import FOUR_ROWS, Inputs
from benchmarks.processes import Cost, serving, warm, watching
from benchmarks.results import Row, compared, in_turns, size

COMPLETE = """() => [".chart [data-drawn]", "#tiles *", "#energy *"].every(
  (part) => document.querySelector(part))"""


def first_chart(inputs: Inputs) -> Iterator[Row]:
    path = inputs.trace(FOUR_ROWS)

    def own_trial() -> tuple[float, Cost]:
        warm(path)
        with inputs.scratch() as folder:
            return _open(chromium, folder, path, 4)

    def peer_trial() -> tuple[float, Cost]:
        warm(path)
        cost = _open_peer(chromium, browser.peer(path), 4)
        return cost.seconds, cost

    with browser.chromium() as chromium:
        (first_s, own), (other_s, other) = (
            zip(*trials, strict=True) for trials in in_turns(5, own_trial, peer_trial)
        )
    work = "Command to the first chart with data, 10 million rows"
    yield compared(work, first_s, "that app", other_s, 0.6)
    own_s = [cost.seconds for cost in own]
    yield compared("… to the complete chart and figures", own_s, "that app", other_s, 0.9)
    own_bytes, other_bytes = ([cost.resident_bytes for cost in costs] for costs in (own, other))
    yield compared("… its peak memory", own_bytes, "that app", other_bytes, 0.333, size)


def small_run(inputs: Inputs) -> Iterator[Row]:
    core, _ = inputs.core_trace()
    with inputs.scratch() as folder, browser.chromium() as chromium:
        trials = (
            lambda: _open(chromium, folder, core, 2)[0],
            lambda: _open_peer(chromium, browser.bare_dash(), 1).seconds,
        )
        in_turns(1, *trials)
        own_s, other_s = in_turns(7, *trials)
    work = "Command to the chart of a small stored run"
    yield compared(work, own_s, "a bare one-graph Dash app", other_s, 1.8)


def reopen(inputs: Inputs) -> Iterator[Row]:
    path, (core, core_name) = inputs.trace(FOUR_ROWS), inputs.core_trace()
    with inputs.scratch() as large, inputs.scratch() as small, browser.chromium() as chromium:
        trials = (
            lambda: _open(chromium, large, path, 4)[1].seconds,
            lambda: _open(chromium, small, core, 2)[1].seconds,
        )
        in_turns(1, *trials)
        own_s, other_s = in_turns(3, *trials)
    yield compared("Reopening that run after a restart", own_s, core_name, other_s, 1.5)


def _open(chromium: Browser, data_dir: Path, path: Path, lines: int) -> tuple[float, Cost]:
    """The time to the first chart with data, and the cost up to the complete chart and figures."""
    with browser.new_page(chromium) as page:
        since_s = time.perf_counter()
        with serving(data_dir, path) as server, watching(server.process.pid, since_s) as cost:
            browser.open_chart(page, server.url + browser.FOUR_ROWS, lines)
            first_s = time.perf_counter() - since_s
            page.wait_for_function(COMPLETE, polling=25)
    return first_s, cost


def _open_peer(chromium: Browser, app: AbstractContextManager[tuple[int, str]], lines: int) -> Cost:
    with browser.new_page(chromium) as page:
        since_s = time.perf_counter()
        with app as (pid, url), watching(pid, since_s) as cost:
            browser.open_chart(page, url, lines)
    return cost
