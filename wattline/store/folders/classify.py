"""Says what a file in a folder is: a training log, a GPU log, a configuration or none of these.

Uploads, `wattline runs`, the watcher and the offer to split a run all ask here, so they agree.
"""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal

from wattline.analysis.files.source import ParsedTables, Source
from wattline.analysis.metrics.resume import starts_late
from wattline.analysis.scores.settings import Value, defining
from wattline.data_loaders.formats.config_file import OPTIONS_FILE, is_config_name
from wattline.data_loaders.names import direction
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.trackers.codecarbon import EMISSIONS
from wattline.data_loaders.trackers.stores import NO_RUNS, STORE_SUFFIXES, why_not_read
from wattline.recorder.files import HYDRA_CONFIG, is_wanted
from wattline.recorder.folder import JOB
from wattline.store.cache.tables import UnsavedEntry
from wattline.store.folders.contents import is_document, read_at, size_of, unpacked_head
from wattline.store.folders.names import job_of_output
from wattline.store.sources import read_source

SAMPLE_BYTES = 2**20
QUICK_SAMPLE_BYTES = 2**14
SMALL_BYTES = 2**16  # up to here, parsing a file takes little longer than parsing its start
EVENTS_HEAD_BYTES = 2**12
JOB_HEAD_BYTES = 2**16
DOCUMENT_BYTES = 64 * 2**20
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
_SCALAR_TAG = re.compile(rb"\x0a(?=([\x01-\x7f])([ -~\x80-\xff]+)\x15)")  # a tag, then a float
_STATED_ID = re.compile(r"(?<![\w/])(?:(?:slurm[_ ])?job[_ ]?id\W{1,4}|slurm-)(\d+)\b")
# As in `output_dir: runs/a` or `Saving the model to runs/a/last.pt`, but not `Loading runs/a`.
_WRITTEN = re.compile(
    r"(?:(?:sav|writ|logg)\w{0,4} (?:[\w ]{0,30} )?(?:to|in|at)"
    r"|(?<![a-z])(?:out|output|log|save|work|run|exp|experiment|results?)"
    r"[_ .-]?(?:dir|directory|folder|path))[\"':= ]+([^\s\"',;()]+)"
)
_CHECKPOINT = re.compile(
    r"(sav|resum|restor)(?:ed|ing) (?:[\w:]{1,12} ){0,6}[\"']?"
    r"((?=[\d./]*+[a-z])[\w.~=-]*+/[\w.~=/-]++|[\w.=-]{1,80}\.(?:pth?|ckpt)\b)"
)
_USUAL_NAME = re.compile(r"(^|/)(last|latest|best|model|checkpoint|ckpt|epoch|step|iter)[^/]*/?$")


# A host's log has the CPU's or the RAM's energy. An unknown file may be a log that cannot be read.
# A store is a tracker's that cannot be read.
Role = Literal["training", "gpu", "host", "store", "unknown", "config", "other"]
READINGS = frozenset({"gpu", "host"})
LOGS = READINGS | {"training"}
Read = Callable[[Path, ReadContext], Source | None]


@dataclass(frozen=True)
class FileFacts:
    """What a file is, and the little of its content that decides which run it belongs to."""

    role: Role = "unknown"
    has_power: bool = False  # true of GPU logs, and of training logs that hold power too
    has_metrics: bool = False
    first_step: float | None = None  # if it starts well into training, as after a resume
    curves: frozenset[str] = frozenset()  # the names of those that it starts with
    start_s: float | None = None  # of its readings, if it has a clock
    first_mean_w: float | None = None  # if it has totals of energy
    side_writer: bool = False  # TensorBoard made its folder, for `add_scalars` or `add_hparams`
    writes_to: frozenset[str] = frozenset()  # the paths that a scheduler's output names
    job_ids: frozenset[str] = frozenset()  # the scheduler's, that any other file states
    checkpoints: frozenset[str] = frozenset()  # the places where it keeps them
    settings: frozenset[tuple[str, Value]] = frozenset()  # see `defining`
    clockless: bool = False
    is_table: bool = False
    # The watcher tells by these whether a log was rewritten. They change as it grows.
    first_points: frozenset[str] = field(default=frozenset(), compare=False)  # of each series
    points: int = field(default=0, compare=False)  # in the longest series
    end_s: float | None = field(default=None, compare=False)  # of the part that was examined


def classify(path: Path, context: ReadContext, read: Read | None = None) -> FileFacts:
    """Return what a file is, for the rule that finds runs. `context` has its name in the folder.

    A file whose name says enough is not parsed, and of a long one only the start is. `read` may
    give the whole file, if the caller has parsed it or will need it.
    """
    name, base = context.path, PurePosixPath(context.path).name
    try:
        with path.open("rb") as file:
            if is_config_name(name):
                facts = FileFacts("other" if base == OPTIONS_FILE else "config")
            elif base == JOB or base.endswith(".wandb"):
                facts = FileFacts("training")
            elif base.endswith(STORE_SUFFIXES):  # one that can be read was replaced by its runs
                cause = why_not_read(path)
                is_store = cause != NO_RUNS and (cause or "mlflow" in base)
                facts = FileFacts("store" if is_store else "other")
            elif "tfevents" in name:
                facts = FileFacts("training", side_writer=_is_side_writer(file, name))
            elif whole := read and read(path, context):
                facts = _facts_of(whole.parsed, name, is_document(file, name))
            else:
                facts = examine(file, context, quick=True)
            if facts.role == "unknown" and base == EMISSIONS:
                facts = FileFacts("gpu")
            return _with_job(facts, file, name)
    except OSError:
        return FileFacts()  # reading its run reports the cause


def examine(file: BinaryIO, context: ReadContext, quick: bool = False) -> FileFacts:
    """Parse the start of a file, or else its end. Its role is unknown if it is no log, or not yet.

    With `quick`, the answer may rest on the file's first few lines alone.
    """
    name = context.path
    if name.endswith(STORE_SUFFIXES) or (is_config_name(name) and is_document(file, name)):
        return FileFacts()
    with tempfile.TemporaryDirectory(prefix="wattline-") as folder:
        path = Path(folder, "sample")
        for number, (sample, partial) in enumerate(_samples(file, name, quick)):
            path.write_bytes(sample)
            source = read_source(UnsavedEntry(Path(folder, str(number))), path, context, partial)
            if (facts := _facts_of(source.parsed, name, is_whole=not partial)).role in LOGS:
                return facts
    return FileFacts()


def worth_opening(names: Collection[str], most_files: int) -> Iterator[str]:
    """Yield the paths that may be logs, going by the names of their folders and their own.

    A subfolder with more than `most_files`, as many as a run can have, is a data set.
    """
    counts = Counter(name.rpartition("/")[0] for name in names if "/" in name)
    for name in names:
        path, is_crowded = Path(name), counts[name.rpartition("/")[0]] > most_files
        is_data = is_crowded and path.suffix not in CONSOLE_SUFFIXES
        in_reach = all(may_hold_logs(it, True) for it in path.parents[:-1])
        if in_reach and may_hold_logs(path, False) and not is_data:
            yield name


def may_hold_logs(path: Path, is_folder: bool) -> bool:
    """Says, from its name alone, whether a file or folder is worth opening."""
    parts = path.parts[-2:] if path.parent.name == HYDRA_CONFIG[0] else (path.name,)
    if is_folder:
        return path.name == HYDRA_CONFIG[0] or (is_wanted(parts) and path.name not in OTHER_FOLDERS)
    is_other = path.suffix.lower() in OTHER_SUFFIXES or path.name.endswith("~")
    return is_wanted(parts) and not is_other


def _samples(file: BinaryIO, name: str, quick: bool) -> Iterator[tuple[bytes, bool]]:
    """Yields the pieces of the file to parse, each with whether it is only a part of the file."""
    size = size_of(file)
    if head := unpacked_head(file, SAMPLE_BYTES):
        yield head, len(head) == SAMPLE_BYTES
    elif is_document(file, name):
        if size <= DOCUMENT_BYTES:
            yield read_at(file, 0, size), False
    else:
        if quick and size > SMALL_BYTES:
            yield read_at(file, 0, QUICK_SAMPLE_BYTES), True
        yield read_at(file, 0, SAMPLE_BYTES), True
        if size > SAMPLE_BYTES:  # training may begin after a long preamble
            yield read_at(file, size - SAMPLE_BYTES, SAMPLE_BYTES).partition(b"\n")[2], True


def _facts_of(parsed: ParsedTables, name: str, is_whole: bool) -> FileFacts:
    """`is_whole` says that it is a finished document."""
    all_series = parsed.series.values()
    has_steps = any(it.has("step") or it.has("epoch") for it in all_series)
    # Any table has numbers. Those of a training log have steps, or are a loss or a score.
    is_mapped = parsed.reading and parsed.reading.format_id
    has_metrics = has_steps or any(is_mapped or direction(it.name) for it in parsed.series)
    has_phases = parsed.intervals or parsed.info.open_intervals
    datasets = any(fact.kind == "dataset" for fact in parsed.facts)
    events = [fact.values.get("type") for fact in parsed.events]
    crashed = name.lower().endswith(CONSOLE_SUFFIXES) and ("error" in events or "oom" in events)
    has_job = parsed.info.commands or crashed
    is_log = has_metrics or parsed.devices or has_phases or datasets or has_job
    readings = [it for device in parsed.devices for it in device.values()]
    lengths = [*map(len, all_series), *map(len, readings)]
    # A document with one value of each metric holds settings or final results.
    if not is_log or (is_whole and max(lengths, default=0) == 1):
        return FileFacts()
    configs = [fact for fact in parsed.facts if fact.kind == "config"]
    means = [it for it in readings if it.is_mean]
    is_training = has_metrics or has_phases or not parsed.devices
    return FileFacts(
        "training" if is_training else "gpu" if parsed.gpus else "host",
        has_power=bool(parsed.gpus),
        has_metrics=has_metrics,
        first_step=_late_first_step(parsed),
        settings=defining({k: v for it in configs for k, v in it.values.items()}),
        curves=frozenset(f"{it.split} {it.name}" for it in parsed.series if is_training),
        start_s=readings[0].times_s[0] if readings and parsed.timed else None,
        first_mean_w=means[0].track.values[0] if means else None,
        clockless=parsed.info.clock == "none",
        is_table=bool(parsed.info.preview.columns),
        first_points=frozenset(
            repr((key.name, it.track.values[0], it.has("time_s") and it.keys("time_s")[0]))
            for key, it in parsed.series.items()
        ),
        points=max(lengths, default=0),
        end_s=span[1] if parsed.timed and (span := parsed.span_s) else None,
    )


def _is_side_writer(events: BinaryIO, name: str) -> bool:
    """`add_scalars` names a folder after its one tag, and `add_hparams` after the time."""
    head, folder = read_at(events, 0, EVENTS_HEAD_BYTES), PurePosixPath(name).parent.name
    tags = {
        tag.decode(errors="replace").replace("/", "_")
        for size, tag in _SCALAR_TAG.findall(head)
        if len(tag) == size[0]
    }
    for_scalars = len(tags) == 1 and folder.startswith(f"{min(tags)}_")
    return for_scalars or (b"_hparams_/" in head and bool(re.fullmatch(r"1\d{9}\.\d+", folder)))


def _with_job(facts: FileFacts, file: BinaryIO, name: str) -> FileFacts:
    """Add where a log keeps checkpoints, and a scheduler's output's paths or a log's job ids."""
    if not (job_of_output(name) or facts.role in ("training", "config")):
        return facts
    head = read_at(file, 0, JOB_HEAD_BYTES).decode(errors="replace").lower()
    facts = replace(facts, checkpoints=_checkpoint_places(head)) if facts.has_metrics else facts
    if job_of_output(name):
        return replace(facts, writes_to=frozenset(it.rstrip("./") for it in _WRITTEN.findall(head)))
    mentioned = "job" in head or "slurm" in head  # far quicker than the search
    return replace(facts, job_ids=frozenset(_STATED_ID.findall(head))) if mentioned else facts


def _late_first_step(parsed: ParsedTables) -> float | None:
    longest = max(parsed.series.values(), key=len, default=None)
    if longest is None or longest.step_key not in ("step", "epoch"):
        return None
    steps = longest.keys(longest.step_key)
    return float(steps[0]) if starts_late(steps, parsed.events) else None


def _checkpoint_places(head: str) -> frozenset[str]:
    """Return where a log saves checkpoints, or else resumes from: `ck/4` for `ck/4/last.pt`."""
    found = set(_CHECKPOINT.findall(head))
    paths = [path for verb, path in found if verb == "sav"] or [path for _, path in found]
    return frozenset(_USUAL_NAME.sub("", path.removeprefix("./")) + "/" for path in paths)
