"""Many viewers of one live run, who make the requests that its page does."""

import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from benchmarks.inputs import Inputs
from benchmarks.processes import serving
from benchmarks.results import Row, compared, latencies, p95
from benchmarks.stream import TICKS_A_SECOND, Stream
from benchmarks.viewer import SLOW_PANELS, Viewer, some_range, zoomed

SECONDS = 30
CROWD = 30
PULSE_S = 0.5
DIGEST_S = 10.0
DWELL_S = (2.0, 8.0)  # before a viewer zooms, or goes back to following
FOLLOWING = "last=300"
WIDTHS_PX = (1_000, 1_040, 1_480)


@dataclass
class Seen:
    zooms_s: list[float] = field(default_factory=list)
    updates_s: list[float] = field(default_factory=list)
    update_bytes: list[int] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)


def measure(inputs: Inputs) -> Iterator[Row]:
    with inputs.scratch() as folder, serving(folder) as server:
        stream = Stream(server.origin, 3_600)
        one, crowd = (_watch(server.origin, stream, count, zooms=False) for count in (1, CROWD))
        twenty = _watch(server.origin, stream, 20, zooms=True)
    work = f"A live run's update with {CROWD} viewers, p95"
    yield compared(work, [p95(crowd.updates_s)], "one viewer", [p95(one.updates_s)], 5)
    each = (f"{len(seen.updates_s) / count:.0f}" for seen, count in ((crowd, CROWD), (one, 1)))
    yield Row(f"… updates for each viewer in {SECONDS} s", next(each), f"{next(each)}, one viewer")
    sizes = crowd.update_bytes, "the whole chart and its figures", one.update_bytes[:1]
    yield compared("… what is sent for it", *sizes, None, lambda sent: f"{sent / 1e3:.0f} kB")
    yield Row("Twenty viewers who also zoom: a zoom with its figures", latencies(twenty.zooms_s))
    yield Row("… a live update", latencies(twenty.updates_s))
    errors = [*one.errors, *crowd.errors, *twenty.errors]
    for error in errors[:3]:
        print(f"  {error!r}", file=sys.stderr)
    views = sum(len(seen.zooms_s) + len(seen.updates_s) for seen in (one, crowd, twenty))
    counts = f"{len(errors)} in {views:,} views"
    yield Row("… errors, with any number of viewers", counts, target="none", met=not errors)


def _watch(origin: str, stream: Stream, count: int, zooms: bool) -> Seen:
    seen = Seen()
    viewers = [Viewer(origin, stream.run_id, WIDTHS_PX[at % len(WIDTHS_PX)]) for at in range(count)]
    viewers[0].view_s("")
    with ThreadPoolExecutor(count) as pool:
        start_s = time.perf_counter()
        visits = [
            pool.submit(_visit, viewer, stream, random.Random(number), zooms, seen)
            for number, viewer in enumerate(viewers)
        ]
        for second in range(SECONDS):
            stream.advance()
            time.sleep(max(start_s + second + 1 - time.perf_counter(), 0))
        for visit in visits:
            visit.result()
    return seen


def _visit(viewer: Viewer, stream: Stream, chance: random.Random, zooms: bool, seen: Seen) -> None:
    """Follows assets/live.js. A range in the past is drawn again only after DIGEST_S."""
    now_s, query, revision = time.perf_counter(), FOLLOWING, None
    end_s, digest_s = now_s + SECONDS, now_s + chance.uniform(0, DIGEST_S)
    moves_s = now_s + chance.uniform(0, DWELL_S[1]) if zooms else end_s
    time.sleep(chance.uniform(0, PULSE_S))
    while (since_s := time.perf_counter()) < end_s:
        try:
            before_bytes = viewer.received_bytes
            if since_s > moves_s:
                moves_s = since_s + chance.uniform(*DWELL_S)
                share = 10 ** chance.uniform(-3, -0.3)
                past = zoomed(*some_range(chance, stream.ticks / TICKS_A_SECOND, share))
                query = past if query == FOLLOWING else FOLLOWING
                seen.zooms_s.append(viewer.view_s(query))
            elif revision != (revision := viewer.api("_pulse")["revision"]) and query == FOLLOWING:
                viewer.view_s(query, "revision")
                seen.updates_s.append(time.perf_counter() - since_s)
                seen.update_bytes.append(viewer.received_bytes - before_bytes)
            if since_s > digest_s:
                digest_s += DIGEST_S
                for output in SLOW_PANELS:
                    viewer.ask(output, query, "digest")
        except Exception as error:
            seen.errors.append(error)
        took_s = time.perf_counter() - since_s
        time.sleep(max(PULSE_S - took_s, min(took_s, 2 * PULSE_S)))
