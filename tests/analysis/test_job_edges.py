"""Where a job starts and ends in awkward logs."""

import pytest
from pytest import approx

from tests.analysis.jobs import (
    busy,
    host_csv,
    opened,
    report_of,
    shared_host,
    stamp,
    train_log,
)
from wattline.components.chart.view import View


@pytest.mark.parametrize(
    ("work", "every_s", "end_s"),
    [
        ([busy(600, 2495), busy(2520, 2880)], 600, 2880),
        ([busy(600, 2400), busy(2430, 2500)], 30, 2500),
        ([busy(600, 2400), busy(2430, 4000)], 30, 2400),
        ([busy(600, 2400), busy(2430, 2500, 150)], 30, 2400),
    ],
    ids=["crash before the next line", "last evaluation", "next job", "another load"],
)
def test_a_dip_after_the_last_line_does_not_end_the_job(tmp_path, work, every_s, end_s):
    files = {
        "gpu.csv": host_csv(6000, work, every_s=5, only_power=True),
        "job.log": train_log(600, 2400, every_s=every_s),
    }
    assert report_of(tmp_path, files)["job"]["end_s"] == approx(end_s, abs=6)


@pytest.mark.parametrize(("zone_s", "second_step"), [(7200, 6000), (0, 0), (7200, 0)])
def test_a_log_that_was_appended_to_hours_later(tmp_path, zone_s, second_step):
    log = train_log(3600 + zone_s, 10_800 + zone_s)
    log += train_log(28_800 + zone_s, 39_600 + zone_s, first_step=second_step)
    gpu = host_csv(43_200, [busy(3600, 10_800), busy(28_800, 39_600)], every_s=30)
    job = report_of(tmp_path, {"job.log": log, "gpu.csv": gpu})["job"]
    assert job["energy_j"] == approx(300 * 18_000, rel=0.01)


def test_the_energy_axis_counts_only_the_job(tmp_path):
    with opened(tmp_path, shared_host()) as timeline:
        axis, *ends = View.parse("x=energy&from=91&to=175").place(timeline)
        assert ends == [91, 175]
        assert axis.span == approx((0, 200))


def test_a_recording_of_version_0_1_lasts_as_long_as_its_readings(tmp_path):
    header = (
        "time,host,gpu,uuid,name,power_w,memory_mib,utilization_pct,temperature_c,sm_clock_mhz,"
        "throttle,power_limit_w,memory_total_mib,energy_counter_j,after_gap\n"
    )
    rows = [
        f"{stamp(s).replace(' ', 'T')}.000+00:00,a,0,GPU-0,Made Up,100,4,{90 * (s > 600)},,,,,,,\n"
        for s in range(0, 901, 10)
    ]
    files = {"gpu.csv": header + "".join(rows), "output.log": train_log(600, 900)}
    job = report_of(tmp_path, files)["job"]
    assert (job["energy_j"], job["basis"]) == (90_000, "It lasts as long as the recorded command.")
