"""Invents GPUs and their jobs, so that a person without a GPU can see a lab server."""

import math
import random
import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

from wattline.live.jobs.processes import JobOrigin
from wattline.recorder.gpus import GpuDevice, GpuInterval, GpuReading

CYCLE_S = 180.0
EPOCH_S, TRAIN_S = 30.0, 22.0  # the rest of an epoch is evaluation
IDLE_W, POWER_LIMIT_W = 55.0, 300.0
SOFTWARE_POWER_CAP = 0x4
PAST_DAYS = 80
PAST_STEP_S = 8 * 3600


class _Script(NamedTuple):
    """An invented job, which runs between these seconds of every cycle."""

    user: str
    command: str
    gpu: int
    start_s: float
    end_s: float
    exit_code: int = 0
    activity_pct: float = 90.0


SCRIPTS = (
    _Script("simulated-a", "python train.py --lr 3e-4 --epochs 90", 0, 0, 170),
    _Script("simulated-b", "python finetune.py --batch-size 512", 1, 0, 20, exit_code=137),
    _Script("simulated-b", "python finetune.py --batch-size 128", 1, 45, 150),
    _Script("simulated-c", "python evaluate.py --split test", 1, 70, 110, activity_pct=30.0),
)


class SimulatedLab:
    """Stands in for both the driver (a GpuSource) and the host's processes (a ProcessTable).

    Its two GPUs run the SCRIPTS over and over. Its pids are negative, so none is a real one.
    """

    def __init__(self) -> None:
        self.gpus = [GpuDevice(i, f"SIMULATED-{i}", "Simulated GPU") for i in range(2)]
        self.unreachable: list[int] = []
        self._start_s = time.time()
        self._first_cycle = round(self._start_s)  # so that a restart starts new jobs

    def read(self, gpu: GpuDevice, full: bool) -> GpuReading:
        now_s, busy = time.time(), bool(self.processes(gpu))
        training = (now_s - self._start_s) % EPOCH_S < TRAIN_S
        ripple = math.sin(2.5 * (now_s - self._start_s) + gpu.index) + random.gauss(0, 0.3)
        load_w = (284 if training else 165) - 12 * gpu.index + 14 * ripple
        demand_w = load_w if busy else random.gauss(IDLE_W, 1)
        power_w, capped = round(min(demand_w, POWER_LIMIT_W), 3), demand_w > POWER_LIMIT_W
        if not full:
            return GpuReading(now_s, gpu, power_w)
        return GpuReading(
            now_s,
            gpu,
            power_w,
            memory_mib=(30720.0 if training else 18432.0) * busy,
            utilization_pct=round((95 if training else 60) + ripple) * busy,
            temperature_c=round((72 if training else 63) + ripple) if busy else 38,
            sm_clock_mhz=1350 if capped else 1410,
            throttle=SOFTWARE_POWER_CAP * capped,
            power_limit_w=POWER_LIMIT_W,
            memory_total_mib=40960.0,
        )

    def processes(self, gpu: GpuDevice) -> tuple[int, ...]:
        cycle, at_s = divmod(time.time() - self._start_s, CYCLE_S)
        return tuple(
            _pid(self._first_cycle + int(cycle), number)
            for number, script in enumerate(SCRIPTS)
            if script.gpu == gpu.index and script.start_s <= at_s < script.end_s
        )

    def activity(self, gpu: GpuDevice) -> dict[int, float]:
        return {pid: _script(pid).activity_pct for pid in self.processes(gpu)}

    def origin(self, pid: int, gpu_pids: Collection[int]) -> JobOrigin:
        script = _script(pid)
        program = f"Simulated {script.command.split()[1]}"
        return JobOrigin(f"simulated:{pid}", pid, 0.0, script.user, script.command, program)

    def watch(self, pids: Collection[int]) -> None:
        """There is nothing to follow."""

    def is_alive(self, pid: int) -> bool:
        return any(pid in self.processes(gpu) for gpu in self.gpus)

    def exit_code(self, pid: int) -> int | None:
        return None if self.is_alive(pid) else _script(pid).exit_code

    def past(self) -> Iterator[list[GpuInterval]]:
        """Yields invented months before now, so that the Usage page has something to show."""
        chance = random.Random(0)
        for step in range(PAST_DAYS * 86_400 // PAST_STEP_S, 3, -1):
            start_s, intervals = self._start_s - step * PAST_STEP_S, []
            for gpu in self.gpus:
                own = [number for number, script in enumerate(SCRIPTS) if script.gpu == gpu.index]
                pids = tuple(_pid(step, n) for n in own if chance.random() < 0.8 / len(own))
                busy = bool(pids) and chance.random() < 0.88
                power_w = chance.uniform(230, 290) if busy else IDLE_W
                last = GpuReading(start_s + PAST_STEP_S, gpu, utilization_pct=90 * busy)
                intervals.append(GpuInterval(start_s, last, power_w * PAST_STEP_S, pids))
            yield intervals


def _pid(cycle: int, number: int) -> int:
    return -(cycle * len(SCRIPTS) + number)


def _script(pid: int) -> _Script:
    return SCRIPTS[-pid % len(SCRIPTS)]
