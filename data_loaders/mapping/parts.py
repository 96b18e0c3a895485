"""Divides a template's rows into parts: by the heading or line above, by place, or by stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wattline.columns.arrays import Floats, ForwardFill, Ints, Mask, previous
from wattline.data_loaders import vocabulary
from wattline.data_loaders.mapping.numbers import Window
from wattline.data_loaders.mapping.reading import LineReading
from wattline.data_loaders.mapping_rules import Divide, Role
from wattline.data_loaders.names import metric_of
from wattline.data_loaders.tables import Template

SECTIONS = ("training", "eval", "test", "best")
TRAINING, EVAL, TEST, BEST = range(4)
AFTER_TRAINING = len(SECTIONS)  # added to a section's code once the log says that training is over
_STAGES = ("before training", "during training", "after training")
_MAX_PLACES = 10
_CODES = {"train": TRAINING, "eval": EVAL, "test": TEST, "best": BEST}

LineRows = list[tuple[LineReading, Ints]]  # each line with its rows in a window


def part_name(divide: Divide, code: int, templates: Sequence[Template]) -> str:
    """Return what a mapping calls a part."""
    if divide == "heading":
        section = SECTIONS[code % AFTER_TRAINING]
        return (
            section if code < AFTER_TRAINING else f"{section} at the end".replace("training ", "")
        )
    if divide == "line above":
        return f"below {templates[code].text}"
    return _STAGES[code] if divide == "stage" else f"place {code + 1}" * (divide == "place")


def role_column(window: Window, lines: LineRows, role: Role) -> Floats:
    """Return each row's number with this role, or NaN."""
    column = np.full(len(window), np.nan)
    for line, rows in lines:
        if line.split != "ignore" and (number := line.with_role(role)):
            having, values = window.number(line.id, number.index, rows)
            column[having] = np.where(np.abs(values) < 2**53, values, np.nan)
    return column


def has_loss(line: LineReading) -> bool:
    found = (metric_of(it.label) for it in line.measures)
    return any(it and it.usual_split == "train" for it in found)


def worded_split(line: LineReading) -> str | None:
    """Return the split that a line's last measurement is said to have."""
    found = line.measures
    if found and line.rule.split:
        return line.rule.split
    said = next((it.worded_split for it in found[::-1] if it.worded_split), None)
    has_rate = len(found) > 1 and any(vocabulary.is_learning_rate(it.label) for it in found)
    return said or ("train" if has_rate and has_loss(line) else None)


def shows_progress(line: LineReading) -> bool:
    """Whether a line shows that training is going on."""
    measures = [it for it in line.measures if not it.is_echo]
    if not measures:
        return bool(line.with_role("epoch")) and line.heading in ("none", "train")
    unworded = line.is_placed and has_loss(line) and not any(it.worded_split for it in measures)
    says_train = "train" in (worded_split(line), *(it.worded_split for it in measures))
    return says_train or (unworded and not line.rule.split)


@dataclass
class Surroundings:
    """What stands above each row of a window."""

    section: Ints  # a code of SECTIONS, plus AFTER_TRAINING
    headed: Mask  # a heading gave the section, and not the split of the line above
    stretch: Floats  # rises wherever a section starts
    first_in_section: Mask  # no measurement lies between the heading and the row
    line_above: Ints
    round: Floats  # rises at each new epoch, and each line that shows progress
    epoch_round: Floats  # rises at each new epoch
    is_over: Mask  # training has ended. After `Early stopping`, its last lines may be yet to come.


class Divider:
    """Follows headings and counters through a file. `lines` has one line for each template."""

    def __init__(self, lines: Sequence[LineReading]) -> None:
        self._lines = {line.id: line for line in lines}
        self._carry = ForwardFill()
        self._places: dict[int, tuple[float, int]] = {}  # by template: its last round, and place

    def part_codes(self, window: Window) -> Ints:
        codes = np.zeros(len(window), np.int64)
        if divided := [line for line in self._lines.values() if line.divide != "none"]:
            around = self.surroundings(window)
            for line in divided:
                if (rows := window.by_template.get(line.id)) is not None:
                    codes[rows] = self.codes_of(line, rows, around)
        return codes

    def codes_of(self, line: LineReading, rows: Ints, around: Surroundings) -> Ints:
        if line.divide == "line above":
            return around.line_above[rows]
        if line.divide == "heading" and not line.once_an_epoch:
            return around.section[rows]
        # A template's own lines cannot start the rounds in which it has its places.
        is_by_epoch = line.divide == "heading" or shows_progress(line)
        rounds = (around.epoch_round if is_by_epoch else around.round)[rows]
        last_round, last_place = self._places.get(line.id, (np.nan, -1))
        counts = np.arange(len(rows))
        starts = np.where(rounds != previous(rounds, last_round), counts, -1 - last_place)
        places = counts - np.maximum.accumulate(starts)
        self._places[line.id] = rounds[-1], places[-1]
        if line.divide == "place":
            return np.minimum(places, _MAX_PLACES - 1)
        if line.divide == "heading":
            is_result = (places > 0) | around.is_over[rows]
            return around.section[rows] % AFTER_TRAINING + AFTER_TRAINING * is_result
        is_after = (around.section[rows] >= AFTER_TRAINING) | (places > 0)
        return np.select([around.round[rows] == 0, is_after], [0, 2], 1)

    def surroundings(self, window: Window) -> Surroundings:
        carry, lines = self._carry, self._lines
        pairs = [(lines[id_], rows) for id_, rows in window.by_template.items() if id_ in lines]

        def by_row(of: Callable[[LineReading], object]) -> Floats:
            """Return something about each row's template, or NaN for None."""
            table = np.full(len(window.table.templates), np.nan)
            for line, _ in pairs:
                table[line.id] = np.nan if (it := of(line)) is None else it
            return table[window.templates]

        measures = by_row(lambda it: bool(it.measures)) == 1
        progress = by_row(shows_progress) == 1
        heading = by_row(lambda it: _CODES.get(it.heading))
        is_heading, worded = (
            ~np.isnan(heading),
            by_row(lambda it: _CODES.get(worded_split(it) or "")),
        )
        epoch = np.floor(role_column(window, pairs, "epoch"))
        epoch_change = carry.change("epoch", epoch)
        new_epoch, first_epoch = np.abs(epoch_change) > 0, np.isnan(epoch_change) & (epoch >= 0)
        # A final test may call itself epoch 0.
        moves_on = new_epoch & ((epoch_change > 0) | progress | ~measures)
        epoch_round = carry.total("epochs", moves_on | first_epoch)
        is_first = carry.above("first", np.where(is_heading, 1, np.where(measures, 0, np.nan))) == 1

        # Training goes on at a new epoch, at a line that says so, and where its counter does.
        counts = by_row(lambda it: it.with_role("step") is not None and not worded_split(it)) == 1
        count = np.where(counts, role_column(window, pairs, "step"), np.nan)
        total = np.where(counts, role_column(window, pairs, "total"), np.nan)
        in_best = carry.above("kind", np.where(new_epoch & ~is_heading, TRAINING, heading)) == BEST
        lists_results = is_first & measures & ~counts & ~in_best
        is_placed = by_row(lambda it: it.is_placed) == 1
        says_train = (worded == TRAINING) & ~(in_best & (is_first | ~is_placed))
        resumes = (new_epoch & ~lists_results) | (first_epoch & (counts | ~measures)) | says_train
        resumes |= in_best & is_placed & measures & ~is_first
        marks = np.where(is_heading, heading, np.where(resumes, TRAINING, np.nan))
        in_training = np.nan_to_num(carry("plain", marks)) == TRAINING
        losses = by_row(has_loss) == 1
        passes = epoch_round + carry.total(
            "starts", (heading == TRAINING) | ((worded > 0) & ~is_placed)
        )
        starts = np.where(losses & in_training & ~np.isnan(total), passes, np.nan)
        is_start = ~np.isnan(starts) & (carry.change("start", starts) != 0)
        training_total = carry("total", np.where(is_start, total, np.nan))
        headings = np.where(np.isnan(count), np.nan, carry.total("headings", is_heading))
        after_heading = carry.change("headed", headings) > 0
        rose = after_heading & np.isnan(total) & (carry.change("count", count) > 0)
        # An evaluation's batches come before its result, so a count after that is training's.
        is_first_count = ~np.isnan(count) & ~(carry.change("again", headings) == 0)
        late = is_first_count & ~is_first & np.isnan(total + training_total)
        marks[(total == training_total) | ((rose | late) & ~is_heading)] = TRAINING
        # Within an epoch, batches with another total are an evaluation's, heading or no heading.
        has_epoch = ~np.isnan(carry("epoch now", epoch))
        marks[losses & in_training & has_epoch & (np.abs(total - training_total) > 0)] = EVAL
        headed = np.nan_to_num(carry("section", marks))

        # A score on a line of its own follows the split of the line above, as after `Val loss`.
        own = np.where(np.isnan(marks) & progress, TRAINING, marks)
        passed_on = np.where(np.isnan(worded) | (headed == BEST), own, worded)
        above = np.where(np.isnan(own), np.nan_to_num(carry.above("line", passed_on)), own)
        follows = measures & ~losses & ~counts & np.isnan(worded)
        section = np.where(follows, above, headed)

        is_end = by_row(lambda it: it.heading == "finished" or it.ends_training) == 1
        goes_on = progress & is_placed & (section == TRAINING)
        goes_on |= (heading == TRAINING) | ((epoch_change < 0) & (epoch <= 1))
        ended = carry("ended", np.where(is_end, 1, np.where(goes_on, 0, np.nan))) == 1
        is_early = by_row(lambda it: "early" in it.template.text.lower()) == 1
        above_ids = carry.above("above", np.where(window.templates > 0, window.templates, np.nan))
        return Surroundings(
            (section + AFTER_TRAINING * ended).astype(np.int64),
            section == headed,
            carry.total("stretch", ~np.isnan(np.where(follows, marks, own)) | is_end),
            is_first,
            np.nan_to_num(above_ids).astype(np.int64),
            carry.total("round", moves_on | progress),
            epoch_round,
            carry("over", np.where(is_end & ~is_early, 1, np.where(goes_on, 0, np.nan))) == 1,
        )
