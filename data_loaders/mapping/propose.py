"""Proposes what a file's numbers mean, with the rules of presets and of the user on top.

The order is that in which a person reads a log: which numbers count along (`positions`), which
lines stand under which heading (`parts`), which numbers are curves and of what split (`meanings`),
and what each curve is called (`naming`).
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wattline.columns.column import Ints
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.mapping import meanings, naming, words
from wattline.data_loaders.mapping.parts import (
    AFTER_TRAINING,
    BEST,
    SECTIONS,
    TRAINING,
    Divider,
    Surroundings,
    has_loss,
    part_name,
    shows_progress,
)
from wattline.data_loaders.mapping.positions import measures, propose_positions
from wattline.data_loaders.mapping.presets import all_presets
from wattline.data_loaders.mapping.profile import Profile
from wattline.data_loaders.mapping.reading import FileReading, LineReading, NumberReading
from wattline.data_loaders.mapping.rules import (
    LineRule,
    Mapping,
    NumberRule,
    Role,
    overlaid,
    template_key,
)
from wattline.data_loaders.names import direction

_RECOMMENDED = re.compile(r"(?:epoch \{\} )?(?:step \{\} )?(?<=\} )(?:[a-z]\w* \{\} ?)+")
_HEADING_REACH = 12  # lines
_PATTERN_ROLES: dict[str, Role] = {"time": "time", "step": "step", "epoch": "epoch", "rank": "rank"}
UNNAMED = "Text log"

Rules = dict[str, list[LineRule]]  # for one template, by part


def propose(profile: Profile, mapping: Mapping, choices: Choices) -> FileReading:
    """Return how a file is read: by `mapping` and `choices` where they say, or else by a guess."""
    window = profile.sample
    stats = dict(zip(profile.columns.index, profile.columns.itertuples(), strict=True))

    def stats_of(line: LineReading, number: NumberReading) -> object:
        return stats[line.id, number.index]

    lines, rules = _lines(profile, mapping)
    options = _choose_positions(lines, choices)
    propose_positions(lines, stats_of)
    _propose_headings(lines, profile)
    divider = Divider(lines)
    around = divider.surroundings(window)
    parts = [
        part
        for line in lines
        for part in _parts(
            line, window.by_template[line.id], divider, around, rules[line.id], profile
        )
    ]
    templates = [replace(it, numbers=[replace(n) for n in it.numbers]) for it in lines]
    log = meanings.Log(parts, window, around, stats_of)
    log.propose(keeps_one_offs=bool(choices.metrics))
    reading = FileReading(
        [part.line for part in parts], templates, resets=mapping.resets, options=options
    )
    reading.lines.sort(key=lambda line: line.first_row)
    reading.main_counter = log.main_counter
    naming.name_curves(reading, log, choices)
    reading.clock = _choose_clock(reading, profile)
    _set_status(reading, mapping)
    return reading


def _lines(profile: Profile, mapping: Mapping) -> tuple[list[LineReading], dict[int, Rules]]:
    """Return a line for each template, as its words and the rules for all its parts have it."""
    table = profile.sample.table
    ids = [id_ for id_ in profile.sample.by_template if table.templates[id_].text]
    texts = "\n".join(table.templates[id_].text for id_ in ids)
    presets = [it for it in all_presets() if re.search(it.signature.pattern, texts, re.M)]
    given: dict[str, list[LineRule]] = {}
    for rule in mapping.lines:
        given.setdefault(template_key(rule.line), []).append(rule)
    lines, by_id = [], {}
    for id_ in ids:
        template = table.templates[id_]
        line = LineReading(id_, template, words.read_numbers(template), LineRule(template.text))
        line.count, line.first_row = len(table.rows(id_)), int(table.rows(id_)[0])
        for number in line.numbers if template.is_stated and not template.is_table else ():
            number.rule = NumberRule(_PATTERN_ROLES.get(number.label, "curve"))
        rules: Rules = {}
        for preset in presets:
            for rule in preset.rules_for(template.text):
                line.preset = line.preset if line.preset not in (None, UNNAMED) else preset.name
                rules.setdefault(rule.part, []).append(_by_place(rule, line))
        for rule in given.get(template_key(template.text), ()):
            rules.setdefault(rule.part, []).append(rule)
        _follow(line, rules.get("", []))
        lines.append(line)
        by_id[id_] = rules
    return lines, by_id


def _by_place(rule: LineRule, line: LineReading) -> LineRule:
    """Return a preset's rule with its numbers keyed as a user's are. Its names become labels."""
    numbers, match = {}, re.search(rule.line, line.template.text)
    for number, spelled in zip(line.numbers, line.template.numbers, strict=True):
        is_repeat = any(
            it.label == number.label
            for it in line.numbers[: number.index]
            if it.hint == number.hint
        )
        for key, own in rule.numbers.items():
            if key == spelled.key or re.fullmatch(key, number.label + " 2" * is_repeat):
                numbers[spelled.key] = replace(own, name=None)
                number.label = match.expand(own.name) if match and own.name else number.label
    return replace(rule, line=line.template.text, numbers=numbers)


def _follow(line: LineReading, rules: Sequence[LineRule]) -> None:
    for rule in rules:
        line.rule = overlaid(line.rule, rule)
    for number, spelled in zip(line.numbers, line.template.numbers, strict=True):
        number.rule = line.rule.numbers.get(spelled.key, number.rule)
        if number.rule.role == "curve":
            number.hint = "measure"
        if line.preset and line.rule.split:
            number.is_echo = False
    line.split = "ignore" if line.rule.split == "ignore" else "train"


def _choose_positions(lines: list[LineReading], choices: Choices) -> dict[str, bool]:
    """Follow `--set step=LABEL` and `epoch=LABEL` in a text log. Return `FileReading.options`."""
    options = {}
    chosen: dict[Role, str | None] = {"step": choices.step, "epoch": choices.epoch}
    for role, label in chosen.items():
        if label is None:
            continue
        found = [
            number
            for line in lines
            for number in line.numbers
            if (number.hint == role if label == "none" else number.label.lower() == label.lower())
        ]
        for number in found:
            number.rule = NumberRule("ignore" if label == "none" else role)
        options[f"number “{label}” to take for the {role}"] = bool(found) or any(
            it.template.is_table for it in lines
        )
    return options


def _propose_headings(lines: list[LineReading], profile: Profile) -> None:
    window, table = profile.sample, profile.sample.table
    giving = [
        it.id
        for it in lines
        if any(direction(n.label) or n.counter == "bar" for n in it.numbers) or it.with_role("step")
    ]
    results = np.flatnonzero(np.isin(window.templates, giving))
    progress = [line for line in lines if shows_progress(line) and measures(line)]
    last_row = max((table.rows(line.id)[-1] for line in progress), default=np.inf)
    rounds = min((line.count for line in progress if line.count > 2), default=0)
    rounds = min([rounds, *(it.count for it in lines if shows_progress(it) and it.count > 2)])
    for line in lines:
        if not any(it.hint == "measure" and not it.duration for it in line.numbers):
            line.heading, started = words.heading_of(line.template.text)
            line.phase = (
                "none" if not started else "train starts" if started == "train" else "eval starts"
            )
        # Only training's own end is printed seldom, and after some training.
        is_early = line.count == 1 and line.first_row < min(
            (it.first_row for it in lines if measures(it)), default=0
        )
        if line.heading == "finished" and (line.count > max(1, rounds / 2) or is_early):
            line.heading = "none"
        if line.heading in ("eval", "test", "best"):
            # A heading with no result near it, as `TEST:` in a configuration, heads nothing.
            rows = window.by_template[line.id]
            below = np.append(results, np.inf)[results.searchsorted(rows)] - rows
            line.heading = line.heading if np.median(below) <= _HEADING_REACH else "none"
        line.heading = line.rule.heading or line.heading
    evaluations = [it for it in lines if it.heading in ("eval", "test")]
    if rounds and any(line.count > 1 for line in evaluations):
        # The evaluations of training had another heading than the first one that comes after it.
        late = [it for it in evaluations if it.first_row > last_row and not it.rule.heading]
        for line in late:
            line.ends_training = True


def _parts(
    line: LineReading,
    rows: Ints,
    divider: Divider,
    around: Surroundings,
    rules: Rules,
    profile: Profile,
) -> list[meanings.Part]:
    """Divide a template where the user says so, or where its headings mean different things."""
    window = profile.sample
    whole = meanings.Part(line, rows)
    if line.template.is_table or not (measures(line) or line.with_role("step") or line.rule.divide):
        parts = [whole]
    else:
        line.divide = line.rule.divide if line.rule.divide not in (None, "none") else "heading"
        codes = divider.codes_of(line, rows, around)
        parts = [meanings.Part(line, rows[codes == code], int(code)) for code in np.unique(codes)]
        for part in parts if line.divide in ("heading", "stage") else ():
            _read_section(part, around, also_trains=bool((codes == TRAINING).any()))
        if len({part.meaning for part in parts}) == 1 and line.rule.divide in (None, "none"):
            _follow(
                line, rules.get(part_name("heading", parts[0].code, ()), []) if line.preset else []
            )
            line.divide, parts = "none", [replace(parts[0], rows=rows, code=0)]
        elif line.rule.divide == "none":
            line.divide, parts = "none", [whole]
    for part in parts:
        part.is_one_of_several = len({it.section for it in parts if it.is_headed}) > 1
        if line.divide != "none":
            part.line = own = replace(
                line, numbers=[replace(it) for it in line.numbers], part_code=part.code
            )
            own.part = part_name(line.divide, part.code, window.table.templates)
            own.count = round(line.count * len(part.rows) / len(rows))
            _follow(own, rules.get(own.part, []))
            for number in own.numbers:
                number.role = (
                    "ignore" if number.rule.role == "curve" else number.rule.role or number.role
                )
        part.line.first_row = int(window.rows[part.rows[0]])
        part.line.first_lines = [int(it) for it in window["line"][part.rows[:5]]]
    return parts


def _read_section(part: meanings.Part, around: Surroundings, also_trains: bool) -> None:
    """Say what a part's section makes of it. A heading may have nothing to do with its lines."""
    line, rows = part.line, part.rows
    if line.divide == "stage":
        part.is_result = part.code != 1
        return
    section, is_late = part.code % AFTER_TRAINING, part.code >= AFTER_TRAINING
    stretches = len(np.unique(around.stretch[rows]))
    is_few = len(rows) <= 1.5 * stretches or line.with_role("group") is not None
    is_first = around.first_in_section[rows].sum() > stretches / 2
    part.is_headed = bool(around.headed[rows].mean() > 0.5) and section != TRAINING
    is_batches = line.with_role("step") is not None and section != BEST
    is_free = part.is_headed and (is_first or is_batches or not has_loss(line))
    # A training loss is as likely the first line after an evaluation as a part of it.
    is_next = also_trains and has_loss(line) and not (is_first or is_batches or section == BEST)
    if section != TRAINING and (is_few or is_free) and not is_next:
        part.section = SECTIONS[section]
    part.is_result = (
        is_late
        and is_few
        and not (shows_progress(line) and section == TRAINING and line.with_role("step"))
    )


def _choose_clock(reading: FileReading, profile: Profile) -> str | None:
    """Return the style of stamp that is on the metric lines, or comes as often as they do."""
    window = profile.sample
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
        falls = (
            style == "at_end" and (np.diff(window["time_s"][stamped]) < 0).sum() > 0.15 * on_lines
        )
        if (is_above or (on_lines and 4 * on_lines >= longest)) and not falls:
            found.append((on_lines, fresh, style))
    return max(found)[2] if found else None


def _set_status(reading: FileReading, mapping: Mapping) -> None:
    checked = {(template_key(it.line), it.part): it for it in mapping.lines if it.checked}
    known = any(line.preset not in (None, UNNAMED) for line in reading.drawn)
    for line in reading.lines:
        template, key = line.template, template_key(line.template.text)
        rule = checked.get((key, line.part)) or checked.get((key, ""))
        is_plain = template.is_table or (_RECOMMENDED.fullmatch(template.text) and not line.part)
        is_aside = known and line.values == "result"  # it is no part of the framework's curves
        unsure = [template.numbers[it.index].key for it in line.curves if it.guessed]
        if rule and not (template.is_table and set(unsure) - set(rule.numbers)):
            line.status = "checked"
            for number in line.numbers:
                number.guessed = False
        elif (
            template.is_stated
            or line.preset not in (None, UNNAMED)
            or ((is_plain or is_aside) and not unsure)
        ):
            line.status = "stated"
