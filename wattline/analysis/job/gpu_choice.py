"""Chooses a job's GPUs: those on which its processes were seen, or else those that work with it."""

from collections.abc import Sequence
from dataclasses import replace

from wattline.analysis.gpus.devices import Gpu
from wattline.analysis.job.activity import GpuActivity, LoggedSpan, find_activity
from wattline.data_loaders.job_info import CommandLifetime

MIN_TOLERANCE_S = 60.0  # the GPUs of one job start and stop this close together
TOLERANCE_SHARE = 0.02


def default_gpus(gpus: Sequence[Gpu], commands: Sequence[CommandLifetime]) -> list[Gpu]:
    """Return the GPUs that may count if the user chose none.

    That leaves out repeated logs of one GPU, and GPUs that a file says the job did not use.
    """
    stating = {gpu.placement for gpu in gpus if gpu.info.used_by_job}
    kept = set().union(*stated_gpus(gpus, commands))
    return [
        gpu
        for gpu in gpus
        if gpu in kept
        and not gpu.repeats
        and (gpu.info.used_by_job or gpu.placement not in stating)
    ]


def stated_gpus(
    gpus: Sequence[Gpu], commands: Sequence[CommandLifetime]
) -> tuple[list[Gpu], list[Gpu], list[Gpu]]:
    """Sort the GPUs by what the recorded commands say about them, into three lists.

    1. Those that a command used.
    2. Those that it may have used, as in a container that hides its processes.
    3. Those on hosts about which no command says anything.
    """

    def among(gpu: Gpu, ids: Sequence[str], host: str) -> bool:
        return gpu.info.uuid in ids or (gpu.host == host and gpu.index in ids)

    stating = [command for command in commands if command.used_gpus is not None]
    used = [gpu for gpu in gpus if any(among(gpu, c.used_gpus or (), c.host) for c in stating)]
    rest = [gpu for gpu in gpus if gpu not in used]
    possible = [gpu for gpu in rest if any(among(gpu, c.possible_gpus, c.host) for c in stating)]
    hosts = {command.host for command in stating}
    return used, possible, [gpu for gpu in rest if gpu not in possible and gpu.host not in hosts]


def guess_gpus(gpus: Sequence[Gpu], command: LoggedSpan, logged: Sequence[LoggedSpan]) -> list[Gpu]:
    """Guess which GPUs a recorded command used, from how their work fits its training log.

    If it wrote no log, the time from the first work on any GPU to the command's end stands in.
    """
    inside = [it for it in logged if it.start_s < command.end_s and it.end_s > command.start_s]
    if inside:
        span = max(inside, key=lambda it: it.length_s)
    else:  # a command sets up for a while before it works
        starts_s = [it.start_s for it in find_activity(gpus, command) if it.start_s is not None]
        span = replace(command, start_s=max(command.start_s, min(starts_s, default=0.0)))
    return [each.gpu for each in moving_together(find_activity(gpus, span), span)]


def moving_together(activity: Sequence[GpuActivity], logged: LoggedSpan) -> list[GpuActivity]:
    """Pick the GPU whose work best fits the log, and those that start and stop with it."""
    busiest = max((each.busy_share for each in activity), default=0.0)
    if not busiest:
        return []
    began_s = logged.start_s - logged.lead_s

    def edges(each: GpuActivity) -> tuple[float, float]:
        endless_s = 1e12
        start_s, end_s = each.start_s, each.end_s
        return -endless_s if start_s is None else start_s, endless_s if end_s is None else end_s

    def misfit(each: GpuActivity) -> tuple[float, int]:
        start_s, end_s = edges(each)
        apart_s = max(began_s - start_s, start_s - logged.start_s, 0) + abs(end_s - logged.end_s)
        return apart_s, -each.idle_edges

    # A job that leaves its GPU idle between steps is less busy than a neighbour.
    best = min((each for each in activity if each.busy_share >= busiest / 4), key=misfit)
    first_s, last_s = edges(best)
    first_s = min(first_s, logged.start_s)
    tolerance_s = max(MIN_TOLERANCE_S, TOLERANCE_SHARE * logged.length_s, 2 * best.gpu.interval_s)
    tolerance_s = min(tolerance_s, max(logged.length_s / 10, 2 * best.gpu.interval_s))

    def belongs(each: GpuActivity) -> bool:
        if best.idle_edges == 2 and each.idle_edges == 0:
            return False  # it was at work before the job began, and still is after the job
        start_s, end_s = edges(each)
        starts = first_s - tolerance_s <= start_s <= max(first_s, logged.start_s) + tolerance_s
        if not (each.busy_share and starts and end_s <= max(last_s, logged.end_s) + tolerance_s):
            return False
        # A rank may finish early, as when the first one evaluates alone, or stop reporting.
        return end_s >= last_s - tolerance_s or each.busy_share >= best.busy_share / 2

    return [each for each in activity if belongs(each)]
