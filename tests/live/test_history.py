"""The history of readings keeps each job's energy and peak as it is thinned. All is invented."""

import random
import sqlite3
import time
from contextlib import closing
from itertools import pairwise

import pytest

from tests.live.helpers import gpu_rows, report, seconds
from wattline.live.host import LiveHost
from wattline.live.readings.history import HistoryWriter, ReadingsCopier
from wattline.recorder.gpus import GpuDevice, GpuReading

GPU = GpuDevice(0, "GPU-0", 'Card, "big"')


def energy_j(points):
    """Trapezoids over (time, power, follows a hole)."""
    return sum((b[0] - a[0]) * (a[1] + b[1]) / 2 for a, b in pairwise(points) if not b[2])


def copied(host, library, since_s, until_s):
    run_id = library.runs.create("copy", {}).id
    copier = ReadingsCopier(host.history, library.runs, run_id, "gpu.csv")
    copier.copy(since_s - 0.001, until_s + 0.001)
    rows = gpu_rows(library, run_id)
    assert (rows[0]["uuid"], rows[0]["name"]) == (GPU.uuid, GPU.name)
    return run_id, [(seconds(row), float(row["power_w"]), row["after_gap"]) for row in rows]


def test_a_job_keeps_its_energy_peak_and_hole_through_every_stage(library):
    """The job spans two segments, and lies between two that draw more."""
    host, chance, start_s = LiveHost(library), random.Random(0), round(time.time()) - 9000
    job_s, writer, truth = (start_s + 500.2, start_s + 811.4), HistoryWriter(host.history), []
    for tick in [*range(3300), *range(3500, 4500)]:
        time_s = start_s + tick / 5
        is_own = job_s[0] - 0.1 < time_s < job_s[1] + 0.1
        power_w = round(chance.uniform(100, 150) + 100 * (tick % 300 < 40), 1) if is_own else 400
        power_w = {2800: 390, 2900: 9000}.get(tick, power_w)  # a peak, and a fault of the sensor
        reading = GpuReading(time_s, GPU, power_w, power_limit_w=400, after_gap=tick == 3500)
        writer.write([reading], [reading])
        truth += [(time_s, power_w, tick == 3500)] * (is_own and tick != 2900)
    host.history.advance(time.time())
    host.history.tidy()
    assert not host.history.live_segments()
    assert len(copied(host, library, *job_s)[1]) == len(truth) + 1
    for days, most_rows in ((0, 600), (3, 40)):
        host.history.thin(time.time() + days * 86_400, lambda _: {0: job_s})
        run_id, points = copied(host, library, *job_s)
        assert len(points) < most_rows
        assert energy_j(points) == pytest.approx(energy_j(truth), rel=3e-4)
        assert [time_s for time_s, _, hole in points if hole] == [start_s + 700]
        found = report(library, run_id)["gpu"]
        assert found["energy_j"] == pytest.approx(energy_j(truth), rel=3e-4)
        assert found["peak_power_w"] == 390
    assert len(list(library.data_dir.glob("state/live/*/older/*"))) == 2


def test_a_damaged_segment_is_named_and_the_old_ones_still_go(library, capfd):
    host = LiveHost(library)
    older = host.jobs.path.with_name("older")
    for days in (3, 91):
        (older / f"{round(time.time() - days * 86_400)}000.1s.csv.gz").write_bytes(b"damaged")
    host.thin()
    assert len(list(older.iterdir())) == 1 and "Cannot thin" in capfd.readouterr().err


SCHEMA_0_2 = """
CREATE TABLE {} (start_s REAL, gpu INTEGER, seconds REAL, stretch INTEGER, mean_w REAL, peak_w REAL,
    memory_mib, utilization_pct, temperature_c, PRIMARY KEY (start_s, gpu)) WITHOUT ROWID
"""


@pytest.mark.parametrize(("table", "span_s", "age_days"), [("fine", 1, 1), ("thin", 30, 40)])
def test_the_readings_of_version_0_2_are_taken_over(library, table, span_s, age_days):
    host = LiveHost(library)
    start_s = (time.time() // 86_400 - age_days) * 86_400 - 50 * span_s  # so it spans two segments
    rows = [
        (start_s + n * span_s, 0, span_s, n >= 90, 400 if n >= 90 else 100 + n, 0, 900, 80, None)
        for n in range(100)
    ]
    path = host.jobs.path.with_name("readings.sqlite")
    with closing(sqlite3.connect(path)) as connection, connection:
        for name in ("fine", "thin"):
            connection.execute(SCHEMA_0_2.format(name))
        connection.execute("CREATE TABLE gpus (gpu, uuid, name, power_limit_w, memory_total_mib)")
        connection.execute("INSERT INTO gpus VALUES (0, ?, ?, 400, 1000)", [GPU.uuid, GPU.name])
        connection.executemany(f"INSERT INTO {table} VALUES (?,?,?,?,?,?,?,?,?)", rows)
        connection.execute(f"UPDATE {table} SET peak_w = mean_w + 5")
    for _ in range(2):
        host.thin()
        found = report(library, copied(host, library, start_s, start_s + 90 * span_s)[0])["gpu"]
        assert found["energy_j"] == pytest.approx(span_s * sum(range(100, 190)), rel=1e-4)
        assert (found["peak_power_w"], found["peak_memory_mib"]) == (194, 900)
    assert not path.exists()
