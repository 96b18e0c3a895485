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
from wattline.components.chart.view import Query, View, zoom_link
from wattline.components.widgets import Node, link
from wattline.server.access import LIVE_ID, is_owner, open_run
from wattline.server.site import current_site
from wattline.store.library import OpenedRun
from wattline.store.sums import summed_curve
from wattline.store.view_cache import ViewCache

REUSE_S = 15  # how long the findings and the sensor correction of a growing run are reused

T = TypeVar("T")
PanelT = TypeVar("PanelT", bound=Callable[["RunInView"], Any])


@dataclass(frozen=True)
class RunInView:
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
        return self._remember("correction", lambda: correct(self.timeline))

    def corrected(self, span: tuple[float, float]) -> dict[Kind, CorrectedEnergy] | None:
        """Returns each kind's corrected energy in a span. The whole job's serves every view."""
        timeline, correction = self.timeline, self.correction
        if not isinstance(correction, Correction):
            return None
        if span != timeline.span or self.view_cache is None:
            return correction.by_kind(timeline, *span)
        key = "corrected", self.run_id, self.opened.revision, self.view.gpus, repr(correction)
        return self.view_cache.remember(key, lambda: correction.by_kind(timeline, *span))

    @cached_property
    def findings(self) -> list[Finding]:
        correction = self.correction
        return self._remember(
            f"findings in {self.view.energy_unit}", lambda: find(self.timeline, correction)
        )

    @property
    def scope(self) -> str:
        """What the figures outside the view are of."""
        return "the job" if self.timeline.narrowed else "whole run"

    def summed(self, quantity: str) -> Curve | None:
        """The sum over the GPUs that count."""
        if self.view_cache is not None:
            return summed_curve(current_site().library.tables, self.opened, quantity)
        total = SummedReadings(ColumnFolder())
        total.update([gpu for gpu in self.timeline.gpus if gpu.curves(quantity)], quantity)
        return total.curve

    def _remember(self, what: str, compute: Callable[[], T]) -> T:
        run = self.opened.run
        if self.view_cache is None:
            return compute()
        version = (run, time.time() // REUSE_S) if run.growing else self.opened.revision
        return self.view_cache.remember((what, version, self.view.gpus), compute)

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
    """Fills `slots` when the page opens, and again when one of the signals `triggers` changes.

    components/shell.py lists the signals.
    """

    def add(render: PanelT) -> PanelT:
        def fill(query: str, run_id: str, editable: bool, _triggers: list[object]) -> list[Node]:
            filled = render(RunInView.open(run_id, query, editable, recent=True))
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
