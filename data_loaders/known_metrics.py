"""The one table of metric names: which way each improves, and its split if a log names none."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

HIGHER, LOWER, NEITHER = 1, -1, 0
UsualSplit = Literal[
    "train",
    "eval",  # hardly ever worked out on training data
    "eval if alone",  # eval on a line that has only scores, but train beside a loss
    "either",
]


class KnownMetric(NamedTuple):
    spellings: str  # a pattern for one lower-case word, in which `0` is any run of digits
    direction: int
    usual_split: UsualSplit = "either"
    is_common_word: bool = False  # outside a training log it may mean something else


# The scores that best stand for a run come first.
KNOWN_METRICS = (
    KnownMetric(r"(?:roc|pr|[gmuv]|avg|mean|macro|micro)?aucs?0?|aurocs?", HIGHER, "eval if alone"),
    KnownMetric(r"(?:[bo]|top0|avg|mean|bal)?acc(?:u|uracy)?0?", HIGHER),
    KnownMetric(r"[am]acc|map[0.:]{0,7}", HIGHER, "eval"),
    KnownMetric(r"ap[0.:]{0,7}|aucpr|aucroc|aupr|auprc|prc|roc", HIGHER, "eval if alone"),
    KnownMetric(
        r"(?:macro|micro|mi|ma|[mco])?fb?0(?:score)?|fscore|fmeasure", HIGHER, "eval if alone"
    ),
    KnownMetric(r"m(?:ean)?iou|meaniu", HIGHER, "eval"),
    KnownMetric(r"f?iou|(?:m|mean)?dice|dsc|jaccard", HIGHER),
    KnownMetric(r"top0", HIGHER),
    KnownMetric(r"(?:sacre)?bleu0?|rouge\w{0,4}|cider|meteor|chrf", HIGHER, "eval"),
    KnownMetric(r"n?dcg0?|mrr|(?:hr|hits?|r)@|hits?0|rank0", HIGHER, "eval"),
    KnownMetric(r"prec@", HIGHER),
    KnownMetric(
        r"precision|recall|sensitivity|specificity|mcc|matthews|kappa|qwk|uar|hmean|nmi|ari"
        r"|pearsonr?|spearmanr?|cindex|psnr|(?:ms)?ssim|pesq|stoi",
        HIGHER,
        "eval if alone",
    ),
    KnownMetric(r"(?:ep|avg|mean)?rew(?:ards?)?", HIGHER, "train"),
    KnownMetric(r"return|score|em", HIGHER, is_common_word=True),
    KnownMetric(r"logloss", LOWER, "eval if alone"),
    KnownMetric(r"\w{0,30}loss(?:es)?\w{0,4}|nll", LOWER, "train"),
    KnownMetric(r"fid|niqe|brisque", LOWER, "eval"),
    KnownMetric(r"lpips|eer|(?:min)?dcf|ece|brier", LOWER, "eval if alone"),
    KnownMetric(r"ppl|perp|perplexity|bp[bcd]", LOWER, "train"),
    KnownMetric(r"[wc]er|n?r?mse|rmsle|mae|s?mape", LOWER),
    KnownMetric(r"m?err(?:or)?", LOWER, is_common_word=True),
    KnownMetric(r"cost|elbo|kld?", NEITHER, "train", is_common_word=True),
)
_PATTERNS = [(re.compile(it.spellings), it) for it in KNOWN_METRICS]


@lru_cache(maxsize=2**16)
def metric_of_word(word: str) -> KnownMetric | None:
    """Return the metric that a lower-case word names, with or without a cut-off such as `@10`."""
    name, at, _ = re.sub(r"\d+", "0", word).rstrip("%").partition("@")
    found = (
        it for pattern, it in _PATTERNS if pattern.fullmatch(name + at) or pattern.fullmatch(name)
    )
    return next(found, None)
