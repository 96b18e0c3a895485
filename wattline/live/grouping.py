"""Which files of a watched folder make one run, by their names."""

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
    """`train.log` for `train.log.1`, `train.log-20260131.gz` and the like."""
    name = name.removesuffix(".gz")
    match = _ROTATED.fullmatch(name)
    return match[1] if match else name


def outside_checkpoint(name: str) -> str:
    """Each checkpoint's `trainer_state.json` is a later state of one file."""
    return _CHECKPOINT.sub("", name)


def run_folder(name: str, known: Container[str]) -> str:
    """The folder that is this file's run; empty for a file at the top."""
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
    """What files at the top share if they are one run, as `job-7.out` and `job-7.err` do."""
    return "tensorboard" if "tfevents" in name else PurePosixPath(unrotated(name)).stem
