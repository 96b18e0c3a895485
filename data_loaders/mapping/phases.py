"""Infers stretches of training and evaluation from the times of a log's lines."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wattline.columns.arrays import Floats, ForwardFill, Ints, Mask, previous
from wattline.data_loaders.tables import OpenInterval, SourceInfo, table_of_rows

PHASES = ("train", "eval")
_SILENCE_S = 300  # a longer gap ends a stretch, unless the log is always this sparse
_SILENCE_RATIO = 10
_FIRST_GAP_S = 6 * 3600  # the most that counts as work before the log's pace is known
_RECENT_GAPS = 8
_DISORDER_S = 60  # ranks' lines may be this far out of order
_TOGETHER_S = 0.05  # lines this close were printed together, so no work lies between them
_EVAL = PHASES.index("eval")


@dataclass
class PhaseLines:
    """What each of some lines says about its phase and its place in the run."""

    times_s: Floats
    phase: Ints  # an index into PHASES
    stamped: Mask  # the line has a stamp of its own
    begins: Mask  # it announces the start of its phase
    restart: Mask
    summary: Mask  # it gives the result of a whole epoch or evaluation
    step: Floats
    epoch: Floats
    steps_left: Floats  # its total less its count, as in `600/644`

    def __getitem__(self, rows: Ints) -> "PhaseLines":
        return PhaseLines(*(column[rows] for column in vars(self).values()))


@dataclass
class _Stretch:
    phase: int
    start_s: float
    end_s: float
    timed: bool  # False while its lines have had no stamp of their own
    announced: bool


class PhaseInference:
    """Finds the stretches of each phase.

    A line is taken to report the work done since the line before, unless it announces a start.
    An evaluation gets no stretch where that work may have been mostly training.
    """

    def __init__(self, info: SourceInfo) -> None:
        self._info = info
        self._stretch: _Stretch | None = None
        self._time_s = np.nan
        self._carry = ForwardFill()
        self._gaps_s: Floats = np.empty(0)
        self._done: list[tuple[str, float, float, bool]] = []

    def read(self, lines: PhaseLines) -> None:
        """Read the lines that show a phase."""
        times_s, phase = lines.times_s, lines.phase
        if not len(times_s):
            return
        before = previous(phase.astype(float), self._stretch.phase if self._stretch else -1)
        unlogged_s, trained_between = self._unlogged_training(lines, before)
        broken = lines.restart | self._after_silence(times_s) | trained_between
        edges = np.union1d([0], np.flatnonzero(broken | (phase != before)))
        ends_s = np.maximum.reduceat(times_s, edges).tolist()
        timed = np.logical_or.reduceat(lines.stamped, edges).tolist()
        for at, end_s, is_timed in zip(edges.tolist(), ends_s, timed, strict=True):
            if broken[at]:
                self.close()
            if not self._stretch or self._stretch.phase != phase[at]:
                self._stretch = self._next(lines, at, float(unlogged_s[at]))
            self._stretch.end_s = max(self._stretch.end_s, end_s)
            self._stretch.timed |= is_timed

    def _next(self, lines: PhaseLines, at: int, unlogged_s: float) -> _Stretch:
        time_s, stamped, begins = float(lines.times_s[at]), lines.stamped[at], lines.begins[at]
        last, start_s = self._stretch, time_s
        if last and not last.timed and stamped:
            last.end_s, last.timed = max(last.end_s, time_s), True
        if last and last.timed:
            if begins:
                start_s = max(last.end_s, time_s)
            elif stamped and time_s - last.end_s < 1.25 * unlogged_s:
                # What is left for the evaluation is within the error of that estimate.
                start_s = last.end_s = max(last.end_s, time_s)
            else:
                start_s = last.end_s = last.end_s + (unlogged_s if stamped else 0.0)
        self.close()
        return _Stretch(int(lines.phase[at]), start_s, start_s, False, bool(begins))

    def _unlogged_training(self, lines: PhaseLines, before: Floats) -> tuple[Floats, Mask]:
        """The seconds that training went on after its last line, for each evaluation's first line.

        Also flags each evaluation's result that follows another, which may be of an earlier step.
        """
        carry, is_eval = self._carry, lines.phase == _EVAL
        stepping = ~is_eval & ~lines.summary
        stride = carry.change("step", np.where(stepping, lines.step, np.nan))
        gap_s = carry.change("time", np.where(stepping, lines.times_s, np.nan))
        moving = (stride > 0) & (before != _EVAL)
        stride = carry("stride", np.where(moving, stride, np.nan))
        gap_s = carry("gap", np.where(moving, gap_s, np.nan))
        steps_on = carry.change("any step", lines.step)
        epochs_on = carry.change("epoch", np.floor(lines.epoch))
        after_summary = lines.summary - carry.change("summary", lines.summary.astype(float)) == 1
        # -1 stands for a line with no total, since NaN would be filled from an earlier line.
        left = np.nan_to_num(lines.steps_left, nan=-1)
        left -= carry.change("left", left)

        results = is_eval & (before == _EVAL) & lines.summary & after_summary
        since_s = lines.times_s - previous(lines.times_s, self._time_s)
        nowhere = np.isnan(steps_on) & np.isnan(epochs_on) & (since_s > 1)
        trained_between = results & ((steps_on > 0) | (epochs_on > 0) | nowhere)
        at = np.flatnonzero(is_eval & (before != _EVAL))
        in_epoch = ~after_summary[at] & ~(steps_on[at] > 0)
        ends_epoch = in_epoch & (left[at] > 1) & (left[at] <= stride[at])
        steps = np.where(ends_epoch, left[at], np.where(after_summary[at], 0, steps_on[at]))
        seconds = np.where(steps > 1, steps * gap_s[at] / stride[at], 0)
        # An epoch of unknown length may have gone on for as long as between any two lines.
        unsure = in_epoch & (left[at] < 0) & (stride[at] > 1) & (lines.epoch[at] % 1 == 0)
        unsure &= since_s[at] < 2 * gap_s[at]
        unlogged_s = np.zeros(len(is_eval))
        after_start = lines.begins - carry.change("begins", lines.begins.astype(float)) == 1
        unknown = after_start[at] | (after_summary[at] & (epochs_on[at] > 0))
        unlogged_s[at] = np.where(unsure | unknown | np.isnan(seconds), np.inf, seconds)
        return unlogged_s, trained_between

    def _after_silence(self, times_s: Floats) -> Mask:
        gaps_s = np.nan_to_num(times_s - previous(times_s, self._time_s))
        known = np.concatenate((self._gaps_s, gaps_s[gaps_s > 0]))
        position = len(self._gaps_s) + np.cumsum(gaps_s > 0) - 1
        silent = gaps_s < -_DISORDER_S
        for at in np.flatnonzero(gaps_s > _SILENCE_S).tolist():
            recent = known[max(position[at] - _RECENT_GAPS, 0) : position[at]]
            silent[at] = gaps_s[at] > (
                _SILENCE_RATIO * recent.max() if len(recent) else _FIRST_GAP_S
            )
        self._time_s, self._gaps_s = times_s[-1], known[-_RECENT_GAPS:].copy()
        return silent

    def close(self) -> None:
        self._done += [(it.name, it.start_s, it.end_s, True) for it in self._open()]
        self._stretch = None

    def _open(self) -> list[OpenInterval]:
        it = self._stretch
        if it is None or not it.timed or it.end_s <= it.start_s:
            return []
        # Between stamps of whole seconds, one second may be no time at all.
        least_s = 1.0 if it.start_s % 1 == it.end_s % 1 == 0 else _TOGETHER_S
        if it.phase == _EVAL and not it.announced and it.end_s - it.start_s <= least_s:
            return []
        return [OpenInterval(PHASES[it.phase], it.start_s, it.end_s, inferred=True)]

    def take(self) -> pd.DataFrame | None:
        """The stretches that have ended since the last call."""
        done, self._done = self._done, []
        self._info.open_intervals = self._open()
        return table_of_rows(("name", "start_s", "end_s", "inferred"), done)
