"""Findings from the GPUs' readings: memory, throttling and faulty sensors."""

import numpy as np

from wattline.analysis.findings.grid import MAX_CELLS, Finding, ReadingGrid, longest_streaks
from wattline.analysis.gpus.devices import Gpu, list_gpus
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.units import (
    format_duration,
    format_energy,
    format_memory,
    format_moment,
    format_power,
    format_share,
    format_value,
)
from wattline.columns.arrays import Floats, Mask, Span, quantile

# Memory is growing if, after the job's first fifth, it rises between all but one pair of these
# parts, for this long, and by both this share and this amount.
MEMORY_PARTS = 8
MIN_GROWTH_S = 60.0
MIN_GROWTH_SHARE = 0.05
MIN_GROWTH_MIB = 256.0
HELD_SHARE = 0.15  # of the peak; with less in use, no job is running
FULL_SHARE = 0.95
RESERVED_SHARE = 0.985  # of the peak; a reservation moves by a few hundred MiB at most
# NVML's clock event reasons, with the share of the time from which each is reported.
# Running at the power cap is normal under full load, so it must also have lowered the clock.
POWER_CAP = 0x4
THROTTLES = (
    (0x20 | 0x40, "heat", 0.02),
    (0x80, "the power supply's brake", 0.02),
    (0x8, "a hardware slowdown", 0.02),
    (POWER_CAP, "the power cap", 0.25),
)
HOT_C = 83.0
SLOW_CLOCK_SHARE = 0.85
ODD_POWER_SHARE = 0.2
ODD_TEMPERATURE_C = 15.0
# A sensor is frozen if it repeats one power for this long while utilisation swings this far.
MIN_FROZEN_S = 30.0
MIN_FROZEN_READINGS = 20
MIN_LOAD_SWING_PCT = 50.0


def memory_growth(grid: ReadingGrid) -> Finding | None:
    """Find a likely memory leak, on the GPU where it is worst."""
    growing = [found for gpu in grid.used if (found := _growth(grid, gpu))]
    return max(growing, key=lambda found: found[0])[1] if growing else None


def _growth(grid: ReadingGrid, gpu: Gpu) -> tuple[float, Finding] | None:
    """Find steady growth. An allocator's cache, unlike a leak, grows in steps and settles."""
    memory_mib = grid.readings(gpu, "memory_mib")
    # The GPU's log may begin before the job, and go on after it has died.
    held = np.flatnonzero(memory_mib > HELD_SHARE * quantile(memory_mib, 1.0))
    if not len(held):
        return None
    first, stop = held[0], held[-1] + 1
    bounds = np.linspace(first + (stop - first) // 5, stop, MEMORY_PARTS + 1).astype(np.int64)
    start, end = float(grid.edges[bounds[0]]), float(grid.edges[stop])
    levels_mib = np.array([quantile(part, 0.5) for part in np.split(memory_mib, bounds)[1:-1]])
    growth_mib, last_mib = float(levels_mib[-1] - levels_mib[0]), float(levels_mib[-1])
    steady = (np.diff(levels_mib) > growth_mib / 30).sum() >= MEMORY_PARTS - 2
    large = growth_mib >= max(MIN_GROWTH_MIB, MIN_GROWTH_SHARE * levels_mib[0])
    if not (steady and large and end - start >= MIN_GROWTH_S):
        return None
    seconds = (end - start) * (1 - 1 / MEMORY_PARTS)
    text = (
        f"Memory on {gpu.label} kept growing, from {format_memory(last_mib - growth_mib)} to "
        f"{format_memory(last_mib)} in {format_duration(seconds)}"
    )
    total_mib = gpu.info.memory_total_mib or 0
    if memory_mib[held[-1]] < FULL_SHARE * total_mib:
        left = format_duration((total_mib - last_mib) / growth_mib * seconds)
        text += f"; at that rate it would be full in another {left}"
    title, rows = "Memory keeps growing", ("memory_mib",)
    return growth_mib, Finding("memory_growth", title, f"{text}.", start, end, rows)


def memory_limit(grid: ReadingGrid) -> Finding | None:
    """Find a GPU whose memory filled up as the job went on."""
    span = grid.timeline.span
    peaks = [
        (peak.value / total_mib, gpu, peak)
        for gpu in grid.timeline.gpus
        if (total_mib := gpu.info.memory_total_mib) and (peak := gpu.peak("memory_mib", *span))
        if peak.value >= FULL_SHARE * total_mib and not _is_reserved(gpu, span, peak.value)
    ]
    if not peaks:
        return None
    share, gpu, peak = max(peaks, key=lambda each: each[0])
    text = (
        f"Memory on {gpu.label} reached {format_memory(peak.value)} of "
        f"{format_memory(gpu.info.memory_total_mib)} ({format_share(share)})"
        f"{f' at {format_moment(peak.at)}' if gpu in grid.gpus else ''}, "
        "so a slightly larger batch may run out."
    )
    shown = grid.around(peak.at, peak.at)
    return Finding("memory_limit", "Memory is nearly full", text, *shown, ("memory_mib",))


def _is_reserved(gpu: Gpu, span: Span, peak_mib: float) -> bool:
    """Whether memory was taken at the start and then stayed level, to the end or to a restart.

    TensorFlow, JAX and vLLM do that whatever the model needs, so the level says nothing.
    """
    memory_mib = gpu.nearest("memory_mib", np.linspace(*span, MAX_CELLS))
    held_mib = memory_mib[memory_mib > HELD_SHARE * peak_mib]
    settled_mib = quantile(held_mib[len(held_mib) // 5 :], 0.1)
    return len(held_mib) > MAX_CELLS / 50 and settled_mib > RESERVED_SHARE * peak_mib


def throttling(grid: ReadingGrid) -> Finding | None:
    """Find GPUs that were slowed down by heat or by a limit on power."""
    for bits, cause, least in THROTTLES:
        masks = {gpu: _throttled(grid, gpu, bits) for gpu in grid.used}
        if slowed := {gpu: mask for gpu, mask in masks.items() if mask.mean() >= least}:
            return _throttling_finding(grid, slowed, cause)
    return None


def _throttled(grid: ReadingGrid, gpu: Gpu, bits: int) -> Mask:
    reasons, clock_mhz = grid.readings(gpu, "throttle"), grid.readings(gpu, "sm_clock_mhz")
    slow = clock_mhz < SLOW_CLOCK_SHARE * quantile(clock_mhz, 1.0)
    flagged: Mask = np.nan_to_num(reasons).clip(0, 2**32).astype(np.int64) & bits != 0
    if np.isfinite(reasons).any():
        return flagged & (slow | np.isnan(clock_mhz)) if bits == POWER_CAP else flagged
    if bits != THROTTLES[0][0]:
        return flagged
    busy = grid.readings(gpu, "utilization_pct") > 50
    return slow & busy & (grid.readings(gpu, "temperature_c") >= HOT_C)


def _throttling_finding(grid: ReadingGrid, slowed: dict[Gpu, Mask], cause: str) -> Finding:
    gpus, (worst, mask) = list(slowed), max(slowed.items(), key=lambda it: int(it[1].sum()))
    clock_mhz = grid.readings(worst, "sm_clock_mhz")
    text = (
        f"{list_gpus(gpus)} {'were' if len(gpus) > 1 else 'was'} "
        f"{'' if worst.curves('throttle') else 'probably '}slowed by {cause} for "
        f"{'up to' if len(gpus) > 1 else 'about'} {format_duration(mask.sum() * grid.cell_s)}, "
        f"{format_share(float(mask.mean()))} of the time"
    )
    if (low_mhz := quantile(clock_mhz[mask], 0.5)) < (top_mhz := quantile(clock_mhz, 1.0)):
        text += f", with the clock at {format_value(low_mhz)} of {format_value(top_mhz)} MHz"
    shown = grid.around(*grid.edges[longest_streaks(mask)[0]])
    rows = ("sm_clock_mhz", "temperature_c", "power_w")
    return Finding("throttling", f"Throttled by {cause}", f"{text}.", *shown, rows)


def odd_gpu(grid: ReadingGrid) -> Finding | None:
    """Find a GPU that differs from at least two others of the same model."""
    names = [gpu.info.name for gpu in grid.used]
    peers = [gpu for gpu in grid.used if gpu.info.name == max(names, key=names.count)]
    if len(peers) < 3:
        return None
    span = grid.span
    if odd := _outlier(grid, peers, "power_w", 0.0, ODD_POWER_SHARE):
        gpu, odd_w, usual_w = odd
        text = (
            f"{gpu.label} drew {format_power(odd_w)} on average against {format_power(usual_w)} "
            f"for its {len(peers) - 1} peers, so it may have more or less work than they do."
        )
        return Finding("odd_gpu", f"{gpu.label} is unlike its peers", text, *span, ("power_w",))
    odd = _outlier(grid, peers, "temperature_c", ODD_TEMPERATURE_C, 0.0)
    if not odd or odd[1] < odd[2]:
        return None
    gpu, odd_c, usual_c = odd
    text = (
        f"{gpu.label} ran at {odd_c:.0f} °C on average against {usual_c:.0f} °C for its "
        f"{len(peers) - 1} peers, so its cooling may be poor."
    )
    return Finding("odd_gpu", f"{gpu.label} runs hot", text, *span, ("temperature_c",))


def _outlier(
    grid: ReadingGrid, gpus: list[Gpu], quantity: str, least: float, least_share: float
) -> tuple[Gpu, float, float] | None:
    """Return a GPU whose mean is far from the others', with its mean and their median."""
    readings = np.array([grid.readings(gpu, quantity) for gpu in gpus])
    together = np.isfinite(readings).all(axis=0)
    if together.sum() < 20:
        return None
    means: Floats = readings[:, together].mean(axis=1)
    odd = int(np.abs(means - np.median(means)).argmax())
    others = np.delete(means, odd)
    usual = float(np.median(others))
    gap = abs(means[odd] - usual)
    stands_out = gap > max(least, least_share * usual, 3 * np.abs(others - usual).max())
    return (gpus[odd], float(means[odd]), usual) if stands_out else None


def frozen_sensor(grid: ReadingGrid) -> Finding | None:
    """Find a power reading that stayed constant while the load changed."""
    for gpu in grid.used:
        power_w = grid.readings(gpu, "power_w")
        repeats = (power_w[2:] == power_w[1:-1]) & (power_w[1:-1] == power_w[:-2])
        for lo, hi in longest_streaks(repeats)[:3]:
            start, end = float(grid.middles[lo]), float(grid.middles[hi + 1])
            if _is_flat(gpu, start, end) and _load_changed(grid, gpu, start, end):
                text = (
                    f"The power of {gpu.label} read exactly {format_value(power_w[lo])} W for "
                    f"{format_duration(end - start)} from {format_moment(start)} while its load "
                    f"changed, so the {format_energy(EnergyMeter([gpu]).between(start, end)[0])} "
                    "counted there cannot be trusted."
                )
                shown, rows = grid.around(start, end), ("power_w", "utilization_pct")
                return Finding("frozen_sensor", "The power sensor looks frozen", text, *shown, rows)
    return None


def _is_flat(gpu: Gpu, start: float, end: float) -> bool:
    count = sum(len(rows) for curve in gpu.curves("power_w") for rows in curve.rows_in(start, end))
    lasts = end - start >= MIN_FROZEN_S and count >= MIN_FROZEN_READINGS
    return lasts and _swing(gpu, "power_w", start, end) == 0


def _swing(gpu: Gpu, quantity: str, start: float, end: float) -> float | None:
    values = [p.value for curve in gpu.curves(quantity) for p in curve.extremes(start, end) or ()]
    return max(values) - min(values) if values else None


def _load_changed(grid: ReadingGrid, gpu: Gpu, start: float, end: float) -> bool:
    utilization = grid.readings(gpu, "utilization_pct")
    inside = utilization[(grid.middles >= start) & (grid.middles <= end)]
    if np.isfinite(inside).any():
        return quantile(inside, 0.9) - quantile(inside, 0.1) >= MIN_LOAD_SWING_PCT
    group = grid.timeline.group_of(gpu.placement)
    touching = [blocks.rows(start, end) for blocks in group.phase_totals.blocks.values()]
    changes = min(rows.stop - rows.start for rows in touching)
    return changes >= 2 or (_swing(gpu, "temperature_c", start, end) or 0) >= ODD_TEMPERATURE_C
