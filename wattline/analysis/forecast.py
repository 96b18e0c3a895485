"""Finds how long an unfinished job is to be, when it will end, and what it will have used by then.

`python -m benchmarks.forecast` measures its error on real logs.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wattline.analysis.energy.cost import Tariff, bill
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.job.attempts import Attempt, Training
from wattline.analysis.scores.run_config import run_config
from wattline.analysis.timeline import Timeline
from wattline.columns.arrays import Floats, usual_gap
from wattline.data_loaders.mapping.reading import NumberReading
from wattline.data_loaders.names import words

NEAR_LINES = 3  # a bar that counts the log's own steps is within this many lines of them

# The whole name of a setting that gives a length, as `words` splits it. The group is the unit.
_SETTING = re.compile(
    r"(?:(?:max|total|num|number of|n|nb|train|training|optimization) )*"
    r"(epoch|step|iter|iteration|update)s?(?: num)?"
)
_OTHER_SECTION = re.compile(r"(?i)sched|warm|test|val|log|check|ckpt|lr|profil")
# A length in a line of its own: `Training for {} epochs`, `"epochs": {}` or `max_iters={}`.
_SENTENCE = re.compile(r"(?i)(?:training|tuning)\b.{0,30}(?:for|up to|[—:]) \{\} ([a-z]+)")
_ENTRY = re.compile(
    r"(?i)(?<![a-z_])((?:[a-z]{1,20}[_ ]){1,5}[a-z]{1,20}|epochs)"
    r"['\"]? ?(?:[:=]|\.{3,}|…)? ?['\"]?\{\}"
)

Length = tuple[float, str, str]  # the total, its unit and where it came from


NEARLY_DONE = 0.98  # the last line of a whole log is often a little short of the total
WARM_UP_SHARE = 0.1  # of an attempt's steps so far; their pace is not used
MAX_STRETCHES = 8
STALL_FACTOR = 2.0  # a stretch counts as at most this many times the median's length
# The range's margin is the least one, more for few stretches, and more where their paces differ.
# These were chosen on real logs, so that the range holds the truth nine times in ten.
LEAST_MARGIN, ONE_STRETCH_MARGIN, SPREAD_FACTOR = 0.05, 0.1, 1.5
SLOWER_FACTOR = 1.5  # jobs slow down by more than they speed up
POWER_FACTORS = (1, 0.97, 1.03)  # of the mean power so far: the likeliest, low and high


class Progress(NamedTuple):
    done: float
    total: float
    unit: str  # "step" or "epoch"
    basis: str  # where the total came from, to follow the word "from"
    steps_each: float  # how many of the log's own steps make one unit


class _Counter(NamedTuple):
    """The latest values of a training's pair of numbers, such as `184/3000`."""

    row: int
    done: float
    total: float
    number: NumberReading
    basis: str
    stride: float  # its last rise, if it is printed apart from the curves, and may lag them


def find_progress(timeline: Timeline, training: Training) -> Progress | None:
    """Return the progress towards the most trustworthy length; None if none is known.

    The user's length comes first, then a callback's, a total that the log prints, and a setting.
    A length that the job has passed was of something else, such as an earlier stage.
    """
    position = _Position(timeline, training)
    places = {"epoch": position.in_epochs(), "step": position.in_steps()}
    given = timeline.adjustments.length
    stated = training[-1].placement.parsed.info.total_steps, "step", "the trainer"
    lengths = [(*given, "you")] if given else [stated, *position.totals(), *_settings(timeline)]
    for total, unit, basis in lengths:
        if (place := places.get(unit)) and total > 0 and total >= place[0] - 1:
            return Progress(float(place[0]), total, unit, basis, float(place[1]))
    return None


class _Position:
    """Where a training's last attempt stands, by its curve and by the counters in the logs."""

    def __init__(self, timeline: Timeline, training: Training) -> None:
        first, last = training[0], training[-1]
        self._steps, self._gap = last.steps, usual_gap(last.steps)
        self._has_steps = last.series.step_key == "step"
        self._epochs = last.series.keys("epoch")[last.rows] if last.series.has("epoch") else None
        self._epochs_from_0 = first.series.has("epoch") and first.series.bounds("epoch")[0] == 0
        self._steps_from_0 = first.steps[0] == 0 and self._gap == 1
        self._starts = sum(len(it) for log in timeline.trainings for it in log)
        self._counters = sorted(_counters(timeline), key=lambda it: -it.row)

    def in_steps(self) -> tuple[float, float] | None:
        return (self._steps[-1] + self._steps_from_0, 1) if self._has_steps else None

    def in_epochs(self) -> tuple[float, float] | None:
        """Return the epochs done, with their fraction, and the steps in one; None if unknown."""
        if (epochs := self._epochs) is None:
            return None
        steps, passed = self._steps, epochs[-1] - epochs[0]
        if (epochs[-3:] % 1).any():  # as Hugging Face's, which say how much is done
            return (epochs[-1], (steps[-1] - steps[0]) / passed) if passed > 0 else None
        before = epochs[-1] - 1 + self._epochs_from_0
        if not self._has_steps:
            return before + 1, 1
        batch = next((it for it in self._counters if it.number.role == "step"), None)
        if batch and not self._counts_whole_job(batch):
            return before + batch.done / batch.total, batch.total
        # An epoch is as long as those so far. The first may be in the log only in part.
        rows = epochs.searchsorted([epochs[0] + (passed > 2), epochs[-1]]).clip(max=len(steps) - 1)
        if (span := np.ptp(steps[rows])) <= 0 or (count := np.ptp(epochs[rows])) <= 0:
            return None
        within = steps[-1] - steps[rows[1]] + min(steps[0], self._gap)
        return before + min(within * count / span, 1), span / count

    def _counts_whole_job(self, counter: _Counter) -> bool:
        """Whether a counter is the training's step, and does not start again with each epoch."""
        epochs, kind = self._epochs, counter.number.counter
        off = abs(counter.done - self._steps[-1])
        went_on = epochs is None or epochs[-1] > epochs[0] or kind == "global"
        slack = NEAR_LINES * max(self._gap * (kind == "bar"), counter.stride)
        return self._has_steps and went_on and off <= slack

    def totals(self) -> Iterator[Length]:
        """Yield the totals that the log prints beside its step or epoch, or in a bar of them."""
        for it in self._counters:
            number, seen = it.number, it.number.behaviour
            is_outer_bar = number.counter == "bar" and seen.rises > 0 and seen.falls < self._starts
            if (number.role == "step" or is_outer_bar) and self._counts_whole_job(it):
                yield it.total, "step", it.basis
            elif self._epochs is None or abs(it.done - self._epochs[-1]) > NEAR_LINES:
                continue
            elif "epoch" in (number.hint, number.role):
                # A count from 0 to 24 or to 99 is of 25 or 100 epochs.
                yield it.total + bool(self._epochs_from_0 and it.total % 5 == 4), "epoch", it.basis
            elif is_outer_bar and number.role != "step":
                yield it.total, "epoch", it.basis


def _counters(timeline: Timeline) -> Iterator[_Counter]:
    for source in timeline.sources:
        table, reading = source.parsed.numbers, source.parsed.reading
        for line in reading.lines if reading else ():
            for number, total in zip(line.numbers, line.numbers[1:], strict=False):
                is_total = total.role == "total" or (total.hint == "total" and not total.rule.role)
                if is_total and (line.split == "train" or number.role == "epoch"):
                    counts, totals = (table.values(line.id, it.index) for it in (number, total))
                    done, of = float(counts[-1]), float(totals[-1])
                    stride = 0 if line.curves else done - float(counts[-2:][0])
                    what = "a progress bar" if number.counter == "bar" else "the counter"
                    if 0 <= done <= of + 1 and 0 < of < np.inf:
                        row = int(table.rows(line.id)[-1])
                        yield _Counter(row, done, of, number, f"{what} in {source.name}", stride)


def _settings(timeline: Timeline) -> list[Length]:
    """Return the lengths in the configuration, and then those in other lines, the latest first."""
    stated = [(key, value, f"the setting {key}") for key, value in run_config(timeline).items()]
    for source in timeline.sources:
        table, reading = source.parsed.numbers, source.parsed.reading
        for line in reversed(reading.lines) if reading and not reading.is_table else ():
            text = line.template.text
            if line.curves or line.is_placed or not re.search(r"(?i)epoch|step|iter|update", text):
                continue
            for found in (*_SENTENCE.finditer(text), *_ENTRY.finditer(text)):
                at = text.count("{}", 0, found.end()) - 1
                if line.numbers[at].behaviour.distinct == 1:
                    where = f"line {line.first_lines[0]:,} of {source.name}"
                    stated.append((found[1], table.values(line.id, at)[-1], where))
    lengths = []
    for key, value, basis in stated:
        section, _, name = key.rpartition(".")
        unit = None if _OTHER_SECTION.search(section) else _SETTING.fullmatch(" ".join(words(name)))
        if unit and re.fullmatch(r"\d{1,15}(\.\d+)?", str(value), re.ASCII):
            lengths.append((float(value), "epoch" if unit[1] == "epoch" else "step", basis))
    # Trainers that take both, as Hugging Face's does, go by the steps.
    return sorted(lengths, key=lambda it: it[1] != "step")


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
    status = timeline.status()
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
