"""Real trainings on the CPU under the recorder, checked against the framework's own log."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.recorder.recording import finish, logged, markers, metrics, rows, start

pytestmark = pytest.mark.frameworks


def train(tmp_path, script, *arguments):
    command = [sys.executable, str(Path(__file__).with_name(script)), *arguments]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    result = finish(start(command, tmp_path / "run", environment, cwd=tmp_path), timeout_s=600)
    assert result.returncode == 0, result.stderr
    assert "not recorded" not in result.stderr
    return tmp_path / "run", json.loads((tmp_path / "truth.json").read_text())


def assert_every_pass_lies_in_its_phase(folder, passes):
    edges = [(float(row["time"]), row["marker"]) for row in rows(folder / "markers.csv")]
    assert edges == sorted(edges, key=lambda edge: edge[0])
    assert {kind for _, kind in passes} == {"train", "eval"}
    for time_s, kind in passes:
        nested = []
        for marker in (marker for at_s, marker in edges if at_s <= time_s):
            name, edge = marker.split("_")
            nested = [*nested, name] if edge == "start" else nested[:-1]
        assert nested[-1].replace("test", "eval") == kind


def series(table, key):
    return [(int(row["step"]), float(row[key])) for row in table if row.get(key, "") != ""]


def test_hugging_face_trainer(tmp_path):
    folder, truth = train(tmp_path, "train_huggingface.py")
    evaluation, testing = ["eval_start", "eval_end"], ["test_start", "test_end"]
    assert markers(folder) == [
        *("train_start", *evaluation * 3, "train_end"),
        *(*evaluation * 2, *testing * 2, *evaluation * 2, *testing),
    ]
    assert_every_pass_lies_in_its_phase(folder, truth["passes"])
    recorded = metrics(folder)
    for key, steps in ("loss", [2, 4, 6]), ("eval_loss", [0, 3, 6]), ("eval_two_loss", [6]):
        assert series(recorded, key) == series(truth["log"], key)
        assert [step for step, _ in series(recorded, key)] == steps
    assert not series(recorded, "train_loss")
    assert recorded[0]["_total_steps"] == 6
    assert len(series(recorded, "test_loss")) == 2
    for key in "eval/probe_loss", "test/predict_loss", "train/dataset_loss":
        assert series(recorded, key) == series(recorded, "test_loss")[:1]
    assert any("6/6" in line for line in logged(folder))


@pytest.mark.parametrize(
    ("package", "processes"), [("lightning.pytorch", 2), ("pytorch_lightning", 1)]
)
def test_lightning(tmp_path, package, processes):
    folder, truth = train(tmp_path, "train_lightning.py", package, str(processes))
    evaluation, testing = ["eval_start", "eval_end"], ["test_start", "test_end"]
    assert markers(folder) == [
        *(*evaluation, "train_start", *evaluation * 2, "train_end", *testing * 2)
    ]
    assert_every_pass_lies_in_its_phase(folder, truth["passes"])
    recorded, theirs = metrics(folder), rows(tmp_path / "truth/version_0/metrics.csv")
    for key, their_key, steps in [
        ("loss_step", "loss_step", [2, 4, 6, 8]),
        ("constant", "constant", [2, 4, 6, 8]),
        ("loss_epoch", "loss_epoch", [4, 8]),
        ("epoch_score", "epoch_score", [4, 8]),
        ("val_loss", "val_loss", [4, 8]),
        ("eval/auc", "auc", [4, 8]),
        ("test/loss", "loss", [8]),
    ]:
        values = [value for _, value in series(theirs, their_key)]
        assert series(recorded, key) == list(zip(steps, values, strict=True))
    assert recorded[0].pop("_total_steps") == 8
    assert len({key for row in recorded for key in row} - {"time", "step", "epoch", "rank"}) == 7
    assert [row["epoch"] for row in recorded if "epoch_score" in row] == [0, 1]
    assert {row.get("rank") for row in recorded} == {0 if processes > 1 else None}
