"""The one unit of energy on a page. The address holds it, as `unit=J`; the default is Wh."""

from flask import Flask, request

from wattline.analysis.units import PAGE_ENERGY_UNIT
from wattline.components.widgets import Node, button

DRAWING_PATHS = ("/_dash-update-component", "/report.html")


def unit_button() -> Node:
    """Returns the switch. The stylesheet writes the unit in use on it."""
    label = "Switch energy between watt-hours and joules"
    return button("", "quiet unit", data_command="unit", aria_label=label, title=label)


def install(server: Flask) -> None:
    @server.before_request
    def choose_unit() -> None:
        if request.path.endswith(DRAWING_PATHS):
            PAGE_ENERGY_UNIT.set("J" if request.args.get("unit") == "J" else "Wh")

    @server.teardown_request
    def forget_unit(_error: BaseException | None) -> None:
        PAGE_ENERGY_UNIT.set(None)
