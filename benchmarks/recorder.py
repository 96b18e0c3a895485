"""What recording costs at 8 GPUs and 10 Hz, beside a bare pynvml loop in the same run.

    python -m benchmarks.recorder [--seconds N]

The GPUs are the tests' C stand-in for NVML, which answers at once: a real driver's own time per
call comes on top, for the recorder and the bare loop alike. Needs a C compiler.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.wattline_package import fake_server, stand_in

WARM_UP_S = 3
CALLS = 20_000

BARE_LOOP = """
import itertools, time, pynvml as n
n.nvmlInit()
handles = [n.nvmlDeviceGetHandleByIndex(i) for i in range(n.nvmlDeviceGetCount())]
for tick in itertools.count():
    for h in handles:
        n.nvmlDeviceGetPowerUsage(h)
        if tick % 10 == 0:
            n.nvmlDeviceGetMemoryInfo(h, version=n.nvmlMemory_v2)
            n.nvmlDeviceGetUtilizationRates(h)
            n.nvmlDeviceGetTemperatureV(h, n.NVML_TEMPERATURE_GPU)
            n.nvmlDeviceGetClockInfo(h, n.NVML_CLOCK_SM)
            n.nvmlDeviceGetCurrentClocksEventReasons(h)
            n.nvmlDeviceGetEnforcedPowerLimit(h)
            n.nvmlDeviceGetTotalEnergyConsumption(h)
    time.sleep(0.1)
"""
JOB = """
import itertools, time
for step in itertools.count():
    print(f"step {step} loss 0.1234 lr 0.001")
    time.sleep(0.1)
"""
CALL_COSTS = f"""
import json, os, time, timeit, wattline
def phase():
    with wattline.phase("eval"):
        pass
def by_hand():
    with open(os.environ["PEER_FILE"], "a") as file:
        file.write(json.dumps(dict(time=time.time(), step=5, loss=0.3)) + "\\n")
for call in phase, lambda: wattline.log(step=5, loss=0.3), by_hand:
    print(timeit.timeit(call, timer=time.process_time, number={CALLS}) / {CALLS} * 1e6)
"""


def recorder(folder: Path, job: str, *options: str) -> list[str]:
    record = [sys.executable, "-m", "wattline", "record", "-o", str(folder), *options]
    return [*record, "--", sys.executable, "-c", job]


def own_processes(root: psutil.Process) -> list[psutil.Process]:
    """The process and its helper shells, without the job."""
    return [root, *(child for child in root.children() if child.cmdline()[-1] != JOB)]


def cpu_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure_running(commands: dict[str, list[str]], env: dict[str, str], seconds: float) -> None:
    quiet = subprocess.DEVNULL
    roots = {
        name: psutil.Popen(command, env=env, stdout=quiet, stderr=quiet)
        for name, command in commands.items()
    }
    try:
        time.sleep(WARM_UP_S)
        groups = {name: own_processes(root) for name, root in roots.items()}
        before_s = {name: cpu_s(group) for name, group in groups.items()}
        time.sleep(seconds)
        print(f"{'':22}{'% of a core':>12}{'MB resident':>13}{'CPU ratio':>11}{'MB ratio':>10}")
        peer = None
        for name, group in groups.items():
            share_pct = 100 * (cpu_s(group) - before_s[name]) / seconds
            memory_mb = sum(process.memory_info().rss for process in group) / 1e6
            peer = peer or (share_pct or float("nan"), memory_mb)
            ratios = f"{share_pct / peer[0]:11.1f}{memory_mb / peer[1]:10.1f}"
            print(f"{name:22}{share_pct:12.2f}{memory_mb:13.1f}{ratios}")
        print(f"{'target':22}{'under 2':>12}{'under 60':>13}")
    finally:
        for root in roots.values():
            root.terminate()
        psutil.wait_procs(roots.values())


def measure_calls(folder: Path, env: dict[str, str]) -> None:
    env = env | {"PEER_FILE": str(folder / "peer.jsonl")}
    print(f"\n{'µs of CPU a call':22}{'phase':>12}{'log':>13}{'open, dumps, write':>21}")
    for name, command in [
        ("outside a recording", [sys.executable, "-c", CALL_COSTS]),
        ("inside a recording", recorder(folder / "calls", CALL_COSTS)),
    ]:
        printed = subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL)
        phase_us, log_us, peer_us = map(float, printed.split())
        print(f"{name:22}{phase_us:12.2f}{log_us:13.2f}{peer_us:21.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    seconds = parser.parse_args().seconds
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch, fake_server.serving() as server:
        folder = Path(scratch)
        env = stand_in.library_environment(stand_in.build("cc", folder, "-O2"))
        env["WATTLINE_TOKEN"] = fake_server.TOKEN
        commands = {
            "bare pynvml loop": [sys.executable, "-c", BARE_LOOP],
            "record": recorder(folder / "local", JOB),
            "record --server": recorder(folder / "streamed", JOB, "--server", server.url),
        }
        measure_running(commands, env, seconds)
        if not server.finished:
            sys.exit("The recording was not streamed, so its figures mean nothing.")
        measure_calls(folder, env)


if __name__ == "__main__":
    main()
