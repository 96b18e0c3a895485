"""Works out from the address which runs the workspace shows, and how they are grouped."""

import zlib
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import takewhile

from wattline.analysis.energy.cost import Tariff
from wattline.analysis.scores.settings import GPU_MODEL, POWER_LIMIT, natural_order
from wattline.components.chart.palette import line_color
from wattline.components.chart.view import Query
from wattline.components.workspace.filters import RunFilter
from wattline.reports.compare import FEW_RUNS, MAX_RUNS
from wattline.reports.sweep import NamedSummary, RunGroup, Sweep, SweepRun
from wattline.server.access import is_owner, require_owner, require_view
from wattline.server.site import current_site
from wattline.store.cache.tables import cache_key
from wattline.store.catalog import ListedRun
from wattline.store.runs.stored_run import DEFAULT_PROJECT
from wattline.store.state.tariff import usable_tariff

MAX_DRAWN_RUNS = 300
COLORS_IN_A_CROWD = 8
GREY = "#8e99ad"


class Workspace:
    """The runs in view: those of `run_ids`, or else of the query's `project`, or else all.

    `path` is the page's: a comparison and a shared link always have plots, and the list has them
    if its runs look like a sweep. `listed` spares looking the runs up.
    """

    def __init__(
        self,
        run_ids: Sequence[str] | None,
        query: str | None,
        path: str | None = None,
        listed: Sequence[ListedRun] | None = None,
    ) -> None:
        site, (page, _, rest) = current_site(), (path or "").partition("/")
        self.link_secret = rest if page == "s" else None
        if (link := site.links.find(rest) if page == "s" else None) and link.project:
            run_ids = link.run_ids  # they may have changed since the page was opened
        if run_ids is None:
            require_owner()
        for run_id in run_ids or ():
            require_view(run_id)
        self.run_ids, self.query_text, self.query = run_ids, query or "", Query(query)
        self.project = self.query.text("project") if run_ids is None else ""
        self.comparing = page == "compare" or run_ids is not None
        self.editable = is_owner() and self.link_secret is None
        self.tariff = usable_tariff(site.library.data_dir)
        ids = site.catalog.ids_in(self.project or None) if run_ids is None else run_ids
        self.listed = {it.id: it for it in listed or site.catalog.listing(ids=ids)}
        self.everything = [self.listed[it] for it in run_ids or self.listed if it in self.listed]
        self.pending = sum(it.pending for it in self.everything)
        self.several_projects = len({it.project for it in self.everything} - {""}) > 1
        asks_for_runs = run_ids is not None or any(map(self.query.text, ("q", "run", "list")))
        self.lists_projects = self.several_projects and not asks_for_runs  # with a row for each

    @cached_property
    def _found(self) -> list[ListedRun]:
        return list(filter(RunFilter(self.query.text("q")).passes, self.everything))

    @cached_property
    def mixed(self) -> bool:
        """Whether runs of several projects are in view, though nobody ticked them together."""
        in_view = {listed.project for listed in self._found} - {""}
        return self.run_ids is None and self.several_projects and len(in_view) != 1

    @cached_property
    def comparable(self) -> bool:
        """Whether a verdict may be given: the runs were ticked, or are of one named project."""
        loose = any(listed.project == DEFAULT_PROJECT for listed in self._found)
        return self.run_ids is not None or not (self.mixed or loose)

    @cached_property
    def data_key(self) -> str:
        """A key that changes whenever anything about these runs does."""
        return cache_key(self.tariff, [listed.version for listed in self.everything])

    def _ranked(self) -> Sweep:
        wanted = RunFilter(self.query.text("q"))
        named = [listed.named for listed in self._found]
        sweep = _ranked_by(named, self.query.text("metric"), self.tariff)
        if wanted.on_figures:
            kept = {run.id for run in sweep.runs if wanted.figures_pass(run)}
            metric = sweep.ranking.row if sweep.ranking else ""
            sweep = _ranked_by([each for each in named if each.id in kept], metric, self.tariff)
        return sweep

    @cached_property
    def sweep(self) -> Sweep:
        # The table and the curves share one ranking, and each regroups its own copy of it.
        key = "sweep", self.data_key, self.query.text("q"), self.query.text("metric")
        sweep = copy(current_site().library.view_cache.shared(key, self._ranked))
        held = {key for run in sweep.runs for key in self.query.texts("by") if key in run.settings}
        how = "none" if self.mixed else self.query.text("group")
        if not self.mixed and (keys := [key for key in self.query.texts("by") if key in held]):
            sweep.regroup(keys)
        elif how == "none" or not (how == "config" or _has_seeds(sweep)):
            sweep.regroup(())
        return sweep

    @property
    def plain(self) -> bool:
        """Whether there are so few runs that the list needs no controls, or they do not compare."""
        return self.mixed or (not self.comparing and len(self.everything) <= FEW_RUNS)

    @cached_property
    def setting_keys(self) -> list[str]:
        """The settings that differ, then seeds and paths, then the GPU's model and power limit."""
        sweep = self.sweep
        hardware = [k for k in (GPU_MODEL, POWER_LIMIT) if any(k in r.settings for r in sweep.runs)]
        return list(dict.fromkeys([*sweep.keys, *sweep.bookkeeping, *hardware]))

    def all_are(self, mark: str) -> bool:
        return 0 < self.sweep.marked[mark] == len(self.sweep.read)

    @cached_property
    def analysed(self) -> bool:
        """Whether the plots and the curves are shown."""
        runs = self.sweep.read
        if self.comparing or not (self.comparable and FEW_RUNS < len(runs) <= MAX_DRAWN_RUNS):
            return self.comparing and not self.mixed and bool(runs)
        figure = "best" if self.sweep.ranking else "energy_j"  # a study may log only power
        alike = sum(bool(it.config) and run.figures[figure] is not None for run, it in runs.items())
        return bool(self.sweep.keys) and alike >= 0.7 * len(self.sweep.runs)

    @property
    def judged(self) -> bool:
        """Whether the page gives a verdict."""
        return self.analysed and self.comparable and bool(self.comparing or self.sweep.ranking)

    @cached_property
    def color_numbers(self) -> dict[RunGroup, int]:
        """The groups that have a colour of their own: all, or in a crowd the best few."""
        groups = self.sweep.groups
        if len(groups) > MAX_RUNS:
            groups = self.sweep.best_first[:COLORS_IN_A_CROWD]
        else:
            groups = sorted(groups, key=lambda group: natural_order(group.label))
        return {group: number for number, group in enumerate(groups)}

    def color(self, group: RunGroup) -> str:
        return line_color(self.color_numbers[group]) if group in self.color_numbers else GREY

    @cached_property
    def group_of(self) -> dict[SweepRun, RunGroup]:
        return {run: group for group in self.sweep.groups for run in group.runs}

    @cached_property
    def common_folder(self) -> str:
        """The folder that starts the runs' names, which the page says only once."""
        # One that was recorded, or that the user has renamed, does not lengthen the others' names.
        names = [it.name for it in self._found if it.run and it.name.endswith(it.run.origin or "")]
        folders = [name.split("/")[:-1] for name in names if "/" in name and not self.plain]
        levels = takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
        return "".join(f"{names[0]}/" for names in levels)

    def short(self, name: str) -> str:
        return name.removeprefix(self.common_folder)

    def run_url(self, run_id: str) -> str:
        page = f"s/{self.link_secret}?only=" if self.link_secret else "runs/"
        return current_site().url(page + run_id)


def group_id(group: RunGroup) -> str:
    """Returns a short name for the address, the same for the same settings."""
    return f"{zlib.crc32(ascii(sorted(group.settings.items())).encode()):08x}"


def _ranked_by(named: list[NamedSummary], metric: str, tariff: Tariff) -> Sweep:
    try:
        return Sweep(named, metric, tariff=tariff)
    except ValueError:  # the address names a metric that these runs lack
        return Sweep(named, tariff=tariff)


def _has_seeds(sweep: Sweep) -> bool:
    """Whether most of the runs repeat a few configurations, so that grouping is the default."""
    repeated = [len(group.runs) for group in sweep.configurations if len(group.runs) > 1]
    return len(repeated) > 1 and 3 * sum(repeated) >= 2 * len(sweep.runs)
