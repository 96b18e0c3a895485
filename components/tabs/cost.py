"""The Cost tab: energy per unit of work, energy to reach a target, and money and CO2."""

from dash import html

from wattline.analysis import units
from wattline.analysis.energy.cost import Tariff, given_rates, job_bill, reach, unit_costs
from wattline.analysis.scores.ranking import pick_metric
from wattline.analysis.scores.trainings import separate_trainings
from wattline.analysis.timeline import Metric
from wattline.analysis.units import DASH, format_value
from wattline.components.actions import Form, action
from wattline.components.chart.rows import row_titles
from wattline.components.run_in_view import RunInView
from wattline.components.widgets import Node, button, field, form, hint, slot, table
from wattline.server.site import current_site
from wattline.store.errors import DamagedError, StoreError
from wattline.store.state.tariff import read_tariff, write_tariff


def cost_tab(shown: RunInView) -> list[Node]:
    parts = _units_section(shown), _target_section(shown), _bill_section(shown, shown.tariff)
    return [html.Div([html.Div(part, className="stack") for part in parts], className="thirds")]


def _units_section(shown: RunInView) -> list[Node]:
    rows = []
    for cost in unit_costs(shown.timeline, shown.correction):
        count, work = units.work_per_figure(cost.per, cost.energy_j)
        name = f"Per {work}" + " (guessed)" * cost.guessed
        rows.append([[name, hint(cost.basis)], units.format_energy(count * cost.energy_j)])
    missing = hint("This needs power readings that line up with counted steps, samples or tokens.")
    costs = table("Unit costs", ["Work", "Energy"], rows) if rows else missing
    return [html.H2("Energy per unit of work"), costs]


def _target_section(shown: RunInView) -> list[Node]:
    timeline, title = shown.timeline, html.H2("Cost to reach a target")
    rows = {metric.row for metric in timeline.metrics if metric.direction}
    rated = {row: name for row, name in row_titles(timeline).items() if row in rows}
    metric = pick_metric(timeline, shown.query.text("metric")) or timeline.headline
    if metric is None or metric.row not in rated or (best := metric.best()) is None:
        return [title, hint("This needs a log with a loss or a score.")]
    target = shown.query.number("target")
    box = field("Target", "target", target, kind="number", placeholder=format_value(best.value))
    fields = [field("Metric", "metric", metric.row, options=rated), box]
    controls = slot("target-controls", "fields", fields, data_controls="")
    return [title, controls, _reached(shown, metric, best.value if target is None else target)]


def _reached(shown: RunInView, metric: Metric, target: float) -> Node:
    name = metric.label[0].upper() + metric.label[1:]
    if (reached := reach(shown.timeline, metric, target)) is None:
        return html.P(f"{name} never reached {format_value(target)}.")
    energy: Node = units.format_watt_hours(reached.energy_j)
    if reached.energy_j is None:
        energy = [DASH, html.Small("no power readings line up with this log")]
    header = [name, shown.link_to(f"reached {format_value(reached.value)}", reached.at)]
    step = [] if reached.step is None else [["Step", units.format_count(reached.step)]]
    rows = [*step, ["Time", units.format_duration(reached.seconds)], ["GPU energy", energy]]
    scope = "These count from the job's start, and not from that of the training."
    note = hint(scope) if separate_trainings(shown.timeline) else None
    return html.Div([table("To reach the target", header, rows), note], className="stack")


def _bill_section(shown: RunInView, tariff: Tariff) -> list[Node]:
    rows = list(job_bill(shown.timeline, tariff).written(tariff).items())
    header = [shown.scope.capitalize(), f"At {tariff.describe()}"]
    unset = None if shown.editable else hint("No price or grid intensity has been set.")
    amounts = table("Money and CO2", header, rows) if rows else unset
    return [html.H2("Money and CO₂"), amounts, *(rates_form() if shown.editable else [])]


def rates_form() -> list[Node]:
    try:
        tariff = read_tariff(current_site().library.data_dir)
    except DamagedError as error:
        return [hint(str(error))]
    fields = [
        field("Price per kWh", "price", tariff.price_per_kwh, "short", kind="number", min=0),
        field("Currency", "currency", tariff.currency, "short", maxLength=8),
        field("g CO₂ per kWh", "grid", tariff.grid_g_per_kwh, "short", kind="number", min=0),
        field("PUE", "pue", tariff.pue, "short", kind="number", min=1, placeholder="1"),
        button("Save"),
    ]
    about = "These apply to every run, and to the energy that was measured."
    return [form("tariff", fields, "fields"), hint(about)]


@action("tariff")
def _set_tariff(submitted: Form) -> None:
    price, grid, pue = map(submitted.number, ("price", "grid", "pue"))
    try:
        tariff = given_rates(price, submitted.text("currency").strip() or None, grid, pue)
    except ValueError as error:
        raise StoreError(str(error)) from error
    write_tariff(current_site().library.data_dir, tariff)
