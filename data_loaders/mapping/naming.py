"""Joins the numbers that are one curve, and gives each curve a name of its own."""

import re
from collections.abc import Iterator
from itertools import count

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.mapping.log_order import LogOrder, Part
from wattline.data_loaders.mapping.reading import (
    Curve,
    FileReading,
    LineReading,
    NumberReading,
    Origin,
)
from wattline.data_loaders.mapping_rules import DIRECTIONS
from wattline.data_loaders.names import SPLIT_WORDS, direction, tidy, words

# Words that do not tell one class's line from another's.
_FILLER = {*SPLIT_WORDS, "results", "result", "metrics", "set", "info", "epoch", "bar", "class"}
_FILLER |= {"all", "overall", "mean", "total", "avg", "average", "summary", "global"}
_UNITS = {"mins": "min", "m": "min", "sec": "s", "secs": "s", "seconds": "s", "µs": "us"}
_MOST_COMPARED = 20  # of a curve's lines, to see whether another can join it


def name_curves(reading: FileReading, log: LogOrder, choices: Choices) -> None:
    """Fill in `reading.curves`, with the user's names on top."""
    parts = {part.line: part for part in log.drawn}
    by_name: dict[object, list[Curve]] = {}
    by_key: dict[object, list[Curve]] = {}  # as `by_name`, whatever the user calls them
    for line in reading.drawn:
        for number in line.curves:
            number.per = number.rule.per or tidy(number.label, per=number.per).per
            key = _key(line, number)
            place = number.split, number.per, number.values == "result"
            named = by_name.setdefault((number.rule.name or tuple(words(key)), place), [])
            fitting = (it for it in named if _can_join(it, Origin(line, number), parts, log))
            if not (curve := next(fitting, None)):
                named.append(curve := Curve([], key, split=number.split, per=number.per))
                by_key.setdefault((tuple(words(key)), place), []).append(curve)
                reading.curves.append(curve)
            curve.origins.append(Origin(line, number))
    for twins in by_key.values():
        _tell_apart(twins)
    _give_names(reading.curves)
    reading.curves = _joined_by_name(reading.curves)
    for curve in reading.curves:
        rules = [number.rule for _, number in curve.origins]
        curve.main = any(it.main for it in rules)
        better = next((it.better for it in rules if it.better), None)
        # A new name that says nothing keeps the direction of the old one.
        named_way = direction(curve.name) or direction(curve.name_as_read)
        curve.direction = DIRECTIONS[better] if better else named_way
        curve.direction_chosen = bool(better)
        for _, number in curve.origins:
            number.curve = curve
    if not reading.is_table:
        _guess_direction(reading.curves, log)
    reading.names_as_read = [curve.name for curve in reading.curves]
    if choices.metrics and not reading.is_table:
        _keep_only(reading, choices.metrics)
    _number_twins(reading.curves)


def _key(line: LineReading, number: NumberReading) -> str:
    """Return a number's label with its unit, as in `time ms`."""
    label = re.sub(r"\s*[(\[]%[)\]]|'s(?= )", "", number.label) or "value"
    unit = _UNITS.get(unit := line.template.numbers[number.index].unit, unit)
    is_plain = unit in ("", "%", "s", "dB", "W") or unit.lower() in words(label)
    return label if is_plain else f"{label} {unit}"


def _can_join(curve: Curve, new: Origin, parts: dict[LineReading, Part], log: LogOrder) -> bool:
    """Numbers with one key are one curve, unless their lines come together."""
    lines = [line for line, _ in curve.origins]
    if new.line in lines:
        return False
    if new.number.rule.name or new.number.values == "finished" or new.line.template.is_table:
        return True
    if len({(it.is_bar, it.group is None) for it in (new.line, lines[0])}) > 1:
        return False
    colliding = (log.collide(parts[it], parts[new.line]) for it in lines[:_MOST_COMPARED])
    return new.line.is_bar or not any(colliding)


def _tell_apart(twins: list[Curve]) -> None:
    """Add to the keys of curves that share one the words in which their lines differ."""
    titles = [_title(curve.origins[0].line) for curve in twins]
    shared = _FILLER | set.intersection(*map(set, titles))
    for curve, title in zip(twins, titles, strict=True):
        own = [word for word in title if word not in shared]
        curve.name = " ".join([curve.name, *own[-3:]])
        curve.is_class = _is_grouped(curve) or bool(own and len(twins) > 2)


def _title(line: LineReading) -> list[str]:
    """Return the words of a line that name none of its curves or positions, such as a class."""
    if line.template.is_table:
        return []
    text = line.template.text + f" {line.part}" * (line.divide == "line above")
    labels = {word for it in line.numbers if it.role != "ignore" for word in words(it.label)}
    return [word for word in words(text) if word not in labels]


def _is_grouped(curve: Curve) -> bool:
    """Whether a curve stands for several series, each named with its group's value."""
    return curve.origins[0].line.group is not None


def _give_names(curves: list[Curve]) -> None:
    """Name the curves from their keys. A test score or a result leaves the plain name to others."""
    taken: set[object] = set()
    for curve in sorted(curves, key=lambda it: (it.is_result, it.split == "test")):
        is_second = curve.split == "test" or (curve.is_result and curve.split != "train")
        row = curve.series_split, _is_grouped(curve)
        name = next(
            it
            for it in _names(curve)
            if (it, row, curve.per) not in taken and not (is_second and (it, row) in taken)
        )
        taken |= {(name, row, curve.per), None if is_second else (name, row)}
        curve.name_as_read, curve.name = name, curve.origins[0].number.rule.name or name


def _joined_by_name(curves: list[Curve]) -> list[Curve]:
    """Join each curve to an earlier one with its name, unless the two share a line."""
    firsts: dict[object, Curve] = {}
    kept = []
    for curve in curves:
        key = curve.name, curve.split, curve.per, curve.is_result, _is_grouped(curve)
        first = firsts.setdefault(key, curve)
        if {it.line for it in first.origins} & {it.line for it in curve.origins}:
            kept.append(curve)
        else:
            first.origins += curve.origins
    return kept


def _names(curve: Curve) -> Iterator[str]:
    """Yield the names that a curve can have, the plainest first."""
    parts = words(curve.name)
    spelled = "_".join(parts) or "value"
    bare = "_".join(word for word in parts if word not in SPLIT_WORDS)
    yield tidy(curve.name).name
    if curve.split == "test":
        yield (spelled := spelled if "test" in spelled else f"test_{bare}")
    if curve.is_result:
        yield (spelled := f"final_{spelled if curve.split == 'test' else bare}")
    yield spelled
    yield from (f"{spelled}_{nth}" for nth in count(2))


def _guess_direction(curves: list[Curve], log: LogOrder) -> None:
    """If no evaluated curve's name says which way is better, it is the way the first goes."""
    evaluated = [it for it in curves if it.split != "train" and not it.is_result]
    if not any(it.direction or it.direction_chosen for it in evaluated):
        for curve in [it for it in evaluated if not it.origins[0].number.duration][:1]:
            line, number = curve.origins[0]
            first, last = log.window.table.values(line.id, number.index)[[0, -1]].tolist()
            curve.direction = (last > first) - (last < first) if number.changes else 0


def _keep_only(reading: FileReading, metrics: tuple[str, ...]) -> None:
    """Follow `--set metrics=` in a text log. A table's reader has left its other columns out."""
    wanted = {name for it in metrics for name in (it, tidy(it).name)}
    for curve in [it for it in reading.curves if wanted.isdisjoint((it.name, it.name_as_read))]:
        reading.curves.remove(curve)
        for _, number in curve.origins:
            number.role = "ignore"


def _number_twins(curves: list[Curve]) -> None:
    """Number a curve that the user gave the name of another on its line, which keeps its own."""
    taken = set()
    for curve in sorted(curves, key=lambda it: it.name != it.name_as_read):
        row, name = (curve.series_split, curve.per, _is_grouped(curve)), curve.name
        names = (f"{name}_{nth}" if nth > 1 else name for nth in count(1))
        curve.name = next(it for it in names if (it, row) not in taken)
        taken.add((curve.name, row))
