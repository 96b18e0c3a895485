"""Stores written by hand, for what needs no library. tests/frameworks has the real ones."""

import math
import os
import sqlite3
import sys

import pytest

import wattline
from tests.store.sweeps import START_S, train_log, write
from tests.store.test_folders_of_runs import command, read_by, stored_summaries
from wattline.data_loaders.trackers import mlflow
from wattline.live.watched import folder as watched_folder
from wattline.live.watched.watcher import Watcher
from wattline.store.library import Library

START_MS = int(START_S * 1000)
POWER = "system/gpu_0_power_usage_watts"


def database(folder, mode="delete"):
    folder.mkdir(exist_ok=True)
    store = sqlite3.connect(folder / "mlflow.db", isolation_level=None)
    store.executescript(f"""
        PRAGMA journal_mode = {mode};
        CREATE TABLE experiments (experiment_id, name, lifecycle_stage);
        CREATE TABLE runs (run_uuid, name, status, start_time, end_time, lifecycle_stage,
                           experiment_id);
        CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);
        CREATE TABLE params (key, value, run_uuid);
        INSERT INTO experiments VALUES (0, 'Default', 'active');
    """)
    add_run(store, "a", "train", "FINISHED", 100)
    add_run(store, "b", "train", "KILLED", 200)
    return store


def add_run(store, run, name, status, power_w):
    row = run, name, status, START_MS, START_MS + 50_000, "active", 0
    store.execute("BEGIN")
    store.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    store.execute("INSERT INTO params VALUES ('cap', ?, ?)", (str(power_w), run))
    for step in range(6):
        for key, value in ((POWER, power_w), ("val_auc", step / 10), ("epoch", step // 2)):
            row = key, value, START_MS + 10_000 * step, run, step
            store.execute("INSERT INTO metrics VALUES (?, ?, ?, ?, ?, 0)", row)
    store.execute("COMMIT")


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize("way", ["command", "watch", "archive"])
def test_a_database_is_read_and_left_as_it_is(tmp_path, way, mode):
    store = database(folder := tmp_path / "sweep", mode)
    before = {path: path.stat().st_mtime_ns for path in [folder, *folder.iterdir()]}
    runs = read_by(way, folder).values()
    assert {path: path.stat().st_mtime_ns for path in [folder, *folder.iterdir()]} == before
    assert {(it.config["cap"], it.status.state, it.energy_j, it.score.best) for it in runs} == {
        (100, "finished", 5_000, 0.5),
        (200, "failed", 10_000, 0.5),
    }
    store.close()


def test_a_watched_database_is_followed(tmp_path, monkeypatch):
    monkeypatch.setattr(watched_folder, "REREAD_S", 0)
    monkeypatch.setattr(watched_folder, "REST_FACTOR", 0)
    store, library = database(tmp_path / "sweep"), Library(tmp_path / "data")
    watcher = Watcher(library, [tmp_path / "sweep"])
    add_run(store, "c", "late", "RUNNING", 300)
    watcher.poll()
    assert stored_summaries(library)["late"].status.state == "silent"
    store.execute("UPDATE runs SET status = 'FINISHED' WHERE name = 'late'")
    add_run(store, "d", "later", "FINISHED", 400)
    watcher.poll()
    watcher.stop()
    runs = stored_summaries(library)
    assert (len(runs), runs["late"].status.state) == (4, "finished")
    assert (runs["late"].energy_j, runs["later"].energy_j) == (15_000, 20_000)


def test_a_locked_or_damaged_database_says_so_and_the_other_runs_load(tmp_path, monkeypatch):
    monkeypatch.setattr(mlflow, "LOCK_WAIT_S", 0.01)
    store, path = database(tmp_path), tmp_path / "mlflow.db"
    store.execute("BEGIN EXCLUSIVE")
    result = command("runs", path)
    assert (result.exit_code, "is locked" in result.stderr) == (1, True)
    store.close()
    write(tmp_path, {"a/train.log": train_log()})
    for content, cause in ((path.read_bytes()[:5000], "damaged or cut off"), (b"", "is empty")):
        path.write_bytes(content)
        table = wattline.read_runs(tmp_path).set_index("name")
        assert (table.best["a"], cause in table.problem["mlflow"]) == (0.8, True)


def test_another_programs_database_is_no_run(tmp_path):
    sqlite3.connect(tmp_path / "study.db").executescript("CREATE TABLE trials (number)").close()
    assert list(read_by("command", write(tmp_path, {"a/train.log": train_log()}))) == ["a"]


@pytest.mark.parametrize("way", ["command", "watch", "drop"])
def test_one_damaged_run_of_a_file_store_is_listed(tmp_path, way):
    files = {"mlruns/1/meta.yaml": "name: ranker\n"}
    for run, last in (("a", "1 0.6 1"), ("b", "1 \0")):
        folder = f"mlruns/1/{run * 32}"
        files[f"{folder}/meta.yaml"] = f"run_name: {run}\nstatus: 3\n"
        files[f"{folder}/metrics/val/auc"] = f"{START_MS}0 0.5 0\n{START_MS}{last}\n"
    runs = read_by(way, write(tmp_path / "sweep", files))
    assert runs["ranker/a"].score.best == 0.6
    assert "metrics/val/auc is damaged on line 2" in runs["b" * 32].problem


def test_a_wandb_file_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb.proto.wandb_internal_pb2", None)
    write(tmp_path, {"offline-run-20260105_100000-a/run-a.wandb": b":W&B\xe1\xbe\0"})
    assert "pip install 'wattline[wandb]'" in command("runs", tmp_path).stderr


@pytest.mark.parametrize("way", ["command", "watch", "drop"])
def test_the_debug_logs_of_an_unreadable_wandb_run_give_no_curves(tmp_path, monkeypatch, way):
    monkeypatch.setitem(sys.modules, "wandb.proto.wandb_internal_pb2", None)
    own = {"run-a.wandb": b":W&B\xe1\xbe\0", "logs/debug-core.log": train_log()}
    files = {f"offline-run-20260105_100000-a/{name}": it for name, it in own.items()}
    files |= {"debug.log": train_log(), "debug-internal.log": train_log()}
    runs = read_by(way, write(tmp_path / "sweep", files | {"b/train.log": train_log()}))
    assert [name for name, it in runs.items() if it.scores] == ["b"]
    unread = [it for it in runs.values() if "wandb extra" in (it.problem or "")]
    assert len(unread) == 1


def test_a_watched_store_is_listed_as_unreadable_only_until_it_can_be_read(tmp_path):
    path = write(tmp_path / "sweep", {"mlflow.db": b""}) / "mlflow.db"
    os.utime(path, (START_S, START_S))
    assert "is empty" in read_by("watch", path.parent)["mlflow"].problem
    database(path.parent).close()
    assert [it.problem for it in read_by("watch", path.parent).values()] == [None, None]


EMISSIONS = """timestamp,project_name,run_id,duration,emissions,gpu_energy
2026-01-05T10:05:00,codecarbon,a,300,0.1,0.01
2026-01-05T11:05:00,codecarbon,b,300,0.1,0.02
2026-01-05T11:10:00,codecarbon,b,600,0.1,0.05
"""


@pytest.mark.parametrize("way", ["command", "watch", "drop"])
def test_codecarbon_has_a_run_for_each_job(tmp_path, way):
    runs = read_by(way, write(tmp_path / "sweep", {"emissions.csv": EMISSIONS}))
    assert sorted(it.energy_j for it in runs.values()) == pytest.approx([36_000, 180_000])


@pytest.mark.parametrize("way", ["command", "watch", "drop"])
def test_ranks_that_each_run_codecarbon_are_one_run(tmp_path, way):
    def table(number, hour, kwh):
        header = EMISSIONS.partition("\n")[0]
        return f"{header}\n2026-01-05T{hour}:05:00,codecarbon,id{number},300,0.1,{kwh}\n"

    # Two ranks of one job, a job on another machine at that time, and a later job like the first.
    jobs = [(10, 0.01), (10, 0.010001), (10, 0.02), (11, 0.01)]
    files = {f"emissions_{n}.csv": table(n, *job) for n, job in enumerate(jobs)}
    runs = read_by(way, write(tmp_path / "sweep", files))
    energies_j = sorted(it.energy_j for it in runs.values())
    assert energies_j == pytest.approx([36_000, 36_000, 72_000], rel=0.001)


def test_a_split_parts_codecarbons_tables_too(tmp_path):
    folder = write(tmp_path / "sweep", {f"{name}/emissions.csv": EMISSIONS for name in "ab"})
    assert len(read_by("split", folder)) == 4


def test_codecarbons_table_as_a_spreadsheet_saves_it(tmp_path):
    saved = f"My jobs\n\n{EMISSIONS}".replace(",", ";").replace("\n", "\r\n").encode("utf-16")
    runs = read_by("command", write(tmp_path, {"jobs.csv": saved}))
    assert [it.energy_j for it in runs.values()] == pytest.approx([36_000, 180_000])


def test_codecarbon_beside_training_logs_serves_them(tmp_path):
    files = {"emissions.csv": EMISSIONS, "a/train.log": train_log(), "b/train.log": train_log(3600)}
    runs = read_by("command", write(tmp_path, files))
    assert list(runs) == ["a", "b"]
    assert [it.energy_j for it in runs.values()] == pytest.approx([36_000, 72_000], rel=0.06)


def test_mlflows_nodes_and_infinities(tmp_path):
    store = database(tmp_path)
    store.execute("DELETE FROM runs WHERE run_uuid = 'b'")
    store.execute(
        "INSERT INTO metrics SELECT 'system/n1/gpu_0_power_usage_watts', 50, timestamp, run_uuid,"
        " step, 0 FROM metrics WHERE key = ?",
        [POWER],
    )
    for step, value in enumerate([1.0, sys.float_info.max, -sys.float_info.max]):
        store.execute(
            "INSERT INTO metrics VALUES ('loss', ?, ?, 'a', ?, 0)", (value, START_MS, step)
        )
    store.close()
    run = wattline.read(tmp_path)
    assert (run.report["gpu"]["count"], run.report["gpu"]["energy_j"]) == (2, 7_500)
    losses = run.metrics.query("name == 'loss'")["value"]
    assert losses.map(math.isfinite).tolist() == [True, False, False]
