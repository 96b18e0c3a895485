"""Reads GPUs through NVML. No NVML error leaves this module."""

import time
from contextlib import suppress
from functools import partial
from typing import Any

import pynvml

from wattline.recorder.gpus import LOST_REMEDY, GpuDevice, GpuError, GpuProcess, GpuReading, Notify

MIB = 2**20
# Not the instant-power field: polling that is reported to lower the energy counter.
POWER = "PowerUsage"
MPS_SERVER = "nvidia-cuda-mps-server"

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
}


class NvmlSource:
    """Reads the host's NVIDIA GPUs: all that the driver shows this process.

    Raises GpuError if there is none. Later problems go to `notify`, each one once.
    """

    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self._notified: set[str] = set()
        self._handles: dict[int, Any] = {}
        self._counters_j: dict[int, float] = {}
        self.unreachable: list[int] = []  # GPUs that were already lost or broken at the start
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            raise GpuError(_remedy(error)) from error
        try:
            self.gpus = self._open_all()
        except GpuError:
            self.close()
            raise

    def read(self, gpu: GpuDevice, full: bool) -> GpuReading | None:
        now_s = time.time()
        reading = GpuReading(now_s, gpu, _thousandths(self._query(gpu.index, POWER)))
        if full:
            self._fill(reading)
        return None if reading.power_w is None and reading == GpuReading(now_s, gpu) else reading

    def processes(self, gpu: GpuDevice) -> list[GpuProcess] | None:
        # v2 is the newest that driver 470 has.
        found = self._query(gpu.index, "ComputeRunningProcesses_v3 ComputeRunningProcesses_v2")
        if found is None:
            return None
        # Under MPS, one server holds the GPU for its clients, which have a list of their own.
        mps = "MPSComputeRunningProcesses_v3 MPSComputeRunningProcesses_v2"
        clients = self._query(gpu.index, mps)
        processes = {
            one.pid: GpuProcess(one.pid, _process_name(one.pid), _mib(one.usedGpuMemory))
            for one in [*(clients or ()), *found]
        }
        return [one for one in processes.values() if not (one.name or "").endswith(MPS_SERVER)]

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

    def activity(self, gpu: GpuDevice, since_s: float) -> dict[int, float]:
        """Return each process's latest share of the GPU's time, in %, if the driver has it.

        Some drivers give figures far over 100 among them.
        """
        samples = self._query(gpu.index, "ProcessUtilization", int(since_s * 1e6))
        return {one.pid: one.smUtil for one in sorted(samples or [], key=lambda s: s.timeStamp)}

    def close(self) -> None:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()

    def _fill(self, reading: GpuReading) -> None:
        index = reading.gpu.index
        query = partial(self._query, index)
        memory = query("MemoryInfo", pynvml.nvmlMemory_v2)
        if memory is None and (memory := query("MemoryInfo")) is not None:
            self._notify_once(
                "With this older NVIDIA driver, memory in use includes what the driver reserves."
            )
        if memory is not None:
            reading.memory_mib, reading.memory_total_mib = _mib(memory.used), _mib(memory.total)
        reading.utilization_pct = getattr(query("UtilizationRates"), "gpu", None)
        reading.temperature_c = query("TemperatureV Temperature", pynvml.NVML_TEMPERATURE_GPU)
        reading.sm_clock_mhz = query("ClockInfo", pynvml.NVML_CLOCK_SM)
        reading.throttle = query("CurrentClocksEventReasons CurrentClocksThrottleReasons")
        reading.power_limit_w = _thousandths(query("EnforcedPowerLimit"))
        reading.energy_counter_j = self._counter_j(index)

    def _counter_j(self, index: int) -> float | None:
        counter_j = _thousandths(self._query(index, "TotalEnergyConsumption"))
        if counter_j is not None:
            if counter_j < self._counters_j.get(index, 0):
                self._notify_once(
                    f"The energy counter of GPU {index} was reset. Power is still sampled."
                )
            self._counters_j[index] = counter_j
        return counter_j

    def _query(self, index: int, names: str, *arguments: object) -> Any:
        """Return `nvmlDeviceGetNAME` for the first of the names that this NVML has, or None."""
        for name in names.split():
            try:
                return getattr(pynvml, f"nvmlDeviceGet{name}")(self._handles[index], *arguments)
            # The last two come from pynvml: it or the library is older than the query.
            except (
                pynvml.NVMLError_FunctionNotFound,
                pynvml.NVMLLibraryMismatchError,
                AttributeError,
            ):
                continue
            except pynvml.NVMLError_GpuIsLost:
                self._notify_once(_lost_message(index))
            except pynvml.NVMLError as error:
                if name == POWER:
                    self._notify_once(f"GPU {index} gave no power reading ({error}).")
            except UnicodeDecodeError:  # Some WSL drivers return a garbled name.
                pass
            break
        return None

    def _notify_once(self, sentence: str) -> None:
        if sentence not in self._notified:
            self._notified.add(sentence)
            self._notify(sentence)

    def _open_all(self) -> list[GpuDevice]:
        try:
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            raise GpuError(_remedy(error)) from error
        slots: list[GpuDevice | None] = []
        for nvml_index in range(count):
            # NVML counts a GPU that this user may not open. nvidia-smi and CUDA give it no number.
            with suppress(pynvml.NVMLError_NoPermission):
                slots.append(self._open(nvml_index, len(slots)))
        if count and not slots:
            raise GpuError(_STARTUP_REMEDIES[pynvml.NVML_ERROR_NO_PERMISSION])
        self.unreachable = [index for index, gpu in enumerate(slots) if gpu is None]
        gpus = [gpu for gpu in slots if gpu]
        if not gpus:
            raise GpuError("The NVIDIA driver offers no GPU. Check what nvidia-smi shows.")
        return gpus

    def _open(self, nvml_index: int, index: int) -> GpuDevice | None:
        try:
            self._handles[index] = pynvml.nvmlDeviceGetHandleByIndex(nvml_index)
        except pynvml.NVMLError_NoPermission:
            raise
        except pynvml.NVMLError_GpuIsLost:
            self._notify_once(_lost_message(index))
            return None
        except pynvml.NVMLError as error:
            self._notify_once(f"GPU {index} cannot be read ({error}). Check what nvidia-smi shows.")
            return None
        uuid, name, mig_modes = (self._query(index, each) for each in ("UUID", "Name", "MigMode"))
        current, _pending = mig_modes or (None, None)
        return GpuDevice(index, uuid, name, current == pynvml.NVML_DEVICE_MIG_ENABLE)


def _mig_parent(entry: str) -> str:
    """Return the UUID of the GPU that a MIG slice is part of."""
    if entry.startswith("MIG-GPU-"):  # The older form: MIG-<GPU UUID>/<instance>/<instance>.
        return entry.removeprefix("MIG-").partition("/")[0]
    with suppress(pynvml.NVMLError):
        part = pynvml.nvmlDeviceGetHandleByUUID(entry)
        whole = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(part)
        return str(pynvml.nvmlDeviceGetUUID(whole))
    return entry


def _remedy(error: Any) -> str:
    unknown = f"NVML could not start ({error}). Check that nvidia-smi works."
    return _STARTUP_REMEDIES.get(error.value, unknown)


def _lost_message(index: int) -> str:
    return (
        f"GPU {index} is lost: the driver cannot reach it. Any others are still sampled. "
        f"{LOST_REMEDY}"
    )


def _process_name(pid: int) -> str | None:
    try:
        return str(pynvml.nvmlSystemGetProcessName(pid))
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None


def _thousandths(value: int | None) -> float | None:
    return None if value is None else value / 1000


def _mib(size_bytes: int | None) -> float | None:
    return None if size_bytes is None else round(size_bytes / MIB, 1)
