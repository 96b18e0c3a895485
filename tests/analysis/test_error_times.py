"""A traceback has no time stamp, so it is placed by the lines around it and the GPU's drop."""

from datetime import datetime, timedelta

import pytest

from tests.analysis.jobs import busy, host_csv, opened, train_log
from wattline.analysis.timeline import Adjustments
from wattline.reports.report import build_report
from wattline.store.paths.one_run import read_paths

START = datetime(2025, 3, 14, 10)
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9\nValueError: bad batch\n'


def stamp(seconds):
    return f"{START + timedelta(seconds=seconds)}"


def crash(folder, after="", idle_from_s=2280, freed_from_s=None, before=""):
    """Training logs every 10 minutes until 30:00. The GPU is read for an hour."""
    lines = (f"{stamp(600 * n)} INFO step {n} loss: 0.{9 - n}\n" for n in range(4))
    (folder / "train.log").write_text("".join(lines) + before + TRACEBACK * (not before) + after)
    rows = ["time,gpu,power_w" + ",memory_mib" * bool(freed_from_s)]
    for s in range(0, 3601, 5):
        saving = 1900 <= s < 1920
        rows.append(f"{stamp(s)},0,{60 if saving or s >= idle_from_s else 300}")
        rows[-1] += f",{4 if s >= freed_from_s else 20_000}" if freed_from_s else ""
    (folder / "gpu.csv").write_text("\n".join(rows) + "\n")
    with read_paths([folder], Adjustments()) as timeline:
        findings = {finding["id"]: finding for finding in build_report(timeline)["findings"]}
        return timeline.events[0], findings["crash"]


def test_the_gpus_drop_ends_the_span_and_a_short_dip_does_not(tmp_path):
    event, finding = crash(tmp_path)
    assert event.at == pytest.approx(2280, abs=1)
    assert "between 30:00 and 38:00, when GPU power dropped" in finding["text"]
    assert finding["start_s"] <= 1800
    assert 2280 <= finding["end_s"] < 2400


def test_a_job_that_hangs_ends_when_its_memory_is_freed(tmp_path):
    _, finding = crash(tmp_path, freed_from_s=2880)
    assert "between 30:00 and 48:00, when GPU memory dropped" in finding["text"]


def test_a_later_stamp_ends_the_span(tmp_path):
    event, finding = crash(tmp_path, f"{stamp(2100)} INFO shutting down\n")
    assert (event.span.start_s, event.span.end_s) == (1800, 2100)
    assert "between 30:00 and 35:00." in finding["text"]


def test_with_no_drop_the_span_is_open(tmp_path):
    event, finding = crash(tmp_path, idle_from_s=9999)
    assert (event.at, finding["end_s"]) == (1800, 3600)
    assert "written after 30:00" in finding["text"]


def test_a_stamped_error_needs_no_span(tmp_path):
    event, finding = crash(tmp_path, before=f"{stamp(2000)} ERROR ValueError: bad batch\n")
    assert (event.at, event.span) == (2000, None)
    assert "time stamp" not in finding["text"]


@pytest.mark.parametrize(
    ("length_s", "last_work", "end_s"),
    [
        (3000, busy(1210, 1700, 200, 39_000), 1700),  # an evaluation that fills the memory
        (3000, (1210, 2900, 65, 39_000, 0), 2900),  # ranks that wait for one another
        (1700, busy(1210, 1700, 200, 39_000), 1700),  # the sampler is stopped with the job
        (9000, busy(1210, 8000, 200, 39_000), 1200),  # too long: it is the next job
    ],
)
def test_a_job_lasts_until_its_crash(tmp_path, length_s, last_work, end_s):
    files = {
        "train.log": train_log(600, 1200) + TRACEBACK,
        "gpu.csv": host_csv(length_s, [busy(600, 1200), last_work], [busy(0, 9000)]),
    }
    with opened(tmp_path, files) as timeline:
        assert timeline.span == pytest.approx((600, end_s), abs=40)
        assert [gpu.index for gpu in timeline.gpus] == ["0"]


def test_each_attempt_lasts_until_its_own_crash(tmp_path):
    log = train_log(600, 1200) + TRACEBACK + train_log(5000, 5600, first_step=300)
    work = [busy(600, 1200), busy(1210, 1700, 200, 39_000), busy(5000, 5600)]
    with opened(tmp_path, {"train.log": log, "gpu.csv": host_csv(6000, work)}) as timeline:
        assert timeline.waits == [pytest.approx((1700, 5000), abs=20)]
