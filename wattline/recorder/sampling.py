"""The sampling loop, shared by the recorder and the dashboard."""

import math
import threading
import time
from collections.abc import Iterator

from wattline.recorder.gpus import GpuReading, GpuSource

MIN_INTERVAL_S = 0.01
# Reading the energy counter more often than this is reported to lower it.
FULL_INTERVAL_S = 1.0
MIN_GAP_S = 2.5


def check_interval(interval_s: float) -> None:
    if not MIN_INTERVAL_S <= interval_s < math.inf:
        raise ValueError(f"The sampling interval must be at least {MIN_INTERVAL_S} s.")


def sample(
    source: GpuSource, stop: threading.Event, interval_s: float = 0.1
) -> Iterator[tuple[list[GpuReading], bool]]:
    """Yields a reading of each GPU that answers, every `interval_s`, until `stop` is set.

    With each batch comes whether its readings are full. They are once a second, and in the first
    and the last batch, so that the energy counter spans the same time as the power readings.
    A GPU's first reading after a silence is marked `after_gap`, as is its first power after none.
    """
    check_interval(interval_s)
    # By GPU, when it last gave any reading, and when it last gave its power.
    any_s: dict[int, float] = {}
    power_s: dict[int, float] = {}
    due_s = full_due_s = time.monotonic()
    while True:
        last = stop.is_set()
        full = last or due_s + interval_s / 2 >= full_due_s
        if full:
            full_due_s = due_s + FULL_INTERVAL_S
        batch = [reading for gpu in source.gpus if (reading := source.read(gpu, full))]
        for reading in batch:
            index, latest_s = reading.gpu.index, any_s if reading.power_w is None else power_s
            pause_s = reading.time_s - latest_s.get(index, reading.time_s)
            reading.after_gap = pause_s > max(MIN_GAP_S, 5 * interval_s)
            latest_s[index] = any_s[index] = reading.time_s
        yield batch, full
        if last:
            return
        now_s = time.monotonic()
        due_s += interval_s
        if due_s < now_s:  # After a stall, skip ahead: missed readings cannot be made up.
            due_s = now_s + interval_s
        stop.wait(due_s - now_s)
