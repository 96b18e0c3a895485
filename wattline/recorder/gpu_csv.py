"""Writes readings as gpu.csv, whose columns host.csv has too."""

import csv
import io
import socket
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from wattline.recorder.appending import AppendedFile, iso_stamp
from wattline.recorder.gpus import GpuReading, Notify

HEADER = (
    b"time,host,gpu,uuid,name,power_w,memory_mib,utilization_pct,temperature_c,sm_clock_mhz,"
    b"throttle,power_limit_w,memory_total_mib,energy_counter_j,after_gap\n"
)
COLUMNS = HEADER.decode().strip().split(",")
# These are filled on a GPU's first row, and then only when they change.
RARELY_WRITTEN = ["uuid", "name", "power_limit_w", "memory_total_mib"]
RARE_COLUMNS = list(map(COLUMNS.index, RARELY_WRITTEN))
# The CPU and the RAM have rows like a GPU's. These are their indices.
HOST_PARTS = {-1: "cpu", -2: "ram"}
_figures = attrgetter(*COLUMNS[COLUMNS.index("power_w") : -1])


class GpuCsvWriter(AppendedFile):
    """Writes gpu.csv: `write` buffers and `flush` appends. Neither raises if the disk fails.

    With `after_gap`, each GPU's first row says that it does not continue an earlier file.
    """

    def __init__(self, path: Path, notify: Notify, after_gap: bool = False) -> None:
        super().__init__(path, notify, HEADER)
        self._host = socket.gethostname()
        self._written: dict[tuple[int, int], object] = {}
        self._interrupted: dict[int, bool] = defaultdict(lambda: after_gap)

    def write(self, readings: Sequence[GpuReading]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(self._row, readings))
        if not self.add(text.getvalue().encode(errors="replace")):
            self._interrupted.update((reading.gpu.index, True) for reading in readings)
            self._written.clear()

    def _row(self, reading: GpuReading) -> list[object]:
        gpu = reading.gpu
        after_gap = reading.after_gap or self._interrupted[gpu.index]
        self._interrupted[gpu.index] = False
        device = self._host, HOST_PARTS.get(gpu.index, gpu.index), gpu.uuid, gpu.name
        row = [iso_stamp(reading.time_s), *device, *_figures(reading), 1 if after_gap else None]
        for column in RARE_COLUMNS:
            if row[column] == self._written.get((gpu.index, column)):
                row[column] = None
            elif row[column] is not None:
                self._written[gpu.index, column] = row[column]
        return row
