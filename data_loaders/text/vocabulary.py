"""The words by which the grammar tells measurements from settings and prose."""

import re
from functools import lru_cache

from wattline.data_loaders.known_metrics import metric_of_word
from wattline.data_loaders.names import EPOCH_KEYS, SPLIT_WORDS, STEP_KEYS, metric_of, words
from wattline.data_loaders.text.layout import Event

_POSITION = re.compile(
    "|".join([*STEP_KEYS, *EPOCH_KEYS, "episode", "timesteps?", "top", "lr", "learning"])
)
_PLAIN = re.compile(r"loss|acc|accuracy|reward|auc|avg|average|mean|total")
_SETTING = re.compile(
    r"weights?|scale|coeff?|coefficient|factor|thr|thresh|threshold|type|lambda|alpha|beta0?|gamma"
    r"|decay|smoothing|size|interval|freq|num|eps|epsilon|tol|tolerance|window|margin|seed|epochs"
    r"|lr|optimizer|momentum|dropout|dir|path|workers|batch|warmup|arch|dataset|device|model"
)
_SPLITS = "|".join([*sorted(SPLIT_WORDS.keys() - {"tr"}), "h[eo]ld[- ]out"])
_HYPHENATED = re.compile(r"(?<![\w.@-])\w{1,40}+(?:[-@]\w{1,40}+){1,6}")
# After `eval-01`, this shows that it names a machine and not the first evaluation.
_AFTER_HOST = re.compile(
    r"(?i)[]:|][ |]{0,3}\[?(?:epoch|step|iter)| (?:epoch\W+0\W+)?(?:step|iter)"
)
_TIMED = ("time", "seconds", "duration")
SPLIT_WORD = re.compile(rf"(?i)(?<![\w/.\\])(?:{_SPLITS})(?![\w/\\]|\.\w)|验证|测试")
_AROUND_SPLIT = re.compile(
    r"(?:data|sub)?sets?|data|split|results?|metrics?|stats|summary|phase|mode|time|end|final|cross"
    r"|pre|post|re|fold|clean|other|ema|avg|mean|average|total|full|on|of|lr|learning|rate|log|0"
)
# From such a word on, a line is probably about something other than a new measurement.
PROSE = re.compile(
    r"(?i)(?<![\w/.-])(?:(?:improve|decrease|increase)[ds]?|reducing|adjusting|saving|saved"
    r"|early.?stop\w{0,4}|did not|was not|previous"
    r"|(?P<old>resum(?:e|ed|ing)|restor(?:ed|ing)|random(?:ly)? init\w{0,9}"
    r"|(?:load(?:ed|ing)|setting|overflow|expected)(?!(?: time| reward| return| loss)? ?[:=]+ ?-?0)"
    r"|\w{1,30}Warning(?=:)))(?![\w/-])"
)
BEST = re.compile(
    r"(?i)(?<![a-z])(?:best|highest|lowest)(?![a-z])|最佳|最优"
    r"|\bmax(?:imum)? (?:\w{3,10} )?(?:acc|m?ap\b|auc|f0|m?iou|dice)"
    r"|\bmin(?:imum)? (?:\w{3,10} )?loss"
)
MEMORY = re.compile(r"(?i)mem|rss|vram")
QUANTITY = re.compile(r"(?i)mem|rss|vram|token|sample|speed|/s|per.s|ps$")
# As in `val_metrics:`, which is a heading though it is written as a name.
JOINED_TITLE = re.compile(r"(?i)^(\W{0,20}[a-z]{3,10})_(?=(?:results?|metrics|scores|stats)\W*$)")
RESULTS = re.compile(r"(?i)\b(?:results?|metrics|summary|performance|scores)\b|:\s{0,9}$")
CONFIG_TITLE = re.compile(
    r"(?i)config|arguments|\bargs\b|\boptions\b|hyper.?param|\bsettings\b|environment|\bhparams\b"
)
BEGINS = re.compile(
    r"(?i)\W{0,20}(?:(?:begin|start|starting|running) (?:the )?(?P<verb>\w{4,10})"
    r"|(?:now )?(?P<doing>evaluating|validating|testing|(?:evaluate|validate)(?= on )))\b"
)

_EVENTS: dict[Event, re.Pattern[str]] = {
    "ignored": re.compile(r"^Exception ignored (?:in|while|on)\b"),
    "oom": re.compile(r"(?i)out of memory|OutOfMemory|ResourceExhausted|\bOOM when|oom.kill"),
    "error": re.compile(
        r"^(?:[\w.]{0,80}(?:Error|Exception)(?::| ?$)|KeyboardInterrupt|Killed$)"
        r"|Segmentation fault|\(core dumped\)|CANCELLED AT"
    ),
    "restart": re.compile(
        r"(?i)^\W{0,9}(?:auto.?)?resum(?:ed|ing)\b|\bresum(?:ed|ing) (?:from|at)"
    ),
    "finish": re.compile(
        r"(?i)(?:^\W{0,9}|\| )(?:training (?:is )?(?:complete[ds]?|finished|done)"
        r"|(?:finished|done|completed) training)(?! (?:for |of |the )?(?:epoch|step|fold|stage))\b"
        r"|`Trainer\.fit` stopped: `max_"
    ),
    "checkpoint": re.compile(
        r"(?i)(?<!to )(?<!be )(?<!begin )\bsav(?:e|ed|ing) (?:\w{1,12} ){0,3}"
        r"(?:checkpoint|ckpt|model|weights|snapshot)|\b(?:checkpoint|model|weights) saved\b"
    ),
}


def hide_hosts(text: str) -> str:
    """Blank out names such as `dev-gpu1` and `user@test`, whose split word means nothing."""

    def hidden(match: re.Match[str]) -> str:
        if not SPLIT_WORD.search(match[0]):
            return match[0]
        others = [word for word in words(match[0].replace("@", " ")) if word not in SPLIT_WORDS]
        known = any(
            _is_metric_or_position(it) or _AROUND_SPLIT.fullmatch(it)
            for it in others[:1] + others[-1:]
            if it != "0"
        )
        has_value = re.match(r" ?[:=] ?-?0\.0", text[match.end() :])  # as in `test-gini: 0.5`
        is_named = set(others) - {"0"} and not (known or has_value)
        is_numbered = set(others) == {"0"} and not match[0].istitle()
        is_host = is_named or (is_numbered and _AFTER_HOST.match(text, match.end()))
        return "|" * len(match[0]) if is_host else match[0]

    return _HYPHENATED.sub(hidden, text) if "-" in text or "@" in text else text


def may_measure(body: str) -> bool:
    """Whether a line could hold a metric. This quick test spares the grammar most prose."""
    return (
        body.startswith("[") or not body.isascii() or any(map(_is_metric_or_position, words(body)))
    )


@lru_cache(maxsize=2**16)
def _is_metric_or_position(word: str) -> bool:
    return bool(metric_of_word(word) or _POSITION.fullmatch(word.removesuffix("0")))


@lru_cache(maxsize=2**14)
def is_metric(key: str) -> bool:
    parts = words(key)
    own_words = [word for word in parts if word not in ("batch", "model", "dataset")]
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


def suggest_eval(keys: list[str]) -> bool:
    """Whether a line's keys are scores such as mAP or AUC, with no loss beside them."""
    usual = {metric.usual_split for key in keys if is_metric(key) and (metric := metric_of(key))}
    return bool(usual - {"either"}) and "train" not in usual


def event_of(body: str) -> Event | None:
    return next((event for event, sign in _EVENTS.items() if sign.search(body)), None)
