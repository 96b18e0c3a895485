"""Keeps time running where a log's clock goes back: summer time, a correction or a restart.

Rows that are merely out of order keep their times. A step is undone as soon as a few rows follow
it, so that a live run stays right. If later rows show a guess to be wrong, the file is reread.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from wattline.columns.arrays import Floats, Ints
from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import ClockKind, SourceInfo

# GPU readings need every step undone. A training log may be several logs joined, and other tables
# may be sorted by anything, so in those only the plainer steps are.
Content = Literal["readings", "training log", "other"]

_HOUR_S = 3_600
_CHANGE_HOURS = (23, 0, 1, 2, 3)  # the local hours that some country repeats
_LEAST_HOUR_STEP_S = 600
_RECENT_ROWS = 4_096
_LEAST_ROWS = 3  # on each side of a step
_MOST_FALSE_ALARMS = 1_000
_SUMMER_TIME = (
    "The clock goes back an hour, as when summer time ends. Later times were moved on by that hour."
)
_OTHER_STEP = (
    "The clock goes back or starts again. Later times were moved on to follow the earlier ones,"
    " so any pause at that point is not counted."
)


@dataclass
class _UnconfirmedStep:
    """A step back from which the clock has not yet caught up. Times are as printed."""

    gpu: int
    size_s: float
    interval_s: float
    covered_s: tuple[float, float]  # by the rows before it
    last_s: float
    waits_at: int  # its line while too few rows have come to tell it from a late row, or else 0
    rows: int = 0


class ClockSteps:
    """Shifts the times after a clock jumps back, so that they follow the earlier ones.

    For example, 02:59:59 and then 02:00:00 on an autumn night become 02:59:59 and 03:00:00.
    """

    def __init__(self, context: ReadContext, name: str, content: Content) -> None:
        self._hint, self._content = f"disorder_s_{name}", content
        self._disorder_s: float = context.hints.get(self._hint, 1.0)  # no step is this small
        self._lines_hint = f"step_lines_{name}"
        self._step_lines: tuple[int, ...] = context.hints.get(self._lines_hint, ())
        self._shift_s = 0.0
        self._recent = np.empty((3, 0))  # each row's time as moved, GPU and reading
        self._first = np.empty((3, 0))  # the same of the file's first rows
        self._since_s = np.nan  # the first time after the last step, as moved
        self._step: _UnconfirmedStep | None = None
        self._false_alarms = 0

    def undo(
        self, time_s: Floats, gpus: Ints, lines: Ints, info: SourceInfo, readings: Floats | None
    ) -> Floats:
        """Return the times with each step back undone. A marker's row has a negative GPU.

        `readings` has one reading of each row, if any, which shows rows that were saved twice.
        """
        timed = np.flatnonzero(~np.isnan(time_s)) if np.isnan(time_s).any() else slice(None)
        values = np.full(len(gpus), np.nan) if readings is None else readings
        printed_s, gpus, lines, values = time_s[timed], gpus[timed], lines[timed], values[timed]
        moved_s, start = printed_s.copy(), 0
        for end, is_long in [*self._falls(printed_s, gpus), (len(printed_s), True)]:
            # Amid much disorder, look only at long falls, and then at none.
            if end < len(printed_s) and self._false_alarms > _MOST_FALSE_ALARMS * (1 + is_long):
                continue
            self._follow_step(printed_s[start:end], gpus[start:end])
            moved_s[start:end] += self._shift_s
            passed = moved_s[start:end], gpus[start:end], values[start:end]
            if missing := _RECENT_ROWS - self._first.shape[1]:
                self._first = np.hstack([self._first, [it[:missing] for it in passed]])
            latest = [it[-_RECENT_ROWS:] for it in passed]
            self._recent = np.hstack([self._recent, latest])[:, -_RECENT_ROWS:]
            if end < len(printed_s):
                row = np.array([printed_s[end] + self._shift_s, gpus[end], values[end]])
                line, ahead = int(lines[end]), gpus[end : end + _RECENT_ROWS] == gpus[end]
                is_followed = np.count_nonzero(ahead) >= _LEAST_ROWS or line in self._step_lines
                if warning := self._judge(row, info.clock, 0 if is_followed else line):
                    info.note("warning", warning, [line])
                    self._false_alarms = 0
            start = end
        time_s = time_s.copy()
        time_s[timed] = moved_s
        return time_s

    def finish(self) -> None:
        """Raise Reread if the last step was only a late row, or an earlier log joined on."""
        step = self._step
        if step and (step.rows < _LEAST_ROWS or step.last_s <= step.covered_s[0]):
            self._read_again(step)

    def _falls(self, printed_s: Floats, gpus: Ints) -> list[tuple[int, bool]]:
        """Return each row that is earlier than the one above it, and whether by a long way."""
        least_s = min(self._disorder_s, _LEAST_HOUR_STEP_S)
        recent_s = self._recent[0] - self._shift_s
        above_s, sample_above_s = recent_s[-1:], recent_s[self._recent[1] >= 0][-1:]
        changes_s = np.empty(len(printed_s))
        changes_s[:1] = printed_s[:1] - [np.nan, *above_s][-1]
        np.subtract(printed_s[1:], printed_s[:-1], out=changes_s[1:])
        if not (changes_s < -least_s).any() and not (sample_above_s > above_s + least_s).any():
            return []
        samples = np.flatnonzero(gpus >= 0)
        steps_s = np.diff(printed_s[samples], prepend=[np.nan, *sample_above_s][-1])
        is_long = changes_s < -_LEAST_HOUR_STEP_S
        rows = np.union1d(np.flatnonzero(is_long & (gpus < 0)), samples[steps_s < -least_s])
        return list(zip(rows.tolist(), is_long[rows].tolist(), strict=True))

    def _judge(self, row: Floats, clock: ClockKind, waits_at: int) -> str | None:
        """Undo the step back at this row and return a warning, unless it looks like disorder."""
        time_s, gpu, _ = row.tolist()
        times_s = self._recent[0][(self._recent[1] == gpu) | (gpu < 0)]
        self._false_alarms += 1
        if not len(times_s):  # one GPU's rows follow another's, on the clock as it first was
            self._shift_s, self._step = 0.0, None
            return None
        gaps_s = np.diff(times_s)
        size_s = float(times_s[-1] - time_s)
        in_order = np.count_nonzero(gaps_s < -self._disorder_s) <= 0.1 * len(gaps_s)
        if size_s <= 0 or not in_order or not (gaps_s > 0).any() or self._is_repeat(row):
            return None
        interval_s = float(np.median(gaps_s[gaps_s > 0]))
        since_s = float(np.fmax(self._since_s, self._first[0, 0]))
        if clock != "utc" and clock != "relative" and self._ends_summer(time_s, size_s, gaps_s):
            self._shift_s, self._since_s = self._shift_s + _HOUR_S, time_s + _HOUR_S
            return _SUMMER_TIME
        is_short = clock == "relative" or 2 * size_s < times_s[-1] - since_s
        is_undone = self._content == "readings" or (self._content == "training log" and is_short)
        if not is_undone or gpu < 0 or size_s <= self._disorder_s:
            return None
        if len(times_s) < _LEAST_ROWS or _fills_gap(times_s, time_s, interval_s):
            return None
        self.finish()
        first_s, last_s, now_s = (it - self._shift_s for it in (since_s, times_s[-1], time_s))
        covered_s = first_s, last_s
        self._step = _UnconfirmedStep(int(gpu), size_s, interval_s, covered_s, now_s, waits_at)
        if waits_at:
            return None
        by_s = size_s + interval_s
        self._shift_s, self._since_s = self._shift_s + by_s, time_s + by_s
        return _OTHER_STEP

    def _ends_summer(self, time_s: float, size_s: float, gaps_s: Floats) -> bool:
        """Whether one of the night's hours starts again, with no long pause."""
        hours = [(at_s - self._shift_s) // _HOUR_S for at_s in (time_s, time_s + size_s)]
        steady = _HOUR_S - size_s <= max(3 * gaps_s[-20:].max(), 60)
        at_night = hours[0] == hours[1] and hours[0] % 24 in _CHANGE_HOURS
        return bool(at_night and steady and size_s > _LEAST_HOUR_STEP_S)

    def _is_repeat(self, row: Floats) -> bool:
        """Whether the row was saved twice: an earlier one has its time and its reading.

        A reading that half of the GPU's rows have proves nothing.
        """
        earlier = np.hstack([self._first, self._recent])
        same = earlier == row[:, None]
        return bool(same.all(axis=0).any() and same[2][same[1]].mean() < 0.5)

    def _follow_step(self, printed_s: Floats, gpus: Ints) -> None:
        """Check the last step against the rows after it.

        A clock that was set back passes its old time gradually. If the times leap there instead,
        the rows were only late, and the file is read again.
        """
        if not (step := self._step):
            return
        times_s = np.append(step.last_s, printed_s[gpus == step.gpu])
        caught_up = np.flatnonzero(times_s[1:] > step.covered_s[1])
        rows = step.rows + (int(caught_up[0]) if len(caught_up) else len(times_s) - 1)
        if step.waits_at and rows >= _LEAST_ROWS:
            raise Reread(**{self._lines_hint: (*self._step_lines, step.waits_at)})
        if not len(caught_up):
            step.last_s, step.rows = float(times_s[-1]), rows
            return
        at = int(caught_up[0])
        leapt = times_s[at + 1] - times_s[at] > max(3 * step.interval_s, step.size_s / 4)
        if leapt or rows < _LEAST_ROWS:
            self._read_again(step)
        self._step = None

    def _read_again(self, step: _UnconfirmedStep) -> None:
        """Read the file again, ignoring steps of this size. The second time, ignore all of them.

        Summer time is always undone.
        """
        raise Reread(**{self._hint: 2 * step.size_s if self._disorder_s == 1 else np.inf})


def _fills_gap(times_s: Floats, time_s: float, interval_s: float) -> bool:
    """Whether a row belongs where the earlier ones lack one."""
    before_s, after_s = times_s[times_s <= time_s], times_s[times_s >= time_s]
    return bool(len(before_s) and after_s.min() - before_s.max() > 1.75 * interval_s)
