"""Proposes each curve's split: from its words and its heading, or else from the log's order."""

import re

from wattline.data_loaders import vocabulary
from wattline.data_loaders.mapping.log_order import LogOrder, Part
from wattline.data_loaders.mapping.parts import has_loss
from wattline.data_loaders.mapping.reading import LineReading, NumberReading, work_of
from wattline.data_loaders.mapping.words import split_of_key, usual_split
from wattline.data_loaders.names import direction, metric_of
from wattline.data_loaders.tables import BY_FILE_NAME

# Ultralytics, Detectron2 and MMEngine log these from evaluation without saying so.
_EVALUATED = re.compile(
    r"(?i)(?:metrics/(?![a-z]+\d?$)|(?:bbox|segm|keypoints|sem_seg|panoptic_seg|coco|pascal_voc)/)"
    r"(?!.*loss)|accuracy/top\d"
)


def propose_splits(log: LogOrder) -> None:
    """Set the split of each curve, and the split and phase of each line."""
    for part in log.drawn:
        _by_words(log, part)
    _keep_a_training_loss(log)
    stated = {
        it.metric
        for part in log.drawn
        for it in part.line.curves
        if it.split != "train" and not (it.guessed or part.is_result)
        if it.split != "test" or it.metric not in log.with_best
    }
    for part in log.drawn:
        _by_order(log, part, stated)
    for part in log.drawn:
        _follow_neighbour(log, part)
    for part in log.parts:
        _settle(part)


def _by_words(log: LogOrder, part: Part) -> None:
    line = part.line
    # One function may print `Test acc` for both sets, which only its headings tell apart.
    sections = {it.section for it in log.parts if it.line.id == line.id and it.is_headed}
    is_mixed = len({it.worded_split for it in line.curves}) > 1
    for number in line.curves:
        worded = number.worded_split
        if line.template.is_table and not worded and _EVALUATED.match(number.label):
            worded = "eval"
        number.split = worded or "train"
        number.guessed = not worded or line.template.text.endswith(BY_FILE_NAME)
        if part.section and (not worded or (worded != "train" and sections >= {"eval", "test"})):
            number.split = "test" if part.section == "test" else "eval"
            number.guessed = not part.is_headed
        has_own = is_mixed and split_of_key(number.label)
        if line.rule.split and line.rule.split != "ignore" and not has_own:
            number.split, number.guessed = line.rule.split, False


def _training_losses(log: LogOrder) -> list[Part]:
    return [
        part
        for part in log.drawn
        if any(it.split == "train" and usual_split(it.label) == "train" for it in part.line.curves)
    ]


def _keep_a_training_loss(log: LogOrder) -> None:
    """`Evaluating...` may come just above the epoch's summary, which has the only training loss."""
    has_none = not _training_losses(log)
    for part in [it for it in log.drawn if has_none or _repeats_evaluation(log, it)]:
        line = part.line
        is_listed = log.around.first_in_section[part.rows].all() and len(log.drawn) > 1
        is_certain = is_listed or line.rule.split or part.is_result or line.with_role("step")
        if has_loss(line) and (line.is_placed or line.count > 1) and not is_certain:
            for number in (it for it in line.curves if not it.worded_split):
                number.split, number.guessed = "train", True


def _repeats_evaluation(log: LogOrder, part: Part) -> bool:
    """Whether the evaluation that a line stands in has another, surer line with its losses."""
    losses = {it.metric for it in part.line.curves if usual_split(it.label) == "train"}
    return part.section is not None and any(
        number.metric in losses and number.split == part.section
        for other in log.drawn
        if other is not part and len(other.rows) == len(part.rows)
        for number in other.line.curves
        if number.worded_split or (part.line.is_placed and not other.line.is_placed)
    )


def _by_order(log: LogOrder, part: Part, evaluated: set[str]) -> None:
    """Guess the splits that no word gives. `evaluated` has the metrics that a word makes eval."""
    line = part.line
    unworded = [it for it in line.curves if it.guessed and it.split == "train"]
    if unworded and _is_evaluation(log, part, unworded, evaluated):
        for number in unworded:
            number.split = "eval"
        return
    is_round = log.is_once_an_epoch(part)
    is_batch = has_loss(line) and line.with_role("step") and line.with_role("total")
    has_rare = any(usual_split(it.label).startswith("eval") for it in unworded)
    for number in unworded:
        usual, has_twin = usual_split(number.label), number.metric.removeprefix("avg_") in evaluated
        # With no other evaluation in the log, the score on an epoch's line is usually one.
        is_watched = (has_rare and number.metric != "accuracy") or number.metric in log.with_best
        is_likely = usual == "eval if alone" or (usual == "either" and is_watched)
        is_score = usual == "eval" and (is_round or line.template.is_table)
        if not has_twin and (is_score or (is_round and is_likely and not evaluated)):
            number.split, number.work = "eval", "train"
        else:
            # An unlabelled loss is the training's, and so is `acc` beside a `val_acc`.
            number.guessed = usual not in ("", "train") and not (has_twin or is_batch)


def _is_evaluation(
    log: LogOrder, part: Part, unworded: list[NumberReading], evaluated: set[str]
) -> bool:
    """Whether a line has only scores, and comes once a round or names a score such as AUC."""
    line = part.line
    if part.is_result:
        return True
    usual = {usual_split(it.label) for it in unworded} - {""}
    has_rate = any(vocabulary.is_learning_rate(it.label) for it in unworded)
    is_all_train = all(it.split == "train" for it in line.curves)
    most = max((len(it.rows) for it in _training_losses(log)), default=0)
    if "eval" in usual and len(part.rows) <= most / 2 and not (line.is_placed or has_rate):
        return True  # with its loss, since another line has the training's
    if not usual or "train" in usual or ((has_loss(line) or has_rate) and is_all_train):
        return False
    has_eval_part = any(
        it.line.id == line.id and it.section and not it.is_result for it in log.drawn
    )
    if has_eval_part or any(it.metric in evaluated for it in unworded):
        return False
    takes_turns = log.is_once_an_epoch(part) or not (log.has_epochs or line.with_role("step"))
    is_rare = len(part.rows) <= most / 2 or (takes_turns and 0 < most >= len(part.rows) - 1)
    # A log with no loss at all was written to follow its evaluations.
    is_alone = not most and log.is_once_an_epoch(part)
    return is_rare or usual != {"either"} or is_alone


def _follow_neighbour(log: LogOrder, part: Part) -> None:
    """A line with no known metric that always stands next to an evaluation is a part of it."""
    curves = part.line.curves
    if part.line.rule.split or any(it.worded_split or metric_of(it.label) for it in curves):
        return
    beside = {
        number.split
        for other in log.drawn
        if len(other.rows) == len(part.rows) and (abs(other.rows - part.rows) == 1).all()
        for number in other.line.curves
        if direction(number.label)
    }
    for number in curves if len(beside) == 1 and not part.section else ():
        number.split, number.guessed = next(iter(beside)), True


def _settle(part: Part) -> None:
    """Put the user's splits for single numbers on top, and give the line its split and phase."""
    line = part.line
    for number in line.curves:
        number.guessed &= bool(direction(number.label)) and not line.is_framework
        number.work = number.work or work_of(number.split)
        if vocabulary.is_learning_rate(number.label) and not split_of_key(number.label):
            is_alone = len(line.curves) == 1 and not part.section
            number.split, number.work = "train", "train" if is_alone else None
        if number.rule.split:
            number.split, number.guessed = number.rule.split, False
    if line.curves:
        _follow_curves(line)
    elif line.split != "ignore":
        said = {part.section, line.heading}
        line.split = "test" if "test" in said else "eval" if "eval" in said else "train"
        if line.is_bar and (line.split != "train" or line.heading == "train"):
            line.phase = work_of(line.split)
    line.split = line.rule.split or line.split
    line.phase = line.rule.phase or ("none" if line.split == "ignore" else line.phase)


def _follow_curves(line: LineReading) -> None:
    """Give a line the split and the phase that its curves show. One with both shows no phase.

    Moving one curve leaves the phase alone. Moving all the line's losses and scores does not.
    """
    rated = [it for it in line.curves if direction(it.label)] or line.curves
    for number in line.curves if all(it.rule.split for it in rated) else ():
        number.work = work_of(number.split) if number in rated else None
    works = {it.work for it in line.curves if it.work}
    evaluated = [it.split for it in line.curves if it.work == "eval"]
    line.split = evaluated[0] if works == {"eval"} else "train"
    is_plain = len(works) == 1 or (line.is_bar and "train" in works)
    line.phase = work_of(line.split) if is_plain else "none"
