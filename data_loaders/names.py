"""Turns a metric's key, as a log spells it, into the name of its series."""

import re
import unicodedata
from typing import Literal, NamedTuple

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.tables import Per, Split

Role = Literal["step", "epoch", "rank", "bookkeeping"]

SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trn", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validating", "validate", "dev"), "eval"),
    **dict.fromkeys(("cv", "vali"), "eval"),
    **dict.fromkeys(("eval", "evaluation", "evaluating", "evaluate", "test", "testing"), "eval"),
}
# In order of preference: if a table has several step keys, the first one here is used.
STEP_KEYS = (
    "global_step", "global_steps", "global_step_max_steps", "trainer_global_step", "num_updates",
    "step", "steps", "current_step", "current_steps", "iteration", "iter", "iter_num",
    "iterations", "iters", "it", "itr", "update", "updates", "round", "batch_id", "batch_idx",
    "batch", "minibatch",
)  # fmt: skip
EPOCH_KEYS = (
    "epoch", "epochs", "ep", "epoch_id", "epoch_idx", "current_epoch", "pass_id", "pass_num",
)  # fmt: skip
RANK_KEYS = ("rank", "rank_id", "global_rank", "local_rank")

_PER_WORDS: dict[str, Per] = {"step": "step", "epoch": "epoch"}
_AVERAGE_WORDS = ("avg", "average", "mean")
_ALIASES = {
    "acc": "accuracy",
    "accu": "accuracy",
    "learning_rate": "lr",
    "gnorm": "grad_norm",
    "gradient_norm": "grad_norm",
    "ppl": "perplexity",
    "roc_auc": "auc",
    "auroc": "auc",
}
_CHINESE = {"训练": "train", "验证": "val", "测试": "test", "损失": "loss", "准确率": "accuracy"}
_AVERAGED = ("loss", "acc", "accuracy", "auc", "reader_cost", "batch_cost", "samples")
_BOOKKEEPING = re.compile(
    r"(?:^|_)(?:best|eta|remaining|patience|pid|seed|progress|copypaste)(?:_|$)"
    r"|^(?:total_)?(?:timestamp|datetime|date|runtime|wall|wall_time|elapsed|elapsed_time|flos)$"
    r"|^(?:percentage|run)$"
    r"|^(?:index|unnamed_\d+|fold|micro_step|phase|stage|v_num|(?:total|max|num)_(?:steps|epochs|iters))$"
)


class SeriesName(NamedTuple):
    name: str
    split: Split
    per: Per


def words(key: str) -> list[str]:
    """Split a key into lower-case words: `Train/Acc@1` gives train and acc@1."""
    if not key.isascii():
        key = unicodedata.normalize("NFC", key)
        key = re.sub(f"({'|'.join(_CHINESE)})集?", lambda word: f" {_CHINESE[word[1]]} ", key)
    spaced = re.sub(r"^([Tt]rain|[Vv]alid|[Vv]al|[Tt]est|[Ee]val)(?=[A-Z][a-z])", r"\1 ", key)
    return re.findall(r"(?:[\w@%+]|(?<=\d)[.:](?=\d))+", spaced.lower().replace("_", " "))


def split_of(key: str) -> Split | None:
    """Return the split that a key names, or None."""
    return next((SPLIT_WORDS[word] for word in words(key) if word in SPLIT_WORDS), None)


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
        rest = [word for word in parts[:at] if word not in ("on", "the")]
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


class SeriesNamer:
    """Names the series of one source, so that no two keys share a series.

    The first key to ask gets the tidy name: after `val_loss`, `test_loss` stays `test_loss`.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._named: dict[tuple[str, Split, Per], SeriesName] = {}
        self._taken: set[SeriesName] = set()

    def name(self, key: str, split: Split = "train", per: Per = "step") -> SeriesName:
        """Like `tidy`, but unique to this key. Raises LoadError past `Limits.series`."""
        series = tidy(key, split, per)
        identity = (key, series.split, series.per)
        if identity not in self._named:
            check_series_count(len(self._named) + 1, self._limits)
            spelled = "_".join(words(key)) or series.name
            attempt = 1
            while series in self._taken:
                series = series._replace(name=spelled if attempt == 1 else f"{spelled}_{attempt}")
                attempt += 1
            self._taken.add(series)
            self._named[identity] = series
        return self._named[identity]
