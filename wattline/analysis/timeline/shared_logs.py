"""Handles a GPU log that several runs share, when nothing says which part is this run's."""

from dataclasses import replace

from wattline.analysis.timeline import Timeline


def unmatched_logs(timeline: Timeline) -> list[str]:
    """Return the names of the shared logs that no clock ties to the run's own files."""
    adjustments = timeline.adjustments
    placements = timeline.alignment.placements
    shared = [each for each in placements if each.source.name in adjustments.shared]
    if not shared or any(adjustments.job_span):  # the user has said which part is the job's
        return []
    tied = any(not each.loose for each in placements if each not in shared)
    has_energy = timeline.job and (timeline.energy_j is not None or not timeline.gpus)
    return [each.source.name for each in shared if each.loose or not (tied and has_energy)]


def without_unmatched_logs(timeline: Timeline) -> Timeline:
    """Return the run without its `unmatched_logs`, so it isn't charged for other runs' energy."""
    if not (unmatched := unmatched_logs(timeline)):
        return timeline
    own = [source for source in timeline.sources if source.name not in unmatched]
    return Timeline(own, replace(timeline.adjustments, shared=()))
