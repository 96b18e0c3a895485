"""The frameworks whose lines are known. Each is a partial mapping in presets.yaml."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from wattline.data_loaders.mapping.reading import LineReading
from wattline.data_loaders.mapping_rules import LineRule, NumberRule
from wattline.data_loaders.tables import Template


@dataclass(frozen=True)
class Preset:
    name: str
    signature: str  # a log is this framework's if one of its templates has this expression
    lines: tuple[LineRule, ...]

    def rules_for(self, line: LineReading) -> Iterator[LineRule]:
        """Yield the rules that match a line, as a user would write them, and mark it as known.

        A preset's name for a number replaces its label, so it is named like any other curve.
        """
        for rule in self.lines:
            if not (match := re.search(rule.line, line.template.text)):
                continue
            line.preset = line.preset if line.is_framework else self.name
            numbers, seen = {}, set()
            for number, spelled in zip(line.numbers, line.template.numbers, strict=True):
                label = number.label + " 2" * ((number.label, number.hint) in seen)
                seen.add((number.label, number.hint))
                for key, own in rule.numbers.items():
                    if key == spelled.key or re.fullmatch(key, label):
                        numbers[spelled.key] = replace(own, name=None)
                        number.label = match.expand(own.name) if own.name else number.label
            yield replace(rule, line=line.template.text, numbers=numbers)


def presets_of(templates: Iterable[Template]) -> list[Preset]:
    texts = "\n".join(it.text for it in templates if not it.is_table)
    return (
        [it for it in all_presets() if re.search(it.signature, texts, re.M)]
        if texts.strip()
        else []
    )


@cache
def all_presets() -> tuple[Preset, ...]:
    text = files(__package__).joinpath("presets.yaml").read_text("utf-8")
    return tuple(
        Preset(it["name"], it["signature"], tuple(map(_line_rule, it["lines"])))
        for it in yaml.load(text, yaml.CSafeLoader)
    )


def _line_rule(given: dict[str, Any]) -> LineRule:
    numbers = {key: NumberRule(**it) for key, it in given.get("numbers", {}).items()}
    return replace(LineRule(**given), numbers=numbers)
