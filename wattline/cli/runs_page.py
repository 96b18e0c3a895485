"""`wattline runs --html`: draws a folder's runs as the dashboard would, with no server."""

from collections.abc import Callable
from pathlib import Path
from threading import TIMEOUT_MAX
from urllib.parse import urlencode

from flask import g

from wattline.analysis.files.option_use import OptionUse, option_use
from wattline.components.chart.view import use_energy_unit
from wattline.components.dashboard import create_dashboard
from wattline.components.workspace.exports import offline_report
from wattline.components.workspace.state import Workspace
from wattline.reports.sweep import NamedSummary, Sweep
from wattline.server.access import Visitor
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.incoming.folder_import import FolderImport
from wattline.store.options.given import Answers
from wattline.store.paths.one_run import folder_of, refuse_unused
from wattline.store.state.tariff import write_tariff


class RunsPage:
    """The page's parts draw stored runs, so this stores them in the temporary folder `scratch`."""

    def __init__(self, scratch: Path, answers: Answers) -> None:
        self._scratch, self._answers = scratch, answers
        self._site = Site(Settings(data_dir=scratch / "data", answers=answers))

    def read(
        self, folder: Path, progress: Callable[[int, int], object], tell: Callable[..., object]
    ) -> list[NamedSummary]:
        """Do as `summarize_folder` does, but keep what was parsed for `draw`."""
        library, choices, named = self._site.library, self._answers.by_glob, list[NamedSummary]()
        found = folder_of([folder], self._answers, self._scratch)
        found.classify_files()
        planned = FolderImport(library.runs, found, self._answers)
        tell(planned.found, planned.left_out)
        uses = [(name, OptionUse(set(), [], [])) for name in found.files]
        run_ids, names = planned.store("html", self._scratch), found.names(planned.found)
        for run, run_id, name in zip(planned.found, run_ids, names, strict=True):
            [it] = self._site.catalog.listing(TIMEOUT_MAX, [run_id])
            named.append(NamedSummary(name, it.summary, it.problem, run_id))
            sources = library.open(run_id).timeline.sources if it.summary and choices else []
            uses += [(run.origins[source.name], option_use(source)) for source in sources]
            progress(len(named), len(planned.found))
        refuse_unused(choices, uses)
        return named

    def draw(self, sweep: Sweep) -> str:
        """Return the offline page of the runs that were read, ranked and priced as `sweep` is."""
        site, by = self._site, sweep.group_by
        view = {"by": by or (), "group": "config" if by is None else "none"}
        query = urlencode(view | {"metric": sweep.ranking.row if sweep.ranking else ""}, doseq=True)
        write_tariff(site.library.data_dir, sweep.tariff)
        for run in (run for run in sweep.runs if run.counts is not None):
            with site.library.runs.edit(run.id) as stored:
                stored.counts = run.counts
        with create_dashboard(site).server.test_request_context():
            g.visitor = Visitor(owner=True)
            use_energy_unit(query)
            site.catalog.listing(wait_s=TIMEOUT_MAX)
            return offline_report(Workspace([run.id for run in sweep.runs], query))
