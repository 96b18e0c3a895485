"""Joins the numbers that are one curve, and gives each curve a name of its own."""

import re
from collections.abc import Iterator

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.corrections import correction_for
from wattline.data_loaders.mapping.meanings import Log, Part
from wattline.data_loaders.mapping.reading import (
    Curve,
    FileReading,
    LineReading,
    NumberReading,
    Origin,
)
from wattline.data_loaders.mapping.rules import DIRECTIONS
from wattline.data_loaders.names import SPLIT_WORDS, direction, tidy, words
from wattline.data_loaders.tables import Split

_WHOLE = {"all", "overall", "mean", "total", "avg", "average", "summary", "global", "class"}
_FILLER = {*SPLIT_WORDS, *_WHOLE, "results", "result", "metrics", "set", "info", "epoch", "bar"}


def name_curves(reading: FileReading, log: Log, choices: Choices) -> None:
    """Fill in `reading.curves`, with the user's names and the series options on top."""
    parts = {part.line: part for part in log.drawn}
    by_key: dict[tuple[object, ...], list[Curve]] = {}
    for line in reading.drawn:
        for number in line.curves:
            number.per = (
                tidy(number.label, per=number.per).per if not number.rule.per else number.per
            )
            key = _key(number, line.template.numbers[number.index].unit)
            is_given = number.rule.name is not None
            identity = (
                number.rule.name or tuple(words(key)),
                number.split,
                number.per,
                number.values == "result",
            )
            twins = by_key.setdefault(identity, [])
            curve = next(
                (it for it in twins if _can_join(it, parts[line], parts, log, is_given, number)),
                None,
            )
            if curve is None:
                twins.append(curve := Curve([], key, split=number.split, per=number.per))
                reading.curves.append(curve)
            curve.origins.append(Origin(line, number))
    for twins in by_key.values():
        _tell_apart(twins)
    _give_names(reading.curves)
    _follow_options(reading, choices)
    for curve in reading.curves:
        for _, number in curve.origins:
            number.curve = curve


def _key(number: NumberReading, unit: str) -> str:
    """Return a number's label with its unit, as in `time ms`."""
    label = re.sub(r"\s*[(\[]%[)\]]|'s(?= )", "", number.label)
    unit = {"mins": "min", "sec": "s", "secs": "s", "seconds": "s", "µs": "us", "m": "min"}.get(
        unit, unit
    )
    has_unit = unit not in ("", "%", "s", "dB", "W") and unit.lower() not in words(label)
    return f"{label} {unit}" if has_unit else label or "value"


def _can_join(
    curve: Curve,
    part: Part,
    parts: dict[object, Part],
    log: Log,
    is_given: bool,
    number: NumberReading,
) -> bool:
    if any(line is part.line for line, _ in curve.origins):
        return False
    if is_given or number.values == "finished" or part.line.template.is_table:
        return True
    if bool(part.line.with_role("group")) != bool(curve.origins[0].line.with_role("group")):
        return False
    if "|bar|" in part.line.template.text:
        return all("|bar|" in line.template.text for line, _ in curve.origins)
    return not any(log.collide(parts[line], part) for line, _ in curve.origins[:20])


def _tell_apart(twins: list[Curve]) -> None:
    """Add to the keys of curves that share one the words in which their lines differ."""
    titles = [_title(curve.origins[0].line) for curve in twins]
    for curve, title in zip(twins, titles, strict=True):
        own = [it for it in title if it not in _FILLER and not all(it in other for other in titles)]
        curve.name = " ".join([curve.name, *own[-3:]])
        curve.is_class = bool(curve.origins[0].line.with_role("group") or (own and len(twins) > 2))


def _title(line: LineReading) -> list[str]:
    """Return the words of a line that name none of its curves or positions, such as a class."""
    text = line.template.text + f" {line.part}" * (line.divide == "line above")
    labels = {word for it in line.numbers if it.role != "ignore" for word in words(it.label)}
    return [word for word in words(text) if word not in labels]


def _give_names(curves: list[Curve]) -> None:
    """Name the curves from their keys. Validation comes before test, and curves before results."""
    taken: set[tuple[str, ...]] = set()
    for curve in sorted(curves, key=lambda it: (it.is_result, it.split == "test")):
        is_second = (curve.is_result and curve.split != "train") or curve.split == "test"
        pers = ("step", "epoch") if is_second else (curve.per,)
        split, group = curve.series_split, curve.origins[0].line.with_role("group")
        kind = f"{is_second}"
        for name in _names(curve):
            clash = any(
                (name, split, per, other) in taken
                for per in pers
                for other in ("False", kind)
                if per == curve.per or other == "False"
            )
            if group or not clash:
                break
        taken |= set() if group else {(name, split, curve.per, kind)}
        curve.name = curve.name_as_read = name
    for curve in curves:
        rules = [number.rule for _, number in curve.origins]
        curve.name = next((it.name for it in rules if it.name), curve.name)
        curve.main = any(it.main for it in rules)
        _set_direction(curve, next((it.better for it in rules if it.better), None))


def _names(curve: Curve) -> Iterator[str]:
    key = curve.name
    yield tidy(key).name
    bare = "_".join(word for word in words(key) if word not in SPLIT_WORDS)
    spelled = "_".join(words(key)) or "value"
    if curve.split == "test":
        yield (spelled := spelled if "test" in spelled else f"test_{bare}")
    if curve.is_result:
        yield (spelled := f"final_{spelled if curve.split == 'test' else bare}")
    yield spelled
    yield from (f"{spelled}_{nth}" for nth in range(2, 10**6))


def _set_direction(curve: Curve, better: str | None) -> None:
    """A new name that says nothing keeps the direction of the old one."""
    by_name = direction(curve.name) or direction(curve.name_as_read)
    curve.direction = by_name if better is None else DIRECTIONS[better]
    curve.direction_chosen = better is not None


def _follow_options(reading: FileReading, choices: Choices) -> None:
    """Follow `--set metrics=…`, and `rename=`, `split=`, `better=`, `hide=` and `main=`."""
    wanted = {name for it in choices.metrics or () for name in (it, tidy(it).name)}
    corrections, kept = choices.series or (), []
    for each in corrections:
        fits = any(each.selects(it.name, it.series_split, it.per) for it in reading.curves)
        reading.options[f"series “{each.series}” to correct"] = fits
    reading.names_as_read = [curve.name for curve in reading.curves]
    better = {}
    for curve in reading.curves:
        change = correction_for(corrections, curve.name, curve.series_split, curve.per)
        is_table = curve.origins[0].line.template.is_table
        if change.hide or (wanted and not is_table and curve.name not in wanted):
            for _, number in curve.origins:
                number.role = "ignore"
            continue
        curve.name, curve.main = change.rename or curve.name, curve.main or bool(change.main)
        if change.better:
            better[curve.name.lower()] = change.better
        if change.split:
            _move(curve, "train" if change.split == "train" else "eval")
        kept.append(curve)
    taken = set()
    for curve in sorted(kept, key=lambda it: it.name != it.name_as_read or it.is_moved):
        if curve.name.lower() in better or not curve.direction_chosen:
            _set_direction(curve, better.get(curve.name.lower()))
        name, nth = curve.name, 1
        while (
            identity := (
                curve.name,
                curve.series_split,
                curve.per,
                bool(curve.origins[0].line.with_role("group")),
            )
        ) in taken:
            curve.name = f"{name}_{(nth := nth + 1)}"
        taken.add(identity)
    reading.curves = kept


def _move(curve: Curve, split: Split) -> None:
    """Give a curve another split. Its line's phase follows only if it has no other score."""
    curve.is_moved = split != curve.series_split
    curve.split = split if curve.is_moved else curve.split
    for line, number in curve.origins:
        number.split, number.guessed = curve.split, False
        rated = [it for it in line.curves if direction(it.label)] or line.curves
        if curve.is_moved and all(it.split == curve.split for it in rated):
            line.split, line.phase = curve.split, split
            for other in line.curves:
                other.work = split
