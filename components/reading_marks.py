"""The marks that say where a figure rests on a guess about a log, and lead to its card."""

from wattline.analysis.metrics.names import spelled
from wattline.analysis.timeline import Metric
from wattline.components.chart.view import view_link
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, badge, link

GUESSED = "The log does not say whether this is train or eval."


def series_link(metric: Metric) -> str:
    return view_link(tab="files")


def guess_badge(shown: RunInView, metric: Metric, text: str = "split guessed") -> Node:
    """Return the mark of a guessed split. For the owner it links to the form that settles it."""
    if not metric.split_guessed:
        return None
    if not shown.editable:
        return badge(text, "caution", GUESSED)
    return link(text, series_link(metric), className="badge caution", title=GUESSED)


def guess_key(shown: RunInView) -> Node:
    """Return the legend's mark for the guessed split that matters most, if there is one."""
    guessed = [metric for metric in shown.timeline.metrics if metric.split_guessed]
    if not guessed:
        return None
    first = min(guessed, key=lambda metric: metric is not shown.timeline.headline)
    more = f" and {len(guessed) - 1:,} more" if len(guessed) > 1 else ""
    return guess_badge(shown, first, f"split guessed: {spelled(first.id.name)[:20]}{more}")
