"""Findings about wasted energy: needless evaluation or training, and redone steps."""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from wattline.analysis.energy.sensor import Correction
from wattline.analysis.findings.grid import Finding, ReadingGrid
from wattline.analysis.findings.training import diverged_at
from wattline.analysis.job.attempts import Attempt, Training
from wattline.analysis.metrics.names import spelled
from wattline.analysis.timeline import Metric
from wattline.analysis.units import (
    counted,
    format_about,
    format_count,
    format_duration,
    format_energy,
    format_moment,
    format_share,
    format_value,
)

MIN_EVAL_SHARE = 0.2  # of the job's energy
MIN_EVALUATIONS = 3
MIN_SHARE_AFTER_BEST = 0.25  # of the job's energy, or else of its length


def eval_share(grid: ReadingGrid) -> Finding | None:
    """Find evaluations that take a large share of the energy."""
    timeline, group = grid.timeline, grid.timeline.phased
    read, best = timeline.by_kind(), grid.correction.by_kind(timeline) or timeline.by_kind()
    eval_j, count = best["eval"].energy_j, read["eval"].count
    if not (group and eval_j and best["train"].energy_j and count >= MIN_EVALUATIONS):
        return None
    share = eval_j / sum(usage.energy_j or 0 for usage in best.values())
    if share < MIN_EVAL_SHARE:
        return None
    time_share = (read["eval"].seconds or 0) / timeline.seconds(*group.span)
    estimated = isinstance(grid.correction, Correction) or group.inferred
    amount = f"{'about ' if estimated else ''}{format_share(share)}"
    text = (
        f"{counted(count, 'evaluation')}{', as inferred from the log,' if group.inferred else ''} "
        f"took {amount} of the energy ({format_energy(eval_j)}) in {format_share(time_share)} of "
        f"the time; half as many would save about {format_energy(eval_j / 2)}."
    )
    blocks = group.phase_totals.blocks["eval"]
    middle = blocks.rows(*group.span).start + count // 2
    shown = grid.around(blocks.starts[middle - 1], blocks.ends[middle + 1])
    title = f"Evaluation took {amount} of the energy"
    return Finding("eval_share", title, text, *shown, ("power_w",))


def after_best(grid: ReadingGrid) -> Finding | None:
    """Find training that went on long after the best score."""
    timeline, metric = grid.timeline, grid.timeline.headline
    if not (metric and (best := metric.best()) and _scores_evaluations(grid, metric)):
        return None
    rows = metric.job_rows
    later = rows.stop - 1 - best.row
    # What follows the last evaluation may yet have improved on the best.
    start, end = timeline.group_of(metric.placement).span[0], metric.curve.point(rows[-1]).at
    constant = best.row == rows.start and best.value == metric.curve.values[rows[-1]]
    if later < MIN_EVALUATIONS or end <= best.at or constant:
        return None
    if best.at >= diverged_at(grid):  # a model of NaNs can score anything
        return None
    energy_j = timeline.spent_j(metric, best.at, end)
    if energy_j and timeline.energy_j and timeline.spent_j(metric, start, end):
        share = energy_j / timeline.energy_j
        cost = f"used {format_energy(energy_j)}, {format_share(share)} of the energy"
    else:
        share = (end - best.at) / (timeline.group_of(metric.placement).span[1] - start)
        took = f"{format_duration(end - best.at)}, " if timeline.has_times(metric) else ""
        cost = f"took {took}{format_share(share)} of the run"
    if share < MIN_SHARE_AFTER_BEST:
        return None
    name, where = spelled(metric.id.name), grid.where(metric, best.row)
    text = (
        f"The {metric.label} was best at {where}, with {format_value(best.value)}; going on for "
        f"{later:,} more evaluations brought no gain and {cost}."
    )
    moment = format_moment(best.at) if timeline.has_times(metric) else where
    title = f"No gain in {name} after {moment}"
    return Finding("after_best", title, text, *grid.around(best.at, end), (metric.row,))


def _scores_evaluations(grid: ReadingGrid, metric: Metric) -> bool:
    """Whether each point is a whole evaluation within one training run, and not one batch."""
    series = metric.series
    trained = any(other.id.split == "train" for other in grid.timeline.metrics)
    keys = series.keys(series.step_key)[:1000]
    whole = metric.id.per == "epoch" or (trained and series.step_key != "point")
    rises = bool((np.diff(keys) > 0).mean() > 0.9) if len(keys) > 1 else False
    return metric.id.split == "eval" and whole and rises and not len(series.backs(series.step_key))


def redone_work(grid: ReadingGrid) -> Finding | None:
    """Find steps that were done after a checkpoint, lost, and done again after a resume."""
    timeline = grid.timeline
    # Each rank's log tells of the same restarts, so only one counts.
    if not (redone := max((list(_redone(log)) for log in timeline.trainings), key=len, default=[])):
        return None
    first, _, kept_step = redone[0]
    unit, steps = first.series.step_key, sum(old.steps[-1] - kept for old, _, kept in redone)
    count = f"{format_count(steps)} {unit}{'' if steps == 1 else 's'}"
    back = f"from {unit} {format_count(first.steps[-1])} to {format_count(kept_step)} to resume"
    if len(redone) > 1:
        back = f"to a checkpoint {len(redone):,} times"
    text = f"The job went back {back}, so it did {count} twice"
    spans = [
        (old.position_of(kept), _stop_s(grid, old.positions[1], new.positions[0]))
        for old, new, kept in redone
        if old.is_placed and new.is_placed
    ]
    metric = next((m for m in timeline.metrics if m.placement is redone[-1][1].placement), None)
    if metric and len(spans) == len(redone) and timeline.has_times(metric):
        text += f"; that took {format_about(sum(end - start for start, end in spans))}"
        spent = [timeline.spent_j(metric, *span) for span in spans]
        if timeline.energy_j and None not in spent:
            lost_j = sum(filter(None, spent))
            share = format_share(lost_j / timeline.energy_j)
            text += f" and {format_energy(lost_j)}, {share} of the energy"
    start, end = grid.around(*spans[0]) if spans else (None, None)
    text += ". Saving checkpoints more often would lose less."
    return Finding("redone_work", f"{count} redone after a restart", text, start, end, ("power_w",))


def _redone(trainings: list[Training]) -> Iterator[tuple[Attempt, Attempt, float]]:
    """Yield each restart that lost work: the attempt before, the next and the last step kept."""
    for earlier, later in chain(*map(pairwise, trainings)):
        step, events = later.checkpoint_step, earlier.placement.parsed.events
        if earlier.series.step_key == "step":
            saved = [it.step or 0 for it in events if it.values.get("type") == "checkpoint"]
            step = max([step, *(each for each in saved if each <= later.steps[0])])
        if later.steps[0] <= earlier.steps[-1] > step > 0 and not later.is_guess:
            yield earlier, later, step


def _stop_s(grid: ReadingGrid, last_s: float, next_s: float) -> float:
    """Return when an attempt stopped, given its last point and the next attempt's first."""
    return min((at for at, _ in grid.timeline.waits if last_s <= at <= next_s), default=last_s)
