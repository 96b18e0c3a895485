"""Shows a run's status, and the notifications that could not be delivered."""

from dash import html

from wattline.analysis.forecast import Forecast
from wattline.analysis.job.status import RunStatus
from wattline.components.actions import Form, action
from wattline.components.widgets import Node, action_button, badge, banner
from wattline.reports.figures import forecast_figures
from wattline.server.site import current_site
from wattline.store.state.tariff import usable_tariff

STYLES = {"running": "live", "silent": "caution", "failed": "alarm"}


def status_badge(status: RunStatus) -> Node:
    """Returns a badge such as "Failed", or None if the logs do not say how the run ended."""
    if not status.is_stated:
        return None
    label = "Live" if status.state == "running" else status.label
    style = "caution" if status.cut_off else STYLES.get(status.state, "")
    return badge(label, style, status.explanation)


def forecast_note(forecast: Forecast) -> Node:
    """Returns a running job's forecast for a list: one line, which opens to all of it."""
    tariff = usable_tariff(current_site().library.data_dir)
    (_, share, length), *others = forecast_figures(forecast, tariff)
    lines = [length, *(f"{label}: {value} ({ends})" for label, value, ends in others)]
    summary = html.Summary(f"{share}, {others[0][1]} left")
    return html.Details([summary, *map(html.Div, lines)], className="forecast")


def delivery_banners() -> list[Node]:
    notifications = current_site().notifications
    texts = notifications.notifier.failures() if notifications else []
    return [banner(text, action_button("dismiss-delivery", "Dismiss")) for text in texts]


@action("dismiss-delivery")
def _dismiss(_form: Form) -> None:
    if notifications := current_site().notifications:
        notifications.notifier.dismiss_failures()
