"""The dashboard. `python app.py [FILE...]` serves it, as `wattline` does."""

import sys
import threading
from collections.abc import Sequence
from pathlib import Path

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
from store.paths import ChoicesByGlob, store_paths

INDEX = """<!DOCTYPE html>
<html lang="en">
<head>{%metas%}<title>{%title%}</title><link rel="icon" href="ASSETS/icon.svg">{%css%}</head>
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
    app = Dash(
        __name__,
        title="Wattline",
        update_title="",
        assets_folder=str(Path(__file__).parent / "assets"),
        index_string=INDEX.replace("ASSETS", site.url("assets")),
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


def serve(
    settings: Settings, paths: Sequence[Path] = (), choices: ChoicesByGlob | None = None
) -> None:
    site, page = Site(settings), ""
    if paths:
        run = store_paths(site.library.runs, paths, choices or {})
        page = f"runs/{run.id}"
        threading.Thread(target=site.library.progress, args=(run.id, 0), daemon=True).start()
    run_server(_dashboard(site).server, site, page)


if __name__ == "__main__":
    import cli

    cli.main(["serve", *sys.argv[1:]], prog_name="python app.py")
