"""Proposes which numbers are epochs, steps, ranks and groups. Words propose, and values veto."""

import re
from collections.abc import Callable
from typing import Any

from wattline.data_loaders.mapping.reading import LineReading, NumberReading
from wattline.data_loaders.mapping.words import COUNTERS
from wattline.data_loaders.names import EPOCH_KEYS, words

MAX_GROUPS, MAX_RANKS = 200, 64
_CLASS = re.compile(r"(?i)\b(?:class|cls|label|category|task|head|organ|k|top|horizon|client)$")
_ONLY_POSITION = re.compile(
    r"(?i)(?=.*[a-z/])(?:[\W_]|global|step|iter(?:ation)?|epoch|batch|of|train(?:ing)?|current)*+"
)
_NOT_PLACED = re.compile(r"(?i)\bload|_epoch|start(?:s|ing)? (?:at|from)|\bsav")

# A row of `profile_columns`, for one number of a line.
StatsOf = Callable[[LineReading, NumberReading], Any]


def measures(line: LineReading) -> list[NumberReading]:
    return [it for it in line.numbers if it.hint == "measure"]


def is_counter(stats: Any) -> bool:
    """Whether a number moves as a step does: it rises, and falls only back to its start."""
    wanders = stats.falls - stats.resets > max(stats.rises / 4, 1)
    return not (wanders or stats.fractions > stats.count / 2)


def propose_positions(lines: list[LineReading], stats_of: StatsOf) -> None:
    """Set the roles epoch, step, total, rank and group, in place."""
    for line in lines:
        if line.numbers and not line.template.is_table:
            _by_words(line, stats_of)
    has_epochs = any(
        stats_of(line, it).distinct > 1 for line in lines if (it := line.with_role("epoch"))
    )
    for line in lines:
        if (epoch := line.with_role("epoch")) and not measures(line):
            is_setting = re.search(r"^\W*\w+ ?[:=] ?\{\}\W*$", line.template.text)
            is_fixed = stats_of(line, epoch).distinct == 1
            if is_fixed and (has_epochs or is_setting or epoch.label.endswith("s")):
                epoch.role = "ignore"
        if measures(line) and not line.template.is_table:
            _by_values(line, lines, stats_of, has_epochs)
        for number in line.numbers:
            if given := number.rule.role or line.template.numbers[number.index].given:
                for other in line.numbers if given not in ("curve", "duration") else ():
                    other.role = "ignore" if other.role == given != other.rule.role else other.role
                number.role = given if given != "curve" else "ignore"
        if (step := line.with_role("step")) and not line.with_role("total"):
            for number in line.numbers[step.index + 1 : step.index + 2]:
                number.role = (
                    "total" if number.hint == "total" and not number.rule.role else number.role
                )


def _by_words(line: LineReading, stats_of: StatsOf) -> None:
    text, numbers = line.template.text, line.numbers
    is_title = len(words(text)) <= 12 and not _NOT_PLACED.search(text)
    if not (is_title or any(not it.is_echo for it in measures(line)) or line.preset):
        return

    def moves(number: NumberReading) -> bool:
        return bool(stats_of(line, number).distinct > 1)

    epochs = [it for it in numbers if it.hint == "epoch"]
    # Beside another epoch key, `ep` counts episodes.
    epochs.sort(key=lambda it: (it.label == "ep", not moves(it), EPOCH_KEYS.index(it.label)))
    steps = [
        it
        for it in numbers
        if it.hint == "step" and is_counter(stats := stats_of(line, it))
        # A fixed count is a length, as in `Steps: 266`, unless it is of a finished bar.
        if moves(it)
        or (stats.count < 3 and it.label != "steps")
        or it.counter == "bar"
        or line.rule.values == "finished"
    ]
    bare = [it for it in steps if not it.label and it.counter != "bar"]
    if len(steps) > 1 and bare[:1] == steps[:1] and steps[0].counter == "batch" and not epochs:
        epochs.append(steps.pop(0))  # as in `[3/10][50/600]`
    if (first := numbers[0]).hint == "step" and not first.label and first.counter == "step":
        others, stats = [it for it in steps if it is not first], stats_of(line, first)
        if (epochs or others) and stats.distinct <= min(MAX_RANKS, max(stats.count / 2, 2)):
            first.role, steps = "rank", others  # as in `[2] Train Epoch: 1 [0/6250]`
    steps.sort(key=lambda it: (COUNTERS.index(it.label), it.counter == "bar"))
    if not measures(line) and not _ONLY_POSITION.fullmatch(text):
        steps = []
    for role, found in (("epoch", epochs), ("step", steps)):
        for number in found[:1]:
            number.role = role  # type: ignore[assignment]
    for number in numbers:
        number.role = "rank" if number.hint == "rank" else number.role


def _by_values(
    line: LineReading, lines: list[LineReading], stats_of: StatsOf, has_epochs: bool
) -> None:
    """Judge the whole numbers before a line's first measurement whose words say little."""
    for number in line.numbers[: measures(line)[0].index]:
        stats = stats_of(line, number)
        is_free = number.hint == "count" and number.role == "ignore"
        is_placed = line.with_role("step") or line.with_role("epoch")
        repeats = stats.count >= 1.5 * stats.distinct and stats.rises >= stats.count / 3
        if is_free and 1 < stats.distinct <= MAX_GROUPS and _is_group(line, number, repeats):
            number.role = "group"
        elif is_free and not is_placed and is_counter(stats) and stats.rises > 0.6 * stats.count:
            number.role = "step"
    step = line.with_role("step")
    if step and not step.label and step.counter != "bar" and not has_epochs:
        # A bare count that goes up by one, with an evaluation each time, is the epoch.
        stats, evaluations = stats_of(line, step), [
            other.count for other in lines
            if any(it.worded_split in ("eval", "test") for it in measures(other))
        ]  # fmt: skip
        is_each = stats.unit_rises >= 0.9 * stats.rises
        is_each |= stats.resets > 0 and any(it.worded_split == "eval" for it in measures(line))
        if is_each and 2 * max(evaluations, default=0) > line.count > 1:
            step.role = "epoch"


def _is_group(line: LineReading, number: NumberReading, repeats: bool) -> bool:
    is_score = not any("loss" in it.label.lower() for it in measures(line))
    is_class = bool(_CLASS.search(number.label))
    return (is_class and (repeats or is_score)) or (
        repeats and is_score and not line.with_role("step")
    )
