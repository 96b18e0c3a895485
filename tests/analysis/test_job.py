"""Which time and which GPUs are the job's."""

import io
import json

import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

from tests.analysis.build import run, steady
from tests.analysis.jobs import (
    busy,
    host_csv,
    opened,
    shared_host,
    smi_tables,
    stamp,
    train_log,
    write,
)
from tests.browser.pages import power_csv
from tests.reports.comparing import compared
from wattline import cli
from wattline.analysis.findings.warnings import data_warnings
from wattline.recorder.job_file import header_line, job_line
from wattline.recorder.joining import RecorderIdentity
from wattline.reports.export import export_table
from wattline.reports.report import build_report
from wattline.reports.summary import Summary


@pytest.fixture
def report(tmp_path):
    def report(files, **adjustments):
        with opened(tmp_path, files, **adjustments) as timeline:
            return build_report(timeline)

    return report


def scope(job):
    return job["start_s"], job["end_s"], job["gpus"]


def near(start_s, end_s, gpus, slack_s=11):
    return approx(start_s, abs=slack_s), approx(end_s, abs=slack_s), gpus


def test_every_figure_is_the_jobs_while_gpu_covers_the_logs(tmp_path):
    with opened(tmp_path, shared_host()) as timeline:
        found, summary = build_report(timeline), Summary(timeline)
    assert scope(found["job"]) == near(1200, 2400, ["1", "2"])
    by_kind_j = sum(kind["energy_j"] or 0 for kind in found["kinds"].values())
    for energy_j in (found["job"]["energy_j"], summary.energy_j, by_kind_j):
        assert energy_j == approx(720_000, rel=0.005)
    assert summary.duration_s == approx(1200, abs=5)
    assert (found["gpu"]["count"], found["gpu"]["duration_s"]) == (4, 4800)
    assert found["gpu"]["energy_j"] > 3_000_000
    assert found["findings"] == []
    [warning] = found["warnings"]
    assert "guessed" in warning
    assert "The whole log has" in warning


JOB = busy(3000, 4200)


@pytest.mark.parametrize("only_power", [False, True])
@pytest.mark.parametrize(
    "others",
    [
        [busy(0, 7200, 350)],
        [busy(2500, 4800)],
        [busy(3400, 7200)],
        [busy(0, 3900)],
        [busy(3300, 4000)],
        [busy(3000, 6000)],
        [],
    ],
)
def test_a_neighbours_gpu_is_left_out(report, others, only_power):
    host = host_csv(7200, others, [JOB], only_power=only_power)
    found = report({"host.csv": host, "job.log": train_log(3000, 4200)})
    assert scope(found["job"]) == near(3000, 4200, ["1"])


@pytest.mark.parametrize("only_power", [False, True])
@pytest.mark.parametrize(
    ("work", "quiet_s"),
    [
        ([JOB], 600),
        ([busy(1000, 2940), JOB, busy(4260, 7000)], 0),
        ([busy(0, 2995, 180, 9000), JOB, busy(4205, 7200, 400, 40_000)], 0),
        ([busy(2700, 2995, 180, 9000), JOB], 0),
    ],
    ids=["first line late", "jobs just before and after", "no pause between", "a short one before"],
)
def test_the_span_reaches_as_far_as_the_jobs_own_work(report, work, quiet_s, only_power):
    host = host_csv(7200, work, only_power=only_power)
    found = report({"host.csv": host, "job.log": train_log(3000, 4200, quiet_s=quiet_s)})
    assert scope(found["job"]) == near(3000, 4200, ["0"], 31)


def test_setting_up_and_a_last_rank_that_works_alone_are_the_jobs(report):
    setup = (2800, 3000, 80, 5000, 0)
    host = host_csv(7200, [JOB, setup], [busy(3000, 4000), setup], [])
    found = report({"host.csv": host, "job.log": train_log(3000, 4200)})
    assert scope(found["job"]) == near(2800, 4200, ["0", "1"])


def test_logs_of_about_the_same_time_change_nothing_and_say_nothing(report):
    host = host_csv(1220, [busy(10, 1210)], [])
    found = report({"gpu.csv": host, "job.log": train_log(10, 1210)})
    assert scope(found["job"]) == (0, 1220, ["0", "1"])
    assert found["job"]["energy_j"] == found["gpu"]["energy_j"]
    assert found["warnings"] == []
    assert [finding["id"] for finding in found["findings"]] == ["unused_gpus"]


def test_a_neighbour_that_works_right_through_is_left_out_of_a_log_of_the_same_time(report):
    host = host_csv(1240, [busy(0, 1240)], [busy(20, 1220)])
    assert report({"gpu.csv": host, "job.log": train_log(20, 1220)})["job"]["gpus"] == ["1"]


@pytest.mark.parametrize("log", [None, "step 1 loss 2\nstep 2 loss 1\n"])
def test_there_is_no_job_where_nothing_says_when_it_ran(report, log):
    files = {"host.csv": host_csv(7200, [JOB], [])} | ({"job.log": log} if log else {})
    assert report(files)["job"] is None


def test_listed_processes_find_the_job_on_gpus_that_are_always_busy(report):
    always = [busy(0, 3600)]
    processes = [(0, 11, 0, 3600), (1, 12, 0, 3600), (1, 13, 1000, 2200)]
    tables = smi_tables(3600, always, always, processes=processes)
    found = report({"smi.log": tables, "job.log": train_log(1000, 2200)})
    assert scope(found["job"]) == near(1000, 2200, ["1"])
    assert "processes" in found["job"]["basis"]
    assert "GPU 1 was shared with other processes" in found["warnings"][-1]


def test_the_processes_of_one_job_do_not_share_its_gpu(report):
    processes = [(0, 11, 0, 600), (0, 12, 20, 600), (0, 13, 620, 1200)]
    tables = smi_tables(1200, [busy(0, 1200)], processes=processes)
    assert report({"smi.log": tables})["warnings"] == []


@pytest.mark.parametrize(
    "content",
    [
        smi_tables(100, [], mig="Enabled"),
        power_csv(["90,Enabled"] * 9, "timestamp,power.draw [W],mig.mode.current"),
        power_csv(["0,1g.10gb,90"] * 9, "timestamp,gpu,GPU_I_PROFILE,power [W]"),
    ],
    ids=["table", "query", "dcgm"],
)
def test_a_mig_slice_is_said_to_be_the_whole_gpus_reading(report, content):
    [warning] = report({"gpu.log": content})["warnings"]
    assert "MIG slices. Power and energy are the whole GPU's" in warning
    disabled = content.replace("Enabled", "Disabled").replace("1g.10gb", "")
    assert report({"gpu.log": disabled})["warnings"] == []


def test_wandb_says_which_gpu_the_process_used_even_if_late(report):
    rows = [
        {"_wandb": True, "_timestamp": 1.7e9 + 10 * row, "_runtime": 10 * row}
        | {"system.gpu.0.powerWatts": 300, "system.gpu.1.powerWatts": 100}
        | ({"system.gpu.process.1.powerWatts": 100} if row > 2000 else {})
        for row in range(2101)
    ]
    files = {"wandb-events.jsonl": "".join(f"{json.dumps(row)}\n" for row in rows)}
    found = report(files)
    assert (found["job"]["gpus"], found["gpu"]["energy_j"]) == (["1"], 2_100_000)
    assert report(files, gpus=("0",))["job"]["energy_j"] == 6_300_000


def test_wandbs_csv_export_says_it_too(report):
    names = [
        "gpu.0.powerWatts",
        "gpu.1.powerWatts",
        "gpu.process.0.powerWatts",
        "gpu.process.1.gpu",
    ]
    header = ",".join(["_timestamp", *(f"system/{name}" for name in names)])
    assert report({"w.csv": power_csv(["300,100,,55"] * 11, header)})["job"]["energy_j"] == 1000


def test_a_recorded_job_lasts_as_long_as_its_command(report):
    def at(seconds):
        return pd.Timestamp(stamp(seconds), tz="UTC").timestamp()

    job = header_line(RecorderIdentity(), at(2000), False) + job_line("start", at(2000))
    job += job_line("end", at(4200), exit_code=0)
    files = {"host.csv": host_csv(7200, [JOB]), "job.log": train_log(3000, 4200), "job.jsonl": job}
    assert scope(report(files)["job"]) == (2000, 4200, ["0"])


def test_idle_time_before_training_does_not_decide_a_comparison(tmp_path):
    late = {"gpu.csv": host_csv(1500, [busy(900, 1500, 200)]), "a.log": train_log(900, 1500)}
    prompt = {"gpu.csv": host_csv(600, [busy(0, 600, 250)]), "a.log": train_log(0, 600)}
    with opened(tmp_path / "a", late) as one, opened(tmp_path / "b", prompt) as other:
        runs = compared([("late", one), ("prompt", other)])["runs"]
    for key in ("energy_j", "target_energy_j"):
        assert [each[key] for each in runs] == approx([120_000, 150_000], rel=0.01)


def test_mean_power_is_energy_over_time():
    timeline = run(steady(10, 300), steady(10, 300, start_s=10, gpu="1"))
    assert timeline.meter.between(*timeline.span) == (6000, 300)
    assert data_warnings(timeline) == []


def test_a_gpu_that_stops_reporting_gets_a_notice():
    timeline = run(steady(600, 300), steady(300, 300, gpu="1"))
    assert timeline.meter.between(*timeline.span) == (270_000, 450)
    [warning] = data_warnings(timeline)
    assert warning.startswith("GPU 1 stopped reporting at 5:00, 5 min before the other GPUs.")
    assert "summed power ends" in warning


def test_exported_rows_say_whether_they_are_the_jobs(tmp_path):
    with opened(tmp_path, shared_host()) as timeline:
        every, only = (
            pd.read_csv(io.BytesIO(b"".join(export_table(timeline, "samples", "csv", job_only))))
            for job_only in (False, True)
        )
    assert (len(every), every["in_job"].sum()) == (4 * 481, len(only))
    assert (set(only["gpu"]), set(only["power_w"]), len(only)) == ({1, 2}, {300}, 2 * 121)


def from_to(folder, *options):
    return CliRunner().invoke(cli.main, ["report", str(folder), "--json", *options])


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("1500", "1800"),
        ("25:00", "0:30:00"),
        ("25m", "0.5 h"),
        ("10:25:00", "10:30:00"),
        ("2025-03-14 10:25", "2025-03-14T11:30:00+01:00"),
    ],
)
def test_the_span_is_given_by_elapsed_or_clock_time(tmp_path, start, end):
    found = json.loads(from_to(write(tmp_path, shared_host()), "--from", start, "--to", end).stdout)
    assert scope(found["job"]) == (1500, 1800, ["1", "2"])
    assert found["job"]["energy_j"] == approx(180_000)
    assert sum(phase["seconds"] for phase in found["phases"]) <= 300
    assert found["cost"][0]["energy_j"] == approx(600)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--from", "soon"], "not a time"),
        (["--from", "10:25"], "several times"),
        (["--from", "30m", "--to", "20m"], "must end after it starts"),
        (["--from", "2025-03-15 10:00"], "within the logs"),
    ],
)
def test_a_span_that_makes_no_sense_is_refused_with_the_cause(tmp_path, options, cause):
    result = from_to(write(tmp_path, shared_host()), *options)
    assert result.exit_code == 1
    assert cause in result.stderr
