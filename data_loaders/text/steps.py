"""Gives every line the training step of the whole run, and finds where the run restarts."""

from dataclasses import dataclass, field

import numpy as np

from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.text.block import Flags, Floats, ForwardFill, carry, previous

_MAX_EPOCHS_KEPT = 10_000
_ESTIMATED = (
    "The batch counter restarts and the log gives no epoch length, so steps are estimated: "
    "each epoch is taken to end at its last logged batch."
)


@dataclass
class StatedPositions:
    """The counters, epochs and ranks that lines print. NaN where a line prints none."""

    count: Floats
    total: Floats
    epoch: Floats
    rank: Floats
    is_global: Flags
    per_pass: Flags
    is_bar: Flags

    def __getitem__(self, rows: Flags) -> "StatedPositions":
        return StatedPositions(*(column[rows] for column in vars(self).values()))


@dataclass
class _Counter:
    """One rank's counter, made cumulative."""

    count: float = np.nan
    total: float = np.nan
    epoch: float = -1
    seen_midway: bool = False
    offset: float = 0
    offsets: dict[float, float] = field(default_factory=dict)  # by epoch
    estimated: bool = False

    def advance(self, lines: StatedPositions) -> Floats:
        epoch = np.floor(np.nan_to_num(lines.epoch, nan=-1))
        count_before = previous(lines.count, self.count)
        total_before = previous(lines.total, self.total)
        epoch_before = previous(epoch, self.epoch)
        offsets, first = np.full(len(epoch), np.nan), self.offset
        # A log copied from a terminal shows each progress bar only in its final state.
        midway = np.logical_or.accumulate(lines.count != lines.total) | self.seen_midway
        new_pass = lines.is_bar & ~midway & (lines.count == count_before)
        new_pass |= (lines.count < count_before) | (epoch != epoch_before)
        self.seen_midway = bool(midway[-1])
        for at in np.flatnonzero(new_pass).tolist():
            self.count, self.total, self.epoch = (
                count_before[at],
                total_before[at],
                epoch_before[at],
            )
            self._start_pass(lines.count[at], epoch[at], lines.per_pass[at])
            offsets[at] = self.offset
        self.count, self.total, self.epoch = lines.count[-1], lines.total[-1], epoch[-1]
        return lines.count + carry(offsets, first)

    def _start_pass(self, count: float, epoch: float, per_pass: bool) -> None:
        next_epoch = epoch > self.epoch >= 0
        if count <= self.count and (next_epoch or (per_pass and epoch < 0)):
            if self.total >= self.count:
                self.offset += self.total * max(epoch - self.epoch, 1)
            else:
                self.offset += self.count + (count == 0)
                self.estimated = True
        elif epoch < self.epoch or epoch < 0:
            self.offset = self.offsets.get(epoch, 0)
        if epoch >= 0 and (len(self.offsets) < _MAX_EPOCHS_KEPT or epoch in self.offsets):
            self.offsets[epoch] = self.offset


class StepCounter:
    def __init__(self, info: SourceInfo) -> None:
        self._info = info
        self._counters: dict[float, _Counter] = {}
        self._carry = ForwardFill()
        self._first_rank: float | None = None

    def read(self, lines: StatedPositions, training: Flags) -> tuple[Floats, Flags]:
        """Return each line's step, and whether the run restarts at that line."""
        counted = ~np.isnan(lines.count)
        train_steps = np.where(counted & training, lines.count, np.nan)
        relative = counted & training & ~lines.is_global
        for rank in np.unique(lines.rank[relative]).tolist():
            rows = relative & (lines.rank == rank)
            counter = self._counters.setdefault(rank, _Counter())
            train_steps[rows] = counter.advance(lines[rows])
            if counter.estimated:
                self._info.note("assumed", _ESTIMATED)
        steps = self._carry("reached", train_steps)

        # An evaluation's counter is the training step only if it cannot be counting its batches.
        total = self._carry("total", np.where(training, lines.total, np.nan))
        offset = np.nan_to_num(self._carry("offset", train_steps - lines.count))
        shared = ~lines.per_pass & (np.isnan(lines.total) | (lines.total == total))
        stated = counted & ~training & (lines.is_global | shared)
        steps = np.where(stated, lines.count + np.where(lines.is_global, 0, offset), steps)
        return steps, self._restarts(lines, training, train_steps, steps)

    def _restarts(
        self, lines: StatedPositions, training: Flags, train_steps: Floats, steps: Floats
    ) -> Flags:
        if self._first_rank is None and training.any():
            self._first_rank = float(lines.rank[training.argmax()])
        followed = training & (lines.rank == self._first_rank)
        change = self._carry.change("step", np.where(followed, train_steps, np.nan))
        # Ranks that print under one name may be a line behind each other.
        stride = self._carry("stride", np.where(change > 0, change, np.nan))
        epoch_change = self._carry.change("epoch", np.where(followed, lines.epoch, np.nan))
        return (-change > stride) | (np.isnan(steps) & (epoch_change < 0))
