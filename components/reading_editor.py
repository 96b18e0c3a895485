"""The controls that change how a line or a number is read. Each one is stored as it changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dash import html

from wattline.analysis.metrics.metric import spelled
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.rows import row_titles
from wattline.components.chart.view import MAX_ROWS
from wattline.components.reading_marks import place_of
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, action_button, attrs, field, form
from wattline.data_loaders.mapping.reading import FileReading, LineReading, NumberReading, Origin
from wattline.data_loaders.mapping_rules import DIRECTIONS, MAX_NAME_CHARS
from wattline.server.site import current_site
from wattline.store.answers import LogAnswers
from wattline.store.errors import StoreError

ROLES = {
    "curve": "a curve",
    "step": "step",
    "epoch": "epoch",
    "total": "total steps",
    "batch": "eval batch",
    "time": "time",
    "duration": "duration",
    "rank": "rank",
    "group": "class or group",
    "ignore": "not drawn",
}
SPLITS = {"train": "train", "eval": "eval", "test": "test"}
VALUES = {
    "points": "points of a curve",
    "result": "one result",
    "mean": "mean of batches",
    "last": "last of batches",
}
DIVISIONS = {
    "none": "no",
    "heading": "by the heading above",
    "line above": "by the line above",
    "place": "by place in the loop",
    "stage": "before, during, after training",
}
HEADINGS = {"none": "nothing"} | SPLITS | {"best": "best so far", "finished": "after training"}
# For each field of a rule, its label and what its values are called.
FIELDS: dict[str, tuple[str, dict[str, str]]] = {
    "role": ("This number is", ROLES),
    "split": ("Split", SPLITS | {"ignore": "ignore"}),
    "better": ("Better", {it: it for it in DIRECTIONS}),
    "per": ("A point each", {"step": "step", "epoch": "epoch"}),
    "values": ("Its values", VALUES),
    "divide": ("Divide these lines", DIVISIONS),
    "ends_epoch": ("Its epoch", {"False": "starts here", "True": "ends here"}),
    "heading": ("Lines below are", HEADINGS),
    "join": ("Join with", {}),
    "resets": ("A counter's reset", {"new training": "starts a new training", "resume": "resumes"}),
}


@dataclass(frozen=True)
class Controls:
    """Draws the controls for one log of a run."""

    shown: RunInView
    path: str
    reading: FileReading

    def picker(self, place: str, key: str, value: object, options: Any = None) -> Node:
        label, known = FIELDS[key]
        words = options or {name: it.capitalize() for name, it in known.items()}
        # What only a guess or a preset can say is shown, though it cannot be chosen.
        words = words if str(value) in words else {str(value): str(value).capitalize()} | words
        control = field(label, "value", str(value), options=words, data_submit="")
        return form("reading", [control], **self._where(place, key))

    def _where(self, place: str, key: str) -> dict[str, str]:
        return {"run": self.shown.run_id, "file": self.path, "place": place, "field": key}

    def for_resets(self) -> Node:
        return self.picker("", "resets", self.reading.resets or "is guessed")

    def for_line(self, line: LineReading) -> Iterator[Node]:
        place = place_of(line)
        if line.curves:
            yield self.picker(place, "values", line.values)
        if not line.template.is_table:
            yield self.picker(place, "divide", line.divide)
            if line.with_role("epoch"):
                yield self.picker(place, "ends_epoch", line.ends_epoch)
            if not line.curves:
                yield self.picker(place, "heading", line.heading)
        if line.with_role("step") or line.with_role("epoch"):
            yield self.for_resets()

    def for_number(self, line: LineReading, number: NumberReading) -> Iterator[Node]:
        place = place_of(line, number)
        yield self.picker(place, "role", role_of(number))
        if not (curve := number.curve):
            return
        name = field("Name", "value", curve.name, maxLength=MAX_NAME_CHARS, data_submit="")
        yield form("reading", [name], **self._where(place, "name"))
        yield self.picker(place, "split", number.split, {it: it.capitalize() for it in SPLITS})
        better = next(word for word, way in DIRECTIONS.items() if way == curve.direction)
        yield self.picker(place, "better", better)
        yield self.picker(place, "per", number.per)
        others = {
            place_of(*it.origins[0]): f"{it.split} {spelled(it.name)}, by {it.per}"
            for it in self.reading.curves
            if it.is_result == curve.is_result and all(own is not line for own, _ in it.origins)
        }
        if others:
            yield self.picker(place, "join", "", {"": "Another curve…"} | others)
        if not is_main(self.shown, number):
            yield action_button("reading", "Make it the main score", **self._where(place, "main"))


def role_of(number: NumberReading) -> str:
    is_duration = number.duration and number.role == "ignore" and not number.rule.role
    return "duration" if is_duration else number.role


def is_main(shown: RunInView, number: NumberReading) -> bool:
    return bool((main := shown.timeline.headline) and main.meaning is number.curve)


def editor(controls: Iterator[Node]) -> Node:
    return html.Div(list(controls), className="editor", role="group", **attrs(aria_label="Change"))


def _find(reading: FileReading, place: str) -> tuple[LineReading, NumberReading | None]:
    for line in reading.lines:
        for number in (None, *line.numbers):
            if place_of(line, number) == place:
                return line, number
    raise StoreError("This line is now read in another way. Reload the page.")


def _said(reading: FileReading, key: str, value: str) -> dict[str, Any]:
    """Return the fields of a rule that a control has set."""
    if key == "name":
        return {"name": " ".join(value.split())}
    if key == "main":
        return {"main": True}
    if key == "join" and (number := _find(reading, value)[1]) and (curve := number.curve):
        return {"name": curve.name, "split": curve.split, "per": curve.per}
    if key not in FIELDS or value not in FIELDS[key][1]:
        raise StoreError("That cannot be chosen.")
    return {key: value == "True" if key == "ends_epoch" else value}


@action("reading")
def _change(submitted: Form) -> ActionResult:
    run_id, path, key, place = map(submitted.text, ("run", "file", "field", "place"))
    answers = LogAnswers(current_site().library, run_id, path)
    said = _said(answers.reading, key, submitted.text("value"))
    if key == "resets":
        answers.change_resets(said[key])
    elif (found := _find(answers.reading, place))[1]:
        answers.change_number(Origin(found[0], found[1]), **said)
    else:
        answers.change_line(found[0], **said)
    before, after = answers.opened.timeline, RunInView.open(run_id, submitted.text("query"))
    view: dict[str, Any] = {"check": path}  # the card stays, even if it has nothing left to ask
    # A curve that has just been drawn or renamed comes into view.
    new = row_titles(after.timeline).keys() - row_titles(before).keys()
    if unseen := sorted(new - set(after.rows)):
        view["row"] = [*unseen[:2], *after.rows][:MAX_ROWS]
    # A run's first curve brings the tiles and the chart, and its last takes them away.
    return ActionResult(view=view, reload=bool(before.metrics) != bool(after.timeline.metrics))


@action("confirm-reading")
def _confirm(submitted: Form) -> ActionResult:
    LogAnswers(current_site().library, submitted.text("run"), submitted.text("file")).confirm()
    closed = dict.fromkeys(("check", "edit", "kinds"))
    return ActionResult("Remembered for all logs of this format.", view=closed)
