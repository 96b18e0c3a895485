"""A Weights & Biases `.wandb` file: the library's own messages, in LevelDB's log format.

The library decodes the messages. It no longer has a Python reader for the blocks around them.
"""

import json
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.names import role_of
from wattline.data_loaders.tables import Outcome
from wattline.data_loaders.trackers.tracked_run import TrackedRun
from wattline.recorder.folder import JOB, numbered
from wattline.recorder.job_file import job_line

MAGIC = b":W&B"
NEEDS_EXTRA = "Reading a .wandb file needs the wandb extra: pip install 'wattline[wandb]'."
_FILE_HEADER_BYTES, _BLOCK_BYTES = 7, 32_768
_CHUNK = struct.Struct("<IHB")  # checksum, length, type
_WHOLE, _FIRST, _LAST = 1, 2, 4
_AMOUNT = re.compile(r"sample|example|image|token|frame|time|sec|flop", re.I)  # which is no step


def wandb_runs(paths: Sequence[Path]) -> list[TrackedRun]:
    """Return the runs in the `.wandb` files of one run id, given in the order they were written.

    Each file is one attempt of a resumed run. Two projects may use the same id, and give two runs.
    """
    runs: dict[str, tuple[TrackedRun, list[_RunReader]]] = {}
    errors = []
    for path in paths:
        try:
            reader = _read(path)
        except LoadError as error:
            errors.append(error)
            continue
        run, earlier = runs.setdefault(reader.project, (TrackedRun((reader.name,)), []))
        run.project = "" if reader.project == "uncategorized" else reader.project
        if earlier:
            reader.go_on_from(earlier[-1])
        earlier.append(reader)
        run.files |= {numbered(name, len(earlier)): it for name, it in reader.run().files.items()}
    if not runs:
        raise errors[0]
    for number, cause in enumerate(errors, len(paths) - len(errors) + 1):
        run.files[numbered(JOB, number)] = job_line("unreadable", 0, cause=str(cause))
    return [run for run, _ in runs.values()]


def _read(path: Path) -> "_RunReader":
    try:
        from google.protobuf.message import DecodeError
        from wandb.proto.wandb_internal_pb2 import Record
    except ImportError:
        raise LoadError(NEEDS_EXTRA) from None
    reader = _RunReader()
    try:
        for message in _messages(path):
            reader.read(Record.FromString(message))
    except (DecodeError, ValueError, TypeError) as error:
        raise LoadError(f"The .wandb file is damaged: {error}.") from None
    if not reader.name:
        raise LoadError("The .wandb file is cut off before its run begins.")
    return reader


def _messages(path: Path) -> Iterator[bytes]:
    """Yield each whole message. The last may be cut off, if the run was killed or still runs."""
    pieces: list[bytes] = []
    with path.open("rb") as file:
        at = _FILE_HEADER_BYTES
        while block := file.read(_BLOCK_BYTES):
            while at + _CHUNK.size <= len(block):
                checksum, length, kind = _CHUNK.unpack_from(block, at)
                piece, at = block[at + _CHUNK.size :][:length], at + _CHUNK.size + length
                if not (kind or checksum) or (len(piece) < length and len(block) < _BLOCK_BYTES):
                    break  # padding, or the end
                if zlib.crc32(bytes([kind]) + piece) != checksum:
                    raise ValueError(f"a checksum before byte {file.tell():,} is wrong")
                pieces = [piece] if kind in (_WHOLE, _FIRST) else [*pieces, piece]
                if kind in (_WHOLE, _LAST):
                    yield b"".join(pieces)
            at = 0


class _RunReader:
    def __init__(self) -> None:
        self.name = self.project = ""
        self._config: dict[str, Any] = {}
        self._history: list[str] = []  # as JSON, which takes far less memory than objects
        self._axes: set[str] = set()  # the keys that `define_metric` plots others against
        self._uses: Counter[str] = Counter()  # the rows that have each key
        self._fractions: set[str] = set()  # the keys with a value that is no whole number
        self._steps = range(0)  # from its first row's `_step` to its last
        self._steps_before = 0
        self._readings: list[str] = []
        self._times_s: list[float] = []
        self._start_s: float | None = None
        self._end_s: float | None = None
        self._exit_code: int | None = None

    def read(self, record: Any) -> None:
        kind = record.WhichOneof("record_type")
        if kind == "run":
            self.name = record.run.display_name or self.name or record.run.run_id
            self.project = record.run.project or self.project
            self._start_s = self._start_s or _seconds(record.run.start_time)
        if kind in ("run", "config"):
            _update(self._config, (record.run if kind == "run" else record).config.update)
        elif kind == "history":
            row = _update({}, record.history.item)
            if record.history.HasField("step"):
                row["_step"] = record.history.step.num
            if isinstance(step := row.get("_step"), int):
                self._steps = range(self._steps.start if self._steps else step, step + 1)
            self._uses.update(row.keys())
            whole = {key for key, it in row.items() if isinstance(it, int | float) and not it % 1}
            self._fractions |= row.keys() - whole
            if isinstance(row.get("_timestamp"), float | int):
                self._times_s.append(row["_timestamp"])
            self._history.append(json.dumps(row))
        elif kind == "metric":
            self._axes.add(record.metric.step_metric)
        elif kind == "stats":
            items = (item for item in record.stats.item if item.key.startswith("gpu."))
            if row := {f"system.{item.key}": json.loads(item.value_json) for item in items}:
                self._times_s.append(time_s := _seconds(record.stats.timestamp))
                self._readings.append(json.dumps({"_wandb": True, "_timestamp": time_s} | row))
        elif kind == "exit":
            self._exit_code = record.exit.exit_code
            self._end_s = self._start_s and self._start_s + record.exit.runtime

    def go_on_from(self, earlier: "_RunReader") -> None:
        """Continue an earlier attempt's steps, since a run that is resumed offline starts from 0.

        Files that overlap in time are from several nodes of one attempt, and keep their steps.
        """
        follows = min(self._times_s, default=0) >= max(earlier._times_s, default=0)
        if follows and self._steps.start == 0:
            self._steps_before = earlier._steps_before + earlier._steps.stop

    def _rows(self) -> Iterator[str]:
        """Yield the history, with the counter that most rows are plotted against as its step."""
        axes = [key for key in sorted(self._axes - self._fractions) if not _AMOUNT.search(key)]
        main, step = max(axes, key=lambda key: self._uses[key], default=""), 0
        unknown = [key for key in axes if self._uses[key] and not role_of(key)]
        for row in map(json.loads, self._history):
            if main in unknown:
                row["_step"] = step = row.get(main, step)
            elif isinstance(row.get("_step"), int):
                row["_step"] += self._steps_before
            yield json.dumps({key: value for key, value in row.items() if key not in unknown})

    def run(self) -> TrackedRun:
        run = TrackedRun((self.name,))
        run.add_config({key: value for key, value in self._config.items() if key != "_wandb"})
        for name, lines in (("history.jsonl", [*self._rows()]), ("system.jsonl", self._readings)):
            if lines:
                run.files[name] = "\n".join([*lines, ""]).encode()
        outcome: Outcome | None = "running" if self._exit_code is None else None
        stated_s = self._start_s, self._end_s
        run.add_job(stated_s, self._times_s, bool(self._readings), outcome, self._exit_code)
        return run


def _update(values: dict[str, Any], items: Any) -> dict[str, Any]:
    for item in items:
        *outer, key = item.nested_key or [item.key]
        inner = values
        for name in outer:
            if not isinstance(inner.get(name), dict):
                inner[name] = {}
            inner = inner[name]
        inner[key] = json.loads(item.value_json)
    return values


def _seconds(stamp: Any) -> float:
    return float(stamp.seconds + stamp.nanos / 1e9)
