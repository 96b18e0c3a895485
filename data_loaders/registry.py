"""Tells a source's format from its first lines."""

from collections.abc import Callable

from data_loaders.formats.delimited import open_delimited
from data_loaders.parser import Context, Parser
from data_loaders.text import open_text

# Each gives None for a head that is not its own. The strictest come first.
FORMATS: list[Callable[[str, Context], Parser | None]] = [
    open_delimited,
]


def open_parser(head: str, context: Context) -> Parser:
    if context.choices.pattern is None:
        for open_format in FORMATS:
            if parser := open_format(head, context):
                return parser
    return open_text(head, context)
