"""Twenty viewers of one live run, who follow it and zoom as the page does."""

import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from benchmarks.inputs import Inputs
from benchmarks.processes import serving
from benchmarks.results import Row, latencies
from benchmarks.stream import TICKS_A_SECOND, Stream
from benchmarks.viewer import Viewer, some_range, zoomed

VIEWERS = 20
SECONDS = 30
PULSE_S = 0.5
DWELL_S = (2.0, 8.0)  # before a viewer zooms, or goes back to following


@dataclass
class Seen:
    zooms_s: list[float] = field(default_factory=list)
    updates_s: list[float] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)


def measure(inputs: Inputs) -> Iterator[Row]:
    seen = Seen()
    with inputs.scratch() as folder, serving(folder) as server, ThreadPoolExecutor(VIEWERS) as pool:
        stream = Stream(server.origin, 3_600)
        viewers = [Viewer(server.origin, stream.run_id) for _ in range(VIEWERS)]
        viewers[0].view_s("")
        start_s = time.perf_counter()
        visits = [
            pool.submit(_visit, viewer, stream, random.Random(number), seen)
            for number, viewer in enumerate(viewers)
        ]
        for second in range(SECONDS):
            stream.advance()
            time.sleep(max(start_s + second + 1 - time.perf_counter(), 0))
        for visit in visits:
            visit.result()
    for error in seen.errors[:3]:
        print(f"  {error!r}", file=sys.stderr)
    errors = f"{len(seen.errors)} errors in {len(seen.zooms_s) + len(seen.updates_s)} views"
    work = "Twenty viewers zooming and following a live run"
    yield Row(work, errors, target="no errors", met=not seen.errors)
    yield Row("… a zoom with its statistics", latencies(seen.zooms_s))
    yield Row("… a live update", latencies(seen.updates_s))


def _visit(viewer: Viewer, stream: Stream, chance: random.Random, seen: Seen) -> None:
    end_s, query, revision = time.perf_counter() + SECONDS, "last=300", None
    moves_s = time.perf_counter() + chance.uniform(0, DWELL_S[1])
    time.sleep(chance.uniform(0, PULSE_S))
    while (since_s := time.perf_counter()) < end_s:
        try:
            if since_s > moves_s:
                moves_s = since_s + chance.uniform(*DWELL_S)
                if query == "last=300":
                    share = 10 ** chance.uniform(-3, -0.3)
                    query = zoomed(*some_range(chance, stream.ticks / TICKS_A_SECOND, share))
                    seen.zooms_s.append(viewer.view_s(query))
                else:
                    query, revision = "last=300", None
            elif revision != (revision := viewer.api("_pulse")["revision"]):
                viewer.view_s(query)
                seen.updates_s.append(time.perf_counter() - since_s)
        except Exception as error:
            seen.errors.append(error)
        time.sleep(max(since_s + PULSE_S - time.perf_counter(), 0.05))
