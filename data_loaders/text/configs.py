"""Configuration dumps, on one line or on many. They are parsed and never evaluated."""

import ast
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from wattline.data_loaders import vocabulary
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.tables import Fact

MAX_DUMP = 2**18  # characters
_MAX_ENTRIES = 5_000
_MIN_ENTRIES = 3
_DEFAULT_TITLE = "Configuration"

_LITERAL = re.compile(r"Namespace\(|\{['\"]\w{1,80}['\"]:|\b[A-Z]\w{0,40}(?:Config|Arguments)\(\w")
_ENTRY = re.compile(
    r"(?:- |\{)?['\"]?(?P<key>[^\W\d](?:[\w./@-]| (?! )){0,60}?)['\"]?"
    r"(?: {0,60}[:=](?!//)| \.{3,80} )[ \t]*+(?P<value>.*)"
)
_ITEM = re.compile(r"(?<![\w./-])(?P<key>[A-Za-z_][\w./]{0,60}+) ?[:=] ?(?P<value>[^\s,;|]{1,300})")
_TITLE = re.compile(
    r"(?i)config|arguments|\bargs\b|\boptions\b|hyper.?param|\bsettings\b|environment|\bhparams\b"
)
_NO_KEY = re.compile(r"\.(?:py|cc|cpp|h)$|^self\.|(?:Warning|Error)$|(?: [^ ]++){6}")
_GROUPED = re.compile(r"\d{1,3}(?:,\d{3}){1,6}")
_JSON_WORDS = {"true": True, "false": False, "null": None}
_TOKEN = re.compile(r"""'[^']{0,2000}+'|"[^"]{0,2000}+"|<[^<>]{1,300}+>|[\[\](){},]""")
_KEYED = re.compile(r"""\s*+(?:(?P<name>[\w.-]++)=|(?P<q>['"]?)(?P<key>[^'":]++)(?P=q):)\s*+""")
_NESTED = re.compile(r"(?:[\w.]{0,60}\((?=\w{1,80}=)|\{(?=['\"]))")


def is_literal(body: str) -> bool:
    return bool(_LITERAL.search(body, 0, 200))


def is_entry(body: str) -> bool:
    entry = _ENTRY.match(body)
    return bool(entry and not _NO_KEY.search(entry["key"]))


def is_title(body: str) -> bool:
    """Whether a line such as `Training arguments:` may head a configuration."""
    has_value = (entry := _ENTRY.match(body)) and entry["value"].strip(" -=*#({")
    return bool(_TITLE.search(body)) and body.count(" ") < 10 and not (has_value or "**kw" in body)


def is_dump(body: str) -> bool:
    """Whether one line holds a whole configuration."""
    if is_entry(body) and "=" in body.partition("{")[0] and "{" in body:
        return False  # one entry of a longer dump
    if literal := _LITERAL.search(body, 0, 200):
        keys = re.findall(r"(?<!\w)(\w++)['\"]?[:=]", body[literal.start() :])
    elif "(" in body or " -" in body[1:]:
        return False
    else:
        keys = [item["key"] for item in _ITEM.finditer(body)]
    return len(keys) > _MIN_ENTRIES and sum(map(vocabulary.is_setting, set(keys))) > 1


def read_dump(body: str, line: int, limits: Limits) -> Fact | None:
    if literal := _LITERAL.search(body, 0, 200):
        values = dict(_flatten(body[literal.start() :], "", limits.json_depth, limits))
        name = literal[0].partition("(")[0] if "(" in literal[0] else _DEFAULT_TITLE
    else:
        values = {item["key"]: scalar(item["value"]) for item in _ITEM.finditer(body)}
        name = _DEFAULT_TITLE
    return Fact("config", name, values, line) if values else None


def _flatten(text: str, path: str, depth: int, limits: Limits) -> Iterator[tuple[str, Any]]:
    for item in _items(text, depth, limits):
        if keyed := _KEYED.match(item):
            key, value = path + (keyed["name"] or keyed["key"]), item[keyed.end() :].strip()
            if _NESTED.match(value):
                yield from _flatten(value, f"{key}.", depth - 1, limits)
            else:
                yield key, scalar(value)


def _items(text: str, depth: int, limits: Limits) -> Iterator[str]:
    """Yield the comma-separated items in the first pair of brackets.

    Splitting comes before parsing, so that one value such as `<Mode.A: 1>` spoils no other.
    """
    level = start = 0
    for token in _TOKEN.finditer(text):
        if token[0] in "([{":
            level += 1
            start = token.end() if level == 1 else start
            if level > depth:
                raise LoadError(f"A configuration is nested over {limits.json_depth} levels deep.")
        elif token[0] in ",)]}":
            if level == 1:
                yield text[start : token.start()]
                start = token.end()
            level -= token[0] != ","
            if level <= 0:
                return


def scalar(text: str) -> Any:
    """Parse a number, string, boolean, None or list of those. Other text stays as written."""
    if text in _JSON_WORDS:
        return _JSON_WORDS[text]
    if _GROUPED.fullmatch(text):
        return int(text.replace(",", ""))
    if len(text) > 2_000:
        return text
    try:
        with warnings.catch_warnings(action="ignore"):  # such as a Windows path's backslashes
            value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
        return text
    if isinstance(value, list | tuple):
        return list(value) if all(map(_is_plain, value)) else text
    return value if _is_plain(value) else text


def _is_plain(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, str):
        return value.isprintable()
    return value is None or (isinstance(value, int) and value.bit_length() < 256)


@dataclass
class ConfigEntries:
    """Consecutive `key: value` lines, nested by their indentation."""

    title: str | None
    line: int
    values: dict[str, Any] = field(default_factory=dict)
    _parents: list[tuple[int, str]] = field(default_factory=list)
    _settings: int = 0

    def add(self, text: str, limits: Limits) -> None:
        body = text.lstrip()
        indent = len(text) - len(body) + 2 * body.startswith("- ")
        entry = _ENTRY.match(body)
        if not entry or len(self.values) >= _MAX_ENTRIES:
            return
        while self._parents and self._parents[-1][0] >= indent:
            self._parents.pop()
        key, value = entry["key"].strip(), entry["value"].strip().removesuffix(",")
        if value in ("", "dict(", "{", "[", "("):
            self._parents = [*self._parents, (indent, key)][-limits.json_depth :]
            return
        for opening, closing in ("()", "[]", "{}"):
            while value.endswith(closing) and value.count(closing) > value.count(opening):
                value = value[:-1]
        self._settings += vocabulary.is_setting(key) and key.count(" ") < 3
        self.values[".".join([*(name for _, name in self._parents), key])] = scalar(value)

    def fact(self, is_whole_file: bool = False) -> Fact | None:
        """Return the entries as a configuration, if there are enough settings among them."""
        is_long = len(self.values) >= _MIN_ENTRIES and (self.title or self._settings > 1)
        if not (is_long or (is_whole_file and self._settings)):
            return None
        return Fact("config", self.title or _DEFAULT_TITLE, self.values, self.line)
