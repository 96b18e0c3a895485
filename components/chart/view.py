"""The view: all that the address bar's query says about what is shown."""

import math
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qs, urlencode

from wattline.analysis.timeline import Timeline
from wattline.analysis.units import J_PER_WH, PAGE_ENERGY_UNIT, EnergyUnit
from wattline.components.chart.axes import NOT_COUNTS, Axis, usable_axes

DEFAULT_SMOOTHING = 0.6
MAX_SMOOTHING = 0.999
MAX_ROWS = 12
FILES_TAB = "?tab=files&page="  # a link, as `view_link` makes them


class Query:
    """A query string. Whatever in it makes no sense is left at its default."""

    def __init__(self, text: str | None) -> None:
        self._values = parse_qs((text or "").removeprefix("?"), keep_blank_values=True)

    def has(self, name: str) -> bool:
        return name in self._values

    def texts(self, name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, self._values.get(name, ()))))

    def text(self, name: str) -> str:
        return next(iter(self.texts(name)), "")

    def number(self, name: str, most: float = 1e18) -> float | None:
        try:
            value = float(self.text(name))
        except ValueError:
            return None
        return value if math.isfinite(value) and abs(value) < most else None


def use_energy_unit(query: str | None) -> None:
    """Has the rest of this request write energy in joules if the query has `unit=J`, else in Wh."""
    in_joules = Query(query).text("unit") == "J"
    PAGE_ENERGY_UNIT.set("J" if in_joules else PAGE_ENERGY_UNIT.get() or "Wh")


def view_link(**changes: object) -> str:
    """A link that changes these parts of the view and keeps the rest. None resets a part."""
    values = {key.rstrip("_"): "" if value is None else value for key, value in changes.items()}
    return "?" + urlencode(values, doseq=True)


@dataclass(frozen=True)
class View:
    """What the chart shows, as read from a query such as `x=step&from=100&to=200&row=loss`."""

    axis: str = ""
    range: tuple[float, float] | None = None  # in the axis' units
    last_s: float | None = None  # with no range, follow this much of the newest data
    rows: tuple[str, ...] | None = None
    smoothing: float = DEFAULT_SMOOTHING
    log_x: bool = False
    log_y: bool = False
    gpus: tuple[str, ...] = ()
    summed: bool = False
    # A view is part of cache keys, and a drawing in joules differs from one in watt-hours.
    energy_unit: EnergyUnit | None = field(default_factory=PAGE_ENERGY_UNIT.get)

    @classmethod
    def parse(cls, text: str | None) -> "View":
        query = Query(text)
        axis, last_s, given = query.text("x"), query.number("last"), query.number("smooth")
        smoothing = DEFAULT_SMOOTHING if given is None else given
        most = 1e18 if axis in NOT_COUNTS else 1e30  # a count of FLOPs goes that high
        start, end, shown = query.number("from", most), query.number("to", most), None
        if start is not None and end is not None and start < end:
            # The address has energy in Wh, so that a link suits both units.
            factor = J_PER_WH if axis == "energy" and PAGE_ENERGY_UNIT.get() == "J" else 1
            shown = start * factor, end * factor
        return cls(
            axis=axis,
            range=shown,
            last_s=last_s if last_s and last_s > 0 else None,
            rows=query.texts("row")[:MAX_ROWS] if query.has("row") else None,
            smoothing=min(max(smoothing, 0), MAX_SMOOTHING),
            log_x=query.text("logx") == "1",
            log_y=query.text("log") == "1",
            gpus=tuple(sorted(query.texts("gpu"))),
            summed=query.text("sum") == "1",
        )

    def place(self, timeline: Timeline) -> tuple[Axis, float, float] | None:
        """The axis and the range of it that this view shows; None if there is nothing to draw."""
        axes = usable_axes(timeline)
        if not axes:
            return None
        if self.axis not in axes:
            # A range along an axis that this run lacks means nothing.
            view = replace(self, axis=next(iter(axes)), range=None if self.axis else self.range)
            return view.place(timeline)
        axis = Axis(timeline, self.axis, log=self.log_x)
        start, end = axis.span
        if self.last_s and timeline.timed:
            start = max(start, axis.x_at(timeline.span[1] - self.last_s))
        return axis, *self.range_of((start, end), axis.log)

    def range_of(self, whole: tuple[float, float], log: bool) -> tuple[float, float]:
        """The range to draw: this view's, or else `whole`. It has a width, and no 0 if `log`."""
        start, end = self.range or whole
        if log and start <= 0:
            start, end = (whole[0], end) if end > whole[0] else whole
        room = start / 2 if log else max(0.5, abs(start) * 1e-9)
        return (start, end) if start < end else (start - room, start + room)
