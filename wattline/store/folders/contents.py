"""Decides whether a file in a folder of runs is a log, and what it holds."""

import csv
import gzip
import io
import json
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from wattline.analysis.files.source import ParsedTables
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.formats.config_file import OPTIONS_FILE, is_config_name
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping_rules import Format
from wattline.data_loaders.names import direction
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.trackers.codecarbon import EMISSIONS
from wattline.data_loaders.trackers.stores import NO_RUNS, STORE_SUFFIXES, why_not_read
from wattline.recorder.files import HYDRA_CONFIG, is_wanted
from wattline.recorder.folder import JOB
from wattline.store.cache.tables import CacheEntry
from wattline.store.folders.job_outputs import with_job_clues
from wattline.store.folders.keys import FileKind
from wattline.store.sources import read_source

SAMPLE_BYTES = 2**20
QUICK_SAMPLE_BYTES = 2**14
LATE_STEPS = 5  # a log starts late if its first step is this many of its strides from 0
CONTEXT_BYTES = 2**15
_NUMBER = re.compile(r"\s*[-+]?\.?\d[\d.,:/eET+-]*(?:\s|$)")
DOCUMENT_BYTES = 64 * 2**20
GZIP, ZIP = b"\x1f\x8b", b"PK"
# Code and settings can read like a log (`loss = 0.5`). The rest are not worth opening.
OTHER_SUFFIXES = frozenset(
    f".{suffix}"
    for group in (
        "py pyc pyi ipynb sh sbatch slurm c cc cpp h cu so js ts html css md rst tex patch diff",
        "toml ini cfg conf lock pid tmp swp part",
        "png jpg jpeg gif bmp tif tiff webp svg pdf mp3 mp4 wav flac",
        "npy npz pkl pickle parquet arrow tfrecord pb zip tar tgz xz bz2 zst",
    )
    for suffix in group.split()
)
CONSOLE_SUFFIXES = (".err", ".out", ".log")  # such a file counts for a traceback alone
OTHER_FOLDERS = frozenset({"node_modules", "site-packages"})


@dataclass(frozen=True)
class LogContent:
    gpus: bool
    training: bool
    first_points: frozenset[str]  # each series' first point
    points: int  # in the longest series
    clockless: bool = False
    is_table: bool = False
    restarts: int = 0  # how often training begins again
    total_points: int = 0
    curves: frozenset[str] = frozenset()
    marks_phases: bool = False
    late_first_step: float | None = None  # if it starts well into training, as after a resume


def may_hold_logs(path: Path, is_folder: bool) -> bool:
    """Says, from its name alone, whether a file or folder is worth opening."""
    parts = path.parts[-2:] if path.parent.name == HYDRA_CONFIG[0] else (path.name,)
    if is_folder:
        return path.name == HYDRA_CONFIG[0] or (is_wanted(parts) and path.name not in OTHER_FOLDERS)
    is_other = path.suffix.lower() in OTHER_SUFFIXES or path.name.endswith("~")
    return is_wanted(parts) and not is_other


def is_document(file: BinaryIO, name: str) -> bool:
    """Says whether a file can only be read whole: it is compressed, or one JSON document."""
    head = read_at(file, 0, SAMPLE_BYTES)
    first_line, ended, _ = head.lstrip().partition(b"\n")
    record = bool(ended) and first_line.rstrip().endswith(b"}")
    whole = name.lower().endswith((".yaml", ".yml") if record else (".yaml", ".yml", ".json"))
    return head.startswith((GZIP, ZIP)) or whole


def recognize(
    file: BinaryIO,
    name: str,
    limits: Limits,
    choices: Choices | None = None,
    quick: bool = False,
    formats: tuple[Format, ...] = (),
) -> LogContent | None:
    """Returns what a log holds, or None if the file is no log so far.

    With `quick`, the answer may be of the file's first few lines alone.
    """
    if name.endswith(STORE_SUFFIXES) or (is_config_name(name) and is_document(file, name)):
        return None
    context = ReadContext(name, choices or Choices(), limits, formats=formats)
    with tempfile.TemporaryDirectory(prefix="wattline-") as folder:
        path = Path(folder, "sample")
        for number, (sample, partial) in enumerate(_samples(file, name, quick)):
            path.write_bytes(sample)
            entry = CacheEntry(Path(folder, str(number)))
            source = read_source(entry, path, context, growing=partial)
            content = content_of(source.parsed, name)
            # A document with a single value of each kind holds settings or final results.
            if content and (partial or content.points != 1):
                return content
    return None


def starts_again(
    file: BinaryIO, offset: int, name: str, limits: Limits, formats: tuple[Format, ...]
) -> bool | None:
    """Says whether training begins anew after an offset. None until a metric follows it."""
    start = max(offset - CONTEXT_BYTES, 0)
    before = read_at(file, start, offset - start)
    if start:  # a table needs its header
        before = read_at(file, 0, CONTEXT_BYTES).partition(b"\n")[0] + before[before.find(b"\n") :]
    pieces = before, before + read_at(file, offset, SAMPLE_BYTES // 2)
    old, new = (recognize(io.BytesIO(it), name, limits, formats=formats) for it in pieces)
    if old is None or new is None:
        return False
    if new.restarts > old.restarts:
        return True
    return False if new.total_points > old.total_points else None


def continuation(header: bytes, unended: bytes, line: bytes) -> bytes | None:
    """Returns what joins a table to a line that is its next row, or None for any other line.

    `unended` is the table's last line, if that was cut short.
    """
    separator = max((b",", b";", b"\t"), key=header.count)
    names = _cells(header, separator)
    if len(names) < 2 or any(map(_NUMBER.match, names)):
        return None
    for joint, row in ((b"\n" if unended else b"", line), (b"", unended + line)):
        cells = _cells(row, separator)
        if len(cells) == len(names) and any(map(_NUMBER.match, cells)):
            return joint
    return None


def _cells(line: bytes, separator: bytes) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line.decode(errors="replace")], delimiter=separator.decode()), [])
    return []


def is_complete(document: BinaryIO) -> bool:
    """Says whether a JSON document is fully written. Compressed files are not checked."""
    content = read_at(document, 0, DOCUMENT_BYTES)
    with suppress(ValueError, RecursionError):
        return content.startswith((GZIP, ZIP)) or json.loads(content) is not None
    return False


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def size_of(file: BinaryIO) -> int:
    return file.seek(0, io.SEEK_END)


def unpacked_head(file: BinaryIO, size: int) -> bytes:
    """Returns a file's first bytes, unzipped; none if its gzip data is damaged or unfinished."""
    if read_at(file, 0, 2) != GZIP:
        return read_at(file, 0, size)
    file.seek(0)
    with suppress(EOFError, gzip.BadGzipFile, zlib.error):
        return gzip.GzipFile(fileobj=file, mode="rb").read(size)
    return b""


def _samples(file: BinaryIO, name: str, quick: bool) -> Iterator[tuple[bytes, bool]]:
    """Yields the pieces of the file to parse, each with whether it is only a part of the file."""
    size = size_of(file)
    if read_at(file, 0, 2) == GZIP:
        head = unpacked_head(file, SAMPLE_BYTES)
        yield head, len(head) == SAMPLE_BYTES
    elif is_document(file, name):
        if size <= DOCUMENT_BYTES:
            yield read_at(file, 0, size), False
    else:
        if quick and size > QUICK_SAMPLE_BYTES:
            yield read_at(file, 0, QUICK_SAMPLE_BYTES), True
        yield read_at(file, 0, SAMPLE_BYTES), True
        if size > SAMPLE_BYTES:  # training may begin after a long preamble
            yield read_at(file, size - SAMPLE_BYTES, SAMPLE_BYTES).partition(b"\n")[2], True


def content_of(parsed: ParsedTables, name: str) -> LogContent | None:
    # Any table has numbers. Those of a training log have steps, or are a loss or a score.
    is_mapped = parsed.reading and parsed.reading.format_id
    training = any(
        is_mapped or direction(identity.name) or series.has("step") or series.has("epoch")
        for identity, series in parsed.series.items()
    )
    phases = parsed.intervals or parsed.info.open_intervals
    datasets = any(fact.kind == "dataset" for fact in parsed.facts)
    crashed = name.lower().endswith(CONSOLE_SUFFIXES) and any(
        fact.values.get("type") in ("error", "oom") for fact in parsed.events
    )
    if not (training or parsed.gpus or phases or datasets or parsed.commands or crashed):
        return None
    first_points = frozenset(
        repr(
            (
                identity.name,
                series.track.values[0],
                series.has("time_s") and series.keys("time_s")[0],
            )
        )
        for identity, series in parsed.series.items()
    )
    lengths = [len(series) for series in parsed.series.values()]
    lengths += [len(readings) for gpu in parsed.gpus.values() for readings in gpu.values()]
    steps = [series.keys("step") for series in parsed.series.values() if series.has("step")]
    steps += [series.keys("epoch") for series in parsed.series.values() if series.has("epoch")]
    restarts = sum(fact.values.get("type") == "restart" for fact in parsed.events)
    return LogContent(
        bool(parsed.gpus),
        training,
        first_points,
        max(lengths, default=0),
        clockless=parsed.info.clock == "none",
        is_table=bool(parsed.info.preview.columns),
        restarts=restarts + sum(int((each[1:] < each[:-1]).sum()) for each in steps),
        total_points=sum(lengths),
        curves=frozenset(f"{each.split} {each.name}" for each in parsed.series),
        marks_phases=bool(phases),
        late_first_step=_late_first_step(parsed),
    )


def _late_first_step(parsed: ParsedTables) -> float | None:
    longest = max(parsed.series.values(), key=len, default=None)
    if longest is None or len(longest) < 2 or longest.step_key not in ("step", "epoch"):
        return None
    first, second = longest.keys(longest.step_key)[:2].tolist()
    return float(first) if first > LATE_STEPS * (second - first) > 0 else None


EVENTS_HEAD_BYTES = 4096
_SCALAR_TAG = re.compile(rb"\x0a(?=([\x01-\x7f])([ -~\x80-\xff]+)\x15)")  # a tag, then a float


def kind_of(
    name: str,
    path: Path,
    limits: Limits,
    choices: Choices | None = None,
    formats: tuple[Format, ...] = (),
) -> FileKind:
    return with_job_clues(_kind_by_content(name, path, limits, choices, formats), name, path)


def _kind_by_content(
    name: str, path: Path, limits: Limits, choices: Choices | None, formats: tuple[Format, ...]
) -> FileKind:
    base = PurePosixPath(name).name
    if is_config_name(name):
        return FileKind("other" if base == OPTIONS_FILE else "config")
    if base == JOB or base.endswith(".wandb"):
        return FileKind("training")
    try:
        if base.endswith(STORE_SUFFIXES):  # one that could be read has been replaced by its runs
            cause = why_not_read(path)
            is_store = cause != NO_RUNS and (cause or "mlflow" in base)
            return FileKind("store" if is_store else "other")
        with path.open("rb") as file:
            if "tfevents" in name:
                return events_kind(name, file)
            content = recognize(file, name, limits, choices, quick=True, formats=formats)
        return FileKind("gpu") if base == EMISSIONS and not content else kind_from(content)
    except OSError:
        return FileKind("unknown")  # reading its run reports the cause


def kind_from(content: LogContent | None) -> FileKind:
    if content is None:
        return FileKind("unknown")
    if content.gpus and not (content.training or content.marks_phases):
        return FileKind("gpu", has_power=True)
    return FileKind("training", content.gpus, content.late_first_step, content.curves)


def events_kind(name: str, file: BinaryIO) -> FileKind:
    """`add_scalars` names a folder after its one tag, and `add_hparams` after the time."""
    head, folder = read_at(file, 0, EVENTS_HEAD_BYTES), PurePosixPath(name).parent.name
    tags = {
        tag.decode(errors="replace").replace("/", "_")
        for size, tag in _SCALAR_TAG.findall(head)
        if len(tag) == size[0]
    }
    for_scalars = len(tags) == 1 and folder.startswith(f"{min(tags)}_")
    for_hparams = b"_hparams_/" in head and bool(re.fullmatch(r"1\d{9}\.\d+", folder))
    return FileKind("training", side_writer=for_scalars or for_hparams)
