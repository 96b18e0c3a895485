"""Time and energy by phase, beside the chart. It is redrawn with the tiles, after the chart."""

from dash import Dash, html

from wattline.analysis.energy.sensor import GAIN_NOTE, Correction
from wattline.analysis.kinds import KINDS, Kind
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import (
    DASH,
    counted,
    format_duration,
    format_energy,
    format_power,
    format_share,
)
from wattline.components.job_panel import trainings_section
from wattline.components.run_in_view import RunInView, panel
from wattline.components.tiles import tiles
from wattline.components.widgets import Node, badge, button, hint, swatch, table
from wattline.data_loaders.tables import HOST_PARTS


def energy_panel(shown: RunInView) -> list[Node]:
    return [*_phases_section(shown), *trainings_section(shown)]


def _phases_section(shown: RunInView) -> list[Node]:
    timeline = shown.timeline
    title = "Energy by phase" if timeline.meter or timeline.host else "Time by phase"
    scope = html.Span(" · in view" if shown.window else f" · {shown.scope}", className="scope")
    parts: list[Node] = [html.H2([title, scope])]
    if not timeline.phased:
        how = ["To measure them, use ", html.Code('wattline.phase("eval")'), " in a recorded job."]
        return [*parts, hint(_why_no_phases(timeline)), hint(*how)]
    if not timeline.timed:
        return [*parts, hint("Give the sampling interval under Files to get time and energy.")]
    span = shown.window_of(timeline.phased) or timeline.span
    parts += [*_by_kind(shown, span), *_host_by_kind(timeline, span)]
    if shown.window:
        parts += [html.H3(shown.scope.capitalize()), _by_kind(shown, timeline.span)[-1]]
    if count := len(timeline.phased.eval_marks.at):
        parts.append(
            hint(
                f"The log gives no length for {counted(count, 'evaluation')}, "
                "so that time is not counted as eval."
            )
        )
    return [*parts, _method_hint(shown)]


def _why_no_phases(timeline: Timeline) -> str:
    if not (count := timeline.evaluations):
        return "These files don't say when training and evaluation ran."
    figure = "energy" if timeline.meter else "time"
    return (
        f"The log has {counted(count, 'evaluation')} but doesn't say how long "
        f"{'it' if count == 1 else 'they'} took, so {figure} can't be split into train and eval."
    )


def _by_kind(shown: RunInView, span: tuple[float, float]) -> list[Node]:
    timeline = shown.timeline
    usage, kinds = timeline.by_kind(*span), _kinds_shown(timeline, span)
    corrected = shown.corrected(span) if _corrects(shown) else None
    metered = any(usage[kind].energy_j for kind in KINDS)
    header = ["Phase", "Share", "Time"]
    if timeline.meter:
        header += ["As read", "Corrected", "Power"] if corrected else ["Energy", "Power"]
    rows, sizes = [], []
    for kind in kinds:
        measured = usage[kind]
        row: list[Node] = [[swatch(kind), kind.capitalize()], format_duration(measured.seconds)]
        if corrected:
            best = corrected[kind]
            margin = f"An estimate, ± {format_energy(best.uncertainty_j)}"
            figure = html.B(format_energy(best.energy_j), title=margin)
            row += [format_energy(measured.energy_j), figure, format_power(best.power_w)]
        elif timeline.meter:
            row += [format_energy(measured.energy_j), format_power(measured.power_w)]
        rows.append(row)
        energy_j = corrected[kind].energy_j if corrected else measured.energy_j
        sizes.append((energy_j if metered else measured.seconds) or 0.0)
    total = sum(sizes) or 1.0
    for kind, row, size in zip(kinds, rows, sizes, strict=True):
        row.insert(1, format_share(size / total) if usage[kind].seconds is not None else DASH)
    shares = [
        html.Span(className=kind, style={"flexGrow": size / total})
        for kind, size in zip(kinds, sizes, strict=True)
        if size
    ]
    scope = "the whole run" if span == timeline.span else "the range in view"
    return [html.Div(shares, className="shares"), table(f"Phases in {scope}", header, rows)]


def _kinds_shown(timeline: Timeline, span: tuple[float, float]) -> list[Kind]:
    """A row of zeros would claim that there was no evaluation, where the log only shows none."""
    usage, whole = timeline.by_kind(*span), timeline.by_kind()
    return [kind for kind in KINDS if whole[kind].seconds != 0 or usage[kind].seconds]


def _host_by_kind(timeline: Timeline, span: tuple[float, float]) -> list[Node]:
    if not (usage := timeline.host_by_kind(*span)):
        return []
    host = timeline.host
    rows: list[list[Node]] = [
        [
            [swatch(kind), kind.capitalize()],
            *(format_energy(usage[kind].get(it)) for it in host.meters),
        ]
        for kind in _kinds_shown(timeline, span)
    ]
    header = [
        "Whole host" + ", estimated" * bool(host.estimated),
        *(HOST_PARTS[it] for it in host.meters),
    ]
    return [table("The host's energy by phase", header, rows)]


def _corrects(shown: RunInView) -> bool:
    """Whether corrected figures add anything: a lag was found, or they differ beyond doubt."""
    found, read = shown.correction, shown.timeline.by_kind()
    if isinstance(found, Correction) and (found.window_s or found.delay_s):
        return True
    corrected = (shown.corrected(shown.timeline.span) or {}).items()
    return any(
        abs((it.energy_j or 0) - (read[kind].energy_j or 0)) > it.uncertainty_j
        for kind, it in corrected
    )


def _method_hint(shown: RunInView) -> Node:
    timeline, correction = shown.timeline, shown.correction
    assert timeline.phased
    method = button("Method", "link", data_open="help", data_section="method")
    if isinstance(correction, Correction):
        if not _corrects(shown):
            return hint("This sensor shows no lag, so its readings need no correction. ", method)
        whole = shown.corrected(timeline.span) or {}
        margin = format_energy(max((each.uncertainty_j for each in whole.values()), default=None))
        basis = " from the log's instantaneous readings" if correction.averaging_s else ""
        estimate = html.Span(
            f"The correction is an estimate{basis}: ±\N{NO-BREAK SPACE}{margin} over the run, "
            "plus the sensor's own error of a few percent. ",
            title=f"The model's fit is {correction.fit:.2f}. {GAIN_NOTE}",
        )
        return hint(_lag_sentence(correction), estimate, method)
    if correction.warning:
        return hint(badge("Not corrected", "caution"), f" {correction.warning} ", method)
    inferred = "Phases are inferred from the log's lines. " if timeline.phased.inferred else ""
    if timeline.phased.estimated:
        inferred = "Phases are estimated from the durations that the log states. "
    if timeline.phased.meter:
        return hint(
            inferred * timeline.phased.estimated,
            f"Not corrected for the sensor's lag. {correction.reason} ",
            method,
        )
    if timeline.meter and any(placement.zone for placement in timeline.phased.placements):
        return hint(inferred, "Energy is withheld until you choose how to shift the log.")
    if timeline.meter:
        return hint(inferred, "Energy is withheld until you confirm that the files are one run.")
    return hint(
        inferred, f"Add this run's GPU log to see {'its GPU ' * bool(timeline.host)}energy."
    )


def _lag_sentence(correction: Correction) -> str:
    window_s, delay_s = round(correction.window_s, 1), round(correction.delay_s, 2)
    if not window_s and not delay_s:
        return "This sensor shows no lag. "
    lag = f"averages over about {format_duration(window_s)}"
    if not window_s:
        side = "behind" if delay_s > 0 else "ahead of"
        lag = f"is about {format_duration(abs(delay_s))} {side} the phase markers"
    return f"This sensor {lag}, which moves energy between phases. "


def register(app: Dash) -> None:
    @panel(app, ["tiles", "energy"], "drawn")
    def fill(shown: RunInView) -> tuple[Node, Node]:
        return tiles(shown), energy_panel(shown)
