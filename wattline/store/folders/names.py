"""Takes a path apart: which of its words name a run, and which settings do they state?"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import Any

from wattline.data_loaders.text.configs import scalar
from wattline.recorder.split_words import SPLIT_WORDS

VARIANT = "variant"  # the setting for the rest of a name, as `resnet` in `resnet/lr=0.1`
REPETITION = "repetition"

_ROTATED = re.compile(r"(.+\.[a-z]+)[._-](\d[\d._T-]*|old|bak)", re.IGNORECASE)
_CHECKPOINT = re.compile(r"(?<![^/])checkpoint-\d+/")
_OUTPUT = re.compile(r"(?:^slurm-|[_.-](?=\d{4}))(\d+(?:_\d+)?)\.(?:out|err)$")
_SPLITS = "|".join(SPLIT_WORDS)
_TASK = r"(?:(?:local|global|node)_?)?(?:rank|worker|proc|process|attempt)[_-]?\d+"
# Names such as `logs` and `gpu` say what is in a folder or a file, and not which run it is of.
_GENERIC_FOLDER = re.compile(
    rf"(?:(?:{_SPLITS}|inner|logs?|logging|logdir|tb|tf|tensorboard|tblogs?|tfevents|events|csv"
    r"|summary|summaries|scalars|metrics|results?|outputs?|out|err|stdout|stderr|runs|slurm|files"
    r"|lightning|checkpoints?|ckpts?|hydra|configs?|conf|gpus?|power|energy|monitor|monitoring|smi"
    rf"|nvidia|system|codecarbon|emissions|vis_data|wandb|{_TASK}|node[_-]?\d+"
    r"|(?:checkpoint|ckpt)[_-]\d+|rank)(?:[_. -]|$))+"
)
_GENERIC_WORD = re.compile(
    rf"(?<![a-z\d=])(?:{_SPLITS}|logs?|logger|out|outputs?|err|errors?|stdout|stderr|console|nohup"
    r"|main|debug|info|metrics?|history|results?|progress|scalars|events|summary|stats|markers"
    r"|trainer|state|slurm|job|config|configuration|hparams|hyperparameters|params|args|opt"
    r"|gpu\d*|gpus|power|energy|usage|nvidia|smi|dmon|dcgm|monitor|system|emissions|resumed?"
    r"|perf|rapl|turbostat"
    rf"|workerlog\.\d+|{_TASK}|(?:(?:eval|val|test)[_-])(?:epoch|step|iter)[_-]?\d+|rank)"
    r"(?![a-z\d=])| \(\d+\)",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"\d{4}[-_.]?[01]\d[-_.]?[0-3]\d(?:[t_ -]?\d\d(?:[-_:.]?\d\d){1,2})?(?!\d)"
    r"|\d\d[-_:]\d\d[-_:]\d\d|1\d{9}(?:\.\d+)?|[a-z]{3}\d\d_\d\d-\d\d-\d\d_[^_/]*",
    re.IGNORECASE,
)
_LAUNCH = re.compile(
    r"(?<![a-z\d])(?:(?:version|run|exp|trial|job|slurm)[_-]?)?\d+(?![a-z\d.])", re.IGNORECASE
)
# The number of a GPU, a host or a piece of a rotated GPU log. It follows a word such as `gpu`.
_PIECE = re.compile(
    r"(?:(?<=gpu)[_.-]\d\d?|(?:(?<=gpu)|(?<=gpus)|(?<=power)|(?<=smi)|(?<=dmon)|(?<=dcgm)|(?<=log))"
    r"[_.-]?0\d{2,}|[_.-]part[_-]?\d+)(?=\.[a-z])"
    r"|(?<![a-z])(?:node|host)[_-]?\d+"
)
_REPETITION = re.compile(
    rf"(?:(?:^|(?<!version)[ _-])(?:(?:run|exp|iter)[_-]?)?(\d{{1,3}})|({_TIME.pattern}))$",
    re.IGNORECASE,
)
_NUMBER = r"(?:\d+(?:[.p]\d+)?|\.\d+)(?:e-?\d+)?"
_KNOWN = (
    r"(?:learning|dropout)[_-]rate|batch[_-]?size|weight[_-]decay|power[_-]?(?:limit|cap)|lr|bs|bsz"
    r"|batch|wd|seed|dropout|momentum|warmup|epochs|layers|depth|width|hidden|dim|heads|rank|alpha"
    r"|beta|gamma|fold|cap|pl|trial|rep|repeat"
)
_GLUED = re.compile(
    rf"(?<![a-z\d])(?:({_KNOWN})[_-]?({_NUMBER})w?|([a-z]{{2,}})[_-]?(0\.\d+|\d(?:\.\d+)?e-\d+))"
    r"(?![a-z\d]|\.\d)",
    re.IGNORECASE,
)


def unrotated(name: str) -> str:
    """Return `train.log` for `train.log.1`, `train.log-20260131.gz` and the like."""
    name = name.removesuffix(".gz")
    match = _ROTATED.fullmatch(name)
    return match[1] if match else name


def outside_checkpoint(name: str) -> str:
    """Drop `checkpoint-N/`, since all checkpoints hold versions of one `trainer_state.json`."""
    return _CHECKPOINT.sub("", name)


def job_of_output(name: str) -> str | None:
    """Return `4101` for a scheduler's output such as `slurm-4101.out`, and None for other files."""
    found = _OUTPUT.search(name.rpartition("/")[2])
    return found[1] if found else None


def top_folder(names: Iterable[str]) -> str:
    """Return the one folder that holds all these files, or an empty name."""
    tops = {name.partition("/")[0] if "/" in name else "" for name in names}
    return tops.pop() if len(tops) == 1 else ""


def stem_of(name: str) -> str:
    """Return a file's name with no folder and no extension. `lr0.1` has no extension."""
    base = re.sub(r"(\.(?:log|out|txt|csv))[._-](?:\d[\d._T-]*|old|bak)$", r"\1", name)
    base = PurePosixPath(base.removesuffix(".gz")).name
    return re.sub(r"\.[A-Za-z][A-Za-z]*$", "", re.sub(r"\.[oe](\d{3,})$", r".\1", base))


@lru_cache(maxsize=2**14)
def folder_label(folder: str) -> str:
    """Return the part of a folder's name that can name a run. It is empty for `logs` or `train`."""
    folder = folder.lower()
    if _GENERIC_FOLDER.fullmatch(folder.lstrip(".")):
        return ""
    folder = re.sub(r"^(?:version|job|slurm)[_-](?=\d{3})", "", folder)  # a scheduler's job id
    return _tidied(without_split(folder))


def without_split(folder: str) -> str:
    """Return `a` for `a_train` and `a_val`, as a TensorBoard writer for each split makes."""
    return re.sub(r"(?<=[^/])[_-](?:train|val|valid|validation)$", "", folder)


def with_rank_as_setting(name: str) -> str:
    """Respell `rank8` so that it names a run, as LoRA's rank does, and not a process."""
    return re.sub(r"(?i)(?<![a-z])rank(?=[_-]?\d)", "dim", name)


def file_label(name: str) -> str:
    """Return the part of a file's name that can name a run: `lr0.1` for `gpu_lr0.1.csv`."""
    return "" if "tfevents" in name else _tidied(_GENERIC_WORD.sub("", stem_of(name).lower()))


def plain_label(folder_label: str) -> str:
    """Return the label that a file would have if it were named like this folder."""
    return _tidied(_GENERIC_WORD.sub("", folder_label))


def _tidied(label: str) -> str:
    return re.sub(r"[ _.-]{2,}|[ -]", "_", label).strip("_.")


def shortened(label: str) -> set[str]:
    """Return the label without each stretch of its words: `a_b_c` gives `a_c`, `b_c`, `a`, …"""
    words = label.split("_")
    stretches = combinations(range(len(words) + 1), 2)
    return {"_".join(words[:start] + words[end:]) for start, end in stretches} - {""}


def repetition_in(parts: Sequence[str]) -> tuple[tuple[str, ...], int | str]:
    """Return `("cloud", "vgg")` and 3 for `cloud/vgg_gpu_3`. A time can stand for the number."""
    last = re.sub(r"[ _.-]{2,}", "_", _GENERIC_WORD.sub("", "".join(parts[-1:]))).strip(" _.-")
    if not (match := _REPETITION.search(last)):
        return (), ""
    rest = (without_times(it).strip(" _.-") for it in (*parts[:-1], last[: match.start()]))
    return tuple(filter(None, rest)), match[2] or int(match[1])


def is_time(label: str) -> bool:
    return bool(_TIME.search(label)) and not re.search(r"[a-z]|\d", without_times(label))


def without_times(name: str) -> str:
    return _TIME.sub("", name)


def without_piece_number(name: str) -> str:
    """Return `gpu.csv` for `gpu-0002.csv`, `gpu_3.csv` and `gpu.part2.csv`, but keep `run_002`."""
    return _PIECE.sub("", name.lower())


def names_settings(label: str) -> bool:
    return "=" in label or bool(_GLUED.search(label))


def only_repeats(labels: Sequence[str]) -> bool:
    """Whether these names differ only in a seed or a launch number, as `seed1` and `seed2` do."""
    return set(settings_in(labels)) <= {"seed", "fold", "trial", "rep", "repeat"} and not any(
        _read_name(label)[1] for label in labels
    )


def settings_in(parts: Sequence[str]) -> dict[str, Any]:
    """Return the settings that names such as `lr=0.1,seed=2` and `bs32_lr0.1` state."""
    read = [_read_name(part) for part in parts]
    settings = {key: value for found, _ in read for key, value in found.items()}
    rest = "/".join(filter(None, (rest for _, rest in read)))
    return {VARIANT: rest} | settings if settings and rest else settings


def settings_of_paths(paths: Sequence[Path]) -> list[dict[str, Any]]:
    """Return the settings that each of some runs' paths states, in the names that differ."""
    whole = [path.resolve() for path in paths]
    parts = [[*it.parent.parts, it.name if it.is_dir() else stem_of(it.name)] for it in whole]
    return [settings_in([it for it in own if not all(it in p for p in parts)]) for own in parts]


def _read_name(name: str) -> tuple[dict[str, Any], str]:
    """Return a name's settings, and what is left of it without them and its launch number."""
    settings: dict[str, Any] = {}

    def take(match: re.Match[str]) -> str:
        number = (match[2] or match[4]).lower().replace("p", ".")
        settings[match[1] or match[3]] = int(number) if number.isdigit() else float(number)
        return ""

    rest, *values = without_times(re.sub(r"_run\d+$", "", name)).split("=")
    if values:
        rest, key = _last_key(rest)
        for number, text in enumerate(values, 1):
            value, next_key = _value_and_key(text) if number < len(values) else (text, "")
            value = value.strip("_,; -") if value[:1] != "-" else value.rstrip("_,; -")
            if tail := re.fullmatch(rf"(-?{_NUMBER})[_,-]([A-Za-z].*)", value):
                value, rest = tail[1], f"{rest}_{tail[2]}"
            settings[key.lstrip("+~")], key = scalar(value), next_key
        settings.pop("", None)
    rest = _LAUNCH.sub("", _GLUED.sub(take, rest))
    return settings, re.sub(r"[ _,.-]{2,}", "_", rest).strip(" _,.-")


def _last_key(text: str) -> tuple[str, str]:
    """Split `resnet_batch_size` into what comes before its key, and the key."""
    match = re.fullmatch(rf"(.*?)[_,-]({_KNOWN})|(.*\d|.*(?=,))[_,-](\D.*)", text)
    if re.fullmatch(_KNOWN, text) or not match:
        return "", text
    return match[1] or match[3] or "", match[2] or match[4]


def _value_and_key(text: str) -> tuple[str, str]:
    """Split `0.1_batch_size` or `adam,lr` into one setting's value and the next one's key."""
    for pattern in (r"(.*)[,; ](.*)", rf"(-?{_NUMBER})[_-](.*)", rf"(.*?)[_-]({_KNOWN})"):
        if match := re.fullmatch(pattern, text):
            return match[1], match[2]
    value, _, key = text.partition("_" if "_" in text else "-")
    return value, key
