"""Decides from their names which files of a watched folder make one run."""

import re
from collections.abc import Container
from pathlib import PurePosixPath

_ROTATED = re.compile(r"(.+\.[a-z]+)[._-](\d[\d._T-]*|old|bak)", re.IGNORECASE)
_CHECKPOINT = re.compile(r"(?<![^/])checkpoint-\d+/")
# A folder that a framework or a sweep makes for one launch.
_LAUNCH = re.compile(
    r"(version|run|exp|seed|trial|fold|job)[_-]?\d.*|\d+|.*(\d\d[-_:]\d\d[-_:]\d\d|\d{8}).*",
    re.IGNORECASE,
)


def unrotated(name: str) -> str:
    """Returns `train.log` for `train.log.1`, `train.log-20260131.gz` and the like."""
    name = name.removesuffix(".gz")
    match = _ROTATED.fullmatch(name)
    return match[1] if match else name


def outside_checkpoint(name: str) -> str:
    """Drops `checkpoint-N/`, since all checkpoints hold versions of one `trainer_state.json`."""
    return _CHECKPOINT.sub("", name)


def run_folder(name: str, known: Container[str]) -> str:
    """Returns the folder whose run this file belongs to, or an empty name for a top-level file."""
    parts = PurePosixPath(outside_checkpoint(name)).parts[:-1]
    if len(parts) == 1 and parts[0] in ("train", "validation") and "tfevents" in name:
        return ""  # the watched folder is itself one TensorBoard run
    folders = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
    launches = [
        folder for folder, part in zip(folders, parts, strict=True) if _LAUNCH.fullmatch(part)
    ]
    enclosing = [folder for folder in folders if folder in known]
    return next(iter([*enclosing[::-1], *launches[::-1], *folders]), "")


def loose_stem(name: str) -> str:
    """Returns the name that top-level files of one run share, as `job-7` for `job-7.err`."""
    return "tensorboard" if "tfevents" in name else PurePosixPath(unrotated(name)).stem
