"""Reads GPUs through NVML. No NVML error leaves this module."""

import time
from contextlib import suppress
from functools import cache, partial
from typing import Any, Self

import pynvml

from wattline.recorder.gpus import LOST_REMEDY, GpuDevice, GpuError, GpuReading, Notify

MIB = 2**20
# Not the instant-power field: polling that is reported to lower the energy counter.
POWER = "PowerUsage"
ACTIVITY_S = 2.0  # how far back a process's share of a GPU is looked for
MPS_SERVER = "nvidia-cuda-mps-server"

_LOST = "GPU {} is lost: the driver cannot reach it. Any others are still sampled. " + LOST_REMEDY
# The last two come from pynvml: it or the library is older than the query.
_TOO_OLD = (pynvml.NVMLError_FunctionNotFound, pynvml.NVMLLibraryMismatchError, AttributeError)
_STARTUP_REMEDIES = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: (
        "NVIDIA's management library (NVML) was not found. Install the NVIDIA driver; "
        "in Docker, start the container with --gpus all."
    ),
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: (
        "The NVIDIA driver is not loaded. Load it (sudo modprobe nvidia) or reboot."
    ),
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "The loaded NVIDIA driver and its library are different versions, as happens after a "
        "driver update. Reboot, or reload the driver."
    ),
    pynvml.NVML_ERROR_NO_PERMISSION: (
        "This user may not talk to the NVIDIA driver. Ask for access to /dev/nvidia*."
    ),
    pynvml.NVML_ERROR_GPU_NOT_FOUND: "The NVIDIA driver offers no GPU. See what nvidia-smi shows.",
}


class NvmlSource:
    """Reads the host's NVIDIA GPUs, within a `with` block: all that the driver shows this process.

    Entering it raises GpuError if there is none. Later problems go to `notify`, each one once.
    """

    def __init__(self, notify: Notify) -> None:
        self._notify_once = cache(notify)
        self._handles: dict[int, Any] = {}
        self.gpus: list[GpuDevice] = []
        self.unreachable: list[int] = []  # GPUs that were already lost or broken at the start

    def __enter__(self) -> Self:
        try:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
            for nvml_index in range(count):
                self._open(nvml_index)
            if count and not (self.gpus or self.unreachable):
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
            if not self.gpus:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_NOT_FOUND)
        except pynvml.NVMLError as error:
            self.__exit__()
            unknown = f"NVML could not start ({error}). Check that nvidia-smi works."
            raise GpuError(_STARTUP_REMEDIES.get(error.value, unknown)) from error
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()

    def read(self, gpu: GpuDevice, full: bool) -> GpuReading | None:
        now_s = time.time()
        reading = GpuReading(now_s, gpu, _thousandths(self._query(gpu.index, POWER)))
        if full:
            self._fill(reading)
        return None if reading.power_w is None and reading == GpuReading(now_s, gpu) else reading

    def processes(self, gpu: GpuDevice) -> tuple[int, ...] | None:
        # v2 is the newest that driver 470 has.
        found = self._query(gpu.index, "ComputeRunningProcesses_v3 ComputeRunningProcesses_v2")
        if found is None:
            return None
        # Under MPS, one server holds the GPU for its clients, which have a list of their own.
        mps = "MPSComputeRunningProcesses_v3 MPSComputeRunningProcesses_v2"
        pids = {one.pid for one in [*found, *(self._query(gpu.index, mps) or ())]}
        return tuple(pid for pid in sorted(pids) if not _is_mps_server(pid))

    def named_by(self, visible_devices: str) -> tuple[int, ...]:
        """Return the GPUs that a value of CUDA_VISIBLE_DEVICES names, in nvidia-smi's order.

        As in CUDA, the first invalid entry ends the list.
        """
        indices = set()
        uuids = {gpu.index: gpu.uuid.lower() for gpu in self.gpus if gpu.uuid}
        for entry in map(str.strip, visible_devices.split(",")):
            if entry.isdecimal():
                matches = [int(entry)] * (int(entry) < len(self.gpus) + len(self.unreachable))
            else:
                prefix = (_mig_parent(entry) if entry.startswith("MIG-") else entry).lower()
                matches = [index for index, uuid in uuids.items() if uuid.startswith(prefix)]
            if not entry or len(matches) != 1:
                break
            indices.add(matches[0])
        return tuple(sorted(indices))

    def activity(self, gpu: GpuDevice) -> dict[int, float]:
        """Return each process's latest share of the GPU's time, in %, if the driver has it.

        Some drivers give figures far over 100 among them.
        """
        samples = self._query(
            gpu.index, "ProcessUtilization", int((time.time() - ACTIVITY_S) * 1e6)
        )
        return {one.pid: one.smUtil for one in sorted(samples or [], key=lambda s: s.timeStamp)}

    def _fill(self, reading: GpuReading) -> None:
        query = partial(self._query, reading.gpu.index)
        memory = query("MemoryInfo", pynvml.nvmlMemory_v2)
        if memory is None and (memory := query("MemoryInfo")) is not None:
            self._notify_once(
                "With this older NVIDIA driver, memory in use includes what the driver reserves."
            )
        if memory is not None:
            reading.memory_mib = round(memory.used / MIB, 1)
            reading.memory_total_mib = round(memory.total / MIB, 1)
        reading.utilization_pct = getattr(query("UtilizationRates"), "gpu", None)
        reading.temperature_c = query("TemperatureV Temperature", pynvml.NVML_TEMPERATURE_GPU)
        reading.sm_clock_mhz = query("ClockInfo", pynvml.NVML_CLOCK_SM)
        reading.throttle = query("CurrentClocksEventReasons CurrentClocksThrottleReasons")
        reading.power_limit_w = _thousandths(query("EnforcedPowerLimit"))
        reading.energy_counter_j = _thousandths(query("TotalEnergyConsumption"))

    def _query(self, index: int, names: str, *arguments: object) -> Any:
        """Return `nvmlDeviceGetNAME` for the first of the names that this NVML has, or None."""
        for name in names.split():
            try:
                return getattr(pynvml, f"nvmlDeviceGet{name}")(self._handles[index], *arguments)
            except _TOO_OLD:
                continue
            except pynvml.NVMLError_GpuIsLost:
                self._notify_once(_LOST.format(index))
            except pynvml.NVMLError as error:
                if name == POWER:
                    self._notify_once(f"GPU {index} gave no power reading ({error}).")
            except UnicodeDecodeError:  # Some WSL drivers return a garbled name.
                pass
            break
        return None

    def _open(self, nvml_index: int) -> None:
        index = len(self.gpus) + len(self.unreachable)
        try:
            self._handles[index] = pynvml.nvmlDeviceGetHandleByIndex(nvml_index)
        except pynvml.NVMLError_NoPermission:
            return  # NVML counts such a GPU, but nvidia-smi and CUDA give it no number.
        except pynvml.NVMLError as error:
            broken = f"GPU {index} cannot be read ({error}). Check what nvidia-smi shows."
            is_lost = isinstance(error, pynvml.NVMLError_GpuIsLost)
            self._notify_once(_LOST.format(index) if is_lost else broken)
            self.unreachable.append(index)
            return
        uuid, name, mig_modes = (self._query(index, each) for each in ("UUID", "Name", "MigMode"))
        current, _pending = mig_modes or (None, None)
        self.gpus.append(GpuDevice(index, uuid, name, current == pynvml.NVML_DEVICE_MIG_ENABLE))


def _mig_parent(entry: str) -> str:
    """Return the UUID of the GPU that a MIG slice is part of."""
    if entry.startswith("MIG-GPU-"):  # The older form: MIG-<GPU UUID>/<instance>/<instance>.
        return entry.removeprefix("MIG-").partition("/")[0]
    with suppress(pynvml.NVMLError):
        part = pynvml.nvmlDeviceGetHandleByUUID(entry)
        whole = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(part)
        return str(pynvml.nvmlDeviceGetUUID(whole))
    return entry


def _is_mps_server(pid: int) -> bool:
    with suppress(pynvml.NVMLError, UnicodeDecodeError):
        return str(pynvml.nvmlSystemGetProcessName(pid)).endswith(MPS_SERVER)
    return False


def _thousandths(value: int | None) -> float | None:
    return None if value is None else value / 1000
