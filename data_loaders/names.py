"""Turns a metric's key, as a log spells it, into the name of its series."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.known_metrics import KNOWN_METRICS, KnownMetric, metric_of_word
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.mapping_rules import Per
from wattline.data_loaders.tables import Split
from wattline.recorder import split_words

Role = Literal["step", "epoch", "rank", "bookkeeping"]

# A log's sentences also use the past tense, which in a folder's name would be no split.
_PAST = {"trained": "train", "evaluated": "eval", "validated": "eval", "tested": "test"}
_SPLITS = split_words.SPLIT_WORDS | _PAST
SPLIT_WORDS: dict[str, Split] = {w: "train" if _SPLITS[w] == "train" else "eval" for w in _SPLITS}
TEST_WORDS = tuple(word for word, split in _SPLITS.items() if split == "test")
# In order of preference: if a table has several step keys, the first one here is used.
STEP_KEYS = (
    "global_step", "global_steps", "global_step_max_steps", "trainer_global_step", "num_updates",
    "step", "steps", "current_step", "current_steps", "iteration", "iter", "iter_num",
    "iterations", "iters", "episode", "timestep", "timesteps", "it", "itr", "update", "updates",
    "round", "batch_id", "batch_idx", "batch", "minibatch",
)  # fmt: skip
EPOCH_KEYS = (
    "epoch", "epochs", "ep", "epoch_id", "epoch_idx", "current_epoch", "pass_id", "pass_num",
    "epch", "epo", "epoc", "epoch_end", "epoch_no", "epoch_num",
)  # fmt: skip
RANK_KEYS = ("rank", "rank_id", "global_rank", "local_rank")

_PER_WORDS: dict[str, Per] = {"step": "step", "epoch": "epoch"}
_AVERAGE_WORDS = ("avg", "average", "mean")
_ALIASES = {
    "acc": "accuracy",
    "accu": "accuracy",
    "learning_rate": "lr",
    "current_lr": "lr",
    "current_learning_rate": "lr",
    "gnorm": "grad_norm",
    "gradient_norm": "grad_norm",
    "ppl": "perplexity",
    "perp": "perplexity",
    "fb1": "f1",
    "roc_auc": "auc",
    "auroc": "auc",
    "auc_roc": "auc",
    "roc_auc_score": "auc",
}
CHINESE = {
    "训练次数": "step",
    "训练": "train",
    "验证": "val",
    "测试": "test",
    "损失值": "loss",
    "损失": "loss",
    "准确率": "accuracy",
    "正确率": "accuracy",
    "精确率": "precision",
    "召回率": "recall",
    "学习率": "lr",
    "平均": "avg",
    "第": "epoch",
    "周期": "epoch",
    "轮次": "epoch",
}
_AVERAGED = ("loss", "acc", "accuracy", "auc", "reader_cost", "batch_cost", "samples")
_BOOKKEEPING = re.compile(
    r"(?:^|_)(?:best|eta|remaining|patience|pid|seed|tid|progress|copypaste)(?:_|$)"
    r"|^(?:total_)?(?:ts|timestamp|datetime|date|runtime|wall|wall_time|elapsed|elapsed_time|flos)$"
    r"|^(?:percentage|run|skipped(?:_steps|_iters)?|mom|momentum|beta[s012]|num_gpus)$"
    r"|^(?:line|lineno|port|ppo_ep|ppo_epoch)$"
    r"|^total_(?:used|elapsed|running)_time$"
    r"|^(?:index|unnamed_\d+|fold|trial|micro_step|phase|stage|v_num|(?:total|max|num)_(?:steps|epochs|iters))$"
)
_SPLIT_HUMP = re.compile(
    r"(?:^(?:train|valid|val|test|eval)(?=[A-Z])"
    r"|(?<![A-Z])(?:Train|Valid|Val|Test|Eval|Dev)(?![a-z]))"
)
_ANY_SPLIT = "|".join(sorted(SPLIT_WORDS, key=len, reverse=True))
_SPLIT_FIRST = re.compile(
    f"(?P<split>va(?=loss)|v(?=acc|loss|auc|f1|eer|mse|mae|ppl)|{_ANY_SPLIT}|va|te)(?P<metric>.{{2,}})"
)
_SPLIT_LAST = re.compile("(?P<metric>.{2,}?)(?P<split>train|valid|eval|val|test|dev)")
_SHORT_SPLITS = {"va": "val", "te": "test", "v": "val"}  # these count only just before a metric
_TO_JOIN = re.compile(r"\b(h[eo]ld)[- ](?=out\b)|^(va|te|v(?= acc))[ /-](?=\w+$)")
_NOT_QUALITY = {"scale", "weight", "time", "std", "threshold"}
COEFFICIENT = {"coef", "coeff", "coefficient"}  # `dice_coef` is a score, but `loss_coef` a weight
_OTHER_CURVE = re.compile(
    r"\b(?:lr|learning rate|grad norm|throughput"
    r"|(?:tokens|samples|images) (?:per )?s(?:ec|econd)?)\b"
)


class SeriesName(NamedTuple):
    name: str
    split: Split
    per: Per


def words(key: str) -> list[str]:
    """Split a key into lower-case words: `Train/Acc@1` gives train and acc@1."""
    return list(_cached_words(key) if len(key) < 100 else _words(key))


def _words(key: str) -> tuple[str, ...]:
    if not key.isascii():
        key = unicodedata.normalize("NFC", key)
        key = re.sub(
            f"(?:整体)?({'|'.join(CHINESE)})(?:集上?的?)?",
            lambda word: f" {CHINESE[word[1]]} ",
            key,
        )
    spaced = _SPLIT_HUMP.sub(r" \g<0> ", key).lower().replace("_", " ")
    spaced = _TO_JOIN.sub(lambda it: it[1] or _spelled_out(it[2], it.string[it.end() :]), spaced)
    found = re.findall(r"(?:[\w@%+]|(?<=\d)[.:](?=\d))+", spaced)
    parts = [part for word in found for part in _unglued(word)]
    # After a metric too, as in `loss_te`.
    after = zip(["", *parts], parts, strict=False)
    return tuple(
        _SHORT_SPLITS[it] if it in ("te", "va") and metric_of_word(last) else it
        for last, it in after
    )


def _spelled_out(short: str, following: str) -> str:
    """`te_acc` is a test accuracy, but `te_lr` is a text encoder's learning rate."""
    return f"{_SHORT_SPLITS[short] if metric_of_word(following) else short} "


_cached_words = lru_cache(maxsize=2**14)(_words)


@lru_cache(maxsize=2**16)
def _unglued(word: str) -> tuple[str, ...]:
    """Split `valf1`, `trainloss` and `f1test` in two, but not `valueloss` or `trap`."""
    glued = _SPLIT_FIRST.fullmatch(word) or _SPLIT_LAST.fullmatch(word)
    if (
        not glued
        or (len(word) < 5 and glued["split"] != "v")
        or not metric_of_word(glued["metric"])
    ):
        return (word,)
    if glued["metric"].find("loss") > 0 and glued["metric"] != "logloss":
        return (word,)
    return _SHORT_SPLITS.get(glued["split"], glued["split"]), glued["metric"]


@lru_cache(maxsize=2**14)
def metric_of(key: str) -> KnownMetric | None:
    """Return the known metric that a key names. `dice_loss` is a loss, `top1_error` an error."""
    joined = re.sub(r"\b(top|log|c|f|rank) (?=\d|loss|index|measure)", r"\1", " ".join(words(key)))
    humps = re.findall(r"(?<=[a-z]{3})[A-Z][A-Za-z\d]+", key)  # as in `maxF1`
    found = filter(None, map(metric_of_word, joined.split() + [it.lower() for it in humps]))
    return min(
        sorted(found, key=KNOWN_METRICS.index),
        key=lambda it: (it.direction >= 0, it.is_common_word, it.usual_split != "train"),
        default=None,
    )


@lru_cache(maxsize=2**14)
def direction(key: str) -> int:
    """Return 1 if higher is better, -1 if lower is, and 0 if the key does not measure quality."""
    if not (metric := metric_of(key)):
        return 0
    is_score = metric.direction > 0 and "rew" not in key.lower()
    others = _NOT_QUALITY if is_score else _NOT_QUALITY | COEFFICIENT
    return metric.direction if others.isdisjoint(words(key)) else 0


@lru_cache(maxsize=2**14)
def names_curve(key: str) -> bool:
    """Whether a name is one that training metrics have, and a GPU log's columns do not."""
    metric, parts = metric_of(key), words(key)
    if metric and not metric.is_common_word:
        return True
    if len(parts) > 1 and " " not in key and parts[0] in ("val", "valid", "validation", "test"):
        return True
    return bool((metric and parts[0] in SPLIT_WORDS) or _OTHER_CURVE.search(" ".join(parts)))


def split_of(key: str) -> Split | None:
    """Return the split that a key names, or None."""
    return next((SPLIT_WORDS[word] for word in words(key) if word in SPLIT_WORDS), None)


@lru_cache(maxsize=2**14)
def role_of(key: str) -> Role | None:
    """Return what a key holds if it is not a curve: a step, a best result, an ETA and so on."""
    parts = words(key)
    bare = "_".join(word for word in parts if word not in SPLIT_WORDS)
    if bare in STEP_KEYS:
        return "step"
    if bare in EPOCH_KEYS:
        return "epoch"
    if bare in RANK_KEYS:
        return "rank"
    return "bookkeeping" if _BOOKKEEPING.search(bare) else None


def tidy(key: str, split: Split = "train", per: Per = "step") -> SeriesName:
    """Return the series for a key. `split` and `per` apply where the key does not say."""
    parts = words(key)
    at = next((i for i, word in enumerate(parts) if word in SPLIT_WORDS), None)
    if at is not None:
        split = SPLIT_WORDS[parts[at]]
        # As in `accuracy on the test set` and `validation_0-logloss`.
        rest = [word for word in parts[:at] if word not in ("on", "over", "the")]
        numbered = at == 0 and len(parts) > 2 and parts[1].isdigit()
        rest += parts[at + 1 + (numbered or parts[at + 1 : at + 2] == ["set"]) :]
        parts = rest or parts
    if len(parts) > 1 and parts[0] == "metrics":
        del parts[0]
    if len(parts) > 1 and parts[-1] in _PER_WORDS and parts[-2] != "per":
        per = _PER_WORDS[parts.pop()]
    elif len(parts) > 1 and parts[0] == "epoch":
        per = "epoch"
        if parts[1] != "time":
            del parts[0]
    if parts and parts[0] in _AVERAGE_WORDS and "_".join(parts[1:]) in _AVERAGED:
        del parts[0]
    name = "_".join(parts) or key.strip() or "value"
    return SeriesName(_ALIASES.get(name, name), split, per)


def check_series_count(count: int, limits: Limits) -> None:
    if count > limits.series:
        raise LoadError(f"The file has more than the limit of {limits.series:,} series.")
