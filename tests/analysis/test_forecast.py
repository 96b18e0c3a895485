"""Forecasts from written logs that stop in mid-run."""

import os
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tests.analysis.jobs import busy, host_csv, opened, report_of, stamp, write
from wattline.analysis.energy.cost import Tariff
from wattline.analysis.forecast import forecast
from wattline.analysis.timeline import Timeline
from wattline.cli import main
from wattline.recorder.journal import Journal
from wattline.reports.summary import Summary


def log(line, steps=range(10, 260, 10), seconds=lambda step: 2 * step, head="", tail=""):
    """By default 250 of 1,000 steps, of 2 s each, in epochs of 100: 1,500 s are left."""
    rows = [
        f"{stamp(seconds(step))} "
        + line.format(
            step=step,
            epoch=(step - 1) // 100 + 1,
            epoch0=(step - 1) // 100,
            batch=(step - 1) % 100 + 1,
            passes=step / 100,
            loss=f"{1 + 10 / step:.4f}",
        )
        for step in steps
    ]
    return "\n".join([head, *rows, tail, ""])


COUNTED = "step {step}/1000 loss {loss}"
PLAIN = "step {step} loss {loss}"
BAR = " 25%|##        | {step}/1000 [00:10<00:30,  1.00it/s"


def forecast_of(folder, text, more=(), **adjustments):
    with opened(folder, {"job.log": text, **dict(more)}, **adjustments) as timeline:
        return forecast(timeline)


@pytest.mark.parametrize(
    ("line", "head", "basis"),
    [
        (COUNTED, "", "the counter in job.log"),
        (COUNTED, "max_steps: 5000", "the counter"),
        ("epoch {epoch} step {step}/1000 loss {loss}", "", "the counter"),
        ("Epoch [{epoch}/10] Step [{batch}/100] Loss: {loss}", "", "the counter"),
        ("Epoch {epoch0}/9 batch {batch}/100 loss {loss}", "", "the counter"),
        ("Epoch {epoch0}/10 step {step} loss {loss}", "", "the counter"),
        (BAR + ", loss={loss}]", "", "a progress bar in job.log"),
        (BAR + "]\n{{'loss': {loss}, 'epoch': {passes}}}", "", "a progress bar"),
        (PLAIN, "Namespace(lr=0.1, warmup_steps=500, max_steps=1000)", "the setting max_steps"),
        (
            "epoch {epoch} " + PLAIN,
            "Namespace(epochs=10, max_steps=-1, lr=1)",
            "the setting epochs",
        ),
        ("epoch {epoch} [{batch}/100] loss {loss}", "Training for 10 epochs...", "line 1 of"),
        (PLAIN, "  Total optimization steps = 1,000", "line 1 of job.log"),
    ],
)
def test_each_way_of_stating_the_length(tmp_path, line, head, basis):
    found = forecast_of(tmp_path, log(line, head=head))
    assert found.basis.startswith(basis)
    assert (found.fraction, found.seconds_left) == pytest.approx((0.25, 1500))
    assert found.seconds_range[0] < 1500 < found.seconds_range[1] < 1800
    assert found.energy_j is found.ends_at is None


def test_a_configuration_file_and_the_user_give_a_length(tmp_path):
    config = {"config.yaml": "scheduler:\n  max_steps: 300\ntrainer:\n  max_steps: 1000\n"}
    assert forecast_of(tmp_path, log(PLAIN), config).basis == "the setting trainer.max_steps"
    found = forecast_of(tmp_path, log(COUNTED), length=(500, "step"))
    assert (found.basis, found.seconds_left) == ("you", pytest.approx(500))


def test_a_counter_that_is_printed_less_often_than_the_curves(tmp_path):
    counter = {"out.log": log("step {step}/1000", range(40, 250, 40))}
    found = forecast_of(tmp_path, log(PLAIN), counter)
    assert (found.basis, found.fraction) == ("the counter in out.log", 0.25)


def test_a_line_for_each_epoch_under_a_bar_of_epochs(tmp_path):
    line = " 30%|###   | {epoch0}/10 [00:10<00:30,  1.00it/s]\nepoch {epoch} loss {loss}"
    found = forecast_of(tmp_path, log(line, range(100, 500, 100)))
    assert (found.done, found.unit, found.seconds_left) == (4, "epoch", pytest.approx(1200))


@pytest.mark.parametrize(
    "text",
    [
        log(PLAIN),
        log(PLAIN, head="Namespace(max_steps=100, eval_steps=5000, lr=0.1)"),
        log("epoch {epoch} [{batch}/100] loss {loss}"),
        log("epoch {epoch} [{batch}/100] loss {loss}", range(10, 60, 10)),
        log(COUNTED, [10]),
        log(COUNTED, range(10, 1001, 10)),
        log(COUNTED, range(30, 1000, 120)),
        log(COUNTED, tail="Training finished"),
        log(COUNTED, tail="Traceback (most recent call last):\nRuntimeError: CUDA error"),
        log(COUNTED, seconds=lambda step: 0),
    ],
    ids=range(10),
)
def test_no_forecast_without_a_length_or_of_a_job_that_is_over(tmp_path, text):
    assert report_of(tmp_path, {"job.log": text})["forecast"] is None


def test_only_a_running_job_has_a_clock_time_and_a_silent_one_has_nothing(tmp_path):
    with opened(tmp_path, {"job.log": log(COUNTED)}) as timeline:
        now_s, source = time.time(), timeline.sources[0]
        assert Summary(timeline).forecast is None
        live = Timeline([replace(source, growing=True, written_at=now_s)])
        assert Summary(live).forecast.ends_at == pytest.approx(now_s + 1500, abs=0.01)
        assert forecast(Timeline([replace(source, growing=True, written_at=now_s - 9000)])) is None


def test_warm_up_and_one_stall_are_not_carried_forward(tmp_path):
    def seconds(step):
        return 2 * step + 20 * min(step, 30) + 3000 * (step > 100)

    assert forecast_of(tmp_path, log(COUNTED, seconds=seconds)).seconds_left < 1.15 * 1500


@pytest.mark.parametrize("last_step", [200, 210, 250, 290])
def test_evaluations_count_wherever_the_log_is_cut(tmp_path, last_step):
    def seconds(step):
        return 2 * step + 100 * ((step - 1) // 100)

    rows = []
    for step in range(10, last_step + 1, 10):
        if step % 100 == 10 < step:
            rows.append(f"{stamp(seconds(step) - 20)} step {step - 10} val_loss {10 / step:.4f}")
        rows.append(log(COUNTED, [step], seconds).strip())
    found = forecast_of(tmp_path, "\n".join([*rows, ""]))
    assert found.seconds_left == pytest.approx(seconds(1000) + 100 - seconds(last_step), rel=0.05)


@pytest.mark.parametrize(("last_step", "left_s"), [(210, 1580), (400, 600)])
def test_a_resumed_job_goes_at_its_new_pace_once_it_has_one(tmp_path, last_step, left_s):
    again = range(210, last_step + 1, 10)
    text = log(COUNTED) + log(COUNTED, again, lambda step: 9000 + step, "Resuming from step 200")
    assert forecast_of(tmp_path, text).seconds_left == pytest.approx(left_s)


def test_the_final_energy_and_cost(tmp_path):
    files = {"job.log": log(COUNTED), "gpu.csv": host_csv(500, [busy(0, 500, 360)])}
    with opened(tmp_path, files) as timeline:
        found = forecast(timeline).priced(Tariff(price_per_kwh=0.5, pue=2))
    assert (found.energy_j, found.cost) == pytest.approx((720_000, 0.2))
    assert found.energy_range_j[0] < 720_000 < found.energy_range_j[1]
    assert found.cost_range[0] < 0.2 < found.cost_range[1]
    printed = (
        CliRunner().invoke(main, ["report", str(write(tmp_path, files)), "--price", "1"]).output
    )
    assert "25% (250 of 1,000 steps, from the counter in job.log)" in printed
    assert "if it goes on: about 25 min (" in printed
    assert "Final GPU energy: about 720 kJ (" in printed
    assert "Final cost: about 0.20 (" in printed


@pytest.mark.parametrize("gpu_w", [0, 360])
def test_the_cpu_is_in_the_measured_energy_and_the_cost(tmp_path, gpu_w):
    rows = [f"{stamp(seconds)},180" for seconds in range(0, 501, 10)]
    files = {"cpu.csv": "\n".join(["timestamp,cpu_power_w", *rows, ""])}
    files |= {"gpu.csv": host_csv(500, [busy(0, 500, gpu_w)])} if gpu_w else {}
    found = forecast_of(tmp_path, log(COUNTED), files).priced(Tariff(price_per_kwh=1))
    assert found.energy_j == (pytest.approx(720_000) if gpu_w else None)
    assert found.measured_energy_j == pytest.approx(2000 * (180 + gpu_w), rel=0.01)
    assert found.cost == pytest.approx(found.measured_energy_j / 3.6e6)


@pytest.mark.parametrize(("total", "left_s"), [(1000, 1500), (-1, None), (float("inf"), None)])
def test_a_callback_states_the_length_of_the_latest_training(tmp_path, monkeypatch, total, left_s):
    journal = Journal(os.devnull, str(tmp_path / "written"))
    for start_s, total_steps in [(1.7e9, 300), (1.7e9 + 600, total)]:
        journal.state_length(total_steps)
        for step in range(10, 260, 10):
            clock = SimpleNamespace(time=lambda at_s=start_s + 2 * step: at_s)
            monkeypatch.setattr("wattline.recorder.journal.time", clock)
            journal.write({"step": step, "loss": 1 / step})
    files = {"metrics.jsonl": (tmp_path / "written").read_text()}
    with opened(tmp_path / "run", files) as timeline:
        found = forecast(timeline)
        assert (found and found.seconds_left) == pytest.approx(left_s)
        assert [metric.id.name for metric in timeline.metrics] == ["loss"]
        assert not Summary(timeline).config
