"""The control that shifts one file's clock against the others, and the action behind it."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from wattline.analysis.clocks.alignment import Alignment, Placement
from wattline.analysis.clocks.links import MAX_CONTINUATION_GAP_S, clock_shifts
from wattline.analysis.clocks.moments import can_shift, current_shift_s, offset_for
from wattline.analysis.files.source import Source
from wattline.analysis.units import format_duration, format_shift
from wattline.components.actions import Form, action
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, button, field, form, hint
from wattline.data_loaders.stamps import DAY_S
from wattline.data_loaders.time_units import SECONDS_IN
from wattline.server.access import edit_run, open_run
from wattline.store.errors import StoreError

UNITS_S = SECONDS_IN | dict.fromkeys(("d", "day", "days"), DAY_S)
NUMBER = r"\d{1,12}(?:\.\d*)?|\.\d+"
PART = re.compile(rf"({NUMBER})({'|'.join(UNITS_S)})(?![a-z])", re.ASCII)
COLONS = re.compile(r"(\d{1,6})[:h]([0-5]\d)(?::([0-5]\d(?:\.\d*)?))?h?", re.ASCII)
THOUSANDS = re.compile(r"(?:(?<=[1-9])|(?<=\d0)),(?=\d{3}(?!\d))")  # any other comma is decimal
CLOCK_FORMATS = {"no_year": "%b %d, %H:%M:%S", "no_date": "%H:%M:%S"}


def offset_control(shown: RunInView, placement: Placement) -> list[Node]:
    alignment, source = shown.timeline.alignment, placement.source
    if not (shown.editable and can_shift(alignment, placement)):
        return []
    anchor = alignment.placements[0].source
    shift = format_shift(current_shift_s(alignment, placement))
    value = shift if placement.mode == "manual" else None
    label = "Shift its clock by"
    if not clock_shifts(source, anchor):
        label = f"Start it this long after {anchor.name}"
    box = field(label, "shift", value, placeholder="such as +8 h or -12 s")
    fields = [box, button("Set offset")]
    about = f"{_start(source)}, and {_start(anchor)}. With no offset, Wattline aligns them itself."
    return [hint(about), form("offset", fields, "fields", run=shown.run_id, file=source.name)]


def _start(source: Source) -> str:
    """Say when a file starts, on its own clock."""
    info, start_s = source.parsed.info, source.span_s[0]
    if info.clock == "relative":
        return f"{source.name} starts at {start_s:,.6g} s on a clock of its own"
    ahead_s = (info.utc_offset_s or 0) if info.clock == "utc" else 0
    wall = datetime.fromtimestamp(0, UTC) + timedelta(seconds=start_s + ahead_s)
    text = wall.strftime(CLOCK_FORMATS.get(info.clock, "%Y-%m-%d %H:%M:%S"))
    if info.clock == "utc":
        text += f" UTC{format_shift(ahead_s)}" if ahead_s else " UTC"
    return f"{source.name} starts at {text}"


def parse_shift(typed: str) -> float:
    """Read a signed duration in seconds. A bare number is seconds, and 5:30 is 5 h 30 min."""
    text = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", typed.lower()).strip()
    text = THOUSANDS.sub("", text).replace(",", ".")
    text = re.sub(r"(?<![\d.\s])\s+|\s+(?![\d.\s])", "", text)
    sign, text = -1 if text.startswith("-") else 1, re.sub("^[+-]", "", text)
    if re.fullmatch(NUMBER, text, re.ASCII):
        return sign * float(text)
    if match := COLONS.fullmatch(text):
        hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return sign * (hours * 3600 + minutes * 60 + seconds)
    if text and not PART.sub("", text):
        return sign * sum(float(number) * UNITS_S[unit] for number, unit in PART.findall(text))
    raise StoreError(f"{typed[:30]!r} is not an offset. Write it as +8 h, -5:30 or 12.5 s.")


def _check_near(alignment: Alignment, placement: Placement, shift_s: float) -> None:
    spans = {
        p: p.scale.forward(np.array(p.source.span_s))
        for p in alignment.placements
        if p.source.parsed.span_s and p.key == "time_s"
    }
    start, end = spans.pop(placement) + shift_s - current_shift_s(alignment, placement)
    gap_s = min(max(lo - end, start - hi) for lo, hi in spans.values())
    if gap_s > MAX_CONTINUATION_GAP_S:
        raise StoreError(
            f"That offset would put {placement.source.name} {format_duration(gap_s)} away from "
            "the run's other files. The most is 7 days."
        )


@action("offset")
def _set_offset(submitted: Form) -> None:
    run_id, name, offset = submitted.text("run"), submitted.text("file"), None
    alignment = open_run(run_id).timeline.alignment
    placement = next((p for p in alignment.placements if p.source.name == name), None)
    if placement is None or not can_shift(alignment, placement):
        raise StoreError("This file has no clock that can be shifted against another file's.")
    if typed := submitted.text("shift").strip():
        _check_near(alignment, placement, shift_s := parse_shift(typed))
        offset = offset_for(alignment.placements, placement.source, shift_s)
    with edit_run(run_id) as run:
        run.file(name).offset, run.file(name).offset_s = offset, None
        # The anchor may once have been shifted against this file; the new offset replaces that.
        (run.file(alignment.placements[0].source.name).offset or {}).pop(name, None)
