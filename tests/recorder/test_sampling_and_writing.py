"""The sampling loop and the files that it and the job's output go to."""

import itertools
import threading
from datetime import datetime

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.recorder.recording import rows
from wattline.cli import main
from wattline.live.simulated import SimulatedLab
from wattline.recorder import appending, gpus
from wattline.recorder.command import LineStamper
from wattline.recorder.gpu_csv import GpuCsvWriter
from wattline.recorder.gpus import GpuDevice, GpuReading, GpuSampler

GPU = GpuDevice(3, "GPU-1", 'Simulated, "big"')


class Clock:
    """Stands in for both `time` and the stop event, so that waiting takes no time."""

    def __init__(self, stop_at_s):
        self.now_s = 0.0
        self.stop_at_s = stop_at_s

    def monotonic(self):
        return self.now_s

    def wait(self, seconds):
        self.now_s += seconds

    def is_set(self):
        return self.now_s > self.stop_at_s


class ScriptedSource:
    gpus = (GPU,)

    def __init__(self, clock, power_at):
        self.clock = clock
        self.power_at = power_at

    def read(self, gpu, full):
        now_s, power_w = self.clock.now_s, self.power_at(self.clock.now_s)
        reading = GpuReading(now_s, gpu, power_w, energy_counter_j=1 if full else None)
        return reading if power_w or full else None

    def processes(self, gpu):
        return None


def sampled(monkeypatch, stop_at_s, power_at):
    clock = Clock(stop_at_s)
    monkeypatch.setattr(gpus, "time", clock)
    batches = GpuSampler(0.1, clock).sample(ScriptedSource(clock, power_at))
    return [one for batch, _ in batches for one in batch]


def test_power_ten_times_a_second_and_the_counter_once_and_at_the_end(monkeypatch):
    readings = sampled(monkeypatch, 2.45, lambda _: 100)
    assert [one.time_s for one in readings] == pytest.approx([n / 10 for n in range(26)])
    assert [one.time_s for one in readings if one.energy_counter_j] == pytest.approx([0, 1, 2, 2.5])
    assert not any(one.after_gap for one in readings)


def test_only_a_long_time_without_power_is_a_gap(monkeypatch):
    readings = sampled(monkeypatch, 9, lambda s: None if 1 < s < 2 or 3 < s < 7.45 else 100)
    assert [one.time_s for one in readings if one.after_gap] == pytest.approx([7.5])


@pytest.mark.parametrize("command", ["record", "serve"])
@pytest.mark.parametrize("milliseconds", ["0", "-1", "nan", "inf"])
def test_an_interval_that_would_poll_flat_out_or_never_is_refused(command, milliseconds):
    result = CliRunner().invoke(main, [command, "--sample-ms", milliseconds])
    assert result.exit_code == 2 and "--sample-ms" in result.output


def test_the_simulated_source_says_so_and_has_every_reading_but_a_counter(tmp_path):
    writer = GpuCsvWriter(tmp_path / "gpu.csv", print)
    writer.write(next(GpuSampler(0.1, threading.Event()).sample(SimulatedLab()))[0])
    writer.flush()
    written = rows(tmp_path / "gpu.csv")
    assert [row["name"] for row in written] == ["Simulated GPU"] * 2
    assert [name for name, cell in written[0].items() if not cell] == [
        "energy_counter_j",
        "after_gap",
    ]


def test_what_rarely_changes_is_written_when_it_does(tmp_path):
    writer = GpuCsvWriter(tmp_path / "gpu.csv", print)
    writer.flush()
    assert not list(tmp_path.iterdir())
    limits_w = [300, None, 300, 250]
    writer.write([GpuReading(1700000000.123, GPU, 0.0, power_limit_w=it) for it in limits_w])
    writer.flush()
    written = rows(tmp_path / "gpu.csv")
    assert [row["power_limit_w"] for row in written] == ["300", "", "", "250"]
    assert [row["name"] for row in written] == [GPU.name, "", "", ""]
    assert (written[0]["power_w"], written[0]["memory_mib"]) == ("0.0", "")
    assert datetime.fromisoformat(written[0]["time"]).timestamp() == 1700000000.123


def test_rows_wait_out_a_failing_disk_and_dropped_ones_are_declared_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(appending, "MAX_PENDING_BYTES", 500)
    notices = []
    path = tmp_path / "unmounted/gpu.csv"
    writer = GpuCsvWriter(path, notices.append)
    for second in range(51):
        if second == 49:
            path.parent.mkdir()
        writer.write([GpuReading(1700000000 + second, GPU, second)])
        writer.flush()
    *kept, last = rows(path)
    assert [row["power_w"] for row in kept] == [str(second) for second in range(len(kept))]
    assert 0 < len(kept) < 49
    assert (last["power_w"], last["after_gap"]) == ("50", "1")
    assert [notice.split()[0] for notice in notices] == ["Cannot", "Some"]


class Lines(list):
    def add(self, lines):
        self.extend(line[30:] for line in lines.splitlines())


PRINTED = b"a\n\n\r 1%|\x1b[32m#\x1b[0m|\r   \r\x1b[Aloss \xc3\xa9\r\nb\rend"


@given(st.lists(st.integers(1, len(PRINTED) - 1), unique=True))
def test_lines_do_not_depend_on_how_the_bytes_arrive(cuts):
    lines = Lines()
    stamper = LineStamper(lines)
    for start, end in itertools.pairwise([0, *sorted(cuts), None]):
        stamper.feed(PRINTED[start:end])
    stamper.finish()
    assert lines == [b"a", b"", b" 1%|#|", "loss é".encode(), b"b", b"end"]


def test_a_pause_ends_a_progress_bar_but_not_a_line():
    lines = Lines()
    stamper = LineStamper(lines)
    for chunk in b"loss ", b"0.3\n", b"\r50%", b"\r100%", b"\n":
        stamper.feed(chunk)
        stamper.pause()
        assert b"%" not in chunk or lines[-1] == chunk[1:]
    assert lines == [b"loss 0.3", b"50%", b"100%"]
