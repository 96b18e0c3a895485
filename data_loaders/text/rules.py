"""How a framework's quirks are declared. Each module in `formats` holds one FORMAT."""

import importlib
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from wattline.data_loaders.tables import Split


@dataclass(frozen=True)
class LineRule:
    """Corrects how the grammar reads the lines that match, once the framework is recognised.

    `pattern` is matched at the start of a line's own text, in which every run of digits is one
    `0`. Groups named epoch, counter, total and subset mark those parts; groups named key and
    value mark the line's one measurement.
    """

    pattern: str
    sets: dict[str, Any] = field(default_factory=dict)  # fields of the line's Layout
    split: Split | None = None  # of the values whose keys name none
    skip: bool = False  # the line has no measurements
    drop: str | None = None  # starts the keys that are no measurements. A repeat is `key 2`.
    never_negative: str | None = None  # keys whose negative values are placeholders


@dataclass(frozen=True)
class Framework:
    name: str
    signature: str  # a line whose shape has it names the log's format, and turns on the rules
    sample: str  # a few lines, which a test reads
    expected: dict[str, list[float]]  # some of the sample's series, by "split per name"
    rules: tuple[LineRule, ...] = ()
    rename: Callable[[str], str] | None = None  # for keys on lines with the signature


class RuleMatch(NamedTuple):
    rule: LineRule
    match: re.Match[str]
    framework: Framework


@cache
def all_formats() -> tuple[Framework, ...]:
    formats = importlib.import_module(f"{__package__}.formats")
    names = sorted(module.name for module in pkgutil.iter_modules(formats.__path__))
    return tuple(importlib.import_module(f"{formats.__name__}.{name}").FORMAT for name in names)


@cache
def _compiled() -> list[tuple[re.Pattern[str], LineRule, Framework]]:
    return [(re.compile(rule.pattern), rule, it) for it in all_formats() for rule in it.rules]


def find_rule(text: str, start: int) -> RuleMatch | None:
    for pattern, rule, framework in _compiled():
        if match := pattern.match(text, start):
            return RuleMatch(rule, match, framework)
    return None


def find_formats(shape: str) -> list[Framework]:
    return [it for it in all_formats() if re.search(it.signature, shape)]
