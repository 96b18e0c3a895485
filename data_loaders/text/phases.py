"""Infers stretches of training and evaluation from the times of a log's lines."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wattline.data_loaders.tables import OpenInterval, SourceInfo
from wattline.data_loaders.text.block import Flags, Floats, Ints, previous

PHASES = ("train", "eval")
_SILENCE_S = 300  # a longer gap ends a stretch, unless the log is always this sparse
_SILENCE_RATIO = 10
_FIRST_GAP_S = 6 * 3600  # the most that counts as work before the log's pace is known
_RECENT_GAPS = 8
_DISORDER_S = 60  # ranks' lines may be this far out of order


@dataclass
class _Stretch:
    phase: int
    start_s: float
    end_s: float
    timed: bool  # False while its lines have had no stamp of their own


class PhaseInference:
    """Finds the stretches of each phase.

    A line is taken to report the work done since the line before, unless it announces a start.
    """

    def __init__(self, info: SourceInfo) -> None:
        self._info = info
        self._stretch: _Stretch | None = None
        self._time_s = np.nan
        self._gaps_s: Floats = np.empty(0)
        self._done: list[tuple[str, float, float, bool]] = []

    def read(
        self, times_s: Floats, phase: Ints, stamped: Flags, begins: Flags, restart: Flags
    ) -> None:
        """Read the lines that show a phase. `phase` holds indexes into PHASES."""
        if not len(times_s):
            return
        broken = restart | self._after_silence(times_s)
        before = previous(phase.astype(float), self._stretch.phase if self._stretch else -1)
        edges = np.union1d([0], np.flatnonzero(broken | (phase != before)))
        ends_s = np.maximum.reduceat(times_s, edges).tolist()
        timed = np.logical_or.reduceat(stamped, edges).tolist()
        for at, end_s, is_timed in zip(edges.tolist(), ends_s, timed, strict=True):
            if broken[at]:
                self.close()
            if not self._stretch or self._stretch.phase != phase[at]:
                self._stretch = self._next(
                    int(phase[at]), float(times_s[at]), stamped[at], begins[at]
                )
            self._stretch.end_s = max(self._stretch.end_s, end_s)
            self._stretch.timed |= is_timed

    def _next(self, phase: int, time_s: float, stamped: bool, begins: bool) -> _Stretch:
        last, start_s = self._stretch, time_s
        if last and not last.timed and stamped:
            last.end_s, last.timed = max(last.end_s, time_s), True
        if last and last.timed:
            start_s = max(last.end_s, time_s) if begins else last.end_s
        self.close()
        return _Stretch(phase, start_s, start_s, timed=False)

    def _after_silence(self, times_s: Floats) -> Flags:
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
        return [OpenInterval(PHASES[it.phase], it.start_s, it.end_s, inferred=True)]

    def take(self) -> pd.DataFrame | None:
        """The stretches that have ended since the last call."""
        done, self._done = self._done, []
        self._info.open_intervals = self._open()
        return (
            pd.DataFrame(done, columns=["name", "start_s", "end_s", "inferred"]) if done else None
        )
