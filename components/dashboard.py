"""Puts the pages, their panels and the routes together as one Dash app."""

import re
from urllib.parse import quote

from dash import Dash

from wattline.components import (
    ASSETS,
    actions,
    energy_panel,
    energy_unit,
    findings_panel,
    formats_page,
    html_report,
    live_page,
    pulse,
    reading_card,
    reading_page,
    run_page,
    share_dialog,
    shared_answers,
    shell,
    timeline_panel,
)
from wattline.components.tabs import strip
from wattline.components.workspace import exports
from wattline.components.workspace import page as workspace
from wattline.server.routes import install
from wattline.server.site import Site

INDEX = """<!DOCTYPE html>
<html lang="en">
<head>{%metas%}<title>{%title%}</title><link rel="icon" href="ICON">{%css%}</head>
<body>{%app_entry%}<footer>{%config%}{%scripts%}{%renderer%}</footer></body>
</html>"""
UNUSED_SCRIPT = re.compile("/_dash-component-suites/dash/(dcc|dash_table)/")
PANELS = (
    *(shell, actions, workspace, run_page, timeline_panel, energy_panel, findings_panel),
    *(strip, share_dialog, live_page, reading_page, reading_card),
)


class _LeanDash(Dash):
    def interpolate_index(self, scripts: str = "", **parts: str) -> str:  # type: ignore[override]
        """Leaves out the scripts of Dash's controls and tables, which no page uses."""
        used = [tag for tag in scripts.split("\n") if not UNUSED_SCRIPT.search(tag)]
        page: str = super().interpolate_index(scripts="\n".join(used), **parts)  # type: ignore[no-untyped-call]
        return page


def create_dashboard(site: Site) -> Dash:
    # Inline, since browsers fetch the icon again whenever a zoom changes the address.
    icon = "data:image/svg+xml," + quote((ASSETS / "icon.svg").read_bytes())
    app = _LeanDash(
        __name__,
        title="Wattline",
        update_title="",
        assets_folder=str(ASSETS),
        index_string=INDEX.replace("ICON", icon),
        requests_pathname_prefix=site.prefix,
        routes_pathname_prefix="/",
        suppress_callback_exceptions=True,
        add_log_handler=False,
        on_error=shell.on_error,
    )
    app.layout = shell.layout()
    for panel in PANELS:
        panel.register(app)
    install(app.server, site)
    energy_unit.install(app.server)
    shared_answers.install(app.server)
    pulse.install(app.server)
    formats_page.install(app.server)
    exports.install(app.server)
    html_report.install(app.server)
    app.server.config["SCRIPT_HASHES"] = app.csp_hashes()
    return app
