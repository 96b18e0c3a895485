"""Tells from a name what kind a phase is, and how a metric is spelled and ranked."""

import re
from functools import lru_cache
from typing import Literal

from wattline.data_loaders.known_metrics import KNOWN_METRICS
from wattline.data_loaders.names import direction as direction
from wattline.data_loaders.names import metric_of

Kind = Literal["train", "eval", "other"]
KINDS: tuple[Kind, ...] = ("train", "eval", "other")
SHADED: tuple[Kind, ...] = ("train", "eval")

_EVAL = re.compile(r"\b(eval\w*|val|valid\w*|test\w*|dev|infer\w*|predict\w*|sanity)\b")
_TRAIN = re.compile(r"\b(train\w*|pretrain\w*|fit|backward|optimi[sz]er)\b|^(step|iter|iteration)$")
_AROUND = re.compile(r"\b(load\w*|sav\w+|init\w*|setup|prep\w*|before|after|pre|post)\b")

_ACRONYMS = re.compile(
    r"auc|auprc|ap\d*|f1|lr|ips|tps|mfu|ppl|bleu|wer|mcc|mrr|ndcg(?:@\d+)?|psnr|ssim|r?mse|mae"
)
_SPELLINGS = {"miou": "mIoU", "iou": "IoU", "map": "mAP"}


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).strip().lower()


def spaced_words(name: str) -> str:
    """Return `train step` for `train_step` and `trainStep`."""
    return _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


@lru_cache(maxsize=4096)
def kind_of(phase: str) -> Kind:
    words = spaced_words(phase)
    if _AROUND.search(words):  # such as load_train_data
        return "other"
    return "eval" if _EVAL.search(words) else "train" if _TRAIN.search(words) else "other"


def spelled(metric: str) -> str:
    """Return a metric's name as it is written within a sentence."""
    return metric.upper() if _ACRONYMS.fullmatch(metric.lower()) else _SPELLINGS.get(metric, metric)


def prominence(metric: str) -> tuple[int, int]:
    """Return a sort key that puts a run's main score first: AUC, accuracy, loss, its parts."""
    words, known, last = _words(metric), metric_of(metric), len(KNOWN_METRICS)
    if known and direction(metric) > 0:
        return KNOWN_METRICS.index(known), len(re.sub(r"^(average|avg|mean|macro) ", " ", words))
    if direction(metric) < 0:
        main = words in ("loss", "total loss", "loss total", "lm loss")
        return last + (1 if main else 2 if "loss" in words else 3), len(words)
    return last + 4, 0
