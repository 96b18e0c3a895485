import gzip
import json
import os
import shutil
import time

import pytest

from tests.live.helpers import (
    GPU_LOG,
    log_line,
    log_lines,
    report,
    stored,
    wait_for,
)
from tests.live.lab import Lab
from wattline.data_loaders.limits import Limits
from wattline.live.host import LiveHost
from wattline.live.watched import activity, rotation, scanner, watcher
from wattline.live.watched.watcher import Watcher
from wattline.store.library import Library


def trainer_state(steps):
    history = [{"epoch": step / 10, "loss": 1 / step, "step": step} for step in range(1, steps + 1)]
    return json.dumps({"global_step": steps, "log_history": history}, indent=2)


def test_a_log_appears_and_grows_and_half_a_line_waits(lab):
    lab.write("train.log", "Loading the data\n")
    assert lab.runs() == {}
    lab.write("train.log", log_lines(1, 5) + "INFO step: 6 loss: 0.1")
    assert lab.points() == [5]
    lab.write("train.log", "25\n")
    (series,) = report(lab.library, lab.run().id)["series"]
    assert (series["count"], series["last"]) == (6, 0.125)
    assert lab.runs() == {"train": {"train.log": (lab.root / "train.log").read_text()}}


def test_the_thread_follows_a_log(lab):
    lab.watcher.start()
    lab.write("job/train.log", log_lines(1, 5))
    (run_id,) = wait_for(lab.library.runs.ids)
    lab.write("job/train.log", log_lines(6, 9))
    wait_for(lambda: stored(lab.library, run_id) == {"train.log": log_lines(1, 9).encode()})


@pytest.mark.parametrize(
    "expected",
    [
        {"a": ["a/train.log", "a/eval/test.log"], "b": ["b/logs/x.log", "b/more/y.log"]},
        {"slurm-1": ["slurm-1.out", "slurm-1.err"], "slurm-2": ["slurm-2.out"]},
        {"lr0.1": ["lr0.1.log"], "lr0.3": ["lr0.3.log"]},
        {"x/version_0": ["x/version_0/a.log"], "x/version_1": ["x/version_1/a.log"]},
        {
            "2026-01-05/10-00-00": ["2026-01-05/10-00-00/a.log"],
            "2026-01-05/11-00-00": ["2026-01-05/11-00-00/a.log"],
        },
        {"a": ["a/main.log", "a/0/worker.log", "a/1/worker.log"]},
    ],
)
def test_grouping(lab, expected):
    for name in (name for names in expected.values() for name in names):
        lab.write(name, log_lines(1, 5))
    assert {run: set(files) for run, files in lab.runs().items()} == {
        run: {name.removeprefix(f"{run}/") for name in names} for run, names in expected.items()
    }


def test_a_loose_gpu_log_joins_the_only_training_log(lab):
    lab.write("train.log", log_lines(1, 5))
    lab.runs()
    lab.write("power.csv", GPU_LOG)
    assert set(lab.runs()["train"]) == {"train.log", "power.csv"}
    lab.write("other.log", log_lines(1, 5))
    assert set(lab.runs()) == {"train", "other"}


def test_a_recorders_folder_is_one_run(lab):
    lab.write("markers.csv", "time,marker\n")
    lab.write("output.log", log_lines(1, 5))
    lab.write("metrics.jsonl", '{"step": 1, "loss": 2}\n{"step": 2, "loss": 1}\n')
    assert {run: set(files) for run, files in lab.runs().items()} == {
        "logs": {"output.log", "metrics.jsonl"}
    }


def test_what_is_no_log_makes_no_run(tmp_path):
    lab = Lab(tmp_path / "project", Library(tmp_path / "project" / "data"))
    for name in ("model.pt", ".hidden.log", ".git/a.log", "train.py", "data/notes.log"):
        lab.write(name, log_lines(1, 5))
    lab.write("README", "A project.\n")
    lab.write("requirements.txt", "torch==2.5.1\nnumpy>=2\n")
    lab.write("flowers.csv", "length,width,kind\n5.1,3.5,a\n4.9,3.0,b\n4.7,3.2,a\n")
    lab.write("config.json", json.dumps({"hidden_size": 768, "dropout": 0.1}, indent=1))
    lab.write("hparams.json", json.dumps({"lr": 0.1, "epochs": 3, "loss": "mse"}))
    lab.write("empty.log", "")
    lab.write("blob.dat", bytes(range(256)) * 20, "wb")
    os.mkfifo(lab.root / "pipe.log")
    (outside := tmp_path / "outside").mkdir()
    (outside / "train.log").write_text(log_lines(1, 5))
    (lab.root / "link.log").symlink_to(outside / "train.log")
    (lab.root / "linked").symlink_to(outside)
    assert lab.runs() == {}
    lab.write("train.log", log_lines(1, 5))
    lab.runs()
    assert list(lab.runs()) == ["train"]


def test_each_core_sample_is_taken_byte_for_byte(lab, samples):
    originals = sorted((samples / "core").iterdir())
    for number, path in enumerate(originals):
        lab.write(f"{number}/{path.name}", path.read_bytes(), "wb")
    lab.watcher.poll()
    copies = {}
    for run_id in lab.library.runs.ids():
        copies |= stored(lab.library, run_id)
    assert copies == {path.name: path.read_bytes() for path in originals}


@pytest.mark.parametrize("restart", [False, True])
def test_renaming_rotation_loses_and_doubles_nothing(lab, restart):
    lab.write("train.log", log_lines(1, 5))
    for first in (6, 16):
        lab.runs()
        if restart:
            lab.restart()
            lab.write("train.log", "")
        lab.write("train.log", log_lines(first, first + 4))
        if first == 16:
            lab.move("train.log.1", "train.log.2")
        lab.move("train.log", "train.log.1")
        lab.write("train.log", log_lines(first + 5, first + 9))
    assert lab.runs() == {
        "train": {
            "train.log": log_lines(1, 10),
            "train (2).log": log_lines(11, 20),
            "train (3).log": log_lines(21, 25),
        }
    }
    assert [file.growing for file in lab.run().files] == [False, False, True]


def test_copy_then_truncate_then_gzip(lab):
    lab.write("train.log", log_lines(1, 5))
    lab.runs()
    shutil.copy(lab.root / "train.log", lab.root / "train.log.1")
    lab.runs()
    lab.write("train.log", "", "w")
    lab.runs()
    lab.write("train.log", log_lines(6, 12))
    lab.write("train.log.1.gz", gzip.compress(log_lines(1, 5).encode()), "wb")
    (lab.root / "train.log.1").unlink()
    assert lab.runs() == {
        "train": {"train.log": log_lines(1, 5), "train (2).log": log_lines(6, 12)}
    }


@pytest.mark.parametrize("restart", [False, True])
def test_lines_that_are_gzipped_before_they_were_read_are_not_missed(lab, restart):
    lab.write("train.log", log_lines(1, 5))
    lab.runs()
    if restart:
        lab.restart()
    packed = gzip.compress(log_lines(1, 9).encode())
    (lab.root / "train.log").unlink()
    lab.write("train.log", log_lines(10, 12))
    for piece in (packed[:-6], packed[-6:], b""):  # gzip takes its time
        lab.write("train.log.1.gz", piece, "ab")
        found = lab.runs()
    assert found == {"train": {"train.log": log_lines(1, 9), "train (2).log": log_lines(10, 12)}}
    assert [file.growing for file in lab.run().files] == [False, True]


def test_truncation_is_seen_even_if_the_file_is_longer_by_then(lab):
    lab.write("train.log", log_lines(1, 5))
    lab.runs()
    lab.write("train.log", log_lines(50, 70), "w")
    assert lab.points() == [5, 21]


def test_a_rerun_with_the_same_first_values_is_a_new_generation(lab, monkeypatch):
    monkeypatch.setattr(rotation, "REWRITE_S", 0)
    lab.write("train.log", log_lines(1, 9))
    lab.runs()
    lab.write("train.log", log_lines(1, 4), "w")
    assert lab.points() == [9, 4]


def test_a_renamed_folder_stays_the_same_run(lab):
    lab.write("a/train.log", log_lines(1, 5))
    lab.runs()
    lab.move("a", "a-good")
    lab.write("a-good/train.log", log_lines(6, 7))
    assert lab.runs() == {"a": {"train.log": log_lines(1, 7)}}


def test_trainer_state_is_replaced_and_never_half_written(lab):
    for steps in (5, 10, 15):
        lab.write(f"out/checkpoint-{steps}/trainer_state.json", trainer_state(steps))
        assert lab.points() == [steps]
    for steps in (20, 25):
        lab.write("out/trainer_state.json", trainer_state(steps)[:600], "w")
        assert lab.points() == [steps - 5]
        lab.write("out/trainer_state.json", trainer_state(steps), "w")
        assert lab.points() == [steps]
    lab.restart()
    assert lab.runs() == {"out": {"trainer_state.json": trainer_state(25)}}


def test_a_table_written_again_with_another_column_is_replaced(lab):
    lab.write("v/metrics.csv", "step,loss\n1,0.9\n2,0.8\n3,0.7\n")
    lab.runs()
    lab.write("v/metrics.csv", "step,loss,val_acc\n1,0.9,\n", "w")
    assert lab.points() == [3]
    lab.write("v/metrics.csv", "2,0.8,\n3,0.7,\n3,,0.5\n")
    assert lab.points() == [3, 1]
    lab.write("v/metrics.csv", "4,0.6,\n")
    assert lab.points() == [4, 1]


def test_a_file_with_only_the_latest_values_does_not_pile_up(lab):
    for step in range(1, 8):
        lab.write("latest.csv", f"step,loss\n{step},{1 / step}\n", "w")
        files = lab.runs()["latest"]
    assert len(files) == 2
    assert files["latest (2).csv"] == (lab.root / "latest.csv").read_text()


def test_a_quiet_file_is_finished_and_can_grow_again(lab, monkeypatch):
    lab.write("train.log", log_lines(1, 5))
    assert lab.run().growing
    monkeypatch.setattr(activity, "QUIET_S", 0)
    assert not lab.run().growing
    monkeypatch.undo()
    lab.write("train.log", log_lines(6, 8))
    assert lab.run().growing
    assert lab.points() == [8]


def test_a_deleted_run_stays_deleted_and_catches_up_if_restored(lab, monkeypatch):
    monkeypatch.setattr(watcher, "RETRY_S", 0)
    lab.write("a/train.log", log_lines(1, 5))
    run_id = lab.run().id
    lab.library.runs.set_deleted(run_id, True)
    lab.write("a/train.log", log_lines(6, 7))
    assert lab.runs() == {}
    lab.library.runs.set_deleted(run_id, False)
    assert lab.points() == [7]
    lab.library.runs.purge(run_id)
    lab.restart()
    lab.write("a/train.log", log_lines(8, 9))
    lab.write("a/other.log", log_lines(1, 5))
    assert lab.runs() == {}


def test_a_new_log_that_reuses_a_deleted_ones_inode_appears(lab):
    lab.write("a/train.log", log_lines(1, 5))
    lab.library.runs.set_deleted(lab.run().id, True)
    lab.move("a", "b")
    lab.write("b/train.log", log_lines(20, 30), "w")
    assert lab.runs() == {"b": {"train.log": log_lines(20, 30)}}


def test_a_deleted_file_stays_deleted(lab):
    lab.write("a/train.log", log_lines(1, 5))
    lab.write("a/debug.log", log_lines(1, 6))
    with lab.library.runs.edit(lab.run().id) as run:
        run.file("debug.log").removed_at = 1.0
    lab.library.runs.tidy()
    lab.restart()
    lab.move("a/debug.log", "a/debug.log.1")
    lab.write("a/debug.log", log_lines(7, 12))
    assert lab.runs() == {"a": {"train.log": log_lines(1, 5)}}


def test_only_one_of_two_watches_and_the_other_takes_over(lab):
    lab.write("train.log", log_lines(1, 5))
    run_id, other = lab.run().id, Watcher(Library(lab.library.data_dir), [lab.root], None)
    lab.write("train.log", log_lines(6, 7))
    other.poll()
    assert stored(lab.library, run_id) == {"train.log": log_lines(1, 5).encode()}
    lab.watcher.stop()
    other.poll()
    assert stored(lab.library, run_id) == {"train.log": log_lines(1, 7).encode()}
    other.stop()


def test_each_write_failing_in_turn_then_a_restart(tmp_path, monkeypatch):
    real = os.replace
    for failing in range(12):
        lab = Lab(tmp_path / f"logs{failing}", Library(tmp_path / f"data{failing}"))
        calls = iter(range(1000))

        def replace(*paths, calls=calls, failing=failing):
            if next(calls) >= failing:
                raise OSError(28, "No space left on device")
            real(*paths)

        monkeypatch.setattr(os, "replace", replace)
        lab.write("a/train.log", log_lines(1, 5))
        lab.watcher.poll()
        lab.move("a/train.log", "a/train.log.1")
        lab.write("a/train.log", log_lines(6, 10))
        lab.watcher.poll()
        monkeypatch.undo()
        lab.restart()
        assert sorted(lab.runs()["a"].values()) == [log_lines(1, 5), log_lines(6, 10)], failing
        lab.watcher.stop()


def test_one_bad_file_stops_nothing(tmp_path, caplog):
    lab = Lab(tmp_path / "logs", Library(tmp_path / "data", Limits(file_bytes=1000)))
    lab.write("a/bad\nname.log", log_lines(1, 5))
    lab.write("a/big.log", log_lines(1, 5))
    lab.runs()
    lab.write("a/big.log", log_lines(6, 100))
    lab.write("a/train.log", log_lines(1, 5))
    assert set(lab.runs()["a"]) == {"big.log", "train.log"}
    assert "over the limit" in caplog.text


def test_a_big_folder_costs_few_looks_and_no_change_is_missed(lab, monkeypatch):
    monkeypatch.setattr(scanner, "RECENT", 5)
    monkeypatch.setattr(scanner, "OTHERS_PER_SCAN", 20)
    lab.write("old/train.log", log_lines(1, 5))
    os.utime(lab.root / "old/train.log", (1e9, 1e9))
    for number in range(300):
        lab.write(f"notes{number % 10}/{number}.txt", "")
    assert not lab.run().growing
    lab.write("old/train.log", log_lines(6, 7))
    looks, real = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: looks.append(path) or real(path))
    for _ in range(17):
        lab.watcher.poll()
    assert len(looks) < 17 * 30
    monkeypatch.undo()
    assert lab.points() == [7]


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("train.log", "Starting\n", "step {0} loss {1}\r\n"),
        ("metrics.csv", "step;loss\n", "{0};{1}\n"),
        ("metrics.jsonl", "", '{{"step": {0}, "loss": {1}}}\n'),
    ],
)
def test_a_log_with_no_clock_is_stamped_also_across_a_restart(lab, name, header, line):
    lab.restart(host := LiveHost(lab.library, simulate=True))
    lab.write(name, header + line.format(1, 0.5) + line.format(2, 0.5))
    started_s = time.time()
    for step in range(3, 300):
        lab.write(name, line.format(step, 0.25)[:3])
        if step % 50 == 3:
            lab.watcher.poll()
        if step == 200:
            lab.restart(host)
        lab.write(name, line.format(step, 0.25)[3:])
    assert lab.points() == [299]
    (source,) = lab.library.open(lab.run().id).timeline.sources
    assert "when its lines arrived" in source.caveat
    (series,) = source.parsed.series.values()
    assert started_s - 1 < series.keys("time_s")[0] < series.keys("time_s")[-1] < time.time() + 0.01


@pytest.mark.parametrize("how", ["truncate", "rename", "zeros", "mid-row"])
def test_a_table_that_goes_on_with_no_header_continues_the_file(lab, how):
    rows = [f"{1_750_000_000 + second},0,100,512\n" for second in range(300)]
    whole = "time,gpu,power_w,memory_mib\n" + "".join(rows)
    cuts = [whole.index(rows[n]) + 12 * (how == "mid-row") for n in (100, 200)]
    lab.write("a/gpu.csv", whole[: cuts[0]])
    for start, end in zip(cuts, [cuts[1], None], strict=True):
        lab.runs()
        if how == "rename":
            lab.move("a/gpu.csv", f"a/gpu.csv.{start}")
        lab.write("a/gpu.csv", "\0" * start * (how == "zeros") + whole[start:end], "w")
        lab.runs()
        lab.restart()
    lab.runs()
    assert stored(lab.library, lab.run().id) == {"gpu.csv": whole.encode()}
    assert report(lab.library, lab.run().id)["gpu"]["energy_j"] == pytest.approx(29_900)


def test_a_log_that_was_copied_in_is_live_only_once_it_grows(lab, monkeypatch):
    def write_at(text, ago_s):
        lab.write("train.log", text)
        os.utime(lab.root / "train.log", (time.time() - ago_s,) * 2)

    write_at(log_lines(1, 5), 100)
    assert (lab.run().growing, lab.run().resting) == (False, True)
    monkeypatch.setattr(activity, "QUIET_S", 0)
    assert not lab.run().resting
    monkeypatch.undo()
    write_at(log_lines(6, 8), 60)
    assert lab.run().growing
    lab.restart()  # it was seen to be written for 40 s, so a minute's silence is nothing
    assert lab.run().growing


@pytest.mark.parametrize(
    ("lines", "ago_s", "live"), [(1, None, True), (9, 0, True), (9, 86_400, False)]
)
def test_a_slow_job_is_live_if_it_has_just_begun_or_its_clock_says_so(lab, lines, ago_s, live):
    written_at = time.time() - 100
    last_s = None if ago_s is None else written_at - ago_s
    text = (log_line(n, last_s and last_s - 300 * (lines - n)) for n in range(1, lines + 1))
    lab.write("train.log", "".join(text))
    os.utime(lab.root / "train.log", (written_at,) * 2)
    assert lab.run().growing == live
