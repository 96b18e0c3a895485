"""Looks into a file just enough to tell the rule what kind of file it is."""

import re
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.formats.config_file import OPTIONS_FILE, is_config_name
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping_rules import Format
from wattline.data_loaders.trackers.codecarbon import EMISSIONS
from wattline.data_loaders.trackers.stores import NO_RUNS, STORE_SUFFIXES, why_not_read
from wattline.recorder.folder import JOB
from wattline.store.finding.job_outputs import with_job_clues
from wattline.store.finding.keys import FileKind
from wattline.store.recognition import LogContent, read_at, recognize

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
