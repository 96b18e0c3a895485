"""A stand-in for /sys/class/powercap, laid out as the kernel does it. Its figures are invented."""

import threading
import time
from contextlib import contextmanager

RANGE_UJ = 262_143_328_850
# Two sockets with every kind of zone. The CPUs draw 150 W, and the RAM 30 W.
SERVER = {
    "intel-rapl:0": ("package-0", 100),
    "intel-rapl:0:0": ("core", 70),
    "intel-rapl:0:1": ("uncore", 5),
    "intel-rapl:0:2": ("dram", 20),
    "intel-rapl:1": ("package-1", 50),
    "intel-rapl:1:0": ("dram", 10),
    "intel-rapl:2": ("psys", 400),
    "intel-rapl-mmio:0": ("package-0", 100),
    "intel-rapl-mmio:0:0": ("dram", 20),
}


class Powercap:
    """`root` has the links of /sys/class/powercap, and `devices` the nested folders behind them."""

    def __init__(self, folder, zones=SERVER, start_uj=10**9):
        self.root, self.devices = folder / "class", folder / "devices"
        self._zones, self._start_uj = zones, start_uj
        self.root.mkdir(parents=True)
        for zone, (name, _) in zones.items():
            parts = zone.split(":")
            path = self.devices.joinpath(*(":".join(parts[: n + 1]) for n in range(len(parts))))
            path.mkdir(parents=True)
            (path / "name").write_text(f"{name}\n")
            (path / "max_energy_range_uj").write_text(f"{RANGE_UJ}\n")
            (self.root / zone).symlink_to(path)
        for control_type in self.devices.iterdir():
            (self.root / control_type.name).symlink_to(control_type)
        self.set_time(0)

    def set_time(self, seconds):
        for zone, (_, power_w) in self._zones.items():
            energy_uj = (self._start_uj + round(power_w * seconds * 1e6)) % RANGE_UJ
            (draft := self.root / zone / "draft").write_text(f"{energy_uj}\n")
            draft.replace(self.root / zone / "energy_uj")

    @contextmanager
    def running(self):
        stop, start_s = threading.Event(), time.time()

        def count():
            while not stop.wait(0.01):
                self.set_time(time.time() - start_s)

        (thread := threading.Thread(target=count)).start()
        try:
            yield {"WATTLINE_POWERCAP": str(self.root)}
        finally:
            stop.set()
            thread.join()
