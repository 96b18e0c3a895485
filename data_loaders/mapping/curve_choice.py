"""Proposes which numbers are curves. The others are positions, settings, prose or repeats."""

import re

import numpy as np

from wattline.data_loaders import vocabulary
from wattline.data_loaders.durations import UNIT_S
from wattline.data_loaders.mapping.log_order import LogOrder, Part
from wattline.data_loaders.mapping.reading import CURVE_POINTS, LineReading, NumberReading
from wattline.data_loaders.mapping.words import split_of_key
from wattline.data_loaders.names import direction, metric_of

# Whole numbers that are worth a curve on a line with a position.
_QUANTITY = re.compile(r"(?i)mem|rss|vram|token|sample|speed|/s|per.s|ps$|number of")
_SETTING = re.compile(r"(?i)batch.?size|(?:num.)?workers|weight.decay|dropout|world.size")
_IMPROVED = re.compile(
    r"(?i)(?=.*(?:improved|[di][en]creased? |best)).*?\b((?:val\w*?|dev|eval|test)[ _][a-z]\w+)"
)
_BEFORE_TRAINING = re.compile(r"(?i)init|before|\bpre")


def choose_curves(log: LogOrder) -> None:
    """Give the role "curve" to the numbers of each line that measures something."""
    for part in log.parts:
        line = part.line
        if line.rule.split == "ignore" or (part.section == "best" and not line.rule.split):
            line.split = "ignore"
            continue
        has_curves = _measures(part)
        for number in line.numbers:
            given = number.rule.role or line.template.numbers[number.index].given
            is_quantity = number.hint == "count" and _QUANTITY.search(number.label)
            is_tally = number.hint in ("count", "step") and number.label and not number.duration
            is_tally = is_tally and number.behaviour.wanders
            fits = number.hint == "measure" or ((is_quantity or is_tally) and line.is_placed)
            is_amount = number.hint == "count" and vocabulary.AMOUNT.search(number.label)
            fits = fits or bool(is_amount and 2 * number.behaviour.rises > number.behaviour.values)
            is_free = number.role == "ignore" and not (given or _SETTING.fullmatch(number.label))
            if given == "curve" or (has_curves and fits and is_free):
                number.role = "curve"
    _drop_echoes(log)
    _draw_neighbours(log)
    _draw_improvements(log)


def _measures(part: Part) -> bool:
    """Whether a line names a metric, or starts with a position and has a number that changes."""
    line = part.line
    found = [it for it in line.measures if it.role == "ignore"]
    starts_placed = any(it.role in ("step", "epoch") for it in line.numbers[:2])
    changes = any(it.changes and not _is_time(line, it) for it in found)
    names_metric = any(_names_metric(part, it) for it in found)
    return line.is_framework or names_metric or (starts_placed and changes)


def _names_metric(part: Part, number: NumberReading) -> bool:
    line, label, spelled = part.line, number.label, part.line.template.numbers[number.index]
    if not vocabulary.is_metric(label) or spelled.unit in UNIT_S:
        return False
    is_bare, metric = vocabulary.is_bare_metric(label), metric_of(label)
    if not (spelled.has_decimals or spelled.unit):  # `Error 404` measures nothing
        is_known = is_bare and metric is not None and not metric.is_common_word
        return (vocabulary.is_plain_metric(label) and line.count > 1) or (
            line.is_placed and is_known
        )
    if part.section and part.is_headed and _is_short(line):
        return True
    # On a line of its own and always the same, `aux_loss: 0.4` is a setting.
    is_alone = len(line.numbers) == 1 and not (number.worded_split or spelled.unit)
    is_fixed = number.behaviour.distinct == 1 and not number.behaviour.missing
    is_setting = is_alone and is_fixed and (not is_bare or _is_indented(line))
    is_prose = line.count == 1 and len(line.template.text.split()) > 4 * len(line.numbers) + 4
    return not (is_setting or is_prose)


def _is_time(line: LineReading, number: NumberReading) -> bool:
    unit = line.template.numbers[number.index].unit
    return bool(number.duration or unit in UNIT_S or vocabulary.is_timing(number.label))


def _is_short(line: LineReading) -> bool:
    return len(line.template.text.split()) <= 4 * len(line.measures) + 1


def _is_indented(line: LineReading) -> bool:
    return line.template.example[:1].isspace()


def _drop_echoes(log: LogOrder) -> None:
    """Leave out `Saving the model, val loss 0.25` where a plain line gives that loss."""
    curves = [number for part in log.drawn for number in part.line.curves]
    plain = {(it.metric, it.worded_split) for it in curves if not it.is_echo}
    for number in (it for it in curves if it.is_echo and not it.rule.role):
        name, split = number.metric, number.worded_split
        # An unlabelled loss is the training's, but an unlabelled score may be of any split.
        same = {split, None} if split == "train" or "loss" not in name else {split}
        if any(name == other and (not split or its in same) for other, its in plain):
            number.role = "ignore"


def _draw_neighbours(log: LogOrder) -> None:
    """Draw a learning rate, or a score with no known name, that stands beside a curve's line."""
    is_drawn = np.zeros(len(log.window) + 2, bool)  # with a row to spare at each end
    for part in log.drawn:
        is_drawn[part.rows + 1] = True
    is_framework = any(part.line.is_framework for part in log.drawn)
    epochs = log.around.epoch_round[-1]
    in_order = sorted(log.parts, key=lambda it: it.rows[0])
    for part in in_order + in_order[::-1]:  # a line that is drawn makes its neighbours so
        line = part.line
        if line.curves or line.split == "ignore" or line.template.is_table:
            continue
        is_near = (is_drawn[part.rows] | is_drawn[part.rows + 2]).mean() > 0.5
        is_each_epoch = 2 * line.count >= epochs > 2
        is_listed = part.is_headed and part.section is not None
        is_set_up = not is_drawn[: part.rows[-1] + 1].any()
        for number in (it for it in line.measures if it.role == "ignore" and not it.rule.role):
            if vocabulary.is_learning_rate(number.label):
                is_curve = (is_near or is_each_epoch) and not (is_set_up or _is_indented(line))
            else:
                is_other = _is_time(line, number) or vocabulary.is_setting(number.label)
                is_score = _is_short(line) and not (is_other or number.is_echo or is_framework)
                is_once = is_listed and len(line.numbers) == 1 and line.count < CURVE_POINTS
                is_metric = vocabulary.is_metric(number.label) and number.behaviour.fractions
                is_measured = number.changes or (is_metric and not is_set_up)
                is_curve = is_score and (
                    is_once or bool(is_measured and (is_near or is_listed or is_each_epoch))
                )
            number.role = "curve" if is_curve else "ignore"
        is_drawn[part.rows + 1] |= bool(line.curves)


def _draw_improvements(log: LogOrder) -> None:
    """Draw `val_loss improved from 0.5 to 0.25` as the best so far, if no curve is eval."""
    for part in log.drawn:
        for number in part.line.curves:
            split = number.worded_split or part.section
            if split in ("eval", "test") or (not split and direction(number.label) > 0):
                return
    for line in (it.line for it in log.parts if it.line.split != "ignore" and not it.line.curves):
        named = _IMPROVED.match(line.template.text)
        values = [it for it in line.numbers if it.behaviour.fractions and not it.rule.role]
        if named and values and direction(named[1]):
            newest = values[-1]
            newest.label, newest.worded_split = f"best {named[1]}", split_of_key(named[1])
            newest.role, newest.hint = "curve", "measure"


def drop_one_offs(log: LogOrder) -> None:
    """Keep a number that is printed once, with no position, out of the curves.

    It becomes a note, or a result if it is an evaluation after training.
    """
    recurring = [part for part in log.drawn if part.line.count >= CURVE_POINTS]
    pers = {number.per for part in recurring for number in part.line.curves}
    if not (recurring and log.main):
        return
    first_row, last_row = log.main.rows[[0, -1]]
    for part in log.drawn:
        line, template = part.line, part.line.template
        is_given = template.is_table or template.is_stated or line.preset or line.rule.values
        if line.count > 1 or line.is_placed or is_given or _is_variant(log, part, recurring):
            continue
        for number in line.curves:
            is_note = (number.split == "train" and number.per in pers) or part.rows[0] < first_row
            if is_note and not (number.rule.role or number.rule.split or line.rule.split):
                number.role, number.is_note = "ignore", True
            elif part.rows[0] > last_row and log.around.epoch_round[-1] > 2:
                line.values = number.values = number.rule.values or "result"


def _is_variant(log: LogOrder, part: Part, recurring: list[Part]) -> bool:
    """Whether a line is another wording of one that recurs, with a number more or less."""
    labels = {number.label for number in part.line.curves}
    return not _BEFORE_TRAINING.search(part.line.template.text) and any(
        len(labels & {number.label for number in other.line.curves}) > 1
        and not log.collide(part, other)
        for other in recurring
    )
