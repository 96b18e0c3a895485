"""Proposes which numbers are curves, their splits, and how their lines lie in the run."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wattline.columns.column import Floats, Ints
from wattline.data_loaders import vocabulary
from wattline.data_loaders.arrays import ForwardFill
from wattline.data_loaders.durations import UNIT_S
from wattline.data_loaders.mapping import words
from wattline.data_loaders.mapping.numbers import Window
from wattline.data_loaders.mapping.parts import Surroundings, has_loss, role_column
from wattline.data_loaders.mapping.positions import StatsOf, measures
from wattline.data_loaders.mapping.reading import LineReading, NumberReading
from wattline.data_loaders.mapping.rules import DataSplit
from wattline.data_loaders.mapping.steps import steps_from_bars
from wattline.data_loaders.mapping.words import usual_split
from wattline.data_loaders.names import direction, metric_of, tidy
from wattline.data_loaders.tables import Split

CURVE_POINTS = 3  # a number must come this often to be taken for a curve with no known name
COUNTED_LINES = 20  # more than a host has ranks, so these lines are each a step
_QUANTITY = re.compile(r"(?i)mem|rss|vram|token|sample|speed|/s|per.s|ps$|number of")
_SETTING = re.compile(r"(?i)batch.?size|(?:num.)?workers|weight.decay|dropout|world.size")
# Ultralytics, Detectron2 and MMEngine log these from evaluation without saying so.
_EVALUATED = re.compile(
    r"(?i)(?:metrics/(?![a-z]+\d?$)|(?:bbox|segm|keypoints|sem_seg|panoptic_seg|coco|pascal_voc)/)"
    r"(?!.*loss)|accuracy/top\d"
)


@dataclass(eq=False)
class Part:
    """A line, with its rows in the sample and what its section makes of it."""

    line: LineReading
    rows: Ints
    code: int = 0
    section: str | None = None  # "eval", "test" or "best", if it lies in such a one
    is_headed: bool = False
    is_result: bool = False
    is_one_of_several: bool = False  # the template also lies under a heading of another split

    @property
    def meaning(self) -> tuple[object, ...]:
        is_worded = all(it.worded_split for it in measures(self.line)) and measures(self.line)
        ignores = (
            is_worded and self.section != "best" and not (self.is_headed and self.section == "test")
        )
        return None if ignores else self.section, self.is_result


class Log:
    """All the parts of a file, which are judged against each other."""

    def __init__(
        self, parts: list[Part], window: Window, around: Surroundings, stats_of: StatsOf
    ) -> None:
        self.parts, self.window, self._around, self._stats_of = parts, window, around, stats_of
        self.main_counter: str | None = None
        self._has_epochs = any(it.line.with_role("epoch") for it in parts)
        self._has_preset = any(it.line.preset not in (None, "Text log") for it in parts)
        self.main: Part | None = None  # the training line that comes most often

    @property
    def drawn(self) -> list[Part]:
        return [part for part in self.parts if part.line.curves]

    def propose(self, keeps_one_offs: bool) -> None:
        for part in self.parts:
            self._choose_curves(part)
        self._drop_echoes()
        for part in self.drawn:
            self._split_by_words(part)
        self._split_by_structure()
        trains = [it for it in self.drawn if any(n.split == "train" for n in it.line.curves)]
        self.main = max(trains or self.drawn, key=lambda it: it.line.count, default=None)
        self._draw_neighbours()
        for part in self.parts:
            self._settle_split(part)
        self._choose_steps()
        for part in self.parts:
            self._place(part)
        if not keeps_one_offs:
            self._drop_one_offs()

    def per_epoch(self, part: Part) -> float:
        """Return how many of a part's lines an epoch has, for each rank and group."""
        rounds = len(np.unique(self._around.epoch_round[part.rows]))
        others = [it for it in part.line.numbers if it.role in ("rank", "group")]
        each = np.prod([self._stats_of(part.line, it).distinct for it in others])
        return float(
            len(part.rows) / rounds / max(each, 1) / len(np.unique(self.window["rank"][part.rows]))
        )

    @cached_property
    def rounds(self) -> Floats:
        """A number for each row that changes whenever training moves on."""
        pairs = [(it.line, it.rows) for it in self.parts if it.line.split == "train"]
        moved = np.abs(ForwardFill().change("", role_column(self.window, pairs, "step"))) > 0
        if self.main and not self.main.line.with_role("step") and self.per_epoch(self.main) > 1.5:
            moved[self.main.rows] = True
        return np.cumsum(moved) + self._around.epoch_round

    def _choose_curves(self, part: Part) -> None:
        line = part.line
        for number in line.numbers:
            number.changes = self._changes(line, number)
        if line.rule.split in (None, "ignore") and (line.rule.split or part.section == "best"):
            line.split = "ignore"
            return
        found = [
            it for it in line.numbers if it.role == "ignore" and it.hint in ("measure", "count")
        ]
        is_placed = bool(line.with_role("step") or line.with_role("epoch"))
        named = [it for it in found if self._names_metric(line, it, is_placed)]
        changing = [it for it in found if it.hint == "measure" and it.changes]
        changing = [it for it in changing if not (it.duration or vocabulary.is_timing(it.label))]
        first = min((it.index for it in line.numbers if it.role in ("step", "epoch")), default=9)
        has_curves = (
            named or line.preset not in (None, "Text log") or (is_placed and first < 2 and changing)
        )
        for number in line.numbers:
            given = number.rule.role or line.template.numbers[number.index].given
            if given or line.template.is_table:
                is_curve = given == "curve"
            elif number in found and has_curves and not _SETTING.fullmatch(number.label):
                is_curve = number.hint == "measure" or bool(
                    is_placed and _QUANTITY.search(number.label)
                )
            else:
                is_curve = False
            number.role = "curve" if is_curve else number.role

    def _names_metric(self, line: LineReading, number: NumberReading, is_placed: bool) -> bool:
        label, spelled = number.label, line.template.numbers[number.index]
        if not vocabulary.is_metric(label) or spelled.unit.endswith(("s", "sec")):
            return False
        is_bare, metric = vocabulary.is_bare_metric(label), metric_of(label)
        if not (spelled.has_decimals or spelled.unit == "%"):
            is_plain = vocabulary.is_plain_metric(label) and line.count > 1
            return is_plain or (
                is_placed and is_bare and bool(metric and not metric.is_common_word)
            )
        # Printed with one value, `aux_loss: 0.4` is a setting.
        is_alone = len(line.numbers) == 1 and not (number.worded_split or spelled.unit)
        is_indented = line.template.example[:1].isspace() and line.count < CURVE_POINTS
        is_setting = (
            is_alone and (not is_bare or is_indented) and not self._changes(line, number, 2)
        )
        is_prose = line.count == 1 and len(line.template.text.split()) > 4 * len(line.numbers) + 4
        return not (is_setting or is_prose) or self._is_listed(line)

    def _is_listed(self, line: LineReading) -> bool:
        """Whether a line stands among others that give scores."""
        at = int(self.window.by_template[line.id][0])
        beside = self.window.templates[max(at - 1, 0) : at + 2].tolist()
        if self._around.section[at] % 4 in (1, 2) and self._around.headed[at]:
            return len(line.template.text.split()) <= 6
        others = [it.line for it in self.parts if it.line.id in beside and it.line.id != line.id]
        return any(
            vocabulary.is_bare_metric(it.label) and other.template.numbers[it.index].has_decimals
            for other in others if len(other.numbers) == 1
            for it in measures(other)
        ) and len(line.template.text.split()) <= 4  # fmt: skip

    def _changes(self, line: LineReading, number: NumberReading, least: int = CURVE_POINTS) -> bool:
        stats = self._stats_of(line, number)
        return bool(
            stats.count >= least
            and (stats.distinct > 1 or (stats.missing and direction(number.label)))
        )

    def _draw_neighbours(self) -> None:
        """Draw a lone number with no known name if it keeps coming next to a curve's line."""
        is_drawn = np.zeros(len(self.window) + 2, bool)
        for part in self.drawn:
            is_drawn[part.rows + 1] = True
        for part in sorted(self.parts, key=lambda it: it.line.first_row):
            line, found = part.line, measures(part.line)
            if line.curves or line.split == "ignore" or line.template.is_table or not found:
                continue
            is_rate = vocabulary.is_learning_rate(found[0].label)
            is_near = (is_drawn[part.rows] | is_drawn[part.rows + 2]).mean() > 0.5 or part.is_headed
            is_short = (
                len(line.template.text.split()) <= 4 * len(found) + 1 and not self._has_preset
            )
            often = self.main and 2 * line.count >= min(
                self.main.line.count, self._around.epoch_round[-1] + 1
            )
            for number in found:
                is_free = number.role == "ignore" and not number.rule.role
                is_other = (
                    number.duration
                    or line.template.numbers[number.index].unit in UNIT_S
                    or vocabulary.is_timing(number.label)
                    or vocabulary.is_setting(number.label)
                )
                is_score = (
                    is_short
                    and not (is_other or number.is_echo)
                    and (
                        number.changes
                        or (
                            part.is_headed
                            and part.section
                            and len(line.numbers) == 1
                            and line.count < CURVE_POINTS
                        )
                    )
                )
                is_schedule = (
                    number is found[0]
                    and is_rate
                    and (line.count > 1 or is_drawn[: part.rows[0] + 1].any())
                    and (often or number.changes)
                    and not line.template.example[:1].isspace()
                )
                if is_free and ((is_near and is_score) or (is_schedule and (is_near or often))):
                    number.role = "curve"
            if line.curves:
                is_drawn[part.rows + 1] = True
                self._split_by_words(part)

    def _drop_echoes(self) -> None:
        """Leave out `Saving the model, val loss 0.25` where a plain line gives that loss."""
        curves = [number for part in self.drawn for number in part.line.curves]
        plain = {(tidy(it.label).name, it.worded_split) for it in curves if not it.is_echo}
        for number in (it for it in curves if it.is_echo and not it.rule.role):
            name, split = tidy(number.label).name, number.worded_split
            # An unlabelled loss is the training's, but an unlabelled score may be of any split.
            same = {split, None} if split == "train" or "loss" not in name else {split}
            if any(name == other and (not split or its in same) for other, its in plain):
                number.role = "ignore"

    def _split_by_words(self, part: Part) -> None:
        line = part.line
        section: DataSplit | None = (
            "eval" if part.section == "eval" else "test" if part.section == "test" else None
        )
        for number in line.curves:
            worded = number.worded_split
            if section and (not worded or (part.is_one_of_several and worded != "train")):
                number.split, number.guessed = section, not part.is_headed
            elif line.template.is_table and not worded and _EVALUATED.match(number.label):
                number.split = "eval"
            else:
                number.split, number.guessed = worded or "train", not worded
            if line.rule.split and line.rule.split != "ignore":
                is_own = (
                    words.split_of_key(number.label)
                    and len({it.worded_split for it in line.curves}) > 1
                )
                number.split, number.guessed = (
                    (worded or "train") if is_own else line.rule.split,
                    False,
                )

    def _split_by_structure(self) -> None:
        """Guess the splits that no word gives, from the metrics' names and how often they come."""
        curves = [(part, it) for part in self.drawn for it in part.line.curves]
        losses = [
            part for part, it in curves if it.split == "train" and usual_split(it.label) == "train"
        ]
        for part, number in curves:
            # `Evaluating...` may come before the epoch's summary, which has the only training loss.
            is_placed = part.line.with_role("epoch") or part.line.count > 1
            if (
                not losses
                and is_placed
                and has_loss(part.line)
                and not (number.worded_split or part.line.rule.split or part.is_result)
            ):
                is_announced = (
                    self._around.first_in_section[part.rows].all() and len(self.drawn) > 1
                )
                number.split, number.guessed = (
                    (number.split, False)
                    if is_announced or part.line.with_role("step")
                    else ("train", True)
                )
        evaluated = {
            tidy(it.label).name for _, it in curves if it.split != "train" and not it.guessed
        }
        best = {
            tidy(re.sub(r"(?i)best", " ", it.label)).name
            for part in self.parts
            for it in part.line.numbers
            if "best" in it.label.lower()
        }
        most = max((len(part.rows) for part in losses), default=0)
        for part in self.drawn:
            line = part.line
            open_ = [it for it in line.curves if it.guessed and it.split == "train"]
            usual = {usual_split(it.label) for it in open_} - {""}
            trains = has_loss(line) or any(vocabulary.is_learning_rate(it.label) for it in open_)
            trains = trains and (
                "train" in usual or not any(it.split != "train" for it in line.curves)
            )
            is_round = (
                self._has_epochs and self.per_epoch(part) <= 1.5 and not line.with_role("step")
            )
            has_twin = any(tidy(it.label).name in evaluated for it in open_)
            has_twin |= any(
                it.line.id == line.id and it.section and not it.is_result for it in self.drawn
            )
            is_rare = len(part.rows) <= most / 2 or (
                len(part.rows) <= most + 1
                and (is_round or not self._has_epochs)
                and not line.with_role("step")
            )
            is_eval_line = (
                not trains
                and usual
                and not has_twin
                and (usual != {"either"} or (is_rare and losses))
            )
            is_eval_line = is_eval_line or (part.is_result and not line.template.is_table)
            for number in open_:
                kind, name = usual_split(number.label), tidy(number.label).name
                is_score = kind == "eval" or (
                    is_round
                    and not evaluated
                    and (kind == "eval if alone" or name in best and kind == "either")
                )
                if is_eval_line or (
                    is_score and name not in evaluated and (is_round or line.template.is_table)
                ):
                    number.split, number.work = "eval", "eval" if is_eval_line else "train"
                else:
                    # An unlabelled loss is the training's, and so is `acc` beside a `val_acc`.
                    is_batch = has_loss(line) and line.with_role("total") and line.with_role("step")
                    number.guessed = (
                        kind not in ("", "train") and name not in evaluated and not is_batch
                    )

    def _settle_split(self, part: Part) -> None:
        """Give a line its split, and put the user's splits for single numbers on top."""
        line, curves = part.line, part.line.curves
        if line.split == "ignore":
            line.phase = line.rule.phase or "none"
            return
        rated = [it for it in curves if direction(it.label)] or curves
        for number in curves:
            number.guessed &= bool(direction(number.label))
            is_rate = vocabulary.is_learning_rate(number.label) and not words.split_of_key(
                number.label
            )
            number.work = number.work or _work(number.split)
            if is_rate:
                number.split, number.work = (
                    "train",
                    "train" if len(curves) == 1 and not part.section else None,
                )
            if number.rule.split:
                number.split, number.guessed = number.rule.split, False
        # A line's work changes only if all its losses and scores are moved.
        if all(it.rule.split for it in rated):
            for number in curves:
                number.work = _work(number.split) if number in rated else None
        works = {it.work for it in curves} - {None}
        splits = [it.split for it in curves if it.work == "eval"]
        if curves:
            line.split = "train" if "train" in works or not splits else splits[0]
            line.phase = (
                "train"
                if "|bar|" in line.template.text and "train" in works
                else (works.pop() or "none")
                if len(works) == 1
                else "none"
            )
        elif part.section in ("eval", "test") or line.heading in ("eval", "test"):
            line.split = "test" if "test" in (part.section, line.heading) else "eval"
            line.phase = "eval" if "|bar|" in line.template.text else line.phase
        elif "|bar|" in line.template.text and line.heading == "train":
            line.phase = "train"
        line.split = line.rule.split or line.split
        line.phase = line.rule.phase or line.phase

    def _choose_steps(self) -> None:
        """Choose the counter that training goes by, and leave out the counts of evaluations."""
        counted = [
            it for it in self.parts if it.line.with_role("step") and it.line.split == "train"
        ]
        counted = [it for it in counted if (it.line.rule.values or "points") != "finished"]
        main = max(
            counted, key=lambda it: it.line.count * (1 + 3 * bool(it.line.curves)), default=None
        )
        if (
            main
            and self.main
            and main.line.count < min(self.main.line.count / 2, 2 if main.line.curves else np.inf)
        ):
            main = None  # too few lines have it
        totals = role_column(self.window, [(it.line, it.rows) for it in self.parts], "total")
        for part in self.parts:
            line = part.line
            if not (step := line.with_role("step")):
                continue
            if part is main:
                self.main_counter = step.label
            stats = self._stats_of(line, step)
            if line.split == "train" or step.rule.role or line.template.is_table:
                is_step = (
                    bool(line.curves and main)
                    or part is main
                    or line.rule.values == "finished"
                    or bool(step.rule.role)
                    or line.template.is_table
                )
            else:
                other_total = (
                    main
                    and not np.isnan(totals[part.rows[0]])
                    and totals[part.rows[0]] not in totals[main.rows]
                )
                is_pass = step.counter in ("batch", "bar") and (main is not None or stats.falls)
                is_step = bool(line.curves) and not (
                    other_total
                    or is_pass
                    or 4 * stats.falls > stats.count > 4
                    and step.label != (main and main.line.with_role("step").label)
                )
                line.is_batches = (
                    not is_step
                    and bool(line.curves)
                    and (
                        stats.distinct > 1
                        or "batch" in step.label
                        or any(it.hint == "average" for it in line.numbers)
                    )
                )
                line.is_batches |= is_step and step.counter in ("batch", "bar")
            step.role = "step" if is_step else "batch"
        if self.main and self.main_counter is None and not self.main.line.template.is_table:
            self._count_lines(self.main)

    def _count_lines(self, main: Part) -> None:
        """Where no line prints a step, count the lines that come many times an epoch."""
        line = main.line
        if line.rule.steps == "bar above":
            if self._follows_bars():
                self.main_counter = ""
                for part in self.drawn:
                    part.line.steps = part.line.rule.steps or "printed"
            return
        epoch = line.with_role("epoch")
        is_fraction = epoch and self._stats_of(line, epoch).fractions
        is_often = self.per_epoch(main) > 1.5 and (self._has_epochs or line.count >= COUNTED_LINES)
        is_free = not (
            is_fraction or line.rule.per == "epoch" or line.with_role("step") or line.rule.steps
        )
        if (is_often and is_free and not line.is_batches) or line.rule.steps == "count lines":
            self.main_counter = ""
            for part in self.drawn:
                same = (
                    part.line.curves[0].label == line.curves[0].label
                    and part.line.split == line.split
                )
                if part is main or (
                    same and not self.collide(part, main) and self.per_epoch(part) > 1.5
                ):
                    part.line.steps = "count lines"

    def _follows_bars(self) -> bool:
        """Whether each training line has a progress bar's count of its own above it."""
        done, total = bar_counts(self.window, [(it.line, it.rows) for it in self.parts])
        trains = np.zeros(len(self.window), bool)
        for part in self.drawn:
            trains[part.rows] = part.line.rule.steps == "bar above" and part.line.split == "train"
        steps = steps_from_bars(ForwardFill(), done, total, trains)[trains]
        return bool(len(steps) and not np.isnan(steps).any() and np.diff(steps).all())

    def collide(self, one: Part, other: Part) -> bool:
        """Whether two parts give values at the same places, and so cannot be one curve."""
        rare, common = sorted((one, other), key=lambda it: len(it.rows))
        if self.main in (one, other) and not (self._has_epochs or self.main.line.with_role("step")):
            # Nothing but this line shows that training moves on, so only taking turns counts.
            is_last = rare.rows[0] > common.rows[-1] and len(rare.rows) == 1 < len(common.rows)
            turns = np.diff(np.searchsorted(common.rows, rare.rows))
            return (
                is_last or len(common.rows) == 1 or (len(set(turns.tolist())) == 1 and turns.all())
            )
        return bool(np.isin(self.rounds[rare.rows], self.rounds[common.rows]).mean() > 0.5)

    def _place(self, part: Part) -> None:
        """Say whether a line's values are of a step or of an epoch, and which of them count."""
        line, rule = part.line, part.line.rule
        epoch, is_bar = line.with_role("epoch"), "|bar|" in line.template.text
        is_often = self.per_epoch(part) > (2 if line.template.is_table else 1.5)
        has_step = line.with_role("step") or line.is_batches or line.steps != "printed"
        is_fraction = epoch and self._stats_of(line, epoch).fractions
        if has_step or is_fraction or (is_bar and line.curves):
            per_step = True
        elif line.split == "train" or line.template.is_table:
            per_step = is_often or not self._has_epochs
        else:
            per_step = self.main is part and line.count > 1 and is_often and self._has_epochs
        line.values = rule.values or ("result" if part.is_result else "points")
        for number in line.curves:
            number.values = number.rule.values or line.values
            is_one = number.values in ("mean", "last", "finished")
            number.per = (
                number.rule.per or rule.per or ("step" if per_step and not is_one else "epoch")
            )
        for average in (it for it in line.numbers if it.hint == "average" and not it.rule.role):
            self._take_average(line, average)
        epochs = [
            it for it in self.parts if it.line.with_role("epoch") and it.line.split != "ignore"
        ]
        if epoch and line.split != "ignore":
            above = [it for it in self.drawn if self._comes_before_epochs(it, epochs)]
            ends = bool(above) and part is min(epochs, key=lambda it: it.rows[0])
            line.ends_epoch = (
                rule.ends_epoch
                if rule.ends_epoch is not None
                else ends
                and (
                    bool(line.curves) or line.split != "train" or words.says_end(line.template.text)
                )
            )
            for other in self.parts if line.ends_epoch else ():
                is_before = other.rows[0] < part.rows[0] and not other.line.with_role("epoch")
                is_early_test = other.line.split != "train" and other.rows[0] < min(
                    (it.rows[0] for it in above), default=0
                )
                other.line.takes_next_epoch |= (
                    is_before and other.line.count > 1 and not is_early_test
                )

    def _comes_before_epochs(self, part: Part, epochs: list[Part]) -> bool:
        is_first = part.rows[0] < min(it.rows[0] for it in epochs)
        return is_first and part.line.split == "train" and part.line.count > 1

    def _take_average(self, line: LineReading, average: NumberReading) -> None:
        """In `Loss 2.5 (2.7)`, 2.7 is the result of a whole epoch or evaluation at its end."""
        value = line.numbers[average.index - 1]
        if value.role != "curve":
            return
        is_summary = line.template.text.lower().startswith("averaged")
        name = tidy(value.label).name
        has_result = any(
            tidy(it.label).name == name and it.split != "train" and not part.line.is_batches and not part.is_result
            for part in self.drawn if part.line is not line
            for it in part.line.curves
        )  # fmt: skip
        if is_summary or (line.is_batches and not has_result):
            average.role, average.split, average.guessed = "curve", value.split, value.guessed
            average.work, average.per = value.work, "epoch"
            average.values = value.values if is_summary else "last"
            value.role = "ignore" if is_summary else value.role

    def _drop_one_offs(self) -> None:
        """A number that is printed once with no position is no curve, unless it is a last score."""
        curves = {
            it.per
            for part in self.drawn
            if part.line.count >= CURVE_POINTS
            for it in part.line.curves
        }
        if not (curves and self.main):
            return
        last_row = self.main.rows[-1]
        for part in self.drawn:
            line = part.line
            is_placed = line.with_role("step") or line.with_role("epoch")
            if line.template.is_table or line.template.is_stated or line.preset or line.rule.values:
                continue
            twins = [
                it
                for it in self.drawn
                if it is not part
                and it.line.count > 1
                and len({n.label for n in it.line.curves} & {n.label for n in line.curves}) > 1
            ]
            is_late = part.rows[0] > last_row
            if (
                line.count > 1
                or is_placed
                or (
                    twins
                    and not is_late
                    and part.rows[0] > min(it.rows[0] for it in self.drawn) - 1
                    and not re.search(r"(?i)init|before|pre", line.template.text)
                )
            ):
                continue
            for number in line.curves:
                is_note = (number.split == "train" and number.per in curves) or part.rows[
                    0
                ] < self.main.rows[0]
                if is_note and not (number.rule.role or number.rule.split or line.rule.split):
                    number.role, number.is_note = "ignore", True
                elif is_late and self._around.epoch_round[-1] > 1:
                    line.values = number.values = number.rule.values or "result"


def _work(split: DataSplit) -> Split:
    return "train" if split == "train" else "eval"


def bar_counts(window: Window, lines: list[tuple[LineReading, Ints]]) -> tuple[Floats, Floats]:
    """Return the count and the total of each row that is a progress bar with no title."""
    done, total = np.full((2, len(window)), np.nan)
    for line, rows in lines:
        if line.template.text.startswith("|bar| {}/{}"):
            done[rows], total[rows] = (window.number(line.id, at, rows)[1] for at in (0, 1))
    return done, total
