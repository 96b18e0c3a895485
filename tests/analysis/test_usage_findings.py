"""Findings about GPUs with too little work, and what could not be checked."""

import numpy as np
import pytest

from tests.analysis.build import intervals, run, samples
from tests.analysis.jobs import opened
from tests.analysis.test_findings import TIMES_S, between, falling_loss, findings, gpu, logged
from wattline.analysis.energy.sensor import correct
from wattline.analysis.findings import not_checked, usage
from wattline.data_loaders.tables import GpuInfo
from wattline.reports.report import build_report

CARD = {("", "0"): GpuInfo(memory_total_mib=40_960, power_limit_w=400)}
NOW_AND_THEN = (TIMES_S % 100 >= 50) & (TIMES_S % 100 < 70)
WEEK_S = np.arange(0, 7 * 86_400.0, 2)


def missed(*tables, **options):
    timeline = run(*tables, **options)
    return " ".join(not_checked(timeline, correct(timeline)))


@pytest.mark.parametrize(
    ("power_w", "readings", "evidence"),
    [
        (120, {"utilization_pct": 30.0, "memory_mib": 2048.0}, "at most 2.00 GiB of 40.00 GiB"),
        (120, {"utilization_pct": 95.0, "memory_mib": 2048.0}, "of its 400 W limit"),
        (250, {"utilization_pct": 35.0, "memory_mib": 30_000.0}, "about 35% utilisation"),
        (between(20, 980, 120, 50), {"memory_mib": 2048.0}, "2.00 GiB"),
    ],
)
def test_an_underused_gpu(power_w, readings, evidence):
    assert evidence in findings(gpu(0, power_w, **readings), gpus=CARD)["underused_gpu"].text


def test_a_small_model_at_full_load_or_a_gpu_that_never_worked_is_not_underused():
    assert not findings(gpu(0, 380, utilization_pct=99.0, memory_mib=2048.0), gpus=CARD)
    assert not findings(gpu(0, 50, utilization_pct=0.0, memory_mib=4.0), gpus=CARD)


def test_a_rank_that_runs_dry_stalls_the_others_though_they_show_as_busy():
    power_w = np.where(NOW_AND_THEN, 150, 550)
    used = [np.where(NOW_AND_THEN, 3 if index == 2 else 100, 92.0) for index in range(4)]
    tables = [gpu(index, power_w, utilization_pct=each) for index, each in enumerate(used)]
    found = findings(*tables)
    assert list(found) == ["stall", "waiting_rank"]
    assert "in 10 stalls" in found["stall"].text
    assert found["waiting_rank"].text.startswith("GPU 2 had little or no work for about 3 min")
    evaluations = [("eval", start, start + 20) for start in range(50, 1000, 100)]
    assert not findings(*tables, intervals(evaluations))


def test_a_rank_that_waits_a_little_in_every_step():
    found = findings(gpu(0, utilization_pct=99.0), gpu(1, utilization_pct=60.0))
    assert "GPU 1 averaged 60% utilisation, against 99% on GPU 0" in found["waiting_rank"].text


def test_ranks_that_take_turns_and_separate_jobs_hold_nobody_up():
    turns = [np.where(index == TIMES_S // 10 % 2, 20, 95.0) for index in range(2)]
    assert not findings(*(gpu(index, utilization_pct=each) for index, each in enumerate(turns)))
    late = between(600, 1001, 55.0, 0)
    assert not findings(gpu(0, utilization_pct=99.0), gpu(1, utilization_pct=late))


def test_the_one_rank_whose_log_waits_for_data_is_named():
    tables = [logged("data_time", 0.8 if rank == 3 else 0.02, rank=rank) for rank in range(4)]
    tables += [logged("time", 2.0, rank=rank) for rank in range(4)]
    assert "of rank 3 waited about 800 ms" in findings(*tables)["data_wait"].text


@pytest.mark.parametrize("count", [1, 8])
def test_short_stalls_in_a_long_run(count):
    power_w = np.where((WEEK_S % 1800 >= 900) & (WEEK_S % 1800 < 930), 60.0, 300)
    found = findings(*(samples(WEEK_S, str(index), power_w=power_w) for index in range(count)))
    assert "in 336 stalls" in found["stall"].text


def test_a_rare_pause_in_a_long_run_is_no_finding():
    assert not findings(samples(WEEK_S, power_w=np.where(WEEK_S % 40_000 < 30, 60.0, 300)))


def test_stalls_that_a_log_cannot_show_are_said_to_be_unchecked(monkeypatch):
    assert "Stalls" not in missed(gpu(0))
    assert "Stalls under 3 min 30 s" in missed(samples(60 * TIMES_S, power_w=300.0))
    monkeypatch.setattr(usage, "MAX_SEARCHED_READINGS", 1000)
    assert "Stalls under 9 min" in missed(samples(WEEK_S, power_w=300.0))


def test_each_missing_input_names_its_checks():
    assert "there is no GPU log" in missed(logged("loss", falling_loss()))
    only_power = missed(gpu(0))
    assert all(word in only_power for word in ("underused", "Memory", "Throttling", "Loss"))
    full = missed(gpu(0, utilization_pct=99.0, memory_mib=9.0, throttle=0.0), gpus=CARD)
    assert not any(word in full for word in ("underused", "emory", "Throttling"))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("gpu/nvidia-smi-csv/h100x8-no-index.csv", {"stall", "waiting_rank"}),
        ("pairs/smi-table-hydra-speech/*", {"underused_gpu"}),
    ],
)
def test_real_wasteful_runs(tmp_path, request, pattern, expected):
    files = {it.name: it.read_bytes() for it in request.getfixturevalue("samples").glob(pattern)}
    with opened(tmp_path, files) as timeline:
        assert {finding["id"] for finding in build_report(timeline)["findings"]} == expected
