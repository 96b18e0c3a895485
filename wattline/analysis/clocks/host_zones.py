"""Finds two hosts of one job whose GPU logs are a time zone apart."""

import numpy as np

from wattline.analysis.busy import HALF_LOAD, busy_level
from wattline.analysis.clocks.zones import SHIFTS_S, ZoneAdvice
from wattline.analysis.files.source import Source
from wattline.analysis.units import format_shift
from wattline.columns.column import Floats

SAMPLES = 2048
MIN_WORK_S = 120.0
TOLERANCE_S = 60.0  # the hosts of one job start and stop this close together


def judge_host(
    log: Source, origin_s: float, stamped_s: float, others: dict[Source, float]
) -> ZoneAdvice | None:
    """Offer a shift if it makes this log's GPUs start and stop with those of the first of `others`.

    The arguments are as for `judge_zone`. The shift is never applied without asking, since the two
    logs may show equal jobs that ran one after the other.
    """
    other, other_origin_s = next(iter(others.items()))
    clocks = {log.parsed.info.clock, other.parsed.info.clock}
    if clocks == {"utc"} or not _may_be_another_host(log, origin_s - stamped_s, others):
        return None
    own, own_step_s = _work_span(log)
    theirs, their_step_s = _work_span(other)
    apart_s = (theirs - other_origin_s) - (own - origin_s)
    shift_s = float(SHIFTS_S[np.abs(SHIFTS_S - apart_s.mean()).argmin()])
    fits = np.abs(apart_s - shift_s).max() <= TOLERANCE_S + own_step_s + their_step_s
    if not fits or shift_s == stamped_s or own[1] - own[0] < MIN_WORK_S:
        return None
    text = (
        f"{log.name} may be a time zone apart from {other.name}. Their GPUs would start and stop "
        f"together if it were shifted by {format_shift(shift_s)}."
    )
    return ZoneAdvice((shift_s,), False, stamped_s, text)


def _may_be_another_host(log: Source, origin_s: float, others: dict[Source, float]) -> bool:
    """Whether a log may be from another host than `others`.

    It is not if it names one of their devices, or if it begins where one of them ends.
    """

    def devices(source: Source) -> set[str]:
        uuids = {gpu.uuid for gpu in source.parsed.info.gpus.values() if gpu.uuid}
        return uuids or {host for host, _ in source.parsed.gpus if host}

    own, near_s = devices(log), TOLERANCE_S + _interval_s(log)
    start_s, end_s = (edge - origin_s for edge in log.span_s or (0, 0))
    # The latest come first, since a rotated log goes on from the file before it.
    for other, other_origin_s in reversed(others.items()):
        if own and (theirs := devices(other)):
            if own & theirs:
                return False
            continue
        first_s, last_s = other.span_s or (0, 0)
        gaps_s = start_s - (last_s - other_origin_s), end_s - (first_s - other_origin_s)
        if min(map(abs, gaps_s)) <= near_s:
            return False
    return True


def _interval_s(source: Source) -> float:
    readings = next(iter(source.parsed.gpus.values()))
    return next(iter(readings.values())).usual_interval_s


def _work_span(source: Source) -> tuple[Floats, float]:
    """Return when the file's GPUs were first and last busy, and how exactly that is known."""
    times_s = np.linspace(*(source.parsed.span_s or (0.0, 0.0)), SAMPLES)
    powers = [each["power_w"] for each in source.parsed.gpus.values() if "power_w" in each][:8]
    power_w = np.nansum([np.zeros(SAMPLES), *(each.nearest(times_s) for each in powers)], axis=0)
    busy = np.flatnonzero(power_w >= busy_level(np.quantile(power_w, 0.99), HALF_LOAD))
    return times_s[busy[[0, -1]]], float(times_s[1] - times_s[0]) + _interval_s(source)
