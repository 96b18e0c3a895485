"""The words by which a log's measurements are told from its settings and its prose."""

import re
from functools import lru_cache
from typing import NamedTuple

from wattline.data_loaders.known_metrics import metric_of_word
from wattline.data_loaders.names import (
    COEFFICIENT,
    EPOCH_KEYS,
    SPLIT_WORDS,
    STEP_KEYS,
    direction,
    metric_of,
    words,
)

MEMORY = re.compile(r"(?i)mem|rss|vram")
# Names of amounts of work, which are no steps; and of what may rise but is no such amount.
AMOUNT = re.compile(r"(?i)tok(?:en|s)|sample|example|image|frame|episodes|flop|flos|seen|consumed")
NO_AMOUNT = re.compile(r"(?i)mem|rss|ram\b|[kmg]i?b\b|per[\W_]|/s|[\W_]s(?:ec)?\b|size|len|time\b")
_POSITION = re.compile("|".join([*STEP_KEYS, *EPOCH_KEYS]))
_ABOUT_TRAINING = re.compile(r"top|rank|lr|learning|best|final|finished|stop\w*|results?|copypaste")
_PLAIN = re.compile(r"loss|acc|accuracy|reward|auc|avg|average|mean|total")
_SETTING = re.compile(
    r"weights?|scale|coeff?|coefficient|factor|thr|thresh|threshold|type|lambda|alpha|beta0?|gamma"
    r"|decay|smoothing|size|interval|freq|num|eps|epsilon|tol|tolerance|window|margin|seed|epochs"
    r"|lr|optimizer|momentum|dropout|dir|path|workers|batch|warmup|arch|dataset|device|model"
)
_TIMED = ("time", "seconds", "duration", "timer", "timing", "elapsed", "latency", "took")
# Read from right to left: key characters, a note in brackets, or a lone space.
_KEY_REVERSED = re.compile(
    r"(?:[\w@%+/.'-]|\)(?:[^()]|\)[^()]{0,9}\(){0,24}\(|:(?=\d+\.\d@)| (?![ .]|- ))*+"
)
_LEAD_IN = re.compile(
    r"(?i)\b(?:done|finished|completed?|with|results?|summary|took|got|info)\b ?|轮"
    r"|^ ?(?:\(.*\)|and|/?\w*/(?:s|sec|it|step|batch)) |(?-i:(?<= )is )"
)
_NAME_CELL = re.compile(r"[\w ]*[|│┃] *(\w[^|│┃]*?) *[|│┃] *")  # as in `| test_acc | 0.75 |`
_LINK = re.compile(
    r"(?i)(?: (?:so far|now|is|was|are|of|reached|reaches|equals?(?: to)?|c[ao]mes? to))+$"
)


class Key(NamedTuple):
    """The name just before a number: `val loss` in `| val loss = 0.5`."""

    text: str
    start: int  # in the words before the number
    explicit: bool  # a colon or an equals sign joins it to the number
    linked: bool = False  # a word such as `is` does


@lru_cache(maxsize=2**14)
def find_key(before: str) -> Key:
    """Return the key that the words before a number end with. Its text may be empty."""
    if cell := _NAME_CELL.fullmatch(before):
        return Key(cell[1], cell.start(1), True)
    head = before.rstrip(" \t[({'\"#`")
    explicit = head.endswith((":", "=", "\N{FULLWIDTH COLON}"))
    head = head.rstrip(":=\N{FULLWIDTH COLON} \t'\"")
    if link := _LINK.search(head[-24:]):
        head = head[: -len(link[0])]
    match = _KEY_REVERSED.match(head[:-101:-1])
    key = match[0][::-1] if match else ""
    if head[: len(head) - len(key)].endswith("=") and not key.startswith(" "):
        key = key.partition(" ")[2] or key  # its first word is the value of the key before
    key = _LEAD_IN.split(key)[-1].lstrip(" -.'/+%")
    if not any(map(str.isalpha, key)):
        key = ""
    return Key(key, len(head) - len(key), explicit, bool(link))


def matters(text: str) -> bool:
    """Whether some word may name a metric, a position or a split. Most prose has none."""
    return any(map(_word_matters, words(text)))


@lru_cache(maxsize=2**16)
def _word_matters(word: str) -> bool:
    bare = word.rstrip("0123456789")
    known = word in SPLIT_WORDS or _POSITION.fullmatch(bare) or _ABOUT_TRAINING.fullmatch(bare)
    return bool(known or metric_of_word(word))


def starts_with_position(text: str) -> bool:
    return any(map(_POSITION.fullmatch, words(text[:20])[:2]))


@lru_cache(maxsize=2**14)
def is_metric(key: str) -> bool:
    parts = words(key)
    harmless = ("batch", "model", "dataset", *(COEFFICIENT if direction(key) else ()))
    own_words = [word for word in parts if word not in harmless]
    if any(word in _TIMED or _SETTING.fullmatch(word) for word in own_words):
        return False
    return metric_of(key) is not None


@lru_cache(maxsize=2**14)
def is_plain_metric(key: str) -> bool:
    """Whether a key is as plain as `val loss`, which no configuration would give a number."""
    return is_metric(key) and all(w in SPLIT_WORDS or _PLAIN.fullmatch(w) for w in words(key))


@lru_cache(maxsize=2**14)
def is_bare_metric(key: str) -> bool:
    """Like `is_plain_metric`, but for any metric: `test mse`, not `aux loss`."""
    return all(w in SPLIT_WORDS or _PLAIN.fullmatch(w) or metric_of_word(w) for w in words(key))


def is_setting(key: str) -> bool:
    parts = words(key)
    return is_learning_rate(key) or any(_SETTING.fullmatch(word) for word in parts)


def is_timing(key: str) -> bool:
    return any(word in _TIMED for word in words(key))


def is_learning_rate(key: str) -> bool:
    parts = [word for word in words(key) if word not in ("the", "current", "cur", "new", "now")]
    return parts in (["lr"], ["learning", "rate"])
