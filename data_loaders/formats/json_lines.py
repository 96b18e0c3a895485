"""JSON Lines: W&B's history and system events, Detectron2, MMEngine, and our own metrics."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from wattline.data_loaders import names
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.records import RecordParser
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact
from wattline.data_loaders.tabular import columns
from wattline.data_loaders.tabular.cells import Record
from wattline.data_loaders.tabular.rows import UnknownColumnsError
from wattline.recorder.journal import LENGTH_KEY

STRING = re.compile(r'"[^"\\]*+(?:\\.?[^"\\]*+)*+(?:"|$)')
_OBJECT = re.compile(r'\s*\{\s*".*\}')
CONFIG_KEYS = ("config", "args", "hparams", "hyperparameters", "params")
_LAST_CONFIG_LINE = 20  # some logs repeat their settings in every row
_MOST_LISTED_GPUS = 64
_LONGEST_CELL = 500
_TOTALS_KEYS = ("train_runtime", "step", "epoch", "time", "timestamp", "_timestamp")


def open_json_lines(head: str, context: ReadContext) -> Parser | None:
    lines = [line for line in whole_lines(head) if line.strip() and line[:3] != "```"]
    objects = len(list(filter(_OBJECT.match, lines)))
    if not objects or objects < min(0.9 * len(lines), max(len(lines) - 1, 2)):
        return None
    try:
        return JsonLines.open(head, context)
    except UnknownColumnsError:
        if any(re.search(r'"(?:message|msg|log|text)"', line) for line in lines):
            return None  # a text log, wrapped by a logging library
        raise


class JsonLines(RecordParser):
    """Makes a record of each object. Objects above the first measurement are settings."""

    FORMAT = "JSON Lines"
    _past_settings = False

    def cut(self, text: str, line: int) -> Iterator[Record]:
        if (entry := self._parsed(text)) is None:
            self.info.note("skipped", "Lines that are not a JSON object.", [line])
        else:
            yield self.record(entry, line)

    def is_whole(self, tail: str) -> bool:
        return self._parsed(tail) is not None

    def record(self, entry: dict[str, Any], line: int) -> Record:
        """Return an object's cells. Settings are stored as facts instead."""
        columns.check_width(len(entry), self.limits)
        self._past_settings = self._past_settings or any(map(_is_measured, flatten(entry)))
        if not self._past_settings:
            self._store_settings("Settings", entry, line)
            return {}
        if "train_runtime" in entry:  # Trainer's totals are no point, but they time the run
            return flatten({key: entry[key] for key in entry if key in _TOTALS_KEYS})
        if isinstance(entry.get(LENGTH_KEY), int):
            self.info.total_steps = min(entry.pop(LENGTH_KEY), 2**53)
        for key in CONFIG_KEYS:
            if isinstance(entry.get(key), dict):
                self._store_settings(key, entry.pop(key), line)
        if "_wandb" in entry or "_runtime" in entry:
            self.info.format = "W&B system events" if "_wandb" in entry else "W&B history"
        columns.check_width(len(record := flatten(entry)), self.limits)
        return record

    def _store_settings(self, name: str, entry: dict[str, Any], line: int) -> None:
        if line <= _LAST_CONFIG_LINE and (texts := flatten(entry)):
            values = {key: _typed(text) for key, text in texts.items()}
            self.facts.append(Fact("config", name, values, line))

    def _parsed(self, text: str) -> dict[str, Any] | None:
        check_depth(text, self.limits)
        try:
            entry = json.loads(text.rstrip(", "))
        except (ValueError, RecursionError):
            return None
        return entry if isinstance(entry, dict) else None


def check_depth(text: str, limits: Limits) -> None:
    """Refuse JSON that is nested past the limit, before a parser runs out of stack on it."""
    if text.count("{") + text.count("[") <= limits.json_depth:
        return
    marks = np.frombuffer(STRING.sub("", text).encode(), np.uint8) | 0x20  # [ and ] become { and }
    steps = (marks == ord("{")).view(np.int8) - (marks == ord("}")).view(np.int8)
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > limits.json_depth:
        raise LoadError(f"The JSON is nested deeper than the limit of {limits.json_depth:,}.")


def load_json(text: str, limits: Limits) -> Any:
    """Return a whole document's data, or raise a LoadError that says why it cannot be read."""
    check_depth(text, limits)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise LoadError(f"The JSON is damaged: {error}.") from None


def flatten(entry: dict[str, Any], prefix: str = "") -> Record:
    """Join nested keys by slashes. A list is left out, unless it is known what its items are."""
    record = {}
    for key, value in entry.items():
        name = (prefix + (key if key.isascii() else encodable(key)))[: columns.LONGEST_NAME]
        if isinstance(value, float | int):
            record[name] = str(value)
        elif isinstance(value, str):
            record[name] = encodable(value[:_LONGEST_CELL])
        elif isinstance(value, dict) and "_type" not in value:  # W&B's media and histograms
            record |= flatten(value, f"{name}/")
        elif isinstance(value, list) and len(value) <= _MOST_LISTED_GPUS and "gpu" in key.lower():
            record |= flatten({str(at): item for at, item in enumerate(value)}, f"{name}/")
        elif isinstance(value, list) and "coco_eval" in key:  # the `stats` of pycocotools
            record |= flatten(dict(zip(("AP", "AP50", "AP75"), value, strict=False)), f"{name}/")
        elif isinstance(value, list) and len(value) == 1:
            record |= flatten({key: value[0]}, prefix)
    return record


def _typed(text: str) -> object:
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?\d{1,18}(?:\.\d+)?(?:e-?\d\d?)?", text) else text


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair


def _is_measured(key: str) -> bool:
    """Whether a key belongs to a row of a log, and not to the settings above it."""
    is_length = key.lower() in ("epochs", "steps", "iterations", "iters")
    if is_length or key.partition("/")[0] in CONFIG_KEYS:
        return False
    curve = columns.names_curve(key) and not re.search(r"lr|rate|weight|fn|func|type|_info", key)
    placed = names.role_of(key) in ("step", "epoch") or columns.names_time(key)
    return bool(placed or curve or columns.match_reading(key))
