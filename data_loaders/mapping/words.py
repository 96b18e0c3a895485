"""What a template's words suggest about its numbers. Their values are not looked at here."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from wattline.data_loaders import vocabulary
from wattline.data_loaders.durations import DurationKey, read_duration_key
from wattline.data_loaders.mapping.reading import CounterKind, Hint, NumberReading, work_of
from wattline.data_loaders.mapping_rules import DataSplit
from wattline.data_loaders.names import (
    SPLIT_WORDS,
    STEP_KEYS,
    TEST_WORDS,
    direction,
    metric_of,
    role_of,
    tidy,
    words,
)
from wattline.data_loaders.tables import Template

MAX_LIST = 10  # a longer list gets no curves, or in a printed table only for its first numbers
# In order of preference, for a line with several. The last is a count with no key, as in `[5/60]`.
COUNTERS = (*STEP_KEYS, "")
GROUP_KEY = re.compile(r"(?i)\b(?:class|cls|label|category|task|head|organ|k|top|horizon|client)$")
_NOT_A_POSITION = ("per", "last", "next", "max", "total", "warmup", "every", "each", "start", "num")
_SPLITS = "|".join([*sorted(SPLIT_WORDS.keys() - {"tr"}), "h[eo]ld[- ]out"])
# Not in a path, nor in a host's name such as `dev-gpu1` or `user@test`.
SPLIT_WORD = re.compile(
    rf"(?i)(?<![\w/.\\@])(?<!gpu-)(?:{_SPLITS})(?![\w/\\]|\.\w|-(?:\*|\w*\*|gpu|node|box|\d))"
    r"|验证|测试|训练"
)
_SPLIT_AFTER = re.compile(
    r"(?i) ?[(\[](\w{3,10})[)\]](?= *(?:[,;|]|$))"
    r"| (?:on|in) (?:the )?(\w{3,10})(?: ?set| data(?:set)?)?(?= *(?:[,;|.]|$))"
)
# After such a word, the numbers are of the best result so far.
BEST = re.compile(
    r"(?i)(?<![a-z])(?:best|highest|lowest)|最佳|最优|最高"
    r"|\b(?:max(?:imum)?|min(?:imum)?(?=.*loss))[ _](?:\w{3,10}[ _])?"
    r"(?:acc|m?ap\b|auc|f1|m?iou|dice|loss)"
)
# From such a word on, a line is probably about something other than a new measurement.
PROSE = re.compile(
    r"(?i)(?<![\w/.-])(?:sav(?:ing|ed?)|early.?stop\w{0,4}|did not|was not|reducing|adjusting"
    r"|(?P<old>(?:improve|decrease|increase)[ds]?|previous|resum(?:e|ed|ing)|restor(?:ed|ing)"
    r"|random(?:ly)? init\w{0,9}|\w{0,30}(?-i:Warning|Error)(?=: \D)"
    r"|(?:load(?:ed|ing)|overflow|expected)(?!(?: time| reward| return| loss)? ?[:=]+ ?$)))"
    r"(?![\w/-])|保存"
)
_FUNCTION_WORD = re.compile(r"(?i)\b(?:in|at|of|to|from|for|after|by|than|and|the|on|over)\b")
_COUNTED = re.compile(r"(?i) ?(?:th )?(batch|step|iteration|iter|epoch)(e?s)?\b")
_BEFORE_COUNT = re.compile(r"(?i)\b(?:trained|after|processed|ran|of|over)\W*$")
_NAME_AFTER = re.compile(r" ((?:[A-Za-z.]{1,9} )?[A-Za-z]{2,12})(?:[,;]|\Z(?<!\s))")
_AMOUNT_AFTER = re.compile(r"(?i) (tokens|samples|examples|images|frames|flops) ?(?:[,;|)]|$)")
_RATE = re.compile(r" ?\(?([A-Za-z]{0,12} ?/ ?[a-z]{1,9})\b(?! ?[:=]| $)")
_JOINT = re.compile(r"(?<![\w@.-])[\w@.-]{1,30}+(?:(?: ?/ ?| and )[\w@.-]{1,30}+)+")
_EPOCH_AND_STEP = re.compile(r"(?i)\bepoch ?/ ?(iter|step|batch)$")
_NEW_RATE = re.compile(r"(?i)(?:learning.rate|\blr)(?: [a-z]{1,12}){0,2} to:? $")
_NOTE_START = re.compile(r"(.*\w) ?\([a-z ]{3,30}$")
_NOTE_END = re.compile(r"(?: [a-z]+)?\) ?[:=] *$")
_COUNTED_THINGS = ("images", "set", "samples", "epochs", "steps", "iterations", "batches")
_SHORT = {"P": "precision", "R": "recall"}


def split_in(text: str) -> DataSplit | None:
    """Return the split that the last such word of a text names, or test if that is among them."""
    found = [split_of_key(word) for word in SPLIT_WORD.findall(text)]
    return "test" if found[-2:] in (["test", "eval"], ["test"]) else found[-1] if found else None


def split_of_key(key: str) -> DataSplit | None:
    named = [word for word in words(key) if word in SPLIT_WORDS]
    return "test" if set(named) & set(TEST_WORDS) else SPLIT_WORDS[named[0]] if named else None


def usual_split(label: str) -> str:
    """Return a metric's `KnownMetric.usual_split`, or nothing if it does not measure quality."""
    metric = metric_of(label)
    return (
        metric.usual_split if metric and (direction(label) or metric.usual_split == "train") else ""
    )


def read_numbers(template: Template) -> list[NumberReading]:
    """Return each number with the label, hint, split and duration that the words give it."""
    if template.is_table:
        has_data_time = any(it.key.endswith("data_time") for it in template.numbers)
        return [
            NumberReading(
                at,
                it.key,
                "measure" if it.given == "curve" else "none",
                worded_split=split_of_key(it.key) or split_in(template.text),
                duration=read_duration_key(it.key, it.unit, has_data_time),
            )
            for at, it in enumerate(template.numbers)
        ]
    spellings = tuple((it.unit, it.has_decimals) for it in template.numbers)
    return [replace(it) for it in _read_line(template.text, spellings)]


@lru_cache(maxsize=2**13)
def _read_line(text: str, spellings: tuple[tuple[str, bool], ...]) -> list[NumberReading]:
    return _LineReader(text, spellings).read()


def position_key(key: str) -> tuple[str, str]:
    """Split a key into its leading words and the step, epoch or rank word that ends it."""
    parts = re.sub(" ?@(?=[A-Za-z])", " at ", key).split(" ")
    for length in (2, 1):
        bare = "_".join(w for w in words(" ".join(parts[-length:])) if w not in SPLIT_WORDS)
        before = parts[:-length]
        if bare in COUNTERS[:-1] or role_of(bare) in ("epoch", "rank"):
            counted = before and (bare.endswith("s") or before[-1].lower() in _NOT_A_POSITION)
            return ("", "") if counted else (" ".join(before), bare)
    return "", ""


class _LineReader:
    """Goes through a line's numbers from left to right."""

    def __init__(self, text: str, spellings: tuple[tuple[str, bool], ...]) -> None:
        self._gaps = text.split("{}")  # the words before each number, and after the last
        self._units = [unit for unit, _ in spellings]
        self._has_decimals = [has_decimals for _, has_decimals in spellings]
        self._is_whole = [not (has_decimals or unit) for unit, has_decimals in spellings]
        self._numbers = [NumberReading(at) for at in range(len(spellings))]
        self._split: DataSplit | None = None  # that the words so far have named
        self._key_split: DataSplit | None = None  # that of `val_loss`, for an `auc` after it
        self._subject = ""  # the metric in `Loss after epoch 3: 0.4`
        self._state = "plain"  # "echo" once the line may repeat others, and "old" once it does
        self._best_epoch = self._after_train_key = False
        self._uses: Counter[object] = Counter()

    def read(self) -> list[NumberReading]:
        at = 0
        while at < len(self._numbers):
            at += self._read_at(at)
        return self._numbers

    def _read_at(self, at: int) -> int:
        """Read one number, or several that belong together. Return how many."""
        gap, after, number = self._gaps[at], self._gaps[at + 1], self._numbers[at]
        if gap.endswith("|bar| "):
            self._split = split_in(gap) or self._split
            return self._read_bar(at)
        key = vocabulary.find_key(gap)
        if after == "/" and (both := _EPOCH_AND_STEP.search(key.text)):
            number.label, number.hint = "epoch", "epoch"
            self._numbers[at + 1].label, self._numbers[at + 1].hint = both[1].lower(), "step"
            return 2
        lead_in = gap[: key.start]
        if not (at and _SPLIT_AFTER.match(gap)) and (split := split_in(lead_in)):
            self._split, self._key_split, self._after_train_key = split, None, False
        number.label, number.duration = key.text, self._duration(at, key.text)
        is_best = self._follow_prose(at, lead_in, key.text)
        has_total = re.fullmatch(r"\]? ?/ ?\[?| of ", after) and self._is_whole[
            at + 1 : at + 2
        ] == [True]
        if self._read_position(at, key.text, bool(has_total), is_best):
            if has_total and number.hint in ("step", "epoch"):
                self._numbers[at + 1].hint = "total"
            return 1 + bool(has_total)
        if self._is_whole[at] and _NOTE_END.match(after) and (name := _NOTE_START.search(gap)):
            self._subject = vocabulary.find_key(name[1]).text  # as in `reward (last 100): 2.5`
            return 1
        if not self._has_decimals[at] and (group := GROUP_KEY.search(key.text)):
            before = _FUNCTION_WORD.split(key.text[: group.start()])[0].strip()
            self._subject = before if vocabulary.is_metric(before) else self._subject
            self._split = split_in(key.text) or self._split
            number.label, number.hint = group[0], "count"
            return 1
        end = at + 1
        while end < len(self._numbers) and self._gaps[end].strip() in ("", ",", "/", "-"):
            end += 1
        labels = _labels(self._label(at, key), gap, self._gaps[at + 1 : end])
        if not (is_best or self._state == "old"):
            for index, label in enumerate(labels, at):
                self._measure(index, label)
        return max(len(labels), 1) if labels or not key.text else end - at

    def _read_bar(self, at: int) -> int:
        self._numbers[at].hint, self._numbers[at].counter = "step", "bar"
        end = at + 1
        if self._gaps[end] == "/":
            self._numbers[end].hint, end = "total", end + 1
        if self._gaps[end] == " [" and end < len(self._numbers):
            self._numbers[end].duration, end = DurationKey("bar", None, 1.0), end + 1
        return end - at

    def _follow_prose(self, at: int, lead_in: str, key: str) -> bool:
        """Note words such as `best` and `saving`. Return whether this number is a best one."""
        is_placed = any(it.hint in ("step", "epoch") for it in self._numbers[:at])
        is_epoch, is_best = role_of(position_key(key)[1]) == "epoch", bool(BEST.search(key))
        follows_best = self._best_epoch and is_epoch and not is_best and at == 1
        if follows_best or (at and key.lower().startswith("current ")):
            self._state = "plain"  # as in `best epoch 1 | epoch 2 | loss 0.5`
        self._best_epoch = is_best and is_epoch
        has_values = any(it.hint == "measure" for it in self._numbers[:at])
        starts_recap = is_best and ("_" not in key or is_epoch) and (is_epoch or not has_values)
        if BEST.search(lead_in) or starts_recap:
            self._state = "echo" if is_placed and self._state != "old" else "old"
        elif (prose := PROSE.search(self._gaps[at])) and not _NEW_RATE.search(self._gaps[at]):
            is_old = prose["old"] or self._state == "old" or " from " in self._gaps[at]
            self._state = "old" if is_old else "echo"
        return is_best or bool(BEST.search(lead_in))

    def _read_position(self, at: int, key: str, has_total: bool, is_best: bool) -> bool:
        """Take a number for an epoch, a step or a rank, if its words say so."""
        number, is_whole = self._numbers[at], self._is_whole[at]
        before, bare = position_key(key)
        if bare and not is_whole and (vocabulary.is_metric(before) or self._subject):
            return False  # as in `Loss of the epoch: 0.25`
        after = self._gaps[at + 1 + has_total]
        counted = _COUNTED.match(after) if is_whole and not bare else None
        # In `3 epoch: 7` the word belongs to the next number, unless that is a measurement.
        is_next_key = counted and not after[counted.end() :].strip(" :=#[")
        if is_next_key and self._is_whole[at + 1 + has_total :][:1] == [True]:
            counted = None
        if counted and (not key or _BEFORE_COUNT.search(self._gaps[at])):
            before, bare = key, counted[1].lower()  # as in `3 epoch` and `Trained 500 batches`
        is_bare_count = is_whole and (has_total or (at == 0 and not key))
        if not bare and not is_bare_count:
            return False
        if vocabulary.is_metric(before or key) and (bare or has_total):
            self._subject = _FUNCTION_WORD.split(re.sub(r"(?i)^the ", "", before or key))[0].strip()
            self._subject = self._subject if vocabulary.is_metric(self._subject) else before
        self._split = split_in(key) or self._split
        role = role_of(bare)
        hint: Hint = role if role in ("epoch", "rank") else "step"
        is_share = not bare and (
            self._subject or (at and self._units[at - 1] == "%" and "(" in self._gaps[at])
        )
        is_waiting = re.search(r"(?i)patience|stop|improv|fold|trial|\brun\b", key) and not bare
        if not (is_best or is_share or is_waiting or self._state == "old" or self._units[at]):
            kind: CounterKind = "batch" if "batch" in bare or (has_total and not bare) else "step"
            is_global = "global" in bare or bare == "num_updates"
            number.label, number.hint = bare, hint
            number.counter = "global" if is_global else kind
        return not self._units[at]

    def _label(self, at: int, key: vocabulary.Key) -> str:
        """Return the name of a measurement, which may be a part of its key or stand elsewhere."""
        text, gap = re.sub(r"(?i)^(?:the|a|an) ", "", key.text), self._gaps[at]
        last = next((it for it in self._numbers[at - 1 :: -1] if it.hint == "measure"), None)
        if _NEW_RATE.search(gap):
            return "lr"
        if not text and (amount := _AMOUNT_AFTER.match(self._gaps[at + 1])):
            return amount[1]  # as in `(4096 tokens)`
        after = None if self._is_whole[at] else _NAME_AFTER.match(self._gaps[at + 1])
        if after and vocabulary.is_metric(after[1]) and not vocabulary.is_metric(text):
            return after[1]  # as in `0.25 loss, 0.75 accuracy`
        if (
            self._subject
            and not self._is_whole[at]
            and not set(words(text)) - {*SPLIT_WORDS, *_COUNTED_THINGS}
        ):
            text, self._subject = f"{split_of_key(text) or ''} {self._subject}".strip(), ""
        elif not text and at and last and last.index == at - 1 and gap.strip() == "(":
            if self._units[at] == self._units[at - 1] and "/" not in self._gaps[at + 1][:2]:
                self._numbers[at] = replace(last, index=at, hint="average", duration=None)
        elif not text and (rate := _RATE.match(self._gaps[at + 1])) and not self._units[at]:
            text = rate[1]
        elif text.lower() in SPLIT_WORDS and not self._is_whole[at]:  # `Loss | train: 1 | val: 2`
            title = gap[: key.start].strip(" |,:=([")
            is_pair = last and last.worded_split and not title
            is_pair = is_pair and last and self._units[last.index] == self._units[at]
            named = last.label if last and is_pair else title.rpartition("[")[2]
            text += " " + (
                tidy(named).name
                if is_pair or vocabulary.matters(named) or vocabulary.is_timing(named)
                else "score"
                if self._units[at] == "%"
                else "metric"
            )
        elif _is_sentence(text, key):
            self._split = split_in(text) or self._split
            self._subject = (
                _FUNCTION_WORD.split(text)[0].strip() if vocabulary.is_metric(text) else ""
            )
            parts = text.split(" ")
            endings = (" ".join(parts[-length:]) for length in (4, 3, 2, 1))
            named_ends = (
                it for it in endings if vocabulary.is_metric(it) and vocabulary.is_bare_metric(it)
            )
            is_value = key.explicit or key.linked or (self._gaps[1:] == [""] and split_in(text))
            text = next(named_ends, self._subject if is_value and not self._is_whole[at] else "")
            self._subject = "" if text else self._subject
        return text

    def _measure(self, at: int, label: str) -> None:
        number, label = self._numbers[at], _without_path(label)
        is_metric = vocabulary.is_metric(label)
        if self._is_whole[at] and not is_metric:
            self._split = split_of_key(label) if label.lower() in SPLIT_WORDS else self._split
        if role_of(label.rstrip(" 0123456789")) == "bookkeeping":
            return
        own = split_of_key(label)
        if vocabulary.is_timing(label):
            pass
        elif own and " " in label and "'s " not in label:
            self._split, self._key_split = own, None  # `Val Loss: 1 Acc: 2`
            self._after_train_key = own == "train"
        elif own:
            self._key_split = own if own != "train" else None
        after = _SPLIT_AFTER.match(self._gaps[at + 1])
        name = tidy(label).name
        # After `test_loss`, `accuracy` is of the test set too, but `loss` is the training's.
        is_again = self._uses[name, None] or self._uses[name, "train"]
        follows = is_metric and bool(is_again or "loss" not in name)
        follows &= not self._uses[name, self._key_split]
        split = own or (split_of_key(after[1] or after[2]) if after else None)
        number.worded_split = split or (self._key_split if follows else None) or self._split
        if (
            self._after_train_key
            and self._split == "train"
            and not split
            and "eval" in usual_split(label)
        ):
            number.worded_split = None  # `Train loss: 1, AUC: 2` may mean either
        number.hint = "count" if self._is_whole[at] and not is_metric else "measure"
        number.label, number.is_echo = (
            label,
            self._state == "echo" or bool(_NEW_RATE.search(self._gaps[at])),
        )
        self._uses[name, number.worded_split] += 1

    def _duration(self, at: int, label: str) -> DurationKey | None:
        unit, rate = self._units[at], _RATE.match(self._gaps[at + 1])
        unit += rate[1] if rate else ""
        if unit == "%" or not (label or unit):
            return None
        label = re.split(r"(?i)\bis\b", label)[-1]
        beside_data_time = any(
            re.search(r"(?i)\bdata(?:[ _]time)?\W{1,4}$", it) for it in self._gaps
        )
        key = read_duration_key(
            label or self._gaps[at][-12:].strip(" -,|:["), unit, beside_data_time
        )
        is_first = not any(it.hint in ("measure", "total") for it in self._numbers[:at])
        if key and not key.split and is_first and self._split:  # as in `Test: Total time: 0:45`
            return key._replace(split=work_of(self._split))
        return key


def _is_sentence(text: str, key: vocabulary.Key) -> bool:
    """Whether a key is the end of a sentence, and not a name such as `AUC of class A`."""
    subject = _FUNCTION_WORD.split(text)[0]
    starts_with_metric = vocabulary.is_metric(subject) and vocabulary.is_bare_metric(subject)
    if key.explicit or (key.linked and starts_with_metric):
        return text.count(" ") > 5
    return text.count(" ") > 2 or bool(_FUNCTION_WORD.search(text))


def _without_path(label: str) -> str:
    """Shorten LightGBM's `data/x.test's auc` to `test auc`."""
    path, is_set, metric = label.removeprefix("cv_agg's ").rpartition("'s ")
    name = re.split(r"[/\\]", path)[-1]
    if re.search(r"[./\\]", path):
        name = next((word for word in words(name)[::-1] if word in SPLIT_WORDS), name)
    return f"{name}'s {metric}" if is_set else metric


def _labels(label: str, before: str, between: list[str]) -> list[str]:
    """Return a label for each of some numbers in a row, as in `loss/acc: 0.5/0.9` or a list."""
    count, joint = len(between) + 1, _JOINT.search(label)
    parts = re.split(r" ?/ ?| and ", joint[0]) if joint else []
    if joint and len(parts) == count:
        return [label.replace(joint[0], _SHORT.get(part, part)) for part in parts]
    if count == 1 or not label or vocabulary.is_learning_rate(label) or "/" in between[0]:
        return [label] if label else []
    if before.rstrip().endswith(("[", "(")) or count > 2:
        is_drawn = count <= MAX_LIST or before.startswith(" | ")
        return [f"{label} {nth}" for nth in range(1, min(count, MAX_LIST) + 1)] * is_drawn
    return [label]
