"""Finds the files under a command's PATHs, and gives each its name within the run."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from wattline.recorder.split_words import SPLIT_WORDS

HYDRA_CONFIG = (".hydra", "config.yaml")  # the one hidden file that is wanted
MAX_PATH_BYTES = 900
MAX_PART_BYTES = 240
WEIGHT_SUFFIXES = frozenset(
    {
        *(".bin", ".ckpt", ".distcp", ".ggml", ".gguf", ".h5", ".keras", ".msgpack", ".onnx"),
        *(".pdiparams", ".pdmodel", ".pdopt", ".pdparams", ".pt", ".pth", ".safetensors"),
        ".tflite",
    }
)


def files_under(paths: Sequence[Path]) -> dict[str, Path]:
    """Maps a relative POSIX name to each file that `paths` name or hold.

    A file keeps its own name; a folder's files are named relative to it, without hidden files
    and model weights. Where names would collide, enclosing folders are put in front until they
    differ. A file reached twice is listed once. Raises FileNotFoundError for a missing path.
    """
    bases, groups = [], []  # for each path: its files, and the folder that they are named from
    seen: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist.")
        # Not resolve(): a link keeps the name that the user knows it by.
        root = Path(os.path.normpath(path.absolute()))
        files = []
        for file in _walk(root) if root.is_dir() else [root]:
            if (real := file.resolve()) not in seen:
                seen.add(real)
                files.append(file)
        base = root if root.is_dir() else root.parent
        # TensorBoard's files tell training from evaluation by their folder alone.
        if base.name.lower() in SPLIT_WORDS and any("tfevents" in file.name for file in files):
            base = base.parent
        bases.append(base)
        groups.append(files)
    while True:
        named = [
            {usable_name(file.relative_to(base).parts): file for file in files}
            for base, files in zip(bases, groups, strict=True)
        ]
        if not (movable := [at for at in _colliding(named) if bases[at] != bases[at].parent]):
            return {name: file for own in named for name, file in own.items()}
        for at in movable:
            bases[at] = bases[at].parent


def is_wanted(parts: Sequence[str]) -> bool:
    """Whether a file at this path may be a log: not hidden, and no model weights."""
    if tuple(parts[-2:]) == HYDRA_CONFIG:
        parts = [*parts[:-2], parts[-1]]
    return bool(parts) and not any(map(_is_hidden, parts)) and not _is_weights(Path(parts[-1]))


def usable_name(parts: Sequence[str]) -> str:
    """Joins a path's parts into a name that a run can store, however odd or long they are."""
    odd = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff" + (":]" if os.name == "nt" else "]")
    name = "/".join(_shortened(re.sub(odd, "_", part)) for part in parts)
    return name if len(name.encode()) <= MAX_PATH_BYTES else _shortened(name.replace("/", "_"))


def _shortened(part: str) -> str:
    """Keeps both ends of a long name, around a checksum that keeps it distinct."""
    if len(part.encode()) <= MAX_PART_BYTES:
        return part
    return f"{part[:25]}-{zlib.crc32(part.encode()):08x}-{part[-25:]}"


def _colliding(groups: Sequence[dict[str, Path]]) -> set[int]:
    """Returns the places of the groups that use a name which is another's file."""
    files = [(at, Path(name.casefold())) for at, names in enumerate(groups) for name in names]
    users = defaultdict(set)
    for at, file in files:
        for path in (file, *file.parents):
            users[path].add(at)
    return {at for _, file in files if len(users[file]) > 1 for at in users[file]}


def _walk(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(n for n in subfolders if not _is_hidden(n) or n == HYDRA_CONFIG[0])
        for name in sorted(names):
            file = Path(folder, name)
            in_hydra = file.parent.name == HYDRA_CONFIG[0]
            if is_wanted(file.parts[-2:] if in_hydra else [name]) and file.is_file():
                yield file


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__pycache__", "__MACOSX", "Icon\r")


def _is_weights(file: Path) -> bool:
    suffix = file.suffix.lower()
    # TensorFlow shards its checkpoints as model.ckpt.data-00000-of-00001.
    return suffix in WEIGHT_SUFFIXES or (suffix.startswith(".data-") and "-of-" in suffix)
