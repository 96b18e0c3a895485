"""The card that shows how a log is read: an example of each kind of line, labelled in place.

Its part of the address is `check` (the log, or `later`), `edit` (the line or number whose editor
is open) and `kinds` (how many kinds of line are listed).
"""

from collections.abc import Iterator
from os.path import commonprefix

from dash import Dash, html

from wattline.analysis.files.source import Source
from wattline.analysis.metrics.metric import spelled
from wattline.analysis.units import counted
from wattline.components.chart.view import view_link
from wattline.components.reading_editor import ROLES, VALUES, Controls, editor, is_main, role_of
from wattline.components.reading_marks import GUESSED, card_link, place_of
from wattline.components.run_in_view import RunInView, panel
from wattline.components.tabs.log import log_link
from wattline.components.widgets import (
    Node,
    action_button,
    attrs,
    badge,
    head,
    hint,
    link,
    sparkline,
)
from wattline.data_loaders.mapping.reading import FileReading, LineReading, NumberReading
from wattline.recorder.masking import mask
from wattline.server.site import current_site
from wattline.store.answers import has_changing_number

LISTED, MORE = 10, 25  # kinds of line: at first, and at each click for more
MAX_PLAIN_CHARS = 120  # of the text between two numbers
SPARK_POINTS = 60
COLORS = {"train": "#3d7bea", "eval": "#d9801a", "test": "#d9801a"}  # for light and dark alike


def reading_card(shown: RunInView) -> Node:
    """Return the card of the log that the address names, or else of the first that needs one."""
    wanted = shown.query.text("check")
    for source in shown.timeline.sources if shown.has_text else ():
        if reading := source.parsed.reading:
            is_due = shown.editable and not wanted and _needs_check(shown, source, reading)
            if is_due or source.name == wanted:
                return _Card(shown, source, reading).draw()
    return None


def _needs_check(shown: RunInView, source: Source, reading: FileReading) -> bool:
    if reading.drawn or reading.status == "checked":
        return reading.status == "unchecked"
    if source.error:
        return any(map(has_changing_number, reading.lines))
    return not shown.timeline.metrics and any(line.unread for line in reading.lines)


class _Card:
    def __init__(self, shown: RunInView, source: Source, reading: FileReading) -> None:
        self._shown, self._source, self._reading = shown, source, reading
        self._controls = Controls(shown, source.name, reading)
        self._open = shown.query.text("edit") if shown.editable else ""
        self._asks = shown.editable and _needs_check(shown, source, reading)
        self._is_known = any(line.status == "checked" for line in reading.lines)

    def draw(self) -> Node:
        ranked = sorted(self._reading.lines, key=self._urgency, reverse=True)
        first = [line for line in ranked if self._urgency(line)[0]][:LISTED]
        count = max(int(self._shown.query.number("kinds") or 0), len(first))
        listed = sorted(first, key=lambda line: line.first_row) + ranked[len(first) : count]
        rest = [line for line in ranked[count:] if not self._is_open(line)]
        listed += filter(self._is_open, ranked[count:])
        parts = [self._head(), *map(self._row, listed), self._foot(count, rest)]
        label = attrs(aria_label=f"How {self._source.name} is read")
        return html.Section(parts, className="card check", **label)

    def _urgency(self, line: LineReading) -> tuple[bool, bool, bool, bool, int]:
        """Return a key to sort by, which starts with whether the line is listed at first."""
        is_used = bool(line.curves or line.with_role("step") or line.with_role("epoch"))
        is_said = line.status == "checked" or not line.rule.checked
        is_wanted = is_used or is_said or (has_changing_number(line) and not self._reading.drawn)
        if self._asks and self._is_known:  # only the new lines are asked about
            is_wanted = line.status == "unchecked" and bool(line.curves or not line.rule.checked)
        is_drawn = bool(line.curves) or is_said
        return is_wanted, is_drawn, bool(line.unread), bool(line.numbers), line.count

    def _is_open(self, line: LineReading) -> bool:
        return f"{self._open}.".startswith(f"{place_of(line)}.")

    def _head(self) -> Node:
        shown, name = self._shown, self._source.name
        title, about = f"How {name} is read", "A change holds for all logs of this format."
        closed = view_link(check="later", edit=None, kinds=None)
        buttons: list[Node] = [link("Later" if self._asks else "Close", closed, className="button")]
        if self._asks:
            title = f"Is {name if shown.timeline.sources[1:] else 'this log'} read right?"
            about = "It is a format that Wattline has not seen. You are asked once for this format."
            if self._is_known:
                about = "You have checked this format, but not these lines."
            if not self._reading.drawn:
                about = "No number is drawn yet. Click one to say what it is."
            where = {"run": shown.run_id, "file": name}
            buttons.append(action_button("confirm-reading", "Yes, remember it", "primary", **where))
        words = [html.H2(title), html.Span(about if shown.editable else None, className="muted")]
        return head(words, buttons)

    def _foot(self, count: int, rest: list[LineReading]) -> Node:
        parts: list[Node] = []
        if rest:
            drawn = sum(bool(line.curves) for line in rest) or "none"
            text = f"{counted(len(rest), 'more kind')} of line, {drawn} drawn"
            parts.append(link(text, view_link(check=self._source.name, kinds=count + MORE)))
        if self._shown.editable:
            series = self._source.parsed.series.values()
            if self._reading.resets or any(len(it.backs(it.step_key)) for it in series):
                parts.append(self._controls.for_resets())
            if self._reading.format_id:
                parts.append(html.A("Remembered formats", href=current_site().url("formats")))
        return html.Div(parts, className="between") if parts else None

    def _row(self, line: LineReading) -> Node:
        place, name = place_of(line), self._source.name
        is_used = line.rule.split or any(role_of(it) != "ignore" for it in line.numbers)
        splits = {it.split for it in line.curves if it.curve and it.curve.direction}
        split = "mixed" if len(splits) > 1 else line.split if is_used else "ignore"
        left: list[Node] = [badge(split.capitalize())]
        if self._shown.editable:
            left = [self._controls.picker(place, "split", split)]
            left += [self._opener("⋯", place, "button quiet", "More about these lines")]
            left += [editor(self._controls.for_line(line)) if place == self._open else None]
        left.append(badge("guessed", "caution", GUESSED) if line.guessed else None)
        part = hint(mask(f"Part: {line.part}")[:MAX_PLAIN_CHARS]) if line.part else None
        count = counted(line.count, "row" if line.template.is_table else "line")
        cells = [
            html.Div(left, className="actions"),
            html.Div([part, *self._example(line)], className="example"),
            html.Div(self._sparkline(line), className="spark"),
            link(count, log_link(name, line=line.first_lines[0])),
        ]
        return html.Div(cells, className="kind", key=place)

    def _opener(self, content: Node, place: str, style: str, label: str | None = None) -> Node:
        if not self._shown.editable:
            return html.Span(content, className=style)
        is_open = place == self._open
        href = card_link(self._source.name, None if is_open else place)
        state = attrs(aria_expanded=str(is_open).lower(), aria_label=label)
        return link(content, href, className=style, role="button", **state)

    def _example(self, line: LineReading) -> Iterator[Node]:
        template, at = line.template, 0
        text = _masked_in_place(template.example)
        if template.stamp and self._reading.clock:
            yield html.Span([html.Code(template.stamp), html.Small("time")], className="number")
        for number, own in zip(line.numbers, template.numbers, strict=True):
            before, value = text[at : own.span[0]], text[slice(*own.span)]
            if template.is_table or (line.part and "*" not in value):
                value = self._first(line, number)
            before = mask(own.key) if template.is_table else before
            style = f"number {number.split if number.curve else role_of(number)}"
            chip = [html.Code(value), html.Small(self._label(line, number))]
            place, at = place_of(line, number), own.span[1]
            yield html.Span([_plain(before), self._opener(chip, place, style)], className="pair")
            yield editor(self._controls.for_number(line, number)) if place == self._open else None
        yield _plain(text[at:])

    def _first(self, line: LineReading, number: NumberReading) -> str:
        """Return a number's first value in a table, or in one part of a divided template."""
        table = self._source.parsed.numbers
        at = table.rows(line.id, number.index).searchsorted(line.first_row)
        return "".join(f"{it:.6g}" for it in table.values(line.id, number.index)[at : at + 1])

    def _label(self, line: LineReading, number: NumberReading) -> str:
        if not (curve := number.curve):
            return ROLES[role_of(number)]
        is_apart = any(it.split != line.split for it in line.curves)
        is_apart &= not curve.name.startswith(f"{curve.split}_")
        parts = [f"{curve.split} " * is_apart + spelled(curve.name)]
        parts += [VALUES[number.values]] if number.values in ("result", "mean", "last") else []
        if curve.direction_guessed and line.status == "unchecked":
            parts.append(f"{'higher' if curve.direction > 0 else 'lower'} is better?")
        return " · ".join(parts + ["main score"] * is_main(self._shown, number))

    def _sparkline(self, line: LineReading) -> Node:
        """Draw the curve that is being changed, or else the main score, or else a loss or score."""
        parsed = self._source.parsed

        def interest(number: NumberReading) -> tuple[bool, ...]:
            is_rated = bool(number.curve.direction if number.curve else number in line.unread)
            return place_of(line, number) == self._open, is_main(self._shown, number), is_rated

        numbers = line.curves or [it for it in line.numbers if it.changes and it.role == "ignore"]
        if not (number := max(numbers, key=interest, default=None)):
            return None
        keys = (key for key, it in parsed.curves.items() if it is number.curve)
        found = (parsed.series[key].track.values for key in keys)
        values = next(found, parsed.numbers.values(line.id, number.index))
        shown = values[:: len(values) // SPARK_POINTS + 1].tolist()
        color = COLORS[number.split] if number.curve else None
        return sparkline(shown, f"The values of {number.label}", color)


def _plain(text: str) -> Node:
    half = MAX_PLAIN_CHARS // 2
    text = " ".join(text.split())
    return html.Code(text if len(text) <= MAX_PLAIN_CHARS else f"{text[:half]}…{text[-half:]}")


def _masked_in_place(text: str) -> str:
    """Return a text with stars from its first secret to its last, so that its spans still hold."""
    if (masked := mask(text)) == text:
        return text
    start = len(commonprefix([text, masked]))  # noqa: RUF071
    end = len(text) - len(commonprefix([text[start:][::-1], masked[start:][::-1]]))  # noqa: RUF071
    return text[:start] + "*" * (end - start) + text[end:]


def register(app: Dash) -> None:
    panel(app, ["reading-card"], "lists", "outline", "digest")(reading_card)
