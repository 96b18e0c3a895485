"""The argument of every run-page panel: the run, the view, and results computed from them."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from dash import Dash, Input, Output, State

from wattline.analysis.energy.cost import Tariff
from wattline.analysis.energy.sensor import Correction, NoCorrection, correct
from wattline.analysis.findings import Finding, find
from wattline.analysis.gpus.summed import SummedReadings
from wattline.analysis.kinds import Kind
from wattline.analysis.timeline import TiedSources, TimeAndEnergy, Timeline
from wattline.analysis.units import format_count, format_moment
from wattline.columns.arrays import Span
from wattline.columns.column import ColumnFolder
from wattline.columns.curve import Curve
from wattline.components.chart.axes import Axis
from wattline.components.chart.rows import shown_rows
from wattline.components.chart.view import Query, View, use_energy_unit, view_link
from wattline.components.widgets import Node, link, paged
from wattline.server.access import LIVE_ID, is_owner, may_read_files, open_run
from wattline.server.site import current_site
from wattline.store.cache.views import ViewCache
from wattline.store.library import OpenedRun, summed_curve
from wattline.store.state.tariff import usable_tariff

REUSE_S = 15  # how long the findings and the sensor correction of a growing run are reused
FRESH_S = 5  # how long a growing run's panels are reused; some say how long ago something was

Rows = Sequence[str]
T = TypeVar("T")
Panel = Callable[["RunInView"], Any]


@dataclass(frozen=True)
class RunInView:
    """One run as one page shows it. Every panel of the run page is a function of this.

    `timeline` has the run's data, `view` what the chart shows, and `query` the rest of the address.
    `editable` says whether to offer forms. `view_cache` is None where there is no server.
    For a page that is saved as a file, `offline` is set, and `rates` may replace the stored ones.
    """

    run_id: str
    opened: OpenedRun
    query: Query
    view: View
    editable: bool = False
    view_cache: ViewCache | None = None
    offline: bool = False
    rates: Tariff | None = None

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

    @property
    def tariff(self) -> Tariff:
        return self.rates or usable_tariff(current_site().library.data_dir)

    @property
    def has_text(self) -> bool:
        """Whether the logs' own text may be shown."""
        return not self.offline and may_read_files(self.run_id)

    def page(self, items: Sequence[Any], size: int) -> tuple[Sequence[Any], Node]:
        """Returns the page of a list that is in view, and links to the others. A file has all."""
        return (items, None) if self.offline else paged(items, self.query, size)

    @cached_property
    def rows(self) -> list[str]:
        """The chart's rows in this view."""
        return shown_rows(self.timeline, self.view)

    @cached_property
    def window(self) -> Span | None:
        """The part of the timeline in view, or None if that is the job."""
        return self.window_of(None)

    def window_of(self, group: TiedSources | None) -> Span | None:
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

    def corrected(self, span: Span) -> dict[Kind, TimeAndEnergy]:
        """Returns each phase kind's corrected energy in a span, or nothing with no correction."""
        timeline, correction = self.timeline, self.correction
        if span != timeline.span or isinstance(correction, NoCorrection):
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

    def link_to(self, label: Node, start: float, end: float | None = None, rows: Rows = ()) -> Node:
        """Returns a link to a moment or a stretch, with room around it, that also shows `rows`."""
        timeline, end = self.timeline, start if end is None else end
        (first, last), length = timeline.extent, timeline.span[1] - timeline.span[0]
        room = (end - start) * 0.15 or min(max(length / 100, 2.5), 300, length / 4)
        digits = max(3, 2 - math.floor(math.log10(room))) if room > 0 else 3
        start, end = round(max(start - room, first), digits), round(min(end + room, last), digits)
        axis = "elapsed" if Axis(timeline, "stretched").usable else None
        hidden = [row for row in rows if row not in self.rows]
        more = {"row": [*hidden, *self.rows]} if hidden else {}
        return link(label, view_link(x=axis, from_=start, to=end, **more))


def panel(app: Dash, slots: list[str], *triggers: str) -> Callable[[Panel], None]:
    """Registers a function from a RunInView to the children of `slots`, one result for each slot.

    It is called when the page opens, and again when one of the signals `triggers` changes.
    components/shell.py lists the signals. Viewers of a growing run who have the same rights and
    the same address share one call.
    """

    def add(render: Panel) -> None:
        def fill(query: str, run_id: str, editable: bool, _triggers: list[object]) -> list[Node]:
            shown = RunInView.open(run_id, query, editable, recent=True)
            if shown.opened.run.growing:
                rights = shown.editable, is_owner(), shown.has_text
                # A new price does not change the run's revision.
                version = shown.opened.revision, shown.tariff, time.time() // FRESH_S
                key = slots, run_id, version, query, rights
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

    return add
