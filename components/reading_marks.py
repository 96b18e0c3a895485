"""The marks that say where a figure rests on a guess about a log, and lead to its card."""

from wattline.analysis.timeline import Metric
from wattline.components.chart.view import view_link
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, badge, link
from wattline.data_loaders.mapping.reading import LineReading, NumberReading

GUESSED = "The log does not say whether this is train or eval."
UNCHECKED = "Nobody has confirmed that this log is read right."


def place_of(line: LineReading, number: NumberReading | None = None) -> str:
    """Return what the address and the forms call a line of the card, or one of its numbers."""
    return f"{line.id}.{line.part_code}" + (f".{number.index}" if number else "")


def card_link(path: str, place: str | None = None) -> str:
    """Return a link that shows a log's card, with the editor of one place open."""
    return view_link(check=path, edit=place)


def series_link(metric: Metric) -> str:
    return card_link(metric.placement.source.name, place_of(*metric.meaning.origins[0]))


def guess_badge(shown: RunInView, metric: Metric) -> Node:
    """Return the mark of a curve that is read by a guess. For the owner it leads to the card."""
    if not (metric.meaning.is_unchecked or metric.split_guessed):
        return None
    is_unchecked = metric.meaning.is_unchecked
    text, title = ("unchecked", UNCHECKED) if is_unchecked else ("split guessed", GUESSED)
    if not shown.editable:
        return badge(text, "caution", title)
    href = card_link(metric.placement.source.name)
    return link(text, href, className="badge caution", title=title)
