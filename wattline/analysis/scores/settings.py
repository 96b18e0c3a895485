"""Compares the configurations of many runs, and tells settings from seeds and bookkeeping."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from wattline.analysis.kinds import spaced_words

Value = int | float | str
Settings = Mapping[str, Value]
Role = Literal["seed", "bookkeeping", "perhaps bookkeeping", "setting"]

GPU_MODEL, POWER_LIMIT = "GPU model", "Power limit (W)"

# These match a key's words, in lower case and joined by spaces.
_SEED = re.compile(
    r"\b(\w*seeds?( \w+)?|random state|rng( key| state)?)$|^(trial|repeat|repetition|replicate)$"
)
_BOOKKEEPING = re.compile(
    r"^(hydra|wandb|mlflow|comet|neptune|slurm|git)\b"
    r"|\b(out|output|outputs|log|logs|logging|save|saving|work|working|run|exp|experiment|result"
    r"|results|tb|tensorboard|cache|tmp|temp|default root) ?(dir|directory|folder|path|file|root)$"
    r"|\b(checkpoints?|ckpt|snapshots?) ?(dir|directory|folder|root)$"
    r"|\b(run|exp|experiment|job|trial|sweep|session) ?(name|id|uuid|number|num|index|idx)$"
    r"|\b(host|hostname|host name|node name|pid|port|master addr|dist url|cwd|uuid|timestamp"
    r"|(start|end|launch|creation) (time|date)|(created|started|ended|finished) at"
    r"|(local|global|node) rank|(gpu|device) (id|index)|argv|cmdline)$"
    r"|^(out|output|date|datetime|user|username|notes?|comment|description|command|cmd)$"
)
_PERHAPS = re.compile(
    r"(dir|directory|folder|path|file|root|url|uri|name|prefix|suffix)$"
    r"|\b(id|tags?|time|node|version|device|gpu|run|exp|experiment|checkpoint|ckpt|resume|save)$"
)
_NAMES_AN_INPUT = re.compile(
    r"\b(model|dataset|data|task|optimizer|optim|scheduler|loss|net|network|arch|backbone|encoder"
    r"|tokenizer|env|config) (name|id)\b|\bpretrained\b"
)
_OF_ONE_JOB = re.compile(r"(?i)step|epoch|iter|time|hours|resum|job|part|attempt|worker")
_PATH_OR_TIME = re.compile(r"^(/|\./|~/|[A-Za-z]:\\|\w+://)|\d{4}-?\d\d-?\d\d[T_ /-]\d\d")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def comparable(value: Any) -> Value:
    """Return a value in one spelling, so that `1e-3` from one file equals 0.001 from another."""
    if isinstance(value, str):
        if _NUMBER.fullmatch(value) and len(value) < 25 and math.isfinite(float(value)):
            return int(value) if value.lstrip("+-").isdigit() else float(value)
        return {"True": "true", "False": "false", "None": "null"}.get(value, value)
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300:
        return value
    return json.dumps(value, default=str, ensure_ascii=False)


def written(value: Value) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


@lru_cache(maxsize=2**14)
def natural_order(value: Value) -> tuple[bool, float, list[str]]:
    """Return a sort key that puts numbers first, by size, and `BERT-2` before `BERT-11`."""
    if not isinstance(value, str):
        return False, value, []
    pieces = re.split(r"(\d+(?:\.\d+)?(?:e-\d+)?)", value.casefold(), flags=re.ASCII)
    pieces[1::2] = [f"{float(number):040.15f}" for number in pieces[1::2]]
    return True, 0, pieces


@lru_cache(maxsize=2**14)
def role_of(key: str) -> Role:
    """Return what a configuration key is, going by its name alone."""
    words = spaced_words(key)
    if _BOOKKEEPING.search(words):
        return "bookkeeping"
    if _SEED.search(words):
        return "seed"
    perhaps = _PERHAPS.search(words) and not _NAMES_AN_INPUT.search(words)
    return "perhaps bookkeeping" if perhaps else "setting"


def defining(config: Mapping[str, Any]) -> frozenset[tuple[str, Value]]:
    """Return the seeds and numeric settings, which a resumed job shares with the one before it."""
    values = {k: comparable(v) for k, v in config.items() if not _OF_ONE_JOB.search(k)}
    kept = (key for key, value in values.items() if not isinstance(value, str))
    return frozenset((key, values[key]) for key in kept if role_of(key) in ("seed", "setting"))


def differing_keys(runs: Sequence[Settings]) -> list[str]:
    """Return the keys that differ between the runs, or that only some have, in order."""
    keys: dict[str, Value] = {}
    same = set(runs[0].items()) if runs else set()
    for settings in runs:
        keys.update(settings)
        if not same <= settings.items():
            same &= settings.items()
    return [key for key, value in keys.items() if (key, value) not in same]


def bookkeeping_keys(runs: Sequence[Settings], differing: Collection[str]) -> list[str]:
    """Return the keys that differ between runs without making them different experiments.

    Seeds and output folders are such keys. A path or a name is unclear: `data_path` can choose the
    data set, or just lie in each job's own folder. It counts as bookkeeping if every run has its
    own value, and other settings tell the runs apart.
    """
    sure = {key for key in differing if role_of(key) in ("seed", "bookkeeping")}
    labels = {key for key in differing if key not in sure and _labels_each_run(key, runs)}
    if labels:
        rest = [k for k in differing if k not in labels and role_of(k) != "bookkeeping"]
        holders = [settings for settings in runs if not labels.isdisjoint(settings)]
        sizes = Counter(tuple(map(settings.get, rest)) for settings in holders).values()
        repeats_of_a_grid = len(sizes) > 1 and min(sizes) == max(sizes)
        if 2 * len(sizes) <= len(holders) and not repeats_of_a_grid:
            labels = set()
    return [key for key in differing if key in sure or key in labels]


def _labels_each_run(key: str, runs: Sequence[Settings]) -> bool:
    """Whether a key may be a name, path or date, and has another value in every run."""
    first = next(settings[key] for settings in runs if key in settings)
    if role_of(key) == "setting" and not (isinstance(first, str) and _PATH_OR_TIME.search(first)):
        return False
    values = [settings[key] for settings in runs if key in settings]
    return len(set(values)) == len(values) > 1 and not isinstance(first, float)
