"""Warnings about anything that makes a run's figures less trustworthy."""

from collections.abc import Iterator

import numpy as np

from wattline.analysis.gpus import counter_check
from wattline.analysis.source import MAX_EVENTS
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import counted, format_duration, format_energy, format_share

COUNTER_TOLERANCE = 0.05
MIN_COUNTER_GAP_J = 50.0  # the counter moves in steps, which matter in a very short run
MIN_COVERAGE = 0.9


def data_warnings(timeline: Timeline) -> list[str]:
    """Returns the warnings about files and readings. The page shows those on alignment apart."""
    return [*_about_files(timeline), *_about_gpus(timeline), *_about_energy(timeline)]


def alignment_warnings(timeline: Timeline) -> list[str]:
    warnings = []
    for placement in timeline.alignment.placements:
        if placement.loose:
            warnings.append(placement.text)
        if placement.zone:
            warnings.append(placement.zone.text)
    return list(dict.fromkeys(warnings))


def _about_files(timeline: Timeline) -> Iterator[str]:
    for source in timeline.sources:
        if source.error:
            yield f"{source.name}: {source.error}"
        for note in source.parsed.info.notes.values():
            if note.kind == "warning":
                yield f"{source.name}: {note.text}"
        if left_out := source.parsed.events_left_out:
            yield f"{source.name}: {left_out:,} events past {MAX_EVENTS:,} are not marked."


def _about_gpus(timeline: Timeline) -> Iterator[str]:
    files_by_gpu: dict[tuple[str, str], list[str]] = {}
    for gpu in timeline.all_gpus:
        if gpu.repeats:
            both = gpu in timeline.gpus and gpu.repeats in timeline.gpus
            verdict = "is counted twice" if both else "is counted once"
            yield f"{gpu.label} repeats {gpu.repeats.label} from another file, and {verdict}."
        elif gpu in timeline.gpus and not gpu.info.uuid:
            files_by_gpu.setdefault((gpu.host, gpu.index), []).append(
                gpu.parts[0].placement.source.name
            )
    for names in {tuple(names) for names in files_by_gpu.values() if len(names) > 1}:
        yield (
            f"{' and '.join(names[:3])} use the same GPU numbers at the same time. They are taken "
            "to be different GPUs, and added up; if they are not, choose which GPUs count."
        )


def _about_energy(timeline: Timeline) -> Iterator[str]:
    parts = [part for gpu in timeline.gpus for part in gpu.parts if "power_w" in part.readings]
    powers = [part.power for part in parts if part.power]
    if holed := [power for power in powers if len(power.holes)]:
        lost_s = max(float((p.times_s[p.holes] - p.times_s[p.holes - 1]).sum()) for p in holed)
        holes = counted(max(len(power.holes) for power in holed), "hole")
        yield f"Energy leaves out {holes} in the power readings ({format_duration(lost_s)})."
    if powers and (unread := [gpu.label for gpu in timeline.gpus if not gpu.curves("power_w")]):
        yield f"The energy leaves out {', '.join(unread)}, with no power readings."
    if powers and (duration_s := timeline.duration_s):
        spans = np.array([part.span for part in parts if part.power])
        share = float(spans.max() - spans.min()) / duration_s
        slack_s = 2 * max(power.usual_interval_s for power in powers) + 1
        if share < MIN_COVERAGE and (1 - share) * duration_s > slack_s:
            yield f"Energy covers only the {format_share(share)} of the run with power readings."
    if check := counter_check(timeline.gpus):
        counter_j, integral_j = check
        if abs(counter_j - integral_j) > max(COUNTER_TOLERANCE * integral_j, MIN_COUNTER_GAP_J):
            yield (
                f"The GPUs' energy counters give {format_energy(counter_j)}, but their power "
                f"readings add up to {format_energy(integral_j)} over the same time. "
                "The figures here use the readings."
            )
