"""A run's figures as plain data, for the command line and the API alike."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from wattline.analysis.energy.cost import NO_RATES, Tariff, job_bill, unit_costs
from wattline.analysis.energy.sensor import Correction, NoCorrection, correct, too_short
from wattline.analysis.files.source import Source
from wattline.analysis.findings import find, not_checked
from wattline.analysis.findings.warnings import alignment_warnings, data_warnings
from wattline.analysis.forecast import forecast
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.gpus.host import HostEnergy
from wattline.analysis.gpus.meter import EnergyMeter, counter_check
from wattline.analysis.gpus.summed import MAX_SUMMED_READINGS, SummedReadings
from wattline.analysis.kinds import SHADED
from wattline.analysis.phases.blocks import Spans, join
from wattline.analysis.scores.ranking import best_score
from wattline.analysis.scores.trainings import TrainingFigures, separate_trainings
from wattline.analysis.timeline import Metric, TimeAndEnergy, Timeline
from wattline.analysis.timeline.job_text import describe_job
from wattline.columns.column import ColumnFolder
from wattline.data_loaders.tables import HOST_PARTS
from wattline.recorder.masking import mask

Report = dict[str, Any]


def build_report(timeline: Timeline, tariff: Tariff = NO_RATES) -> Report:
    """Return a run's figures as `wattline report --json` prints them: see docs/outputs.md.

    The terminal's text is made from this too. An unknown figure is None, and so is a NaN.
    """
    correction, status = correct(timeline), timeline.status()
    corrected = correction.by_kind(timeline)
    short = too_short(timeline, correction)
    facts = [fact for source in timeline.sources for fact in source.parsed.facts]
    kinds = {
        kind: {"blocks": usage.count, **_usage(usage), **_corrected(corrected.get(kind))}
        for kind, usage in timeline.by_kind().items()
    }
    if timeline.phased:
        kinds["other"]["blocks"] = _count_other_blocks(timeline)
    for kind, energy_j in timeline.host_by_kind(*timeline.span).items():
        kinds[kind] |= _host_energy(energy_j if kinds[kind]["seconds"] is not None else {})
    guess = describe_job(timeline) if timeline.job and timeline.job.guessed else None
    warnings = [*alignment_warnings(timeline), *filter(None, [guess]), *data_warnings(timeline)]
    warnings += [correction.warning] if correction.warning else []
    report = {
        "sources": [mask(_source(source)) for source in timeline.sources],
        "simulated": timeline.simulated,
        "status": status.to_json(),
        "alignment": timeline.alignment.mode,
        "gpu": _gpu(timeline),
        "host": _host(timeline),
        "job": _job(timeline),
        "trainings": [_training(training) for training in separate_trainings(timeline)],
        "phases": [
            {"name": phase.name, "kind": phase.kind, "inferred": phase.inferred}
            | {"estimated": phase.estimated}
            | {"count": usage.count, **_usage(usage), "too_short": phase.name in short}
            | (_host_energy(timeline.host_in(phase)) if timeline.host else {})
            for phase, usage in timeline.by_name()
        ],
        "kinds": kinds,
        "evaluations": timeline.evaluations,
        "sensor": _sensor(correction) if isinstance(correction, Correction) else None,
        "no_correction": correction.reason if isinstance(correction, NoCorrection) else None,
        "cost": [asdict(cost) for cost in unit_costs(timeline, correction)],
        "bill": job_bill(timeline, tariff).to_json(),
        "rates": asdict(tariff),
        "forecast": asdict(found.priced(tariff)) if (found := forecast(timeline)) else None,
        "score": asdict(score) if (score := best_score(timeline)) else None,
        "series": [_series(metric) for metric in timeline.metrics],
        "configs": [fact.values for fact in facts if fact.kind == "config"],
        "datasets": [fact.values for fact in facts if fact.kind == "dataset"],
        "findings": [
            {"id": finding.id, "title": finding.title, "text": finding.text}
            | {"start_s": _rounded(finding.start_s), "end_s": _rounded(finding.end_s)}
            for finding in find(timeline, correction)
        ],
        "not_checked": not_checked(timeline, correction),
        "warnings": warnings + [status.explanation] * status.cut_off,
    }
    return {key: plain(value) for key, value in report.items()}


def is_unchecked(timeline: Timeline) -> bool:
    """Whether some file's numbers are read by a guess that nobody has confirmed."""
    readings = (source.parsed.reading for source in timeline.sources)
    return any(reading and reading.status == "unchecked" for reading in readings)


def plain(value: Any) -> Any:
    """Converts a value to types that strict JSON can hold."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _rounded(value: float | None) -> float | None:
    """Drops the digits that come only from the arithmetic."""
    return None if value is None else round(value, 5)


def _usage(usage: TimeAndEnergy | TrainingFigures) -> Report:
    return {"seconds": _rounded(usage.seconds), "energy_j": _rounded(usage.energy_j)}


def _corrected(corrected: TimeAndEnergy | None) -> Report:
    keys = "corrected_energy_j", "corrected_power_w", "uncertainty_j"
    if corrected is None or corrected.energy_j is None:
        return dict.fromkeys(keys)
    figures = corrected.energy_j, corrected.power_w, corrected.uncertainty_j
    return dict(zip(keys, map(_rounded, figures), strict=True))


def _sensor(correction: Correction) -> Report:
    fit = round(correction.lag.fit, 3)
    return {"window_s": correction.window_s, "delay_s": correction.delay_s, "fit": fit}


def _source(source: Source) -> Report:
    info, reading = source.parsed.info, source.parsed.reading
    return {
        "name": source.name,
        "format": None if source.error else info.format,
        "skipped_lines": info.skipped_lines,
        "clock_estimated": source.parsed.estimated_clock,
        "error": source.error,
        "notes": [
            {"kind": note.kind, "text": note.text, "count": note.count, "lines": note.first_lines}
            for note in info.notes.values()
        ],
        "reading": reading.status if reading else "stated",
        "unread": [
            {"example": it.template.example.strip(), "count": it.count, "lines": it.first_lines}
            for it in (reading.lines if reading else ())
            if it.unread
        ],
    }


def _gpu(timeline: Timeline) -> Report | None:
    """Returns the figures of the GPU logs as a whole, which can hold more than the job."""
    if not (gpus := timeline.log_gpus):
        return None
    parts = [part for gpu in gpus for part in gpu.parts]
    sampled = [gpu for gpu in gpus if not gpu.totals_only]
    timed = [part for part in parts if part.placement.source.parsed.timed]
    spans = [part.curve("power_w").span for part in timed if "power_w" in part.readings]
    spans = spans or [part.span for part in timed]
    check = counter_check(gpus)

    def peak(quantity: str) -> float | None:
        extremes = [curve.extremes() for gpu in sampled for curve in gpu.curves(quantity)]
        return max((found[1].value for found in extremes if found), default=None)

    return {
        "count": len(gpus),
        "samples": sum(len(curve) for gpu in sampled for curve in gpu.curves("power_w")),
        "duration_s": _rounded(float(np.ptp(spans))) if spans else None,
        "energy_j": _rounded(EnergyMeter(gpus, whole_log=True).between(*timeline.extent)[0]),
        "counter_energy_j": _rounded(check[0]) if check else None,
        "peak_power_w": peak("power_w"),
        "summed_peak_power_w": _summed_peak_w(sampled),
        "peak_memory_mib": peak("memory_mib"),
    }


def _host(timeline: Timeline) -> Report | None:
    if not (energy_j := timeline.host.energy_j(*timeline.span)):
        return None
    host = timeline.host
    return _host_energy(energy_j) | {"basis": host.basis, "estimated": host.estimated}


def _host_energy(energy_j: HostEnergy) -> Report:
    return {f"{part}_energy_j": _rounded(energy_j.get(part)) for part in HOST_PARTS}


def _summed_peak_w(gpus: list[Gpu]) -> float | None:
    """Returns the highest sum of several GPUs' power; None where there is no one sum."""
    gpus = [replace(gpu, absences=[]) for gpu in gpus if gpu.curves("power_w")]
    readings = sum(len(curve) for gpu in gpus for curve in gpu.curves("power_w"))
    if len(gpus) < 2 or readings > MAX_SUMMED_READINGS:
        return None
    total = SummedReadings(ColumnFolder())
    total.update(gpus, "power_w")
    extremes = total.curve.extremes() if total.curve else None
    return _rounded(extremes[1].value) if extremes else None


def _job(timeline: Timeline) -> Report | None:
    if not (job := timeline.job):
        return None
    return {
        "start_s": _rounded(job.span[0]),
        "end_s": _rounded(job.span[1]),
        "gpus": [gpu.id for gpu in timeline.gpus],
        "energy_j": _rounded(timeline.energy_j),
        "attempts": timeline.attempts,
        "basis": job.basis,
    }


def _training(training: TrainingFigures) -> Report:
    about = {"name": training.name, "source": training.source, "lines": training.lines}
    return about | _usage(training) | {"best": training.best.value if training.best else None}


def _series(metric: Metric) -> Report:
    values = metric.curve.values
    return {
        "name": metric.id.name,
        "split": metric.id.split,
        "split_guessed": metric.split_guessed,
        "source": metric.placement.source.name,
        "rank": None if metric.id.rank < 0 else metric.id.rank,
        "per": metric.id.per,
        "count": len(values),
        "first": values[0],
        "last": values[-1],
    }


def _count_other_blocks(timeline: Timeline) -> int:
    """Counts the stretches between the train and eval blocks."""
    assert timeline.phased
    start, end = timeline.phased.span
    each = [timeline.phased.phase_totals.blocks[kind] for kind in SHADED]
    blocks = join([Spans(b.starts_s, b.ends_s, np.zeros(len(b), np.int64)) for b in each])
    starts, ends = (np.sort(edges).clip(start, end) for edges in (blocks.starts, blocks.ends))
    gaps = np.append(starts, end) - np.append(start, ends)
    return int((gaps > 1e-6).sum())
