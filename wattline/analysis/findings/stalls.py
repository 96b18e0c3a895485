"""The finding about GPUs that stand idle in mid-run."""

from collections.abc import Sequence

import numpy as np

from wattline.analysis.findings.grid import Finding, ReadingGrid, longest_streaks
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.units import (
    format_about,
    format_energy,
    format_moment,
    format_power,
    format_share,
)
from wattline.columns.arrays import even_rows, quantile
from wattline.columns.column import Floats, Mask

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


def stalls(grid: ReadingGrid) -> Finding | None:
    """Find idle time in mid-run. Idle time before or after the work is not a stall."""
    if not (meter := EnergyMeter(grid.used)):
        return None
    gpus, edges = _search_plan(grid)
    power_w = _mean_power_w(gpus, edges)
    busy_w = quantile(power_w, 0.9)
    idle = _idle(grid, gpus, edges, power_w, busy_w)
    busy = np.flatnonzero(power_w > BUSY_POWER_SHARE * busy_w)
    inner = [
        it for it in longest_streaks(idle) if len(busy) and busy[0] < it[0] and it[1] <= busy[-1]
    ]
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
    when = f"from {format_moment(start)}"
    if (count := int(all_idle.sum())) > 1:
        when = f"in {count:,} stalls, the longest {when}"
    usual_w = quantile(all_w[all_w > BUSY_POWER_SHARE * quantile(all_w, 0.9)], 0.5)
    text = (
        f"The {'GPUs' if len(grid.used) > 1 else 'GPU'} stood idle for "
        f"{format_about(seconds)} {when}, drawing {format_power(energy_j / seconds)} against a "
        f"usual {format_power(usual_w)}, which cost {format_energy(energy_j)}."
    )
    title = f"Idle for {format_about(seconds)}, {format_share(share)} of the time"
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
