"""Estimates when an error happened if its line has no time stamp, as in a traceback.

It came after the log's last stamp, and most likely when the GPUs' memory or power dropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wattline.analysis.busy import HALF_LOAD, USUAL_POWER, busy_level
from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.units import format_moment
from wattline.columns.arrays import quantile, streaks
from wattline.columns.column import Floats
from wattline.columns.curve import place
from wattline.data_loaders.tables import Fact

SAMPLES = 1024
LOOK_BACK_S = 300.0  # the job's usual load is taken from this long before the last stamp
MIN_SPAN_S = 2.0  # a shorter span says no more than the stamp before it
MIN_STOP_S = 60.0  # a shorter dip is a pause, such as for a checkpoint
# A job may be silent this long, or half its length, before it fails: NCCL waits for up to 30 min.
# A later drop is more likely the end of the next job on its GPUs.
MAX_SILENCE_S = 3600.0
# Freed memory shows best that the process has ended: a job can hang at low power long before.
DROPS = {"memory_mib": ("memory", HALF_LOAD), "power_w": ("power", USUAL_POWER)}


@dataclass(frozen=True)
class ErrorSpan:
    """The stretch of the timeline in which a line with no stamp was written."""

    start_s: float
    end_s: float
    closed: bool  # false if nothing bounds it, so that it merely ends with the run's files
    dropped: str | None = None  # what of the GPUs fell at its end, if that is what bounds it

    @property
    def likeliest_s(self) -> float:
        return self.end_s if self.dropped else self.start_s

    @property
    def text(self) -> str:
        start, end = format_moment(self.start_s), format_moment(self.end_s)
        if not self.closed:
            return f"The line has no time stamp, and was written after {start}."
        cause = f", when GPU {self.dropped} dropped" if self.dropped else ""
        return f"The line has no time stamp. It was written between {start} and {end}{cause}."


def error_span(
    fact: Fact, placement: Placement, gpus: Sequence[Gpu], last_s: float
) -> ErrorSpan | None:
    """Return when an error must have been written; None if it has a stamp, or its log no clock.

    `last_s` is where the run's files end, which bounds an error that no later stamp does.
    """
    next_stamp_s = placement.parsed.info.stamps_after_errors.get(fact.line)
    if next_stamp_s is None or fact.time_s is None or placement.key != "time_s":
        return None
    start_s, closed = place(placement.scale, fact.time_s), bool(np.isfinite(next_stamp_s))
    end_s = place(placement.scale, next_stamp_s) if closed else max(last_s, start_s)
    if closed and end_s - start_s < MIN_SPAN_S:
        return None
    for quantity, (name, share) in DROPS.items():
        if gpus and (drop_s := _drop_s(gpus, quantity, share, start_s, end_s)) is not None:
            return ErrorSpan(start_s, min(drop_s, end_s), True, name)
    return ErrorSpan(start_s, end_s, closed)


def crash_s(error: ErrorSpan, gpus: Sequence[Gpu], length_s: float, is_last: bool) -> float:
    """Return until when an attempt of this length held its GPUs before it died of an error."""
    if error.end_s - error.start_s > max(MAX_SILENCE_S, length_s / 2):
        return error.start_s
    if error.dropped:  # dated by the first low reading, while a job ends with its last busy one
        return error.end_s - max(gpu.interval_s for gpu in gpus)
    # Readings that end with the memory still held were stopped with the job.
    held = is_last and not error.closed and all(gpu.curves("memory_mib") for gpu in gpus)
    return error.end_s if held else error.start_s


def _drop_s(
    gpus: Sequence[Gpu], quantity: str, share: float, start_s: float, end_s: float
) -> float | None:
    """Return the time of the first reading at which a quantity falls and stays low."""

    def mean(times_s: Floats) -> Floats:
        values = np.array([gpu.nearest(quantity, times_s) for gpu in gpus])
        read = np.isfinite(values).sum(axis=0)
        return np.where(read, np.nansum(values, axis=0) / np.maximum(read, 1), np.nan)

    low = busy_level(quantile(mean(start_s - np.linspace(0, LOOK_BACK_S, SAMPLES)), 0.75), share)
    # The samples are densest at the start, as a host's log may go on for days.
    times_s = start_s + (end_s - start_s) * np.linspace(0, 1, SAMPLES) ** 3
    values = mean(times_s)
    for first, after in streaks(values < low):
        lasts = after == SAMPLES or np.isnan(values[after])
        if lasts or quantity == "memory_mib" or times_s[after - 1] - times_s[first] >= MIN_STOP_S:
            near_s = np.linspace(times_s[max(first - 1, 0)], times_s[first], SAMPLES)
            # The nearest reading turns low midway between two; the low one comes half a poll on.
            half_poll_s = max(gpu.interval_s for gpu in gpus) / 2
            return float(near_s[(mean(near_s) < low).argmax()]) + half_poll_s
    return None
