"""Finds what deserves attention in a run, and states each finding with its evidence.

A check is a function that takes a `ReadingGrid` and returns a `Finding` or None. To add one, list
it in `_CHECKS`, say in `unchecked.py` what it needs, and give it a row in docs/findings.md.
"""

from dataclasses import replace

from wattline.analysis.energy.sensor import Correction, NoCorrection
from wattline.analysis.findings import ending, hardware, stalls, training, usage, waste
from wattline.analysis.findings.grid import Finding, ReadingGrid
from wattline.analysis.findings.unchecked import unchecked
from wattline.analysis.timeline import Timeline

__all__ = ["Finding", "find", "not_checked"]

# What spoils a run or its figures comes first, then what wastes energy.
_CHECKS = (
    ending.failure,
    ending.hang,
    training.nan_loss,
    hardware.frozen_sensor,
    hardware.memory_growth,
    waste.unused_gpus,
    waste.redone_work,
    waste.after_best,
    waste.eval_share,
    stalls.stalls,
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
    """Return a sentence for each group of checks that the run's files do not allow."""
    return unchecked(ReadingGrid(timeline, correction))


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
