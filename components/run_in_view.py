"""The argument of every run-page panel: the run, the view, and results computed from them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from dash import Dash, Input, Output, State

from wattline.analysis.energy.sensor import CorrectedEnergy, Correction, NoCorrection, correct
from wattline.analysis.findings import Finding, find
from wattline.analysis.gpus.summed import SummedReadings
from wattline.analysis.kinds import Kind
from wattline.analysis.timeline import TiedSources, Timeline
from wattline.analysis.units import format_count, format_moment
from wattline.columns.column import ColumnFolder
from wattline.columns.curve import Curve
from wattline.components.chart.axes import Axis
from wattline.components.chart.rows import shown_rows
from wattline.components.chart.view import Query, View, use_energy_unit, zoom_link
from wattline.components.widgets import Node, link
from wattline.server.access import LIVE_ID, is_owner, may_read_files, open_run
from wattline.server.site import current_site
from wattline.store.cache.views import ViewCache
from wattline.store.library import OpenedRun, summed_curve

REUSE_S = 15  # how long the findings and the sensor correction of a growing run are reused
FRESH_S = 5  # how long a growing run's panels are reused; some say how long ago something was

T = TypeVar("T")
PanelT = TypeVar("PanelT", bound=Callable[["RunInView"], Any])


@dataclass(frozen=True)
class RunInView:
    """One run as one page shows it. Every panel of the run page is a function of this.

    `timeline` has the run's data, `view` what the chart shows, and `query` the rest of the address.
    `editable` says whether to offer forms. `view_cache` is None where there is no server.
    """

    run_id: str
    opened: OpenedRun
    query: Query
    view: View
    editable: bool = False
    view_cache: ViewCache | None = None

    @classmethod
    def open(
        cls, run_id: str, query: str | None, editable: bool = False, recent: bool = False
    ) -> "RunInView":
        """Opens a run in a callback or a route, and refuses a visitor who may not see it.

        `query` is the address's. With `recent`, a growing run may lack its last half second.
        """
        use_energy_unit(query)
        view = View.parse(query)
        opened = open_run(run_id, view.gpus, recent)
        editable = bool(editable) and is_owner() and run_id != LIVE_ID
        return cls(run_id, opened, Query(query), view, editable, current_site().library.view_cache)

    @property
    def timeline(self) -> Timeline:
        return self.opened.timeline

    @cached_property
    def rows(self) -> list[str]:
        """The chart's rows in this view."""
        return shown_rows(self.timeline, self.view)

    @cached_property
    def window(self) -> tuple[float, float] | None:
        """The part of the timeline in view, or None if that is the job."""
        return self.window_of(None)

    def window_of(self, group: TiedSources | None) -> tuple[float, float] | None:
        """Returns the part of the timeline in view for one group of sources.

        On the step axis, or when stretched, each unaligned group shows a different part.
        """
        if (placed := self._placed) is None:
            return None
        axis, start, end = placed
        whole = start <= axis.span[0] and end >= axis.span[1]
        # A view of all the logs is wider than the job, and has figures of its own.
        whole &= axis.span == axis.extent or (start, end) == axis.span
        return None if whole else axis.window(start, end, group)

    @cached_property
    def _placed(self) -> tuple[Axis, float, float] | None:
        return self.view.place(self.timeline)

    @cached_property
    def correction(self) -> Correction | NoCorrection:
        return self._shared("correction", lambda: correct(self.timeline))

    def corrected(self, span: tuple[float, float]) -> dict[Kind, CorrectedEnergy] | None:
        """Returns each phase kind's corrected energy in a span, or None with no correction."""
        timeline, correction = self.timeline, self.correction
        if not isinstance(correction, Correction):
            return None
        if span != timeline.span:
            return correction.by_kind(timeline, *span)
        key = "corrected", self.opened.revision, correction
        return self._shared(key, lambda: correction.by_kind(timeline, *span))

    @cached_property
    def findings(self) -> list[Finding]:
        correction = self.correction
        key = "findings", self.view.energy_unit
        return self._shared(key, lambda: find(self.timeline, correction))

    @property
    def scope(self) -> str:
        """The name for all of the run: "the job" if the logs hold more than that.

        With GPUs ticked by hand, the figures are no longer the job's.
        """
        if self.view.gpus:
            return "your selection"
        return "the job" if self.timeline.narrowed else "whole run"

    def summed(self, quantity: str) -> Curve | None:
        """Returns a quantity such as `power_w`, summed over the run's chosen GPUs."""
        if self.view_cache is not None:
            return summed_curve(current_site().library.tables, self.opened, quantity)
        total = SummedReadings(ColumnFolder())
        total.update([gpu for gpu in self.timeline.gpus if gpu.curves(quantity)], quantity)
        return total.curve

    def _shared(self, what: object, compute: Callable[[], T]) -> T:
        """Computes a result that holds for the whole run, once for all its viewers."""
        run = self.opened.run
        if self.view_cache is None:
            return compute()
        version = (run, time.time() // REUSE_S) if run.growing else self.opened.revision
        key = what, self.run_id, version, self.view.gpus
        return self.view_cache.shared(key, compute, lasting=not run.growing)

    def moment(self, at: float) -> str:
        """Writes a position on the timeline as a time, a sample or a step."""
        if self.timeline.timed:
            about = "about " if self.timeline.groups[0].estimated_clock else ""
            return about + format_moment(at)
        if self.timeline.alignment.unit == "samples":
            return f"sample {format_count(round(at))}"
        return f"{Axis(self.timeline, 'step').step_name} {format_count(at)}"

    def link_to(self, label: Node, start: float, end: float | None = None, **more: object) -> Node:
        return link(label, zoom_link(self.timeline, start, end, **more))


def panel(app: Dash, slots: list[str], *triggers: str) -> Callable[[PanelT], PanelT]:
    """Registers a function from a RunInView to the children of `slots`, one result for each slot.

    It is called when the page opens, and again when one of the signals `triggers` changes.
    components/shell.py lists the signals. Viewers of a growing run who have the same rights and
    the same address share one call.
    """

    def add(render: PanelT) -> PanelT:
        def fill(query: str, run_id: str, editable: bool, _triggers: list[object]) -> list[Node]:
            shown = RunInView.open(run_id, query, editable, recent=True)
            if shown.opened.run.growing:
                rights = shown.editable, is_owner(), may_read_files(run_id)
                key = slots, run_id, shown.opened.revision, time.time() // FRESH_S, query, rights
                filled = current_site().library.view_cache.shared(key, lambda: render(shown))
            else:
                filled = render(shown)
            return list(filled) if len(slots) > 1 else [filled]

        app.callback(
            output=[Output(name, "children") for name in slots],
            inputs={
                "query": State("query", "data"),
                "run_id": State("run-id", "data"),
                "editable": State("editable", "data"),
                "_triggers": [Input(name, "data") for name in triggers],
            },
        )(fill)
        return render

    return add
