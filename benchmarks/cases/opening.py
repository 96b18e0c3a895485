"""From the command to the first chart in Chromium: for a new file, and after a restart."""

import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks import browser
from benchmarks.inputs import FOUR_ROWS, Inputs
from benchmarks.processes import Cost, serving, warm, watching
from benchmarks.results import Row, compared, in_turns, size


def first_chart(inputs: Inputs) -> Iterator[Row]:
    path = inputs.trace(FOUR_ROWS)

    def own_trial() -> Cost:
        warm(path)
        with inputs.scratch() as folder:
            return _open(chromium, folder, path, 4)

    def peer_trial() -> Cost:
        warm(path)
        with browser.new_page(chromium) as page:
            since_s = time.perf_counter()
            with browser.peer(path) as (pid, url), watching(pid, since_s) as cost:
                browser.open_chart(page, url, 4)
        return cost

    with browser.chromium() as chromium:
        own, other = in_turns(3, own_trial, peer_trial)
    own_s, other_s = ([cost.seconds for cost in costs] for costs in (own, other))
    yield compared("Command to first chart, 10 million rows", own_s, "that app", other_s, 0.6)
    own_bytes, other_bytes = ([cost.resident_bytes for cost in costs] for costs in (own, other))
    yield compared("… its peak memory", own_bytes, "that app", other_bytes, 1 / 3, size)


def reopen(inputs: Inputs) -> Iterator[Row]:
    path, (core, core_name) = inputs.trace(FOUR_ROWS), inputs.core_trace()
    with inputs.scratch() as large, inputs.scratch() as small, browser.chromium() as chromium:
        trials = (
            lambda: _open(chromium, large, path, 4).seconds,
            lambda: _open(chromium, small, core, 2).seconds,
        )
        in_turns(1, *trials)
        own_s, other_s = in_turns(3, *trials)
    yield compared("Reopening that run after a restart", own_s, core_name, other_s, 1.5)


def _open(chromium: Browser, data_dir: Path, path: Path, lines: int) -> Cost:
    with browser.new_page(chromium) as page:
        since_s = time.perf_counter()
        with serving(data_dir, path) as server, watching(server.process.pid, since_s) as cost:
            browser.open_chart(page, server.url + browser.FOUR_ROWS, lines)
    return cost
