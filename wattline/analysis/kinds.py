"""Tells from a phase's name what kind it is: train, eval or other."""

import re
from functools import lru_cache
from typing import Literal

Kind = Literal["train", "eval", "other"]
KINDS: tuple[Kind, ...] = ("train", "eval", "other")
SHADED: tuple[Kind, ...] = ("train", "eval")

_EVAL = re.compile(r"\b(eval\w*|val|valid\w*|test\w*|dev|infer\w*|predict\w*|sanity)\b")
_TRAIN = re.compile(r"\b(train\w*|pretrain\w*|fit|backward|optimi[sz]er)\b|^(step|iter|iteration)$")
_AROUND = re.compile(r"\b(load\w*|sav\w+|init\w*|setup|prep\w*|before|after|pre|post)\b")


def spaced_words(name: str) -> str:
    """Return `train step` for `train_step` and `trainStep`."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


@lru_cache(maxsize=4096)
def kind_of(phase: str) -> Kind:
    """Guess a phase's kind: `fit` is train, `val_batch` is eval, and `load_train_data` is other."""
    words = spaced_words(phase)
    if _AROUND.search(words):  # such as load_train_data
        return "other"
    return "eval" if _EVAL.search(words) else "train" if _TRAIN.search(words) else "other"
