"""The CPU's and the RAM's energy. The layouts are those of the tools; the figures are made up."""

import json
import pickle
from pathlib import Path

import pytest
from click.testing import CliRunner

import wattline
from tests.data_loaders.fixtures import at, lines
from wattline.cli import main
from wattline.recorder.gpu_csv import HEADER
from wattline.reports.statement import Total
from wattline.reports.summary import Summary
from wattline.reports.sweep import NamedSummary, Sweep

STUDY = Path(__file__).parents[4] / "shared" / "study"
TITLE = "\n Performance counter stats for 'system wide':\n"
TOTAL = lines(
    TITLE,
    "      6,100.25 Joules power/energy-pkg/",
    "      4,000.00 Joules power/energy-cores/",
    "         20.00 Joules power/energy-gpu/",
    "      9,000.00 Joules power/energy-psys/",
    "        600.50 Joules power/energy-ram/",
    "",
    "  61.000000000 seconds time elapsed",
)
GPU = lines("time,gpu_power_w", *(f"{at(n)},100" for n in range(61)))


def read(folder, set=None, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}.txt").write_text(text)
    return wattline.read(folder, set=set)


def energies(run):
    host = run.report["host"]
    return pytest.approx((host["cpu_energy_j"], host["ram_energy_j"]))


def host_csv(start_s, end_s, host="a", cpu_w=50):
    rows = (f"{at(n).isoformat()}+00:00,{host},{cpu_w},5" for n in range(start_s, end_s + 1))
    return lines("timestamp,host,cpu_power_w,ram_power_w", *rows)


def perf_json(count, event, **first):
    entry = first | {"counter-value": count, "unit": "Joules", "event": f"power/energy-{event}/"}
    return json.dumps(entry | {"event-runtime": 61 * 10**9}, separators=(", ", " : "))


PERF = {
    "text": TOTAL,
    "German": TOTAL.translate(str.maketrans(",.", ".,")),
    "French": TOTAL.replace(",", "\u202f").replace(".", ","),
    "Swiss": TOTAL.replace(",", "’"),
    "repeats": TOTAL.replace("/\n", "/   ( +-  2.50% )\n").replace("000000 s", " +- 0.487 s"),
    "-x": lines(
        "6100.25,Joules,power/energy-pkg/,61000000000,100.00,,",
        "600.50,Joules,power/energy-ram/,61000000000,100.00,,",
    ),
    "-x with decimal commas, -r": lines(
        "6100,25,Joules,power/energy-pkg/,3,10%,61000000000,100,00,,",
        "600,50,Joules,power/energy-ram/,3,10%,61000000000,100,00,,",
    ),
    "sockets": lines(
        "S0;1;3100.25;Joules;power/energy-pkg/;61000000000;100.00;;",
        "S0;1;600.50;Joules;power/energy-ram/;61000000000;100.00;;",
        "S1;1;3000.00;Joules;power/energy-pkg/;61000000000;100.00;;",
        "S1;1;<not counted>;Joules;power/energy-ram/;0;100.00;;",
    ),
    "JSON": lines(
        perf_json("3100.250000", "pkg", cpu="0"),
        perf_json("3000.000000", "pkg", cpu="18"),
        perf_json("600.500000", "ram", cpu="0"),
    ),
    "JSON intervals": lines(
        perf_json("3100.250000", "pkg", interval=30.000000001),
        perf_json("3000.000000", "pkg", interval=61.000000001),
        perf_json("600.500000", "ram", interval=61.000000001),
    ),
    "intervals with a summary": lines(
        "#           time socket cpus             counts unit events",
        "    30.000000000 S0        1           1,100.25 Joules power/energy-pkg/",
        "    30.000000000 S1        1           2,000.00 Joules power/energy-pkg/",
        "    30.000000000 S0        1             300.50 Joules power/energy-ram/",
        "    61.000000000 S0        1           3,000.00 Joules power/energy-pkg/",
        "    61.000000000 S0        1             300.00 Joules power/energy-ram/",
    )
    + TOTAL,
}


@pytest.mark.parametrize("text", PERF.values(), ids=PERF)
def test_perf_gives_the_package_and_the_ram_alone(tmp_path, text):
    run = read(tmp_path, perf=text)
    assert energies(run) == (6100.25, 600.5)
    assert run._timeline.duration_s == pytest.approx(61)
    assert (run.report["gpu"], run.report["series"]) == (None, [])


def test_an_event_that_is_not_supported_is_missing_and_not_zero(tmp_path):
    text = TOTAL.replace("600.50", "<not supported>")
    assert energies(read(tmp_path, perf=text)) == (6100.25, None)
    with pytest.raises(wattline.InputError, match="perf counted no energy"):
        read(tmp_path, perf=text.replace("6,100.25", "<not supported>"))


def test_a_total_counts_whole_and_quietly_and_changes_no_gpu_figure(tmp_path):
    run = read(tmp_path, gpu=GPU, perf=TOTAL)
    assert energies(run) == (6100.25, 600.5)
    assert (run._timeline.energy_j, run._timeline.duration_s) == (6000, 60)
    assert run.report["warnings"] == []


@pytest.mark.parametrize("stamped", [True, False])
def test_perf_is_read_at_the_end_of_a_training_log(tmp_path, stamped):
    log = lines(*(f"{at(6 * n) if stamped else ''} step {n} loss {1 / n}" for n in range(1, 11)))
    run = read(tmp_path, train=log + TOTAL)
    assert energies(run) == (6100.25, 600.5)
    assert [series["name"] for series in run.report["series"]] == ["loss"]


TABLES = {
    "power": ("time_s,cpu_power_w,dram_power_w", lambda n: f"{n},50,5"),
    "turbostat": (
        "Time_Of_Day_Seconds\tBusy%\tPkgWatt\tCorWatt\tRAMWatt",
        lambda n: f"{1_750_000_000 + n}.5\t{n % 90}\t50\t30\t5",
    ),
    "units in cells": ("Time (s);CPU Power;Memory Power", lambda n: f"{n};50,0 W;5000 mW"),
    "counters": (
        "time_s,package-0_energy_uj,package-1_energy_uj,core_energy_uj,dram_energy_uj",
        lambda n: f"{n},{n * 30}000000,{(n * 20 + 700) % 1000}000000,{n}000000,{n * 5}000000",
    ),
    "a total and its sockets": (
        "time_s,cpu0_w,cpu1_w,cpu_total_w,psys_w,ram_w",
        lambda n: f"{n},20,30,50,90,5",
    ),
    "energy of each row": ("time_s,cpu_energy_j,ram_energy_j", lambda n: f"{n},50,5"),
    "zones": (
        "time_s,zone,energy_uj",
        lambda n: f"{n},package-0,{n * 50}000000\n{n},core,{n}000000\n{n},dram,{n * 5}000000",
    ),
    "fields": ("time_s,metric,value", lambda n: f"{n},cpu_power_w,50\n{n},ram_power_w,5"),
    "JSON": ("", lambda n: json.dumps({"time_s": n, "cpu": {"power_w": 50}, "ram_power_w": 5})),
}


@pytest.mark.parametrize("rows", [21, 6001])
@pytest.mark.parametrize(("header", "row"), TABLES.values(), ids=TABLES)
def test_tables_of_power_and_of_counters(tmp_path, header, row, rows):
    run = read(tmp_path, host=lines(header, *map(row, range(rows))).lstrip())
    assert energies(run) == (50 * (rows - 1), 5 * (rows - 1))
    assert (run.report["gpu"], run.report["series"]) == (None, [])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time_s,gpu,gpu_power_w,cpu_power_w", lambda n: f"{n},0,100,50\n{n},1,100,50"),
        ("time_s,device,power_w", lambda n: f"{n},gpu0,200\n{n},cpu,50"),
    ],
)
def test_the_cpu_beside_gpus_in_one_table(tmp_path, header, row):
    run = read(tmp_path, both=lines(header, *map(row, range(11))))
    assert (run.report["gpu"]["energy_j"], energies(run)) == (2000, (500, None))
    assert run.report["sources"][0]["skipped_lines"] == 0


def test_host_power_in_a_training_table_is_no_metric(tmp_path):
    rows = (f"{at(n)},{n},{1 / (n + 1)},50,20,{n % 3}" for n in range(11))
    run = read(tmp_path, log=lines("time,step,loss,cpu_power_w,psys_w,node_energy_loss", *rows))
    assert energies(run) == (500, None)
    assert len(run.report["series"]) == 2


def test_a_table_with_no_time_needs_its_interval(tmp_path):
    text = lines("cpu_power_w", *["50.5"] * 11)
    with pytest.raises(wattline.InputError, match="Give the interval"):
        read(tmp_path, cpu=text)
    assert energies(read(tmp_path, ["interval_s=2"], cpu=text)) == (1010, None)


@pytest.mark.parametrize("order", ["time,host,gpu,uuid,power_w", "power_w,gpu,time"])
def test_rows_of_the_cpu_and_ram_count_in_any_order_of_columns(tmp_path, order):
    cells = [
        {"time": at(n), "host": "a", "gpu": gpu, "uuid": "", "power_w": power_w}
        for n in range(11)
        for gpu, power_w in [(0, 200), ("CPU" if n % 2 else "cpu", 50), ("ram", 5)]
    ]
    rows = (",".join(str(row[name]) for name in order.split(",")) for row in cells)
    run = read(tmp_path, gpu=lines(order, *rows))
    assert (run.report["gpu"]["energy_j"], energies(run)) == (2000, (500, 50))


def emissions(start_s=0, gpu_j=0, run_id="a"):
    kwh = ",".join(str(1.5 * joules / 3.6e6) for joules in (2400, gpu_j, 180))
    header = "timestamp,run_id,duration,emissions,cpu_energy,gpu_energy,ram_energy,pue"
    return lines(header, f"{at(start_s + 60).isoformat()},{run_id},60,0.1,{kwh},1.5")


def test_codecarbon_with_no_gpu_has_an_estimated_energy(tmp_path):
    run = read(tmp_path, emissions=emissions())
    assert energies(run) == (2400, 180)
    assert run.report["host"]["estimated"] == ["cpu", "ram"]
    assert "estimates the RAM's" in run.report["host"]["basis"]


@pytest.mark.parametrize(("other_j", "hosts"), [(6000, 1), (9000, 2)])
def test_codecarbon_in_each_rank_counts_each_host_once(tmp_path, other_j, hosts):
    run = read(tmp_path, a=emissions(0, 6000), b=emissions(0, other_j, "b"))
    assert energies(run) == (2400 * hosts, 180 * hosts)


def test_a_measurement_is_preferred_to_an_estimate(tmp_path):
    run = read(tmp_path, emissions=emissions(), host=host_csv(0, 60))
    assert (energies(run), run.report["host"]["estimated"]) == ((3000, 300), [])


def test_two_recorders_on_one_host_count_once_and_hosts_add_up(tmp_path):
    run = read(tmp_path, a=host_csv(0, 50), b=host_csv(10, 60), c=host_csv(0, 60, "b", 100))
    assert energies(run) == (9000, 600)


def test_a_longer_log_of_the_host_is_cut_to_the_job_and_split_by_phase(tmp_path):
    marks = [(0, "train_start"), (40, "train_end"), (40, "eval_start"), (50, "eval_end")]
    markers = lines("time,marker", *(f"{at(n)},{name}" for n, name in marks))
    run = read(tmp_path, gpu=GPU, markers=markers, host=host_csv(-600, 900))
    assert (energies(run), run._timeline.duration_s) == ((3000, 300), 60)
    kinds = run.report["kinds"]
    assert [kinds[kind]["cpu_energy_j"] for kind in ("train", "eval", "other")] == [2000, 500, 500]
    assert [it["ram_energy_j"] for it in run.report["phases"]] == [200, 50]
    assert run.phases["cpu_energy_j"].tolist() == [2000, 500]
    assert set(run.host["part"]) == {"cpu", "ram"}


def test_a_log_that_covers_little_of_the_job_is_pointed_out(tmp_path):
    (warning,) = read(tmp_path, gpu=GPU, host=host_csv(0, 20)).report["warnings"]
    assert "energy for only 20" in warning


@pytest.mark.parametrize(("other_w", "is_shared"), [(20, False), (300, True)])
def test_a_busy_gpu_of_another_job_shows_that_the_host_was_shared(tmp_path, other_w, is_shared):
    rows = (f"{at(n)},0,250,99\n{at(n)},1,{other_w},{99 * is_shared}" for n in range(61))
    read(tmp_path, gpu=lines("time,gpu,power_w,utilization", *rows), host=host_csv(0, 60))
    warnings = wattline.read(tmp_path, gpus=0).report["warnings"]
    assert any("Other jobs shared" in text for text in warnings) == is_shared


def total_host_energy_j(summaries):
    sweep = Sweep(NamedSummary("run", it) for it in summaries)
    total = Total(sweep.runs, sweep.tariff)
    return total.cpu_energy_j, total.ram_energy_j


@pytest.mark.parametrize(
    ("second", "cpu_j"), [(host_csv(32, 96), 4800), (host_csv(32, 96, "b"), 6400)], ids=["a", "b"]
)
def test_a_total_over_runs_counts_a_shared_host_once(tmp_path, second, cpu_j):
    runs = read(tmp_path / "1", host=host_csv(0, 64)), read(tmp_path / "2", host=second)
    summaries = [pickle.loads(pickle.dumps(Summary(run._timeline))) for run in runs]
    assert total_host_energy_j(summaries) == pytest.approx((cpu_j, cpu_j / 10))


def test_equal_totals_of_two_runs_add_up(tmp_path):
    summary = Summary(read(tmp_path, gpu=GPU, perf=TOTAL)._timeline)
    assert total_host_energy_j([summary, summary]) == pytest.approx((12200.5, 1201))


def test_a_later_header_without_power_is_pointed_out(tmp_path):
    rows = [f"{at(n)},100,900" for n in range(60)], [f"{at(n)},900" for n in range(60, 64)]
    text = lines("time,power_w,memory_mib", *rows[0], "time,memory_mib", *rows[1])
    assert "has no power column" in read(tmp_path, gpu=text).report["warnings"][0]


def test_a_long_log_of_the_host_on_another_clock_is_not_charged_to_the_job(tmp_path):
    host = lines("time_s,cpu_power_w", *(f"{n},50" for n in range(900)))
    report = read(tmp_path, gpu=GPU, host=host).report
    assert report["host"] is None
    assert "only once it is aligned" in report["warnings"][-1]


def test_perfs_intervals_are_placed_by_the_time_that_it_started(tmp_path):
    rows = (
        f"{10 * n}.000000000,{100 * n}.00,Joules,power/energy-pkg/,1,100.00,," for n in (1, 2, 3)
    )
    run = read(tmp_path, gpu=GPU, perf=lines(f"# started on {at(-10).ctime()}", "", *rows))
    assert energies(run) == (500, None)


@pytest.mark.skipif(not STUDY.is_dir(), reason="../shared is absent")
def test_a_published_study_gives_its_means():
    layouts = ["{variant}_nvidia_smi_{seed}.txt", "{variant}_perf_{seed}.txt"]
    options = ["--set", "interval_s=1", "--layout", layouts[0], "--layout", layouts[1], "--json"]
    result = CliRunner().invoke(main, ["runs", str(STUDY / "measurements"), *options])
    found, truth = json.loads(result.stdout), json.loads((STUDY / "truth.json").read_text())
    assert (len(found["runs"]), len(found["groups"])) == (12, 4)
    for figure in ("energy_j", "cpu_energy_j", "ram_energy_j"):
        means = {group["config"]["variant"]: group[figure]["mean"] for group in found["groups"]}
        assert means == pytest.approx({name: it[figure] for name, it in truth.items()}, rel=1e-3)
        assert found["total"][figure] == pytest.approx(3 * sum(means.values()))


def test_a_recording_with_no_row_of_the_host_yet_is_quiet(tmp_path):
    report = read(tmp_path, gpu=GPU, host=HEADER.decode()).report
    assert (report["host"], report["warnings"]) == (None, [])


def test_a_recording_of_a_cpu_alone_has_no_gpu(tmp_path):
    rows = (f"{at(n)},a,cpu,,,50,,,,,,,,," for n in range(11))
    run = read(tmp_path, host=lines(HEADER.decode().strip(), *rows))
    assert (run.report["gpu"], energies(run)) == (None, (500, None))
