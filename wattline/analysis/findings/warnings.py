"""Warnings about anything that makes a run's figures less trustworthy."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from wattline.analysis import units
from wattline.analysis.files.option_use import option_use, unused_options
from wattline.analysis.files.source import MAX_EVENTS
from wattline.analysis.gpus.devices import Gpu, list_gpus
from wattline.analysis.gpus.meter import MIN_COVERAGE, counter_check
from wattline.analysis.job.activity import LoggedSpan, find_activity
from wattline.analysis.job.attempts import MAX_ATTEMPTS
from wattline.analysis.timeline import Timeline
from wattline.columns.arrays import enclosing, seconds_within
from wattline.data_loaders.choices import Choices

COUNTER_TOLERANCE = 0.05
MIN_COUNTER_GAP_J = 50.0  # the counter moves in steps, which matter in a very short run
MIN_DROPOUT_S = 30.0
LATE_READINGS_S = 120.0  # in a live run, one host's readings may arrive this long after another's
SAME_START_S = 60.0  # the processes of one job start and stop this close together


def data_warnings(timeline: Timeline) -> list[str]:
    """Return the warnings about files and readings. The page shows those on alignment apart."""
    checks = _about_files, _about_gpus, _about_energy, _about_dropouts, _about_sharing, _about_host
    found = [check(timeline) for check in (*checks, _about_options, _about_main_score)]
    return list(dict.fromkeys(chain(*found)))


def _about_options(timeline: Timeline) -> Iterator[str]:
    """A stored run's options only warn. While it grows, what they name may still come."""
    if not any(source.growing for source in timeline.sources):
        sources = [source for source in timeline.sources if source.choices != Choices()]
        uses = list(map(option_use, sources))
        yield from (text for it in sources for text in unused_options(it.choices, uses))


def _about_main_score(timeline: Timeline) -> Iterator[str]:
    for name in (it.id.name for it in timeline.metrics if it.meaning.main and not it.direction):
        yield f"{name} cannot be the main score until you say whether higher or lower is better."


def alignment_warnings(timeline: Timeline) -> list[str]:
    placements = timeline.alignment.placements
    texts = [(it.text if it.loose else "", it.zone.text if it.zone else "") for it in placements]
    return list(dict.fromkeys(filter(None, chain(*texts))))


def _about_files(timeline: Timeline) -> Iterator[str]:
    for name in timeline.unmatched_logs():
        yield (
            f"{name} serves other runs too, and nothing says which part of it is this run's. "
            "Energy and power here are the whole log's, until you set the job's start and end."
        )
    for source in timeline.sources:
        notes = [it.text for it in source.parsed.info.notes.values() if it.kind == "warning"]
        for text in filter(None, [source.error, source.caveat, *notes]):
            yield f"{source.name}: {text}"
        if left_out := source.parsed.events_left_out:
            yield f"{source.name}: {left_out:,} events past {MAX_EVENTS:,} are not marked."
    files = Counter(it.placement for log in timeline.trainings for it in chain(*log))
    for placement in (placement for placement, count in files.items() if count >= MAX_ATTEMPTS):
        yield (
            f"{placement.source.name} reaches the limit of {MAX_ATTEMPTS:,} starts in one file. "
            "The pauses before any others count as the job's time and energy."
        )


def _about_gpus(timeline: Timeline) -> Iterator[str]:
    files_by_gpu: dict[tuple[str, str], list[str]] = {}
    repeats: dict[tuple[str, str, bool], list[Gpu]] = {}
    for gpu in timeline.all_gpus:
        if gpu.repeats_a_total and gpu not in timeline.gpus:
            yield (
                "Several trackers counted the same energy at the same time, so they are taken to "
                "have read the same GPUs, and count once. If they did not, choose which GPUs count."
            )
        elif gpu.totals_only and " " in gpu.index and gpu in timeline.gpus:
            yield "Some runs overlap, and are added up. A GPU that they shared is counted twice."
        elif first := gpu.repeats:
            name, first_name = (it.placement.source.name for it in (gpu, first))
            both = gpu in timeline.gpus and first in timeline.gpus
            repeats.setdefault((name, first_name, both), []).append(first)
        elif gpu in timeline.gpus and not gpu.info.uuid:
            files_by_gpu.setdefault((gpu.host, gpu.index), []).append(gpu.placement.source.name)
    for (name, first_name, both), gpus in repeats.items():
        they, often = "they are" if len(gpus) > 1 else "it is", "twice" if both else "once"
        yield f"{name} repeats {list_gpus(gpus)} from {first_name}, and {they} counted {often}."
    for names in dict.fromkeys(tuple(names) for names in files_by_gpu.values() if len(names) > 1):
        yield (
            f"{' and '.join(names[:3])} use the same GPU numbers at the same time. They are taken "
            "to be different GPUs, and added up; if they are not, choose which GPUs count."
        )


def _about_energy(timeline: Timeline) -> Iterator[str]:
    logs = [log for gpu in timeline.gpus for log in gpu.power_logs]
    if holes_s := max((_holes_s(gpu, timeline) for gpu in timeline.gpus), key=sum, default=None):
        holes, lost = units.counted(len(holes_s), "hole"), units.format_duration(sum(holes_s))
        yield f"Energy leaves out {holes} in the power readings ({lost})."
    unpowered = [gpu for gpu in timeline.gpus if not gpu.curves("power_w")]
    if logs and (unread := [gpu.label for gpu in unpowered if not _is_second_die(gpu, timeline)]):
        yield f"The energy leaves out {', '.join(unread)}, with no power readings."
    if logs and (duration_s := timeline.duration_s):
        spans = np.concatenate([log.read_spans for log in logs])
        read = spans if timeline.span == timeline.extent else spans.clip(*timeline.span)
        share = timeline.seconds(read.min(), read.max()) / duration_s
        slack_s = 2 * timeline.meter.interval_s + 1
        if share < MIN_COVERAGE and (1 - share) * duration_s > slack_s:
            covered = units.format_share(share)
            yield f"Energy covers only the {covered} of the run with power readings."
    if check := counter_check(timeline.gpus):
        counter_j, integral_j = check
        # A superchip's counter covers its CPU and memory too, so it is higher by design.
        superchip = any(re.search(r"\bG[HB]\d00", gpu.info.name or "") for gpu in timeline.gpus)
        expected = superchip and counter_j > integral_j
        allowed_j = max(COUNTER_TOLERANCE * integral_j, MIN_COUNTER_GAP_J)
        if abs(counter_j - integral_j) > allowed_j and not expected:
            yield (
                f"The GPUs' energy counters give {units.format_energy(counter_j)}, but their power "
                f"readings add up to {units.format_energy(integral_j)} over the same time. "
                "The figures here use the readings."
            )


def _is_second_die(gpu: Gpu, timeline: Timeline) -> bool:
    """Whether a GPU is the second half of an AMD MI250, whose first gives the power of both."""
    source = gpu.placement.source
    is_amd = re.match("rocm|amd", source.parsed.info.format) or "MI250" in (gpu.info.name or "")
    dies = [it for it in timeline.all_gpus if it.placement.source is source]
    if not is_amd or not all(it.index.isdecimal() for it in dies):
        return False
    paired = all(bool(it.curves("power_w")) == (int(it.index) % 2 == 0) for it in dies)
    return paired and str(int(gpu.index) - 1) in [it.index for it in timeline.gpus]


def _holes_s(gpu: Gpu, timeline: Timeline) -> list[float]:
    """Return the length of each hole in a GPU's power readings while the job held it."""
    lengths_s = []
    for log in (log for log, power in gpu.power_logs.items() if len(power.holes)):
        edges_s = log.read_spans.ravel()[1:-1].clip(*timeline.span)
        held_s = edges_s - seconds_within(gpu.absences, edges_s)
        # A hole that is nearly all a wait between attempts is no loss.
        lost_s, whole_s = np.diff(held_s)[::2], np.diff(edges_s)[::2]
        lengths_s += lost_s[lost_s > (1 - MIN_COVERAGE) * whole_s].tolist()
    return lengths_s


def _about_dropouts(timeline: Timeline) -> Iterator[str]:
    """Name the GPUs whose readings end while the job and the other GPUs go on."""
    tied = [gpu for gpu in timeline.gpus if timeline.timed and not gpu.placement.loose]
    read = {gpu: [curve.span for curve in gpu.curves("power_w")] for gpu in tied}
    spans = {gpu: enclosing(each) for gpu, each in read.items() if each}
    growing = any(source.growing for source in timeline.sources)
    least_s = LATE_READINGS_S if growing else min(MIN_DROPOUT_S, (timeline.duration_s or 0) / 5)
    stopped = {}
    for gpu, (_, end_s) in spans.items():
        others_s = max(last for first, last in spans.values() if first < end_s or last == end_s)
        until_s = min(others_s, timeline.span[1], *(s for s, e in gpu.absences if e > end_s))
        if until_s - end_s > max(least_s, 5 * gpu.interval_s):
            stopped[gpu] = end_s, until_s - end_s
    if stopped:
        at_s, early_s = min(stopped.values())
        them = "them" if len(stopped) > 1 else "it"
        yield (
            f"{list_gpus(list(stopped))} stopped reporting at {units.format_moment(at_s)}, "
            f"{units.format_duration(early_s)} before the other GPUs. From there the energy leaves "
            f"{them} out, and the line of summed power ends."
        )


def _about_sharing(timeline: Timeline) -> Iterator[str]:
    """Warn of GPUs that others used too, since one sensor measures all that runs on a GPU."""
    stated = {key: why for s in timeline.sources for key, why in s.parsed.info.shared_gpus.items()}
    sliced, shared = [], []
    for gpu in timeline.gpus:
        why = stated.get((gpu.host, gpu.index))
        names = " ".join(filter(None, [gpu.index, gpu.info.uuid, gpu.info.name]))
        if why == "mig" or gpu.info.mig or re.search(r"\bMIG\b", names):
            sliced.append(gpu)
        elif why or _ran_other_processes(gpu, timeline):
            shared.append(gpu)
    for gpus, cause, users in (
        (sliced, "split into MIG slices", "the other slices"),
        (shared, "shared with other processes", "those"),
    ):
        if gpus:
            yield (
                f"{list_gpus(gpus)} {'were' if len(gpus) > 1 else 'was'} {cause}. Power and energy "
                f"are the whole GPU's reading, and include what {users} used."
            )


def _ran_other_processes(gpu: Gpu, timeline: Timeline) -> bool:
    """Whether two listed processes overlap during the job, but do not start and stop together."""
    if len(spans_s := gpu.process_spans) < 2:
        return False
    in_job_s = spans_s.clip(*timeline.span)
    longest = int(np.diff(in_job_s).argmax())
    beside_s = np.diff(in_job_s.clip(*in_job_s[longest])).ravel()
    length_s = timeline.span[1] - timeline.span[0]
    apart_s = np.abs(spans_s - spans_s[longest]).max(axis=1)
    apart = apart_s > max(SAME_START_S, 2 * gpu.interval_s)
    return bool((apart & (beside_s > (1 - MIN_COVERAGE) * length_s)).any())


def _about_host(timeline: Timeline) -> Iterator[str]:
    """Warn where the CPU's and RAM's energy covers other jobs too, or not all of this one."""
    for name in timeline.host.unaligned:
        yield f"{name} outlasts the job, so the host's energy counts only once it is aligned."
    if not (host := timeline.host):
        return
    hosts = {device.host for device in host.devices}
    others = [gpu for gpu in timeline.all_gpus if gpu not in timeline.gpus and not gpu.repeats]
    others = [gpu for gpu in others if "" in hosts or gpu.host in {"", *hosts}]
    busy = any(find_activity(others, LoggedSpan(*timeline.span)))
    stated = any(part == "cpu" for it in timeline.sources for _, part in it.parsed.info.shared_gpus)
    if busy or stated or any(_about_sharing(timeline)):
        yield "Other jobs shared this host. Its CPU and RAM energy includes what they used."
    for name, read_s in host.short_logs.items():
        read, whole = map(units.format_duration, (read_s, timeline.duration_s))
        yield f"{name} has the host's energy for only {read} of the job's {whole}."
