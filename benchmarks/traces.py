"""Generated logs. The same arguments always give the same bytes."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from wattline.columns.arrays import Ints

START = datetime(2025, 9, 15)
TICK_US = 100_000  # every GPU is read at 10 Hz
PIECE_TICKS = 50_000
SPIKE_W = 999.0
MARKERS = ["train_step_start", "train_step_end", "eval_batch_start", "eval_batch_end", "__unset__"]


@dataclass(frozen=True)
class Trace:
    """A marker CSV. With the defaults, a fifth of its rows are markers."""

    ticks: int
    gpus: int = 8
    interval_ticks: int = 1  # from the start of one train step or eval batch to the next
    cycle: tuple[int, int] = (500, 50)  # so many train steps, then so many eval batches
    four_readings: bool = False

    @property
    def duration_s(self) -> float:
        return self.ticks * TICK_US / 1e6

    @property
    def spike_s(self) -> float:
        return self.spike_tick * TICK_US / 1e6

    @property
    def spike_tick(self) -> int:
        """When the last GPU reads SPIKE_W, for one sample."""
        return int(self.ticks * 0.6180339)

    @property
    def header(self) -> bytes:
        more = b"utilization,temperature," * self.four_readings
        return b"gpu_id,timestamp,power,memory," + more + b"record_step\n"

    def pieces(self) -> Iterator[bytes]:
        yield self.header
        for first in range(0, self.ticks, PIECE_TICKS):
            yield self.rows(first, min(first + PIECE_TICKS, self.ticks))

    def rows(self, first: int, stop: int) -> bytes:
        """Each tick has a place for a start marker, for each GPU, and for an end marker."""
        ticks, places = np.arange(first, stop)[:, None], np.arange(self.gpus + 2)
        starts, ends = places == 0, places == self.gpus + 1
        within = ticks % self.interval_ticks
        kept = ~(starts & (within != 0)) & ~(ends & (within != self.interval_ticks - 1))
        is_sample = ~(starts | ends)
        marker = np.where(is_sample, len(MARKERS) - 1, 2 * self._is_eval(ticks) + ends)
        times_us = ticks * TICK_US + np.where(ends, 92_517, places * 1_000)
        columns = [np.where(is_sample, places - 1, -1) + 0 * ticks, times_us]
        columns += [np.where(is_sample, each, -1) for each in self.readings(ticks, places - 1)]
        gpu, times_us, *readings = (column[kept] for column in columns)
        labels = pa.array(MARKERS).take(marker[kept])
        return _as_csv([gpu, _stamps(times_us, "us"), *readings, labels])

    def readings(self, ticks: Ints, gpus: Ints) -> list[NDArray[np.float64]]:
        """Power and memory, and perhaps utilisation and temperature."""
        noise = (ticks * 2_654_435_761 + gpus * 40_503) ** 2 % 1_000_003 / 1_000_003
        # The sensor averages over a second, as on recent NVIDIA GPUs.
        evaluating = sum(self._is_eval(ticks - age) for age in range(1, 11)) / 10
        power_w = (310 - 120 * evaluating + 16 * noise + 3 * gpus).round(2)
        power_w[(ticks == self.spike_tick) & (gpus == self.gpus - 1)] = SPIKE_W
        readings = [power_w, 30_000 - 9_000 * self._is_eval(ticks) + (64 * noise).round()]
        if self.four_readings:
            readings.append((92 - 30 * evaluating + 8 * noise).round())
            readings.append((68 + 6 * np.sin(ticks / 5e4) + 2 * noise).round())
        return readings

    def _is_eval(self, ticks: Ints) -> NDArray[np.bool_]:
        is_eval: NDArray[np.bool_] = ticks // self.interval_ticks % sum(self.cycle) >= self.cycle[0]
        return is_eval


def smi_csv(rows: int) -> Iterator[bytes]:
    """As `nvidia-smi --query-gpu=... --format=csv` prints eight GPUs."""
    trace = Trace(rows // 8, four_readings=True)
    yield b"timestamp, index, power.draw [W], memory.used [MiB], utilization.gpu [%]\n"
    for first in range(0, trace.ticks, PIECE_TICKS):
        ticks, gpus = np.arange(first, min(first + PIECE_TICKS, trace.ticks))[:, None], np.arange(8)
        stamps = _stamps((ticks * TICK_US + gpus * 1_000).ravel(), "ms").cast(pa.string())
        power_w, memory_mib, utilization_pct, _ = map(np.ravel, trace.readings(ticks, gpus))
        cells = [
            (pa.array((gpus + 0 * ticks).ravel()), ""),
            (pa.array(power_w).cast(pa.decimal128(6, 2)), " W"),
            (pa.array(memory_mib), " MiB"),
            (pa.array(utilization_pct), " %"),
        ]
        texts = [pc.binary_join_element_wise(" ", c.cast(pa.string()), u, "") for c, u in cells]
        yield _as_csv([pc.replace_substring(stamps, "-", "/"), *texts])


def paddlerec_log(lines: int) -> Iterator[bytes]:
    """Ten epochs, with numbers of varying length as PaddleRec prints them."""
    random, batches = np.random.default_rng(0), lines // 10 - 1
    for epoch in range(10):
        text = io.StringIO()
        for batch, noise in enumerate(random.random(batches + 1).tolist()):
            line = epoch * (batches + 1) + batch
            moment = START + timedelta(milliseconds=line * 250 + int(noise * 40))
            stamp = moment.isoformat(" ", "milliseconds").replace(".", ",")
            auc = 0.6 + 0.2 * (line / lines) ** 0.3 + noise / 1e3
            loss = round(0.7 - 0.5 * (line / lines) ** 0.3 + noise / 20, 8)
            text.write(f"{stamp} - INFO - epoch: {epoch}")
            if batch == batches:
                text.write(f" done, auc: {auc:.6f},loss:{loss}, epoch time: {batches / 4:.2f} s\n")
                continue
            text.write(
                f", batch_id: {batch}, auc:{auc:.6f}, loss:{loss}, "
                f"avg_reader_cost: {noise / 100:.5f} sec, avg_batch_cost: {0.2 + noise / 10:.5f} "
                f"sec, avg_samples: 2048.00000, ips: {2048 / (0.2 + noise / 10):.5f} ins/s\n"
            )
        yield text.getvalue().encode()


def tqdm_log(first_tick: int, end_tick: int) -> bytes:
    """A progress bar with no stamps, redrawn at each tick. An epoch takes ten minutes."""
    pieces, total = [], 6_000
    for tick in range(first_tick, end_tick):
        epoch, done = tick // total + 1, tick % total + 1
        gone, left = (f"{it // 600:02}:{it // 10 % 60:02}" for it in (done, total - done))
        bar = f"{100 * done // total:3}%|{'█' * (10 * done // total):10}| {done}/{total}"
        loss = (tick + 1) ** -0.2 + tick * 0.618 % 0.02
        pieces.append(f"\rEpoch {epoch}: {bar} [{gone}<{left}, 10.00it/s, loss={loss:.4f}]")
        if done == total:
            pieces.append(f"\nEpoch {epoch} val_loss {loss + 0.05:.4f}\n")
    return "".join(pieces).encode()


def loss_log(first: int, stop: int) -> bytes:
    """A plain training log, with a line for each tick."""
    lines = (
        f"{(START + timedelta(microseconds=tick * TICK_US)).isoformat(' ', 'milliseconds')} "
        f"step {tick + 1} loss {0.2 + 2 / (tick + 2) ** 0.2 + tick * 0.618034 % 1 / 20:.4f}\n"
        for tick in range(first, stop)
    )
    return "".join(lines).encode()


def _stamps(times_us: Ints, unit: str) -> pa.Array:
    moments = np.datetime64(START, "us") + times_us.astype("timedelta64[us]")
    return pa.array(moments.astype(f"datetime64[{unit}]"))


def _as_csv(columns: list[object]) -> bytes:
    table = pa.table(columns, names=list(map(str, range(len(columns)))))
    options = csv.WriteOptions(include_header=False, quoting_style="none", batch_size=2**15)
    csv.write_csv(table, buffer := io.BytesIO(), options)
    return buffer.getvalue()
