"""Proposes where each line lies in the run: by which counter, in which epoch, and how often."""

import numpy as np

from wattline.columns.arrays import ForwardFill
from wattline.data_loaders.mapping.headings import says_end
from wattline.data_loaders.mapping.log_order import LogOrder, Part
from wattline.data_loaders.mapping.parts import has_loss, role_column
from wattline.data_loaders.mapping.reading import LineReading, NumberReading
from wattline.data_loaders.mapping.steps import steps_from_bars

COUNTED_LINES = 20  # more than a host has ranks, so these lines are each a step


def propose_places(log: LogOrder) -> str | None:
    """Set each line's steps, `per` and `values`. Return the label of the main counter, if any."""
    counter = _main_counter(log)
    for part in log.parts:
        if step := part.line.with_role("step"):
            _judge_counter(log, part, step, counter)
        part.line.is_batches |= part.line.split != "train" and _is_one_batch(log, part)
    main_step = counter.line.with_role("step") if counter else None
    label = main_step.label if main_step else "" if _borrow_steps(log) else None
    for part in log.parts:
        _set_per(log, part)
    for part in log.drawn:
        for average in part.line.numbers:
            if average.hint == "average" and not average.rule.role:
                _take_average(log, part.line, average)
    _find_epoch_ends(log)
    return label


def _main_counter(log: LogOrder) -> Part | None:
    """Return the line whose step training goes by. It may be a heading, such as `batch 10`."""
    counted = [
        part
        for part in log.parts
        if part.line.with_role("step") and part.line.split == "train"
        if part.line.rule.values != "finished"
    ]
    best = max(counted, key=lambda it: it.line.count * (4 if it.line.curves else 1), default=None)
    is_rare = best and log.main and 2 * best.line.count < log.main.line.count
    return None if best and is_rare and (best.line.count == 1 or not has_loss(best.line)) else best


def _judge_counter(log: LogOrder, part: Part, step: NumberReading, main: Part | None) -> None:
    """Turn a step into a count of batches where it cannot be the training's."""
    line = part.line
    if step.rule.role or line.template.is_table or line.rule.values == "finished" or part is main:
        return
    if line.split == "train" or not line.curves:
        step.role = "step" if line.curves and main else "batch"
        return
    own_total, main_totals = (
        role_column(log.window, [(it.line, it.rows)], "total")[it.rows]
        for it in (part, main or part)
    )
    has_other_total = not np.isnan(own_total[0]) and own_total[0] not in main_totals
    main_step = main.line.with_role("step") if main else None
    is_own_label = not (main_step and main_step.label == step.label)
    resets = is_own_label and 4 * step.behaviour.falls > step.behaviour.values > 4
    is_pass = step.counter in ("batch", "bar")
    if has_other_total or resets or (is_pass and (main or step.behaviour.falls)):
        step.role = "batch"
        # A count that never moves, as `[7/7]`, is on the evaluation's one last line.
        has_average = any(it.hint == "average" for it in line.numbers)
        line.is_batches = step.behaviour.distinct > 1 or "batch" in step.label or has_average
    else:
        line.is_batches = is_pass


def _is_one_batch(log: LogOrder, part: Part) -> bool:
    """Whether the user calls a number a batch, or the line is always of batch 0 or 1."""
    line = part.line
    fixed = [it for it in line.numbers if it.hint == "step" and it.label and it.role == "ignore"]
    return any(it.rule.role == "batch" for it in line.numbers) or any(
        log.window.number(line.id, it.index, part.rows)[1].max() <= 1 for it in fixed
    )


def _borrow_steps(log: LogOrder) -> bool:
    """Where no line prints a step, take a progress bar's or count lines. Return whether it did."""
    main = log.main
    if main is None or main.line.template.is_table:
        return False
    line, way = main.line, main.line.rule.steps
    if way == "bar above":
        chosen = [it for it in log.drawn if it.line.rule.steps == way] * _follows_bars(log)
    else:
        is_often = log.is_often(main) and (log.has_epochs or line.count >= COUNTED_LINES)
        is_placed = _has_fractional_epoch(line) or line.with_role("step") or line.is_batches
        is_counted = way == "count lines" or not (way or is_placed or line.rule.per == "epoch")
        twins = [it for it in log.drawn if _is_other_wording(log, it, main)]
        chosen = [main, *twins] * bool(is_counted and (way or is_often))
    for part in chosen:
        part.line.steps = way or "count lines"
    return bool(chosen)


def _is_other_wording(log: LogOrder, part: Part, main: Part) -> bool:
    one, other = ((it.line.split, it.line.curves[0].label) for it in (part, main))
    return part is not main and one == other and log.is_often(part) and not log.collide(part, main)


def _follows_bars(log: LogOrder) -> bool:
    """Whether each training line has a progress bar's count of its own above it."""
    trains = np.zeros(len(log.window), bool)
    for part in log.drawn:
        trains[part.rows] = part.line.rule.steps == "bar above" and part.line.split == "train"
    steps = steps_from_bars(ForwardFill(), log.window, log.pairs, trains)[trains]
    return bool(len(steps) and not np.isnan(steps).any() and np.diff(steps).all())


def _has_fractional_epoch(line: LineReading) -> bool:
    epoch = line.with_role("epoch")
    return bool(epoch and epoch.behaviour.fractions)


def _set_per(log: LogOrder, part: Part) -> None:
    """Say whether a line's values are of a step or of an epoch."""
    line = part.line
    # A table may have a row for each split, and a learning rate may come before the first epoch.
    is_often = log.is_often(part, 2) if line.template.is_table else log.is_often(part)
    has_step = line.with_role("step") or line.is_batches or line.steps != "printed"
    if has_step or line.is_bar or _has_fractional_epoch(line):
        per_step = True
    elif line.split == "train" or line.template.is_table:
        per_step = (is_often and len(part.rows) > 2) or not log.has_epochs
    else:
        per_step = part is log.main and is_often and log.has_epochs
    line.values = line.rule.values or ("result" if part.is_result else "points")
    for number in line.curves:
        number.values = number.rule.values or line.values
        is_step = per_step and number.values not in ("mean", "last", "finished")
        number.per = number.rule.per or line.rule.per or ("step" if is_step else "epoch")


def _take_average(log: LogOrder, line: LineReading, average: NumberReading) -> None:
    """In `Loss 2.5 (2.7)`, the last 2.7 is the result of a whole epoch or evaluation."""
    value = line.numbers[average.index - 1]
    is_summary = line.template.text.lower().startswith("averaged")
    has_result = any(
        it.metric == value.metric and it.split != "train"
        for part in log.drawn
        if not (part.line.is_batches or part.is_result)
        for it in part.line.curves
    )
    if value.role == "curve" and (is_summary or (line.is_batches and not has_result)):
        average.role, average.per = "curve", "epoch"
        average.split = average.rule.split or value.split
        average.guessed, average.work = value.guessed, value.work
        average.values = value.values if is_summary else "last"
        value.role = value.rule.role or ("ignore" if is_summary else "curve")


def _find_epoch_ends(log: LogOrder) -> None:
    """If training is logged before the first epoch's number, that number ends its epoch."""
    epochs = [it for it in log.parts if it.line.with_role("epoch") and it.line.split != "ignore"]
    first_row = min((it.rows[0] for it in epochs), default=0)
    trained = [it for it in log.drawn if it.line.split == "train" and it.line.count > 1]
    began_row = min((it.rows[0] for it in trained), default=np.inf)
    for part in epochs:
        line = part.line
        may_end = line.curves or line.split != "train" or says_end(line.template.text)
        line.ends_epoch = bool(may_end) and began_row <= first_row == part.rows[0]
        line.ends_epoch = line.ends_epoch if line.rule.ends_epoch is None else line.rule.ends_epoch
        for other in log.parts if line.ends_epoch else ():
            # An evaluation before any training is of no epoch, unless each comes before its loss.
            leads = any(
                len(it.rows) == len(other.rows) > 2 and (other.rows < it.rows).all()
                for it in trained
            )
            is_late = other.rows[0] >= min(began_row, part.rows[0] - bool(line.rule.ends_epoch))
            is_above = other.rows[0] < part.rows[0] and (leads or is_late)
            other.line.takes_next_epoch |= is_above and not other.line.with_role("epoch")
