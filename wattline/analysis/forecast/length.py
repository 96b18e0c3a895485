"""Finds how long a training is to be, and how far it has come."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wattline.analysis.job.attempts import Training
from wattline.analysis.scores.run_config import run_config
from wattline.analysis.timeline import Timeline
from wattline.columns.arrays import usual_gap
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
