"""Generated inputs whose cost is not in their size: free text, many files and many series."""

import random
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta

from benchmarks.traces import START
from wattline.data_loaders.formats.tfrecords import checksum

LINES_PER_LOSS = 100
TINY_ROWS = 10
TAGS = (b"train/loss", b"train/lr", b"train/grad_norm", b"eval/loss", b"eval/accuracy")


def free_text(lines: int) -> Iterator[bytes]:
    """Stamped lines that each have names of their own, with a loss among them now and then."""
    chance = random.Random(0)
    for line in range(1, lines + 1):
        stamp = (START + timedelta(milliseconds=line * 20)).isoformat(" ", "milliseconds")
        sample, file = chance.randbytes(8).hex(), chance.randbytes(16).hex()
        text = f"Loading sample {sample} from /data/{file}.jpg"
        if line % LINES_PER_LOSS == 0:
            text = f"step {line // LINES_PER_LOSS} loss {line**-0.2 + chance.random() / 50:.4f}"
        yield f"{stamp} INFO {text}\n".encode()


def foreign_prose(lines: int) -> Iterator[bytes]:
    """Made-up Russian, German and Chinese sentences with numbers, and a loss now and then."""
    chance = random.Random(0)
    scripts = ("абвгдежзиклмнопрсту", "aeiouäöüßbdgknstwz", list(map(chr, range(0x4E00, 0x5000))))
    languages = [
        ["".join(chance.choices(it, k=chance.randint(2, 7))) for _ in range(5_000)]
        for it in scripts
    ]
    for line in range(1, lines + 1):
        stamp = (START + timedelta(milliseconds=line * 20)).isoformat(" ", "milliseconds")
        words = chance.choices(chance.choice(languages), k=chance.randint(6, 12))
        words.insert(chance.randrange(len(words)), f"{chance.random() * 100:.{line % 3}f}")
        text = " ".join(words)
        if line % LINES_PER_LOSS == 0:
            text = f"step {line // LINES_PER_LOSS} loss {line**-0.2 + chance.random() / 50:.4f}"
        yield f"{stamp} INFO {text}\n".encode()


def tiny_csvs(files: int) -> Iterator[tuple[str, bytes]]:
    """One GPU's readings, in a file for every few seconds."""
    for file in range(files):
        rows = ["timestamp,gpu_id,power,memory"]
        for second in range(file * TINY_ROWS, (file + 1) * TINY_ROWS):
            rows.append(
                f"{START + timedelta(seconds=second)},0,{250 + second * 0.618 % 9:.2f},9000"
            )
        yield f"gpu-{file:04}.csv", "\n".join([*rows, ""]).encode()


def small_runs(runs: int) -> Iterator[tuple[str, bytes]]:
    """A folder for each run, with five minutes of a GPU and ten epochs of a console log."""
    for run in range(runs):
        chance, folder = random.Random(run), f"lr{run // 5}/seed{run % 5}"
        stamps = [START + timedelta(seconds=600 * run + second) for second in range(300)]
        rows = [f"{it},0,{240 + 20 * chance.random():.1f},9000\n" for it in stamps]
        yield f"{folder}/gpu.csv", "".join(["timestamp,gpu_id,power,memory\n", *rows]).encode()
        lines = []
        for step, stamp in enumerate(stamps[2::3], 1):
            lines.append(f"{stamp} INFO step {step} loss {step**-0.2 + chance.random() / 50:.4f}\n")
            if step % 10 == 0:
                auc = 0.7 + step / 1000 + chance.random() / 50
                lines.append(f"{stamp} INFO step {step} val_auc {auc:.4f}\n")
        yield f"{folder}/train.log", "".join(lines).encode()


def mlflow_database(runs: int) -> Iterator[bytes]:
    """The tables that hold MLflow's runs, with five settings and 500 values for each run."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            "CREATE TABLE experiments (experiment_id, name, lifecycle_stage);"
            "CREATE TABLE runs (run_uuid, name, status, start_time, end_time, lifecycle_stage,"
            " experiment_id);"
            "CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);"
            "CREATE TABLE params (key, value, run_uuid);"
            "CREATE INDEX index_metrics_run_uuid ON metrics (run_uuid);"
            "INSERT INTO experiments VALUES (1, 'ranker', 'active');"
        )
        keys = "train_loss", "lr", "val_loss", "val_auc", "system/gpu_0_power_usage_watts"
        for run in range(runs):
            chance, start_ms, id_ = (
                random.Random(run),
                1_757_894_400_000 + run * 10**6,
                f"{run:032}",
            )
            row = id_, f"trial-{run}", start_ms, start_ms + 300_000
            database.execute("INSERT INTO runs VALUES (?, ?, 'FINISHED', ?, ?, 'active', 1)", row)
            params = {"lr": (run // 5 + 1) / 1e4, "seed": run % 5, "a": 1, "b": 2, "c": 3}
            database.executemany(
                "INSERT INTO params VALUES (?, ?, ?)", [(k, str(v), id_) for k, v in params.items()]
            )
            values = [
                (key, chance.random() + 200 * ("power" in key), start_ms + 3_000 * step, id_, step)
                for step in range(100)
                for key in keys
            ]
            database.executemany("INSERT INTO metrics VALUES (?, ?, ?, ?, ?, 0)", values)
        database.commit()
        yield database.serialize()


def wide_csv(series: int) -> Iterator[bytes]:
    """A loss for each of many layers, at 50 steps."""
    yield ",".join(["step", *(f"layer{at}_loss" for at in range(series))]).encode() + b"\n"
    for step in range(1, 51):
        values = (f"{1 / step + at * step * 0.618 % 0.1:.4f}" for at in range(series))
        yield ",".join([str(step), *values]).encode() + b"\n"


def event_files(runs: int, events: int) -> Iterator[tuple[str, bytes]]:
    """A folder for each run, with scalars as PyTorch's `SummaryWriter` writes them."""
    for run in range(runs):
        chance, start_s = random.Random(run), 1_757_894_400 + 3_600 * run
        records = [_record(start_s, _field(3, b"brain.Event:2"))]
        for event in range(events):
            step, tag = event // len(TAGS) + 1, TAGS[event % len(TAGS)]
            value = struct.pack("<f", step**-0.2 + chance.random() / 50)
            summary = _field(5, _field(1, _field(1, tag) + b"\x15" + value))
            records.append(_record(start_s + event / 10, b"\x10" + _varint(step) + summary))
        yield (
            f"lr{run // 5}/seed{run % 5}/events.out.tfevents.{start_s}.host.1.0",
            b"".join(records),
        )


def _record(time_s: float, fields: bytes) -> bytes:
    event = b"\x09" + struct.pack("<d", time_s) + fields
    length = struct.pack("<Q", len(event))
    return length + checksum(length) + event + checksum(event)


def _field(number: int, payload: bytes) -> bytes:
    return bytes([number << 3 | 2, len(payload)]) + payload


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
