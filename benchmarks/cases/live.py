"""One live update: reading a second of new data, and drawing the whole run with its figures."""

import time
from collections.abc import Callable, Iterator

from benchmarks.inputs import Inputs
from benchmarks.processes import serving
from benchmarks.results import Row, compared, in_turns
from benchmarks.stream import Log, Stream
from benchmarks.traces import loss_log, tqdm_log
from benchmarks.viewer import Viewer
from tests.serving import wait_for
from wattline.store.library import SHARED_S

ROUNDS = 25


def measure(inputs: Inputs) -> Iterator[Row]:
    with inputs.scratch() as folder, serving(folder) as server:
        day, minute = (_updater(server.origin, seconds, loss_log) for seconds in (86_400, 60))
        day_s, minute_s = in_turns(ROUNDS, day, minute)
    yield compared("One live update after 24 hours", day_s, "after one minute", minute_s, 1.5)


def with_tqdm(inputs: Inputs) -> Iterator[Row]:
    with inputs.scratch() as folder, serving(folder) as server:
        long, hour = (_updater(server.origin, seconds, tqdm_log) for seconds in (36_000, 3_600))
        long_s, hour_s = in_turns(ROUNDS, long, hour)
    work = "One live update of a tqdm log with no stamps after 10 hours"
    yield compared(work, long_s, "after one hour", hour_s, 1.5)


def _updater(origin: str, seconds: int, log: Log) -> Callable[[], float]:
    stream = Stream(origin, seconds, log)
    viewer = Viewer(origin, stream.run_id)
    wait_for(lambda: viewer.api("progress")["done"], 300)
    revisions = {viewer.api("_pulse")["revision"]}

    def update_s() -> float:
        time.sleep(SHARED_S)  # or the last revision would still be shown
        stream.advance()
        since_s = time.perf_counter()
        revision = viewer.api("_pulse")["revision"]
        viewer.view_s("")
        assert revision not in revisions
        revisions.add(revision)
        return time.perf_counter() - since_s

    return update_s
