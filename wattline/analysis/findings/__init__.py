"""Finds what deserves attention in a run, and states each finding with its evidence.

A check is a function that takes a `ReadingGrid` and returns a `Finding` or None. To add one, list
it in `_CHECKS`, say in `not_checked` what it needs, and give it a row in docs/findings.md.
"""

from collections.abc import Iterator
from dataclasses import replace

from wattline.analysis.energy import pace
from wattline.analysis.energy.sensor import Correction, NoCorrection
from wattline.analysis.findings import ending, hardware, training, usage
from wattline.analysis.findings.grid import Finding, ReadingGrid
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.metrics.metric import main_losses
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import format_duration

__all__ = ["Finding", "find", "not_checked"]

# What spoils a run or its figures comes first, then what wastes energy.
_CHECKS = (
    ending.failure,
    ending.hang,
    training.nan_loss,
    hardware.frozen_sensor,
    hardware.memory_growth,
    usage.unused_gpus,
    training.redone_work,
    training.after_best,
    training.eval_share,
    usage.stalls,
    training.data_wait,
    usage.waiting_rank,
    usage.underused_gpus,
    hardware.throttling,
    training.falling_throughput,
    training.loss_spike,
    hardware.odd_gpu,
    hardware.memory_limit,
)


def find(timeline: Timeline, correction: Correction | NoCorrection) -> list[Finding]:
    """Return at most one finding of each id, the most important first."""
    grid = ReadingGrid(timeline, correction)
    findings = [finding for check in _CHECKS if (finding := check(grid))]
    found = {finding.id: finding for finding in findings if _concerns_job(finding, timeline)}
    if "out_of_memory" in found:
        found.pop("memory_limit", None)
    return [_with_caveat(finding, timeline) for finding in found.values()]


def not_checked(timeline: Timeline, correction: Correction | NoCorrection) -> list[str]:
    """Return a sentence for each group of checks that the run's files do not allow.

    Without these, silence would be read as a pass.
    """
    grid = ReadingGrid(timeline, correction)
    missing = [*_on_gpus(grid), *_on_the_log(grid)] if timeline.groups else []
    return [f"{what}: {why}." for what, why in missing]


def _with_caveat(finding: Finding, timeline: Timeline) -> Finding:
    """Say so if the finding's times come from a log whose clock is estimated."""
    rows = {it.row for it in timeline.metrics if it.placement.parsed.estimated_clock}
    estimated = timeline.groups and timeline.groups[0].estimated_clock
    if (estimated and not timeline.gpus) or rows & set(finding.rows):
        return replace(finding, text=f"{finding.text} Times are estimated.")
    return finding


def _concerns_job(finding: Finding, timeline: Timeline) -> bool:
    """Whether a finding overlaps the job. It may not if the user has cut the job's span."""
    if finding.start_s is None or finding.end_s is None or not timeline.span_chosen:
        return True
    return finding.start_s <= timeline.span[1] and finding.end_s >= timeline.span[0]


def _on_gpus(grid: ReadingGrid) -> Iterator[tuple[str, str]]:
    def read(*quantities: str) -> bool:
        return all(any(gpu.curves(name) for gpu in grid.gpus) for name in quantities)

    if not grid.gpus:
        why = "the GPU readings have no times" if grid.timeline.gpus else "there is no GPU log"
        yield "Stalls, GPU use, memory and throttling", why
        return
    if not EnergyMeter(grid.used) or all(gpu.totals_only for gpu in grid.used):
        yield "Stalls", "there are too few power readings"
    elif (shortest_s := usage.shortest_stall_s(grid)) > 2 * usage.MIN_STALL_S:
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
    if not training.has_pace(grid):
        yield "Falling throughput", "too few steps have a time or a speed"
