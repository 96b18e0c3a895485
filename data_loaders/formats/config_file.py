"""A run's configuration file: any YAML, or JSON with a name such as `config.json`."""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.json_lines import check_depth
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, SourceInfo, Tables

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
    if is_config_name(context.path) and (is_yaml or is_object):
        return ConfigFile(is_yaml, context)
    return None


def load_yaml(text: str, limits: Limits) -> Any:
    from wattline.data_loaders.formats.plain_yaml import read_yaml  # slow, and few runs need it

    return read_yaml(text, limits)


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
        name = f"{prefix}{key}".encode(errors="replace").decode()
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
    return str(value).encode(errors="replace").decode()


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
        data = (load_yaml(text, self._limits) if self._is_yaml else self._json(text)) or {}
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

    def _json(self, text: str) -> Any:
        check_depth(text, self._limits)
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise LoadError(f"The JSON is damaged: {error}.") from None
