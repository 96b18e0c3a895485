"""The few DataFrames that every loader fills. Nothing after the loaders knows a format.

Rows are in file order. A missing number is NaN, never zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from wattline.data_loaders.mapping_rules import Role
from wattline.data_loaders.preview import Preview

# Why a GPU's readings are not the job's alone: other MIG slices, or other people's processes.
Sharing = Literal["mig", "shared"]
Outcome = Literal["running", "finished", "failed"]
ClockKind = Literal[
    "utc",  # epoch or zoned stamps: seconds since 1970 in UTC
    "local",  # stamps with no zone: seconds since 1970, read as if they were UTC
    "no_year",  # as "local", starting in PLACEHOLDER_YEAR
    "no_date",  # time of day: seconds since the first day's midnight
    "relative",  # seconds since some start, or since boot
    "none",  # no time: `time_s` counts each GPU's samples from 0, and is NaN for metrics
]
Split = Literal["train", "eval"]

BY_FILE_NAME = " file"  # ends the template of a table whose split only its name suggests
PLACEHOLDER_YEAR = 2000  # a leap year, so that 29 February parses

READINGS = (
    "power_w",
    "memory_mib",
    "utilization_pct",
    "temperature_c",
    "sm_clock_mhz",
    "throttle",  # NVML's bitmask of clock event reasons
    "energy_counter_j",
)
# Beside an averaged power_w, samples may have this. It serves only to correct the sensor's lag.
INSTANT_POWER = "instant_power_w"
HOST_PARTS = {"cpu": "CPU", "ram": "RAM"}

# samples:   time_s, gpu (text), and any of READINGS. Optional: host (text), and after_gap
#            (bool: the source declares a hole between this GPU's previous row and this one).
#            For the CPU or the RAM, `gpu` is one of HOST_PARTS, with a socket's number or the like
#            if there are several, as in "cpu 1". A table gives such rows apart, as host_samples.
# intervals: name, start_s, end_s, inferred (bool). The kind follows from the name.
# numbers:   what a training log holds. `mapping` makes its metrics from them.
# metrics:   `step` is the training step of the whole run: a counter that restarts each epoch is
#            made cumulative, and an evaluation has the step that training had reached. `line`
#            counts from 1.


def table_of(columns: dict[str, Any], **labels: Sequence[str]) -> pd.DataFrame:
    """Return a DataFrame of these arrays. A column in `labels` holds places among those texts.

    `pd.DataFrame(columns)` gives the same, but takes a sixth of the time that a small file does.
    """
    blocks = [
        (_labelled(values, tuple(labels[name])) if name in labels else values[None], np.array([at]))
        for at, (name, values) in enumerate(columns.items())
    ]
    rows, names = pd.RangeIndex(blocks[0][0].shape[-1]), _text_type(tuple(columns))[0].categories
    return cast(pd.DataFrame, create_dataframe_from_blocks(blocks, rows, names))


def table_of_rows(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> pd.DataFrame | None:
    cells = dict(zip(names, zip(*rows, strict=True), strict=False))
    labels = {name: it for name, it in cells.items() if isinstance(it[0], str)}
    columns = {it: np.arange(len(rows)) if it in labels else np.array(cells[it]) for it in cells}
    return table_of(columns, **labels) if rows else None


def _labelled(places: NDArray[np.integer], texts: tuple[str, ...]) -> "pd.Categorical[str]":
    dtype, codes = _text_type(texts)
    return pd.Categorical.from_codes(codes.take(places), dtype=dtype, validate=False)


@lru_cache(maxsize=64)
def _text_type(texts: tuple[str, ...]) -> "tuple[pd.CategoricalDtype[Any], NDArray[np.integer]]":
    """Return the type of a column of these texts, which may repeat, and the code of each."""
    column = pd.Categorical(texts, pd.Index(list(dict.fromkeys(texts)), dtype="object"))
    return column.dtype, column.codes


@dataclass(frozen=True)
class Fact:
    """A configuration dump, one dataset's statistics, or an event.

    config:  `values` is the flat {key: value}, and `text` names the dump.
    dataset: `values` has language, dictionary_types, sentences, tokens and unk_percent, and
             `text` is the dataset's path.
    event:   `values` has type ("checkpoint", "restart", "oom", "error" or "mark"), and `text`
             is the line or the marker's name. A TensorBoard restart also has purge_step.
    """

    kind: Literal["config", "dataset", "event"]
    text: str
    values: dict[str, Any]
    line: int
    time_s: float | None = None
    step: float | None = None


DurationKind = Literal[
    "per_step",  # the time of one training step
    "elapsed",  # the time since the statement before, or a running total
    "time",  # a bare `time`, which may be any of these
    "bar",  # a progress bar's elapsed time
]


class DurationId(NamedTuple):
    """One kind of duration that a file states."""

    kind: DurationKind
    label: str  # its key, as the file spells it
    split: Split | None  # the work that the file says was timed
    on_eval_line: bool  # its lines have eval values and no others


# For each kind, the columns seconds, line, step, epoch and time_s. A bar also has its count.
Durations = dict[DurationId, dict[str, NDArray[np.float64]]]


@dataclass
class Number:
    """One number of a template."""

    key: str  # what a mapping calls it: its place on the line, from "1", or a table's column
    unit: str = ""  # the first that it was printed with. Later ones are converted to this.
    has_decimals: bool = False  # some line spells it with a point or an exponent
    given: Role | None = None  # what the file's format, or a choice, says that it is
    span: tuple[int, int] = (0, 0)  # where it is in the template's example


@dataclass
class Template:
    """A kind of line: its text with {} for each number. A table is one template."""

    text: str
    numbers: list[Number] = field(default_factory=list)
    example: str = ""  # the first such line, without its stamp and logger name
    is_table: bool = False
    is_stated: bool = False  # Wattline wrote it, or the user's pattern picked its numbers
    stamp: str = ""  # that of the example


@dataclass
class Extracted:
    """The numbers in one more piece of a file, before anything says what they mean."""

    templates: list[Template]  # all of the file's so far
    by_row: dict[str, NDArray[Any]]  # see `mapping.numbers.ROW_COLUMNS`
    # By (template, -1), its rows. By (template, number), a table's rows that have that cell.
    rows: dict[tuple[int, int], NDArray[np.int64]]
    values: dict[tuple[int, int], NDArray[np.float64]]  # by (template, number)
    events: list[tuple[int, Fact]] = field(default_factory=list)  # each with its row
    clocks: dict[str, "SourceInfo"] = field(default_factory=dict)  # by style of stamp


class CurveRows(NamedTuple):
    """Points of some curves that come from the same rows of a file."""

    places: pd.DataFrame  # time_s, step, epoch and line
    values: pd.DataFrame  # a column for each curve, named by its place in `FileReading.curves`
    rank: int  # -1 if the rows name none
    group: str  # such as "class_3", or empty


@dataclass
class Tables:
    """The rows found in one more piece of a source."""

    samples: pd.DataFrame | None = None
    host_samples: pd.DataFrame | None = None
    intervals: pd.DataFrame | None = None
    numbers: Extracted | None = None
    metrics: list[CurveRows] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    durations: Durations = field(default_factory=dict)


@dataclass
class SourceNote:
    """Something skipped or assumed. A `warning` is also shown at the top of the run."""

    kind: Literal["skipped", "assumed", "warning"]
    text: str
    count: int = 0
    first_lines: list[int] = field(default_factory=list)


@dataclass
class GpuInfo:
    name: str | None = None
    uuid: str | None = None
    memory_total_mib: float | None = None
    power_limit_w: float | None = None
    used_by_job: bool = False  # if a file says this of any GPU, its other GPUs do not count
    mig: bool = False  # it is split into MIG slices, which all draw on this one reading
    # By process id, the first and the last of the GPU's readings at which it was listed.
    processes: dict[str, tuple[int, int]] = field(default_factory=dict)


@dataclass
class HostInfo:
    """What a source says of its CPU and RAM readings."""

    estimate: str = ""  # a sentence, if its tool only estimated them
    is_total: bool = False  # they cover a whole command, and their times are on no shared clock


@dataclass(frozen=True)
class OpenInterval:
    """A phase that has begun and not ended. `end_s` is as far as the source's data goes."""

    name: str
    start_s: float
    end_s: float
    inferred: bool


@dataclass
class CommandLifetime:
    """One start of a job's command on one host, as a recorder or a server saw it."""

    start_s: float
    end_s: float  # when it ended or, until then, when it was last seen alive
    ended: bool = False
    exit_code: int | None = None  # None if unknown. Death by signal N is 128 + N.
    host: str = ""
    job_key: str = ""  # such as "slurm-1234"; empty if the job has none
    attempt: str = ""  # the launcher's count of restarts, if it has one
    task: str = ""  # tells apart the commands that run side by side in one attempt
    pid: int = 0  # of the recorder; 0 if unknown
    outcome: Outcome | None = None  # a tracker's word for its state, where it has no exit code
    stopped: str | None = None  # why Slurm stopped it, such as "timed out"
    # GPUs by UUID, or else by index. Those that its processes used; None if nobody looked.
    used_gpus: list[str] | None = None
    possible_gpus: list[str] = field(default_factory=list)  # where it may have run unseen
    announced: list[str] = field(default_factory=list)  # the messages that need no server


@dataclass
class SourceInfo:
    """What is known of a source as a whole, so far. Its parser keeps it current."""

    format: str
    clock: ClockKind = "none"
    utc_offset_s: float | None = None  # the zone that the first zoned stamp was written in
    simulated: bool = False
    gpus: dict[tuple[str, str], GpuInfo] = field(default_factory=dict)  # by (host or "", gpu)
    host: HostInfo = field(default_factory=HostInfo)
    open_intervals: list[OpenInterval] = field(default_factory=list)
    # For each error whose line has no stamp, the time of the next that has; inf until one comes.
    stamps_after_errors: dict[int, float] = field(default_factory=dict)
    titles: dict[int, str] = field(default_factory=dict)  # by line; they may name a training
    commands: list[CommandLifetime] = field(default_factory=list)  # of the job, if it states them
    shared_gpus: dict[tuple[str, str], Sharing] = field(default_factory=dict)  # by (host, gpu)
    total_steps: int = 0  # of the latest training, if its trainer has stated them
    notes: dict[str, SourceNote] = field(default_factory=dict)  # by text
    preview: Preview = field(default_factory=Preview)

    def note(
        self,
        kind: Literal["skipped", "assumed", "warning"],
        text: str,
        lines: "list[int] | None" = None,
        count: int | None = None,
    ) -> None:
        """Record a note, adding `count` (by default, one for each of `lines`) to its total."""
        note = self.notes.setdefault(text, SourceNote(kind, text))
        note.count += len(lines or []) if count is None else count
        note.first_lines = sorted({*note.first_lines, *(lines or [])})[:5]

    @property
    def skipped_lines(self) -> int:
        return sum(note.count for note in self.notes.values() if note.kind == "skipped")
