"""Reads YAML that a person wrote. Each fault is a LoadError with its line and its cause."""

from collections.abc import Collection

import yaml

from wattline.data_loaders.errors import LoadError


def parse_yaml(text: str | bytes) -> yaml.Node:
    """Return YAML as nodes. They know their lines, and keep a name such as `no` or `1e3` text."""
    try:
        return yaml.compose(text, yaml.BaseLoader) or yaml.MappingNode("", [])
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = "Put text that starts with {, [ or * in quotes."
        raise LoadError(f"Line {number}: This is not YAML: {error.problem}. {advice}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise LoadError(f"This is not YAML: {str(error).splitlines()[0]}.") from error


def fault(node: yaml.Node, cause: object) -> LoadError:
    return LoadError(f"Line {node.start_mark.line + 1}: {cause}")


def entries(node: yaml.Node, known: Collection[str] | None = None) -> dict[str, yaml.Node]:
    """Return a node's values by key. Each key must come once, and be `known` if that is given."""
    if node.value and not isinstance(node, yaml.MappingNode):
        example = f", such as `{next(iter(known))}: …`" if known else ""
        raise fault(node, f"Expected keys with values{example}.")
    found = {}
    for key_node, value in node.value:
        if (key := text_of(key_node)) in found:
            raise fault(key_node, f"The key {key!r} comes twice.")
        if known is not None and key not in known:
            raise fault(key_node, f"Unknown key {key!r}. Use {', '.join(known)}.")
        found[key] = value
    return found


def text_of(node: yaml.Node, words: Collection[str] = ()) -> str:
    """Return a node's text, which must be one of `words` if there are any."""
    if not isinstance(node, yaml.ScalarNode):
        raise fault(node, "Expected one value. Put text that starts with { or [ in quotes.")
    if words and node.value not in words:
        raise fault(node, f"{node.value!r} is not one of {', '.join(words)}.")
    return str(node.value)


def settings_in(node: yaml.Node) -> list[tuple[yaml.Node, str]]:
    """Return each `KEY=VALUE` with its node. They are a list, or keys with values."""
    if isinstance(node, yaml.SequenceNode):
        return [(item, text_of(item)) for item in node.value]
    return [(value, f"{key}={text_of(value)}") for key, value in entries(node).items()]
