"""Takes the step from the progress bar for lines that print none, such as Hugging Face's."""

from collections.abc import Sequence

import numpy as np

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.text.block import Flags, Floats, ForwardFill, Ints, LineBlock, place
from wattline.data_loaders.text.layout import LineLayout

_STEP_FROM_BAR = (
    "The metric lines give no step, so each has the count of the progress bar before it."
)
_OUT_OF_STEP = (
    "The metric lines give no step. They were not written in turn with the progress bar, so its "
    "count was not taken. Running with PYTHONUNBUFFERED=1 keeps the two together."
)


class ProgressBars:
    def __init__(self, context: ReadContext, info: SourceInfo) -> None:
        self._info = info
        self._out_of_step: bool = context.hints.get("bars_out_of_step", False)
        if self._out_of_step:
            info.note("assumed", _OUT_OF_STEP)
        self._carry = ForwardFill()
        self._seen_with_bar = False  # some training line had a bar above it
        self._seen_without_bar = False  # some training line had none

    def count(
        self,
        block: LineBlock,
        layouts: Sequence[LineLayout],
        ids: Ints,
        training: Flags,
        counts: Floats,
    ) -> None:
        """Fill in `counts` for those lines. Raises Reread if they are out of order with the bar."""
        if self._out_of_step or not any(it.bar or it.counter_kind == "bar" for it in layouts):
            return
        done, total = (
            block.column([place(it.shape, it.bar and it.bar[at]) for it in layouts], ids)
            for at in (0, 1)
        )
        wanted = np.array([it.counter_kind == "bar" and not it.counter for it in layouts])[ids]
        trains = wanted & training
        last_done, last_total = self._carry("done", done), self._carry("total", total)
        # An evaluation has a bar of its own, which is known by its different total.
        training_bar = total == self._carry("training_total", np.where(trains, last_total, np.nan))
        steps = self._carry(
            "step", np.where(trains, last_done, np.where(training_bar, done, np.nan))
        )
        counts[wanted] = steps[wanted]

        taken = last_done[trains]
        repeated = (self._carry.change("taken", taken) == 0).any()
        self._seen_without_bar |= bool(np.isnan(taken).any())
        self._seen_with_bar |= not np.isnan(taken).all()
        if repeated or (self._seen_with_bar and self._seen_without_bar):
            raise Reread(bars_out_of_step=True)
        if self._seen_with_bar:
            self._info.note("assumed", _STEP_FROM_BAR)
