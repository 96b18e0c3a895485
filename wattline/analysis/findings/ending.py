"""Findings about a job that has stopped working: it failed, hangs, or holds its GPUs idle."""

import numpy as np

from wattline.analysis.busy import BUSY_UTILIZATION_PCT, USUAL_POWER, busy_level, is_busy
from wattline.analysis.files.source import Source
from wattline.analysis.findings.grid import Finding, ReadingGrid
from wattline.analysis.gpus.devices import Gpu, list_gpus, stated_gpus
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.job.status import fatal_errors, last_attempt, longest_pause_s
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import format_duration, format_energy, format_moment, shortened
from wattline.columns.arrays import enclosing, quantile
from wattline.columns.curve import place
from wattline.recorder import alarms
from wattline.recorder.alarms import HELD_MEMORY_MIB, IDLE_AFTER_S, MIN_LOG_LINES, hang_after_s

MAX_QUOTED_CHARS = 120
CHECKED_MOMENTS = 200
CLEAN_SHARE = 0.95


def failure(grid: ReadingGrid) -> Finding | None:
    """Find any out-of-memory error, or else what made the run's status failed."""
    timeline, status = grid.timeline, grid.timeline.status()
    ooms = [event for event in timeline.events if event.fact.values.get("type") == "oom"]
    if not ooms and status.state != "failed":
        return None
    errors = fatal_errors(timeline.sources) if status.cause and not status.stopped else []
    causes = [event for _, fact in errors[:1] for event in timeline.events if event.fact is fact]
    is_oom = ooms or (errors and not causes and errors[0][1].values["type"] == "oom")
    named = ("out_of_memory", "Out of memory") if is_oom else ("crash", "The run was cut short")
    if (event := next(iter(ooms + causes), None)) is None:
        return Finding(*named, status.explanation, None, None, ())
    quoted = shortened(" ".join(event.fact.text.split()), MAX_QUOTED_CHARS)
    what = "reports running out of memory" if ooms else "stops after the error"
    more = f", the first of {len(ooms):,} such lines" if len(ooms) > 1 else ""
    text = f"{event.source} {what} on line {event.fact.line:,}{more}: “{quoted.removesuffix('.')}”."
    start = end = None
    if event.at is not None:  # what led up to it matters most
        first, last = timeline.span
        start, end = event.at - (event.at - first) / 10, min(event.at + (last - first) / 100, last)
        if span := event.span:
            text += f" {span.text}"
            start, end = min(start, span.start_s), max(end, span.end_s)
    return Finding(*named, text, start, end, ("memory_mib" if ooms else "power_w",))


def hang(grid: ReadingGrid) -> Finding | None:
    """Find a job that may hang: its GPUs stay busy, but its log has been silent unusually long."""
    timeline = grid.timeline
    status = timeline.status()
    tied = [it for it in timeline.alignment.placements if it.key == "time_s" and not it.loose]
    logs = [placement for placement in tied if _is_log(placement.source)]
    points = [len(s) for log in logs for s in log.source.parsed.series.values()]
    if status.state == "finished" or not grid.gpus or max(points, default=0) < MIN_LOG_LINES:
        return None
    first_s, quiet_from_s = enclosing(log.span for log in logs)
    end_s = _end_s(timeline, grid.gpus)
    pause_s = longest_pause_s([log.source for log in logs])
    if not pause_s or end_s - quiet_from_s < hang_after_s(pause_s):
        return None
    if _still_prints(timeline.sources, hang_after_s(pause_s)):
        return None
    stated = bool(last_attempt(timeline.sources))
    held = [gpu for gpu in grid.gpus if not timeline.job or gpu in timeline.job.parts[-1].gpus]
    busy = [gpu for gpu in held if _stays_busy(gpu, first_s, quiet_from_s, end_s, stated)]
    if not busy:
        return None
    text = (
        f"The log has had no value for {format_duration(end_s - quiet_from_s)}, since "
        f"{format_moment(quiet_from_s)}, while {list_gpus(busy)} stayed busy. Earlier, it paused "
        f"for at most {format_duration(pause_s)}"
    )
    if energy_j := EnergyMeter(busy).between(quiet_from_s, end_s)[0]:
        text += f". The quiet time took {format_energy(energy_j)}"
    title = "The job may hang" if status.state == "running" else "The job may have hung"
    start_s = max(first_s, quiet_from_s - (end_s - quiet_from_s) / 2)
    return Finding("hang", title, f"{text}.", start_s, end_s, ("power_w", "utilization_pct"))


def held_idle(timeline: Timeline) -> str | None:
    """Return a sentence if all the job's GPUs have long held memory and done nothing."""
    gpus = [gpu for gpu in timeline.gpus if gpu.placement.parsed.timed]
    if not gpus:
        return None
    end_s = _end_s(timeline, gpus)
    moments = np.linspace(end_s - IDLE_AFTER_S, end_s, CHECKED_MOMENTS)
    # A GPU with unified memory reports none, so there a process of the job holds it.
    used, _, _ = stated_gpus(gpus, [command for _, command in last_attempt(timeline.sources)])
    used = [gpu for gpu in used if not gpu.curves("memory_mib")]
    holding = {gpu: gpu.nearest("memory_mib", moments) > HELD_MEMORY_MIB for gpu in gpus}
    held = [gpu for gpu in gpus if holding[gpu].mean() > CLEAN_SHARE or gpu in used]
    idle = (gpu.nearest("utilization_pct", moments) < BUSY_UTILIZATION_PCT for gpu in held)
    if held and all(each.mean() > CLEAN_SHARE for each in idle):
        return f"The job has held {list_gpus(held)} idle for {format_duration(IDLE_AFTER_S)}."
    return None


def _is_log(source: Source) -> bool:
    parsed = source.parsed
    return parsed.timed and not (parsed.gpus or parsed.is_host_log or parsed.info.commands)


def _end_s(timeline: Timeline, gpus: list[Gpu]) -> float:
    """Return the time of the last GPU reading, or of the command's end if that is earlier."""
    end_s = max(gpu.span[1] for gpu in gpus)
    scales = {placement.source: placement.scale for placement in timeline.alignment.placements}
    attempt = last_attempt(timeline.sources)
    if attempt and all(command.ended for _, command in attempt):
        return min(end_s, max(place(scales[source], command.end_s) for source, command in attempt))
    return end_s


def _still_prints(sources: list[Source], within_s: float) -> bool:
    """Return whether a growing log gets lines with no value, as in a long evaluation."""
    latest = max(source.written_at for source in sources)
    logs = [source for source in sources if source.growing and _is_log(source)]
    return any(latest - log.written_at < within_s / 2 for log in logs)


def _stays_busy(gpu: Gpu, first_s: float, quiet_from_s: float, end_s: float, stated: bool) -> bool:
    """Whether a GPU kept working for this job after the log fell silent.

    `stated` means that a recorder has said the GPU is the job's.
    """
    working_w = quantile(gpu.nearest("power_w", np.linspace(first_s, quiet_from_s, 50)), 0.5)
    # Steady power alone could as well be that of a GPU that never worked.
    busy_w = max(busy_level(working_w, USUAL_POWER), (gpu.info.power_limit_w or 300.0) / 3)

    def busy_share(start_s: float, stop_s: float) -> float:
        moments = np.linspace(start_s, stop_s, CHECKED_MOMENTS)
        utilization, power_w = (gpu.nearest(it, moments) for it in ("utilization_pct", "power_w"))
        return float(is_busy(utilization, power_w, busy_w, alarms.BUSY_UTILIZATION_PCT).mean())

    length_s = quiet_from_s - first_s
    # A GPU that was busy long before the log began has someone else's job.
    taken = not stated and busy_share(first_s - max(length_s, 600), first_s) > CLEAN_SHARE
    soon_s = quiet_from_s + (end_s - quiet_from_s) / 20  # a dip here is the job's end
    return not taken and all(busy_share(quiet_from_s, s) > CLEAN_SHARE for s in (soon_s, end_s))
