"""Writes readings as gpu.csv."""

import csv
import io
import socket
from collections.abc import Iterable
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


class GpuCsvWriter:
    """Writes gpu.csv: `write` buffers and `flush` appends. Neither raises if the disk fails."""

    def __init__(self, path: Path, notify: Notify) -> None:
        self._file = AppendedFile(path, notify, HEADER)
        self._host = socket.gethostname()
        self._written: dict[tuple[int, str], object] = {}
        self._interrupted: set[int] = set()

    def write(self, readings: Iterable[GpuReading]) -> None:
        text = io.StringIO()
        rows = csv.writer(text, lineterminator="\n")
        indices = set()
        for reading in readings:
            rows.writerow(self._row(reading))
            indices.add(reading.gpu.index)
        if not self._file.add(text.getvalue().encode(errors="replace")):
            self._interrupted |= indices
            self._written.clear()

    def flush(self) -> None:
        self._file.flush()

    def _row(self, reading: GpuReading) -> tuple[object, ...]:
        gpu = reading.gpu
        after_gap = reading.after_gap or gpu.index in self._interrupted
        self._interrupted.discard(gpu.index)
        return (
            iso_stamp(reading.time_s),
            self._host,
            gpu.index,
            self._if_changed(gpu.index, "uuid", gpu.uuid),
            self._if_changed(gpu.index, "name", gpu.name),
            reading.power_w,
            reading.memory_mib,
            reading.utilization_pct,
            reading.temperature_c,
            reading.sm_clock_mhz,
            reading.throttle,
            self._if_changed(gpu.index, "power_limit_w", reading.power_limit_w),
            self._if_changed(gpu.index, "memory_total_mib", reading.memory_total_mib),
            reading.energy_counter_j,
            1 if after_gap else None,
        )

    def _if_changed(self, index: int, column: str, value: object) -> object:
        if value is None or self._written.get((index, column)) == value:
            return None
        self._written[index, column] = value
        return value
