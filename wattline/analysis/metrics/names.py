"""Tells from a metric's name how it is spelled in a sentence, and how prominent it is."""

import re

from wattline.data_loaders.known_metrics import KNOWN_METRICS
from wattline.data_loaders.names import direction, metric_of

_ACRONYMS = re.compile(
    r"auc|auprc|ap\d*|f1|lr|ips|tps|mfu|ppl|bleu|wer|mcc|mrr|ndcg(?:@\d+)?|psnr|ssim|r?mse|mae"
)
_SPELLINGS = {"miou": "mIoU", "iou": "IoU", "map": "mAP", "flops": "FLOPs"}


def spelled(metric: str) -> str:
    """Return a metric's name as it is written in a sentence: `auc` as AUC, and `loss` as it is."""
    return metric.upper() if _ACRONYMS.fullmatch(metric.lower()) else _SPELLINGS.get(metric, metric)


def prominence(metric: str) -> tuple[int, int]:
    """Return a sort key that puts a run's main score first: AUC, accuracy, WER, loss, its parts."""
    words = re.sub(r"[\W_]+", " ", metric).strip().lower()
    known, last = metric_of(metric), len(KNOWN_METRICS)
    if known and direction(metric) > 0:
        return KNOWN_METRICS.index(known), len(re.sub(r"^(average|avg|mean|macro) ", " ", words))
    if direction(metric) < 0:
        main = words in ("loss", "total loss", "tot loss", "loss total", "lm loss")
        is_error = known and known.usual_split != "train" and "loss" not in words
        return last + (0 if is_error else 1 if main else 2 if "loss" in words else 3), len(words)
    return last + 4, 0
