"""Decides what each of a line's numbers is: a position, a measurement, or neither."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from wattline.data_loaders.names import (
    SPLIT_WORDS,
    direction,
    role_of,
    split_of,
    tidy,
    words,
)
from wattline.data_loaders.text import vocabulary
from wattline.data_loaders.text.layout import Span, ValueSpan
from wattline.data_loaders.text.line_position import LinePosition, position_key, position_role
from wattline.data_loaders.text.pairs import SCALES, KeyedNumber
from wattline.data_loaders.text.sentences import MAX_KEY_WORDS, is_sentence, metric_in_sentence
from wattline.data_loaders.text.splits import split_word, with_split

_ABOUT = re.compile(r"(?i)(.{1,80}?)(?: \([^()]{0,30}\))? (?:at|after|for|in|on|of)$")
_TIME_UNITS = {
    "µs": "us",
    "mins": "min",
    "sec": "s",
    **{it: it for it in ("us", "ms", "s", "min", "h")},
}
CLASS_WORD = re.compile(r"(?i)\b(?:class|cls|label|category|task|head|organ|k)")
_SETTING = re.compile(r"(?i)batch.?size|(?:num.)?workers|weight.decay|dropout|world.size")
_BEST_TAG = re.compile(r"(?i)\[new best\W{0,2}\]")  # marks an ordinary line, and starts no recap
_WAITING = re.compile(r"(?i)patience|stop|improv")  # as in `early stopping counter 3/10`
_MAX_LABEL_WORDS = 10
_LEADING = "The number that starts a metric line was taken for its step."


@dataclass
class LineMeasures:
    """Collects the positions and measurements of one line, from left to right."""

    values: list[ValueSpan] = field(default_factory=list)
    position: LinePosition = field(default_factory=LinePosition)
    word: str | None = None  # the split that the words so far have named
    has_metric: bool = False
    has_fraction: bool = False
    leads_with_position: bool = False
    note: str | None = None
    label: Span | None = None  # the text between the position and the first metric's key
    label_start: int = 0
    prose_start: int | None = None  # from here on, the line may only repeat earlier values
    _count: int = 0
    _key_word: str | None = None  # as in `Val Loss: 1 Acc: 2`
    _eval_word: str | None = None  # as in `val_loss=1 auc=2`
    _subject: str = ""  # as in `Loss after epoch 3: 0.4`
    _last: KeyedNumber | None = None
    _leading: KeyedNumber | None = None  # a whole number that starts the line
    _averaged: bool = False  # as in `Averaged stats: loss: 0.5 (0.6)`, where 0.6 is the result
    _ended: bool = False
    _after_best: bool = False
    _best_epoch_first: bool = False
    _suffix: str = ""
    _all_eval: bool = True
    _uses: Counter[object] = field(default_factory=Counter)

    def add(self, pair: KeyedNumber) -> None:
        last, self._last = self._last, None
        self._count += 1
        if vocabulary.BEST.search(_BEST_TAG.sub("", pair.label)):
            self._pass_best()
        if self._count == 2 and self._best_epoch_first and role_of(pair.key) == "epoch":
            self._ended = self._after_best = False  # as in `best epoch 1 | epoch 2 | loss 0.5`
        if self._ended:
            return
        if self._count == 1:
            self._best_epoch_first = pair.key.lower() == "best epoch"
            self._averaged = "averaged" in pair.label.lower()
            bare = not (pair.label.strip() or pair.key or pair.total or pair.unit)
            self._leading = pair if bare and pair.is_whole else None
        elif self._count == 2 and self._leading:
            self._add_leading(self._leading, pair)
        if re.search(r"\bEMA\b", pair.label + (pair.key if pair.total else "")):
            self._suffix = " ema"
        if word := split_word(pair.label):
            self.word, self._key_word = word, None
        if vocabulary.BEST.search(pair.key):
            if " " in pair.key and (not self.values or position_key(pair.key.split()[-1])[1]):
                self._pass_best()
        elif not pair.key and last and pair.opener and not _is_counter(pair, last):
            self._add_average(last, pair)
        elif not pair.key and last and not pair.is_whole and pair.label.strip() in ("", ","):
            self._drop_list(last)
        elif not self._add_position(pair):
            self._add_value(pair)
        elif not self.values:
            self.label_start = (pair.total or pair.span)[1]

    def _pass_best(self) -> None:
        """After `best`, a line with a position of its own may go on to new measurements."""
        self._after_best = True
        self._ended |= not self.position.is_known

    def _drop_list(self, first: KeyedNumber) -> None:
        """A score with a number for each class, as in `IoU: [0.9, 0.5]`, is not one curve."""
        is_list = first.opener == "[" or re.search(r"(?i)class|each|per\b", first.key)
        is_last = self.values and self.values[-1].span == first.span
        if is_list and is_last and direction(first.key) > 0:
            self.values.pop()
            self.has_metric = any(vocabulary.is_metric(value.key) for value in self.values)

    def _add_leading(self, number: KeyedNumber, following: KeyedNumber) -> None:
        """Read a number that starts the line as a position: `3 epoch, loss 0.5`, `90  loss: 0.5`.

        In `3: loss 0.5` it may be a rank, so it is left alone.
        """
        key = following.label.strip(" \t,:|")
        is_plain = vocabulary.is_plain_metric(following.key) or following.key.endswith(" loss")
        if not following.label.strip(" \t|[") and is_plain:
            key, self.note = "step", _LEADING
        if key and not key.endswith("s"):
            self._add_position(replace(number, key=key))

    def _add_average(self, last: KeyedNumber, pair: KeyedNumber) -> None:
        if last.total and pair.unit == "%":  # as in `Accuracy: 970/1000 (97%)`
            self._add_value(replace(last, span=pair.span, total=None, unit="%"))
        elif self._averaged and not last.total:
            self.values[-1] = replace(self.values[-1], span=pair.span)
        elif (
            not (last.total or pair.total)
            and pair.unit == last.unit
            and self.position.counter
            and self.position.counter.total
        ):
            average = replace(self.values[-1], span=pair.span, per="epoch", last_batch_only=True)
            if average.split == "eval":
                self.values.append(average)

    def _add_position(self, pair: KeyedNumber) -> bool:
        if pair.key.endswith("第") and pair.unit == "轮":
            pair = replace(pair, key="epoch", unit="")
        before, key = position_key(pair.key)
        if not (role := position_role(key)):
            return self._add_bare_counter(pair)
        is_large = role == "step" and (pair.unit in SCALES or re.search(r"[eE]\+?0", pair.number))
        if not is_large and (pair.unit or (role != "epoch" and not pair.is_whole)):
            return not pair.unit
        if self._after_best:
            return True
        if role == "rank":
            self.position.rank = pair.span
            return True
        if key == "epochs" and self._count > 1 and not pair.total:
            return True  # how many there were, or are to be
        self.word = split_word(pair.key) or self.word
        about = _ABOUT.match(before)
        self._subject = about[1] if about else ""
        if self._count == 1 + bool(self.position.rank) and not key.endswith("s"):
            self.leads_with_position = len(words(pair.label + before)) <= 2 or bool(about)
        if not self.position.is_known and all(value.is_tally for value in self.values):
            self.values, self.label = [], None  # as in `job 88123 node 3 step 10`
        self.position.add(pair, key)
        return True

    def _add_bare_counter(self, pair: KeyedNumber) -> bool:
        """Read counters that have no key, as in `[3/10][50/600]`."""
        if not pair.total or not pair.is_whole:
            return False
        if vocabulary.is_metric(pair.key):
            self._last = pair
            return True
        self.word = split_word(pair.key) or self.word
        if not _WAITING.search(pair.key):
            self.position.add_bare(pair, bool(self.values))
        return True

    def _add_value(self, pair: KeyedNumber) -> None:
        key, key_span = pair.key, pair.key_span if "0" in pair.key else None
        if not key and self._subject and (pair.explicit or pair.linked):
            key, self._subject = self._subject, ""
        elif not key and re.fullmatch(r"[A-Za-z]{3,12}/s(?:ec)?", pair.unit):
            key = pair.unit
        elif key.lower() in SPLIT_WORDS and not self.values and pair.is_whole and not pair.unit:
            self.word = key.lower()  # as in `Eval: 3  Loss: 0.5`
            return
        elif key.lower() in SPLIT_WORDS and not pair.is_whole:
            key = f"{key} {self._unnamed(pair)}"
        elif is_sentence(pair) or self._in_prose(pair):
            key = metric_in_sentence(pair)
            self.word = split_word(pair.key) or self.word if key else self.word
        key = re.sub(r"(?i)^(?:the|a|an) ", "", key)
        if key_span and pair.key.endswith(key):
            key_span = (key_span[1] - len(key), key_span[1]) if "0" in key else None
        if not key or key.count(" ") >= MAX_KEY_WORDS or role_of(key) == "bookkeeping":
            return
        if self.position.is_known and _SETTING.fullmatch(key):
            return
        metric = vocabulary.is_metric(key) and not pair.unit.endswith(("s", "sec"))
        # Beside a step or an epoch, `f1 0` and `auc 1` are scores like any other.
        is_bare = self.position.is_known and vocabulary.is_bare_metric(key)
        measured = (
            not pair.is_whole or pair.unit == "%" or is_bare or vocabulary.is_plain_metric(key)
        )
        if pair.is_whole and not self.values and CLASS_WORD.fullmatch(key.rpartition(" ")[2]):
            self.word = split_word(key) or self.word
            self.label = (pair.key_span[0], pair.span[1])  # as in `class 3, IoU 0.5`
            return
        is_first = not (self.values or self.label or self.position.is_known)
        if is_first and pair.is_whole and pair.opener == "(" and not (metric or pair.unit):
            self.label = (self.label_start, pair.key_span[1])  # as in `road (1200): IoU 0.5`
            return
        if not (self.values or self.label) and len(words(pair.label)) <= _MAX_LABEL_WORDS:
            self.label = (self.label_start, pair.key_span[0])
        self.has_metric |= metric and measured
        self.has_fraction |= not pair.is_whole
        unit, scale = _unit(key, pair.unit)
        value = ValueSpan(key, pair.span, key_span, split_of(key), unit=unit, scale=scale)
        is_new_loss = value.split == "train" and not self._in_prose(pair)
        if self._in_prose(pair) or (self._after_best and not is_new_loss):
            value = replace(value, may_echo=True)
        value = with_split(value, pair.split_after)
        if pair.is_whole and not (metric or pair.unit or vocabulary.QUANTITY.search(key)):
            value = replace(value, is_tally=True)
        if split_of(key):
            self._key_word = split_word(" ".join(words(key))) if " " in key else None
        follows_key = self._key_word and (metric or self._all_eval)
        value = with_split(value, self._key_word if follows_key else self.word)
        if follows_key and value.split == "train":  # `Train loss: 1, AUC: 2` may mean either
            value = replace(value, split_stated=False)
        if metric and self._eval_word and self._is_another_measure(key):
            value = with_split(value, self._eval_word)
        if split_of(key):
            self._eval_word = split_word(" ".join(words(key))) if value.split == "eval" else None
        if vocabulary.is_learning_rate(key) and not self._all_eval:
            value = replace(value, split="train", prefix="")
        self.values.append(self._distinct(replace(value, suffix=self._suffix)))
        self._last = pair
        self._all_eval &= value.split == "eval"

    def _unnamed(self, pair: KeyedNumber) -> str:
        """Name the metric of a key that is only a split, as in `Loss: 1.9, Train: 0.3`."""
        if vocabulary.is_plain_metric(pair.label):
            return tidy(pair.label).name
        if self.values and self.values[-1].split:  # as in `loss train 0.5 valid 0.6`
            return tidy(self.values[-1].key).name
        return "metric"

    def _is_another_measure(self, key: str) -> bool:
        """Whether a key shares the last split: after `test_loss`, `accuracy` does, `loss` not."""
        name = tidy(key).name
        evaluated = (tidy(value.key).name for value in self.values if value.split == "eval")
        return "loss" not in name and name not in evaluated

    def _in_prose(self, pair: KeyedNumber) -> bool:
        return self.prose_start is not None and pair.span[0] > self.prose_start

    def _distinct(self, value: ValueSpan) -> ValueSpan:
        """Add a number to a key that the line has used before."""
        identity = (value.key, value.split, value.prefix, value.unit, value.suffix)
        self._uses[identity] += not value.key_span
        uses = self._uses[identity]
        return replace(value, suffix=f"{value.suffix} {uses}") if uses > 1 else value


def _is_counter(pair: KeyedNumber, last: KeyedNumber) -> bool:
    """Whether `(97/100)` counts steps. After a percentage it is that percentage's fraction."""
    return pair.total is not None and (last.unit != "%" or pair.opener == "[")


def _unit(key: str, unit: str) -> tuple[str, float]:
    """Return a number's unit of time or size, if it has one, and the factor of a `k` or an `M`."""
    if unit in _TIME_UNITS:
        return _TIME_UNITS[unit], 1.0
    if len(unit) > 1 and unit[-1] in "Bb" and unit != "dB":
        return unit, 1.0
    if unit in SCALES and vocabulary.MEMORY.search(key):
        return f"{unit.rstrip('B')}B", 1.0
    return "", SCALES.get(unit, 1.0)
