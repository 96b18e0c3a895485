"""Works out the job: the time and the GPUs of the training that a run's files record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import PurePosixPath

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.job.activity import GpuActivity, LoggedSpan, find_activity
from wattline.analysis.job.gpu_choice import guess_gpus, moving_together, stated_gpus
from wattline.columns.curve import Span, place
from wattline.data_loaders.tabular.samples import RECORDING
from wattline.recorder import folder

RECORDED_BESIDE_GPUS = (folder.OUTPUT, folder.MARKERS, folder.METRICS)
WHOLE_SPAN = "It lasts as long as the logs."
CHOSEN_SPAN = "Its span was set by the user."
USED_GPUS = "Its GPUs are those that its processes used."
NO_GPUS = "None of its processes was seen on a GPU."
UNMATCHED_GPUS = (
    "Its GPUs are guessed from their readings, since its processes could not be matched with "
    "those on the GPUs, as in a container."
)
MIN_SPARE_S = 30.0  # with less time than this outside the job, the logs cover the same time
MIN_SPARE_SHARE = 0.05  # of the job's time
MIN_WAIT_S = 60.0  # a shorter gap between attempts counts as part of the job
MIN_WAIT_SHARE = 0.02  # of the longest attempt: many short waits add up


@dataclass(frozen=True)
class JobPart:
    """A stretch of time in which the job held some GPUs."""

    start_s: float
    end_s: float
    gpus: tuple[Gpu, ...]


@dataclass(frozen=True)
class Job:
    """The time and the GPUs that belong to the training. Energy and cost count only these.

    A host's log may cover a day on eight GPUs, while the job took an hour on two. A job has several
    parts if it waited between attempts, and each part has its own GPUs.
    """

    parts: list[JobPart]
    span_basis: str  # how its span was found, as a sentence
    gpu_basis: str = ""  # how its GPUs were found; empty if all count
    guessed: bool = False
    commands: int = 0  # how many times a recorder saw it start

    @property
    def start_s(self) -> float:
        return self.parts[0].start_s

    @property
    def end_s(self) -> float:
        return self.parts[-1].end_s

    @cached_property
    def spans(self) -> list[Span]:
        return [(part.start_s, part.end_s) for part in self.parts]

    @cached_property
    def waits(self) -> list[Span]:
        return [(one[1], other[0]) for one, other in pairwise(self.spans)]

    @property
    def gpus(self) -> list[Gpu]:
        return list(dict.fromkeys(gpu for part in self.parts for gpu in part.gpus))

    @property
    def basis(self) -> str:
        return f"{self.span_basis} {self.gpu_basis}".strip()

    def spans_of(self, *gpus: Gpu) -> list[Span]:
        return [(it.start_s, it.end_s) for it in self.parts if not set(gpus).isdisjoint(it.gpus)]

    def absences(self, *gpus: Gpu) -> list[Span]:
        """Return the stretches between its start and end in which it held none of these GPUs."""
        edges = [self.start_s, *chain(*self.spans_of(*gpus)), self.end_s]
        return [span for span in zip(edges[::2], edges[1::2], strict=True) if span[0] < span[1]]


def find_job(
    placements: Sequence[Placement],
    logged: Sequence[LoggedSpan],
    gpus: Sequence[Gpu],
    extent: Span,
    chosen_span: tuple[float | None, float | None],
    gpus_chosen: bool,
) -> Job | None:
    """Work out the job from files that share a clock; None if nothing says where it is.

    A recorded command states its span. Otherwise the span is guessed from `logged`, the times at
    which the training logs were written, and from the GPUs' work around them. The user's
    `chosen_span` overrides either, and with `gpus_chosen` all of `gpus` count. `extent` is all the
    time that the files cover.
    """
    if lifetimes := _command_spans(placements, extent):
        job = _recorded(placements, lifetimes, logged, gpus, extent, gpus_chosen)
    elif logged:
        job = _infer(logged, gpus, extent, gpus_chosen)
    elif chosen_span != (None, None) or gpus_chosen or any(gpu.info.used_by_job for gpu in gpus):
        job = Job([JobPart(*extent, tuple(gpus))], WHOLE_SPAN)
    else:
        return None
    if len(job.parts) > 1:
        job = replace(job, parts=[_with_gpus_read(part, job) for part in job.parts])
    if chosen_span != (None, None):
        job = _within(job, *chosen_span, gpus, extent)
    if gpus_chosen:
        return replace(job, gpu_basis="Its GPUs were set by the user.")
    if not job.gpu_basis and any(gpu.info.used_by_job for gpu in gpus):
        return replace(job, gpu_basis="The log says which GPUs its process used.")
    return job


def _with_gpus_read(part: JobPart, job: Job) -> JobPart:
    """Drop from a part the GPUs that were read only during other attempts, as on another host."""

    def is_read(gpu: Gpu, start_s: float, end_s: float) -> bool:
        return any(log.span[0] < end_s and log.span[1] > start_s for log in gpu.parts)

    here = [gpu for gpu in part.gpus if is_read(gpu, part.start_s, part.end_s)]
    never = [gpu for gpu in part.gpus if not any(is_read(gpu, *span) for span in job.spans)]
    return replace(part, gpus=(*here, *never)) if here else part


def _within(
    job: Job, start_s: float | None, end_s: float | None, gpus: Sequence[Gpu], extent: Span
) -> Job:
    """Cut or extend a job to the user's span. Waits that lie wholly inside it stay left out."""
    if start_s is None:
        start_s = job.start_s if end_s is None or job.start_s < end_s else extent[0]
    if end_s is None:
        end_s = job.end_s if job.end_s > start_s else extent[1]
    start_s, end_s = max(start_s, extent[0]), min(end_s, extent[1])
    if start_s >= end_s:  # the files that covered it have been removed
        return job
    parts = [part for part in job.parts if part.start_s < end_s and part.end_s > start_s]
    if not parts:  # the evidence for the GPUs is from another time
        return Job([JobPart(start_s, end_s, tuple(gpus))], CHOSEN_SPAN)
    parts[0] = replace(parts[0], start_s=start_s)
    parts[-1] = replace(parts[-1], end_s=end_s)
    guessed = job.guessed and bool(job.gpu_basis)
    return replace(job, parts=parts, span_basis=CHOSEN_SPAN, guessed=guessed)


def _command_spans(placements: Sequence[Placement], extent: Span) -> list[LoggedSpan]:
    """Return when a recorded command ran. The tasks of one attempt overlap, and make one span."""
    spans = []
    for placement in placements:
        commands = placement.parsed.commands
        for command in commands:
            start_s, end_s = (place(placement.scale, t) for t in (command.start_s, command.end_s))
            running = placement.source.growing and command is commands[-1] and not command.ended
            spans.append(LoggedSpan(start_s, end_s, growing=running))
    spans = _join_close(spans or _old_recordings(placements), 0.0)
    if spans and spans[-1].growing:
        spans[-1] = replace(spans[-1], end_s=extent[1])
    return spans


def _old_recordings(placements: Sequence[Placement]) -> list[LoggedSpan]:
    """Return the spans of recordings that have no job file, as those of version 0.1 have not.

    Their GPUs were read for exactly as long as the command ran.
    """
    paths = {PurePosixPath(placement.source.name): placement for placement in placements}
    return [
        LoggedSpan(*span, growing=placement.source.growing)
        for path, placement in paths.items()
        if (span := placement.span)
        and placement.parsed.info.format == RECORDING
        and path.name == folder.GPU
        and any(path.with_name(name) in paths for name in RECORDED_BESIDE_GPUS)
    ]


def _recorded(
    placements: Sequence[Placement],
    lifetimes: Sequence[LoggedSpan],
    logged: Sequence[LoggedSpan],
    gpus: Sequence[Gpu],
    extent: Span,
    gpus_chosen: bool,
) -> Job:
    """Build the job from recorded commands, with a part for each of their `lifetimes`.

    A part has the GPUs that its recorders saw it use. GPUs from other logs, such as a host's, are
    added if they start and stop with the command.
    """
    basis = "It lasts as long as the recorded command."
    job = Job([JobPart(span.start_s, span.end_s, ()) for span in lifetimes], basis)
    outlasting = [] if gpus_chosen else [gpu for gpu in gpus if _read_outside(gpu, job)]
    starts = [(place(p.scale, c.start_s), c) for p in placements for c in p.parsed.commands]
    speaking = [] if gpus_chosen else starts
    _, _, unstated = stated_gpus(gpus, [command for _, command in speaking])
    parts, unmatched = [], False
    for span in lifetimes:
        commands = [command for at_s, command in speaking if span.start_s <= at_s <= span.end_s]
        used, possible, others = stated_gpus(gpus, commands)
        if any(command.used_gpus is not None for command in commands):
            others = unstated  # the rest are of other attempts' hosts
        if possible:
            used, unmatched = used + (guess_gpus(possible, span, logged) or possible), True
        # The GPUs of a host's longer log must start and stop with the command.
        activity = find_activity([gpu for gpu in others if gpu in outlasting], span)
        own = [each.gpu for each in moving_together(activity, span)]
        used += [gpu for gpu in others if gpu in own or gpu not in outlasting]
        parts.append(JobPart(span.start_s, span.end_s, tuple(used or others)))
    if len(parts) == 1 and extent[1] - extent[0] - lifetimes[0].length_s <= MIN_SPARE_S:
        parts = [JobPart(*extent, parts[0].gpus)]
    job = Job(parts, basis, commands=len(parts))
    sampled = max((len(placement.parsed.gpus) for placement in placements), default=0)
    if unmatched:
        return replace(job, gpu_basis=UNMATCHED_GPUS, guessed=sampled > 1)
    stated = any(command.used_gpus is not None for _, command in speaking)
    if stated and set(unstated) <= set(job.gpus):
        return replace(job, gpu_basis=USED_GPUS if job.gpus else NO_GPUS)
    return _explain_gpus(job, gpus)


def _explain_gpus(job: Job, gpus: Sequence[Gpu]) -> Job:
    """Add the sentence that says the GPUs were guessed, if some of them were left out."""
    if len(job.gpus) == len(gpus):
        return job
    listed = all(gpu.process_spans() for gpu in job.gpus)
    subject = "their processes" if listed else "they"
    return replace(
        job, gpu_basis=f"Its GPUs are guessed: {subject} start and stop with it.", guessed=True
    )


def _join_close(spans: Sequence[LoggedSpan], gap_s: float) -> list[LoggedSpan]:
    """Join spans that overlap, or are at most `gap_s` apart after allowing for their pace."""
    joined: list[LoggedSpan] = []
    for span in sorted(spans, key=lambda span: span.start_s):
        if (
            joined
            and span.start_s - span.lead_s - (last := joined[-1]).end_s <= gap_s + last.interval_s
        ):
            joined[-1] = LoggedSpan(
                last.start_s,
                max(last.end_s, span.end_s),
                max(last.interval_s, span.interval_s),
                max(last.lead_s, last.start_s - span.start_s + span.lead_s),
                last.growing or span.growing,
            )
        else:
            joined.append(span)
    return joined


def _infer(
    logged: Sequence[LoggedSpan], gpus: Sequence[Gpu], extent: Span, gpus_chosen: bool
) -> Job:
    """Guess the job from when its logs were written, and from which GPUs worked with them."""
    wait_s = max(MIN_WAIT_S, MIN_WAIT_SHARE * max(span.length_s for span in logged))
    spans = _join_close(logged, wait_s)
    job = Job([JobPart(span.start_s, span.end_s, tuple(gpus)) for span in spans], WHOLE_SPAN)
    # A neighbour shows only against idle readings on both sides of a finished job.
    surrounded = extent[0] < job.start_s and job.end_s < extent[1] and not spans[-1].growing
    if _covers_same_time(job, gpus, extent) and not (surrounded and len(gpus) > 1):
        return Job([JobPart(*extent, tuple(gpus))], WHOLE_SPAN)
    parts: list[JobPart] = []
    neighbours = False
    for span in spans:
        activity = find_activity(gpus, span)
        own = moving_together(activity, span)
        neighbours |= _has_neighbour(activity, own)
        start_s, end_s = np.clip(_widen(span, own, extent), *extent).tolist()
        used = tuple(gpus if gpus_chosen or not own else [each.gpu for each in own])
        if parts and start_s <= parts[-1].end_s:
            last = parts.pop()
            start_s, used = last.start_s, tuple(dict.fromkeys(last.gpus + used))
        parts.append(JobPart(start_s, end_s, used))
    job = Job(
        parts, "Its span is guessed from the training log and the GPU work around it.", "", True
    )
    if _covers_same_time(job, gpus, extent):
        job = Job([JobPart(*extent, tuple(job.gpus if neighbours else gpus))], WHOLE_SPAN)
    elif not any(_read_outside(gpu, job) for gpu in gpus) and not neighbours:
        parts = [replace(part, gpus=tuple(gpus)) for part in parts]
        job = Job(parts, "It lasts as long as each training log.")
    return _explain_gpus(job, gpus)


def _has_neighbour(activity: Sequence[GpuActivity], own: Sequence[GpuActivity]) -> bool:
    """Whether the job was seen to start and stop while another GPU worked right through."""
    others = [each for each in activity if each not in own and each.busy_share > 0.5]
    return any(each.idle_edges == 2 for each in own) and any(not e.idle_edges for e in others)


def _widen(logged: LoggedSpan, own: Sequence[GpuActivity], extent: Span) -> Span:
    """Extend a log's time to where its GPUs' work begins and ends."""
    busy = [each for each in own if each.busy_share]
    starts_s = [each.start_s for each in busy if each.start_s is not None]
    ends_s = [each.end_s for each in busy if each.end_s is not None]
    start_s = min(starts_s, default=logged.start_s - min(logged.lead_s, logged.interval_s))
    open_ended = (logged.growing and busy) or logged.interval_s >= extent[1] - extent[0]
    end_s = max(ends_s, default=extent[1] if open_ended else logged.end_s)
    return min(start_s, logged.start_s), max(end_s, logged.end_s)


def _read_outside(gpu: Gpu, job: Job) -> bool:
    """Whether a GPU's log covers clearly more time than the job, as a host's log does."""
    meter = EnergyMeter([gpu])
    inside_s = np.diff(meter.covered_s(np.ravel(job.spans)))[::2].sum()
    read_s = np.diff(meter.covered_s(np.array(gpu.span)))[0]
    return bool(read_s - inside_s > max(MIN_SPARE_S, MIN_SPARE_SHARE * inside_s))


def _covers_same_time(job: Job, gpus: Sequence[Gpu], extent: Span) -> bool:
    """Whether so little time lies outside the job that it is not worth setting apart."""
    job_s = sum(end_s - start_s for start_s, end_s in job.spans)
    least_s = max(MIN_SPARE_S, MIN_SPARE_SHARE * job_s, 3 * EnergyMeter(gpus).interval_s)
    return extent[1] - extent[0] - job_s <= least_s
