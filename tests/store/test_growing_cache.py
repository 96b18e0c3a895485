"""What the cache says of a growing run equals what a fresh reading of the same bytes says."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.store.logs import power_csv, stored
from wattline.analysis.gpus import summed
from wattline.columns import column
from wattline.data_loaders import reader
from wattline.reports.report import _gpu
from wattline.store.cache.tables import TableCache
from wattline.store.library import Library, summed_curve

HEADER = "timestamp,gpu,power_w,memory_mib\n"
START_S = 1_740_000_000


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    """So that small files are appended to, and kept in mapped columns, as long ones are."""
    monkeypatch.setattr(column, "SPILL_BYTES", 256)
    monkeypatch.setattr(reader, "HEAD_BYTES", 256)
    monkeypatch.setattr(summed, "PIECE_ROWS", 50)


def row(second, gpu, power_w=100):
    return f"{START_S + second},{gpu},{power_w},1000\n"


def append(library, run_id, path, text):
    size = library.runs.sizes(library.runs.get(run_id)).get(path, 0)
    library.runs.append(run_id, path, size, text.encode(), durable=False)


def answers(library, opened):
    total = summed_curve(library.tables, opened, "power_w")
    energy_j = [usage.energy_j for usage in opened.timeline.by_kind().values()]
    return {
        "sum": total and [each.tolist() for each in (total.keys, total.values, total.breaks)],
        "gpu": _gpu(opened.timeline),  # the whole report would also fit the sensor, which is slow
        "energy": [value and round(value, 3) for value in energy_j],
    }


def test_the_sum_takes_in_a_row_that_came_late(library):
    run_id = library.runs.create("Growing", {}).id
    rows = [row(second, gpu) for second in range(3000) for gpu in (0, 1)]
    rows.remove(row(50, 1))
    append(library, run_id, "gpu.csv", HEADER + "".join(rows))
    assert summed_curve(library.tables, library.open(run_id), "power_w").values.max() == 200
    append(library, run_id, "gpu.csv", row(50, 1, 900))
    assert summed_curve(library.tables, library.open(run_id), "power_w").values.max() == 1000


@st.composite
def arrivals(draw):
    """Two GPUs' rows and some phases in pieces. Rows are missing, and some come late."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    seconds = np.arange(draw(st.sampled_from([200, 2500])))
    lines = []
    for gpu in (0, 1):
        silent_from = random.integers(40, len(seconds))
        own = seconds[(seconds < silent_from) | (seconds > silent_from + draw(st.integers(0, 90)))]
        late = (random.random(len(own)) < draw(st.sampled_from([0, 0.001, 0.02]))) & (own > 40)
        arrives = own + late * random.integers(0, 600, len(own))
        power_w = random.integers(50, 400, len(own))
        lines += [
            (at, "gpu.csv", row(s, gpu, w)) for at, s, w in zip(arrives, own, power_w, strict=True)
        ]
    for s in seconds[::10]:
        name = "eval" if s % 70 == 0 else "train"
        text = f"{START_S + s},{name}_start\n{START_S + s + 7},{name}_end\n"
        lines.append((s, "markers.csv", text))
    lines.sort(key=lambda line: line[0])
    cuts = sorted(draw(st.lists(st.integers(100, len(lines)), min_size=2, max_size=4)))
    return [lines[a:b] for a, b in zip([0, *cuts], [*cuts, len(lines)], strict=True)]


@settings(max_examples=12)
@given(arrivals())
def test_cached_answers_equal_fresh_ones_and_an_opened_run_never_changes(pieces):
    with tempfile.TemporaryDirectory() as folder:
        library = Library(Path(folder))
        run_id = library.runs.create("Growing", {}).id
        append(library, run_id, "gpu.csv", HEADER)
        append(library, run_id, "markers.csv", "timestamp,marker\n")
        seen = []
        for number, piece in enumerate(pieces):
            for path in ("gpu.csv", "markers.csv"):
                append(library, run_id, path, "".join(text for _, to, text in piece if to == path))
            opened, fresh = library.open(run_id), Library(Path(folder))
            fresh.tables = TableCache(Path(folder, f"fresh-{number}"))
            seen.append((opened, answers(library, opened)))
            assert seen[-1][1] == answers(fresh, fresh.open(run_id))
        for opened, then in seen:
            assert answers(library, opened) == then


def zero_a_page(path):
    status = path.stat()
    with path.open("r+b") as file:
        file.seek((status.st_size - column.SPARE_BYTES) // 16 * 8)
        file.write(bytes(4096))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("damage", [zero_a_page, lambda path: os.truncate(path, 100)])
def test_a_column_that_is_damaged_in_the_middle_is_rebuilt(library, tmp_path, damage, restart):
    run_id = stored(library, tmp_path, {"power.csv": power_csv(3000)})
    expected = answers(library, library.open(run_id))
    for path in library.data_dir.glob("cache/tables/*/*.column"):
        damage(path)
    library = Library(library.data_dir) if restart else library
    opened = library.open(run_id)
    assert opened.timeline.meter.between(1000, 2000)[0] == 100_000
    assert answers(library, opened) == expected


def test_columns_are_read_whole_only_once_after_the_machine_restarts(
    library, tmp_path, monkeypatch
):
    run_id = stored(library, tmp_path, {"power.csv": power_csv(3000)})
    library.open(run_id)
    summed_up, checksum = [], column._checksum
    monkeypatch.setattr(column, "_checksum", lambda rows: summed_up.append(1) or checksum(rows))

    def verifies():
        summed_up.clear()
        Library(library.data_dir).open(run_id)
        return bool(summed_up)

    assert not verifies()
    monkeypatch.setattr("wattline.store.cache.tables._boot_time_s", lambda: 0.0)
    assert [verifies(), verifies()] == [True, False]
