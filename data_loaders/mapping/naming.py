"""Joins the numbers that are one curve, and gives each curve a name of its own."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.corrections import correction_for
from wattline.data_loaders.mapping.log_order import LogOrder, Part
from wattline.data_loaders.mapping.reading import (
    Curve,
    FileReading,
    LineReading,
    NumberReading,
    Origin,
)
from wattline.data_loaders.mapping.splits import follow_curves, rated
from wattline.data_loaders.mapping_rules import DIRECTIONS
from wattline.data_loaders.names import SPLIT_WORDS, direction, tidy, words

# Words that do not tell one class's line from another's.
_FILLER = {*SPLIT_WORDS, "results", "result", "metrics", "set", "info", "epoch", "bar", "class"}
_FILLER |= {"all", "overall", "mean", "total", "avg", "average", "summary", "global"}
_UNITS = {"mins": "min", "m": "min", "sec": "s", "secs": "s", "seconds": "s", "µs": "us"}
_MOST_COMPARED = 20  # of a curve's lines, to see whether another can join it


def name_curves(reading: FileReading, log: LogOrder, choices: Choices) -> None:
    """Fill in `reading.curves`, with the user's names and the series options on top."""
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
        _set_direction(curve, next((it.better for it in rules if it.better), None))
        for _, number in curve.origins:
            number.curve = curve
    if not reading.is_table:
        _guess_direction(reading.curves, log)
    reading.names_as_read = [curve.name for curve in reading.curves]
    _follow_options(reading, choices)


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


def _set_direction(curve: Curve, better: str | None) -> None:
    """A new name that says nothing keeps the direction of the old one."""
    by_name = direction(curve.name) or direction(curve.name_as_read)
    curve.direction = by_name if better is None else DIRECTIONS[better]
    curve.direction_chosen = better is not None


def _guess_direction(curves: list[Curve], log: LogOrder) -> None:
    """If no evaluated curve's name says which way is better, it is the way the first goes."""
    evaluated = [it for it in curves if it.split != "train" and not it.is_result]
    if not any(it.direction or it.direction_chosen for it in evaluated):
        for curve in [it for it in evaluated if not it.origins[0].number.duration][:1]:
            line, number = curve.origins[0]
            first, last = log.window.table.values(line.id, number.index)[[0, -1]].tolist()
            curve.direction = (last > first) - (last < first) if number.changes else 0


def _follow_options(reading: FileReading, choices: Choices) -> None:
    """Follow `--set metrics=`, `rename=`, `split=`, `better=`, `hide=` and `main=`."""
    wanted = {name for it in choices.metrics or () for name in (it, tidy(it).name)}
    series = {curve: (curve.name, curve.series_split, curve.per) for curve in reading.curves}
    for each in choices.series or ():
        fits = any(each.selects(*it) for it in series.values())
        reading.options[f"series “{each.series}” to correct"] = fits
    for curve, identity in series.items():
        change = correction_for(choices.series or (), *identity)
        if change.hide or (wanted and not reading.is_table and curve.name not in wanted):
            reading.curves.remove(curve)
            for _, number in curve.origins:
                number.role = "ignore"
            continue
        curve.name, curve.main = change.rename or curve.name, curve.main or bool(change.main)
        if change.better or (change.rename and not curve.direction_chosen):
            _set_direction(curve, change.better)
        if change.split:
            _move(curve, is_train=change.split == "train")
    # A curve that has become another's twin is numbered, and the other keeps its name.
    taken = set()
    for curve in sorted(
        reading.curves, key=lambda it: (it.name, it.series_split) != series[it][:2]
    ):
        row, name = (curve.series_split, curve.per, _is_grouped(curve)), curve.name
        names = (f"{name}_{nth}" if nth > 1 else name for nth in count(1))
        curve.name = next(it for it in names if (it, row) not in taken)
        taken.add((curve.name, row))


def _move(curve: Curve, is_train: bool) -> None:
    """Give a curve another split. Its line's phase follows only if it has no other score."""
    is_moved = is_train != (curve.split == "train")
    if is_moved:
        curve.split = "train" if is_train else "eval"
    for line, number in curve.origins:
        number.split, number.guessed = curve.split, False
        number.rule = replace(number.rule, split=curve.split)
        if is_moved and all(it.split == curve.split for it in rated(line)):
            follow_curves(line, is_moved=True)
