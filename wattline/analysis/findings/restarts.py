"""The finding about work that was lost at a restart."""

from wattline.analysis.energy.cost import has_times, spent_j
from wattline.analysis.findings.grid import Finding, ReadingGrid
from wattline.analysis.job.attempts import Attempt
from wattline.analysis.units import format_about, format_count, format_energy, format_share


def redone_work(grid: ReadingGrid) -> Finding | None:
    """Finds steps that were done after a checkpoint, lost, and done again after a resume."""
    timeline = grid.timeline
    # Each rank's log tells of the same restarts, so only one counts.
    each_log = [[lost for t in trainings for lost in t.redone] for trainings in timeline.trainings]
    if not (redone := max(each_log, key=len, default=[])):
        return None
    first, _, kept_step = redone[0]
    unit, steps = first.series.step_key, sum(old.steps[-1] - kept for old, _, kept in redone)
    count = f"{format_count(steps)} {unit}{'' if steps == 1 else 's'}"
    back = f"from {unit} {format_count(first.steps[-1])} to {format_count(kept_step)} to resume"
    if len(redone) > 1:
        back = f"to a checkpoint {len(redone):,} times"
    text = f"The job went back {back}, so it did {count} twice"
    spans = [span for lost in redone if (span := _lost_span(grid, *lost))]
    metric = next((m for m in timeline.metrics if m.placement is redone[-1][1].placement), None)
    if metric and len(spans) == len(redone) and has_times(timeline, metric):
        text += f"; that took {format_about(sum(end - start for start, end in spans))}"
        spent = [spent_j(timeline, metric, *span) for span in spans]
        if grid.total_j and None not in spent:
            lost_j = sum(filter(None, spent))
            share = format_share(lost_j / grid.total_j)
            text += f" and {format_energy(lost_j)}, {share} of the energy"
    start, end = grid.around(*spans[0]) if spans else (None, None)
    text += ". Saving checkpoints more often would lose less."
    return Finding("redone_work", f"{count} redone after a restart", text, start, end, ("power_w",))


def _lost_span(
    grid: ReadingGrid, earlier: Attempt, later: Attempt, kept_step: float
) -> tuple[float, float] | None:
    """Returns the time from the checkpoint to the end of the attempt that went past it."""
    if (before := earlier.positions) is None or (after := later.positions) is None:
        return None
    stops = [start for start, _ in grid.timeline.waits if before[1] <= start <= after[0]]
    return earlier.position_of(kept_step), min(stops, default=float(before[1]))
