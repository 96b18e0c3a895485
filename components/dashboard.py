"""Puts the pages, their panels and the routes together as one Dash app."""

from urllib.parse import quote

from dash import Dash

from wattline.analysis.units import PAGE_ENERGY_UNIT
from wattline.components import (
    ASSETS,
    actions,
    following,
    formats_page,
    html_report,
    live_page,
    reading_card,
    reading_page,
    run_page,
    share_dialog,
    shell,
    side_panel,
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
PANELS = (
    *(shell, actions, workspace, run_page, timeline_panel, side_panel),
    *(strip, share_dialog, live_page, reading_page, reading_card),
    *(following, formats_page, html_report),
)


def create_dashboard(site: Site) -> Dash:
    """Returns the app for a site. Its `server` is the Flask app, with the API and the guards."""
    # Inline, since browsers fetch the icon again whenever a zoom changes the address.
    icon = "data:image/svg+xml," + quote((ASSETS / "icon.svg").read_bytes())
    app = Dash(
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
        hooks={"callback_resolved": "wattline.reportFailure"},  # in assets/base.js
    )
    app.layout = shell.layout()
    for panel in PANELS:
        panel.register(app)
    install(app.server, site)
    app.server.teardown_request(lambda _error: PAGE_ENERGY_UNIT.set(None))
    exports.install(app.server)
    app.server.config["SCRIPT_HASHES"] = app.csp_hashes()
    return app
