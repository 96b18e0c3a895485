import csv
import time
from datetime import UTC, datetime

from wattline.reports.report import build_report


def wait_for(condition, timeout_s=20):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def report(library, run_id):
    return build_report(library.open(run_id).timeline)


def stored(library, run_id):
    run = library.runs.get(run_id)
    return {file.path: library.runs.path(run_id, file).read_bytes() for file in run.present}


def gpu_rows(library, run_id, name="gpu.csv", gpu="0"):
    text = stored(library, run_id).get(name, b"").decode()
    lines = text[: text.rfind("\n") + 1].splitlines()
    return [row for row in csv.DictReader(lines) if row["gpu"] == gpu]


def seconds(row):
    return datetime.fromisoformat(row["time"]).timestamp()


def log_line(step, time_s=None, zone=UTC):
    """With a time, the line is stamped with the wall clock of `zone`, which it does not name."""
    stamp = f"{datetime.fromtimestamp(time_s, zone):%Y-%m-%d %H:%M:%S,%f}"[:-3] if time_s else ""
    return f"{stamp} INFO step: {step} loss: {1 / step:.5f}\n".lstrip()


def log_lines(first, last):
    return "".join(log_line(step) for step in range(first, last + 1))


GPU_LOG = "timestamp, index, power.draw [W]\n" + "".join(
    f"2026/01/05 10:00:0{second}.000, 0, 100.00 W\n" for second in range(5)
)
