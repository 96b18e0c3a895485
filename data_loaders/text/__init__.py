"""Extracts the numbers of text logs. `mapping` decides what they mean."""

from wattline.data_loaders.parser import Parser, ReadContext


def open_text(head: str, context: ReadContext) -> Parser:
    """Accept any text, however it starts, because metrics may begin a long way down."""
    # Its expressions take a tenth of a second to compile, which a table need not wait for.
    from wattline.data_loaders.text.parser import TextParser

    return TextParser(context)
