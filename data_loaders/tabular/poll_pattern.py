"""Tells GPUs apart in a table with no GPU column, where each poll writes a row for each."""

from dataclasses import dataclass, replace

import numpy as np

from wattline.columns.column import Floats, Ints
from wattline.data_loaders.tabular.head import TableHead

_MOST_GPUS = 16
_LONGEST_GAP_IN_POLL_S = 0.1


@dataclass
class PollPattern:
    """Deals rows out to `count` GPUs in turn: 0, 1, 0, 1 and so on."""

    count: int = 1
    pause_s: float = np.inf  # a longer gap is between two polls
    _next: int = 0
    _last_s: float = np.nan
    _last_line: float = np.nan
    _in_doubt: bool = False

    def assign(self, time_s: Floats, lines: Ints) -> Ints:
        """Each row's GPU. After a lost or foreign line, counting starts again at the next poll."""
        rows = np.arange(len(lines))
        if self.count == 1 or not len(rows):
            return np.zeros_like(rows)
        jumps = np.diff(lines, prepend=self._last_line) > 1
        doubts = np.cumsum(jumps) + self._in_doubt
        polls = np.flatnonzero(np.diff(time_s, prepend=self._last_s) > self.pause_s)
        # A poll that follows a jump may have lost its first row, so it settles nothing.
        settled = np.append(0, doubts[polls] - jumps[polls])
        restarts = polls[doubts[polls] > settled[:-1]]
        first_rows = np.full(len(rows), -self._next)
        first_rows[restarts] = restarts
        gpus: Ints = (rows - np.maximum.accumulate(first_rows)) % self.count
        self._in_doubt = bool(doubts[-1] > settled[-1])
        self._next, self._last_s, self._last_line = gpus[-1] + 1, time_s[-1], lines[-1]
        return gpus


def find_poll_pattern(head: TableHead, time_s: Floats | None, readings: list[str]) -> PollPattern:
    """Count the GPUs by the bursts of rows. With coarse stamps, the readings must cycle too."""
    columns = [head.by_row(name) for name in readings]
    if time_s is None:  # a shell loop prints the header before each poll
        bursts = replace(_bursts(np.diff(head.cells.lines) - 1.0), pause_s=np.inf)
    else:
        known = ~np.isnan(time_s)
        time_s, columns = time_s[known], [column[known] for column in columns]
        bursts = _bursts(np.diff(time_s))
    if given := head.choices.gpu_count:
        return bursts if bursts.count == given else PollPattern(given)

    counts = range(2, min(_MOST_GPUS, len(head.cells) // 8) + 1)
    cycle = next((count for count in counts if _relative_change(columns, count) < 0.2), 1)
    if time_s is None and bursts.count == 1:
        bursts = PollPattern(cycle)
    if bursts.count > 1 and not (
        _may_be_one_gpu(time_s) and _relative_change(columns, bursts.count) > 0.7
    ):
        text = f"No column names the GPU. The rows were read as {bursts.count} GPUs taking turns."
        head.info.note("warning" if time_s is None else "assumed", text)
        return bursts
    if (doubt := max(bursts.count, cycle)) > 1:
        head.info.note(
            "warning",
            f"The rows come in groups of {doubt}, and were read as one GPU's. If they are {doubt}"
            " GPUs, choose the number of GPUs.",
        )
    return PollPattern()


def _may_be_one_gpu(time_s: Floats | None) -> bool:
    """Whether bursts may be one GPU's: the stamps are whole seconds, or the rows are slow."""
    if time_s is None:
        return False
    return not (time_s % 1).any() or bool(
        np.quantile(np.diff(time_s), 0.25) > _LONGEST_GAP_IN_POLL_S
    )


def _bursts(gaps: Floats) -> PollPattern:
    ranked = np.sort(gaps)
    for count in range(2, min(len(gaps), _MOST_GPUS) + 1):
        polls = len(gaps) // count
        within, between = np.median(ranked[:-polls]), np.median(ranked[-polls:])
        if between <= max(within, 0) * (2 if polls > 3 else 10):
            continue
        pause_s = float(within + between) / 2
        sizes = np.diff(np.flatnonzero(gaps > pause_s), prepend=-1)
        if len(sizes) and np.mean(sizes == count) >= 0.75:
            return PollPattern(count, pause_s, max(count - int(sizes[0]), 0))
    return PollPattern()


def _relative_change(columns: list[Floats], count: int) -> float:
    """How far readings move in `count` rows, as a share of how far they move in one."""
    shares = [
        np.nansum(abs(column[count:] - column[:-count])) / adjacent
        for column in columns
        if (adjacent := np.nansum(abs(np.diff(column[count - 1 :]))))
    ]
    return float(np.median(shares)) if shares else 1.0
