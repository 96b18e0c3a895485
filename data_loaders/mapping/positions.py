"""Proposes which numbers are epochs, steps, ranks and groups. Words propose, and values veto."""

import re

from wattline.data_loaders.mapping.reading import LineReading, NumberReading
from wattline.data_loaders.mapping.words import COUNTERS, GROUP_KEY
from wattline.data_loaders.names import EPOCH_KEYS, words
from wattline.data_loaders.vocabulary import AMOUNT

MAX_GROUPS, MAX_RANKS = 200, 64
_MAX_TITLE_WORDS = 12  # a longer line with no measurement only mentions an epoch
_ONLY_POSITION = re.compile(
    r"(?i)(?=.*[a-z/])(?:[\W_]|global|step|iter(?:ation)?|epoch|batch|of|train(?:ing)?|current)*+"
)
_NOT_PLACED = re.compile(r"(?i)\bload|_epoch|start(?:s|ing)? (?:at|from)|\bsav")
_SETTING = re.compile(r"\W*\w+ ?[:=] ?\{\}\W*")


def propose_positions(lines: list[LineReading]) -> None:
    """Set the roles epoch, step, total, rank and group, in place."""
    text_lines = [line for line in lines if line.numbers and not line.template.is_table]
    for line in text_lines:
        _by_words(line)
        _follow_rules(line)
    has_epochs = any(_moves(it) for line in lines if (it := line.with_role("epoch")))
    for line in text_lines:
        if line.measures:
            _by_values(line)
        elif (epoch := line.with_role("epoch")) and not _moves(epoch):
            is_setting = epoch.label.endswith("s") or _SETTING.fullmatch(line.template.text)
            if has_epochs or is_setting:
                epoch.role = "ignore"  # it is how many there are to be
    for line in [] if has_epochs else text_lines:
        _take_count_for_epoch(line, lines)
    for line in lines:
        _follow_rules(line)


def _moves(number: NumberReading) -> bool:
    return number.behaviour.distinct > 1


def _may_count(number: NumberReading) -> bool:
    """Whether a number moves as a step does: it rises, and falls only back to its start."""
    seen = number.behaviour
    stray_falls = seen.falls - seen.resets * (not seen.wanders)
    return stray_falls <= max(seen.rises / 4, 1) and seen.fractions <= seen.values / 2


def _by_words(line: LineReading) -> None:
    text, numbers = line.template.text, line.numbers
    is_title = len(words(text)) <= _MAX_TITLE_WORDS and not _NOT_PLACED.search(text)
    if not (is_title or line.preset or any(not it.is_echo for it in line.measures)):
        return
    epochs = [it for it in numbers if it.hint == "epoch"]
    # Beside another epoch key, `ep` counts episodes.
    epochs.sort(key=lambda it: (it.label == "ep", not _moves(it), EPOCH_KEYS.index(it.label)))
    steps = [it for it in numbers if it.hint == "step" and _is_step(line, it)]
    first = numbers[0]
    if first.hint == "step" and not first.label:
        others = [it for it in steps if it is not first]
        is_few = first.behaviour.distinct <= min(MAX_RANKS, max(first.behaviour.values / 2, 2))
        has_inner = any(it.hint == "step" and it.counter == "batch" for it in numbers[2:3])
        if first.counter == "batch" and (others or has_inner) and not epochs:
            epochs, steps = [first], others  # as in `[3/10][50/600]`
        elif first.counter == "step" and (epochs or others) and is_few:
            # Ranks take turns, as in `[2] Train Epoch: 1 [0/6250]`. An epoch only rises.
            is_epoch = _moves(first) and not (epochs or first.behaviour.falls)
            first.role, steps = "epoch" if is_epoch else "rank", others
    steps.sort(key=lambda it: (COUNTERS.index(it.label), it.counter == "bar"))
    for number in epochs[:1]:
        number.role = "epoch"
    for number in steps[:1] if line.measures or _ONLY_POSITION.fullmatch(text) else ():
        number.role = "step"
    for number in (it for it in numbers if it.hint == "rank"):
        number.role = "rank"


def _is_step(line: LineReading, number: NumberReading) -> bool:
    """A count that never moves is a length, as in `Steps: 266`, unless it is a finished bar's."""
    is_new = number.behaviour.values < 3 and number.label != "steps"
    is_bar = number.counter == "bar" or line.rule.values == "finished"
    return _may_count(number) and (_moves(number) or is_new or is_bar)


def _by_values(line: LineReading) -> None:
    """Judge the whole numbers before a line's first measurement whose words say little."""
    is_score = not any("loss" in it.label.lower() for it in line.measures)
    for number in line.numbers[: line.measures[0].index]:
        seen = number.behaviour
        if number.hint != "count" or number.role != "ignore":
            continue
        cycles = seen.values >= 1.5 * seen.distinct and seen.rises >= seen.values / 3
        is_class = GROUP_KEY.search(number.label) and (cycles or is_score)
        is_group = is_class or (cycles and is_score and not line.with_role("step"))
        if is_group and 1 < seen.distinct <= MAX_GROUPS:
            number.role = "group"
        elif not line.is_placed and _may_count(number) and seen.rises > 0.6 * seen.values:
            number.role = "ignore" if AMOUNT.search(number.label) else "step"


def _take_count_for_epoch(line: LineReading, lines: list[LineReading]) -> None:
    """A count with no known key that goes up by one, with an evaluation each time, is the epoch."""
    step = line.with_role("step")
    if (
        not step
        or (step.label and step.hint == "step")
        or step.counter == "bar"
        or not line.measures
        or line.count < 2
    ):
        return
    evaluations = [
        other
        for other in lines
        if any(it.worded_split in ("eval", "test") for it in other.measures)
    ]
    seen = step.behaviour
    starts_again = line in evaluations and seen.resets and not step.label
    is_each = seen.unit_rises >= 0.9 * seen.rises or starts_again
    if is_each and any(2 * it.count > line.count for it in evaluations):
        step.role = "epoch"


def _follow_rules(line: LineReading) -> None:
    """Put the roles that a rule or the file's format gives on top. Curves are chosen later."""
    for number in line.numbers:
        if given := number.rule.role or line.template.numbers[number.index].given:
            for other in () if given in ("curve", "duration", "ignore") else line.numbers:
                if other.role == given != other.rule.role:
                    other.role = "ignore"  # a line has only one number of each position
            number.role = "ignore" if given == "curve" else given
    if (step := line.with_role("step")) and not line.with_role("total"):
        for number in line.numbers[step.index + 1 : step.index + 2]:
            if number.hint == "total" and not number.rule.role:
                number.role = "total"
