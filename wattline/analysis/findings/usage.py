"""Findings about GPUs that get too little work: for the whole job, for a while, or on one rank."""

from collections.abc import Sequence

import numpy as np

from wattline.analysis import units
from wattline.analysis.busy import BUSY_UTILIZATION_PCT, is_busy
from wattline.analysis.findings.grid import Finding, ReadingGrid, longest_streaks
from wattline.analysis.gpus.devices import Gpu, list_gpus
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.columns.arrays import Floats, Mask, even_rows, quantile

MIN_WORK_S, MIN_WORK_READINGS = 120.0, 10
LOW_UTILIZATION_PCT = 50.0
LOW_MEMORY_SHARE = 0.25
LOW_POWER_SHARE = 0.5  # of the power limit
WAITING_PCT, PEERS_BUSY_PCT = 50.0, 80.0  # the utilisation of a waiting rank, and of its peers
MIN_WAITING_S, MIN_WAITING_SHARE = 20.0, 0.1
WAITING_FACTOR = 3.0  # how much more often one rank must wait than any other
STEADY_GAP_PCT = 25.0  # short waits in every step show only as a lower utilisation

MIN_STALL_S = 10.0
MIN_STALL_READINGS = 3.5
MIN_STALL_SHARE = 0.02
MANY_STALLS_S, MANY_STALLS_SHARE = 120.0, 0.005  # a smaller share counts if it is this long in all
LONG_STALL_S = 300.0  # one stall of this length counts in a run of any length
STALL_POWER_SHARE = 0.45  # of the power when busy
BUSY_POWER_SHARE = 0.75
STALL_UTILIZATION_PCT = 10.0
SPINNING_PCT = 99.0  # a rank that waits for another shows full utilisation at low power
MAX_GPU_CELLS = 2**18  # over the GPUs that are searched
MAX_SEARCHED_READINGS = 2**22  # of one GPU; to search more would read most of a large file


def unused_gpus(grid: ReadingGrid) -> Finding | None:
    """Find GPUs that stayed idle for the whole job."""
    if not (gpus := grid.unused):
        return None
    timeline, span = grid.timeline, grid.span
    energy_j, power_w = EnergyMeter(gpus).between(*span)
    text = f"{list_gpus(gpus)} stayed idle for the whole {units.format_duration(span[1] - span[0])}"
    if energy_j and timeline.energy_j:
        power, energy = units.format_power(power_w), units.format_energy(energy_j)
        share = units.format_share(energy_j / timeline.energy_j)
        text += f" and still drew {power}, which is {energy} or {share} of the energy"
    title = f"{len(gpus)} of {len(grid.gpus)} GPUs did no work"
    return Finding("unused_gpus", title, f"{text}.", *span, ("power_w", "utilization_pct"))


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
    text = f"{subject} {units.listed(signs[0])}. {advice}"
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
    usual_w = units.format_power(quantile(power_w[working], 0.5))
    peak, total = map(units.format_memory, (peak_mib, total_mib))
    signs = (
        (slow, f"worked at about {quantile(utilization[working], 0.5):.0f}% utilisation"),
        (cool, f"drew about {usual_w} of its {units.format_power(limit_w)} limit"),
        (empty, f"used at most {peak} of {total}"),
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
    most_are_busy = np.sort(utilization, axis=0)[len(gpus) // 2] >= PEERS_BUSY_PCT
    waits = (utilization < WAITING_PCT) & most_are_busy
    share, others = waits[slowest].mean(), np.delete(waits, slowest, axis=0).mean(axis=1).max()
    gpu = gpus[slowest]
    rest = f"the other {len(peers)}" if len(peers) > 1 else gpus[1 - slowest].label
    start, end = grid.edges[[cells[0], cells[-1] + 1]].tolist()
    waited_s = float(waits[slowest].sum() * grid.cell_s)
    if share >= max(MIN_WAITING_SHARE, WAITING_FACTOR * others) and waited_s >= MIN_WAITING_S:
        evidence = (
            f"had little or no work for {units.format_about(waited_s)} "
            f"({units.format_share(share)} of the training) while {rest} stayed busy"
        )
        lo, hi = longest_streaks(waits[slowest])[0]
        start, end = grid.around(grid.edges[cells[lo]], grid.edges[cells[hi - 1] + 1])
    elif peers.mean(axis=1).min() >= max(PEERS_BUSY_PCT, means[slowest] + STEADY_GAP_PCT):
        own_pct, peers_pct = means[slowest], peers.mean()
        evidence = f"averaged {own_pct:.0f}% utilisation, against {peers_pct:.0f}% on {rest}"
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


def stalls(grid: ReadingGrid) -> Finding | None:
    """Find idle time in mid-run. Idle time before or after the work is not a stall."""
    if not (meter := EnergyMeter(grid.used)):
        return None
    gpus, edges = _search_plan(grid)
    power_w = _mean_power_w(gpus, edges)
    busy_w = quantile(power_w, 0.9)
    idle = _idle(grid, gpus, edges, power_w, busy_w)
    busy = np.flatnonzero(power_w > BUSY_POWER_SHARE * busy_w)
    first, last = busy[[0, -1]] if len(busy) else (0, 0)
    inner = [it for it in longest_streaks(idle) if first < it[0] and it[1] <= last]
    spans = edges[np.array(inner, np.int64).reshape(-1, 2)]  # the longest first
    spans = spans[np.diff(spans).ravel() >= shortest_stall_s(grid)]
    lengths_s = np.diff(spans).ravel()
    energies_j = np.diff(meter.energy_j(spans.ravel()))[::2]
    # Where only some GPUs were searched, the others may have worked on.
    all_w = _mean_power_w(grid.used, grid.edges)
    all_idle = ~(energies_j >= BUSY_POWER_SHARE * quantile(all_w, 0.9) * lengths_s)
    seconds, energy_j = float(lengths_s[all_idle].sum()), float(energies_j[all_idle].sum())
    share = seconds / (grid.timeline.seconds(edges[0], edges[-1]) or np.inf)
    many = seconds >= MANY_STALLS_S and share >= MANY_STALLS_SHARE
    if not (share >= MIN_STALL_SHARE or many or (lengths_s[all_idle] >= LONG_STALL_S).any()):
        return None
    start, end = spans[all_idle][0]
    when = f"from {units.format_moment(start)}"
    if (count := int(all_idle.sum())) > 1:
        when = f"in {count:,} stalls, the longest {when}"
    usual_w = quantile(all_w[all_w > BUSY_POWER_SHARE * quantile(all_w, 0.9)], 0.5)
    idle_for = units.format_about(seconds)
    text = (
        f"The {'GPUs' if len(grid.used) > 1 else 'GPU'} stood idle for {idle_for} {when}, drawing "
        f"{units.format_power(energy_j / seconds)} against a usual {units.format_power(usual_w)}, "
        f"which cost {units.format_energy(energy_j)}."
    )
    title = f"Idle for {idle_for}, {units.format_share(share)} of the time"
    return Finding("stall", title, text, *grid.around(start, end), ("power_w", "utilization_pct"))


def shortest_stall_s(grid: ReadingGrid) -> float:
    """Return the length of the shortest stall that can be seen in this run."""
    edges = _search_plan(grid)[1]
    readings_s = MIN_STALL_READINGS * EnergyMeter(grid.used).interval_s
    return max(MIN_STALL_S, readings_s, 0.99 * float(edges[1] - edges[0]))


def _search_plan(grid: ReadingGrid) -> tuple[list[Gpu], Floats]:
    """Return the GPUs to search for stalls, and the edges of the cells to search.

    Stalls can be shorter than the grid's cells. So a long run gets finer cells, on fewer of its
    GPUs.
    """
    gpus = [gpu for gpu in grid.used if gpu.curves("power_w")]
    readings = max(sum(map(len, gpu.curves("power_w"))) for gpu in gpus)
    start, end = grid.span
    # Where attempts ran on different GPUs, no few of them stand for all.
    fewest = min(len(gpus), 2) if len({tuple(gpu.absences) for gpu in gpus}) == 1 else len(gpus)
    cells = min(int((end - start) / max(gpus[0].interval_s / 2, 1.0)), MAX_GPU_CELLS // fewest)
    if readings > MAX_SEARCHED_READINGS or cells < len(grid.edges):
        return gpus, grid.edges
    chosen = even_rows(len(gpus), min(MAX_GPU_CELLS // cells, len(gpus)))
    return [gpus[number] for number in chosen], np.linspace(start, end, cells + 1)


def _mean_power_w(gpus: Sequence[Gpu], edges: Floats) -> Floats:
    """Return the GPUs' summed mean power in each cell; NaN where it was not read in full."""
    meter, seconds = EnergyMeter(gpus), np.diff(edges)
    read = np.diff(meter.covered_s(edges)) - meter.unread_s(edges) > 0.99 * seconds
    return np.diff(meter.energy_j(edges)) / np.where(read, seconds, np.nan)


def _idle(
    grid: ReadingGrid, gpus: list[Gpu], edges: Floats, power_w: Floats, busy_w: float
) -> Mask:
    """Return the cells in which the GPUs did no work, going by utilisation or by low power."""
    lowered = np.flatnonzero(power_w < BUSY_POWER_SHARE * busy_w)
    middles = (edges[lowered] + edges[lowered + 1]) / 2
    utilization = np.array([gpu.nearest("utilization_pct", middles) for gpu in gpus])
    quiet = np.fmax.reduce(utilization) < STALL_UTILIZATION_PCT
    working = utilization >= STALL_UTILIZATION_PCT
    if len(grid.used) > 1:
        working &= utilization < SPINNING_PCT
    low = (power_w[lowered] < STALL_POWER_SHARE * busy_w) & ~working.all(axis=0)
    low &= ~grid.evaluating(edges)[lowered]  # a light evaluation draws little power too
    idle = np.zeros(len(power_w), bool)
    idle[lowered] = quiet | low
    return idle
