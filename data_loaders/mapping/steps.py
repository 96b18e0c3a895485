"""Gives every line the training step of the whole run, and finds where the run restarts."""

from dataclasses import dataclass, field

import numpy as np

from wattline.columns.arrays import Floats, ForwardFill, Mask, carry, distinct, previous
from wattline.data_loaders.mapping.numbers import Window
from wattline.data_loaders.mapping.parts import LineRows
from wattline.data_loaders.tables import SourceInfo

_MAX_EPOCHS_KEPT = 10_000
_MAX_COUNTERS = 2**16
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
    counter: Floats  # which of the log's counters the line prints; 0 is the main one
    is_global: Mask
    per_pass: Mask
    is_bar: Mask

    def __getitem__(self, rows: Mask) -> "StatedPositions":
        if rows.all():
            return self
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
        went_back = count < self.count or (count == self.count and per_pass)
        if went_back and (next_epoch or (per_pass and epoch < 0)):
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
        self._counters: dict[int, _Counter] = {}
        self._carry = ForwardFill()
        self._first_rank: float | None = None

    def read(self, lines: StatedPositions, training: Mask) -> tuple[Floats, Mask]:
        """Return each line's step, and whether the count goes back at that line."""
        counted = ~np.isnan(lines.count)
        own_steps = np.where(counted & training, lines.count, np.nan)
        relative = counted & training & ~lines.is_global
        owners = (lines.rank * _MAX_COUNTERS + lines.counter).astype(np.int64)
        for owner in distinct(owners[relative]):
            rows = relative & (owners == owner)
            counter = self._counters.setdefault(owner, _Counter())
            own_steps[rows] = counter.advance(lines[rows])
            if counter.estimated:
                self._info.note("assumed", _ESTIMATED)
        main_steps = np.where(lines.counter == 0, own_steps, np.nan)
        reached = self._carry("reached", main_steps)

        # An evaluation's count is the training step, unless it lies behind that in one epoch.
        offset = np.nan_to_num(self._carry("offset", main_steps - lines.count))
        stated = np.where(training, own_steps, lines.count + np.where(lines.is_global, 0, offset))
        trained_epoch = self._carry("trained epoch", np.where(training, lines.epoch, np.nan))
        is_behind = ~training & (lines.epoch == trained_epoch) & (stated < reached)
        steps = np.where(counted & ~is_behind, stated, reached)
        return steps, self._goes_back(lines, training, main_steps, steps)

    def _goes_back(
        self, lines: StatedPositions, training: Mask, main_steps: Floats, steps: Floats
    ) -> Mask:
        if self._first_rank is None and training.any():
            self._first_rank = float(lines.rank[training.argmax()])
        followed = training & (lines.rank == self._first_rank)
        change = self._carry.change("step", np.where(followed, main_steps, np.nan))
        # Ranks that print under one name may be a line behind each other.
        stride = self._carry("stride", np.where(change > 0, change, np.nan))
        epoch_change = self._carry.change("epoch", np.where(followed, lines.epoch, np.nan))
        return (-change > stride) | (np.isnan(steps) & (epoch_change < 0))


def steps_from_bars(carry: ForwardFill, window: Window, lines: LineRows, trains: Mask) -> Floats:
    """Return the count of the training's progress bar at each row. `trains` marks its lines."""
    done, total = np.full((2, len(window)), np.nan)
    for line, rows in lines:
        if line.template.text.startswith("|bar| {}/{}"):
            done[rows], total[rows] = (window.number(line.id, at, rows)[1] for at in (0, 1))
    last_done, last_total = carry("done", done), carry("bar total", total)
    # An evaluation has a bar of its own, which is known by its different total.
    is_training_bar = total == carry("training total", np.where(trains, last_total, np.nan))
    return carry("bar", np.where(trains, last_done, np.where(is_training_bar, done, np.nan)))
