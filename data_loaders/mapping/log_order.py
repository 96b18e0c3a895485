"""The order of a log's lines: how often each comes, and which come together."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wattline.columns.arrays import Floats, ForwardFill, Ints
from wattline.data_loaders.mapping.numbers import Window
from wattline.data_loaders.mapping.parts import Surroundings, has_loss, role_column
from wattline.data_loaders.mapping.reading import LineReading
from wattline.data_loaders.names import tidy

_ONCE = 1.5  # lines an epoch. Up to this, a line is taken to come once in each.
_MOST_REPEATS = 8


@dataclass(eq=False)
class Part:
    """A line, with its rows in the profile's sample and what its section makes of it."""

    line: LineReading
    rows: Ints
    code: int = 0  # see `parts.part_name`
    section: str | None = None  # "eval", "test" or "best", if it lies in such a one
    is_headed: bool = False  # a heading gives that section, and not only the line above
    is_result: bool = False  # it comes after training


@dataclass
class LogOrder:
    parts: list[Part]
    window: Window
    around: Surroundings

    @property
    def drawn(self) -> list[Part]:
        return [part for part in self.parts if part.line.curves]

    @property
    def pairs(self) -> list[tuple[LineReading, Ints]]:
        return [(part.line, part.rows) for part in self.parts]

    @cached_property
    def has_epochs(self) -> bool:
        return any(part.line.with_role("epoch") for part in self.parts)

    @cached_property
    def main(self) -> Part | None:
        """The training line that comes most often. Ask only once the splits are known."""
        trains = [it for it in self.drawn if any(n.split == "train" for n in it.line.curves)]
        return max(
            trains or self.drawn, key=lambda it: (it.line.count, has_loss(it.line)), default=None
        )

    @cached_property
    def with_best(self) -> set[str]:
        """The metrics whose best value the log keeps track of, as it would a validation score's."""
        labels = (it.label.lower() for part in self.parts for it in part.line.numbers)
        return {tidy(it.replace("best", " ")).name for it in labels if "best" in it}

    def is_often(self, part: Part, once: float = _ONCE) -> bool:
        """Whether a line comes several times an epoch, for each rank and group."""
        epochs = len(np.unique(self.around.epoch_round[part.rows]))
        ranks = len(np.unique(self.window["rank"][part.rows]))
        others = [it.behaviour.distinct for it in part.line.numbers if it.role in ("rank", "group")]
        return self._fresh_rows(part) > once * epochs * ranks * max(math.prod(others), 1)

    def _fresh_rows(self, part: Part) -> float:
        """Count a line's rows, less those that a second rank or log handler repeats."""
        line, rows = part.line, part.rows
        is_fresh = np.full(len(rows) - 1, line.template.is_table)
        for number in line.numbers:
            if is_fresh.all():
                break
            values = self.window.number(line.id, number.index, rows)[1]
            is_fresh |= values[1:] != values[:-1]
        return max(1 + int(is_fresh.sum()), len(rows) / _MOST_REPEATS)

    def is_once_an_epoch(self, part: Part) -> bool:
        return self.has_epochs and not (self.is_often(part) or part.line.with_role("step"))

    def collide(self, one: Part, other: Part) -> bool:
        """Whether two lines give values at the same places, and so cannot be one curve."""
        rare, common = sorted((one.rows, other.rows), key=len)
        main = self.main
        if main and main in (one, other) and not (self.has_epochs or main.line.with_role("step")):
            # Nothing but this line shows that training moves on, so only taking turns counts.
            turns = set(np.diff(np.searchsorted(common, rare)).tolist())
            is_last = len(rare) == 1 and (len(common) == 1 or rare[0] > common[-1])
            return bool(is_last) or (len(turns) == 1 and 0 not in turns)
        return bool(np.isin(self._rounds[rare], self._rounds[common]).mean() > 0.5)

    @cached_property
    def _rounds(self) -> Floats:
        """A number for each row that changes whenever training moves on."""
        training = [pair for pair in self.pairs if pair[0].split == "train"]
        moved = np.abs(ForwardFill().change("", role_column(self.window, training, "step"))) > 0
        if self.main and not self.main.line.with_role("step") and self.is_often(self.main):
            moved[self.main.rows] = True
        return np.cumsum(moved) + self.around.epoch_round
