"""Where evaluations are shown: as bands, estimated or inferred, or else as marks."""

import json
from contextlib import ExitStack
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from wattline.analysis.timeline import Adjustments, Timeline
from wattline.components.chart.axes import usable_axes
from wattline.components.chart.figure import Screen
from wattline.components.chart.palette import MARK
from wattline.components.chart.rows import heat_ticks
from wattline.components.chart.run_figure import run_figure
from wattline.components.chart.view import View
from wattline.components.html_report import unstored_report
from wattline.data_loaders.parser import ReadContext
from wattline.reports.export import data_frame
from wattline.reports.report import build_report
from wattline.store.cache.tables import TableCache
from wattline.store.paths.one_run import read_paths
from wattline.store.sources import read_source


@pytest.fixture
def read(tmp_path):
    with ExitStack() as stack:

        def read(log, name="train.log", one_run=False, **others):
            for each, text in ({name: log} | {f"{k}.csv": v for k, v in others.items()}).items():
                (tmp_path / each).write_text(text)
            adjustments = Adjustments(one_run=one_run)
            return stack.enter_context(read_paths([tmp_path], adjustments))

        yield read


def stamp(seconds):
    return f"{datetime(2025, 3, 1, 10) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S.%f}"[:-3]


def each(line, numbers=(1, 2, 3)):
    return "".join(line(number) + "\n" for number in numbers)


def gpu_log(seconds):
    return "timestamp,power_w\n" + each(lambda at: f"{stamp(at)},100", range(seconds))


def bands(timeline, kind="eval"):
    blocks = timeline.groups[-1].phase_totals.blocks[kind]
    return np.transpose([blocks.starts_s, blocks.ends_s]).round(3).tolist()


def marks(timeline):
    return timeline.groups[-1].eval_marks.at.round(3).tolist()


def draw(timeline, query=""):
    return run_figure(timeline, [], View.parse(query), Screen(870), lambda _quantity: None)


def bar(title, done, seconds, total=50):
    return f"{title}{100 * done // total}%|###| {done}/{total} [00:{seconds:02}<00:00, 2.00it/s]"


# Each has three epochs of 30 s, and an evaluation of 5 s after each.
TIMED_APART = {
    "one line": each(
        lambda n: f"epoch {n} loss 0.{n} val_loss 0.{n} train time: 30.0 val time: 5.0"
    ),
    "two ranks": each(
        lambda n: f"epoch {n} loss 0.{n} val_loss 0.{n} train time: 30.0 val time: 5.0",
        (1, 1, 2, 2, 3, 3),
    ),
    "words first": each(
        lambda n: (
            f"Epoch {n} training [time: 30.00s, train loss: 0.{n}]\n"
            f"Epoch {n} evaluating [time: 5.00s, valid loss: 0.{n}]"
        )
    ),
    "a time on each line": each(
        lambda n: f"Epoch {n} train loss: 0.{n} time: 30.0s\nEpoch {n} val loss: 0.{n} time: 5.0s"
    ),
    "clock form": each(
        lambda n: (
            f"Epoch {n} train loss: 0.{n}\nTrain: Total time: 0:00:30\n"
            f"Epoch {n} val loss: 0.{n}\nTest: Total time: 0:00:05"
        )
    ),
    "minutes and seconds": each(
        lambda n: f"epoch {n} | loss 0.{n} | val loss 0.{n} | eval time 5000ms | epoch time 0m 35s"
    ),
    "running total": each(
        lambda n: f"epoch {n}, loss 0.{n}, val_loss 0.{n}, eval_time 5.0, elapsed {35 * n}.0s"
    ),
    "pasted bars": each(
        lambda n: (
            f"Epoch {n}/3\n{bar('Training: ', 50, 30)}\n{bar('Validation: ', 50, 5)}\n"
            f"Train Loss: 0.{n}, Val Loss: 0.{n}"
        )
    ),
    "redrawn bars": each(
        lambda n: (
            f"Epoch {n}/3\n"
            + "\r".join(bar("Train: ", done, done * 3 // 5) for done in (0, 25, 50))
            + "\n"
            + "\r".join(bar("Val: ", done, done // 10) for done in (0, 20, 50))
            + f"\nTrain Loss: 0.{n}, Val Loss: 0.{n}"
        )
    ),
    "steps a second": each(
        lambda n: (
            f"step {n * 60 - 30} loss 0.{n} speed: 2.0 it/s\n"
            f"step {n * 60} loss 0.{n} speed: 2.0 it/s\n"
            f"step {n * 60} val loss 0.{n}, eval took 5.0 s"
        )
    ),
}


@pytest.mark.parametrize("log", TIMED_APART.values(), ids=TIMED_APART)
def test_stated_durations_give_a_clock_and_bands(read, log):
    timeline = read(log)
    assert bands(timeline) == [[30, 35], [65, 70], [100, 105]]
    assert bands(timeline, "train") == [[0, 30], [35, 65], [70, 100]]
    assert (timeline.evaluations, marks(timeline), timeline.duration_s) == (3, [], 105)
    assert np.unique(timeline.headline.curve.at(slice(None))).tolist() == [35, 70, 105]


@pytest.mark.parametrize("log", TIMED_APART.values(), ids=TIMED_APART)
def test_a_log_read_line_by_line_gives_the_same_bands(tmp_path, log):
    path, context = tmp_path / "train.log", ReadContext("train.log")
    with TableCache(tmp_path).entry("log") as entry:
        for line in log.encode().splitlines(keepends=True):
            with path.open("ab") as file:
                file.write(line)
            read_source(entry, path, context, growing=True)
        source = read_source(entry, path, context)
    assert bands(Timeline([source])) == [[30, 35], [65, 70], [100, 105]]


@pytest.mark.parametrize("indent", [None, 2])
def test_trainer_state_has_its_evaluations_inside_its_runtime(read, indent):
    history = []
    for step in (10, 20, 30, 40):
        history.append({"epoch": step / 20, "loss": 1 / step, "step": step})
        if step % 20 == 0:
            history.append({"epoch": step / 20, "eval_loss": 0.5, "eval_runtime": 10, "step": step})
    history.append({"epoch": 2.0, "step": 40, "train_loss": 0.3, "train_runtime": 100.0})
    timeline = read(json.dumps({"log_history": history}, indent=indent), "trainer_state.json")
    assert bands(timeline) == [[40, 50], [90, 100]]
    assert timeline.metrics[0].curve.at(slice(None)).tolist() == [20, 40, 70, 90]


def test_an_epoch_time_gives_an_axis_but_no_width_for_its_evaluation(read):
    done = "8/8 [======] - {}s 3s/step - loss: 0.5 - val_loss: 0.6"
    timeline = read(each(lambda n: f"Epoch {n}/3\n{done.format(25 - n)}"))
    assert (marks(timeline), bands(timeline)) == ([24, 47, 69], [])
    report = build_report(timeline)
    assert (report["evaluations"], report["kinds"]["eval"]["seconds"]) == (3, None)


def test_a_time_after_eval_values_is_the_whole_epochs(read):
    timeline = read(
        each(lambda n: f"epoch {n} loss 0.{n}\nepoch {n} | valid loss 0.{n} | time: 34.0s")
    )
    assert (marks(timeline), bands(timeline)) == ([34, 68, 102], [])


def test_one_slow_step_does_not_stand_for_the_steps_around_it(read):
    timeline = read(
        each(
            lambda n: f"iter {n}: loss 0.5, time {5100 if n == 30 else 100}.00ms", range(10, 60, 10)
        )
    )
    assert timeline.duration_s == pytest.approx(10)


@pytest.mark.parametrize(
    "said", ["time 2.5", "data_time 0.25", "eta 0:10:00", "time remaining: 90.5s", "save took 3.5s"]
)
def test_a_figure_of_doubtful_meaning_gives_no_clock(read, said):
    assert not read(each(lambda n: f"step {n}00 loss 0.{n} {said}")).timed


def test_an_estimate_says_so_wherever_it_shows(read):
    timeline = read(TIMED_APART["one line"])
    report, page = build_report(timeline), unstored_report("run", timeline)
    assert report["sources"][0]["clock_estimated"]
    assert all(phase["estimated"] for phase in report["phases"])
    assert draw(timeline).layout["xaxis"]["title"]["text"] == "Elapsed time, estimated"
    assert [key["name"] for key in draw(timeline).meta["key"]] == ["Train", "Eval", "estimated"]
    assert "Duration, estimated" in page
    for table in ("metrics", "phases"):
        assert data_frame(timeline, table)["time_estimated"].all()


def test_an_estimated_clock_ties_nothing_to_energy_unasked(read):
    timeline = read(TIMED_APART["one line"], gpu=gpu_log(106))
    assert not timeline.joined(timeline.headline)
    assert timeline.by_kind()["eval"].energy_j is None
    assert pd.isna(data_frame(timeline, "phases")["energy_j"]).all()
    confirmed = read(TIMED_APART["one line"], one_run=True, gpu=gpu_log(106))
    assert confirmed.by_kind()["eval"].energy_j == pytest.approx(1500)


def test_an_estimated_clock_leaves_a_tie_by_markers(read):
    markers = "timestamp,power_w,phase\n" + each(
        lambda at: f"{stamp(at)},100,{'train_epoch' if at % 10 < 8 else 'eval'}", range(30)
    )
    timeline = read(TIMED_APART["one line"], gpu=markers)
    assert (timeline.alignment.mode, timeline.estimated_clock) == ("steps", False)
    assert timeline.evaluations == 3


def test_a_stamped_table_places_bands_by_their_stated_length(read):
    rows = each(lambda n: f"{stamp(n * 10)},{n},0.5,{'0.6,4' if n % 2 == 0 else ','}", range(5))
    timeline = read("timestamp,step,loss,eval_loss,eval_runtime\n" + rows, "log.csv")
    assert bands(timeline) == [[0, 4], [20, 24], [40, 44]]
    assert bands(timeline, "train") == [[4, 20], [24, 40]]
    assert not timeline.estimated_clock


def test_steps_after_the_last_logged_one_are_not_evaluation(read):
    # A step takes a second. The epoch's last 40 are not logged, and then evaluation takes 20 s.
    log = each(lambda n: f"{stamp(n - 100)} epoch 1 step {n}/340 loss 0.5", (100, 200, 300))
    assert bands(read(log + f"{stamp(260)} epoch 1 val loss 0.4\n")) == [[240, 260]]


NO_WIDTH = {
    "printed together": lambda n: (
        f"{stamp(60 * n - 0.002)} epoch {n} train loss 0.5\n{stamp(60 * n)} epoch {n} val loss 0.6"
    ),
    "eval printed first": lambda n: (
        f"{stamp(60 * n)} epoch {n} val loss 0.6\n{stamp(60 * n + 0.2)} epoch {n} train loss 0.5"
    ),
    "only eval lines": lambda n: f"{stamp(60 * n)} epoch {n} val loss 0.6",
    "eval lines with no epoch": lambda n: f"{stamp(60 * n)} val loss: 0.{n}",
    "only a start": lambda n: (
        f"{stamp(60 * n - 59)} Start training\n{stamp(60 * n)} epoch {n} val loss 0.6"
    ),
    "both on a line": lambda n: f"{stamp(60 * n)} epoch {n} loss 0.5 val_loss 0.6",
}


@pytest.mark.parametrize("line", NO_WIDTH.values(), ids=NO_WIDTH)
def test_no_width_or_energy_is_invented(read, line):
    timeline = read(each(line), gpu=gpu_log(200))
    assert (bands(timeline), marks(timeline)) == ([], [60, 120, 180])
    assert timeline.by_kind()["eval"].energy_j is None


def test_marks_cross_every_row_on_every_axis(read):
    timeline = read(each(NO_WIDTH["both on a line"]), gpu=gpu_log(200))
    assert set(usable_axes(timeline)) == {"elapsed", "clock", "step", "energy"}
    for axis in usable_axes(timeline):
        figure = draw(timeline, f"x={axis}")
        (lines,) = [it for it in figure.shapes if it["line"].get("color") == MARK]
        assert lines["path"].count("M") == 3 * len(figure.rows) == 6
    assert [mark["from"] for mark in draw(timeline, "x=step").meta["marks"]] == [1, 2, 3]
    assert "The log has 3 evaluations but" in unstored_report("run", timeline)


def test_thousands_of_marks_are_thinned_until_the_view_has_room(read):
    timeline = read("step,loss,val_loss\n" + each(lambda n: f"{n},1,2", range(5000)), "log.csv")
    figure = draw(timeline)
    assert timeline.evaluations == 5000
    assert figure.layout["xaxis"]["title"]["text"] == "Step · 66 of 5,000 evaluations marked"
    assert len(draw(timeline, "from=10&to=29").meta["marks"]) == 20


@pytest.mark.parametrize(
    ("machines", "names"),
    [
        (["gpu_0.csv", "gpu_1.csv"], ["gpu_0", "gpu_1"]),
        (["logs/node7/power_log.csv", "logs/node8/power_log.csv"], ["node7", "node8"]),
        (["rack-a-17.cluster.example", "rack-a-18.cluster.example"], ["17", "18"]),
    ],
)
def test_heat_map_rows_are_named_by_what_differs(machines, names):
    ticks = heat_ticks([(machine, str(gpu)) for machine in machines for gpu in range(8)])
    assert ticks == {0: names[0], 8: names[1]}


def test_every_shared_log_with_both_splits_shows_its_evaluations(samples):
    shown = {}
    for folder in (samples, samples.with_name("wild")):
        for entry in json.loads((folder / "manifest.json").read_text(encoding="utf-8")):
            if len({series["split"] for series in entry["expected"].get("series", [])}) == 2:
                with read_paths([folder / entry["file"]], Adjustments()) as timeline:
                    figure = draw(timeline)
                    drawn = figure.meta["marks"] or figure.meta["phases"]
                    shown[entry["file"]] = timeline.evaluations if drawn else 0
    assert len(shown) >= 38
    assert [name for name, count in shown.items() if not count] == []
    assert shown["pairs/smi-table-hydra-speech/curriculum_job.log"] == 48
