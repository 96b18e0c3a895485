"""How one file is read: the meaning of each of its templates and numbers, guessed or given."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from wattline.data_loaders.corrections import SeriesCorrection
from wattline.data_loaders.durations import DurationKey
from wattline.data_loaders.mapping_rules import (
    DataSplit,
    Divide,
    Heading,
    LineRule,
    NumberRule,
    Per,
    Phase,
    Resets,
    Role,
    Steps,
    Values,
)
from wattline.data_loaders.names import direction, tidy
from wattline.data_loaders.tables import Split, Template

CURVE_POINTS = 3  # a number that comes less often than this is no curve, unless its name says so
UNNAMED = "Text log"  # the name of a preset that is a common habit, and no framework

Status = Literal["stated", "checked", "unchecked"]
CounterKind = Literal[
    "global",  # counts the whole run, whatever the epoch does
    "step",  # may or may not start again with each epoch
    "batch",  # counts one pass over the data
    "bar",  # as "batch", in a progress bar
]
# What the words take a number for, before its values have had their say.
Hint = Literal[
    "none",
    "epoch",
    "step",
    "total",
    "rank",
    "count",  # a whole number whose label names no metric
    "measure",
    "average",  # the second number of `2.5 (2.7)`
]


class Behaviour(NamedTuple):
    """How a number's values move. It is one row of `profile.profile_columns`."""

    values: int = 0
    missing: int = 0
    fractions: int = 0
    rises: int = 0
    unit_rises: int = 0  # by exactly 1
    falls: int = 0
    resets: int = 0  # falls into the lowest quarter of its range
    distinct: int = 0

    @property
    def wanders(self) -> bool:
        """Whether it goes up and down over many values, as no counter does."""
        return 5 * min(self.rises, self.falls) > self.values and self.distinct > 8


@dataclass(eq=False)
class NumberReading:
    """One number of a line. `words` fills in the first group of fields."""

    index: int  # among its template's numbers
    label: str = ""  # its key, as the file spells it
    hint: Hint = "none"
    counter: CounterKind = "step"
    worded_split: DataSplit | None = None  # the split that its key or its line names
    is_echo: bool = False  # it stands in a sentence that may only repeat another line's value
    duration: DurationKey | None = None

    behaviour: Behaviour = field(default_factory=Behaviour)
    rule: NumberRule = field(default_factory=NumberRule)
    role: Role = "ignore"
    is_note: bool = False  # it is printed once, and is quoted in a note instead of drawn

    # These are only for a curve.
    split: DataSplit = "train"
    guessed: bool = False  # neither the file nor the user gave the split
    work: Split | None = None  # the phase that it shows, which a change of its split leaves alone
    per: Per = "step"
    values: Values = "points"
    curve: "Curve | None" = field(default=None, repr=False)

    @property
    def metric(self) -> str:
        """Its label as a series' name, without the split."""
        return tidy(self.label).name

    @property
    def changes(self) -> bool:
        return self.behaviour.values >= CURVE_POINTS and self.behaviour.distinct > 1


@dataclass(eq=False)
class LineReading:
    """A template, or one part of a divided one. See `rules.LineRule` for most of the fields."""

    id: int  # of the template
    template: Template
    numbers: list[NumberReading]
    rule: LineRule  # all that a preset and the user say
    preset: str | None = None
    count: int = 0
    first_row: int = 0
    first_lines: list[int] = field(default_factory=list)  # up to five
    part: str = ""
    part_code: int = 0
    divide: Divide = "none"
    heading: Heading = "none"
    ends_training: bool = False  # it heads an evaluation that comes only after training
    once_an_epoch: bool = False  # so a second one in an epoch is a result after training
    split: DataSplit | Literal["ignore"] = "train"
    values: Values = "points"
    steps: Steps = "printed"
    phase: Phase = "none"
    ends_epoch: bool = False
    takes_next_epoch: bool = False  # it comes above the line that ends its epoch
    is_batches: bool = False  # an evaluation prints many of these
    status: Status = "unchecked"

    def with_role(self, role: Role) -> NumberReading | None:
        return next((it for it in self.numbers if it.role == role), None)

    @cached_property
    def group(self) -> NumberReading | None:
        """Ask only once the roles are settled. It is kept, since a table may be very wide."""
        return self.with_role("group")

    @property
    def measures(self) -> list[NumberReading]:
        return [it for it in self.numbers if it.hint == "measure"]

    @property
    def curves(self) -> list[NumberReading]:
        return [it for it in self.numbers if it.role == "curve"]

    @property
    def is_placed(self) -> bool:
        """Whether it prints a step or an epoch."""
        return any(it.role in ("step", "epoch") for it in self.numbers)

    @property
    def is_bar(self) -> bool:
        return "|bar|" in self.template.text

    @property
    def is_summary(self) -> bool:
        return {it.per for it in self.curves} == {"epoch"}

    @property
    def is_framework(self) -> bool:
        return self.preset not in (None, UNNAMED)

    @property
    def guessed(self) -> bool:
        return any(it.guessed for it in self.curves)

    @property
    def unread(self) -> list[NumberReading]:
        """The numbers that look like measurements, and have no curve."""
        found = [it for it in self.measures if it.role == "ignore" and not it.rule.role]
        found = [it for it in found if it.changes and not (it.is_echo or it.duration)]
        return [] if self.split == "ignore" else found


class Origin(NamedTuple):
    line: LineReading
    number: NumberReading

    def edit(self, **said: Any) -> LineRule:
        """Return a rule that says only this about the number, and confirms nothing."""
        template = self.line.template
        numbers = {template.numbers[self.number.index].key: NumberRule(**said)}
        return LineRule(template.text, self.line.part, numbers=numbers, checked=False)


@dataclass(eq=False)
class Curve:
    """One series, from one number or from several that are joined."""

    origins: list[Origin] = field(repr=False)
    name: str = ""
    name_as_read: str = ""  # before the user renamed it. This decides which score is the main one.
    split: DataSplit = "train"
    per: Per = "step"
    direction: int = 0  # 1 if higher is better, -1 if lower is
    direction_chosen: bool = False
    main: bool = False  # the user made it the main score
    is_class: bool = False  # it is the score of one class or group among several

    def is_named_by(self, change: SeriesCorrection) -> bool:
        return change.selects(self.name, self.series_split, self.per)

    def edits(self, change: SeriesCorrection) -> list[LineRule]:
        """Return the rules that make an option such as `--set rename=` hold for this curve."""
        said = {"name": change.rename, "better": change.better, "main": change.main}
        split = self.split if change.split == self.series_split else change.split
        role = "ignore" if change.hide else None if self.origins[0].number.curve else "curve"
        return [origin.edit(role=role, split=split, **said) for origin in self.origins]

    @property
    def source(self) -> object:
        """All that decides its points, beside `FileReading.placing`."""
        return tuple(
            (line.id, line.part, it.index, it.values, line.is_bar and (it.per, it.split))
            for line, it in self.origins
        )

    @property
    def series_split(self) -> Split:
        return work_of(self.split)

    @property
    def guessed(self) -> bool:
        return any(it.number.guessed for it in self.origins)

    @property
    def direction_guessed(self) -> bool:
        is_named = direction(self.name) or direction(self.name_as_read)
        return bool(self.direction) and not (self.direction_chosen or is_named)

    @property
    def is_result(self) -> bool:
        return self.origins[0].number.values == "result"

    @property
    def is_batches(self) -> bool:
        return any(line.is_batches and it.values == "points" for line, it in self.origins)

    @property
    def is_unchecked(self) -> bool:
        return any(it.line.status == "unchecked" for it in self.origins)


@dataclass
class FileReading:
    lines: list[LineReading]  # in the order of their first rows
    templates: list[LineReading]  # one for each template, as it is before it is divided
    curves: list[Curve] = field(default_factory=list)
    names_as_read: list[str] = field(default_factory=list)  # before `--set` renames or hides any
    clock: str | None = None  # the style of stamp that keeps the log's time
    main_counter: str | None = None  # the label of the step that training goes by
    resets: Resets | None = None
    format_id: str | None = None  # of the remembered format that it was read by
    options: dict[str, bool] = field(default_factory=dict)  # what `--set` names, and if it is here

    @property
    def drawn(self) -> list[LineReading]:
        return [line for line in self.lines if line.curves]

    @property
    def is_table(self) -> bool:
        return any(line.template.is_table for line in self.lines)

    @property
    def status(self) -> Status:
        found = {line.status for line in self.lines if line.curves or line.status == "checked"}
        if "unchecked" in found:
            return "unchecked"
        return "checked" if "checked" in found else "stated"

    @property
    def is_sure(self) -> bool:
        """Whether a step that goes back is a restart. If it is a guess, the guess may be wrong."""
        return self.status != "unchecked" or self.resets is not None

    @property
    def placing(self) -> object:
        """All that decides which part each row is in, and at what time, step and epoch."""
        lines = [
            (
                (it.id, it.part, it.divide, it.heading, it.ends_training, it.once_an_epoch),
                (it.split, it.values, it.steps, it.takes_next_epoch),
                [(n.hint, n.role not in ("curve", "ignore") and n.role) for n in it.numbers],
                {(n.work, it.template.is_table and n.index) for n in it.curves},
            )
            for it in self.lines
            if it.heading != "none" or any(n.role != "ignore" for n in it.numbers)
        ]
        return lines, self.clock, self.main_counter

    @property
    def effect(self) -> object:
        """All that decides the points, phases and durations. Names and directions do not."""
        lines = [
            (
                it.id,
                it.part,
                it.phase,
                it.is_summary,
                [n.rule.role for n in it.numbers if n.duration],
            )
            for it in self.lines
            if it.phase != "none" or any(n.role != "ignore" or n.duration for n in it.numbers)
        ]
        return self.placing, lines, [it.source for it in self.curves], self.is_sure


def work_of(split: str) -> Split:
    """Return a split as series and phases have it, for which a test is an evaluation."""
    return "train" if split == "train" else "eval"
