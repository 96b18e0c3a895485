"""What a key says about a duration, in text logs and tables alike."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattline.columns.arrays import Floats
from wattline.data_loaders.names import SPLIT_WORDS, words
from wattline.data_loaders.tables import DurationId, DurationKind, Durations, Split
from wattline.data_loaders.time_units import time_units_without

UNIT_S = time_units_without("ns")  # in a key, `ns` is more often a number of samples
_STEP = "(?:steps?|its?|iters?|iterations?|batch(?:es)?|updates?)"
_TIME = "(?:time|cost|duration)"
_RATE = re.compile(f"(?:speed )?(?:global )?{_STEP} (?:per )?(?:s|sec|second)|ups")
_PER_STEP = re.compile(
    f"(?:elapsed )?(?:{_STEP} {_TIME}|{_TIME} (?:per )?{_STEP})|step avg|dt"
    f"|(?:speed |time )?(?:per )?{_STEP} unit"
)
_SAYS_ELAPSED = {"runtime", "wall", "elapsed", "took", "taken", "used", "spent", "lapse", "total"}
_SAYS_TIME = {"time", "duration", "runtime", "wall", "elapsed", "took"}
_FILLERS = {"epoch", "per", "done", "finished", "complete", "completed", "in", "cost", "of", "this"}
_IGNORED = {"avg", "average", "mean", "the", "for", "is", "was"}


class DurationKey(NamedTuple):
    kind: DurationKind
    split: Split | None
    unit_s: float  # seconds in one unit of the number. 0 for a rate, in steps a second.

    def seconds(self, numbers: Floats) -> Floats:
        if self.unit_s:
            return numbers * self.unit_s
        return 1 / np.where(numbers > 1e-9, numbers, np.nan)


@lru_cache(maxsize=4096)
def read_duration_key(
    key: str, unit: str = "", beside_data_time: bool = False
) -> DurationKey | None:
    """What the number under a key measures, if it is a duration of training or evaluation.

    Only words that are known to leave the meaning alone may be in the key, so that the time to
    load data or save a checkpoint, and the time remaining, are passed over.
    """
    parts = words(f"{key} {unit}")
    split = next((SPLIT_WORDS[word] for word in parts if word in SPLIT_WORDS), None)
    parts = [word for word in parts if word not in SPLIT_WORDS and word not in _IGNORED]
    if _RATE.fullmatch(" ".join(parts)):
        return DurationKey("per_step", split, 0.0)
    units = [UNIT_S[word] for word in parts if word in UNIT_S]
    unit_s, rest = units[0] if units else 1.0, [word for word in parts if word not in UNIT_S]
    name = " ".join(rest)
    # As in `ms/batch`, where the unit comes first.
    per_unit = bool(units) and parts[-1] not in UNIT_S and _PER_STEP.fullmatch(f"{name} unit")
    if per_unit or _PER_STEP.fullmatch(name):
        return DurationKey("per_step", split, unit_s)
    if name == "time" and not split and (beside_data_time or unit_s < 1):
        return DurationKey("per_step", split, unit_s)
    if rest[-1:] == ["runtime"] and split:
        # Hugging Face's: `eval_NAME_runtime`, and a `train_runtime` that includes evaluation.
        return DurationKey("elapsed", "eval" if split == "eval" else None, unit_s)
    if not {*rest} <= _SAYS_TIME | _SAYS_ELAPSED | _FILLERS or not (units or {*rest} & _SAYS_TIME):
        return None
    return DurationKey("time" if name in ("time", "time cost") else "elapsed", split, unit_s)


def add_durations(
    found: Durations, identity: DurationId, columns: Mapping[str, Floats], rows: NDArray[np.intp]
) -> None:
    """Add these rows of the columns to `found`, unless their seconds are no duration."""
    rows = rows[(columns["seconds"][rows] >= 0) & (columns["seconds"][rows] < 1e8)]
    if len(rows):
        found[identity] = {name: column[rows] for name, column in columns.items()}
