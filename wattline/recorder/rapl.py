"""Reads the power of the host's CPUs and RAM from RAPL, through Linux's powercap files.

The kernel's zones overlap (Documentation/power/powercap, drivers/powercap/intel_rapl_common.c):

| Zone | Is | Counted as |
|---|---|---|
| `package-0`, or `package-0-die-1` | a socket, or one die of it | CPU |
| `core`, `uncore` | parts of their package | nothing |
| `dram` | listed under its package, but no part of it | RAM |
| `psys` | the whole platform | nothing |
| any under `intel-rapl-mmio` | a second way to the same counters | nothing |

AMD's CPUs have the same files, without `dram`.
"""

import math
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from wattline.recorder.gpu_csv import HOST_PARTS
from wattline.recorder.gpus import GpuDevice, GpuReading, Notify

POWERCAP_VARIABLE = "WATTLINE_POWERCAP"  # Docker hides the files, so they are mounted elsewhere
CPU_INFO = Path("/proc/cpuinfo")
MIN_PAUSE_S = 0.05  # a counter moves once a millisecond, so a shorter mean is noise
MAX_PAUSE_S = 90.0  # the smallest range, 65 kJ, wraps unseen in two minutes at 500 W
MAX_ZONE_W = 2_000.0  # a counter that seems to wrap with more was reset, as by a suspend

# /sys/class/powercap lists every zone at its top, and /sys/devices/virtual/powercap nests them.
_ZONE_GLOBS = ("intel-rapl:*", "intel-rapl/intel-rapl:*", "intel-rapl/intel-rapl:*/intel-rapl:*")
_ROOT_ONLY = "Until the next boot, this allows it: sudo chmod a+r {}/intel-rapl:*/energy_uj"
_HIDDEN = (
    "In a container, mount the host's /sys/devices/virtual/powercap, "
    f"and put its path in {POWERCAP_VARIABLE}."
)


class _Zone(NamedTuple):
    is_ram: bool
    counter: Path
    range_uj: int


class RaplMeter:
    """Gives the host's readings. If RAPL is there but cannot be read, `notify` gets the remedy."""

    def __init__(self, notify: Notify) -> None:
        root = Path(os.environ.get(POWERCAP_VARIABLE) or "/sys/class/powercap")
        self._unbroken: set[int] = set()  # the parts that the last reading measured
        try:
            self.zones = _find_zones(root)
            self._before = self._count()
        except (OSError, ValueError) as error:
            self.zones, self._before = [], (0.0, [])
            remedy = _ROOT_ONLY.format(root) if isinstance(error, PermissionError) else _HIDDEN
            notify(f"CPU and RAM power are not measured, since RAPL cannot be read. {remedy}")

    def read(self) -> list[GpuReading]:
        """Return the CPU's and the RAM's mean power since the last call, as far as it is known.

        They are readings like a GPU's. A part's first, and its first after a gap, is also given at
        the start of its time, so that none of that time is lost.
        """
        try:
            (before_s, before_uj), (now_s, now_uj) = self._before, self._count()
        except (OSError, ValueError):  # the counters go on, so the next reading makes up for it
            return []
        # A virtual machine may have counters that never move.
        if now_uj == before_uj or 0 <= (seconds := now_s - before_s) < MIN_PAUSE_S:
            return []
        by_part: tuple[list[float], list[float]] = [], []
        for zone, old_uj, new_uj in zip(self.zones, before_uj, now_uj, strict=True):
            wrapped = new_uj < old_uj
            power_w = (new_uj - old_uj + zone.range_uj * wrapped) / 1e6 / seconds
            known = 0 < seconds < MAX_PAUSE_S and not (wrapped and power_w > MAX_ZONE_W)
            by_part[zone.is_ram].append(power_w if known else math.nan)
        powers_w = dict(zip(HOST_PARTS, map(sum, by_part), strict=True))
        measured, readings = [index for index in powers_w if powers_w[index] > 0], []
        for index in measured:
            part, power_w = GpuDevice(index, None, None), round(powers_w[index], 3)
            if index not in self._unbroken:
                readings.append(GpuReading(before_s, part, power_w, after_gap=True))
            readings.append(GpuReading(now_s, part, power_w))
        self._before, self._unbroken = (now_s, now_uj), set(measured)
        return sorted(readings, key=lambda reading: reading.time_s)

    def _count(self) -> tuple[float, list[int]]:
        """Return the time, as exactly as a row states it, and each zone's counter."""
        return round(time.time(), 3), [int(zone.counter.read_bytes()) for zone in self.zones]


def _find_zones(root: Path) -> list[_Zone]:
    folders = {path.name: path for pattern in _ZONE_GLOBS for path in root.glob(pattern)}
    zones = {}
    for folder in folders.values():
        key, name = folder.name, (folder / "name").read_text().strip()
        # AMD has one counter for a package, which Linux before 6.12 may list for each die.
        if "-die-" in name and re.search("AuthenticAMD|HygonGenuine", CPU_INFO.read_text()):
            key = name.partition("-die-")[0]
        if name.startswith(("package", "dram")):
            range_uj = int((folder / "max_energy_range_uj").read_bytes())
            zones[key] = _Zone(name == "dram", folder / "energy_uj", range_uj)
    return list(zones.values())
