"""The frameworks whose lines are known. Each is a partial mapping in presets.yaml."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from wattline.data_loaders.mapping.rules import LineRule, NumberRule


@dataclass(frozen=True)
class Preset:
    name: str
    signature: re.Pattern[str]  # a log is this framework's if one of its templates has it
    lines: tuple[LineRule, ...]

    def rules_for(self, template: str) -> list[LineRule]:
        return [rule for rule in self.lines if re.search(rule.line, template)]


@cache
def all_presets() -> tuple[Preset, ...]:
    text = files(__package__).joinpath("presets.yaml").read_text("utf-8")
    return tuple(
        Preset(it["name"], re.compile(it["signature"]), tuple(map(_line_rule, it["lines"])))
        for it in yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    )


def _line_rule(given: dict[str, Any]) -> LineRule:
    numbers = {key: NumberRule(**it) for key, it in given.get("numbers", {}).items()}
    return LineRule(**given | {"numbers": numbers})
