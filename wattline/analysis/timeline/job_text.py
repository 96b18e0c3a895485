"""The job in words: what it was taken to be and why, and the span that a user types for it."""

import re
from dataclasses import replace

from wattline.analysis.clocks.moments import Moment
from wattline.analysis.gpus.devices import list_gpus
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import counted, format_duration, format_moment, format_watt_hours
from wattline.data_loaders.stamps import DAY_S, parse_stamp

_NUMBER = r"(\d{1,12}(?:\.\d+)?)"
_WITH_COLONS = re.compile(rf"(?:(\d{{1,6}}):)?(\d{{1,6}}):{_NUMBER}")
_WITH_UNITS = re.compile(
    rf"(?:{_NUMBER} ?d ?)?(?:{_NUMBER} ?h ?)?(?:{_NUMBER} ?m(?:in)? ?)?(?:{_NUMBER} ?s?)?"
)


def whole_log_energy_j(timeline: Timeline) -> float | None:
    """Return the energy of every GPU in the logs, over all their time."""
    gpus = [gpu for gpu in timeline.all_gpus if not gpu.repeats]
    return EnergyMeter(gpus, whole_log=True).between(*timeline.extent)[0]


def job_scope(timeline: Timeline) -> str:
    """Return the job's time and GPUs, such as "1:20:00 to 2:20:00 on GPU 2 and GPU 3"."""
    start, end = timeline.span
    text = f"{format_moment(start)} to {format_moment(end)}"
    if timeline.gpus and len(timeline.all_gpus) > 1:
        text += f" on {list_gpus(timeline.gpus)}"
    if waited_s := end - start - timeline.seconds(start, end):
        text += f", without {format_duration(waited_s)} in which it did not run"
    return text


def whole_log(timeline: Timeline) -> str:
    """Return the whole log's figures, such as "2.9 kWh in 4 h on 4 GPUs"."""
    first, last = timeline.extent
    count = sum(not gpu.repeats for gpu in timeline.all_gpus)
    text = format_duration(last - first)
    if (energy_j := whole_log_energy_j(timeline)) is not None:
        text = f"{format_watt_hours(energy_j)} in {text}"
    return f"{text} on {counted(count, 'GPU')}" if count > 1 else text


def describe_job(timeline: Timeline) -> str | None:
    """Return what the job is and why; None where it is surely all that the logs hold."""
    if not (job := timeline.job):
        return None
    if not timeline.narrowed:
        return job.gpu_basis if job.guessed and job.gpu_basis else None
    return (
        f"The figures are for the job only: {job_scope(timeline)}. {job.basis} "
        f"The whole log has {whole_log(timeline)}."
    )


def with_typed_span(timeline: Timeline, start: str | None, end: str | None) -> Timeline:
    """Return the same run with this job span. Raises ValueError with a sentence for the user."""
    if not timeline.timed:
        raise ValueError("These files have no clock, so the job cannot be given a span.")
    start_s, end_s = (None if text is None else _position(timeline, text) for text in (start, end))
    first_s, last_s = timeline.extent
    if (last_s if end_s is None else min(end_s, last_s)) <= max(start_s or first_s, first_s):
        raise ValueError(f"The job must end after it starts, and lie {_limits(timeline)}.")
    edges = [None if at is None else Moment.of(timeline.alignment, at) for at in (start_s, end_s)]
    return Timeline(timeline.sources, replace(timeline.adjustments, job_span=(edges[0], edges[1])))


def _position(timeline: Timeline, text: str) -> float:
    """Convert typed text to a place on the timeline.

    11:20 can be an elapsed time or a time of day. The one that lies within the logs is taken.
    """
    text = " ".join(text.lower().split())
    meanings = sorted({round(at, 6) for at in (*_elapsed(text), *_by_clock(timeline, text))})
    if not meanings:
        clock = " or as 2025-03-14 11:20" if timeline.clock_at(0) else ""
        raise ValueError(f"{text[:40]!r} is not a time. Write it as 90s, 1h20m, 1:20:00{clock}.")
    first_s, last_s = timeline.extent
    inside = [at for at in meanings if first_s - 1 <= at <= last_s + 1]
    if len(inside) > 1:
        choices = " or ".join(f"{at:.0f}s ({_clock_text(timeline, at)})" for at in inside[:3])
        raise ValueError(f"{text!r} can mean several times in this run. Write {choices}.")
    return min(inside or meanings, key=lambda at: max(first_s - at, at - last_s))


def _elapsed(text: str) -> list[float]:
    for pattern, units_s in ((_WITH_COLONS, (3600, 60, 1)), (_WITH_UNITS, (DAY_S, 3600, 60, 1))):
        if text and (found := pattern.fullmatch(text)):
            parts = zip(found.groups(), units_s, strict=True)
            return [sum(float(part or 0) * unit_s for part, unit_s in parts)]
    return []


def _by_clock(timeline: Timeline, text: str) -> list[float]:
    """Return each place on the timeline that a date and time, or a time of day, can mean."""
    zero, stamp = timeline.clock_at(0), parse_stamp(text)
    if zero is None or stamp is None or text.isdecimal():
        return []
    info = timeline.alignment.placements[0].source.parsed.info
    at = (stamp.time_ns or 0) / 1e9 - zero.timestamp()
    if stamp.offset_s is not None:  # a log with no zone is read as UTC, as it is in alignment
        at += (info.utc_offset_s or 0) - stamp.offset_s
    if stamp.day.clock == "local" and info.clock in ("utc", "local"):
        return [at + day * DAY_S for day in stamp.day.by_order.values()]
    days = int(min(timeline.extent[1], 366 * DAY_S) // DAY_S)
    return [at % DAY_S + day * DAY_S for day in range(-1, days + 1)]


def _clock_text(timeline: Timeline, at: float) -> str:
    clock = timeline.clock_at(at)
    return f"{clock:%H:%M:%S} by the log's clock" if clock else format_moment(at)


def _limits(timeline: Timeline) -> str:
    first_s, last_s = timeline.extent
    text = f"within the logs, which run from {format_moment(first_s)} to {format_moment(last_s)}"
    return f"{text} and start at {_clock_text(timeline, first_s)}" if timeline.clock_at(0) else text
