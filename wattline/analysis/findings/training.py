"""Findings from the training log: bad losses, slow steps, and work that was not needed."""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from wattline.analysis import units
from wattline.analysis.clocks.alignment import counting_markers
from wattline.analysis.energy import pace
from wattline.analysis.energy.sensor import Correction
from wattline.analysis.findings.grid import Finding, ReadingGrid
from wattline.analysis.job.attempts import Attempt, Training
from wattline.analysis.metrics.metric import main_losses, spelled
from wattline.analysis.timeline import Metric
from wattline.columns.arrays import Floats, Ints, Mask, Span, quantile, spread_rows
from wattline.columns.curve import Curve, Scale

MAX_LOSSES = 8  # of a loss's ranks and files, those searched for a spike
SPIKE_BUCKETS = 256
SPIKE_CONTEXT = 20  # points before a spike
SPIKE_FACTOR = 2.0  # times their median
SPIKE_SPREADS = 10.0  # and this many times their scatter above it
PAUSE_GAPS = 2  # times the usual time between two points
MIN_DATA_SHARE = 0.2  # of a step's time
MIN_PACE_POINTS = 30
MIN_PACE_S = 30.0
MIN_SLOWDOWN = 0.15  # from the early part to the late one; the middle must be slower too
EARLY, MIDDLE, LATE = (0.1, 0.3), (0.6, 0.8), (0.8, 1.0)  # fractions of the way through


MIN_EVAL_SHARE = 0.2  # of the job's energy
MIN_EVALUATIONS = 3
MIN_SHARE_AFTER_BEST = 0.25  # of the job's energy, or else of its length


def diverged_at(grid: ReadingGrid) -> float:
    """Return the position from which the main loss is never finite again, or else infinity."""
    for metric in main_losses(grid.timeline.metrics)[:1]:
        missing = metric.series.missing
        if len(missing) and len(missing) == len(metric.curve) - missing[0]:
            return metric.curve.point(int(missing[0])).at
    return np.inf


def nan_loss(grid: ReadingGrid) -> Finding | None:
    """Find a main loss that became NaN or infinite."""
    losses = main_losses(grid.timeline.metrics)
    main = (m for m in losses if m.row == losses[0].row and len(m.series.missing))
    if (metric := next(main, None)) is None:
        return None
    curve, missing = metric.curve, metric.series.missing
    first = curve.point(int(missing[0]))
    what = "NaN" if np.isnan(first.value) else "infinite"
    text = f"The {metric.label} was {what} at {grid.where(metric, first.row)}"
    end = first.at
    if len(missing) == len(curve) - first.row:
        end = max(grid.timeline.group_of(metric.placement).span[1], first.at)
        text += " and never recovered"
        if energy_j := grid.timeline.spent_j(metric, first.at, end):
            text += f"; the run used {units.format_energy(energy_j)} after that"
    else:
        text += f"; {len(missing):,} of its {len(curve):,} points are not finite"
    shown = grid.around(first.at, end)
    return Finding("nan_loss", f"The loss became {what}", f"{text}.", *shown, (metric.row,))


def loss_spike(grid: ReadingGrid) -> Finding | None:
    """Find a train loss that jumped far above its recent values."""
    losses = [metric for metric in main_losses(grid.timeline.metrics) if metric.id.split == "train"]
    for metric in [metric for metric in losses if metric.row == losses[0].row][:MAX_LOSSES]:
        if spike := _worst_spike(metric, grid.timeline.has_times(metric)):
            row, usual = spike
            curve = metric.curve
            text = (
                f"The train {metric.id.name} jumped to {units.format_value(curve.values[row])} at "
                f"{grid.where(metric, row)}, from about {units.format_value(usual)} before."
            )
            near = curve.at(np.clip([row - SPIKE_CONTEXT, row + SPIKE_CONTEXT], 0, len(curve) - 1))
            shown = grid.around(near.min(), near.max())
            return Finding("loss_spike", "The loss spiked", text, *shown, (metric.row,))
    return None


def _worst_spike(metric: Metric, timed: bool) -> tuple[int, float] | None:
    """Return the worst spike's row and the median before it. Noise raises the threshold."""
    curve = metric.curve
    first = max(SPIKE_CONTEXT, len(curve) // 20)
    if len(curve) <= first:
        return None
    rows = curve.track.pick(np.linspace(first, len(curve), SPIKE_BUCKETS + 1).astype(np.int64))
    restarts = np.union1d(curve.backs, metric.series.backs(metric.series.step_key))
    rows = rows[restarts.searchsorted(rows - SPIKE_CONTEXT) == restarts.searchsorted(rows, "right")]
    if timed:
        rows = rows[~_after_unmarked_restart(curve, rows)]
    before = np.sort(curve.values[rows[:, None] - np.arange(1, SPIKE_CONTEXT + 1)])
    usual, high = before[:, SPIKE_CONTEXT // 2], before[:, -3]
    with np.errstate(invalid="ignore"):
        jumps = curve.values[rows] - usual
        # Near zero, a loss can multiply and still be nothing beside where it has been.
        scale = quantile(curve.values[spread_rows(range(len(curve)), pace.MEDIAN_ROWS)], 0.95)
        least = np.maximum((SPIKE_FACTOR - 1) * usual, SPIKE_SPREADS * (high - usual))
        spikes = (usual > 0) & np.isfinite(jumps) & (jumps > np.maximum(least, scale / 2))
    if not spikes.any():
        return None
    worst = np.flatnonzero(spikes)[jumps[spikes].argmax()]
    return int(rows[worst]), float(usual[worst])


def _after_unmarked_restart(curve: Curve, rows: Ints) -> Mask:
    """Return which rows follow a jump of the loss across a pause.

    In a log without steps, that is the only sign of a restart, and it must not count as a spike.
    """
    near = rows[:, None] + np.arange(-SPIKE_CONTEXT, 1)
    gaps_s, values = np.diff(curve.at(near)), curve.values[near]
    paused = gaps_s > PAUSE_GAPS * np.maximum(np.median(gaps_s, axis=1)[:, None], 1.0)
    return np.asarray((paused & (values[:, 1:] > SPIKE_FACTOR * values[:, :-1])).any(axis=1))


def data_wait(grid: ReadingGrid) -> Finding | None:
    """Find steps that wait for data. Where each rank logs its wait, the longest counts."""
    waits = pace.named(grid.timeline, pace.DATA_TIME)
    steps = pace.named(grid.timeline, pace.STEP_TIME)
    shares = {}
    for data in [metric for metric in waits if metric.row == waits[0].row]:
        same_lines = (m for m in steps if m.placement is data.placement and m.id[2:] == data.id[2:])
        if len(data.curve) >= 5 and (step := next(same_lines, None)) and _mean_s(step) > 0:
            shares[data, step] = _mean_s(data) / _mean_s(step)
    waiting = [pair for pair, share in shares.items() if MIN_DATA_SHARE <= share <= 1]
    if not waiting:
        return None
    data, step = max(waiting, key=shares.__getitem__)
    share, (start, end) = shares[data, step], data.curve.span
    alone = len(waiting) == 1 < len(shares)
    who = f"rank {data.id.rank}" if data.id.rank >= 0 else data.placement.source.name
    text = (
        f"Each training step{f' of {who}' if alone else ''} waited about "
        f"{units.format_duration(_mean_s(data))} of its {units.format_duration(_mean_s(step))} "
        f"for data ({units.format_share(share)})"
    )
    if training_s := _training_s(grid, data):
        text += f", which comes to {units.format_about(share * training_s)} over the run"
    title = f"Waiting on data for {units.format_share(share)} of each step"
    if alone:
        others = max(each for pair, each in shares.items() if pair not in waiting)
        text += f"; the other ranks waited for at most {units.format_share(others)}"
        title = f"One rank waits on data for {units.format_share(share)} of each step"
    return Finding("data_wait", title, f"{text}.", start, end, (data.row, step.row))


def _mean_s(metric: Metric) -> float:
    """Return the mean after the first (start-up) point. A median would miss periodic waits."""
    values = metric.curve.values[spread_rows(range(1, len(metric.curve)), pace.MEDIAN_ROWS)]
    values = values[np.isfinite(values)]
    return float(values.mean()) * _unit_s(metric) if len(values) else np.nan


def _unit_s(metric: Metric) -> float:
    return 0.001 if metric.row.endswith("_ms") else 1.0


def _training_s(grid: ReadingGrid, metric: Metric) -> float | None:
    """Return the time spent training while this series was logged."""
    if not grid.timeline.has_times(metric):
        return None
    start, end = metric.curve.span
    phased = grid.timeline.group_of(metric.placement) is grid.timeline.phased
    return grid.timeline.by_kind(start, end)["train"].seconds if phased else end - start


def falling_throughput(grid: ReadingGrid) -> Finding | None:
    """Find a slowdown, by the best measure of speed that the run has."""
    if (found := next(_paces(grid), None)) is None:
        return None
    name, (early, middle, late), span, row = found
    if not (early > 0 and 0 < late <= (1 - MIN_SLOWDOWN) * early and middle < 0.95 * early):
        return None
    fall = units.format_share(1 - late / early)
    text = (
        f"Throughput fell by {fall}, from {units.format_value(early)} {name} early in the run to "
        f"{units.format_value(late)} at its end, so the same work takes "
        f"{units.format_share(early / late - 1)} longer."
    )
    return Finding("falling_throughput", f"Throughput fell by {fall}", text, *span, (row,))


def has_pace(grid: ReadingGrid) -> bool:
    """Whether the run has a measure of speed in which a slowdown would show."""
    found = next(_paces(grid), None)
    return found is not None and bool(np.isfinite(found[1]).all())


def _paces(grid: ReadingGrid) -> Iterator[tuple[str, list[float], Span, str]]:
    """Yield each measure of speed: its unit, early, middle and late rate, range and chart row."""
    timeline, parts = grid.timeline, (EARLY, MIDDLE, LATE)

    def steady(metric: Metric) -> bool:
        return len(metric.curve) >= MIN_PACE_POINTS and not len(metric.curve.breaks)

    for metric in filter(steady, pace.named(timeline, pace.ANY_RATE)):
        rates = [pace.typical(metric, *part) for part in parts]
        yield metric.id.name, rates, metric.curve.span, metric.row
    for metric in filter(steady, pace.named(timeline, pace.STEP_TIME)):
        if metric.id.per == "step" and metric.row != "time":
            rates = [1 / max(pace.typical(metric, *part) * _unit_s(metric), 1e-9) for part in parts]
            yield "steps a second", rates, metric.curve.span, metric.row
    for placement in timeline.alignment.placements:
        markers = counting_markers(placement.source, "step")
        if markers and len(markers[1]) >= MIN_PACE_POINTS and placement.parsed.timed:
            yield _pace_of(markers[1].starts_s, None, placement.scale, "power_w")
    for metric in filter(steady, main_losses(grid.timeline.metrics)):
        series = metric.series
        if metric.id.split == "train" and series.has("time_s") and series.has("step"):
            times_s, steps = series.keys("time_s"), series.keys("step")
            yield _pace_of(times_s, steps, metric.curve.scale, metric.row)


def _pace_of(
    times_s: Floats, steps: Floats | None, scale: Scale, row: str
) -> tuple[str, list[float], Span, str]:
    """Measure speed from the steps' times. Medians ignore pauses and coarse time stamps."""
    stride = max(len(times_s) // 100, 1)
    brief = times_s[-1] - times_s[0] < MIN_PACE_S
    count, rates = len(times_s) - stride, []
    for first, last in (EARLY, MIDDLE, LATE):
        rows = spread_rows(range(int(first * count), int(last * count)), pace.MEDIAN_ROWS)
        seconds = times_s[rows + stride] - times_s[rows]
        done = stride if steps is None else steps[rows + stride] - steps[rows]
        coarse = (seconds == seconds.round()).all() and quantile(seconds, 0.5) < 20
        rates.append(np.nan if coarse or brief else quantile(done / np.maximum(seconds, 1e-9), 0.5))
    start, end = scale.forward(times_s[[0, -1]]).tolist()
    return "steps a second", rates, (start, end), row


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
    amount = f"{'about ' if estimated else ''}{units.format_share(share)}"
    subject = units.counted(count, "evaluation") + ", as inferred from the log," * group.inferred
    text = (
        f"{subject} took {amount} of the energy ({units.format_energy(eval_j)}) in "
        f"{units.format_share(time_share)} of the time; half as many would save about "
        f"{units.format_energy(eval_j / 2)}."
    )
    blocks = group.phase_totals.blocks["eval"]
    middle = blocks.rows(*group.span).start + count // 2
    shown = grid.around(blocks.starts_s[middle - 1], blocks.ends_s[middle + 1])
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
        cost = f"used {units.format_energy(energy_j)}, {units.format_share(share)} of the energy"
    else:
        share = (end - best.at) / (timeline.group_of(metric.placement).span[1] - start)
        took = f"{units.format_duration(end - best.at)}, " if timeline.has_times(metric) else ""
        cost = f"took {took}{units.format_share(share)} of the run"
    if share < MIN_SHARE_AFTER_BEST:
        return None
    name, where = spelled(metric.id.name), grid.where(metric, best.row)
    text = (
        f"The {metric.label} was best at {where}, with {units.format_value(best.value)}; going on "
        f"for {later:,} more evaluations brought no gain and {cost}."
    )
    moment = units.format_moment(best.at) if timeline.has_times(metric) else where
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
    count = f"{units.format_count(steps)} {unit}{'' if steps == 1 else 's'}"
    reached, resumed = map(units.format_count, (first.steps[-1], kept_step))
    back = f"from {unit} {reached} to {resumed} to resume"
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
        text += f"; that took {units.format_about(sum(end - start for start, end in spans))}"
        spent = [timeline.spent_j(metric, *span) for span in spans]
        if timeline.energy_j and None not in spent:
            lost_j = sum(filter(None, spent))
            share = units.format_share(lost_j / timeline.energy_j)
            text += f" and {units.format_energy(lost_j)}, {share} of the energy"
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
