"""Written logs of a job on a host that others use too."""

from contextlib import contextmanager
from datetime import datetime, timedelta

from wattline.analysis.timeline import Adjustments
from wattline.reports.report import build_report
from wattline.store.paths.one_run import read_paths

START = datetime(2025, 3, 14, 10)
IDLE = (60, 4, 0)  # watts, MiB and utilisation


def stamp(seconds):
    return f"{START + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"


def load_at(work, seconds):
    """`work` lists a GPU's loads as (start, end, watts, MiB, utilisation)."""
    return next((load[2:] for load in work if load[0] <= seconds <= load[1]), IDLE)


def host_csv(length_s, *gpus, every_s=10, only_power=False, start_s=0):
    count = 1 if only_power else 3
    names = ["power.draw [W]", "memory.used [MiB]", "utilization.gpu [%]"][:count]
    rows = [
        ", ".join(map(str, [stamp(seconds), index, *load_at(work, seconds)[:count]]))
        for seconds in range(start_s, start_s + length_s + 1, every_s)
        for index, work in enumerate(gpus)
    ]
    return "\n".join([", ".join(["timestamp", "index", *names]), *rows, ""])


def smi_tables(length_s, *gpus, processes=(), mig="N/A"):
    """`processes` lists (GPU, process id, start, end)."""
    rows = []
    for seconds in range(0, length_s + 1, 20):
        rows += [f"{START + timedelta(seconds=seconds):%a %b %d %X %Y}", "| NVIDIA-SMI 550.1 |"]
        for index, work in enumerate(gpus):
            watts, memory, utilization = load_at(work, seconds)
            rows += [
                f"|   {index}  Made Up 80GB   On  |   00000000:0{index}:00.0 Off |       0 |",
                f"| 0% 30C P0 {watts}W / 400W | {memory}MiB / 81920MiB | {utilization}% Default |",
                f"|                  |                  |        {mig} |",
            ]
        rows += [
            f"|    {gpu}   N/A  N/A   {pid}    C   python      900MiB |"
            for gpu, pid, start_s, end_s in processes
            if start_s <= seconds <= end_s
        ]
    return "\n".join([*rows, ""])


def train_log(start_s, end_s, first_step=0, every_s=30, quiet_s=0):
    """One step a second. Nothing is logged in the first `quiet_s`."""
    rows = []
    for seconds in range(start_s + max(every_s, quiet_s), end_s + 1, every_s):
        step = first_step + seconds - start_s
        rows.append(f"{stamp(seconds)} INFO step {step} loss {1 + 100 / step:.4f}")
        if step % 300 == 0:
            rows.append(f"{stamp(seconds)} INFO step {step} val_accuracy {1 - 100 / step:.4f}")
    return "\n".join([*rows, ""])


def busy(start_s, end_s, watts=300, memory_mib=20_000):
    return start_s, end_s, watts, memory_mib, 95


def shared_host():
    """The job takes 720 kJ on GPUs 1 and 2, from 20:00 to 40:00. A neighbour has GPU 0."""
    job = [busy(0, 300, 250), busy(1200, 2400)]
    return {
        "host.csv": host_csv(4800, [busy(100, 4800, 350)], job, job, []),
        "job.log": train_log(1200, 2400),
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@contextmanager
def opened(folder, files, **adjustments):
    with read_paths([write(folder, files)], Adjustments(**adjustments)) as timeline:
        yield timeline


def report_of(folder, files):
    with opened(folder, files) as timeline:
        return build_report(timeline)
