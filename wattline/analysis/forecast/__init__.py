"""Forecasts when an unfinished job will end, and what it will have used by then.

`python -m benchmarks.forecast` measures its error on real logs.
"""

from dataclasses import dataclass, replace

import numpy as np

from wattline.analysis.energy.cost import Tariff, bill
from wattline.analysis.forecast.length import Progress, find_progress
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.job.attempts import Attempt
from wattline.analysis.job.status import find_status
from wattline.analysis.timeline import Timeline
from wattline.columns.arrays import usual_gap
from wattline.columns.column import Floats

NEARLY_DONE = 0.98  # the last line of a whole log is often a little short of the total
WARM_UP_SHARE = 0.1  # of an attempt's steps so far; their pace is not used
MAX_STRETCHES = 8
STALL_FACTOR = 2.0  # a stretch counts as at most this many times the median's length
# The range's margin is the least one, more for few stretches, and more where their paces differ.
# These were chosen on real logs, so that the range holds the truth nine times in ten.
LEAST_MARGIN, ONE_STRETCH_MARGIN, SPREAD_FACTOR = 0.05, 0.1, 1.5
SLOWER_FACTOR = 1.5  # jobs slow down by more than they speed up
POWER_FACTORS = (1, 0.97, 1.03)  # of the mean power so far: the likeliest, low and high


@dataclass(frozen=True)
class Forecast:
    """What is left of a job, counted from the end of its files. A range is [low, high]."""

    fraction: float
    done: float
    length: float
    unit: str  # of `done` and `length`: "step" or "epoch"
    basis: str  # where the length came from
    seconds_left: float
    seconds_range: list[float]
    ends_at: float | None  # in Unix time; None unless the job is seen to be running
    energy_j: float | None  # at the job's end; None unless the log is aligned with power readings
    energy_range_j: list[float] | None
    measured_energy_j: float | None  # with the CPU's and the RAM's; None if they were not read
    measured_range_j: list[float] | None
    cost: float | None = None  # at the job's end: see `priced`
    cost_range: list[float] | None = None

    def priced(self, tariff: Tariff) -> "Forecast":
        cost = bill(self.measured_energy_j or self.energy_j, tariff).money
        range_j = self.measured_range_j or self.energy_range_j or []
        ends = [bill(energy_j, tariff).money or 0.0 for energy_j in range_j]
        return replace(self, cost=cost, cost_range=None if cost is None else ends)


def forecast(timeline: Timeline) -> Forecast | None:
    """Return the forecast of a job that is running, or whose log stops with no sign of an end."""
    status = find_status(timeline.sources)
    is_over = status.ended or status.state == "silent" or timeline.adjustments.job_span[1]
    latest = [] if is_over or not timeline.timed else [log[-1] for log in timeline.trainings]
    for training in sorted(latest, key=lambda it: -len(it[-1].series)):
        # A resumed job may be on other hardware, so an earlier attempt only stands in at first.
        paced = [it for it in training if it.steps[-1] > it.steps[0]]
        placed = all(it.is_placed for it in training)
        if paced and placed and (progress := find_progress(timeline, training)):
            attempts = paced[-1], training[-1]
            return _extrapolate(timeline, *attempts, progress, status.state == "running")
    return None


def _extrapolate(
    timeline: Timeline, paced: Attempt, last: Attempt, progress: Progress, running: bool
) -> Forecast | None:
    done, total, unit, basis, steps_each = progress
    steps_left, gap = (total - done) * steps_each, usual_gap(paced.steps)
    looks_whole = steps_left < 0.999 * gap or done > NEARLY_DONE * total
    if steps_left <= 0 or (looks_whole and not running) or paced.placement.mode == "stretch":
        return None
    edges = _stretches(paced, steps_each)
    times_s = _times_s(paced, edges)
    if not (np.diff(times_s) >= 0).all() or times_s[-1] == times_s[0]:
        return None
    step_s = _step_s(edges, times_s)
    # Since its last line the job has worked on, but not past the next line.
    tied = not last.placement.loose
    since_s = tied * (timeline.span[1] - _times_s(last, last.steps[-1:])[0])
    left_s = (steps_left * step_s - np.clip(since_s, 0, gap * step_s[0])).clip(0)
    seconds, *seconds_range = left_s.tolist()
    paced_span = times_s[0], times_s[-1]
    ends_at = max(it.written_at for it in timeline.sources) + seconds if running else None

    def final_j(*meters: EnergyMeter) -> tuple[float | None, list[float] | None]:
        """Return what these will have counted by the end, and its range."""
        so_far = [(it.between(*timeline.span)[0], it.between(*paced_span)[1]) for it in meters]
        spent_j, power_w = np.array(so_far, float).reshape(-1, 2).sum(axis=0)
        energy_j, *ends = (spent_j + left_s * power_w * POWER_FACTORS).tolist()
        return (energy_j, ends) if tied and energy_j > 0 else (None, None)

    hosts = timeline.host.meters.values() if timeline.host.is_tied else ()
    measured = final_j(*filter(None, [timeline.meter, *hosts])) if hosts else (None, None)
    figures = seconds, seconds_range, ends_at, *final_j(timeline.meter), *measured
    return Forecast(done / total, done, total, unit, basis, *figures)


def _step_s(edges: Floats, times_s: Floats) -> Floats:
    """Return the likeliest, the low and the high time of a step. Later stretches weigh more."""
    paces = np.diff(times_s) / np.diff(edges)
    paces = paces.clip(max=STALL_FACTOR * np.median(paces) or np.inf)
    pace = np.average(paces, weights=np.arange(1, len(paces) + 1))
    margin = LEAST_MARGIN + ONE_STRETCH_MARGIN / len(paces) + SPREAD_FACTOR * paces.std() / pace
    margin += 1 / (times_s[-1] - times_s[0])  # stamps are often whole seconds
    return np.asarray(pace * np.array([1, 1 / (1 + margin), 1 + SLOWER_FACTOR * margin]))


def _stretches(attempt: Attempt, epoch_steps: float) -> Floats:
    """Return the steps that cut an attempt, after its warm-up, into stretches of equal work.

    Each is a whole number of the cycles in which it evaluates, so each has its share of those.
    """
    steps, key = attempt.steps, attempt.series.step_key
    curves = attempt.placement.parsed.series.items()
    evaluated = [it.keys(key) for name, it in curves if name.split == "eval" and it.has(key)]
    # An evaluation may print many lines at one step, and one may come before any training.
    marks = [np.diff(np.unique(np.append(0, it[-4096:]))) for it in evaluated]
    cycles = [float(np.median(it)) for it in marks if len(it)]
    done = steps[-1] - steps[0]
    fitting = [it for it in (*cycles, epoch_steps) if it <= done]
    cycle = max([usual_gap(steps), *fitting])
    count = max(int(done * (1 - WARM_UP_SHARE) / cycle), 1)
    each = -(-count // MAX_STRETCHES)
    return np.asarray(steps[-1] - np.arange(count // each, -1, -1) * each * min(cycle, done))


def _times_s(attempt: Attempt, steps: Floats) -> Floats:
    return attempt.placement.scale.forward(np.interp(steps, attempt.steps, attempt.keys))
