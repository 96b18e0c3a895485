"""Remembered formats: the user's answers about a kind of log, which later logs are read by."""

from collections.abc import Iterable, Sequence

from wattline.data_loaders.mapping.reading import FileReading
from wattline.data_loaders.mapping_rules import Format, template_key
from wattline.data_loaders.tables import Template


def marks_of(templates: Iterable[Template]) -> set[str]:
    """Return what some templates are recognised by: each one's text, or a table's metrics."""
    return {
        mark
        for template in templates
        for mark in (
            [f"column {it.key}" for it in template.numbers if it.given == "curve"]
            if template.is_table
            else [template_key(template.text)]
        )
    }


def find_format(formats: Sequence[Format], guessed: FileReading) -> Format | None:
    """Return the format that shares most with a file, as it is read without any.

    They must share over half of the format's marks, or of those that the file draws: a run that
    has only begun has few of its format's lines, and a later one may have some more. A table needs
    both, since very different tables have a column called `loss`.
    """
    drawn = marks_of(line.template for line in guessed.drawn)
    present = marks_of(line.template for line in guessed.lines)

    def shared(format_: Format) -> int:
        count, own = len(present.intersection(format_.marks)), drawn.intersection(format_.marks)
        if guessed.is_table:
            return count if 2 * count > max(len(format_.marks), len(present)) else 0
        return count if 2 * count > len(format_.marks) or 2 * len(own) > len(drawn) else 0

    best = max(formats, key=shared, default=None)
    return best if best and shared(best) else None
