"""More forms of a job's edges, its trainings' names, and its hosts' logs."""

import pytest
from click.testing import CliRunner
from pytest import approx

from tests.analysis.jobs import busy, host_csv, opened, shared_host, stamp, train_log, write
from wattline import cli
from wattline.analysis.findings.warnings import alignment_warnings, data_warnings
from wattline.components.chart.view import View
from wattline.reports.report import build_report


def report(folder, files):
    with opened(folder, files) as timeline:
        return build_report(timeline)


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
    assert report(tmp_path, files)["job"]["end_s"] == approx(end_s, abs=6)


@pytest.mark.parametrize(
    ("above", "names"),
    [
        (["=== Baseline ===", "=== Scoring ===\n=== With mixup ==="], ["Baseline", "With mixup"]),
        (["Fold 1/2\n--- Loading ---", "Fold 2/2\n--- Loading ---"], ["Fold 1/2", "Fold 2/2"]),
        (
            [
                "2025-03-14 10:00:00 INFO Training model: small",
                "2025-03-14 10:10:00 INFO Training model: large",
            ],
            ["Training model: small", "Training model: large"],
        ),
        (
            [f"Namespace(lr={lr}, epochs=3, batch_size=8, out_dir='{lr}')" for lr in (0.1, 0.2)],
            ["lr=0.1", "lr=0.2"],
        ),
        (["Model saved: a.pt", "Model saved: b.pt"], ["Training 1", "Training 2"]),
        (["=== Start ===", "=== Start ==="], ["Training 1", "Training 2"]),
    ],
)
def test_separate_trainings_are_named_from_the_log(tmp_path, above, names):
    log = f"{above[0]}\n{train_log(0, 600)}{above[1]}\n{train_log(600, 1200)}"
    assert [each["name"] for each in report(tmp_path, {"job.log": log})["trainings"]] == names


def test_the_terminal_gives_the_summed_peak(tmp_path):
    write(tmp_path, {"gpu.csv": host_csv(100, [busy(0, 40)], [busy(60, 100, 400)])})
    text = " ".join(CliRunner().invoke(cli.main, ["report", str(tmp_path)]).stdout.split())
    assert "Peak power, summed 460 W Peak power of one GPU 400 W" in text


def test_a_copy_of_a_file_gets_one_warning(tmp_path):
    log = host_csv(100, *([busy(0, 50, 200 + index)] for index in range(8)))
    with opened(tmp_path, {"a.csv": log, "b.csv": log}) as timeline:
        [warning] = data_warnings(timeline)
    assert "and 5 more from a.csv, and they are counted once" in warning


def two_hosts(apart_s, length_s, lead_s=600, other_length_s=None):
    def log(start_s, work_s, watts):
        work = [busy(start_s + lead_s, start_s + lead_s + work_s, watts)]
        return host_csv(work_s + 2 * lead_s, work, every_s=20, start_s=start_s)

    return {"a.csv": log(0, length_s, 300), "b.csv": log(apart_s, other_length_s or length_s, 310)}


@pytest.mark.parametrize(
    ("files", "shift"),
    [
        (two_hosts(7200, 20_000), "-2 h"),
        (two_hosts(8 * 3600 + 20, 3000), "-8 h"),
        (two_hosts(3600, 9000, lead_s=0), "-1 h"),
        (two_hosts(20, 9000), None),
        (two_hosts(3600, 3580, lead_s=0), None),
        (two_hosts(7200, 20_000, other_length_s=9000), None),
    ],
    ids=["overlap", "apart", "no idle time", "same clock", "rotated", "other work"],
)
def test_two_hosts_a_zone_apart_are_offered_the_shift(tmp_path, files, shift):
    with opened(tmp_path, files) as timeline:
        found = alignment_warnings(timeline)
    assert [text.endswith(f"shifted by {shift}.") for text in found] == [True] * bool(shift)


def test_a_resume_on_another_host_is_no_zone_and_its_redone_work_has_a_price(tmp_path):
    def host(name, start_s):
        log = host_csv(7200, [busy(start_s, start_s + 7200)], every_s=30, start_s=start_s)
        header, *rows = log.splitlines()
        return "\n".join([f"host, {header}", *(f"{name}, {row}" for row in rows), ""])

    files = {"a.csv": host("a", 0), "b.csv": host("b", 18_000)}
    files |= {"1.log": train_log(0, 7200), "2.log": train_log(18_000, 25_200, first_step=6000)}
    found = report(tmp_path, files)
    assert found["warnings"] == []
    assert "20 min and 360 kJ" in found["findings"][0]["text"]


@pytest.mark.parametrize(("zone_s", "second_step"), [(7200, 6000), (0, 0), (7200, 0)])
def test_a_log_that_was_appended_to_hours_later(tmp_path, zone_s, second_step):
    log = train_log(3600 + zone_s, 10_800 + zone_s)
    log += train_log(28_800 + zone_s, 39_600 + zone_s, first_step=second_step)
    gpu = host_csv(43_200, [busy(3600, 10_800), busy(28_800, 39_600)], every_s=30)
    job = report(tmp_path, {"job.log": log, "gpu.csv": gpu})["job"]
    assert job["energy_j"] == approx(300 * 18_000, rel=0.01)


def test_the_energy_axis_counts_only_the_job(tmp_path):
    with opened(tmp_path, shared_host()) as timeline:
        axis, *ends = View.parse("x=energy&from=91&to=175").place(timeline)
        assert ends == [91, 175]
        assert axis.span == approx((0, 200))


QUERY = """==============NVSMI LOG==============

Timestamp                                 : Fri Mar 14 10:00:{second:02} 2025
Driver Version                            : 550.1

Attached GPUs                             : 1
GPU 00000000:01:00.0
    Product Name                          : Made Up 80GB
    MIG Mode
        Current                           : {mode}
        Pending                           : Enabled
    GPU Power Readings
        Power Draw                        : 90.00 W
"""
XML = """<?xml version="1.0" ?>
<nvidia_smi_log>
<timestamp>Fri Mar 14 10:00:{second:02} 2025</timestamp>
<gpu id="00000000:01:00.0">
<mig_mode>
<current_mig>{mode}</current_mig>
<pending_mig>Enabled</pending_mig>
</mig_mode>
<gpu_power_readings>
<power_draw>90.00 W</power_draw>
</gpu_power_readings>
</gpu>
</nvidia_smi_log>
"""


@pytest.mark.parametrize("poll", [QUERY, XML], ids=["query", "xml"])
@pytest.mark.parametrize("mode", ["Enabled", "Disabled"])
def test_mig_in_a_full_report(tmp_path, poll, mode):
    log = "".join(poll.format(second=second, mode=mode) for second in range(11))
    found = report(tmp_path, {"gpu.log": log})
    assert found["gpu"]["energy_j"] == 900
    assert ["MIG" in text for text in found["warnings"]] == [True] * (mode == "Enabled")


def test_mig_in_dcgmi(tmp_path):
    poll = "GPU 0      90.000     \nGPU-I 1    90.000     \nGPU-I 2    90.000     \n"
    found = report(tmp_path, {"gpu.log": "#Entity   POWER      \nID        W\n" + poll * 11})
    assert found["gpu"]["count"] == 1
    assert any("MIG slices" in text for text in found["warnings"])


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
    job = report(tmp_path, files)["job"]
    assert (job["energy_j"], job["basis"]) == (90_000, "It lasts as long as the recorded command.")
