"""100 million rows beside 10 million: reading them, viewing them, and finding one spike."""

import base64
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from benchmarks.inputs import ROWS_10M, ROWS_100M, Inputs
from benchmarks.processes import Cost, serving, stored, warm, watching
from benchmarks.results import Row, compared, size
from benchmarks.traces import SPIKE_W, Trace
from benchmarks.viewer import Viewer, some_range, zoomed
from tests.serving import wait_for

ROUNDS = 2
SHARES = (0.99, 0.3, 0.1, 0.01, 1e-3, 1e-4) * 8  # of the run, in view
MOST_BYTES = 2e9


def measure(inputs: Inputs) -> Iterator[Row]:
    costs: dict[Trace, list[Cost]] = {ROWS_10M: [], ROWS_100M: []}
    for trace in [ROWS_10M, ROWS_100M] * (ROUNDS - 1) + [ROWS_10M]:
        with opened(inputs, trace) as (_, cost):
            costs[trace].append(cost)
    with ExitStack() as stack:
        viewers = {}
        for trace in (ROWS_100M, ROWS_10M):
            viewers[trace], cost = stack.enter_context(opened(inputs, trace))
            costs[trace].append(cost)
        large_s, small_s = views_s(viewers)
        shown = _spike_shown(viewers[ROWS_100M], ROWS_100M)
    work = "Server time for a view and its range statistics, 100 million rows"
    yield compared(work, large_s, "10 million", small_s, 1.5)
    large_s, small_s = ([cost.seconds for cost in costs[t]] for t in (ROWS_100M, ROWS_10M))
    yield compared("Reading 100 million rows", large_s, "10 million", small_s, 11)
    large, small = (max(cost.unmapped_bytes for cost in costs[t]) for t in (ROWS_100M, ROWS_10M))
    yield compared(
        "… its peak memory besides mapped files", [large], "10 million", [small], None, size
    )._replace(target="< 2 GB", met=large < MOST_BYTES)
    drawn = f"drawn at {sum(shown)} of {len(shown)} zoom levels"
    yield Row("A one-sample spike in 100 million rows", drawn, target="all", met=all(shown))


@contextmanager
def opened(inputs: Inputs, trace: Trace) -> Iterator[tuple[Viewer, Cost]]:
    """A new server that has read this trace, and what that and the full report cost it."""
    path = inputs.trace(trace)
    with inputs.scratch() as folder, serving(folder) as server:
        viewer = Viewer(server.origin, stored(folder, path))
        warm(path)
        with watching(server.process.pid) as cost:
            wait_for(lambda: viewer.api("progress")["done"], 1_000)
            report = viewer.api("report")
        assert report["gpu"]["samples"] == trace.ticks * trace.gpus
        yield viewer, cost


def views_s(viewers: dict[Trace, Viewer]) -> list[list[float]]:
    """For each viewer, the times of views from nearly the whole run down to a few seconds."""
    chance = random.Random(0)
    found = [
        [v.view_s(zoomed(*some_range(chance, t.duration_s, share))) for t, v in viewers.items()]
        for share in SHARES
    ]
    return [list(own) for own in zip(*found, strict=True)]


def _spike_shown(viewer: Viewer, trace: Trace) -> list[bool]:
    """Whether a line reaches the spike, in the whole run and at each halving down to a second."""
    chance, at_s, width_s, shown = random.Random(0), trace.spike_s, trace.duration_s, []
    while width_s > 0.5:
        start_s = min(max(at_s - chance.uniform(0.1, 0.9) * width_s, 0), trace.duration_s - width_s)
        figure = viewer.ask("chart.figure", "row=power_w&" + zoomed(start_s, start_s + width_s))
        x, y = (
            np.concatenate([np.frombuffer(base64.b64decode(t[k]["bdata"])) for t in figure["data"]])
            for k in "xy"
        )
        in_frame = figure["layout"]["yaxis"]["range"][1] >= SPIKE_W
        shown.append(in_frame and bool((abs(x[y == SPIKE_W] - at_s) < 0.05).any()))
        width_s /= 2
    return shown
