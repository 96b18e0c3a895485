"""From files to figures, through the real loaders."""

import json

import pytest

from tests.analysis.build import together
from tests.reports.comparing import compared, printed
from wattline.analysis.timeline import Adjustments
from wattline.reports.report import build_report
from wattline.reports.report_text import print_report
from wattline.store.examples.run import POWER_W, example_files
from wattline.store.paths.one_run import read_paths


def opened(*paths):
    return read_paths(paths, Adjustments())


def report_of(*paths):
    with opened(*paths) as timeline:
        return json.loads(json.dumps(build_report(timeline), allow_nan=False))


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("example") for _ in range(2)]
    for seed, folder in enumerate(folders):
        for name, data in example_files(seed).items():
            (folder / name).write_bytes(data)
    return folders


@pytest.fixture(scope="module")
def core(samples):
    return report_of(samples / "core/finetune-power.csv")


def test_the_core_trace_as_read(core):
    gpu, kinds = core["gpu"], core["kinds"]
    assert (gpu["samples"], gpu["peak_power_w"], gpu["peak_memory_mib"]) == (1575, 416.73, 10_933)
    assert gpu["energy_j"] == pytest.approx(50_548.2, abs=0.05)
    counts = {phase["name"]: phase["count"] for phase in core["phases"]}
    assert (counts["train_step"], counts["evaluate_perplexity_batch"]) == (1869, 1715)
    assert (kinds["train"]["blocks"], kinds["eval"]["blocks"]) == (48, 49)
    assert sum(kind["energy_j"] for kind in kinds.values()) == pytest.approx(gpu["energy_j"])


def test_the_core_trace_corrected(core):
    kinds = core["kinds"]
    assert core["sensor"]["window_s"] == pytest.approx(1.0, abs=0.15)
    assert core["sensor"]["fit"] == pytest.approx(0.9, abs=0.02)
    assert kinds["train"]["corrected_power_w"] == pytest.approx(287, rel=0.02)
    assert kinds["eval"]["corrected_power_w"] == pytest.approx(415, rel=0.02)
    assert abs(kinds["eval"]["corrected_energy_j"] - 19_300) < kinds["eval"]["uncertainty_j"]
    total_j = sum(kind["corrected_energy_j"] for kind in kinds.values())
    assert total_j == pytest.approx(core["gpu"]["energy_j"])
    assert [finding["id"] for finding in core["findings"]] == ["eval_share"]


def test_the_core_logs_are_four_years_apart(samples):
    report = report_of(samples / "core/finetune-power.csv", samples / "core/paddlerec-train.log")
    assert report["alignment"] == "start"
    assert any("does not overlap" in warning for warning in report["warnings"])
    assert [cost["per"] for cost in report["cost"]] == ["step"]


def test_the_example_is_labelled_and_shows_what_it_was_given(examples):
    report = report_of(examples[0])
    assert (report["simulated"], report["alignment"], report["warnings"]) == (True, "clock", [])
    assert not any(source["skipped_lines"] for source in report["sources"])
    assert report["sensor"]["window_s"] == pytest.approx(1.0, abs=0.05)
    eval_w = report["kinds"]["eval"]["corrected_power_w"]
    assert eval_w == pytest.approx(POWER_W["eval"] * 1.955, rel=0.01)
    assert [f["id"] for f in report["findings"]] == ["after_best", "eval_share", "stall"]
    assert {"loss", "auc", "lr"} <= {series["name"] for series in report["series"]}
    text = printed(print_report, "run", report)
    for expected in ("(simulated)", "Corrected", "estimates", "J a step", "stood idle"):
        assert expected in text


def test_the_example_is_the_same_each_time_and_has_variants(examples):
    assert example_files() == {file.name: file.read_bytes() for file in examples[0].iterdir()}
    with opened(examples[0]) as first, opened(examples[1]) as second:
        result = compared([("first", first), ("second", second)])
    assert [entry["key"] for entry in result["config"]] == ["lr", "seed"]
    assert all(run["simulated"] and run["target_energy_j"] for run in result["runs"])


def test_a_run_with_nothing_in_it():
    report = build_report(together())
    assert (report["gpu"], report["sensor"], report["findings"]) == (None, None, [])
    assert report["kinds"]["train"]["corrected_energy_j"] is None
    assert printed(print_report, "run", report) == "run\n"
