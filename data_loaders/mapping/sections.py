"""Proposes which lines are headings, and divides the templates whose headings differ in meaning."""

from dataclasses import replace

import numpy as np

from wattline.columns.arrays import Ints
from wattline.data_loaders.mapping.headings import heading_of
from wattline.data_loaders.mapping.log_order import Part
from wattline.data_loaders.mapping.numbers import Window
from wattline.data_loaders.mapping.parts import (
    AFTER_TRAINING,
    BEST,
    SECTIONS,
    TRAINING,
    Divider,
    Surroundings,
    has_loss,
    shows_progress,
)
from wattline.data_loaders.mapping.reading import CURVE_POINTS, LineReading
from wattline.data_loaders.names import direction

_HEADING_REACH = 12  # lines
_SUMMARY_LINES = 3


def propose_headings(lines: list[LineReading], window: Window) -> None:
    """Set what each line says of those below it, and the phase that it announces."""
    scored = [it for it in lines if any(direction(n.label) for n in it.measures)]
    giving = [it.id for it in lines if it in scored or it.is_bar or it.with_role("step")]
    results = np.append(np.flatnonzero(np.isin(window.templates, giving)), np.inf)
    progress = [it for it in lines if shows_progress(it)]
    rounds = min((it.count for it in progress if it.count >= CURVE_POINTS), default=0)
    first_row = min((it.first_row for it in scored), default=0)
    for line in lines:
        if all(it.duration for it in line.measures):
            line.heading, line.phase = heading_of(line.template.text)
        rows = window.by_template[line.id]
        if line.heading == "finished":
            # The end of training is printed seldom, and after some training.
            is_early = line.count == 1 and line.first_row < first_row
            line.heading = "none" if is_early or line.count > max(1, rounds / 2) else "finished"
        elif line.heading != "train" and line.heading != "none":
            # With no result near it, as `TEST:` in a configuration, it heads nothing.
            distance = np.median(results[results.searchsorted(rows)] - rows)
            line.heading = "none" if distance > _HEADING_REACH else line.heading
        line.heading = line.rule.heading or line.heading
    # If the evaluations of training had a heading, a new one after them starts something else.
    last_rows = [window.table.rows(it.id)[-1] for it in progress if it.measures]
    evaluations = [it for it in lines if it.heading in ("eval", "test")]
    if rounds and last_rows and any(it.count > 1 for it in evaluations):
        for line in evaluations:
            line.ends_training = line.first_row > max(last_rows) and not line.rule.heading


def divide(line: LineReading, rows: Ints, divider: Divider, around: Surroundings) -> list[Part]:
    """Return a template's parts. It has several if the user says so, or if its headings do."""
    chosen = line.rule.divide
    is_active = line.measures or line.with_role("step") or chosen
    if line.template.is_table or chosen == "none" or not is_active:
        return [Part(line, rows)]
    line.divide = chosen or "heading"
    line.once_an_epoch = _comes_once_an_epoch(line, rows, around)
    codes = divider.codes_of(line, rows, around)
    parts = [Part(line, rows[codes == code], code) for code in np.unique(codes).tolist()]
    for part in parts:
        if line.divide == "heading":
            _read_section(part, around, also_trains=parts[0].code == TRAINING)
        part.is_result |= line.divide == "stage" and part.code != 1
    if chosen or len(set(map(_meaning, parts))) > 1:
        return parts
    line.divide = "none"
    return [replace(parts[0], rows=rows)]


def _comes_once_an_epoch(line: LineReading, rows: Ints, around: Surroundings) -> bool:
    """Whether each epoch has one such line, and only the log's last epoch has more."""
    rounds, epochs = around.epoch_round[rows], around.epoch_round[-1]
    is_extra = rounds[1:] == rounds[:-1]
    # With more than an epoch's summary between the two, training went on.
    is_at_end = (rounds[1:] == epochs) & (np.diff(around.round[rows]) <= _SUMMARY_LINES)
    is_each = len(rows) - is_extra.sum() >= max(0.9 * epochs, len(rows) / 2, CURVE_POINTS)
    return bool(is_each and is_at_end[is_extra].all() and not line.with_role("step"))


def _meaning(part: Part) -> object:
    """Return all that a section changes about a line. One that names its own split keeps it."""
    measures = part.line.measures
    is_worded = bool(measures) and all(it.worded_split for it in measures)
    overrules = part.section == "best" or (part.is_headed and part.section == "test")
    return part.section if overrules or not is_worded else None, part.is_result


def _read_section(part: Part, around: Surroundings, also_trains: bool) -> None:
    """Say what a part's section makes of it. A heading may have nothing to do with its lines."""
    line, rows, section = part.line, part.rows, part.code % AFTER_TRAINING
    stretches = len(np.unique(around.stretch[rows]))
    is_few = (
        len(rows) <= max(1.5 * stretches, 2 * (part.code >= AFTER_TRAINING))
        or line.with_role("group") is not None
    )
    is_first = around.first_in_section[rows].sum() > stretches / 2
    is_batches = line.with_role("step") is not None and section != BEST
    part.is_headed = section != TRAINING and bool(around.headed[rows].mean() > 0.5)
    # A training loss is as likely the first line after an evaluation as a part of it.
    is_doubtful = has_loss(line) and not (is_first or is_batches)
    is_next = is_doubtful and also_trains and section != BEST
    if section != TRAINING and not is_next and (is_few or (part.is_headed and not is_doubtful)):
        part.section = SECTIONS[section]
    goes_on = section == TRAINING and is_batches and shows_progress(line)
    is_listing = stretches == 1 and not (has_loss(line) or line.is_placed)  # as of each class
    part.is_result = part.code >= AFTER_TRAINING and (is_few or is_listing) and not goes_on
