"""Describes the job in words: what it was taken to be, why, and what the whole log holds."""

from wattline.analysis.gpus.devices import list_gpus
from wattline.analysis.gpus.meter import EnergyMeter
from wattline.analysis.timeline import Timeline
from wattline.analysis.units import counted, format_duration, format_moment, format_watt_hours


def whole_log_energy_j(timeline: Timeline) -> float | None:
    """Return the energy of every GPU in the logs, over all their time."""
    gpus = [gpu for gpu in timeline.all_gpus if not gpu.repeats]
    return EnergyMeter(gpus, whole_log=True).between(*timeline.extent)[0]


def job_scope(timeline: Timeline) -> str:
    """Return the job's time and GPUs, such as "1:20:00 to 2:20:00 on GPU 2 and GPU 3"."""
    start, end = timeline.span
    text = f"{format_moment(start)} to {format_moment(end)}"
    if timeline.gpus and len(timeline.all_gpus) > 1:
        text += f" on {list_gpus(timeline.gpus)}"
    if waited_s := end - start - timeline.seconds(start, end):
        text += f", without {format_duration(waited_s)} in which it did not run"
    return text


def whole_log(timeline: Timeline) -> str:
    """Return the whole log's figures, such as "2.9 kWh in 4 h on 4 GPUs"."""
    first, last = timeline.extent
    count = sum(not gpu.repeats for gpu in timeline.all_gpus)
    text = format_duration(last - first)
    if (energy_j := whole_log_energy_j(timeline)) is not None:
        text = f"{format_watt_hours(energy_j)} in {text}"
    return f"{text} on {counted(count, 'GPU')}" if count > 1 else text


def describe_job(timeline: Timeline) -> str | None:
    """Return what the job is and why; None where it is surely all that the logs hold."""
    if not (job := timeline.job):
        return None
    if not timeline.narrowed:
        return job.gpu_basis if job.guessed and job.gpu_basis else None
    return (
        f"The figures are for the job only: {job_scope(timeline)}. {job.basis} "
        f"The whole log has {whole_log(timeline)}."
    )
