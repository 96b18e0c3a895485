import csv
import json

import pytest
from click.testing import CliRunner
from pytest import approx

import wattline
from tests.analysis.build import run, series, steady
from tests.example_sweep import example_runs
from tests.reports.comparing import changed
from tests.reports.test_sweep import seeds, trial
from tests.store.sweeps import gpu_log, hydra_sweep, stamp, train_log, write
from wattline.analysis.energy.cost import Tariff
from wattline.analysis.units import PAGE_ENERGY_UNIT
from wattline.cli import main
from wattline.data_loaders.tables import GpuInfo
from wattline.reports.statement import Total, statement_table
from wattline.reports.stretches import Stretch
from wattline.reports.summary import Summary
from wattline.reports.sweep import NamedSummary, Sweep
from wattline.reports.sweep_table import text_table

RATES = ["--price", "0.3", "--currency", "EUR", "--co2-per-kwh", "400", "--pue", "1.5"]


def printed(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def stated(runs, tariff=None):
    table = statement_table(Sweep(runs, tariff=tariff or Tariff()))
    return {name: cells for name, *cells in table.rows}, " ".join(table.notes)


def total(*timelines):
    return Total(Sweep(NamedSummary("run", Summary(it)) for it in timelines).runs, Tariff())


def with_cpu(summary, energy_j, **more):
    read = Stretch("cpu", "", "node", "log", 0, 100, 0, energy_j)
    more["logged"] = summary.logged | {"cpu_energy_j"}
    return changed(summary, cpu_energy_j=energy_j, stretches=(*summary.stretches, read), **more)


def test_the_total_has_the_failed_run_and_stands_beside_the_best_group(tmp_path):
    runs = example_runs()
    write(tmp_path, {f"{it.name}/{path}": data for it in runs for path, data in it.files.items()})
    kwh = sum(it.energy_j for it in runs) / 3.6e6
    assert any(it.failed for it in runs)
    assert json.loads(printed("runs", tmp_path, "--json", *RATES))["total"] == {
        "runs": 18,
        "gpu_hours": approx(sum(it.duration_s for it in runs) / 3600),
        "energy_j": approx(kwh * 3.6e6),
        "cpu_energy_j": None,
        "ram_energy_j": None,
        "cost": approx(kwh * 1.5 * 0.3),
        "co2_kg": approx(kwh * 1.5 * 0.4),
    }
    text = printed("runs", tmp_path, "--statement", *RATES)
    for words in (
        "Simulated data. In all, 18 runs, including those left out of the ranking (1 failed),",
        f"{kwh * 1000:.1f} ± ",
        "on Simulated GPU.",
        "At 0.3 EUR and 400 g of CO₂ per kWh, with a PUE of 1.5,",
        "Not measured: the CPU, the RAM, the rest of the machine and the making",
        "| Total | All runs | Best group |",
        "| Runs | 18 | 3 |",
    ):
        assert words in text


def test_no_rate_is_invented(tmp_path):
    text = printed("runs", write(tmp_path, hydra_sweep()), "--statement")
    assert "| GPU-hours | 0.3333 | 0.1667 |" in text
    assert "| GPU energy | 38.33 ± " in text
    assert "cooling" in text
    assert not any(word in text for word in ("Cost", "CO₂", "PUE", "≥"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--pue", "0.5"], "PUE must be a number from 1"),
        (["--price", "nan"], "price of a kWh"),
        (["--co2-per-kwh", "0.4"], "in grams"),
        (["--statement", "--csv"], "Markdown or --latex"),
    ],
)
def test_a_bad_option_is_refused(tmp_path, options, cause):
    result = CliRunner().invoke(main, ["runs", str(tmp_path), *options])
    assert result.exit_code
    assert cause in result.stderr


@pytest.mark.parametrize("folders", [[""], ["a/", "b/"]], ids=["one log", "a copy each"])
def test_runs_that_overlap_on_one_gpu_log_count_that_time_once(tmp_path, folders):
    def power_w_at(at):  # uneven, so that no split by time gives the right energy
        return 50 if not 600 <= at <= 1100 else 400 if 800 <= at <= 900 else 200

    logs = {"a/train.log": train_log(600), "b/train.log": train_log(800)}
    logs |= {f"{folder}gpu.csv": gpu_log(power_w_at, 1700) for folder in folders}
    result = json.loads(printed("runs", write(tmp_path, logs), "--json"))
    assert sum(it["energy_j"] for it in result["runs"]) > 155_000
    assert result["total"]["energy_j"] == approx(400 * 200 + 100 * 400, rel=0.01)
    assert result["total"]["gpu_hours"] == approx(500 / 3600, rel=0.01)
    assert "held one GPU is counted once" in printed("runs", tmp_path, "--statement")


@pytest.mark.parametrize(("uuid", "seconds"), [("GPU-a", 150), ("GPU-b", 200), (None, 200)])
def test_two_recordings_are_of_one_gpu_if_its_uuid_says_so(uuid, seconds):
    first = run(steady(100, 200), gpus={("", "0"): GpuInfo("A100", "GPU-a")})
    second = run(steady(100, 200, start_s=50), gpus={("", "0"): GpuInfo("A100", uuid)})
    both = total(first, second)
    assert (both.gpu_hours, both.energy_j) == approx((seconds / 3600, seconds * 200))


def test_hours_are_given_for_each_model():
    models = {("", "0"): GpuInfo("A100"), ("", "1"): GpuInfo("A100")}
    timelines = run(steady(3600), steady(3600, gpu="1"), gpus=models), run(steady(1800, 90))
    cells, text = stated([NamedSummary("run", Summary(it)) for it in timelines])
    assert [cells[row] for row in ("GPU-hours", "… on A100")] == [["2.5"], ["2"]]
    assert "on A100 and GPUs of unrecorded model" in text


def test_a_total_that_lacks_some_runs_is_a_minimum():
    unmetered = Summary(run(series("loss", [2.0, 1], step=[1, 2])))
    runs = [trial("a", 360, 0.8), NamedSummary("b", unmetered), NamedSummary("c", None, "Damaged")]
    cells, text = stated(runs, Tariff(100))
    assert (cells["GPU energy"][0][:7], cells["Cost"]) == ("≥ 10.00", ["≥ 1.00", "1.00"])
    assert "GPU energy is missing or incomplete for 2 of 3 runs" in text
    assert "cost at least 1.00" in text
    cells, text = stated(runs[1:], Tariff(100))
    assert cells["GPU energy"] == cells["GPU-hours"] == cells["Cost"] == ["–", "–"]
    assert "Not measured: the GPU, the CPU" in text


def test_a_shared_host_is_counted_and_billed_once():
    more = {"host_estimated": ("cpu",), "unchecked": True}
    runs = seeds(1, [36, 72], [1, 1])
    runs = [it._replace(summary=with_cpu(it.summary, 36_000.0, **more)) for it in runs]
    cells, text = stated(runs, Tariff(1000, "€"))
    assert [cells[row] for row in ("CPU energy", "Measured energy", "Cost")] == [
        ["10.00 Wh"],
        ["13.00 Wh"],
        ["13.00 €"],
    ]
    assert "CPU energy is its source's estimate for 2 runs" in text
    assert "unchecked for 2 runs" in text


def test_a_report_has_the_cost_in_every_form(tmp_path):
    write(tmp_path, {"gpu.csv": gpu_log(lambda _at: 1000, 3600)})
    report = json.loads(printed("report", tmp_path, "--json", *RATES))
    assert report["bill"] == approx({"cost": 0.45, "co2_kg": 0.6})
    assert "0.45 EUR and 600 g of CO₂ in all, at 0.3 EUR" in printed("report", tmp_path, *RATES)
    assert ">0.45 EUR<" in printed("report", tmp_path, *RATES, "--html")
    assert json.loads(printed("report", tmp_path, "--json"))["bill"]["cost"] is None


@pytest.mark.parametrize("first", ["prefill", "train"])
def test_a_printed_report_lists_named_phases(tmp_path, first):
    marks = [(0, f"{first}_start"), (10, f"{first}_end"), (10, "decode_start"), (40, "decode_end")]
    markers = "time,marker\n" + "".join(f"{stamp(at)},{name}\n" for at, name in marks)
    write(tmp_path, {"gpu.csv": gpu_log(lambda _at: 100, 60), "markers.csv": markers})
    rows = [" ".join(line.split()) for line in printed("report", tmp_path).splitlines()]
    assert "decode other 1 30.0 s 3.00 kJ" in rows
    assert any(row.startswith(first) and "10.0 s 1.00 kJ" in row for row in rows)
    assert any(row.startswith("eval") for row in rows) == (first == "train")


def test_a_sweep_has_the_cost_in_every_form(tmp_path):
    write(tmp_path, hydra_sweep())
    kwh = 100 * 300 / 3.6e6
    result = json.loads(printed("runs", tmp_path, "--json", *RATES))
    assert result["runs"][0]["cost"] == approx(kwh * 1.5 * 0.3)
    assert result["groups"][0]["co2_kg"]["mean"] == approx(1.05 * kwh * 1.5 * 0.4)
    row = next(csv.DictReader(printed("runs", tmp_path, "--csv", *RATES).splitlines()))
    assert (float(row["cost"]), row["currency"]) == (approx(kwh * 1.5 * 0.3), "EUR")
    table = printed("runs", tmp_path, "--markdown", *RATES)
    assert "| Cost (EUR) | CO₂ |" in table and "| 5.25 ± 0.35 g |" in table
    assert "with a PUE of 1.5" in table
    compared = json.loads(printed("compare", tmp_path / "0", tmp_path / "1", "--json", *RATES))
    assert compared["runs"][0]["cost"] == approx(kwh * 1.5 * 0.3)


def test_a_run_s_bill_has_its_cpu_too(tmp_path):
    rows = "".join(f"{stamp(at)},600,400\n" for at in range(0, 3601, 10))
    write(tmp_path, {"power.csv": f"timestamp,gpu_power_w,cpu_power_w\n{rows}"})
    assert json.loads(printed("report", tmp_path, "--json", *RATES))["bill"]["cost"] == approx(0.45)
    assert json.loads(printed("runs", tmp_path, "--json", *RATES))["total"]["cost"] == approx(0.45)


def test_a_folder_becomes_one_offline_page(tmp_path):
    folder, path = write(tmp_path / "<sweep>", hydra_sweep()), tmp_path / "runs.html"
    before = sorted(folder.rglob("*"))
    assert not printed("runs", folder, "--html", path, "--group-by", "seed", *RATES)
    body = path.read_text(encoding="utf-8").partition("<main")[2].partition("</main>")[0]
    assert "<h1>&lt;sweep&gt;</h1>" in body
    assert "<b>seed=1</b>" in body
    assert body.count('<script class="figure"') == 3
    assert printed("runs", folder, "--statement", "--group-by", "seed", *RATES)[:150] in body
    assert sorted(folder.rglob("*")) == before
    assert PAGE_ENERGY_UNIT.get() is None


def test_a_gpu_log_with_no_times_makes_the_bill_a_minimum():
    summary = with_cpu(Summary(run(steady(10), clock="none")), 3600.0)
    cells, text = stated([NamedSummary("run", summary)], Tariff(1000))
    assert (cells["GPU energy"], cells["Cost"]) == (["–"], ["≥ 1.00"])
    assert "GPU energy is missing or incomplete for 1 of 1 run" in text


def test_a_bill_that_lacks_a_part_is_a_minimum_and_is_not_averaged():
    whole, bare = seeds(1, [36, 36], [1, 1])
    whole = whole._replace(summary=with_cpu(whole.summary, 3600.0))
    sweep = Sweep([whole, bare], tariff=Tariff(1000))
    assert sweep.groups[0].spread("cost") == (approx(2), None, 1)
    untimed = with_cpu(Summary(run(steady(10), clock="none")), 3600.0)
    table = text_table(Sweep([NamedSummary("run", untimed)], tariff=Tariff(1000)))
    assert table.rows[0][table.header.index("Cost")] == "≥ 1.000"
    assert "Energy or cost known only in part (≥), and not averaged: 1 run." in table.notes


def test_a_recording_and_its_trials_count_their_gpu_once():
    gpus = {("", "0"): GpuInfo("A100", "GPU-a")}
    trials = [run(steady(40, 200, start_s=at), gpus=gpus) for at in (10, 55)]
    everything = total(*trials, run(steady(100, 200), gpus=gpus))
    assert (everything.gpu_hours, everything.energy_j) == approx((100 / 3600, 20_000))


def test_the_notebook_takes_rates(tmp_path):
    write(tmp_path, hydra_sweep())
    rates, kwh = {"price": 0.3, "currency": "EUR", "co2_per_kwh": 400, "pue": 1.5}, 30_000 / 3.6e6
    first = wattline.read_runs(tmp_path, **rates).iloc[0]
    assert (first["cost"], first["co2_kg"]) == approx((kwh * 0.45, kwh * 0.6))
    assert wattline.read(tmp_path / "0", **rates).report["bill"]["cost"] == approx(kwh * 0.45)
    with pytest.raises(wattline.InputError, match="in grams"):
        wattline.read_runs(tmp_path, co2_per_kwh=0.4)


def test_the_offline_page_s_one_reading_gives_the_same_figures(tmp_path, monkeypatch):
    folder, page = write(tmp_path / "sweep", hydra_sweep()), tmp_path / "runs.html"
    arguments = "runs", folder, "--json", "--leave-out", "1"
    expected = printed(*arguments)
    monkeypatch.delattr("wattline.store.paths.many_runs.Summary")
    assert printed(*arguments, "--html", page) == expected
    assert page.read_text(encoding="utf-8").count("Left out by choice") == 1
    result = CliRunner().invoke(main, ["runs", str(folder), "--html", "-", "--set", "power=nope"])
    assert (result.exit_code, "nope" in result.stderr) == (1, True)


def test_compare_takes_settings_from_the_names(tmp_path):
    names = ["lr=0.1,seed=1", "lr=0.2,seed=1"]
    write(tmp_path / "bs32", {f"{name}/train.log": train_log(0) for name in names})
    result = json.loads(printed("compare", *(tmp_path / "bs32" / it for it in names), "--json"))
    assert result["config"] == [{"key": "lr", "values": [0.1, 0.2]}]
