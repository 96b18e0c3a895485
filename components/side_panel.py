"""Beside the chart: time and energy by phase, a log's separate trainings, and the findings."""

import re

from dash import Dash, html

from wattline.analysis import units
from wattline.analysis.energy.sensor import GAIN_NOTE, Correction
from wattline.analysis.findings import Finding, not_checked
from wattline.analysis.kinds import KINDS, Kind
from wattline.analysis.scores.trainings import separate_trainings
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import counted, format_duration, format_energy
from wattline.columns.arrays import Span
from wattline.components.chart.rows import row_of, row_titles
from wattline.components.run_in_view import RunInView, panel
from wattline.components.tiles import tiles
from wattline.components.widgets import Node, badge, button, hint, menu, swatch, table

MAX_OTHER_PHASES = 5  # the Phases tab has all
MAX_LISTED_TRAININGS = 50
BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=([nµmkMG]?(J|Wh?|iB)|m?s|min|h)\b)")


def energy_panel(shown: RunInView) -> list[Node]:
    return [*_phases_section(shown), *_trainings_section(shown)]


def _phases_section(shown: RunInView) -> list[Node]:
    timeline = shown.timeline
    title = "Energy by phase" if timeline.meter or timeline.host else "Time by phase"
    scope = html.Span(" · in view" if shown.window else f" · {shown.scope}", className="scope")
    parts: list[Node] = [html.H2([title, scope])]
    if not timeline.phased:
        how = ["To measure them, use ", html.Code('wattline.phase("eval")'), " in a recorded job."]
        return [*parts, *_other_phases(shown), hint(_why_no_phases(timeline)), hint(*how)]
    if not timeline.timed:
        return [*parts, hint("Give the sampling interval under Files to get time and energy.")]
    span = shown.window_of(timeline.phased) or timeline.span
    parts += [*_by_kind(shown, span), *_other_phases(shown), *_host_by_kind(timeline, span)]
    if shown.window:
        # It opens over the panel, so that a zoom moves nothing below it.
        whole = _by_kind(shown, timeline.span)[-1]
        parts.append(menu(shown.scope.capitalize(), whole, "right corner"))
    if count := len(timeline.phased.eval_marks.at):
        unknown = f"The log gives no length for {counted(count, 'evaluation')}"
        parts.append(hint(f"{unknown}, so that time is not counted as eval."))
    return [*parts, _method_hint(shown)]


def _why_no_phases(timeline: Timeline) -> str:
    if not (count := timeline.evaluations):
        return "These files don't say when training and evaluation ran."
    figure = "energy" if timeline.meter else "time"
    unknown = f"doesn't say how long {'it' if count == 1 else 'they'} took"
    result = f"{figure} can't be split into train and eval"
    return f"The log has {counted(count, 'evaluation')} but {unknown}, so {result}."


def _by_kind(shown: RunInView, span: Span) -> list[Node]:
    timeline = shown.timeline
    usage, kinds = timeline.by_kind(*span), _kinds_shown(timeline, span)
    corrected = shown.corrected(span) if _corrects(shown) else None
    energies_j = {kind: (corrected or usage)[kind].energy_j for kind in kinds}
    times_s = {kind: usage[kind].seconds for kind in kinds}
    whole_j, whole_s = (sum(filter(None, each.values())) for each in (energies_j, times_s))
    header = ["Phase", "Time"]
    if timeline.meter:
        header += ["As read", "Corrected", "Power"] if corrected else ["Energy", "Power"]
    rows = []
    for kind in kinds:
        row = [_name(kind), _with_share(format_duration(times_s[kind]), times_s[kind], whole_s)]
        figure: Node = format_energy(energies_j[kind])
        if corrected:
            row.append(format_energy(usage[kind].energy_j))
            margin = f"An estimate, ± {format_energy(corrected[kind].uncertainty_j)}"
            figure = html.B(figure, title=margin)
        power = units.format_power((corrected or usage)[kind].power_w)
        rows.append([*row, _with_share(figure, energies_j[kind], whole_j), power])
    sizes, whole = (energies_j, whole_j) if whole_j else (times_s, whole_s)
    bar = [html.Span(className=it, style={"flexGrow": n / whole}) for it, n in sizes.items() if n]
    scope = "the whole run" if span == timeline.span else "the range in view"
    return [html.Div(bar, className="shares"), table(f"Phases in {scope}", header, rows)]


def _name(kind: Kind) -> Node:
    return [swatch(kind), kind.capitalize()]


def _with_share(figure: Node, part: float | None, whole: float | None) -> Node:
    """The share's line is there even when it is empty, so that a zoom changes no row's height."""
    share = units.format_share(part / whole) if part and whole else "\N{NO-BREAK SPACE}"
    return [figure, " ", html.Div(share, className="share-of")]


def _kinds_shown(timeline: Timeline, span: Span) -> list[Kind]:
    """A row of zeros would claim that there was no evaluation, where the log only shows none."""
    usage, whole = timeline.by_kind(*span), timeline.by_kind()
    return [kind for kind in KINDS if whole[kind].seconds != 0 or usage[kind].seconds]


def _other_phases(shown: RunInView) -> list[Node]:
    """The longest phases that are neither train nor eval, such as `prefill` and `decode`."""
    timeline = shown.timeline
    named = [it for it in timeline.by_name() if it[0].kind == "other" and it[1].seconds]
    named = [it for it in named if it[0] in timeline.groups[0].phases]
    span = shown.window or timeline.span
    whole_s, whole_j = timeline.seconds(*span), timeline.meter.between(*span)[0]
    rows: list[list[Node]] = []
    for phase, _ in sorted(named, key=lambda it: -(it[1].seconds or 0))[:MAX_OTHER_PHASES]:
        usage = timeline.groups[0].usage(phase, shown.window)
        time = _with_share(format_duration(usage.seconds), usage.seconds, whole_s)
        energy = _with_share(format_energy(usage.energy_j), usage.energy_j, whole_j)
        rows.append([phase.name, time, energy])
    return [table("Other phases", ["Other phase", "Time", "Energy"], rows)] if rows else []


def _host_by_kind(timeline: Timeline, span: Span) -> list[Node]:
    if not (usage := timeline.host_by_kind(*span)):
        return []
    parts = timeline.host.meters
    title = "Whole host, estimated" if timeline.host.estimated else "Whole host"
    rows = [
        [_name(kind), *(format_energy(usage[kind].get(part)) for part in parts)]
        for kind in _kinds_shown(timeline, span)
    ]
    return [table("The host's energy by phase", [title, *map(str.upper, parts)], rows)]


def _corrects(shown: RunInView) -> bool:
    """Whether corrected figures add anything: a lag was found, or they differ beyond doubt."""
    found, read = shown.correction, shown.timeline.by_kind()
    if isinstance(found, Correction) and (found.window_s or found.delay_s):
        return True
    corrected = shown.corrected(shown.timeline.span)
    gaps_j = {it: (corrected[it].energy_j or 0) - (read[it].energy_j or 0) for it in corrected}
    return any(abs(gap_j) > corrected[kind].uncertainty_j for kind, gap_j in gaps_j.items())


def _method_hint(shown: RunInView) -> Node:
    timeline, correction = shown.timeline, shown.correction
    assert timeline.phased
    method = button("Method", "link", data_open="help", data_section="method")
    if isinstance(correction, Correction):
        if not _corrects(shown):
            return hint("This sensor shows no lag, so its readings need no correction. ", method)
        whole = shown.corrected(timeline.span)
        margin = format_energy(max((each.uncertainty_j for each in whole.values()), default=None))
        basis = " from the log's instantaneous readings" if correction.averaging_s else ""
        estimate = html.Span(
            f"The correction is an estimate{basis}: ±\N{NO-BREAK SPACE}{margin} over the run, "
            "plus the sensor's own error of a few percent. ",
            title=f"The model's fit is {correction.lag.fit:.2f}. {GAIN_NOTE}",
        )
        return hint(_lag_sentence(correction), estimate, method)
    if correction.warning:
        return hint(badge("Not corrected", "caution"), f" {correction.warning} ", method)
    basis = "Phases are inferred from the log's lines. " if timeline.phased.inferred else ""
    if timeline.phased.estimated:
        basis = "Phases are estimated from the durations that the log states. "
    if timeline.phased.meter:
        basis = basis if timeline.phased.estimated else ""  # the reason says "inferred" itself
        return hint(basis, f"Not corrected for the sensor's lag. {correction.reason} ", method)
    if not timeline.meter:
        return hint(basis, "Add this run's GPU log to see its GPU energy.")
    if any(placement.zone for placement in timeline.phased.placements):
        return hint(basis, "Energy is withheld until you choose how to shift the log.")
    return hint(basis, "Energy is withheld until you confirm that the files are one run.")


def _lag_sentence(correction: Correction) -> str:
    window_s, delay_s = round(correction.window_s, 1), round(correction.delay_s, 2)
    if not window_s and not delay_s:
        return "This sensor shows no lag. "
    lag = f"averages over about {format_duration(window_s)}"
    if not window_s:
        side = "behind" if delay_s > 0 else "ahead of"
        lag = f"is about {format_duration(abs(delay_s))} {side} the phase markers"
    return f"This sensor {lag}, which moves energy between phases. "


def _trainings_section(shown: RunInView) -> list[Node]:
    """Returns a table of the trainings in a log that holds several."""
    timeline, trainings = shown.timeline, separate_trainings(shown.timeline)
    if not (trainings and timeline.headline):
        return []
    rows = []
    for it in trainings[:MAX_LISTED_TRAININGS]:
        spent = format_duration(it.seconds), format_energy(it.energy_j)
        known = " · ".join(figure for figure in spent if figure != units.DASH)
        name = [shown.link_to(it.name, it.start, it.end), hint(known)]
        rows.append([name, units.format_value(it.best.value if it.best else None)])
    about = f"The steps or epochs of {trainings[0].source} start over for each."
    if any(training.seconds for training in trainings):
        about += " Start times are estimated."
    if len(trainings) > len(rows):
        about += f" The JSON export lists all {len(trainings):,}."
    title = f"{len(trainings):,} separate trainings"
    listing = table(title, ["Training", f"Best {timeline.headline.label}"], rows)
    return [html.Div([html.H3(title), listing, hint(about)], className="trainings stack")]


def findings_panel(shown: RunInView) -> list[Node]:
    items = [_finding(shown, finding) for finding in shown.findings]
    missed = not_checked(shown.timeline, shown.correction)
    nothing = "None, but not everything could be checked." if missed else "Nothing stands out."
    body = html.Ul(items, className="findings") if items else hint(nothing)
    summary = html.Summary(f"What could not be checked ({len(missed)})")
    listed = html.Ul([html.Li(text) for text in missed])
    details = html.Details([summary, listed], className="unchecked hint") if missed else None
    return [html.H2("Findings"), body, details]


def _finding(shown: RunInView, finding: Finding) -> Node:
    text: list[Node] = [BEFORE_A_UNIT.sub("\N{NO-BREAK SPACE}", finding.text), " "]
    if finding.start_s is not None:
        known = row_titles(shown.timeline)
        rows = [row if row in known else row_of(row) for row in finding.rows]
        offered = [row for row in rows if row in known]
        text.append(shown.link_to("Show", finding.start_s, finding.end_s, offered))
    return html.Li([html.H3(finding.title), hint(*text)])


def register(app: Dash) -> None:
    panel(app, ["tiles", "energy"], "drawn")(lambda shown: (tiles(shown), energy_panel(shown)))
    panel(app, ["findings"], "outline", "digest")(findings_panel)
