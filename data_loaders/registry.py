"""Tells a source's format from its first lines."""

from data_loaders.parser import Context, Parser
from data_loaders.text import open_text


def open_parser(head: str, context: Context) -> Parser:
    return open_text(head, context)
