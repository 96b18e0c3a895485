"""Invented GPU readings, so that a person without a GPU can see live mode."""

import math
import random
import time

from wattline.recorder.gpus import GpuDevice, GpuProcess, GpuReading

CYCLE_S = 30.0
TRAIN_S = 22.0
POWER_LIMIT_W = 300.0
SOFTWARE_POWER_CAP = 0x4


class SimulatedSource:
    """GPUs that alternate between a training load and a lighter evaluation load."""

    def __init__(self, count: int = 2) -> None:
        self.gpus = [
            GpuDevice(index, f"SIMULATED-{index}", "Simulated GPU") for index in range(count)
        ]
        self._start_s = time.time()
        self._last_s = [self._start_s] * count
        self._energy_j = [0.0] * count

    def read(self, gpu: GpuDevice, full: bool) -> GpuReading:
        now_s = time.time()
        training = self._is_training(now_s)
        ripple = math.sin(2.5 * (now_s - self._start_s) + gpu.index) + random.gauss(0, 0.3)
        demand_w = (284 if training else 165) - 12 * (gpu.index % 4) + 14 * ripple
        power_w = round(min(demand_w, POWER_LIMIT_W), 3)
        self._energy_j[gpu.index] += power_w * max(0, now_s - self._last_s[gpu.index])
        self._last_s[gpu.index] = now_s
        if not full:
            return GpuReading(now_s, gpu, power_w)
        capped = demand_w > POWER_LIMIT_W
        return GpuReading(
            now_s,
            gpu,
            power_w,
            memory_mib=self._memory_mib(now_s),
            utilization_pct=round((95 if training else 60) + ripple),
            temperature_c=round((72 if training else 63) + ripple),
            sm_clock_mhz=1350 if capped else 1410,
            throttle=SOFTWARE_POWER_CAP if capped else 0,
            power_limit_w=POWER_LIMIT_W,
            memory_total_mib=40960.0,
            energy_counter_j=round(self._energy_j[gpu.index], 3),
        )

    def processes(self, gpu: GpuDevice) -> list[GpuProcess]:
        return [GpuProcess(0, "simulated training", self._memory_mib(time.time()))]

    def close(self) -> None:
        """There is nothing to release."""

    def _is_training(self, now_s: float) -> bool:
        return (now_s - self._start_s) % CYCLE_S < TRAIN_S

    def _memory_mib(self, now_s: float) -> float:
        return 30720.0 if self._is_training(now_s) else 18432.0
