"""Says which checks a run's files do not allow, so that silence is not read as a pass."""

from collections.abc import Iterator

from wattline.analysis.energy import pace
from wattline.analysis.findings.grid import ReadingGrid
from wattline.analysis.findings.stalls import MIN_STALL_S, shortest_stall_s
from wattline.analysis.findings.training import has_pace
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.metrics.metric import main_losses
from wattline.analysis.units import format_duration


def unchecked(grid: ReadingGrid) -> list[str]:
    """Return each group of checks that could not be made, with what is missing."""
    if not grid.timeline.groups:
        return []
    return [f"{what}: {why}." for what, why in (*_on_gpus(grid), *_on_the_log(grid))]


def _on_gpus(grid: ReadingGrid) -> Iterator[tuple[str, str]]:
    def read(*quantities: str) -> bool:
        return all(any(gpu.curves(name) for gpu in grid.gpus) for name in quantities)

    if not grid.gpus:
        why = "the GPU readings have no times" if grid.timeline.gpus else "there is no GPU log"
        yield "Stalls, GPU use, memory and throttling", why
        return
    if not EnergyMeter(grid.used) or all(gpu.totals_only for gpu in grid.used):
        yield "Stalls", "there are too few power readings"
    elif (shortest_s := shortest_stall_s(grid)) > 2 * MIN_STALL_S:
        yield f"Stalls under {format_duration(shortest_s)}", "they are too short to see in this log"
    if not read("utilization_pct"):
        what = "Underused GPUs and a waiting rank" if len(grid.gpus) > 1 else "An underused GPU"
        yield what, "utilisation was not logged"
    if not read("memory_mib"):
        yield "Memory", "it was not logged"
    elif not any(gpu.info.memory_total_mib for gpu in grid.gpus):
        yield "How full memory is", "its total was not logged"
    if not (read("throttle") or read("sm_clock_mhz", "temperature_c", "utilization_pct")):
        yield "Throttling", "neither its reasons nor clock and temperature were logged"


def _on_the_log(grid: ReadingGrid) -> Iterator[tuple[str, str]]:
    timeline = grid.timeline
    if not (timeline.phased and timeline.phased.meter and timeline.by_kind()["eval"].seconds):
        yield "The cost of evaluation", "no evaluation has both a known length and power readings"
    if not timeline.metrics:
        yield "Loss, scores and waiting for data", "there is no training log"
        return
    if not main_losses(timeline.metrics):
        yield "Spikes and NaNs", "no loss was logged"
    if not (timeline.headline and timeline.headline.id.split == "eval"):
        yield "Training past the best score", "no eval score was logged"
    if not (pace.named(timeline, pace.DATA_TIME) and pace.named(timeline, pace.STEP_TIME)):
        yield "Waiting for data", "the time spent loading it was not logged"
    if not has_pace(grid):
        yield "Falling throughput", "too few steps have a time or a speed"
