"""What recording costs at 8 GPUs and 10 Hz, beside a bare pynvml loop in the same run.

The GPUs are the tests' C stand-in for NVML, which answers at once: a real driver's own time per
call comes on top, for the recorder and the bare loop alike. Needs a C compiler.
"""

import logging
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.inputs import Inputs
from benchmarks.results import Row, size
from tests.recorder import fake_server, powercap, stand_in

WARM_UP_S = 3
SECONDS = 20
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


def measure_running(commands: dict[str, list[str]], env: dict[str, str]) -> Iterator[Row]:
    """The first command is the baseline. All run at the same time."""
    quiet = subprocess.DEVNULL
    roots = [psutil.Popen(c, env=env, stdout=quiet, stderr=quiet) for c in commands.values()]
    try:
        time.sleep(WARM_UP_S)
        groups = [own_processes(root) for root in roots]
        before_s = [cpu_s(group) for group in groups]
        time.sleep(SECONDS)
        shares = [(cpu_s(g) - used_s) / SECONDS for g, used_s in zip(groups, before_s, strict=True)]
        resident = [sum(process.memory_info().rss for process in group) for group in groups]
    finally:
        for root in roots:
            root.terminate()
        psutil.wait_procs(roots)
    bare, *names = commands
    for name, share, resident_bytes in zip(names, shares[1:], resident[1:], strict=True):
        yield Row(
            f"`{name}`, 8 GPUs at 10 Hz and RAPL",
            f"{share:.1%} of a core, {size(resident_bytes)}",
            f"{shares[0]:.1%}, {size(resident[0])}, {bare}",
            target="< 2%, < 60 MB",
            met=share < 0.02 and resident_bytes < 60e6,
        )


def measure_calls(folder: Path, env: dict[str, str]) -> Iterator[Row]:
    env = env | {"PEER_FILE": str(folder / "peer.jsonl")}
    for name, command in [
        ("inside a recording", recorder(folder / "calls", CALL_COSTS)),
        ("outside one", [sys.executable, "-c", CALL_COSTS]),
    ]:
        printed = subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL)
        phase_us, log_us, peer_us = map(float, printed.split())
        yield Row(
            f"CPU time of `phase()` and `log()` {name}",
            f"{phase_us:.1f} µs and {log_us:.1f} µs",
            f"{peer_us:.1f} µs, appending a JSON line by hand",
        )


def measure(inputs: Inputs) -> Iterator[Row]:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with inputs.scratch() as folder, fake_server.serving() as server:
        env = stand_in.library_environment(stand_in.build("cc", folder, "-O2"))
        env["WATTLINE_TOKEN"] = fake_server.TOKEN
        commands = {
            "a bare pynvml loop": [sys.executable, "-c", BARE_LOOP],
            "wattline record": recorder(folder / "local", JOB),
            "wattline record --server": recorder(folder / "streamed", JOB, "--server", server.url),
        }
        with powercap.Powercap(folder).running() as variables:
            running = list(measure_running(commands, env | variables))
        assert "host.csv" in server.files, "The stand-in for RAPL was not read."
        assert server.finished, "The recording was not streamed, so its figures mean nothing."
        yield from running
        yield from measure_calls(folder, env)
