"""The layout of a line: where its numbers are, and what the grammar took them to mean.

A shape is a line with each run of digits replaced by one `0`, and ids and plain sentences by `x0`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from wattline.data_loaders.tables import Per, Split

Span = tuple[int, int]
Style = Literal[
    "recorded", "utc", "local", "no_year", "no_date", "packed", "at_end", "since_1970", "seconds"
]
Event = Literal["checkpoint", "restart", "oom", "error", "ignored", "finish"]
CounterKind = Literal[
    "global",  # counts the whole run, whatever the epoch does
    "step",  # may or may not restart with each epoch
    "batch",  # counts one pass over the data
    "line",  # the lines have no counter, so they are counted themselves
    "bar",  # the lines have no counter, and take that of the progress bar above them
]
Kind = Literal[
    "blank",
    "noise",
    "metrics",  # certainly measurements
    "loose",  # measurements, unless the lines above show them to be best results or settings
    "weak",  # a lone number that is a measurement only among others
    "heading",  # says what the next lines are
    "entry",  # one `key: value` of a configuration
    "filler",  # a ruler, a bracket or an indented line: it ends no section
    "dump",  # a whole configuration on one line
    "statistics",  # of a dataset or, from nvidia-smi, of the machine
    "header",  # of a table
    "row",
]


@dataclass(frozen=True)
class StampSpans:
    style: Style
    span: Span
    from_library: bool = False  # glog and the like, which stamp only their own messages


@dataclass(frozen=True)
class ValueSpan:
    key: str
    span: Span
    key_span: Span | None = None  # set if the key has digits, which each line must supply
    split: Split | None = None
    split_stated: bool = True  # False if `split` is only a guess
    per: Per | None = None
    prefix: str = ""  # prefix and suffix tell apart series that share a key
    suffix: str = ""
    unit: str = ""  # of time or size
    scale: float = 1.0
    may_echo: bool = False  # it stands in a sentence, which may only repeat an earlier value
    last_batch_only: bool = False  # a running average, which is the result once a pass ends
    never_negative: bool = False
    is_tally: bool = False  # a bare whole number, which is a curve only on a line with a position


@dataclass(frozen=True, eq=False)
class LineLayout:
    kind: Kind = "noise"
    shape: str = ""  # the text that spans refer to. If empty, they refer to the line's bytes.
    body: int = 0  # where the text begins, after stamps, ranks and logger names
    format: str | None = None
    signatures: tuple[str, ...] = ()  # of the frameworks that this line shows the log to be from
    waits_for: str | None = None  # the signature of a framework with a rule for this line
    stamp: StampSpans | None = None
    rank: Span | None = None
    epoch: Span | None = None
    counter: Span | None = None
    total: Span | None = None
    bar: tuple[Span, Span] | None = None  # the count and total of a bar with no title
    subset: Span | None = None  # the name of the data that the values were measured on
    label: Span | None = None  # the words before the first metric, such as a class's name
    counter_kind: CounterKind = "step"
    counter_scale: float = 1.0  # 1000 for `step 2K`
    values: tuple[ValueSpan, ...] = ()
    per: Per | None = None
    sets_split: Split | None = None  # the split of later lines that name none
    default_split: Split = "train"
    phase: Split | Literal["none"] | None = None  # None means the same as the values' split
    begins: bool = False  # the phase starts at this line, rather than leading up to it
    redrawn: bool = False  # a progress bar, which repeats its values
    last_draw_only: bool = False
    follows_heading: bool = False  # a training line only right after an epoch's heading
    is_entry: bool = False  # it reads as `key: value`
    cells: tuple[Span, ...] = ()
    event: Event | None = None
    rename: Callable[[str], str] | None = None
    note: str | None = None
