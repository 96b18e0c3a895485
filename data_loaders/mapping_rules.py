"""A mapping: what a user, or a framework's preset, says about a log's lines and numbers.

Whatever a rule leaves at None is guessed. Only rules are stored, never guesses.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, TypeVar

from wattline.data_loaders.errors import LoadError

MAX_NAME_CHARS = 80
DIRECTIONS = {"higher": 1, "lower": -1, "neither": 0}

Per = Literal["step", "epoch"]
Role = Literal[
    "curve",
    "step",
    "epoch",
    "total",  # the steps in an epoch, as in `400/1250`
    "batch",  # an evaluation's count of its own batches
    "time",  # in seconds
    "duration",
    "rank",
    "group",  # such as a class: each of its values gets curves of its own
    "ignore",
]
DataSplit = Literal["train", "eval", "test"]  # a series of the test set has the split "eval"
Better = Literal["higher", "lower", "neither"]
Values = Literal[
    "points",  # each line is a point of a curve
    "result",  # printed once after training, and so no point of a curve
    "mean",  # batches: their mean is one point
    "last",  # running averages: the last of each pass is one point
    "finished",  # as "last", but only if the pass has reached its total
    "not negative",  # as "points", where a negative number stands for no value
]
Divide = Literal["none", "heading", "line above", "place", "stage"]
Heading = Literal["none", "train", "eval", "test", "best", "finished"]
Steps = Literal["printed", "count lines", "bar above"]
Phase = Literal["train", "eval", "none", "train starts", "eval starts"]
Resets = Literal["new training", "resume"]


@dataclass(frozen=True)
class NumberRule:
    role: Role | None = None
    name: str | None = None  # curves with the same name, split and `per` are joined
    split: DataSplit | None = None  # if it differs from its line's
    per: Per | None = None
    better: Better | None = None
    main: bool | None = None
    values: Values | None = None  # if it differs from its line's

    def __post_init__(self) -> None:
        if self.name is not None:
            check_name(self.name)


@dataclass(frozen=True)
class LineRule:
    line: str  # a template, with {} for each number. In a preset, a regular expression.
    part: str = ""  # of a divided template. A rule with none holds for all the parts.
    split: DataSplit | Literal["ignore"] | None = None
    divide: Divide | None = None
    values: Values | None = None
    per: Per | None = None
    steps: Steps | None = None
    ends_epoch: bool | None = None  # the epoch's other lines come above this one
    heading: Heading | None = None  # what it says of the lines below it
    phase: Phase | None = None  # the work that it reports, if that is not its split's
    # By `Number.key`: the place on the line, from "1", or a table's column.
    # In a preset, by a regular expression for the number's label.
    numbers: dict[str, NumberRule] = field(default_factory=dict)
    checked: bool = True  # False while the user has changed it and not yet confirmed it


@dataclass(frozen=True)
class Mapping:
    lines: tuple[LineRule, ...] = ()
    resets: Resets | None = None  # what it means when the step or the epoch goes back

    def __bool__(self) -> bool:
        return bool(self.lines or self.resets)


@dataclass(frozen=True)
class Format:
    """A remembered mapping, which later logs of the same kind are read by."""

    id: str
    mapping: Mapping
    # What its logs are recognised by: the marks of the templates that were drawn or mapped in the
    # first of them. They never change, so a log that has matched once always does.
    marks: tuple[str, ...] = ()
    name: str = ""  # of that first log
    forgotten_at: float | None = None  # it can be brought back for a while


_Rule = TypeVar("_Rule", NumberRule, LineRule)


def template_key(text: str) -> str:
    """Return what a template is known by, which leaves out padding and closing marks."""
    return "".join(text.split()).replace("{}.", "{}").rstrip("])|.,;")


def overlaid(under: _Rule, over: _Rule) -> _Rule:
    """Return `under` with all that `over` says put on top."""
    said: dict[str, Any] = {it.name: getattr(over, it.name) for it in fields(over)}
    if isinstance(under, LineRule):
        both = {
            key: overlaid(under.numbers.get(key, it), it) for key, it in said["numbers"].items()
        }
        said["numbers"] = under.numbers | both
    return replace(under, **{name: value for name, value in said.items() if value is not None})


def combined(mappings: Iterable[Mapping]) -> Mapping:
    """Return one mapping with a rule for each template and part. Later mappings win."""
    lines: dict[tuple[str, str], LineRule] = {}
    resets = None
    for mapping in mappings:
        resets = mapping.resets or resets
        for rule in mapping.lines:
            key = template_key(rule.line), rule.part
            old = lines.get(key, rule)
            lines[key] = replace(overlaid(old, rule), checked=old.checked or rule.checked)
    return Mapping(tuple(lines.values()), resets)


def check_name(name: str) -> None:
    if not name.strip() or len(name) > MAX_NAME_CHARS or not name.isprintable():
        raise LoadError(f"A series' name must have 1 to {MAX_NAME_CHARS} printable characters.")
