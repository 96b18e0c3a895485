"""Tells from a name what kind a phase is, and which way a metric improves."""

import re
from functools import lru_cache
from typing import Literal

Kind = Literal["train", "eval", "other"]
KINDS: tuple[Kind, ...] = ("train", "eval", "other")
SHADED: tuple[Kind, ...] = ("train", "eval")

_EVAL = re.compile(r"\b(eval\w*|val|valid\w*|test\w*|dev|infer\w*|predict\w*|sanity)\b")
_TRAIN = re.compile(r"\b(train\w*|pretrain\w*|fit|backward|optimi[sz]er)\b|^(step|iter|iteration)$")
_AROUND = re.compile(r"\b(load\w*|sav\w+|init\w*|setup|prep\w*|before|after|pre|post)\b")

_HIGHER = re.compile(
    r"\b(\w*auc|auroc|acc|accuracy|m?ap\d*|f1|m?iou|dice|bleu|rouge\w*|top ?\d|precision|recall"
    r"|reward|return|ndcg|mrr|psnr|ssim|em|score)\b"
)
_LOWER = re.compile(r"\b(\w*loss|ppl|perplexity|err|error|[wc]er|r?mse|mae|mape|nll|fid|bpc)\b")
_ACRONYMS = {"auc", "ap", "ap50", "ap75", "f1", "lr", "ips", "tps", "mfu", "ppl", "bleu", "wer"}
_SPELLINGS = {"miou": "mIoU", "iou": "IoU", "map": "mAP"}
_PREFERRED = ("auc", "acc", "map", "ap", "f1", "iou", "top")


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).strip().lower()


@lru_cache(maxsize=4096)
def kind_of(phase: str) -> Kind:
    words = _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", phase))
    if _AROUND.search(words):  # such as load_train_data
        return "other"
    return "eval" if _EVAL.search(words) else "train" if _TRAIN.search(words) else "other"


@lru_cache(maxsize=8192)
def direction(metric: str) -> int:
    """1 if higher is better, -1 if lower is, and 0 for what is no measure of quality."""
    words = _words(metric)
    if re.search(r"\b(scale|weight|coef\w*|time|std)\b", words):
        return 0
    return -1 if _LOWER.search(words) else 1 if _HIGHER.search(words) else 0


def spelled(metric: str) -> str:
    """A metric's name as it is written within a sentence."""
    return metric.upper() if metric.lower() in _ACRONYMS else _SPELLINGS.get(metric, metric)


def prominence(metric: str) -> tuple[int, int]:
    """Sorts first what best stands for a run: AUC before accuracy, loss before its parts."""
    words = _words(metric)
    if direction(metric) < 0:
        main = words in ("loss", "total loss", "loss total", "lm loss")
        return len(_PREFERRED) + (1 if main else 2 if "loss" in words else 3), len(words)
    if direction(metric) > 0:
        return next(
            (i for i, word in enumerate(_PREFERRED) if word in words), len(_PREFERRED)
        ), len(words)
    return len(_PREFERRED) + 4, 0
