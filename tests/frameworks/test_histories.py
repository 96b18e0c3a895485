"""Reads sweeps that the real libraries have written. Their power readings are simulated."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wattline
from wattline.store.options.given import Answers
from wattline.store.paths.many_runs import summarize_folder
from wattline.store.paths.one_run import folder_of

pytestmark = pytest.mark.frameworks

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
}


def written_by(library, tmp_path):
    (folder := tmp_path / "sweep").mkdir()
    homes = {f"WANDB_{kind}_DIR": str(tmp_path / "home") for kind in ("CACHE", "CONFIG", "DATA")}
    command = [sys.executable, Path(__file__).with_name("write_histories.py"), library, folder]
    subprocess.run(command, env=os.environ | OFFLINE | homes, cwd=tmp_path, check=True)
    return folder


def projects_in(folder):
    (scratch := folder.with_name("scratch")).mkdir()
    (opened := folder_of([folder], Answers(), scratch)).classify_files()
    return [opened.project(run) for run in opened.find_runs()[0]]


def read(folder):
    def state():
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.exists()}

    before, runs = state(), summarize_folder(folder, Answers())
    assert state() == before
    return {run.name: run.summary for run in runs}


def assert_settings_and_scores(runs):
    found = [(it.config["optimizer.lr"], it.config["seed"], it.score.best) for it in runs]
    assert found == [(0.1, 7, pytest.approx(0.8)), (0.01, 7, pytest.approx(0.9))]


@pytest.mark.parametrize("store", ["mlflow_sqlite", "mlflow_files"])
def test_mlflow(tmp_path, store):
    runs = read(written_by(store, tmp_path))
    assert {name: (it.status.state, it.duration_s, it.energy_j) for name, it in runs.items()} == {
        "ranker/try-0": ("finished", 60, 6_000),
        "ranker/try-1": ("finished", 60, 12_000),
        "ranker/try-2": ("failed", 60, 6_000),
    }
    assert_settings_and_scores(list(runs.values())[:2])
    assert set(runs["ranker/try-0"].quantities) == {"power_w", "memory_mib"}


def test_wandb(tmp_path):
    folder = written_by("wandb_offline", tmp_path)
    runs = read(folder)
    assert {name: it.status.exit_code for name, it in runs.items()} == {
        "wandb/try-0": 0,
        "wandb/try-1": 3,
    }
    assert_settings_and_scores(runs.values())
    assert [{*it.power_w} - {None} for it in runs.values()] == [{100}, {200}]
    assert projects_in(folder) == [None, "ranker"]

    first, second = sorted(folder.glob("wandb/offline-run-*/*.wandb"), key=os.path.getmtime)
    assert wattline.read(first.parent).report["status"]["state"] == "finished"
    first.write_bytes(first.read_bytes()[:-300])  # as when a job is killed
    second.write_bytes(second.read_bytes().replace(b"xxxx", b"xxxy", 1))
    runs = read(folder)
    killed = runs.pop("wandb/try-0")
    (damaged,) = runs.values()  # under its random id, since its name cannot be read
    assert "The .wandb file is damaged" in damaged.problem
    assert (killed.status.state, killed.score.best) == ("running", 0.8)


def test_wandb_resumed_runs_and_their_own_steps(tmp_path):
    folder = written_by("wandb_resumed", tmp_path)
    assert {name: it.status.state for name, it in read(folder).items()} == {
        "wandb/axis": "finished",
        "wandb/plain": "finished",
    }
    for name, last_step in (("plain", 13), ("axis", 1300)):
        for attempt in folder.glob(f"wandb/offline-run-*-{name}"):
            shutil.copytree(attempt, tmp_path / name / attempt.name, symlinks=True)
        metrics = wattline.read(tmp_path / name).metrics
        assert (set(metrics["name"]), len(metrics), metrics["step"].max()) == (
            {"loss"},
            14,
            last_step,
        )


def test_codecarbon(tmp_path):
    runs = read(written_by("codecarbon", tmp_path))
    energies_j = {name: it.energy_j for name, it in runs.items()}
    assert energies_j == pytest.approx({"try-0": 7_200, "try-1": 10_800})


@pytest.mark.parametrize("library", ["tensorboard", "hydra_multirun"])
def test_a_folder_for_each_run(tmp_path, library):
    assert_settings_and_scores(read(written_by(library, tmp_path)).values())
