"""Resumed runs, redone work, and logs that hold several trainings."""

import struct

import pytest
from pytest import approx

from tests.analysis.jobs import busy, host_csv, opened, report_of, stamp, train_log
from wattline.analysis.findings import warnings
from wattline.analysis.gpus.summed import SummedReadings
from wattline.analysis.job import attempts
from wattline.columns.column import ColumnFolder
from wattline.components.chart.axes import usable_axes
from wattline.data_loaders.formats.tfrecords import checksum
from wattline.reports.export import data_frame
from wattline.reports.report import build_report


def steps_of(timeline, name="loss"):
    return [m.series.keys("step").tolist() for m in timeline.metrics if m.row == name]


def untimed(log):
    return "".join(line.partition(" INFO ")[2] for line in log.splitlines(keepends=True))


FIRST, SECOND = train_log(0, 900), train_log(20_000, 20_600, first_step=600)
EVERY_STEP = list(range(30, 1201, 30))


@pytest.mark.parametrize("form", [str, untimed])
@pytest.mark.parametrize("names", [("a.log", "b.log"), ("v9/log.txt", "v10/log.txt")])
def test_a_resumed_run_is_one_curve_with_each_step_once(tmp_path, form, names):
    with opened(tmp_path, dict(zip(names, map(form, (FIRST, SECOND)), strict=True))) as timeline:
        assert steps_of(timeline) == [EVERY_STEP]
        assert steps_of(timeline, "accuracy") == [[300, 600, 900, 1200]]
        rows = data_frame(timeline, "metrics").query("name == 'accuracy'")
        assert [name.endswith(names[1]) for name in rows["source"]] == [False, False, True, True]
        assert (timeline.attempts, build_report(timeline)["warnings"]) == (2, [])


def test_untimed_attempts_are_stretched_over_a_gpu_log_as_one(tmp_path):
    files = {"a.log": untimed(FIRST), "b.log": untimed(SECOND), "gpu.csv": host_csv(100, [])}
    with opened(tmp_path, files) as timeline:
        [loss] = [metric for metric in timeline.metrics if metric.row == "loss"]
        assert loss.curve.span == approx((0, 100))


@pytest.mark.parametrize(
    "other",
    [
        train_log(0, 900),
        train_log(2000, 2900),
        train_log(2000, 3800),
        train_log(2000, 3800, every_s=300),
        train_log(300, 900, first_step=300),
        train_log(2000, 2900, first_step=50_000),
    ],
    ids=["rank", "later seed", "longer seed", "logs less", "at the same time", "far ahead"],
)
def test_other_seeds_and_ranks_are_not_a_resume(tmp_path, other):
    with opened(tmp_path, {"a.log": FIRST, "b.log": other}) as timeline:
        assert (len(steps_of(timeline)), timeline.attempts) == (2, 1)


def test_each_rank_resumes_its_own_log(tmp_path):
    files = {
        f"try{number}-rank{rank}.log": log.replace("loss 1.", f"loss {rank + 1}.")
        for number, log in enumerate((FIRST, SECOND))
        for rank in (0, 1)
    }
    with opened(tmp_path, files) as timeline:
        losses = [metric.curve.values[3:] for metric in timeline.metrics if metric.row == "loss"]
        assert [set(values.astype(int)) for values in losses] == [{1}, {2}]


RESUME = f"{stamp(20_000)} INFO Resuming from checkpoint ckpt-600.pt\n"


@pytest.mark.parametrize(
    "logs", [{"a.log": FIRST, "b.log": SECOND}, {"a.log": FIRST + RESUME + SECOND}], ids=len
)
def test_the_wait_is_not_the_jobs_and_redone_work_has_its_price(tmp_path, logs):
    # The second attempt gets the other GPU, and other jobs use both in between.
    gpus = [busy(0, 900), busy(5000, 21_000)], [busy(2000, 9000), busy(20_000, 20_600)]
    with opened(tmp_path, logs | {"host.csv": host_csv(21_000, *gpus, every_s=20)}) as timeline:
        found = build_report(timeline)
        assert timeline.duration_s == approx(1500, abs=5)
        total = SummedReadings(ColumnFolder())
        total.update(timeline.gpus, "power_w")
        assert [point.value for point in total.curve.extremes(*timeline.span)] == [300, 300]
        assert usable_axes(timeline)["folded"].span == approx((0, 1500), abs=5)
    assert (found["job"]["attempts"], found["job"]["energy_j"]) == (2, approx(450_000, rel=0.01))
    [finding] = found["findings"]
    assert finding["title"] == "300 steps redone after a restart"
    assert "5 min and 90.0 kJ, 20% of the energy" in finding["text"]
    assert 300 <= found["cost"][0]["energy_j"] <= 380


def test_a_wait_without_readings_withholds_nothing(tmp_path):
    files = {
        "a.log": FIRST + "Traceback (most recent call last):\nRuntimeError: node lost\n",
        "b.log": train_log(20_000, 20_300, first_step=900),
        "gpu-a.csv": host_csv(900, [busy(0, 900)]),
        "gpu-b.csv": host_csv(300, [busy(20_000, 20_300)], start_s=20_000),
    }
    with opened(tmp_path, files) as timeline:
        found = build_report(timeline)
    assert found["cost"][0]["energy_j"] == approx(300, rel=0.01)
    assert found["job"]["energy_j"] == approx(360_000, rel=0.01)
    assert (found["findings"], found["warnings"]) == ([], [])


def event(time_s, step, content):
    varint = bytes([step & 0x7F | 0x80, step >> 7])
    data = b"\x09" + struct.pack("<d", 1.7e9 + time_s) + b"\x10" + varint + content
    length = struct.pack("<Q", len(data))
    return length + checksum(length) + data + checksum(data)


def losses(start_s, steps):
    summary = b"\x2a\x0d\x0a\x0b\x0a\x04loss\x15" + struct.pack("<f", 0.5)
    return b"".join(event(start_s + step, step, summary) for step in steps)


def test_tensorboards_purge_step_drops_the_points_from_that_step_on(tmp_path):
    started = event(1000, 40, b"\x3a\x02\x08\x01")
    files = {
        "events.out.tfevents.1.host": losses(0, range(10, 80, 10)),
        "events.out.tfevents.2.host": started + losses(1000, [60, 80, 100]),
    }
    with opened(tmp_path, files) as timeline:
        assert steps_of(timeline) == [[10, 20, 30, 60, 80, 100]]


@pytest.mark.parametrize("in_one_file", [True, False])
def test_the_pause_before_a_relaunch_is_not_the_jobs(tmp_path, in_one_file):
    first, second = train_log(0, 900), train_log(1500, 2400)
    logs = {"a.log": first + second} if in_one_file else {"a.log": first, "b.log": second}
    work = [busy(0, 900), busy(1100, 1300, 400, 5000), busy(1500, 2400)]  # a neighbour in between
    with opened(tmp_path, logs | {"gpu.csv": host_csv(2400, work)}) as timeline:
        assert timeline.energy_j == approx(540e3, rel=0.01)


def test_a_neighbours_busy_gpu_does_not_make_a_pause_the_jobs(tmp_path):
    own, log = [busy(600, 1500), busy(2100, 3000)], train_log(600, 1500) + train_log(2100, 3000)
    files = {"a.log": log, "gpu.csv": host_csv(3600, own, [busy(0, 3600)])}
    with opened(tmp_path, files) as timeline:
        assert timeline.energy_j == approx(540e3, rel=0.01)


@pytest.mark.parametrize("between", [(900, 1500, 100, 20_000, 0), (930, 1470, 100, 400, 40)])
def test_a_script_that_waits_or_tests_between_trainings_pays_for_that(tmp_path, between):
    work = [busy(0, 900), between, busy(1500, 2400)]
    files = {"a.log": train_log(0, 900) + train_log(1500, 2400), "gpu.csv": host_csv(2400, work)}
    with opened(tmp_path, files) as timeline:
        assert timeline.energy_j == approx(600e3, rel=0.01)


def test_separate_trainings_each_have_their_energy_and_best_score(tmp_path):
    best = train_log(600, 1500)
    files = {
        "job.log": train_log(0, 600) + best + train_log(1500, 2100),
        "gpu.csv": host_csv(2100, [busy(0, 600, 100), busy(600, 1500), busy(1500, 2100, 200)]),
    }
    with opened(tmp_path, files) as timeline:
        found = build_report(timeline)
    trainings = found["trainings"]
    assert [each["name"] for each in trainings] == ["Training 1", "Training 2", "Training 3"]
    assert [each["energy_j"] for each in trainings] == approx([60e3, 270e3, 120e3], rel=0.01)
    assert [each["best"] for each in trainings] == [0.8333, 0.8889, 0.8333]
    assert found["job"]["attempts"] == 1
    assert "redone_work" not in [finding["id"] for finding in found["findings"]]


def logged(first, last, every, form, start_s=0):
    """One step a second, as JSON with all digits, as a console prints it, or as a table."""
    rows = [(stamp(start_s + n), n, 1 / n**0.5) for n in range(first, last + 1) if n % every == 0]
    line = {
        "jsonl": '{{"time": "{}", "step": {}, "loss": {}}}\n',
        "log": "{} INFO step {} loss {:.4f}\n",
        "txt": "{} INFO step {} loss {:.4f}\n",
    }[form]
    return "".join(line.format(*row) for row in rows)


@pytest.mark.parametrize("form", ["jsonl", "txt"])
def test_each_attempts_file_continues_the_one_of_its_own_kind(tmp_path, form):
    files = {}
    for attempt, (first, last) in enumerate([(1, 273), (201, 488), (401, 700)]):
        files[f"out-{attempt}.log"] = logged(first, last, 10, "log", 1000 * attempt)
        files[f"all-{attempt}.{form}"] = logged(first, last, 1, form, 1000 * attempt)
    with opened(tmp_path, files) as timeline:
        names = [[it.source.name[-9:-4] for it in chain] for chain in timeline.chains]
        assert sorted(map(len, names)) == [3, 3]
        assert ["out-0", "out-1", "out-2"] in names
        assert list(range(1, 701)) in steps_of(timeline)


@pytest.mark.parametrize(
    ("printed", "points"),
    [
        (logged(1, 100, 10, "log"), [100]),
        (logged(1, 100, 1, "log"), [100]),
        (logged(1, 120, 10, "log"), [12, 100]),  # it has points of its own
        (logged(1, 100, 10, "log").replace("0.1414", "0.1415"), [10, 100]),  # as a mean would
    ],
    ids=["some", "all", "more", "other"],
)
def test_a_printed_curve_that_repeats_a_logged_one_is_drawn_once(tmp_path, printed, points):
    with opened(tmp_path, {"a.log": printed, "b.jsonl": logged(1, 100, 1, "jsonl")}) as timeline:
        assert sorted(len(metric.curve) for metric in timeline.metrics) == points
        assert 1 / 2**0.5 in [metric.curve.values[1] for metric in timeline.metrics]


def test_recorded_output_that_repeats_the_jobs_own_text_log_is_drawn_once(tmp_path):
    files = dict.fromkeys(["output.log", "train.log"], logged(1, 100, 1, "log"))
    with opened(tmp_path, files) as timeline:
        assert [len(metric.curve) for metric in timeline.metrics] == [100]


@pytest.mark.parametrize("says", ["", "Resuming from checkpoint\n"])
def test_hundreds_of_attempts_in_one_log_leave_out_every_wait(tmp_path, says):
    count, log, rows = 300, "", ["time,power_w"]
    for n in range(count):
        log += says * bool(n) + train_log(2000 * n, 2000 * n + 100, 80 * n, every_s=10)
        rows += [f"{stamp(2000 * n + s)},{200 if s <= 100 else 50}" for s in range(0, 2000, 20)]
    with opened(tmp_path, {"train.log": log, "gpu.csv": "\n".join(rows) + "\n"}) as timeline:
        assert timeline.attempts == count
        assert timeline.energy_j == approx(count * 20_000, rel=0.01)


def test_more_attempts_than_the_limit_get_a_warning(tmp_path, monkeypatch):
    for module in (attempts, warnings):
        monkeypatch.setattr(module, "MAX_ATTEMPTS", 3)
    log = "".join(train_log(500 * n, 500 * n + 100, 80 * n, every_s=10) for n in range(5))
    with opened(tmp_path, {"train.log": log}) as timeline:
        assert "the limit of 3 starts" in str(build_report(timeline)["warnings"])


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
    assert [each["name"] for each in report_of(tmp_path, {"job.log": log})["trainings"]] == names


@pytest.mark.parametrize(("between", "trainings"), [("Loading the data\n" * 6, 2), ("", 1)])
def test_a_training_that_logged_one_epoch_is_one_of_its_own(tmp_path, between, trainings):
    epochs = [f"epoch {n} loss {1 / n:.3f}\n" for n in range(1, 8)]
    text = "epoch 1 loss 1.5\n" + between + "".join(epochs)
    with opened(tmp_path, {"a.log": text}) as timeline:
        assert sum(map(len, timeline.trainings)) == trainings


@pytest.mark.parametrize(("on_b", "cpu_j"), [(range(3000, 3901), 135e3), ((), 45e3)])
def test_a_hosts_cpu_counts_only_while_the_job_is_on_that_host(tmp_path, on_b, cpu_j):
    rows = [
        f"{stamp(at_s)},{host},0,{300 if at_s in job else 50},{cpu_w}"
        for at_s in range(0, 4001, 10)
        for host, job, cpu_w in [("a", range(901), 50), ("b", on_b, 100)]
    ]
    files = {"cluster.csv": "\n".join(["time,host,gpu,gpu_power_w,cpu_power_w", *rows])}
    files |= {"a.log": train_log(0, 900)} | ({"b.log": train_log(3000, 3900, 900)} if on_b else {})
    with opened(tmp_path, files) as timeline:
        assert timeline.host.energy_j(*timeline.span) == approx({"cpu": cpu_j}, rel=0.01)
