"""Stores what the user says on the card about a log, for its run and for all of its format."""

from dataclasses import replace
from typing import Any, TypeVar

from wattline.data_loaders.mapping.reading import Curve, LineReading, Origin
from wattline.data_loaders.mapping_rules import LineRule, Mapping, NumberRule, template_key
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.library import Library

_Rule = TypeVar("_Rule", NumberRule, LineRule)


class LogAnswers:
    """Turns each answer on the card about one log into rules of that log's remembered format.

    A method stores only the fields that it is given, so that no answer undoes another.
    """

    def __init__(self, library: Library, run_id: str, path: str) -> None:
        self._library, self._run_id, self._path = library, run_id, path
        self.opened = library.open_to_map(run_id)
        sources = self.opened.timeline.sources
        self._readings = {it.name: found for it in sources if (found := it.parsed.reading)}
        if path not in self._readings:
            raise NotFoundError("This run has no such log.")
        self.reading = self._readings[path]

    def confirm(self) -> None:
        """Confirm the lines that are drawn or were edited.

        If nothing is drawn, confirm that the lines with a changing number are rightly left out.
        """
        is_empty = not self.reading.drawn
        rules = [
            LineRule(line.template.text, line.part, numbers=_drawn_columns(line))
            for line in self.reading.lines
            if line.curves or not line.rule.checked or (is_empty and has_changing_number(line))
        ]
        self._store(self._path, Mapping(tuple(rules)))

    def change_resets(self, resets: Any) -> None:
        self._store(self._path, Mapping(resets=resets))

    def change_line(self, line: LineReading, **said: Any) -> None:
        rules = [_line_edit(line, **said)]
        if "divide" in said:  # it is said of the whole template
            rules = [replace(rules[0], part="")]
        elif said.get("split", "ignore") != "ignore" and not line.curves:
            rules += [Origin(line, it).edit(role="curve") for it in line.unread]
        self._store(self._path, Mapping(tuple(rules)))

    def change_number(self, origin: Origin, **said: Any) -> None:
        """Change one number. A curve that gets another's name, split and `per` is joined to it."""
        (line, number), others = origin, list[LineRule]()
        if said.get("role", "ignore") != "ignore" and line.split == "ignore":
            others = [_line_edit(line, split=number.worded_split or "train")]
        if "better" in said and number.curve:  # curves that share a name are one measure
            twins = [it for it in self.reading.curves if it.name == number.curve.name]
            others = _curve_edits(twins, **said)
        if said.get("main"):
            if not (number.curve and number.curve.direction):
                raise StoreError("First say whether higher or lower is better.")
            for path, reading in self._readings.items():
                if old := [it for it in reading.curves if it.main]:
                    self._store(path, Mapping(tuple(_curve_edits(old, main=False))))
        self._store(self._path, Mapping((*others, origin.edit(**said))))

    def _store(self, path: str, said: Mapping) -> None:
        reading, run = self._readings[path], self.opened.run
        texts = {rule.line for rule in said.lines}
        about = [line.template for line in reading.lines if line.template.text in texts]
        self._library.runs.formats.remember(reading, said, about, f"{run.name} · {path}")
        # A file's own mapping goes on top of its format's, so it gives up the same fields.
        if any(file.choices.mapping for file in run.files):
            with self._library.runs.edit(run.id) as latest:
                for file in latest.files:
                    if own := file.choices.mapping:
                        file.choices = replace(file.choices, mapping=_giving_way(own, said))


def has_changing_number(line: LineReading) -> bool:
    return any(number.changes for number in line.numbers)


def _drawn_columns(line: LineReading) -> dict[str, NumberRule]:
    """List a table's curves, so that a column that it gains later is asked about."""
    curves = line.curves if line.template.is_table else []
    return {line.template.numbers[it.index].key: NumberRule() for it in curves}


def _line_edit(line: LineReading, **said: Any) -> LineRule:
    return LineRule(line.template.text, line.part, checked=False, **said)


def _curve_edits(curves: list[Curve], **said: Any) -> list[LineRule]:
    return [origin.edit(**said) for curve in curves for origin in curve.origins]


def _giving_way(own: Mapping, said: Mapping) -> Mapping:
    """Return a file's `own` mapping without the fields that the new answer, `said`, sets."""
    lines = {(template_key(rule.line), rule.part): rule for rule in own.lines}
    for new in said.lines:
        if old := lines.get(key := (template_key(new.line), new.part)):
            numbers = {
                place: _without(rule, new.numbers.get(place, NumberRule()))
                for place, rule in old.numbers.items()
            }
            lines[key] = replace(_without(old, new), numbers=numbers)
    return Mapping(tuple(lines.values()), None if said.resets else own.resets)


def _without(old: _Rule, new: _Rule) -> _Rule:
    given = {name for name, value in vars(new).items() if value is not None}
    cleared: dict[str, Any] = dict.fromkeys(given - {"line", "part", "numbers", "checked"})
    return replace(old, **cleared)
