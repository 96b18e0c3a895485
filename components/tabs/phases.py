"""The Phases tab: each named phase, and whether it counts as train, eval or other."""

from dash import html

from wattline.analysis.energy.sensor import too_short
from wattline.analysis.kinds import KINDS, kind_of
from wattline.analysis.units import format_count, format_duration, format_energy, format_power
from wattline.components.actions import Form, action
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, badge, form, hint, select, swatch, table
from wattline.server.access import edit_run
from wattline.store.errors import StoreError

PAGE_ROWS = 20
HEADER = ("Phase", "Kind", "Count", "Time", "Each", "Energy as read", "Power")


def phases_tab(shown: RunInView) -> list[Node]:
    timeline = shown.timeline
    short = too_short(timeline, shown.correction)
    several = len({phase.source for group in timeline.groups for phase in group.phases}) > 1
    page, pager = shown.page(timeline.by_name(), PAGE_ROWS)
    rows = []
    for phase, usage in page:
        name: list[Node] = [phase.name, html.Small(phase.source) if several else None]
        if phase.inferred:
            name.append(badge("estimated" if phase.estimated else "inferred"))
        if len(phase.unclosed) and not phase.inferred:
            state = "under way" if shown.opened.run.growing else "never ended"
            name.append(badge(state, "caution"))
        if phase.name in short and usage.energy_j is not None:
            name.append(badge("too short to resolve"))
        each_s = None if usage.seconds is None else usage.seconds / usage.count
        figures = [format_count(usage.count), *map(format_duration, (usage.seconds, each_s))]
        figures += [format_energy(usage.energy_j), format_power(usage.power_w)]
        rows.append([name, _kind(shown, phase.name, phase.kind), *figures])
    notes = ["Phases can be nested, so these rows do not add up to the run's total."]
    if short:
        notes.append(
            " The power sensor is too slow for very short phases, so their energy includes some "
            "from the phases around them."
        )
    return [html.Div(table("Phases", HEADER, rows, 2), className="phases"), pager, hint(*notes)]


def _kind(shown: RunInView, name: str, kind: str) -> Node:
    if not shown.editable:
        return [swatch(kind), kind.capitalize()]
    options: dict[str, str] = {each: each.capitalize() for each in KINDS}
    picker = select("kind", options, kind, aria_label=f"Kind of {name}", data_submit="")
    return form("kind", [swatch(kind), picker], "inline", run=shown.run_id, phase=name)


@action("kind")
def _set_kind(submitted: Form) -> None:
    name = submitted.text("phase")
    if (kind := next((kind for kind in KINDS if kind == submitted.text("kind")), None)) is None:
        raise StoreError("A phase's kind is train, eval or other.")
    with edit_run(submitted.text("run")) as run:
        run.kinds[name] = kind
        if kind == kind_of(name):
            del run.kinds[name]
