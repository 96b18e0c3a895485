"""Proposes what a file's numbers mean, with the rules of presets and of the user on top.

The order is that in which a person reads a log: which numbers count along, which lines stand
under which heading, which numbers are curves, of what split, where, and under what name.
"""

import re
from dataclasses import replace

import numpy as np

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.mapping import words
from wattline.data_loaders.mapping.curve_choice import choose_curves, drop_one_offs
from wattline.data_loaders.mapping.log_order import LogOrder, Part
from wattline.data_loaders.mapping.naming import name_curves
from wattline.data_loaders.mapping.numbers import Window
from wattline.data_loaders.mapping.parts import Divider, part_name
from wattline.data_loaders.mapping.places import propose_places
from wattline.data_loaders.mapping.positions import propose_positions
from wattline.data_loaders.mapping.presets import presets_of
from wattline.data_loaders.mapping.profile import Profile
from wattline.data_loaders.mapping.reading import Behaviour, FileReading, LineReading
from wattline.data_loaders.mapping.sections import divide, propose_headings
from wattline.data_loaders.mapping.splits import propose_splits
from wattline.data_loaders.mapping_rules import (
    LineRule,
    Mapping,
    NumberRule,
    Role,
    combined,
    overlaid,
    template_key,
)

# The form that the manual recommends: `epoch 2 step 1400 val_loss 0.5`.
_RECOMMENDED = re.compile(r"(?:epoch \{\} )?(?:step \{\} )?(?<=\} )(?:[a-z]\w* \{\} ?)+")
_PATTERN_ROLES: dict[str, Role] = {"time": "time", "step": "step", "epoch": "epoch", "rank": "rank"}


def propose(profile: Profile, mapping: Mapping, choices: Choices) -> FileReading:
    """Return how a file is read: by `mapping` and `choices` where they say, or else by a guess."""
    window = profile.sample
    rules = _lines_with_rules(profile, mapping)
    lines = list(rules)
    options = _follow_position_options(lines, choices)
    propose_positions(lines)
    propose_headings(lines, window)
    divider = Divider(lines)
    around = divider.surroundings(window)
    parts = [
        _with_own_line(part, rules[line], window)
        for line in lines
        for part in divide(line, window.by_template[line.id], divider, around)
    ]
    log = LogOrder(parts, window, around)
    choose_curves(log)
    propose_splits(log)
    main_counter = propose_places(log)
    if not choices.metrics:
        drop_one_offs(log)
    in_order = sorted((part.line for part in parts), key=lambda line: line.first_row)
    reading = FileReading(in_order, lines, main_counter=main_counter, options=options)
    name_curves(reading, log, choices)
    reading.clock, reading.resets = _choose_clock(reading, window), mapping.resets
    _set_status(reading, mapping)
    return reading


def follow_corrections(
    profile: Profile, mapping: Mapping, choices: Choices, before: FileReading
) -> FileReading:
    """Read a file again, with options such as `--set rename=`. They name the curves of `before`."""
    rules: list[LineRule] = []
    for change in choices.series or ():
        named = [curve for curve in before.curves if curve.is_named_by(change)]
        rules += [rule for curve in named for rule in curve.edits(change)]
        before.options[f"series “{change.series}” to correct"] = bool(named)
    after = propose(profile, combined([mapping, Mapping(tuple(rules))]), choices)
    return replace(after, options=before.options, names_as_read=before.names_as_read)


def _lines_with_rules(profile: Profile, mapping: Mapping) -> dict[LineReading, list[LineRule]]:
    """Return a line for each template, as its words have it, with the rules that are about it."""
    table = profile.sample.table
    behaviours = dict(zip(profile.columns.index, profile.columns.to_numpy().tolist(), strict=True))
    presets = presets_of(table.templates)
    given: dict[str, list[LineRule]] = {}
    for rule in mapping.lines:
        given.setdefault(template_key(rule.line), []).append(rule)
    found = {}
    for id_ in profile.sample.by_template:
        if not (template := table.templates[id_]).text:
            continue
        line = LineReading(id_, template, words.read_numbers(template), LineRule(template.text))
        line.count, line.first_row = len(table.rows(id_)), int(table.rows(id_)[0])
        for number in line.numbers:
            number.behaviour = Behaviour(*behaviours[id_, number.index])
            if template.is_stated and not template.is_table:
                number.rule = NumberRule(_PATTERN_ROLES.get(number.label, "curve"))
        found[line] = [rule for preset in presets for rule in preset.rules_for(line)]
        found[line] += given.get(template_key(template.text), ())
        _follow(line, found[line], "")
    return found


def _follow(line: LineReading, rules: list[LineRule], part: str) -> None:
    for rule in rules:
        line.rule = overlaid(line.rule, rule) if rule.part == part else line.rule
    for number, spelled in zip(line.numbers, line.template.numbers, strict=True):
        number.rule = line.rule.numbers.get(spelled.key, number.rule)
        number.hint = "measure" if number.rule.role == "curve" else number.hint
        number.is_echo &= not line.rule.split
    line.split = "ignore" if line.rule.split == "ignore" else "train"


def _follow_position_options(lines: list[LineReading], choices: Choices) -> dict[str, bool]:
    """Follow `--set step=LABEL` and `epoch=LABEL` in a text log. Return `FileReading.options`."""
    options = {}
    chosen: dict[Role, str | None] = {"step": choices.step, "epoch": choices.epoch}
    for role, label in chosen.items():
        if label is not None:
            numbers = [number for line in lines for number in line.numbers]
            named = [it for it in numbers if it.label.lower() == label.lower()]
            found = [it for it in numbers if it.hint == role] if label == "none" else named
            for number in found:
                number.rule = NumberRule("ignore" if label == "none" else role)
            is_table = any(line.template.is_table for line in lines)  # which checks its own
            options[f"number “{label}” to take for the {role}"] = is_table or bool(found)
    return options


def _with_own_line(part: Part, rules: list[LineRule], window: Window) -> Part:
    """Give a part a copy of its template's line, with the rules for that part."""
    whole, rows = part.line, part.rows
    part.line = line = replace(whole, numbers=[replace(it) for it in whole.numbers])
    line.first_row = int(window.rows[rows[0]])
    line.first_lines = [int(it) for it in window["line"][rows[:5]]]
    if line.divide != "none":
        line.part_code, line.part = (
            part.code,
            part_name(line.divide, part.code, window.table.templates),
        )
        line.count = round(line.count * len(rows) / len(window.by_template[line.id]))
    # All the lines of a template may lie in the one section that a rule is about.
    if name := line.part or (part.code and part_name("heading", part.code, ())):
        _follow(line, rules, name)
        for number in (it for it in line.numbers if it.rule.role):
            number.role = "ignore" if number.rule.role == "curve" else number.rule.role or "ignore"
    return part


def _choose_clock(reading: FileReading, window: Window) -> str | None:
    """Return the style of stamp that is on the metric lines, or comes as often as they do."""
    is_metric = np.isin(window.templates, [line.id for line in reading.drawn])
    longest = max((len(window.by_template[line.id]) for line in reading.drawn), default=0)
    found = []
    for at, style in enumerate(window.table.clocks):
        stamped = (window["clock"] == at) & ~np.isnan(window["time_s"])
        on_lines = int((stamped & is_metric).sum())
        fresh = np.count_nonzero(np.diff(np.cumsum(stamped)[is_metric], prepend=0))
        if style == "recorded" and 2 * fresh >= longest:
            return style
        is_above = fresh > 1 and 2 * fresh >= longest and "library" not in style
        # A time that ends each line and keeps falling is how long the step took.
        falls = (np.diff(window["time_s"][stamped]) < 0).sum() * (style == "at_end")
        if (is_above or 4 * on_lines >= max(longest, 1)) and falls <= 0.15 * on_lines:
            found.append((on_lines, fresh, style))
    return max(found)[2] if found else None


def _set_status(reading: FileReading, mapping: Mapping) -> None:
    """Say of each line whether the file states its meaning, or the user has checked it."""
    checked = {(template_key(it.line), it.part): it for it in mapping.lines if it.checked}
    is_framework = any(line.is_framework for line in reading.drawn)
    for line in reading.lines:
        template, key = line.template, template_key(line.template.text)
        rule = checked.get((key, line.part)) or checked.get((key, ""))
        guessed = {template.numbers[it.index].key for it in line.curves if it.guessed}
        is_plain = template.is_table or (_RECOMMENDED.fullmatch(template.text) and not line.part)
        is_aside = is_framework and line.values == "result"  # it is in none of its curves
        if rule and not (template.is_table and guessed - set(rule.numbers)):
            line.status = "checked"
            for number in line.numbers:
                number.guessed = False
        elif template.is_stated or line.is_framework or ((is_plain or is_aside) and not guessed):
            line.status = "stated"
