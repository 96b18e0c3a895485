"""`wattline runs --html`: draws a folder's runs as the dashboard would, with no server."""

import tempfile
from pathlib import Path
from threading import TIMEOUT_MAX
from urllib.parse import urlencode

from flask import g

from wattline.components.chart.view import use_energy_unit
from wattline.components.dashboard import create_dashboard
from wattline.components.workspace.offline_report import offline_report
from wattline.components.workspace.state import Workspace
from wattline.data_loaders.limits import Limits
from wattline.reports.sweep import Sweep
from wattline.server.access import Visitor
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.incoming.folder_import import Answers, FolderImport
from wattline.store.options.given import ChoicesByGlob
from wattline.store.options.layout import Layout
from wattline.store.paths.one_run import folder_of
from wattline.store.state.tariff import write_tariff


def runs_page(
    folder: Path, choices: ChoicesByGlob, limits: Limits, layout: Layout, sweep: Sweep
) -> str:
    """Return the offline page, ranked, grouped and priced as `sweep` is.

    The page's parts draw stored runs, so the runs are stored in a temporary data folder.
    """
    grouping = {"by": sweep.group_by or (), "group": "config" if sweep.group_by is None else "none"}
    query = urlencode(grouping | {"metric": sweep.ranking.row if sweep.ranking else ""}, doseq=True)
    with tempfile.TemporaryDirectory(prefix="wattline-", ignore_cleanup_errors=True) as temporary:
        site = Site(Settings(data_dir=Path(temporary, "data"), limits=limits))
        write_tariff(site.library.data_dir, sweep.tariff)
        found = folder_of([folder], choices, limits, Path(temporary))
        found.classify_files()
        planned = FolderImport(site.library.runs, found, Answers(layout or None))
        run_ids = planned.store("html", copy_to=Path(temporary))
        counts = {run.name: run.counts for run in sweep.runs if run.counts is not None}
        for run_id, name in zip(run_ids, found.names(planned.found), strict=True):
            if name in counts:
                with site.library.runs.edit(run_id) as run:
                    run.counts = counts[name]
        with create_dashboard(site).server.test_request_context():
            g.visitor = Visitor(owner=True)
            use_energy_unit(query)
            site.catalog.listing(wait_s=TIMEOUT_MAX)
            return offline_report(Workspace(run_ids, query))
