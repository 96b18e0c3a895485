"""Names the rows of a heat map of GPUs in the few characters that the margin holds."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

MAX_CHARS = 7
MAX_NAMED_MACHINES = 16
MAX_NAMED_GPUS = 8


def heat_ticks(gpus: Sequence[tuple[str, str]]) -> dict[int, str]:
    """Labels by row: each machine's first row, or every few GPUs if there is one machine.

    `gpus` has each row's host or file, and its index.
    """
    firsts = [row for row, gpu in enumerate(gpus) if row == 0 or gpu[0] != gpus[row - 1][0]]
    if len(firsts) == 1:
        rows = range(0, len(gpus), -(-len(gpus) // MAX_NAMED_GPUS))
        return {row: _shortened(f"GPU {gpus[row][1]}") for row in rows}
    names = _what_differs([gpus[row][0] for row in firsts])
    ticks = list(zip(firsts, names, strict=True))
    return dict(ticks[:: -(-len(ticks) // MAX_NAMED_MACHINES)])


def _what_differs(names: list[str]) -> list[str]:
    """Drops the words that all the names share: `logs/node3/gpu.csv` becomes `node3`."""
    words = [re.findall(r"[^\W_]+", name) for name in names]
    shared = set.intersection(*map(set, words))
    short = ["-".join(word for word in each if word not in shared) for each in words]
    stems = [PurePosixPath(name).stem for name in names]
    if len(set(stems)) == len(names) and max(map(len, stems)) <= MAX_CHARS:
        return stems
    return [_shortened(part or stem) for part, stem in zip(short, stems, strict=True)]


def _shortened(name: str) -> str:
    return name if len(name) <= MAX_CHARS else f"{name[:2]}…{name[3 - MAX_CHARS :]}"
