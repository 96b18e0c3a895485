"""The dashboard. `python app.py [FILE...]` serves it, as `wattline` does."""

import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from dash import Dash

from components import (
    actions,
    compare_page,
    energy_panel,
    findings_panel,
    html_report,
    live_page,
    pulse,
    run_page,
    runs_page,
    share_dialog,
    shell,
    timeline_panel,
)
from components.tabs import strip
from server.serving import run_server
from server.settings import Settings
from server.site import Site, install

ASSETS = Path(__file__).parent / "assets"
INDEX = """<!DOCTYPE html>
<html lang="en">
<head>{%metas%}<title>{%title%}</title><link rel="icon" href="ICON">{%css%}</head>
<body>{%app_entry%}<footer>{%config%}{%scripts%}{%renderer%}</footer></body>
</html>"""
PANELS = (
    *(shell, actions, runs_page, run_page, timeline_panel, energy_panel, findings_panel),
    *(strip, share_dialog, compare_page, live_page),
)


def create_app(settings: Settings) -> Dash:
    """The app alone. `serve` also starts the work that goes on between requests."""
    return _dashboard(Site(settings))


def _dashboard(site: Site) -> Dash:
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
    )
    app.layout = shell.layout()
    for panel in PANELS:
        panel.register(app)
    install(app.server, site)
    pulse.install(app.server)
    html_report.install(app.server)
    app.server.config["SCRIPT_HASHES"] = app.csp_hashes()
    return app


def serve(site: Site, first_page: Callable[[], str]) -> None:
    run_server(_dashboard(site).server, site, first_page())


if __name__ == "__main__":
    import cli

    cli.main(["serve", *sys.argv[1:]], prog_name="python app.py")
