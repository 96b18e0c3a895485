"""Reads YAML as plain data."""

from pathlib import PurePosixPath
from typing import Any

import yaml

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits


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


def read_yaml(text: str, limits: Limits) -> Any:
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
