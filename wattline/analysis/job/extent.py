"""Works out the job: the time and the GPUs of the training that a run's files record."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import PurePosixPath

import numpy as np

from wattline.analysis.clocks.alignment import Placement
from wattline.analysis.gpus.devices import Gpu, stated_gpus
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.job.activity import ENDLESS_S, LoggedSpan, find_activity, own_gpus, widened
from wattline.analysis.job.attempts import Attempt, crash_s, error_span, logged_spans
from wattline.columns.arrays import Span, rise_between
from wattline.columns.curve import place
from wattline.data_loaders.tabular.samples import RECORDING
from wattline.recorder import folder

RECORDED_BESIDE_GPUS = (folder.OUTPUT, folder.MARKERS, folder.METRICS)
WHOLE_SPAN = "It lasts as long as the logs."
GUESSED_SPAN = "Its span is guessed from the training log and the GPU work around it."
CHOSEN_SPAN = "Its span was set by the user."
GUESSED_GPUS = "Its GPUs are guessed: {} start and stop with it."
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


@dataclass
class JobPart:
    """A stretch of time in which the job held some GPUs."""

    start_s: float
    end_s: float
    gpus: list[Gpu]


@dataclass
class Job:
    """The time and the GPUs that belong to the training. Energy and cost count only these.

    A host's log may cover a day on eight GPUs, while the job took an hour on two. A job has several
    parts if it waited between attempts, and each part has its own GPUs.
    """

    parts: list[JobPart]
    span_basis: str  # how its span was found, as a sentence
    gpu_basis: str = ""  # how its GPUs were found; empty if all count
    gpus_guessed: bool = False
    commands: int = 0  # how many times a recorder saw it start

    @property
    def guessed(self) -> bool:
        return self.gpus_guessed or self.span_basis == GUESSED_SPAN

    @property
    def span(self) -> Span:
        return self.parts[0].start_s, self.parts[-1].end_s

    @cached_property
    def waits(self) -> list[Span]:
        return [(one.end_s, other.start_s) for one, other in pairwise(self.parts)]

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
        edges = [self.span[0], *chain(*self.spans_of(*gpus)), self.span[1]]
        return [span for span in zip(edges[::2], edges[1::2], strict=True) if span[0] < span[1]]


def find_job(
    placements: list[Placement],
    attempts: Sequence[Attempt],
    gpus: list[Gpu],
    extent: Span,
    chosen_span: tuple[float | None, float | None],
    gpus_chosen: bool,
) -> Job | None:
    """Work out the job from files that share a clock; None if nothing says where it is.

    A recorded command states its span. Otherwise the span is guessed from when the training logs
    were written, and from the GPUs' work around them. The user's `chosen_span` overrides either,
    and with `gpus_chosen` all of `gpus` count. `extent` is all the time that the files cover.
    """
    whole_s, is_stated = extent[1] - extent[0], any(gpu.info.used_by_job for gpu in gpus)
    logged = [span for it in placements for span in logged_spans(it, attempts, gpus, whole_s)]
    if lifetimes := _command_spans(placements, extent):
        job = _recorded(placements, lifetimes, logged, gpus)
        if len(lifetimes) == 1 and whole_s - lifetimes[0].length_s <= MIN_SPARE_S:
            job.parts[0].start_s, job.parts[0].end_s = extent
    elif logged:
        job = _guessed(logged, gpus, extent)
    elif chosen_span != (None, None) or gpus_chosen or is_stated:
        job = Job([JobPart(*extent, gpus)], WHOLE_SPAN)
    else:
        return None
    if gpus_chosen:
        job.parts = [replace(part, gpus=gpus) for part in job.parts]
    elif not job.gpu_basis and len(job.gpus) < len(gpus):
        who = "their processes" if all(len(gpu.process_spans) for gpu in job.gpus) else "they"
        job.gpu_basis, job.gpus_guessed = GUESSED_GPUS.format(who), True
    _drop_gpus_of_other_attempts(job.parts)
    if chosen_span != (None, None):
        job = _within(job, *chosen_span, gpus, extent)
    if not job.commands and chosen_span[1] is None:
        _extend_to_crashes(job.parts, placements, extent[1])
    if gpus_chosen:
        job.gpu_basis, job.gpus_guessed = "Its GPUs were set by the user.", False
    elif is_stated and not job.gpu_basis:
        job.gpu_basis = "The log says which GPUs its process used."
    return job


def _drop_gpus_of_other_attempts(parts: list[JobPart]) -> None:
    """Drop from each part the GPUs that were read only during others, as on another host."""

    def is_read(gpu: Gpu, part: JobPart) -> bool:
        return any(log.span[0] < part.end_s and log.span[1] > part.start_s for log in gpu.parts)

    for part in parts:
        if here := [gpu for gpu in part.gpus if is_read(gpu, part)]:
            never = [gpu for gpu in part.gpus if not any(is_read(gpu, it) for it in parts)]
            part.gpus = here + never


def _extend_to_crashes(parts: list[JobPart], placements: list[Placement], last_s: float) -> None:
    """Make each part that ends in an error without a stamp last until its GPUs were freed."""
    errors = {
        place(placement.scale, fact.time_s): (fact, placement)
        for placement in placements
        for fact in placement.parsed.events
        if fact.time_s is not None and fact.line in placement.parsed.info.stamps_after_errors
    }
    times_s = [-np.inf, *sorted(errors)]
    for part, limit_s in zip(parts, [*(it.start_s for it in parts[1:]), last_s], strict=True):
        at_s = times_s[bisect_right(times_s, part.end_s) - 1]
        is_own = part.gpus and at_s >= part.start_s
        if is_own and (span := error_span(*errors[at_s], part.gpus, limit_s)):
            end_s = crash_s(span, part.gpus, part.end_s - part.start_s, limit_s == last_s)
            part.end_s = max(part.end_s, min(end_s, limit_s))


def _within(
    job: Job, start_s: float | None, end_s: float | None, gpus: list[Gpu], extent: Span
) -> Job:
    """Cut or extend a job to the user's span. Waits that lie wholly inside it stay left out."""
    if start_s is None:
        start_s = job.span[0] if end_s is None or job.span[0] < end_s else extent[0]
    if end_s is None:
        end_s = job.span[1] if job.span[1] > start_s else extent[1]
    start_s, end_s = max(start_s, extent[0]), min(end_s, extent[1])
    if start_s >= end_s:  # the files that covered it have been removed
        return job
    parts = [part for part in job.parts if part.start_s < end_s and part.end_s > start_s]
    if not parts:  # the evidence for the GPUs is from another time
        return Job([JobPart(start_s, end_s, gpus)], CHOSEN_SPAN)
    parts[0].start_s, parts[-1].end_s = start_s, end_s
    return replace(job, parts=parts, span_basis=CHOSEN_SPAN)


def _command_spans(placements: list[Placement], extent: Span) -> list[LoggedSpan]:
    """Return when a recorded command ran. The tasks of one attempt overlap, and make one span."""
    spans = []
    for placement in placements:
        for command in (commands := placement.parsed.info.commands):
            start_s, end_s = (place(placement.scale, t) for t in (command.start_s, command.end_s))
            running = placement.source.growing and command is commands[-1] and not command.ended
            spans.append(LoggedSpan(start_s, end_s, growing=running))
    spans = _join_close(spans or _old_recordings(placements), 0.0)
    if spans and spans[-1].growing:
        spans[-1].end_s = extent[1]
    return spans


def _old_recordings(placements: list[Placement]) -> list[LoggedSpan]:
    """Return the spans of recordings that have no job file, as those of version 0.1 have not.

    Their GPUs were read for exactly as long as the command ran.
    """
    paths = {PurePosixPath(placement.source.name): placement for placement in placements}
    return [
        LoggedSpan(*span, growing=it.source.growing)
        for path, it in paths.items()
        if path.name == folder.GPU and it.parsed.info.format == RECORDING and (span := it.span)
        if any(path.with_name(name) in paths for name in RECORDED_BESIDE_GPUS)
    ]


def _recorded(
    files: list[Placement], lifetimes: list[LoggedSpan], logged: list[LoggedSpan], gpus: list[Gpu]
) -> Job:
    """Build the job from recorded commands, with a part for each of their `lifetimes`.

    A part has the GPUs that its recorders saw it use. GPUs from other logs, such as a host's, are
    added if they start and stop with the command.
    """
    parts = [JobPart(span.start_s, span.end_s, []) for span in lifetimes]
    job = Job(parts, "It lasts as long as the recorded command.", commands=len(parts))
    outlasting = [gpu for gpu in gpus if _read_outside(gpu, parts)]
    starts = [(place(p.scale, c.start_s), c) for p in files for c in p.parsed.info.commands]
    _, _, unstated = stated_gpus(gpus, [command for _, command in starts])
    for part, span in zip(parts, lifetimes, strict=True):
        commands = [command for at_s, command in starts if span.start_s <= at_s <= span.end_s]
        used, possible, others = stated_gpus(gpus, commands)
        if any(command.used_gpus is not None for command in commands):
            others = unstated  # the rest are of other attempts' hosts
        if possible:
            used += own_gpus(possible, _time_at_work(possible, span, logged)) or possible
            job.gpu_basis = UNMATCHED_GPUS
            job.gpus_guessed = any(len(file.parsed.gpus) > 1 for file in files)
        own = own_gpus([gpu for gpu in others if gpu in outlasting], span)
        part.gpus = used + [gpu for gpu in others if gpu in own or gpu not in outlasting] or others
    if any(command.used_gpus is not None for _, command in starts) and {*unstated} <= {*job.gpus}:
        job.gpu_basis = job.gpu_basis or (USED_GPUS if job.gpus else NO_GPUS)
    return job


def _time_at_work(gpus: list[Gpu], command: LoggedSpan, logged: list[LoggedSpan]) -> LoggedSpan:
    """Return when a command trained: by its log, or else from the first work on these GPUs."""
    if inside := [it for it in logged if it.start_s < command.end_s and it.end_s > command.start_s]:
        return max(inside, key=lambda it: it.length_s)
    working = chain(*find_activity(gpus, command))
    starts_s = [it.start_s for it in working if it.start_s > -ENDLESS_S]
    return replace(command, start_s=max(command.start_s, min(starts_s, default=0.0)))


def _join_close(spans: Sequence[LoggedSpan], gap_s: float) -> list[LoggedSpan]:
    """Join spans that overlap, or are at most `gap_s` apart after allowing for their pace."""
    joined: list[LoggedSpan] = []
    for span in sorted(spans, key=lambda span: span.start_s):
        began_s = span.start_s - span.lead_s
        if joined and began_s - (last := joined[-1]).end_s <= gap_s + last.interval_s:
            last.end_s = max(last.end_s, span.end_s)
            last.interval_s = max(last.interval_s, span.interval_s)
            last.lead_s = max(last.lead_s, last.start_s - began_s)
            last.growing |= span.growing
        else:
            joined.append(span)
    return joined


def _guessed(logged: list[LoggedSpan], gpus: list[Gpu], extent: Span) -> Job:
    """Guess the job from when its logs were written, and from which GPUs worked with them."""
    spans = _join_close(logged, max(MIN_WAIT_S, MIN_WAIT_SHARE * max(it.length_s for it in logged)))
    # A neighbour shows only against idle readings on both sides of a finished job.
    surrounded = extent[0] < spans[0].start_s and spans[-1].end_s < extent[1]
    may_show = surrounded and len(gpus) > 1 and not spans[-1].growing
    if not may_show and _covers_same_time(spans, gpus, extent):
        return Job([JobPart(*extent, gpus)], WHOLE_SPAN)
    job, has_neighbour = Job([], GUESSED_SPAN), False
    for span in spans:
        own, others = find_activity(gpus, span)
        # The job was seen to start and stop, while another GPU worked right through.
        steady = any(it.busy_share > 0.5 and not it.idle_edges for it in others)
        has_neighbour |= steady and any(it.idle_edges == 2 for it in own)
        part = JobPart(*widened(span, own, extent), [it.gpu for it in own] or gpus)
        if job.parts and part.start_s <= job.span[1]:
            last = job.parts.pop()
            part.start_s, part.gpus = last.start_s, list(dict.fromkeys(last.gpus + part.gpus))
        job.parts.append(part)
    if _covers_same_time(job.parts, gpus, extent):
        return Job([JobPart(*extent, job.gpus if has_neighbour else gpus)], WHOLE_SPAN)
    if has_neighbour or any(_read_outside(gpu, job.parts) for gpu in gpus):
        return job
    parts = [replace(part, gpus=gpus) for part in job.parts]
    return Job(parts, "It lasts as long as each training log.")


def _read_outside(gpu: Gpu, parts: list[JobPart]) -> bool:
    """Whether a GPU's log covers clearly more time than the job, as a host's log does."""
    covered_s = EnergyMeter([gpu]).covered_s
    inside_s = rise_between(covered_s, np.transpose([(it.start_s, it.end_s) for it in parts])).sum()
    outside_s = rise_between(covered_s, gpu.span).item() - inside_s
    return bool(outside_s > max(MIN_SPARE_S, MIN_SPARE_SHARE * inside_s))


def _covers_same_time(job: Sequence[JobPart | LoggedSpan], gpus: list[Gpu], extent: Span) -> bool:
    """Whether so little time lies outside the job that it is not worth setting apart."""
    job_s = sum(part.end_s - part.start_s for part in job)
    least_s = max(MIN_SPARE_S, MIN_SPARE_SHARE * job_s, 3 * EnergyMeter(gpus).interval_s)
    return extent[1] - extent[0] - job_s <= least_s
