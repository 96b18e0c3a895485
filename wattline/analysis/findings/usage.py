"""Findings about GPUs that get too little work: all of them, or one rank's."""

import numpy as np

from wattline.analysis.busy import BUSY_UTILIZATION_PCT, is_busy
from wattline.analysis.findings.grid import Finding, ReadingGrid, longest_streaks
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.units import format_about, format_memory, format_power, format_share, listed
from wattline.columns.arrays import quantile
from wattline.columns.column import Floats

MIN_WORK_S, MIN_WORK_READINGS = 120.0, 10
LOW_UTILIZATION_PCT = 50.0
LOW_MEMORY_SHARE = 0.25
LOW_POWER_SHARE = 0.5  # of the power limit
WAITING_PCT, PEERS_BUSY_PCT = 50.0, 80.0  # the utilisation of a waiting rank, and of its peers
MIN_WAITING_S, MIN_WAITING_SHARE = 20.0, 0.1
WAITING_FACTOR = 3.0  # how much more often one rank must wait than any other
STEADY_GAP_PCT = 25.0  # short waits in every step show only as a lower utilisation


def underused_gpus(grid: ReadingGrid) -> Finding | None:
    """Find a job that leaves most of each of its GPUs unused."""
    signs = [_signs_of_underuse(grid, gpu) for gpu in grid.used]
    if not signs or not all(signs):
        return None
    several = len(signs) > 1
    subject = f"{grid.used[0].label}, like the other GPUs," if several else "The GPU"
    peak, total_mib = _peak_mib(grid, grid.used[0]), grid.used[0].info.memory_total_mib
    advice = "Faster data loading or a larger batch may finish sooner on less energy."
    if total_mib and peak < LOW_MEMORY_SHARE * total_mib:
        advice = "A larger batch, faster data loading or a smaller GPU may take less energy."
    elif total_mib:
        advice = "It may be waiting for data or for the CPU."
    title = f"The {'GPUs are' if several else 'GPU is'} underused"
    text = f"{subject} {listed(signs[0])}. {advice}"
    rows = ("utilization_pct", "memory_mib", "power_w")
    return Finding("underused_gpu", title, text, *grid.span, rows)


def _peak_mib(grid: ReadingGrid, gpu: Gpu) -> float:
    peak = gpu.peak("memory_mib", *grid.timeline.span)
    return peak.value if peak else np.nan


def _signs_of_underuse(grid: ReadingGrid, gpu: Gpu) -> list[str]:
    """Return the evidence as phrases; none if the GPU is well used or never worked."""
    utilization, power_w = (grid.readings(gpu, name) for name in ("utilization_pct", "power_w"))
    working = is_busy(utilization, power_w, 1.3 * quantile(power_w, 0))
    if working.sum() * grid.cell_s < max(MIN_WORK_S, MIN_WORK_READINGS * gpu.interval_s):
        return []
    peak_mib, total_mib = _peak_mib(grid, gpu), gpu.info.memory_total_mib or np.nan
    limit_w = gpu.info.power_limit_w or np.nan
    slow = quantile(utilization[working], 0.75) < LOW_UTILIZATION_PCT
    empty = peak_mib < LOW_MEMORY_SHARE * total_mib
    cool = quantile(power_w[working], 0.75) < LOW_POWER_SHARE * limit_w
    if not (slow or (empty and cool)):
        return []
    usual_w = format_power(quantile(power_w[working], 0.5))
    signs = (
        (slow, f"worked at about {quantile(utilization[working], 0.5):.0f}% utilisation"),
        (cool, f"drew about {usual_w} of its {format_power(limit_w)} limit"),
        (empty, f"used at most {format_memory(peak_mib)} of {format_memory(total_mib)}"),
    )
    return [phrase for holds, phrase in signs if holds]


def waiting_rank(grid: ReadingGrid) -> Finding | None:
    """Find one GPU that runs dry while the others of its job stay busy, or spin as they wait."""
    gpus = [gpu for gpu in grid.used if gpu.curves("utilization_pct")]
    if len(gpus) < 2:
        return None
    utilization = np.array([grid.readings(gpu, "utilization_pct") for gpu in gpus])
    # Only the time from when all have begun until the first has finished says anything.
    together = np.flatnonzero((utilization >= BUSY_UTILIZATION_PCT).all(axis=0))
    if not len(together) or not _work_as_one(grid, utilization):
        return None
    cells = np.arange(together[0], together[-1] + 1)
    cells = cells[np.isfinite(utilization[:, cells]).all(axis=0)]
    cells = cells[~grid.evaluating(grid.edges)[cells]]  # one rank often evaluates alone
    if len(cells) * grid.cell_s < max(3 * MIN_WAITING_S, MIN_WORK_READINGS * gpus[0].interval_s):
        return None
    utilization = utilization[:, cells]
    means = utilization.mean(axis=1)
    slowest = int(means.argmin())
    peers = np.delete(utilization, slowest, axis=0)
    waits = (utilization < WAITING_PCT) & (
        np.sort(utilization, axis=0)[len(gpus) // 2] >= PEERS_BUSY_PCT
    )
    share, others = waits[slowest].mean(), np.delete(waits, slowest, axis=0).mean(axis=1).max()
    gpu = gpus[slowest]
    rest = f"the other {len(peers)}" if len(peers) > 1 else gpus[1 - slowest].label
    start, end = grid.edges[[cells[0], cells[-1] + 1]].tolist()
    waited_s = float(waits[slowest].sum() * grid.cell_s)
    if share >= max(MIN_WAITING_SHARE, WAITING_FACTOR * others) and waited_s >= MIN_WAITING_S:
        evidence = (
            f"had little or no work for {format_about(waited_s)} "
            f"({format_share(share)} of the training) while {rest} stayed busy"
        )
        lo, hi = longest_streaks(waits[slowest])[0]
        start, end = grid.around(grid.edges[cells[lo]], grid.edges[cells[hi - 1] + 1])
    elif peers.mean(axis=1).min() >= max(PEERS_BUSY_PCT, means[slowest] + STEADY_GAP_PCT):
        evidence = (
            f"averaged {means[slowest]:.0f}% utilisation, against {peers.mean():.0f}% on {rest}"
        )
    else:
        return None
    text = (
        f"{gpu.label} {evidence}. Its rank may be waiting for data or saving a checkpoint; "
        "ranks that wait for it still show as busy."
    )
    title = f"{gpu.label} may hold up the others"
    return Finding("waiting_rank", title, text, start, end, ("utilization_pct", "power_w"))


def _work_as_one(grid: ReadingGrid, utilization: Floats) -> bool:
    """Whether the GPUs are one job's: a log says so, or they start and stop together."""
    if grid.timeline.job:
        return True
    working = utilization >= BUSY_UTILIZATION_PCT
    edges = np.array([working.argmax(axis=1), working[:, ::-1].argmax(axis=1)])
    return bool(np.ptp(edges, axis=1).max() * grid.cell_s <= max(MIN_WORK_S, 2 * grid.cell_s))
