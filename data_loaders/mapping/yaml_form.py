"""A mapping as the short YAML that people read and edit. docs/mappings.md is its reference."""

import math
import re
from collections import Counter
from dataclasses import asdict, fields, replace
from typing import Any, get_args

import yaml

from wattline.data_loaders import mapping_rules as rules
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.mapping.reading import Curve, FileReading, LineReading, NumberReading
from wattline.data_loaders.mapping.yaml_nodes import entries, fault, parse_yaml, text_of
from wattline.data_loaders.mapping_rules import LineRule, Mapping, NumberRule, Per, Role
from wattline.data_loaders.names import direction
from wattline.recorder.masking import mask

MAX_UNREAD = 10  # kinds of line that are offered to be mapped
_FLAGS = ("true", "false")
_NUMBER_WORDS: dict[str, tuple[str, ...]] = {  # what each key may be, unless it is free text
    "role": get_args(Role),
    "split": get_args(rules.DataSplit),
    "per": get_args(Per),
    "better": get_args(rules.Better),
    "values": get_args(rules.Values),
    "main": _FLAGS,
}
_LINE_WORDS = _NUMBER_WORDS | {
    "split": (*get_args(rules.DataSplit), "ignore"),
    "divide": get_args(rules.Divide),
    "steps": get_args(rules.Steps),
    "heading": get_args(rules.Heading),
    "phase": get_args(rules.Phase),
    "ends_epoch": _FLAGS,
    "checked": _FLAGS,
}


def lines_to_show(reading: FileReading) -> tuple[list[LineReading], list[LineReading]]:
    """Return the lines that are read, and the commonest first of those that the user may want."""
    read, unread = [], []
    for line in reading.lines:
        is_used = any(it.role != "ignore" or (it.work and not it.is_note) for it in line.numbers)
        if is_used or line.status == "checked":
            read.append(line)
        elif line.unread or (line.numbers and line.heading == "none" and not reading.curves):
            unread.append(line)
    return read, sorted(unread, key=lambda line: -line.count)


def full_mapping(reading: FileReading) -> Mapping:
    """Return rules that spell out a reading, for the lines that give a curve or a position.

    Read by them, the file gives the same curves, score and phases. So they leave to be guessed
    again the little that would be read otherwise once it is said.
    """
    labels = Counter(map(_label_of, reading.curves))
    # Curves with one label are ranked by the names that their lines' words give them.
    twins = {it for it in reading.curves if labels[_label_of(it)] > 1}
    found = []
    for line in lines_to_show(reading)[0]:
        found += [LineRule(line.template.text, divide=line.divide)] * bool(line.part)
        found.append(_line_rule(line, twins))
    return rules.combined([Mapping(tuple(found), reading.resets)])


def _label_of(curve: Curve) -> object:
    return curve.origins[0].number.label.lower(), curve.split, curve.per, curve.is_result


def _line_rule(line: LineReading, twins: set[Curve]) -> LineRule:
    # To give all of a line's scores another split would move its phase too.
    scores = [it for it in line.curves if direction(it.label)] or line.curves
    has_split = any(it.split == line.split for it in scores)
    is_mixed = {it.work for it in line.curves} >= {"train", "eval"}
    numbers = {}
    for number, spelled in zip(line.numbers, line.template.numbers, strict=True):
        rule = NumberRule(_role(line, number))
        if number.role == "curve" and (curve := number.curve):
            is_named = curve not in twins or curve.name != curve.name_as_read
            has_own = number.split != line.split and has_split
            better: Any = next(key for key, it in rules.DIRECTIONS.items() if it == curve.direction)
            rule = replace(
                number.rule,
                role="curve",
                name=curve.name[: rules.MAX_NAME_CHARS] if is_named else number.rule.name,
                split=number.split if has_own else number.rule.split,
                values=None if number.values == line.values else number.values,
                better=better if curve.direction_chosen else None,
                main=curve.main or None,
            )
        numbers[spelled.key] = rule
    return replace(
        line.rule,
        part=line.part,
        divide=None if line.part else line.rule.divide,
        split=line.split if has_split and not is_mixed else line.rule.split,
        values=line.rule.values if line.values == "points" else line.values,
        numbers={key: rule for key, rule in numbers.items() if rule != NumberRule()},
        checked=True,
    )


def _role(line: LineReading, number: NumberReading) -> Role | None:
    if number.role == "batch" or (number.role == "step" and line.is_batches):
        return number.rule.role  # the guess that it counts batches goes with that of its line
    if number.role != "ignore" or number.rule.role == "ignore":
        return number.role
    # It would be a curve, but an option or the average beside it keeps it from being drawn.
    is_hidden = number.work or (line.curves and number.hint == "measure" and not number.duration)
    return ("duration" if number.duration else "ignore") if is_hidden else None


def to_yaml(mapping: Mapping, reading: FileReading | None = None) -> str:
    """Write a mapping. With a `reading`, comments give examples, and rules for lines not drawn."""
    examples = {it.template.text: it.template.example for it in reading.lines} if reading else {}
    pieces = [f"resets: {mapping.resets}\n"] * bool(mapping.resets) + ["lines:\n"]
    pieces += [_rule_text(rule, examples.pop(rule.line, "")) for rule in mapping.lines]
    unread = lines_to_show(reading)[1][:MAX_UNREAD] if reading else []
    pieces += ["\n# These are not drawn. To draw one, take the # off its rule.\n"] * bool(unread)
    for line in unread:
        numbers = {
            spelled.key: NumberRule("curve", it.label[: rules.MAX_NAME_CHARS].strip() or "value")
            for it, spelled in zip(line.numbers, line.template.numbers, strict=True)
            if it in (line.unread or line.numbers) and it.label.isprintable()
        }
        text = _rule_text(LineRule(line.template.text, numbers=numbers), line.template.example)
        pieces.append(re.sub(r"(?m)^(?=[^#\n])", "#", text))
    return "".join(pieces)


def _rule_text(rule: LineRule, example: str) -> str:
    filled = f"{rule.line} {rule.part}".replace("{}", "0")
    if mask(filled) != filled:
        return "# A line that holds a secret is left out.\n"
    example = "".join(it if it.isprintable() else " " for it in mask(example.strip()))
    said = {key: it for key, it in vars(rule).items() if it != getattr(LineRule(""), key)}
    if rule.numbers:
        said["numbers"] = {_key(key): _short(it) for key, it in rule.numbers.items()}
    style: Any = {"default_flow_style": None if rule.numbers else False, "width": math.inf}
    text: str = yaml.safe_dump([said], allow_unicode=True, sort_keys=False, **style)
    return f"# {example}\n" * bool(example) + text


def _key(key: str) -> str | int:
    """A place on the line needs no quotes."""
    return int(key) if key.isdecimal() and str(int(key)) == key else key


def _short(rule: NumberRule) -> object:
    said = {key: value for key, value in asdict(rule).items() if value is not None}
    if rule.name and rule.role == "curve":
        del said["role"]
    return rule.role if list(said) == ["role"] else said


def from_yaml(text: str | bytes) -> Mapping:
    """Read a mapping. A bad one raises LoadError, with its line and the cause."""
    return mapping_in(parse_yaml(text))


def mapping_in(node: yaml.Node) -> Mapping:
    given = entries(node, ("lines", "resets"))
    lines, resets = given.get("lines"), given.get("resets")
    if lines and lines.value and not isinstance(lines, yaml.SequenceNode):
        raise fault(lines, "Expected a list, in which each rule starts with `- line:`.")
    said: Any = resets and text_of(resets, get_args(rules.Resets))
    return Mapping(tuple(map(_read_line, lines.value if lines else ())), said)


def _values(given: dict[str, yaml.Node], words: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    texts = {key: text_of(node, words.get(key, ())) for key, node in given.items()}
    return {key: it == "true" if words.get(key) == _FLAGS else it for key, it in texts.items()}


def _read_line(node: yaml.Node) -> LineRule:
    given = entries(node, [it.name for it in fields(LineRule)])
    numbers = entries(given.pop("numbers")) if "numbers" in given else {}
    if not (said := _values(given, _LINE_WORDS)).get("line"):
        raise fault(node, "A rule needs a `line`: a template, as `wattline explain` prints it.")
    places = [str(at + 1) for at in range(said["line"].count("{}"))]
    for key, value in numbers.items():
        if key not in places and said["line"].partition(":")[0] != "table":
            count = f"Count them from 1 to {len(places)}" if places else "It has no {}"
            raise fault(value, f"The template has no number {key!r}. {count}.")
    return LineRule(**said, numbers={key: _read_number(it) for key, it in numbers.items()})


def _read_number(node: yaml.Node) -> NumberRule:
    try:
        is_short = isinstance(node, yaml.ScalarNode)
        given = (
            {"role": node} if is_short else entries(node, [it.name for it in fields(NumberRule)])
        )
        said = _values(given, _NUMBER_WORDS)
    except LoadError as error:
        raise LoadError(f"{error}{' To name a curve, write {name: loss}.' * is_short}") from None
    try:
        return NumberRule(said.pop("role", "curve" if "name" in said else None), **said)
    except LoadError as error:
        raise fault(node, error) from None
