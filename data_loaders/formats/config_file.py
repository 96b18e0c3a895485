"""A run's configuration: YAML, a file such as `config.json`, or any JSON object of settings."""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice, starmap
from pathlib import PurePosixPath
from typing import Any

import yaml

from wattline.data_loaders import names, vocabulary
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.json_documents import histories
from wattline.data_loaders.formats.json_lines import check_depth, encodable, load_json
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, SourceInfo, Tables
from wattline.data_loaders.tabular.columns import match_reading

CONFIG_FORMATS = ("YAML configuration", "JSON configuration")
OPTIONS_FILE = "wattline.yaml"
MAX_BYTES = 4 * 2**20
MAX_VALUES = 50_000  # with those that YAML's aliases repeat
_YAML = (".yaml", ".yml")
_JSON_NAME = re.compile(
    r"(.*[_.-])?(config|configuration|cfg|hparams|hyperparameters|params|args|opts?|settings)"
    r"([_.-].*)?\.json"
)
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?e[-+]?\d{1,2}", re.IGNORECASE)


def is_config_name(name: str) -> bool:
    base = PurePosixPath(name).name.lower()
    return base.endswith(_YAML) or bool(_JSON_NAME.fullmatch(base))


def open_config_file(head: str, context: ReadContext) -> Parser | None:
    is_yaml = context.path.lower().endswith(_YAML)
    is_object = head.lstrip().startswith("{") and not re.search(r"}\s*\n\s*{", head)
    if (is_yaml or is_object) and is_config_name(context.path):
        return ConfigFile(is_yaml, context)
    return None


def open_json_settings(head: str, context: ReadContext) -> Parser | None:
    """Open a JSON object under any file name, if it has settings and nothing that was measured."""
    try:
        values = flat_config(document := json.loads(head)) if head.lstrip()[:1] == "{" else {}
    except (ValueError, RecursionError, LoadError):
        return None
    if not any(map(vocabulary.is_setting, values)) or any(starmap(_is_measured, values.items())):
        return None
    check_depth(head, context.limits)
    return None if any(histories(document)) else JsonSettings(values)


def _is_measured(key: str, value: object) -> bool:
    """Whether an entry is a result, a curve or a GPU reading, and so no setting."""
    if in_record := re.search(r"\.\d+\.(.*)", key):  # `history.0.loss`, or a notebook's cell
        return in_record[1].startswith("outputs.") or names.names_curve(
            in_record[1].replace("lr", "")
        )
    first = value[0] if isinstance(value, list) and value else value
    is_metric = names.metric_of(key) and vocabulary.is_bare_metric(key)
    return isinstance(first, float) and bool(is_metric or match_reading(key))


class _PlainLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads a tagged Python object, as Lightning writes some, as its plain data. Runs nothing."""


def _untagged(loader: Any, tag: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        return str(PurePosixPath(*map(str, items))) if "pathlib" in tag else items
    return node.value or tag.rpartition(":")[2]


_PlainLoader.add_multi_constructor("", _untagged)
_PlainLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _loader, node: node.value)


def load_yaml(text: str, limits: Limits) -> Any:
    """Return YAML's data, or raise a LoadError that says where it is damaged."""
    try:
        depth = 0
        for event in yaml.parse(text, _PlainLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.json_depth:
                raise LoadError(f"The YAML is nested over the limit of {limits.json_depth} levels.")
        return next(yaml.load_all(text, _PlainLoader), None)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" on line {mark.line + 1}" if mark else ""
        raise LoadError(
            f"The YAML is damaged{place}: {getattr(error, 'problem', error)}."
        ) from None


def flat_config(data: dict[Any, Any]) -> dict[str, Any]:
    """Join nested keys by dots. A list of plain values stays one value."""
    try:
        if next(islice(_walk(data), MAX_VALUES, None), None) is None:
            return dict(_flatten(data, ""))
    except RecursionError:
        pass
    raise LoadError(f"The configuration has over {MAX_VALUES:,} values.")


def _walk(value: Any) -> Iterator[bool]:
    yield True
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _walk(inner)


def _flatten(entry: dict[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in entry.items():
        name = encodable(f"{prefix}{key}")
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from _flatten(value, f"{name}.")
        else:
            yield name, _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, str) and _EXPONENT.fullmatch(value):  # YAML 1.1 has 1e-3 as text
        return float(value)
    if value is None or isinstance(value, int) or (type(value) is float and math.isfinite(value)):
        return value
    return encodable(str(value))


class ConfigFile(Parser):
    def __init__(self, is_yaml: bool, context: ReadContext) -> None:
        self.info = SourceInfo(CONFIG_FORMATS[not is_yaml])
        self._is_yaml, self._limits, self._content = is_yaml, context.limits, b""
        self._is_options = PurePosixPath(context.path).name == OPTIONS_FILE

    def feed(self, block: bytes, first_line: int) -> Tables:
        self._content += block
        if len(self._content) > MAX_BYTES:
            raise LoadError(f"A configuration can have at most {MAX_BYTES:,} bytes.")
        return Tables()

    def finish(self, tail: bytes, line: int) -> Tables:
        self.feed(tail, line)
        text = self._content.decode(errors="replace")
        self.info.preview.rows = [[row[:300]] for row in text.split("\n")[:10]]
        data = (load_yaml if self._is_yaml else load_json)(text, self._limits) or {}
        if not isinstance(data, dict):
            raise LoadError("The file holds no keys and values, so it is no configuration.")
        # Wattline's own options and mappings say how to read the run, and not what it did.
        if self._is_options or ("lines" in data and data.keys() <= {"lines", "resets"}):
            self.info.format = "Reading options"
            return Tables()
        if "_wandb" in data or "wandb_version" in data:  # W&B wraps each value
            wrapped = {key: it for key, it in data.items() if isinstance(it, dict)}
            data = {key: it.get("value") for key, it in wrapped.items() if key != "_wandb"}
        return Tables(facts=[Fact("config", "Configuration", flat_config(data), 1)] if data else [])


class JsonSettings(Parser):
    """A short file whose settings are known from its head, so they show while its run is live."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.info = SourceInfo("JSON configuration")
        self._facts = [Fact("config", "Configuration", values, 1)]

    def feed(self, block: bytes, first_line: int) -> Tables:
        facts, self._facts = self._facts, []
        return Tables(facts=facts)

    def finish(self, tail: bytes, line: int) -> Tables:
        return self.feed(tail, line)
